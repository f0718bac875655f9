-- For the functions that take a value with a run-time length, which a range with traced ends gives to an axis.
--
-- Such a value has no shape: asking for it is an error, and that is what stops every other function. These work with
-- its largest shape, which must never stand for the number of elements.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library

local lengths = {}

---Whether an axis, or any if none is given, has a run-time length.
---@param x any
---@param axis? integer from 1
---@return boolean
function lengths.vary(x, axis)
  if not values.predicates or not values.is_handle(x) then return false end
  return bit.band(values.describe(x).limited, axis and 2 ^ (axis - 1) or -1) ~= 0
end

---@param x vgpu.Tensor
---@param shape integer[] in which each axis with a run-time length is whole, at its largest size
---@return vgpu.Tensor
function lengths.reshape(x, shape)
  return (engine.make(C.vg_reshape_largest, x, arguments.to_c(shape)))
end

---How many elements lie along some axes.
---@param x vgpu.Tensor
---@param axis any
---@return any count a number, which is traced if it varies
function lengths.count(x, axis)
  if rawequal(axis, nil) and not lengths.vary(x) then return x.size end
  local shape, fixed, varying = values.largest_shape(x), 1, nil
  for _, d in ipairs((arguments.axes(axis, #shape))) do
    if lengths.vary(x, d) then
      local length = engine.make(C.vg_axis_length, x, d)
      varying = varying and library.multiply(varying, length) or length
    else
      fixed = fixed * shape[d]
    end
  end
  if not varying or fixed == 0 then return fixed end
  return fixed == 1 and varying or library.multiply(varying, fixed)
end

---@param x vgpu.Tensor of the largest shape of `like`
---@param like vgpu.Tensor
---@return vgpu.Tensor
function lengths.limit(x, like)
  return (engine.make(C.vg_limit_like, x, like))
end

---`broadcast_to`, for the shape of a tensor.
---@param value vgpu.Operand
---@param like vgpu.Tensor
---@return vgpu.Tensor
function lengths.spread(value, like)
  if not lengths.vary(like) then return library.broadcast_to(value, like.shape) end
  local everywhere = lengths.limit(library.full(values.largest_shape(like), true, "bool", like.device), like)
  return library.where(everywhere, value, value)
end

---Does an elementwise function that needs fixed shapes, with ones for the elements that do not exist.
---@param f fun(tensors: vgpu.Tensor[]): vgpu.Tensor
---@param tensors vgpu.Tensor[] which broadcast to `like`
---@param like vgpu.Tensor
---@return vgpu.Tensor
function lengths.padded(f, tensors, like)
  local spread, varies = {}, lengths.vary(like)
  for i, x in ipairs(tensors) do
    spread[i] = lengths.spread(x, like)
    if varies then spread[i] = engine.make(C.vg_pad_lengths, spread[i], values.operand(1)) end
  end
  return varies and lengths.limit(f(spread), like) or f(spread)
end

return lengths
