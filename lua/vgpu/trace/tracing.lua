-- Records Lua functions as programs, and calls programs.

local ffi = require "ffi"
local collector = require "vgpu.core.collector"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local lines = require "vgpu.trace.lines"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local C, Value, adopt, operand = engine.C, engine.Value, engine.adopt, values.operand
---@type any
local Pointers = ffi.typeof("vg_value *[?]")

local tracing = {}

---The most arguments or results that are passed in a row, which is a little under what LuaJIT can unpack.
tracing.MOST_VALUES = 7000
---How many traces are open.
tracing.depth = 0
---How many times over what is being traced may yet be differentiated: custom rules are traced that deep.
tracing.order = 0
---Whether forward mode is among those derivatives.
tracing.forward = false
---Goes up whenever a custom rule is traced, or anything else that makes the program depend on those two.
tracing.custom_calls = 0
---What is behind each jitted function, which keeps that alive itself.
---@type table<function, vgpu.Jitted>
tracing.jitted = setmetatable({}, { __mode = "kv" })

---@class vgpu.Program
---@field handle ffi.cdata*
---@field inputs integer the captures included
---@field captures integer
---@field outputs integer
---@field is_repeatable boolean whether a call that fails has changed nothing
---@field appetite number roughly how many bytes a call allocates
---@field argument_pointers any
---@field result_pointers any

---Takes over a program from the engine.
---@param address ffi.cdata*
---@return vgpu.Program
function tracing.adopt(address)
  ---@type any
  local info = ffi.new("vg_program_info")
  C.vg_describe_program(info, address)
  return {
    handle = ffi.gc(address, C.vg_program_release),
    inputs = info.inputs,
    captures = info.captures,
    outputs = info.outputs,
    is_repeatable = info.repeatable,
    appetite = info.appetite,
    argument_pointers = Pointers(info.inputs),
    result_pointers = Pointers(info.outputs),
  }
end

---Calls an engine function whose first argument receives a program.
---@param f function
---@param ... any
---@return vgpu.Program
function tracing.make_program(f, ...)
  local address = ffi.new("vg_program *[1]")
  local status = f(address, ...)
  local program = status == 0 and tracing.adopt(address[0])
  engine.check(status)
  return program --[[@as vgpu.Program]]
end

---@param list any[]
---@return ffi.cdata* pointers to them as the engine's values
function tracing.pointers(list)
  local operands = {}
  for i = 1, #list do
    operands[i] = operand(list[i])
  end
  return engine.pointers(operands)
end

local function adopt_all(results)
  for i = 1, #results do
    adopt(results[i], i < #results)
  end
end

---Calls an engine function whose first argument receives `count` values.
---@param count integer
---@param f function
---@param ... any
---@return vgpu.Tensor[]
function tracing.make_all(count, f, ...)
  local results = {}
  for i = 1, count do
    results[i] = Value()
  end
  local status = f(engine.pointers(engine.await(results)), ...)
  adopt_all(results)
  engine.check(status)
  return results
end

---@param flags boolean[]
---@param count integer
---@return ffi.cdata*
function tracing.flags(flags, count)
  ---@type any
  local array = ffi.new("bool[?]", count + 1)
  for i = 1, count do
    array[i - 1] = flags[i] or false
  end
  return array
end

local UNUSED = "%s%s: a traced bool is never used, and Lua's `if`, `and` and `or` always take it for true: "
  .. "branch with vg.cond, or pass it to vg.discard if that was meant"

local function check_predicates(predicates)
  for _, predicate in ipairs(predicates) do
    local value, where = predicate[1], predicate[2]
    if not C.vg_was_used(value) then error(UNUSED:format(where, select(2, errors.find_caller()) or "vgpu"), 0) end
  end
end

-- Traces must nest strictly, so a traced function may not yield. Calling it from inside gsub makes that an error.
local function call_without_yielding(f)
  local result
  string.gsub(" ", " ", function()
    result = f()
  end)
  return result
end
tracing.call_without_yielding = call_without_yielding

-- Runs `work`, and then puts back what is known of the open traces, however it ends.
local function with_traces_restored(work, restore_engine)
  local predicates, order, depth, outside = values.predicates, tracing.order, tracing.depth, host.outside_trace
  local on_call, forward = engine.on_call, tracing.forward
  local ok, result = host.protect(work, function()
    restore_engine(depth)
    engine.on_call, tracing.forward = on_call, forward
    values.predicates, tracing.order, tracing.depth, host.outside_trace = predicates, order, depth, outside
  end)
  if ok then return result end
  if type(result) == "string" and result:find("attempt to yield") then
    result = errors.find_caller() .. "vgpu: a coroutine cannot yield while one of its functions is being traced"
  elseif type(result) == "string" and result:find("'for' %a[%a ]* must be a number$") then
    result = result .. ": for a traced count use vg.fori_loop, or list its position in jit's {static = {...}}"
  end
  error(result, 0)
end

local function pack(...)
  return { n = select("#", ...), ... }
end

local function outside_trace(f, ...)
  local args, open = pack(...), C.vg_trace_current()
  local results = with_traces_restored(function()
    values.predicates, tracing.order, tracing.depth, host.outside_trace = nil, 0, 0, nil
    tracing.forward = false
    C.vg_trace_switch(nil)
    return pack(f(unpack(args, 1, args.n)))
  end, function()
    C.vg_trace_switch(open)
  end)
  return unpack(results, 1, results.n)
end

---Runs `f` in a new trace. It declares the inputs, and returns the outputs, or nothing to give the trace up.
---@param is_body boolean
---@param f fun(): any[]?
---@param order? integer
---@return vgpu.Program?
function tracing.record(is_body, f, order)
  local predicates = {}
  local program = with_traces_restored(function()
    values.predicates, tracing.order, tracing.depth = predicates, order or tracing.order, tracing.depth + 1
    if tracing.depth == 1 and not host.in_finaliser() then host.outside_trace = outside_trace end
    engine.on_call = engine.on_call or lines.note_checks
    engine.check(C.vg_trace_begin(is_body))
    local outputs = call_without_yielding(f)
    return outputs and tracing.make_program(C.vg_trace_end, tracing.pointers(outputs), #outputs)
  end, C.vg_trace_unwind)
  if program then check_predicates(predicates) end
  return program
end

---@param like any
---@param real? boolean whether a number may be other than whole
---@param axis? integer one to leave out
---@return vgpu.Tensor
function tracing.input(like, real, axis)
  local input = Value()
  like = operand(like)
  engine.receive(input, C.vg_trace_input(engine.await(input), like, axis or 0, real or false))
  return input
end

---@param likes any[]
---@param real? boolean[]
---@return vgpu.Tensor[]
function tracing.inputs(likes, real)
  local inputs = {}
  for i = 1, #likes do
    inputs[i] = tracing.input(likes[i], real and real[i])
  end
  return inputs
end

---Traces f on arguments of a structure, given a value for each leaf to take its type from.
---@param f function
---@param structure vgpu.Structure from trees.flatten_all
---@param leaves any[]
---@param options? {order?: integer, forward?: boolean, real?: boolean[]}
---@return vgpu.Program
---@return vgpu.Structure results
---@return any[] outputs which are of use for their types alone
function tracing.trace(f, structure, leaves, options)
  options = options or {}
  local results, outputs = nil, {}
  local program = tracing.record(false, function()
    tracing.forward = tracing.forward or options.forward or false
    local args = trees.unflatten(structure, tracing.inputs(leaves, options.real), 0)
    results = trees.flatten_all(outputs, false, f(values.present_all(unpack(args, 1, #structure.keys))))
    return outputs
  end, options.order)
  ---@cast program -nil
  ---@cast results -nil
  return program, results, outputs
end

---Appends what a program captured to a list.
---@param program vgpu.Program
---@param list any[]
---@return any[] list
function tracing.add_captures(program, list)
  for i = 1, program.captures do
    list[#list + 1] = engine.make(C.vg_program_capture, program.handle, i)
  end
  return list
end

---@type any
local printout_tag = ffi.new("int64_t[1]")

---Shows what a program printed, and raises if it failed.
---@param status integer
function tracing.finish_call(status)
  if C.vg_peek_printout(printout_tag) >= 0 then host.modules["vgpu.trace.printing"].flush(status) end
  engine.check(status)
end

---Garbage must not make a call fail. Before one that cannot be repeated, this collects if memory looks short.
---@param program vgpu.Program
function tracing.make_room(program)
  if not C.vg_has_room(program.appetite) then collector.collect() end
end

---After one that can, this collects if that may help.
---@param status integer
---@return boolean should_repeat
function tracing.made_room(status)
  return status ~= 0 and tracing.depth == 0 and C.vg_peek_printout(printout_tag) < 0 and engine.made_room(status)
end

-- The pointers are the program's, so nothing may allocate between here and the call: a finaliser could use them too.
local function launch(program, args, results, run)
  local ins, outs = program.argument_pointers, program.result_pointers
  engine.await(results)
  for i = 1, #args do
    ins[i - 1] = args[i]
  end
  for i = 1, #results do
    outs[i - 1] = results[i]
  end
  return (run(outs, program.handle, ins, #args))
end

---@param program vgpu.Program
---@param args any[] its captures may be left out; numbers in the list are replaced by the engine's
---@param run? function in place of vg_call
---@return vgpu.Tensor[]
function tracing.call(program, args, run)
  local count, results = #args, {}
  if count > program.inputs then errors.raise("the program takes %d argument(s), but got %d", program.inputs, count) end
  for i = 1, count do
    args[i] = operand(args[i])
  end
  for i = 1, program.outputs do
    results[i] = Value()
  end
  local is_repeatable = program.is_repeatable and not run
  if not is_repeatable then tracing.make_room(program) end
  local status = launch(program, args, results, run or C.vg_call)
  if is_repeatable and tracing.made_room(status) then status = launch(program, args, results, C.vg_call) end
  adopt_all(results)
  engine.keep(args, program)
  tracing.finish_call(status)
  return results
end

---The items of several lists, in a new one.
---@param ... any[]
---@return any[]
function tracing.join(...)
  local joined = {}
  for _, list in ipairs { ... } do
    table.move(list, 1, #list, #joined + 1, joined)
  end
  return joined
end

---Does `f` to traced stand-ins for `args`, as one program: compiled and run, or recorded if a trace is open.
---@param args any[]
---@param f fun(inputs: vgpu.Tensor[]): any[]
---@param real? boolean[]
---@return vgpu.Tensor[]
function tracing.stage(args, f, real)
  local program = tracing.record(false, function()
    return f(tracing.inputs(args, real))
  end)
  return tracing.call(assert(program), tracing.join(args))
end

return tracing
