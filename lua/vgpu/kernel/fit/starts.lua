-- Starting estimates that find several parameters at once, and so need to run only once in a fit.

local library = require("vgpu.names.registry").library
local values = require "vgpu.core.values"

local starts = {}

---@alias vgpu.JointEstimate fun(observed: any, ...: any): table<string, vgpu.Tensor>

---@type table<function, {joint: vgpu.JointEstimate, name: string}>
local parts = setmetatable({}, { __mode = "k" })

---One parameter's estimate, from a function that gives all of them by name. It sees NaN at the points without weight.
---@param joint vgpu.JointEstimate
---@param name string
---@return function
function starts.part_of(joint, name)
  local function estimate(...)
    return joint(...)[name]
  end
  parts[estimate] = { joint = joint, name = name }
  return estimate
end

---A start, a bound or the like, as the solver on the CPU takes it.
---@param x vgpu.PerModel
---@return vgpu.Tensor
function starts.on_host(x)
  return type(x) == "number" and library.array(x, "float64", "cpu") or library.astype(library.to(x, "cpu"), "float64")
end

local function without_weightless(observed, weights)
  if not weights or values.item(library.all(weights)) then return observed end
  return library.where(library.equal(weights, 0), 0 / 0, observed)
end

---@param estimate function
---@param known table a fit's own, for what the joint estimates have given
---@param observed vgpu.Tensor
---@param variables any[]
---@param weights? vgpu.Tensor|number
---@return any
function starts.estimate(estimate, known, observed, variables, weights)
  local part = parts[estimate]
  if not part then
    return (estimate(observed, unpack(variables)))
  end
  known[part.joint] = known[part.joint] or part.joint(without_weightless(observed, weights), unpack(variables))
  return known[part.joint][part.name]
end

return starts
