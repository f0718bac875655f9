-- The state of a function that is being compiled, for the points on one path; and how states part and meet.
-- Slots and targets are visited in order, since the nodes' order decides the generated code, which keys the cache.

local arguments = require "vgpu.core.arguments"
local objects = require "vgpu.kernel.compiler.objects"
local pairs = require "vgpu.core.pairs"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"

local NIL = scalars.NIL

local states = {}

---@class vgpu.State
---@field path vgpu.Path
---@field slots table<integer, vgpu.Scalar> a frame's, or from 1 the results on the way out of a function
---@field top integer the last of them
---@field cells table<integer, vgpu.Scalar> what the tables hold: see objects.lua
---@field boxes? table<integer, vgpu.Object> by slot, where inner functions see it: see closures.lua
---@field last_result? integer the slot of the last result of a call that gives all it has

local function copy(map)
  local copied = {}
  for key, x in pairs(map) do
    copied[key] = x
  end
  return copied
end

---@param state vgpu.State
---@param path vgpu.Path
---@return vgpu.State
function states.fork(state, path)
  local slots, cells, boxes = copy(state.slots), copy(state.cells), state.boxes and copy(state.boxes)
  return { path = path, slots = slots, top = state.top, cells = cells, boxes = boxes, last_result = state.last_result }
end

---@param state vgpu.State
---@param live {[integer]: boolean, from: number} all slots count from `from` on
function states.forget_all_but(state, live)
  for slot in pairs(state.slots) do
    if not live[slot] and slot < live.from then state.slots[slot] = nil end
  end
end

---The states in which a condition is true and false, where those can be.
---@param state vgpu.State
---@param condition vgpu.Scalar
---@return vgpu.State?
---@return vgpu.State?
function states.split(state, condition)
  if condition.kind == "static" then return condition.value and state or nil, not condition.value and state or nil end
  local yes, no = paths.narrow(state.path, condition.node, false), paths.narrow(state.path, condition.node, true)
  return states.fork(state, yes), states.fork(state, no)
end

---A table that was made on one side alone cannot be reached on the other.
---@param choice vgpu.Tensor
---@param yes table<integer, vgpu.Scalar>
---@param no table<integer, vgpu.Scalar>
---@param dtype string
---@return table<integer, vgpu.Scalar>
function states.merge_cells(choice, yes, no, dtype)
  local merged, differing = copy(yes), {}
  for cell, x in pairs(no) do
    if not yes[objects.owner(cell)] then merged[cell] = x end
    differing[cell] = merged[cell] ~= x or nil
  end
  for cell in pairs(yes) do
    if not no[cell] and no[objects.owner(cell)] then differing[cell] = true end
  end
  for _, cell in ipairs(arguments.sorted_keys(differing)) do
    merged[cell] = scalars.choose(choice, yes[cell] or NIL, no[cell] or NIL, dtype)
  end
  return merged
end

---The latest are the likeliest to have parted last, so they merge first.
---@param list vgpu.State[]
---@param dtype string
---@return vgpu.State
function states.merge(list, dtype)
  local merged = list[#list]
  for i = #list - 1, 1, -1 do
    local path, choice, is_first = paths.join(list[i].path, merged.path)
    local yes, no = is_first and list[i] or merged, is_first and merged or list[i]
    local cells = states.merge_cells(choice, yes.cells, no.cells, dtype)
    merged = { path = path, slots = {}, top = math.max(yes.top, no.top), cells = cells }
    merged.boxes, merged.last_result = yes.boxes or no.boxes, yes.last_result
    for slot, box in pairs(yes.boxes and no.boxes or {}) do
      merged.boxes[slot] = merged.boxes[slot] or box
    end
    for slot = 0, merged.top do
      merged.slots[slot] = scalars.choose(choice, yes.slots[slot] or NIL, no.slots[slot] or NIL, dtype)
    end
  end
  return merged
end

---@param state vgpu.State
---@param first integer
---@param last integer
---@return vgpu.Scalar[]
function states.slots_between(state, first, last)
  local list = {}
  for slot = first, last do
    list[#list + 1] = state.slots[slot] or NIL
  end
  return list
end

return states
