-- What a fit minimises. At each point an estimator gives its cost, and a residual and weight whose least-squares
-- problem has the same gradient: for a likelihood that is Fisher scoring, and for a user's loss, reweighting.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local add, divide, multiply, subtract = library.add, library.divide, library.multiply, library.subtract
local both, where = library.logical_and, library.where

local NAN = 0 / 0
local EPSILON = { float32 = 2 ^ -23, float64 = 2 ^ -52 }
-- A smaller mean counts as this, or its reciprocal would overflow the sums.
local TINY = { float32 = 2 ^ -60, float64 = 2 ^ -500 }
-- With no background, the best fit has a mean of 0 where nothing was counted. Steps cannot slide along a hard wall, so
-- there the mean may go below 0 by about this much.
local GIVE = 1e-6

---`judge` gives a point's cost (nil for the residual's square), its residual, and the root of its weight (nil for 1).
---`screen` checks the data, and may give what estimates should see in its place.
---@class vgpu.Estimator
---@field name? string nil for a user's loss
---@field judge fun(observed: vgpu.Tensor, value: vgpu.Tensor, active: vgpu.Tensor): ...
---@field knows_variance? boolean
---@field screen? fun(observed: vgpu.Tensor, counted: fun(mask: vgpu.Tensor): boolean): vgpu.Tensor?

-- log(x / mean), which keeps its digits where the two are close: the rounding of the ratio is put back.
local function log_ratio(x, mean, inverse)
  local ratio, excess = multiply(x, inverse), multiply(subtract(x, mean), inverse)
  local lost = where(library.less(library.absolute(excess), 0.5), subtract(excess, subtract(ratio, 1)), 0)
  return add(library.log(ratio), lost)
end

local function surprise(x, mean, inverse)
  return where(library.equal(x, 0), 0, multiply(x, log_ratio(x, mean, inverse)))
end

local has_warned = false

---@type table<string, vgpu.Estimator>
local ESTIMATORS = {
  lse = {
    judge = function(observed, value)
      return nil, subtract(observed, value)
    end,
  },
  poisson = {
    knows_variance = true,
    judge = function(observed, value)
      local count, is_below = library.maximum(observed, 0), library.less(value, 0)
      local mean = where(is_below, GIVE, library.maximum(value, TINY[value.dtype]))
      local root, residual = library.rsqrt(mean), subtract(count, value)
      local deviance = multiply(subtract(surprise(count, mean, multiply(root, root)), residual), 2)
      local penalty = where(library.equal(count, 0), multiply(library.square(value), 1 / GIVE), NAN)
      return where(is_below, penalty, deviance), residual, root
    end,
    screen = function(observed, counted)
      if observed.dtype:find("^uint") or not counted(library.less(observed, 0)) then
        return nil
      end
      if not has_warned then
        io.stderr:write("vgpu: warning: fit: negative counts are taken as 0\n")
      end
      has_warned = true
      return library.maximum(observed, 0)
    end,
  },
  gamma = {
    judge = function(observed, value)
      local root, residual = library.reciprocal(value), subtract(observed, value)
      local deviance = multiply(subtract(multiply(residual, root), log_ratio(observed, value, root)), 2)
      return where(library.greater(value, 0), deviance, NAN), residual, root
    end,
    screen = function(observed, counted)
      if counted(library.less_equal(observed, 0)) then
        errors.raise("the gamma estimator needs observations above 0")
      end
    end,
  },
  binomial = {
    knows_variance = true,
    judge = function(observed, value)
      local yes = library.maximum(value, TINY[value.dtype])
      local no = library.maximum(subtract(1, value), EPSILON[value.dtype] / 2)
      local half = add(
        surprise(observed, yes, library.reciprocal(yes)),
        surprise(subtract(1, observed), no, library.reciprocal(no))
      )
      local is_chance = both(library.greater_equal(value, 0), library.less_equal(value, 1))
      return where(is_chance, multiply(half, 2), NAN), subtract(observed, value), library.rsqrt(multiply(yes, no))
    end,
    screen = function(observed, counted)
      if counted(library.logical_or(library.less(observed, 0), library.greater(observed, 1))) then
        errors.raise("the binomial estimator needs fractions from 0 to 1, with the numbers of trials as the weights")
      end
    end,
  },
}
for name, estimator in pairs(ESTIMATORS) do
  estimator.name = name
end

-- The weight is the loss's mean curvature between the observation and the model. That stays positive where a robust
-- loss is straight or bends down, and is the Fisher information for the usual likelihoods.
local function of_loss(f)
  local loss = kernel.define(f, 0, false)
  if loss.arity ~= 2 or loss.results ~= 1 then
    errors.raise("the estimator must take (observed, model), and return one point's loss")
  end
  loss:check_fixed("the estimator")
  local function judge(observed, value, active)
    local dtype = value.dtype
    local program = loss:compile(dtype, { { dtype = dtype }, { dtype = dtype } })
    local slope_program = kernel.partial(program, 2)
    local function at(model, which)
      return library.astype(tracing.call(which, { active, observed, model })[1], dtype)
    end
    local slope, gap = at(value, slope_program), subtract(value, observed)
    local is_apart = library.greater(library.absolute(gap), multiply(library.absolute(observed), EPSILON[dtype] ^ 0.5))
    local bend, weight = at(value, kernel.partial(slope_program, 2)), library.absolute(divide(slope, gap))
    local secant = divide(subtract(slope, at(observed, slope_program)), gap)
    local is_smooth = library.less_equal(library.absolute(subtract(slope, multiply(secant, gap))), 0)
    is_smooth = library.logical_or(is_smooth, library.greater(bend, 0)) -- not so at the corner of an absolute value
    local function is_usable(x)
      return both(library.greater(x, 0), library.isfinite(x))
    end
    weight = where(both(is_smooth, is_usable(secant)), secant, weight)
    weight = where(both(library.logical_not(is_apart), is_usable(bend)), bend, weight)
    local counts = is_usable(weight)
    local root = where(counts, library.sqrt(multiply(weight, 0.5)), 0)
    return at(value, program), where(counts, divide(library.negative(slope), weight), 0), root
  end
  return { judge = judge }
end

local estimators = { EPSILON = EPSILON }

---@param given any
---@return vgpu.Estimator
function estimators.read(given)
  if type(given) == "function" then
    return of_loss(given)
  end
  local names = { "lse", "poisson", "gamma", "binomial" }
  return ESTIMATORS[arguments.choice(given, "the estimator, unless it is a function,", names)]
end

---Refuses data that the estimator cannot take, and returns the data as starting estimates should see it.
---@param estimator vgpu.Estimator
---@param observed vgpu.Tensor
---@param weights? vgpu.Tensor|number
---@return vgpu.Tensor
function estimators.screen(estimator, observed, weights)
  local function counted(mask)
    return values.item(library.any(weights and both(mask, library.not_equal(values.tensor(weights), 0)) or mask))
  end
  return estimator.screen and estimator.screen(observed, counted) or observed
end

return estimators
