-- Differences and integrals, the parts of floats, divisors and bits, and windows.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"
local worked = require "spec.support.worked"

local check, example, raises = tensors.check, worked.example, support.raises
local inf, nan, pi = vg.inf, vg.nan, vg.pi
local SQUARES = { 1, 4, 9, 16 }

describe("along an axis", function()
  example("there are differences", {
    function(x)
      return vg.diff(x), x:diff(2), x:diff { prepend = 0, append = { 20 } }, vg.ediff1d(x, 9, { 0, 0 }), x:diff(7)
    end,
    given = { SQUARES },
    want = { { 3, 5, 7 }, { 2, 2 }, { 1, 3, 5, 7, 4 }, { 0, 0, 3, 5, 7, 9 }, {} },
  })

  it("differences keep the dtype", function()
    check(vg.diff { true, true, false }, "bool", { 2 }, { false, true })
    check(vg.array({ { 1 }, { 0 } }, "uint8"):diff { axis = 1, prepend = 0 }, "uint8", { 2, 1 }, { 1, 255 })
  end)

  example("there are slopes, which are exact for a parabola at the second order", {
    function(y, x)
      return vg.gradient(y), y:gradient(0.5, { edge_order = 2 }), vg.gradient(x * x, x, { edge_order = 2 })
    end,
    given = { SQUARES, { 0, 1, 3, 7 } },
    want = { { 3, 4, 6, 7 }, { 4, 8, 12, 16 }, { 0, 2, 6, 14 } },
  })

  example("there is a slope for each axis", {
    function(m) return vg.gradient(m, 2, 1) end,
    given = { { { 1, 2, 6 }, { 3, 4, 5 } } },
    dtype = "float32",
    want = { { { 1, 1, -0.5 }, { 1, 1, -0.5 } }, { { 1, 2.5, 4 }, { 1, 1, 1 } } },
    gives = { "float32" },
    gl = true,
  })

  it("slopes need enough points and the right spacings", function()
    raises(function() vg.gradient({ 1, 2 }, { edge_order = 2 }) end, "at least 3")
    raises(function() vg.gradient(SQUARES, { 1, 2 }) end, "4 coordinates")
    raises(function() vg.gradient(SQUARES, 1, 2) end, "2 spacings")
    raises(function() vg.gradient(SQUARES, { order = 2 }) end, "edge_order")
  end)

  example("there are integrals and running totals", {
    function(y)
      return vg.trapezoid(y),
        y:trapezoid { 0, 1, 3, 4 },
        y:reshape(2, 2):trapezoid { dx = 2, axis = 1 },
        vg.cumulative_sum(y, { include_initial = true }),
        vg.cumulative_prod(y:reshape(2, 2), 2)
    end,
    given = { SQUARES },
    want = { 21.5, 28, { 10, 20 }, { 0, 1, 5, 14, 30 }, { { 1, 4 }, { 9, 144 } } },
  })

  it("integers do not overflow in an integral, and a matrix needs an axis for its totals", function()
    check(vg.full(2, 200, "uint8"):trapezoid(), "float64", {}, { 200 })
    raises(function() vg.cumulative_sum { SQUARES } end, "needs an axis")
  end)

  it("angles unwrap", function()
    local angles = vg.arange(20) * 1.3
    check(vg.unwrap(angles % (2 * pi)), "float64", { 20 }, angles:tolist(), 1e-14)
    check(vg.array({ 2, 3, 0, 2, 0 }, "int32"):unwrap { period = 4 }, "int32", { 5 }, { 2, 3, 4, 6, 4 })
    check(vg.unwrap({ 0, 4 }, 5), "float64", { 2 }, { 0, 4 })
  end)
end)

describe("floats", function()
  example("have neighbours, on a GPU too", {
    function(a, b) return vg.nextafter(a, b), vg.nextafter(a, b):signbit(), vg.spacing(b) end,
    given = { { 1, 1, -1, inf, 0, nan, 2 }, { 2, -2, -2, 1, -1, 1, 2 } },
    dtype = "float32",
    want = {
      { 1 + 2 ^ -23, 1 - 2 ^ -24, -1 - 2 ^ -23, 2 ^ 128 - 2 ^ 104, -2 ^ -149, nan, 2 },
      { false, false, true, false, true, false, false },
      { 2 ^ -22, -2 ^ -22, -2 ^ -22, 2 ^ -23, -2 ^ -23, 2 ^ -23, 2 ^ -22 },
    },
    tolerance = 1e-40,
    gl = true,
  })

  it("have neighbours in their own dtype", function()
    for dtype, bits in pairs { float16 = 10, bfloat16 = 7, float64 = 52 } do
      check(vg.ones(1, dtype):nextafter(2), dtype, { 1 }, { 1 + 2 ^ -bits })
    end
    assert.same({ 2 ^ -1074, 2 ^ -1074 }, { vg.nextafter(0, 1), vg.spacing(0) })
    assert.equal(-inf, 1 / vg.nextafter(-2 ^ -1074, 1))
  end)

  it("come apart and go together as C's do, at every exponent", function()
    local random, list, powers = support.random(3), { 0, inf }, { 5000, -5000 }
    for exponent = -1074, 1023, 7 do
      list[#list + 1], powers[#powers + 1] =
        random.uniform(-2, 2) * 2 ^ exponent, random.integer(-1100, 1000) - exponent
    end
    local mantissas, exponents, scaled = {}, {}, {}
    for i, x in ipairs(list) do
      mantissas[i], exponents[i] = math.frexp(x)
      scaled[i] = math.ldexp(x, powers[i])
    end
    local mantissa, exponent = vg.frexp(list)
    check(mantissa, "float64", { #list }, mantissas)
    check(exponent, "int32", { #list }, exponents)
    check(vg.ldexp(list, powers), "float64", { #list }, scaled)
    raises(function() vg.ldexp(1, vg.ones(1)) end, "integers")
  end)

  example("come apart on a GPU", {
    function(x)
      local mantissa, exponent = vg.frexp(x)
      return mantissa, vg.ldexp(x, exponent), vg.modf(x)
    end,
    given = { { -2.5, 0.25, inf } },
    dtype = "float32",
    want = { { -0.625, 0.5, inf }, { -10, 0.125, inf }, { -0.5, 0.25, 0 }, { -2, 0, inf } },
    gives = { "float32" },
    gl = true,
  })

  example("that are not finite can be found and replaced", {
    function(x)
      return vg.isposinf(x), vg.isneginf(x), vg.nan_to_num(x), x:nan_to_num { nan = 1, posinf = 2, neginf = 3 }
    end,
    given = { { nan, inf, -inf, 5 } },
    dtype = "float16",
    want = { { false, true, false, false }, { false, false, true, false }, { 0, 65504, -65504, 5 }, { 1, 2, 3, 5 } },
  })

  it("are not replaced in place, nor by a value in the place of copy", function()
    raises(function() vg.nan_to_num({ nan }, 7) end, "nan = value")
    vg.testing.assert_allclose(vg.nan_to_num(vg.complex({ nan }, 2)), { 2i })
  end)
end)

describe("integers", function()
  it("have the divisors that trial finds", function()
    local a, b = vg.arange(-12, 13, 1, "int8"):reshape(-1, 1), vg.arange(0, 11, 1, "int16")
    local divisors = tensors.tabulate({ 25, 11 }, function(place)
      for divisor = math.max(math.abs(place[1] - 13), place[2] - 1), 1, -1 do
        if (place[1] - 13) % divisor == 0 and (place[2] - 1) % divisor == 0 then return divisor end
      end
      return 0
    end)
    check(vg.gcd(a, b), "int16", { 25, 11 }, divisors)
    assert.is_true(vg.array_equal(vg.lcm(a, b) * vg.gcd(a, b), vg.abs(a * b)))
  end)

  example("have divisors, quotients and bits", {
    function(x) return vg.gcd(x, 12), vg.bitwise_count(x), vg.divmod(x, 5) end,
    given = { { -2 ^ 31, 2 ^ 31 - 1, -9 } },
    dtype = "int32",
    want = { { 4, 1, 3 }, { 1, 31, 2 }, { -429496730, 429496729, -2 }, { 2, 2, 1 } },
    gives = { "int32", "uint8" },
    gl = true,
  })

  it("may be Lua's numbers or lists, but not float tensors", function()
    assert.same({ 6, 36, 3 }, { vg.gcd(12, 18), vg.lcm(12, 18), vg.bitwise_count(7) })
    check(vg.lcm({ 4, 5 }, 6), "int64", { 2 }, { 12, 30 })
    check(vg.bitwise_count(vg.array { -1ULL }), "uint8", { 1 }, { 64 })
    check(vg.vmap(vg.gcd)(vg.array({ 89, 4 }, "int8"), vg.array({ 55, 2 }, "int8")), "int8", { 2 }, { 1, 2 })
    raises(function() vg.gcd(vg.ones(1), 2) end, "integers", "float64")
    assert.equal(3, vg.item(vg.jit(vg.gcd)(6, 9)))
    check(vg.jit(vg.gcd)(6, vg.array({ 9 }, "int8")), "int8", { 1 }, { 3 })
    check(vg.jit(vg.ldexp)(vg.ones(1, "float32"), 3), "float32", { 1 }, { 8 })
    raises(function() vg.gcd(1.5, 2) end, "1.5")
  end)

  example("pack into bytes, and unpack", {
    function(bits)
      return vg.packbits(bits),
        bits:packbits(1, "little"),
        vg.unpackbits(bits:packbits(2), 2, 5),
        bits:packbits():unpackbits { count = -13 }
    end,
    given = { { { 1, 0, 7, 0, 0 }, { 1, 1, 0, 0, 1 } } },
    dtype = "int32",
    want = { { 166, 64 }, { { 3, 2, 1, 0, 2 } }, { { 1, 0, 1, 0, 0 }, { 1, 1, 0, 0, 1 } }, { 1, 0, 1 } },
    gives = { "uint8" },
  })

  tensors.on_each_device("every byte", function()
    it("unpacks to its binary digits in either order, and packs again", function()
      local bytes = vg.arange(256, { dtype = "uint8" }):reshape(256, 1)
      for _, order in ipairs { "big", "little" } do
        local digits = {}
        for i = 0, 2047 do
          digits[i + 1] = math.floor(math.floor(i / 8) / 2 ^ (order == "big" and 7 - i % 8 or i % 8)) % 2
        end
        local bits = bytes:unpackbits { axis = 2, bitorder = order }
        check(bits, "uint8", { 256, 8 }, digits)
        assert.is_true(bits:packbits(2, order) == bytes)
      end
      check(vg.zeros({ 2, 0 }, "bool"):packbits(2):unpackbits(2), "uint8", { 2, 0 }, {})
    end)
  end)
end)

describe("a function of numbers alone", function()
  it("is as weak in a trace as outside", function()
    local x = vg.array({ 1 }, "float32")
    for _, f in ipairs { vg.deg2rad, vg.sinc, vg.i0, vg.j1, vg.lgamma, vg.modf, vg.selu } do
      local function scale(y, number) return y * f(number) end
      check(vg.jit(scale)(x, 2.5), "float32", { 1 }, { (f(2.5)) }, 1e-7)
    end
    check(vg.jit(function(y, n) return y * vg.gcd(n, 4) end)(x:astype("int8"), 6), "int8", { 1 }, { 2 })
    raises(function() vg.item(vg.jit(vg.gcd)(1.5, 2)) end, "1.5")
  end)

  it("keeps its derivative", function()
    assert.near(pi / 180, vg.item(vg.grad(function(angle) return vg.deg2rad(angle) end)(30)), 1e-17)
  end)
end)

describe("the less common formulas", function()
  example("have their values", {
    function(x)
      return vg.deg2rad(90 * x),
        vg.rad2deg(pi * x),
        vg.heaviside(x, 0.25),
        vg.sinc(x / 2),
        vg.logaddexp2(x, 1),
        vg.float_power(2, x)
    end,
    given = { { -1, 0, 1 } },
    want = {
      { -pi / 2, 0, pi / 2 },
      { -180, 0, 180 },
      { 0, 0.25, 1 },
      { 2 / pi, 1, 2 / pi },
      { math.log(2.5, 2), math.log(3, 2), 2 },
      { 0.5, 1, 2 },
    },
  })

  it("give Lua numbers for Lua numbers, and keep or widen dtypes as NumPy does", function()
    assert.same({ 1, 1, -inf, 2001 }, { vg.sinc(0), vg.i0(0), vg.logaddexp2(-inf, -inf), vg.logaddexp2(2000, 2000) })
    assert.same({ 0.5, 3 }, { vg.frexp(4) })
    check(vg.ones(1, "bfloat16"):logaddexp2(1), "bfloat16", { 1 }, { 2 })
    check(vg.float_power(vg.array({ 2 }, "int8"), -1), "float64", { 1 }, { 0.5 })
    raises(function() vg.deg2rad { 1i } end, "real")
  end)

  it("include i0, which agrees with its integral on both sides of the change of series", function()
    local points = { 0.5, -3, 8.9, 9.1, 18.9, 19.1, 40, 80 }
    for dtype, tolerance in pairs { float64 = 2e-14, float32 = 2e-6 } do
      local x, want = vg.array(points, dtype), {}
      for i, point in ipairs(x:tolist()) do
        want[i] = 0
        for step = 1, 200 do
          want[i] = want[i] + math.exp(point * math.cos(pi * (step - 0.5) / 200)) / 200
        end
      end
      check(vg.i0(x), dtype, x.shape, want, tolerance)
    end
    assert.same({ true, inf }, { vg.i0(713) < inf, vg.i0(-inf) })
  end)

  it("have derivatives, and map over lanes", function()
    local function f(x)
      local smooth = x:sinc() + x:i0() + x:logaddexp2(0) + vg.ldexp(x, 2) + vg.nan_to_num(x * x)
      return vg.gradient(smooth):diff() * x:unwrap():trapezoid() + vg.modf(x + 0.125)[{ { 1, 3 } }] * vg.frexp(x[3])
    end
    derivatives.check(f, vg.array { 0, -2, 1.25, 6 })
    worked.check_lanes(f, vg.array { 0.5, -2, 1.25, 6 })
  end)

  example("include the windows", {
    function()
      return vg.hanning(5),
        vg.hamming(3),
        vg.blackman(5),
        vg.bartlett(4),
        vg.kaiser(3, 2),
        vg.hanning(1),
        vg.kaiser(0, 1),
        vg.kaiser(3, 900)
    end,
    want = {
      { 0, 0.5, 1, 0.5, 0 },
      { 0.08, 1, 0.08 },
      { 0, 0.34, 1, 0.34, 0 },
      { 0, 2 / 3, 2 / 3, 0 },
      { 1 / 2.279585302336067, 1, 1 / 2.279585302336067 },
      { 1 },
      {},
      { 0, 1, 0 },
    },
  })
end)

describe("the dtype of arithmetic", function()
  local bytes = vg.array({ 200, 3 }, "uint8")
  tensors.configure { dtype = "float32" }

  it("can be given, so that small integers do not wrap", function()
    check(vg.add(bytes, bytes, { dtype = "uint16" }), "uint16", { 2 }, { 400, 6 })
    check(bytes:subtract(300, "int16"), "int16", { 2 }, { -100, -297 })
    check(bytes:divide({ 8, 2 }, "float32"), "float32", { 2 }, { 25, 1.5 })
    check(vg.jit(function(x, n) return x:multiply(n, "int32") end)(bytes, 1000), "int32", { 2 }, { 200000, 3000 })
  end)

  it("cannot drop fractions", function()
    raises(function() bytes:power(0.5, "int32") end, "int32", "float32")
    raises(function() vg.ones(1):add(1, "int32") end, "astype")
    raises(function() bytes:divide(2, "int32") end, "cannot give int32")
  end)

  it("is the default float for float_power, unless an operand is wider", function()
    check(vg.float_power(bytes, 2), "float32", { 2 }, { 40000, 9 })
    check(vg.float_power(bytes, vg.ones(1, "float64")), "float64", { 2 }, { 200, 3 })
    assert.near(0.1 ^ 2, vg.float_power(0.1, 2), 1e-17)
  end)
end)
