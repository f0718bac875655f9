-- Ranges, weighted averages, covariance and interpolation.

local arguments = require "vgpu.core.arguments"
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

---Weights of x's shape, from those or from weights for the chosen axes alone.
---@param weights vgpu.Tensor
---@param shape integer[]
---@param axis any
---@return vgpu.Tensor
local function spread_weights(weights, shape, axis)
  local given = show_shape(weights.shape)
  if given == show_shape(shape) then return weights end
  if rawequal(axis, nil) then
    errors.raise("needs an axis, since the weights have the shape %s and x has %s", given, show_shape(shape))
  end
  local axes, sizes, from, padded = arguments.axes(axis, #shape), {}, {}, {}
  for i = 1, #shape do
    sizes[i], from[i], padded[i] = shape[axes[i]], axes[i] and i, shape[axes[i]] or 1
  end
  if given ~= show_shape(sizes) then
    errors.raise("the weights have the shape %s, but those axes of x have %s", given, show_shape(sizes))
  end
  return library.broadcast_to(library.moveaxis(library.reshape(weights, padded), from, axes), shape)
end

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
      weights = library.astype(spread_weights(weights, x.shape, axis), dtype)
      total = library.sum(weights, axis, nil, keepdims)
      operands.demand(library.not_equal(total, 0), "the weights sum to zero")
      mean = divide(library.sum(multiply(library.astype(x, dtype), weights), axis, nil, keepdims), total)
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

local cov = define(
  "cov(x, y?, rowvar?, bias?, ddof?, fweights?, aweights?, dtype?)",
  "The covariance matrix of the variables in the rows (or columns) of x and y.",
  function(x, y, rowvar, bias, ddof, fweights, aweights, dtype)
    local data = observations(x, y, rowvar, dtype)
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
  end
)

define(
  "corrcoef(x, y?, rowvar?, dtype?)",
  "The matrix of Pearson's correlations between the variables in the rows (or columns) of x and y.",
  function(x, y, rowvar, dtype)
    local c = cov(x, y, rowvar, nil, nil, nil, nil, dtype)
    if c.ndim == 0 then return divide(c, c) end
    local is_complex, variances = operands.is_complex(c), library.diagonal(c)
    local deviations = library.sqrt(is_complex and library.real(variances) or variances)
    c = divide(divide(c, library.expand_dims(deviations, 2)), deviations)
    if not is_complex then return library.clip(c, -1, 1) end
    return library.view_as_complex(library.clip(library.view_as_real(c), -1, 1))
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

---The line through the two points around each x, or through the nearest two.
---@param x vgpu.Tensor
---@param xp vgpu.Tensor
---@param fp vgpu.Tensor
---@return vgpu.Tensor
local function on_segments(x, xp, fp)
  local where, equal, isnan = library.where, library.equal, library.isnan
  local start = sorting.search(slices.range(xp, 1, 2, #xp - 1), x, true)
  local stop = add(start, 1)
  local x0, x1, f0, f1 =
    library.take(xp, start), library.take(xp, stop), library.take(fp, start), library.take(fp, stop)
  local slope = divide(subtract(f1, f0), where(equal(x0, x1), 1, subtract(x1, x0)))
  local forwards, backwards = add(multiply(slope, subtract(x, x0)), f0), add(multiply(slope, subtract(x, x1)), f1)
  -- An infinite or NaN neighbour must not spoil a point itself, nor a level stretch.
  local level = library.logical_and(equal(f0, f1), library.logical_not(isnan(x)))
  local mended = where(library.logical_or(equal(x, x0), level), f0, backwards)
  return where(isnan(forwards), mended, forwards)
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
      return library.astype(value, dtype)
    end
    local y, last = #xp > 1 and on_segments(x, xp, fp) or index.read(fp, 1), index.read(xp, -1)
    y = library.where(library.equal(x, last), index.read(fp, -1), y)
    y = library.where(library.greater(x, last), beyond(right, -1, "right"), y)
    return library.where(library.less(x, index.read(xp, 1)), beyond(left, 1, "left"), y)
  end
)
