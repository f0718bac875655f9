-- Ranges, weighted averages, covariance and interpolation.

local arguments = require "vgpu.core.arguments"
local between = require "vgpu.compose.between"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local reduction = require "vgpu.compose.reduction"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local sorting = require "vgpu.compose.sorting"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local add, subtract, multiply, divide = library.add, library.subtract, library.multiply, library.divide
local define = registry.definer("statistics")

define("ptp(x, axis?, keepdims?)", "The largest element less the smallest, over some axes.", function(x, axis, keepdims)
  return subtract(library.max(x, axis, keepdims), library.min(x, axis, keepdims))
end)

define(
  "average(x, axis?, weights?, returned?, keepdims?)",
  "The weighted mean over some axes; then the sum of the weights, if returned is true.",
  function(x, axis, weights, returned, keepdims)
    x, returned = values.tensor(x), arguments.flag(returned, "returned")
    local mean, total
    if rawequal(weights, nil) then
      mean = library.mean(x, axis, nil, keepdims)
      total = returned and library.full_like(mean, reduction.length(x, axis))
    else
      weights = values.tensor(weights)
      local dtype = operands.is_inexact(x) and dtypes.result("common", x, weights) or dtypes.result("widest", weights)
      weights = operands.widened(library.astype(slices.weights(weights, x.shape, axis), dtype))
      total = library.sum(weights, axis, nil, keepdims)
      operands.demand(library.not_equal(total, 0), "the weights sum to zero")
      mean = divide(library.sum(multiply(library.astype(x, weights.dtype), weights), axis, nil, keepdims), total)
      mean, total = library.astype(mean, dtype), returned and library.astype(total, dtype)
    end
    if returned then return mean, total end
    return mean
  end
)

---@param x vgpu.Operand
---@param rowvar boolean
---@return vgpu.Tensor variables one in each row
local function as_variables(x, rowvar)
  x = values.tensor(x)
  if x.ndim > 2 then errors.raise("needs a vector or a matrix, not the shape %s", show_shape(x.shape)) end
  if x.ndim < 2 then return library.reshape(x, { 1, x.size }) end
  return rowvar and x or library.matrix_transpose(x)
end

---@param weights any
---@param what string
---@param data vgpu.Tensor
---@return vgpu.Tensor?
local function observation_weights(weights, what, data)
  if rawequal(weights, nil) then return nil end
  weights = operands.vector(operands.not_complex(weights, what), what)
  if #weights ~= data.shape[2] then
    errors.raise("there are %d %s for %d observations", #weights, what, data.shape[2])
  end
  weights = library.astype(weights, dtypes.real_of(data.dtype))
  operands.demand(library.greater_equal(weights, 0), what .. " cannot be negative")
  return weights
end

---@param x vgpu.Operand
---@param y any more variables, or nil
---@param rowvar any
---@param dtype any
---@return vgpu.Tensor
local function observations(x, y, rowvar, dtype)
  rowvar = arguments.flag(rowvar, "rowvar", true)
  local parts = { as_variables(x, rowvar), y and as_variables(y, rowvar) or nil }
  dtype = dtypes.get(dtype or dtypes.result("widest", unpack(parts)))
  if not dtypes.is_inexact(dtype.name) then errors.raise("works in a float dtype, not %s", dtype.name) end
  if not y then return library.astype(parts[1], dtype.name) end
  if parts[1].shape[2] ~= parts[2].shape[2] then
    errors.raise("x has %d observations, but y has %d", parts[1].shape[2], parts[2].shape[2])
  end
  return library.concatenate { library.astype(parts[1], dtype.name), library.astype(parts[2], dtype.name) }
end

---@type fun(data: vgpu.Tensor, bias: any, ddof: any, fweights: any, aweights: any): vgpu.Tensor
local covariance = operands.rounded_once(function(data, bias, ddof, fweights, aweights)
  bias = arguments.flag(bias, "bias")
  ddof = arguments.integer(ddof or (bias and 0 or 1), "ddof")
  fweights, aweights =
    observation_weights(fweights, "fweights", data), observation_weights(aweights, "aweights", data)
  if fweights then operands.demand(library.equal(fweights, library.rint(fweights)), "fweights must be whole") end
  local weights = fweights and aweights and multiply(fweights, aweights) or fweights or aweights
  local centred = subtract(data, library.average(data, 2, weights, false, true))
  local freedom = data.shape[2] - ddof
  if weights then
    local total = library.sum(weights)
    local lost = aweights and divide(library.sum(multiply(weights, aweights)), total) or 1
    freedom = subtract(total, multiply(lost, ddof))
  end
  local other = weights and multiply(centred, weights) or centred
  other = library.matrix_transpose(operands.is_complex(other) and library.conjugate(other) or other)
  return library.squeeze(divide(library.matmul(centred, other), library.maximum(freedom, 0)))
end, 1)

define(
  "cov(x, y?, rowvar?, bias?, ddof?, fweights?, aweights?, dtype?)",
  "The covariance matrix of the variables in the rows (or columns) of x and y.",
  function(x, y, rowvar, bias, ddof, fweights, aweights, dtype)
    return covariance(observations(x, y, rowvar, dtype), bias, ddof, fweights, aweights)
  end
)

---@type fun(data: vgpu.Tensor): vgpu.Tensor
local correlation = operands.rounded_once(function(data)
  local c = covariance(data)
  if c.ndim == 0 then return divide(c, c) end
  local is_complex, variances = operands.is_complex(c), library.diagonal(c)
  local deviations = library.sqrt(is_complex and library.real(variances) or variances)
  c = divide(divide(c, library.expand_dims(deviations, 2)), deviations)
  if not is_complex then return library.clip(c, -1, 1) end
  return library.view_as_complex(library.clip(library.view_as_real(c), -1, 1))
end, 1)

define(
  "corrcoef(x, y?, rowvar?, dtype?)",
  "The matrix of Pearson's correlations between the variables in the rows (or columns) of x and y.",
  function(x, y, rowvar, dtype)
    return correlation(observations(x, y, rowvar, dtype))
  end
)

---One period of the points in order, with one more at each end.
---@param xp vgpu.Tensor
---@param fp vgpu.Tensor
---@param period number
---@return vgpu.Tensor
---@return vgpu.Tensor
local function wrapped_points(xp, fp, period)
  xp = library.remainder(xp, period)
  local order = sorting.positions(xp)
  local last, first = index.read(order, { { -1 } }), index.read(order, { { 1 } })
  local before, after = subtract(library.take(xp, last), period), add(library.take(xp, first), period)
  return library.concatenate { before, library.take(xp, order), after },
    library.take(fp, library.concatenate { last, order, first })
end

---Whether every segment is known to have a finite length and slope. It looks only where that costs less than it saves.
---@param x vgpu.Tensor
---@param xp vgpu.Tensor
---@param fp vgpu.Tensor
---@return boolean
local function are_all_plain(x, xp, fp)
  if #xp > x.size or operands.is_traced(xp) or operands.is_traced(fp) or xp.device ~= "cpu" then return false end
  local runs = library.diff(xp)
  return fp.device == "cpu" and values.item(library.all(library.isfinite(add(divide(library.diff(fp), runs), runs))))
end

---The line through the two points around each x, which lies from the first of xp to the last.
---@param x vgpu.Tensor
---@param xp vgpu.Tensor
---@param fp vgpu.Tensor
---@return vgpu.Tensor
local function on_segments(x, xp, fp)
  local where, isfinite, both = library.where, library.isfinite, library.logical_and
  local start = sorting.search(slices.range(xp, 1, 2, #xp - 1), x, true)
  local stop = add(start, 1)
  local x0, x1, f0, f1 =
    library.take(xp, start), library.take(xp, stop), library.take(fp, start), library.take(fp, stop)
  local is_last, run, rise = library.equal(x, x1), subtract(x1, x0), subtract(f1, f0)
  local offset, base = subtract(x, where(is_last, x1, x0)), where(is_last, f1, f0) -- so that the last point is exact
  if are_all_plain(x, xp, fp) then return add(multiply(divide(rise, run), offset), base) end
  local is_plain = both(isfinite(run), isfinite(divide(rise, run)))
  local slope = divide(where(is_plain, rise, 0), where(is_plain, run, 1))
  local line = add(multiply(slope, where(is_plain, offset, 0)), base)
  -- Otherwise something is huge or infinite, or the segment has no length. Halves of the places cannot overflow.
  local along, whole = subtract(multiply(x, 0.5), multiply(x0, 0.5)), subtract(multiply(x1, 0.5), multiply(x0, 0.5))
  local is_first = both(library.equal(x, x0), library.logical_not(is_last))
  local is_inner = both(isfinite(whole), library.not_equal(whole, 0))
  local is_at_stop = both(library.logical_or(is_last, library.isinf(x0)), library.logical_not(is_first))
  local fraction = where(is_inner, divide(where(is_inner, along, 0), where(is_inner, whole, 1)), is_at_stop)
  fraction = where(is_plain, 0, fraction)
  local y = where(is_plain, line, between.by_weights(f0, f1, fraction, subtract(1, fraction)))
  local is_lost = both(both(library.isinf(x0), library.isinf(x1)), both(isfinite(x), library.not_equal(f0, f1)))
  return where(library.logical_or(is_lost, library.isnan(x)), 0 / 0, y)
end

define(
  "interp(x, xp, fp, left?, right?, period?)",
  "The values at x of the straight lines between the points (xp, fp), where xp rises.",
  function(x, xp, fp, left, right, period)
    x, xp, fp =
      operands.not_complex(x, "x"), operands.vector(operands.not_complex(xp, "xp"), "xp"), operands.vector(fp, "fp")
    if #xp ~= #fp then errors.raise("xp has %d points, but fp has %d", #xp, #fp) end
    if #xp == 0 then errors.raise("needs at least one point in xp") end
    local real, dtype = dtypes.result("widest", x, xp), dtypes.result("widest", x, xp, fp)
    x, xp, fp = library.astype(x, real), library.astype(xp, real), library.astype(fp, dtype)
    if not rawequal(period, nil) then
      period = math.abs(arguments.number(period, "period"))
      if not (period > 0 and period < math.huge) then errors.raise("period must be finite and not 0") end
      if left or right then errors.raise("left and right have no use with a period") end
      x, xp, fp = library.remainder(x, period), wrapped_points(xp, fp, period)
    end
    local function beyond(value, position, what)
      if rawequal(value, nil) then return index.read(fp, position) end
      if values.describe(value).ndim > 0 then errors.raise("%s must be a single number", what) end
      return operands.fitted(value, dtype, what)
    end
    local first, last = index.read(xp, 1), index.read(xp, -1)
    local is_before, is_after = library.less(x, first), library.greater(x, last)
    local inside = library.where(library.logical_or(is_before, is_after), first, x)
    local y = #xp > 1 and on_segments(inside, xp, fp) or index.read(fp, 1)
    return library.where(is_before, beyond(left, 1, "left"), library.where(is_after, beyond(right, -1, "right"), y))
  end
)
