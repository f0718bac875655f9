-- Functions that pick elements, or make a copy with some of them changed.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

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
  "take(x, positions, axis?, mode?)",
  "The items at these positions along an axis, or in the flattened x. The modes are raise, clip and wrap, "
    .. "in which -1 is still the last, and 0 an error.",
  function(x, positions, axis, mode)
    x, axis = slices.along(x, axis)
    positions = positions_of(positions, x)
    if not rawequal(mode, nil) then positions = operands.positions(positions, x.shape[axis], mode) end
    return index.read(x, index.along(axis, positions))
  end
)

---The index that takes each slice along an axis at its own positions.
---@param x vgpu.Tensor
---@param positions any
---@param axis any
---@return table
local function key_along(x, positions, axis)
  positions = tensor(positions_of(positions, x))
  if positions.ndim ~= x.ndim then
    errors.raise("the positions have %d dimensions, but x has %d", positions.ndim, x.ndim)
  end
  axis = arguments.axis(axis or -1, x.ndim)
  local key = {}
  for d, size in ipairs(x.shape) do
    key[d] = d == axis and positions or slices.counting(size, d, x.ndim, x.device)
  end
  return key
end

define(
  "take_along_axis(x, positions, axis?)",
  "For each slice along an axis (-1; false flattens x), the items at its own positions.",
  function(x, positions, axis)
    x = rawequal(axis, false) and library.ravel(x) or tensor(x)
    return index.read(x, key_along(x, positions, axis))
  end
)

define(
  "put_along_axis(x, positions, values, axis?)",
  "A copy of x with values where take_along_axis would read. A Ref is written to, and returned.",
  function(x, positions, stored, axis)
    x = tensor(x)
    if not rawequal(axis, false) then return operands.written(x, key_along(x, positions, axis), stored) end
    local flat = library.reshape(x, { x.size })
    flat = operands.written(flat, key_along(flat, positions, 1), stored)
    return values.is_ref(x) and x or library.reshape(flat, x.shape)
  end
)

---The row-major positions of the elements that are not zero.
---@param x vgpu.Tensor
---@param size any how many to give, if that is not to depend on the data
---@return vgpu.Tensor positions
---@return vgpu.Tensor? is_found which of them there are
local function true_positions(x, size)
  if rawequal(size, nil) then
    if operands.is_traced(x) then errors.raise("the result's shape would depend on traced values: give a size") end
    return engine.make(C.vg_true_positions, x)
  end
  size = arguments.count(size, "size")
  local counts = library.cumsum(library.astype(x, "bool"), nil, x.size < 2 ^ 31 and "int32" or "int64")
  local positions = library.searchsorted(counts, slices.counting(size, 1, 1, x.device))
  return positions, library.less_equal(positions, x.size)
end

---@param positions vgpu.Tensor
---@param is_found? vgpu.Tensor
---@param filler any
---@return vgpu.Tensor
local function filled(positions, is_found, filler)
  if not is_found then return filler and errors.raise("fill_value needs a size") or positions end
  return library.where(is_found, positions, operands.fitted(filler or 1, "int64", "fill_value", "cpu"))
end

local SIZED = " With a size it can be traced: the list is cut, or filled out with fill_value (1)."

define(
  "flatnonzero(x, size?, fill_value?)",
  "The row-major positions of the elements that are not zero." .. SIZED,
  function(x, size, filler)
    local positions, is_found = true_positions(tensor(x), size)
    return filled(positions, is_found, filler)
  end
)

define(
  "nonzero(x, size?, fill_value?)",
  "The positions of the elements that are not zero: one tensor for each axis." .. SIZED,
  function(x, size, filler)
    x = tensor(x)
    local shape, positions = x.shape, {}
    if #shape == 0 then errors.raise("needs at least one dimension") end
    if type(filler) == "table" and arguments.length(filler) ~= #shape then
      errors.raise("fill_value must be one number, or one for each of the %d axes", #shape)
    end
    local flat, is_found = true_positions(x, size)
    local rest = library.subtract(flat, 1)
    for d = #shape, 1, -1 do
      local own = library.add(d > 1 and library.remainder(rest, shape[d]) or rest, 1)
      positions[d] = filled(own, is_found, type(filler) == "table" and filler[d] or filler)
      rest = d > 1 and library.floor_divide(rest, shape[d]) or rest
    end
    return unpack(positions)
  end
)
