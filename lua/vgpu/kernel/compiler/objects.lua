-- The Lua tables of a kernel exist only while it is compiled. An object is one such table. Each of its keys has a cell,
-- and a state holds a value for each cell, just as it does for each slot. So fields merge and go round loops like any
-- variable, and two names for one table see the same fields. A table from outside the kernel is an object without
-- cells.
--
-- A cell's number is its object's id plus its place among the keys. The cell at the id itself says that the object has
-- been made.

local scalars = require "vgpu.kernel.compiler.scalars"

local objects = {}

---@class vgpu.Object
---@field id integer
---@field table vgpu.Scalar the value that refers to it
---@field keys any[] all that it has had on any path, in order
---@field cells table<any, integer>
---@field loop_depth integer where it was made
---@field made_at? integer and when, by a clock that ticks for each table
---@field outer? table what it stands for, if that is from outside
---@field snapshot? vgpu.Snapshot which that is read through
---@field array? vgpu.KernelArray and what it is as a tensor
---@field name? string
---@field grows_by_turns? boolean whether a loop that stays one has given it a position
---@field resizes? integer how many writes may have added an entry or removed one
---@field is_vague? boolean on trial: it was written at positions that the real arguments will decide

local MOST_KEYS = 4096

---The key under which a table's metatable is kept.
objects.METATABLE = {}

---@param cx vgpu.Compilation
---@return vgpu.Object
function objects.new(cx)
  cx.object_count = cx.object_count + 1
  local object = { id = cx.object_count * MOST_KEYS, keys = {}, cells = {}, loop_depth = cx.loop_depth }
  object.table = { kind = "table", objects = { object } }
  return object
end

---Makes an empty table. Every attempt at a loop gets the same object from the same instruction.
---@param cx vgpu.Compilation
---@param site any tells apart those of one instruction
---@return vgpu.Object
function objects.make(cx, site)
  local notes = cx:notes("objects")
  while notes[site] and cx.state.cells[notes[site].id] do -- a metamethod may run twice for one instruction
    site = notes[site]
  end
  notes[site] = notes[site] or objects.new(cx)
  cx.clock = cx.clock + 1
  cx.state.cells[notes[site].id], notes[site].made_at = scalars.TRUE, cx.clock
  return notes[site]
end

---@param cell integer
---@return integer id
function objects.owner(cell)
  return cell - cell % MOST_KEYS
end

---@param cx vgpu.Compilation
---@param object vgpu.Object
---@param key any
---@return integer
function objects.cell(cx, object, key)
  if not object.cells[key] then
    if #object.keys == MOST_KEYS - 1 then cx:refuse("a table with more than %d entries", MOST_KEYS - 1) end
    table.insert(object.keys, key)
    object.cells[key] = object.id + #object.keys
  end
  return object.cells[key]
end

---@param state vgpu.State
---@param object vgpu.Object
---@param key any
---@return vgpu.Scalar
function objects.get(state, object, key)
  return state.cells[object.cells[key]] or scalars.NIL
end

---@param cx vgpu.Compilation
---@param object vgpu.Object
---@param key any
---@param x vgpu.Scalar
function objects.set(cx, object, key, x)
  cx.state.cells[objects.cell(cx, object, key)] = x
end

return objects
