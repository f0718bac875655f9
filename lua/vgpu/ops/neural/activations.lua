-- The less common activation functions, as formulas on the engine's, and softmax and others that work across an axis.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local reduction = require "vgpu.compose.reduction"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, elementwise, on_reals = engine.C, registry.library, operands.elementwise, operands.on_reals
local define = registry.definer("neural")

-- The constants for which selu keeps a mean of 0 and a variance of 1.
local SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

---@param text string
---@param summary string
---@param formula function given float32 or float64
local function activation(text, summary, formula)
  define(text, summary, elementwise(on_reals(formula)))
end

---Like clip, but with no derivative at the ends.
---@param x vgpu.Operand
---@param low vgpu.Operand
---@param high vgpu.Operand
---@return vgpu.Tensor
local function limited(x, low, high)
  return library.where(library.less_equal(x, low), low, library.where(library.greater_equal(x, high), high, x))
end

local function hard_sigmoid(x)
  return library.divide(limited(library.add(x, 3), 0, 6), 6)
end

define("relu6(x)", "x, limited to the range from 0 to 6.", function(x)
  return limited(x, 0, 6)
end)

define(
  "hardtanh(x, min_val?, max_val?)",
  "x, limited to the range from min_val (-1) to max_val (1).",
  function(x, low, high)
    return limited(x, low or -1, high or 1)
  end
)

activation("hardsigmoid(x)", "relu6(x + 3) / 6.", hard_sigmoid)

activation("hardswish(x)", "x * hardsigmoid(x).", function(x)
  return library.multiply(library.where(library.less_equal(x, -3), -3, x), hard_sigmoid(x))
end)

activation("log_sigmoid(x)", "The logarithm of sigmoid, without underflow.", function(x)
  return library.negative(library.softplus(library.negative(x)))
end)

activation("logit(x)", "log(x / (1 - x)), the inverse of sigmoid.", function(x)
  local is_central = library.less(library.absolute(library.subtract(x, 0.5)), 0.25) -- where the logarithm would cancel
  local centred = library.where(is_central, library.subtract(library.multiply(x, 2), 1), 0)
  local odds = library.divide(x, library.subtract(1, x))
  return library.where(is_central, library.multiply(library.atanh(centred), 2), library.log(odds))
end)

activation("selu(x)", "elu, scaled to keep a mean of 0 and a variance of 1.", function(x)
  return library.multiply(library.elu(x, SELU_ALPHA), SELU_SCALE)
end)

activation(
  "celu(x, alpha?)",
  "x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere; alpha is 1.",
  function(x, alpha)
    local positive = library.greater(x, 0)
    local below = library.expm1(library.divide(library.where(positive, 0, x), alpha or 1))
    return library.where(positive, x, library.multiply(below, alpha or 1))
  end
)

define(
  "glu(x, axis?)",
  "The first half of x along an axis (-1), times the sigmoid of the second.",
  operands.rounded_once(function(x, axis)
    x = values.tensor(x)
    local halves = library.split(x, 2, arguments.axis(axis or -1, x.ndim))
    return library.multiply(halves[1], library.sigmoid(halves[2]))
  end, 1)
)

local function xlogy(x, y)
  local vanishes = library.logical_and(library.equal(x, 0), library.logical_not(library.isnan(y)))
  local has_no_log = library.logical_or(library.less_equal(y, 0), library.isinf(y))
  return library.multiply(x, library.log(library.where(library.logical_and(vanishes, has_no_log), 1, y)))
end
local xlogy_of_halves = operands.rounded_once(xlogy, 1, 2)

define("xlogy(x, y)", "x * log(y), which is 0 where x is 0.", function(x, y)
  return ((type(y) == "number" and xlogy or xlogy_of_halves)(x, y)) -- a number's logarithm is in the default float
end)

-- ---- Across an axis ----

---Taking this away first keeps exp from overflowing, and changes no result.
---@param x vgpu.Tensor
---@param axis any
---@return vgpu.Operand
local function largest(x, axis)
  if rawequal(lengths.count(x, axis), 0) then return 0 end
  return engine.make(C.vg_stop_gradient, reduction.of_any_length(C.VG_MAX, x, axis, C.VG_KEEP_AXES + C.VG_DEFER))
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
    -- A division for each element would take a third of the time.
    local scale = library.divide(1, reduction.deferred(C.VG_SUM, weights, axis))
    return values.computed(library.multiply(weights, scale))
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
    local weights = library.exp(library.subtract(x, library.where(library.isfinite(top), top, 0)))
    local total = reduction.deferred(C.VG_SUM, weights, axis)
    if operands.is_traced(total) and values.is_handle(top) then -- the slope of log at 0 would make NaN
      total = library.where(library.equal(top, -math.huge), 1, total)
    end
    return reduction.finish(library.add(library.log(total), top), axis, keepdims)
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
