-- vg.linalg: solutions, inverses, determinants and Cholesky factors.

local arguments = require "vgpu.core.arguments"
local differentiable = require "vgpu.compose.differentiable"
local errors = require "vgpu.core.errors"
local lapack = require "vgpu.ops.linalg.lapack"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"

local library, show_shape = registry.library, arguments.show_shape
local adjoint, in_floats, product = lapack.adjoint, lapack.in_floats, lapack.product
local define = registry.definer("linalg", "cpu, and gl up to 32 by 32")
local define_on_cpu = registry.definer("linalg", "cpu")

---@param a vgpu.Tensor
---@param b vgpu.Tensor one vector, or matrices
---@param option integer
---@return vgpu.Tensor
local function solve(a, b, option)
  local n, shape = lapack.side(a), b.shape
  if shape[math.max(#shape - 1, 1)] ~= n then
    errors.raise(
      "a has shape %s, so b must be a vector of %d or matrices with %d rows, but its shape is %s",
      show_shape(a.shape),
      n,
      n,
      show_shape(shape)
    )
  end
  if #shape > 1 then return lapack.solve(a, b, option) end
  return library.squeeze(lapack.solve(a, library.expand_dims(b, 2), option), -1)
end

define(
  "linalg.solve(a, b)",
  "The x for which a x = b; b is one vector, or matrices.",
  in_floats(2, function(a, b)
    return solve(a, b, 0)
  end)
)

local TRANSPOSITIONS = { [0] = "N", "T", "C" }

define(
  "linalg.solve_triangular(a, b, trans?, lower?, unit_diagonal?)",
  "solve, reading only a's upper triangle or its lower; trans is 'N', 'T' for its transpose or 'C' for its adjoint.",
  in_floats(2, function(a, b, trans, lower, unit_diagonal)
    trans = arguments.choice(TRANSPOSITIONS[trans] or trans, "trans", { "N", "T", "C" })
    lower, unit_diagonal = arguments.flag(lower, "lower"), arguments.flag(unit_diagonal, "unit_diagonal")
    lapack.side(a)
    local skipped = unit_diagonal and 1 or 0
    a = lower and library.tril(a, -skipped) or library.triu(a, skipped)
    local option = lapack.TRIANGULAR + (lower and lapack.LOWER or 0) + skipped * lapack.UNIT_DIAGONAL
    return solve(trans == "T" and library.conj(a) or a, b, option + (trans == "N" and 0 or lapack.ADJOINT))
  end)
)

define("linalg.inv(a)", "The inverse of each matrix.", in_floats(1, lapack.inverse))

---Sees a tensor as a square matrix, whose rows are its first `count` axes.
---@param a vgpu.Tensor
---@param count integer
---@return vgpu.Tensor matrix
---@return integer[] rows their sizes
---@return integer[] columns
local function as_square(a, count)
  local shape = a.shape
  local rows, columns = { unpack(shape, 1, math.min(count, #shape)) }, { unpack(shape, count + 1) }
  local n = arguments.size(rows)
  if n ~= arguments.size(columns) then
    errors.raise("the first %d axes of the shape %s must hold as many elements as the rest", count, show_shape(shape))
  end
  return library.reshape(a, { n, n }), rows, columns
end

define(
  "linalg.tensorinv(a, ind?)",
  "The inverse of a under tensordot over its first ind (2) axes.",
  in_floats(1, function(a, count)
    count = arguments.integer(count or 2, "ind")
    if count < 1 or count > a.ndim then errors.raise("ind must be from 1 to %d, not %d", a.ndim, count) end
    local matrix, rows, columns = as_square(a, count)
    return library.reshape(lapack.inverse(matrix), lapack.extended(columns, unpack(rows)))
  end)
)

define(
  "linalg.tensorsolve(a, b, axes?)",
  "The x for which tensordot(a, x, x.ndim) = b, once the given axes of a have been moved to its end.",
  in_floats(2, function(a, b, axes)
    local moved, ends = arguments.axes(axes or {}, a.ndim), {}
    for i = 1, #moved do
      ends[i] = i - #moved - 1
    end
    a = library.moveaxis(a, moved, ends)
    local matrix, _, columns = as_square(a, b.ndim)
    return library.reshape(solve(matrix, library.ravel(b), 0), columns)
  end)
)

---@param a vgpu.Tensor
---@param b vgpu.Tensor
---@return vgpu.Tensor the trace of a b
local function trace_of_product(a, b)
  return library.sum(library.multiply(library.swapaxes(a, -2, -1), b), { -2, -1 })
end

-- det(a) times its inverse, which a singular matrix has too.
local adjugate
adjugate = differentiable(function(a)
  local n = lapack.side(a)
  return lapack.parts("adjugate", 0, a) { n, n }
end, function(a, da)
  local y, inverse = adjugate(a), lapack.inverse(a)
  local growth = library.expand_dims(trace_of_product(y, da), { -2, -1 })
  return y, library.subtract(library.multiply(growth, inverse), product(y, da, inverse))
end)

local det
det = differentiable(function(a)
  lapack.side(a)
  return lapack.parts("det", 0, a) {}
end, function(a, da)
  return det(a), trace_of_product(adjugate(a), da)
end)

define_on_cpu("linalg.det(a)", "The determinant of each matrix; 0 for a singular one.", in_floats(1, det))

local slogdet
slogdet = differentiable(function(a)
  lapack.side(a)
  local next_part = lapack.parts("det", 1, a)
  local sign = next_part {}
  return { sign, next_part({}, false) }
end, function(a, da)
  local y, change = slogdet(a), trace_of_product(lapack.inverse(a), da)
  local growth = library.real(change)
  local turn = operands.is_complex(a) and library.multiply(y[1], library.subtract(change, growth))
  return y, { turn or library.zeros_like(growth), growth }
end)

define_on_cpu(
  "linalg.slogdet(a)",
  "The sign of the determinant, and the logarithm of its magnitude; 0 and -inf for a singular matrix.",
  in_floats(1, function(a)
    return unpack(slogdet(a))
  end)
)

-- From a = l l^H: l^-1 da l^-H is a lower triangle, l^-1 dl, plus its adjoint.
local cholesky
cholesky = differentiable(function(a)
  local n = lapack.side(a)
  return lapack.parts("cholesky", 0, a) { n, n }
end, function(a, da)
  local l, option = cholesky(a), lapack.TRIANGULAR + lapack.LOWER + lapack.ALLOW_NON_FINITE
  local both = lapack.solve(l, adjoint(lapack.solve(l, lapack.hermitian_part(da), option)), option)
  return l, product(l, library.multiply(library.add(library.tril(both), library.tril(both, -1)), 0.5))
end)

define(
  "linalg.cholesky(a, upper?)",
  "The lower triangle l for which a = l l^H, from a's lower triangle; or l^H, from its upper.",
  in_floats(1, function(a, upper)
    lapack.side(a)
    return arguments.flag(upper, "upper") and adjoint(cholesky(adjoint(a))) or cholesky(a)
  end)
)
