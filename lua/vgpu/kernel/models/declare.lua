-- Makes a ready model: a ufunc whose parameters share one starting estimate.

local bytecode = require "vgpu.kernel.compiler.bytecode"
local estimates = require "vgpu.kernel.models.estimates"
local starts = require "vgpu.kernel.fit.starts"
local ufunc = require "vgpu.kernel.ufunc"

local VARIABLES = { x = true, y = true, z = true }

---The function's own argument names are the declaration: x, y and z are variables, and `coefficients` a constant.
---@param f function
---@param defaults table<string, number> those that are not 0
---@param measure function see estimates.joint
---@param held? string a parameter that is not fitted, and has no estimate
---@return table ufunc
return function(f, defaults, measure, held)
  local joint, declared = estimates.joint(measure), { f, variables = {}, parameters = {}, constants = {} }
  for _, name in ipairs(assert(bytecode.parameter_names(f), "the models need their debug information")) do
    if VARIABLES[name] or name == "coefficients" then
      table.insert(VARIABLES[name] and declared.variables or declared.constants, name)
    else
      local parameter = { name, defaults[name] or 0, estimate = name ~= held and starts.part_of(joint, name) or nil }
      if name == held then
        parameter.fit = false
      end
      table.insert(declared.parameters, parameter)
    end
  end
  return ufunc.define(declared)
end
