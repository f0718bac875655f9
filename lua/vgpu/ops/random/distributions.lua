-- The formulas that turn a key into samples. They are always traced, and run where the key is.
-- Each takes a key, a shape, a dtype and parameters that have been checked and that broadcast to the shape.

local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local index = require "vgpu.core.index"
local library = require("vgpu.names.registry").library
local threefry = require "vgpu.ops.random.threefry"

local astype, less, log, sqrt, where = library.astype, library.less, library.log, library.sqrt, library.where
local both, negate = library.logical_and, library.logical_not
local fractions, open_fractions = threefry.fractions, threefry.open_fractions

---@alias vgpu.Distribution fun(key: vgpu.Tensor, shape: integer[], dtype: string, ...: any): vgpu.Tensor

---@type table<string, vgpu.Distribution>
local distributions = {}

---@param dtype string
---@return integer bits in the words and floats that a result of this dtype is worked out in
local function width(dtype)
  return dtypes.get(dtype).size == 8 and 64 or 32
end

function distributions.bits(key, shape, dtype)
  return astype(threefry.words(key, 0, shape, width(dtype)), dtype)
end

function distributions.uniform(key, shape, dtype, low, high)
  low, high = astype(low, dtype), astype(high, dtype)
  local fraction, about = fractions(key, 0, shape, dtypes.result("working", dtype)), dtypes.get(dtype)
  if about.is_half then fraction = library.floor(fraction * 2 ^ about.digits) * 2 ^ -about.digits end
  local x = astype(low + (high - low) * fraction, dtype)
  return where(less(x, high), x, low) -- rounding may have carried it to the top
end

---The Box-Muller transform. It uses two parts of the key.
---@param key vgpu.Tensor
---@param part vgpu.Operand
---@param shape integer[]
---@param dtype string
---@return vgpu.Tensor
local function standard_normal(key, part, shape, dtype)
  local radius = sqrt(-2 * log(open_fractions(key, part, shape, dtype)))
  return radius * library.cos(2 * math.pi * fractions(key, part + 1, shape, dtype))
end

local BLOCK = 2 ^ 18

---A large draw on the CPU, a block at a time, so that the words behind it are never all in memory at once.
---@param key vgpu.Tensor
---@param shape integer[]
---@param dtype string
---@param draw fun(shape: integer[]): vgpu.Tensor
---@return vgpu.Tensor
local function in_blocks(key, shape, dtype, draw)
  local size = threefry.draw_size(shape)
  if size < 4 * BLOCK or key.device ~= "cpu" then return draw(shape) end
  local flat = library.fori_loop(0, math.ceil(size / BLOCK) - 1, function(block, drawn)
    local first = library.minimum(block * BLOCK, size - BLOCK) -- the last block overlaps the one before
    return library.at(drawn, index.window(first + 1, BLOCK, 1)):set(draw { BLOCK, first = first })
  end, library.zeros({ size }, dtype, "cpu"))
  return library.reshape(flat, shape)
end

function distributions.normal(key, shape, dtype, loc, scale)
  local standard = in_blocks(key, shape, dtype, function(part)
    return standard_normal(key, 0, part, dtype)
  end)
  return astype(loc, dtype) + astype(scale, dtype) * standard
end

function distributions.exponential(key, shape, dtype, scale)
  return astype(scale, dtype) * -log(open_fractions(key, 0, shape, dtype))
end

function distributions.bernoulli(key, shape, dtype, p)
  return astype(less(fractions(key, 0, shape, dtypes.result("working", p)), p), dtype)
end

-- ---- Integers ----

---The upper word of a product, from half words.
---@param a vgpu.Tensor
---@param b vgpu.Tensor
---@return vgpu.Tensor
local function upper_product(a, b)
  local half = width(a.dtype) / 2
  local function halves(x)
    return library.right_shift(x, half), library.bitwise_and(x, 2 ^ half - 1)
  end
  local a_high, a_low = halves(a)
  local b_high, b_low = halves(b)
  local carried, middle = halves(a_high * b_low + halves(a_low * b_low))
  return a_high * b_high + carried + halves(a_low * b_high + middle)
end

-- Two words make a fraction, which scales the span: no value is likelier than another by more than a part in 2^32.
-- The bounds are of the dtype, and both are included.
function distributions.integers(key, shape, dtype, first, last)
  local bits = width(dtype)
  first = astype(first, "uint" .. bits)
  local span = astype(last, first.dtype) - first + 1 -- 0 if it is every word
  local upper, lower = threefry.words(key, 0, shape, bits), threefry.words(key, 1, shape, bits)
  local fraction = upper * span
  local offset = upper_product(upper, span) + less(fraction + upper_product(lower, span), fraction)
  return astype(first + where(library.equal(span, 0), upper, offset), dtype)
end

-- ---- Rejection ----

---What is left of the series t - t^2/2 + t^3/3 - ... of log(1 + t) after some terms, without cancellation.
---@param t vgpu.Tensor
---@param terms integer
---@return vgpu.Tensor
local function log_remainder(t, terms)
  local rest, power = library.log1p(t), t
  for k = 1, terms do
    rest, power = rest - power / k, power * -t
  end
  ---@type vgpu.Operand
  local series = 0
  for k = terms + width(t.dtype) / 4, terms + 1, -1 do
    series = 1 / k - t * series
  end
  return where(less(library.absolute(t), 0.1), power * series, rest)
end

---Each element's first candidate that is accepted. Elements do not affect one another.
---@param start vgpu.Tensor what stays where none is wanted
---@param wanted vgpu.Tensor
---@param propose fun(part: vgpu.Tensor): vgpu.Tensor, vgpu.Tensor may use three parts of the key, from this one
---@return vgpu.Tensor
local function first_accepted(start, wanted, propose)
  local first_part = library.full({}, 1, "uint32", "cpu")
  return library.while_loop(function(state)
    return library.any(state.wanted)
  end, function(state)
    local candidate, accepted = propose(state.part)
    local found = where(both(state.wanted, accepted), candidate, state.found)
    return { found = found, wanted = both(state.wanted, negate(accepted)), part = state.part + 3 }
  end, { found = start, wanted = library.broadcast_to(wanted, start.shape), part = first_part }).found
end

-- Marsaglia and Tsang's method. Below a = 1 it draws for a + 1, and multiplies by a fraction to the power 1 / a.
function distributions.gamma(key, shape, dtype, a, scale)
  a = astype(a, dtype)
  local is_small = less(a, 1)
  local d = where(is_small, a + 2 / 3, a - 1 / 3)
  local c = library.rsqrt(d) / 3
  local start = library.zeros(shape, dtype, key.device)
  local root = 1
    + first_accepted(start, library.isfinite(c), function(part)
      local t = c * standard_normal(key, part, shape, dtype)
      return t, less(log(open_fractions(key, part + 2, shape, dtype)), d * (3 * log_remainder(t, 3)))
    end)
  local shrink = where(is_small, library.exp(log(open_fractions(key, 0, shape, dtype)) / a), 1)
  return astype(scale, dtype) * (d * root * root * root * shrink)
end

-- Halves are drawn in float32, and rounded once.
for _, name in ipairs { "normal", "exponential", "gamma" } do
  local draw = distributions[name]
  distributions[name] = function(key, shape, dtype, ...)
    return astype(draw(key, shape, dtypes.result("working", dtype), ...), dtype)
  end
end

local LEAST_FOR_REJECTION = 10

---Adds up Poisson probabilities until they pass a fraction, or become too small to add.
---@param fraction vgpu.Tensor
---@param lam vgpu.Tensor
---@return vgpu.Tensor
local function poisson_by_search(fraction, lam)
  local none, count = library.exp(-lam), library.zeros_like(fraction)
  local function goes_on(state)
    return both(library.less_equal(state.total, fraction), less(state.total, state.total + state.term))
  end
  return library.while_loop(function(state)
    return library.any(goes_on(state))
  end, function(state)
    local k, total = state.k + 1, state.total + state.term
    return { k = k, total = total, term = state.term * lam / k, count = state.count + goes_on(state) }
  end, { k = 1, total = none, term = none * lam, count = count }).count
end

---The logarithm of the Poisson probability of k, by Stirling's series; `excess` is k - lam, unrounded.
---@param k vgpu.Tensor
---@param excess vgpu.Tensor
---@param lam vgpu.Tensor
---@return vgpu.Tensor
local function log_poisson(k, excess, lam)
  local w = 1 / (k * k)
  local correction = (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / k
  local by_series = k * log_remainder(-excess / k, 1) - 0.5 * log(2 * math.pi * k) - correction
  return where(less(k, 2), k * log(lam) - lam, by_series)
end

---Hörmann's transformed rejection (PTRS).
---@param key vgpu.Tensor
---@param start vgpu.Tensor
---@param lam vgpu.Tensor
---@return vgpu.Tensor offsets from floor(lam), which stay exact where the counts would not; `start` where lam is small
local function poisson_by_rejection(key, start, lam)
  local shape, dtype, whole = start.shape, start.dtype, library.floor(lam)
  local b = 0.931 + 2.53 * sqrt(lam)
  local a, height = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)
  return first_accepted(start, library.greater_equal(lam, LEAST_FOR_REJECTION), function(part)
    local u, v = fractions(key, part, shape, dtype) - 0.5, open_fractions(key, part + 1, shape, dtype)
    local edge = 0.5 - library.absolute(u)
    local offset = library.floor((2 * a / edge + b) * u + (lam - whole + 0.43))
    local k, level = whole + offset, log(v * height / (a / (edge * edge) + b))
    local is_under = less(level, log_poisson(k, offset - (lam - whole), lam))
    return offset, both(library.greater_equal(k, 0), is_under)
  end)
end

function distributions.poisson(key, shape, dtype, lam)
  lam = astype(lam, "float" .. width(dtype))
  local is_small = less(lam, LEAST_FOR_REJECTION)
  local small_counts = poisson_by_search(fractions(key, 0, shape, lam.dtype), where(is_small, lam, 0))
  local offsets = poisson_by_rejection(key, small_counts, lam)
  local whole = where(is_small, 0, library.floor(lam))
  if dtypes.is_float(dtype) then return astype(whole + offsets, dtype) end
  return astype(whole, dtype) + astype(astype(offsets, "int" .. width(dtype)), dtype)
end

-- ---- Positions ----

---The logits with Gumbel noise: their order is that of draws without replacement.
---@param key vgpu.Tensor
---@param shape integer[]
---@param logits vgpu.Tensor
---@return vgpu.Tensor
local function perturb(key, shape, logits)
  logits = engine.make(engine.C.vg_stop_gradient, logits)
  local noise = log(-library.log1p(-open_fractions(key, 0, shape, logits.dtype)))
  return logits - library.max(logits, -1, true) - noise
end

-- The classes lie along the last axis of the logits.
function distributions.categorical(key, shape, dtype, logits)
  local with_classes = { unpack(shape) }
  with_classes[#shape + 1] = logits.shape[logits.ndim]
  return astype(library.argmax(perturb(key, with_classes, logits), -1), dtype)
end

-- The order of random words, which are wide enough that ties leave no bias.
function distributions.permutation(key, shape, dtype)
  return astype(library.argsort(threefry.words(key, 0, shape, 64)), dtype)
end

function distributions.weighted(key, shape, dtype, p)
  -- A parallel sum's rounding could give an impossible position a sliver, which the running maximum takes back.
  local totals = library.cummax(where(less(0, p), library.cumsum(p), 0), 1)
  local target = distributions.uniform(key, shape, p.dtype, 0, index.read(totals, p.size))
  return astype(library.minimum(library.searchsorted(totals, target, "right"), p.size), dtype)
end

function distributions.weighted_distinct(key, shape, dtype, p)
  return astype(select(2, library.topk(perturb(key, p.shape, log(p)), shape[1])), dtype)
end

return distributions
