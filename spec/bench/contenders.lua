-- Makes the contenders of a row. A contender has a `name`, the `result` that it computed, and `time(count)`, which
-- gives the seconds that so many calls take.

local clock = require "spec.bench.clock"
local ffi = require "ffi"
local per_op = require "spec.bench.per_op"
local python = require "spec.bench.python"
local support = require "spec.support"
local vg = require "vgpu"

local STARTUP = "spec/bench/startup/"

local contenders = {}

local function make_inputs(row)
  local inputs, low = {}, row.low or -2
  math.randomseed(1)
  for i, shape in ipairs(row.inputs or {}) do
    local count = shape[1] * (shape[2] or 1)
    local values = ffi.new("float[?]", count)
    for j = 0, count - 1 do values[j] = low + (2 - low) * math.random() end
    inputs[i] = vg.frombuffer(values, { dtype = "float32", shape = shape })
  end
  return inputs
end

-- Each contender gets a loop of its own, as in a user's program: LuaJIT would tune a shared one to the first row.
local LOOP = [[
local vg, compute, INPUTS = ...
return function(count)
  for _ = 2, count do vg.eval(compute(INPUTS)) end
  return vg.eval(compute(INPUTS))
end]]

-- Several results are compared as one vector.
local function joined(...)
  if select("#", ...) == 1 then return ... end
  return vg.concatenate(vg.tree_map(vg.ravel, { ... }))
end

local function in_this_process(name, compute, inputs)
  local names = {}
  for i = 1, #inputs do names[i] = "input" .. i end
  local loop = assert(loadstring((LOOP:gsub("INPUTS", table.concat(names, ", ")))))(vg, compute, unpack(inputs))
  local function time(count)
    loop(1)
    local started = clock.now()
    loop(count)
    return clock.now() - started
  end
  return { name = name, result = joined(loop(1)), time = time }
end

-- As in_this_process, for work that must not end up on the CPU.
local function on_gl(name, compute, inputs)
  local grown, contender = support.stats_delta(function() return in_this_process(name, compute, inputs) end)
  if grown.gpu_calls == 0 or grown.fallbacks > 0 then error(name .. " did not stay on GL", 0) end
  return contender
end

-- The command prints the seconds that it measured, then its result. The first run fills the caches.
local function in_new_processes(name, command)
  local function run()
    local seconds, result = support.succeeds(support.run(command)):match("^(%S+)%s+(%S+)")
    return tonumber(seconds), tonumber(result)
  end
  local function time(count)
    local total = 0
    for _ = 1, count do total = total + run() end
    return total
  end
  return { name = name, result = vg.array((select(2, run()))), time = time }
end

local function in_python(peer, row, inputs)
  local folder, paths = support.scratch(), {}
  for i, input in ipairs(inputs) do
    paths[i] = ("%s/%d.npy"):format(folder, i)
    vg.save(paths[i], input)
  end
  local result_path = folder .. "/result.npy"
  python.ask("prepare", peer, row.work, result_path, unpack(paths))
  local result = vg.eval(vg.load(result_path))
  support.run { "rm", "-r", folder }
  local function time(count) return tonumber(python.ask("measure", peer, count)) end
  return { name = peer, result = result, time = time }
end

local function upload(inputs)
  local uploaded = {}
  for i, input in ipairs(inputs) do uploaded[i] = vg.eval(input:to("gl")) end
  return uploaded
end

local MODES = {}

function MODES.plain(row, inputs) return in_this_process("vgpu", row.compute, inputs) end
function MODES.jit(row, inputs) return in_this_process("vgpu", vg.jit(row.compute), inputs) end
function MODES.gl(row, inputs) return on_gl("vgpu", row.compute, upload(inputs)) end
function MODES.round_trip(row, inputs)
  return on_gl("vgpu", function(x) return row.compute(x:to("gl")):to("cpu") end, inputs)
end
function MODES.startup(row) return in_new_processes("vgpu", { "luajit", STARTUP .. row.work .. ".lua" }) end
MODES.gpu = MODES.gl

-- Returns the contender, or nil and the reason if the peer is not installed.
local function make_peer(peer, row, inputs)
  if peer == "per-op" then return on_gl(peer, per_op(row.compute), inputs) end
  if peer == "tenth" then
    local contender = in_this_process(peer, vg.jit(row.compute), { inputs[1][{ { 1, #inputs[1] / 10 } }] })
    return { name = peer, time = contender.time } -- no result, as it solves another problem
  end
  local version, why_absent = python.ask("version", peer)
  if not version then return nil, why_absent end
  local script = STARTUP .. row.work .. "_" .. peer .. ".py"
  local contender = row.mode == "startup" and in_new_processes(peer, { python.interpreter, script, support.scratch() })
    or in_python(peer, row, inputs)
  contender.version = version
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

--- Returns a list of vgpu and then its peers, and a list of notes on the peers that are absent.
function contenders.make(row)
  local inputs = make_inputs(row)
  local list, notes = { MODES[row.mode](row, inputs) }, {}
  for _, peer in ipairs(row.peers) do
    local contender, why_absent = make_peer(peer, row, inputs)
    if contender then
      list[#list + 1] = contender
    else
      notes[#notes + 1] = ("without %s: %s"):format(peer, why_absent)
    end
  end
  return list, notes
end

return contenders
