-- Makes the contenders of a row. A contender has a `name`, the `result` that it computed, and `time(count)`, which
-- gives the seconds that so many calls take. One that outlives its calls also has `busy()`, its process's processor
-- time so far, and `trim()`, which gives back unused memory and returns the process's name in /proc.

local clock = require "spec.bench.clock"
local ffi = require "ffi"
local per_op = require "spec.bench.per_op"
local python = require "spec.bench.python"
local support = require "spec.support"
local vg = require "vgpu"

ffi.cdef "int malloc_trim(size_t kept);"

local STARTUP = "spec/bench/startup/"

local contenders = {}

local function make_inputs(row, recipe)
  vg.random.seed(1)
  local inputs = {}
  if type(recipe) == "function" then
    inputs = { recipe() }
  else
    for i, shape in ipairs(recipe or {}) do
      inputs[i] = vg.random.uniform(shape, row.low or -2, 2, row.dtype or "float32")
    end
  end
  for i, input in ipairs(inputs) do inputs[i] = vg.eval(input:copy()) end
  return inputs
end

-- Each contender gets a loop of its own, as in a user's program: LuaJIT would tune a shared one to the first row.
local LOOP = [[
local vg, compute, INPUTS = ...
return function(count)
  for _ = 2, count do vg.eval(compute(INPUTS)) end
  return vg.eval(compute(INPUTS))
end]]

-- The same, with each result freed at once.
local SCOPED_LOOP = [[
local vg, compute, INPUTS = ...
local function once() vg.eval(compute(INPUTS)) end
return function(count)
  for _ = 2, count do vg.scope(once) end
  return vg.eval(compute(INPUTS))
end]]

-- Several results are compared as one vector.
local function joined(...)
  if select("#", ...) == 1 then return ... end
  return vg.concatenate(vg.tree_map(vg.ravel, { ... }))
end

local function trim()
  collectgarbage()
  collectgarbage()
  vg.clear()
  ffi.C.malloc_trim(0)
  return "self"
end

local function in_this_process(name, compute, inputs, source)
  local names = { "nothing" }
  for i = 1, #inputs do names[i] = "input" .. i end
  source = (source or LOOP):gsub("INPUTS", table.concat(names, ", "))
  local loop = assert(loadstring(source))(vg, compute, unpack(inputs))
  local function time(count)
    local started = clock.now()
    loop(count)
    return clock.now() - started
  end
  return { name = name, result = joined(loop(1)), time = time, busy = os.clock, trim = trim }
end

-- As in_this_process, for work that must not end up on the CPU.
local function on_gl(name, compute, inputs)
  local grown, contender = support.stats_delta(function() return in_this_process(name, compute, inputs) end)
  if grown.gpu_calls == 0 or grown.fallbacks > 0 then error(name .. " did not stay on GL", 0) end
  contender.trim = nil -- the device's memory is not the process's
  return contender
end

-- The command prints the seconds that it measured, then its result. The first run fills the caches, unless each is
-- to be cold.
local function in_new_processes(name, command, cold)
  local function run()
    local options = { env = { VGPU_CACHE_DIR = cold and support.scratch() or nil } }
    local seconds, result = support.succeeds(support.run(command, options)):match("^(%S+)%s+(%S+)")
    return tonumber(seconds), tonumber(result)
  end
  local function time(count)
    local total = 0
    for _ = 1, count do total = total + run() end
    return total
  end
  return { name = name, result = vg.array((select(2, run()))), time = time }
end

-- Returns a function that makes a Python peer for these inputs, and one that removes their files.
local function in_python(inputs)
  local folder, paths = support.scratch(), {}
  for i, input in ipairs(inputs) do
    paths[i] = ("%s/%d.npy"):format(folder, i)
    vg.save(paths[i], input)
  end
  local function make(peer, work)
    local result_path = ("%s/%s.npy"):format(folder, peer)
    python.ask("prepare", peer, work, result_path, unpack(paths))
    return {
      name = peer,
      result = vg.eval(vg.load(result_path)),
      time = function(count) return tonumber(python.ask("measure", peer, count)) end,
      busy = function() return tonumber(python.ask("clock")) end,
      trim = function() return python.ask("trim") end,
    }
  end
  return make, function() support.run { "rm", "-r", folder } end
end

local function upload(inputs)
  local uploaded = {}
  for i, input in ipairs(inputs) do uploaded[i] = vg.eval(input:to("gl")) end
  return uploaded
end

local MODES = {}

function MODES.plain(row, inputs) return in_this_process("vgpu", row.compute, inputs) end
function MODES.jit(row, inputs) return in_this_process("vgpu", vg.jit(row.compute), inputs) end
function MODES.scoped(row, inputs) return in_this_process("vgpu", vg.jit(row.compute), inputs, SCOPED_LOOP) end
function MODES.stateful(row, inputs) return in_this_process("vgpu", row.compute(unpack(inputs)), {}) end
function MODES.gl(row, inputs) return on_gl("vgpu", row.compute, upload(inputs)) end
function MODES.round_trip(row, inputs)
  return on_gl("vgpu", function(x) return row.compute(x:to("gl")):to("cpu") end, inputs)
end
function MODES.startup(row)
  return in_new_processes("vgpu", { "luajit", STARTUP .. row.work .. ".lua" }, row.mode == "cold")
end
MODES.gpu, MODES.cold = MODES.gl, MODES.startup

-- Returns the contender, or nil and the reason if the peer is not installed.
local function make_peer(peer, row, inputs, make_in_python)
  if peer == "per-op" then return on_gl(peer, per_op(row.compute), inputs) end
  local version, why_absent = python.ask("version", peer)
  if not version then return nil, why_absent end
  local script = STARTUP .. row.work .. "_" .. peer .. ".py"
  local contender = row.inputs and make_in_python(peer, row.work)
    or in_new_processes(peer, { python.interpreter, script, support.scratch() })
  contender.version = version
  return contender
end

-- A pass over as many bytes as the inputs, the result and any weights hold.
local function make_memory(row, inputs, field)
  local bytes = field.ours.result.nbytes + (field.footprint and field.footprint.weights or 0)
  for _, input in ipairs(inputs) do bytes = bytes + input.nbytes end
  local make, remove = in_python { vg.array(bytes, "float64") }
  local contender = make("memory", row.streams)
  remove()
  contender.bytes = bytes
  return contender
end

--- Why this machine cannot run the row, or nil if it can.
function contenders.obstacle(row, allow_software)
  if row.mode ~= "gl" and row.mode ~= "round_trip" and row.mode ~= "gpu" then return nil end
  for _, device in ipairs(vg.devices()) do
    if device.name ~= "cpu" and (device.hardware or allow_software or row.mode ~= "gpu") then return nil end
  end
  return row.mode == "gpu" and "no hardware GPU" or "no GL device"
end

--- Returns the field: `ours`, the `peers`, `notes` on those that are absent, the `memory` if the row streams, and its
--- `footprint` if it has one.
function contenders.make(row)
  local inputs = make_inputs(row, row.inputs)
  local field = { ours = MODES[row.mode](row, inputs), peers = {}, notes = {} }
  if row.tenth then
    local tenth = MODES[row.mode](row, make_inputs(row, row.tenth))
    tenth.name, tenth.result = "a tenth", nil -- it solves another problem
    field.peers = { tenth }
    return field
  end
  local make_in_python, remove_files = in_python(inputs)
  for _, peer in ipairs(row.peers) do
    local contender, why_absent = make_peer(peer, row, inputs, make_in_python)
    if contender then
      table.insert(field.peers, contender)
    else
      table.insert(field.notes, ("without %s: %s"):format(peer, why_absent))
    end
  end
  remove_files()
  field.footprint = row.footprint and row.footprint(unpack(inputs))
  field.memory = row.streams and python.ask("version", "memory") and make_memory(row, inputs, field)
  return field
end

return contenders
