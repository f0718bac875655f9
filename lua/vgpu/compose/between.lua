-- The point a fraction of the way from a to b, for quantiles, interp and lerp.
--
-- The usual a + (b - a) * fraction is NaN wherever the gap is not finite. There the ends are weighted apart, and one
-- whose weight is 0 takes no part. So an end is exact whatever the other is, and so is the point between equal ends.

local library = require("vgpu.names.registry").library
local operands = require "vgpu.compose.operands"

local add, subtract, multiply, where = library.add, library.subtract, library.multiply, library.where

local between = {}

---The form for a gap that is not finite.
---@param a vgpu.Operand
---@param b vgpu.Operand
---@param fraction vgpu.Operand
---@param rest vgpu.Operand 1 - fraction
---@return vgpu.Tensor
function between.by_weights(a, b, fraction, rest)
  local function weighted(value, weight)
    return where(library.equal(weight, 0), weight, multiply(value, weight))
  end
  return add(weighted(a, rest), weighted(b, fraction))
end

---It works from the nearer end, as NumPy and PyTorch do, so that results rise with the fraction.
---@param a vgpu.Operand
---@param b vgpu.Operand
---@param gap vgpu.Operand b - a
---@param fraction vgpu.Operand
---@param rest vgpu.Operand 1 - fraction
---@return vgpu.Tensor
function between.ends(a, b, gap, fraction, rest)
  local is_plain = library.isfinite(gap)
  if operands.is_inexact(gap) then gap = where(is_plain, gap, 0) end
  local near = where(library.less(fraction, 0.5), add(a, multiply(gap, fraction)), subtract(b, multiply(gap, rest)))
  local far = between.by_weights(a, b, fraction, rest)
  return where(is_plain, near, operands.is_weak(near) and far or library.astype(far, near.dtype))
end

return between
