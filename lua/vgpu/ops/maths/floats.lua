-- Functions on the parts of floats: sign, exponent, fraction, and the values that are not finite.

local differentiable = require "vgpu.compose.differentiable"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, elementwise = registry.library, operands.elementwise
local add, subtract, multiply, where = library.add, library.subtract, library.multiply, library.where
local left_shift, right_shift, equal = library.left_shift, library.right_shift, library.equal
local define = registry.definer("elementwise")

---@class vgpu.FloatLayout
---@field bits integer
---@field fraction integer bits after the point
---@field top integer the largest exponent, which is also the bias

---@type table<string, vgpu.FloatLayout>
local LAYOUTS = {}
for _, name in ipairs(dtypes.names) do
  local dtype = dtypes.get(name)
  if dtype.kind == "float" then
    local bits = 8 * dtype.size
    LAYOUTS[name] = { bits = bits, fraction = dtype.digits - 1, top = 2 ^ (bits - dtype.digits - 1) - 1 }
  end
end

---Working on bits keeps the smallest floats, which a GPU's arithmetic may flush to zero.
---@param x vgpu.Tensor of floats
---@return vgpu.Tensor sign 0 or 1
---@return vgpu.Tensor magnitude which counts the floats from 0
local function sign_and_magnitude(x)
  local bits = LAYOUTS[x.dtype].bits
  local word = library.view(library.stop_gradient(x), "uint" .. bits)
  return right_shift(word, bits - 1), right_shift(left_shift(word, 1), 1)
end

---@param a vgpu.Tensor of floats
---@param b vgpu.Tensor of the same dtype
---@return vgpu.Tensor
local function next_after(a, b)
  local sign, magnitude = sign_and_magnitude(a)
  local goal_sign, goal = sign_and_magnitude(b)
  sign = where(equal(magnitude, 0), goal_sign, sign)
  local same_side = equal(sign, goal_sign)
  local outwards = library.logical_and(same_side, library.greater(goal, magnitude))
  local inwards = library.logical_or(library.logical_not(same_side), library.less(goal, magnitude))
  magnitude = subtract(add(magnitude, outwards), inwards)
  local word = library.bitwise_or(left_shift(sign, LAYOUTS[a.dtype].bits - 1), magnitude)
  return where(library.logical_or(library.isnan(a), library.isnan(b)), math.abs(0 / 0), library.view(word, a.dtype))
end

-- The bits have no derivative, but the result follows a.
local nudged
nudged = differentiable(next_after, function(a, b, da)
  local y = nudged(a, b)
  return y, library.broadcast_to(da, y.shape)
end)

define(
  "nextafter(a, b)",
  "The next float after a, in the direction of b.",
  elementwise(function(a, b)
    a, b = operands.real_pair(a, b)
    if not (lengths.vary(a) or lengths.vary(b)) then return nudged(a, b) end
    return lengths.padded(function(pair) return nudged(pair[1], pair[2]) end, { a, b }, add(a, b))
  end)
)

define(
  "spacing(x)",
  "The step from x to the next float away from zero; as in NumPy, float16 always steps up.",
  elementwise(function(x)
    x = library.stop_gradient(operands.real(x))
    local goes_down = x.dtype == "float16" and equal(x, -math.huge) or library.less(x, 0)
    local far = where(goes_down, -math.huge, library.full({}, math.huge, x.dtype, "cpu"))
    return subtract(next_after(x, far), x)
  end)
)

---@param exponent vgpu.Tensor of int32, within the range of normal floats
---@param dtype string
---@return vgpu.Tensor
local function power_of_two(exponent, dtype)
  local layout = LAYOUTS[dtype]
  return library.view(
    left_shift(library.astype(add(exponent, layout.top), "uint" .. layout.bits), layout.fraction),
    dtype
  )
end

---x * 2^n, rounded once. The power may be no float, so it comes as three factors. Those on the way down stop short
---of the subnormal range, where they would round.
---@param x vgpu.Tensor of float32 or float64
---@param n vgpu.Tensor of int32
---@return vgpu.Tensor
local function scaled(x, n)
  local layout = LAYOUTS[x.dtype]
  local top, bottom = layout.top, 1 - layout.top
  for _ = 1, 2 do
    local step = where(library.less(n, bottom), bottom + layout.fraction + 1, library.clip(n, 0, top))
    x, n = multiply(x, power_of_two(step, x.dtype)), subtract(n, step)
  end
  return multiply(x, power_of_two(library.clip(n, bottom, top), x.dtype))
end

define(
  "ldexp(x, n)",
  "x * 2^n, for integers n, with no overflow on the way.",
  elementwise(function(x, n)
    local farthest = 2 ^ 13 -- beyond the span of any float
    x, n = operands.real(x), operands.whole(n, "n")
    if n.dtype ~= "bool" then n = library.clip(n, -farthest, farthest) end
    return library.astype(scaled(operands.widened(x), library.astype(n, "int32")), x.dtype)
  end)
)

define(
  "frexp(x)",
  "A mantissa whose magnitude is from 0.5 up to 1, and an int32 exponent: x is mantissa * 2^exponent.",
  elementwise(function(x)
    x = operands.real(x)
    local wide = operands.widened(x)
    local layout = LAYOUTS[wide.dtype]
    local _, magnitude = sign_and_magnitude(wide)
    local is_subnormal = equal(right_shift(magnitude, layout.fraction), 0)
    -- A subnormal's magnitude, as a number, is that float scaled up into the normal range.
    local _, normal = sign_and_magnitude(where(is_subnormal, library.astype(magnitude, wide.dtype), wide))
    local exponent = subtract(library.astype(right_shift(normal, layout.fraction), "int32"), layout.top - 1)
    exponent = where(is_subnormal, subtract(exponent, layout.top - 1 + layout.fraction), exponent)
    exponent = where(library.logical_and(library.isfinite(wide), magnitude), exponent, 0)
    return library.astype(scaled(wide, library.negative(exponent)), x.dtype), exponent
  end)
)

define(
  "modf(x)",
  "The fraction and the whole part of x, both with its sign.",
  elementwise(function(x)
    x = operands.real(x)
    local whole, is_negative = library.trunc(x), library.signbit(x)
    local size = where(is_negative, subtract(whole, x), subtract(x, whole))
    size = where(library.isinf(x), 0, size)
    return where(is_negative, library.negative(size), size), whole
  end)
)

for name, about in pairs { isposinf = { "positive", math.huge }, isneginf = { "negative", -math.huge } } do
  define(
    name .. "(x)",
    ("Whether x is %s infinity."):format(about[1]),
    elementwise(function(x)
      return equal(operands.real(x), about[2])
    end)
  )
end

---@param x vgpu.Tensor
---@param nan? vgpu.Operand
---@param posinf? vgpu.Operand
---@param neginf? vgpu.Operand
---@return vgpu.Tensor
local function finite(x, nan, posinf, neginf)
  local largest = dtypes.get(x.dtype).largest
  local function replacement(value, what)
    return type(value) == "number" and value or operands.fitted(value, x.dtype, what)
  end
  local y = where(equal(x, -math.huge), replacement(neginf or -largest, "neginf"), x)
  y = where(equal(x, math.huge), replacement(posinf or largest, "posinf"), y)
  return where(library.isnan(x), replacement(nan or 0, "nan"), y)
end

define(
  "nan_to_num(x, copy?, nan?, posinf?, neginf?)",
  "x with nan (0) for NaN, and posinf and neginf (the farthest floats) for the infinities.",
  elementwise(function(x, copy, ...)
    if not (rawequal(copy, nil) or rawequal(copy, true)) then
      errors.raise("copy can only be true, since tensors never change; for NaN's replacement, give {nan = value}")
    end
    x = values.tensor(x)
    local kind = dtypes.get(x.dtype).kind
    if kind == "complex" then return library.complex(finite(library.real(x), ...), finite(library.imag(x), ...)) end
    return kind == "float" and finite(x, ...) or library.astype(x, x.dtype)
  end)
)
