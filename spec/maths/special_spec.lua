-- The special functions: against SciPy's values, identities and finite differences.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, inf, nan = tensors.check, math.huge, 0 / 0

local function close(got, want, rtol, atol) vg.testing.assert_allclose(got, want, { rtol = rtol, atol = atol or 0 }) end

-- Each row has the arguments, and then what SciPy 1.18 gives.
local SCIPY = {
  erfcx = { { -3, 16205.988853999586 }, { 0.25, 0.770346547730997 }, { 6, 0.09277656780053836 },
    { 30, 0.018795888861416754 }, { 1e15, 5.641895835477563e-16 } },
  erfinv = { { 1e-20, 8.86226925452758e-21 }, { -0.25, -0.2253120550121781 }, { 0.75, 0.8134198475976184 },
    { 1 - 2 ^ -20, 3.4655050258033304 } },
  ndtr = { { -4, 3.167124183311986e-05 }, { 0.5, 0.6914624612740131 } },
  ndtri = { { 1e-30, -11.464024688443613 }, { 0.375, -0.31863936396437514 }, { 0.96875, 1.8627318674216515 } },
  log_ndtr = { { -40, -804.6084420137539 }, { -0.5, -1.1759117615936188 }, { 5, -2.8665161296376294e-07 } },
  i1 = { { 1e-10, 5e-11 }, { -2.5, -2.5167162452886984 }, { 12, 18141.348781638833 }, { 89, 1.8905304491068205e+37 } },
  gammaln = { { 0.5, 0.5723649429247 }, { 100, 359.1342053695754 } },
  digamma = { { 0.5, -1.9635100260214235 }, { 100, 4.600161852738088 } },
  gammainc = { { 0.5, 0.25, 0.5204998778130466 }, { 3, 8, 0.986246032255997 }, { 0.0625, 2, 0.9966403812056975 },
    { 40, 20, 5.320202511246237e-05 }, { 10000, 10100, 0.8413487504471796 } },
  betainc = { { 0.5, 0.5, 0.25, 1 / 3 }, { 2, 5, 0.75, 0.995361328125 }, { 30, 0.25, 0.875, 0.001622229611372732 },
    { 5000, 3000, 0.625, 0.49923222068814926 } },
}

tensors.on_each_device("the special functions", function(device)
  -- A shader is slow to compile, and the formulas are the same in both dtypes.
  for dtype, tolerance in pairs { float32 = 5e-6, float64 = device == "cpu" and 1e-13 or nil } do
    it("agree with SciPy in " .. dtype, function()
      for name, rows in pairs(SCIPY) do
        local columns = vg.array(rows, dtype).T:unstack()
        local want = table.remove(columns)
        check(vg[name](unpack(columns)), dtype, { #rows }, want:tolist(), tolerance)
      end
    end)
  end

  it("have derivatives", function()
    local x = vg.array({ 0.5, 3 }, "float32")
    close(vg.grad(function(v) return vg.gammainc(1, v):sum() end)(x), (-x):exp(), 1e-5)
    close(vg.grad(function(v) return vg.ndtri(v:ndtr()):sum() end)(x), { 1, 1 }, 1e-3)
  end)
end)

describe("the special functions", function()
  it("are right at their ends, and NaN beyond", function()
    check(vg.erfinv { -1, 0, 1, 1.5, nan }, "float64", { 5 }, { -inf, 0, inf, nan, nan })
    check(vg.ndtri { 0, 0.5, 1, -0.1, 1.1 }, "float64", { 5 }, { -inf, 0, inf, nan, nan })
    check(vg.erfcx { -inf, -30, 0, inf, nan }, "float64", { 5 }, { inf, inf, 1, 0, nan })
    check(vg.digamma { 0, -1 / inf, -1, inf }, "float64", { 4 }, { -inf, inf, nan, inf })
    check(vg.log_ndtr { -inf, inf, nan }, "float64", { 3 }, { -inf, 0, nan })
    check(vg.i1 { -inf, 0, inf, nan }, "float64", { 4 }, { -inf, 0, inf, nan })
    check(vg.gammainc({ 2, 2, 0, inf, 0, -1, 2 }, { 0, inf, 1, 1, 0, 1, -1 }), "float64", { 7 },
      { 0, 1, 1, 0, nan, nan, nan })
    check(vg.betainc({ 2, 2, 0, 2, 0, -1, 2 }, { 3, 3, 1, 0, 0, 1, 3 }, { 0, 1, 0.5, 0.5, 0.5, 0.5, 2 }), "float64",
      { 7 }, { 0, 1, 1, 0, nan, nan, nan })
  end)

  it("take Lua numbers, integers and shapes that broadcast, and refuse complex numbers", function()
    assert.same({ 0.5, 0 }, { vg.ndtr(0), vg.gammaln(2) })
    assert.near(0.75, vg.betainc(1, 2, 0.5), 1e-15)
    check(vg.gammainc(vg.ones({ 2, 1 }, "int32"), { 0, inf }), "float64", { 2, 2 }, { 0, 1, 0, 1 })
    check(vg.gammainc(1, vg.zeros({ 0 }, "float16")), "float16", { 0 }, {})
    support.raises(function() return (vg.erfinv(1i)) end, "erfinv", "real")
  end)

  it("obey their identities", function()
    local x = vg.linspace(0.001, 0.999, 300)
    close(x:erfinv():erf(), x, 1e-15)
    close((x ^ 100):ndtri():log_ndtr(), x:log() * 100, 1e-14)
    close(vg.gammainc(0.5, x * 30), (x * 30):sqrt():erf(), 1e-14)
    close(vg.betainc(7.5, 1, x), x ^ 7.5, 1e-13)
    close(vg.betainc(300, 20.5, x) + vg.betainc(20.5, 300, 1 - x), vg.ones(300), 1e-13)
    local a, t = 1e6, 1e6 + (x - 0.5) * 1e4 -- a Poisson probability, which lgamma gives to 8 digits here
    close(vg.gammainc(a, t) - vg.gammainc(a + 1, t), (t:log() * a - t - vg.lgamma(a + 1)):exp(), 1e-7, 1e-14)
  end)

  it("give an element the same bits whatever is beside it, and under jit and vmap", function()
    local a = vg.array { 0.3, 2, 5000 }
    local together = vg.gammainc(a, a)
    assert.is_true(together == vg.vmap(vg.gammainc)(a, a) and together == vg.jit(vg.gammainc)(a, a))
    assert.equal(together[2], vg.gammainc(2, 2))
  end)

  it("take a range with traced ends", function()
    local x = vg.array { 0.1, 0.5, 0.9 }
    local function f(n) return (vg.betainc(2, 3, x[{ { 1, n } }]) + x[{ { 1, n } }]:erfinv()):sum() end
    close(vg.jit(f)(2), f(2), 1e-15)
  end)

  it("have derivatives of two orders in both modes", function()
    local x = vg.array { 0.05, 0.45, 0.9 }
    for name, scale in pairs { erfinv = -1, ndtri = 1, erfcx = 15, ndtr = -2, log_ndtr = -9, i0 = 3, i1 = -3 } do
      derivatives.check(function(v) return vg[name](v * scale) end, x, { name = name })
    end
    -- At a whole parameter the continued fraction ends early, but its derivative does not.
    derivatives.check(function(v) return vg.gammainc(v[1], v[2]) end, vg.array { { 1, 3, 0.4, 20 }, { 3, 1, 0.2, 22 } })
    local points = vg.array { { 2, 0.5, 15 }, { 1, 3, 12 }, { 0.3, 0.8, 0.5 } }
    derivatives.check(function(v) return vg.betainc(v[1], v[2], v[3]) end, points, { order = 1 })
  end)

  it("run inside kernels, with derivatives", function()
    local function f(x, a) return vg.erfinv(x * a) + vg.i1(x * a) + vg.log_ndtr(x) + vg.gammainc(a, x) end
    local model, x = vg.ufunc { f, variables = { "x" }, parameters = { { "a", 1 } } }, vg.array { 0.2, 0.7 }
    close(model(x), f(x, 1), 1e-14)
    close(model:jacobian(x):ravel(), (f(x, 1 + 1e-6) - f(x, 1 - 1e-6)) / 2e-6, 1e-7)
  end)
end)
