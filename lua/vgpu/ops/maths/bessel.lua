-- The modified Bessel functions of the first kind and of a small whole order: a power series near 0, and an asymptotic
-- one, with its exponential factor kept apart, further out.

local differentiable = require "vgpu.compose.differentiable"
local library = require("vgpu.names.registry").library
local series = require "vgpu.compose.series"

local where, absolute = library.where, library.absolute

local bessel = {}

-- Where the series change over, and the terms that each needs there.
local PLANS = { float32 = { 9, 16, 12 }, float64 = { 19, 34, 26 } }

---@param x vgpu.Tensor of float32 or float64
---@param order integer
---@return vgpu.Tensor rest
---@return vgpu.Tensor exponent the function is rest * exp(exponent)
function bessel.parts(x, order)
  local turn, near_terms, far_terms = unpack(PLANS[x.dtype])
  local is_near = library.less(absolute(x), turn)
  local near, far = where(is_near, x, 0), where(is_near, turn, absolute(x))
  local power = series.by_ratios(near * near, near_terms, function(k)
    return 1 / (4 * k * (k + order))
  end)
  for k = 1, order do
    power = power * (near / (2 * k))
  end
  local asymptotic = series.by_ratios(1 / far, far_terms, function(k)
    return ((2 * k - 1) ^ 2 - 4 * order ^ 2) / (8 * k)
  end) / library.sqrt(library.minimum(far, 1e30) * (2 * math.pi))
  if order % 2 == 1 then asymptotic = library.copysign(asymptotic, x) end
  return where(is_near, power, asymptotic), where(is_near, 0, far)
end

local of_order = {}

---Its derivative is the mean of its neighbours in order: that of the formula would overflow before the result does.
---@param order integer
---@return fun(x: vgpu.Tensor): vgpu.Tensor
function bessel.of_order(order)
  of_order[order] = of_order[order]
    or differentiable(function(x)
      local rest, exponent = bessel.parts(x, order)
      local root = library.exp(exponent * 0.5) -- the whole factor would overflow too soon as well
      return rest * root * root
    end, function(x, dx)
      local slope = bessel.of_order(order + 1)(x)
      if order > 0 then slope = 0.5 * slope + 0.5 * bessel.of_order(order - 1)(x) end
      return of_order[order](x), dx * slope
    end)
  return of_order[order]
end

return bessel
