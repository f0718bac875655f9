-- What the ready models' starting estimates measure in the data. It is first brought to a range of about 1, so that
-- nothing here depends on its scale, or overflows.

local arguments = require "vgpu.core.arguments"
local compile = require "vgpu.trace.jit"
local errors = require "vgpu.core.errors"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local values = require "vgpu.core.values"

local add, divide, multiply, subtract = library.add, library.divide, library.multiply, library.subtract
local where = library.where

local POINTS_IN_A_BATCH = 2 ^ 18

local estimates = {}

local function mean(x)
  return library.mean(x, -1, nil, true)
end

local function or_one(x)
  return where(library.greater(x, 0), x, 1)
end

-- The mean of x over the points where the mask is true.
local function mean_where(mask, x)
  return divide(mean(where(mask, x, 0)), or_one(mean(library.astype(mask, x.dtype))))
end

---Makes a joint estimate. `measure` gets the observations as {models, points} and each variable as {points}, and gives
---a column {models, 1} for each name. It runs on a batch of models at a time, which keeps its temporaries small.
---@param measure fun(observed: vgpu.Tensor, variables: vgpu.Tensor[]): table<string, vgpu.Tensor|number>
---@return vgpu.JointEstimate
function estimates.joint(measure)
  local jitted = compile(function(observed, variables, dtype)
    local places = {}
    for i, x in ipairs(variables) do -- a point that is left out may have no place either
      places[i] = where(library.isfinite(x), x, mean_where(library.isfinite(x), x))
    end
    local columns, zeros =
      measure(library.astype(observed, dtype), places), library.zeros({ #observed, 1 }, dtype, observed.device)
    for name, column in pairs(columns) do
      columns[name] = library.ravel(add(zeros, column))
    end
    return columns
  end, {})
  return function(observed, ...)
    local variables, shapes = { ... }, {}
    observed = values.tensor(observed)
    local dtype = kernel.dtype { observed, ... }
    for i, x in ipairs(variables) do
      shapes[i] = values.shape(x)
    end
    local shape = library.broadcast_shapes(unpack(shapes))
    local points, outer = arguments.size(shape), { unpack(observed.shape, 1, observed.ndim - #shape) }
    if points == 0 or arguments.size(outer) * points ~= observed.size then
      errors.raise("the observations must end in the variables' shape, %s", arguments.show_shape(shape))
    end
    for i, x in ipairs(variables) do
      variables[i] = values.computed(library.ravel(library.broadcast_to(library.astype(x, dtype), shape)))
    end
    local rows, step, found = library.reshape(observed, { -1, points }), math.ceil(POINTS_IN_A_BATCH / points), {}
    for first = 1, math.max(#rows, 1), step do
      for name, part in pairs(jitted(rows[{ { first, first + step - 1 } }], variables, dtype)) do
        found[name] = found[name] or {}
        table.insert(found[name], part)
      end
    end
    for name, parts in pairs(found) do
      found[name] = library.reshape(library.concatenate(parts), outer)
    end
    return found
  end
end

-- The observations from 0 to 1, their lowest, their range, and which are finite. The others take the mean of those.
local function normalised(observed)
  local is_known = library.isfinite(observed)
  local low = library.min(where(is_known, observed, math.huge), -1, true)
  local range = subtract(library.max(where(is_known, observed, -math.huge), -1, true), low)
  local levels = divide(subtract(observed, low), or_one(range))
  return where(is_known, levels, mean_where(is_known, levels)), low, range, is_known
end

-- A variable from -1 to 1, its middle and half its span.
local function centred(x)
  local low = library.min(x)
  local half = multiply(subtract(library.max(x), low), 0.5)
  local middle = add(low, half)
  return divide(subtract(x, middle), or_one(half)), middle, half
end

---@class vgpu.Peak
---@field height vgpu.Tensor above the floor; negative for a dip
---@field floor vgpu.Tensor
---@field centre vgpu.Tensor[] along each variable
---@field spread vgpu.Tensor[] the root mean square distance from there of its upper half, weighted by height squared
---@field mean_spread vgpu.Tensor along the first two variables
---@field slant? vgpu.Tensor the correlation of the first two variables, in the same way

---Measures the one peak or dip in each model's data.
---@param observed vgpu.Tensor
---@param variables vgpu.Tensor[]
---@return vgpu.Peak
function estimates.peak(observed, variables)
  local levels, low, range = normalised(observed)
  local places, middles, halves, rim, count = {}, {}, {}, false, 0
  for i, x in ipairs(variables) do
    places[i], middles[i], halves[i] = centred(x)
    rim = library.logical_or(rim, library.greater(library.absolute(places[i]), 0.8))
    count = add(library.astype(library.greater(halves[i], 0), levels.dtype), count)
  end
  rim = library.astype(rim, levels.dtype)
  local is_dip = library.greater(add(divide(mean(multiply(levels, rim)), or_one(mean(rim))), mean(levels)), 1)
  levels = where(is_dip, subtract(1, levels), levels)
  local is_low = library.astype(library.less_equal(levels, mean(levels)), levels.dtype)
  local base = divide(mean(multiply(levels, is_low)), or_one(mean(is_low)))
  local weights = library.square(library.maximum(subtract(levels, multiply(add(base, 1), 0.5)), 0))
  local total = or_one(mean(weights))
  local function average(x)
    return divide(mean(multiply(weights, x)), total)
  end
  local peak = {
    height = multiply(where(is_dip, subtract(base, 1), subtract(1, base)), range),
    floor = add(low, multiply(where(is_dip, subtract(1, base), base), range)),
    centre = {},
    spread = {},
  }
  -- A peak of one point is still a part of the spacing wide.
  local spacing, spreads = divide(2, library.power(observed.shape[2], divide(1, library.maximum(count, 1)))), {}
  for i, place in ipairs(places) do
    local centre = average(place)
    places[i] = subtract(place, centre)
    spreads[i] = library.sqrt(add(average(library.square(places[i])), multiply(library.square(spacing), 0.04)))
    peak.centre[i], peak.spread[i] =
      add(middles[i], multiply(centre, halves[i])), multiply(spreads[i], or_one(halves[i]))
  end
  peak.mean_spread = multiply(add(peak.spread[1], peak.spread[2] or peak.spread[1]), 0.5)
  peak.slant = places[2] and divide(average(multiply(places[1], places[2])), multiply(spreads[1], spreads[2]))
  return peak
end

---Starts for a sum of decays and an offset. Integrating y' = -rate (y - offset) makes one rate a linear regression; the
---terms' rates are spread around that one.
---@param observed vgpu.Tensor
---@param x vgpu.Tensor
---@param terms integer
---@return vgpu.Tensor[] amplitudes
---@return vgpu.Tensor[] rates
---@return vgpu.Tensor offset
function estimates.decays(observed, x, terms)
  local order = library.argsort(x)
  local levels, low, range, is_known = normalised(library.take(observed, order, 2))
  local function about_mean(y) -- and 0 at the missing points, which leaves them out of the regressions
    return where(is_known, subtract(y, mean_where(is_known, y)), 0)
  end
  local place, middle, half = centred(library.take(x, order))
  local steps = library.diff(place, 1, -1, -1)
  local area = library.cumsum(multiply(subtract(levels, multiply(library.diff(levels, 1, -1, 0), 0.5)), steps), -1)
  local line = about_mean(place)
  area = about_mean(area)
  area = subtract(area, multiply(line, divide(mean(multiply(area, line)), or_one(mean(library.square(line))))))
  local rate = library.negative(divide(mean(multiply(area, levels)), or_one(mean(library.square(area)))))
  rate = library.copysign(library.clip(library.absolute(rate), 0.05, observed.shape[2] / 2), rate)
  local rates, starts, curve = {}, {}, 0
  for k = 1, terms do
    rates[k] = multiply(rate, 4 ^ ((terms + 1) / 2 - k))
    starts[k] = library.negative(library.sign(rates[k])) -- the end where the term is largest
    curve = add(library.exp(multiply(rates[k], subtract(starts[k], place))), curve)
  end
  local shape = about_mean(curve)
  local size, amplitudes = divide(mean(multiply(shape, levels)), or_one(mean(library.square(shape)))), {}
  for k = 1, terms do
    rates[k] = divide(rates[k], or_one(half))
    amplitudes[k] =
      multiply(multiply(size, range), library.exp(multiply(rates[k], add(middle, multiply(starts[k], half)))))
  end
  -- Counts need a model that is not negative.
  local offset = add(low, multiply(subtract(mean(levels), multiply(size, mean_where(is_known, curve))), range))
  local is_unsafe = library.logical_and(library.greater_equal(low, 0), library.greater(size, 0))
  return amplitudes, rates, where(is_unsafe, library.maximum(offset, multiply(range, 1e-4)), offset)
end

---@param observed vgpu.Tensor
---@return vgpu.Tensor mean of what is finite
function estimates.level(observed)
  local levels, low, range = normalised(observed)
  return add(low, multiply(mean(levels), range))
end

return estimates
