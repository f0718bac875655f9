-- The models that a pass on a GPU has left in doubt, as a problem of their own, so that only their data is read.

local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local values = require "vgpu.core.values"

local C = engine.C

local BY_PARAMETER = { values = true, errors = true } -- the results whose second axis is the models'

local doubts = {}

---@param results table<string, vgpu.Tensor>
---@return vgpu.Tensor? positions of the models in doubt, if there are any
function doubts.find(results)
  local is_in_doubt = library.equal(results.statuses, C.VG_FIT_IN_DOUBT)
  return values.item(library.any(is_in_doubt)) and library.flatnonzero(is_in_doubt) or nil
end

local function changed(original, changes)
  for key, value in pairs(original) do
    if rawequal(changes[key], nil) then changes[key] = value end
  end
  return changes
end

local function part_of(problem, positions)
  local function taken(x)
    return values.computed(library.take(x, library.to(positions, x.device), 1))
  end
  local function of_each(x)
    return type(x) ~= "number" and x.size > 1 and taken(x) or x
  end
  local args, free = {}, {}
  for i, x in ipairs(problem.args) do
    args[i] = problem.axes.by_model[i] and taken(x) or x
  end
  for k, unknown in ipairs(problem.free) do
    free[k] = changed(unknown, { low = of_each(unknown.low), high = of_each(unknown.high) })
  end
  local axes = changed(problem.axes, { models = problem.axes.models and #positions })
  return changed(problem, { args = args, free = free, axes = axes, weighted = of_each(problem.weighted) })
end

---Runs a pass over some of the models, and puts what it finds in place of their results.
---@param problem vgpu.Problem
---@param results table<string, vgpu.Tensor>
---@param positions vgpu.Tensor
---@param report fun(finished: integer)
---@param run fun(part: vgpu.Problem, earlier: table, report: function): table<string, vgpu.Tensor>
function doubts.take_up(problem, results, positions, report, run)
  local earlier, settled = {}, #results.statuses - #positions
  for name, x in pairs(results) do
    earlier[name] = library.take(x, positions, BY_PARAMETER[name] and 2 or 1)
  end
  local found = run(part_of(problem, positions), earlier, function(finished)
    report(settled + finished)
  end)
  for name, x in pairs(found) do
    local all = results[name]
    results[name] = all:at(BY_PARAMETER[name] and { {}, positions } or positions):set(library.to(x, all.device))
  end
end

return doubts
