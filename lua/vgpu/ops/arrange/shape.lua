-- Functions that rearrange elements without changing them.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local reduction = require "vgpu.compose.reduction"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local C, library, operand, tensor = engine.C, registry.library, values.operand, values.tensor
local define, alias = registry.definer("shape"), registry.alias
local show_shape = arguments.show_shape

local MOST_PIECES = 2 ^ 22
local OPTIONAL_AXES = signature.parse("(axes?)")

local reshape = define(
  "reshape(x, shape..., order?)",
  "The same elements in another shape; one size may be -1. They are read by rows, or with order 'F' by columns.",
  function(x, shape, order)
    shape = arguments.integers(shape, "a size")
    if rawequal(order, nil) or arguments.choice(order, "order", { "C", "F" }) == "C" then
      return engine.make(C.vg_reshape, operand(x), arguments.to_c(shape))
    end
    local reversed = {}
    for d, size in ipairs(shape) do
      reversed[#shape + 1 - d] = size
    end
    return library.transpose(library.reshape(library.transpose(x), reversed))
  end
)

local ravel = define(
  "ravel(x, order?)",
  "The elements in one dimension: by rows, or with order 'F' by columns.",
  function(x, order)
    x = tensor(x)
    if lengths.vary(x) then return lengths.reshape(x, { -1 }) end
    return reshape(x, x.size, order)
  end
)
alias("ravel", "flatten")

local broadcast_to = define(
  "broadcast_to(x, shape...)",
  "x repeated to fill a shape, without a copy.",
  function(x, shape)
    return engine.make(C.vg_broadcast, operand(x), arguments.to_c(arguments.integers(shape, "a size")))
  end
)

define("shape(x)", "The sizes of a tensor or of nested lists, as a Lua list.", values.shape)

define("ndim(x)", "The number of dimensions of a tensor or of nested lists.", function(x)
  return values.describe(x).ndim
end)

define("size(x, axis?)", "The number of elements along some axes, or in all.", function(x, axis)
  return reduction.length(tensor(x), axis)
end)

define(
  "isscalar(value)",
  "Whether the value is a number or a boolean of Lua's own, rather than a tensor.",
  function(value)
    local kind = type(value)
    return kind == "number" or kind == "boolean" or arguments.is_wide_integer(value) or values.is_complex_number(value)
  end
)

define("copy(x)", "The same value, in row-major memory of its own.", function(x)
  return engine.make(C.vg_copy, operand(x))
end)

---@param x vgpu.Operand
---@param axes integer[]
---@return vgpu.Tensor
local function permute(x, axes)
  return engine.make(C.vg_permute, operand(x), arguments.to_c(axes))
end

define("transpose(x, ...)", "The axes reversed, or in the order of a list.", function(x, ...)
  if type((...)) == "number" then errors.raise("takes the axes as one list; to exchange two, use swapaxes(x, a, b)") end
  local axes = select("#", ...) > 0 and signature.bind(OPTIONAL_AXES, ...)
  x = tensor(x)
  if not axes and x.ndim == 2 then return (permute(x, { 2, 1 })) end
  if axes then return permute(x, arguments.integers(axes, "an axis")) end
  axes = {}
  for d = 1, x.ndim do
    axes[d] = -d
  end
  return permute(x, axes)
end)

define("permute_dims(x, axes...)", "The axes in the given order.", function(x, axes)
  return permute(x, arguments.integers(axes, "an axis"))
end)

local swapaxes = define("swapaxes(x, axis1, axis2)", "x with two axes exchanged.", function(x, first, second)
  x = tensor(x)
  local axes = arguments.axes(nil, x.ndim)
  first, second = arguments.axis(first, #axes), arguments.axis(second, #axes)
  axes[first], axes[second] = second, first
  return permute(x, axes)
end)

define("matrix_transpose(x)", "x with its last two axes exchanged.", function(x)
  return swapaxes(operands.with_axes(x, 2), -2, -1)
end)

define(
  "moveaxis(x, source, destination)",
  "x with some axes moved, and the rest in their order.",
  function(x, source, destination)
    x = tensor(x)
    local from, is_moved = arguments.axes(arguments.integers(source, "source"), x.ndim)
    local to = arguments.axes(arguments.integers(destination, "destination"), x.ndim)
    if #from ~= #to then errors.raise("got %d source axes but %d destinations", #from, #to) end
    local axes, rest = {}, 0
    for i, d in ipairs(to) do
      axes[d] = from[i]
    end
    for d = 1, x.ndim do
      while not axes[d] do
        rest = rest + 1
        axes[d] = not is_moved[rest] and rest or nil
      end
    end
    return permute(x, axes)
  end
)

define("rollaxis(x, axis, start?)", "x with an axis moved to just before axis start (1).", function(x, axis, start)
  x = tensor(x)
  axis, start = arguments.axis(axis, x.ndim), arguments.any_axis(start or 1)
  if start ~= x.ndim + 1 then start = arguments.axis(start, x.ndim) end
  return library.moveaxis(x, axis, axis < start and start - 1 or start)
end)

define("squeeze(x, axis?)", "x without its axes of size 1, or without the given ones.", function(x, axis)
  x = tensor(x)
  local _, chosen = arguments.axes(axis, x.ndim)
  local shape = {}
  for d, size in ipairs(values.largest_shape(x)) do
    if chosen[d] and lengths.vary(x, d) then values.refuse_varying() end
    if axis and chosen[d] and size ~= 1 then errors.raise("axis %d has size %d, not 1", d, size) end
    if size ~= 1 or not chosen[d] then shape[#shape + 1] = size end
  end
  return lengths.reshape(x, shape)
end)

define(
  "expand_dims(x, axis?)",
  "x with new axes of size 1, at these places (1) in the result.",
  function(x, axis)
    x, axis = tensor(x), arguments.any_axes(rawequal(axis, nil) and 1 or axis)
    local old, shape = values.largest_shape(x), {}
    local ndim = #old + #axis
    local _, is_new = arguments.axes(axis, ndim)
    for d = 1, ndim do
      shape[d] = is_new[d] and 1 or table.remove(old, 1)
    end
    return lengths.reshape(x, shape)
  end
)

---@param list any
---@param dtype? string
---@return vgpu.Tensor[]
local function tensors_of(list, dtype)
  return dtype and operands.list(list, function(item)
    return library.array(item, dtype)
  end) or operands.list(list)
end

local concatenate = define(
  "concatenate(tensors, axis?, dtype?)",
  "A list of tensors joined along an axis (1; false flattens them).",
  function(list, axis, dtype)
    local pieces = tensors_of(list, dtype)
    if rawequal(axis, false) then pieces = operands.list(pieces, ravel) end
    axis = arguments.any_axis(axis or 1)
    local joined = engine.make(C.vg_concatenate, engine.addresses(pieces), #pieces, axis)
    engine.keep(pieces)
    return joined
  end
)
alias("concatenate", "concat")

local function is_same_shape(a, b)
  for d = 1, math.max(#a, #b) do
    if a[d] ~= b[d] then return false end
  end
  return true
end

define(
  "stack(tensors, axis?, dtype?)",
  "A list of tensors of one shape joined along a new axis (1).",
  function(list, axis, dtype)
    local pieces = tensors_of(list, dtype)
    local first = pieces[1] and pieces[1].shape
    axis = rawequal(axis, nil) and 1 or arguments.any_axis(axis)
    for i, piece in ipairs(pieces) do
      local shape = piece.shape
      if not is_same_shape(shape, first) then
        errors.raise("item %d has shape %s, but item 1 has %s", i, show_shape(shape), show_shape(first))
      end
      table.insert(shape, arguments.axis(axis, #first + 1), 1)
      pieces[i] = lengths.reshape(piece, shape)
    end
    return concatenate(pieces, axis)
  end
)

---@param count integer
---@return integer
local function check_pieces(count)
  return count <= MOST_PIECES and count or errors.raise("cannot make more than 2^22 pieces")
end

define("unstack(x, axis?)", "A list of the slices along an axis (1).", function(x, axis)
  x = tensor(x)
  axis = arguments.axis(axis or 1, x.ndim)
  local parts = {}
  for i = 1, check_pieces(x.shape[axis]) do
    parts[i] = index.read(x, index.along(axis, i))
  end
  return parts
end)

---@param size integer
---@param count integer
---@param must_divide? boolean
---@return integer[]
local function even_cuts(size, count, must_divide)
  if count < 1 then errors.raise("needs at least one piece, not %d", count) end
  if must_divide and size % count ~= 0 then errors.raise("%d items do not make %d equal pieces", size, count) end
  local cuts = {}
  for i = 1, check_pieces(count) - 1 do
    cuts[i] = i * math.floor(size / count) + math.min(i, size % count)
  end
  return cuts
end

---@param x vgpu.Operand
---@param sections any
---@param axis any
---@param must_divide? boolean
---@return vgpu.Tensor[]
local function split(x, sections, axis, must_divide)
  x = tensor(x)
  axis = arguments.axis(axis or 1, x.ndim)
  local size, cuts = x.shape[axis], arguments.integers(sections, "sections")
  if type(sections) ~= "table" and values.describe(sections).ndim == 0 then
    cuts = even_cuts(size, cuts[1], must_divide)
  end
  local pieces, done = {}, 0
  for i = 1, #cuts + 1 do
    local cut = cuts[i] or size
    if cut < 0 then cut = math.max(cut + size, 0) end
    pieces[i], done = index.read(x, index.along(axis, { done + 1, cut })), cut
  end
  return pieces
end

define(
  "split(x, sections, axis?)",
  "A list of that many equal pieces, or of the pieces cut after the listed items.",
  function(x, sections, axis)
    return split(x, sections, axis, true)
  end
)

define(
  "array_split(x, sections, axis?)",
  "Like split, but the pieces may differ in size by one.",
  function(x, sections, axis)
    return split(x, sections, axis, false)
  end
)

define("flip(x, axis?)", "x reversed along some axes, or along all.", function(x, axis)
  x = tensor(x)
  local _, chosen = arguments.axes(axis, x.ndim)
  local key = {}
  for d = 1, x.ndim do
    key[d] = chosen[d] and { -1, 1, -1 } or {}
  end
  return index.read(x, key)
end)

---@param x vgpu.Tensor
---@param shift any
---@param axis integer
---@return vgpu.Tensor
local function roll_along(x, shift, axis)
  local size = x.shape[axis]
  if operands.is_traced(shift) then
    local by = library.astype(engine.make(C.vg_whole_number, shift), "int64")
    local sources = library.remainder(library.subtract(library.arange(0, size, 1, "int64", x.device), by), size)
    return index.read(x, index.along(axis, library.add(sources, 1)))
  end
  shift = arguments.integer(shift, "the shift")
  if size == 0 or shift % size == 0 then return x end
  local pieces = split(x, { size - shift % size }, axis)
  return concatenate({ pieces[2], pieces[1] }, axis)
end

define(
  "roll(x, shift, axis?)",
  "x shifted along axes, with what falls off one end coming in at the other. A shift may be traced.",
  function(x, shift, axis)
    x = tensor(x)
    local is_list = type(shift) == "table" or (values.is_tensor(shift) and shift.ndim > 0)
    local shifts, axes =
      is_list and operands.list(shift, operands.unchanged) or { shift }, arguments.any_axes(axis or 1)
    if rawequal(shift, nil) then errors.expected("a number for the shift", shift) end
    if #shifts ~= #axes and #shifts ~= 1 and #axes ~= 1 then
      errors.raise("got %d shifts for %d axes", #shifts, #axes)
    end
    local rolled = axis and x or ravel(x)
    for i = 1, math.min(#shifts, #axes) > 0 and math.max(#shifts, #axes) or 0 do
      rolled = roll_along(rolled, shifts[i] or shifts[1], arguments.axis(axes[i] or axes[1], rolled.ndim))
    end
    return reshape(rolled, x.shape)
  end
)

---Repeats along an axis, either all of it at a time or each item.
---@param x vgpu.Tensor
---@param axis integer
---@param times integer
---@param each_item boolean
---@return vgpu.Tensor
local function repeat_evenly(x, axis, times, each_item)
  local shape = x.shape
  if times == 1 then return reshape(x, shape) end
  local before, after = arguments.size { unpack(shape, 1, axis - 1) }, arguments.size { unpack(shape, axis + 1) }
  if each_item then
    before = before * shape[axis]
  else
    after = after * shape[axis]
  end
  shape[axis] = shape[axis] * times
  return reshape(broadcast_to(reshape(x, { before, 1, after }), { before, times, after }), shape)
end

define("tile(x, reps...)", "x repeated whole, that many times along each axis.", function(x, reps)
  reps = arguments.integers(reps, "reps")
  x = slices.raised(x, #reps)
  for i = #reps, 1, -1 do
    x = repeat_evenly(x, x.ndim - #reps + i, arguments.count(reps[i], "reps"), false)
  end
  return x
end)

---The source of each item of the result: a mark where every run ends, and the marks counted up.
---@param counts vgpu.Tensor
---@return vgpu.Tensor
local function repeated_positions(counts)
  local whole = library.astype(counts, "int64")
  if values.item(library.any(library.logical_or(library.less(counts, 0), library.not_equal(whole, counts)))) then
    errors.raise("repeats must be whole numbers that are not negative")
  end
  local total = arguments.count(library.sum(library.astype(whole, "float64")), "the sum of the repeats")
  local marks =
    library.at(library.zeros(total + 1, "int64", counts.device), library.add(library.cumsum(whole), 1)):add(1)
  return library.add(index.read(library.cumsum(marks), { { 1, total } }), 1)
end

define(
  "repeat(x, repeats, axis?)",
  "Each item repeated, by one count or by a count for each.",
  function(x, repeats, axis)
    x, axis = slices.along(x, axis)
    local counts = type(repeats) ~= "number" and library.array(repeats, nil, x.device)
    if not counts or counts.size == 1 then
      return repeat_evenly(x, axis, arguments.count(counts and values.item(counts) or repeats, "repeats"), true)
    end
    if counts.ndim ~= 1 or #counts ~= x.shape[axis] then
      errors.raise(
        "needs one count for each of the %d items, but got shape %s",
        x.shape[axis],
        show_shape(counts.shape)
      )
    end
    return index.read(x, index.along(axis, repeated_positions(counts)))
  end
)
alias("repeat", "repeat_")
