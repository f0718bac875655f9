-- Calls one of the engine's routines (engine/routines/), which work on trailing axes and batch over the rest.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"

---@param name string
---@param operands vgpu.Tensor[] with the same leading axes
---@param settings? integer[]
---@return vgpu.Tensor
return function(name, operands, settings)
  local count, numbers = arguments.to_c(settings or {})
  local result = engine.make(engine.C.vg_routine, name, engine.addresses(operands), #operands, numbers, count)
  engine.keep(operands)
  return result
end
