-- A file holds a Lua number, or a list, as one tensor. Its form is a few words that say how to make it again:
--
--   lua           what tolist gives
--   0.1           this number, which the tensor may hold rounded
--   int8          a tensor of this dtype
--   each FORM     a list of the rows, all in one form
--   list FORM...  a list of the rows, with a form for each

local dtypes = require "vgpu.core.dtypes"
local library = require("vgpu.names.registry").library
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local stacking = {}

local MOST_AXES, MOST_SPELLED, MOST_EMPTY_ROWS = 16, 1000, 2 ^ 20
local LONGEST_FORM = 2 ^ 15 -- it must fit in a zip entry's comment

local function is_plain(value, depth, seen)
  if type(value) ~= "table" then return type(value) == "number" or type(value) == "boolean" end
  if seen[value] then return true end -- a list that is held many times is walked once
  if depth > MOST_AXES or (depth > 1 and #value == 0) then return false end
  for key, item in pairs(value) do
    if type(key) ~= "number" or not is_plain(item, depth + 1, seen) then return false end
  end
  seen[value] = true
  return true
end

---Whether it is a Lua number or boolean, nested lists of nothing else, or an empty table.
---@param value any
---@return boolean
function stacking.is_plain(value)
  return is_plain(value, 1, {})
end

---@param x vgpu.Tensor
---@param words string[]
---@param at integer
---@return any value nil if the words do not fit x
---@return any after the integer at which the next form starts
local function unstacked(x, words, at)
  local word = words[at] or ""
  if word == "lua" then return library.tolist(x), at + 1 end
  if x.ndim == 0 and tonumber(word) then return tonumber(word), at + 1 end
  if dtypes.by_key[word] then
    if operands.is_complex(x) and not dtypes.is_complex(word) then x = library.real(x) end
    return values.present(library.astype(x, word)), at + 1
  end
  if x.ndim == 0 or (word ~= "each" and word ~= "list") then return nil end
  ---@type any[], any
  local items, after = library.unstack(x), at + 1
  for i = 1, #items do
    items[i], after = unstacked(items[i], words, word == "each" and at + 1 or after)
    if not after then return nil end
  end
  return items, after
end

---@param x vgpu.Tensor
---@param form string
---@return any value nil if the form does not fit x
function stacking.undo(x, form)
  local words, rows = {}, 1
  for word in form:gmatch("%S+") do
    words[#words + 1] = word
  end
  for _, length in ipairs(x.shape) do
    rows = rows * length
    if x.size == 0 and rows > MOST_EMPTY_ROWS then return nil end
  end
  local value, after = unstacked(x, words, 1)
  if after == #words + 1 then return value end
  return nil
end

---@param value any
---@return string
local function spelled(value)
  if type(value) == "number" then return ("%.17g"):format(value) end
  if type(value) ~= "table" then return values.dtype(value).name end
  local forms, are_alike = {}, true
  for i, item in ipairs(value) do
    forms[i] = spelled(item)
    are_alike = are_alike and forms[i] == forms[1]
  end
  if #forms == 0 then return "lua" end
  return are_alike and "each " .. forms[1] or "list " .. table.concat(forms, " ")
end

---Whether every number, boolean and integer comes back. Float tensors only ever widen.
---@param value any
---@param x vgpu.Tensor
---@param form string
---@return boolean
local function comes_back(value, x, form)
  local before, after = {}, {}
  trees.flatten(value, before, true)
  trees.flatten(stacking.undo(x, form), after, true)
  for i, leaf in ipairs(before) do
    if not values.is_handle(leaf) then
      if not rawequal(leaf, after[i]) and leaf == leaf then return false end
    elseif leaf.dtype:find("int") and not values.item(library.array_equal(leaf, after[i])) then
      return false
    end
  end
  return true
end

---@param value any
---@param x vgpu.Tensor what it makes
---@return string? form nil if stacking has rounded its integers, or it is too mixed to describe
function stacking.form(value, x)
  if stacking.is_plain(value) and (x.size > MOST_SPELLED or comes_back(value, x, "lua")) then return "lua" end
  local form = spelled(value)
  if #form > LONGEST_FORM then return nil end
  return (not (operands.is_inexact(x) and form:find("int")) or comes_back(value, x, form)) and form or nil
end

return stacking
