-- Compiles a stretch of bytecode that jumps back as one of the engine's loops.
--
-- Two kinds of value are carried. Variables that change are carried as they are, even by points that have left the
-- loop, for which they are then rubbish. And each way out has its own copy of the variables, which a point writes as it
-- leaves. Where all points leave together, the first kind serves for both. The engine drops the carries that nothing
-- reads.

local arguments = require "vgpu.core.arguments"
local assertions = require "vgpu.kernel.compiler.assertions"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local objects = require "vgpu.kernel.compiler.objects"
local pairs = require "vgpu.core.pairs"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local states = require "vgpu.kernel.compiler.states"
local survivors = require "vgpu.kernel.compiler.survivors"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local NIL, sorted_keys = scalars.NIL, arguments.sorted_keys
local DEEPEST = 16

---@class vgpu.KernelLoop
---@field notes table what earlier attempts found out: the `forms` of what changes, `homes`, and whether it `writes`
---@field counter? vgpu.Counter
---@field variable? integer the slot of a `for`'s first variable
---@field last_exit? integer where a `for` goes after its last turn
---@field may_end_together? boolean whether all the points that go there have taken the same turns
---@field run fun(state: vgpu.State, counted?: vgpu.Scalar, goes_on?: vgpu.Scalar): vgpu.State?, table<any, vgpu.State>
---one turn: gives the state that goes round again, and those that leave, by where they go

-- A place is a slot or a cell. The numbers of cells lie above those of all slots.
local function store_of(state, place)
  return objects.owner(place) == 0 and state.slots or state.cells
end

-- Nothing, for a cell of a table that the state does not have.
local function value_at(state, place)
  local owner = objects.owner(place)
  return store_of(state, place)[place] or (owner == 0 or state.cells[owner]) and NIL or nil
end

local function differing_places(a, b)
  local places = {}
  for _, state in ipairs { a, b } do
    for _, store in ipairs { state.slots, state.cells } do
      for place in pairs(store) do
        places[place] = value_at(a, place) ~= value_at(b, place) or nil
      end
    end
  end
  return sorted_keys(places)
end

-- The carries of one attempt at the body.
local function new_carries()
  local carries = { initial = {}, following = {}, counts = {} }
  ---Returns their inputs, and how many came before.
  function carries.add(initial)
    local before = #carries.initial
    table.move(initial, 1, #initial, before + 1, carries.initial)
    return tracing.inputs(initial), before
  end
  function carries.follow(before, nodes)
    table.move(nodes, 1, #nodes, before + 1, carries.following)
  end
  return carries
end

local function taker(list, before)
  return function()
    before = before + 1
    return list[before]
  end
end

-- Returns whether all the forms could hold what comes round.
local function settle_forms(forms, start, again)
  local is_settled = true
  for _, place in ipairs(differing_places(start, again)) do
    local before, after = value_at(start, place), value_at(again, place)
    local is_held = not after or (before and scalars.same(before, after))
    if not is_held and not (forms[place] and scalars.holds(forms[place], after)) then
      forms[place], is_settled = scalars.widen(forms[place] or before or after, after), false
    end
  end
  return is_settled
end

-- Returns a function that makes the exit's state right, given the loop's results. `together` is set if all points leave
-- in the same turn, and has the carries that hold a value already.
local function carry_exit(cx, carries, entry, exit, together)
  survivors.leave(cx, exit, entry)
  local leaves, carried = paths.condition(exit.path), {}
  for _, place in ipairs(differing_places(entry, exit)) do
    local x = value_at(exit, place)
    carried[place] = x and not scalars.is_fixed(x) and together and together[x] or nil
    if x and not scalars.is_fixed(x) and not carried[place] then
      local old, before = carries.add(scalars.flatten({}, nil, x, cx.dtype))
      local nodes = scalars.flatten({}, x, x, cx.dtype)
      for i = 1, together and 0 or #nodes do
        nodes[i] = library.where(leaves, nodes[i], old[i])
      end
      carries.follow(before, nodes)
      carried[place] = { form = x, before = before }
    end
  end
  local has_left, before = carries.add { scalars.constant(false, "bool") }
  carries.follow(before, { library.logical_or(has_left[1], leaves) })
  return function(results)
    for place, carry in pairs(carried) do
      store_of(exit, place)[place] = scalars.build(carry.form, taker(results, carry.before))
    end
    return results[before + 1]
  end
end

local function run_turn(loop, carries, start)
  local working = states.fork(start, start.path)
  if not loop.counter then return loop.run(working) end
  local inputs, before = carries.add(loop.counter.initial)
  local counted, following, goes_on = loop.counter.turn(inputs)
  carries.follow(before, following)
  return loop.run(working, counted, goes_on)
end

-- Whether any of these counts has come to int32's end. Nothing if there are none.
local function any_at_end(counts)
  local any
  for _, count in ipairs(counts) do
    local is_at_end = library.greater_equal(library.absolute(count), scalars.MOST_COUNTED)
    any = any and library.logical_or(any, is_at_end) or is_at_end
  end
  return any
end

-- The nodes of the counts that a loop moves, from a list with one for each carry.
local function counts_among(nodes, carries)
  local counts = {}
  for i, position in ipairs(carries.counts) do
    counts[i] = nodes[position]
  end
  return counts
end

-- Traces the body. Gives nothing if it has found something out that calls for another attempt.
local function attempt(cx, loop, entry, carries, initial, exits)
  local notes, forms, places, writes_before = loop.notes, loop.notes.forms, {}, cx.writes.count
  tracing.input(scalars.constant(0, "int64"))
  local start = states.fork(entry, paths.root(carries.add({ initial.going })[1]))
  if notes.writes then cx.writes.tables = carries.add(cx.writes.tables) end
  for _, place in ipairs(sorted_keys(forms)) do
    local inputs, before = carries.add(initial[place])
    store_of(start, place)[place], places[place] = scalars.build(forms[place], taker(inputs, 0)), before
  end
  local had_counted = cx.has_counted
  cx.has_counted = false
  local again, leaving = run_turn(loop, carries, start)
  local has_counted = cx.has_counted
  cx.has_counted = had_counted or has_counted
  if cx.writes.count > writes_before and #cx.writes.tables > 0 and not notes.writes then
    notes.writes = true
    return nil
  end
  if again then
    for slot = loop.variable or math.huge, again.top do
      again.slots[slot] = start.slots[slot]
    end
    survivors.go_round(cx, again, entry, notes.homes)
    if not settle_forms(forms, start, again) then return nil end
  end
  carries.following[1] = again and paths.condition(again.path) or scalars.constant(false, "bool")
  if notes.writes then carries.follow(1, cx.writes.tables) end
  local targets = sorted_keys(leaving)
  local together = loop.may_end_together and #targets == 1 and targets[1] == loop.last_exit and {}
  for _, place in ipairs(sorted_keys(places)) do
    local x = value_at(again or start, place)
    carries.follow(places[place], scalars.flatten({}, x, forms[place], cx.dtype))
    if has_counted and forms[place].counts then table.insert(carries.counts, places[place] + 1) end
    if together and x and x.kind == forms[place].kind and scalars.is_number(x) then
      together[x] = { form = forms[place], before = places[place] }
    end
  end
  local is_stuck = not loop.counter and any_at_end(counts_among(carries.following, carries))
  if is_stuck then carries.following[1] = library.logical_and(carries.following[1], library.logical_not(is_stuck)) end
  for i, target in ipairs(targets) do
    local exit = leaving[target]
    exits[i] = { target = target, state = exit, finish = carry_exit(cx, carries, entry, exit, together) }
  end
  return carries.following
end

---@param cx vgpu.Compilation
---@param loop vgpu.KernelLoop
---@param entry vgpu.State
---@param leave fun(target: integer, state: vgpu.State)
return function(cx, loop, entry, leave)
  local notes, pc = loop.notes, cx.frame.pc
  local carries, exits, body
  notes.forms, notes.homes = notes.forms or {}, notes.homes or {}
  cx.loop_depth, cx.loop_count = cx.loop_depth + 1, cx.loop_count + 1
  if cx.loop_depth > DEEPEST then cx:refuse("loops that are nested more than %d deep", DEEPEST) end
  local go_back, outer_turns = cx:checkpoint(), cx.known_turns
  cx.known_turns = outer_turns * (loop.counter and loop.counter.known_turns or 1)
  cx.goes_far = cx.goes_far or cx.known_turns >= scalars.FAR and cx.known_turns < math.huge
  repeat
    go_back()
    local initial = { going = paths.condition(entry.path) }
    for _, place in ipairs(sorted_keys(notes.forms)) do
      local x = value_at(entry, place)
      notes.forms[place] = scalars.widen(notes.forms[place], x or notes.forms[place])
      initial[place] = scalars.flatten({}, x, notes.forms[place], cx.dtype)
    end
    carries, exits = new_carries(), {}
    body = tracing.record(true, function()
      return attempt(cx, loop, entry, carries, initial, exits)
    end)
  until body
  ---@cast body -nil
  cx.loop_depth, cx.frame.pc = cx.loop_depth - 1, #exits == 0 and pc or cx.frame.pc
  if #exits == 0 then cx:refuse("a loop that can never end") end
  cx.known_turns = outer_turns
  local most_turns = loop.counter and loop.counter.most_turns
  local turns = most_turns and values.operand(most_turns)
  local results =
    tracing.make_all(body.outputs, engine.C.vg_loop, turns, tracing.pointers(carries.initial), body.handle, false)
  engine.keep(body)
  if notes.writes then cx.writes.tables = { unpack(results, 2, 1 + #cx.writes.tables) } end
  local rest, has_run_out = entry.path, loop.counter and loop.counter.has_run_out
  local is_at_end = any_at_end(counts_among(results, carries))
  for i = #exits, 1, -1 do -- the nearest exit is the usual one, and needs no flag: it is what is left
    local exit = exits[i]
    local has_left = exit.finish(results)
    exit.state.path = i > 1 and paths.narrow(rest, has_left, false) or rest
    if is_at_end then assertions.check_count(cx, exit.state, is_at_end) end
    if has_run_out and exit.target == loop.last_exit then assertions.check_count(cx, exit.state, has_run_out()) end
    leave(exit.target, exit.state)
    rest = paths.narrow(rest, has_left, true)
  end
end
