-- vg.fit. The work is in kernel/fit/.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local estimators = require "vgpu.kernel.fit.estimators"
local kernel = require "vgpu.kernel"
local present = require "vgpu.kernel.fit.results"
local read_problem = require "vgpu.kernel.fit.problem"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local solve = require "vgpu.kernel.fit.solver"
local tracing = require "vgpu.trace.tracing"

local define = registry.definer("fitting")

local DEFAULT_ITERATIONS = 200
local SIGNATURE = "fit(model, inputs, observed, initial?, estimator?, weights?, max_iterations?, tolerance?, "
  .. "progress?, device?, bounds?, fixed?, covariance?, absolute_sigma?)"

local function read_search(problem, given)
  local iterations, tolerance = given.max_iterations, given.tolerance
  if rawequal(tolerance, nil) then
    tolerance = math.sqrt(estimators.EPSILON[problem.dtype])
  end
  tolerance = arguments.number(tolerance, "tolerance")
  if not (tolerance > 0 or tolerance == 0) then
    errors.raise("tolerance must not be negative or NaN")
  end
  return {
    max_iterations = arguments.count(rawequal(iterations, nil) and DEFAULT_ITERATIONS or iterations, "max_iterations"),
    tolerance = tolerance,
    progress = arguments.flag(given.progress, "progress", true),
    device = arguments.device(given.device) or kernel.gpu_of(problem.args) or "cpu",
    covariance = arguments.flag(given.covariance, "covariance", false),
    absolute_sigma = arguments.flag(given.absolute_sigma, "absolute_sigma", false),
  }
end

local NAMES = signature.parse(SIGNATURE).names

define(
  SIGNATURE,
  "Fits a ufunc's parameters to observations, for many models at once, by Levenberg-Marquardt.",
  function(...)
    if tracing.depth > 0 then
      errors.raise("cannot run inside a traced function, since it reads its results as it goes")
    end
    local given = {}
    for position, name in ipairs(NAMES) do
      given[name] = select(position, ...)
    end
    local problem = read_problem(given.model, given.inputs, given.observed, given)
    local search = read_search(problem, given)
    return present(problem, solve(problem, search), search.device)
  end
)
