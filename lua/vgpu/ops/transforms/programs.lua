-- jit, programs as values, and running stateful functions as pure ones.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local lines = require "vgpu.trace.lines"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define = registry.definer("programs")

-- A program may be differentiated long after it was traced, so its custom rules are traced this much deeper.
local SPARE_ORDERS = 2
local MOST_RESULTS = tracing.MOST_VALUES
local EFFECTS = { { C.VG_READS, "read" }, { C.VG_WRITES, "write" }, { C.VG_ACCUMULATES, "accum" } }

local function position_set(positions, what)
  local set = {}
  for _, position in ipairs(arguments.integers(positions or {}, ("a %s position"):format(what))) do
    if position < 1 then errors.raise("argument positions start at 1, but %s has %d", what, position) end
    set[position] = true
  end
  return set
end

define(
  "jit(f, static?, donate?, fastmath?)",
  "f, traced once for each signature and compiled; static lists arguments to leave untraced, and donate those to free. "
    .. "fastmath (false) lets the last bits change for speed.",
  function(f, static, donate, fastmath)
    local is_static, is_donated = position_set(static, "static"), donate and position_set(donate, "donate")
    for position in pairs(is_donated or {}) do
      if is_static[position] then errors.raise("argument %d cannot be both static and donated", position) end
    end
    fastmath = arguments.flag(fastmath, "fastmath")
    return host.modules["vgpu.trace.jit"](lines.noted(arguments.callable(f, "f")), is_static, is_donated, fastmath)
  end
)

-- What users hold has only the documented fields. Behind each is the program, and the captures that fill its last
-- inputs when a call leaves them out.
---@type table<table, {program: vgpu.Program, defaults: any[]}>
local behind = setmetatable({}, { __mode = "k" })

local Program = { opaque = true }

function Program.__tostring(self)
  local text = ffi.new("const char *[1]")
  engine.check(C.vg_program_text(text, behind[self].program.handle))
  return ffi.string(text[0])
end

Program.__call = registry.transformed("program", function(self, ...)
  local program, defaults, args = behind[self].program, behind[self].defaults, {}
  trees.flatten_all(args, true, ...)
  if #args == program.inputs - #defaults then args = tracing.join(args, defaults) end
  if #args ~= program.inputs then errors.raise("takes %d argument(s), but got %d", program.inputs, #args) end
  if program.outputs > MOST_RESULTS then errors.raise("Lua cannot return more than %d results", MOST_RESULTS) end
  return unpack(tracing.call(program, args))
end)

local function publish(program, defaults)
  local public = setmetatable({ effects = {}, captured = {} }, Program)
  for input = 1, program.inputs do
    local effects = math.max(C.vg_program_effects(program.handle, input), 0)
    for _, effect in ipairs(EFFECTS) do
      if bit.band(effects, effect[1]) ~= 0 then table.insert(public.effects, { kind = effect[2], input = input }) end
    end
  end
  for i, captured in ipairs(defaults) do
    defaults[i] = engine.own(captured)
    if values.is_ref(captured) then table.insert(public.captured, engine.own(captured)) end
  end
  public.pure, behind[public] = #public.effects == 0, { program = program, defaults = defaults }
  return public
end

define("make_program(f, ...)", "The program that f traces to on example arguments. Nothing runs.", function(f, ...)
  local leaves = {}
  local structure = trees.flatten_all(leaves, false, ...)
  local program = tracing.trace(arguments.callable(f, "f"), structure, leaves, { order = tracing.order + SPARE_ORDERS })
  tracing.record(false, function() -- a call that is thrown away, for its refusal of aliased and frozen Refs
    tracing.call(program, leaves)
  end)
  return publish(program, tracing.add_captures(program, {}))
end)

local function discharge_flags(program, chosen)
  local flags = {}
  if type(chosen) == "table" and arguments.length(chosen) ~= program.inputs then
    errors.raise("needs one flag for each of the %d inputs, but got %d", program.inputs, #chosen)
  end
  for i = 1, program.inputs do
    local flag = chosen
    if type(chosen) == "table" then flag = chosen[i] end
    flags[i] = arguments.flag(flag, "should_discharge", true)
  end
  return flags
end

define(
  "discharge(program, should_discharge?)",
  "A program that takes values in place of Refs, and returns their final ones last.",
  function(public, chosen)
    local source = behind[public] or errors.expected("a program from vg.make_program", public)
    local flags, defaults = discharge_flags(source.program, chosen), {}
    local first_default = source.program.inputs - #source.defaults
    for i, captured in ipairs(source.defaults) do -- a captured Ref that is discharged must now be given, as a value
      defaults[#defaults + 1] = captured
      if values.is_ref(captured) and flags[first_default + i] then defaults = {} end
    end
    return publish(tracing.make_program(C.vg_discharge, source.program.handle, tracing.flags(flags, #flags)), defaults)
  end
)

local function run_state(f, run)
  arguments.callable(f, "f")
  return registry.transformed("run_state", function(...)
    local leaves = {}
    local structure = trees.flatten_all(leaves, true, ...)
    local program = tracing.record(false, function()
      local refs = {}
      for i, input in ipairs(tracing.inputs(leaves)) do
        refs[i] = library.ref(input)
      end
      local body = tracing.trace(function(...)
        f(...)
      end, structure, refs)
      tracing.call(body, tracing.join(refs))
      for i, ref in ipairs(refs) do
        refs[i] = library.freeze(ref)
      end
      return refs
    end)
    return trees.results(structure, tracing.call(assert(program), leaves, run))
  end)
end

define(
  "run_state(f)",
  "A pure function that gives f Refs holding its arguments, and returns their final values.",
  function(f)
    return run_state(f, C.vg_call)
  end
)

define("run_state_reference(f)", "The same as run_state, op by op and with no optimisation.", function(f)
  return run_state(f, C.vg_interpret)
end)

define(
  "debug_print(format, ...)",
  "Prints a line, with %s, %g or {} for each value, even from compiled code.",
  function(text, ...)
    host.modules["vgpu.trace.printing"].print(arguments.text(text, "the format"), ...)
  end
)

define("discard(...)", "Says that traced values are meant to go unused.", function(...)
  local leaves = {}
  trees.flatten_all(leaves, false, ...)
  for _, leaf in ipairs(leaves) do
    if values.describe(leaf).traced then values.computed(leaf) end
  end
end)
