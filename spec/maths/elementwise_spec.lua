-- Every op of the engine's table, and the short formulas on them, against plain Lua.

local ffi = require "ffi"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, abs, exp, floor, log, sqrt = tensors.check, math.abs, math.exp, math.floor, math.log, math.sqrt
local inf, nan = math.huge, vg.nan

ffi.cdef [[
double elementwise_spec_erf(double) __asm__("erf");
double elementwise_spec_erfc(double) __asm__("erfc");
double elementwise_spec_tgamma(double) __asm__("tgamma");
]]
local erf, erfc = ffi.C.elementwise_spec_erf, ffi.C.elementwise_spec_erfc

-- The operands of each domain. Every one is exact in float32, and an op gets all combinations of them.
local REAL = { -3.5, -2, -0.75, 0.25, 0.5, 1, 2.5, 3 }
local SPECIAL = { -inf, -2, 0, 0.5, 3, inf, nan }
local POSITIVE, UNIT, ABOVE_ONE = { 0.125, 0.75, 1, 2, 9.5 }, { -0.875, -0.25, 0, 0.5, 0.75 }, { 1, 1.5, 4, 100 }
local OFF_POLES = { -9.25, -3.5, -0.75, 0.25, 1, 2.5, 7.75, 12 }
local BITS, SHIFTS, TRUTHS = { -77, -1, 0, 5, 12, 1000 }, { 0, 1, 5, 13 }, { false, true }
local DTYPES_OF = { [BITS] = { "int32", "int64" }, [SHIFTS] = { "int32", "int64" }, [TRUTHS] = { "bool" } }

local function softplus(a) return log(1 + exp(a)) end
local function sign(a) return a > 0 and 1 or a < 0 and -1 or a end

local function gamma(a) return ffi.C.elementwise_spec_tgamma(a) end

-- By its defining sum, of which the tail is an integral with two corrections.
local function polygamma(order, x)
  local s, far, total = order + 1, x + 1000, 0
  for j = 999, 0, -1 do total = total + (x + j) ^ -s end
  local tail = (order == 0 and -log(far) or far ^ -order / order) + far ^ -s / 2 + s * far ^ (-s - 1) / 12
  return (-1) ^ s * gamma(s) * (total + tail)
end

-- name = { domain, the same op in Lua }
local OPS = {
  add = { SPECIAL, function(a, b) return a + b end },
  subtract = { SPECIAL, function(a, b) return a - b end },
  multiply = { SPECIAL, function(a, b) return a * b end },
  divide = { SPECIAL, function(a, b) return a / b end },
  floor_divide = { REAL, function(a, b) return floor(a / b) end },
  remainder = { REAL, function(a, b) return a % b end },
  fmod = { REAL, function(a, b) return math.fmod(a, b) end },
  power = { SPECIAL, function(a, b) return a ^ b end },
  maximum = { SPECIAL, function(a, b) return (a ~= a or a > b) and a or b end },
  minimum = { SPECIAL, function(a, b) return (a ~= a or a < b) and a or b end },
  fmax = { SPECIAL, function(a, b) return (a ~= a or b > a) and b or a end },
  fmin = { SPECIAL, function(a, b) return (a ~= a or b < a) and b or a end },
  copysign = { REAL, function(a, b) return abs(a) * sign(b) end },
  atan2 = { SPECIAL, function(a, b) return math.atan2(a, b) end },
  hypot = { REAL, function(a, b) return sqrt(a * a + b * b) end },
  logaddexp = { POSITIVE, function(a, b) return log(exp(a) + exp(b)) end },
  fdim = { SPECIAL, function(a, b) return a <= b and 0 or a - b end },
  fma = { SPECIAL, function(a, b, c) return a * b + c end },
  muladd = { SPECIAL, function(a, b, c) return a * b + c end },
  equal = { SPECIAL, function(a, b) return a == b end },
  not_equal = { SPECIAL, function(a, b) return a ~= b end },
  less = { SPECIAL, function(a, b) return a < b end },
  less_equal = { SPECIAL, function(a, b) return a <= b end },
  greater = { SPECIAL, function(a, b) return a > b end },
  greater_equal = { SPECIAL, function(a, b) return a >= b end },
  isnan = { SPECIAL, function(a) return a ~= a end },
  isinf = { SPECIAL, function(a) return abs(a) == inf end },
  isfinite = { SPECIAL, function(a) return abs(a) < inf end },
  signbit = { { -inf, -1, -0.0, 0, 2 }, function(a) return a < 0 or 1 / a < 0 end },
  logical_and = { TRUTHS, function(a, b) return a and b end },
  logical_or = { TRUTHS, function(a, b) return a or b end },
  logical_xor = { TRUTHS, function(a, b) return a ~= b end },
  logical_not = { TRUTHS, function(a) return not a end },
  bitwise_and = { BITS, function(a, b) return bit.band(a, b) end },
  bitwise_or = { BITS, function(a, b) return bit.bor(a, b) end },
  bitwise_xor = { BITS, function(a, b) return bit.bxor(a, b) end },
  bitwise_invert = { BITS, function(a) return -1 - a end },
  left_shift = { SHIFTS, function(a, b) return a * 2 ^ b end },
  right_shift = { SHIFTS, function(a, b) return floor(a / 2 ^ b) end },
  where = { SPECIAL, function(a, b, c) return a ~= 0 and b or c end },
  positive = { SPECIAL, function(a) return a end },
  negative = { SPECIAL, function(a) return -a end },
  absolute = { SPECIAL, abs },
  sign = { SPECIAL, sign },
  square = { SPECIAL, function(a) return a * a end },
  reciprocal = { SPECIAL, function(a) return 1 / a end },
  floor = { REAL, floor },
  ceil = { REAL, math.ceil },
  trunc = { REAL, function(a) return (math.modf(a)) end },
  rint = { REAL, function(a) return a + 1.5 * 2 ^ 52 - 1.5 * 2 ^ 52 end },
  sqrt = { SPECIAL, sqrt },
  rsqrt = { SPECIAL, function(a) return 1 / sqrt(a) end },
  cbrt = { SPECIAL, function(a) return sign(a) * abs(a) ^ (1 / 3) end },
  exp = { SPECIAL, exp },
  exp2 = { SPECIAL, function(a) return 2 ^ a end },
  exp10 = { SPECIAL, function(a) return 10 ^ a end },
  expm1 = { SPECIAL, function(a) return exp(a) - 1 end },
  log = { SPECIAL, log },
  log2 = { SPECIAL, function(a) return log(a) / log(2) end },
  log10 = { SPECIAL, math.log10 },
  log1p = { SPECIAL, function(a) return log(1 + a) end },
  logb = { REAL, function(a) return select(2, math.frexp(a)) - 1 end },
  sin = { SPECIAL, math.sin },
  cos = { SPECIAL, math.cos },
  tan = { SPECIAL, math.tan },
  asin = { UNIT, math.asin },
  acos = { UNIT, math.acos },
  atan = { SPECIAL, math.atan },
  sinh = { SPECIAL, math.sinh },
  cosh = { SPECIAL, math.cosh },
  tanh = { SPECIAL, math.tanh },
  asinh = { REAL, function(a) return sign(a) * log(abs(a) + sqrt(a * a + 1)) end },
  acosh = { ABOVE_ONE, function(a) return log(a + sqrt(a * a - 1)) end },
  atanh = { UNIT, function(a) return log((1 + a) / (1 - a)) / 2 end },
  erf = { SPECIAL, function(a) return erf(a) end },
  erfc = { SPECIAL, function(a) return erfc(a) end },
  tgamma = { OFF_POLES, gamma },
  lgamma = { OFF_POLES, function(a) return log(abs(gamma(a))) end },
  digamma = { OFF_POLES, function(a) return polygamma(0, a) end },
  polygamma = { { 1, 2, 3, 6 }, polygamma },
  relu = { SPECIAL, function(a) return a < 0 and 0 or a end },
  leaky_relu = { REAL, function(a, b) return a > 0 and a or a * b end },
  sigmoid = { SPECIAL, function(a) return 1 / (1 + exp(-a)) end },
  swish = { REAL, function(a) return a / (1 + exp(-a)) end },
  softplus = { SPECIAL, softplus },
  softsign = { REAL, function(a) return a / (1 + abs(a)) end },
  mish = { REAL, function(a) return a * math.tanh(softplus(a)) end },
  gelu = { REAL, function(a) return a / 2 * (1 + math.tanh(sqrt(2 / math.pi) * (a + 0.044715 * a ^ 3))) end },
}

local arities = {}
for name, arity in support.read_file("engine/ir/ops.def"):gmatch("\nOP%(([%w_]+), (%d)") do
  arities[name] = tonumber(arity)
end

-- Each operand lies along an axis of its own, so that broadcasting makes the combinations.
local function check_op(name, dtype, copies)
  local domain, f = unpack(OPS[name])
  local shape, operands = { copies }, {}
  for k = 1, arities[name] do
    local own = { 1, 1, 1, 1 }
    own[k + 1], shape[k + 1] = #domain, #domain
    operands[k] = vg.array(domain, dtype):reshape { unpack(own, 1, arities[name] + 1) }
  end
  operands[1] = operands[1]:repeat_(copies, 1)
  local want = tensors.tabulate(
    shape,
    function(place) return f(unpack({ domain[place[2]], domain[place[3]], domain[place[4]] }, 1, arities[name])) end
  )
  local tolerance = dtype == "float32" and 3e-6 or dtype == "float64" and 1e-12 or 0
  check(vg(name, unpack(operands)), type(want[1]) == "boolean" and "bool" or dtype, shape, want, tolerance)
end

describe("the op table", function()
  it("has exactly the ops that are specified here", function()
    for name in pairs(arities) do
      assert(OPS[name], name .. " has no line")
    end
    for name in pairs(OPS) do
      assert(arities[name], name .. " is not an op")
    end
  end)

  it("gives a plain Lua value for Lua numbers", function()
    for name, line in pairs(OPS) do
      local operands = { unpack(line[1], 2, arities[name] + 1) }
      if line[1] == TRUTHS then operands = { unpack(TRUTHS, 1, arities[name]) } end
      local got, want = vg(name, unpack(operands)), line[2](unpack(operands))
      assert.equal(type(want), type(got), name)
      assert(got == want or (got ~= got and want ~= want) or abs(got - want) <= 1e-12 * abs(want), name)
    end
  end)
end)

tensors.on_each_device("an elementwise op", function(device)
  for name, line in pairs(OPS) do
    it(name .. " agrees with Lua", function()
      for _, dtype in ipairs(DTYPES_OF[line[1]] or { "float32", "float64" }) do
        check_op(name, dtype, 1)
        if device == "cpu" then check_op(name, dtype, math.ceil(4500 / (#line[1]) ^ arities[name])) end -- deferred
      end
    end)
  end

  it("divides integers as Python does, and by zero to 0", function()
    local a, b = vg.array({ 7, -7, 7, -7, 5, -128 }, "int8"), vg.array({ 2, 2, -2, -2, 0, -1 }, "int8")
    check(a:floor_divide(b), "int8", { 6 }, { 3, -4, -4, 3, 0, -128 })
    check(a % b, "int8", { 6 }, { 1, 1, -1, -1, 0, 0 })
    check(a:fmod(b), "int8", { 6 }, { 1, -1, 1, -1, 0, 0 })
  end)

  it("raises integers to whole powers, but not to negative ones", function()
    local x = vg.array({ -2, 0, 3 }, "int32")
    for n = 0, 6 do
      check(x ^ n, "int32", { 3 }, { (-2) ^ n, 0 ^ n, 3 ^ n })
    end
    support.raises(function() return (x ^ x):tolist() end, "negative power -2")
  end)

  it("keeps the digits of a product in muladd", function()
    for dtype, step in pairs { float32 = 2 ^ -20, float64 = 2 ^ -40 } do
      local x = vg.array({ 1 + step }, dtype)
      assert.same({ step ^ 2 }, vg.muladd(x, x, -(1 + 2 * step)):tolist())
    end
  end)

  it("differentiates small powers at their edges as it does any other", function()
    local x = vg.array { 0, 4, math.huge }
    local function slope(f) return vg.grad(function(y) return f(y):sum() end) end
    for exponent, want in pairs {
      [0] = { 0, 0, 0 }, [1] = { 1, 1, 1 }, [1.5] = { 0, 3, math.huge }, [3] = { 0, 48, math.huge },
      [-1.5] = { -math.huge, -1.5 / 32, 0 }, [-2] = { -math.huge, -2 / 64, 0 },
    } do
      local f = slope(function(y) return y ^ exponent end)
      assert.same({ want, want }, { f(x):tolist(), vg.jit(f)(x):tolist() })
    end
    assert.same({ 6, 6, 6 }, slope(slope(slope(function(y) return y ^ 3 end)))(x):tolist())
  end)

  it("keeps empty and 0-d shapes", function()
    check(vg.zeros(0, 3) + vg.ones(3), "float64", { 0, 3 }, {})
    check(vg.array(4):sqrt(), "float64", {}, { 2 })
  end)
end)

tensors.on_each_device("a formula", function()
  it("clip takes numbers, tensors or one bound", function()
    local x = vg.array { -2, 0.5, 3, nan }
    check(x:clip(0, 1), "float64", { 4 }, { 0, 0.5, 1, nan })
    check(x:clip { max = { 0, 0, 5, 0 } }, "float64", { 4 }, { -2, 0, 3, nan })
    check(x:clip { a_min = 1 }, "float64", { 4 }, { 1, 1, 3, nan })
    check(x:clip(2, 1), "float64", { 4 }, { 1, 1, 1, nan })
    assert.equal(1, vg.clip(7, 0, 1))
  end)

  it("clip promotes its three operands together, and ignores bounds that an integer cannot reach", function()
    local x = vg.array({ 0, 200 }, "uint8")
    check(x:clip(-5, 300), "uint8", { 2 }, { 0, 200 })
    check(x:clip(300, 400.5), "float64", { 2 }, { 300, 300 })
    check(x:astype("uint16"):clip(vg.array(1, "int8"), vg.array(9, "float32")), "float32", { 2 }, { 1, 9 })
  end)

  it("round sends halves to the even neighbour, at any decimal place", function()
    check(vg.round { 0.5, 1.5, -2.5 }, "float64", { 3 }, { 0, 2, -2 })
    check(vg.round({ 0.125, 0.375, 1e308 }, 2), "float64", { 3 }, { 0.12, 0.38, 1e308 })
    check(vg.round({ 149, 250 }, -2), "float64", { 2 }, { 100, 200 })
    check(vg.array({ 15, 25, -15, 26 }, "int32"):round(-1), "int32", { 4 }, { 20, 20, -20, 30 })
  end)

  it("elu, leaky_relu, fabs and the exact gelu follow their definitions", function()
    local x = vg.array { -2, 1000 }
    check(x:elu(0.5), "float64", { 2 }, { 0.5 * (exp(-2) - 1), 1000 }, 1e-14)
    check(x:leaky_relu(), "float64", { 2 }, { -0.02, 1000 })
    check(x:astype("int32"):fabs(), "float64", { 2 }, { 2, 1000 })
    check(x:gelu { approximate = false }, "float64", { 2 }, { -erfc(sqrt(2)), 1000 }, 1e-14)
  end)

  it("isclose and its kin treat infinities and NaN as NumPy does", function()
    local a, b = { 1, 1, inf, inf, nan }, { 1 + 1e-6, 1.1, inf, -inf, nan }
    check(vg.isclose(a, b), "bool", { 5 }, { true, false, true, false, false })
    check(vg.isclose(a, b, { rtol = 0.1, equal_nan = true }), "bool", { 5 }, { true, true, true, false, true })
    assert.same({ false, true }, { vg.allclose(a, b), vg.allclose({ 1, 1 }, 1 + 1e-9) })
    assert.same({ false, true }, { vg.array_equal(a, a), vg.array_equal(a, a, { equal_nan = true }) })
  end)
end)

describe("the elementwise ops", function()
  local x = vg.linspace(-1.4, 1.4, 40)
  local positive = vg.abs(x)
  local function same(got, want) vg.testing.assert_allclose(got, want, { rtol = 1e-12 }) end

  it("undo one another", function()
    same(vg.asin(x:sin()), x)
    same(vg.acos(x:cos()), positive)
    same(vg.atan(vg.tan(x)), x)
    same(vg.atan2(x:sin(), x:cos()), x)
    same(vg.asinh(vg.sinh(x)), x)
    same(vg.acosh(vg.cosh(x)), positive)
    same(vg.atanh(x:tanh()), x)
    same(vg.log1p(vg.expm1(x * 1e-20)), x * 1e-20)
    same(vg.cbrt(vg.power(x, 3)), x)
    same(vg.reciprocal(vg.rsqrt(x * x)), positive)
    same(vg.copysign(positive, x), vg.positive(x))
  end)

  it("mirror one another", function()
    local mirrored = vg.negative(x)
    same(vg.erf(x), vg.erfc(mirrored) - 1)
    same(vg.ceil(x), -mirrored:floor())
    same(vg.trunc(x * 3), x:sign() * (positive * 3):floor())
    same(vg.fmax(x, 0.5), -vg.fmin(mirrored, -0.5))
    same(vg.softplus(x) - vg.softplus(mirrored), x)
    same(vg.swish(x) - vg.swish(mirrored), x)
    same(vg.mish(x), x * vg.softplus(x):tanh())
    same(vg.softsign(x), vg.divide(x, positive + 1))
    same(vg.rint { -1.5, 0.5, 2.5 }, { -2, 0, 2 })
  end)

  it("obey the laws of logic", function()
    local a, b = vg.array { { false }, { true } }, vg.array { false, true }
    assert.is_true(vg.logical_not(vg.logical_or(a, b)) == a:logical_not():logical_and(b:logical_not()))
    assert.is_true(vg.logical_xor(a, b) == a:ne(b))
    local i = vg.arange(-8, 8, 1, "int8")
    assert.is_true(vg.bitwise_or(i, 5) + vg.bitwise_and(i, 5) == i + 5)
  end)
end)
