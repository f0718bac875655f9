-- What becomes one kernel, and what is never stored or copied.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local function sample(shape, seed)
  local counting = vg.arange(tensors.size(shape), { dtype = "int32" }) + (seed or 0)
  return vg.eval((counting % 1009 * counting % 1013 % 17 - 8):astype("float32"):reshape(shape))
end

-- The counters of a second call, and its results.
local function measure(f, ...)
  local compiled, arguments = vg.jit(f), { ... }
  local function call() return { vg.eval(compiled(unpack(arguments))) } end
  call()
  return support.stats_delta(call)
end

local function summary(values)
  local sum, squares, low, high = 0, 0, math.huge, -math.huge
  for _, x in ipairs(values) do
    sum, squares, low, high = sum + x, squares + x * x, math.min(low, x), math.max(high, x)
  end
  return { mean = sum / #values, variance = squares / #values - (sum / #values) ^ 2, low = low, high = high }
end

tensors.on_each_device("one kernel gives", function()
  it("the mean and the variance of each row", function()
    local x = sample { 40, 300 }
    local delta, got = measure(function(v) return v:mean(2), v:var(2) end, x)
    local want = summary(x[7]:tolist())
    assert.equal(1, delta.dispatches)
    assert.near(want.mean, got[1][7], 1e-5)
    assert.near(want.variance, got[2][7], 1e-4)
  end)

  it("the least and the greatest of each row", function()
    local x = vg.eval(sample { 40, 300 } * vg.arange(40, { dtype = "float32" }):reshape(40, 1))
    local delta, got = measure(function(v) return v:min(2), v:max(2) end, x)
    local want = summary(x[7]:tolist())
    assert.same({ 1, want.low, want.high }, { delta.dispatches, got[1][7], got[2][7] })
  end)

  it("an optimiser's three updates", function()
    local function adam(p, m, v, g)
      m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
      return p - 0.5 * m / ((v ^ 0.5) + 1e-3), m, v
    end
    local p, m, v, g = sample({ 20000 }, 1), sample({ 20000 }, 2), vg.eval(sample({ 20000 }, 3):abs()), sample { 20000 }
    local delta, got = measure(adam, p, m, v, g)
    assert.equal(1, delta.dispatches)
    for _, at in ipairs { 1, 777, 20000 } do
      for r, want in ipairs { adam(p[at], m[at], v[at], g[at]) } do assert.near(want, got[r][at], 1e-4) end
    end
  end)
end)

describe("on the CPU", function()
  tensors.configure { device = "cpu" }

  it("one kernel gives a diffusion stencil of several stages", function()
    local function inner(x, down, across) return x[{ { 2 + down, -2 + down }, { 2 + across, -2 + across } }] end
    local function limited(flux, slope) return vg.where((flux * slope):gt(0), 0, flux) end
    local function hdiff(field, coefficient, settle)
      settle = settle or function(x) return x end
      local around = inner(field, 1, 0) + inner(field, -1, 0) + inner(field, 0, 1) + inner(field, 0, -1)
      local lap, middle = settle(4 * inner(field, 0, 0) - around), inner(field, 0, 0)
      local function flux(ahead, behind)
        return settle(limited(lap[ahead] - lap[behind], middle[ahead] - middle[behind]))
      end
      local down = flux({ { 2, -1 }, { 2, -2 } }, { { 1, -2 }, { 2, -2 } })
      local across = flux({ { 2, -2 }, { 2, -1 } }, { { 2, -2 }, { 1, -2 } })
      local change = down[{ { 2, -1 } }] - down[{ { 1, -2 } }] + across[{ {}, { 2, -1 } }] - across[{ {}, { 1, -2 } }]
      return inner(middle, 0, 0) - coefficient * change
    end
    local field, coefficient = sample { 24, 24, 40 }, sample({ 20, 20, 40 }, 5)
    local delta, got = measure(hdiff, field, coefficient)
    assert.equal(1, delta.dispatches)
    vg.testing.assert_array_equal(got[1], hdiff(field, coefficient, vg.eval))
  end)
end)

-- peak_bytes never falls, so each of these has a process of its own.
describe("the memory of", function()
  local PROLOGUE = [[
    local vg = require "vgpu"
    local function ramp(rows, columns) return vg.eval((vg.arange(rows * columns) % 7):reshape(rows, columns)) end
    -- How far a call takes the peak above what was live before it, and its counters.
    local function measure(f, ...)
      collectgarbage() collectgarbage()
      local before, results = vg.stats(), { vg.eval(vg.jit(f)(...)) }
      local after = vg.stats()
      return { extra = after.peak_bytes - before.live_bytes, copied = after.bytes_copied - before.bytes_copied,
        dispatches = after.dispatches - before.dispatches }, unpack(results)
    end
    local function at_most(limit, got, what) assert(got <= limit, what .. ": " .. got) end
  ]]
  local function check(source) support.succeeds(support.run_lua(PROLOGUE .. source, { env = { VGPU_CC = "none" } })) end

  it("N-body's forces holds no table of pairs, and they are one kernel", function()
    check [[
      local n = 2048
      local x, y, z, m = vg.eval(vg.arange(n):sin(), vg.arange(n):cos(), vg.arange(n) / n, vg.arange(n) % 7)
      local cost, fx, _, fz = measure(function(x, y, z, m)
        local function apart(v) return v:reshape(1, n) - v:reshape(n, 1) end
        local dx, dy, dz = apart(x), apart(y), apart(z)
        local pull = m * (dx * dx + dy * dy + dz * dz + 0.01) ^ -1.5
        return (dx * pull):sum(2), (dy * pull):sum(2), (dz * pull):sum(2)
      end, x, y, z, m)
      at_most(1, cost.dispatches, "kernels")
      at_most(n * n / 4, cost.extra, "bytes")
      local want_x, want_z = 0, 0
      for j = 1, n do
        local dx, dy, dz = x[j] - x[9], y[j] - y[9], z[j] - z[9]
        local pull = m[j] * (dx * dx + dy * dy + dz * dz + 0.01) ^ -1.5
        want_x, want_z = want_x + dx * pull, want_z + dz * pull
      end
      at_most(1e-9, math.abs(fx[9] / want_x - 1) + math.abs(fz[9] / want_z - 1), "error")
    ]]
  end)

  it("a formula under roll, pad, stack or a reshape is its result's alone", function()
    check [[
      local x = ramp(512, 512)
      for i, f in ipairs { -- in order of their results' sizes
        function(v) return (v * 2):reshape(256, 2, 256, 2):sum { axis = { 2, 4 } } end,
        function(v) return v:roll(1, 1) + v:roll(-1, 2) - (v * 2):roll(3, 2) end,
        function(v) return (v.T * 2):reshape(128, 4, 512) + 1 end,
        function(v) return vg.pad(v * 2, 1) + 1 end,
        function(v) return vg.stack { v + 1, v * 2 } * 3 end,
      } do
        local cost, got = measure(f, x)
        at_most(got.nbytes + x.nbytes / 8, cost.extra, "bytes of formula " .. i)
        at_most(0, cost.copied, "copies")
        got:free()
      end
    ]]
  end)

  it("a training step holds no cotangent for the optimiser to sum, and no zeros before they are wanted", function()
    check [[
      local x, w, biases = ramp(2048, 32), ramp(32, 32) / 100, vg.unstack(ramp(16, 32))
      local function loss(list, v)
        for _, bias in ipairs(list) do v = (v:matmul(w) + bias)[{ vg.arange(2048, 0, -1) }] end
        return v:square():sum()
      end
      local cost = measure(function(list, v)
        return vg.tree_map(function(bias, slope) return bias - slope end, list, vg.grad(loss)(list, v))
      end, biases, x)
      at_most(5 * x.nbytes, cost.extra, "bytes")
    ]]
  end)

  it("attention holds no copy of a layer of its cache, or of its first rows", function()
    check [[
      local cache, query = vg.ref(vg.zeros(4, 4096, 32)), ramp(2, 32)[2]
      cache[{ 3, { 1, 12 } }] = ramp(12, 32) / 50
      local function attend(keys, q) return keys:matmul(q):softmax():matmul(keys) end
      local function attend_to_first(q, layer, n) return attend(cache[{ layer, { 1, n } }], q) end
      local first_rows, got = measure(attend_to_first, query, 3, 10)
      local whole = measure(function(q, layer) return attend(cache[layer], q) end, query, 3)
      at_most(0, first_rows.copied + whole.copied, "copies")
      at_most(4096 * 32 * 8 / 4, math.max(first_rows.extra, whole.extra), "bytes")
      vg.testing.assert_allclose(got, attend(cache[{ 3, { 1, 10 } }], query))
    ]]
  end)
end)

tensors.on_each_device("one pass makes", function()
  it("a formula in the order of a reshape that follows its transpose", function()
    local x = sample { 8, 64, 40 }
    local delta, got = measure(function(v) return (v * 2 + 1):swapaxes(1, 2):reshape(64, -1) end, x)
    assert.same({ 1, 0 }, { delta.dispatches, delta.bytes_copied })
    assert.is_true(got[1] == vg.eval(x * 2 + 1):swapaxes(1, 2):reshape(64, -1))
  end)

  it("the gradient of slices that overlap and leave a gap, with no zeros to add into", function()
    local x = sample { 200, 100 }
    local function loss(v)
      local scaled = v * 3
      return scaled[{ { 1, 120 } }]:square():sum() + 2 * scaled[{ { 101, 180 } }]:square():sum()
    end
    local counts = vg.repeat_(vg.array({ 1, 3, 2, 0 }, "float32"), { 100, 20, 60, 20 }):reshape(-1, 1)
    assert.not_matches("takes over", vg.explain(vg.grad(loss), x))
    assert.is_true(vg.grad(loss)(x) == 18 * x * counts)
  end)
end)
