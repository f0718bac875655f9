-- Less common elementwise functions, and the windows of signal processing.

local arguments = require "vgpu.arguments"
local dtypes = require "vgpu.dtypes"
local operands = require "vgpu.operands"
local pairs = require "vgpu.pairs"
local registry = require "vgpu.registry"
local values = require "vgpu.values"

local library, elementwise = registry.library, operands.elementwise
local add, subtract, multiply, divide = library.add, library.subtract, library.multiply, library.divide
local where, absolute = library.where, library.absolute
local define = registry.definer("elementwise")

---Defines a function of one real operand.
---@param name string
---@param summary string
---@param formula fun(x: vgpu.Tensor): vgpu.Tensor given float32 or float64
local function define_real(name, summary, formula)
  define(name .. "(x)", summary, elementwise(operands.on_reals(formula)))
end

define_real("deg2rad", "An angle in degrees, as radians.", function(x)
  return multiply(x, math.pi / 180)
end)
define_real("rad2deg", "An angle in radians, as degrees.", function(x)
  return multiply(x, 180 / math.pi)
end)
registry.alias("deg2rad", "radians")
registry.alias("rad2deg", "degrees")

define(
  "heaviside(x, at_zero)",
  "0 where x is negative, 1 where it is positive, and at_zero where it is 0.",
  elementwise(function(x, at_zero)
    x, at_zero = operands.real_pair(x, at_zero)
    return where(library.equal(x, 0), at_zero, library.relu(library.sign(x)))
  end)
)

define(
  "float_power(a, b)",
  "The power a ^ b, in float64 or complex128.",
  elementwise(function(a, b)
    local function precise(x)
      x = type(x) == "table" and values.tensor(x) or x
      return library.astype(x, values.dtype(x).kind == "complex" and "complex128" or "float64")
    end
    return library.power(precise(a), precise(b))
  end)
)

define(
  "logaddexp2(a, b)",
  "log2(2^a + 2^b), without overflow.",
  elementwise(function(a, b)
    a, b = operands.real_pair(a, b)
    local dtype = a.dtype
    a, b = operands.widened(a), operands.widened(b)
    local is_first = library.greater_equal(a, b)
    local larger, smaller = where(is_first, a, b), where(is_first, b, a)
    local gap = where(library.logical_and(library.equal(a, b), library.isinf(a)), 0, subtract(smaller, larger))
    return library.astype(add(larger, multiply(library.log1p(library.exp2(gap)), 1 / math.log(2))), dtype)
  end)
)

define(
  "sinc(x)",
  "sin(pi x) / (pi x), which is 1 at 0.",
  elementwise(function(x)
    x = operands.inexact(x)
    local angle = multiply(operands.widened(x), math.pi)
    local is_small = library.less(absolute(angle), 1e-4) -- where two terms are exact, and have the right derivatives
    local near, far = where(is_small, angle, 0), where(is_small, 1, angle)
    return library.astype(
      where(is_small, subtract(1, divide(multiply(near, near), 6)), divide(library.sin(far), far)),
      x.dtype
    )
  end)
)

---1 + z r(1) (1 + z r(2) (1 + ...)): a series whose term k is the one before times z r(k).
---@param z vgpu.Tensor
---@param terms integer
---@param ratio fun(k: integer): number
---@return vgpu.Tensor
local function series(z, terms, ratio)
  local total = add(multiply(z, ratio(terms)), 1)
  for k = terms - 1, 1, -1 do
    total = add(multiply(multiply(z, ratio(k)), total), 1)
  end
  return total
end

-- Where i0 changes from its power series to its asymptotic one, and the terms that each needs there.
local BESSEL_PLANS = { float32 = { 9, 16, 12 }, float64 = { 19, 34, 26 } }

---@param x vgpu.Tensor of float32 or float64
---@return vgpu.Tensor rest
---@return vgpu.Tensor exponent i0(x) is rest * exp(exponent)
local function bessel_parts(x)
  local turn, near_terms, far_terms = unpack(BESSEL_PLANS[x.dtype])
  local is_near = library.less(absolute(x), turn)
  local near, far = where(is_near, x, 0), where(is_near, turn, absolute(x))
  local power = series(multiply(near, near), near_terms, function(k)
    return 1 / (4 * k * k)
  end)
  local asymptotic = series(divide(1, far), far_terms, function(k)
    return (2 * k - 1) ^ 2 / (8 * k)
  end)
  return where(is_near, power, divide(asymptotic, library.sqrt(multiply(far, 2 * math.pi)))), where(is_near, 0, far)
end

define_real("i0", "The modified Bessel function of the first kind, of order 0.", function(x)
  local rest, exponent = bessel_parts(x)
  local root = library.exp(multiply(exponent, 0.5)) -- the whole factor would overflow before the result does
  return where(library.isinf(x), math.huge, multiply(multiply(rest, root), root))
end)

define = registry.definer("creation")

---@param m any
---@param dtype? string
---@param device? string
---@param shape_of fun(t: vgpu.Tensor): vgpu.Tensor the window, at places from -1 to 1
---@return vgpu.Tensor
local function window(m, dtype, device, shape_of)
  m, dtype = math.max(arguments.integer(m, "the length"), 0), dtype or dtypes.default_float()
  if m <= 1 then return library.ones(m, dtype, device) end
  local working = operands.working_float(dtype, device)
  return library.astype(shape_of(divide(library.arange(1 - m, m, 2, working, device), m - 1)), dtype)
end

for name, about in pairs {
  hanning = { "Hann", { 0.5, 0.5 } },
  hamming = { "Hamming", { 0.54, 0.46 } },
  blackman = { "Blackman", { 0.42, 0.5, 0.08 } },
} do
  local title, weights = unpack(about)
  define(name .. "(m, dtype?, device?)", ("The %s window of m points."):format(title), function(m, dtype, device)
    return window(m, dtype, device, function(t)
      local total = weights[1]
      for k = 2, #weights do
        total = add(total, multiply(library.cos(multiply(t, (k - 1) * math.pi)), weights[k]))
      end
      return total
    end)
  end)
end

define("bartlett(m, dtype?, device?)", "The triangular window of m points.", function(m, dtype, device)
  return window(m, dtype, device, function(t)
    return subtract(1, absolute(t))
  end)
end)

define("kaiser(m, beta, dtype?, device?)", "The Kaiser window of m points, which beta narrows.", function(m, beta, ...)
  local dtype, device = ...
  return window(m, dtype, device, function(t)
    beta = library.astype(beta, t.dtype)
    local rest, exponent = bessel_parts(multiply(beta, library.sqrt(multiply(subtract(1, t), add(1, t)))))
    local peak, peak_exponent = bessel_parts(beta)
    return multiply(divide(rest, peak), library.exp(subtract(exponent, peak_exponent)))
  end)
end)
