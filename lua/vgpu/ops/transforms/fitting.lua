-- vg.fit: reads its arguments into a problem for the kernel and a search for the solver.

local arguments = require "vgpu.core.arguments"
local compile = require "vgpu.trace.jit"
local errors = require "vgpu.core.errors"
local kernel = require "vgpu.kernel"
local normal_equations = require "vgpu.kernel.fit.normal_equations"
local pairs = require "vgpu.core.pairs"
local read_axes = require "vgpu.kernel.axes"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local solve = require "vgpu.kernel.fit.solver"
local tracing = require "vgpu.trace.tracing"
local ufunc = require "vgpu.kernel.ufunc"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("fitting")

local DEFAULT_ITERATIONS = 200
local EPSILON = { float32 = 2 ^ -23, float64 = 2 ^ -52 }
-- A chunk is short enough for float32 sums to stay accurate, and shorter still if the lanes would otherwise idle.
local LONGEST_CHUNK, SHORTEST_CHUNK, ENOUGH_LANES = 256, 16, 256
local LANES_IN_A_BATCH = { cpu = 2 ^ 12, gpu = 2 ^ 15 }
local MOST_PROBLEMS = 16

local function read_starts(d, initial, observed, args, axes)
  local first = #d.variables + #d.data
  if not signature.is_keywords(initial) then errors.expected("a table of values by name for initial", initial) end
  local names, is_name = {}, {}
  for k, parameter in ipairs(d.parameters) do
    names[k], is_name[parameter[1]] = parameter[1], true
  end
  for name in pairs(initial) do
    if not is_name[name] then
      errors.raise("initial has '%s', but the parameters are %s", name, table.concat(names, ", "))
    end
  end
  for k, parameter in ipairs(d.parameters) do
    local start, what = initial[parameter[1]], ("the start of the parameter '%s'"):format(parameter[1])
    if rawequal(start, nil) and parameter.estimate and parameter.fit ~= false then
      start = parameter.estimate(observed, unpack(args, 1, #d.variables))
      if rawequal(start, nil) then errors.raise("the estimate of '%s' returned nothing", parameter[1]) end
    end
    args[first + k] = kernel.operand(rawequal(start, nil) and parameter[2] or start, what)
    axes.by_model[first + k] = axes:add_per_model(args[first + k], what)
    kernel.dtype { args[first + k] } -- which refuses complex numbers
  end
end

local function role_of(d, i, x, axes)
  local parameter = d.parameters[i - #d.variables - #d.data]
  if parameter and parameter.fit ~= false then return "free" end
  if #values.shape(x) == 0 then return "scalar" end
  if i >= d.kernel.first_constant and i <= d.kernel.arity then return "constant" end
  return parameter and "model" or axes.by_model[i] and "model and point" or "point"
end

-- Large tables keep their dtype, and are converted as they are read.
local function list_sources(d, args, axes, dtype, device)
  local slots, sources, given = d.kernel:slots(dtype, args), {}, {}
  for i, x in ipairs(args) do
    local role = role_of(d, i, x, axes)
    sources[i] = { role = role, slot = role ~= "free" and slots[i] or { dtype = dtype } }
    if role == "point" then x = library.broadcast_to(x, axes.points) end
    if role == "scalar" or role == "constant" or (type(x) ~= "number" and x.dtype:find("float16")) then
      x = kernel.convert({ sources[i].slot }, { x })[1]
    end
    if role ~= "free" then
      given[#given + 1] = values.computed(library.to(role == "scalar" and x or library.ravel(x), device))
    end
  end
  return sources, given
end

-- The compiled sums, which are kept with the model's kernel.
local function sums_function(problem)
  local key = { problem.dtype, tostring(problem.is_poisson), problem.points, problem.chunks, problem.offsets }
  for _, source in ipairs(problem.sources) do
    key[#key + 1] = source.role .. source.slot.dtype .. table.concat(source.slot.shape or {}, ",")
  end
  local made, name = problem.kernel, table.concat(key, " ")
  if not made.fits or made.fits.count == MOST_PROBLEMS then made.fits = { count = 0 } --[[@as table]] end
  if not made.fits[name] then
    made.fits.count = made.fits.count + 1
    made.fits[name] = compile(function(models, trials, given)
      return normal_equations(problem, models, trials, given)
    end, {})
  end
  return made.fits[name]
end

local function plan_lanes(problem, search)
  local for_lanes = math.min(problem.points / SHORTEST_CHUNK, ENOUGH_LANES / math.max(search.models, 1))
  problem.chunks = math.max(math.ceil(problem.points / LONGEST_CHUNK), math.floor(for_lanes))
  problem.offsets = (search.models + 1) * (problem.points + problem.chunks) < 2 ^ 31 and "int32" or "int64"
  local lanes = LANES_IN_A_BATCH[search.device == "cpu" and "cpu" or "gpu"]
  search.slots = math.max(math.min(search.models, math.floor(lanes / problem.chunks)), 1)
end

local function report(d, args, results, axes)
  local function shaped(x)
    return axes.models and x or library.reshape(x, {})
  end
  local answer = { parameters = {}, stderr = {}, cost = shaped(results.costs), iterations = shaped(results.iterations) }
  answer.converged = values.present(shaped(results.converged))
  local column = 0
  for k, parameter in ipairs(d.parameters) do
    local value, spread = args[#d.variables + #d.data + k], library.zeros_like(results.costs)
    if parameter.fit == false then
      value = library.full(spread.shape, value, spread.dtype, spread.device)
    else
      column = column + 1
      value, spread = results.values[{ {}, column }], results.errors[{ {}, column }]
    end
    answer.parameters[parameter[1]], answer.stderr[parameter[1]] = shaped(value), shaped(spread)
  end
  return answer
end

local function list_free(d, args, search)
  for k, parameter in ipairs(d.parameters) do
    local bounds, free = parameter.bounds or { -math.huge, math.huge }, #search.starts + 1
    if parameter.fit ~= false then
      search.starts[free], search.low[free], search.high[free] = args[#d.variables + #d.data + k], bounds[1], bounds[2]
    end
  end
  if #search.starts == 0 then errors.raise("the model has no parameter to fit") end
end

local function read_inputs(d, inputs)
  local count = #d.variables + #d.data
  if type(inputs) ~= "table" or arguments.length(inputs) ~= count then
    errors.raise("expected a list of the variables and then the data: {%s}", table.concat(d.names, ", ", 1, count))
  end
  for _, name in ipairs(d.constants) do
    if not d.bound[name] then
      errors.raise("the constant '%s' has no value: bind it with model:with{%s = ...}", name, name)
    end
  end
  local args = { unpack(inputs, 1, count) }
  return args, ufunc.complete(d, args)
end

local function read_weights(weights, axes)
  weights = kernel.operand(weights, "weights")
  kernel.dtype { weights }
  local is_valid = library.logical_and(library.greater_equal(weights, 0), library.isfinite(weights))
  if not values.item(library.all(is_valid)) then errors.raise("weights must be finite, and not negative") end
  return weights, axes:add_per_point(weights, "weights")
end

local function count_weighted(weights, points)
  weights = values.tensor(weights)
  if weights.ndim == 0 then return values.item(weights) == 0 and 0 or points end
  return library.count_nonzero(library.reshape(weights, { -1, points }), 2)
end

define(
  "fit(model, inputs, observed, initial?, estimator?, weights?, max_iterations?, tolerance?, progress?, device?)",
  "Fits a ufunc's parameters to observations, for many models at once, by Levenberg-Marquardt.",
  function(model, inputs, observed, initial, estimator, weights, max_iterations, tolerance, progress, device)
    if tracing.depth > 0 then
      errors.raise("cannot run inside a traced function, since it reads its results as it goes")
    end
    local d = ufunc.declaration_of(model, "the model")
    local args, weak = read_inputs(d, inputs)
    local axes, arity = read_axes(d, args), d.kernel.arity
    args[arity + 1] = values.tensor(kernel.operand(observed, "observed"))
    if args[arity + 1].ndim == 0 then errors.raise("observed must have a value for each point, but is a scalar") end
    axes.by_model[arity + 1] = axes:add_per_point(args[arity + 1], "observed")
    read_starts(d, rawequal(initial, nil) and {} or initial, args[arity + 1], args, axes)
    for k = 1, #d.parameters do
      weak[#d.variables + #d.data + k] = true
    end
    local problem = { kernel = d.kernel, dtype = kernel.dtype(args, weak), points = arguments.size(axes.points) }
    if problem.points == 0 then errors.raise("there are no points to fit") end
    problem.is_poisson = arguments.choice(estimator, "the estimator", { "lse", "poisson" }) == "poisson"
    if not rawequal(weights, nil) then
      args[arity + 2], axes.by_model[arity + 2] = read_weights(weights, axes)
    end
    local search = {
      models = axes.models or 1,
      starts = {},
      low = {},
      high = {},
      max_iterations = arguments.count(
        rawequal(max_iterations, nil) and DEFAULT_ITERATIONS or max_iterations,
        "max_iterations"
      ),
      tolerance = arguments.number(
        rawequal(tolerance, nil) and math.sqrt(EPSILON[problem.dtype]) or tolerance,
        "tolerance"
      ),
      progress = arguments.flag(progress, "progress", true),
      device = arguments.device(device) or kernel.gpu_of(args) or "cpu",
    }
    if not (search.tolerance > 0 or search.tolerance == 0) then
      errors.raise("tolerance must not be negative or NaN")
    end
    search.points = args[arity + 2] and count_weighted(args[arity + 2], problem.points) or problem.points
    list_free(d, args, search)
    plan_lanes(problem, search)
    local given
    problem.sources, given = list_sources(d, args, axes, problem.dtype, search.device)
    local sums = sums_function(problem)
    function search.sums(models, trials)
      return sums(models, trials, given)
    end
    return report(d, args, solve(problem, search), axes)
  end
)
