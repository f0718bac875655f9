-- Divisors and bits of integers.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library, elementwise = registry.library, operands.elementwise
local bitwise_and, right_shift = library.bitwise_and, library.right_shift
local define = registry.definer("elementwise")

define("divmod(a, b)", "The quotient rounded down, and the remainder.", function(a, b)
  return library.floor_divide(a, b), library.remainder(a, b)
end)

---As unsigned integers, which hold the magnitude of the lowest integer too.
---@param x vgpu.Tensor
---@return vgpu.Tensor
local function magnitude(x)
  return library.astype(library.absolute(x), "uint" .. 8 * values.dtype(x).size)
end

---@param first vgpu.Tensor[] two, of one shape and unsigned dtype
---@return vgpu.Tensor
local function common_divisor(first)
  return library.while_loop(function(pair)
    return library.any(pair[2])
  end, function(pair)
    return { library.where(pair[2], pair[2], pair[1]), library.remainder(pair[1], pair[2]) } -- x % 0 is 0
  end, first)[1]
end

---@param a vgpu.Operand
---@param b vgpu.Operand
---@return vgpu.Tensor divisor
---@return vgpu.Tensor a
---@return vgpu.Tensor b all three unsigned
---@return string dtype of the result
local function euclid(a, b)
  local function whole(value, name, other)
    return operands.is_weak(value) and not operands.is_weak(other) and value or operands.whole(value, name)
  end
  a, b = whole(a, "a", b), whole(b, "b", a)
  local dtype = dtypes.get(dtypes.result("common", a, b))
  if dtype.kind ~= "int" and dtype.kind ~= "uint" then
    errors.raise("needs integers, but the operands promote to %s", dtype.name)
  end
  a, b = magnitude(library.where(true, a, b)), magnitude(library.where(false, a, b))
  return lengths.padded(common_divisor, { a, b }, a), a, b, dtype.name
end

define(
  "gcd(a, b)",
  "The greatest common divisor of integers.",
  elementwise(function(a, b)
    local divisor, _, _, dtype = euclid(a, b)
    return library.astype(divisor, dtype)
  end, "int64")
)

define(
  "lcm(a, b)",
  "The least common multiple of integers.",
  elementwise(function(a, b)
    local divisor, first, second, dtype = euclid(a, b)
    return library.astype(library.multiply(library.floor_divide(first, divisor), second), dtype)
  end, "int64")
)

---Adds up neighbouring fields of 1, 2 and 4 bits, and then the four bytes.
---@param word vgpu.Tensor of uint32
---@return vgpu.Tensor
local function ones_in(word)
  for step, mask in ipairs { 0x55555555, 0x33333333, 0x0F0F0F0F } do
    word = library.add(bitwise_and(word, mask), bitwise_and(right_shift(word, 2 ^ (step - 1)), mask))
  end
  return right_shift(library.multiply(word, 0x01010101), 24)
end

define(
  "bitwise_count(x)",
  "How many bits of the magnitude of x are set, as uint8.",
  elementwise(function(x)
    x = magnitude(operands.whole(x, "x"))
    local count = ones_in(library.astype(x, "uint32"))
    if x.dtype == "uint64" then count = library.add(count, ones_in(library.astype(right_shift(x, 32), "uint32"))) end
    return library.astype(count, "uint8")
  end, "int64")
)

define = registry.definer("conversion")

---@param x vgpu.Tensor
---@param axis any
---@param bitorder any
---@return vgpu.Tensor x with the axis last
---@return boolean is_big whether a byte's first bit is its highest
local function lay_out(x, axis, bitorder)
  x, axis = slices.along(x, axis)
  return library.moveaxis(x, axis, -1), arguments.choice(bitorder, "bitorder", { "big", "little" }) == "big"
end

-- Both functions go by way of half bytes, since not every GPU has 64-bit integers. One product moves four bits at once:
-- they are far enough apart that its terms never meet.

define(
  "packbits(x, axis?, bitorder?)",
  "Every eight truth values along an axis, or of the flattened x, as one uint8; bitorder is 'big' or 'little'.",
  function(x, axis, bitorder)
    local bits, is_big = lay_out(library.astype(operands.whole(x, "x"), "bool"), axis, bitorder)
    bits = slices.resized(bits, bits.ndim, 8 * math.ceil(bits.shape[bits.ndim] / 8))
    local fours = library.view(library.astype(bits, "uint8"), "uint32")
    local halves = right_shift(library.multiply(fours, is_big and 0x08040201 or 0x01020408), 24)
    local twos = library.view(library.astype(halves, "uint8"), "uint16")
    local bytes = is_big and right_shift(library.multiply(twos, 0x1001), 8) or library.add(twos, right_shift(twos, 4))
    return library.moveaxis(library.astype(bytes, "uint8"), -1, axis or 1)
  end
)

define(
  "unpackbits(x, axis?, count?, bitorder?)",
  "The bits of uint8 bytes along an axis, or flattened: count of them, or all but -count.",
  function(x, axis, count, bitorder)
    x = values.is_handle(x) and x or library.array(x, "uint8")
    if x.dtype ~= "uint8" then errors.raise("needs uint8, not %s", x.dtype) end
    local bytes, is_big = lay_out(x, axis, bitorder)
    local length = 8 * bytes.shape[bytes.ndim]
    count = arguments.integer(count or length, "count")
    if count < -length then errors.raise("cannot drop %d of %d bits", -count, length) end
    bytes = library.astype(bytes, "uint16")
    local high, low = right_shift(bytes, 4), bitwise_and(bytes, 15)
    local twos = library.add(is_big and high or low, library.left_shift(is_big and low or high, 8))
    local halves = library.astype(library.view(twos, "uint8"), "uint32")
    local fours = is_big and right_shift(library.multiply(halves, 0x08040201), 3)
      or library.multiply(halves, 0x00204081)
    local bits = library.view(bitwise_and(fours, 0x01010101), "uint8")
    return library.moveaxis(slices.resized(bits, bits.ndim, count < 0 and length + count or count), -1, axis or 1)
  end
)
