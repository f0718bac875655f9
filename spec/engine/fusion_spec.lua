-- Deferred evaluation: how many kernels an expression takes, and that fusing never changes a result.

local expressions = require "spec.support.expressions"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local function dispatches(action)
  return support.stats_delta(function() return vg.eval(action()) end).dispatches
end

tensors.on_each_device("fusion", function()
  local a, b, row
  before_each(function()
    a = vg.eval(vg.linspace(-2, 2, 100 * 80, { dtype = "float32" }):reshape(100, 80))
    b, row = vg.eval(a:cos(), a[1] * 3)
  end)

  it("runs nothing until a result is needed, and nothing twice", function()
    local delta, y = support.stats_delta(function() return (a * b + 1):exp() end)
    assert.equal(0, delta.dispatches)
    assert.equal(1, dispatches(function() return y end))
    assert.equal(0, dispatches(function() return y end))
  end)

  for name, expression in pairs {
    ["arithmetic"] = function() return a * b + b * row - a end,
    ["the formula of GELU"] = function() return 0.5 * a * (1 + vg.tanh(0.7978845608 * (a + 0.044715 * a ^ 3))) end,
    ["a value that is used twice"] = function()
      local e = a:exp()
      return e / (e + 1)
    end,
    ["comparisons and casts"] = function() return vg.where(a:gt(b), a, 0):astype("int32") + 1 end,
    ["views of an expression"] = function() return (a + b).T[{ { 1, -1, 2 } }]:flip() * 2 end,
    ["a ramp and a fill"] = function() return vg.arange(8000) * vg.ones(8000) + a:ravel() end,
    ["a sum of an expression"] = function() return ((a - b) ^ 2):sum(2) end,
    ["a mean"] = function() return (a * b):mean(2) end,
    ["a row's variance"] = function() return (a * b):var(2) end,
    ["a row softmax"] = function() return vg.softmax(a * 2) end,
  } do
    it("makes one kernel of " .. name, function() assert.equal(1, dispatches(expression)) end)
  end

  it("computes a table of differences in each kernel that uses it, and does not store it", function()
    local x = vg.eval(vg.arange(300):astype("float32"))
    local spreads = vg.jit(function(points)
      local gaps = points:reshape(-1, 1) - points
      return gaps:abs():sum(2), gaps:max(1)
    end)
    assert.equal(2, dispatches(function() return spreads(x) end))
    local rows, columns = spreads(x)
    assert.same({ 299 * 150, 150 * 150, 299, 0 }, { rows[1], rows[151], columns[1], columns[300] })
  end)

  it("makes no kernel of a view", function()
    assert.equal(0, dispatches(function() return a.T[{ { 2, 9 }, vg.newaxis }]:flip(), a:reshape(-1, 4)[3] end))
  end)

  it("cuts a long chain into a few kernels", function()
    local x, want = a, vg.item(a[{ 1, 1 }])
    local count = dispatches(function()
      for _ = 1, 1000 do
        x, want = x * 0.5 + 1, want * 0.5 + 1
      end
      return x
    end)
    assert.is_true(count > 1 and count < 100, count .. " kernels")
    assert.near(want, x[{ 1, 1 }], 1e-6)
  end)

  it("rounds a product before it adds to it", function()
    local x = vg.eval(vg.full({ 5000 }, 1 + 2 ^ -12, "float32"))
    assert.equal(2 ^ -11, (x * x - 1):max():item()) -- a fused multiply-add would keep the square's last 2^-24
  end)

  it("keeps an operand that is freed before the result is read", function()
    local want, y = a[{ 2, 2 }] * 2, a * 2
    a:free()
    assert.equal(want, y[{ 2, 2 }])
  end)
end)

describe("a stack of short rows on the CPU", function()
  it("is one kernel, which may write over the columns that it reads", function()
    local function turned(x) return vg.stack({ x[{ {}, 2 }], x[{ {}, 3 }], x[{ {}, 1 }] }, 2) end
    for _, dtype in ipairs { "float32", "int8" } do
      local x = vg.eval((vg.arange(18000) % 101):reshape(6000, 3):astype(dtype))
      local want = x:take(vg.array { 2, 3, 1 }, 2):tobytes()
      assert.equal(1, dispatches(function() return turned(x) end))
      assert.equal(want, turned(x):tobytes())
      assert.equal(want, vg.jit(turned, { donate = { 1 } })(vg.eval(x + 0)):tobytes())
      assert.equal(want, vg.fori_loop(1, 31, function(_, rows) return turned(rows) end, x):tobytes())
    end
  end)
end)

describe("a small tensor on the CPU", function()
  it("is computed at once", function()
    local x = vg.eval(vg.ones(32, 32))
    assert.equal(2, support.stats_delta(function() return x * x + x end).dispatches)
  end)
end)

local function unchanged(x) return x end

-- A NaN's sign and payload are not part of its value.
local function bits(x) return (x.dtype:find("float") and vg.where(x:isnan(), vg.nan, x) or x):tobytes() end

local function check_graph(seed)
  local length = 5 + seed % 30
  local eager, deferred = expressions.build(seed, length, vg.eval), expressions.build(seed, length, unchanged)
  vg.eval(deferred[#deferred], deferred[#deferred - seed % 4])
  for i = #eager, 1, -1 do
    local x, y = eager[i], vg.eval(deferred[i])
    local agree = x.dtype == y.dtype and tensors.show(x.shape) == tensors.show(y.shape) and bits(x) == bits(y)
    assert(agree, ("value %d of graph %d differs"):format(i, seed))
  end
end

describe("a random graph", function()
  it("gives the same bits deferred as op by op", function()
    for seed = 1, tonumber(os.getenv("VGPU_SPEC_GRAPHS")) or 200 do
      check_graph(seed)
    end
  end)
end)
