-- The modified Bessel function i0, in two parts that do not overflow.

local library = require("vgpu.names.registry").library

local add, multiply, divide = library.add, library.multiply, library.divide
local where, absolute = library.where, library.absolute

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
local PLANS = { float32 = { 9, 16, 12 }, float64 = { 19, 34, 26 } }

---@param x vgpu.Tensor of float32 or float64
---@return vgpu.Tensor rest
---@return vgpu.Tensor exponent i0(x) is rest * exp(exponent)
return function(x)
  local turn, near_terms, far_terms = unpack(PLANS[x.dtype])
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
