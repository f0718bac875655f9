-- PyTorch's dropout layer.

local arguments = require "vgpu.core.arguments"
local layer = require "vgpu.ops.neural.layer"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"

local library = registry.library
local define = registry.definer("neural")

define(
  "dropout(x, p?, training?, key?)",
  "x with each element zeroed with probability p (0.5), and the rest divided by 1 - p.",
  operands.on_reals(function(x, p, training, key)
    p = layer.setting(x.dtype, p, "p", 0.5, 1)
    if not arguments.flag(training, "training", true) then return operands.unchanged(x) end
    -- A p of 0 still draws, so that the global stream moves on as it does when that p is traced.
    local drops = not rawequal(p, 0)
    local chances = library["random.uniform"](drops and x.shape or {}, nil, nil, "float32", x.device, key)
    if not drops then return operands.unchanged(x) end
    local scale = library.divide(1, library.add(library.subtract(1, p), library.equal(p, 1)))
    local is_kept = library.greater_equal(chances, type(p) == "number" and p or library.astype(p, "float32"))
    return library.where(is_kept, library.multiply(x, scale), 0)
  end)
)
