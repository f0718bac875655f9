-- Lua values as readable text. Tables look like their constructors, on one line when they fit.

local pairs = require "vgpu.core.pairs"
local screen = require "vgpu.core.screen"

local pretty = {}

local WIDEST, MOST_ITEMS, MOST_VALUES, DEEPEST = 100, 100, 2000, 6
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r", ['"'] = '\\"', ["\\"] = "\\\\" }

local function width() return math.min((screen.size()), WIDEST) end

---@param text string
local function quoted(text)
  return '"' .. text:gsub('[%c"\\]', function(c) return ESCAPES[c] or ("\\%03d"):format(c:byte()) end) .. '"'
end

--- Whether it could name a variable.
---@param word any
---@return boolean
function pretty.is_name(word)
  return type(word) == "string" and word:find("^[%a_][%w_]*$") ~= nil and loadstring("local " .. word) ~= nil
end

local function key_order(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" or type(a) == "string" then return a < b end
  return ("%p"):format(a) < ("%p"):format(b)
end

-- The keys in order, and how many of them form the list part. Metamethods have no say.
---@param t table
local function keys_of(t)
  local keys, others = {}, {}
  while type(rawget(t, #keys + 1)) ~= "nil" do keys[#keys + 1] = #keys + 1 end
  local listed = #keys
  for key in pairs(t) do
    if type(key) ~= "number" or not keys[key] then others[#others + 1] = key end
  end
  table.sort(others, key_order)
  for i, key in ipairs(others) do keys[listed + i] = key end
  return keys, listed
end

--- Joins words with `separator` into lines that fit the screen, each starting with `indent`.
---@param words string[]
---@param separator string
---@param indent string
---@return string
---@param hang? string more indent for the lines after the first
function pretty.fill(words, separator, indent, hang)
  local lines, most = {}, width()
  for _, word in ipairs(words) do
    local last = lines[#lines]
    if last and #last + #separator + #word < most then
      lines[#lines] = last .. separator .. word
    else
      lines[#lines + 1] = indent .. (last and hang or "") .. word
    end
  end
  return table.concat(lines, separator:gsub(" +$", "") .. "\n")
end

---@param items string[]
---@param is_list boolean
local function braced(items, is_list)
  local line = table.concat(items, ", ")
  local broken = line:find("\n")
  if not broken and #line < width() - 2 then return "{" .. line .. "}" end
  if is_list and not broken and not line:find("{") then return "{\n" .. pretty.fill(items, ", ", "  ") .. "\n}" end
  return "{\n  " .. table.concat(items, ",\n"):gsub("\n", "\n  ") .. "\n}"
end

---@param value any
---@param depth integer
---@param walk {open: table<table, boolean>, left: integer}
---@return string
local function render(value, depth, walk)
  walk.left = walk.left - 1
  if type(value) == "string" then return quoted(value) end
  if type(value) ~= "table" or (debug.getmetatable(value) or {}).__tostring then return tostring(value) end
  if walk.open[value] then return "<cycle>" end
  if depth > DEEPEST or walk.left < 0 then return "{...}" end
  walk.open[value] = true
  local keys, listed = keys_of(value)
  local items = {}
  for i = 1, math.min(#keys, MOST_ITEMS) do
    local key, label = keys[i], ""
    if i > listed then label = (pretty.is_name(key) and key or "[" .. render(key, depth + 1, walk) .. "]") .. " = " end
    local item = render(rawget(value, key), depth + 1, walk)
    local is_block = label ~= "" and item:find("\n") and not item:find("^{") -- such as a matrix, whose rows must align
    items[i] = is_block and label:sub(1, -2) .. ("\n" .. item):gsub("\n", "\n  ") or label .. item
  end
  if #keys > MOST_ITEMS then items[#items + 1] = ("... %d more"):format(#keys - MOST_ITEMS) end
  walk.open[value] = nil
  return braced(items, listed == #keys)
end

--- A string on its own is shown as it is, since it is often a report.
---@param value any
---@return string
function pretty.show(value)
  return type(value) == "string" and value or render(value, 1, { open = {}, left = MOST_VALUES })
end

return pretty
