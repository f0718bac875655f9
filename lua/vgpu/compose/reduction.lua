-- The engine's reductions, for the functions that are built on them.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local C = engine.C

local reduction = {}

---@param how integer
---@param x vgpu.Operand
---@param axis any
---@param dtype? string
---@param flags integer
---@return vgpu.Tensor
local function reduce(how, x, axis, dtype, flags)
  local count, axes = 0, nil
  if type(x) == "table" then x = values.tensor(x) end
  if not (rawequal(axis, nil) or slices.is_axis_of_scalar(x, axis)) then
    count, axes = arguments.to_c(arguments.any_axes(axis))
  end
  local reduced = engine.make(C.vg_reduce, values.operand(x), how, count, axes, dtypes.id_or_infer(dtype), flags)
  arguments.give_back(axes)
  return reduced
end

---@param how integer a vg_reduction
---@param x vgpu.Operand
---@param axis any
---@param keepdims any
---@param dtype? string
---@return vgpu.Tensor
function reduction.now(how, x, axis, keepdims, dtype)
  return reduce(how, x, axis, dtype, arguments.flag(keepdims, "keepdims") and C.VG_KEEP_AXES or 0)
end

---A reduction that keeps its axes and waits, so that it shares a kernel with what is done to it next.
---It holds on to its input, so pass the final result to `finish`.
---@param how integer
---@param x vgpu.Operand
---@param axis any
---@param dtype? string
---@return vgpu.Tensor
function reduction.deferred(how, x, axis, dtype)
  return reduce(how, x, axis, dtype, C.VG_KEEP_AXES + C.VG_DEFER)
end

---A max or a min that is no error over a run-time length of 0, where it is the worst value of its dtype.
---@param how integer
---@param x vgpu.Operand
---@param axis any
---@param flags integer
---@return vgpu.Tensor
function reduction.of_any_length(how, x, axis, flags)
  return reduce(how, x, axis, nil, flags + C.VG_MAY_BE_EMPTY)
end

---Computes a result made from deferred reductions, dropping their axes unless they are to be kept.
---@param x vgpu.Tensor
---@param axis any
---@param keepdims any
---@return vgpu.Tensor
function reduction.finish(x, axis, keepdims)
  if arguments.flag(keepdims, "keepdims") then return values.computed(x) end
  if rawequal(axis, nil) then return values.computed(lengths.reshape(x, {})) end
  local _, reduced = arguments.axes(axis, x.ndim)
  local shape = {}
  for d, size in ipairs(values.largest_shape(x)) do
    shape[#shape + 1] = not reduced[d] and size or nil
  end
  return values.computed(lengths.reshape(x, shape))
end

---@param x vgpu.Operand
---@param dtype? string by default, that of x if it is a float or complex, and otherwise the default float
---@return vgpu.Tensor
function reduction.as_floats(x, dtype)
  x = values.tensor(x)
  local float = dtypes.get(dtype or dtypes.result("float", x))
  if not dtypes.is_inexact(float.name) then errors.raise("works in a float dtype, not %s", dtype) end
  return (engine.make(C.vg_cast, x, float.id))
end

---As as_floats, but halves are widened, so that a formula of several steps rounds only its result.
---@param x vgpu.Operand
---@param dtype? string
---@return vgpu.Tensor
---@return string dtype the one for the result
function reduction.widened(x, dtype)
  x = reduction.as_floats(x, dtype)
  return engine.make(C.vg_cast, x, dtypes.get(dtypes.result("working", x)).id), x.dtype
end

---How many elements go into each result.
---@param x vgpu.Tensor
---@param axis any
---@return integer
function reduction.length(x, axis)
  local shape, length = x.shape, 1
  for _, d in ipairs((arguments.axes(axis, #shape))) do
    length = length * shape[d]
  end
  return length
end

return reduction
