-- Sums, products, quotients and remainders that keep whole numbers exact.
--
-- They stay in int32 for as long as they are known to fit. Past that, what follows from whole numbers alone is
-- `double`: its node is a float64 even in a float32 kernel. GPUs are slow at those, or lack them, so there are four
-- ways round, and the engine drops whatever nothing reads:
--
--   single  the number as a float32, for when it meets a fraction
--   bits    its low 32 bits, which is all that bit.* looks at
--   clamped for a Lua number, the nearest int32, which is enough to compare it with a count
--   counts  marks an int that a loop moves by ones. It stays an int, and stops at int32's end, which the loop reports.
--           That is not done in a kernel that `goes_far`: one whose own numbers show that a count may get there
--
-- A quotient of small whole numbers is most often a coordinate, so it is a float32. It has the `exact` float64 too, for
-- when it is rounded, or shares a variable with whole numbers.

local affine = require "vgpu.kernel.compiler.affine"
local dtypes = require "vgpu.core.dtypes"
local library = require("vgpu.names.registry").library
local scalars = require "vgpu.kernel.compiler.scalars"

local node_as, float, int, word = scalars.node_as, scalars.float, scalars.int, scalars.word
local static, whole_range, is_precise = scalars.static, scalars.whole_range, scalars.is_precise
local LOWEST, HIGHEST, VAST, MOST_COUNTED = scalars.LOWEST, scalars.HIGHEST, scalars.VAST, scalars.MOST_COUNTED

local whole = {}

local EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 2 ^ 24, 2 ^ 53

local RANGES = {
  add = function(a, b, c, d)
    return a + c, b + d
  end,
  subtract = function(a, b, c, d)
    return a - d, b - c
  end,
  multiply = function(a, b, c, d)
    return math.min(a * c, a * d, b * c, b * d), math.max(a * c, a * d, b * c, b * d)
  end,
}

---A number from a float64 node.
---@param cx vgpu.Compilation
---@param node vgpu.Tensor
---@param is_whole any
---@param low? number
---@param high? number
---@return vgpu.Scalar
function whole.double(cx, node, is_whole, low, high)
  local x = float(node)
  x.double = cx.dtype == "float32" or nil
  if x.double and is_whole then
    x.low, x.high = math.max(low or -VAST, -VAST), math.min(high or VAST, VAST)
  end
  return x
end

---What a kernel sees of a single value of any real dtype.
---@param cx vgpu.Compilation
---@param node vgpu.Tensor
---@return vgpu.Scalar
function whole.from_node(cx, node)
  local dtype = dtypes.get(node.dtype)
  if dtype.kind == "bool" then return { kind = "bool", node = node } end
  if dtype.kind == "float" then return float(library.astype(node, cx.dtype)) end
  if dtype.limit <= 2 ^ 31 then return int(library.astype(node, "int32"), dtype.low, dtype.limit - 1) end
  local x = whole.double(cx, library.astype(node, "float64"), true, dtype.low, dtype.limit)
  if x.double then
    x.single, x.bits = library.astype(node, "float32"), library.astype(node, "int32")
  end
  return x
end

---What it sees of a Lua number that is whole, given as a float64 outside all loops.
---@param cx vgpu.Compilation
---@param node vgpu.Tensor
---@return vgpu.Scalar
function whole.from_number(cx, node)
  local x = whole.double(cx, node, true)
  if x.double then -- these are worked out on the host, so that the kernel needs no float64
    x.single, x.bits = library.astype(node, "float32"), library.astype(node, "int32")
    x.clamped = library.astype(library.clip(node, LOWEST, HIGHEST), "int32")
  end
  return x
end

---Values that are about to be merged. If float32 would round one, the known fractions among them become float64 too.
---@param cx vgpu.Compilation
---@param items vgpu.Scalar[] which it changes
---@return vgpu.Scalar[]
function whole.kept_exact(cx, items)
  local has_wide = false
  for _, x in ipairs(cx.dtype == "float32" and items or {}) do
    has_wide = has_wide or scalars.is_wide(x)
  end
  for i, x in ipairs(has_wide and items or {}) do
    if scalars.is_static(x, "number") and not is_precise(x) then
      items[i] = whole.double(cx, node_as(x, "float64"), false)
    end
  end
  return items
end

-- `exact` where the operands turn out to be whole, and `otherwise` elsewhere.
local function if_whole(cx, operands, exact, otherwise)
  for _, x in ipairs(operands) do
    local node = not whole_range(x) and node_as(x, cx.dtype)
    if node then exact = library.where(library.equal(library.floor(node), node), exact, otherwise) end
  end
  return exact
end

local function count_on(cx, counter, step)
  cx.has_counted = true
  local held = step > 0 and library.minimum(counter.node, MOST_COUNTED - 1)
    or library.maximum(counter.node, 1 - MOST_COUNTED)
  local x = int(library.add(held, step), -MOST_COUNTED, MOST_COUNTED)
  x.counts = true
  return x
end

local function apply(op, a, b, dtype)
  return library[op](node_as(a, dtype), node_as(b, dtype))
end

---@param cx vgpu.Compilation
---@param op string add, subtract or multiply
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function whole.combine(cx, op, a, b)
  if op ~= "subtract" and a.kind == "static" then
    a, b = b, a
  end
  if op == "multiply" and b.kind == "static" and b.value == 1 and not (a.untyped or a.position) then return a end
  local may_count = cx.dtype == "float32" and not cx.goes_far
  if a.counts and may_count and op ~= "multiply" and b.kind == "static" and math.abs(b.value) == 1 then
    return count_on(cx, a, op == "add" and b.value or -b.value)
  end
  local a_low, a_high = whole_range(a)
  local b_low, b_high = whole_range(b)
  local low, high
  if a_low and b_low then
    low, high = RANGES[op](a_low, a_high, b_low, b_high)
    local may_be_minus_zero = op == "multiply"
      and (a_low < 0 and b_low * b_high <= 0 or b_low < 0 and a_low * a_high <= 0)
    if low >= LOWEST and high <= HIGHEST and not may_be_minus_zero and scalars.range(a) and scalars.range(b) then
      local x = int(library[op](word(a), word(b)), low, high)
      x.affine = affine.combine(op, a, b)
      return x
    end
  end
  if cx.dtype ~= "float32" then return float(apply(op, a, b, cx.dtype)) end
  if low and (a.clamped or a.kind == "static") and (b.clamped or b.kind == "static") then
    return cx:outside_loops(function()
      return whole.from_number(cx, apply(op, a, b, "float64"))
    end)
  end
  local size, is_wide = low and math.max(-low, high), scalars.is_wide(a) or scalars.is_wide(b)
  if is_precise(a) and is_precise(b) and (is_wide or size > EXACT_IN_FLOAT32) then
    local x = whole.double(cx, apply(op, a, b, "float64"), low, low, high)
    x.bits = size and size <= EXACT_IN_FLOAT64 and library[op](word(a), word(b)) or nil
    return x
  end
  local x = float(apply(op, a, b, cx.dtype))
  x.low, x.high = low, high
  x.bits = is_wide and if_whole(cx, { a, b }, library[op](word(a), word(b)), word(x)) or nil
  return x
end

---@param cx vgpu.Compilation
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function whole.divide(cx, a, b)
  if not (is_precise(a) and is_precise(b)) then -- a reciprocal can be worked out once for many points
    local x, y = node_as(a, cx.dtype), node_as(b, cx.dtype)
    return float(cx.fastmath and library.multiply(x, library.reciprocal(y)) or library.divide(x, y))
  end
  local quotient = float(apply("divide", a, b, cx.dtype))
  if cx.dtype == "float32" and scalars.is_wide(a) and not a.counts then
    local single = quotient.node
    quotient = whole.double(cx, apply("divide", a, b, "float64"), false)
    quotient.single = single
  elseif cx.dtype == "float32" then
    quotient.exact = apply("divide", a, b, "float64")
  end
  local a_low, a_high = scalars.range(a)
  local b_low = scalars.range(b)
  if a_low and b_low and b_low >= 1 then
    quotient.rounded = { low = math.floor(math.min(a_low, 0) / b_low), high = math.ceil(math.max(a_high, 0) / b_low) }
    quotient.rounded.is_safe = not scalars.is_wide(a) and not scalars.is_wide(b)
  end
  return quotient
end

---@param cx vgpu.Compilation
---@param op "floor"|"ceil"
---@param x vgpu.Scalar
---@return vgpu.Scalar
function whole.round(cx, op, x)
  if whole_range(x) then return x end
  local range = x.rounded
  local node = library[op](not (range and range.is_safe) and x.exact or x.node)
  if range and (range.low == 0 or op == "floor") then -- a ceiling may be -0
    return int(library.clip(library.astype(node, "int32"), range.low, range.high), range.low, range.high)
  end
  if x.double or x.exact then return whole.double(cx, library.astype(node, "float64"), true) end
  local rounded = float(node)
  rounded.bits = x.bits and library.where(library.equal(node, x.node), x.bits, word(rounded))
  return rounded
end

local function floored_remainder(a, b, dtype)
  local x, y = node_as(a, dtype), node_as(b, dtype)
  return library.subtract(x, library.multiply(library.floor(library.divide(x, y)), y))
end

-- By a power of two that is at most 2^32.
local function low_bits(cx, a, size)
  local masked = library.bitwise_and(word(a), word(static(size - 1)))
  if whole_range(a) and size <= 2 ^ 31 then return int(masked, 0, size - 1) end
  if whole_range(a) then return whole.from_node(cx, library.astype(masked, "uint32")) end
  local x = float(floored_remainder(a, static(size), cx.dtype))
  if not a.bits or cx.dtype ~= "float32" then return x end
  local bits = if_whole(cx, { a }, masked, word(x))
  x = float(if_whole(cx, { a }, library.astype(library.astype(masked, "uint32"), cx.dtype), x.node))
  x.bits = bits
  return x
end

---Lua's %.
---@param cx vgpu.Compilation
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function whole.modulo(cx, a, b)
  local a_low, a_high = scalars.range(a)
  local low, high = whole_range(b)
  local period = b.kind == "static" and low and low >= 1 and low
  if period and a_low then
    local start = math.floor(a_low / period) * period
    if a_high < start + period then return whole.combine(cx, "subtract", a, static(start)) end
    affine.note_period(cx, a, period)
  end
  if period and period <= 2 ^ 32 and math.frexp(period) == 0.5 and (whole_range(a) or not a.double) then
    return low_bits(cx, a, period)
  end
  if a_low and scalars.range(b) and low > 0 then return int(library.remainder(word(a), word(b)), 0, high - 1) end
  if not (is_precise(a) and is_precise(b)) then return float(floored_remainder(a, b, cx.dtype)) end
  local dtype = (scalars.is_wide(a) or scalars.is_wide(b)) and "float64" or cx.dtype
  local node, is_whole = floored_remainder(a, b, dtype), whole_range(a) and low
  if is_whole and low > 0 and high <= 2 ^ 31 then -- past 2^53 it is rubbish, which must still be in range
    return int(library.clip(library.astype(node, "int32"), 0, high - 1), 0, high - 1)
  end
  local size = is_whole and math.max(-low, high) or nil
  local x = dtype == "float64" and whole.double(cx, node, size, size and -size, size) or float(node)
  if dtype == "float32" then
    x.low, x.high = size and -size, size
  end
  return x
end

---For an op that makes whole numbers of whole numbers: the dtype to work in, and what makes a number of a result.
---@param cx vgpu.Compilation
---@param operands vgpu.Scalar[]
---@param may_grow? boolean whether a result can be larger than all its operands
---@return string
---@return fun(node: vgpu.Tensor): vgpu.Scalar
function whole.precision(cx, operands, may_grow)
  if cx.dtype ~= "float32" then return cx.dtype, float end
  local size, is_wide = 0, may_grow
  for _, x in ipairs(operands) do
    if not (is_precise(x) or scalars.is_boolean(x)) then return cx.dtype, float end
    local low, high = whole_range(x)
    size, is_wide = math.max(size, -(low or -1), high or 1), is_wide or scalars.is_wide(x)
  end
  return is_wide and "float64" or "float32", function(node)
    if is_wide then return whole.double(cx, node, false) end
    local x = float(node)
    x.low, x.high = -size, size
    return x
  end
end

-- Against an int that keeps clear of int32's ends, a number that all points share can be an int too.
local function as_int_beside(x, other)
  if scalars.range(x) then return node_as(x, "int32") end
  local low, high = scalars.range(other)
  return low and low > LOWEST and high < HIGHEST and x.clamped or nil
end

local function is_far_bound(x, count)
  return count.counts and x.kind == "static" and math.abs(x.value) >= MOST_COUNTED and math.abs(x.value) < math.huge
end

---Two numbers as nodes of a dtype in which they compare as in Lua.
---@param cx vgpu.Compilation
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Tensor
---@return vgpu.Tensor
function whole.to_compare(cx, a, b)
  cx.goes_far = cx.goes_far or is_far_bound(a, b) or is_far_bound(b, a)
  local x, y = as_int_beside(a, b), as_int_beside(b, a)
  if x and y then return x, y end
  local is_double = is_precise(a) and is_precise(b) and (scalars.is_wide(a) or scalars.is_wide(b))
  return node_as(a, is_double and "float64" or cx.dtype), node_as(b, is_double and "float64" or cx.dtype)
end

return whole
