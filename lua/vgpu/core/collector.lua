-- Paces Lua's collector, which sees a handle's few bytes and not the tensor, trace or program behind it.
--
-- The engine's growth is paid for in steps of the collector, at one cycle for about a Lua heap's worth of new bytes.
-- A small heap is then collected whole every few megabytes, so that a loop's results reuse memory that is still in the
-- CPU's cache. A large one is collected in slices of a few milliseconds. All sizes here are in KiB, as Lua's are.

local host = require "vgpu.core.host"

local collector = {}

---The setting `collect`.
collector.is_automatic = true

-- The growth between two slices of a cycle, and before the first.
local SLICE, REST = 1024, 8 * 1024
-- A larger heap gets a longer rest, or its cycles would take longer than filling the results does.
local HEAPS_OF_REST, LONGEST_REST = 4, 32 * 1024
-- A step marks 2 KiB of the heap, so this makes a cycle for every 1.25 heaps of growth.
local STEPS_PER_KIB = 0.45
-- About 3 ms. A result too large for that is paid for at a lower rate, or garbage would have no bound.
local MOST_STEPS, LEAST_STEPS_PER_KIB = 1024, 0.125
-- Memory that was given back may be taken again for nothing, up to this much, or as much as a scope last freed.
local SPARE = 16 * 1024

local paid, allowance, spare = 0, REST, SPARE

---A full collection, which leaves a stopped collector stopped.
function collector.collect()
  local is_running = host.is_collecting()
  collectgarbage()
  if not is_running then collectgarbage("stop") end
end

---@param freed number what a scope has just freed, which the next is likely to take again
function collector.expect_reuse(freed)
  spare = math.max(spare, freed)
end

-- The cycle of a heap beyond REST is spread over that much growth anyway.
local function rest()
  local heap = collectgarbage("count")
  return heap > REST and REST or math.min(REST + HEAPS_OF_REST * heap, LONGEST_REST)
end

-- A cycle that Lua had nearly finished misses the latest garbage, so one that frees little is followed by another.
local function slice(gauges, growth)
  local steps = math.max(math.min(growth * STEPS_PER_KIB, MOST_STEPS), growth * LEAST_STEPS_PER_KIB)
  local before = gauges.held_kib
  local is_done = collectgarbage("step", steps)
  if is_done and before - gauges.held_kib < growth / 2 then is_done = collectgarbage("step", steps) end
  allowance = is_done and rest() or SLICE
end

---Called whenever the engine's memory has changed by most of a megabyte.
---@param gauges any a vg_gauges
function collector.pace(gauges)
  paid = math.min(paid, gauges.held_kib + spare)
  local growth = gauges.held_kib - paid
  if growth < allowance then return end
  local owed = growth - math.max(allowance - REST, 0) -- a long rest makes no longer a slice
  if collector.is_automatic and host.is_collecting() then slice(gauges, owed) end
  paid, spare = gauges.held_kib, SPARE
end

return collector
