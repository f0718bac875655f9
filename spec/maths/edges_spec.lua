-- Values and derivatives at corners and infinities, and arguments that must not be cut to another dtype.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local inf, nan, raises = math.huge, 0 / 0, support.raises

local function same(got, want) vg.testing.assert_allclose(got:double(), want, { rtol = 1e-6, atol = 1e-30 }) end

--- The gradient of the sum of f, which forward mode must agree with.
local function slopes(f, at, want)
  local function total(x) return f(x):sum() end
  at = vg.array(at)
  same(vg.grad(total)(at), want)
  if at.device == "cpu" then same(vg.jacfwd(total)(at), want) end
end

tensors.on_each_device("derivatives at edges", function()
  it("are 0 at the corner of a norm or a spread", function()
    slopes(function(x) return x:norm(2, 2) end, { { 0, 0 }, { 3, 4 } }, { { 0, 0 }, { 0.6, 0.8 } })
    slopes(function(x) return x:std(2) end, { { 5, 5 }, { 1, 3 } }, { { 0, 0 }, { -0.5, 0.5 } })
  end)

  it("are finite for large arguments", function()
    local far = vg.array({ -inf, -1e30, 1e30, inf }, "float32")
    for _, f in ipairs { vg.gelu, vg.swish, vg.mish } do
      same(f(far), { 0, 0, 1e30, inf })
      slopes(f, far, { 0, 0, 1, 1 })
    end
  end)
end)

describe("derivatives at edges", function()
  it("are 0 at the corners of every norm", function()
    for _, order in ipairs { 0.5, 1.5, 3 } do
      slopes(function(x) return x:norm(order, 2) end, { { 0, 0 }, { 0, 2 } }, { { 0, 0 }, { 0, 1 } })
    end
    slopes(vg.linalg.matrix_norm, { { 0 } }, { { 0 } })
    slopes(vg.nanstd, { 2, nan, 2 }, { 0, 0, 0 })
    slopes(function(x) return vg.complex(x[{ { 1 } }], x[{ { 2 } }]):angle() end, { 0, 0 }, { 0, 0 })
  end)

  it("are 0 for what a mask leaves out of a spread", function()
    local where = vg.array { false, true, true, false }
    slopes(function(x) return x:var { where = where } end, { nan, 1, 3, inf }, { 0, -1, 1, 0 })
    slopes(function(x) return x:std { where = where } end, { nan, 1, 1, inf }, { 0, 0, 0, 0 })
  end)

  it("pass over zeros in log space", function()
    slopes(function(x) return x:logsumexp(2):exp() end, { { -inf, -inf }, { 0, -inf } }, { { 0, 0 }, { 1, 0 } })
    slopes(function(x) return vg.logaddexp(x, -inf):exp() end, { -inf, 0 }, { 0, 1 })
    slopes(function(x) return vg.logaddexp2(x, -inf):exp2() end, { -inf, 0 }, { 0, math.log(2) })
    same(vg.logsumexp({ { -inf, -inf }, { inf, 1 }, { inf, nan } }, 2), { -inf, inf, nan })
  end)

  it("are the segments' at the ends of an interpolation, and 0 beyond", function()
    local x, xp = { -inf, 1, 4, 5, inf }, { 1, 2, 4 }
    slopes(function(v) return vg.interp(v, xp, { 0, 3, 5 }) end, x, { 0, 3, 1, 0, 0 })
    slopes(function(fp) return vg.interp(x, xp, fp) end, { 0, 3, 5 }, { 2, 0, 3 })
    slopes(function(fp) return vg.interp(2, { 1, 2, 2 }, fp) end, { 0, 3, 5 }, { 0, 0, 1 })
  end)

  it("do not overflow on the way", function()
    slopes(function(x) return vg.atan2(x, x:stop_gradient()) * 1e200 end, { 1e200 }, { 0.5 })
    slopes(function(x) return vg.hypot(x, 1) end, { -inf, inf }, { -1, 1 })
    slopes(function(x) return vg.power(inf, x) end, { -1 }, { 0 })
    slopes(vg.i0, { -713 }, { -vg.i1(713) })
    slopes(vg.sinc, { 1e308, inf }, { 0, 0 })
  end)
end)

tensors.on_each_device("infinite and huge inputs", function()
  it("leave quantiles exact", function()
    local x = { -inf, -inf, 3, 4, inf }
    same(vg.quantile(x, { 0, 0.1, 0.3, 0.5, 0.75, 0.9, 1 }), { -inf, -inf, -inf, 3, 4, inf, inf })
  end)

  it("leave interpolation exact", function()
    local x = { 1, 1.5, 2, 3, 3.5, 4, nan }
    same(vg.interp(x, { 1, 2, 3, 4 }, { 5, inf, inf, 7 }), { 5, inf, inf, inf, inf, 7, nan })
  end)
end)

describe("infinite and huge inputs", function()
  it("leave exact answers exact", function()
    same(vg.quantile({ -1e308, 1e308 }, { 0, 0.5, 0.75 }), { -1e308, 0, 5e307 })
    same(vg.median { 1e308, 1.2e308 }, 1.1e308)
    same(vg.interp({ 0, 5e307 }, { -1e308, 1e308 }, { -1e308, 1e308 }), { 0, 5e307 })
    same(vg.interp({ -inf, -5, 0, 5, inf }, { -inf, 0, inf }, { 1, 2, 3 }), { 1, 2, 2, 2, 3 })
    same(vg.lerp({ 1, inf, inf, -1e308 }, { inf, 2, inf, 1e308 }, { 0, 1, 0.5, 0.5 }), { 1, 2, inf, 0 })
    same(vg.linspace(-1e308, 1e308, 3), { -1e308, 0, 1e308 })
    same(vg.linspace(0, inf, 3), { 0, inf, inf })
    for _, polyval in ipairs { vg.polyval, vg.jit(vg.polyval) } do
      same(polyval(vg.array { 0, 0, 2, 1 }, vg.array { -inf, 1, inf }), { -inf, 3, inf })
      same(polyval(vg.array { 0, 7 }, vg.array { inf }), { 7 })
    end
    same(vg.poly { inf, 1 }, { 1, -inf, inf })
    for f, want in pairs { [vg.softsign] = { -1, 1 }, [vg.sinc] = { 0, 0 }, [vg.hardswish] = { 0, inf } } do
      same(f { -inf, inf }, want)
    end
    same(vg.gelu({ -inf, inf }, false), { 0, inf })
  end)

  it("leave NaN where there is no answer", function()
    same(vg.quantile({ -inf, inf }, 0.5), nan)
    same(vg.interp(0, { -inf, inf }, { 1, 2 }), nan)
    same(vg.polyval({ 0, 7 }, nan), nan)
  end)
end)

describe("an argument that goes among a tensor's elements", function()
  local x = vg.array({ 1, 2, 3 }, "uint8")
  local USES = {
    function(v) return vg.ediff1d(x, { to_begin = v })[1] end,
    function(v) return vg.insert(x, 1, v)[1] end,
    function(v) return vg.pad(x, 1, { constant_values = v })[1] end,
    function(v) return vg.pad(x, 1, { constant_values = { v, 0 } })[1] end,
    function(v) return vg.masked_fill(x, x:eq(1), v)[1] end,
    function(v) return vg.piecewise(x, { x:eq(1), x:eq(9) }, { v, 0.5 })[1] end,
    function(v) return vg.full_like(x, v)[1] end,
    function(v) return vg.pad(x, 1, "linear_ramp", { end_values = v })[1] end,
    function(v) return vg.put_along_axis(x, { 1 }, v)[1] end,
    function(v) return vg.fill_diagonal(x:diag(), v)[{ 1, 1 }] end,
    function(v) return x:max { initial = v } end,
  }

  it("is taken if it fits, and is an error if it would be cut or wrapped", function()
    for _, use in ipairs(USES) do
      for _, way in ipairs { use, vg.jit(use) } do
        assert.equal(7, vg.item(way(vg.array(7))))
        for _, bad in ipairs { vg.array(7.5), vg.array(300, "int32"), vg.complex(7, 1) } do
          raises(function() return vg.item(way(bad)) end, "must fit uint8")
        end
      end
    end
  end)

  it("does not lose an imaginary part", function()
    local z = vg.complex(1, 1)
    raises(function() return (vg.nan_to_num({ nan }, { nan = z })) end, "nan must fit float64")
    raises(function() return (vg.interp(0, { 1 }, { 1 }, { left = z })) end, "left must fit float64")
    raises(function() return (vg.var({ 1 }, { mean = z })) end, "mean must fit float64")
    raises(function() return (vg.gradient({ 1, 2 }, z)) end, "real spacings")
  end)

  it("lines up with complex elements, not with their parts", function()
    local z = vg.nan_to_num(vg.complex({ nan, 5, nan }, { nan, inf, 0 }), { nan = { 1, 2, 3 }, posinf = { 7, 8, 9 } })
    assert.is_true(z == vg.complex({ 1, 5, 3 }, { 1, 8, 0 }))
  end)
end)

describe("as NumPy means them", function()
  it("reductions and running totals take axis 1 or -1 of a 0-d tensor", function()
    local x = vg.array(2.5)
    tensors.check(x:sum(-1) + x:max(1, true) + x:argmin(-1), "float64", {}, { 6 })
    tensors.check(x:cumprod(-1) + x:repeat_(1, 1), "float64", { 1 }, { 5 })
    raises(function() return (x:sum(2)) end, "out of range")
  end)

  it("lerp's gap does not wrap", function()
    tensors.check(vg.lerp(vg.array({ 200 }, "uint8"), vg.array({ 100 }, "uint8"), 0.25), "float64", { 1 }, { 175 })
  end)

  it("trapezoid's steps do not wrap", function()
    tensors.check(vg.trapezoid({ 1, 1 }, vg.array({ 5, 2 }, "uint8")), "float64", {}, { -3 })
    tensors.check(vg.trapezoid(vg.ones(2, "float32"), vg.array({ -100, 100 }, "int8")), "float32", {}, { 200 })
  end)
end)

describe("samplers at edges", function()
  local key = vg.random.key(1)

  it("keep the digits of a probability near 1", function()
    local failures = 1e8 - vg.random.binomial(2000, { n = 1e8, p = 1 - 1e-7, dtype = "int32", key = key })
    assert.near(10, failures:mean():item(), 0.3)
  end)

  it("stay at a bound that is very far out", function()
    same(vg.random.truncated_normal(2, { low = { 1e200, -inf }, high = { inf, -1e200 }, key = key }), { 1e200, -1e200 })
  end)

  it("name the method for a singular covariance", function()
    raises(function() return (vg.random.multivariate_normal(1, { cov = vg.ones(2, 2) })) end, 'method = "eigh"')
  end)
end)

describe("the advice for a mistake", function()
  local x = vg.array { 1, 2, 3 }

  it("names the comparison that was meant", function()
    raises(function() return x > 100 end, "with :gt()")
    raises(function() return x <= 100 end, "with :le()")
    raises(function() return 100 <= x end, "with :ge()")
    raises(function() return x > x end, ":lt() for <, or :gt() for >")
  end)

  it("points to static for a number given to jit, and only for that", function()
    raises(function() vg.jit(function(rate) return rate > 0 end)(0.5) end, "static")
    raises(function() vg.jit(function(axis) return x:sum(axis) end)(1) end, "static")
    raises(function() vg.jit(function(n) for i = 1, n do print(i) end end)(3) end, "static", "vg.fori_loop")
    raises(function() vg.jit(function(n) return vg.zeros(n) end)(3) end, "static")
    assert.is_nil(raises(function() vg.jit(function(v) return v:sum() > 0 end)(x) end, "vg.cond"):find("static"))
  end)

  it("says where a key goes", function()
    local key = vg.random.key(42)
    raises(function() return (vg.random.normal(key)) end, "for shape", "{key = key}")
    raises(function() return (vg.randn(key)) end, "{key = key}")
    local child = support.run_lua [[
      local vg = require "vgpu"
      local key = vg.random.key(7)
      for _ = 1, 2 do
        vg.random.uniform({ 5, 2 }, key, 99) vg.random.categorical(key) vg.random.poisson(2, key)
        vg.random.permutation(key, { key = key })
        io.write(vg.random.choice(key, 5).size)
      end
    ]]
    assert.equal("55", child.stdout)
    assert.equal(4, select(2, child.stderr:gsub("warning: random[^\n]*{key = key}", "")))
    assert.same({ 0, 42 }, vg.random.permutation(key, { key = key }):sort():tolist())
    assert.same({ 0, 0 }, vg.random.randint(2, { high = vg.ones(2, "uint32") }):tolist())
  end)

  tensors.on_each_device("a range error under jit", function()
    it("names its op", function()
      local function fails(f, ...) raises(function() vg.jit(f)(vg.array { 1, 2 }, vg.array { 7 }):tolist() end, ...) end
      fails(function(v, i) return v[i] end, "index: position 7")
      fails(function(v, i) return v:take(i) + v[i - 6] end, "take: position 7")
      fails(function(v, i) return v:at(i):add(1) end, "at:add: position 7")
      fails(function(v, i) return vg.fori_loop(1, 2, function(_, c) return c + i:one_hot(2)[1] end, v) end, "one_hot: ")
      fails(function(v, i) return v:quantile(i) end, "quantile: q must be from 0 to 1")
    end)

    it("names the line that traced it, in a loop outside jit too", function()
      local v, line = vg.array { 1, 2 }, debug.getinfo(1, "l").currentline
      local function first(i, total) return total + v[i] end
      local function second(i, total) return total + v[i] end
      for i, body in ipairs { first, second } do
        local where = ("edges_spec.lua:%d)"):format(line + i)
        raises(function() vg.jit(body)(vg.array(3), 0):item() end, "index: position 3", where)
        raises(function() vg.fori_loop(1, 3, body, 0):item() end, "index: position 3", where)
      end
    end)
  end)
end)
