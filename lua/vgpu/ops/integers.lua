-- Divisors and bits of integers.

local arguments = require "vgpu.arguments"
local errors = require "vgpu.errors"
local operands = require "vgpu.operands"
local registry = require "vgpu.registry"
local values = require "vgpu.values"

local library, elementwise, slice = registry.library, operands.elementwise, operands.slice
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
  local dtype = operands.common_dtype(a, b)
  if dtype.kind ~= "int" and dtype.kind ~= "uint" then
    errors.raise("needs integers, but the operands promote to %s", dtype.name)
  end
  a, b = magnitude(library.where(true, a, b)), magnitude(library.where(false, a, b))
  local last = library.while_loop(function(pair)
    return library.any(pair[2])
  end, function(pair)
    return { library.where(pair[2], pair[2], pair[1]), library.remainder(pair[1], pair[2]) } -- x % 0 is 0
  end, { a, b })
  return last[1], a, b, dtype.name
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
---@return vgpu.Tensor shifts the place in a byte of each of eight bits
local function lay_out(x, axis, bitorder)
  local is_big = arguments.choice(bitorder, "bitorder", { "big", "little" }) == "big"
  local shifts = library.arange(is_big and 7 or 0, is_big and -1 or 8, is_big and -1 or 1, "uint8", x.device)
  return axis and library.moveaxis(x, arguments.axis(axis, x.ndim), -1) or library.ravel(x), shifts
end

---@param x vgpu.Tensor
---@param length integer
---@return vgpu.Tensor x cut or filled out with zeros along its last axis
local function with_length(x, length)
  local shape, last = x.shape, x.ndim
  if length <= shape[last] then return slice(x, last, 1, length) end
  shape[last] = length - shape[last]
  return library.concatenate({ x, library.zeros(shape, x.dtype, x.device) }, last)
end

define(
  "packbits(x, axis?, bitorder?)",
  "Every eight truth values along an axis, or of the flattened x, as one uint8; bitorder is 'big' or 'little'.",
  function(x, axis, bitorder)
    local bits, shifts = lay_out(library.astype(operands.whole(x, "x"), "bool"), axis, bitorder)
    local shape, last = bits.shape, bits.ndim
    shape[last], shape[last + 1] = math.ceil(shape[last] / 8), 8
    bits = library.astype(library.reshape(with_length(bits, 8 * shape[last]), shape), "uint8")
    return library.moveaxis(library.sum(library.left_shift(bits, shifts), -1, "uint8"), -1, axis or 1)
  end
)

define(
  "unpackbits(x, axis?, count?, bitorder?)",
  "The bits of uint8 bytes along an axis, or flattened: count of them, or all but -count.",
  function(x, axis, count, bitorder)
    x = values.is_handle(x) and x or library.array(x, "uint8")
    if x.dtype ~= "uint8" then errors.raise("needs uint8, not %s", x.dtype) end
    local bytes, shifts = lay_out(x, axis, bitorder)
    local shape, last = bytes.shape, bytes.ndim
    shape[last] = 8 * shape[last]
    count = arguments.integer(count or shape[last], "count")
    if count < -shape[last] then errors.raise("cannot drop %d of %d bits", -count, shape[last]) end
    local bits = library.reshape(bitwise_and(right_shift(library.expand_dims(bytes, -1), shifts), 1), shape)
    return library.moveaxis(with_length(bits, count < 0 and shape[last] + count or count), -1, axis or 1)
  end
)
