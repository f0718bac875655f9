-- The dtypes, by name and by the engine's number.

local ffi = require "ffi"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"

local C = engine.C

---@class vgpu.Dtype
---@field name string
---@field id integer
---@field size integer bytes in an element
---@field kind "bool"|"int"|"uint"|"float"|"complex"
---@field is_half boolean
---@field c_type string for a half, that of its bits
---@field low number for an integer dtype, its lowest value
---@field limit number and the first that is too high
---@field digits integer for a float dtype, the bits in its significand
---@field largest number its largest finite value
---@field smallest_normal number

local dtypes = {}

---@type table<string|integer, vgpu.Dtype>
dtypes.by_key = {}
---@type string[]
dtypes.names = {}

local C_TYPES = {
  bool = "bool",
  float16 = "uint16_t",
  bfloat16 = "uint16_t",
  float32 = "float",
  float64 = "double",
  complex64 = "complex float",
  complex128 = "complex double",
}
local DIGITS = { float16 = 11, bfloat16 = 8, float32 = 24, float64 = 53 }
local PARTS = { complex64 = "float32", complex128 = "float64" }

while C.vg_dtype_name(#dtypes.names) ~= nil do
  local id = #dtypes.names
  local name, size = ffi.string(C.vg_dtype_name(id)), C.vg_dtype_size(id)
  local kind, span = name:match("float") or name:match("%a+"), 2 ^ (8 * size)
  local low = kind == "int" and -span / 2 or 0
  local c_type = C_TYPES[name] or name .. "_t"
  local dtype = { name = name, id = id, size = size, kind = kind, c_type = c_type, low = low, limit = low + span }
  dtype.is_half = kind == "float" and size == 2
  if kind == "float" then
    local top = 2 ^ (8 * size - DIGITS[name] - 1) - 1 -- the highest exponent
    dtype.digits, dtype.smallest_normal = DIGITS[name], 2 ^ (1 - top)
    dtype.largest = (2 - 2 ^ (1 - dtype.digits)) * 2 ^ top
  end
  dtypes.by_key[name], dtypes.by_key[id], dtypes.names[id + 1] = dtype, dtype, name
end

---@param name any
---@return vgpu.Dtype
function dtypes.get(name)
  if type(name) ~= "string" then errors.expected("the name of a dtype", name) end
  return dtypes.by_key[name] or errors.raise("unknown dtype '%s': use %s", name, table.concat(dtypes.names, ", "))
end

---@param name any a dtype, or nil to let the engine choose
---@return integer
function dtypes.id_or_infer(name)
  return rawequal(name, nil) and C.VG_INFER or dtypes.get(name).id
end

---@return string
function dtypes.default_float()
  return dtypes.names[engine.gauges.defaults % #dtypes.names + 1]
end

---Real floats of every width, the halves included.
---@param name string
---@return boolean
function dtypes.is_float(name)
  return dtypes.by_key[name].kind == "float"
end

---@param name string
---@return boolean
function dtypes.is_complex(name)
  return PARTS[name] ~= nil
end

---@param name string
---@return boolean whether it is a float or complex
function dtypes.is_inexact(name)
  return dtypes.is_float(name) or dtypes.is_complex(name)
end

---@param name string
---@return string the dtype of a complex one's parts; any other is its own
function dtypes.real_of(name)
  return PARTS[name] or name
end

---@type any, any
local Typed, answer = ffi.typeof("vg_typed[?]"), ffi.new("int[1]")
local NONE = {}
local RULES = {
  common = C.VG_AS_COMMON,
  float = C.VG_AS_FLOAT,
  working = C.VG_AS_WORKING,
  complex = C.VG_AS_COMPLEX,
  widest = C.VG_AS_WIDEST,
}

---@param typed any a vg_typed
---@param given any an operand, or the name of a dtype
---@return any value what `typed` now points to, which the caller must keep alive
local function set_typed(typed, given)
  if type(given) == "string" then
    typed.dtype = dtypes.get(given).id
    return nil
  end
  if not ffi.istype(engine.Value, given) then given = host.modules["vgpu.core.values"].operand(given) end
  typed.value = given
  return given
end

---The dtype that a result would have, without computing one. Lua numbers are weak, as they are for any op.
---@param rule "common"|"float"|"working"|"complex"|"widest" see vg_dtype_rule in engine/api/values_binding.h
---@param ... vgpu.Operand|string operands, or the names of dtypes
---@return string
function dtypes.result(rule, ...)
  local count, first, second = select("#", ...), ...
  local typed, rest = Typed(count), count > 2 and { ... } or NONE
  if count >= 1 then first = set_typed(typed[0], first) end -- the usual counts have no loop
  if count >= 2 then second = set_typed(typed[1], second) end
  for i = 3, count do
    rest[i] = set_typed(typed[i - 1], rest[i])
  end
  engine.call(C.vg_result_dtype, answer, RULES[rule], typed, count)
  engine.keep(first, second)
  engine.keep(rest)
  return dtypes.by_key[answer[0]].name
end

return dtypes
