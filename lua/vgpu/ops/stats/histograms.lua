-- Counts by value and by bin.

local arguments = require "vgpu.core.arguments"
local bins = require "vgpu.ops.stats.bins"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local define = registry.definer("statistics")

---@param weights any
---@param shape integer[] of the data
---@return vgpu.Tensor? weights flattened
local function flat_weights(weights, shape)
  if rawequal(weights, nil) then return nil end
  weights = values.tensor(weights)
  if show_shape(weights.shape) ~= show_shape(shape) then
    errors.raise("the weights have the shape %s, but the data have %s", show_shape(weights.shape), show_shape(shape))
  end
  return library.ravel(weights)
end

---@param places vgpu.Tensor from 0; `size` stands for none
---@param size integer
---@param weights? vgpu.Tensor
---@return vgpu.Tensor totals int64 counts, or sums in the weights' dtype
local function tally(places, size, weights)
  local wide = weights and weights.dtype or "int64"
  -- A float32 total stops growing after 2^24 equal weights.
  if weights and operands.is_inexact(weights) then wide = dtypes.result("widest", weights) end
  local totals = library.at(library.zeros({ size + 1 }, wide, places.device), library.add(places, 1))
  totals = slices.range(totals:add(weights and library.astype(weights, wide) or 1), 1, 1, size)
  return weights and library.astype(totals, weights.dtype) or totals
end

define(
  "bincount(x, weights?, minlength?, length?)",
  "How often each of 0, 1, 2, ... occurs in a vector. A fixed length, which drops greater values, lets it be traced.",
  function(x, weights, minlength, length)
    x, minlength = operands.vector(operands.not_complex(x, "x"), "x"), arguments.count(minlength or 0, "minlength")
    weights = flat_weights(weights, x.shape)
    weights = weights and library.astype(weights, dtypes.result("widest", operands.not_complex(weights, "weights")))
    if operands.is_inexact(x) then
      operands.demand(library.equal(library.remainder(x, 1), 0), "x must hold whole numbers")
    end
    if #x > 0 then operands.demand(library.greater_equal(library.min(x), 0), "x cannot hold negative numbers") end
    if not length and operands.is_traced(x) then
      errors.raise("the result's shape would depend on traced values: give a length")
    end
    local size = length
      or #x > 0 and arguments.integer(library.astype(library.max(x), "float64"), "the largest value") + 1
    size = math.max(arguments.count(size or 0, "length"), minlength)
    local places = library.astype(x, "int64")
    return tally(length and library.where(library.less(x, size), places, size) or places, size, weights)
  end
)

---@param columns vgpu.Tensor[] each point's coordinates, in one vector for each axis
---@param edges vgpu.Tensor[]
---@param spacings table<integer, vgpu.Spacing> of the axes whose edges are even
---@param weights? vgpu.Tensor
---@return vgpu.Tensor
local function count_in_bins(columns, edges, spacings, weights)
  local shape = {}
  for d, own in ipairs(edges) do
    shape[d] = #own - 1
  end
  local size = arguments.size(shape)
  if size > 2 ^ 40 then errors.raise("%s bins are too many", show_shape(shape)) end
  local places, inside = bins.locate(columns[1], edges[1], spacings[1])
  places = library.astype(places, size < 2 ^ 30 and "int32" or "int64")
  for d = 2, #columns do
    local bin, is_within = bins.locate(columns[d], edges[d], spacings[d])
    places, inside = library.add(library.multiply(places, shape[d]), bin), library.logical_and(inside, is_within)
  end
  return library.reshape(tally(library.where(inside, places, size), size, weights), shape)
end

---@param counts vgpu.Tensor
---@param edges vgpu.Tensor[]
---@return vgpu.Tensor
local function densities(counts, edges)
  local dtype = dtypes.result("widest", counts, unpack(edges))
  counts = library.astype(counts, dtype)
  local total = library.sum(counts)
  for d, own in ipairs(edges) do
    local widths = library.astype(library.diff(own), dtype)
    counts = library.divide(counts, slices.line(widths, d, #edges))
  end
  return library.divide(counts, total)
end

local function flat_data(x)
  x = library.ravel(operands.not_complex(x, "the data"))
  return x.dtype == "bool" and library.astype(x, "uint8") or x
end

define(
  "histogram_bin_edges(x, bins?, range?, weights?)",
  "The edges that histogram would use.",
  function(x, given, range, weights)
    x = values.tensor(x)
    return (bins.edges(flat_data(x), given, range, flat_weights(weights, x.shape) and true))
  end
)

define(
  "histogram(x, bins?, range?, density?, weights?)",
  "The counts in bins, and their edges. bins is a count (10), the edges, or the name of an estimator such as 'auto'.",
  function(x, given, range, density, weights)
    x, density = values.tensor(x), arguments.flag(density, "density")
    x, weights = flat_data(x), flat_weights(weights, x.shape)
    local edges, spacing = bins.edges(x, given, range, weights and true)
    local counts = count_in_bins({ x }, { edges }, { spacing }, weights)
    return density and densities(counts, { edges }) or counts, edges
  end
)

---@param list any a list or tensor with an entry for each axis
---@param count integer
---@param what string
---@return any[]
local function entries_by_axis(list, count, what)
  if values.is_tensor(list) and list.ndim > 0 then list = library.unstack(list) end
  if type(list) ~= "table" then errors.expected(("a list for %s"):format(what), list) end
  local length = arguments.length(list)
  return length == count and list or errors.raise("%s has %d entries for %d axes", what, length, count)
end

local function is_one_count(given)
  return type(given) ~= "table" and not (values.is_tensor(given) and given.ndim > 0)
end

local histogramdd = define(
  "histogramdd(sample, bins?, range?, density?, weights?)",
  "The counts in boxes, and the list of each axis's edges, for a matrix of points in rows or a list of coordinates.",
  function(sample, given, range, density, weights)
    if type(sample) ~= "table" or type(sample[1]) == "number" then
      sample = operands.with_axes(sample, 1)
      if sample.ndim > 2 then errors.raise("needs a matrix of points, not the shape %s", show_shape(sample.shape)) end
      sample = sample.ndim == 1 and { sample } or library.matrix_transpose(sample)
    end
    if #sample < 1 or #sample > 16 then errors.raise("points must have 1 to 16 coordinates, not %d", #sample) end
    local columns, edges, spacings = operands.list(sample), {}, {}
    local each = not is_one_count(given) and entries_by_axis(given, #columns, "bins")
    range = range and entries_by_axis(range, #columns, "range") or {}
    for d, column in ipairs(columns) do
      columns[d] = flat_data(operands.vector(column, "each coordinate"))
      if #column ~= #columns[1] then errors.raise("the coordinates have %d and %d points", #columns[1], #column) end
      if range[d] then columns[d] = library.astype(columns[d], dtypes.result("widest", column)) end
      edges[d], spacings[d] = bins.edges(columns[d], each and each[d] or given, range[d], not rawequal(weights, nil))
    end
    weights = flat_weights(weights, columns[1].shape)
    local dtype = dtypes.result("widest", weights or columns[1], unpack(columns))
    weights = weights and library.astype(weights, dtype)
    local counts = library.astype(count_in_bins(columns, edges, spacings, weights), dtype)
    return arguments.flag(density, "density") and densities(counts, edges) or counts, edges
  end
)

define(
  "histogram2d(x, y, bins?, range?, density?, weights?)",
  "The counts of the points (x, y) in boxes, and the edges along x and along y.",
  function(x, y, given, range, density, weights)
    if not is_one_count(given) and #given ~= 2 then given = { given, given } end
    local counts, edges = histogramdd({ values.tensor(x), values.tensor(y) }, given, range, density, weights)
    return counts, edges[1], edges[2]
  end
)
