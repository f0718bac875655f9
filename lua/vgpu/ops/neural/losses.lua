-- PyTorch's cross-entropy loss. Classes are picked by a mask, which fuses with the softmax where a gather would not.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local layer = require "vgpu.ops.neural.layer"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"

local library, show_shape = registry.library, arguments.show_shape
local define = registry.definer("neural")

local IGNORED_CLASS = -100

---@class vgpu.Scores
---@field costs vgpu.Tensor the loss if each class were the right one, with the classes last
---@field weight? vgpu.Tensor
---@field smoothing vgpu.Operand

---@param scores vgpu.Scores
---@param target vgpu.Tensor
---@return vgpu.Tensor losses
---@return number count what their mean divides by
local function against_probabilities(scores, target)
  local costs, smoothing = scores.costs, scores.smoothing
  target = library.astype(target, costs.dtype)
  if not rawequal(smoothing, 0) then
    local even = library.divide(smoothing, costs.shape[costs.ndim])
    target = library.add(library.multiply(target, library.subtract(1, smoothing)), even)
  end
  local losses = library.sum(library.multiply(costs, target), -1)
  return losses, losses.size
end

---@param scores vgpu.Scores
---@param classes vgpu.Tensor
---@param ignored integer
---@return vgpu.Tensor losses
---@return vgpu.Tensor count what their mean divides by
local function against_classes(scores, classes, ignored)
  local costs, smoothing = scores.costs, scores.smoothing
  local n, counts = costs.shape[costs.ndim], library.not_equal(classes, ignored)
  classes = library.astype(engine.make(engine.C.vg_check_positions, library.where(counts, classes, 1), n), "int32")
  local is_right = library.equal(library.expand_dims(classes, -1), library.arange(1, n + 1, 1, "int32", costs.device))
  local losses = library.sum(library.where(is_right, costs, 0), -1)
  if not rawequal(smoothing, 0) then
    local even = library.multiply(library.mean(costs, -1), smoothing)
    even = library.where(library.equal(smoothing, 0), 0, even) -- a traced 0, times the infinite cost of a masked class
    losses = library.add(library.multiply(losses, library.subtract(1, smoothing)), even)
  end
  local shares = scores.weight and library.where(counts, library.take(scores.weight, classes), 0) or counts
  return library.where(counts, losses, 0), library.sum(shares, nil, costs.dtype)
end

---@param shape integer[] of the logits
---@param axis integer
---@param target vgpu.Tensor
---@return boolean whether the target is probabilities, and not classes
local function has_probabilities(shape, axis, target)
  local given, of_classes = show_shape(target.shape), { unpack(shape) }
  table.remove(of_classes, axis)
  if given == show_shape(of_classes) and target.dtype ~= "bool" then return false end
  if given == show_shape(shape) and operands.is_inexact(target) then return true end
  return errors.raise(
    "logits of %s have their classes along axis %d, so the target must be classes of %s or float probabilities of %s, "
      .. "not %s %s%s",
    show_shape(shape),
    axis,
    show_shape(of_classes),
    show_shape(shape),
    target.dtype,
    given,
    #shape > 2 and "; if the classes are last, pass logits:moveaxis(-1, 2)" or ""
  )
end

define(
  "cross_entropy(logits, target, weight?, ignore_index?, reduction?, label_smoothing?)",
  "The mean of -log_softmax at the right classes, from 1, for logits of {classes} or {batch, classes, ...}.",
  operands.on_reals(function(logits, target, weight, ignore_index, reduction, smoothing)
    local shape, axis = operands.with_axes(logits, 1).shape, math.min(logits.ndim, 2)
    if shape[axis] == 0 then errors.raise("logits of %s have no classes", show_shape(shape)) end
    target = operands.not_complex(target, "the target")
    reduction = arguments.choice(reduction, "reduction", { "mean", "sum", "none" })
    local scores = {
      costs = library.negative(library.log_softmax(library.moveaxis(logits, axis, -1))),
      weight = not rawequal(weight, nil) and layer.vector(weight, shape[axis], "the weight", logits) or nil,
      smoothing = layer.setting(logits.dtype, smoothing, "label_smoothing", 0, 1),
    }
    if scores.weight then scores.costs = library.multiply(scores.costs, scores.weight) end
    local losses, count
    if has_probabilities(shape, axis, target) then
      if not rawequal(ignore_index, nil) then errors.raise("ignore_index goes with classes, not probabilities") end
      losses, count = against_probabilities(scores, library.moveaxis(target, axis, -1))
    else
      ignore_index = rawequal(ignore_index, nil) and IGNORED_CLASS or arguments.integer(ignore_index, "ignore_index")
      losses, count = against_classes(scores, target, ignore_index)
    end
    if reduction == "none" then return losses end
    return reduction == "sum" and library.sum(losses) or library.divide(library.sum(losses), count)
  end)
)
