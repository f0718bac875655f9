-- The special functions that have SciPy's names.

local bessel = require "vgpu.ops.maths.bessel"
local compile = require "vgpu.trace.jit"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local gaussian = require "vgpu.ops.maths.gaussian"
local incomplete = require "vgpu.ops.maths.incomplete"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"

local library = registry.library
local define = registry.definer("elementwise")

---Defines a function of real operands that broadcast together.
---@param text string
---@param summary string
---@param formula function given tensors of one shape, in float32 or float64
local function define_special(text, summary, formula)
  local count = select(2, text:gsub(",", "")) + 1
  local function on_list(list)
    return formula(unpack(list))
  end
  define(
    text,
    summary,
    operands.elementwise(function(...)
      local args, like = { ... }, nil
      local dtype = dtypes.result("float", unpack(args, 1, count))
      if dtypes.is_complex(dtype) then errors.raise("needs real numbers, not %s", dtype) end
      for i = 1, count do
        args[i] = library.array(args[i], dtypes.result("working", dtype))
        like = like and library.add(like, args[i]) or args[i]
      end
      local is_plain = count == 1 and not lengths.vary(like)
      return library.astype(is_plain and formula(like) or lengths.padded(on_list, args, like), dtype)
    end)
  )
end

for name, summary in pairs {
  erfcx = "exp(x^2) * erfc(x), without underflow.",
  erfinv = "The inverse of erf.",
  ndtr = "The probability that a standard normal value is below x.",
  log_ndtr = "The logarithm of ndtr, without underflow.",
} do
  define_special(name .. "(x)", summary, gaussian[name])
end
define_special("ndtri(p)", "The inverse of ndtr: the standard normal's quantile p.", gaussian.ndtri)

for order = 0, 1 do
  local summary = ("The modified Bessel function of the first kind, of order %d."):format(order)
  define_special(("i%d(x)"):format(order), summary, bessel.of_order(order))
end

-- These two hold loops, which would be traced again at each call if they were not compiled.
define_special(
  "gammainc(a, x)",
  "The regularised lower incomplete gamma function: the probability that a gamma value of shape a is below x.",
  compile(incomplete.gamma, {})
)
define_special(
  "betainc(a, b, x)",
  "The regularised incomplete beta function: the probability that a beta value of shapes a and b is below x.",
  compile(incomplete.beta, {})
)
