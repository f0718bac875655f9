-- Trees as the flat tables of tensors that archives hold, under names such as "layers.2.weight", and back.
--
-- The parts of a name that are whole numbers come back as a list's positions if they run from 1 with no gap, and
-- otherwise as strings: ipairs would pass over the layer "0" of a PyTorch model without a word.
--
-- An entry has a note where its name and its tensor do not say enough. The note is "FORM;PLACES": the form of a value
-- that was not a tensor (see stacking.lua), and the places in the name of the dots that are inside a key. While a name
-- is being joined or split, those dots are zero bytes, which no name has.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local pairs = require "vgpu.core.pairs"
local stacking = require "vgpu.ops.io.stacking"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local nesting = {}

local MOST_TABLES = 2 ^ 20

---@param name string
---@return string
local function with_dots(name)
  return (name:gsub("%z", "."))
end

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

---@param branch table
---@param prefix string
---@param depth integer
---@return any[] keys
local function nameable_keys(branch, prefix, depth)
  local keys, parts = trees.keys(branch, depth), {}
  local function refuse(key, why)
    local place = prefix == "" and "" or (" in '%s'"):format(with_dots(prefix:sub(1, -2)))
    errors.raise("the key %s%s would not be loaded back as it is: %s", errors.show(key), place, why)
  end
  for _, key in ipairs(keys) do
    if not rawequal(parts[tostring(key)], nil) then refuse(key, "another key is written the same way") end
    parts[arguments.text(tostring(key), "a name")] = key
  end
  local length = list_length(parts)
  for _, key in ipairs(keys) do
    local is_position = length > 0 and tostring(key):find("^%d+$") ~= nil
    if type(key) == "string" and is_position then refuse(key, "it would pass for a position in a list") end
    if type(key) ~= "string" and not is_position then refuse(key, "keys must be strings, or 1, 2, 3 with no gap") end
  end
  return keys
end

---@param value any
---@return boolean # true for a list of numbers that makes one tensor, and for an empty table
local function is_leaf(value)
  if not trees.is_branch(value) then return true end
  return stacking.is_plain(value) and (next(value) == nil or pcall(values.tensor, value))
end

local function add_leaves(leaves, branch, prefix, depth)
  for _, key in ipairs(nameable_keys(branch, prefix, depth)) do
    local name, value = prefix .. tostring(key):gsub("%.", "\0"), branch[key]
    if is_leaf(value) then
      leaves[name] = value
    else
      add_leaves(leaves, value, name .. ".", depth + 1)
    end
  end
  return leaves
end

---@param name string
---@param value any
---@return vgpu.Tensor
function nesting.tensor(name, value)
  if type(value) == "string" or type(value) == "function" then
    errors.raise("'%s' is %s, but a file holds only tensors and numbers", name, errors.show(value))
  end
  return values.tensor(value)
end

---@param leaves table<string, any>
---@return table<string, vgpu.Tensor>? tensors nil if a list could not be taken apart again
---@return table<string, string>? notes
local function entries_of(leaves)
  local tensors, notes = {}, {}
  for joined, value in pairs(leaves) do
    local name, places = with_dots(joined), {}
    if not rawequal(tensors[name], nil) then errors.raise("two values would be saved as '%s'", name) end
    tensors[name] = nesting.tensor(name, value)
    local form = type(value) ~= "number" and type(value) ~= "table" and "" or stacking.form(value, tensors[name])
    if not form then return nil end
    for place in joined:gmatch("()%z") do
      places[#places + 1] = place
    end
    notes[name] = (form ~= "" or #places > 0) and form .. ";" .. table.concat(places, " ") or nil
  end
  return tensors, notes
end

---@param tree table
---@return boolean whether every key is a name, and every table in it makes one tensor
local function is_flat(tree)
  for name, value in pairs(tree) do
    if type(name) ~= "string" or (type(value) == "table" and not pcall(values.tensor, value)) then return false end
    arguments.text(name, "a name")
  end
  return true
end

---@param tree table
---@param keeps_apart boolean whether it is walked as a tree even if it could be flat
---@return table<string, vgpu.Tensor> tensors
---@return table<string, string> notes
function nesting.flatten(tree, keeps_apart)
  if #tree > 0 and stacking.is_plain(tree) then
    errors.raise("tensors need names, such as {a = ...}, but got a list of numbers")
  end
  ---@type any, any
  local tensors, notes
  if not keeps_apart and is_flat(tree) then
    tensors, notes = entries_of(tree)
  end
  if tensors then return tensors, notes end
  return assert(entries_of(add_leaves({}, tree, "", 1)))
end

---@param name string
---@param x any a tensor or a boolean
---@param note? string
---@param path string
---@return string joined
---@return any value
local function as_noted(name, x, note, path)
  local form, places = (note or ";"):match("^([^;]*);([%d ]*)$")
  if form ~= "" then x = form and stacking.undo(values.tensor(x), form) end
  if rawequal(x, nil) then errors.raise("%s: its note on '%s' does not fit: load it without nested", path, name) end
  local inside = {}
  for place in places:gmatch("%d+") do
    inside[tonumber(place)] = "\0"
  end
  return name:gsub("()%.", inside), x
end

---@param tensors table<string, any>
---@param notes table<string, string>
---@param path string
---@return table
function nesting.unflatten(tensors, notes, path)
  local leaves, branches = {}, { {} }
  for name, x in pairs(tensors) do
    local joined, value = as_noted(name, x, notes[name], path)
    leaves[joined] = value
  end
  local is_branch = {} -- a leaf may be a table too
  for _, name in ipairs(arguments.sorted_keys(leaves)) do -- a name comes before those that extend it
    local branch, start = branches[1], 1
    for part, rest in name:gmatch("([^.]*)%.()") do
      local key = with_dots(part)
      if rawequal(branch[key], nil) then
        if #branches > MOST_TABLES then errors.raise("%s: its names make more than 2^20 nested tables", path) end
        branch[key] = {}
        branches[#branches + 1], is_branch[branch[key]] = branch[key], true
      elseif not is_branch[branch[key]] then
        local message = "%s: '%s' names an array, and also the table that holds '%s': load it without nested"
        errors.raise(message, path, with_dots(name:sub(1, rest - 2)), with_dots(name))
      end
      branch, start = branch[key], rest
    end
    branch[with_dots(name:sub(start))] = leaves[name]
  end
  for _, branch in ipairs(branches) do
    for i = 1, list_length(branch) do
      branch[i], branch[tostring(i)] = branch[tostring(i)], nil
    end
  end
  return branches[1]
end

return nesting
