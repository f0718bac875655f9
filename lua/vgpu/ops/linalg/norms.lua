-- vg.linalg: norms and condition numbers.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local lapack = require "vgpu.ops.linalg.lapack"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"

local library, in_floats = registry.library, lapack.in_floats
local define = registry.definer("linalg")

local INFINITY = math.huge

---The largest of magnitudes, which is 0 if there are none; or the smallest, for a negative order.
---@param magnitudes vgpu.Tensor
---@param order number
---@param axis any
---@param keepdims? boolean
---@return vgpu.Tensor
local function extreme(magnitudes, order, axis, keepdims)
  if order < 0 then return library.min(magnitudes, axis, keepdims) end
  return library.max(magnitudes, axis, keepdims, (lengths.vary(magnitudes) or magnitudes.size == 0) and 0 or nil)
end

---x ^ exponent, whose derivative at 0 is taken as 0 where it would be infinite.
---@param x vgpu.Tensor
---@param exponent number
---@return vgpu.Tensor
local function power_off_zero(x, exponent)
  if exponent > 1 or not operands.is_traced(x) then return library.power(x, exponent) end
  local is_zero = library.equal(x, 0)
  return library.where(is_zero, 0 ^ exponent, library.power(library.where(is_zero, 1, x), exponent))
end

---@param x vgpu.Tensor
---@param order any
---@param axis any
---@param keepdims any
---@return vgpu.Tensor
local function vector_norm(x, order, axis, keepdims)
  order = arguments.number(order or 2, "the order of a vector's norm")
  if order ~= order then errors.raise("the order cannot be NaN") end
  if order == 2 then return operands.root(library.sum(operands.squared_magnitude(x), axis, nil, keepdims)) end
  local magnitudes = library.absolute(x)
  if math.abs(order) == INFINITY then return extreme(magnitudes, order, axis, keepdims) end
  if order == 0 then return library.astype(library.count_nonzero(magnitudes, axis, keepdims), magnitudes.dtype) end
  if order == 1 then return library.sum(magnitudes, axis, nil, keepdims) end
  return power_off_zero(library.sum(power_off_zero(magnitudes, order), axis, nil, keepdims), 1 / order)
end

local MATRIX_ORDERS =
  { fro = true, nuc = true, true, true, [-1] = true, [-2] = true, [INFINITY] = true, [-INFINITY] = true }

---@param order any
---@param default number|string
---@return any
local function matrix_order(order, default)
  if rawequal(order, nil) then return default end
  if MATRIX_ORDERS[order] then return order end
  return errors.raise(
    "the order of a matrix's norm is 'fro', 'nuc', or 1, 2 or inf with either sign, not %s",
    errors.show(order)
  )
end

---@param x vgpu.Tensor
---@param order any
---@param axes integer[] those of the rows and of the columns
---@param keepdims any
---@return vgpu.Tensor
local function matrix_norm(x, order, axes, keepdims)
  order = matrix_order(order, "fro")
  if order == "fro" then return vector_norm(x, 2, axes, keepdims) end
  x = library.moveaxis(x, axes, { -2, -1 })
  local norm
  if order == "nuc" then
    norm = library.sum(library["linalg.svdvals"](x), -1)
  elseif math.abs(order) == 2 then
    norm = extreme(library["linalg.svdvals"](x), order, -1)
  else
    norm = extreme(library.sum(library.absolute(x), math.abs(order) == 1 and -2 or -1), order, -1)
  end
  return arguments.flag(keepdims, "keepdims") and library.expand_dims(norm, axes) or norm
end

define(
  "linalg.vector_norm(x, ord?, axis?, keepdims?)",
  "The norm of order ord (2) of the elements over some axes, or of all.",
  in_floats(1, vector_norm)
)

define(
  "linalg.matrix_norm(x, ord?, keepdims?)",
  "The norm of the matrices on the last two axes: 'fro', 'nuc', or 1, 2 or inf with either sign.",
  in_floats(1, function(x, order, keepdims)
    lapack.sides(x)
    return matrix_norm(x, order, { -2, -1 }, keepdims)
  end)
)

define(
  "linalg.norm(x, ord?, axis?, keepdims?)",
  "A vector norm along one axis or a matrix norm over two; by default, the root of the sum of all squares.",
  in_floats(1, function(x, order, axis, keepdims)
    if rawequal(order, nil) and rawequal(axis, nil) then return vector_norm(x, 2, nil, keepdims) end
    local axes = arguments.axes(axis, x.ndim)
    if #axes == 1 then return vector_norm(x, order, axes, keepdims) end
    if #axes == 2 then return matrix_norm(x, order, axes, keepdims) end
    return errors.raise("needs one axis or two, not %d: linalg.vector_norm takes any number", #axes)
  end)
)

registry.definer("linalg", "cpu")(
  "linalg.cond(a, p?)",
  "The condition number in the matrix norm of order p (2); inf for a singular matrix.",
  in_floats(1, function(a, order)
    order = matrix_order(order, 2)
    local m, n = lapack.sides(a)
    if m * n == 0 then errors.raise("an empty matrix has no condition number") end
    local ratio
    if order == 2 or order == -2 then
      local s = library["linalg.svdvals"](a)
      ratio = library.divide(extreme(s, order, -1), extreme(s, -order, -1))
    else
      local inverse, axes = lapack.inverse(a, lapack.ALLOW_SINGULAR + lapack.ALLOW_NON_FINITE), { -2, -1 }
      local is_finite = library.isfinite(inverse)
      ratio =
        library.multiply(matrix_norm(a, order, axes), matrix_norm(library.where(is_finite, inverse, 0), order, axes))
      ratio = library.where(library.all(is_finite, axes), ratio, INFINITY)
    end
    return library.where(library.isnan(ratio), INFINITY, ratio)
  end)
)
