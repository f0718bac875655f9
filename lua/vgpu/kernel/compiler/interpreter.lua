-- Runs a Lua function's bytecode on traced single values, which records it as a scalar program (see engine/ir/map.h).
--
-- Instructions are visited once, in order. A test on a traced value splits the state in two, each with its own path;
-- a jump leaves its state waiting at the target, and the states that meet there are merged. Calls are inlined.

local arguments = require "vgpu.core.arguments"
local arrays = require "vgpu.kernel.compiler.arrays"
local basics = require "vgpu.kernel.compiler.basics"
local builtins = require "vgpu.kernel.compiler.builtins"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local closures = require "vgpu.kernel.compiler.closures"
local compile_loop = require "vgpu.kernel.compiler.loops"
local make_counter = require "vgpu.kernel.compiler.counters"
local opcodes = require "vgpu.kernel.compiler.opcodes"
local pairs = require "vgpu.core.pairs"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local states = require "vgpu.kernel.compiler.states"
local unroll = require "vgpu.kernel.compiler.unrolling"

local NIL = scalars.NIL
local split, slots_between = states.split, states.slots_between
local MOST_STEPS, DEEPEST_CALLS = 200000, 50
-- Targets that are not instructions: the function's end, and the next turn of the innermost `for`.
local RETURN, NEXT_TURN = math.huge, -1

local interpreter = {}

---The kernels that users hold, which other kernels may call.
---@type table<any, {kernel: vgpu.Kernel, defaults: table<integer, {name: string, value: any, mark: any}>}>
interpreter.kernels = setmetatable({}, { __mode = "k" })

---@class vgpu.Frame
---@field closure vgpu.Closure
---@field prototype vgpu.Prototype
---@field caller? vgpu.Frame
---@field depth integer
---@field notes table see Compilation:notes
---@field pc integer
---@field extra vgpu.Scalar[] its `...`

local inline

local function fill_defaults(cx, args, held)
  for i = 1, held.kernel.arity do
    local default = held.defaults[i]
    args[i] = args[i] or NIL
    if default and scalars.same(args[i], NIL) then
      local is_constant = i >= held.kernel.first_constant
      local is_plain = type(default.value) == "number" or type(default.value) == "boolean"
      if rawequal(default.value, nil) or not (is_plain or is_constant) then
        cx:refuse("a call that leaves out '%s', which is not one number: pass it,", default.name)
      end
      args[i] = default.mark and arrays.admit(cx, default.value, default.name, default.mark)
        or cx:admit(default.value, default.name)
    end
  end
end

local function closure_of(f, snapshot)
  return { prototype = bytecode.read(f), origin = f, snapshot = snapshot }
end

---@param cx vgpu.Compilation
---@param callee vgpu.Scalar
---@param args vgpu.Scalar[]
---@return vgpu.Scalar[]
function interpreter.call(cx, callee, args)
  if callee.sample then -- on trial, an argument may be a function too
    return { arrays.unknown(callee.node), arrays.unknown(callee.node), arrays.unknown(callee.node) }
  end
  local closure, outer = callee.closure, callee.kind == "table" and not callee.node and callee.objects[1].outer
  local held = outer and interpreter.kernels[outer]
  local method = not held and cx:metamethod(callee, "__call")
  if method and method.kind == "static" then return interpreter.call(cx, method, { callee, unpack(args) }) end
  if held then
    fill_defaults(cx, args, held)
    closure = closure_of(held.kernel.f, held.kernel.snapshot)
  elseif not closure then
    if not scalars.is_static(callee, "function") then cx:refuse("a call of %s", scalars.describe(callee)) end
    local f = builtins.plain_body(callee.value) or callee.value
    local results = builtins.call(cx, scalars.static(f, callee.name or "a function"), args)
    if results then return results end
    closure = closure_of(f, cx.frame.closure.snapshot)
  end
  local state = cx.state
  closures.save(cx, state)
  local others = cx.path ~= state.path and states.fork(state, state.path) -- __index may run for only some points
  local results = inline(cx, closure, args, cx:notes("call"))
  if others then
    state.cells = states.merge_cells(paths.condition(cx.path, state.path), state.cells, others.cells, cx.dtype)
  end
  closures.restore(state)
  return results
end

local call = interpreter.call

---@alias vgpu.Jump fun(target: number, state: vgpu.State?)

---The instructions that decide where to go next. Each returns the state that goes on to the next one, if any does.
---@type table<string, fun(cx: vgpu.Compilation, i: vgpu.Instruction, state: vgpu.State, jump: vgpu.Jump): vgpu.State?>
local controls = {}

function controls.LOOP(_, _, state)
  return state
end

function controls.JMP(cx, i, state, jump)
  if i.closes then closures.save(cx, state, i.a) end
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
  jump(RETURN, { path = state.path, slots = results, top = #results, cells = state.cells })
end

for name, passes_on in pairs { RET = false, RET0 = false, RET1 = false, RETM = true } do
  controls[name] = function(_, i, state, jump)
    leave_with(slots_between(state, i.a, passes_on and state.last_result or i.a + i.d - 2), state, jump)
  end
end

for name, passes_on in pairs { CALLT = false, CALLMT = true } do
  controls[name] = function(cx, i, state, jump)
    local args =
      slots_between(state, i.first_argument, passes_on and state.last_result or i.first_argument + i.d - 2)
    leave_with(call(cx, state.slots[i.a] or NIL, args), state, jump)
  end
end

local function take_results(i, state, results)
  state.last_result = i.a + (i.b == 0 and #results or i.b - 1) - 1
  state.top = math.max(state.top, state.last_result)
  for slot = i.a, state.last_result do
    state.slots[slot] = results[slot - i.a + 1]
  end
  return state
end

for name, passes_on in pairs { CALL = false, CALLM = true } do
  controls[name] = function(cx, i, state)
    local args = slots_between(state, i.first_argument, passes_on and state.last_result or i.first_argument + i.c - 2)
    return take_results(i, state, call(cx, state.slots[i.a] or NIL, args))
  end
end

function controls.VARG(cx, i, state)
  return take_results(i, state, cx.frame.extra)
end

local run

-- `bind` sets the variables of a `for`.
local function turn_runner(cx, first, last, bind, counter)
  local frame = cx.frame
  return function(state, counted, goes_on)
    cx.state, cx.path, frame.pc = state, state.path, first - 1
    if bind then bind(state, counted) end
    local function end_turn()
      if counter.check_turn then counter.check_turn(counted, goes_on) end
      return goes_on
    end
    local leaving, again = run(cx, first, last, state, bind and end_turn), bind and NEXT_TURN or first
    local going_round = leaving[again]
    leaving[again] = nil
    return going_round, leaving
  end
end

-- Whether the body of the `for` at `pc` may jump to just where its last turn goes.
local function has_break(code, pc)
  for inner = pc + 1, code[pc].target - 1 do
    if code[inner].op == "JMP" and code[inner].target == code[pc].target then return true end
  end
  return false
end

local function run_for(cx, i, state, jump, counter, variables, must_unroll)
  local pc, entering, skipping = cx.frame.pc, split(state, counter.enters)
  jump(i.target, skipping)
  if not entering then return end
  states.forget_all_but(entering, cx.frame.prototype.live[pc + 1])
  local loop = { notes = cx:notes("for"), counter = counter, variable = i.a + 3, last_exit = i.target }
  loop.may_end_together = counter.is_fixed and not has_break(cx.frame.prototype.code, pc)
  loop.run = turn_runner(cx, pc + 1, i.target - 1, function(turn, counted)
    table.move(variables(counted), 1, i.variables, loop.variable, turn.slots)
  end, counter)
  if not unroll(cx, loop, entering, jump, must_unroll) then compile_loop(cx, loop, entering, jump) end
end

function controls.FORI(cx, i, state, jump)
  run_for(cx, i, state, jump, make_counter(cx, unpack(slots_between(state, i.a, i.a + 2))), function(counted)
    return { counted }
  end)
end

function controls.FORIN(cx, i, state, jump)
  run_for(cx, i, state, jump, basics.iterate(cx, unpack(slots_between(state, i.a, i.a + 1))))
end

local function step(cx, i, state, jump, end_turn)
  cx.steps, cx.work = cx.steps + 1, cx.work + 1
  if cx.steps > MOST_STEPS then
    cx:refuse("a function this long (the limit is %d steps, calls included)", MOST_STEPS)
  end
  if controls[i.op] then return controls[i.op](cx, i, state, jump) end
  if i.op == "FORL" then
    local again, done = split(state, end_turn())
    jump(NEXT_TURN, again)
    return done
  end
  if opcodes.effects[i.op] then
    opcodes.effects[i.op](cx, i, state.slots)
  elseif opcodes.values[i.op] then
    state.slots[i.a] = opcodes.values[i.op](cx, i, state.slots)
  else
    cx:refuse("%s", opcodes.constructs[i.op] or ("the instruction " .. i.op))
  end
  return state
end

---Runs the instructions from `first` to `last`.
---@param cx vgpu.Compilation
---@param first integer
---@param last integer
---@param entry vgpu.State
---@param end_turn? fun(): vgpu.Scalar for the body of a `for`: gives whether there is another turn
---@param is_whole? boolean whether they are a whole function
---@return table<number, vgpu.State> leaving the states that go elsewhere, or back to the start
function run(cx, first, last, entry, end_turn, is_whole)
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
    local loop_end = (pc > first or end_turn or is_whole) and frame.prototype.loop_ends[pc]
    waiting[pc], frame.pc = nil, pc
    for inner = pc + 1, loop_end or 0 do
      if waiting[inner] then cx:refuse("a goto into a loop") end
    end
    if state then
      cx.state, cx.path = state, state.path
      if loop_end then
        compile_loop(cx, { notes = cx:notes("loop"), run = turn_runner(cx, pc, loop_end) }, state, jump)
      end
      if not loop_end then jump(pc + 1, step(cx, frame.prototype.code[pc], state, jump, end_turn)) end
    end
  end
  local leaving = {}
  for _, target in ipairs(arguments.sorted_keys(waiting)) do
    leaving[target] = states.merge(waiting[target], cx.dtype)
  end
  return leaving
end

function inline(cx, closure, args, notes)
  local caller, state, path, prototype = cx.frame, cx.state, cx.path, closure.prototype
  local outer = caller
  while outer do
    local is_same = outer.closure == closure or (outer.prototype == prototype and not closure.upvalues)
    if is_same then cx:refuse("recursion") end
    outer = outer.caller
  end
  if caller and caller.depth == DEEPEST_CALLS then
    cx:refuse("calls that are nested more than %d deep", DEEPEST_CALLS)
  end
  notes[prototype] = notes[prototype] or {}
  cx.frame = { closure = closure, prototype = prototype, caller = caller, notes = notes[prototype], pc = 1 }
  cx.frame.depth, cx.frame.extra = caller and caller.depth + 1 or 1, { unpack(args, prototype.parameters + 1) }
  local entry = { path = path, slots = {}, top = prototype.slots - 1, cells = state.cells }
  for i = 1, prototype.parameters do
    entry.slots[i - 1] = args[i]
  end
  local returning = run(cx, 1, #prototype.code, entry, nil, true)[RETURN]
  cx.frame, cx.state, cx.path, state.cells = caller or cx.frame, state, path, returning.cells
  return slots_between(returning, 1, returning.top)
end

---Runs the kernel's own function.
---@param cx vgpu.Compilation
---@param args vgpu.Scalar[]
---@return vgpu.Scalar[]
function interpreter.start(cx, args)
  return inline(cx, closure_of(cx.kernel.f, cx.kernel.snapshot), args, {})
end

return interpreter
