-- Drives a fit: a kernel evaluates the trials of a batch of models, and the engine takes each one's next step. A model
-- that finishes gives its place in the batch to one that has not begun. See engine/routines/fit.h for the two passes,
-- and records.lua for those on a GPU.

local doubts = require "vgpu.kernel.fit.doubts"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local evaluation = require "vgpu.kernel.fit.evaluation"
local ffi = require "ffi"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local records = require "vgpu.kernel.fit.records"
local screen = require "vgpu.core.screen"
local starts = require "vgpu.kernel.fit.starts"
local values = require "vgpu.core.values"

local C = engine.C

-- Chunks keep float32 sums accurate, and give a single model several lanes.
local LONGEST_WALK, CHUNK = 512, 128
-- On a GPU they are short enough for the kernel to need only one dispatch.
local GPU_CHUNK = 32
-- With fewer lanes than a vector's worth, the generated code would depend on how many there are.
local FEWEST_LANES, MOST_LANES = 32, 2 ^ 11
local POINTS_IN_A_SECOND_BATCH, LARGE_BATCH = 2 ^ 13, 256
-- In a GPU's second pass one invocation factors all of a model's rows, in about points * (parameters + 4)^2 operations.
local MOST_TO_FACTOR = 2 ^ 16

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
  local function keeps_whole(i) -- a Lua number would bring float64 into the kernel, so only if it must
    return type(problem.args[i]) ~= "number" or math.abs(problem.args[i]) > 2 ^ 24
  end
  local slots, sources, given = problem.declaration.kernel:slots(dtype, problem.args, keeps_whole, problem.weak), {}, {}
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

local function upload(data, dtype, shape)
  return engine.make(C.vg_from_host, data, dtypes.get(dtype).id, #shape, ffi.new("int64_t[2]", shape), "cpu")
end

-- Sets the fit's chunks. Returns the pass's kernel, the sources that it takes, and the dtype of its offsets.
local function prepare_pass(fit, problem, device)
  local dtype, points = fit.is_second_pass and "float64" or problem.dtype, problem.points
  local sources, given = list_sources(problem, dtype, device)
  fit.chunks = not fit.is_second_pass and points > LONGEST_WALK and math.ceil(points / CHUNK) or 1
  if device ~= "cpu" and not fit.is_second_pass then
    fit.chunks = math.ceil(points / GPU_CHUNK)
  end
  local offsets = (fit.models + 1) * (points + fit.chunks) < 2 ^ 31 and "int32" or "int64"
  local evaluate = evaluation {
    kernel = problem.declaration.kernel,
    estimator = problem.estimator,
    dtype = dtype,
    sources = sources,
    points = points,
    chunks = fit.chunks,
    offsets = offsets,
    is_second = fit.is_second_pass,
    in_records = device ~= "cpu",
  }
  return evaluate, given, offsets
end

-- Sets the fit's slots, and returns the number of lanes.
local function plan_lanes(fit, points)
  if fit.is_second_pass then
    fit.slots = math.max(math.floor(POINTS_IN_A_SECOND_BATCH / points), 1)
    return fit.slots
  end
  fit.slots = math.max(math.min(tonumber(fit.models) or 0, math.floor(MOST_LANES / fit.chunks)), 1)
  return math.ceil(fit.slots * fit.chunks / FEWEST_LANES) * FEWEST_LANES
end

local function run_pass(fit, problem, report)
  local evaluate, given = prepare_pass(fit, problem, "cpu")
  local dtype, lanes = fit.is_second_pass and "float64" or problem.dtype, plan_lanes(fit, problem.points)
  local shape = { fit.count, lanes }
  fit.lanes = lanes
  engine.call(C.vg_fit_begin_pass, fit)
  while fit.busy > 0 do
    local models = upload(fit.trial_models, "int64", { lanes })
    local trials = upload(fit.trials, dtype, shape)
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

local function run_pass_on_gpu(fit, problem, search, report, earlier)
  local evaluate, given, offsets = prepare_pass(fit, problem, search.device)
  return records.run_pass(fit, problem, search, function(batch, models)
    return evaluate(models, batch, given)
  end, offsets, report, earlier)
end

local function describe(fit, problem, search)
  fit.models, fit.points, fit.count = problem.axes.models or 1, problem.points, #problem.free
  fit.max_iterations, fit.tolerance, fit.dtype = search.max_iterations, search.tolerance, dtypes.get(problem.dtype).id
  fit.is_least_squares, fit.has_floor = problem.estimator.name == "lse", problem.estimator.name ~= nil
  fit.scale_errors = not (search.absolute_sigma or problem.estimator.knows_variance)
  fit.is_large_batch = fit.models > LARGE_BATCH
end

-- Returns what must be kept for as long as the fit points to it.
local function point_at_parameters(fit, problem)
  local parameters = ffi.new("vg_fit_parameter[?]", #problem.free) --[[@as any]]
  local kept = { parameters }
  local function point_at(column, x)
    x = starts.on_host(x)
    kept[#kept + 1] = values.host_data(x, false)
    column.numbers, column.stride = kept[#kept], x.size > 1 and 1 or 0
  end
  for k, unknown in ipairs(problem.free) do
    point_at(parameters[k - 1].start, problem.args[unknown.argument])
    point_at(parameters[k - 1].low, unknown.low)
    point_at(parameters[k - 1].high, unknown.high)
  end
  point_at(fit.weighted, problem.weighted)
  fit.parameters = parameters
  return kept
end

local function empty_results(problem, search)
  local models, count, dtype = problem.axes.models or 1, #problem.free, problem.dtype
  return {
    values = library.zeros({ count, models }, dtype, "cpu"),
    errors = library.zeros({ count, models }, dtype, "cpu"),
    costs = library.zeros({ models }, dtype, "cpu"),
    iterations = library.zeros({ models }, "int64", "cpu"),
    statuses = library.zeros({ models }, "int32", "cpu"),
    covariances = search.covariance and library.zeros({ models, count, count }, dtype, "cpu") or nil,
  }
end

-- Runs the passes that are left, starting from the results so far.
local function run_on_cpu(fit, problem, results, report)
  local kept = point_at_parameters(fit, problem)
  for name, x in pairs(results) do
    results[name] = library.ref(library.to(x, "cpu"), true) -- pinned: the engine accounts for it, and it may be written
    fit[name] = results[name]:data()
  end
  if not fit.is_second_pass then
    run_pass(fit, problem, report)
  end
  fit.is_second_pass = true
  if fit.doubted > 0 then
    run_pass(fit, problem, report)
  end
  engine.keep(kept)
  for name, ref in pairs(results) do
    results[name] = library.freeze(ref)
  end
  return results
end

local function can_factor_on_gpu(problem, device)
  if problem.points * (#problem.free + 4) ^ 2 > MOST_TO_FACTOR then return false end
  local runs = ffi.new("bool[1]")
  engine.call(C.vg_device_runs_float64, runs, device)
  return runs[0]
end

local function run_on_gpu(fit, problem, search, report)
  local results = run_pass_on_gpu(fit, problem, search, report)
  local doubted = doubts.find(results)
  fit.is_second_pass = true
  if doubted and can_factor_on_gpu(problem, search.device) then
    doubts.take_up(problem, results, doubted, report, function(part, earlier, report_part)
      return run_pass_on_gpu(fit, part, search, report_part, earlier)
    end)
    doubted = doubts.find(results)
  end
  if doubted then
    fit.is_fallback, fit.models, fit.doubted = true, #doubted, #doubted
    doubts.take_up(problem, results, doubted, report, function(...)
      return run_on_cpu(fit, ...)
    end)
  end
  return results
end

---@param problem vgpu.Problem
---@param search vgpu.Search
---@return table<string, vgpu.Tensor> results on any device, with the names and shapes that vg_fit has
return function(problem, search)
  ---@type any
  local fit = ffi.gc(ffi.new("vg_fit"), C.vg_fit_end_pass) -- in case a pass is cut short
  local models, results = problem.axes.models or 1, {}
  describe(fit, problem, search)
  screen.show_progress("fit", models, search.progress, function(report)
    results = search.device ~= "cpu" and models > 0 and run_on_gpu(fit, problem, search, report)
      or run_on_cpu(fit, problem, empty_results(problem, search), report)
  end)
  return results
end
