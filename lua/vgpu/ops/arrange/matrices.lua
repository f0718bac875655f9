-- Diagonals, triangles and turns of matrices.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, with_axes = registry.library, operands.with_axes
local define = registry.definer("matrices")

local diagonal = define(
  "diagonal(x, offset?, axis1?, axis2?)",
  "Diagonal offset (0) of the matrices on two axes (1 and 2), as the last axis.",
  function(x, offset, first, second)
    x = library.moveaxis(with_axes(x, 2), { first or 1, second or 2 }, { -2, -1 })
    offset = arguments.integer(offset or 0, "the offset")
    local shape = x.shape
    local length = math.max(math.min(shape[#shape - 1] + math.min(offset, 0), shape[#shape] - math.max(offset, 0)), 0)
    local function run(skipped)
      return library.arange(
        skipped + 1,
        skipped + length + 1,
        1,
        skipped + length < 2 ^ 30 and "int32" or "int64",
        x.device
      )
    end
    return index.read(x, { "...", run(math.max(-offset, 0)), run(math.max(offset, 0)) }) -- a stride would copy a view
  end
)

define(
  "trace(x, offset?, axis1?, axis2?, dtype?)",
  "The sum along diagonal offset (0) of the matrices on two axes (1 and 2).",
  function(x, offset, first, second, dtype)
    return library.sum(diagonal(x, offset, first, second), -1, dtype)
  end
)

local diag_embed = define(
  "diag_embed(x, offset?)",
  "For each vector along the last axis, a square matrix that has it on diagonal offset (0).",
  function(x, offset)
    x, offset = with_axes(x, 1), arguments.integer(offset or 0, "the offset")
    local shape, last = x.shape, x.ndim
    local side = shape[last] + math.abs(offset)
    shape[last] = side * side
    local flat = library.zeros(shape, x.dtype, x.device)
    shape[last], shape[last + 1] = side, side
    local first = offset >= 0 and offset + 1 or -offset * side + 1
    local range = x.size > 0 and { first, first + (x.shape[last] - 1) * (side + 1), side + 1 }
    return library.reshape(range and operands.updated(flat, { "...", range }, x) or flat, shape)
  end
)

define("diagflat(x, k?)", "A square matrix with the flattened x on diagonal k (0).", function(x, k)
  return diag_embed(library.ravel(x), k)
end)

define("diag(x, k?)", "Diagonal k (0) of a matrix, or a square matrix with a vector there.", function(x, k)
  x = values.tensor(x)
  if x.ndim == 1 then return diag_embed(x, k) end
  if x.ndim == 2 then return diagonal(x, k) end
  return errors.raise("needs a vector or a matrix, but the shape is %s", arguments.show_shape(x.shape))
end)

local MOST_AXES = require("vgpu.core.engine").C.VG_MAX_DIMS

local diag_indices = define(
  "diag_indices(n, ndim?, device?)",
  "The positions of the main diagonal of a cube of side n: one tensor for each of ndim (2) axes.",
  function(n, ndim, device)
    n, ndim = arguments.count(n, "n"), arguments.count(ndim or 2, "ndim")
    if ndim > MOST_AXES then errors.raise("ndim is %d, but the limit is %d dimensions", ndim, MOST_AXES) end
    local positions = {}
    for d = 1, ndim do
      positions[d] = library.arange(1, n + 1, 1, "int64", device)
    end
    return unpack(positions)
  end
)

define("diag_indices_from(x)", "The positions of the main diagonal of x, whose sides are equal.", function(x)
  x = with_axes(x, 2)
  local shape = x.shape
  if math.min(unpack(shape)) ~= math.max(unpack(shape)) then
    errors.raise("needs sides of one length, but the shape is %s", arguments.show_shape(shape))
  end
  return diag_indices(shape[1], #shape, x.device)
end)

define(
  "fill_diagonal(x, value, wrap?)",
  "A copy of x with a value, or a list that repeats, on its main diagonal. A Ref is written to, and returned.",
  function(x, value, wrap)
    x, wrap = with_axes(x, 2), arguments.flag(wrap, "wrap")
    local rows, columns = unpack(x.shape)
    local key = x.ndim > 2 and { library.diag_indices_from(x) }
    if not key then -- with wrap, a tall matrix's diagonal starts again after a gap of one row
      local count = wrap and columns > 0 and rows - math.floor(rows / (columns + 1)) or math.min(rows, columns)
      local steps = library.arange(0, count, 1, "int64", x.device)
      key = { steps + library.floor_divide(steps, columns) + 1, library.remainder(steps, columns) + 1 }
    end
    if type(value) == "table" then value = index.stored(value, x) end
    if values.is_tensor(value) and value.ndim > 0 then
      if value.size == 0 and #key[1] > 0 then errors.raise("needs at least one value") end
      value = library.resize(value, { #key[1] })
    end
    return operands.written(x, key, value)
  end
)

for name, side in pairs { tril = "below", triu = "above" } do
  local positions = define(
    name .. "_indices(n, k?, m?, device?)",
    ("The rows and the columns of the elements on and %s diagonal k (0) of an n by m matrix."):format(side),
    function(n, k, m, device)
      local shape = { arguments.count(n, "n"), arguments.count(m or n, "m") }
      return library.nonzero(library[name](library.ones(shape, "bool", device), k))
    end
  )
  define(
    name .. "_indices_from(x, k?)",
    ("The rows and the columns of the elements on and %s diagonal k (0) of the matrix x."):format(side),
    function(x, k)
      x = values.tensor(x)
      if x.ndim ~= 2 then errors.raise("needs a matrix, but the shape is %s", arguments.show_shape(x.shape)) end
      return positions(x.shape[1], k, x.shape[2], x.device)
    end
  )
end

define("flipud(x)", "x with its rows in reverse order.", function(x)
  return library.flip(with_axes(x, 1), 1)
end)

define("fliplr(x)", "x with its columns in reverse order.", function(x)
  return library.flip(with_axes(x, 2), 2)
end)

define(
  "rot90(x, k?, axes?)",
  "x turned k (1) quarter turns, from the first of two axes ({1, 2}) towards the second.",
  function(x, k, axes)
    x, k = with_axes(x, 2), arguments.integer(k or 1, "k") % 4
    axes = arguments.axes(axes or { 1, 2 }, x.ndim)
    if #axes ~= 2 then errors.raise("needs two axes, not %d", #axes) end
    local flipped = library.flip(x, ({ {}, axes[2], axes, axes[1] })[k + 1])
    return k % 2 == 1 and library.swapaxes(flipped, axes[1], axes[2]) or flipped
  end
)
