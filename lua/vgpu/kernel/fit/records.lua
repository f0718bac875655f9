-- A pass of a fit on a GPU. Each model's state is a row of a tensor, its record (see engine/routines/fit_types.h). A
-- kernel evaluates the records' trials and a routine steps them, so the host only asks now and then how many are left.

local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local routine = require "vgpu.compose.routine"
local values = require "vgpu.core.values"

local C = engine.C

local STEPS_BETWEEN_READS = 8
local NUMBERS_IN_A_BATCH, MOST_LANES = 2 ^ 23, 2 ^ 17
-- When no more than this part of a batch is left, those models go on in a batch of their own.
local STRAGGLERS, FEWEST_APART = 1 / 8, 32
local MOST_ITERATIONS = 2 ^ 24 -- which a float32 can count

local records = {}

local function vector_at(which, count)
  return C.VG_FIT_VECTORS_AT + which * count
end

---@param batch vgpu.Tensor
---@param at integer from 0
---@param count? integer without it, one number of each record
---@return vgpu.Tensor
local function columns(batch, at, count)
  return batch[{ {}, count and { at + 1, at + count } or at + 1 }]
end

---@param batch vgpu.Tensor
---@param count integer of the parameters
---@return vgpu.Tensor finished
---@return vgpu.Tensor trials with a row for each parameter
function records.trials(batch, count)
  local trials = library.transpose(columns(batch, vector_at(C.VG_FIT_TRIAL, count), count))
  return library.not_equal(columns(batch, C.VG_FIT_FINISHED_AT), 0), trials
end

-- The given numbers of the records, by their places: each is one for all the models, or one for each.
local function list_given(problem, search, dtype, earlier)
  local function converted(x)
    x = type(x) == "number" and library.array(x, dtype, "cpu") or library.astype(x, dtype)
    return library.to(library.ravel(x), search.device)
  end
  local count = #problem.free
  local given = {
    [C.VG_FIT_WEIGHTED_AT] = converted(problem.weighted),
    [C.VG_FIT_TOLERANCE_AT] = converted(search.tolerance),
    [C.VG_FIT_ITERATIONS_AT] = earlier and converted(earlier.iterations),
  }
  for k, unknown in ipairs(problem.free) do
    local low, high = converted(unknown.low), converted(unknown.high)
    given[vector_at(C.VG_FIT_LOW, count) + k - 1], given[vector_at(C.VG_FIT_HIGH, count) + k - 1] = low, high
    local start = converted(problem.args[unknown.argument])
    if earlier then
      given[vector_at(C.VG_FIT_STARTS, count) + k - 1] = start
      start = library.where(library.greater(earlier.iterations, 0), converted(earlier.values[{ k, {} }]), start)
    end
    given[vector_at(C.VG_FIT_TRIAL, count) + k - 1] = library.clip(start, low, high)
  end
  return given
end

local function start_batch(given, first, shape, dtype, device)
  local batch = library.ref(library.zeros(shape, dtype, device))
  for at, x in pairs(given) do
    batch[{ {}, at + 1 }] = x.size > 1 and x[{ { first + 1, first + shape[1] } }] or x
  end
  return library.freeze(batch)
end

-- Steps a batch until all its models have finished, and returns its last records.
local function finish_batch(step, batch, models, report)
  local few, running = math.floor(#batch * STRAGGLERS / FEWEST_APART) * FEWEST_APART, #batch
  while running > few do
    for _ = 1, STEPS_BETWEEN_READS do
      batch = step(batch, models)
    end
    running = #batch - values.item(library.sum(columns(batch, C.VG_FIT_FINISHED_AT)))
    report(running)
  end
  if running == 0 then
    return batch
  end
  local rows = library.argsort(columns(batch, C.VG_FIT_FINISHED_AT))[{ { 1, few } }]
  local rest = finish_batch(step, library.take(batch, rows, 1), values.computed(library.take(models, rows)), report)
  return batch:at(rows):set(rest)
end

local function add_results(results, batch, problem, with_covariances)
  local count = #problem.free
  local found = {
    values = columns(batch, vector_at(C.VG_FIT_VALUES, count), count),
    errors = columns(batch, vector_at(C.VG_FIT_ERRORS, count), count),
    costs = columns(batch, C.VG_FIT_COST_AT),
    iterations = library.astype(columns(batch, C.VG_FIT_ITERATIONS_AT), "int64"),
    statuses = library.astype(columns(batch, C.VG_FIT_STATUS_AT), "int32"),
  }
  if with_covariances then
    local flat = columns(batch, vector_at(C.VG_FIT_COVARIANCES, count), count * count)
    found.covariances = library.reshape(flat, { #batch, count, count })
  end
  for name, x in pairs(found) do
    results[name] = results[name] or {}
    x = x.dtype == batch.dtype and library.astype(x, problem.dtype) or x
    table.insert(results[name], values.computed(library.copy(x))) -- a view would keep all of the batch
  end
end

local function list_settings(fit, problem, search)
  local iterations = math.min(search.max_iterations, MOST_ITERATIONS)
  local settings = { #problem.free, problem.points, fit.is_second_pass and 1 or 0, iterations }
  local gives_float32 = problem.dtype == "float32"
  for _, flag in ipairs { fit.is_least_squares, fit.has_floor, fit.scale_errors, fit.is_large_batch, gives_float32 } do
    settings[#settings + 1] = flag and 1 or 0
  end
  return settings
end

---@param fit any a vg_fit that describes the problem
---@param problem vgpu.Problem with at least one model
---@param search vgpu.Search
---@param evaluate fun(batch: vgpu.Tensor, models: vgpu.Tensor): vgpu.Tensor a row for each record's trial
---@param offsets string the dtype of the models' numbers
---@param report fun(finished: integer)
---@param earlier? table<string, vgpu.Tensor> the first pass's results, if this is the second
---@return table<string, vgpu.Tensor> results on the device, with the names and shapes that vg_fit has
function records.run_pass(fit, problem, search, evaluate, offsets, report, earlier)
  local total, count, dtype = problem.axes.models or 1, #problem.free, earlier and "float64" or problem.dtype
  local given, settings = list_given(problem, search, dtype, earlier), list_settings(fit, problem, search)
  local function step(batch, models) -- it uses the batch up
    local evaluated = evaluate(batch, models)
    local stepped = routine("fit", { batch, evaluated }, settings)
    C.vg_release(batch)
    C.vg_release(evaluated)
    return stepped
  end
  local width, results = vector_at(C.VG_FIT_COVARIANCES + count + 1, count), {}
  local results_at, in_rows = earlier and width or 0, earlier and problem.points * (count + 3) or 0
  local most = math.ceil(math.min(NUMBERS_IN_A_BATCH / (results_at + width + in_rows), MOST_LANES / fit.chunks))
  for first = 0, total - 1, most do
    local last = math.min(first + most, total)
    local batch = start_batch(given, first, { last - first, results_at + width }, dtype, search.device)
    local models = values.computed(library.arange(first, last, 1, offsets, search.device))
    batch = finish_batch(step, batch, models, function(running)
      report(last - running)
    end)
    add_results(results, columns(batch, results_at, width), problem, search.covariance)
  end
  for name, parts in pairs(results) do
    results[name] = library.concatenate(parts)
  end
  results.values, results.errors = library.transpose(results.values), library.transpose(results.errors)
  return results
end

return records
