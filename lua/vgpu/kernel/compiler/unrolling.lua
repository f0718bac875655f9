-- A `for` whose turns are known may be compiled once for each of them. Its variable is then static, so positions in
-- tables need no search and no check, and its body joins the work around it.
--
-- The first turn shows what that costs and gains. If it is not worth it, that turn is thrown away.
--
-- The loops inside that turn are then met afresh, which would double the time with each level of nesting. So a refusal
-- that took much retracing to reach holds wherever that `for` is met again.

local bit = require "bit"
local arguments = require "vgpu.core.arguments"
local scalars = require "vgpu.kernel.compiler.scalars"
local states = require "vgpu.kernel.compiler.states"

-- In turns, and in instructions for all of them. A loop gains much if it picks entries of tables, or writes to Refs.
local FEW_TURNS, LITTLE_WORK, MUCH_WORK = 16, 3000, 12000
-- Each copy of an inner loop has its own carries and exits, which its instructions do not show.
local MOST_COPIED_LOOPS = 64
local MUCH_RETRACING = 1500 -- in instructions

local function is_worth_it(cx, turns, before, own_bit)
  local work, loops = (cx.work - before.work) * turns, (cx.loop_count - before.loop_count) * turns
  if cx.oldest_grown <= before.clock then return true end
  if bit.band(cx.picking_turns, own_bit) ~= 0 then return work <= MUCH_WORK end
  if cx.writes.count > before.writes then return work <= MUCH_WORK and loops <= MOST_COPIED_LOOPS end
  return turns <= FEW_TURNS and work <= LITTLE_WORK and loops == 0
end

---@param cx vgpu.Compilation
---@param loop vgpu.KernelLoop
---@param entry vgpu.State
---@param leave fun(target: integer, state: vgpu.State)
---@param must? boolean
---@return boolean whether it was unrolled
return function(cx, loop, entry, leave, must)
  local values, notes, frame = loop.counter.values, loop.notes, cx.frame
  local instruction = frame.prototype.code[frame.pc]
  if not values or notes.turns_refused == #values then return false end
  if not must and cx.costly_refusals[instruction] == #values then return false end
  local own_bit, outer_notes, go_back = bit.lshift(1, cx.unrolled_depth), frame.notes, cx:checkpoint()
  local before = { work = cx.work, writes = cx.writes.count, loop_count = cx.loop_count, clock = cx.clock }
  before.steps = cx.steps
  local oldest_grown, exits, state = cx.oldest_grown, {}, states.fork(entry, entry.path)
  cx.unrolled_depth, cx.picking_turns = cx.unrolled_depth + 1, bit.band(cx.picking_turns, own_bit - 1)
  cx.oldest_grown = math.huge
  for turn, value in ipairs(values) do
    notes[turn] = notes[turn] or {}
    frame.notes = notes[turn]
    local counted = { kind = "static", value = value, turns = own_bit }
    local again, leaving = loop.run(state, counted, scalars.static(turn < #values))
    if turn == 1 and again and not (must or is_worth_it(cx, #values, before, own_bit)) then
      notes.turns_refused, exits = #values, nil
      local retraced = (cx.steps - before.steps) - (cx.work - before.work)
      if retraced > MUCH_RETRACING then cx.costly_refusals[instruction] = #values end
      go_back()
      break
    end
    for _, target in ipairs(arguments.sorted_keys(leaving)) do
      exits[#exits + 1] = { target, leaving[target] }
    end
    if not again then break end
    state = again
  end
  frame.notes, cx.unrolled_depth = outer_notes, cx.unrolled_depth - 1
  cx.oldest_grown = math.min(cx.oldest_grown, oldest_grown)
  for _, exit in ipairs(exits or {}) do
    leave(exit[1], exit[2])
  end
  return exits ~= nil
end
