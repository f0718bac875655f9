-- The kernels of a fit, which say what engine/routines/fit.h asks to know of each trial.
--
-- The first pass's kernel walks a model's points and adds up as it goes, so that neither the model's values nor its
-- Jacobian are stored. Its lanes are models, or chunks of one model's points. The second pass's writes every point.

local compile = require "vgpu.trace.jit"
local engine = require "vgpu.core.engine"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local operand = require("vgpu.core.values").operand
local records = require "vgpu.kernel.fit.records"
local scalars = require "vgpu.kernel.compiler.scalars"
local tracing = require "vgpu.trace.tracing"

local add, multiply, where = library.add, library.multiply, library.where

local SUMS_IN_A_KERNEL, MOST_KEPT = 64, 32

---Where one of the model's arguments, or the observations or weights, comes from.
---@class vgpu.Source
---@field role "free"|"scalar"|"model"|"point"|"model and point"|"constant"
---@field slot vgpu.Slot how the model takes it

---All that a pass's kernel depends on. The number of models is not among it.
---@class vgpu.Pass
---@field kernel vgpu.Kernel
---@field estimator vgpu.Estimator
---@field dtype string
---@field sources vgpu.Source[] the model's arguments, then the observations, then the weights if there are any
---@field points integer
---@field chunks integer
---@field offsets string an integer dtype that can address any of the tables
---@field is_second boolean
---@field in_records boolean as it is on a GPU

-- The model, and then its slope by each free parameter.
local function programs_of(pass)
  local slots = {}
  for i = 1, pass.kernel.arity do
    slots[i] = pass.sources[i].slot
  end
  local value = pass.kernel:compile(pass.dtype, slots)
  local programs = { value }
  for i, source in ipairs(pass.sources) do
    programs[#programs + 1] = source.role == "free" and kernel.partial(value, i) or nil
  end
  for k, program in ipairs(programs) do
    programs[k] = tracing.make_program(engine.C.vg_scalar_lenient, program.handle)
    engine.keep(program)
  end
  return programs
end

local function read_sources(pass, inputs, model, point)
  local offsets = { model = model, point = point, ["model and point"] = add(multiply(model, pass.points), point) }
  local values = {}
  for i, source in ipairs(pass.sources) do
    local offset = offsets[source.role]
    values[i] =
      library.astype(offset and engine.make(engine.C.vg_table_read, inputs[i], offset) or inputs[i], source.slot.dtype)
  end
  return values
end

-- The slopes, the residual, the value and the cost. `is_real` is false where a chunk runs past the last point.
local function point_row(pass, programs, active, values, is_real)
  local arity = pass.kernel.arity
  local function evaluate(program)
    return unpack(tracing.call(program, tracing.join({ active }, { unpack(values, 1, arity) })))
  end
  local value, has_strayed = evaluate(programs[1])
  value = library.astype(value, pass.dtype)
  local cost, residual, root = pass.estimator.judge(values[arity + 1], value, active)
  local weight, counts = values[arity + 2], is_real
  if weight then
    counts = is_real and library.logical_and(is_real, library.not_equal(weight, 0)) or library.not_equal(weight, 0)
    cost, root = cost and multiply(cost, weight), root and multiply(root, library.sqrt(weight)) or library.sqrt(weight)
  end
  local row = {}
  -- Beside a finite value, NaN comes of an overflow where the model is flat. Under fastmath the second pass sees to it.
  local may_keep_nan = pass.kernel.fastmath and not pass.is_second
  for k = 2, #programs do
    local slope = evaluate(programs[k])
    row[k - 1] = may_keep_nan and slope or where(library.isnan(slope), 0, slope)
  end
  row = tracing.join(row, { residual, value, where(has_strayed, -math.huge, cost or scalars.constant(0, pass.dtype)) })
  for k, x in ipairs(row) do
    x = root and k < #row and multiply(x, root) or x
    row[k] = counts and where(counts, x, 0) or x
  end
  return row
end

local function point_terms(row)
  local terms = {}
  for i = 1, #row - 2 do
    for k = 1, i do
      terms[#terms + 1] = multiply(row[i], row[k])
    end
  end
  return tracing.join(terms, { library.square(row[#row - 1]), row[#row] })
end

local function sum_terms(pass, programs, lane, first, last)
  local carries, turns = { lane.active, scalars.constant(0, pass.offsets) }, math.ceil(pass.points / pass.chunks)
  for k = first, last do
    carries[k - first + 3] = scalars.constant(0, pass.dtype)
  end
  local body = tracing.record(true, function()
    tracing.input(scalars.constant(0, "int64"))
    local carried = tracing.inputs(carries)
    local going, turn = carried[1], carried[2]
    local point, is_real = pass.chunks > 1 and add(multiply(turn, pass.chunks), lane.place) or turn, nil
    if pass.points % pass.chunks > 0 then
      point, is_real = library.minimum(point, pass.points - 1), library.less(point, pass.points)
    end
    local values = read_sources(pass, lane.inputs, lane.model, point)
    local terms = point_terms(point_row(pass, programs, going, values, is_real))
    carried[2] = add(turn, 1)
    carried[1] = library.logical_and(going, library.less(carried[2], turns))
    for k = first, last do
      carried[k - first + 3] = add(carried[k - first + 3], terms[k])
    end
    return carried
  end)
  ---@cast body -nil
  local bound = pass.in_records and operand(turns) or nil -- without one, the host waits for a GPU
  local results = tracing.make_all(#carries, engine.C.vg_loop, bound, tracing.pointers(carries), body.handle, false)
  engine.keep(body)
  return { unpack(results, 3) }
end

-- Runs f in each lane. It gets the sources' inputs, the model's number, and the lane's `place`: its chunk or its point.
local function map_lanes(pass, models, places, args, f)
  local slots, count = {}, #pass.sources
  for i, source in ipairs(pass.sources) do
    local is_table = source.role ~= "free" and source.role ~= "scalar"
    slots[i] = { dtype = args[i].dtype, shape = is_table and args[i].shape or nil }
  end
  slots[count + 1], slots[count + 2] = { dtype = models.dtype }, { dtype = pass.offsets }
  local program = kernel.trace_scalar(slots, function(_, inputs)
    local model = library.astype(inputs[count + 1], pass.offsets)
    local active = library.greater_equal(model, 0)
    return f { active = active, inputs = inputs, model = library.maximum(model, 0), place = inputs[count + 2] }
  end)
  return kernel.map(program, true, tracing.join(args, { models, places }))
end

local function evaluate(pass, models, trials, given)
  local programs, args, free = programs_of(pass), {}, 0
  for i, source in ipairs(pass.sources) do
    free = free + (source.role == "free" and 1 or 0)
    local trial = source.role == "free" and trials[{ free, {} }]
    args[i] = trial and (pass.is_second and library.reshape(trial, { -1, 1 }) or trial) or given[i - free]
  end
  if pass.is_second then
    local points = library.arange(0, pass.points, 1, pass.offsets, models.device)
    return map_lanes(pass, library.reshape(models, { -1, 1 }), points, args, function(lane)
      return point_row(pass, programs, lane.active, read_sources(pass, lane.inputs, lane.model, lane.place))
    end)
  end
  local chunks = scalars.constant(0, pass.offsets)
  if pass.chunks > 1 then
    chunks = library.remainder(library.arange(0, #models, 1, pass.offsets, models.device), pass.chunks)
  end
  local count, parts = (free + 1) * (free + 2) / 2 + 2, {}
  for first = 1, count, SUMS_IN_A_KERNEL do
    local last = math.min(first + SUMS_IN_A_KERNEL - 1, count)
    local sums = map_lanes(pass, models, chunks, args, function(lane)
      return sum_terms(pass, programs, lane, first, last)
    end)
    parts[#parts + 1] = library.reshape(sums, { #models, last - first + 1 })
  end
  return #parts == 1 and parts[1] or library.concatenate(parts, 2)
end

local function evaluate_records(pass, models, batch, given)
  local count = 0
  for _, source in ipairs(pass.sources) do
    count = count + (source.role == "free" and 1 or 0)
  end
  local finished, trials = records.trials(batch, count)
  models = where(finished, -1, models)
  if pass.chunks == 1 then
    return library.reshape(evaluate(pass, models, trials, given), { #batch, -1 })
  end
  local function for_each_lane(x)
    return library["repeat"](x, pass.chunks, -1)
  end
  local sums = evaluate(pass, for_each_lane(models), for_each_lane(trials), given)
  return library.sum(library.reshape(sums, { #batch, pass.chunks, -1 }), 2)
end

---The pass's jitted kernel. It is kept with the model, unless it has a user's loss, whose upvalues may change.
---It takes whose trial each lane has, from 0 or -1 for none; the trials; and the other sources, with tables flat.
---In records, it takes each record's model and the records, and gives one row of numbers for each.
---@param pass vgpu.Pass
---@return fun(models: vgpu.Tensor, trials: vgpu.Tensor, given: vgpu.Tensor[]): vgpu.Tensor
return function(pass)
  local made = pass.kernel
  local function jitted()
    return compile(function(models, trials, given)
      return (pass.in_records and evaluate_records or evaluate)(pass, models, trials, given)
    end, {}, nil, made.fastmath and not pass.is_second)
  end
  if not pass.estimator.name then
    return jitted()
  end
  local key = { pass.dtype, pass.estimator.name, pass.points, pass.chunks, pass.offsets, tostring(pass.is_second) }
  key[#key + 1] = tostring(pass.in_records)
  for _, source in ipairs(pass.sources) do
    key[#key + 1] = source.role .. source.slot.dtype .. table.concat(source.slot.shape or {}, ",")
  end
  local name = table.concat(key, " ")
  if not made.fits or made.fits.count == MOST_KEPT then
    made.fits = { count = 0 } --[[@as table]]
  end
  if not made.fits[name] then
    made.fits[name], made.fits.count = jitted(), made.fits.count + 1
  end
  return made.fits[name]
end
