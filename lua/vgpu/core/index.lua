-- Turns Lua's index forms into the engine's.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local values = require "vgpu.core.values"

local C = engine.C
---@type any
local Entries = ffi.typeof("vg_index_entry[?]")
---@type any
local Ends = ffi.typeof("vg_value[2]")

local index = {}

index.newaxis = setmetatable({}, {
  opaque = true,
  __tostring = function()
    return "vg.newaxis"
  end,
})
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
  local length = arguments.length(range)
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

---@param key any one entry, a list with one for each axis, or nil for everything
---@return integer count
---@return ffi.cdata*? entries
function index.to_c(key)
  if rawequal(key, nil) then return 0, nil end
  local is_list = type(key) == "table" and not getmetatable(key)
  local count = is_list and arguments.length(key) or 1
  local entries, referred = Entries(count), nil
  for i = 1, count do
    local given = key
    if is_list then given = key[i] end
    local ends = set_entry(entries[i - 1], given)
    if entries[i - 1].value ~= nil then referred = ends and { ends, referred or key } or referred or key end
  end
  return count, referred and engine.anchor(entries, referred) or entries
end

---@param x vgpu.Operand
---@param key any
---@return vgpu.Tensor
function index.read(x, key)
  return engine.make(C.vg_index, values.operand(x), index.to_c(key))
end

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

---@param ref vgpu.Tensor
---@param key any
---@param stored vgpu.Operand
---@param how integer a vg_update_kind
function index.write(ref, key, stored, how)
  local count, entries = index.to_c(key)
  engine.call(C.vg_ref_write, values.operand(ref), count, entries, index.stored(stored, ref), how)
end

return index
