-- Drives a fit: a kernel evaluates the trials of a batch of models, and the engine takes each one's next step. A model
-- that finishes gives its place in the batch to one that has not begun. See engine/routines/fit.h for the two passes.

local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local evaluation = require "vgpu.kernel.fit.evaluation"
local ffi = require "ffi"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local screen = require "vgpu.core.screen"
local values = require "vgpu.core.values"

local C = engine.C

-- Chunks keep float32 sums accurate, and give a single model several lanes.
local LONGEST_WALK, CHUNK = 512, 128
-- With fewer lanes than a vector's worth, the generated code would depend on how many there are.
local FEWEST_LANES, MOST_LANES = 32, { cpu = 2 ^ 11, gpu = 2 ^ 15 }
local POINTS_IN_A_SECOND_BATCH = 2 ^ 13

---@class vgpu.Search
---@field max_iterations integer
---@field tolerance number
---@field progress boolean
---@field device string
---@field covariance boolean
---@field absolute_sigma boolean

local function role_of(problem, i, x)
  local d = problem.declaration
  local unknown = problem.unknowns[i - #d.variables - #d.data]
  if unknown and unknown.is_free then
    return "free"
  end
  if #values.shape(x) == 0 then
    return "scalar"
  end
  if i >= d.kernel.first_constant and i <= d.kernel.arity then
    return "constant"
  end
  if unknown then
    return "model"
  end
  local is_lone_model = i == d.kernel.arity + 1 and not problem.axes.models -- it can share the kernel for many
  return (problem.axes.by_model[i] or is_lone_model) and "model and point" or "point"
end

-- Large tables keep their dtype, and are converted as they are read.
local function list_sources(problem, dtype, device)
  local slots, sources, given = problem.declaration.kernel:slots(dtype, problem.args), {}, {}
  for i, x in ipairs(problem.args) do
    local role = role_of(problem, i, x)
    sources[i] = { role = role, slot = role ~= "free" and slots[i] or { dtype = dtype } }
    if role ~= "free" then
      if type(x) ~= "number" and device == "cpu" then
        x = library.to(x, device)
      end
      if role == "point" then
        x = library.broadcast_to(x, problem.axes.points)
      end
      if role == "scalar" or role == "constant" or x.dtype:find("float16") then
        x = kernel.convert({ sources[i].slot }, { x })[1]
      end
      given[#given + 1] = values.computed(library.to(role == "scalar" and x or library.ravel(x), device))
    end
  end
  return sources, given
end

-- A pinned Ref is memory that the engine accounts for and that may be written.
local function writable(shape, dtype)
  local ref = library.ref(library.zeros(shape, dtype, "cpu"), true)
  return ref, ref:data()
end

local function upload(data, dtype, shape, device)
  return engine.make(C.vg_from_host, data, dtypes.get(dtype).id, #shape, ffi.new("int64_t[2]", shape), device)
end

-- Sets the fit's slots and chunks, and returns the number of lanes.
local function plan_lanes(fit, points, device)
  if fit.is_second_pass then
    fit.chunks, fit.slots = 1, math.max(math.floor(POINTS_IN_A_SECOND_BATCH / points), 1)
    return fit.slots
  end
  fit.chunks = points > LONGEST_WALK and math.ceil(points / CHUNK) or 1
  local most = math.floor(MOST_LANES[device == "cpu" and "cpu" or "gpu"] / fit.chunks)
  fit.slots = math.max(math.min(tonumber(fit.models) or 0, most), 1)
  return math.ceil(fit.slots * fit.chunks / FEWEST_LANES) * FEWEST_LANES
end

local function run_pass(fit, problem, device, report)
  local dtype, lanes = fit.is_second_pass and "float64" or problem.dtype, plan_lanes(fit, problem.points, device)
  local sources, given = list_sources(problem, dtype, device)
  local evaluate = evaluation {
    kernel = problem.declaration.kernel,
    estimator = problem.estimator,
    dtype = dtype,
    sources = sources,
    points = problem.points,
    chunks = fit.chunks,
    offsets = (fit.models + 1) * (problem.points + fit.chunks) < 2 ^ 31 and "int32" or "int64",
    is_second = fit.is_second_pass,
  }
  local shape = { fit.count, lanes }
  fit.lanes = lanes
  engine.call(C.vg_fit_begin_pass, fit)
  while fit.busy > 0 do
    local models = upload(fit.trial_models, "int64", { lanes }, device)
    local trials = upload(fit.trials, dtype, shape, device)
    local evaluated, address = evaluate(models, trials, given), ffi.new("const void *[1]")
    local keeper = engine.make(C.vg_host_data, address, evaluated, false)
    C.vg_fit_advance(fit, address[0])
    for _, spent in ipairs { models, trials, evaluated, keeper } do
      C.vg_release(spent)
    end
    report(tonumber(fit.is_second_pass and fit.models - fit.doubted + fit.finished or fit.finished - fit.doubted))
  end
  C.vg_fit_end_pass(fit)
end

local function describe(fit, problem, search)
  local parameters = ffi.new("vg_fit_parameter[?]", #problem.free) --[[@as any]]
  local kept = { parameters }
  local function point_at(column, x)
    x = type(x) == "number" and library.array(x, "float64", "cpu") or library.astype(library.to(x, "cpu"), "float64")
    kept[#kept + 1] = values.host_data(x, false)
    column.numbers, column.stride = kept[#kept], x.size > 1 and 1 or 0
  end
  for k, unknown in ipairs(problem.free) do
    point_at(parameters[k - 1].start, problem.args[unknown.argument])
    point_at(parameters[k - 1].low, unknown.low)
    point_at(parameters[k - 1].high, unknown.high)
  end
  point_at(fit.weighted, problem.weighted)
  fit.models, fit.points, fit.count, fit.parameters =
    problem.axes.models or 1, problem.points, #problem.free, parameters
  fit.max_iterations, fit.tolerance, fit.dtype = search.max_iterations, search.tolerance, dtypes.get(problem.dtype).id
  fit.is_least_squares, fit.has_floor = problem.estimator.name == "lse", problem.estimator.name ~= nil
  fit.scale_errors = not (search.absolute_sigma or problem.estimator.knows_variance)
  return kept
end

---@param problem vgpu.Problem
---@param search vgpu.Search
---@return table<string, vgpu.Tensor> results on the CPU, with the names and shapes that vg_fit has
return function(problem, search)
  ---@type any
  local fit = ffi.gc(ffi.new("vg_fit"), C.vg_fit_end_pass) -- in case a pass is cut short
  local kept, results = describe(fit, problem, search), {}
  local models, count, dtype = problem.axes.models or 1, #problem.free, problem.dtype
  results.values, fit.values = writable({ count, models }, dtype)
  results.errors, fit.errors = writable({ count, models }, dtype)
  results.costs, fit.costs = writable({ models }, dtype)
  results.iterations, fit.iterations = writable({ models }, "int64")
  results.statuses, fit.statuses = writable({ models }, "int32")
  if search.covariance then
    results.covariances, fit.covariances = writable({ models, count, count }, dtype)
  end
  screen.show_progress("fit", models, search.progress, function(report)
    run_pass(fit, problem, search.device, report)
    fit.is_second_pass = true
    if fit.doubted > 0 then
      run_pass(fit, problem, "cpu", report)
    end
  end)
  engine.keep(kept)
  for name, ref in pairs(results) do
    results[name] = library.freeze(ref)
  end
  return results
end
