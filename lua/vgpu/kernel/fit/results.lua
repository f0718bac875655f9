-- What a fit returns: the solver's arrays by parameter, in the shape of the models.

local library = require("vgpu.names.registry").library
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

-- By vg_fit_status.
local REASONS = {
  [0] = "converged",
  "ran out of iterations",
  "stalled on a slope: no step lowers the cost",
  "singular: the data cannot tell the parameters apart, or one has no effect here",
  "NaN or infinity: in the data, in the model or its slopes at the start, or in the answer",
  "a position is out of range in a table that the model reads",
  "no point has any weight",
}
-- The words are not among a result's own fields, so that it stays a tree of tensors.
local Result = { __index = { reasons = REASONS } }

-- A fixed parameter has a row and a column of zeros.
local function with_every_parameter(covariances, problem)
  local count, places, free = #problem.unknowns, {}, 0
  if count == #problem.free then
    return covariances
  end
  for k, unknown in ipairs(problem.unknowns) do
    free = free + (unknown.is_free and 1 or 0)
    places[k] = unknown.is_free and free or #problem.free + 1
  end
  places = library.array(places, "int64", "cpu")
  local padded = library.pad(covariances, { { 0, 0 }, { 0, 1 }, { 0, 1 } })
  return library.take(library.take(padded, places, 2), places, 3)
end

---@param problem vgpu.Problem
---@param found table<string, vgpu.Tensor>
---@param device string
---@return table
return function(problem, found, device)
  local shape = problem.model_shape or { problem.axes.models }
  local function shaped(x)
    return values.computed(library.to(library.reshape(x, tracing.join(shape, { unpack(x.shape, 2) })), device))
  end
  local result = { parameters = {}, stderr = {}, cost = shaped(found.costs), iterations = shaped(found.iterations) }
  result.status, result.converged = shaped(found.statuses), values.present(shaped(library.equal(found.statuses, 0)))
  result.covariance = found.covariances and shaped(with_every_parameter(found.covariances, problem))
  local row = 0
  for _, unknown in ipairs(problem.unknowns) do
    local value, spread
    if unknown.is_free then
      row = row + 1
      value, spread = found.values[{ row, {} }], found.errors[{ row, {} }]
    else
      spread = library.zeros_like(found.costs)
      value = library.full(spread.shape, problem.args[unknown.argument], spread.dtype, device)
    end
    result.parameters[unknown.name], result.stderr[unknown.name] = shaped(value), shaped(spread)
  end
  return setmetatable(result, Result)
end
