-- Compiles a stretch of bytecode that jumps back as one of the engine's loops.
--
-- Two kinds of value are carried. Variables that change are carried as they are, even by points that have left the
-- loop, for which they are then rubbish. And each way out has its own copy of the variables, which a point writes as it
-- leaves. The engine drops the carries that nothing reads.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local states = require "vgpu.kernel.compiler.states"
local tracing = require "vgpu.trace.tracing"

local NIL, sorted_keys = scalars.NIL, arguments.sorted_keys
local DEEPEST = 16

---@class vgpu.KernelLoop
---@field forms table<integer, vgpu.Scalar> of the slots that change; they are kept for the next time it is compiled
---@field counter? vgpu.Counter
---@field variable? integer the slot of a counter's variable
---@field run fun(state: vgpu.State, goes_on?: vgpu.Scalar): vgpu.State?, table<any, vgpu.State> one turn: gives the
---state that goes round again, and those that leave, by where they go

-- The carries of one attempt at the body.
local function new_carries()
  local carries = { initial = {}, following = {} }
  function carries.add(initial)
    table.insert(carries.initial, initial)
    return tracing.input(initial), #carries.initial
  end
  return carries
end

local function taker(list, before)
  return function()
    before = before + 1
    return list[before]
  end
end

local function declare(carries, form, initial)
  local inputs, before = {}, #carries.initial
  for i, node in ipairs(initial) do
    inputs[i] = carries.add(node)
  end
  return scalars.build(form, taker(inputs, 0)), before
end

-- Returns whether all the forms could hold what comes round.
local function settle_forms(forms, start, again)
  local is_settled = true
  for slot = 0, math.max(start.top, again.top) do
    local before, after = start.slots[slot] or NIL, again.slots[slot] or NIL
    if not scalars.same(before, after) and not (forms[slot] and scalars.holds(forms[slot], after)) then
      forms[slot], is_settled = scalars.widen(forms[slot] or before, after), false
    end
  end
  return is_settled
end

-- Returns a function that gives the exit's slots from the loop's results.
local function carry_exit(cx, carries, entry, exit)
  local leaves, kept, carried = paths.condition(exit.path), {}, {}
  for _, slot in ipairs(sorted_keys(exit.slots)) do
    local x = exit.slots[slot]
    if x.kind == "static" or x == entry.slots[slot] then
      kept[slot] = x
    else
      carried[slot] = { form = x, before = #carries.initial }
      local blanks = scalars.flatten({}, nil, x, cx.dtype)
      for i, node in ipairs(scalars.flatten({}, x, x, cx.dtype)) do
        local old, position = carries.add(blanks[i])
        carries.following[position] = library.where(leaves, node, old)
      end
    end
  end
  local has_left, flag = carries.add(scalars.constant(false, "bool"))
  carries.following[flag] = library.logical_or(has_left, leaves)
  return function(results)
    for slot, carry in pairs(carried) do
      kept[slot] = scalars.build(carry.form, taker(results, carry.before))
    end
    return kept, results[flag]
  end
end

-- Traces the body. Gives nothing if the forms were too narrow, and have been widened.
local function attempt(cx, loop, entry, carries, initial, exits)
  tracing.input(scalars.constant(0, "int64"))
  local start = states.fork(entry, paths.root((carries.add(initial.going))))
  local goes_on
  local places = {}
  for _, slot in ipairs(sorted_keys(loop.forms)) do
    start.slots[slot], places[slot] = declare(carries, loop.forms[slot], initial[slot])
  end
  local working = states.fork(start, start.path)
  if loop.counter then
    local inputs, before = {}, #carries.initial
    for i, node in ipairs(loop.counter.initial) do
      inputs[i] = carries.add(node)
    end
    local variable, following, has_next = loop.counter.turn(inputs)
    working.slots[loop.variable], goes_on = variable, has_next
    table.move(following, 1, #following, before + 1, carries.following)
  end
  local again, leaving = loop.run(working, goes_on)
  if again and loop.variable then again.slots[loop.variable] = start.slots[loop.variable] end
  if again and not settle_forms(loop.forms, start, again) then return nil end
  carries.following[1] = again and paths.condition(again.path) or scalars.constant(false, "bool")
  for slot, before in pairs(places) do
    local nodes = scalars.flatten({}, (again or start).slots[slot] or NIL, loop.forms[slot], cx.dtype)
    table.move(nodes, 1, #nodes, before + 1, carries.following)
  end
  for _, target in ipairs(sorted_keys(leaving)) do
    local exit = leaving[target]
    exits[#exits + 1] = { target = target, top = exit.top, finish = carry_exit(cx, carries, entry, exit) }
  end
  return carries.following
end

---@param cx vgpu.Compilation
---@param loop vgpu.KernelLoop
---@param entry vgpu.State
---@param leave fun(target: integer, state: vgpu.State)
return function(cx, loop, entry, leave)
  local carries, exits, body
  cx.loop_depth = cx.loop_depth + 1
  if cx.loop_depth > DEEPEST then cx:refuse("loops that are nested more than %d deep", DEEPEST) end
  repeat
    local initial = { going = paths.condition(entry.path) }
    for _, slot in ipairs(sorted_keys(loop.forms)) do
      loop.forms[slot] = scalars.widen(loop.forms[slot], entry.slots[slot] or NIL)
      initial[slot] = scalars.flatten({}, entry.slots[slot] or NIL, loop.forms[slot], cx.dtype)
    end
    carries, exits = new_carries(), {}
    body = tracing.record(true, function()
      return attempt(cx, loop, entry, carries, initial, exits)
    end)
  until body
  ---@cast body -nil
  cx.loop_depth = cx.loop_depth - 1
  if #exits == 0 then cx:refuse("a loop that can never end") end
  local results =
    tracing.make_all(body.outputs, engine.C.vg_loop, nil, tracing.pointers(carries.initial), body.handle, false)
  engine.keep(body)
  local rest = entry.path
  for i = #exits, 1, -1 do -- the nearest exit is the usual one, and needs no flag: it is what is left
    local exit = exits[i]
    local slots, has_left = exit.finish(results)
    leave(exit.target, { path = i > 1 and paths.narrow(rest, has_left, false) or rest, slots = slots, top = exit.top })
    rest = paths.narrow(rest, has_left, true)
  end
end
