-- The rest of the C maths library, mapped over tensors on the CPU by the routines of engine/routines/libm.c.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local routine = require "vgpu.compose.routine"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("libm", "cpu")

---@param name string the routine's
---@param arity integer
---@param order? integer
---@return function
local function mapping(name, arity, order)
  return operands.elementwise(function(...)
    local given = { ... }
    local model = library.divide(given[1], arity == 1 and 1 or given[2]) -- has the result's shape and dtype
    if arity == 3 then model = library.divide(model, given[3]) end
    model = values.tensor(model)
    local dtype, inputs = model.dtype, {}
    if dtypes.is_complex(dtype) then errors.raise("the C maths library takes real numbers, not %s", dtype) end
    local working = dtypes.result("working", dtype)
    for i = 1, arity do
      inputs[i] = library.asarray(given[i], working, model.device)
    end
    local function run(spread)
      return routine(name, spread, { order })
    end
    return library.astype(lengths.padded(run, inputs, model), dtype)
  end)
end

for text, summary in pairs {
  ["tgamma(a)"] = "The gamma function.",
  ["exp10(a)"] = "10 ^ a.",
  ["logb(a)"] = "The binary exponent of a.",
  ["nearbyint(a)"] = "The nearest whole number, with halves going to the even one.",
  ["fdim(a, b)"] = "a - b where that is positive, and 0 elsewhere.",
  ["fma(a, b, c)"] = "a * b + c, rounded once.",
} do
  local name, arity = text:match("%w+"), select(2, text:gsub(",", "")) + 1
  define(text, summary, mapping(name, arity))
end
registry.alias("tgamma", "gamma")

for letter, kind in pairs { j = "first", y = "second" } do
  local summary = "The Bessel function of the " .. kind .. " kind, of "
  define(letter .. "n(n, a)", summary .. "the whole order n.", function(n, a)
    return mapping(letter .. "n", 1, arguments.integer(n, "the order"))(a)
  end)
  for order = 0, 1 do
    define(letter .. order .. "(a)", summary .. "order " .. order .. ".", mapping(letter .. "n", 1, order))
  end
end

local lgamma_on_cpu = mapping("lgamma", 1)

registry.definer("libm")("lgamma(a)", "The logarithm of the gamma function's magnitude.", function(a)
  local x = library.divide(a, 1)
  if not values.is_handle(x) or x.device == "cpu" or dtypes.is_complex(x.dtype) then return lgamma_on_cpu(x) end
  return library.astype(require "vgpu.ops.maths.log_gamma"(library.astype(x, dtypes.result("working", x))), x.dtype)
end)
