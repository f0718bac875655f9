-- Frees what a handle refers to, once the collector has taken the handle.
--
-- A finaliser on each handle would cost more than a small op does. So each has a slot in a weak table, and its
-- reference has the same slot in the engine's ledger. One finaliser runs after every cycle of the collector, and
-- releases the slots that the cycle emptied.

local ffi = require "ffi"

---@param C any the engine
---@return fun(handle: vgpu.Tensor): boolean enter false if there was no memory, and the handle has been released
return function(C)
  local WEAK_VALUES = { __mode = "v" }
  local slots, most_used, ledger = setmetatable({}, WEAK_VALUES), 0, C.vg_ledger_new()
  if ledger == nil then error("vgpu: out of memory", 0) end

  local function sweep()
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

  local is_open = true

  local function after_cycle()
    if not is_open then return end
    ffi.gc(ffi.new("char[1]"), after_cycle)
    local used = sweep()
    most_used = math.max(most_used, used)
    if most_used > 8 * used + 2 ^ 16 then -- a table never shrinks by itself, and each cycle walks all of it
      slots, most_used = table.move(slots, 1, used, 1, setmetatable({}, WEAK_VALUES)), used
    end
  end
  ffi.gc(ffi.new("char[1]"), after_cycle)

  -- When the Lua state closes. Later finalisers may still come upon handles, and find them freed.
  ffi.gc(ledger, function()
    is_open = false
    for slot = 1, sweep() do
      if slots[slot] then C.vg_release(slots[slot]) end
    end
    C.vg_ledger_free(ledger)
  end)

  return function(handle)
    if not is_open then return true end
    local slot = C.vg_ledger_reserve(ledger)
    if slot == 0 then
      C.vg_release(handle)
      return false
    end
    slots[slot] = handle
    C.vg_ledger_enter(ledger, slot, handle)
    return true
  end
end
