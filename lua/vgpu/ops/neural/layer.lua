-- How layers take their weights and their numeric settings.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local library = require("vgpu.names.registry").library
local operands = require "vgpu.compose.operands"
local values = require "vgpu.core.values"

local layer = {}

---@param value any
---@param length integer
---@param what string
---@param x vgpu.Tensor what the layer computes on
---@return vgpu.Tensor vector in the dtype of x
function layer.vector(value, length, what, x)
  value = type(value) == "table" and library.array(value, x.dtype, x.device) or operands.not_complex(value, what)
  if value.ndim ~= 1 or value.size ~= length then
    errors.raise("%s must have the shape {%d}, not %s", what, length, arguments.show_shape(value.shape))
  end
  return library.astype(value, x.dtype)
end

---A known number from 0 to `most`.
---@param value any
---@param what string
---@param default? number
---@param most? number
---@return number
function layer.number(value, what, default, most)
  value = rawequal(value, nil) and default or arguments.number(value, what)
  if value >= 0 and value <= (most or math.huge) then return value end
  return errors.raise("%s must be %s, not %g", what, most and "from 0 to " .. most or "at least 0", value)
end

---The same, but it may be traced, as every number is that a jitted function is given.
---@param dtype string for a traced one
---@param value any
---@param what string
---@param default? number
---@param most? number
---@return vgpu.Operand
function layer.setting(dtype, value, what, default, most)
  if not (values.is_tensor(value) and operands.is_traced(value) and value.ndim == 0) then
    return layer.number(value, what, default, most)
  end
  value = library.astype(operands.not_complex(value, what), dtype)
  local is_within = library.logical_and(library.greater_equal(value, 0), library.less_equal(value, most or math.huge))
  operands.demand(is_within, "%s must be %s", what, most and "from 0 to " .. most or "at least 0")
  return value
end

return layer
