-- Checks on the plain arguments of ops: counts, axes, shapes, flags and names.

local ffi = require "ffi"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local pairs = require "vgpu.core.pairs"

local arguments = {}

arguments.newaxis = setmetatable({}, {
  opaque = true,
  __tostring = function()
    return "vg.newaxis"
  end,
})

local Integers, FewIntegers = ffi.typeof("int64_t[?]"), ffi.typeof("int64_t[4]")
local int64, uint64 = ffi.typeof("int64_t"), ffi.typeof("uint64_t")
local LARGEST = 2 ^ 62

local function refuse_keys(list)
  for key in pairs(list) do
    if type(key) ~= "number" or key < 1 or key % 1 ~= 0 then
      errors.raise("expected a list, but the table has the key '%s'", tostring(key))
    end
  end
  errors.raise("expected a list, but the table has gaps")
end

local function checked_length(list)
  local length, count = #list, 0
  if length == 0 and getmetatable(list) then errors.raise("expected a list, but got an object with a metatable") end
  for key in next, list do
    count = count + 1
    if key ~= count and (type(key) ~= "number" or key < 1 or key > length or key % 1 ~= 0) then refuse_keys(list) end
  end
  if count ~= length then refuse_keys(list) end
  return length
end

-- These two do as vgpu.core.pairs does, without its call for each key.
jit.off(checked_length)
---`length`, for a caller that is itself never compiled.
arguments.interpreted_length = checked_length
local end_trace = host.end_trace

---The length of a table that must be a plain list.
---@param list table
---@return integer
function arguments.length(list)
  end_trace()
  return (checked_length(list))
end

---@param value any
---@return boolean
function arguments.is_wide_integer(value)
  return type(value) == "cdata" and (ffi.istype(int64, value) or ffi.istype(uint64, value))
end

---A number, from a number, a 64-bit integer or a 0-d tensor.
---@param value any
---@param what string
---@return number
function arguments.number(value, what)
  if type(value) == "number" then return value end
  if arguments.is_wide_integer(value) then return assert(tonumber(value)) end
  if not ffi.istype(engine.Value, value) then errors.expected("a number for " .. what, value) end
  if value.ndim > 0 then
    errors.raise("expected a number for %s, got a tensor of shape %s", what, arguments.show_shape(value.shape))
  end
  return arguments.number(host.modules["vgpu.core.values"].item(value), what)
end

---@param value any
---@param what string
---@return integer
function arguments.integer(value, what)
  local number = arguments.number(value, what)
  if number % 1 ~= 0 then errors.raise("%s must be a whole number, not %s", what, tostring(number)) end
  if math.abs(number) > LARGEST then errors.raise("%s is too large: %s", what, tostring(number)) end
  return number --[[@as integer]]
end

---@param value any
---@param what string
---@return integer
function arguments.count(value, what)
  local count = arguments.integer(value, what)
  return count >= 0 and count or errors.raise("%s cannot be negative, but is %d", what, count)
end

---@param value any one whole number, or a list of them
---@param what string
---@return integer[]
function arguments.integers(value, what)
  if type(value) == "number" then return { (arguments.integer(value, what)) } end
  if ffi.istype(engine.Value, value) and value.ndim == 1 then value = host.modules["vgpu.core.values"].tolist(value) end
  if type(value) ~= "table" then return { arguments.integer(value, what) } end
  local length, integer = arguments.length(value), arguments.integer
  if length < 2 then return { length == 1 and integer(value[1], what) or nil } end
  local list = { integer(value[1], what), (integer(value[2], what)) } -- the usual lengths have no loop
  if length >= 3 then list[3] = integer(value[3], what) end
  for i = 4, length do
    list[i] = integer(value[i], what)
  end
  return list
end

-- An array that its last user has given back. Garbage is much of the cost of a small op.
local spare

---A list of whole numbers as the engine takes it.
---@param list integer[]
---@return integer count
---@return ffi.cdata* items
function arguments.to_c(list)
  local count = #list
  ---@type any
  local items = count > 4 and Integers(count) or spare or FewIntegers()
  spare = nil
  if count >= 1 then items[0] = list[1] end
  if count >= 2 then items[1] = list[2] end
  if count >= 3 then items[2] = list[3] end
  for i = 4, count do
    items[i - 1] = list[i]
  end
  return count, items
end

---@param items ffi.cdata*? from `to_c`, which the caller has finished with
function arguments.give_back(items)
  spare = items or spare
end

---An axis, not yet checked against a rank. A float tensor here is most likely a second operand, as in `vg.max(a, b)`.
---@param value any
---@return integer
function arguments.any_axis(value)
  if ffi.istype(engine.Value, value) and not value.dtype:find("int") then
    local about = host.modules["vgpu.core.values"].describe(value)
    if about.traced and about.weak then arguments.number(value, "the axis") end -- which raises, and points to static
    errors.raise("expected a number for the axis, got a %s tensor", value.dtype)
  end
  return arguments.integer(value, "the axis")
end

---@param value any an axis, or a list of them
---@return integer[] axes not yet checked against a rank
function arguments.any_axes(value)
  return type(value) == "table" and arguments.integers(value, "an axis") or { arguments.any_axis(value) }
end

---@param value any an axis, from 1 or from the end
---@param ndim integer
---@return integer axis from 1
function arguments.axis(value, ndim)
  local axis = arguments.any_axis(value)
  if axis == 0 then errors.raise("there is no axis 0: axes start at 1, and -1 is the last") end
  if math.abs(axis) > ndim then
    errors.raise("axis %d is out of range for %d dimension%s", axis, ndim, ndim == 1 and "" or "s")
  end
  return axis < 0 and axis + ndim + 1 or axis
end

---@param value any an axis, a list of them, or nil for all
---@param ndim integer
---@return integer[] axes from 1, in the order given
---@return table<integer, boolean> set
function arguments.axes(value, ndim)
  local given = not rawequal(value, nil) and arguments.any_axes(value)
  local axes, set = {}, {}
  for i = 1, given and #given or ndim do
    local axis = given and arguments.axis(given[i], ndim) or i
    if set[axis] then errors.raise("axis %d is repeated", axis) end
    axes[i], set[axis] = axis, true
  end
  return axes, set
end

---@param value any
---@param what string
---@param default? boolean
---@return boolean
function arguments.flag(value, what, default)
  if rawequal(value, nil) then return default or false end
  if type(value) ~= "boolean" then errors.expected("true or false for " .. what, value) end
  return value
end

---Text for C, which would stop reading at a zero byte.
---@param value any
---@param what string
---@return string
function arguments.text(value, what)
  if type(value) ~= "string" then errors.expected("a string for " .. what, value) end
  if value:find("\0", 1, true) then errors.raise("%s cannot contain a zero byte", what) end
  return value
end

---@param value any
---@return string?
function arguments.device(value)
  if rawequal(value, nil) then return nil end
  return arguments.text(value, "the device") == "auto" and "cpu" or value -- where auto starts every tensor
end

---@param value any
---@param what string
---@param choices string[] the first is the default
---@return string
function arguments.choice(value, what, choices)
  for _, choice in ipairs(choices) do
    if rawequal(value, nil) or rawequal(value, choice) then return choice end
  end
  return errors.raise("%s must be one of '%s', not %s", what, table.concat(choices, "', '"), errors.show(value))
end

---@param value any
---@param what string
---@return function
function arguments.callable(value, what)
  local meta = type(value) == "table" and getmetatable(value)
  if type(value) == "function" or (type(meta) == "table" and meta.__call) then return value end
  return errors.expected("a function for " .. what, value)
end

---@param shape integer[]
---@return string
function arguments.show_shape(shape)
  return "{" .. table.concat(shape, ", ") .. "}"
end

---@param shape integer[]
---@return integer
function arguments.size(shape)
  local size = 1
  for i = 1, #shape do
    size = size * shape[i]
  end
  return size
end

---@param map table with keys that are all strings or all numbers
---@return any[]
function arguments.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

return arguments
