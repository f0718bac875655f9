-- Lua's operators on a kernel's values.

local bytecode = require "vgpu.kernel.compiler.bytecode"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local whole = require "vgpu.kernel.whole"

local static, range, node_as = scalars.static, scalars.range, scalars.node_as
local float, int = scalars.float, scalars.int

local arithmetic = {}

---An int32 0. If that is used, the kernel fails at the points on this path that lack a number.
---@param cx vgpu.Compilation
---@param is_missing vgpu.Tensor|boolean
---@return vgpu.Tensor
function arithmetic.fail_where(cx, is_missing)
  local fails = library.logical_and(paths.condition(cx.path), is_missing)
  return engine.make(engine.C.vg_check_not_nil, fails, bytecode.line(cx.frame.f, cx.frame.pc) or 0)
end

---x where it is neither nil nor false. Elsewhere, on this path, the kernel fails when it runs.
---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param use string what is being done, for the message
---@return vgpu.Scalar
function arithmetic.number(cx, x, use)
  if scalars.is_number(x) then return x end
  if x.kind ~= "maybe" or not scalars.is_number(x.value) then cx:refuse("%s %s", use, scalars.describe(x)) end
  local zero, value = arithmetic.fail_where(cx, library.logical_not(x.node)), x.value
  local present = range(value) and int(library.subtract(node_as(value, "int32"), zero), range(value))
    or float(library.subtract(node_as(value, cx.dtype), library.astype(zero, cx.dtype)))
  present.bits = scalars.is_wide(value) and library.subtract(scalars.word(value), zero) or nil
  return present
end

-- A reciprocal can be worked out once for many points.
local function divide(cx, a, b)
  local x, y = node_as(a, cx.dtype), node_as(b, cx.dtype)
  return float(cx.fastmath and library.multiply(x, library.reciprocal(y)) or library.divide(x, y))
end

local function power(cx, a, b)
  local x, n = node_as(a, cx.dtype), b.kind == "static" and b.value
  if n == 1 then return a end
  if n == 2 then return float(library.square(x)) end
  if n and n % 1 == 0 and n > 2 and n <= (cx.fastmath and 64 or 4) then
    local squared = library.square(node_as(power(cx, a, static(math.floor(n / 2))), cx.dtype))
    return float(n % 2 == 0 and squared or library.multiply(squared, x))
  end
  if cx.fastmath and n == 0.5 then return float(library.sqrt(x)) end
  if cx.fastmath and n and n < 0 then return float(library.reciprocal(node_as(power(cx, a, static(-n)), cx.dtype))) end
  if a.kind == "static" and a.value == 2 then return float(library.exp2(node_as(b, cx.dtype))) end
  return float(library.power(x, node_as(b, cx.dtype)))
end

local function fold(op, a, b)
  if op == "add" or op == "subtract" then return op == "add" and a + b or a - b end
  if op == "multiply" or op == "divide" then return op == "multiply" and a * b or a / b end
  return op == "modulo" and a % b or a ^ b
end

---@param cx vgpu.Compilation
---@param op "add"|"subtract"|"multiply"|"divide"|"modulo"|"power"
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function arithmetic.binary(cx, op, a, b)
  a, b = arithmetic.number(cx, a, "arithmetic on"), arithmetic.number(cx, b, "arithmetic on")
  if a.kind == "static" and b.kind == "static" then return static(fold(op, a.value, b.value)) end
  if op == "add" or op == "subtract" or op == "multiply" then return whole.combine(cx, op, a, b) end
  return (op == "divide" and divide or op == "modulo" and whole.modulo or power)(cx, a, b)
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@return vgpu.Scalar
function arithmetic.negate(cx, x)
  x = arithmetic.number(cx, x, "arithmetic on")
  if x.kind == "static" or x.kind == "int" or x.bits then return arithmetic.binary(cx, "multiply", x, static(-1)) end
  return float(library.negative(x.node))
end

---@param node vgpu.Tensor
---@return vgpu.Scalar
local function bool(node)
  return { kind = "bool", node = node }
end

---@param cx vgpu.Compilation
---@param op "less"|"less_equal"|"equal"
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function arithmetic.compare(cx, op, a, b)
  a, b = arithmetic.number(cx, a, "a comparison with"), arithmetic.number(cx, b, "a comparison with")
  if a.kind == "static" and b.kind == "static" then
    return static((op ~= "less" and a.value == b.value) or (op ~= "equal" and a.value < b.value))
  end
  local dtype = range(a) and range(b) and "int32" or cx.dtype
  return bool(library[op](node_as(a, dtype), node_as(b, dtype)))
end

---Whether Lua counts it as true.
---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@return vgpu.Scalar
function arithmetic.truth(cx, x)
  if x.kind == "conflict" then cx:refuse("a test of %s", scalars.describe(x)) end
  if x.untyped then return bool(library.not_equal(x.node, 0)) end
  if x.position then return bool(library.greater_equal(x.position, 0)) end
  if x.kind == "bool" or x.kind == "maybe" then return bool(x.node) end
  return static(x.kind ~= "static" or (x.value and true or false))
end

---@param x vgpu.Scalar a boolean
---@return vgpu.Scalar
function arithmetic.invert(x)
  return x.kind == "static" and static(not x.value) or bool(library.logical_not(x.node))
end

---Lua's ==.
---@param cx vgpu.Compilation
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function arithmetic.equal(cx, a, b)
  if b.kind == "maybe" or b.kind == "conflict" or b.untyped then
    a, b = b, a
  end
  if a.kind == "conflict" then cx:refuse("a comparison with %s", scalars.describe(a)) end
  if a.kind == "maybe" then
    if not a.absent and select(2, scalars.sides(b)) ~= nil then
      cx:refuse("a comparison with a variable that may be either nil or false")
    end
    local if_absent = a.absent and arithmetic.equal(cx, a.absent, b) or static(false)
    return scalars.choose(a.node, arithmetic.equal(cx, a.value, b), if_absent, cx.dtype)
  end
  if scalars.is_number(a) and scalars.is_number(b) then return arithmetic.compare(cx, "equal", a, b) end
  if a.untyped then return arithmetic.truth(cx, a) end
  if (a.position or b.position) and a.kind ~= b.kind then
    return arithmetic.invert(arithmetic.truth(cx, a.position and a or b))
  end
  if a.kind == "static" and b.kind == "static" then return static(rawequal(a.value, b.value)) end
  if a.kind == "table" and b.kind == "table" then cx:refuse("a comparison of two tables") end
  if not (scalars.is_boolean(a) and scalars.is_boolean(b)) then return static(false) end
  return bool(library.equal(node_as(a, "bool"), node_as(b, "bool")))
end

return arithmetic
