-- Medians, quantiles and percentiles, with NaN either spreading or left out.

local arguments = require "vgpu.core.arguments"
local between = require "vgpu.compose.between"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local sorting = require "vgpu.compose.sorting"
local values = require "vgpu.core.values"

local library = registry.library
local add, subtract, multiply, where = library.add, library.subtract, library.multiply, library.where
local define = registry.definer("statistics")

local function linear(n, q)
  return multiply(subtract(n, 1), q)
end

local function empirical(n, q)
  return subtract(multiply(n, q), 1)
end

-- Hyndman and Fan's continuous family.
local function plotting(alpha, beta)
  return function(n, q)
    return subtract(add(multiply(n, q), add(multiply(q, 1 - alpha - beta), alpha)), 1)
  end
end

-- For each method: the place, from 0, of the quantile q among n sorted elements. A method that always gives one of
-- the elements has `pick`, which makes the place whole; the others interpolate, after `adjust` if there is one.
local METHODS = {
  linear = { place = linear },
  lower = { place = linear, pick = library.floor },
  higher = { place = linear, pick = library.ceil },
  nearest = { place = linear, pick = library.rint },
  midpoint = {
    place = linear,
    adjust = function(place)
      return multiply(add(library.floor(place), library.ceil(place)), 0.5)
    end,
  },
  inverted_cdf = { place = empirical, pick = library.ceil },
  averaged_inverted_cdf = {
    place = empirical,
    adjust = function(place)
      return where(library.equal(place, library.ceil(place)), add(place, 0.5), library.ceil(place))
    end,
  },
  closest_observation = {
    place = multiply,
    pick = function(rank)
      return subtract(library.rint(rank), 1)
    end,
  },
  interpolated_inverted_cdf = { place = plotting(0, 1) },
  hazen = { place = plotting(0.5, 0.5) },
  weibull = { place = plotting(0, 0) },
  median_unbiased = { place = plotting(1 / 3, 1 / 3) },
  normal_unbiased = { place = plotting(3 / 8, 3 / 8) },
}
local METHOD_NAMES = { "linear" }
for name in pairs(METHODS) do
  if name ~= "linear" then table.insert(METHOD_NAMES, name) end
end
table.sort(METHOD_NAMES, function(a, b)
  return b ~= "linear" and (a == "linear" or a < b)
end)

---@param x vgpu.Tensor
---@param axis any
---@param keepdims any
---@return vgpu.Tensor rows a matrix with a row for each result
---@return integer[] shape of the results
local function as_rows(x, axis, keepdims)
  local axes, shape = arguments.axes(axis, x.ndim), x.shape
  local rows, outer = slices.as_matrix(x, axes)
  for _, d in ipairs(axes) do
    shape[d] = 1
  end
  return rows, arguments.flag(keepdims, "keepdims") and shape or outer
end

---Sorts as much of each row as the quantiles from `low` to `high` can need.
---@param rows vgpu.Tensor
---@param skips_nan boolean
---@param low number
---@param high number
---@return vgpu.Tensor|integer n how many elements of each row count
---@return fun(place: vgpu.Operand): vgpu.Tensor at the elements at whole places from 0, which stop at the ends
local function ranked(rows, skips_nan, low, high)
  local n, first, last = rows.shape[2], 1, rows.shape[2]
  local nans = operands.is_inexact(rows) and library.isnan(rows)
  if nans and skips_nan then
    n = library.astype(subtract(n, library.sum(nans, 2, nil, true)), "float64")
  else
    first, last = math.max(math.floor(n * low) - 1, 1), math.min(math.ceil(n * high) + 2, n)
  end
  local sorted = sorting.elements(rows, { first = first, count = last - first + 1 })
  if nans and not skips_nan then sorted = where(library.any(nans, 2, true), 0 / 0, sorted) end
  return n,
    function(place)
      place = subtract(library.maximum(library.minimum(place, subtract(n, 1)), 0), first - 2)
      if type(place) == "number" then return slices.range(sorted, 2, place, place) end
      place = library.astype(place, "int64")
      return library.take_along_axis(sorted, place.ndim == 2 and place or library.reshape(place, { 1, 1 }), 2)
    end
end

---@param x vgpu.Tensor
---@param dtype string
---@return vgpu.Tensor
local function for_arithmetic(x, dtype)
  return operands.widened(library.astype(x, dtype))
end

local function median(x, axis, keepdims, skips_nan)
  local rows, shape = as_rows(values.tensor(x), axis, keepdims)
  local dtype = dtypes.result("float", rows)
  if rows.size == 0 then return library.full(shape, 0 / 0, dtype, rows.device) end
  local n, at = ranked(rows, skips_nan, 0.5, 0.5)
  local middle = linear(n, 0.5)
  local result = at(library.floor(middle))
  if type(n) ~= "number" or n % 2 == 0 then
    local below = for_arithmetic(result, dtype)
    local above = for_arithmetic(at(library.ceil(middle)), dtype)
    local total = add(below, above)
    result = where(library.isinf(total), add(multiply(below, 0.5), multiply(above, 0.5)), multiply(total, 0.5))
  end
  return library.reshape(library.astype(result, dtype), shape)
end

---@param q any
---@param whole number 1, or 100 for percentiles
---@return vgpu.Tensor|number fractions a row of float64, or a Lua number if q is one
---@return number low
---@return number high
local function fractions(q, whole)
  if type(q) == "number" and q >= 0 and q <= whole then return q / whole, q / whole, q / whole end
  q = values.is_handle(q) and library.astype(operands.not_complex(q, "q"), "float64")
    or library.array(q, "float64", "cpu")
  local is_within = library.logical_and(library.greater_equal(q, 0), library.less_equal(q, whole))
  operands.demand(is_within, ("q must be from 0 to %d"):format(whole))
  q = library.reshape(library.divide(q, whole), { 1, q.size })
  if operands.is_traced(q) or q.size == 0 then return q, 0, 1 end
  return q, values.item(library.min(q)), values.item(library.max(q))
end

---@param a vgpu.Tensor
---@param b vgpu.Tensor
---@param fraction vgpu.Operand
---@param dtype string
---@return vgpu.Tensor
local function interpolated(a, b, fraction, dtype)
  local own = operands.is_inexact(a) and a.dtype or dtype
  local gap = subtract(for_arithmetic(b, own), for_arithmetic(a, own)) -- rounded as in NumPy, however wide q is
  a, b = for_arithmetic(a, dtype), for_arithmetic(b, dtype)
  local rest = library.astype(subtract(1, fraction), a.dtype)
  return between.ends(a, b, gap, library.astype(fraction, a.dtype), rest)
end

---For each q, the first element of each row by which the weights have reached that share of their total.
---@param rows vgpu.Tensor
---@param weights vgpu.Tensor of the same shape
---@param q vgpu.Operand
---@param skips_nan boolean
---@return vgpu.Tensor
local function weighted_picks(rows, weights, q, skips_nan)
  local nans = library.isnan(rows)
  weights = library.astype(weights, "float64")
  local is_valid = library.logical_and(library.greater_equal(weights, 0), library.isfinite(weights))
  operands.demand(is_valid, "the weights must be finite, and not negative")
  if skips_nan then weights = where(nans, 0, weights) end
  local order = sorting.positions(rows)
  weights = library.take_along_axis(weights, order, 2)
  -- A parallel sum's rounding could give a weight of 0 a sliver, which the running maximum takes back.
  local totals = library.cummax(where(library.greater(weights, 0), library.cumsum(weights, 2), 0), 2)
  local total, is_lost = slices.range(totals, 2, -1, -1), (skips_nan and library.all or library.any)(nans, 2, true)
  operands.demand(library.logical_or(library.greater(total, 0), is_lost), "the weights sum to zero")
  local shares = where(library.equal(totals, 0), -1, library.divide(totals, total)) -- q = 0 passes over weights of 0
  local wanted = library.ravel(library.array(q, "float64"))
  local places = library.vmap(function(row)
    return sorting.search(row, wanted, false)
  end)(shares)
  places = library.take_along_axis(order, library.minimum(places, rows.shape[2]), 2)
  local picks = library.take_along_axis(rows, places, 2)
  return operands.is_inexact(rows) and where(is_lost, 0 / 0, picks) or picks
end

local function quantile(x, given, axis, method, keepdims, weights, skips_nan, whole)
  x, method = operands.not_complex(x, "x"), arguments.choice(method, "method", METHOD_NAMES)
  if weights and method ~= "inverted_cdf" then errors.raise("weights need {method = 'inverted_cdf'}, as in NumPy") end
  method, weights = METHODS[method], weights and slices.weights(operands.not_complex(weights, "weights"), x.shape, axis)
  local rows, each = as_rows(x, axis, keepdims)
  local q, low, high = fractions(given, whole)
  local dtype, shape = dtypes.result("float", rows), values.shape(given)
  if not values.describe(given).weak then dtype = dtypes.result("float", rows, given) end
  if rows.shape[2] == 0 and not skips_nan then errors.raise("needs at least one element to choose among") end
  for _, size in ipairs(each) do
    table.insert(shape, size)
  end
  if rows.size == 0 then return library.full(shape, 0 / 0, dtype, rows.device) end
  if weights then
    return library.reshape(library.matrix_transpose(weighted_picks(rows, as_rows(weights, axis), q, skips_nan)), shape)
  end

  local n, at = ranked(rows, skips_nan, low, high)
  local place = method.place(n, q)
  local result
  if method.pick then
    result = at(method.pick(place))
  else
    place = method.adjust and method.adjust(place) or place
    local below = library.floor(place)
    result = library.astype(interpolated(at(below), at(add(below, 1)), subtract(place, below), dtype), dtype)
  end
  return library.reshape(library.matrix_transpose(result), shape)
end

for prefix, remark in pairs { [""] = "NaN if there is one", nan = "NaNs are left out" } do
  local skips_nan = prefix == "nan"
  define(
    prefix .. "median(x, axis?, keepdims?)",
    ("The middle element over some axes, or the mean of the middle two; %s."):format(remark),
    function(x, axis, keepdims)
      return median(x, axis, keepdims, skips_nan)
    end
  )
  for name, whole in pairs { quantile = 1, percentile = 100 } do
    define(
      prefix .. name .. "(x, q, axis?, method?, keepdims?, weights?)",
      ("The %ss q (0 to %d) over some axes, with q's axes first; %s."):format(name, whole, remark),
      function(x, q, axis, method, keepdims, weights)
        return quantile(x, q, axis, method, keepdims, weights, skips_nan, whole)
      end
    )
  end
end
