-- Signatures, and the binding of a call's arguments to them.
--
-- "sum(x, axis?, keepdims?)": a name with ? is optional, and may come in a trailing table of keywords.
-- "shape..." may be one list or several numbers. A bare "..." takes any arguments, and no keywords.

local errors = require "vgpu.core.errors"
local pairs = require "vgpu.core.pairs"

local signature = {}

---@class vgpu.Signature
---@field names string[]
---@field required integer
---@field optional table<string, integer> the position of each keyword
---@field spread? integer the position of the argument that may be several numbers
---@field variadic? boolean

-- What NumPy and PyTorch also call a keyword.
local OTHER_SPELLINGS = {
  axis = { "dim", "dims" },
  axes = { "dims" },
  keepdims = { "keepdim" },
  min = { "a_min" },
  max = { "a_max" },
  m = { "M" },
  k = { "diagonal" },
  axis1 = { "dim1" },
  axis2 = { "dim2" },
  num = { "steps" },
  a = { "shape", "alpha" },
  alpha = { "negative_slope" },
}

---@param text string
---@return vgpu.Signature
function signature.parse(text)
  local parsed = { names = {}, required = 0, optional = {} }
  for name, mark in text:match("%((.*)%)"):gmatch("([%w_]*)([?.]*),?%s*") do
    if name ~= "" then
      local position = #parsed.names + 1
      parsed.names[position] = name
      parsed.optional[name] = mark == "?" and position or nil
      parsed.required = mark == "?" and parsed.required or position
      parsed.spread = mark == "..." and position or parsed.spread
    elseif mark == "..." then
      parsed.variadic = true
    end
  end
  return parsed
end

---A signature as help shows it, with the optional arguments in brackets.
---@param text string
---@return string
function signature.show(text)
  return (text:gsub("([%w_]+)%?", "[%1]"))
end

---@param value any
---@return boolean
function signature.is_keywords(value)
  if type(value) ~= "table" or getmetatable(value) then return false end
  for key in pairs(value) do
    if type(key) ~= "string" then return false end
  end
  return true
end

---@param key any
---@param known string[]
function signature.refuse_keyword(key, known)
  local choices = #known > 0 and "the keywords are " .. table.concat(known, ", ") or "it takes no keywords"
  errors.raise("unknown keyword '%s': %s", tostring(key), choices)
end

---@param parsed vgpu.Signature
---@param key string
---@return integer?
local function position_by_other_spelling(parsed, key)
  for name, position in pairs(parsed.optional) do
    for _, spelling in ipairs(OTHER_SPELLINGS[name] or {}) do
      if spelling == key then return position end
    end
  end
end

---@param parsed vgpu.Signature
---@param args any[]
---@param keywords table<string, any>
local function apply_keywords(parsed, args, keywords)
  for key, value in pairs(keywords) do
    local position = parsed.optional[key] or position_by_other_spelling(parsed, key)
    if not position then signature.refuse_keyword(key, { unpack(parsed.names, parsed.required + 1) }) end
    if not rawequal(args[position], nil) then errors.raise("'%s' was given twice", parsed.names[position]) end
    args[position] = value
  end
end

---Turns the run of sizes at `first` into one list, and returns the new number of arguments.
---@param args any[]
---@param first integer
---@param count integer
---@return integer
local function gather_sizes(args, first, count)
  local sizes = {}
  while type(args[first + #sizes]) == "number" or type(args[first + #sizes]) == "cdata" do
    sizes[#sizes + 1] = args[first + #sizes]
  end
  if #sizes < 2 then return count end
  args[first] = sizes
  for i = first + 1, count do
    args[i] = args[i + #sizes - 1]
  end
  return count - #sizes + 1
end

---Whether `bind` would leave some optional arguments as they are. It has no loop, and so is compiled with its caller.
---@param parsed vgpu.Signature
---@param ... any
---@return boolean
function signature.is_positional(parsed, ...)
  local count = select("#", ...)
  if count > #parsed.names or type((select(count, ...))) == "table" then return false end
  return not parsed.spread or type((select(parsed.spread + 1, ...))) == "string"
end

---@param parsed vgpu.Signature
---@param ... any
---@return any ... one argument for each name
function signature.bind(parsed, ...)
  local args, count = { ... }, select("#", ...)
  local keywords = count > parsed.required and signature.is_keywords(args[count]) and args[count]
  if keywords then
    args[count], count = nil, count - 1
  end
  if parsed.spread then count = gather_sizes(args, parsed.spread, count) end
  while count > #parsed.names and rawequal(args[count], nil) do
    count = count - 1
  end
  if count > #parsed.names then
    errors.raise("got %d argument%s, but takes (%s)", count, count == 1 and "" or "s", table.concat(parsed.names, ", "))
  end
  if keywords then apply_keywords(parsed, args, keywords) end
  return unpack(args, 1, #parsed.names)
end

---For a function of any number of arguments, and then keywords.
---@param parsed vgpu.Signature of the keywords
---@param ... any
---@return any[] arguments
---@return integer count
---@return any ... one value for each keyword
function signature.split(parsed, ...)
  local args, count = { ... }, select("#", ...)
  if not signature.is_keywords(args[count]) then return args, count end
  return args, count - 1, signature.bind(parsed, table.remove(args, count))
end

return signature
