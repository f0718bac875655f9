-- log|gamma(x)| as a formula on the elementwise ops, so that it can be traced and can run on a GPU.
-- Each branch is given a harmless argument where it is not chosen, which keeps NaN out of derivatives.

local library = require("vgpu.names.registry").library

local add, subtract, multiply = library.add, library.subtract, library.multiply
local less, log, where = library.less, library.log, library.where

local EULER = 0.5772156649015329
local STIRLING_FROM = 8
-- B(2k) / (2k (2k - 1)), with B the Bernoulli numbers.
local STIRLING = { 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400 }

---The sum of j^-k from j = 2, with its tail by the Euler-Maclaurin formula.
---@param k integer
---@return number
local function zeta_less_one(k)
  local n = 200
  local total = n ^ -k * (n / (k - 1) - 0.5 + k / (12 * n) - k * (k + 1) * (k + 2) / (720 * n ^ 3))
  for j = n, 2, -1 do
    total = total + j ^ -k
  end
  return total
end

-- The Taylor series of log(gamma(2 + z)) / z. For |z| up to 1/2, each term gains two bits.
local TAYLOR = { 1 - EULER }
for k = 2, 26 do
  TAYLOR[k] = (-1) ^ k * zeta_less_one(k) / k
end

---@param z vgpu.Tensor
---@param coefficients number[]
---@param count integer
---@return vgpu.Operand
local function polynomial(z, coefficients, count)
  local total = coefficients[count]
  for k = count - 1, 1, -1 do
    total = add(multiply(z, total), coefficients[k])
  end
  return total
end

---Steps from 2 + z to a, by gamma(a + 1) = a gamma(a).
---@param a vgpu.Tensor
---@return vgpu.Tensor
local function by_taylor(a)
  local whole = library.rint(a)
  local z = subtract(a, whole)
  local down = multiply(where(less(whole, 2), a, 1), where(less(whole, 1), add(a, 1), 1))
  local up = 1
  for k = 2, STIRLING_FROM - 1 do
    up = multiply(up, where(less(k, whole), add(z, k), 1))
  end
  local near_two = multiply(z, polynomial(z, TAYLOR, a.dtype == "float32" and 12 or #TAYLOR))
  return add(near_two, subtract(log(up), log(down)))
end

---@param a vgpu.Tensor
---@return vgpu.Tensor
local function by_stirling(a)
  local inverse = library.reciprocal(a)
  local correction = multiply(inverse, polynomial(library.square(inverse), STIRLING, #STIRLING))
  return add(multiply(subtract(a, 0.5), subtract(log(a), 1)), add(correction, (math.log(2 * math.pi) - 1) / 2))
end

---@param x vgpu.Tensor of floats
---@return vgpu.Tensor
return function(x)
  local a, negative = library.absolute(x), less(x, 0)
  local small = less(a, STIRLING_FROM)
  local positive = where(small, by_taylor(where(small, a, 2)), by_stirling(where(small, STIRLING_FROM, a)))
  local b = where(negative, a, 0.5)
  local sine = library.absolute(library.sin(multiply(subtract(b, library.rint(b)), math.pi)))
  local reflected = subtract(subtract(math.log(math.pi), add(log(b), log(sine))), positive)
  return where(library.logical_and(negative, library.isfinite(positive)), reflected, positive)
end
