-- Products of vectors and matrices, sums of products over chosen axes, and the Kronecker and cross products.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, tensor, show_shape = registry.library, values.tensor, arguments.show_shape
local define = registry.definer("products")

local matmul = define("matmul(a, b)", "The matrix product, with leading axes broadcast.", function(a, b)
  return (engine.make(engine.C.vg_matmul, values.operand(a), values.operand(b)))
end)

define("dot(a, b)", "The sum of products over the last axis of a and the last but one of b.", function(a, b)
  if type(a) == "number" or type(b) == "number" then return library.multiply(a, b) end
  a, b = tensor(a), tensor(b)
  if a.ndim == 0 or b.ndim == 0 then return library.multiply(a, b) end
  if b.ndim <= 2 then return matmul(a, b) end
  if lengths.vary(a) or lengths.vary(b) then -- no axes can be merged, so each row of a meets the whole batch of b
    local added = {}
    for d = 1, b.ndim - 1 do
      added[d] = -1 - d
    end
    return library.squeeze(matmul(library.expand_dims(a, added), b), -2)
  end
  if a.shape[a.ndim] ~= b.shape[b.ndim - 1] then
    errors.raise(
      "cannot multiply the shapes %s and %s: their inner sizes differ",
      show_shape(a.shape),
      show_shape(b.shape)
    )
  end
  return library.tensordot(a, b, { -1, -2 })
end)

define("outer(a, b)", "The matrix of every element of a times every element of b.", function(a, b)
  a = library.ravel(a)
  return library.multiply(lengths.reshape(a, { values.largest_shape(a)[1], 1 }), library.ravel(b))
end)

-- ---- Contractions ----

define = registry.definer("contractions")

---@param a vgpu.Tensor
---@param a_axis integer from 1
---@param b vgpu.Tensor
---@param b_axis integer
local function check_pair(a, a_axis, b, b_axis)
  if lengths.vary(a, a_axis) or lengths.vary(b, b_axis) then return end -- it is checked when it is known
  if values.largest_shape(a)[a_axis] == values.largest_shape(b)[b_axis] then return end
  errors.raise(
    "cannot sum over axis %d of the shape %s and axis %d of %s: their sizes differ",
    a_axis,
    show_shape(a.shape),
    b_axis,
    show_shape(b.shape)
  )
end

---@param axes any
---@param a vgpu.Tensor
---@param b vgpu.Tensor
---@return integer[] those of a
---@return integer[] those of b
local function paired_axes(axes, a, b)
  if type(axes) == "table" then
    if arguments.length(axes) ~= 2 then errors.raise("axes must be a count, or a list of a's axes and b's") end
    return arguments.axes(axes[1], a.ndim), (arguments.axes(axes[2], b.ndim))
  end
  local count, left, right = arguments.count(axes, "axes"), {}, {}
  if count > math.min(a.ndim, b.ndim) then
    errors.raise("cannot sum over %d axes of the shapes %s and %s", count, show_shape(a.shape), show_shape(b.shape))
  end
  for i = 1, count do
    left[i], right[i] = a.ndim - count + i, i
  end
  return left, right
end

---Without an output, einsum orders the letters that are not summed over by the alphabet, in which capitals come first.
---@param a vgpu.Tensor
---@param left integer[]
---@param b vgpu.Tensor
---@param right integer[]
---@return string
local function subscripts_of(a, left, b, right)
  local first, second = {}, {}
  for d = 1, a.ndim do
    first[d] = string.char(("A"):byte() + d)
  end
  for d = 1, b.ndim do
    second[d] = string.char(("a"):byte() + d)
  end
  for i, d in ipairs(right) do
    second[d] = first[left[i]]
  end
  return table.concat(first) .. "," .. table.concat(second)
end

local tensordot = define(
  "tensordot(a, b, axes?)",
  "The sum of products over a's last axes (2) and as many first ones of b, or over {a's axes, b's axes}.",
  function(a, b, axes)
    a, b = library.asarray(a), library.asarray(b) -- einsum would take a traced number as weak
    local left, right = paired_axes(rawequal(axes, nil) and 2 or axes, a, b)
    if #left ~= #right then errors.raise("got %d axes for a, but %d for b", #left, #right) end
    for i, d in ipairs(left) do
      check_pair(a, d, b, right[i])
    end
    return library.einsum(subscripts_of(a, left, b, right), a, b)
  end
)

define("inner(a, b)", "The sum of products over the last axes of a and b.", function(a, b)
  if type(a) == "number" or type(b) == "number" then return library.multiply(a, b) end
  a, b = tensor(a), tensor(b)
  if a.ndim == 0 or b.ndim == 0 then return library.multiply(a, b) end
  if lengths.vary(a) or lengths.vary(b) then return library.dot(a, b.ndim > 1 and b.mT or b) end
  return tensordot(a, b, { -1, -1 })
end)

define("vdot(a, b)", "The sum of conj(a) * b, with both flattened.", function(a, b)
  a, b = library.ravel(a), library.ravel(b)
  local are_fixed = not (lengths.vary(a) or lengths.vary(b))
  if are_fixed and #a ~= #b then errors.raise("a has %d elements, but b has %d", #a, #b) end
  return library.matmul(library.conj(a), b)
end)

define("vecdot(a, b, axis?)", "The sum of conj(a) * b along an axis (-1); the others broadcast.", function(a, b, axis)
  a, b, axis = operands.with_axes(a, 1), operands.with_axes(b, 1), rawequal(axis, nil) and -1 or axis
  check_pair(a, arguments.axis(axis, a.ndim), b, arguments.axis(axis, b.ndim))
  return library.einsum("...i,...i", library.conj(library.moveaxis(a, axis, -1)), library.moveaxis(b, axis, -1))
end)

define("matvec(a, v)", "Matrices times vectors, with leading axes broadcast.", function(a, v)
  a, v = operands.with_axes(a, 2), operands.with_axes(v, 1)
  check_pair(a, a.ndim, v, v.ndim)
  return library.einsum("...ij,...j", a, v)
end)

define("vecmat(v, a)", "Conjugated vectors times matrices, with leading axes broadcast.", function(v, a)
  v, a = operands.with_axes(v, 1), operands.with_axes(a, 2)
  check_pair(v, v.ndim, a, a.ndim - 1)
  return library.einsum("...i,...ij", library.conj(v), a)
end)

define("kron(a, b)", "The Kronecker product: a copy of b, scaled, in the place of each element of a.", function(a, b)
  if type(a) == "number" or type(b) == "number" then return library.multiply(a, b) end
  a, b = tensor(a), tensor(b)
  local outer, inner, left, right, shape = a.shape, b.shape, {}, {}, {}
  local ndim = math.max(#outer, #inner)
  for d = 1, ndim do
    local blocks, size = outer[d - ndim + #outer] or 1, inner[d - ndim + #inner] or 1
    shape[d] = blocks * size
    if blocks ~= 1 then
      left[#left + 1], right[#right + 1] = blocks, 1
    end
    if size ~= 1 then
      left[#left + 1], right[#right + 1] = 1, size
    end
  end
  return library.reshape(library.multiply(library.reshape(a, left), library.reshape(b, right)), shape)
end)

---@param x vgpu.Operand
---@param axis any
---@return vgpu.Tensor[]
local function components(x, axis)
  x = operands.with_axes(x, 1)
  axis = arguments.axis(axis or -1, x.ndim)
  if x.shape[axis] ~= 3 then
    errors.raise("needs vectors of 3, but axis %d of the shape %s has %d", axis, show_shape(x.shape), x.shape[axis])
  end
  local parts = {}
  for i = 1, 3 do
    parts[i] = index.read(x, index.along(axis, i))
  end
  return parts
end

define(
  "cross(a, b, axisa?, axisb?, axisc?, axis?)",
  "The cross product of vectors of 3, which lie along the given axes (-1) of a, b and the result; axis sets all.",
  operands.rounded_once(function(a, b, a_axis, b_axis, result_axis, axis)
    local p, q, parts = components(a, axis or a_axis), components(b, axis or b_axis), {}
    for i = 1, 3 do
      local j, k = i % 3 + 1, (i + 1) % 3 + 1
      parts[i] = library.subtract(library.multiply(p[j], q[k]), library.multiply(p[k], q[j]))
    end
    return library.stack(parts, axis or result_axis or -1)
  end, 1, 2)
)
