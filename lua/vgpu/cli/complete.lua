-- What TAB offers: variables, fields, op names and methods, and file names inside a string.
-- It follows only chains of names, such as `a.b:c`, so it never runs the user's calls.

local help = require "vgpu.cli.help"
local system = require "vgpu.cli.system"
local vg = require "vgpu"
local pairs = require "vgpu.core.pairs"

local KEYWORDS = "break else elseif false function local repeat return then true until while"
local REF_METHODS = "addupdate at bitcast data freeze get reshape set swap transpose unpin"

---@param names table<string, boolean>
---@param words string
local function add_words(names, words)
  for word in words:gmatch("%S+") do names[word] = true end
end

-- A table's own keys, and those that it inherits.
---@param names table<string, boolean>
---@param value any
local function add_keys(names, value)
  local seen = {}
  while type(value) == "table" and not seen[value] do
    seen[value] = true
    for key in pairs(value) do
      if type(key) == "string" then names[key] = true end
    end
    value = (debug.getmetatable(value) or {}).__index
  end
end

-- Ops are resolved on first use, so they are in no table yet. `path` is "" for vg itself, or a namespace and a dot.
---@param names table<string, boolean>
---@param path string
local function add_ops(names, path)
  for _, group in pairs(vg.list_ops()) do
    for _, name in ipairs(group) do
      if name:sub(1, #path) == path then names[name:match("[^.]*", #path + 1)] = true end
    end
  end
end

local function index(owner, key) return owner[key] end

---@param scope vgpu.cli.Scope
---@param chain string
local function resolve(scope, chain)
  local value = scope:get(chain:match("^[^.]*"))
  for key in chain:gmatch("%.([^.]*)") do
    local ok, field = pcall(index, value, key)
    if not ok then return nil end
    value = field
  end
  return value
end

---@param scope vgpu.cli.Scope
---@param chain string what comes before the last dot or colon
---@param is_method boolean
local function members(scope, chain, is_method)
  local names, owner = {}, resolve(scope, chain)
  if is_method and vg.is_tensor(owner) then
    add_ops(names, "")
    return names
  elseif vg.is_tensor(owner) or vg.is_ref(owner) then
    add_words(names, is_method and REF_METHODS or help.PROPERTIES)
    return names
  end
  add_keys(names, type(owner) == "string" and string or owner)
  if rawequal(owner, vg) then add_ops(names, "") end
  if chain:find("^vg%.") then add_ops(names, chain:sub(#"vg." + 1) .. ".") end
  return names
end

---@param scope vgpu.cli.Scope
---@param for_help boolean
local function variables(scope, for_help)
  local names = {}
  if for_help then
    add_ops(names, "")
  else
    add_words(names, KEYWORDS)
    add_keys(names, _G)
    add_keys(names, scope.readers)
  end
  return names
end

-- The contents so far of a string that is still open at the end of the line.
---@param line string
---@return string?
local function open_string(line)
  local start, quote = line:match("()([\"'])")
  if not start then return nil end
  local after = line:match(quote .. "()", start + 1)
  if not after then return line:sub(start + 1) end
  return open_string(line:sub(after))
end

--- The sorted completions of the text before the cursor, and the part of them that is already typed.
---@param scope vgpu.cli.Scope
---@param line string
---@return string[] matches, string typed
return function(scope, line)
  local path = open_string(line)
  if path then return system.paths_starting_with(path), path end
  local word = line:match("[%w_.:]*$"):gsub("^.*%.%.", "") -- two dots concatenate
  local chain, link, typed = word:match("^(.*)([.:])([%w_]*)$")
  local names = chain and members(scope, chain, link == ":") or variables(scope, line:find("^%s*%?") ~= nil)
  typed = typed or word
  local matches = {}
  for name in pairs(names) do
    local is_hidden = typed == "" and name:find("^_")
    if name:sub(1, #typed) == typed and not is_hidden then matches[#matches + 1] = name end
  end
  table.sort(matches)
  return matches, typed
end
