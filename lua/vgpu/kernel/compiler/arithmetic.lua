-- Lua's operators on a kernel's values.

local affine = require "vgpu.kernel.compiler.affine"
local bit = require "bit"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local whole = require "vgpu.kernel.compiler.whole"

local static, range, node_as = scalars.static, scalars.range, scalars.node_as
local float, int = scalars.float, scalars.int

local arithmetic = {}

---An int32 0. If that is used, the kernel fails at the points on this path that lack a number.
---@param cx vgpu.Compilation
---@param is_missing vgpu.Tensor|boolean
---@return vgpu.Tensor
function arithmetic.fail_where(cx, is_missing)
  local fails = library.logical_and(paths.condition(cx.path), is_missing)
  return engine.make(engine.C.vg_check_not_nil, fails, cx:line())
end

---@param cx vgpu.Compilation
function arithmetic.refuse_stale(cx)
  cx:refuse("a read of a Ref after a write to it (writes land when all points are done: keep the value in a local)")
end

---x where it is neither nil nor false. Elsewhere, on this path, the kernel fails when it runs.
---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param use string what is being done, for the message
---@return vgpu.Scalar
function arithmetic.number(cx, x, use)
  if x.is_stale then arithmetic.refuse_stale(cx) end
  if scalars.is_number(x) then return x end
  if x.kind ~= "maybe" or not scalars.is_number(x.value) then cx:refuse("%s %s", use, scalars.describe(x)) end
  local zero, value = arithmetic.fail_where(cx, library.logical_not(x.node)), x.value
  local dtype = range(value) and "int32" or value.double and "float64" or cx.dtype
  local node = library.subtract(node_as(value, dtype), library.astype(zero, dtype))
  if range(value) then return int(node, range(value)) end
  local present = float(node)
  present.double, present.low, present.high = value.double, value.low, value.high
  present.bits = scalars.is_wide(value) and library.subtract(scalars.word(value), zero) or nil
  return present
end

local function power(cx, a, b)
  local x, n = node_as(a, cx.dtype), b.kind == "static" and b.value
  if n == 1 then return a end
  if n == 2 then return scalars.is_precise(a) and whole.combine(cx, "multiply", a, a) or float(library.square(x)) end
  if n and n % 1 == 0 and n > 2 and n <= (cx.fastmath and 64 or 4) then
    local squared = power(cx, power(cx, a, static(math.floor(n / 2))), static(2))
    return n % 2 == 0 and squared or whole.combine(cx, "multiply", squared, a)
  end
  if cx.fastmath and n == 0.5 then return float(library.sqrt(x)) end
  if cx.fastmath and n == 1.5 then return float(library.multiply(x, library.sqrt(x))) end
  if cx.fastmath and n and n < 0 then return float(library.reciprocal(node_as(power(cx, a, static(-n)), cx.dtype))) end
  local function raised(dtype)
    if a.kind == "static" and a.value == 2 then return library.exp2(node_as(b, dtype)) end
    return library.power(node_as(a, dtype), node_as(b, dtype))
  end
  if cx.dtype ~= "float32" or not (scalars.is_precise(a) and scalars.is_precise(b)) then
    return float(raised(cx.dtype))
  end
  local exact = whole.double(cx, raised("float64"), false)
  exact.single = raised("float32")
  return exact
end

local EVENTS =
  { add = "__add", subtract = "__sub", multiply = "__mul", divide = "__div", modulo = "__mod", power = "__pow" }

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
  local overloaded = cx:overload(EVENTS[op], a, b)
  if overloaded then return overloaded end
  a, b = arithmetic.number(cx, a, "arithmetic on"), arithmetic.number(cx, b, "arithmetic on")
  if a.kind == "static" and b.kind == "static" then
    return { kind = "static", value = fold(op, a.value, b.value), turns = bit.bor(a.turns or 0, b.turns or 0) }
  end
  if op == "add" or op == "subtract" or op == "multiply" then return whole.combine(cx, op, a, b) end
  return (op == "divide" and whole.divide or op == "modulo" and whole.modulo or power)(cx, a, b)
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@return vgpu.Scalar
function arithmetic.negate(cx, x)
  local overloaded = cx:overload("__unm", x, x)
  if overloaded then return overloaded end
  x = arithmetic.number(cx, x, "arithmetic on")
  if x.kind == "static" or x.bits or scalars.is_precise(x) then
    return arithmetic.binary(cx, "multiply", x, static(-1))
  end
  return float(library.negative(x.node))
end

---@param node vgpu.Tensor
---@return vgpu.Scalar
local function bool(node)
  return { kind = "bool", node = node }
end

-- The outcome, if the ranges of two ints settle it.
local function by_ranges(op, a, b)
  local a_low, a_high = range(a)
  local b_low, b_high = range(b)
  if not (a_low and b_low) then return nil end
  if a_low > b_high or (op == "less" and a_low == b_high) then return static(false) end
  if a_high < b_low then return static(op ~= "equal") end
  if a_high == b_low and (op == "less_equal" or (op == "equal" and a_low == b_high)) then return static(true) end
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
  local settled = by_ranges(op, a, b)
  if settled then return settled end
  affine.note_comparison(cx, op, a, b)
  return bool(library[op](whole.to_compare(cx, a, b)))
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
  if a.kind == "array" and b.kind == "array" then cx:refuse("a comparison of two tensors") end
  if a.kind == "table" and b.kind == "table" then
    if cx:metamethod(a, "__eq") then cx:refuse("a comparison of tables by __eq") end
    if not (a.node or b.node) then return static(a == b) end
    return bool(library.equal(scalars.object_id(a), scalars.object_id(b)))
  end
  if not (scalars.is_boolean(a) and scalars.is_boolean(b)) then return static(false) end
  return bool(library.equal(node_as(a, "bool"), node_as(b, "bool")))
end

return arithmetic
