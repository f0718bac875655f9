-- Checks the tangents and cotangents that users supply against the values that they belong to.

local arguments = require "vgpu.arguments"
local errors = require "vgpu.errors"
local registry = require "vgpu.registry"
local trees = require "vgpu.trees"
local values = require "vgpu.values"

local library = registry.library

local tangents = {}

---A value as a tensor of the model's type. false is zeros, and a number is spread over the shape.
---@param value any
---@param model any
---@param what string
---@return vgpu.Tensor
function tangents.conform(value, model, what)
  local shape = values.shape(model)
  local dtype = values.describe(model).weak and "float64" or values.dtype(model).name
  if not value or values.describe(value).weak then
    return library.full(shape, value or 0, dtype, values.is_handle(model) and model.device or "cpu")
  end
  value = values.tensor(value)
  local got, wanted = arguments.show_shape(value.shape), arguments.show_shape(shape)
  if got ~= wanted then errors.raise("%s has the shape %s, but must have %s", what, got, wanted) end
  return library.astype(value, dtype)
end

---One conforming tensor for each leaf of a structure, from a tree like it in which nil stands for zeros.
---@param structure vgpu.Structure
---@param tree any
---@param models any[]
---@param what string
---@return vgpu.Tensor[]
function tangents.conform_all(structure, tree, models, what)
  local leaves = trees.spread(structure, tree, {})
  for i, leaf in ipairs(leaves) do
    leaves[i] = tangents.conform(leaf, models[i], what)
  end
  return leaves
end

---A derivative as users get it: that of a Lua number has the default float.
---@param derivative vgpu.Tensor
---@param model any
---@return vgpu.Tensor
function tangents.present(derivative, model)
  return library.astype(derivative, values.dtype(model).name)
end

return tangents
