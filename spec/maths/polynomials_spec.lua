-- Polynomials: answers worked by hand, and operations that undo each other.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises = support.raises

local function is(got, want)
  assert.equal("float64", got.dtype)
  vg.testing.assert_allclose(got, want, { rtol = 1e-12, atol = 1e-12 })
end

describe("polynomials", function()
  local cubic = { 1, -6, 11, -6 } -- (x - 1)(x - 2)(x - 3)

  it("are evaluated", function()
    is(vg.polyval(cubic, { { 0, 1 }, { 4, -1 } }), { { -6, 0 }, { 6, -24 } })
    is(vg.polyval(vg.zeros { 0 }, { 5 }), { 0 })
    is(vg.polyval({ 2, 1 }, { vg.inf }), { vg.inf })
    is(vg.polyval(vg.ones(50), { 0.5, 2 }), { 2 - 2 ^ -49, 2 ^ 50 - 1 })
    tensors.check(vg.polyval(vg.array(cubic, "float32"), 0.5), "float32", {}, { -1.875 })
    tensors.check(vg.polyval(vg.array(cubic, "int32"), 4), "int32", {}, { 6 })
  end)

  it("are added, multiplied and divided", function()
    is(vg.polyadd({ 1, 1 }, cubic), { 1, -6, 12, -5 })
    is(vg.polysub(cubic, 1), { 1, -6, 11, -7 })
    is(vg.polymul({ 0, 1, -1 }, { 1, -5, 6 }), cubic)
    for _, case in ipairs {
      { cubic, { 2, -2 }, { 0.5, -2.5, 3 }, { 0 } },
      { cubic, { 1, 0, 11 }, { 1, -6 }, { 60 } },
      { cubic, { 2 }, { 0.5, -3, 5.5, -3 }, { 0 } },
      { { 1, 2 }, cubic, { 0 }, { 1, 2 } },
      { vg.ones(50), { 1, -1 }, vg.arange(1, 50), { 50 } },
    } do
      local quotient, remainder = vg.polydiv(case[1], case[2])
      is(quotient, case[3])
      is(remainder, case[4])
    end
    is(select(2, vg.jit(vg.polydiv)(vg.array(cubic), vg.array { 1, 0, 11 })), { 0, 60 })
  end)

  it("are differentiated and integrated", function()
    is(vg.polyder(cubic), { 3, -12, 11 })
    is(vg.polyder(cubic, { m = 3 }), { 6 })
    assert.same({ 0 }, vg.polyder(cubic, 1e9).shape)
    is(vg.polyint { 3, -12, 11 }, { 1, -6, 11, 0 })
    is(vg.polyint({ 6, -12 }, 2, { 11, -6 }), cubic)
    is(vg.polyint({ 2 }, { m = 2, k = 5 }), { 1, 5, 5 })
  end)

  it("are made from roots, and give them back", function()
    is(vg.poly { 1, 2, 3 }, cubic)
    is(vg.poly { 1i, -1i }, { 1, 0, 1 })
    assert.equal("complex128", vg.poly { 1i, 1i, -1i }.dtype)
    is(vg.poly { { 1, 2 }, { 3, 4 } }, { 1, -5, -2 })
    is(vg.poly(-vg.ones(40))[{ { 1, 3 } }], { 1, 40, 780 })
    is(vg.roots(cubic), { 3, 2, 1 })
    is(vg.roots { 0, 2, -1, 0, 0 }, { 0.5, 0, 0 })
    is(vg.roots { 1, 0, 4 }:imag(), { 2, -2 })
    assert.same({ 0 }, vg.roots { 0, 0 }.shape)
    local traced = vg.jit(vg.roots)(vg.array(cubic))
    assert.equal("complex128", traced.dtype)
    is(traced:real(), { 3, 2, 1 })
  end)

  it("have Vandermonde matrices", function()
    is(vg.vander { 0, 2, 3 }, { { 0, 0, 1 }, { 4, 2, 1 }, { 9, 3, 1 } })
    tensors.check(vg.vander(vg.array({ 20 }, "int8"), { N = 3, increasing = true }), "int64", { 1, 3 }, { 1, 20, 400 })
  end)

  it("are fitted", function()
    local x = vg.arange(6)
    local y = vg.polyval(cubic, x)
    is(vg.polyfit(x, y, 3), cubic)
    is(vg.polyfit(x, vg.stack({ y, 2 * y }, 2), 3).T, { cubic, { 2, -12, 22, -12 } })
    is(vg.polyfit({ 0, 1 }, { 0, 5 }, 0, { w = { 1, 2 } }), { 4 })
    local line, residuals, rank = vg.polyfit({ -1, 0, 1 }, { 0, 3, 0 }, 1, { full = true })
    is(line, { 0, 1 })
    is(residuals, { 6 })
    assert.equal(2, rank:item())
    is(select(2, vg.polyfit({ -1, 0, 1 }, { 0, 3, 0 }, 1, { cov = true })), { { 3, 0 }, { 0, 2 } })
    is(select(2, vg.polyfit({ 0, 1 }, { 0, 3 }, 1, { cov = "unscaled" })), { { 2, -1 }, { -1, 1 } })
  end)

  it("warn once of a fit that the points do not settle", function()
    local result = support.run_lua [[for _ = 1, 2 do require("vgpu").polyfit({ 1, 1, 1 }, { 1, 2, 3 }, 1) end]]
    assert.matches("^[^\n]*only 1 of the 2[^\n]*\n$", result.stderr)
  end)

  it("have derivatives", function()
    derivatives.check(function(v)
      local quotient = vg.polydiv(vg.poly(v), v[{ { 1, 2 } }])
      return vg.concatenate { vg.polyval(v, v), quotient, vg.polyfit(v, v:exp(), 2), vg.polymul(v, vg.polyint(v)) }
    end, vg.array { 1.5, 0, 0.5, -1 }, { order = 1 })
  end)

  it("refuse what is not one", function()
    raises(function() vg.polyadd(vg.ones(2, 2), { 1 }) end, "vector", "{2, 2}")
    raises(function() vg.polydiv({ 1, 2 }, { 0, 1 }) end, "first coefficient is 0")
    raises(function() vg.polyder({ 1 }, -1) end, "negative")
    raises(function() vg.polyint({ 1 }, 3, { 1, 2 }) end, "1 constant or 3")
    raises(function() vg.poly(vg.ones(2, 3)) end, "square")
    raises(function() vg.roots { 1, vg.nan } end, "not finite")
    raises(function() vg.polyfit({ 1, 2 }, { 1 }, 1) end, "{2}", "{1}")
    raises(function() vg.polyfit({ 1, 2 }, { 1, vg.nan }, 1) end, "not finite")
    raises(function() vg.polyfit({ 1, 2 }, { 1, 2 }, 1, { cov = true }) end, "more than 2 points")
  end)
end)
