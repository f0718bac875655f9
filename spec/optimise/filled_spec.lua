-- Carries that a loop fills a row at a time, and products that are computed straight into such a row.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local ROWS, SIDE = 4, 64

local function plan_of(f, ...) return (vg.explain(f, ...):match("^(.-)\n\n")) end
local function fills_with_zeros(f, ...) return plan_of(f, ...):find("%] = 0\n") ~= nil end

-- Each writes products of x into a Ref of zeros, through a loop that is given, and says whether every row is filled.
local CASES = {
  { "forwards", true, function(loop, r, x) loop(1, ROWS, function(i) r[i] = x[i]:matmul(x[1]) end) end },
  { "backwards, by adding", true, function(loop, r, x)
    loop(1, ROWS, function(i) r:addupdate(x[i]:matmul(x[2]), ROWS + 1 - i) end)
  end },
  { "by adding a -0", true, function(loop, r, x) loop(1, ROWS, function(i) r:addupdate(-(x[i] * 0):abs(), i) end) end },
  { "transposed", true, function(loop, r, x) loop(1, ROWS, function(i) r[i] = x[i]:matmul(x[1]).T end) end },
  { "but for the last", false, function(loop, r, x) loop(1, ROWS - 1, function(i) r[i] = x[i]:matmul(x[1]) end) end },
  { "always the same one", false, function(loop, r, x)
    loop(1, ROWS, function(i) r:addupdate(x[i]:matmul(x[1]), 2) end)
  end },
  { "but for a column", false, function(loop, r, x)
    loop(1, ROWS, function(i) r[{ i, {}, { 2, -1 } }] = x[i]:matmul(x[{ 1, {}, { 2, -1 } }]) end)
  end },
  { "from the rows so far", false, function(loop, r, x)
    loop(1, ROWS, function(i) r[i] = (r[ROWS + 1 - i] + x[i]):matmul(x[1]) end)
  end },
  { "from the row before", false, function(loop, r, x)
    r[1] = x[1]
    loop(2, ROWS, function(i) r[i] = r[i - 1]:matmul(x[1]) end)
  end },
}

local function eagerly(first, last, body)
  for i = first, last do body(i) end
end

tensors.on_each_device("a loop that writes rows", function(device)
  for _, case in ipairs(CASES) do
    local name, is_filled, write = unpack(case)
    it(name .. (is_filled and ", needs no zeros" or ", keeps its zeros"), function()
      local x = (derivatives.sample(support.random(1), { ROWS, SIDE, SIDE }) * 2):round():float()
      local function run(loop, v)
        local r = vg.ref(vg.zeros_like(v))
        write(loop, r, v)
        return vg.freeze(r)
      end
      local function traced(v) return run(vg.fori_loop, v) end
      local delta, got = support.stats_delta(function() return vg.eval(vg.jit(traced)(x)) end)
      assert.is_true(got:tobytes() == run(eagerly, x):tobytes())
      if device ~= "cpu" then return end
      assert.equal(not is_filled, fills_with_zeros(traced, x))
      assert.is_true(delta.bytes_copied < x.nbytes)
    end)
  end
end)

describe("the gradient by a scan's weights", function()
  it("is written by its products, with no zeros, copies or sums", function()
    local weights, x = vg.ones(ROWS, SIDE, SIDE) / SIDE, vg.ones(32, SIDE)
    for _, layer in ipairs { vg.matmul, function(v, w) return v:matmul(w.T) end } do
      local slope = vg.grad(function(w, v) return vg.scan(layer, v, w):square():sum() end)
      assert.is_false(fills_with_zeros(slope, weights, x))
      assert.not_matches("kernel", plan_of(slope, weights, x):match(".*(loop for.*)"))
      derivatives.same(slope(weights, x), vg.full(weights.shape, 64))
    end
  end)
end)

describe("a row that a scan stacks and a product reads", function()
  it("is computed once, in the stack", function()
    local weights = derivatives.sample(support.random(2), { ROWS, SIDE, SIDE }, -0.2, 0.2)
    local x = vg.arange(256 * SIDE):sin():reshape(256, SIDE)
    local function layer(v, w)
      local active = v:tanh()
      return active:matmul(w), active
    end
    local function run(v, w) return vg.scan(layer, v, w, { reverse = true }) end
    assert.equal(1, select(2, plan_of(run, x, weights):gsub("kernel", "")))
    local last, stacked = vg.jit(run)(x, weights)
    for i = ROWS, 1, -1 do
      local active
      x, active = layer(x, weights[i])
      derivatives.same(stacked[i], active)
    end
    derivatives.same(last, x)
  end)
end)

describe("a row that is made a cache block at a time", function()
  it("goes straight to its stack, from several threads", function()
    local weights = vg.arange(2 * 32 * 512):cos():reshape(2, 32, 512) / 8
    local x = vg.arange(1024 * 32):sin():reshape(1024, 32)
    local function layer(v, w)
      local wide = v:matmul(w):tanh()
      return wide:sin():matmul(w.T):roll(1, 1), wide
    end
    local function run(v, w) return vg.scan(layer, v, w, { reverse = true }) end
    local plan = plan_of(run, x, weights)
    assert.matches("threads can share them", plan)
    assert.not_matches("{1024, 512}", plan)
    local _, stacked = vg.jit(run)(x, weights)
    for i = 2, 1, -1 do
      local wide
      x, wide = layer(x, weights[i])
      vg.testing.assert_allclose(stacked[i], wide, { atol = 1e-10 })
    end
  end)
end)

describe("the products of a scan within a scan", function()
  it("go to their own places in the outer stack", function()
    local random = support.random(3)
    local weights = (derivatives.sample(random, { 2, 3, SIDE, SIDE }) * 2):round()
    local x = (vg.arange(256 * SIDE) % 5):reshape(256, SIDE)
    for _, wrap in ipairs { function(f) return f end, vg.checkpoint } do
      local step = wrap(function(v, w) return v, v:matmul(w) end)
      local function run(v, all) return select(2, vg.scan(function(u, ws) return vg.scan(step, u, ws) end, v, all)) end
      assert.is_true(vg.jit(run)(x, weights) == x:matmul(weights))
    end
  end)
end)
