-- Bessel's J and Y as plain Lua, which kernels compile in place of the C library's.
--
-- Orders 0 and 1 are Chebyshev series: in x^2 up to 8, and beyond that in 1/x^2, for the slowly varying P and Q of
-- Hankel's form. The series are fitted to the C library's values when this is loaded. Other orders follow by
-- recurrence.

local host = require "vgpu.core.host"
local library = require("vgpu.names.registry").library

local abs, cos, sin, sqrt, log, pi = math.abs, math.cos, math.sin, math.sqrt, math.log, math.pi

local TURN, TERMS, HIGHEST_ORDER = 8, 16, 10000

local function exact(name, order, x)
  return host.outside_trace(function()
    return library[name](order, library.array(x, "float64", "cpu")):item()
  end)
end

-- The series of f over 0 to 1.
local function fitted(f)
  local series = {}
  for node = 1, TERMS do
    local angle = pi * (node - 0.5) / TERMS
    local value = f(cos(angle / 2) ^ 2)
    for k = 1, TERMS do
      series[k] = (series[k] or 0) + value * cos((k - 1) * angle) * (k == 1 and 1 or 2) / TERMS
    end
  end
  return series
end

local function sum(series, u)
  local twice, later, last = 4 * u - 2, 0, 0
  for k = TERMS, 2, -1 do
    later, last = series[k] + twice * later - last, later
  end
  return series[1] + 0.5 * twice * later - last
end

-- The cosine and the sine of x - (2 * order + 1) * pi / 4, times the root of 2. The subtraction would lose digits.
local function phase(order, x)
  local c, s = cos(x), sin(x)
  if order == 0 then return c + s, s - c end
  return s - c, -s - c
end

local function series_of(order)
  local function near(f)
    return fitted(function(u)
      local x = TURN * sqrt(u)
      return f(x, exact("jn", order, x), exact("yn", order, x)) / x ^ order
    end)
  end
  local function far(f)
    return fitted(function(u)
      local x = TURN / sqrt(u)
      return f(exact("jn", order, x), exact("yn", order, x), x, phase(order, x)) * sqrt(pi * x) / 2
    end)
  end
  return {
    j = near(function(_, j)
      return j
    end),
    y = near(function(x, j, y)
      return y - 2 / pi * (log(x) * j - order / x)
    end),
    p = far(function(j, y, _, c, s)
      return j * c + y * s
    end),
    q = far(function(j, y, x, c, s)
      return (y * c - j * s) * x
    end),
  }
end

local SERIES = { [0] = series_of(0), series_of(1) }

-- J and Y, where x is not negative.
local function first_orders(order, x)
  local series = SERIES[order]
  if x <= TURN then
    local u = (x / TURN) ^ 2
    local j, y = sum(series.j, u), sum(series.y, u)
    if order == 0 then return x == 0 and 1 or j, y + 2 / pi * log(x) * j end
    return x * j, x == 0 and -math.huge or x * y + 2 / pi * (log(x) * x * j - 1 / x)
  end
  if x == math.huge then return 0, 0 end
  local u, c, s = (TURN / x) ^ 2, phase(order, x)
  local p, q, scale = sum(series.p, u), sum(series.q, u) / x, 1 / sqrt(pi * x)
  return (p * c - q * s) * scale, (p * s + q * c) * scale
end

local bessel = {}

---@param x number
---@return number
function bessel.j0(x)
  return (first_orders(0, abs(x)))
end

---@param x number
---@return number
function bessel.j1(x)
  return (x < 0 and -1 or 1) * first_orders(1, abs(x))
end

---@param x number
---@return number
function bessel.y0(x)
  return x < 0 and 0 / 0 or select(2, first_orders(0, x))
end

---@param x number
---@return number
function bessel.y1(x)
  return x < 0 and 0 / 0 or select(2, first_orders(1, x))
end

local function upwards(n, x, before, current)
  for k = 1, n - 1 do
    before, current = current, abs(current) == math.huge and current or 2 * k / x * current - before
  end
  return n == 0 and before or current
end

-- Past the order x that recurrence is unstable for J, so there the ratios of neighbours are found going down.
local function j_of_order(n, x)
  local last_stable = math.min(n, math.floor(x))
  local value, ratio = upwards(last_stable, x, first_orders(0, x), (first_orders(1, x))), 0
  if last_stable == n then return value end
  for k = n + 16 + math.floor(6 * sqrt(n)), last_stable + 1, -1 do
    ratio = x / (2 * k - x * ratio)
    if k <= n then value = value * ratio end
  end
  return value
end

local function is_order(n)
  return n % 1 == 0 and abs(n) <= HIGHEST_ORDER
end

---@param n integer
---@param x number
---@return number
function bessel.jn(n, x)
  if not is_order(n) or x ~= x then return 0 / 0 end
  return (n % 2 == 1 and (n < 0) ~= (x < 0) and -1 or 1) * j_of_order(abs(n), abs(x))
end

---@param n integer
---@param x number
---@return number
function bessel.yn(n, x)
  if not is_order(n) then return 0 / 0 end
  return (n % 2 == 1 and n < 0 and -1 or 1) * upwards(abs(n), x, bessel.y0(x), bessel.y1(x))
end

return bessel
