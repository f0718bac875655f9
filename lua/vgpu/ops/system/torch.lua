-- Functions that PyTorch or Torch7 have and NumPy lacks. Their positions and axes start at 1, like all others.

local arguments = require "vgpu.core.arguments"
local between = require "vgpu.compose.between"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, tensor, show_shape = registry.library, values.tensor, arguments.show_shape
local define = registry.definer("torch")

for name, dtype in pairs {
  double = "float64",
  float = "float32",
  half = "float16",
  long = "int64",
  int = "int32",
  short = "int16",
  byte = "uint8",
} do
  define(name .. "(x)", ("x as %s."):format(dtype), function(x)
    return library.astype(x, dtype)
  end)
end

define("type_as(x, other)", "x in the dtype of another tensor.", function(x, other)
  return library.astype(x, tensor(other).dtype)
end)

define("cpu(x)", "x on the CPU.", function(x)
  return library.to(x, "cpu")
end)

define("t(x)", "The transpose of a matrix; a vector stays as it is.", function(x)
  x = tensor(x)
  if x.ndim > 2 then errors.raise("needs at most two dimensions, but the shape is %s", show_shape(x.shape)) end
  return library.transpose(x)
end)

define("reshape_as(x, other)", "x in the shape of another tensor.", function(x, other)
  return library.reshape(x, tensor(other).shape)
end)

define("expand_as(x, other)", "x broadcast to the shape of another tensor.", function(x, other)
  return library.broadcast_to(x, tensor(other).shape)
end)

define("expand(x, shape...)", "x broadcast to a shape, in which -1 keeps a size.", function(x, shape)
  x, shape = tensor(x), arguments.integers(shape, "a size")
  for d, size in ipairs(shape) do
    shape[d] = size == -1 and x.shape[d - #shape + x.ndim] or size
  end
  return library.broadcast_to(x, shape)
end)

define("unflatten(x, axis, sizes)", "x with one axis made into several; one size may be -1.", function(x, axis, sizes)
  x, sizes = tensor(x), arguments.integers(sizes, "a size")
  axis = arguments.axis(axis, x.ndim)
  local shape = x.shape
  local parts = library.reshape(library.broadcast_to(false, { table.remove(shape, axis) }), sizes).shape
  for i, size in ipairs(parts) do
    table.insert(shape, axis + i - 1, size)
  end
  return library.reshape(x, shape)
end)

define(
  "narrow(x, axis, start, length)",
  "length items along an axis, from a start that may be traced.",
  function(x, axis, ...)
    x = tensor(x)
    local start, length = ...
    return index.read(x, index.along(arguments.axis(axis, x.ndim), library.ds(start, length)))
  end
)

define(
  "chunk(x, count, axis?)",
  "A list of at most count pieces along an axis (1), all but the last of one size.",
  function(x, count, axis)
    x, count = tensor(x), arguments.count(count, "count")
    if count == 0 then errors.raise("needs at least one piece") end
    local size = x.shape[arguments.axis(axis or 1, x.ndim)]
    local step = math.max(math.ceil(size / count), 1)
    if size % step == 0 then return library.split(x, size == 0 and count or size / step, axis) end
    return library.split(x, library.arange(step, size, step, "int64", "cpu"), axis)
  end
)

define("index_select(x, axis, positions)", "take, with the axis first.", function(x, axis, positions)
  return library.take(x, library.atleast_1d(positions), arguments.any_axis(axis))
end)

define(
  "gather(x, axis, positions)",
  "In the shape of positions, the element of x at each one's place, but at that position along the axis.",
  function(x, axis, positions)
    x, positions = tensor(x), tensor(positions)
    axis = arguments.axis(axis, x.ndim)
    local key = {}
    for d, size in ipairs(x.shape) do
      local wanted = positions.shape[d]
      if positions.ndim ~= x.ndim or (d ~= axis and wanted > size) then
        errors.raise(
          "positions of shape %s do not fit in the shape %s",
          show_shape(positions.shape),
          show_shape(x.shape)
        )
      end
      key[d] = d == axis and {} or { 1, wanted }
    end
    return library.take_along_axis(index.read(x, key), positions, axis)
  end
)

define("masked_fill(x, mask, value)", "x with a value where a mask is true.", function(x, mask, value)
  x = tensor(x)
  return library.where(library.broadcast_to(mask, x.shape), operands.fitted(value, x.dtype, "the value", x.device), x)
end)

define("masked_select(x, mask)", "A vector of the elements where a mask is true; the two broadcast.", function(x, mask)
  return library.extract(library.broadcast_arrays(mask, x))
end)

define("clamp_min(x, min)", "x, raised to at least min.", function(x, min)
  return library.maximum(x, min)
end)

define("clamp_max(x, max)", "x, lowered to at most max.", function(x, max)
  return library.minimum(x, max)
end)

define("frac(x)", "x less its whole part.", function(x)
  return library.subtract(x, library.trunc(x))
end)

define(
  "lerp(a, b, weight)",
  "a + weight * (b - a), exact at both ends.",
  operands.rounded_once(function(a, b, weight)
    local dtype = dtypes.result("common", a, b, weight)
    local wraps = dtypes.is_inexact(dtype) and not dtypes.is_inexact(dtypes.result("common", a, b))
    if wraps then a, b = library.astype(a, dtype), library.astype(b, dtype) end -- before integers are subtracted
    return between.ends(a, b, library.subtract(b, a), weight, library.subtract(1, weight))
  end, 1, 2, 3)
)

define(
  "addmm(x, a, b, beta?, alpha?)",
  "beta * x + alpha * matmul(a, b); both factors are 1.",
  operands.rounded_once(function(x, a, b, beta, alpha)
    local product = library.multiply(library.matmul(a, b), alpha or 1)
    if rawequal(beta, 0) then x = library.zeros_like(x) end -- so that NaN in x does not count
    return library.add(library.multiply(x, beta or 1), product)
  end, 1, 2, 3, 4, 5)
)

for name, about in pairs { addcmul = { "*", "multiply" }, addcdiv = { "/", "divide" } } do
  define(
    name .. "(x, a, b, value?)",
    ("x + value (1) * a %s b."):format(about[1]),
    operands.rounded_once(function(x, a, b, value)
      return library.add(x, library[about[2]](library.multiply(a, value or 1), b))
    end, 1, 2, 3, 4)
  )
end

define(
  "norm(x, p?, axis?, keepdims?)",
  "The p-norm (2) of the elements over some axes, or of all.",
  function(x, p, axis, keepdims)
    return library["linalg.vector_norm"](x, not rawequal(p, "fro") and p or nil, axis, keepdims)
  end
)
