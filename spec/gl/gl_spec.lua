-- What the GL back end promises beyond right answers: few dispatches, few compiles, accuracy, and late range checks.

local vg = require "vgpu"
local support = require "spec.support"

local function on_gl(x, dtype) return vg.eval(vg.asarray(x):astype(dtype or "float32"):to "gl") end

local function ramp(...)
  local count = 1
  for _, size in ipairs { ... } do
    count = count * size
  end
  return on_gl((vg.arange(count) % 7):reshape(...))
end

-- The counters' growth while `compute` runs, all of it on the device, and its result.
local function measure(compute)
  local delta, result = support.stats_delta(function() return vg.eval(compute()) end)
  assert.same({ 0, 0, 0 }, { delta.fallbacks, delta.cpu_calls, delta.downloads })
  return delta, result
end

describe("GL", function()
  it("runs nine ops in one dispatch", function()
    local x = ramp(100)
    local delta, y = measure(function() return 0.5 * x * (1 + vg.tanh(0.8 * (x + 0.04 * x * x * x))) end)
    assert.equal(1, delta.dispatches)
    assert.near(1 + math.tanh(0.8 * (2 + 0.04 * 8)), y[3], 1e-6)
  end)

  it("runs a row softmax in one dispatch", function()
    local x = ramp(30, 7)
    local delta, y = measure(function() return x:softmax() end)
    assert.equal(1, delta.dispatches)
    assert.near((math.exp(1) - 1) / (math.exp(7) - 1), y[{ 30, 1 }], 1e-9)
  end)

  it("compiles nothing for a new size or number", function()
    local function work(m, n)
      local x, row, index = ramp(m, n), ramp(n), on_gl(vg.arange(n) % m + 1, "int32")
      return measure(function()
        return x * (m + 0.5) + row, x:sum(1), x:max(2), x:cumsum(2), x[index], x:at(index):add(row)
      end).compiles
    end
    work(3, 5)
    for _, size in ipairs { { 4, 8 }, { 2, 2 }, { 130, 131 }, { 3, 700 }, { 1500, 2 } } do
      assert.equal(0, work(unpack(size)), table.concat(size, "x"))
    end
    for _, count in ipairs { 5, 1, 2, 4096, 70001 } do
      local x = ramp(count)
      local compiles = measure(function() return x * count - 1, x:cumsum() end).compiles
      assert.is_true(count == 5 or compiles == 0, count)
    end
  end)

  it("has one program for the products of a kind, whatever their sizes", function()
    local function compiles(m, k)
      local x = ramp(m, k)
      local delta = measure(function() return x:matmul(x.T) end)
      return delta.compiles + delta.disk_hits
    end
    vg.clear()
    assert.same({ 1, 0, 0 }, { compiles(3, 5), compiles(130, 131), compiles(1500, 2) })
  end)

  it("counts its programs, and forgets them on request", function()
    local x = ramp(8)
    vg.eval(-x)
    local delta = measure(function() return -x end)
    assert.same({ 1, 0 }, { delta.cache_hits, delta.compiles })
    vg.clear()
    assert.equal(0, vg.stats().kernels)
    delta = measure(function() return -x end)
    assert.same({ 1, 1 }, { delta.kernels, delta.compiles + delta.disk_hits })
  end)

  it("counts device memory as live until it is freed", function()
    local x = ramp(100000)
    collectgarbage()
    collectgarbage "stop"
    local delta, y = measure(function() return x + 1 end)
    local freed = support.stats_delta(function() y:free() end)
    collectgarbage "restart"
    assert.same({ 400000, -400000 }, { delta.live_bytes, freed.live_bytes })
  end)

  it("sums millions of floats to the last place, past llvmpipe's cap on loops", function()
    local count, tenth = 2 ^ 22, vg.array(0.1, "float32"):item()
    local x = on_gl({ 0.1 }):broadcast_to { count }
    local _, total = measure(function() return x:sum() end)
    assert.equal(count * tenth, total:item())
    assert.equal(count * tenth, x:cumsum()[-1])
    assert.equal(count * tenth, x:dot(on_gl({ 1 }):broadcast_to { count }):item())
    assert.equal(2, on_gl({ 1e16, 1, -1e16, 1 }, "float64"):sum():item())
  end)

  it("keeps a product at 0, though the rest of it overflows", function()
    local x = on_gl(vg.arange(3000))
    assert.same({ 0, 0, math.huge }, { x:prod():item(), x:cumprod()[-1], x[{ { 2, -1 } }]:prod():item() })
  end)

  it("rounds a 64-bit integer to float32 once", function()
    local x = on_gl(vg.array({ 2LL ^ 60 + 2LL ^ 36 + 1, -(2LL ^ 60 + 2LL ^ 36) }, "int64"), "int64")
    assert.same({ 2 ^ 60 + 2 ^ 37, -2 ^ 60 }, x:astype("float32"):tolist())
  end)

  describe("range checks", function()
    local x, good, bad
    setup(function()
      x, good = ramp(5), vg.eval(on_gl { 0, 1 } + 1)
      bad = vg.eval(good * 3)
    end)

    -- An error may come as soon as the work is issued, but no later than its result is read.
    local function assert_spoilt(compute, ...)
      support.raises(function() return compute():tolist() end, ...)
    end

    it("spoil a result and all that is computed from it, every time, and nothing else", function()
      local before, spoilt, after = x[good]:cumsum(), x[bad]:cumsum(), x[good]:cumsum()
      local derived = spoilt:reshape(2, 1):matmul(after:reshape(1, 2))
      assert.same({ 0, 1 }, after:tolist())
      for _ = 1, 2 do
        assert_spoilt(function() return derived end, "position 6", "out of range")
        support.raises(function() vg.eval(spoilt) end, "position 6")
      end
      assert_spoilt(function() return spoilt + before end, "position 6")
      assert.same({ 0, 1 }, before:tolist())
      assert.same({ 0, 1 }, x[good]:tolist())
    end)

    it("outlast the table that records them", function()
      local spoilt, total = x[bad]:cumsum(), on_gl { 0, 0 }
      local delta = measure(function()
        for _ = 1, 600 do
          total = total + x[good]:cumsum()
        end
        return total
      end)
      assert.is_true(delta.gpu_calls >= 600)
      assert.same({ 0, 600 }, total:tolist())
      assert_spoilt(function() return spoilt end, "position 6")
    end)

    it("say what was wrong", function()
      assert_spoilt(function() return x[good / 2] end, "0.5", "whole")
      assert_spoilt(function() return x[good - 1] end, "position 0")
      assert_spoilt(function() return x:at(bad):add(1) end, "position 6")
      assert_spoilt(function() return x:astype("int32"):at(bad):add(1) end, "position 6")
      assert_spoilt(function() return x:astype "int32" ^ (x:astype "int32" - 1) end, "negative power -1")
    end)
  end)
end)
