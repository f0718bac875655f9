-- Lua's operators on tensors, and the assertions in vg.testing.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

describe("an arithmetic operator", function()
  for symbol, f in pairs {
    ["+"] = function(a, b) return a + b end,
    ["-"] = function(a, b) return a - b end,
    ["*"] = function(a, b) return a * b end,
    ["/"] = function(a, b) return a / b end,
    ["%"] = function(a, b) return a % b end,
    ["^"] = function(a, b) return a ^ b end,
    ["unary -"] = function(a, b) return -a + -b end,
  } do
    it(symbol .. " takes a tensor or a number on either side", function()
      local x = vg.array { -7, 2 }
      check(f(x, x), "float64", { 2 }, { f(-7, -7), f(2, 2) }, 1e-15)
      check(f(x, 3), "float64", { 2 }, { f(-7, 3), f(2, 3) }, 1e-15)
      check(f(3, x), "float64", { 2 }, { f(3, -7), f(3, 2) }, 1e-15)
    end)
  end

  it("takes a list or a 64-bit integer on either side", function()
    local x = vg.array({ 1, 2 }, "int32")
    check({ { 10 }, { 20 } } - x, "float64", { 2, 2 }, { 9, 8, 19, 18 })
    check(10LL - x, "int64", { 2 }, { 9, 8 })
  end)
end)

describe("a comparison", function()
  local one, pair = vg.array { 1 }, vg.array { 1, 2 }

  it("has a short name that makes a mask", function()
    local want = { lt = "FF", le = "TF", eq = "TF", ne = "FT", gt = "FT", ge = "TT" }
    for name, marks in pairs(want) do
      check(vg(name, pair, 1), "bool", { 2 }, { marks:sub(1, 1) == "T", marks:sub(2) == "T" })
    end
  end)

  it("by < or <= needs one element", function()
    assert.same({ true, false, true, true, false }, { one < 2, one < 1, one <= 1, pair:sum() > one, one >= vg.nan })
    raises(function() return pair < 3 end, "{2}", ":lt()")
    raises(function() return one <= pair end, "{2}", ":le()")
  end)

  it("by == is array_equal between tensors", function()
    assert.is_true(pair == vg.array({ 1, 2 }, "int8"))
    assert.is_false(pair == pair:reshape(1, 2))
    assert.is_false(vg.array { vg.nan } == vg.array { vg.nan })
    assert.is_true(pair ~= one)
  end)

  it("by == with a number needs one element", function()
    assert.same({ true, true, false }, { one == 1, 1 == one, one == 2 })
    raises(function() return pair == 1 end, ":eq()")
  end)

  it("by == with nil is false, even for a freed tensor", function()
    local freed = vg.zeros(2)
    freed:free()
    assert.same({ false, false, false, false }, { pair == nil, nil == pair, freed == nil, pair == "text" })
  end)
end)

describe("the length operator", function()
  it("gives the first size, which a 0-d tensor lacks", function()
    assert.equal(4, #vg.zeros(4, 2))
    raises(function() return #vg.array(1) end, "0-d")
  end)
end)

describe("vg.testing", function()
  local assert_allclose, assert_array_equal = vg.testing.assert_allclose, vg.testing.assert_array_equal

  it("accepts what is within the tolerance, and NaN for NaN", function()
    assert.has_no_error(function()
      assert_allclose({ 1 + 1e-8, vg.nan, vg.inf }, { 1, vg.nan, vg.inf })
      assert_allclose(vg.array({ 1.1, 0.01 }, "float32"), { 1, 0 }, { rtol = 0.2, atol = 0.02 })
      assert_array_equal(vg.array { 1, vg.nan }, { 1, vg.nan })
    end)
  end)

  it("shows the worst element", function()
    local got, want = { { 1, 2.5 }, { 7, 4 } }, { { 1, 2 }, { 3, 4 } }
    raises(function() assert_allclose(got, want) end, "assert_allclose", "2 of 4", "{2, 1}", "got 7, want 3")
    raises(function() assert_allclose({ 5, vg.nan }, { 1, 1 }) end, "got nan")
    raises(function() assert_array_equal({ 9007199254740993LL }, { 9007199254740992LL }) end, "9007199254740993")
  end)

  it("checks shapes", function()
    raises(function() assert_allclose({ 1, 1 }, { 1 }) end, "{2}", "{1}")
  end)
end)
