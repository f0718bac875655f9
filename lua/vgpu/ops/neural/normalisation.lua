-- PyTorch's normalisation layers.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local layer = require "vgpu.ops.neural.layer"
local operands = require "vgpu.compose.operands"
local reduction = require "vgpu.compose.reduction"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, on_reals, show_shape = engine.C, registry.library, operands.on_reals, arguments.show_shape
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

---@param running any a tensor or a Ref
---@param what string
---@param x vgpu.Tensor
---@return vgpu.Tensor
local function statistic(running, what, x)
  if rawequal(running, nil) then errors.raise("needs %s, unless training = true", what) end
  return along(values.is_ref(running) and library.get(running) or running, what, x, 2)
end

---@param running any
---@param what string
---@param channels integer
local function check_updatable(running, what, channels)
  if not values.is_ref(running) then
    local message = "training updates the statistics, so it needs a Ref for %s: use vg.ref, or pass nil for both"
    errors.raise(message, what)
  end
  if running.ndim ~= 1 or running.size ~= channels or not dtypes.is_float(running.dtype) then
    errors.raise("%s must hold floats of {%d}, not %s %s", what, channels, running.dtype, show_shape(running.shape))
  end
end

---@param running vgpu.Tensor a Ref
---@param latest vgpu.Tensor
---@param momentum vgpu.Operand
local function move_towards(running, latest, momentum)
  local kept = library.multiply(operands.widened(library.get(running)), library.subtract(1, momentum))
  local moved = library.add(kept, library.multiply(library.ravel(latest), momentum))
  library.set(running, library.stop_gradient(moved))
end

define(
  "batch_norm(x, running_mean?, running_var?, weight?, bias?, training?, momentum?, eps?)",
  "Normalises each channel of {batch, channels, ...} by running statistics or, in training, by the batch's own.",
  on_reals(function(x, running_mean, running_var, weight, bias, training, momentum, eps)
    local axes = { 1 }
    for d = 3, operands.with_axes(x, 2).ndim do
      axes[d - 1] = d
    end
    momentum, eps = layer.setting(x.dtype, momentum, "momentum", 0.1, 1), layer.setting(x.dtype, eps, "eps", 1e-5)
    if not arguments.flag(training, "training") then
      local centred = library.subtract(x, statistic(running_mean, "running_mean", x))
      return normalised(centred, statistic(running_var, "running_var", x), eps, weight, bias, 2)
    end
    local count, tracks = reduction.length(x, axes), not (rawequal(running_mean, nil) and rawequal(running_var, nil))
    if count == 1 then errors.raise("training needs two values for each channel, but x is %s", show_shape(x.shape)) end
    if tracks then
      check_updatable(running_mean, "running_mean", x.shape[2])
      check_updatable(running_var, "running_var", x.shape[2])
    end
    local mean = mean_over(x, axes)
    local centred = library.subtract(x, mean)
    local variance = mean_over(library.square(centred), axes)
    local y = normalised(centred, variance, eps, weight, bias, 2)
    if tracks and count > 0 then
      move_towards(running_mean, mean, momentum)
      move_towards(running_var, library.multiply(variance, count / (count - 1)), momentum)
    end
    return y
  end)
)
