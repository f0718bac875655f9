-- The functions that come from PyTorch and Torch7, and the less common activations.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"
local worked = require "spec.support.worked"

local check, example, raises = tensors.check, worked.example, support.raises
local M = { { 1, 2, 3 }, { 4, 5, 6 } }

describe("Torch's functions", function()
  it("cast and move", function()
    local x, dtypes = vg.array { 2.5 }, {}
    for i, y in ipairs { x:double(), x:float(), x:half(), x:long(), x:int(), x:short(), x:byte() } do
      dtypes[i] = y.dtype
    end
    assert.same({ "float64", "float32", "float16", "int64", "int32", "int16", "uint8" }, dtypes)
    check(x:type_as(x:byte()), "uint8", { 1 }, { 2 })
    assert.equal("cpu", x:to("gl"):cpu().device)
  end)

  it("change shapes", function()
    local m = vg.array(M)
    check(m:t(), "float64", { 3, 2 }, { 1, 4, 2, 5, 3, 6 })
    check(m[1]:expand_as(m), "float64", { 2, 3 }, { 1, 2, 3, 1, 2, 3 })
    assert.same({ 3, 2 }, m:reshape_as(m.T).shape)
    assert.same({ 4, 2, 3 }, m:expand(4, -1, 3).shape)
    assert.same({ 2, 3, 2, 5 }, vg.zeros(2, 6, 5):unflatten(2, { -1, 2 }).shape)
    assert.same({ 6, 2 }, { m:numel(), m:dim() })
    raises(function() vg.zeros(1, 1, 1):t() end, "at most two")
  end)

  it("cut into chunks of one size, which array_split does not", function()
    assert.same({ 3, 3, 1 }, vg.tree_map(vg.size, vg.zeros(7):chunk(3)))
    assert.same({ 2, 2, 2 }, vg.tree_map(vg.size, vg.zeros(6):chunk(4)))
    assert.same({ 5 }, vg.tree_map(vg.size, vg.zeros(5):chunk(1)))
  end)

  example("pick elements, with the axis before the positions", {
    function(m, at)
      return m:narrow(2, at, 2), m:index_select(2, at), m:gather(2, { { 3, 1 } }), m:masked_fill(m:gt(at), 0)
    end,
    given = { M, 2 },
    want = { { { 2, 3 }, { 5, 6 } }, { { 2 }, { 5 } }, { { 3, 1 } }, { { 1, 2, 0 }, { 0, 0, 0 } } },
  })

  it("select by a mask that broadcasts, and gather only what fits", function()
    check(vg.masked_select(M, { true, false, true }), "float64", { 4 }, { 1, 3, 4, 6 })
    raises(function() vg.gather(M, 2, { { 1 }, { 1 }, { 1 } }) end, "{3, 1}", "{2, 3}")
  end)

  example("do arithmetic", {
    function(x)
      return x:clamp_min(0),
        x:clamp_max(0),
        x:frac(),
        x:lerp(4, 0.25),
        x:addcmul(x, 2, 3),
        x:addcdiv(x, 2),
        x:addmm(vg.eye(2), x, { beta = 2, alpha = 3 })
    end,
    given = { { -1.5, 2 } },
    want = { { 0, 2 }, { -1.5, 0 }, { -0.5, 0 }, { -0.125, 2.5 }, { -10.5, 14 }, { -2.25, 3 }, { -7.5, 10 } },
  })

  it("take the norm of a matrix's elements", function()
    check(vg.norm { { 3, 0 }, { 0, 4 } }, "float64", {}, { 5 }, 1e-15)
    check(vg.norm(M, 1, { dim = 2 }), "float64", { 2 }, { 6, 15 }, 1e-15)
  end)

  it("that write to their operand are refused, with the reason", function()
    raises(function() vg.ones(2):add_(1) end, "add_", "never change")
    raises(function() return vg.putmask end, "at(index)")
  end)
end)

describe("the less common activations", function()
  local POINTS = { -4, -0.5, 0.25, 2, 7 }
  local function clamp(x, low, high) return math.min(math.max(x, low), high) end
  local FORMULAS = {
    {
      function(x) return vg.relu6(x) end,
      function(x) return clamp(x, 0, 6) end,
    },
    {
      function(x) return vg.hardtanh(x) end,
      function(x) return clamp(x, -1, 1) end,
    },
    {
      function(x) return vg.hardsigmoid(x) end,
      function(x) return clamp(x / 6 + 0.5, 0, 1) end,
    },
    {
      function(x) return vg.hardswish(x) end,
      function(x) return x * clamp(x / 6 + 0.5, 0, 1) end,
    },
    {
      function(x) return vg.log_sigmoid(x) end,
      function(x) return -math.log(1 + math.exp(-x)) end,
    },
    {
      function(x) return vg.logit(vg.sigmoid(x)) end,
      function(x) return x end,
    },
    {
      function(x) return vg.celu(x, 2) end,
      function(x) return x > 0 and x or 2 * (math.exp(x / 2) - 1) end,
    },
    {
      function(x) return vg.xlogy(x, x * x) end,
      function(x) return x * math.log(x * x) end,
    },
    {
      function(x) return vg.selu(x) end,
      function(x) return x > 0 and 1.0507009873554805 * x or 1.7580993408473766 * (math.exp(x) - 1) end,
    },
  }

  it("follow their formulas, with derivatives, for tensors and for Lua numbers", function()
    for _, formula in ipairs(FORMULAS) do
      local f, want = formula[1], vg.tree_map(formula[2], POINTS)
      check(f(vg.array(POINTS)), "float64", { #POINTS }, want, 1e-12)
      assert.near(want[2], f(POINTS[2]), 1e-15)
      derivatives.check(f, vg.array(POINTS), { order = 1 })
    end
    assert.same({ 0, -800 }, { vg.xlogy(0, 0), vg.log_sigmoid(-800) })
  end)

  example("include glu, which gates one half by the other", {
    function(x) return vg.glu(x) end,
    given = { { math.log(3), 0 } },
    want = { { math.log(3) / 2 } },
  })

  it("and softmax round a half type only at the end", function()
    check(vg.zeros(2 ^ 17, "float16"):logsumexp(), "float16", {}, { 17 * math.log(2) }, 1e-3)
    check(vg.zeros(2 ^ 17, "float16"):softmax()[{ { 1 } }], "float16", { 1 }, { 2 ^ -17 })
  end)
end)
