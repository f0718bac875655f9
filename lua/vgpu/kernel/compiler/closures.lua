-- Functions that a kernel defines, and their upvalues. One that is never assigned to is just a value. Any other is a
-- slot for its own function, and the cell of a box for inner ones: the two are made equal around each call, and when
-- its scope ends.

local objects = require "vgpu.kernel.compiler.objects"
local pairs = require "vgpu.core.pairs"
local scalars = require "vgpu.kernel.compiler.scalars"

local NIL = scalars.NIL

local closures = {}

---@class vgpu.Closure
---@field prototype vgpu.Prototype
---@field origin function the real function that it is, or that it is inside
---@field snapshot vgpu.Snapshot
---@field upvalues? {value: vgpu.Scalar?, box: vgpu.Object?, outer: integer?}[] an outer one is the origin's
---@field loop_depth? integer where it was made

local function box_of(cx, slot)
  local state = cx.state
  state.boxes = state.boxes or {}
  state.boxes[slot] = state.boxes[slot] or objects.make(cx, slot)
  return state.boxes[slot]
end

---@param cx vgpu.Compilation
---@param i vgpu.Instruction an FNEW
---@return vgpu.Scalar
function closures.make(cx, i)
  local around = cx.frame.closure
  local closure = { prototype = i.child, origin = around.origin, snapshot = around.snapshot, upvalues = {} }
  local made = scalars.static(function() -- it only has to be a function unlike any other
    return closure
  end)
  made.closure, closure.loop_depth = closure, cx.loop_depth
  for k, source in ipairs(i.child.upvalues) do
    if source.index then
      closure.upvalues[k] = around.upvalues and around.upvalues[source.index] or { outer = source.index }
    elseif source.is_fixed then -- a `local function` sees itself
      closure.upvalues[k] = { value = source.slot == i.a and made or cx.state.slots[source.slot] or NIL }
    else
      closure.upvalues[k] = { box = box_of(cx, source.slot) }
    end
  end
  return made
end

---Brings the boxes up to date.
---@param cx vgpu.Compilation
---@param state vgpu.State
---@param closed? integer the slots from here on go out of scope
function closures.save(cx, state, closed)
  for slot, box in pairs(state.boxes or {}) do
    state.cells[box.id], state.cells[objects.cell(cx, box, 1)] = scalars.TRUE, state.slots[slot]
    if closed and slot >= closed then state.boxes[slot] = nil end
  end
end

---Brings the slots up to date.
---@param state vgpu.State
function closures.restore(state)
  for slot, box in pairs(state.boxes or {}) do
    state.slots[slot] = objects.get(state, box, 1)
  end
end

---@param cx vgpu.Compilation
---@param index integer
---@return vgpu.Scalar
function closures.get(cx, index)
  local closure = cx.frame.closure
  local upvalue = closure.upvalues and closure.upvalues[index] or { outer = index }
  if upvalue.outer then return cx:admit(closure.snapshot:upvalue(closure.origin, upvalue.outer)) end
  return upvalue.value or objects.get(cx.state, upvalue.box, 1)
end

---@param cx vgpu.Compilation
---@param index integer
---@param x vgpu.Scalar
function closures.set(cx, index, x)
  local upvalues = cx.frame.closure.upvalues
  local box = upvalues and upvalues[index].box
  if not box then cx:refuse("a write to an upvalue from outside the kernel (add to a Ref in a vg.kernel)") end
  objects.set(cx, box --[[@as vgpu.Object]], 1, x)
end

return closures
