-- Functions that choose among items or tensors, and that put items in or take them out.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library, tensor, show_shape = registry.library, values.tensor, arguments.show_shape
local define = registry.definer("indexing")

---@param positions any
---@param x vgpu.Tensor
---@return vgpu.Tensor
local function position_tensor(positions, x)
  return values.is_handle(positions) and positions or library.array(positions, nil, x.device)
end

local compress = define(
  "compress(condition, x, axis?)",
  "The items along an axis, or of the flattened x, where a vector is true.",
  function(condition, x, axis)
    x, axis = slices.along(x, axis)
    condition = position_tensor(condition, x)
    if condition.ndim ~= 1 then errors.raise("the condition must be a vector, not %s", show_shape(condition.shape)) end
    return index.read(x, index.along(axis, library.flatnonzero(condition)))
  end
)

define("extract(condition, x)", "The elements of the flattened x where the flattened condition is true.", function(c, x)
  return compress(library.ravel(c), x)
end)

---x with `dropped` items from a position replaced: two block copies, where a traced position needs a gather.
---@param x vgpu.Tensor
---@param axis integer
---@param position integer
---@param dropped integer
---@param added? vgpu.Tensor
---@return vgpu.Tensor
local function spliced(x, axis, position, dropped, added)
  local pieces = { slices.range(x, axis, 1, position - 1), added }
  pieces[#pieces + 1] = slices.range(x, axis, position + dropped, -1)
  return library.concatenate(pieces, axis)
end

define(
  "delete(x, positions, axis?)",
  "x without the items at some positions, or under a mask, along an axis or flattened.",
  function(x, positions, axis)
    x, axis = slices.along(x, axis)
    positions = position_tensor(positions, x)
    local size = x.shape[axis]
    if positions.dtype == "bool" then
      if positions.ndim ~= 1 or positions.size ~= size then
        errors.raise("a mask for %d items cannot have shape %s", size, show_shape(positions.shape))
      end
      return compress(library.logical_not(positions), x, axis)
    end
    if positions.size ~= 1 then
      return compress(operands.updated(library.ones(size, "bool", x.device), positions, false), x, axis)
    end
    -- One position fixes the shape, so it may be traced.
    local gap = operands.positions(library.reshape(positions, {}), size)
    if not operands.is_traced(gap) then return spliced(x, axis, values.item(gap), 1) end
    local kept = library.arange(1, size, 1, "int64", x.device)
    return index.read(x, index.along(axis, library.add(kept, library.greater_equal(kept, gap))))
  end
)

---Where the new items and the old ones end up. New items for one place keep their order.
---@param places vgpu.Tensor of int64, from 1 to size + 1
---@param size integer
---@param device string
---@return vgpu.Tensor new
---@return vgpu.Tensor old
local function merged_positions(places, size, device)
  local ranks = library.arange(0, places.size, 1, "int64", device)
  if places.size > 1 then ranks = operands.updated(ranks, library.argsort(places), ranks) end
  local arrivals = library.at(library.zeros(size + 1, "int64", device), places):add(1)
  local moved = slices.range(library.cumsum(arrivals), 1, 1, size)
  return library.add(places, ranks), library.add(library.arange(1, size + 1, 1, "int64", device), moved)
end

define(
  "insert(x, positions, values, axis?)",
  "x with values put in before the items at some positions, along an axis or flattened; #x + 1 is the end.",
  function(x, places, added, axis)
    x, axis = slices.along(x, axis)
    places = position_tensor(places, x)
    if places.ndim > 1 then errors.raise("needs one position or a vector, not shape %s", show_shape(places.shape)) end
    if places.dtype == "bool" and places.ndim == 1 then places = library.flatnonzero(places) end
    added = operands.fitted(added, x.dtype, "the values", x.device)
    local shape, size = x.shape, x.shape[axis]
    if places.size == 1 then -- all the values go in there, and with a bare position each is a whole slice
      added = slices.raised(added, #shape)
      if places.ndim == 0 then added = library.moveaxis(added, 1, axis) end
    end
    local count = places.size == 1 and added.shape[axis] or places.size
    places = operands.positions(places, size + 1, nil, size)
    if places.size == 1 and not operands.is_traced(places) then
      shape[axis] = count
      return spliced(x, axis, values.item(places), 0, library.broadcast_to(added, shape))
    end
    local new, old = merged_positions(library.reshape(places, places.size), size, x.device)
    if places.size == 1 then -- spread out to make room for them all
      old = library.add(old, library.multiply(library.greater(old, new), library.array(count - 1, "int64", "cpu")))
      new = library.add(new, library.arange(0, count, 1, "int64", x.device))
    end
    shape[axis] = size + count
    local spread = operands.updated(library.zeros(shape, x.dtype, x.device), index.along(axis, old), x)
    return operands.updated(spread, index.along(axis, new), added)
  end
)

define(
  "choose(positions, choices, mode?)",
  "For each position, the element there of the tensor that it picks from a list. The modes are raise, wrap and clip.",
  function(positions, choices, mode)
    if not values.is_tensor(choices) then
      choices = library.stack { library.broadcast_arrays(unpack(operands.joinable(choices))) }
    end
    choices, positions = operands.with_axes(choices, 1), position_tensor(positions, choices)
    local own = { unpack(choices.shape, 2) }
    library.broadcast_shapes(positions.shape, own) -- raises unless they go together
    local key = { operands.positions(positions, #choices, mode), library.indices(own, "int64", true, choices.device) }
    return index.read(choices, key)
  end
)

define(
  "select(conditions, choices, default?)",
  "For each element, that of the first choice whose condition is true, or else default (0).",
  function(conditions, choices, default)
    conditions = operands.list(conditions, function(condition)
      return operands.mask(condition, "a condition")
    end)
    choices = operands.joinable(choices)
    if #conditions ~= #choices or #choices == 0 then
      errors.raise("needs a choice for each condition, and at least one: got %d and %d", #choices, #conditions)
    end
    local result = default
    if rawequal(default, nil) then result = 0 end
    for i = #choices, 1, -1 do
      result = library.where(conditions[i], choices[i], result)
    end
    return result
  end
)

define(
  "piecewise(x, conditions, functions, ...)",
  "Where each condition holds, its function of x or its constant; one more is for the rest. Functions get all of x.",
  function(x, conditions, functions, ...)
    x = tensor(x)
    local is_one = type(conditions) ~= "table" and values.describe(conditions).ndim <= x.ndim
      or type(conditions) == "table" and type(conditions[1]) == "boolean" and x.ndim > 0
    conditions = operands.list(is_one and { conditions } or conditions)
    if type(functions) ~= "table" then errors.expected("a list of functions and constants", functions) end
    local count = arguments.length(functions)
    if count ~= #conditions and count ~= #conditions + 1 then
      errors.raise("%d conditions need as many functions, or one more, not %d", #conditions, count)
    end
    local result, free = library.zeros_like(x), library.ones_like(x, "bool")
    for turn = 1, count do
      local i = turn <= #conditions and #conditions + 1 - turn or turn -- the last condition wins
      local applies, piece = library.logical_and(free, conditions[i] or true), functions[i]
      if type(piece) == "function" or (type(piece) == "table" and getmetatable(piece)) then
        -- Where a function does not apply, its derivative may be NaN, and must not reach x.
        piece = arguments.callable(piece, "a piece")(library.where(applies, x, library.stop_gradient(x)), ...)
      end
      piece = library.where(applies, operands.beside(piece, x), false) -- only what is used must fit
      result = library.where(applies, operands.fitted(piece, x.dtype, "each piece"), result)
      free = library.logical_and(free, library.logical_not(applies))
    end
    return library.broadcast_to(result, x.shape)
  end
)

define(
  "apply_along_axis(f, axis, x, ...)",
  "f of every vector along an axis, with the axes of its result in that place. In a trace, it is vmap.",
  function(f, axis, x, ...)
    f, x = arguments.callable(f, "f"), tensor(x)
    axis = arguments.axis(axis, x.ndim)
    local shape, more, count = x.shape, { ... }, select("#", ...)
    local length = table.remove(shape, axis)
    local rows = library.reshape(library.moveaxis(x, axis, -1), { arguments.size(shape), length })
    if #rows == 0 then errors.raise("there is no vector along axis %d of shape %s", axis, show_shape(x.shape)) end
    local function apply(row)
      return library.array(f(row, unpack(more, 1, count)), nil, x.device)
    end
    local results = operands.is_traced(x) and library.vmap(apply)(rows) or library.stack(operands.list(rows, apply))
    local from, to = {}, {}
    for d = 2, results.ndim do
      shape[#shape + 1] = results.shape[d]
      from[d - 1], to[d - 1] = #shape, axis + d - 2
    end
    return library.moveaxis(library.reshape(results, shape), from, to)
  end
)
