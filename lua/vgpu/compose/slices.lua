-- Parts and arrangements of a tensor along its axes, for the composite functions. Axes count from 1.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape

local slices = {}

---Items first to last along an axis.
---@param x vgpu.Tensor
---@param axis integer from 1
---@param first integer
---@param last integer
---@return vgpu.Tensor
function slices.range(x, axis, first, last)
  return index.read(x, index.along(axis, { first, last }))
end

---@param x vgpu.Tensor
---@param axis? integer 1 by default
---@return vgpu.Tensor earlier every item but the last
---@return vgpu.Tensor later every item but the first
function slices.neighbours(x, axis)
  local length = x.shape[axis or 1]
  return slices.range(x, axis or 1, 1, math.max(length - 1, 0)), slices.range(x, axis or 1, 2, length)
end

---@param x vgpu.Tensor
---@param axis integer
---@param length integer
---@return vgpu.Tensor x cut, or extended by zeros
function slices.resized(x, axis, length)
  local shape = x.shape
  if shape[axis] >= length then return shape[axis] == length and x or slices.range(x, axis, 1, length) end
  shape[axis] = length - shape[axis]
  return library.concatenate({ x, library.zeros(shape, x.dtype, x.device) }, axis)
end

---Whether x is 0-d and the axis is 1 or -1. Where NumPy takes no axis to mean all, it takes those too.
---@param x vgpu.Operand
---@param axis any
---@return boolean
function slices.is_axis_of_scalar(x, axis)
  return (rawequal(axis, 1) or rawequal(axis, -1)) and values.describe(x).ndim == 0
end

---@param x vgpu.Operand
---@param axis any as the user gave it
---@return vgpu.Tensor x flattened if there is no axis
---@return integer axis
function slices.along(x, axis)
  x = values.tensor(x)
  if not axis or slices.is_axis_of_scalar(x, axis) then x = library.ravel(x) end
  return x, arguments.axis(axis or 1, x.ndim)
end

---@param x vgpu.Operand
---@param ndim integer
---@return vgpu.Tensor x with axes of size 1 in front, until it has ndim
function slices.raised(x, ndim)
  x = values.tensor(x)
  local shape = x.shape
  while #shape < ndim do
    table.insert(shape, 1, 1)
  end
  return library.reshape(x, shape)
end

---@param x vgpu.Tensor
---@param inner integer[] axes
---@return vgpu.Tensor matrix with those axes in each row, and a row for each place on the others
---@return integer[] outer the sizes of the others
function slices.as_matrix(x, inner)
  local sizes, order, outer, columns = x.shape, {}, {}, 1
  local _, is_inner = arguments.axes(inner, #sizes)
  for d, size in ipairs(sizes) do
    if not is_inner[d] then
      order[#order + 1], outer[#outer + 1] = d, size
    end
  end
  for _, d in ipairs(inner) do
    order[#order + 1], columns = d, columns * sizes[d]
  end
  return library.reshape(library.permute_dims(x, order), { arguments.size(outer), columns }), outer
end

---@param vector vgpu.Tensor
---@param axis integer
---@param ndim integer
---@return vgpu.Tensor vector along that axis of ndim, the others having size 1
function slices.line(vector, axis, ndim)
  local shape = {}
  for d = 1, ndim do
    shape[d] = d == axis and #vector or 1
  end
  return library.reshape(vector, shape)
end

---Positions 1 to size, as a line.
---@param size integer
---@param axis integer
---@param ndim integer
---@param device? string
---@return vgpu.Tensor
function slices.counting(size, axis, ndim, device)
  return slices.line(library.arange(1, size + 1, 1, size < 2 ^ 31 - 1 and "int32" or "int64", device), axis, ndim)
end

---Weights of x's shape, from those or from weights for the chosen axes alone.
---@param weights vgpu.Tensor
---@param shape integer[]
---@param axis any
---@return vgpu.Tensor
function slices.weights(weights, shape, axis)
  local given = show_shape(weights.shape)
  if given == show_shape(shape) then return weights end
  if rawequal(axis, nil) then
    errors.raise("needs an axis, since the weights have the shape %s and x has %s", given, show_shape(shape))
  end
  local axes, sizes, from, padded = arguments.axes(axis, #shape), {}, {}, {}
  for i = 1, #shape do
    sizes[i], from[i], padded[i] = shape[axes[i]], axes[i] and i, shape[axes[i]] or 1
  end
  if given ~= show_shape(sizes) then
    errors.raise("the weights have the shape %s, but those axes of x have %s", given, show_shape(sizes))
  end
  return library.broadcast_to(library.moveaxis(library.reshape(weights, padded), from, axes), shape)
end

return slices
