-- assert and error inside a kernel. Each is a check that gives 0. The engine drops a check that nothing reads, so their
-- sum is a variable like any other, which at the end is subtracted from all that the kernel gives.

local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local objects = require "vgpu.kernel.compiler.objects"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"

local assertions = {}

local SUM, RUN_OUT, LONGEST_MESSAGE = "assertions", "counts", 200
local OUT_OF_COUNTS = "a loop counted to 2^31, where the kernel's 32-bit counters end"

---@param cx vgpu.Compilation
function assertions.begin(cx)
  objects.set(cx, cx.globals, SUM, scalars.static(0))
  objects.set(cx, cx.globals, RUN_OUT, scalars.static(false))
end

---Makes a check count even if nothing else reads it.
---@param cx vgpu.Compilation
---@param zero vgpu.Tensor what it gives
function assertions.keep(cx, zero)
  local sum = library.add(scalars.node_as(objects.get(cx.state, cx.globals, SUM), "int32"), zero)
  objects.set(cx, cx.globals, SUM, scalars.int(sum))
end

local function fail_unless(cx, holds, message, otherwise)
  if holds.kind == "static" and holds.value then return end
  local words = message and scalars.is_static(message, "string") and message.value:sub(1, LONGEST_MESSAGE) or otherwise
  local fails = library.logical_and(paths.condition(cx.path), library.logical_not(scalars.node_as(holds, "bool")))
  local place = bytecode.place(cx.frame.prototype, cx.frame.pc)
  assertions.keep(cx, engine.make(engine.C.vg_check_assertion, fails, ("%s, %s"):format(words, place)))
end

---@param cx vgpu.Compilation
---@param x? vgpu.Scalar
---@param ... vgpu.Scalar
---@return vgpu.Scalar[]
function assertions.assert(cx, x, ...)
  x = x or scalars.NIL
  fail_unless(cx, arithmetic.truth(cx, x), (...), "assertion failed")
  return { scalars.sides(x) or x, ... }
end

---@param cx vgpu.Compilation
---@param message? vgpu.Scalar
---@return vgpu.Scalar[]
function assertions.error(cx, message)
  fail_unless(cx, scalars.static(false), message, "the function called error")
  return {}
end

---Fails the points of a state for which a 32-bit count has run out. A check would slow the loops around this one, so
---it is only noted until the end.
---@param cx vgpu.Compilation
---@param state vgpu.State
---@param has_run_out vgpu.Tensor
function assertions.check_count(cx, state, has_run_out)
  local before = scalars.node_as(objects.get(state, cx.globals, RUN_OUT), "bool")
  local node = library.logical_or(before, library.logical_and(paths.condition(state.path), has_run_out))
  state.cells[objects.cell(cx, cx.globals, RUN_OUT)] = { kind = "bool", node = node }
end

---Once the function has returned: a value as it is, unless an assertion has failed.
---@param cx vgpu.Compilation
---@param node vgpu.Tensor
---@return vgpu.Tensor
function assertions.guard(cx, node)
  local zero = objects.get(cx.state, cx.globals, SUM).node
  local has_run_out = objects.get(cx.state, cx.globals, RUN_OUT).node
  if has_run_out then
    zero = library.add(engine.make(engine.C.vg_check_assertion, has_run_out, OUT_OF_COUNTS), zero or 0)
  end
  if not zero then return node end
  if node.dtype == "bool" then return library.logical_and(node, library.equal(zero, 0)) end
  return library.subtract(node, library.astype(zero, node.dtype))
end

return assertions
