-- Threefry-2x32 with 20 rounds (Salmon and others, 2011), and the keys, words and fractions that it yields.
-- A key is two uint32. Only results that are 64 bits wide use 64-bit arithmetic.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local library = require("vgpu.names.registry").library

local astype, xor = library.astype, library.bitwise_xor
local left_shift, right_shift = library.left_shift, library.right_shift

local threefry = {}

local ROTATIONS = { 13, 15, 26, 6, 17, 29, 16, 24 }
local PARITY = 0x1BD11BDA
local MOST_WORDS = 2 ^ 32 - 1

---The words that the cipher makes of a counter's two, for any number of counters.
---@param key vgpu.Tensor
---@param a vgpu.Operand
---@param b vgpu.Operand
---@return vgpu.Tensor
---@return vgpu.Tensor
local function encrypt(key, a, b)
  local schedule = { [0] = index.read(key, 1), index.read(key, 2) }
  schedule[2] = xor(xor(schedule[0], schedule[1]), PARITY)
  a, b = schedule[0] + a, schedule[1] + b
  for round = 1, 20 do
    local by = ROTATIONS[(round - 1) % 8 + 1]
    a = a + b
    b = xor(library.bitwise_or(left_shift(b, by), right_shift(b, 32 - by)), a)
    if round % 4 == 0 then
      local injection = round / 4
      a, b = a + schedule[injection % 3], b + (schedule[(injection + 1) % 3] + injection)
    end
  end
  return a, b
end
threefry.encrypt = encrypt

---@param shape integer[]
---@return integer size
function threefry.draw_size(shape)
  local size = arguments.size(shape)
  if size > MOST_WORDS then errors.raise("one draw can have at most 2^32 - 1 elements, not %.0f", size) end
  return size
end

---@param shape integer[]|{first: vgpu.Tensor} with `first`, it is a block of a larger draw
---@param device string
---@return vgpu.Tensor counters 0, 1, 2, ... in row-major order, or as many from `first`
function threefry.counters(shape, device)
  local counters = engine.make(engine.C.vg_count_up, threefry.draw_size(shape), engine.C.VG_UINT32, device)
  if shape.first then counters = counters + astype(shape.first, "uint32") end
  return library.reshape(counters, { unpack(shape) })
end

---A new key for each counter, along a new last axis.
---@param key vgpu.Tensor
---@param high vgpu.Operand
---@param low vgpu.Tensor
---@return vgpu.Tensor
function threefry.derive(key, high, low)
  local is_second = threefry.counters({ 2 }, key.device)
  local shape = low.shape
  shape[#shape + 1] = 2
  local a, b = encrypt(key, high, library.broadcast_to(library.expand_dims(low, -1), shape))
  return library.where(is_second, b, a)
end

---Random words, where the key is. Each part of a key is independent of the others.
---@param key vgpu.Tensor
---@param part vgpu.Operand
---@param shape integer[]
---@param bits integer 32 or 64
---@return vgpu.Tensor
function threefry.words(key, part, shape, bits)
  local a, b = encrypt(key, part, threefry.counters(shape, key.device))
  if bits == 32 then return xor(a, b) end
  return library.bitwise_or(left_shift(astype(a, "uint64"), 32), astype(b, "uint64"))
end

local FLOATS = { float32 = { bits = 32, digits = 24 }, float64 = { bits = 64, digits = 53 } }

---Evenly spaced floats from 0 up to but not including 1. No step rounds, so every device gives the same ones.
---@param key vgpu.Tensor
---@param part vgpu.Operand
---@param shape integer[]
---@param dtype string
---@return vgpu.Tensor
function threefry.fractions(key, part, shape, dtype)
  local bits, digits = FLOATS[dtype].bits, FLOATS[dtype].digits
  local top = right_shift(threefry.words(key, part, shape, bits), bits - digits)
  return astype(library.view(top, "int" .. bits), dtype) * 2 ^ -digits
end

---Floats strictly between 0 and 1, for logarithms. Near 0 they use all of a word's bits, which lengthens the tails.
---@param key vgpu.Tensor
---@param part vgpu.Operand
---@param shape integer[]
---@param dtype string
---@return vgpu.Tensor
function threefry.open_fractions(key, part, shape, dtype)
  local bits, digits = FLOATS[dtype].bits, FLOATS[dtype].digits
  return library.minimum((astype(threefry.words(key, part, shape, bits), dtype) + 0.5) * 2 ^ -bits, 1 - 2 ^ -digits)
end

return threefry
