-- The kernel of a fit. For each model it walks the points and adds up the cost, J'Wr and J'WJ, so that neither the
-- model's values nor its Jacobian are ever stored. Lanes are models, or chunks of one model's points.

local engine = require "vgpu.core.engine"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local scalars = require "vgpu.kernel.compiler.scalars"
local tracing = require "vgpu.trace.tracing"

local add, multiply, subtract, where = library.add, library.multiply, library.subtract, library.where

local SUMS_IN_A_KERNEL = 64
-- A smaller Poisson mean counts as this, or its reciprocal would overflow the sums.
local TINY = { float32 = 2 ^ -60, float64 = 2 ^ -500 }

---Where one of the model's arguments, or the observations or weights, comes from.
---@class vgpu.Source
---@field role "free"|"scalar"|"model"|"point"|"model and point"|"constant"
---@field slot vgpu.Slot how the model takes it

---@class vgpu.Problem
---@field kernel vgpu.Kernel
---@field dtype string
---@field sources vgpu.Source[] the model's arguments, then the observations, then the weights if there are any
---@field is_poisson boolean
---@field points integer
---@field chunks integer
---@field offsets string an integer dtype that can address any of the tables

-- The point's part of the cost, its residual, and its weight or nil.
local function judge(problem, value, observed, weight)
  local residual = subtract(observed, value)
  if not problem.is_poisson then return library.square(residual), residual, weight end
  local mean = library.maximum(value, TINY[problem.dtype])
  local surprise = where(library.equal(observed, 0), 0, multiply(observed, library.log(library.divide(observed, mean))))
  local is_possible = library.logical_and(library.greater_equal(value, 0), library.greater_equal(observed, 0))
  local deviance = where(is_possible, multiply(subtract(surprise, residual), 2), 0 / 0)
  local information = library.divide(1, mean)
  return deviance, residual, weight and multiply(information, weight) or information
end

local function point_terms(problem, programs, active, values, is_real)
  local arity = problem.kernel.arity
  local function evaluate(program)
    return tracing.call(program, tracing.join({ active }, { unpack(values, 1, arity) }))[1]
  end
  local given_weight = values[arity + 2]
  if is_real then given_weight = where(is_real, given_weight or scalars.constant(1, problem.dtype), 0) end
  local function unless_unweighted(x)
    return given_weight and where(library.equal(given_weight, 0), 0, x) or x
  end
  local cost, residual, weight = judge(problem, evaluate(programs.value), values[arity + 1], given_weight)
  local terms, slopes, weighted = { unless_unweighted(given_weight and multiply(cost, given_weight) or cost) }, {}, {}
  for i, partial in ipairs(programs.partials) do
    local slope = evaluate(partial) -- beside a finite value, NaN comes of an overflow where the model is flat
    slopes[i] = unless_unweighted(where(library.isnan(slope), 0, slope))
    weighted[i] = weight and multiply(slopes[i], unless_unweighted(weight)) or slopes[i]
    terms[#terms + 1] = multiply(weighted[i], unless_unweighted(residual))
  end
  for i = 1, #slopes do
    for k = 1, i do
      terms[#terms + 1] = multiply(weighted[i], slopes[k])
    end
  end
  return terms
end

local function read_sources(problem, inputs, model, point)
  local offsets = { model = model, point = point, ["model and point"] = add(multiply(model, problem.points), point) }
  local values = {}
  for i, source in ipairs(problem.sources) do
    local offset = offsets[source.role]
    values[i] =
      library.astype(offset and engine.make(engine.C.vg_table_read, inputs[i], offset) or inputs[i], source.slot.dtype)
  end
  return values
end

-- The inputs are those of the sources, then the model's number and the chunk's.
local function sum_terms(problem, programs, active, inputs, first, last)
  local model, chunk = inputs[#problem.sources + 1], inputs[#problem.sources + 2]
  local carries = { active, scalars.constant(0, problem.offsets) }
  for k = first, last do
    carries[k - first + 3] = scalars.constant(0, problem.dtype)
  end
  local body = tracing.record(true, function()
    tracing.input(scalars.constant(0, "int64"))
    local carried = tracing.inputs(carries)
    local going, turn = carried[1], carried[2]
    local point, is_real = problem.chunks > 1 and add(multiply(turn, problem.chunks), chunk) or turn, nil
    if problem.points % problem.chunks > 0 then
      point, is_real = library.minimum(point, problem.points - 1), library.less(point, problem.points)
    end
    local terms = point_terms(problem, programs, going, read_sources(problem, inputs, model, point), is_real)
    carried[2] = add(turn, 1)
    carried[1] = library.logical_and(going, library.less(carried[2], math.ceil(problem.points / problem.chunks)))
    for k = first, last do
      carried[k - first + 3] = add(carried[k - first + 3], terms[k])
    end
    return carried
  end)
  ---@cast body -nil
  local results = tracing.make_all(#carries, engine.C.vg_loop, nil, tracing.pointers(carries), body.handle, false)
  engine.keep(body)
  return { unpack(results, 3) }
end

---Inside a trace: gives a row of sums for each trial, as vg_fit_advance takes them.
---@param problem vgpu.Problem
---@param models vgpu.Tensor whose trial each row is, from 0; -1 for none
---@param trials vgpu.Tensor {slots, free parameters}
---@param given vgpu.Tensor[] the values of the sources that are not free, with tables flat
---@return vgpu.Tensor
return function(problem, models, trials, given)
  local model_slots, slots, args, free = {}, {}, {}, {}
  for i, source in ipairs(problem.sources) do
    model_slots[i] = i <= problem.kernel.arity and source.slot or nil
    if source.role == "free" then free[#free + 1] = i end
    args[i] = source.role == "free" and trials[{ {}, { #free } }] or given[i - #free]
    slots[i] =
      { dtype = args[i].dtype, shape = source.role ~= "free" and source.role ~= "scalar" and args[i].shape or nil }
  end
  local programs = { value = problem.kernel:compile(problem.dtype, model_slots)[1], partials = {} }
  for k, argument in ipairs(free) do
    programs.partials[k] = kernel.partial(programs.value, argument)
  end
  models = library.astype(library.reshape(models, { -1, 1 }), problem.offsets)
  local chunks = library.astype(library.arange(0, problem.chunks, 1, "int32", models.device), problem.offsets)
  args = tracing.join(args, { library.maximum(models, 0), chunks })
  slots = tracing.join(slots, { { dtype = problem.offsets }, { dtype = problem.offsets } })
  local count, parts = 1 + #free + #free * (#free + 1) / 2, {}
  for first = 1, count, SUMS_IN_A_KERNEL do
    local last = math.min(first + SUMS_IN_A_KERNEL - 1, count)
    local program = kernel.trace_scalar(slots, function(active, inputs)
      return sum_terms(problem, programs, active, inputs, first, last)
    end)
    local sums = kernel.map(program, library.greater_equal(models, 0), args)
    parts[#parts + 1] = library.sum(library.reshape(sums, { #trials, problem.chunks, last - first + 1 }), 2)
  end
  return #parts == 1 and parts[1] or library.concatenate(parts, 2)
end
