-- Functions that put tensors together, cut them up, and add or remove items.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library, tensor, show_shape = registry.library, values.tensor, arguments.show_shape
local define = registry.definer("assembly")

local MOST_AXES = engine.C.VG_MAX_DIMS

---@param x vgpu.Operand
---@param ndim integer
---@return vgpu.Tensor
local function at_least(x, ndim)
  x = slices.raised(x, math.min(ndim, 2))
  return x.ndim < ndim and library.expand_dims(x, -1) or x
end

for ndim, words in ipairs { "one dimension", "two dimensions", "three dimensions" } do
  define(("atleast_%dd(...)"):format(ndim), ("Each argument, with at least %s."):format(words), function(...)
    local tensors = { ... }
    for i = 1, select("#", ...) do
      tensors[i] = at_least(tensors[i], ndim)
    end
    return unpack(tensors)
  end)
end

local broadcast_shapes = define("broadcast_shapes(...)", "The shape that these shapes broadcast to.", function(...)
  local shapes, result = { ... }, {}
  for i = 1, select("#", ...) do
    local shape = arguments.integers(shapes[i], "a size")
    if #shape > MOST_AXES then errors.raise("a shape has %d dimensions, but the limit is %d", #shape, MOST_AXES) end
    local merged, ndim = {}, math.max(#shape, #result)
    for d = 1, ndim do
      local a, b = result[d - ndim + #result] or 1, arguments.count(shape[d - ndim + #shape] or 1, "a size")
      if a ~= b and a ~= 1 and b ~= 1 then
        errors.raise("cannot broadcast the shapes %s and %s together", show_shape(result), show_shape(shape))
      end
      merged[d] = a == 1 and b or a
    end
    result = merged
  end
  return result
end)

define("broadcast_arrays(...)", "Each argument, broadcast to the shape that they share.", function(...)
  local tensors, shape = { ... }, {}
  for i = 1, select("#", ...) do
    tensors[i] = tensor(tensors[i])
    shape = broadcast_shapes(shape, tensors[i].shape)
  end
  for i, x in ipairs(tensors) do
    tensors[i] = library.broadcast_to(x, shape)
  end
  return unpack(tensors)
end)

define("array_equiv(a, b)", "Whether a and b broadcast together, and then have the same elements.", function(a, b)
  a, b = tensor(a), tensor(b)
  return pcall(broadcast_shapes, a.shape, b.shape) and library.all(library.equal(a, b))
end)

-- The h functions take a vector along its only axis.
for axis, about in ipairs { { "v", "rows" }, { "h", "columns" }, { "d", "depth" } } do
  local letter, words = unpack(about)
  local ndim = letter == "h" and 1 or math.max(axis, 2)
  define(
    letter .. "stack(tensors, dtype?)",
    ("A list of tensors joined along axis %d, their %s, after atleast_%dd."):format(axis, words, ndim),
    function(list, dtype)
      local pieces = operands.joinable(list)
      for i, piece in ipairs(pieces) do
        pieces[i] = at_least(piece, ndim)
      end
      return library.concatenate(pieces, pieces[1] and math.min(axis, pieces[1].ndim), dtype)
    end
  )
  define(letter .. "split(x, sections)", ("split along axis %d, the %s."):format(axis, words), function(x, sections)
    x = operands.with_axes(x, ndim)
    return library.split(x, sections, math.min(axis, x.ndim))
  end)
end

define("column_stack(tensors)", "A list of vectors and matrices, side by side as columns.", function(list)
  local pieces = operands.joinable(list)
  for i, piece in ipairs(pieces) do
    if piece.ndim < 2 then pieces[i] = library.reshape(piece, { piece.size, 1 }) end
  end
  return library.concatenate(pieces, 2)
end)

---@param blocks any
---@param level integer how many lists are around it
---@return integer depth how deep its own lists go
---@return integer ndim the most that any of its blocks has
local function survey_blocks(blocks, level)
  if type(blocks) ~= "table" then return 0, values.describe(blocks).ndim end
  if level == MOST_AXES then errors.raise("the lists are nested more than %d deep, or contain themselves", level) end
  if arguments.length(blocks) == 0 then errors.raise("a list of blocks cannot be empty") end
  local depth, ndim = nil, 0
  for _, item in ipairs(blocks) do
    local own_depth, own_ndim = survey_blocks(item, level + 1)
    if depth and own_depth ~= depth then errors.raise("the lists of blocks are nested to different depths") end
    depth, ndim = own_depth, math.max(ndim, own_ndim)
  end
  return depth + 1, ndim
end

---@param blocks any
---@param depth integer
---@param ndim integer
---@return vgpu.Tensor
local function join_blocks(blocks, depth, ndim)
  if depth == 0 then return slices.raised(blocks, ndim) end
  local pieces = depth == 1 and operands.joinable(blocks) or {}
  for i, item in ipairs(blocks) do
    pieces[i] = join_blocks(pieces[i] or item, depth - 1, ndim)
  end
  return library.concatenate(pieces, -depth)
end

define(
  "block(blocks)",
  "One tensor from nested lists of blocks; the innermost join along the last axis.",
  function(blocks)
    local depth, ndim = survey_blocks(blocks, 0)
    return join_blocks(blocks, depth, math.max(depth, ndim))
  end
)

define("append(x, values, axis?)", "x followed by values along an axis, or both flattened.", function(x, more, axis)
  x = tensor(x)
  more = operands.beside(more, x)
  return library.concatenate(axis and { x, more } or { library.ravel(x), library.ravel(more) }, axis)
end)

define("resize(x, shape...)", "A tensor of any shape, filled with the elements of x over and over.", function(x, shape)
  x, shape = library.ravel(x), arguments.integers(shape, "a size")
  for _, size in ipairs(shape) do
    arguments.count(size, "a size")
  end
  local size = arguments.size(shape)
  if x.size == 0 or size == 0 then return library.zeros(shape, x.dtype, x.device) end
  return library.reshape(slices.range(library.tile(x, math.ceil(size / x.size)), 1, 1, size), shape)
end)

define(
  "trim_zeros(x, trim?, axis?)",
  "x without the zeros at its front ('f'), its back ('b') or both ('fb'), along some axes or all.",
  function(x, trim, axis)
    x = tensor(x)
    trim = arguments.choice(type(trim) == "string" and trim:lower() or trim, "trim", { "fb", "bf", "f", "b" })
    local trimmed = library.reshape(x, x.shape)
    for _, d in ipairs((arguments.axes(axis, x.ndim))) do
      local others = arguments.axes(nil, x.ndim)
      table.remove(others, d)
      local kept = x.size > 0 and library.flatnonzero(library.any(x, others))
      local first, last = 1, 0
      if kept and kept.size > 0 then
        first, last = trim:find("f") and kept[1] or 1, trim:find("b") and kept[-1] or -1
      end
      trimmed = slices.range(trimmed, d, first, last)
    end
    return trimmed
  end
)
