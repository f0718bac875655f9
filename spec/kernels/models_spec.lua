-- vg.models: their values against formulas, and fits that start from their own estimates.

local support = require "spec.support"
local vg = require "vgpu"

local close, raises, models = vg.testing.assert_allclose, support.raises, vg.models

local x = vg.arange(1, 16)
local y = x:reshape(-1, 1)

-- These run apart and without the C compiler, which would take several seconds over so many models.
local PREAMBLE = [[
local vg = require "vgpu"
local models, x = vg.models, vg.arange(1, 16)
local y, z = x:reshape(-1, 1), vg.arange(-6, 7, 1.5):reshape(-1, 1, 1)

local function noise(shape) return vg.random.normal(shape, { key = vg.random.key(5) }) end

local function recovers(model, variables, truth, sigma)
  local args = { unpack(variables) }
  args[#args + 1] = truth
  local clean = model(unpack(args))
  local r = vg.fit(model, variables, clean + sigma * noise(clean.shape))
  assert(r.converged, r.reasons[r.status:item()])
  for name, value in pairs(truth) do
    local found, stderr = r.parameters[name]:item(), r.stderr[name]:item()
    assert(math.abs(found - value) < 4 * stderr and stderr < math.abs(value) / 4, name .. " is " .. found)
  end
end
]]

local function passes(script) support.succeeds(support.run_lua(PREAMBLE .. script, { env = { VGPU_CC = "none" } })) end

describe("a ready model", function()
  it("has the value of its formula", function()
    close(models.gaussian(x, 3, 7, 2, 1), 3 * vg.exp(-(x - 7) ^ 2 / 8) + 1)
    close(models.gaussian3d(1, 3, 2, { sigma_y = 3 }), vg.array(math.exp(-1.5)))
    close(models.gaussian_beam(2, 0, 3), vg.array(math.exp(-1) / 2))
    local v = vg.array { 1e-3, 0.31, 0.32, 2, 3.8317059702075125, 9 }
    close(models.airy(v, { radius = v[5] }), (2 * vg.j1(v) / v) ^ 2, { rtol = 1e-12, atol = 1e-14 })
    close(models.airy2d(0.6 * v, 0.8 * v), models.airy(v))
    close(models.polynomial(2)(x, 1, 2, 3), 1 + 2 * x + 3 * x ^ 2)
    close(models.exponential(2)(x, 1, 2, 3, 0.5, 4), vg.exp(-2 * x) + 3 * vg.exp(-x / 2) + 4)
    local sharp, across, down = { edge = 1e-3 }, { 0, 1.9, 2.1, 0, 1.9, 1 }, { 0, 0, 0, 1.6, 1.4, 0.7 }
    assert.same({ 1, 1, 0, 1, 0, 1 }, models.disc(across, down, sharp):tolist())
    assert.same({ 1, 1, 0, 0, 1, 1 }, models.rectangle(across, down, sharp):tolist())
    assert.same({ 1, 1, 0, 0, 0, 1 }, models.diamond(across, down, sharp):tolist())
  end)

  it("integrates a Gaussian over pixels, and turns it", function()
    local fine = (vg.arange(15 * 20) + 0.5) / 20 + 0.5
    for _, shape in ipairs { "elliptical", "rotated" } do
      local at = { x0 = 8.2, y0 = 7, sigma_x = 1.2, sigma_y = 1.7, angle = shape == "rotated" and 0.5 or nil }
      local sampled = models.gaussian2d(shape)(fine, fine:reshape(-1, 1), at) / (2 * math.pi * 1.2 * 1.7)
      local integrated = models.gaussian2d { shape = shape, integrated = true }(x, y, at)
      close(integrated, sampled:reshape(15, 20, 15, 20):mean { axis = { 2, 4 } }, { atol = 2e-5 })
    end
    close(models.gaussian { integrated = true, pixel = 0.5 }(x / 2, 7, 4, 0.4):sum(), 7, { rtol = 1e-12 })
    close(models.gaussian2d "rotated"(1, 1, { sigma_x = 2, angle = math.pi / 4 }), vg.array(math.exp(-1 / 4)))
  end)

  it("is fitted from its own estimates", function()
    passes [[
    local spot = { amplitude = 50, x0 = 6.3, y0 = 9.1, offset = 10 }
    local function with(more)
      for name, value in pairs(spot) do more[name] = value end
      return more
    end
    recovers(models.gaussian2d, { x, y }, with { sigma = 1.4 }, 1)
    recovers(models.gaussian2d "rotated", { x, y }, with { sigma_x = 1.2, sigma_y = 2.5, angle = -0.9 }, 1)
    recovers(models.gaussian2d { integrated = true }, { x, y }, with { sigma = 1.1 }, 0.1)
    recovers(models.gaussian3d, { x, y, z }, with { z0 = 1, sigma_x = 1, sigma_y = 2, sigma_z = 3 }, 1)
    recovers(models.gaussian_beam, { x, y, z }, with { z0 = 1, waist = 2, rayleigh = 4 }, 1)
    recovers(models.airy2d, { x, y }, with { radius = 4 }, 1)
    recovers(models.disc, { x, y }, with { radius = 3.2 }, 2)
    recovers(models.rectangle, { x, y }, with { width = 5, height = 8 }, 2)
    recovers(models.diamond, { x, y }, with { width = 9, height = 6 }, 2)
    local t = vg.linspace(0, 10, 200)
    recovers(models.airy, { t }, { amplitude = 5, x0 = 4, radius = 1.5, offset = 1 }, 0.1)
    recovers(models.exponential(1), { t:flip() }, { amplitude = -2, rate = -0.3, offset = 9 }, 0.2)
    recovers(models.exponential(2), { t }, { amplitude1 = 9, rate1 = 3, amplitude2 = 2, rate2 = 0.3, offset = 1 }, 0.05)
    recovers(models.exponential(2), { t }, { amplitude1 = -5, rate1 = 2, amplitude2 = 5, rate2 = 0.3, offset = 1 }, 0.1)
    for _, signs in ipairs { { -1, 1, 1 }, { 1, -1, 1 }, { -1, -1, 1 } } do
      recovers(models.exponential(3), { vg.linspace(0, 10, 700) }, { amplitude1 = 3 * signs[1], rate1 = 6,
        amplitude2 = 4 * signs[2], rate2 = 1.5, amplitude3 = 2 * signs[3], rate3 = 0.3, offset = 1 }, 0.01)
    end
    recovers(models.polynomial(2), { t + 2000 }, { c0 = 4e6, c1 = -4e3, c2 = 1 }, 0.1)]]
  end)

  it("finds peaks and dips of any scale, on timestamps and beside a hole", function()
    passes [[
    local t = 1.7e9 + vg.arange(100)
    for _, size in ipairs { 1e-200, -1e-23, 1e21 } do
      recovers(models.gaussian, { t }, { amplitude = size, x0 = 1.7e9 + 88, sigma = 3, offset = 2 * size }, size / 20)
    end]]
    local holed = models.gaussian(x, 3, { 4, 11 }, 1.5):astype("float32"):at { 1, 9 }:set(vg.nan)
    local r = vg.fit(models.gaussian, { x:astype "float32" }, holed, { weights = holed:isfinite() })
    close(r.parameters.x0, vg.array({ 4, 11 }, "float32"), { rtol = 1e-5 })
    close(models.gaussian.parameters[2].estimate(holed, x), vg.array { 4, 11 }, { atol = 0.1 })
  end)

  it("can be a spline, which is exact for cubics and level outside its samples", function()
    local function cubic(t) return t ^ 3 - 2 * t ^ 2 + 5 end
    local a, b, c, at = vg.linspace(-1, 2, 7), vg.linspace(3, 0, 4), vg.arange(1, 6), vg.linspace(0.1, 1.9, 9)
    close(models.spline(cubic(a), a)(at, 2, -0.1, 1), 2 * cubic(at + 0.1) + 1, { rtol = 1e-12 })
    assert.same({ 2, 5 }, models.spline(cubic(a), a) { -9, 9 }:round(9):tolist())
    assert.same({ true }, models.spline(cubic(a), a) { vg.nan }:isnan():tolist())
    close(models.spline(vg.outer(cubic(a), b), a, b)(at, 2 - at), cubic(at) * (2 - at), { rtol = 1e-12 })
    local volume = models.spline(cubic(a):reshape(-1, 1, 1) + vg.outer(b, c ^ 2), a, b, c)
    close(volume(at, at, at + 1), cubic(at) + at * (at + 1) ^ 2, { rtol = 1e-12 })
    passes [[
    local axis = vg.linspace(-9, 9, 37)
    local measured = models.spline(models.gaussian2d "elliptical"(axis:reshape(-1, 1), axis), axis, axis)
    recovers(measured, { x, y }, { amplitude = 50, x0 = 6.3, y0 = 9.1, offset = 10 }, 1)]]
  end)

  it("takes no start from the points that have no weight", function()
    passes [[
    local t = vg.linspace(0, 10, 60)
    for model, truth in pairs { [models.gaussian] = { 4, 6, 1, 2 }, [models.exponential(1)] = { 3, 0.6, 2 } } do
      local is_bad = t:lt(2)
      local spoilt = vg.where(is_bad, -9999, model(t, unpack(truth)))
      local r = vg.fit(model, { t:at(1):set(vg.nan) }, spoilt, { weights = 1 - is_bad:astype("float64") })
      assert(r.converged and r.iterations:item() < 20)
      for k, value in ipairs(truth) do assert(math.abs(r.parameters[model.parameters[k][1] ]:item() - value) < 1e-6) end
    end]]
  end)

  it("is named in an error about its options", function()
    raises(function() return models.gaussian2d { shape = "square" } end, "models.gaussian2d: the shape")
  end)

  it("is not changed by what a user registers", function()
    passes [[
    vg.register("erfc", function() error "not this one" end)
    vg.testing.assert_allclose(models.gaussian { integrated = true }(x, 7, 8):sum(), 7)]]
  end)

  it("catches mistakes", function()
    raises(function() return models.gaussian2d { shape = "oval" } end, "elliptical")
    raises(function() return models.gaussian { pixel = 2 } end, "integrated")
    raises(function() return models.exponential(0) end, "from 1 to 8")
    raises(function() return models.spline { 1, 2, 3 } end, "at least 4")
    raises(function() return models.spline({ 1, 2, 3, 4 }, { 1, 2, 3, 5 }) end, "evenly spaced")
    raises(function() return vg.fit(models.exponential, { x }, x) end, "a ufunc")
  end)
end)
