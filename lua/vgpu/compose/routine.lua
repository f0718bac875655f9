-- Calls one of the engine's routines (engine/routines/), which work on trailing axes and batch over the rest.

local engine = require "vgpu.core.engine"
local ffi = require "ffi"

local Settings = ffi.typeof("int64_t[?]")

---@param name string
---@param operands vgpu.Tensor[] with the same leading axes
---@param settings? integer[]
---@return vgpu.Tensor
return function(name, operands, settings)
  settings = settings or {}
  local pointers = engine.pointers(operands)
  local result = engine.make(engine.C.vg_routine, name, pointers, #operands, Settings(#settings, settings), #settings)
  engine.keep(pointers)
  return result
end
