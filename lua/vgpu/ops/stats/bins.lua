-- A histogram's bins: their edges, which are given, counted or estimated from the data, and the bin of each value.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local sorting = require "vgpu.compose.sorting"
local values = require "vgpu.core.values"

local library, item = registry.library, values.item

local bins = {}

local function log2(x)
  return math.log(x) / math.log(2)
end

---@class vgpu.Spacing how even edges were made, before they were rounded to their dtype
---@field low vgpu.Tensor
---@field high vgpu.Tensor
---@field step vgpu.Tensor

---@param spacing vgpu.Spacing
---@param numbers vgpu.Tensor of edges, from 0
---@return vgpu.Tensor
local function edges_at(spacing, numbers)
  return library.add(library.multiply(numbers, spacing.step), spacing.low)
end

---@param count number
---@param low vgpu.Tensor
---@param high vgpu.Tensor
---@return vgpu.Tensor
---@return vgpu.Spacing
local function even_edges(count, low, high)
  local spacing = { low = low, high = high, step = library.divide(library.subtract(high, low), count) }
  local starts = edges_at(spacing, library.arange(0, count, 1, low.dtype, low.device))
  return library.concatenate { starts, library.reshape(high, { 1 }) }, spacing
end

-- Each gives a bin's width for the float64 vector x, of n elements that cover `span`.
local WIDTHS = {}

function WIDTHS.sqrt(_, n, span)
  return span / math.sqrt(n)
end

function WIDTHS.sturges(_, n, span)
  local fraction, exponent = math.frexp(n) -- exact for a power of two, where a rounding error would add a bin
  return span / (log2(2 * fraction) + exponent)
end

function WIDTHS.rice(_, n, span)
  return span / (2 * n ^ (1 / 3))
end

function WIDTHS.scott(x, n)
  return (24 * math.sqrt(math.pi) / n) ^ (1 / 3) * item(library.std(x))
end

function WIDTHS.fd(x, n)
  local quartiles = values.tolist(library.quantile(x, library.array({ 0.25, 0.75 }, "float64", "cpu")))
  return 2 * (quartiles[2] - quartiles[1]) * n ^ (-1 / 3)
end

function WIDTHS.doane(x, n, span)
  local deviation = item(library.std(x))
  if n <= 2 or deviation == 0 then return 0 end
  local skew = item(library.mean(library.power(library.divide(library.subtract(x, library.mean(x)), deviation), 3)))
  return span / (1 + log2(n) + log2(1 + math.abs(skew) / math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))))
end

-- The count with the least cross-validated risk.
function WIDTHS.stone(x, n, span, low, high)
  if n <= 1 or span == 0 then return 0 end
  local sorted, best, least = sorting.elements(x), 1, math.huge
  for count = 1, math.max(100, math.sqrt(n)) do
    local starts = sorting.search(sorted, slices.range(even_edges(count, low, high), 1, 1, count), false)
    local ends = library.concatenate { starts, library.full({ 1 }, n + 1, "int64", starts.device) }
    local shares = library.divide(library.astype(library.diff(ends), "float64"), n)
    local risk = (2 - (n + 1) * item(library.sum(library.square(shares)))) / (span / count)
    if risk < least then
      best, least = count, risk
    end
  end
  return span / best
end

function WIDTHS.auto(x, n, span)
  return math.min(math.max(WIDTHS.fd(x, n), WIDTHS.sqrt(x, n, span) / 2), WIDTHS.sturges(x, n, span))
end

local ESTIMATORS = { "auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt" }

---@param name string
---@param x vgpu.Tensor
---@param low vgpu.Tensor
---@param high vgpu.Tensor
---@return integer
local function estimated_count(name, x, low, high)
  local width_of = WIDTHS[arguments.choice(name, "bins", ESTIMATORS)]
  if operands.is_traced(x) then errors.raise("the number of bins would depend on traced values: give it") end
  local is_whole = not operands.is_inexact(x)
  x, low, high = library.astype(x, "float64"), library.astype(low, "float64"), library.astype(high, "float64")
  x = index.read(x, library.logical_and(library.greater_equal(x, low), library.less_equal(x, high)))
  local width = #x > 0 and width_of(x, #x, item(library.ptp(x)), low, high) or 0
  if width == 0 then return 1 end
  return math.ceil((item(high) - item(low)) / (is_whole and math.max(width, 1) or width))
end

---@param x vgpu.Tensor
---@param range any
---@param dtype string
---@return vgpu.Tensor low
---@return vgpu.Tensor high
local function outer_edges(x, range, dtype)
  local low, high
  if range or x.size == 0 then
    range = library.array(range or { 0, 1 }, "float64", "cpu")
    if range.ndim ~= 1 or #range ~= 2 then
      errors.raise("a range must be two numbers, {low, high}, not the shape %s", arguments.show_shape(range.shape))
    end
    low, high = index.read(range, 1), index.read(range, 2)
    operands.demand(library.logical_not(library.greater(low, high)), "a range cannot end below its start")
  else
    low, high = library.astype(library.min(x), dtype), library.astype(library.max(x), dtype)
  end
  local is_finite = library.logical_and(library.isfinite(low), library.isfinite(high))
  operands.demand(is_finite, range and "the range must be finite" or "the data are not all finite: give a range")
  local margin = library.multiply(library.astype(library.equal(low, high), low.dtype), 0.5)
  return library.subtract(low, margin), library.add(high, margin)
end

---@param x vgpu.Tensor a real vector
---@param given any a count (10), the name of an estimator, or the edges
---@param range any
---@param is_weighted? boolean
---@return vgpu.Tensor edges
---@return vgpu.Spacing? spacing if they are even
function bins.edges(x, given, range, is_weighted)
  if type(given) == "table" or (values.is_tensor(given) and given.ndim > 0) then
    local edges = operands.vector(operands.not_complex(given, "bins"), "bins")
    if #edges == 0 then errors.raise("bins must have at least one edge") end
    operands.demand(library.less_equal(slices.neighbours(edges)), "the edges in bins must rise")
    return library.to(edges, x.device)
  end
  local dtype = dtypes.result("float", x)
  local low, high = outer_edges(x, range, dtype)
  if type(given) == "string" then
    if is_weighted then errors.raise("cannot estimate the number of bins for weighted data") end
    given = estimated_count(given, x, low, high)
  end
  local count = arguments.integer(rawequal(given, nil) and 10 or given, "bins")
  if count < 1 then errors.raise("bins must be at least 1, not %d", count) end
  local edges, spacing = even_edges(count, operands.widened(low), operands.widened(high))
  edges = library.astype(edges, dtype)
  operands.demand(
    library.less(slices.neighbours(edges)),
    ("%s cannot split the range into %d bins"):format(dtype, count)
  )
  return library.to(edges, x.device), spacing
end

-- Up to here, even float32 arithmetic places a value to within half a bin.
local MOST_COMPUTED_BINS = 2 ^ 20

---Rounding leaves a value's bin within one of its nearest edge. That edge and the next are made again as `even_edges`
---made them, so comparing with them gives just what a search would.
---@param x vgpu.Tensor in the dtype of the edges
---@param count integer
---@param spacing vgpu.Spacing
---@return vgpu.Tensor
local function computed_bins(x, count, spacing)
  local wide = library.astype(x, spacing.low.dtype)
  local nearest = library.rint(library.divide(library.subtract(wide, spacing.low), spacing.step))
  local function has_reached(number)
    return library.greater_equal(x, library.astype(edges_at(spacing, number), x.dtype))
  end
  local after = library.add(nearest, 1)
  local bin = library.where(has_reached(nearest), nearest, library.subtract(nearest, 1))
  return library.clip(library.astype(library.where(has_reached(after), after, bin), "int32"), 0, count - 1)
end

---@param x vgpu.Tensor
---@param edges vgpu.Tensor
---@param spacing? vgpu.Spacing
---@return vgpu.Tensor bin from 0, of each value that is inside
---@return vgpu.Tensor inside whether each value is in any bin; the last has both its edges
function bins.locate(x, edges, spacing)
  local count, dtype = #edges - 1, edges.dtype
  edges, x = operands.promoted(edges, x)
  local bin, first, last
  if spacing and count <= MOST_COMPUTED_BINS and x.dtype == dtype and spacing.low.device == x.device then
    -- Nothing here reads the edges, so under jit two histograms of the same values share all of it.
    bin, first, last =
      computed_bins(x, count, spacing), library.astype(spacing.low, dtype), library.astype(spacing.high, dtype)
  else
    bin = library.subtract(sorting.search(slices.range(edges, 1, 2, count), x, true), 1)
    first, last = index.read(edges, 1), index.read(edges, -1)
  end
  return bin, library.logical_and(library.greater_equal(x, first), library.less_equal(x, last))
end

return bins
