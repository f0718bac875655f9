-- Turns Lua's index forms into the engine's.
--
-- Checking a list's keys must stay in the interpreter (see vgpu.core.pairs), where the FFI is slow. So that is all done
-- first, and the rest has no loop for up to three entries, which lets LuaJIT compile it as one piece.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local values = require "vgpu.core.values"

local C, AT = engine.C, engine.C.VG_AT
---@type any
local Entries = ffi.typeof("vg_index_entry[?]")
---@type any
local Ends = ffi.typeof("vg_value[2]")

local index = {}

index.newaxis = arguments.newaxis
local Window = {
  opaque = true,
  __tostring = function()
    return "vg.ds(...)"
  end,
}

---@param start number|vgpu.Tensor
---@param size integer
---@param step integer
---@return table
function index.window(start, size, step)
  return setmetatable({ start = start, size = size, step = step }, Window)
end

local function is_traced(value)
  return values.is_handle(value) and values.describe(value).traced
end

-- The engine takes traced ends as two values in a row, which are copies: the key keeps the handles alive.
local function set_traced_ends(entry, first, last)
  local ends = Ends()
  for i = 0, 1 do
    local given = select(i + 1, first, last)
    if is_traced(given) then
      ffi.copy(ffi.cast("void *", ends + i), given, ffi.sizeof(given) --[[@as integer]])
    else
      C.vg_number(ends + i, arguments.number(given, "a range"))
    end
  end
  entry.kind, entry.value = C.VG_TRACED_RANGE, ends
  return ends
end

-- Returns what must live as long as the entry does.
local function set_range(entry, range)
  local length = #range
  if length > 3 then
    errors.raise("a list in an index is a range {first, last, step}: for chosen positions use vg.array{...}")
  end
  entry.kind = length == 0 and C.VG_WHOLE or C.VG_RANGE
  if length == 0 then return end
  if is_traced(range[3]) then errors.raise("a range's step cannot be traced, though its ends can") end
  local first, last = range[1], range[math.min(length, 2)]
  entry.step = length == 3 and arguments.number(range[3], "a range") or 1
  if is_traced(first) or is_traced(last) then return set_traced_ends(entry, first, last) end
  entry.first, entry.last = arguments.number(first, "a range"), arguments.number(last, "a range")
end

local function set_window(entry, window)
  entry.kind, entry.last, entry.step = C.VG_WINDOW, window.size, window.step
  if values.is_handle(window.start) then
    entry.value = window.start
  else
    entry.first = window.start
  end
end

local function set_entry(entry, given)
  if type(given) == "number" then
    entry.first = given
  elseif values.is_handle(given) then
    entry.kind, entry.value = C.VG_POSITIONS, given
  elseif rawequal(given, "...") then
    entry.kind = C.VG_ELLIPSIS
  elseif rawequal(given, index.newaxis) then
    entry.kind = C.VG_NEW_AXIS
  elseif type(given) == "table" then
    return (getmetatable(given) == Window and set_window or set_range)(entry, given)
  else
    entry.first = arguments.is_wide_integer(given) and tonumber(given)
      or errors.expected('a position, a range, a tensor, "..." or vg.newaxis in the index', given)
  end
end

local length_of, newaxis, end_trace = arguments.interpreted_length, index.newaxis, host.end_trace
local next, type, getmetatable = next, type, getmetatable

local function count_entries(key)
  local count = 0
  for position, entry in next, key do
    count = count + 1
    if position ~= count then length_of(key) end -- which raises, unless the order is all that is odd
    if type(entry) == "table" and getmetatable(entry) ~= Window and not rawequal(entry, newaxis) then
      length_of(entry)
    end
  end
  return count
end
jit.off(count_entries)

---@param key any
---@return integer? count nil if the key is a single entry
local function check_lists(key)
  if type(key) ~= "table" then return nil end
  local meta = getmetatable(key)
  if meta and (meta == Window or rawequal(key, newaxis)) then return nil end
  end_trace()
  if not meta then return count_entries(key) end
  length_of(key)
end

-- Returns what the entries so far point to.
local function add_entry(entries, i, given, referred)
  local entry = entries[i - 1]
  entry.kind, entry.value = AT, nil
  local ends = set_entry(entry, given)
  return (ends or entry.value ~= nil) and { ends or given, referred } or referred
end

local function set_entries(entries, key, count)
  if not count then return 1, add_entry(entries, 1, key, nil) end
  local referred = count >= 1 and add_entry(entries, 1, key[1], nil) or nil
  if count >= 2 then referred = add_entry(entries, 2, key[2], referred) end
  if count >= 3 then referred = add_entry(entries, 3, key[3], referred) end
  for i = 4, count do
    referred = add_entry(entries, i, key[i], referred)
  end
  return count, referred and { referred, key }
end

---@param key any one entry, a list with one for each axis, or nil for everything
---@return integer count
---@return ffi.cdata*? entries
function index.to_c(key)
  if rawequal(key, nil) then return 0, nil end
  local length = check_lists(key)
  local entries = Entries(length or 1)
  local count, referred = set_entries(entries, key, length)
  return count, referred and engine.anchor(entries, referred) or entries
end

-- Entries that a read or a write borrows, and gives back when it is done. Any call made meanwhile makes its own.
local FEW, spare = 8, nil

local function borrow_entries(count)
  if count and count > FEW then return (Entries(count)) end
  local entries = spare or Entries(FEW)
  spare = nil
  return entries
end

---@param x vgpu.Operand
---@param key any
---@return vgpu.Tensor
function index.read(x, key)
  return (engine.make(C.vg_index, values.operand(x), index.to_c(key)))
end

local function read_checked(x, key, length)
  local entries = borrow_entries(length)
  local count, referred = set_entries(entries, key, length)
  local part = engine.make(C.vg_index, x, count, entries)
  spare = entries
  if referred then engine.keep(referred) end
  return (values.element_or_part(part))
end

-- A single element needs no entries and no handle: the engine takes up to four positions as they are.
local function positions_in(key)
  if type(key) == "number" then return 1, key, 0, 0, 0 end
  if type(key) ~= "table" or getmetatable(key) then return nil end
  local count, i, j, k, l = #key, key[1], key[2] or 0, key[3] or 0, key[4] or 0
  if type(i) ~= "number" or type(j) ~= "number" or type(k) ~= "number" or type(l) ~= "number" then return nil end
  return count, i, j, k, l
end

local function has_key_count(key, count)
  for _ in next, key do
    count = count - 1
  end
  return count == 0
end
jit.off(has_key_count)

-- The count of positions, and the element; or nothing, if it must be read in the general way.
local function element_at(x, key)
  local count, i, j, k, l = positions_in(key)
  local element = count and C.vg_get_element(x, count, i, j, k, l)
  if not count or element ~= element then return nil end
  if (element == 0 or element == 1) and values.dtype(x).kind == "bool" then return count, element == 1 end
  return count, element
end

---`read`, with the result as users get it. Like `write`, it takes `...` so that no trace starts here: one that was made
---for a list would end at the check of its keys, and so would every later trace that came to it.
---@type fun(x: vgpu.Tensor, key: any): any
index.read_for_user = function(...)
  local x, key = ...
  if host.outside_trace and host.in_finaliser() then return host.outside_trace(index.read_for_user, x, key) end
  local count, element = element_at(x, key)
  if count then
    if type(key) == "number" then return element end
    end_trace()
    if has_key_count(key, count) then return element end
  end
  if rawequal(key, nil) then errors.expected("an index", key) end
  return (read_checked(x, key, type(key) == "table" and check_lists(key) or nil))
end
errors.names[index.read_for_user] = "index"

---An index that takes `entry` along one axis and all of the others.
---@param axis integer from 1
---@param entry any
---@return table
function index.along(axis, entry)
  local key = {}
  for d = 1, axis - 1 do
    key[d] = {}
  end
  key[axis] = entry
  return key
end

---Values to store in `target`. Lists and 64-bit integers take the target's dtype, and must fit it.
---@param stored vgpu.Operand
---@param target vgpu.Tensor
---@return vgpu.Tensor
function index.stored(stored, target)
  if type(stored) ~= "table" and not arguments.is_wide_integer(stored) then return values.operand(stored) end
  return host.modules["vgpu.core.lists"].to_tensor(stored, values.dtype(target).name, target.device)
end

local function write_checked(ref, key, length, stored, how)
  local count, entries, referred = 0, borrow_entries(length), nil
  if not rawequal(key, nil) then
    count, referred = set_entries(entries, key, length)
  end
  engine.call(C.vg_ref_write, values.operand(ref), count, entries, index.stored(stored, ref), how)
  spare = entries
  if referred then engine.keep(referred) end
end

local function set_element(ref, number, count, i, j, k, l)
  return (C.vg_set_element(ref, number, count, i, j, k, l))
end

local SET = C.VG_UPDATE_SET

---`how` is a vg_update_kind.
---@type fun(ref: vgpu.Tensor, key: any, stored: vgpu.Operand, how: integer)
index.write = function(...)
  local ref, key, stored, how = ...
  local count, i, j, k, l = positions_in(how == SET and type(stored) == "number" and key)
  if count then
    local is_list = type(key) == "table"
    if is_list then end_trace() end
    if (not is_list or has_key_count(key, count)) and set_element(ref, stored, count, i, j, k, l) then return end
  end
  write_checked(ref, key, type(key) == "table" and check_lists(key) or nil, stored, how)
end

return index
