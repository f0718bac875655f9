-- Runs a Lua function's bytecode on traced single values, which records it as a scalar program (see engine/ir/map.h).
--
-- Instructions are visited once, in order. A test on a traced value splits the state in two, each with its own path;
-- a jump leaves its state waiting at the target, and the states that meet there are merged. Calls are inlined.

local arguments = require "vgpu.core.arguments"
local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local builtins = require "vgpu.kernel.compiler.builtins"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local compile_loop = require "vgpu.kernel.compiler.loops"
local errors = require "vgpu.core.errors"
local make_counter = require "vgpu.kernel.compiler.counters"
local opcodes = require "vgpu.kernel.compiler.opcodes"
local pairs = require "vgpu.core.pairs"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local states = require "vgpu.kernel.compiler.states"

local NIL = scalars.NIL
local split, slots_between = states.split, states.slots_between
local MOST_STEPS, DEEPEST_CALLS = 200000, 50
-- Targets that are not instructions: the function's end, and the next turn of the innermost `for`.
local RETURN, NEXT_TURN = math.huge, -1

local interpreter = {}

---The kernels that users hold, which other kernels may call.
---@type table<any, {kernel: vgpu.Kernel, defaults: table<integer, {name: string, value: any}>}>
interpreter.kernels = setmetatable({}, { __mode = "k" })

---@class vgpu.Frame
---@field f function
---@field prototype vgpu.Prototype
---@field snapshot vgpu.Snapshot
---@field caller? vgpu.Frame
---@field depth integer
---@field notes table what earlier attempts found out: by instruction, a loop's forms or a call's own notes
---@field pc integer
---@field last_result? integer the slot of the last result of a call that gives all it has

---@class vgpu.Compilation
---@field dtype string
---@field fastmath boolean
---@field path vgpu.Path
---@field frame vgpu.Frame
---@field steps integer
---@field loop_depth integer
local Compilation = {}
Compilation.__index = Compilation

---@param format string
---@param ... any
---@return any never
function Compilation:refuse(format, ...)
  errors.raise("cannot compile %s %s", format:format(...), bytecode.place(self.frame.f, self.frame.pc))
end

---A value from outside the function.
---@param value any
---@param name? string
---@return vgpu.Scalar
function Compilation:admit(value, name)
  local x = scalars.static(value, name or (type(value) == "function" and "a function" or nil))
  if type(value) == "string" or type(value) == "cdata" then
    self:refuse("%s%s", scalars.describe(x), scalars.hint(x))
  end
  if type(value) == "function" and builtins.is_foreign(value) then
    self:refuse("a call of %s", name and "'" .. name .. "'" or "a C function")
  end
  return x
end

local inline

local function fill_defaults(cx, args, held)
  for i = 1, held.kernel.arity do
    local default = held.defaults[i]
    args[i] = args[i] or NIL
    if default and scalars.same(args[i], NIL) then
      local is_plain = type(default.value) == "number" or type(default.value) == "boolean"
      if not is_plain then cx:refuse("a call that leaves out '%s', which is not one number: pass it,", default.name) end
      args[i] = scalars.static(default.value)
    end
  end
end

local function call(cx, callee, args)
  local frame, held = cx.frame, scalars.is_static(callee, "table") and interpreter.kernels[callee.value]
  local kernel = held and held.kernel
  local f = kernel and kernel.f or scalars.is_static(callee, "function") and callee.value
  if not f then cx:refuse("a call of %s", scalars.describe(callee)) end
  if held then fill_defaults(cx, args, held) end
  ---@cast f function
  f = builtins.registered_body(f) or f
  local results = builtins.call(cx, scalars.static(f, callee.name), args)
  if results then return results end
  frame.notes[frame.pc] = frame.notes[frame.pc] or {}
  return inline(cx, f, kernel and kernel.snapshot or frame.snapshot, args, frame.notes[frame.pc])
end

---@alias vgpu.Jump fun(target: number, state: vgpu.State?)

---The instructions that decide where to go next. Each returns the state that goes on to the next one, if any does.
---@type table<string, fun(cx: vgpu.Compilation, i: vgpu.Instruction, state: vgpu.State, jump: vgpu.Jump): vgpu.State?>
local controls = {}

function controls.LOOP(_, _, state)
  return state
end

function controls.JMP(_, i, state, jump)
  jump(i.target, state)
end

local function test(cx, i, state, jump)
  local opposite, pc = opcodes.opposites[i.op], cx.frame.pc
  local taken, other = split(state, opcodes.tests[opposite or i.op](cx, i, state.slots))
  if opposite then
    taken, other = other, taken
  end
  if taken and (i.op == "ISTC" or i.op == "ISFC") then
    local x = state.slots[i.d] or NIL
    local truthy, falsy = scalars.sides(x)
    taken.slots[i.a] = (opposite and falsy) or (not opposite and truthy) or x
  end
  jump(cx.frame.prototype.code[pc + 1].target, taken)
  jump(pc + 2, other)
end

for _, names in ipairs { opcodes.tests, opcodes.opposites } do
  for name in pairs(names) do
    controls[name] = test
  end
end

local function leave_with(results, state, jump)
  jump(RETURN, { path = state.path, slots = results, top = #results })
end

for name, passes_on in pairs { RET = false, RET0 = false, RET1 = false, RETM = true } do
  controls[name] = function(cx, i, state, jump)
    leave_with(slots_between(state, i.a, passes_on and cx.frame.last_result or i.a + i.d - 2), state, jump)
  end
end

for name, passes_on in pairs { CALLT = false, CALLMT = true } do
  controls[name] = function(cx, i, state, jump)
    local args =
      slots_between(state, i.first_argument, passes_on and cx.frame.last_result or i.first_argument + i.d - 2)
    leave_with(call(cx, state.slots[i.a] or NIL, args), state, jump)
  end
end

for name, passes_on in pairs { CALL = false, CALLM = true } do
  controls[name] = function(cx, i, state)
    local args =
      slots_between(state, i.first_argument, passes_on and cx.frame.last_result or i.first_argument + i.c - 2)
    local results = call(cx, state.slots[i.a] or NIL, args)
    cx.frame.last_result = i.a + (i.b == 0 and #results or i.b - 1) - 1
    for slot = i.a, cx.frame.last_result do
      state.slots[slot] = results[slot - i.a + 1]
    end
    return state
  end
end

local run

local function run_loop(cx, first, last, entry, jump, counter, variable)
  local notes, key = cx.frame.notes, counter and first - 0.5 or -first
  notes[key] = notes[key] or {}
  local function run_turn(state, goes_on)
    local leaving, again = run(cx, first, last, state, goes_on), counter and NEXT_TURN or first
    local going_round = leaving[again]
    leaving[again] = nil
    return going_round, leaving
  end
  compile_loop(cx, { forms = notes[key], counter = counter, variable = variable, run = run_turn }, entry, jump)
end

function controls.FORI(cx, i, state, jump)
  local counter = make_counter(cx, unpack(slots_between(state, i.a, i.a + 2)))
  local entering, skipping = split(state, counter.enters)
  jump(i.target, skipping)
  if entering then states.forget_all_but(entering, cx.frame.prototype.live[cx.frame.pc + 1]) end
  if entering then run_loop(cx, cx.frame.pc + 1, i.target - 1, entering, jump, counter, i.a + 3) end
end

local function step(cx, i, state, jump, goes_on)
  cx.steps = cx.steps + 1
  if cx.steps > MOST_STEPS then
    cx:refuse("a function this long (the limit is %d steps, calls included)", MOST_STEPS)
  end
  if controls[i.op] then return controls[i.op](cx, i, state, jump) end
  if i.op == "FORL" then
    local again, done = split(state, goes_on)
    jump(NEXT_TURN, again)
    return done
  end
  if not opcodes.values[i.op] then cx:refuse("%s", opcodes.constructs[i.op] or ("the instruction " .. i.op)) end
  state.slots[i.a] = opcodes.values[i.op](cx, i, state.slots)
  return state
end

---Runs the instructions from `first` to `last`.
---@param cx vgpu.Compilation
---@param first integer
---@param last integer
---@param entry vgpu.State
---@param goes_on? vgpu.Scalar for the body of a `for`, whether there is another turn
---@param is_whole? boolean whether they are a whole function
---@return table<number, vgpu.State> leaving the states that go elsewhere, or back to the start
function run(cx, first, last, entry, goes_on, is_whole)
  local frame, waiting = cx.frame, { [first] = { entry } }
  local function jump(target, state)
    if not state then return end
    local live = frame.prototype.live[target == NEXT_TURN and first or target]
    if live and (target ~= frame.pc + 1 or waiting[target] or frame.prototype.loop_ends[target]) then
      states.forget_all_but(state, live)
    end
    waiting[target] = waiting[target] or {}
    table.insert(waiting[target], state)
  end
  for pc = first, last do
    local state = waiting[pc] and states.merge(waiting[pc], cx.dtype)
    local loop_end = (pc > first or goes_on or is_whole) and frame.prototype.loop_ends[pc]
    waiting[pc], frame.pc = nil, pc
    for inner = pc + 1, loop_end or 0 do
      if waiting[inner] then cx:refuse("a goto into a loop") end
    end
    if state then
      cx.path = state.path
      if loop_end then run_loop(cx, pc, loop_end, state, jump) end
      if not loop_end then jump(pc + 1, step(cx, frame.prototype.code[pc], state, jump, goes_on)) end
    end
  end
  local leaving = {}
  for _, target in ipairs(arguments.sorted_keys(waiting)) do
    leaving[target] = states.merge(waiting[target], cx.dtype)
  end
  return leaving
end

function inline(cx, f, snapshot, args, notes)
  local caller, path, prototype = cx.frame, cx.path, bytecode.read(f)
  local outer = caller
  while outer do
    if outer.f == f then cx:refuse("recursion") end
    outer = outer.caller
  end
  if caller and caller.depth == DEEPEST_CALLS then
    cx:refuse("calls that are nested more than %d deep", DEEPEST_CALLS)
  end
  local depth = caller and caller.depth + 1 or 1
  notes[f] = notes[f] or {}
  cx.frame =
    { f = f, prototype = prototype, snapshot = snapshot, caller = caller, depth = depth, notes = notes[f], pc = 1 }
  local entry = { path = path, slots = {}, top = prototype.slots - 1 }
  for i = 1, prototype.parameters do
    entry.slots[i - 1] = args[i]
  end
  local returning = run(cx, 1, #prototype.code, entry, nil, true)[RETURN]
  cx.frame, cx.path = caller or cx.frame, path
  return slots_between(returning, 1, returning.top)
end

---Inside a trace: calls a kernel's function, and gives its results as nodes.
---@param kernel vgpu.Kernel
---@param dtype string the float dtype to compute in
---@param active vgpu.Tensor
---@param args vgpu.Scalar[]
---@return vgpu.Tensor[]
function interpreter.call(kernel, dtype, active, args)
  local cx = setmetatable({ dtype = dtype, path = paths.root(active), steps = 0, loop_depth = 0 }, Compilation)
  cx.fastmath = kernel.fastmath
  local results, nodes = inline(cx, kernel.f, kernel.snapshot, args, {}), {}
  for i = 1, math.max(#results, 1) do
    local x = results[i] or NIL
    local is_boolean = scalars.is_boolean(x) or (x.kind == "maybe" and scalars.is_boolean(x.value))
    x = is_boolean and arithmetic.truth(cx, x) or arithmetic.number(cx, x, "a function that returns")
    nodes[i] = scalars.node_as(x, is_boolean and "bool" or dtype)
  end
  return nodes
end

return interpreter
