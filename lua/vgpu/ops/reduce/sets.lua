-- Distinct elements, and vectors as sets. All of them sort; only isin has a shape that does not depend on the data.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local sorting = require "vgpu.compose.sorting"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("sets")

local TABLE_FROM = 256 -- test elements: fewer are as quick to search

---@param x vgpu.Operand
---@return vgpu.Tensor
local function untraced(x)
  if not operands.is_traced(x) then return values.tensor(x) end
  return errors.raise("the result's shape would depend on traced values: use sort or isin, which keep the shape")
end

---A mask along the last axis, with true put before it.
---@param mask vgpu.Tensor
---@return vgpu.Tensor
local function after_true(mask)
  local shape = mask.shape
  shape[#shape] = 1
  return library.concatenate({ library.ones(shape, "bool", mask.device), mask }, -1)
end

---Marks the first of each run of equal elements along the last axis.
---@param sorted vgpu.Tensor
---@param equal_nan boolean
---@return vgpu.Tensor
local function run_starts(sorted, equal_nan)
  if sorted.size == 0 then return library.zeros_like(sorted, "bool") end
  local earlier, later = slices.neighbours(sorted, sorted.ndim)
  local differs = library.not_equal(earlier, later)
  if equal_nan and operands.is_inexact(sorted) then -- only NaN comes after NaN
    differs = library.logical_and(differs, library.logical_not(library.isnan(earlier)))
  end
  return after_true(differs)
end

---The order of a matrix's rows, by their first column first. Each round ranks the entries of every column, and then
---joins the ranks of neighbouring columns, so that wide rows take few rounds.
---@param rows vgpu.Tensor
---@return vgpu.Tensor
local function order_of_rows(rows)
  local columns = library.matrix_transpose(rows)
  if rows.size == 0 then return library.arange(1, #rows + 1, 1, "int64", rows.device) end
  while #columns > 1 do
    local order = sorting.positions(columns)
    local ranks = library.cumsum(run_starts(library.take_along_axis(columns, order, 2), true), 2)
    ranks = library.pad(sorting.unsorted(ranks, order), { { 0, #columns % 2 }, { 0, 0 } })
    local odd, even = index.read(ranks, { { 1, -1, 2 } }), index.read(ranks, { { 2, -1, 2 } })
    columns = library.add(library.multiply(odd, #rows), even)
  end
  return sorting.positions(library.ravel(columns))
end

---@param x vgpu.Tensor
---@param axis integer
---@return vgpu.Tensor order of the slices along the axis
---@return vgpu.Tensor starts
local function group_slices(x, axis)
  local count = x.shape[axis]
  local rows = library.reshape(library.moveaxis(x, axis, 1), { count, x.size / math.max(count, 1) })
  local order = order_of_rows(rows)
  if count == 0 then return order, library.zeros_like(order, "bool") end
  return order, after_true(library.any(library.not_equal(slices.neighbours(library.take(rows, order, 1))), 2))
end

local unique = define(
  "unique(x, return_index?, return_inverse?, return_counts?, axis?, equal_nan?, sorted?)",
  "The distinct elements, or slices along an axis, in order; then their first positions, inverse and counts if asked.",
  function(x, return_index, return_inverse, return_counts, axis, equal_nan, sorted)
    return_index = arguments.flag(return_index, "return_index")
    return_inverse = arguments.flag(return_inverse, "return_inverse")
    return_counts = arguments.flag(return_counts, "return_counts")
    x, equal_nan = untraced(x), arguments.flag(equal_nan, "equal_nan", true)
    arguments.flag(sorted, "sorted")
    axis = axis and arguments.axis(axis, x.ndim)

    local order, starts, elements
    if axis and x.ndim > 1 then
      order, starts = group_slices(x, axis)
    else
      local flat = library.ravel(x)
      if return_index or return_inverse then order = sorting.positions(flat) end
      elements = order and library.take(flat, order) or sorting.elements(flat)
      starts = run_starts(elements, equal_nan)
    end
    local firsts = library.flatnonzero(starts)
    local results =
      { elements and library.take(elements, firsts) or library.take(x, library.take(order, firsts), axis) }
    if return_index then table.insert(results, library.take(order, firsts)) end
    if return_inverse then
      local inverse = sorting.unsorted(library.cumsum(starts), order)
      table.insert(results, axis and inverse or library.reshape(inverse, x.shape))
    end
    if return_counts then
      local bounds = library.concatenate { firsts, library.full({ 1 }, #starts + 1, "int64", firsts.device) }
      table.insert(results, library.diff(bounds))
    end
    return unpack(results)
  end
)

for name, about in pairs {
  values = { "", false, false, false },
  counts = { ", and how often each occurs", false, false, true },
  inverse = { ", and the position among them of each element of x", false, true, false },
  all = { ", their first positions, the position among them of each element of x, and their counts", true, true, true },
} do
  define("unique_" .. name .. "(x)", ("The distinct elements%s; NaNs all differ."):format(about[1]), function(x)
    return unique(x, about[2], about[3], about[4], nil, false)
  end)
end

---@param sorted vgpu.Tensor a vector that is not empty
---@param x vgpu.Tensor
---@return vgpu.Tensor found whether each element of x is there
---@return vgpu.Tensor positions where, if it is
local function look_up(sorted, x)
  local positions = library.minimum(sorting.search(sorted, x, false), #sorted)
  return library.equal(library.take(sorted, positions), x), positions
end

---Marks the test elements in a table, if they are integers whose range can be read and is short enough to pay.
---@param x vgpu.Tensor
---@param among vgpu.Tensor a vector of x's dtype
---@return vgpu.Tensor?
local function isin_by_table(x, among)
  if #among < TABLE_FROM or values.dtype(x).kind ~= "int" or operands.is_traced(among) then return nil end
  local low, high = values.item(library.min(among)), values.item(library.max(among))
  if type(low) ~= "number" or type(high) ~= "number" or high - low > 6 * (x.size + #among) then return nil end
  local function slots(v)
    return library.add(library.subtract(library.astype(v, "int64"), low), 1)
  end
  local marks = operands.updated(library.zeros({ high - low + 1 }, "bool", among.device), slots(among), true)
  local nearest = library.clip(x, low, high)
  return library.logical_and(library.take(marks, slots(nearest)), library.equal(nearest, x))
end

local isin = define(
  "isin(x, test_elements, assume_unique?, invert?, kind?)",
  "Whether each element of x is among the test elements.",
  function(x, among, assume_unique, invert, kind)
    arguments.flag(assume_unique, "assume_unique")
    arguments.choice(kind, "kind", { "sort", "table" })
    x, among = operands.promoted(x, among)
    among = library.ravel(among)
    local found = #among == 0 and library.zeros_like(x, "bool")
      or isin_by_table(x, among)
      or look_up(sorting.elements(among), x)
    return arguments.flag(invert, "invert") and library.logical_not(found) or found
  end
)

---@param x vgpu.Operand
---@param assume_unique any
---@return vgpu.Tensor
local function as_set(x, assume_unique)
  return arguments.flag(assume_unique, "assume_unique") and library.ravel(untraced(x)) or unique(x)
end

define(
  "intersect1d(a, b, assume_unique?, return_indices?)",
  "The distinct elements that are in both, in order; then their first positions in a and in b if asked.",
  function(a, b, assume_unique, return_indices)
    arguments.flag(assume_unique, "assume_unique")
    return_indices = arguments.flag(return_indices, "return_indices")
    a, b = operands.promoted(a, b)
    local left, in_a = unique(a, return_indices)
    local right, in_b = unique(b, return_indices)
    local found, positions = library.zeros_like(left, "bool"), library.zeros_like(left, "int64")
    if #right > 0 then
      found, positions = look_up(right, left)
    end
    local shared = library.flatnonzero(found)
    if not return_indices then return library.take(left, shared) end
    return library.take(left, shared), library.take(in_a, shared), library.take(in_b, library.take(positions, shared))
  end
)

define("union1d(a, b)", "The distinct elements that are in either, in order.", function(a, b)
  a, b = operands.promoted(a, b)
  return unique(library.concatenate { library.ravel(a), library.ravel(b) })
end)

define("setdiff1d(a, b, assume_unique?)", "The distinct elements of a that are not in b.", function(a, b, assume_unique)
  a = as_set(a, assume_unique)
  return index.read(a, isin(a, b, nil, true))
end)

define(
  "setxor1d(a, b, assume_unique?)",
  "The distinct elements that are in one and not the other, in order.",
  function(a, b, assume_unique)
    a, b = operands.promoted(a, b)
    local all = sorting.elements(library.concatenate { as_set(a, assume_unique), as_set(b, assume_unique) })
    local starts = run_starts(all, false)
    return index.read(all, library.logical_and(starts, library.roll(starts, -1)))
  end
)
