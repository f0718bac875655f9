-- Trees of tensors as the flat tables that archives hold, under names such as "layers.2.weight", and back.
--
-- The parts of a name that are whole numbers come back as a list's positions if they run from 1 with no gap, and
-- otherwise as strings: ipairs would pass over the layer "0" of a PyTorch model without a word.
-- An empty table is an empty tensor, whose name ends in a dot.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local nesting = {}

local MOST_TABLES, MOST_AXES = 2 ^ 20, 16

---@param parts table<string, any> those of one table
---@return integer length of the list among them; 0 if there is none
local function list_length(parts)
  local count = 0
  for part in pairs(parts) do
    count = count + (part:find("^%d+$") and 1 or 0)
  end
  for i = 1, count do
    if rawequal(parts[tostring(i)], nil) then return 0 end
  end
  return count
end

---Whether it is a nested list of numbers, which is one tensor.
---@param value any
---@param depth integer
---@param seen table<table, boolean> so that a list which is held many times is walked once
---@return boolean
local function is_numbers(value, depth, seen)
  if type(value) ~= "table" then return type(value) ~= "string" and not values.is_handle(value) end
  if seen[value] then return true end
  if depth > MOST_AXES or #value == 0 then return false end
  for key, item in pairs(value) do
    if type(key) ~= "number" or not is_numbers(item, depth + 1, seen) then return false end
  end
  seen[value] = true
  return true
end

---@param branch table
---@param prefix string
---@param depth integer
---@return any[] keys
local function nameable_keys(branch, prefix, depth)
  local keys, parts = trees.keys(branch, depth), {}
  local function refuse(key, why)
    local place = prefix == "" and "" or (" in '%s'"):format(prefix:sub(1, -2))
    errors.raise("the key %s%s would not be loaded back as it is: %s", errors.show(key), place, why)
  end
  for _, key in ipairs(keys) do
    if type(key) == "string" and (key == "" or key:find(".", 1, true)) then
      refuse(key, "nested names are joined by dots, so their keys cannot be empty or hold a dot")
    end
    if not rawequal(parts[tostring(key)], nil) then refuse(key, "another key is written the same way") end
    parts[tostring(key)] = key
  end
  local length = list_length(parts)
  for _, key in ipairs(keys) do
    local is_position = length > 0 and tostring(key):find("^%d+$") ~= nil
    if type(key) == "string" and is_position then refuse(key, "it would pass for a position in a list") end
    if type(key) ~= "string" and not is_position then refuse(key, "keys must be strings, or 1, 2, 3 with no gap") end
  end
  return keys
end

local function add_branch(flat, branch, prefix, depth)
  local keys = nameable_keys(branch, prefix, depth)
  if #keys == 0 and depth > 1 then flat[prefix] = library.zeros({ 0 }, "uint8", "cpu") end
  for _, key in ipairs(keys) do
    local name, value = prefix .. tostring(key), branch[key]
    if trees.is_branch(value) and not is_numbers(value, 1, {}) then
      add_branch(flat, value, name .. ".", depth + 1)
    else
      flat[name] = value
    end
  end
  return flat
end

---@param tree table
---@return table<string, any>
function nesting.flatten(tree)
  if is_numbers(tree, 1, {}) then errors.raise("tensors need names, such as {a = ...}, but got a list of numbers") end
  return add_branch({}, tree, "", 1)
end

---@param flat table<string, any>
---@param path string
---@return table
function nesting.unflatten(flat, path)
  local branches = { {} }
  for _, name in ipairs(arguments.sorted_keys(flat)) do -- a name comes before those that extend it
    local branch, start, value = branches[1], 1, flat[name]
    for part, rest in name:gmatch("([^.]*)%.()") do
      if rawequal(branch[part], nil) then
        if #branches > MOST_TABLES then errors.raise("%s: its names make more than 2^20 nested tables", path) end
        branches[#branches + 1] = {}
        branch[part] = branches[#branches]
      elseif type(branch[part]) ~= "table" then
        local message = "%s: '%s' names an array, and also the table that holds '%s': load it without nested"
        errors.raise(message, path, name:sub(1, rest - 2), name)
      end
      branch, start = branch[part], rest
    end
    local is_empty_table = start > 1 and start > #name and values.is_tensor(value) and value.size == 0
    if not is_empty_table then branch[name:sub(start)] = value end
  end
  for _, branch in ipairs(branches) do
    for i = 1, list_length(branch) do
      branch[i], branch[tostring(i)] = branch[tostring(i)], nil
    end
  end
  return branches[1]
end

return nesting
