-- Frees what a handle refers to, once the collector has taken the handle.
--
-- A finaliser on each handle would cost more than a small op does. So each has a slot in a weak table, and its
-- reference has the same slot in the engine's ledger. One finaliser runs after every cycle of the collector, and
-- releases the slots that the cycle emptied.
--
-- A value is `awaited` from before the engine fills it until it is in both. An interrupt or a finaliser may come at
-- any point of that, so whoever finds one still awaited finishes the job. Entering a value twice does no harm.

local ffi = require "ffi"

---@class vgpu.Handles
---@field await fun(values: any): any takes a blank Value or a list of them, which the next call is to fill
---@field enter fun(value: any, has_more?: boolean): integer see vg_ledger_enter; has_more: the list goes on
---@field watch function makes sure that the next cycle is followed by a sweep

---@param C any the engine
---@return vgpu.Handles
return function(C)
  local WEAK_VALUES = { __mode = "v" }
  local slots, most_used, ledger = setmetatable({}, WEAK_VALUES), 0, C.vg_ledger_new()
  if ledger == nil then error("vgpu: out of memory", 0) end
  local is_open = true
  -- In a table, since what is put in an upvalue while the collector marks is kept for the whole of that cycle.
  local call = { awaited = false }

  local function record(value)
    local slot = is_open and C.vg_ledger_enter(ledger, value) or 0
    if slot > 0 then slots[slot] = value end
    return slot
  end

  local function record_awaited()
    local left = call.awaited
    if type(left) == "cdata" then record(left) end
    for i = 1, type(left) == "table" and #left or 0 do
      record(left[i])
    end
    call.awaited = false
  end

  local function await(values)
    if call.awaited then record_awaited() end
    call.awaited = values or false
    return values
  end

  local function enter(value, has_more)
    call.awaited = call.awaited or value
    local slot = record(value)
    if not has_more then call.awaited = false end
    return slot
  end

  local function sweep()
    record_awaited()
    local used, first_dead = C.vg_ledger_begin_sweep(ledger), 1
    for slot = 1, used do
      if slots[slot] then
        if first_dead < slot then C.vg_ledger_release(ledger, first_dead, slot - 1) end
        first_dead = slot + 1
      end
    end
    C.vg_ledger_release(ledger, first_dead, used)
    return used
  end

  -- The finaliser's bait. One that ran with no stack left could not set the next, so others look too.
  local bait, after_cycle = setmetatable({}, WEAK_VALUES), nil

  local function watch()
    if is_open and not bait[1] then bait[1] = ffi.gc(ffi.new("char[1]"), after_cycle) end
  end

  function after_cycle()
    if not is_open then return end
    watch()
    local used = sweep()
    most_used = math.max(most_used, used)
    if most_used > 4 * used + 4096 then -- a table never shrinks by itself, and each cycle walks all of it
      slots, most_used = table.move(slots, 1, used, 1, setmetatable({}, WEAK_VALUES)), used
    end
  end
  watch()

  -- When the Lua state closes. Later finalisers may still come upon handles, and find them freed.
  ffi.gc(ledger, function()
    for slot = 1, sweep() do
      if slots[slot] then C.vg_release(slots[slot]) end
    end
    is_open = false
    C.vg_ledger_free(ledger)
  end)

  return { await = await, enter = enter, watch = watch }
end
