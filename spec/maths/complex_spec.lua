-- Complex tensors: making, reading and showing them, their dtypes, and the elementwise ops.

local complex = require "spec.support.complex"
local ffi = require "ffi"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local c, check, list, raises = complex.new, complex.check, complex.list, support.raises
local inf, nan, pi = math.huge, 0 / 0, math.pi
local TOLERANCE = { complex64 = 2e-6, complex128 = 1e-8 }

-- NumPy's answers at four points, of which the last two lie on branch cuts.
local POINTS = { 0.3, 0.4, -2.5, 1.25, -3, -1 / inf, 2, 0 }
local ANSWERS = {
  reciprocal = { 1.2, -1.6, -0.32, -0.16, -0.333333333, 0, 0.5, 0 },
  sqrt = { 0.632455532, 0.316227766, 0.384112595, 1.62712707, 0, -1.73205081, 1.41421356, 0 },
  exp = { 1.2433023, 0.525659779, 0.0258832357, 0.0778974012, 0.0497870684, 0, 7.3890561, 0 },
  exp2 = { 1.18412621, 0.336989142, 0.114471406, 0.134708193, 0.125, 0, 4, 0 },
  expm1 = { 0.243302295, 0.525659779, -0.974116764, 0.0778974012, -0.950212932, 0, 6.3890561, 0 },
  log = { -0.693147181, 0.927295218, 1.02786251, 2.67794504, 1.09861229, -3.14159265, 0.693147181, 0 },
  log2 = { -1, 1.33780421, 1.48289214, 3.86345804, 1.5849625, -4.53236014, 1, 0 },
  log10 = { -0.301029996, 0.402719196, 0.446395015, 1.16301676, 0.477121255, -1.36437635, 0.301029996, 0 },
  log1p = { 0.30759282, 0.298498932, 0.669142571, 2.44685438, 0.693147181, -3.14159265, 1.09861229, 0 },
  sin = { 0.319478731, 0.392406685, -1.13016909, -1.28336724, -0.141120008, 0, 0.909297427, 0 },
  cos = { 1.03278788, -0.121385612, -1.51289873, 0.958703947, -0.989992497, 0, -0.416146837, 0 },
  tan = { 0.261073682, 0.410633471, 0.149459398, 0.942994087, 0.142546543, 0, -2.18503986, 0 },
  asin = { 0.280629562, 0.405112337, -1.08004154, 1.70234973, -1.57079633, -1.76274717, 1.57079633, 1.3169579 },
  acos = { 1.29016676, -0.405112337, 2.65083786, -1.70234973, 3.14159265, 1.76274717, 0, -1.3169579 },
  atan = { 0.337370471, 0.379086872, -1.2542231, 0.145844129, -1.24904577, 0, 1.10714872, 0 },
  sinh = { 0.280481764, 0.407073991, -1.90776477, 5.8194484, -10.0178749, 0, 3.62686041, 0 },
  cosh = { 0.962820531, 0.118585788, 1.93364801, -5.741551, 10.067662, 0, 3.76219569, 0 },
  tanh = { 0.338254743, 0.381132074, -1.01082167, 0.00815259348, -0.995054754, 0, 0.96402758, 0 },
  asinh = { 0.318962433, 0.390316205, -1.74054515, 0.439479576, -1.81844646, 0, 1.44363548, 0 },
  acosh = { 0.405112337, 1.29016676, 1.70234973, 2.65083786, 1.76274717, -3.14159265, 1.3169579, 0 },
  atanh = { 0.261492139, 0.408822523, -0.321822209, 1.39493916, -0.34657359, -1.57079633, 0.549306144, 1.57079633 },
  sign = { 0.6, 0.8, -0.894427191, 0.447213595, -1, 0, 1, 0 },
}
local ALSO_ON_GL = { sqrt = true, exp = true, log = true, tanh = true, acos = true, sign = true }

describe("a complex tensor", function()
  it("is made from 1i, from lists and from parts", function()
    check(vg.array(2i), "complex128", {}, { 2i })
    check(vg.array { { 1, 2i }, { true, 3LL } }, "complex128", { 2, 2 }, { 1, 2i, 1, 3 })
    check(vg.array({ ffi.new("complex float", 1, 2), 3 }, "complex64"), "complex64", { 2 }, { c(1, 2), 3 })
    check(vg.array { vg.array(1, "float32"), 1i }, "complex64", { 2 }, { 1, 1i })
    check(vg.complex(vg.array({ 1, 2 }, "float32"), 3), "complex64", { 2 }, list { 1, 3, 2, 3 })
    check(vg.complex(vg.array({ 1 }, "int8")), "complex128", { 1 }, { 1 })
    check(vg.complex(1, inf), "complex128", {}, { c(1, inf) })
    check(vg.full({ 2 }, 1i), "complex128", { 2 }, { 1i, 1i })
    check(vg.ones({ 2 }, "complex64"), "complex64", { 2 }, { 1, 1 })
    check(vg.zeros({ 0, 2 }, "complex64"):exp(), "complex64", { 0, 2 }, {})
  end)

  it("is stored as interleaved parts", function()
    local z = vg.frombuffer(ffi.new("float[4]", 1, 2, 3, 4), { dtype = "complex64" })
    check(z, "complex64", { 2 }, list { 1, 2, 3, 4 })
    assert.same({ 4, 16 }, { z:data()[1].im, #z:tobytes() })
    tensors.check(z:flip():view("float32"), "float32", { 4 }, { 3, 4, 1, 2 })
    tensors.check(z:flip():view_as_real(), "float32", { 2, 2 }, { 3, 4, 1, 2 })
    check(vg.arange(5)[{ { 2, 5 } }]:reshape(2, 2):view_as_complex(), "complex128", { 2 }, list { 1, 2, 3, 4 })
    check(((z + 0):view("float64") * 1):view("complex64"), "complex64", { 2 }, list { 1, 2, 3, 4 })
  end)

  it("gives complex cdata as items, with ordinary NaNs", function()
    local z = vg.array({ -1, 1 }, "int64"):view("complex128")
    for _, item in ipairs { z:item(), z:tolist()[1] } do
      assert.is_true(ffi.istype(c, item) and type(item.re) == "number" and item.re ~= item.re)
    end
    assert.is_true(vg.is_tensor(z[1]))
    assert.is_true(vg.array { 1, 2i }[2] == 2i and vg.array { 1i, 2 } == { 1i, 2 })
  end)

  it("prints", function()
    local shown = tostring(vg.array(list { 1, 2, -0.5, -0.25, nan, inf }))
    assert.equal("[ 1.0+2.00i -0.5-0.25i   nan+infi]\ncomplex128 {3} on cpu", shown)
    assert.equal("z = 0.1-2i", "z = " .. vg.array(c(0.1, -2), "complex64"))
    assert.matches("%[0%+0i 0%+0i 0%+0i %.%.%. 0%+0i", tostring(vg.zeros({ 2000 }, "complex128")))
  end)

  it("promotes as in NumPy, with 1i as a weak number", function()
    local function of(dtype) return vg.ones({ 1 }, dtype) end
    local with_single = { int16 = 64, int32 = 128, float16 = 64, float32 = 64, float64 = 128, bool = 64 }
    for dtype, bits in pairs(with_single) do
      assert.equal("complex" .. bits, (of(dtype) + of("complex64")).dtype)
    end
    local times = vg.jit(function(a, b) return a * b end)
    for dtype, bits in pairs { int8 = 128, bfloat16 = 64, float32 = 64, float64 = 128, complex64 = 64 } do
      check(1i * of(dtype), "complex" .. bits, { 1 }, { 1i })
      check(times(of(dtype), 1i), "complex" .. bits, { 1 }, { 1i })
    end
    assert.equal("complex128", times(of("float32"), vg.array(1i)).dtype)
    assert.equal("complex64", (of("complex64") * 0.1).dtype)
  end)

  it("casts, and warns once of a lost imaginary part", function()
    tensors.check(vg.array({ 0, 1i, 2 }, "complex64"):astype("bool"), "bool", { 3 }, { false, true, true })
    check(vg.array({ 1.5 }, "float16"):astype("complex128"), "complex128", { 1 }, { 1.5 })
    local result = support.run_lua [[
      local z = require("vgpu").complex({ 2.5 }, 1)
      print(z:astype("int8")[1], z:astype("float16")[1], z:astype("float64")[1])]]
    assert.equal("2\t2.5\t2.5\n", result.stdout)
    assert.equal(1, select(2, result.stderr:gsub("drops the imaginary part", "")))
  end)

  it("answers questions about its parts", function()
    local z = vg.array { 1, 1i, c(-1, 1e-15) }
    tensors.check(vg.angle(z, { deg = true }), "float64", { 3 }, { 0, 90, 180 }, 1e-15)
    tensors.check(vg.iscomplex(z), "bool", { 3 }, { false, true, true })
    tensors.check(vg.isreal(z), "bool", { 3 }, { true, false, false })
    assert.same({ true, false, true }, { vg.iscomplexobj(z), vg.isrealobj(z), vg.isrealobj { 1 } })
    assert.same({ "complex128", "float64" }, { vg.real_if_close(z).dtype, vg.real_if_close(z[3]).dtype })
    assert.same({ 2, 0, 2, pi }, { vg.real(2), vg.imag(2), vg.conjugate(2), vg.angle(-1) })
    tensors.check(vg.imag(vg.array({ 5 }, "int8")), "int8", { 1 }, { 0 })
  end)

  it("is refused where only real numbers make sense", function()
    local z, x = vg.array { 1i, 2 }, vg.zeros(2)
    for _, name in ipairs { "floor", "erf", "relu", "cbrt", "signbit", "fabs" } do
      raises(function() return (vg[name](z)) end, "complex")
    end
    for _, name in ipairs { "remainder", "hypot", "atan2", "bitwise_and", "complex" } do
      raises(function() return (vg[name](z, 1)) end, "complex128")
    end
    raises(function() return (x[z]) end, "complex128")
    raises(function() return (x:at(1):set(1i)) end, "complex")
    raises(function() vg.ref(x)[1] = z[1] end, "complex128")
    raises(function() return (vg.array({ 1i }, "float32")) end, "cannot hold complex")
    raises(function() return (vg.full({ 2 }, z[1], "int8")) end, "cannot hold complex")
    raises(function() return (vg.fori_loop(1, z[2], function() end)) end, "complex")
    raises(function() return (vg.random.normal({ 2 }, { loc = z })) end, "must be real")
    raises(function() return (vg.view_as_real(x)) end, "needs a complex tensor")
    raises(function() return (vg.view_as_complex(vg.zeros(3))) end, "last axis of 2")
  end)

  it("is compared by both parts", function()
    assert.is_true(vg.allclose({ 1i }, { c(1e-9, 1) }) and not vg.allclose({ 1i }, { 2i }))
    vg.testing.assert_allclose({ 1i }, { c(1e-9, 1) })
    raises(function() vg.testing.assert_allclose({ 1, 1i }, { 1, 2i }) end, "got 0+1i, want 0+2i")
  end)
end)

describe("with float32 as the default", function()
  tensors.configure { dtype = "float32" }

  it("complex numbers make complex64, and keep their digits beside complex128", function()
    assert.same({ "complex64", "complex64" }, { vg.array { 1i }.dtype, vg.exp(1i).dtype })
    assert.equal("complex64", (vg.ones({ 1 }, "int32") * vg.complex(1, 1)).dtype)
    check(vg.ones({ 1 }, "complex128") * 0.1i, "complex128", { 1 }, { 0.1i })
  end)
end)

tensors.on_each_device("complex elementwise ops", function(device)
  for _, dtype in ipairs(device == "cpu" and { "complex64", "complex128" } or { "complex64" }) do
    it("give NumPy's values in " .. dtype, function()
      for name, answers in pairs(ANSWERS) do
        if device == "cpu" or ALSO_ON_GL[name] then
          check(vg[name](vg.array(list(POINTS), dtype)), dtype, { 4 }, list(answers), TOLERANCE[dtype])
        end
      end
    end)
  end

  it("do arithmetic, and fuse into one kernel", function()
    local a, b = vg.eval(vg.full({ 5000 }, c(1, 2)), vg.full({ 5000 }, c(3, -4)))
    local result
    local delta = support.stats_delta(function() result = vg.eval((a * b - a:conj()) / b + -a / 1) end)
    assert.equal(1, delta.dispatches)
    check(result[-1], "complex128", {}, { c(-0.44, 0.08) }, 1e-14)
  end)

  it("order by real parts, then imaginary ones", function()
    local a, b = vg.array(list { 1, 5, 1, 5, 1, 5, 0, nan }), vg.array(list { 2, 0, 1, 4, 1, 5, 1, 0 })
    tensors.check(a:lt(b), "bool", { 4 }, { true, false, false, false })
    tensors.check(a:ge(b), "bool", { 4 }, { false, true, true, false })
    tensors.check(a:ne(b), "bool", { 4 }, { true, true, false, true })
    check(vg.maximum(a, b), "complex128", { 4 }, list { 2, 0, 1, 5, 1, 5, 0, nan })
    check(vg.fmin(a, b), "complex128", { 4 }, list { 1, 5, 1, 4, 1, 5, 1, 0 })
    check(vg.where(a:isnan(), 7i, 1), "complex128", { 4 }, { 1, 1, 1, 7i })
  end)
end)

describe("complex elementwise ops", function()
  local function at(name, re, im, ...) return vg[name](vg.complex(re, im), ...) end
  local function is(z, re, im) check(z, "complex128", {}, { c(re, im) }, 1e-14) end

  it("neither overflow nor cancel on the way", function()
    is(at("divide", 1e308, 1e308, c(2e307, 0)), 5, 5)
    is(at("divide", 1e-200, 0, c(1e-200, 1e-200)), 0.5, -0.5)
    is(at("sqrt", 0, 1.62e308), 9e153, 9e153)
    is(at("log", 1.5e308, 1.5e308), math.log(1.5e308) + math.log(2) / 2, pi / 4)
    is(at("tanh", 800, 1), 1, 0)
    is(at("expm1", 1e-20, 1e-20), 1e-20, 1e-20)
    is(at("log1p", 1e-20, 1e-20), 1e-20, 1e-20)
    is(at("atanh", 1, 1e-200), (math.log(2) + 200 * math.log(10)) / 2, pi / 4)
    is(at("exp", 710, pi / 4) / 4, math.exp(709) / 4 * math.exp(1) / 2 ^ 0.5, math.exp(709) / 4 * math.exp(1) / 2 ^ 0.5)
    tensors.check(at("log", 1, 1e-10):real(), "float64", {}, { 5e-21 }, 1e-14)
    tensors.check(at("abs", 3e300, 4e300), "float64", {}, { 5e300 }, 1e-15)
  end)

  it("keep zeros and infinities", function()
    is(at("exp", inf, 0), inf, 0)
    is(at("exp", -inf, inf), 0, 0)
    is(at("sqrt", nan, -inf), inf, -inf)
    is(at("sqrt", 0, 0), 0, 0)
    is(at("log", 0, 0), -inf, 0)
    is(at("acos", inf, inf), pi / 4, -inf)
    is(at("divide", 1, -1, 0), inf, -inf)
    is(at("sign", 0, 0), 0, 0)
    is(at("sign", 3, -inf), 0, -1)
    assert.same({ true, false }, { at("isinf", nan, inf), at("isfinite", 1, nan) })
  end)

  it("raise to powers, exactly for small whole ones", function()
    check(vg.array { 1i, c(1, 1) } ^ 6, "complex128", { 2 }, { -1, c(0, -8) })
    check(vg.array { 2i } ^ -3, "complex128", { 1 }, { 0.125i })
    is(vg.power(1i, 1i), math.exp(-pi / 2), 0)
    check(vg.power(c(0, 0), { 0, 2.5, -1 }), "complex128", { 3 }, { 1, 0, c(nan, nan) })
  end)

  it("round each part", function()
    is(at("round", 1.26, -2.5), 1, -2)
    is(at("round", 1.26, -2.54, 1), 1.3, -2.5)
    is(at("rint", 1.5, 2.5), 2, 2)
  end)
end)
