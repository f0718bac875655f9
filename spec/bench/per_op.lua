-- The GL baseline: what a library without fusion or resident tensors does. Its values live on the host, and each op
-- uploads its operands, runs one kernel and downloads the result.

local vg = require "vgpu"

local Hosted = {}

local function upload(operand)
  return getmetatable(operand) == Hosted and vg.eval(operand.tensor:to("gl")) or operand
end

local function op(name)
  return function(a, b)
    local result = b and vg(name, upload(a), upload(b)) or vg(name, upload(a))
    return setmetatable({ tensor = vg.eval(vg.eval(result):to("cpu")) }, Hosted)
  end
end

Hosted.__add, Hosted.__sub, Hosted.__mul = op("add"), op("subtract"), op("multiply")
Hosted.__index = function(_, name) return op(name) end

--- Turns a function of tensors into one that runs op by op.
return function(compute)
  return function(...)
    local arguments = { ... }
    for i, tensor in ipairs(arguments) do arguments[i] = setmetatable({ tensor = tensor }, Hosted) end
    return compute(unpack(arguments)).tensor
  end
end
