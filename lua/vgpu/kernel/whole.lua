-- Sums, products and remainders that keep whole numbers exact. They stay in int32 for as long as they are known to fit.
-- Past that, a float32 kernel works out their low 32 bits as well, which is all that bit.* looks at. The engine drops
-- whatever of this nothing reads.

local library = require("vgpu.names.registry").library
local scalars = require "vgpu.kernel.compiler.scalars"

local node_as, float, int, word = scalars.node_as, scalars.float, scalars.int, scalars.word
local LOWEST, HIGHEST = scalars.LOWEST, scalars.HIGHEST

local whole = {}

-- A counter that goes by up to this much may stop at int32's end: there, float32 would round the step away.
local SMALL_STEP = 64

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

-- `exact` where the operands turn out to be whole, and `otherwise` elsewhere.
local function if_whole(cx, operands, exact, otherwise)
  for _, x in ipairs(operands) do
    local node = not scalars.whole_range(x) and node_as(x, cx.dtype)
    if node then exact = library.where(library.equal(library.floor(node), node), exact, otherwise) end
  end
  return exact
end

local function count_on(counter, step)
  if counter.kind ~= "int" or step ~= step or math.abs(step) > SMALL_STEP then return nil end
  local held = step > 0 and library.minimum(counter.node, HIGHEST - step)
    or library.maximum(counter.node, LOWEST - step)
  return int(library.add(held, step))
end

---@param cx vgpu.Compilation
---@param op string add, subtract or multiply
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function whole.combine(cx, op, a, b)
  if op == "add" and a.kind == "static" then
    a, b = b, a
  end
  local a_low, a_high = scalars.whole_range(a)
  local b_low, b_high = scalars.whole_range(b)
  local result = float(library[op](node_as(a, cx.dtype), node_as(b, cx.dtype)))
  if a_low and b_low then
    local low, high = RANGES[op](a_low, a_high, b_low, b_high)
    local may_be_minus_zero = op == "multiply" and math.min(a_low, b_low) < 0 and a_low * a_high * b_low * b_high <= 0
    if low >= LOWEST and high <= HIGHEST and not may_be_minus_zero then
      return int(library[op](word(a), word(b)), low, high)
    end
    result.low, result.high = math.max(low, -scalars.VAST), math.min(high, scalars.VAST)
  end
  if cx.dtype ~= "float32" then return float(result.node) end
  if not (result.low or scalars.is_wide(a) or scalars.is_wide(b)) then return result end
  local bits = if_whole(cx, { a, b }, library[op](word(a), word(b)), word(result))
  local is_step = result.low and op ~= "multiply" and b.kind == "static"
  result = is_step and count_on(a, op == "add" and b.value or -b.value) or result
  result.bits = bits
  return result
end

---Lua's %.
---@param cx vgpu.Compilation
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function whole.modulo(cx, a, b)
  local low, high = scalars.range(b)
  local size = b.kind == "static" and b.value >= 1 and b.value <= 2 ^ 32 and math.frexp(b.value) == 0.5 and b.value
  local masked = library.bitwise_and(word(a), word(scalars.static((size or 1) - 1)))
  if size and size <= 2 ^ 31 and scalars.whole_range(a) then return int(masked, 0, size - 1) end
  if low and low > 0 and scalars.range(a) then
    return int(library.remainder(node_as(a, "int32"), word(b)), 0, high - 1)
  end
  local x, y = node_as(a, cx.dtype), node_as(b, cx.dtype)
  local result = float(library.subtract(x, library.multiply(library.floor(library.divide(x, y)), y)))
  if not (size and cx.dtype == "float32" and scalars.is_wide(a)) then return result end
  local bits = if_whole(cx, { a }, masked, word(result))
  result = float(if_whole(cx, { a }, library.astype(library.astype(masked, "uint32"), cx.dtype), result.node))
  result.bits = bits
  return result
end

return whole
