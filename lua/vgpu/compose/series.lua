-- Truncated series that the special functions and the samplers share. They take float32 or float64.

local library = require("vgpu.names.registry").library

local log, where = library.log, library.where

local series = {}

---1 + z r(1) (1 + z r(2) (1 + ...)): a series whose term k is the one before times z r(k).
---@param z vgpu.Tensor
---@param terms integer
---@param ratio fun(k: integer): number
---@return vgpu.Tensor
function series.by_ratios(z, terms, ratio)
  local total = z * ratio(terms) + 1
  for k = terms - 1, 1, -1 do
    total = z * ratio(k) * total + 1
  end
  return total
end

---What is left of the series t - t^2/2 + t^3/3 - ... of log(1 + t) after some terms, without cancellation.
---@param t vgpu.Tensor
---@param terms integer
---@return vgpu.Tensor
function series.log_remainder(t, terms)
  local rest, power = library.log1p(t), t
  for k = 1, terms do
    rest, power = rest - power / k, power * -t
  end
  ---@type vgpu.Operand
  local sum = 0
  for k = terms + (t.dtype == "float64" and 16 or 8), terms + 1, -1 do
    sum = 1 / k - t * sum
  end
  return where(library.less(library.absolute(t), 0.1), power * sum, rest)
end

-- Stirling's series for lgamma, in odd powers of 1 / k, which is good to float64's last digit from LEAST_FOR_STIRLING.
local STIRLING = { 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156 }
local LEAST_FOR_STIRLING = 10

---log(mean^k exp(-mean) / k!), for any real k from 0. For a large k the three terms would cancel.
---@param k vgpu.Tensor
---@param mean vgpu.Tensor above 0
---@param excess vgpu.Tensor mean - k, which the caller may know better than a subtraction would
---@return vgpu.Tensor
function series.log_poisson(k, mean, excess)
  local is_small = library.less(k, LEAST_FOR_STIRLING)
  local large = where(is_small, LEAST_FOR_STIRLING, k)
  local t, w = excess / large, 1 / (large * large)
  local is_near = library.less(library.absolute(t), 0.5)
  local deviance = where(is_near, series.log_remainder(where(is_near, t, 0), 1), log(mean / large) - t)
  ---@type vgpu.Operand
  local correction = 0
  for i = #STIRLING, 1, -1 do
    correction = STIRLING[i] + w * correction
  end
  local by_series = large * deviance - 0.5 * log(2 * math.pi * large) - correction / large
  return where(is_small, k * log(mean) - mean - library.lgamma(k + 1), by_series)
end

return series
