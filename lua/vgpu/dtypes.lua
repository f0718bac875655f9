-- The dtypes, by name and by the engine's number.

local ffi = require "ffi"
local engine = require "vgpu.engine"
local errors = require "vgpu.errors"

local C = engine.C

---@class vgpu.Dtype
---@field name string
---@field id integer
---@field size integer bytes in an element
---@field kind "bool"|"int"|"uint"|"float"
---@field c_type string
---@field low number for an integer dtype, its lowest value
---@field limit number and the first that is too high

local dtypes = {}

---@type table<string|integer, vgpu.Dtype>
dtypes.by_key = {}
---@type string[]
dtypes.names = {}

local C_TYPES = { bool = "bool", float32 = "float", float64 = "double" }

while C.vg_dtype_name(#dtypes.names) ~= nil do
  local id = #dtypes.names
  local name, size = ffi.string(C.vg_dtype_name(id)), C.vg_dtype_size(id)
  local kind, span = name:match("%a+"), 2 ^ (8 * size)
  local low = kind == "int" and -span / 2 or 0
  local c_type = C_TYPES[name] or name .. "_t"
  local dtype = { name = name, id = id, size = size, kind = kind, c_type = c_type, low = low, limit = low + span }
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
  return engine.option("dtype")
end

---@param name string
---@return boolean
function dtypes.is_float(name)
  return dtypes.by_key[name].kind == "float"
end

---@param name string
---@return string name itself if it is a float, and otherwise the default float
function dtypes.float_for(name)
  return dtypes.is_float(name) and name or dtypes.default_float()
end

return dtypes
