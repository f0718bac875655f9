-- Less common elementwise functions.

local dtypes = require "vgpu.core.dtypes"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"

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
  "The power a ^ b, in the default float unless an operand is wider.",
  elementwise(function(a, b)
    local dtype = dtypes.result("widest", a, b)
    local function precise(x)
      return library.astype(x, operands.is_complex(x) and dtype or dtypes.real_of(dtype))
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
    local is_far = library.isinf(library.real(angle))
    local near, far = where(is_small, angle, 0), where(library.logical_or(is_small, is_far), 1, angle)
    local y = where(is_small, subtract(1, divide(multiply(near, near), 6)), divide(library.sin(far), far))
    return library.astype(where(is_far, 0, y), x.dtype)
  end)
)
