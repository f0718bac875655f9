-- vg.linalg: QR, eigenvalues and singular values, and what is built on them.

local arguments = require "vgpu.core.arguments"
local differentiable = require "vgpu.compose.differentiable"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local lapack = require "vgpu.ops.linalg.lapack"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local adjoint, diagonal, product = lapack.adjoint, lapack.diagonal, lapack.product
local in_floats = lapack.in_floats
local add, subtract, multiply = library.add, library.subtract, library.multiply
local define = registry.definer("linalg", "cpu")

-- The options of the routines.
local VECTORS, UPPER = 1, 2

---@param x vgpu.Tensor
---@return vgpu.Tensor
local function as_row(x)
  return library.expand_dims(x, -2)
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
local function as_column(x)
  return library.expand_dims(x, -1)
end

---@param x vgpu.Tensor
---@param is_kept vgpu.Tensor
---@return vgpu.Tensor # 1 / x where it is kept, and 0 elsewhere
local function reciprocal_where(x, is_kept)
  return library.where(is_kept, library.reciprocal(library.where(is_kept, x, 1)), 0)
end

---@param w vgpu.Tensor
---@return vgpu.Tensor # 1 / (w[j] - w[i]) at row i and column j, and 0 on the diagonal
local function inverse_gaps(w)
  local n = w.shape[w.ndim]
  local is_off_diagonal = library.logical_not(library.eye(n, n, 0, "bool", w.device))
  return reciprocal_where(subtract(as_row(w), as_column(w)), is_off_diagonal)
end

---@param name string
---@param a vgpu.Tensor
---@param inner integer
---@return vgpu.Tensor[] q and r
local function run_qr(name, a, inner)
  local m, n = lapack.sides(a)
  local next_part = lapack.parts(name, VECTORS, a)
  local r = next_part { inner, n }
  return { next_part { m, inner }, r }
end

-- On the leading square of r, q^H da r^-1 is q^H dq, which is skew, plus an upper triangle with a real diagonal.
local qr
qr = differentiable(function(a)
  local m, n = lapack.sides(a)
  return run_qr("qr", a, math.min(m, n))
end, function(a, da)
  local m, n = lapack.sides(a)
  local y, leading = qr(a), { "...", { 1, math.min(m, n) } }
  local q, r = unpack(y)
  local option = lapack.TRIANGULAR + lapack.ADJOINT + lapack.ALLOW_NON_FINITE
  local scaled = adjoint(lapack.solve(index.read(r, leading), adjoint(index.read(da, leading)), option))
  local inner = product(adjoint(q), scaled)
  local lower = multiply(add(library.tril(inner), library.tril(inner, -1)), 0.5)
  local dq = add(scaled, product(q, subtract(subtract(lower, adjoint(lower)), inner)))
  return y, { dq, library.triu(add(product(adjoint(dq), a), product(adjoint(q), da))) }
end)

local triangle_of_qr = differentiable(function(a)
  local m, n = lapack.sides(a)
  return lapack.parts("qr", 0, a) { math.min(m, n), n }
end, function(a, da)
  local y, dy = library.jvp(qr, { a }, { da })
  return y[2], dy[2]
end)

define(
  "linalg.qr(a, mode?)",
  "q with orthonormal columns and upper triangular r, for which a = q r; mode is 'reduced', 'complete' or 'r' alone.",
  in_floats(1, function(a, mode)
    mode = arguments.choice(mode, "mode", { "reduced", "complete", "r" })
    local m, n = lapack.sides(a)
    if mode == "r" then return triangle_of_qr(a) end
    return unpack(mode == "complete" and m > n and run_qr("qr in complete mode", a, m) or qr(a))
  end)
)

local eigh, eigvalsh = {}, {}
for _, side in ipairs { "L", "U" } do
  local option = side == "U" and UPPER or 0
  eigh[side] = differentiable(function(a)
    local n = lapack.side(a)
    local next_part = lapack.parts("eigh", option + VECTORS, a)
    local vectors = next_part { n, n }
    return { next_part({ n }, false), vectors }
  end, function(a, da)
    local y = eigh[side](a)
    local w, v = unpack(y)
    local inner = product(adjoint(v), lapack.hermitian_part(da), v)
    return y, { library.real(diagonal(inner)), product(v, multiply(inverse_gaps(w), inner)) }
  end)
  eigvalsh[side] = differentiable(function(a)
    local n = lapack.side(a)
    return lapack.parts("eigh", option, a)({ n }, false)
  end, function(a, da)
    local w, v = unpack(eigh[side](a))
    return w, library.real(library.vecdot(v, product(da, v), -2))
  end)
end

---@param side any
---@return string
local function triangle(side)
  return arguments.choice(type(side) == "string" and side:upper() or side, "UPLO", { "L", "U" })
end

define(
  "linalg.eigh(a, UPLO?)",
  "The eigenvalues, rising, and eigenvectors, as columns, of a Hermitian matrix given by triangle 'L' or 'U'.",
  in_floats(1, function(a, side)
    return unpack(eigh[triangle(side)](a))
  end)
)

define(
  "linalg.eigvalsh(a, UPLO?)",
  "The eigenvalues, rising, of a Hermitian matrix given by triangle 'L' or 'U'.",
  in_floats(1, function(a, side)
    return eigvalsh[triangle(side)](a)
  end)
)

local eig = define(
  "linalg.eig(a)",
  "The eigenvalues, and right eigenvectors as columns of length 1; both are always complex.",
  in_floats(1, function(a)
    local n = lapack.side(a)
    local next_part = lapack.parts("eig", VECTORS, a)
    local w = next_part({ n }, true)
    return w, next_part({ n, n }, true)
  end)
)

local eigvals = differentiable(function(a)
  local n = lapack.side(a)
  return lapack.parts("eig", 0, a)({ n }, true)
end, function(a, da)
  local w, v = eig(a)
  return w, diagonal(lapack.solve(v, product(da, v), lapack.ALLOW_NON_FINITE))
end)

define("linalg.eigvals(a)", "The eigenvalues, which are always complex.", in_floats(1, eigvals))

---@param name string
---@param a vgpu.Tensor
---@param left integer
---@param right integer
---@return vgpu.Tensor[] # u, s and vh
local function run_svd(name, a, left, right)
  local m, n = lapack.sides(a)
  local next_part = lapack.parts(name, VECTORS, a)
  local u = next_part { m, left }
  local vh = next_part { right, n }
  return { u, next_part({ math.min(m, n) }, false), vh }
end

---@param basis vgpu.Tensor orthonormal columns
---@param x vgpu.Tensor
---@return vgpu.Tensor what of x they do not span
local function outside(basis, x)
  return subtract(x, product(basis, product(adjoint(basis), x)))
end

-- u^H da v = ds + (u^H du) s - s (v^H dv), and the two brackets are skew. Beyond the span of the factor that is not
-- square, its change is that of a, divided by s.
local svd
svd = differentiable(function(a)
  local m, n = lapack.sides(a)
  return run_svd("svd", a, math.min(m, n), math.min(m, n))
end, function(a, da)
  local m, n = lapack.sides(a)
  local y = svd(a)
  local u, s, v = y[1], y[2], adjoint(y[3])
  local inner = product(adjoint(u), da, v)
  local hermitian = lapack.hermitian_part(inner)
  local sums = add(as_row(s), as_column(s))
  local shared = multiply(hermitian, inverse_gaps(s))
  local opposed = multiply(subtract(inner, hermitian), reciprocal_where(sums, library.greater(sums, 0)))
  local du, dv = product(u, add(shared, opposed)), product(v, subtract(shared, opposed))
  if m > n then du = add(du, library.divide(outside(u, product(da, v)), as_row(s))) end
  if m < n then dv = add(dv, library.divide(outside(v, product(adjoint(da), u)), as_row(s))) end
  return y, { du, library.real(diagonal(inner)), adjoint(dv) }
end)

---@param a vgpu.Tensor
---@param da vgpu.Tensor
---@return vgpu.Tensor s
---@return vgpu.Tensor ds
local function singular_tangent(a, da)
  local u, s, vh = unpack(svd(a))
  return s, library.real(library.vecdot(u, product(da, adjoint(vh)), -2))
end

local svdvals = differentiable(function(a)
  local m, n = lapack.sides(a)
  return lapack.parts("svd", 0, a)({ math.min(m, n) }, false)
end, singular_tangent)

---@param a vgpu.Tensor
---@param hermitian any whether to take the whole from the lower triangle
---@return vgpu.Tensor
local function completed(a, hermitian)
  if not arguments.flag(hermitian, "hermitian") then return a end
  lapack.side(a)
  return lapack.hermitian_part(add(library.tril(a), library.tril(a, -1)))
end

define(
  "linalg.svd(a, full_matrices?, compute_uv?, hermitian?)",
  "u, s and vh, for which a = u diag(s) vh, with s falling; u and vh are square unless full_matrices is false.",
  in_floats(1, function(a, full, compute_uv, hermitian)
    a, full = completed(a, hermitian), arguments.flag(full, "full_matrices", true)
    local m, n = lapack.sides(a)
    if not arguments.flag(compute_uv, "compute_uv", true) then return svdvals(a) end
    return unpack(full and m ~= n and run_svd("svd with full matrices", a, m, n) or svd(a))
  end)
)

define("linalg.svdvals(a)", "The singular values, falling.", in_floats(1, svdvals))

---@param s vgpu.Tensor singular values
---@param ratio vgpu.Tensor one for each matrix
---@return vgpu.Tensor whether each is above that much of the largest
local function is_significant(s, ratio)
  return library.greater(s, multiply(index.read(s, { "...", { 1, 1 } }), as_column(ratio)))
end

---@param tolerance any a number, or one for each matrix
---@param a vgpu.Tensor
---@return vgpu.Tensor
local function tolerances(tolerance, a)
  if operands.is_complex(tolerance) then errors.raise("a tolerance must be real, not complex") end
  return library.astype(values.tensor(tolerance), dtypes.real_of(a.dtype))
end

---@param a vgpu.Tensor
---@return number the share of the largest singular value that rounding can reach
local function noise_level(a)
  local m, n = lapack.sides(a)
  return math.max(m, n) * lapack.epsilon(a)
end

define(
  "linalg.matrix_rank(a, tol?, hermitian?, rtol?)",
  "How many singular values are above tol, or above rtol times the largest; rtol is the longer side times epsilon.",
  in_floats(1, function(a, tol, hermitian, rtol)
    if tol and rtol then errors.raise("tol and rtol cannot both be given") end
    if a.ndim < 2 then return library.astype(library.any(a), "int64") end
    local s = svdvals(library.stop_gradient(completed(a, hermitian)))
    local counts = tol and library.greater(s, as_column(tolerances(tol, a)))
      or is_significant(s, tolerances(rtol or noise_level(a), a))
    return library.count_nonzero(counts, -1)
  end)
)

---The change in the pseudo-inverse p, while the rank stays. No product in it is larger than a.
---@param a vgpu.Tensor
---@param p vgpu.Tensor
---@param da vgpu.Tensor
---@return vgpu.Tensor
local function pinv_tangent(a, p, da)
  local m, n = lapack.sides(a)
  if m < n then return adjoint(pinv_tangent(adjoint(a), adjoint(p), adjoint(da))) end
  local moved, back = product(p, da), adjoint(da)
  local from_range = product(p, adjoint(p), subtract(back, product(back, a, p)))
  local from_null_space = product(subtract(adjoint(moved), product(p, a, adjoint(moved))), p)
  return subtract(add(from_range, from_null_space), product(moved, p))
end

local pinv
pinv = differentiable(function(a, ratio)
  local u, s, vh = unpack(svd(a))
  return product(multiply(adjoint(vh), as_row(reciprocal_where(s, is_significant(s, ratio)))), adjoint(u))
end, function(a, ratio, da)
  local p = pinv(a, ratio)
  return p, pinv_tangent(a, p, da)
end)

define(
  "linalg.pinv(a, rcond?, hermitian?, rtol?)",
  "The pseudo-inverse, which takes singular values up to rcond (or rtol) times the largest for zero.",
  in_floats(1, function(a, rcond, hermitian, rtol)
    if rcond and rtol then errors.raise("rcond and rtol are the same thing: give one") end
    local default = lapack.epsilon(a) < 1e-15 and 1e-15 or noise_level(a)
    return pinv(completed(a, hermitian), tolerances(rcond or rtol or default, a))
  end)
)

local least_squares
least_squares = differentiable(function(a, b, ratio)
  local m, n = lapack.sides(a)
  local next_part = lapack.parts("lstsq", 0, a, b, ratio)
  local x = next_part { n, b.shape[2] }
  local rank = library.real(next_part {})
  return { x, rank, next_part({ math.min(m, n) }, false) }
end, function(a, b, ratio, da, db)
  local y, p = least_squares(a, b, ratio), pinv(a, ratio)
  local _, ds = singular_tangent(a, da)
  return y, { add(product(pinv_tangent(a, p, da), b), product(p, db)), library.zeros_like(y[2]), ds }
end)

define(
  "linalg.lstsq(a, b, rcond?)",
  "The shortest x that minimises |b - a x|, then the sums of squared residuals, a's rank and its singular values.",
  in_floats(2, function(a, b, rcond)
    if a.ndim ~= 2 or b.ndim < 1 or b.ndim > 2 or #a ~= #b then
      errors.raise(
        "needs a matrix, and a vector or matrix with as many rows, but the shapes are %s and %s",
        show_shape(a.shape),
        show_shape(b.shape)
      )
    end
    local m, n = lapack.sides(a)
    local ratio = arguments.number(rcond or noise_level(a), "rcond")
    if ratio ~= ratio or ratio >= 1 then errors.raise("rcond must be below 1, not %s", tostring(ratio)) end
    local targets = b.ndim == 1 and as_column(b) or b
    local x, rank, s = unpack(least_squares(a, targets, tolerances(ratio > 0 and ratio or lapack.epsilon(a) / 2, a)))
    local has_residuals = m > n and (operands.is_traced(rank) or values.item(rank) == n)
    local residuals = has_residuals and library.sum(operands.squared_magnitude(subtract(targets, product(a, x))), 1)
      or library.zeros({ 0 }, s.dtype, s.device)
    return b.ndim == 1 and library.squeeze(x, 2) or x, residuals, library.astype(rank, "int32"), s
  end)
)
