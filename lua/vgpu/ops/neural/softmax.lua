-- The neural-network functions that work across an axis.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local operands = require "vgpu.compose.operands"
local reduction = require "vgpu.compose.reduction"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, on_reals = engine.C, registry.library, operands.on_reals
local define = registry.definer("neural")

---Taking this away first keeps exp from overflowing, and changes no result.
---@param x vgpu.Tensor
---@param axis any
---@return vgpu.Operand
local function largest(x, axis)
  if reduction.length(x, axis) == 0 then return 0 end
  return engine.make(C.vg_stop_gradient, reduction.deferred(C.VG_MAX, x, axis))
end

---@param shifted vgpu.Tensor
---@param axis any
---@return vgpu.Tensor
local function log_of_sum(shifted, axis)
  return library.log(reduction.deferred(C.VG_SUM, library.exp(shifted), axis))
end

define(
  "softmax(x, axis?)",
  "exp(x), scaled to sum to 1 along an axis (-1).",
  on_reals(function(x, axis)
    axis = axis or -1
    local weights = library.exp(library.subtract(x, largest(x, axis)))
    return values.computed(library.divide(weights, reduction.deferred(C.VG_SUM, weights, axis)))
  end)
)

define(
  "log_softmax(x, axis?)",
  "The logarithm of softmax, without underflow.",
  on_reals(function(x, axis)
    axis = axis or -1
    local shifted = library.subtract(x, largest(x, axis))
    return values.computed(library.subtract(shifted, log_of_sum(shifted, axis)))
  end)
)

define(
  "logsumexp(x, axis?, keepdims?)",
  "log(sum(exp(x))) over some axes, without overflow.",
  on_reals(function(x, axis, keepdims)
    local top = largest(x, axis)
    top = library.where(library.isfinite(top), top, 0)
    return reduction.finish(library.add(log_of_sum(library.subtract(x, top), axis), top), axis, keepdims)
  end)
)

define(
  "one_hot(positions, n, dtype?)",
  "For each position from 1 to n, a row of n with a one there.",
  function(positions, n, dtype)
    positions, n = values.tensor(positions), arguments.count(n, "n")
    local classes = engine.make(C.vg_check_positions, positions, n)
    local columns = library.arange(1, n + 1, 1, classes.dtype, positions.device)
    return library.astype(library.equal(library.expand_dims(classes, -1), columns), dtype or dtypes.default_float())
  end
)
