-- Trees: Lua tables of tensors, Refs and numbers, taken apart into a list of leaves and put together again.

local errors = require "vgpu.core.errors"
local pairs = require "vgpu.core.pairs"
local values = require "vgpu.core.values"

local trees = {}

---A tree without its leaves. With neither `keys` nor `is_static` it is a leaf.
---@class vgpu.Structure
---@field keys? any[]
---@field children? vgpu.Structure[]
---@field meta? table
---@field is_static? boolean
---@field value? any

---@type vgpu.Structure
local LEAF = {}
local DEEPEST, MOST_ENTRIES = 200, 2 ^ 20
local KEY_ORDER = { boolean = 1, number = 2, string = 3 }

local function key_before(a, b)
  if type(a) ~= type(b) then return KEY_ORDER[type(a)] < KEY_ORDER[type(b)] end
  if type(a) == "boolean" then return b and not a end
  return a < b
end

---Whether it is a table to look inside. The library's own objects, such as programs, are not.
---@param value any
---@return boolean
function trees.is_branch(value)
  local meta = type(value) == "table" and getmetatable(value)
  return type(value) == "table" and not (type(meta) == "table" and rawget(meta, "opaque"))
end

-- Those of the tree that is being walked. A few tables that each hold the next one twice would otherwise take for ever.
local entries = 0

---@param branch table
---@param depth integer 1 for the root, which starts a walk
---@return any[] keys in sorted order
function trees.keys(branch, depth)
  if depth > DEEPEST then errors.raise("tables are nested more than %d deep, or contain themselves", DEEPEST) end
  local keys, in_order = {}, true
  for key in pairs(branch) do
    if not KEY_ORDER[type(key)] then errors.raise("a tree's keys must be strings or numbers, not a %s", type(key)) end
    keys[#keys + 1] = key
    in_order = in_order and key == #keys
  end
  entries = (depth > 1 and entries or 0) + #keys
  if entries > MOST_ENTRIES then errors.raise("a tree's tables may have at most 2^20 entries in all") end
  if not in_order then table.sort(keys, key_before) end
  return keys
end

---@param leaves any[]
---@param leaf any a number, a boolean or cdata
function trees.add_leaf(leaves, leaf)
  if type(leaf) == "cdata" and not values.is_handle(leaf) then leaf = values.operand(leaf) end
  leaves[#leaves + 1] = leaf
end

local function flatten(tree, leaves, with_booleans, depth)
  local kind = type(tree)
  if kind == "cdata" or kind == "number" or (kind == "boolean" and with_booleans) then
    trees.add_leaf(leaves, tree)
    return LEAF
  end
  if not trees.is_branch(tree) then return { is_static = true, value = tree } end
  local keys, children, meta = trees.keys(tree, depth), {}, getmetatable(tree)
  for i, key in ipairs(keys) do
    children[i] = flatten(tree[key], leaves, with_booleans, depth + 1)
  end
  return { keys = keys, children = children, meta = type(meta) == "table" and meta or nil }
end

---Appends a tree's leaves to `leaves`. Strings, functions and nil stay in the structure.
---@param tree any
---@param leaves any[]
---@param with_booleans boolean whether those are leaves too
---@return vgpu.Structure
function trees.flatten(tree, leaves, with_booleans)
  return flatten(tree, leaves, with_booleans, 1)
end

---The structure of several values in a row, such as a function's results.
---@param leaves any[]
---@param with_booleans boolean
---@param ... any
---@return vgpu.Structure
function trees.flatten_all(leaves, with_booleans, ...)
  local all, structure = { ... }, { keys = {}, children = {} }
  for i = 1, select("#", ...) do
    structure.keys[i], structure.children[i] = i, flatten(all[i], leaves, with_booleans, 1)
  end
  return structure
end

---@param structure vgpu.Structure
---@param leaves any[]
---@param used integer how many of the leaves to pass over
---@param convert? fun(leaf: any): any
---@return any tree
---@return integer used
local function unflatten(structure, leaves, used, convert)
  if structure.is_static then return structure.value, used end
  if not structure.keys then
    if convert then return convert(leaves[used + 1]), used + 1 end
    return leaves[used + 1], used + 1
  end
  local tree = {}
  for i, key in ipairs(structure.keys) do
    tree[key], used = unflatten(structure.children[i], leaves, used, convert)
  end
  return setmetatable(tree, structure.meta), used
end
trees.unflatten = unflatten

-- A traced bool inside a table is not checked for use: carries often hold flags that callers rightly ignore.
local function present_leaf(leaf)
  return values.is_handle(leaf) and values.describe(leaf).traced and leaf or values.present(leaf)
end

---The inverse of flatten_all, with the leaves as users get them.
---@param structure vgpu.Structure
---@param leaves any[]
---@return any ...
function trees.results(structure, leaves)
  if #structure.keys == 1 and structure.children[1] == LEAF then return leaves[1] end
  return unpack(unflatten(structure, leaves, 0, present_leaf), 1, #structure.keys)
end

---Whether each of several values in a row is a leaf.
---@param structure vgpu.Structure
---@return boolean
function trees.is_flat(structure)
  for _, child in ipairs(structure.children) do
    if child ~= LEAF then return false end
  end
  return true
end

---@param structure vgpu.Structure
---@return integer
function trees.count(structure)
  local count = structure == LEAF and 1 or 0
  for _, child in ipairs(structure.children or {}) do
    count = count + trees.count(child)
  end
  return count
end

local function show(structure)
  if structure.is_static then return errors.show(structure.value) end
  if not structure.keys then return "a tensor" end
  local keys = {}
  for i = 1, math.min(#structure.keys, 8) do
    keys[i] = tostring(structure.keys[i])
  end
  return ("a table with the keys {%s%s}"):format(table.concat(keys, ", "), #structure.keys > #keys and ", ..." or "")
end

---@param a vgpu.Structure
---@param b vgpu.Structure
---@return string? difference the first, in words
function trees.difference(a, b)
  local same = a.is_static == b.is_static and rawequal(a.value, b.value) and #(a.keys or {}) == #(b.keys or {})
  same = same and (a.keys == nil) == (b.keys == nil)
  for i, key in ipairs(same and a.keys or {}) do
    same = same and key == b.keys[i]
  end
  if not same then return show(a) .. " against " .. show(b) end
  for i, child in ipairs(a.children or {}) do
    local difference = trees.difference(child, b.children[i])
    if difference then return difference end
  end
end

---Appends one item for each of the structure's leaves, from a tree that may stop short: whatever stands where the
---structure goes on serves for all the leaves below, and nil becomes false.
---@param structure vgpu.Structure
---@param prefix any
---@param items any[]
---@return any[] items
function trees.spread(structure, prefix, items)
  if structure.keys and trees.is_branch(prefix) then
    local known = {}
    for i, key in ipairs(structure.keys) do
      known[key] = true
      trees.spread(structure.children[i], prefix[key], items)
    end
    for key in pairs(prefix) do
      if not known[key] then errors.raise("the key '%s' has no match in %s", tostring(key), show(structure)) end
    end
  else
    for _ = 1, trees.count(structure) do
      items[#items + 1] = not rawequal(prefix, nil) and prefix
    end
  end
  return items
end

---A list whose metatable has a function under this key is mapped along itself, by vmap and scan. The function takes
---the items, and returns them as the rows of one tensor, or nil to leave them a tree.
trees.AS_ROWS = {}

---Makes one leaf of each such list.
---@param structure vgpu.Structure which it changes
---@param leaves any[]
---@param axes? (integer|false)[] what each leaf is mapped along, if not every one is along its first axis
---@return vgpu.Structure structure
---@return any[] leaves
---@return (integer|false)[] axes none, if none were given
function trees.stack_rows(structure, leaves, axes)
  local kept, kept_axes, used = {}, {}, 0
  local function rows_of(branch)
    local stack, items = branch.meta and rawget(branch.meta, trees.AS_ROWS), {}
    for i, key in ipairs(stack and branch.keys or {}) do
      if key ~= i or branch.children[i] ~= LEAF or (axes and axes[used + i] ~= 1) then return nil end
      items[i] = leaves[used + i]
    end
    return #items > 0 and stack(items) or nil
  end
  local function walk(part)
    local rows = part.keys and rows_of(part)
    if rows or part == LEAF then
      kept[#kept + 1], kept_axes[#kept + 1] = rows or leaves[used + 1], axes and axes[used + 1]
      used = used + (rows and #part.keys or 1)
      return LEAF
    end
    for i, child in ipairs(part.children or {}) do
      part.children[i] = walk(child)
    end
    return part
  end
  return walk(structure), kept, kept_axes
end

return trees
