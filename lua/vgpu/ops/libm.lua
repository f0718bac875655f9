-- The rest of the C maths library, mapped over tensors on the CPU. Only names listed here are ever called.

local ffi = require "ffi"
local dtypes = require "vgpu.dtypes"
local errors = require "vgpu.errors"
local lists = require "vgpu.lists"
local pairs = require "vgpu.pairs"
local registry = require "vgpu.registry"
local values = require "vgpu.values"

local library = registry.library
local define = registry.definer("libm", "cpu")

local FUNCTIONS = {
  ["j0(a)"] = "The Bessel function of the first kind, of order 0.",
  ["j1(a)"] = "The Bessel function of the first kind, of order 1.",
  ["y0(a)"] = "The Bessel function of the second kind, of order 0.",
  ["y1(a)"] = "The Bessel function of the second kind, of order 1.",
  ["tgamma(a)"] = "The gamma function.",
  ["exp10(a)"] = "10 ^ a.",
  ["logb(a)"] = "The binary exponent of a.",
  ["nearbyint(a)"] = "The nearest whole number, with halves going to the even one.",
  ["fdim(a, b)"] = "a - b where that is positive, and 0 elsewhere.",
  ["nextafter(a, b)"] = "The next number after a, in the direction of b.",
  ["fma(a, b, c)"] = "a * b + c, rounded once in float64.",
}

local declared = {}

---The declarations get names of their own, so that they cannot clash with a script's.
---@param name string
---@param arity integer
---@param c_type string
---@return function
local function c_function(name, arity, c_type)
  if not declared[name] then
    ffi.cdef(('%s vgpu_%s(%s) __asm__("%s");'):format(c_type, name, c_type:rep(arity, ", "), name))
    declared[name] = ffi.C["vgpu_" .. name]
  end
  return declared[name]
end

---@param name string
---@param arity integer
---@param operands any[]
---@return vgpu.Tensor|number
---@return any? inputs which must outlive the loop
local function map(name, arity, operands)
  local model = library.divide(operands[1], 1) -- has the result's shape, dtype and device
  for i = 2, arity do
    model = library.divide(i == 2 and operands[1] or model, operands[i])
  end
  local f = c_function(name, arity, "double")
  if type(model) == "number" then return f(unpack(operands, 1, arity)) end
  if values.describe(model).traced then errors.raise("the C maths library's %s cannot be traced", name) end
  if name == "nextafter" and model.dtype == "float32" then f = c_function("nextafterf", arity, "float") end
  if model.device ~= "cpu" then registry.fallbacks = registry.fallbacks + 1 end
  local inputs = {}
  for i = 1, arity do
    inputs[i] = values.host_data(library.broadcast_to(library.array(operands[i], "float64", "cpu"), model.shape), true)
  end
  local result, out = lists.allocate(dtypes.get("float64"), model.shape)
  for i = 0, model.size - 1 do
    out[i] = arity == 1 and f(inputs[1][i])
      or arity == 2 and f(inputs[1][i], inputs[2][i])
      or f(inputs[1][i], inputs[2][i], inputs[3][i])
  end
  return library.array(result, model.dtype, model.device), inputs
end

for text, summary in pairs(FUNCTIONS) do
  local arity = select(2, text:gsub(",", "")) + 1
  define(text, summary, function(...)
    return (map(text:match("%w+"), arity, { ... }))
  end)
end
registry.alias("tgamma", "gamma")

registry.definer("libm")("lgamma(a)", "The logarithm of the gamma function's magnitude.", function(a)
  local x = library.divide(a, 1)
  local needs_formula = values.is_handle(x) and (values.describe(x).traced or x.device ~= "cpu")
  return needs_formula and require "vgpu.log_gamma"(x) or (map("lgamma", 1, { x }))
end)
