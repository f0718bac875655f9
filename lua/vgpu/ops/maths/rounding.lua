-- Rounding to decimals, and comparing within a tolerance.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, is_inexact, unchanged = registry.library, operands.is_inexact, operands.unchanged
local define = registry.definer("elementwise")

---@param x vgpu.Operand
---@param unit number
---@param dtype vgpu.Dtype
---@return vgpu.Tensor
local function round_integers(x, unit, dtype)
  if unit >= dtype.limit then return library.multiply(x, 0) end
  local quotient, rest = library.floor_divide(x, unit), library.remainder(x, unit)
  local threshold = library.subtract(unit / 2, library.bitwise_and(quotient, 1)) -- halves go to the even multiple
  return library.multiply(library.add(quotient, library.greater(rest, threshold)), unit)
end

define(
  "round(x, decimals?)",
  "The nearest number with that many decimals (0), with halves going to the even one.",
  function(x, decimals)
    if type(x) == "table" then x = values.tensor(x) end
    decimals = rawequal(decimals, nil) and 0 or arguments.integer(decimals, "decimals")
    if math.abs(decimals) > 308 then errors.raise("decimals must be from -308 to 308, not %d", decimals) end
    local dtype, scale = values.dtype(x), 10 ^ math.abs(decimals)
    if dtype.kind == "complex" then
      return library.complex(library.round(library.real(x), decimals), library.round(library.imag(x), decimals))
    end
    if dtype.is_half then return library.astype(library.round(library.astype(x, "float32"), decimals), dtype.name) end
    if dtype.kind ~= "float" then
      return (decimals >= 0 or dtype.kind == "bool") and unchanged(x) or round_integers(x, scale, dtype)
    end
    if decimals == 0 then return library.rint(x) end
    if decimals < 0 then return library.multiply(library.rint(library.divide(x, scale)), scale) end
    local scaled = library.multiply(x, scale) -- where this overflows, x has no such decimals to lose
    return library.where(library.isfinite(scaled), library.divide(library.rint(scaled), scale), x)
  end
)

local isclose = define(
  "isclose(a, b, rtol?, atol?, equal_nan?)",
  "Whether |a - b| <= atol + rtol * |b|; rtol is 1e-5 and atol 1e-8.",
  function(a, b, rtol, atol, equal_nan)
    if not is_inexact(b) then b = library.astype(b, dtypes.default_float()) end
    if values.dtype(b).is_half then b = library.astype(b, "float32") end -- or atol would round to 0
    local allowed = library.add(library.multiply(library.absolute(b), rtol or 1e-5), atol or 1e-8)
    local near = library.less_equal(library.absolute(library.subtract(a, b)), allowed)
    local close = library.logical_or(library.logical_and(near, library.isfinite(b)), library.equal(a, b))
    if not arguments.flag(equal_nan, "equal_nan") then return close end
    return library.logical_or(close, library.logical_and(library.isnan(a), library.isnan(b)))
  end
)

define("allclose(a, b, rtol?, atol?, equal_nan?)", "Whether every element of a is close to that of b.", function(...)
  return library.all(isclose(...))
end)

define("array_equal(a, b, equal_nan?)", "Whether a and b have the same shape and elements.", function(a, b, equal_nan)
  a, b = values.tensor(a), values.tensor(b)
  if arguments.show_shape(a.shape) ~= arguments.show_shape(b.shape) then return false end
  local same = library.equal(a, b)
  if arguments.flag(equal_nan, "equal_nan") then
    same = library.logical_or(same, library.logical_and(library.isnan(a), library.isnan(b)))
  end
  return library.all(same)
end)
