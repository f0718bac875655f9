local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

describe("the functions of the C maths library", function()
  it("give SciPy's values", function()
    local got = { vg.j0(2.5), vg.j1(2.5), vg.jn(-3, 2.5), vg.y0(2.5), vg.y1(2.5), vg.yn(2, 2.5), vg.tgamma(2.5) }
    local want = {
      -0.04838377646819804, 0.497094102464274, -0.21660039103911358, 0.498070359615232,
      0.14591813796678577, -0.3813358492418034, 1.329340388179137,
    }
    check(vg.array(got), "float64", { 7 }, want, 1e-13)
    assert.near(-0.5772156649015329, vg.digamma(1), 1e-15)
    assert.same({ 1000, 3, 2, 0, 7 }, { vg.exp10(3), vg.logb(9), vg.nearbyint(2.5), vg.fdim(1, 2), vg.fma(2, 3, 1) })
  end)

  it("round fma once, in the operands' dtype", function()
    local x = vg.array({ 1 + 2 ^ -20 }, "float32")
    check(vg.fma(x, x, -(1 + 2 ^ -19)), "float32", { 1 }, { 2 ^ -40 })
  end)

  it("multiply integers in the default float in fma", function()
    local whole = vg.array({ 4097 }, "int16")
    check(vg.fma(whole, whole, vg.zeros(1, "float32")), "float64", { 1 }, { 4097 ^ 2 })
  end)

  it("fuse, and run inside a kernel", function()
    local function f(v) return vg.fma(vg.tgamma(v), vg.exp10(-v), vg.fdim(vg.lgamma(v), vg.logb(v))) end
    local x = vg.eval(vg.linspace(0.25, 9, 20000))
    local delta, y = support.stats_delta(function() return vg.eval(f(x)) end)
    assert.equal(1, delta.dispatches)
    assert.equal(f(9), y[-1])
    assert.is_true(vg.jit(f)(x) == y and vg.vectorize(f)(x) == y)
  end)

  it("give NaN for an order of polygamma that it does not have", function()
    assert.same({ true, true, true, false }, vg.polygamma({ -1, 0.5, 31, 30 }, 2):isnan():tolist())
  end)

  it("differentiate lgamma on GL with no fallback, in a kernel too", function()
    local x, want = vg.array({ -2.3, 40 }):to("gl"), { 3.3173231575618236, 3.6763273740348428 }
    for _, f in ipairs { vg.lgamma, vg.vectorize(function(v) return vg.lgamma(v) end) } do
      local delta, slopes = support.stats_delta(function()
        return vg.eval(vg.grad(function(v) return f(v):sum() end)(x))
      end)
      assert.equal(0, delta.fallbacks)
      check(slopes, "float64", { 2 }, want, 1e-13)
    end
  end)

  it("keep half types, and refuse complex ones and huge orders", function()
    check(vg.array({ 4 }, "float16"):tgamma(), "float16", { 1 }, { 6 })
    raises(function() vg.j0 { 1i } end, "real numbers")
    raises(function() vg.lgamma(1i) end, "complex")
    raises(function() vg.jn(1e9, 1) end, "order", "10000")
    raises(function() vg.yn(0.5, 1) end, "whole number")
  end)

  it("cover every element of a large tensor, and trace and batch", function()
    local x = vg.arange(20000):reshape(4, -1)
    assert.is_true(vg.fdim(x, 7) == (x - 7):maximum(0))
    assert.is_true(vg.jit(vg.lgamma)(x) == x:lgamma())
    assert.is_true(vg.vmap(vg.fdim, { in_axes = { 2, false } })(x, x[{ {}, 9 }]) == vg.fdim(x.T, x[{ {}, 9 }]))
    assert.equal(24, vg.item(vg.jit(vg.tgamma)(5)))
  end)

  it("have derivatives of every order", function()
    local x = vg.array { 0.3, 1.4, 2.2, 7.7 }
    for _, name in ipairs { "j0", "j1", "y0", "y1", "tgamma", "lgamma", "logb", "nearbyint" } do
      derivatives.check(function(v) return vg[name](v + 0.5) * v end, x, { name = name })
    end
    derivatives.check(function(v) return vg.fma(vg.fdim(v, v:flip()), vg.exp10(-v), vg.tgamma(-v)) end, x)
    local slope = vg.lgamma
    for _, want in ipairs {
      { 3.3173231575618236, 3.6763273740348428 },
      { 14.725912160961292, 0.025315103841291032 },
      { 68.71379252927028, -0.0006408202718352985 },
    } do
      local below = slope
      slope = vg.grad(function(v) return below(v):sum() end)
      check(slope(vg.array { -2.3, 40 }), "float64", { 2 }, want, 1e-13)
    end
  end)
end)
