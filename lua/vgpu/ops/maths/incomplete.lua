-- The regularised incomplete gamma and beta functions, on float32 or float64 tensors of one shape.
--
-- Each is a Poisson-like density over a continued fraction (DiDonato and Morris, 1992), which is taken from the tail
-- that x is in. The fraction is a loop whose turns depend on the data, and reverse mode cannot go through that. So the
-- derivative in x is the density, and those in the other arguments come from forward mode.

local differentiable = require "vgpu.compose.differentiable"
local dtypes = require "vgpu.core.dtypes"
local library = require("vgpu.names.registry").library
local series = require "vgpu.compose.series"

local where, less, equal, absolute = library.where, library.less, library.equal, library.absolute
local both, either, exp, log = library.logical_and, library.logical_or, library.exp, library.log

local incomplete = {}

-- The turns grow with the cube root of the parameters. A fraction that has not settled by now is NaN.
local MOST_TURNS = 20000

---b0 + a1 / (b1 + a2 / (b2 + ...)), by Steed's method, as a sum of ever smaller changes. An element stops by its own
---bound on the change, so it does not depend on the others. The bound takes a factor of a numerator as at least 1,
---since a fraction that ends early, at a whole parameter, has a derivative that goes on.
---@param first vgpu.Tensor b0
---@param term fun(m: vgpu.Tensor): vgpu.Tensor, vgpu.Tensor, vgpu.Tensor two factors of a_m, and b_m
---@return vgpu.Tensor
local function continued_fraction(first, term)
  local epsilon, one = 2 ^ -dtypes.get(first.dtype).digits, library.ones({}, first.dtype, "cpu")
  local function numerator_and_bound(m)
    local steady, vanishing, denominator = term(m)
    return steady * vanishing, absolute(steady) * library.maximum(absolute(vanishing), 1), denominator
  end
  local function is_unsettled(state)
    return less(epsilon * absolute(state.total), state.bound)
  end
  local a1, bound, b1 = numerator_and_bound(one)
  local last = library.while_loop(function(state)
    return both(library.any(is_unsettled(state)), less(state.m, MOST_TURNS))
  end, function(state)
    local a, size, b = numerator_and_bound(state.m)
    local ratio, goes_on = 1 / (b + a * state.ratio), is_unsettled(state)
    local change = where(goes_on, -a * (state.ratio * ratio) * state.change, 0)
    local still = where(goes_on, size * absolute(state.ratio * ratio) * state.bound, 0)
    return { m = state.m + 1, ratio = ratio, change = change, bound = still, total = state.total + change }
  end, { m = one + 1, ratio = 1 / b1, change = a1 / b1, bound = bound / absolute(b1), total = first + a1 / b1 })
  return where(is_unsettled(last), 0 / 0, last.total)
end

---Gives an elementwise function a rule that takes each partial derivative in forward mode, to any order.
---@param f function
---@param known? table<integer, function> the partial derivatives that have a formula
---@return function
local function with_forward_partials(f, known)
  local partials = { unpack(known or {}, 1, 3) }
  ---@type function
  local whole
  local function forward_partial(i)
    return with_forward_partials(function(...)
      local args = { ... }
      local function along(value)
        return f(unpack(table.move({ value }, 1, 1, i, { unpack(args) })))
      end
      return (select(2, library.jvp(along, { args[i] }, { 1 })))
    end)
  end
  whole = differentiable(f, function(...)
    local count, tangent = select("#", ...) / 2, nil
    local args = { unpack({ ... }, 1, count) }
    for i = 1, count do
      partials[i] = partials[i] or forward_partial(i)
      local part = select(count + i, ...) * partials[i](unpack(args))
      tangent = tangent and tangent + part or part
    end
    return whole(unpack(args)), tangent
  end)
  return whole
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
local function is_positive(x)
  return both(less(0, x), less(x, math.huge))
end

-- ---- Gamma ----

---@param a vgpu.Tensor
---@param x vgpu.Tensor
---@return vgpu.Tensor fraction the tail is x^a exp(-x) / gamma(a) over it
---@return vgpu.Tensor is_lower whether that is the lower tail
local function gamma_fraction(a, x)
  local gap = a - x
  local is_lower = less(-0.75, gap)
  return continued_fraction(where(is_lower, a / (a + 1) * (gap + 1), 1 - gap), function(m)
    local share = x / (a + (2 * m - 1))
    local lower = m + m * share + (a + m) / (a + (2 * m + 1)) * (gap + (2 * m + 1))
    return where(is_lower, (a + (m - 1)) * m * share * share, m),
      where(is_lower, 1, a - m),
      where(is_lower, lower, (2 * m + 1) - gap)
  end),
    is_lower
end

local function gamma_integral(a, x)
  local is_inside = both(is_positive(a), is_positive(x))
  local is_valid = both(both(library.less_equal(0, a), library.less_equal(0, x)), library.not_equal(a, x))
  local at_edge = where(is_valid, library.astype(less(a, x), x.dtype), 0 / 0)
  a, x = where(is_inside, a, 1), where(is_inside, x, 1)
  local fraction, is_lower = gamma_fraction(a, x)
  local tail = library.minimum(exp(series.log_poisson(a, x, x - a)) * (a / fraction), 1)
  return where(is_inside, where(is_lower, tail, 1 - tail), at_edge)
end

---The limit at 0 of a density that goes as scale * x^(a - 1).
---@param a vgpu.Tensor
---@param scale vgpu.Operand
---@return vgpu.Tensor
local function density_at_end(a, scale)
  return where(less(a, 1), math.huge, where(equal(a, 1), scale, library.zeros_like(a)))
end

local function gamma_density(a, x)
  local is_inside = both(is_positive(a), is_positive(x))
  local at_edge = where(equal(x, 0), density_at_end(a, 1), 0)
  a, x = where(is_inside, a, 1), where(is_inside, x, 1)
  return where(is_inside, exp(series.log_poisson(a, x, x - a) - log(x)) * a, at_edge)
end

---@type fun(a: vgpu.Tensor, x: vgpu.Tensor): vgpu.Tensor
incomplete.gamma = with_forward_partials(gamma_integral, { [2] = gamma_density })

---How fast the logarithm of a gamma sample moves with a, if it is to stay at the same quantile.
---@type fun(a: vgpu.Tensor, log_x: vgpu.Tensor): vgpu.Tensor
incomplete.gamma_log_slope = with_forward_partials(function(a, log_x)
  local x = exp(log_x)
  local function fraction_at(value)
    local fraction, is_lower = gamma_fraction(value, x)
    return where(is_lower, -fraction, fraction)
  end
  local fraction, slope = library.jvp(fraction_at, { a }, { 1 })
  return (log_x - library.digamma(a) - slope / fraction) / fraction
end)

-- ---- Beta ----

---@param a vgpu.Tensor
---@param b vgpu.Tensor
---@param x vgpu.Tensor
---@return vgpu.Tensor # log(x^a (1 - x)^b / B(a, b))
local function log_beta_factor(a, b, x)
  local n, excess = a + b, b * x - a * (1 - x)
  local binomial = series.log_poisson(a, n * x, excess) + series.log_poisson(b, n * (1 - x), -excess)
  return binomial - series.log_poisson(n, n, library.zeros_like(n)) + log(a / n * b)
end

local function beta_integral(a, b, x)
  local is_inside = both(both(is_positive(a), is_positive(b)), both(less(0, x), less(x, 1)))
  -- A parameter of 0 or infinity puts all the weight at one end, unless the other parameter is the same.
  local is_valid = both(library.less_equal(0, library.minimum(library.minimum(a, b), x)), library.less_equal(x, 1))
  is_valid = both(is_valid, either(is_positive(a), library.not_equal(a, b)))
  local is_past = either(equal(x, 1), both(less(0, x), less(a, b)))
  local at_edge = where(is_valid, library.astype(is_past, x.dtype), 0 / 0)
  a, b, x = where(is_inside, a, 1), where(is_inside, b, 1), where(is_inside, x, 0.5)
  local factor, gap = exp(log_beta_factor(a, b, x)), a * (1 - x) - b * x
  local is_lower = less(2 * x - 1, gap)
  a, b, x, gap = where(is_lower, a, b), where(is_lower, b, a), where(is_lower, x, 1 - x), where(is_lower, gap, -gap)
  local fraction = continued_fraction(a / (a + 1) * (gap + 1), function(m)
    local share = x / (a + (2 * m - 1))
    return (a + (m - 1)) * share * ((a + b + (m - 1)) * share) * m,
      b - m,
      m + m * ((b - m) * share) + (a + m) / (a + (2 * m + 1)) * (gap + 1 + m * (2 - x))
  end)
  local tail = library.minimum(factor / fraction, 1)
  return where(is_inside, where(is_lower, tail, 1 - tail), at_edge)
end

local function beta_density(a, b, x)
  local is_inside = both(both(is_positive(a), is_positive(b)), both(less(0, x), less(x, 1)))
  local at_edge = where(equal(x, 0), density_at_end(a, b), where(equal(x, 1), density_at_end(b, a), 0))
  a, b, x = where(is_inside, a, 1), where(is_inside, b, 1), where(is_inside, x, 0.5)
  return where(is_inside, exp(log_beta_factor(a, b, x) - log(x * (1 - x))), at_edge)
end

---@type fun(a: vgpu.Tensor, b: vgpu.Tensor, x: vgpu.Tensor): vgpu.Tensor
incomplete.beta = with_forward_partials(beta_integral, { [3] = beta_density })

return incomplete
