-- PyTorch's normalisation layers.

local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local layer = require "vgpu.ops.neural.layer"
local operands = require "vgpu.compose.operands"
local reduction = require "vgpu.compose.reduction"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, on_reals = engine.C, registry.library, operands.on_reals
local define = registry.definer("neural")

---@param x vgpu.Tensor
---@param axes integer|integer[]
---@return vgpu.Tensor mean with its axes kept
local function mean_over(x, axes)
  return library.divide(reduction.deferred(C.VG_SUM, x, axes), reduction.length(x, axes))
end

---A vector with a number for each position along an axis of x, shaped to broadcast.
---@param vector any
---@param what string
---@param x vgpu.Tensor
---@param axis integer
---@return vgpu.Tensor
local function along(vector, what, x, axis)
  local shape = { x.shape[axis] }
  for d = 2, x.ndim - axis + 1 do
    shape[d] = 1
  end
  return library.reshape(layer.vector(vector, shape[1], what, x), shape)
end

---@param x vgpu.Tensor
---@param variance vgpu.Tensor
---@param eps vgpu.Operand
---@param weight any
---@param bias any
---@param axis integer the one that the weight and the bias lie along
---@return vgpu.Tensor
local function normalised(x, variance, eps, weight, bias, axis)
  local y = library.multiply(x, library.rsqrt(library.add(variance, eps)))
  if not rawequal(weight, nil) then y = library.multiply(y, along(weight, "the weight", x, axis)) end
  if not rawequal(bias, nil) then y = library.add(y, along(bias, "the bias", x, axis)) end
  return values.computed(y)
end

define(
  "layer_norm(x, weight?, bias?, eps?)",
  "x with a mean of 0 and a variance of 1 along its last axis, times weight, plus bias.",
  on_reals(function(x, weight, bias, eps)
    eps = layer.setting(x.dtype, eps, "eps", 1e-5)
    local centred = library.subtract(x, mean_over(operands.with_axes(x, 1), -1))
    return normalised(centred, mean_over(library.square(centred), -1), eps, weight, bias, x.ndim)
  end)
)

define(
  "rms_norm(x, weight?, eps?)",
  "x over the root of its mean square along its last axis, times weight.",
  on_reals(function(x, weight, eps)
    eps = layer.setting(x.dtype, eps, "eps", 2 ^ (1 - dtypes.get(x.dtype).digits))
    return normalised(x, mean_over(library.square(operands.with_axes(x, 1)), -1), eps, weight, nil, x.ndim)
  end)
)
