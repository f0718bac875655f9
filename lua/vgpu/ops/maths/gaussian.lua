-- The error function's relatives and the normal distribution's, on float32 or float64. They are formulas without
-- loops, so they fuse and run in users' kernels. Each side of a `where` gets an argument that is safe for it, so that
-- no derivative is NaN.

local differentiable = require "vgpu.compose.differentiable"
local library = require("vgpu.names.registry").library
local series = require "vgpu.compose.series"

local where, less, exp, log, sqrt = library.where, library.less, library.exp, library.log, library.sqrt

local gaussian = {}

local ROOT_PI, ROOT_2, LOG_2 = math.sqrt(math.pi), math.sqrt(2), math.log(2)
-- Where erfcx's asymptotic series takes over, the terms that it needs there, and the steps that an inverse needs.
local PLANS = { float32 = { turn = 5, terms = 10, steps = 1 }, float64 = { turn = 12, terms = 12, steps = 2 } }
local OVERFLOWS_BELOW = -27

---exp(x^2) erfc(x).
---@param x vgpu.Tensor
---@return vgpu.Tensor
function gaussian.erfcx(x)
  local plan = PLANS[x.dtype]
  local is_near = less(x, plan.turn)
  local near, inverse = where(is_near, library.maximum(x, OVERFLOWS_BELOW), 0), 1 / where(is_near, plan.turn, x)
  local head = library.trunc(near * 128) / 128 -- its square is exact, where exp would magnify the rounding of near's
  local direct = exp(head * head) * (exp((near - head) * (near + head)) * library.erfc(near))
  local asymptotic = series.by_ratios(inverse * inverse, plan.terms, function(k)
    return 0.5 - k
  end)
  return where(is_near, direct, asymptotic * inverse / ROOT_PI)
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
function gaussian.ndtr(x)
  return 0.5 * library.erfc(x / -ROOT_2)
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
function gaussian.log_ndtr(x)
  local is_low = less(x, 0)
  local low = where(is_low, x, 0)
  local lower = log(gaussian.erfcx(low / -ROOT_2)) - LOG_2 - (0.5 * low) * low
  return where(is_low, lower, library.log1p(-gaussian.ndtr(library.negative(where(is_low, 0, x)))))
end

---The y from 0 up at which erf is x, and erfc is exp(log_rest). Halley's method triples the digits at each step. It
---solves for x near the middle, and for log_rest in the tail, where x has lost its digits.
---@param x vgpu.Tensor
---@param log_rest vgpu.Tensor
---@return vgpu.Tensor
local function solve(x, log_rest)
  local is_central, square = less(x, 0.5), x * x
  local central = ROOT_PI / 2 * x * (1 + square * (math.pi / 12 + square * (7 * math.pi ^ 2 / 480)))
  local w = -log_rest - library.log1p(x) -- Winitzki's approximation, good to a few parts in a thousand
  local b = 2 / (math.pi * 0.147) - 0.5 * w
  local tail = sqrt(library.hypot(b, sqrt(w / 0.147)) - b)
  for _ = 1, PLANS[x.dtype].steps do
    local step = (library.erf(central) - x) * (ROOT_PI / 2) * exp(central * central)
    central = central - step / (1 + central * step)
    local scaled = gaussian.erfcx(tail)
    local gap, fall = log(scaled) - (tail * tail + log_rest), 2 / ROOT_PI / scaled
    tail = tail + gap / (fall + gap * (0.5 * fall - tail))
  end
  return where(is_central, central, where(library.equal(log_rest, -math.huge), math.huge, tail))
end

gaussian.erfinv = differentiable(function(x)
  local size = library.absolute(x)
  return library.copysign(solve(size, library.log1p(-size)), x)
end, function(x, dx)
  local y = gaussian.erfinv(x)
  return y, dx * (ROOT_PI / 2 * exp(y * y))
end)

gaussian.ndtri = differentiable(function(p)
  local centred = 2 * p - 1
  return library.copysign(ROOT_2 * solve(library.absolute(centred), log(2 * library.minimum(p, 1 - p))), centred)
end, function(p, dp)
  local y = gaussian.ndtri(p)
  return y, dp * (ROOT_2 * ROOT_PI * exp(0.5 * y * y))
end)

---The inverse of log_ndtr.
gaussian.ndtri_exp = differentiable(function(log_p)
  local centred = library.expm1(log_p + LOG_2)
  local log_rest = where(less(centred, 0), log_p, log(-library.expm1(log_p))) + LOG_2
  return library.copysign(ROOT_2 * solve(library.absolute(centred), log_rest), centred)
end, function(log_p, d)
  local y = gaussian.ndtri_exp(log_p)
  return y, d * (ROOT_PI / ROOT_2 * gaussian.erfcx(y / -ROOT_2))
end)

return gaussian
