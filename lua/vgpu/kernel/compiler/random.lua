-- math.random inside a kernel. Each point has a generator of its own, xoroshiro64** (Blackman and Vigna, 2018), whose
-- two words are variables like any other. They start as the cipher of the point's number, under a key from the global
-- stream.

local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local host = require "vgpu.core.host"
local library = require("vgpu.names.registry").library
local objects = require "vgpu.kernel.compiler.objects"
local scalars = require "vgpu.kernel.compiler.scalars"
local whole = require "vgpu.kernel.compiler.whole"

local astype, xor, multiply = library.astype, library.bitwise_xor, library.multiply
local static = scalars.static

local random = {}

local WORDS = { "first word", "second word" }

---@param points vgpu.Points
---@return vgpu.Tensor[]
local function seeds_of(points)
  local call = points.call
  call.key = call.key or host.modules["vgpu.ops.random.keys"].from_stream()
  local encrypt = host.modules["vgpu.ops.random.threefry"].encrypt
  points.seeds = points.seeds or { encrypt(call.key, 0, astype(points.numbers(), "uint32")) }
  return points.seeds
end

---Gives the points their generators, before the function runs.
---@param cx vgpu.Compilation
function random.begin(cx)
  for k, name in ipairs(WORDS) do
    local seed = cx:input({ dtype = "int32" }, function(points)
      return astype(seeds_of(points)[k], "int32")
    end)
    objects.set(cx, cx.globals, name, scalars.int(seed))
  end
end

local function rotated(x, places)
  return library.bitwise_or(library.left_shift(x, places), library.right_shift(x, 32 - places))
end

-- A uint32. A kernel that had no generators is compiled again.
local function next_word(cx)
  local state = {}
  for k, name in ipairs(WORDS) do
    local x = objects.get(cx.state, cx.globals, name)
    state[k], cx.draws = astype(x.node or scalars.constant(0, "int32"), "uint32"), true
  end
  local mixed = xor(state[1], state[2])
  for k, node in ipairs { xor(xor(rotated(state[1], 26), mixed), library.left_shift(mixed, 9)), rotated(mixed, 13) } do
    if cx.has_generators then objects.set(cx, cx.globals, WORDS[k], scalars.int(astype(node, "int32"))) end
  end
  return multiply(rotated(multiply(state[1], 0x9E3779BB), 5), 5)
end

local function top_bits(cx, count, dtype)
  return astype(astype(library.right_shift(next_word(cx), 32 - count), "int32"), dtype)
end

-- From 0 up to 1. No step rounds, so every device gives the same ones.
local function fraction(cx, dtype)
  if dtype == "float32" then return multiply(top_bits(cx, 24, dtype), 2 ^ -24) end
  local high = multiply(top_bits(cx, 27, dtype), 2 ^ -27)
  return library.add(high, multiply(top_bits(cx, 26, dtype), 2 ^ -53))
end

-- floor(span * word / 2^32), with no wider type.
local function below_small(cx, span)
  local word, factor = next_word(cx), astype(scalars.word(span), "uint32")
  local carry = library.right_shift(multiply(library.bitwise_and(word, 0xffff), factor), 16)
  local product = library.add(multiply(library.right_shift(word, 16), factor), carry)
  return scalars.int(astype(library.right_shift(product, 16), "int32"), 0, select(2, scalars.range(span)) - 1)
end

---@param cx vgpu.Compilation
---@param first? vgpu.Scalar
---@param last? vgpu.Scalar
---@return vgpu.Scalar[]
function random.lua(cx, first, last)
  if not first then return { scalars.float(fraction(cx, cx.dtype)) } end
  if not last then
    first, last = static(1), first
  end
  local span = arithmetic.binary(cx, "add", arithmetic.binary(cx, "subtract", last, first), static(1))
  local low, high = scalars.range(span)
  local steps = low and low >= 1 and high < 2 ^ 16 and below_small(cx, span)
    or whole.double(cx, library.floor(multiply(fraction(cx, "float64"), scalars.node_as(span, "float64"))), true)
  return { arithmetic.binary(cx, "add", first, steps) }
end

local function check_single(cx, shape)
  if shape then cx:refuse("a draw of a whole tensor (with no arguments, it gives one number)") end
end

---@param cx vgpu.Compilation
---@param shape? vgpu.Scalar
---@return vgpu.Scalar[]
function random.uniform(cx, shape)
  check_single(cx, shape)
  return random.lua(cx)
end

---By Box and Muller's method.
---@param cx vgpu.Compilation
---@param shape? vgpu.Scalar
---@return vgpu.Scalar[]
function random.normal(cx, shape)
  check_single(cx, shape)
  local radius = library.sqrt(multiply(library.log(library.subtract(1, fraction(cx, cx.dtype))), -2))
  return { scalars.float(multiply(radius, library.cos(multiply(fraction(cx, cx.dtype), 2 * math.pi)))) }
end

return random
