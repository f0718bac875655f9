-- Functions that make positions, or turn one form of them into another.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("indexing")

---For each axis, every element's position along it.
---@param shape integer[]
---@param dtype string
---@param sparse boolean whether to leave the other axes at size 1
---@param device? string
---@return vgpu.Tensor[]
local function grids(shape, dtype, sparse, device)
  local list = {}
  for d, size in ipairs(shape) do
    list[d] = library.astype(slices.counting(arguments.count(size, "a size"), d, #shape, device), dtype)
    if not sparse then list[d] = library.broadcast_to(list[d], shape) end
  end
  return list
end

define(
  "indices(shape, dtype?, sparse?, device?)",
  "Every element's position along each axis, stacked; with sparse, one thin tensor for each axis.",
  function(shape, dtype, sparse, device)
    shape, dtype, sparse = arguments.integers(shape, "a size"), dtype or "int64", arguments.flag(sparse, "sparse")
    local list = grids(shape, dtype, sparse, device)
    if sparse then return unpack(list) end
    return #list > 0 and library.stack(list) or library.zeros(0, dtype, device)
  end
)

define(
  "fromfunction(f, shape, dtype?, device?)",
  "What f makes of the elements' positions: it is called once, with a tensor for each axis.",
  function(f, shape, dtype, device)
    arguments.callable(f, "f")
    return f(unpack(grids(arguments.integers(shape, "a size"), dtype or dtypes.default_float(), false, device)))
  end
)

define("ix_(...)", "Vectors of positions or masks, shaped so that together they index every combination.", function(...)
  local vectors, count = { ... }, select("#", ...)
  for d = 1, count do
    local vector = values.tensor(vectors[d])
    if vector.ndim ~= 1 then
      errors.raise("needs vectors, but item %d has shape %s", d, arguments.show_shape(vector.shape))
    end
    if vector.dtype == "bool" then vector = library.flatnonzero(vector) end
    vectors[d] = slices.line(vector, d, count)
  end
  return unpack(vectors, 1, count)
end)

define(
  "argwhere(x, size?, fill_value?)",
  "The positions of the elements that are not zero, one element in each row; size and fill_value are nonzero's.",
  function(x, size, filler)
    x = values.tensor(x)
    if x.ndim > 0 then return library.stack({ library.nonzero(x, size, filler) }, 2) end
    return library.zeros({ #library.flatnonzero(library.ravel(x), size), 0 }, "int64", x.device)
  end
)

---The axes, from the one along which the flat position changes fastest.
---@param shape any
---@param order any
---@return integer[] shape
---@return integer[] axes
local function fastest_first(shape, order)
  local is_row_major, axes = arguments.choice(order, "order", { "C", "F" }) == "C", {}
  shape = arguments.integers(shape, "a size")
  for d, size in ipairs(shape) do
    arguments.count(size, "a size")
    axes[d] = is_row_major and #shape + 1 - d or d
  end
  arguments.count(arguments.size(shape), "the number of elements")
  return shape, axes
end

define(
  "unravel_index(positions, shape, order?)",
  "Flat positions as positions in a shape: one tensor for each axis.",
  function(flat, shape, order)
    local axes
    shape, axes = fastest_first(shape, order)
    local rest, positions = library.subtract(operands.positions(flat, arguments.size(shape)), 1), {}
    for _, d in ipairs(axes) do
      positions[d], rest = library.add(library.remainder(rest, shape[d]), 1), library.floor_divide(rest, shape[d])
    end
    return unpack(positions)
  end
)

define(
  "ravel_multi_index(positions, shape, mode?, order?)",
  "A list of positions, one entry for each axis, as flat positions. The modes are raise, wrap and clip.",
  function(positions, shape, mode, order)
    local axes
    positions, shape, axes = operands.list(positions), fastest_first(shape, order)
    if #positions ~= #shape then errors.raise("got positions for %d axes, but the shape has %d", #positions, #shape) end
    local modes = type(mode) == "table" and mode
    if modes and #modes ~= #shape then errors.raise("got %d modes for %d axes", #modes, #shape) end
    local flat, stride = library.ones({}, "int64", "cpu"), 1
    for _, d in ipairs(axes) do
      local along = operands.positions(positions[d], shape[d], modes and modes[d] or mode)
      flat, stride = library.add(flat, library.multiply(library.subtract(along, 1), stride)), stride * shape[d]
    end
    return flat
  end
)
