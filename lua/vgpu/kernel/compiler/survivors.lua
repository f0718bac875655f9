-- Tables that are made in one turn of a loop, and used in the next, as in `z = multiply(z, z)`. A loop carries a fixed
-- set of cells, so at the end of a turn such a table moves to a home: one object for each place that refers to one.
--
-- Where several places refer to the same one, all of them then refer to the home of the first.

local arguments = require "vgpu.core.arguments"
local objects = require "vgpu.kernel.compiler.objects"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local scalars = require "vgpu.kernel.compiler.scalars"

local survivors = {}

local DEEPEST = 8

local function is_young(object, entry)
  return not object.outer and not entry.cells[object.id]
end

local function table_in(x)
  x = x.kind == "maybe" and x.value or x
  return x.kind == "table" and x or nil
end

-- A function cannot leave the loop that it was made in.
local function without_closure(cx, x)
  local closure = (x.kind == "maybe" and x.value or x).closure
  return closure and closure.loop_depth >= cx.loop_depth and scalars.CONFLICT or x
end

-- Replaces what is in the slots and in the tables that are older than the loop.
local function map_roots(state, entry, f)
  for _, slot in ipairs(arguments.sorted_keys(state.slots)) do
    state.slots[slot] = f(state.slots[slot], slot)
  end
  local changed = {}
  for cell, x in pairs(state.cells) do
    changed[cell] = x ~= entry.cells[cell] and entry.cells[objects.owner(cell)] or nil
  end
  for _, cell in ipairs(arguments.sorted_keys(changed)) do
    state.cells[cell] = f(state.cells[cell], cell)
  end
end

local function drop_young(state, entry, kept)
  for cell in pairs(state.cells) do
    local id = objects.owner(cell)
    if not (entry.cells[id] or kept[id]) then state.cells[cell] = nil end
  end
end

---For a state that leaves a loop: drops the tables that the loop made and that nothing refers to.
---@param cx vgpu.Compilation
---@param state vgpu.State
---@param entry vgpu.State
function survivors.leave(cx, state, entry)
  local kept = {}
  local function visit(x)
    for _, object in ipairs(table_in(x) and table_in(x).objects or {}) do
      local is_new = is_young(object, entry) and not kept[object.id]
      kept[object.id] = true
      for _, key in ipairs(is_new and object.keys or {}) do
        state.cells[object.cells[key]] = visit(objects.get(state, object, key))
      end
    end
    return without_closure(cx, x)
  end
  map_roots(state, entry, visit)
  drop_young(state, entry, kept)
end

local function merged_field(cx, state, x, young, key)
  local merged = objects.get(state, young[1], key)
  for k = 2, #young do
    merged = scalars.choose(library.equal(x.node, young[k].id), objects.get(state, young[k], key), merged, cx.dtype)
  end
  return merged
end

-- What a move's table becomes. `earlier` are the moves that may have taken the same one.
local function redirected(move, earlier, entry)
  local x, all = move.from, { move.home }
  local id, target = scalars.object_id(x), scalars.object_id(move.home.table)
  for k = #earlier, 1, -1 do
    target = library.where(library.equal(id, scalars.object_id(earlier[k].from)), earlier[k].home.id, target)
    table.insert(all, earlier[k].home)
  end
  for _, object in ipairs(x.objects) do
    if not is_young(object, entry) then
      target = library.where(library.equal(id, object.id), id, target)
      table.insert(all, object)
    end
  end
  return #all == 1 and move.home.table or { kind = "table", objects = all, node = target }
end

local function moves_of(young, moves)
  local found = {}
  for _, move in ipairs(moves) do
    local is_shared = false
    for _, object in ipairs(young) do
      is_shared = is_shared or move.takes[object]
    end
    found[#found + 1] = is_shared and move or nil
  end
  return found
end

---For the state that goes round again.
---@param cx vgpu.Compilation
---@param state vgpu.State
---@param entry vgpu.State
---@param homes table<integer, vgpu.Object> by slot or cell
function survivors.go_round(cx, state, entry, homes)
  local filled, moves, moved = {}, {}, {}
  local relocate
  local function move_table(x, young, place, depth)
    if depth > DEEPEST then cx:refuse("tables that a loop nests ever deeper") end
    homes[place] = homes[place] or objects.new(cx)
    local home, earlier = homes[place], moves_of(young, moves)
    local move = { from = x, home = home, takes = {} }
    moves[#moves + 1], moved[x] = move, redirected(move, earlier, entry)
    filled[home.id], home.loop_depth = scalars.TRUE, cx.loop_depth - 1
    for _, object in ipairs(young) do
      move.takes[object], home.is_vague = true, home.is_vague or object.is_vague
    end
    for _, object in ipairs(young) do
      for _, key in ipairs(object.keys) do
        local cell = objects.cell(cx, home, key)
        filled[cell] = filled[cell] or relocate(merged_field(cx, state, x, young, key), cell, depth + 1)
      end
    end
  end
  function relocate(x, place, depth)
    local own, young = table_in(x), {}
    for _, object in ipairs(own and own.objects or {}) do
      young[#young + 1] = is_young(object, entry) and object or nil
    end
    if #young == 0 then return without_closure(cx, x) end
    if not moved[own] then move_table(own, young, place, depth or 1) end
    return x.kind == "maybe" and { kind = "maybe", node = x.node, absent = x.absent, value = moved[own] } or moved[own]
  end
  map_roots(state, entry, relocate)
  drop_young(state, entry, {})
  for cell, x in pairs(filled) do
    state.cells[cell] = x
  end
end

return survivors
