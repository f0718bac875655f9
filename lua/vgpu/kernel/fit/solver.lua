-- Drives a fit: the device sums the normal equations of a batch of models, and the engine takes each one's next step.
-- A model that finishes gives its place in the batch to one that has not begun.

local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local ffi = require "ffi"
local library = require("vgpu.names.registry").library
local screen = require "vgpu.core.screen"
local values = require "vgpu.core.values"

local C = engine.C

---@class vgpu.Search
---@field models integer
---@field slots integer
---@field starts (vgpu.Tensor|number)[] for each free parameter
---@field low number[]
---@field high number[]
---@field max_iterations integer
---@field tolerance number
---@field progress boolean
---@field device string
---@field points vgpu.Tensor|number how many of each model's have weight
---@field sums fun(models: vgpu.Tensor, trials: vgpu.Tensor): vgpu.Tensor

-- A pinned Ref is memory that the engine accounts for and that may be written.
local function writable(shape, dtype)
  local ref = library.ref(library.zeros(shape, dtype, "cpu"), true)
  return ref, ref:data()
end

local function upload(data, dtype, shape, device)
  return engine.make(C.vg_from_host, data, dtypes.get(dtype).id, #shape, ffi.new("int64_t[2]", shape), device)
end

---@param problem vgpu.Problem
---@param search vgpu.Search
---@return table<string, vgpu.Tensor> results values and errors, {models, free parameters}; costs, iterations, converged
return function(problem, search)
  local count, slots, dtype = #search.starts, search.slots, problem.dtype
  ---@type any
  local fit = ffi.new("vg_fit")
  local low, high = ffi.new("double[?]", count, search.low), ffi.new("double[?]", count, search.high)
  fit.models, fit.slots, fit.parameters = search.models, slots, count
  fit.max_iterations, fit.tolerance, fit.low, fit.high = search.max_iterations, search.tolerance, low, high
  fit.dtype, fit.scale_errors = dtypes.get(dtype).id, not problem.is_poisson
  local results, scratch = {}, { low, high }
  results.values, fit.values = writable({ search.models, count }, dtype)
  results.errors, fit.errors = writable({ search.models, count }, dtype)
  results.costs, fit.costs = writable({ search.models }, dtype)
  results.iterations, fit.iterations = writable({ search.models }, "int64")
  results.converged, fit.converged = writable({ search.models }, "bool")
  scratch.state, fit.state = writable({ slots, tonumber(C.vg_fit_state_bytes(count)) }, "uint8")
  scratch.trials, fit.trials = writable({ slots, count }, dtype)
  scratch.models, fit.trial_models = writable({ slots }, "int64")
  scratch.points, fit.points = writable({ search.models }, "int64")
  library.set(scratch.points, search.points)
  for k, start in ipairs(search.starts) do
    library.set(results.values, type(start) == "number" and start or library.astype(start, dtype), { {}, k })
  end
  screen.show_progress("fit", search.models, search.progress, function(report)
    C.vg_fit_advance(fit, nil)
    while fit.busy > 0 do
      local models = upload(fit.trial_models, "int64", { slots }, search.device)
      local trials = upload(fit.trials, dtype, { slots, count }, search.device)
      local sums, address = search.sums(models, trials), ffi.new("const void *[1]")
      local keeper = engine.make(C.vg_host_data, address, sums, false)
      C.vg_fit_advance(fit, address[0])
      for _, spent in ipairs { models, trials, sums, keeper } do
        C.vg_release(spent)
      end
      report(tonumber(fit.started) - fit.busy)
    end
  end)
  engine.keep(scratch)
  for _, name in ipairs { "values", "errors", "costs", "iterations", "converged" } do
    results[name] = values.computed(library.to(library.freeze(results[name]), search.device))
  end
  return results
end
