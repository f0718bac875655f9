-- The formulas that turn a key into samples. They are always traced, and run where the key is.
-- Each takes a key, a shape, a dtype and parameters that have been checked and that broadcast to the shape.

local differentiable = require "vgpu.compose.differentiable"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local index = require "vgpu.core.index"
local library = require("vgpu.names.registry").library
local series = require "vgpu.compose.series"
local threefry = require "vgpu.ops.random.threefry"

local astype, less, log, sqrt, where = library.astype, library.less, library.log, library.sqrt, library.where
local both, negate = library.logical_and, library.logical_not
local fractions, open_fractions = threefry.fractions, threefry.open_fractions
local log_remainder = series.log_remainder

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

function distributions.gumbel(key, shape, dtype, loc, scale)
  return astype(loc, dtype) - astype(scale, dtype) * log(-library.log1p(-open_fractions(key, 0, shape, dtype)))
end

-- Inversion, on logarithms and in the lower tail, where probabilities keep their digits however far out the bounds are.
function distributions.truncated_normal(key, shape, dtype, low, high)
  local gaussian = require "vgpu.ops.maths.gaussian"
  low, high = astype(low, dtype), astype(high, dtype)
  local is_flipped, fraction = less(-low, high), open_fractions(key, 0, shape, dtype)
  local function log_share(bound, share) -- an infinite bound must not reach the derivative
    local is_open = library.isinf(bound)
    return where(is_open, library.minimum(bound, 0), gaussian.log_ndtr(where(is_open, 0, bound))) + share
  end
  local log_p = library.logaddexp(
    log_share(where(is_flipped, -high, low), library.log1p(-fraction)),
    log_share(where(is_flipped, -low, high), log(fraction))
  )
  local x = gaussian.ndtri_exp(library.minimum(log_p, -2 ^ -dtypes.get(dtype).digits))
  x = where(library.isinf(x), math.huge, x) -- beyond where even log_p underflows, all the weight is at the nearer bound
  x = where(is_flipped, -x, x)
  return where(less(low, x), where(less(x, high), x, high), low) -- rounding may have carried it outside
end

-- The factor times its own transpose is the covariance.
function distributions.multivariate_normal(key, shape, dtype, mean, factor)
  return astype(mean, dtype) + library.matvec(astype(factor, dtype), standard_normal(key, 0, shape, dtype))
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

-- Zeros, whose derivative is that of the logarithm of a gamma sample which stays at its quantile as `a` moves. The
-- derivative of the sampler's own formula would miss the rejections.
local gamma_drift
gamma_drift = differentiable(function(a)
  return library.zeros_like(a)
end, function(a, log_x, da)
  local drift, is_drawn = gamma_drift(a, log_x), library.isfinite(log_x)
  local slope_at = require("vgpu.ops.maths.incomplete").gamma_log_slope
  return drift, da * where(is_drawn, slope_at(where(is_drawn, a, 1), where(is_drawn, log_x + drift, 0)), 0)
end)

---Marsaglia and Tsang's method. Below a = 1 it draws for a + 1, and multiplies by a fraction to the power 1 / a.
---@param key vgpu.Tensor
---@param shape integer[]
---@param dtype string
---@param given vgpu.Tensor a
---@return vgpu.Tensor factor
---@return vgpu.Tensor exponent the sample is factor * exp(exponent), which may underflow
local function standard_gamma(key, shape, dtype, given)
  given = astype(given, dtype)
  local a = library.stop_gradient(given)
  local is_small = less(a, 1)
  local d = where(is_small, a + 2 / 3, a - 1 / 3)
  local c = library.rsqrt(d) / 3
  local start = library.zeros(shape, dtype, key.device)
  local root = 1
    + first_accepted(start, library.isfinite(c), function(part)
      local t = c * standard_normal(key, part, shape, dtype)
      return t, less(log(open_fractions(key, part + 2, shape, dtype)), d * (3 * log_remainder(t, 3)))
    end)
  local factor, exponent = d * root * root * root, where(is_small, log(open_fractions(key, 0, shape, dtype)) / a, 0)
  return factor, exponent + gamma_drift(library.broadcast_to(given, shape), log(factor) + exponent)
end

function distributions.gamma(key, shape, dtype, a, scale)
  local factor, exponent = standard_gamma(key, shape, dtype, a)
  return astype(scale, dtype) * (factor * library.exp(exponent))
end

-- Gamma samples over their sum along the last axis, by way of logarithms, since small parameters give tiny samples.
function distributions.dirichlet(key, shape, dtype, alpha)
  local factor, exponent = standard_gamma(key, shape, dtype, alpha)
  return library.softmax(log(factor) + exponent)
end

function distributions.beta(key, shape, dtype, a, b)
  local both_parameters = library.stack({ library.broadcast_arrays(astype(a, dtype), astype(b, dtype)) }, -1)
  local paired = { unpack(shape) }
  paired[#shape + 1] = 2
  return index.read(distributions.dirichlet(key, paired, dtype, both_parameters), { "...", 1 })
end

-- Halves are drawn in float32, and rounded once.
for name in ("normal exponential gumbel truncated_normal multivariate_normal gamma dirichlet beta"):gmatch("%S+") do
  local draw = distributions[name]
  distributions[name] = function(key, shape, dtype, ...)
    return astype(draw(key, shape, dtypes.result("working", dtype), ...), dtype)
  end
end

local LEAST_FOR_REJECTION = 10

---Adds up the probabilities of 0, 1, 2, ... until they pass a fraction, or become too small to add.
---@param fraction vgpu.Tensor
---@param none vgpu.Tensor the probability of 0
---@param following fun(term: vgpu.Tensor, k: vgpu.Operand): vgpu.Tensor that of k, from that of k - 1
---@return vgpu.Tensor
local function count_by_search(fraction, none, following)
  local function goes_on(state)
    return both(library.less_equal(state.total, fraction), less(state.total, state.total + state.term))
  end
  return library.while_loop(function(state)
    return library.any(goes_on(state))
  end, function(state)
    local k, total = state.k + 1, state.total + state.term
    return { k = k, total = total, term = following(state.term, k), count = state.count + goes_on(state) }
  end, { k = 1, total = none, term = following(none, 1), count = library.zeros_like(fraction) }).count
end

---@param whole vgpu.Tensor
---@param offsets vgpu.Tensor
---@param dtype string
---@return vgpu.Tensor # their sum, which is exact in an integer dtype even where it would not be in theirs
local function as_counts(whole, offsets, dtype)
  if dtypes.is_float(dtype) then return astype(whole + offsets, dtype) end
  return astype(whole, dtype) + astype(astype(offsets, "int" .. width(dtype)), dtype)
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
  local small = where(is_small, lam, 0)
  local small_counts = count_by_search(fractions(key, 0, shape, lam.dtype), library.exp(-small), function(term, k)
    return term * small / k
  end)
  return as_counts(where(is_small, 0, library.floor(lam)), poisson_by_rejection(key, small_counts, lam), dtype)
end

---Hörmann's transformed rejection (BTRS), for a p up to 0.5.
---@param key vgpu.Tensor
---@param start vgpu.Tensor
---@param n vgpu.Tensor
---@param p vgpu.Tensor
---@return vgpu.Tensor offsets from floor(n p); `start` where n p is small
local function binomial_by_rejection(key, start, n, p)
  local shape, dtype, mean = start.shape, start.dtype, n * p
  local whole, spread = library.floor(mean), sqrt(mean * (1 - p))
  local b = 1.15 + 2.53 * spread
  local a, height = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread
  local function log_weight(offset) -- of successes and of failures, as two Poisson counts
    local k, shortfall = whole + offset, (mean - whole) - offset
    return series.log_poisson(k, mean, shortfall) + series.log_poisson(n - k, n - mean, library.negative(shortfall))
  end
  local at_mode = log_weight(library.floor(mean - whole + p))
  return first_accepted(start, library.greater_equal(mean, LEAST_FOR_REJECTION), function(part)
    local u, v = fractions(key, part, shape, dtype) - 0.5, open_fractions(key, part + 1, shape, dtype)
    local edge = 0.5 - library.absolute(u)
    local offset = library.floor((2 * a / edge + b) * u + (mean - whole + 0.5))
    local is_possible = both(library.less_equal(-whole, offset), library.less_equal(offset, n - whole))
    return offset, both(is_possible, less(log(v * height / (a / (edge * edge) + b)), log_weight(offset) - at_mode))
  end)
end

-- It counts whichever of successes and failures is rarer.
function distributions.binomial(key, shape, dtype, trials, p)
  local float = "float" .. width(dtype)
  trials, p = library.stop_gradient(trials), library.stop_gradient(p)
  local n, is_flipped = astype(trials, float), less(0.5, p)
  p = astype(library.minimum(p, 1 - p), float) -- 1 - p is exact where it is the smaller, but only before p is rounded
  local is_small = less(n * p, LEAST_FOR_REJECTION)
  local small = where(is_small, p, 0)
  local none = library.exp(n * library.log1p(-small))
  local small_counts = count_by_search(fractions(key, 0, shape, float), none, function(term, k)
    return term * ((n - (k - 1)) * small / (k * (1 - small)))
  end)
  local offsets = binomial_by_rejection(key, small_counts, n, p)
  local rare = as_counts(where(is_small, 0, library.floor(n * p)), offsets, dtype)
  return where(is_flipped, astype(trials, dtype) - rare, rare)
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
