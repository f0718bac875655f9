-- Polynomials, as vectors of coefficients with the highest power first.
-- Outside a trace, some results lose leading zeros or become real, as in NumPy; a traced result keeps its full type.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local lapack = require "vgpu.ops.linalg.lapack"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library, tensor, show_shape, slice = registry.library, values.tensor, arguments.show_shape, slices.range
local define = registry.definer("polynomials")

local MOST_UNROLLED, NEGLIGIBLE = 32, 1e-8

---@param x vgpu.Operand
---@param what string
---@return vgpu.Tensor
local function vector(x, what)
  x = tensor(x)
  if x.ndim > 1 then errors.raise("%s must be a vector, but the shape is %s", what, show_shape(x.shape)) end
  return library.ravel(x)
end

---@param p vgpu.Operand
---@return vgpu.Tensor
local function coefficients(p)
  return vector(p, "a polynomial")
end

---@param x vgpu.Tensor
---@param before integer
---@param after integer
---@return vgpu.Tensor
local function with_zeros(x, before, after)
  return library.concatenate {
    library.zeros({ before }, x.dtype, x.device),
    x,
    library.zeros({ after }, x.dtype, x.device),
  }
end

---@param p vgpu.Tensor
---@param limit number
---@return vgpu.Tensor # without the leading coefficients up to that size, but for the last
local function trimmed(p, limit)
  if operands.is_traced(p) or #p < 2 then return p end
  local counted = library.flatnonzero(library.logical_not(library.less_equal(library.absolute(p), limit)))
  return slice(p, 1, #counted > 0 and counted[1] or #p, -1)
end

---scan, which for a few steps costs less written out.
---@param step fun(carry: vgpu.Tensor, item: vgpu.Tensor): vgpu.Tensor, vgpu.Tensor?
---@param carry vgpu.Tensor
---@param items vgpu.Tensor
---@return vgpu.Tensor carry
---@return vgpu.Tensor? outputs
local function scan(step, carry, items)
  if #items > MOST_UNROLLED then return library.scan(step, carry, items) end
  local outputs = {}
  for i, item in ipairs(library.unstack(items)) do
    carry, outputs[i] = step(carry, item)
  end
  return carry, outputs[1] and library.stack(outputs)
end

---@param p vgpu.Tensor
---@return boolean
local function may_lead_with_zero(p)
  return operands.is_traced(p) or p.device ~= "cpu" or not values.item(library.all(index.read(p, 1)))
end

define(
  "polyval(p, x)",
  "The polynomial p at each element of x, by Horner's rule.",
  operands.rounded_once(function(p, x)
    p = operands.with_axes(p, 1)
    x = type(x) == "number" and operands.beside(x, p) or tensor(x)
    local shape = library.broadcast_shapes({ unpack(p.shape, 2) }, x.shape)
    local nothing = library.zeros(shape, dtypes.result("common", p.dtype, x.dtype), x.device)
    if #p == 0 then return nothing end
    -- A leading zero times an infinite x must stay 0. Guarding that doubles the work of each step.
    local finite = operands.is_inexact(x) and may_lead_with_zero(p) and library.where(library.isinf(x), 0, x)
    return (
      scan(function(total, coefficient)
        local factor = finite and library.where(library.equal(total, 0), finite, x) or x
        return library.add(library.multiply(total, factor), coefficient)
      end, library.add(nothing, index.read(p, 1)), slice(p, 1, 2, -1))
    )
  end, 1, 2)
)

for _, about in ipairs { { "polyadd", "add", "sum" }, { "polysub", "subtract", "difference" } } do
  local name, op, word = unpack(about)
  define(name .. "(p, q)", ("The %s of two polynomials."):format(word), function(p, q)
    p, q = coefficients(p), coefficients(q)
    return library[op](with_zeros(p, math.max(#q - #p, 0), 0), with_zeros(q, math.max(#p - #q, 0), 0))
  end)
end

define("polymul(p, q)", "The product of two polynomials.", function(p, q)
  p, q = coefficients(p), coefficients(q)
  return library.convolve(
    trimmed(with_zeros(p, #p == 0 and 1 or 0, 0), 0),
    trimmed(with_zeros(q, #q == 0 and 1 or 0, 0), 0)
  )
end)

define(
  "polydiv(p, q)",
  "The quotient and remainder of two polynomials.",
  lapack.in_floats(2, function(p, q)
    p, q = coefficients(p), coefficients(q)
    if #p == 0 or #q == 0 then errors.raise("a polynomial needs at least one coefficient") end
    if #p < #q then return library.zeros({ 1 }, p.dtype, p.device), trimmed(p, NEGLIGIBLE) end
    local lead, rest = index.read(q, 1), slice(q, 1, 2, -1)
    if not operands.is_traced(lead) and values.item(library.equal(lead, 0)) then
      errors.raise("the divisor's first coefficient is 0")
    end
    if #q == 1 then return library.divide(p, lead), library.zeros({ 1 }, p.dtype, p.device) end
    local remainder, quotient = scan(function(window, coefficient)
      local digit = library.divide(index.read(window, 1), lead)
      local moved = library.concatenate { slice(window, 1, 2, -1), library.reshape(coefficient, { 1 }) }
      return library.subtract(moved, library.multiply(digit, rest)), digit
    end, slice(p, 1, 1, #rest), slice(p, 1, #q, -1))
    return quotient, trimmed(remainder, NEGLIGIBLE)
  end)
)

---@param p vgpu.Tensor
---@param count integer
---@return vgpu.Tensor # count, count - 1, ... 1
local function falling(p, count)
  return library.arange(count, 0, -1, "int64", p.device)
end

define("polyder(p, m?)", "The derivative of order m (1) of a polynomial.", function(p, order)
  p = coefficients(p)
  for _ = 1, math.min(arguments.count(order or 1, "the order"), #p + 1) do
    p = library.multiply(slice(p, 1, 1, #p - 1), falling(p, math.max(#p - 1, 0)))
  end
  return p
end)

define(
  "polyint(p, m?, k?)",
  "The integral of order m (1) of a polynomial, with the constants k (0), first to last.",
  function(p, order, constants)
    p, order = coefficients(p), arguments.count(order or 1, "the order")
    if order > 1024 then errors.raise("the order is %d, but the limit is 1024", order) end
    if order == 0 then return p end
    constants = vector(operands.beside(constants or 0, library.zeros({}, nil, p.device)), "k")
    if #constants ~= 1 and #constants < order then errors.raise("needs 1 constant or %d, not %d", order, #constants) end
    for i = 1, order do
      local place = math.min(i, #constants)
      p = library.concatenate { library.divide(p, falling(p, #p)), slice(constants, 1, place, place) }
    end
    return p
  end
)

local vander = define(
  "vander(x, N?, increasing?)",
  "A row of N powers for each element of x, falling to the power 0 unless increasing is true.",
  function(x, count, increasing)
    x = tensor(x)
    if x.ndim ~= 1 then errors.raise("x must be a vector, but the shape is %s", show_shape(x.shape)) end
    count = arguments.count(count or #x, "N")
    x = library.astype(x, dtypes.result("common", x.dtype, "int64"))
    local is_first = library.equal(library.arange(0, count, 1, "int64", x.device), 0)
    local powers = library.cumprod(library.where(is_first, 1, library.expand_dims(x, 2)), 2)
    return arguments.flag(increasing, "increasing") and powers or library.flip(powers, 2)
  end
)

---@param roots vgpu.Tensor complex
---@return boolean whether each has its conjugate among them, as many times as itself
local function come_in_pairs(roots)
  local column = library.expand_dims(roots, 2)
  local function matches(others)
    return library.count_nonzero(library.equal(column, others), 2)
  end
  return values.item(library.all(library.equal(matches(roots), matches(library.conj(roots)))))
end

define(
  "poly(roots)",
  "The polynomial that has these roots and leads with 1; for a square matrix, its characteristic polynomial.",
  lapack.in_floats(1, function(given)
    local roots = given.ndim == 2 and library["linalg.eigvals"](given) or vector(given, "the roots")
    if #roots == 0 then return library.ones({}, nil, given.device) end
    local p = scan(function(so_far, root)
      local shifted = with_zeros(slice(so_far, 1, 1, -2), 1, 0)
      local is_idle = library.logical_and(library.equal(shifted, 0), library.isinf(root)) -- or 0 * inf would be NaN
      return library.subtract(so_far, library.multiply(library.where(is_idle, 0, root), shifted))
    end, with_zeros(library.ones({ 1 }, roots.dtype, roots.device), 0, #roots), roots)
    local is_real = not operands.is_complex(given) or (not operands.is_traced(roots) and come_in_pairs(roots))
    return is_real and library.real(p) or p
  end)
)

define(
  "roots(p)",
  "The roots of a polynomial: real if it and all of them are, and otherwise, or in a trace, complex.",
  lapack.in_floats(1, function(p)
    p = coefficients(p)
    local zeros = 0
    if not operands.is_traced(p) then
      p = library.trim_zeros(p, "f")
      local core = library.trim_zeros(p, "b")
      p, zeros = core, #p - #core
    end
    local degree = #p - 1
    if degree < 1 then return library.zeros({ zeros }, nil, p.device) end
    local top = library.divide(library.negative(slice(p, 1, 2, -1)), index.read(p, 1))
    local companion = library.concatenate {
      library.expand_dims(top, 1),
      library.eye(degree - 1, degree, 0, p.dtype, p.device),
    }
    local roots = library["linalg.eigvals"](companion)
    local is_real = not operands.is_traced(roots)
      and not operands.is_complex(p)
      and not values.item(library.any(library.imag(roots)))
    return with_zeros(is_real and library.real(roots) or roots, 0, zeros)
  end)
)

---@param design vgpu.Tensor with its columns divided by `scale`
---@param scale vgpu.Tensor
---@param misfit? vgpu.Tensor the residuals that the covariance is to be scaled by
---@return vgpu.Tensor
local function covariance(design, scale, misfit)
  local root = library["linalg.inv"](library.multiply(library["linalg.qr"](design, "r"), scale))
  local unscaled, points, terms = library.matmul(root, lapack.adjoint(root)), unpack(design.shape)
  if not misfit then return unscaled end
  if points <= terms then errors.raise("a scaled covariance needs more than %d points, not %d", terms, points) end
  local variance = library.divide(library.sum(operands.squared_magnitude(misfit), 1), points - terms)
  return library.multiply(variance.ndim == 0 and unscaled or library.expand_dims(unscaled, 3), variance)
end

local has_warned = false

define(
  "polyfit(x, y, deg, rcond?, full?, w?, cov?)",
  "The polynomial nearest to the points in least squares; full adds lstsq's other results, and cov the covariance.",
  lapack.in_floats(2, function(x, y, degree, rcond, full, weights, cov)
    degree, full = arguments.count(degree, "the degree"), arguments.flag(full, "full")
    local is_unscaled = rawequal(cov, "unscaled")
    cov = is_unscaled or arguments.flag(cov, "cov, unless it is 'unscaled'")
    if x.ndim ~= 1 or #x == 0 or y.ndim < 1 or y.ndim > 2 or #y ~= #x then
      errors.raise(
        "needs a vector of points, and a value or a row for each, but the shapes are %s and %s",
        show_shape(x.shape),
        show_shape(y.shape)
      )
    end
    local function by_row(factors, rows)
      return rows.ndim == 2 and library.expand_dims(factors, 2) or factors
    end
    local design = vander(x, degree + 1)
    if weights then
      weights = vector(weights, "w")
      if #weights ~= #x then errors.raise("got %d weights for %d points", #weights, #x) end
      design, y = library.multiply(design, by_row(weights, design)), library.multiply(y, by_row(weights, y))
    end
    local scale = library["linalg.vector_norm"](library.stop_gradient(design), 2, 1)
    scale = library.where(library.equal(scale, 0), 1, scale)
    design, rcond = library.divide(design, scale), rcond or math.min(#x * lapack.epsilon(design), 1e-4)
    local solution, residuals, rank, s = library["linalg.lstsq"](design, y, rcond)
    local p = library.divide(solution, by_row(scale, solution))
    if full then return p, residuals, rank, s, rcond end
    if not has_warned and not operands.is_traced(rank) and values.item(rank) <= degree then
      has_warned = true
      io.stderr:write(
        ("vgpu: warning: polyfit: the points settle only %d of the %d coefficients\n"):format(
          values.item(rank),
          degree + 1
        )
      )
    end
    if not cov then return p end
    return p,
      covariance(design, scale, not is_unscaled and library.subtract(y, library.matmul(design, solution)) or nil)
  end)
)
