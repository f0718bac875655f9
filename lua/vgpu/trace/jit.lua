-- vg.jit: traces a function once for each signature, and remembers the programs.
--
-- Signatures are paths in a tree of tables, one step for each thing about the arguments that a trace can depend on,
-- so finding a program builds no key.

local engine = require "vgpu.core.engine"
local host = require "vgpu.core.host"
local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local C, gauges, is_handle = engine.C, engine.gauges, values.is_handle

-- Past this many signatures, all are forgotten, so that memory stays bounded.
local MOST_SIGNATURES = 256
-- A signature that is called this often gets a shortcut.
local HOT_CALLS = 32

-- Steps that no argument can be mistaken for.
local NIL, STATIC, NUMBER, OPEN, CLOSE, ENTRY = {}, {}, {}, {}, {}, {}

local function step(place, key)
  local further = place[key]
  if not further then
    further = {}
    place[key] = further
  end
  return further
end

-- 0 and -0 are one table key, and NaN is none, so a static number goes by its exact digits.
local function descend(place, value, leaves, is_static, depth)
  local kind = type(value)
  if (kind == "cdata" or kind == "number") and not is_static then
    trees.add_leaf(leaves, value)
    return step(place, C.vg_type_key(values.operand(leaves[#leaves])))
  end
  if kind == "nil" then return step(place, NIL) end
  if kind == "number" then return step(step(place, NUMBER), ("%a"):format(value)) end
  if kind == "cdata" and not is_handle(value) then return step(step(place, NUMBER), tostring(value)) end
  if not trees.is_branch(value) then return step(step(place, STATIC), value) end
  place = step(step(place, OPEN), getmetatable(value) or NIL)
  for _, key in ipairs(trees.keys(value, depth)) do
    place = descend(step(place, key), value[key], leaves, is_static, depth + 1)
  end
  return step(place, CLOSE)
end

local function trace(f, static, ...)
  local args, leaves, structure = { ... }, {}, { keys = {}, children = {} }
  for i = 1, select("#", ...) do
    structure.keys[i] = i
    structure.children[i] = static[i] and { is_static = true, value = args[i] } or trees.flatten(args[i], leaves, false)
  end
  local custom_calls = tracing.custom_calls
  local program, results = tracing.trace(f, structure, leaves)
  local is_reusable = true
  for _, captured in ipairs(tracing.add_captures(program, {})) do
    is_reusable = is_reusable and not values.describe(captured).traced
  end
  local order = tracing.custom_calls ~= custom_calls and tracing.order or nil
  local is_flat = is_reusable and not order and trees.is_flat(structure) and trees.is_flat(results)
  local entry = { program = program, results = results, is_flat = is_flat, calls = 0 }
  entry.order, entry.forward = order, tracing.forward
  return entry, is_reusable
end

---What is known of one signature.
---@class vgpu.JitEntry
---@field program vgpu.Program
---@field results vgpu.Structure
---@field order? integer how deep its custom rules were traced, if it has any
---@field forward boolean whether it was traced for forward mode
---@field is_flat boolean whether its arguments and results are all leaves
---@field calls integer
---@field shortcut? function see vgpu.trace.shortcut, which sets the next two as well
---@field keys? number[]
---@field defaults? integer

---@class vgpu.Jitted
---@field f function
---@field static table<integer, boolean> the positions of the arguments that are not traced
---@field donated? table<integer, boolean> and of those whose handles a call frees
---@field fastmath? boolean
---@field signatures table
---@field count integer
---@field general function
---@field find function
---@field latest? vgpu.JitEntry

---@param jitted vgpu.Jitted
---@param leaves any[] gets the arguments' leaves
---@param given? boolean[] gets whether each of those is donated
---@param ... any
---@return vgpu.JitEntry
local function find(jitted, leaves, given, ...)
  local place = step(jitted.signatures, gauges.defaults)
  for i = 1, select("#", ...) do
    place = descend(place, (select(i, ...)), leaves, jitted.static[i], 1)
    while given and #given < #leaves do
      given[#given + 1] = jitted.donated[i] or false
    end
  end
  local entry = place[ENTRY]
  if entry and not entry.order then return entry end
  tracing.custom_calls = tracing.custom_calls + (entry and 1 or 0)
  if entry and entry.order >= tracing.order and (entry.forward or not tracing.forward) then return entry end
  jitted.count = jitted.count + 1
  if jitted.count >= MOST_SIGNATURES then
    jitted.signatures, jitted.count = {}, 0
  end
  local is_reusable
  entry, is_reusable = trace(jitted.f, jitted.static, ...)
  if jitted.fastmath then C.vg_allow_fastmath(entry.program.handle) end
  place[ENTRY] = is_reusable and entry or nil
  return entry
end

---@param given boolean[]
---@return function run for tracing.call
local function donating(given)
  local flags = tracing.flags(given, #given)
  return function(outs, program, ins, count)
    return (C.vg_call_donating(outs, program, ins, count, flags))
  end
end

---@param jitted vgpu.Jitted
---@param ... any
local function general(jitted, ...)
  local leaves, given = {}, jitted.donated and tracing.depth == 0 and {} or nil
  local entry = find(jitted, leaves, given, ...)
  entry.calls = entry.calls + 1
  if entry.calls == HOT_CALLS and entry.is_flat and not jitted.donated then
    host.modules["vgpu.trace.shortcut"](entry, leaves)
  end
  jitted.latest = entry.shortcut and entry or nil
  local results = tracing.call(entry.program, leaves, given and donating(given))
  return trees.results(entry.results, results)
end

local caller_of = host.unpinned(function(jitted)
  return function(...)
    return (jitted.latest and jitted.latest.shortcut or general)(jitted, ...)
  end
end)

---@param f function
---@param static table<integer, boolean>
---@param donated? table<integer, boolean>
---@param fastmath? boolean
---@return function
local function compile(f, static, donated, fastmath)
  local jitted = { f = f, static = static, donated = donated, fastmath = fastmath }
  jitted.signatures, jitted.count, jitted.general, jitted.find = {}, 0, general, find
  local public = registry.transformed("jit", caller_of(jitted))
  tracing.jitted[public] = jitted
  return public
end

return compile
