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

local POINTS_IN_A_BATCH, MOST_IN_A_BATCH = 2 ^ 18, 2 ^ 12

local estimates = {}

-- Rates are for a variable that runs from -1 to 1.
local SLOWEST_RATES, LADDER_RATIOS, WIDEST_LADDER = { 0.25, 0.4, 0.65, 1, 1.6, 2.5, 4, 8 }, { 2, 2.8, 4, 6 }, 400
local LADDER_POINTS, RIDGE = 256, 1e-8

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
    local rows, found = library.reshape(observed, { -1, points }), {}
    local step = math.min(math.ceil(POINTS_IN_A_BATCH / points), MOST_IN_A_BATCH)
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

-- What is left of x once its parts along the others, which are orthogonal, are gone; and the size of the last part.
local function without(x, ...)
  local size
  for _, other in ipairs { ... } do
    size = divide(mean(multiply(x, other)), or_one(mean(library.square(other))))
    x = subtract(x, multiply(size, other))
  end
  return x, size
end

-- The least squares for y = a * first + b * second: gives a, b and the mean square of what is left.
local function regress(y, first, second)
  local across, shared = without(second, first)
  local rest, along = without(y, first)
  local left, b = without(rest, across)
  return subtract(along, multiply(b, shared)), b, mean(library.square(left))
end

local function integral(y, steps)
  return library.cumsum(multiply(subtract(y, multiply(library.diff(y, 1, -1, 0), 0.5)), steps), -1)
end

-- Two rates, the faster first. Their sum and product are the coefficients of y'' + sum y' + product (y - offset) = 0,
-- and integrating that twice makes them a linear regression. Noise can make the roots complex, so they are held apart.
local function two_rates(levels, area, place, steps, about_mean)
  local line = about_mean(place)
  local bend = without(about_mean(library.square(place)), line)
  local function detrended(y)
    return (without(about_mean(y), line, bend))
  end
  local a, b = regress(detrended(levels), detrended(area), detrended(integral(area, steps)))
  local middle = library.clip(multiply(a, -0.5), 0.1, levels.shape[2] / 2)
  local gap = library.sqrt(library.maximum(add(library.square(middle), b), multiply(library.square(middle), 0.04)))
  return { add(middle, gap), library.maximum(subtract(middle, gap), library.minimum(multiply(middle, 0.1), 0.2)) }
end

-- Tries several ladders of rates, whose amplitudes are each a linear least squares, and takes the best. Gives its
-- rates and amplitudes, the fastest first. Such terms are so alike that it needs float64, and so the CPU.
local function best_ladder(levels, is_known, place, terms)
  local count, taken = #place, {}
  for i = 0, math.min(count, LADDER_POINTS) - 1 do -- closer together at the start, where the fast terms are
    taken[i + 1] = 1 + i + math.floor(math.max(count - LADDER_POINTS, 0) * (i / (LADDER_POINTS - 1)) ^ 2)
  end
  local function precise(x)
    return library.astype(library.take(library.to(x, "cpu"), library.array(taken, "int64", "cpu"), -1), "float64")
  end
  local ladders = {}
  for _, ratio in ipairs(LADDER_RATIOS) do
    for _, slowest in ipairs(SLOWEST_RATES) do
      local rates = { [terms + 1] = 0 } -- the offset's
      for k = 1, terms do
        rates[k] = slowest * math.min(ratio, WIDEST_LADDER ^ (1 / (terms - 1))) ^ (terms - k)
      end
      ladders[#ladders + 1] = rates
    end
  end
  local rates, n, known = library.array(ladders, "float64", "cpu"), terms + 1, precise(is_known)
  local curves = library.exp(multiply(library.reshape(subtract(-1, precise(place)), { -1, 1, 1 }), rates))
  local function summed(weights, x)
    local sums = library.matmul(weights, library.reshape(x, { #x, -1 }))
    return library.reshape(sums, { #weights, unpack(x.shape, 2) })
  end
  local y = multiply(precise(levels), known)
  local matrix = summed(known, multiply(library.expand_dims(curves, -1), library.expand_dims(curves, -2)))
  local along = summed(y, library.expand_dims(curves, -1))
  local ridge = multiply(library.eye(n, n, 0, "float64", "cpu"), RIDGE * #taken)
  local sizes = library["linalg.solve"](add(matrix, ridge), along)
  local explained = library.sum(multiply(sizes, along), { 3, 4 })
  local best = library.argmax(explained, 2, true)
  local function chosen(x, k)
    local picked = library.take_along_axis(x[{ {}, {}, k }], best, 2)
    return library.to(library.astype(picked, levels.dtype), levels.device)
  end
  local found, amplitudes = {}, {}
  sizes = library.reshape(sizes, { #y, #ladders, n })
  for k = 1, terms do
    found[k], amplitudes[k] = chosen(library.broadcast_to(rates, sizes.shape), k), chosen(sizes, k)
  end
  return found, amplitudes
end

-- The rates and amplitudes of terms that may differ in sign.
local function free_terms(terms, levels, is_known, area, place, steps, about_mean)
  if terms > 2 then return best_ladder(levels, is_known, place, terms) end
  local rates, curves = two_rates(levels, area, place, steps, about_mean), {}
  for k, rate in ipairs(rates) do
    curves[k] = about_mean(library.exp(multiply(rate, subtract(-1, place))))
  end
  local a, b = regress(about_mean(levels), unpack(curves))
  return rates, { a, b }
end

---Starts for a sum of decays and an offset. Integrating y' = -rate (y - offset) makes one rate a linear regression; the
---terms' rates are spread around that one. They get rates of their own if opposite signs then fit much better.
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
  local area = integral(levels, steps)
  local rate = library.negative((select(2, without(levels, (without(about_mean(area), about_mean(place)))))))
  rate = library.copysign(library.clip(library.absolute(rate), 0.05, observed.shape[2] / 2), rate)
  local rates, starts, curve = {}, {}, 0
  for k = 1, terms do
    rates[k] = multiply(rate, 4 ^ ((terms + 1) / 2 - k))
    starts[k] = library.negative(library.sign(rates[k])) -- the end where the term is largest
    curve = add(library.exp(multiply(rates[k], subtract(starts[k], place))), curve)
  end
  local left, size = without(about_mean(levels), about_mean(curve))
  local sizes, amplitudes = {}, {}
  for k = 1, terms do
    sizes[k] = size
  end
  -- Counts need a model that is not negative, so the offset has a floor.
  local is_unsafe, floor = library.greater(size, 0), 1e-4
  curve = multiply(size, curve)
  if terms > 1 then
    local own_rates, own_sizes = free_terms(terms, levels, is_known, area, place, steps, about_mean)
    local is_mixed, own_curve = false, 0
    for k, own in ipairs(own_sizes) do
      is_mixed = library.logical_or(is_mixed, library.less(multiply(own, own_sizes[1]), 0))
      own_curve = add(multiply(own, library.exp(multiply(own_rates[k], subtract(-1, place)))), own_curve)
    end
    local misfit = mean(library.square(about_mean(subtract(levels, own_curve))))
    local rises = library.logical_and(is_mixed, library.less(misfit, multiply(mean(library.square(left)), 0.8)))
    for k, own in ipairs(own_sizes) do
      rates[k], starts[k] = where(rises, own_rates[k], rates[k]), where(rises, -1, starts[k])
      sizes[k] = where(rises, own, size)
    end
    curve = where(rises, own_curve, curve)
    is_unsafe = library.logical_or(is_unsafe, rises)
    floor = subtract(floor, where(rises, library.min(curve, -1, true), 0))
  end
  for k = 1, terms do
    rates[k] = divide(rates[k], or_one(half))
    amplitudes[k] =
      multiply(multiply(sizes[k], range), library.exp(multiply(rates[k], add(middle, multiply(starts[k], half)))))
  end
  local offset = add(low, multiply(subtract(mean(levels), mean_where(is_known, curve)), range))
  is_unsafe = library.logical_and(library.greater_equal(low, 0), is_unsafe)
  return amplitudes, rates, where(is_unsafe, library.maximum(offset, multiply(range, floor)), offset)
end

---@param observed vgpu.Tensor
---@return vgpu.Tensor mean of what is finite
function estimates.level(observed)
  local levels, low, range = normalised(observed)
  return add(low, multiply(mean(levels), range))
end

return estimates
