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

define(
  "take_along_axis(x, positions, axis?)",
  "For each slice along an axis (-1; false flattens x), the items at its own positions.",
  function(x, positions, axis)
    x = rawequal(axis, false) and library.ravel(x) or tensor(x)
    positions = tensor(positions_of(positions, x))
    if positions.ndim ~= x.ndim then
      errors.raise("the positions have %d dimensions, but x has %d", positions.ndim, x.ndim)
    end
    axis = arguments.axis(axis or -1, x.ndim)
    local key = {}
    for d, size in ipairs(x.shape) do
      key[d] = d == axis and positions or slices.counting(size, d, x.ndim, x.device)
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
