-- vg.jit: traces a function once for each signature, and remembers the programs.
--
-- Signatures are paths in a tree of tables, one step for each thing about the arguments that a trace can depend on,
-- so finding a program builds no key.

local engine = require "vgpu.core.engine"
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
  return { program = program, results = results, order = order, is_flat = is_flat, calls = 0 }, is_reusable
end

---@param f function
---@param static table<integer, boolean> the positions of the arguments that are not traced
---@return function
local function compile(f, static)
  local signatures, count = {}, 0

  local function find(leaves, ...)
    local place = step(signatures, tonumber(gauges.defaults))
    for i = 1, select("#", ...) do
      place = descend(place, (select(i, ...)), leaves, static[i], 1)
    end
    local entry = place[ENTRY]
    if entry and not entry.order then return entry end
    tracing.custom_calls = tracing.custom_calls + (entry and 1 or 0)
    if entry and entry.order >= tracing.order then return entry end
    count = count + 1
    if count == MOST_SIGNATURES then
      signatures, count = {}, 0
    end
    local is_reusable
    entry, is_reusable = trace(f, static, ...)
    place[ENTRY] = is_reusable and entry or nil
    return entry
  end

  local first_try
  local function call(...)
    local leaves = {}
    local entry = find(leaves, ...)
    entry.calls = entry.calls + 1
    if entry.calls == HOT_CALLS and entry.is_flat then
      entry.shortcut = require "vgpu.trace.shortcut"(entry.program, leaves, call)
    end
    first_try = entry.shortcut or call
    return trees.results(entry.results, tracing.call(entry.program, leaves))
  end
  first_try = call

  return registry.transformed("jit", function(...)
    return first_try(...)
  end)
end

return compile
