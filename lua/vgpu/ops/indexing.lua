-- Functions that pick elements, or make a copy with some of them changed.

local arguments = require "vgpu.arguments"
local engine = require "vgpu.engine"
local errors = require "vgpu.errors"
local index = require "vgpu.index"
local pairs = require "vgpu.pairs"
local registry = require "vgpu.registry"
local values = require "vgpu.values"

local C, library, tensor = engine.C, registry.library, values.tensor
local define = registry.definer("indexing")

local UPDATES = { set = "SET", add = "ADD", multiply = "MULTIPLY", min = "MIN", max = "MAX" }

-- What x:at(key) returns.
local updater = {}
local Updater = {
  __index = function(_, name)
    return updater[name]
      or errors.raise("x:at(index) has set, add, multiply, min, max and get, not '%s'", tostring(name))
  end,
}

for name, kind in pairs(UPDATES) do
  updater[name] = function(self, stored)
    if getmetatable(self) ~= Updater then errors.raise("call it with a colon: x:at(index):%s(values)", name) end
    local count, entries = index.to_c(self.key)
    return (
      values.present(
        engine.make(C.vg_update, self.x, count, entries, index.stored(stored, self.x), C["VG_UPDATE_" .. kind])
      )
    )
  end
  errors.names[updater[name]] = "at:" .. name
end

function updater.get(self)
  return self.x[self.key]
end

define(
  "at(x, index)",
  "The start of a changed copy: x:at(index):set(v), or :add, :multiply, :min, :max. Of a Ref, a view.",
  function(x, key)
    if rawequal(key, nil) then errors.expected("an index", key) end
    if values.is_ref(x) then return engine.make(C.vg_ref_view, x, index.to_c(key)) end
    return setmetatable({ x = tensor(x), key = key }, Updater)
  end
)

define(
  "ds(start, size, step?)",
  "An index entry: size items from a start that may be traced.",
  function(start, size, step)
    start = values.is_handle(start) and start or arguments.number(start, "the start")
    return index.window(start, arguments.count(size, "the size"), arguments.integer(step or 1, "the step"))
  end
)

---@param positions any
---@param x vgpu.Tensor
---@return vgpu.Tensor|number
local function positions_of(positions, x)
  if type(positions) == "number" then return positions end
  if not values.is_handle(positions) then positions = library.array(positions, nil, x.device) end
  return positions.dtype ~= "bool" and positions or errors.raise("needs positions, not a mask: use x[mask]")
end

define(
  "take(x, positions, axis?)",
  "The items at these positions along an axis, or in the flattened x.",
  function(x, positions, axis)
    x = axis and tensor(x) or library.ravel(x)
    return index.read(x, index.along(arguments.axis(axis or 1, x.ndim), positions_of(positions, x)))
  end
)

---1, 2, ... along one axis of `ndim`.
---@param size integer
---@param axis integer
---@param ndim integer
---@param device? string
---@return vgpu.Tensor
local function counting(size, axis, ndim, device)
  local shape = {}
  for d = 1, ndim do
    shape[d] = d == axis and size or 1
  end
  return library.reshape(library.arange(1, size + 1, 1, size < 2 ^ 31 - 1 and "int32" or "int64", device), shape)
end

define(
  "take_along_axis(x, positions, axis?)",
  "For each slice along an axis (-1), the items at its own positions.",
  function(x, positions, axis)
    x = tensor(x)
    positions = tensor(positions_of(positions, x))
    if positions.ndim ~= x.ndim then
      errors.raise("the positions have %d dimensions, but x has %d", positions.ndim, x.ndim)
    end
    axis = arguments.axis(axis or -1, x.ndim)
    local key = {}
    for d, size in ipairs(x.shape) do
      key[d] = d == axis and positions or counting(size, d, x.ndim, x.device)
    end
    return index.read(x, key)
  end
)

local flatnonzero = define("flatnonzero(x)", "The row-major positions of the elements that are not zero.", function(x)
  return engine.make(C.vg_true_positions, values.operand(x))
end)

define("nonzero(x)", "The positions of the elements that are not zero: one tensor for each axis.", function(x)
  x = tensor(x)
  local shape, positions = x.shape, {}
  if #shape == 0 then errors.raise("needs at least one dimension") end
  local rest = library.subtract(flatnonzero(x), 1)
  for d = #shape, 2, -1 do
    positions[d], rest = library.add(library.remainder(rest, shape[d]), 1), library.floor_divide(rest, shape[d])
  end
  positions[1] = library.add(rest, 1)
  return unpack(positions)
end)

---One {before, after} pair for each axis, from one value, one pair, or a pair for each.
---@param given any
---@param ndim integer
---@param what string
---@return any[][]
local function pairs_by_axis(given, ndim, what)
  local function as_pair(item)
    if type(item) ~= "table" then return { item, item } end
    local length = arguments.length(item)
    if length < 1 or length > 2 then errors.raise("%s needs one or two values for an axis, not %d", what, length) end
    return { item[1], item[length] }
  end
  if values.is_tensor(given) and given.ndim > 0 then given = values.tolist(given) end
  local is_nested, result = type(given) == "table" and arguments.length(given) > 0 and type(given[1]) == "table", {}
  if is_nested and #given ~= 1 and #given ~= ndim then
    errors.raise("%s has %d pairs for %d axes", what, #given, ndim)
  end
  for d = 1, ndim do
    result[d] = as_pair(is_nested and (given[d] or given[1]) or given)
  end
  return result
end

---@param x vgpu.Tensor
---@param widths integer[][]
---@param constants vgpu.Operand
---@return vgpu.Tensor
local function pad_with_constants(x, widths, constants)
  local shape, inside = x.shape, {}
  for d, size in ipairs(shape) do
    shape[d], inside[d] = widths[d][1] + size + widths[d][2], { widths[d][1] + 1, widths[d][1] + size }
  end
  local padded = library.full(shape, constants, x.dtype, x.device)
  return library.at(padded, inside):set(x)
end

local PAD_MODES = { "constant", "edge", "reflect", "symmetric", "wrap", "maximum", "minimum", "mean" }

-- For these modes, the one value that stands on both sides of each line along an axis.
local STATISTICS = {
  maximum = function(x, axis)
    return library.max(x, axis, true)
  end,
  minimum = function(x, axis)
    return library.min(x, axis, true)
  end,
  mean = function(x, axis)
    local mean = library.mean(x, axis, nil, true)
    return x.dtype:find("int") and library.rint(mean) or mean
  end,
}

-- For the others, which item (from 0) of an axis of n stands at offset i from its start.
local SOURCES = {
  edge = function(i, n)
    return library.clip(i, 0, n - 1)
  end,
  wrap = function(i, n)
    return library.remainder(i, n)
  end,
  reflect = function(i, n)
    i = library.remainder(i, math.max(2 * n - 2, 1))
    return library.minimum(i, library.subtract(2 * n - 2, i))
  end,
  symmetric = function(i, n)
    i = library.remainder(i, 2 * n)
    return library.minimum(i, library.subtract(2 * n - 1, i))
  end,
}

---@param x vgpu.Tensor
---@param axis integer
---@param width integer[]
---@param mode string
---@param constants vgpu.Operand[]
---@return vgpu.Tensor
local function pad_along(x, axis, width, mode, constants)
  local shape = x.shape
  local size = shape[axis]
  if size == 0 and mode ~= "constant" then errors.raise("cannot extend the empty axis %d in mode '%s'", axis, mode) end
  if not SOURCES[mode] then
    local shared = STATISTICS[mode] and STATISTICS[mode](x, axis)
    local function border(side)
      shape[axis] = width[side]
      return library.full(shape, shared or constants[side], x.dtype, x.device)
    end
    return library.concatenate({ border(1), x, border(2) }, axis)
  end
  local dtype = width[1] + size + width[2] < 2 ^ 30 and "int32" or "int64"
  local offsets = library.arange(-width[1], size + width[2], 1, dtype, x.device)
  return index.read(x, index.along(axis, library.add(SOURCES[mode](offsets, size), 1)))
end

define(
  "pad(x, pad_width, mode?, constant_values?)",
  "x with borders: a width, a {before, after} pair, or a pair for each axis. "
    .. ("The modes are %s."):format(table.concat(PAD_MODES, ", ")),
  function(x, pad_width, mode, constants)
    x = tensor(x)
    mode = arguments.choice(mode, "mode", PAD_MODES)
    if rawequal(constants, nil) then
      constants = 0
    elseif mode ~= "constant" then
      errors.raise("constant_values goes only with mode 'constant'")
    end
    local widths = pairs_by_axis(pad_width, x.ndim, "pad_width")
    for _, width in ipairs(widths) do
      width[1], width[2] = arguments.count(width[1], "a width"), arguments.count(width[2], "a width")
    end
    if mode == "constant" and type(constants) ~= "table" and values.describe(constants).ndim == 0 then
      return pad_with_constants(x, widths, constants)
    end
    constants = pairs_by_axis(constants, x.ndim, "constant_values")
    for d, width in ipairs(widths) do
      if width[1] + width[2] > 0 then x = pad_along(x, d, width, mode, constants[d]) end
    end
    return library.reshape(x, x.shape) -- a handle of its own, even when nothing was added
  end
)
