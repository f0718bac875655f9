-- Checks the tangents and cotangents that users supply against the values that they belong to.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local registry = require "vgpu.names.registry"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local library = registry.library

local tangents = {}

---@param x any
---@return boolean
function tangents.has_derivative(x)
  return values.dtype(x).kind == "float" or values.dtype(x).kind == "complex"
end

---@param model any
---@param number any
---@return vgpu.Tensor
local function filled(model, number)
  local dtype = values.describe(model).weak and "float64" or values.dtype(model).name
  return library.full(values.shape(model), number, dtype, values.is_handle(model) and model.device or "cpu")
end

---@param model any
---@return vgpu.Tensor
function tangents.zeros(model)
  return filled(model, 0)
end

---A value as a tensor of the model's type. false is zeros, and a number is spread over the shape.
---@param value any
---@param model any
---@param what string
---@return vgpu.Tensor
function tangents.conform(value, model, what)
  if not value or values.describe(value).weak then return filled(model, value or 0) end
  value = values.tensor(value)
  local got, wanted = arguments.show_shape(value.shape), arguments.show_shape(values.shape(model))
  if got ~= wanted then errors.raise("%s has the shape %s, but must have %s", what, got, wanted) end
  return library.astype(value, values.describe(model).weak and "float64" or values.dtype(model).name)
end

---@param structure vgpu.Structure
---@param tree any
---@param what string
local function check_nesting(structure, tree, what)
  if structure.is_static or not tree then return end
  if trees.is_branch(tree) ~= (structure.keys ~= nil) then
    errors.raise("%s has %s where %s belongs", what, errors.show(tree), structure.keys and "a table" or "a tensor")
  end
  for i, key in ipairs(structure.keys or {}) do
    check_nesting(structure.children[i], tree[key], what)
  end
end

---One item for each leaf of a structure, from a tree like it. Those that it leaves out are false.
---@param structure vgpu.Structure
---@param tree any
---@param what string
---@return any[]
function tangents.leaves(structure, tree, what)
  check_nesting(structure, tree, what)
  return trees.spread(structure, tree, {})
end

---One conforming tensor for each leaf of a structure, from a tree like it in which nil stands for zeros.
---@param structure vgpu.Structure
---@param tree any
---@param models any[]
---@param what string
---@return vgpu.Tensor[]
function tangents.conform_all(structure, tree, models, what)
  local leaves = tangents.leaves(structure, tree, what)
  for i, leaf in ipairs(leaves) do
    leaves[i] = tangents.conform(leaf, models[i], what)
  end
  return leaves
end

---A function's results as one value: several make a list.
---@param results vgpu.Structure
---@return vgpu.Structure
function tangents.as_one_tree(results)
  return #results.keys == 1 and results.children[1] or results
end

---A derivative as users get it: that of a Lua number has the default float.
---@param derivative vgpu.Tensor
---@param model any
---@return vgpu.Tensor
function tangents.present(derivative, model)
  return library.astype(derivative, values.dtype(model).name)
end

return tangents
