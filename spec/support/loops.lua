-- Runs a function both as jit would and op by op, and shows the loops that the optimiser leaves in it.

local ffi = require "ffi"
local vg = require "vgpu"
local engine = require "vgpu.core.engine"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"

local loops = {}

local function trace(f, ...)
  local leaves = {}
  local structure = trees.flatten_all(leaves, false, ...)
  return tracing.trace(f, structure, leaves), leaves
end

--- The optimised program, as text.
function loops.text(f, ...)
  local optimised, text = tracing.make_program(engine.C.vg_optimise, trace(f, ...).handle), ffi.new("const char *[1]")
  engine.check(engine.C.vg_program_text(text, optimised.handle))
  return ffi.string(text[0])
end

--- The loops of the optimised program in order, as "I" for an independent one and "s" for a sequential one.
function loops.marks(f, ...)
  local marks = {}
  for kind in loops.text(f, ...):gmatch("= (%a* ?)loop ") do marks[#marks + 1] = kind == "" and "s" or "I" end
  return table.concat(marks)
end

--- The results as a list, with nothing optimised or fused.
function loops.op_by_op(f, ...)
  local program, leaves = trace(f, ...)
  return tracing.call(program, leaves, engine.C.vg_interpret)
end

--- Asserts that jit gives those results: exactly, or to within `tolerance` of the largest element.
function loops.check(tolerance, f, ...)
  local expected, actual = loops.op_by_op(f, ...), { vg.jit(f)(...) }
  assert(#actual == #expected and #actual > 0)
  for i, wanted in ipairs(expected) do
    local got = vg.array(actual[i])
    assert(got.dtype == wanted.dtype and table.concat(got.shape, " ") == table.concat(wanted.shape, " "))
    local is_close = got:eq(wanted)
    if tolerance > 0 then is_close = (got - wanted):abs():le(tolerance * wanted:abs():max()) end
    assert(vg.all(is_close), ("result %d differs"):format(i))
  end
end

return loops
