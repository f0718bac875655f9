-- The engine's table of elementwise ops, and the few that are short formulas on them.
-- Operators need these, so nearly every program loads this file: keep it short.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, operand = engine.C, registry.library, values.operand
local Value, await, receive = engine.Value, engine.await, engine.receive
local is_inexact, unchanged = operands.is_inexact, operands.unchanged
local define, alias = registry.definer("elementwise"), registry.alias

local SIGNATURES = { "(a)", "(a, b)", "(a, b, c)" }

---@param op integer
---@param a vgpu.Tensor
---@param b? vgpu.Tensor
---@param c? vgpu.Tensor
---@return vgpu.Tensor|number
local function apply(op, a, b, c)
  local out = Value()
  local status = C.vg_apply(await(out), op, a, b, c)
  if status ~= 0 and engine.made_room(status) then status = C.vg_apply(await(out), op, a, b, c) end
  return receive(out, status) and out or out._number
end

---@param op integer
---@param arity integer
---@return function
local function body_of(op, arity)
  if arity == 1 then
    return function(a)
      return (apply(op, operand(a), nil, nil))
    end
  end
  if arity == 2 then
    return function(a, b)
      return (apply(op, operand(a), operand(b), nil))
    end
  end
  return function(a, b, c)
    return (apply(op, operand(a), operand(b), operand(c)))
  end
end

local TAKE_A_DTYPE = { add = true, subtract = true, multiply = true, divide = true, power = true }

---@param x vgpu.Operand
---@param dtype string
---@return vgpu.Tensor x in that dtype, which must not be of a lower kind
local function cast_within_kind(x, dtype)
  if type(x) == "table" then return library.array(x, dtype) end
  if operands.is_weak(x) then x = operands.beside(x, library.zeros({}, dtype, "cpu")) end
  local own = values.dtype(x).name
  if library.can_cast(own, dtype, "same_kind") then return library.astype(x, dtype) end
  return errors.raise("cannot compute in %s from %s: use astype", dtype, own)
end

---@param op integer
---@return function
local function body_with_dtype(op)
  return function(a, b, dtype)
    if rawequal(dtype, nil) then return (apply(op, operand(a), operand(b), nil)) end
    local result = apply(op, cast_within_kind(a, dtype), cast_within_kind(b, dtype), nil)
    local given = values.dtype(result).name
    return given == dtype and result or errors.raise("cannot give %s: for such operands it gives %s", dtype, given)
  end
end

local bodies = {}
for op = 0, math.huge do
  local info = C.vg_describe_op(op)
  if info == nil then break end
  local name, summary = ffi.string(info.name), ffi.string(info.summary)
  bodies[name] = TAKE_A_DTYPE[name] and define(name .. "(a, b, dtype?)", summary, body_with_dtype(op))
    or define(name .. SIGNATURES[info.arity], summary, body_of(op, info.arity))
end

alias("divide", "true_divide")
alias("remainder", "mod")
alias("power", "pow")
alias("absolute", "abs")
alias("tgamma", "gamma")
alias("sigmoid", "logistic")
alias("swish", "silu")
alias("equal", "eq")
alias("not_equal", "ne")
alias("less", "lt")
alias("less_equal", "le")
alias("greater", "gt")
alias("greater_equal", "ge")

define(
  "where(condition, x?, y?)",
  "x where the condition is true, and y elsewhere; alone, it is nonzero.",
  function(condition, x, y)
    if rawequal(x, nil) and rawequal(y, nil) then return library.nonzero(condition) end
    return (bodies.where(condition, x, y))
  end
)

define(
  "leaky_relu(x, alpha?)",
  "x where it is positive, and alpha * x elsewhere; alpha is 0.01.",
  operands.rounded_once(function(x, alpha)
    return bodies.leaky_relu(x, rawequal(alpha, nil) and 0.01 or alpha)
  end, 1, 2)
)

define(
  "gelu(x, approximate?)",
  "The Gaussian error linear unit: its tanh form, or with erf if approximate is false.",
  operands.rounded_once(function(x, approximate)
    if arguments.flag(approximate, "approximate", true) then return bodies.gelu(x) end
    local half = library.multiply(x, 0.5)
    local twice = library.erfc(library.multiply(x, -math.sqrt(0.5)))
    return library.multiply(library.where(library.equal(twice, 0), -0.0, half), twice) -- so that -inf gives 0
  end, 1)
)

define("nearbyint(a)", "The nearest whole number, with halves going to the even one.", bodies.rint)

---@param x vgpu.Operand
---@return boolean
local function is_float_tensor(x)
  return not operands.is_weak(x) and is_inexact(x)
end

-- A product of integers is in the default float, whatever is added to it.
define("fma(a, b, c)", "a * b + c, rounded once.", function(a, b, c)
  if type(a) == "table" then a = values.tensor(a) end
  if type(b) == "table" then b = values.tensor(b) end
  if is_float_tensor(a) or is_float_tensor(b) then return bodies.fma(a, b, c) end
  return bodies.fma(library.divide(a, 1), library.divide(b, 1), c)
end)

define("fabs(x)", "The magnitude of x, as a float.", function(x)
  return library.copysign(x, 1)
end)

define(
  "elu(x, alpha?)",
  "x where it is positive, and alpha * (exp(x) - 1) elsewhere; alpha is 1.",
  operands.rounded_once(function(x, alpha)
    local positive = library.greater(x, 0)
    local below = library.expm1(library.where(positive, 0, x))
    return library.where(positive, x, library.multiply(below, rawequal(alpha, nil) and 1 or alpha))
  end, 1, 2)
)

---@param bound any
---@return boolean
local function makes_float(bound)
  if type(bound) == "number" then return bound % 1 ~= 0 end
  return values.is_handle(bound) and is_inexact(bound)
end

---A bound that an integer dtype can never reach is no bound at all.
---@param bound any
---@param x vgpu.Operand
---@param is_upper boolean
---@return boolean
local function is_reachable(bound, x, is_upper)
  if rawequal(bound, nil) then return false end
  local dtype = values.dtype(x)
  if type(bound) ~= "number" or bound % 1 ~= 0 or not dtype.name:find("int") then return true end
  return is_upper and bound < dtype.limit or not is_upper and bound >= dtype.low
end

define("clip(x, min?, max?)", "x, limited to the range from min to max.", function(x, min, max)
  if type(x) == "table" then x = values.tensor(x) end
  local only_max_is_float = not is_inexact(x) and makes_float(max) and not (values.is_handle(min) and is_inexact(min))
  if only_max_is_float then x = library.where(true, x, max) end -- the three promote together, floats first
  local raised = is_reachable(min, x, false) and library.maximum(x, min) or unchanged(x)
  return is_reachable(max, x, true) and library.minimum(raised, max) or raised
end)
