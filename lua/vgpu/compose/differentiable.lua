-- Gives a function of tensors, with one result or a list of them, a derivative that costs nothing outside a trace.

local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"

---@param f function
---@param rule function takes the arguments and then their tangents, and returns the result and its tangent
---@return function
return function(f, rule)
  local custom
  return function(...)
    if tracing.depth == 0 then return f(...) end
    custom = custom
      or registry.library.custom_jvp(f, function(primals, tangents)
        return rule(unpack(tracing.join(primals, tangents)))
      end)
    return custom(...)
  end
end
