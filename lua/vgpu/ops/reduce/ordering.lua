-- Sorting, selecting and searching. Every sort is stable, puts NaN last, and takes -0 as equal to 0.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local sorting = require "vgpu.compose.sorting"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define = registry.definer("ordering")

local SORT_KINDS = { "stable", "quicksort", "mergesort", "heapsort" }
local SELECT_FROM = 1024 -- a shorter row is partitioned quickest by sorting it

---@param x vgpu.Operand
---@param axis any -1 by default; false flattens x
---@return vgpu.Tensor rows x with that axis last
---@return fun(rows: vgpu.Tensor): vgpu.Tensor put_back
local function as_rows(x, axis)
  x = rawequal(axis, false) and library.ravel(x) or operands.with_axes(x, 1)
  local last = x.ndim
  axis = arguments.axis(axis or -1, last)
  local function swapped(rows)
    return axis == last and rows or library.swapaxes(rows, axis, last)
  end
  return swapped(x), swapped
end

for name, about in pairs {
  sort = { sorting.elements, "x in order along an axis (-1; false flattens x), with NaN last." },
  argsort = { sorting.positions, "The positions that sort x along an axis (-1); equal elements keep their order." },
} do
  define(name .. "(x, axis?, kind?, stable?, descending?)", about[2], function(x, axis, kind, stable, descending)
    arguments.choice(kind, "kind", SORT_KINDS)
    arguments.flag(stable, "stable")
    if name == "argsort" and values.describe(x).ndim == 0 then x = library.ravel(x) end
    local rows, put_back = as_rows(x, axis)
    return put_back(about[1](rows, { descending = arguments.flag(descending, "descending") }))
  end)
end

define("sort_complex(x)", "x in order along the last axis, by real and then imaginary part, as complex.", function(x)
  x = library.sort(x)
  if operands.is_complex(x) then return x end
  local is_narrow = x.dtype:find("int") and values.dtype(x).size <= 2
  return library.astype(x, not is_narrow and dtypes.result("widest", x) == "float64" and "complex128" or "complex64")
end)

define("lexsort(keys, axis?)", "The positions that sort by several keys, the last key first.", function(keys, axis)
  keys = operands.list(keys)
  if #keys == 0 then errors.raise("needs at least one key") end
  local shape, put_back = arguments.show_shape(keys[1].shape), nil
  for i, key in ipairs(keys) do
    local own = arguments.show_shape(key.shape)
    if own ~= shape then errors.raise("the keys must have one shape, not %s and %s", shape, own) end
    keys[i], put_back = as_rows(key, axis)
  end
  return assert(put_back)(sorting.by_keys(keys))
end)

for name, about in pairs {
  partition = { sorting.elements, "x with its kth element in sorted place, none greater before and none less after." },
  argpartition = { sorting.positions, "The positions that partition x about its kth element, along an axis (-1)." },
} do
  define(name .. "(x, kth, axis?, kind?)", about[2], function(x, kth, axis, kind)
    arguments.choice(kind, "kind", { "introselect" })
    local rows, put_back = as_rows(x, axis)
    local length, ks = rows.shape[rows.ndim], arguments.integers(kth, "kth")
    for _, k in ipairs(ks) do
      if k == 0 then errors.raise("kth cannot be 0: positions start at 1, and -1 is the last") end
      if math.abs(k) > length and rows.size > 0 then errors.raise("kth %d is out of range for %d items", k, length) end
    end
    if #ks ~= 1 or length < SELECT_FROM or rows.size == 0 then return put_back(about[1](rows)) end
    local found = sorting.positions(rows, { kth = ks[1] < 0 and ks[1] + length + 1 or ks[1] })
    return put_back(name == "partition" and library.take_along_axis(rows, found, -1) or found)
  end)
end

---@param rows vgpu.Tensor
---@param k any
---@param least integer
---@return integer
local function rank_within(rows, k, least)
  local length = rows.shape[rows.ndim]
  k = arguments.integer(k, "k")
  if k < least or k > length then errors.raise("k must be from %d to %d, the axis's size, not %d", least, length, k) end
  return k
end

define(
  "topk(x, k, axis?, largest?, sorted?)",
  "The k largest (or smallest) elements along an axis (-1), in order, and their positions. NaN counts as largest.",
  function(x, k, axis, largest, sorted)
    local rows, put_back = as_rows(x, axis)
    arguments.flag(sorted, "sorted")
    largest = arguments.flag(largest, "largest", true)
    local found =
      sorting.positions(rows, { count = rank_within(rows, k, 0), descending = largest, nan_first = largest })
    return put_back(library.take_along_axis(rows, found, -1)), put_back(found)
  end
)
registry.alias("topk", "top_k")

define(
  "kthvalue(x, k, axis?, keepdims?)",
  "The kth smallest element along an axis (-1), and its position.",
  function(x, k, axis, keepdims)
    local rows, put_back = as_rows(x, axis)
    local found = sorting.positions(rows, { first = rank_within(rows, k, 1), count = 1 })
    local element, position = put_back(library.take_along_axis(rows, found, -1)), put_back(found)
    if arguments.flag(keepdims, "keepdims") then return element, position end
    return library.squeeze(element, axis or -1), library.squeeze(position, axis or -1)
  end
)

define(
  "searchsorted(sorted, values, side?, sorter?)",
  "Where each value would go in a sorted vector: before its equals, or after them if side is 'right'.",
  function(sorted, wanted, side, sorter)
    sorted = operands.vector(sorted, "the sorted tensor")
    if not rawequal(sorter, nil) then
      sorter = operands.vector(sorter, "sorter")
      if #sorter ~= #sorted then errors.raise("sorter has %d positions for %d elements", #sorter, #sorted) end
      sorted = library.take(sorted, sorter)
    end
    return sorting.search(sorted, wanted, arguments.choice(side, "side", { "left", "right" }) == "right")
  end
)

define(
  "digitize(x, bins, right?)",
  "The bin of each element among rising or falling edges: 0 is before the first edge.",
  function(x, bins, right)
    bins, right = operands.vector(operands.not_complex(bins, "bins"), "bins"), arguments.flag(right, "right")
    operands.not_complex(x, "x")
    if #bins < 2 then return library.subtract(sorting.search(bins, x, not right), 1) end
    local falls = library.greater(index.read(bins, 1), index.read(bins, -1))
    local rising = library.where(falls, library.flip(bins), bins)
    operands.demand(library.logical_not(library.greater(slices.neighbours(rising))), "bins must only rise or only fall")
    local position = sorting.search(rising, x, not right)
    return library.where(falls, library.subtract(#bins + 1, position), library.subtract(position, 1))
  end
)

for name, word in pairs { max = "largest", min = "smallest" } do
  local how = C["VG_" .. name:upper()]
  define(
    "cum" .. name .. "(x, axis?)",
    ("The %s element so far along an axis, or in the flattened x; NaN from the first NaN on."):format(word),
    function(x, axis)
      x = axis and values.operand(x) or library.ravel(x)
      return engine.make(C.vg_cumulate, x, how, arguments.any_axis(axis or 1), C.VG_INFER)
    end
  )
end
