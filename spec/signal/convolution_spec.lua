local complex = require "spec.support.complex"
local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, counting, raises, sample = tensors.check, tensors.counting, support.raises, derivatives.sample

local function whole_numbers(random, shape) return (sample(random, shape) * 9):round() end

--- The definition of conv2d: one product for each tap.
local function by_definition(x, w, how)
  local stride, padding, dilation, groups, taps = how.stride, how.padding, how.dilation, how.groups, w.shape
  x = x:pad { { 0, 0 }, { 0, 0 }, { padding[1], padding[1] }, { padding[2], padding[2] } }
  local function under(d, tap)
    return { 1 + (tap - 1) * dilation[d], x.shape[2 + d] - (taps[2 + d] - tap) * dilation[d], stride[d] }
  end
  local total = 0
  for u = 1, taps[3] do
    for v = 1, taps[4] do
      local part = x[{ {}, {}, under(1, u), under(2, v) }]
      local product = w[{ {}, {}, u, v }]:reshape(groups, -1, taps[2]):matmul(part:reshape(#x, groups, taps[2], -1))
      total = total + product:reshape(#x, taps[1], part.shape[3], part.shape[4])
    end
  end
  return total
end

local function random_layer(random)
  local function pair(low, high) return { random.integer(low, high), random.integer(low, high) } end
  local how = { stride = pair(1, 4), padding = pair(0, 3), dilation = pair(1, 4), groups = random.integer(1, 2) }
  local taps, sizes, channels = { random.integer(1, 3), random.pick { 1, 2, 3, 4, 17 } }, {}, random.integer(1, 3)
  for d = 1, 2 do
    sizes[d] = math.max(1, (taps[d] - 1) * how.dilation[d] + 1 - 2 * how.padding[d]) + random.pick { 0, 1, 2, 5, 20 }
  end
  local x = whole_numbers(random, { random.integer(1, 2), channels * how.groups, unpack(sizes) })
  return x, whole_numbers(random, { random.integer(1, 2) * how.groups, channels, unpack(taps) }), how
end

--- Compares the result and both cotangents, which are whole numbers, with the definition's on the CPU.
local function check_layer(random, x, w, how, device)
  local want, pull_want = vg.vjp(function(a, b) return by_definition(a, b, how) end, x, w)
  local got, pull = vg.vjp(function(a, b) return vg.conv2d(a, b, how) end, x:to(device), w:to(device))
  local weights = whole_numbers(random, want.shape)
  local wanted = { want, pull_want(weights) }
  for i, each in ipairs { got, pull(weights:to(device)) } do
    assert.equal(device, each.device)
    vg.testing.assert_allclose(each:to("cpu"), wanted[i], { rtol = 0 })
  end
end

tensors.on_each_device("convolve and correlate", function()
  it("follow NumPy's modes, whichever vector is longer", function()
    local a, v = { 1, 2, 3, 4, 5 }, { 1, 10 }
    check(vg.convolve(a, v), "float64", { 6 }, { 1, 12, 23, 34, 45, 50 })
    check(vg.convolve(v, a, "same"), "float64", { 5 }, { 1, 12, 23, 34, 45 })
    check(vg.convolve(a, v, { mode = "valid" }), "float64", { 4 }, { 12, 23, 34, 45 })
    check(vg.correlate(a, v), "float64", { 4 }, { 21, 32, 43, 54 })
    check(vg.correlate(a, v, "same"), "float64", { 5 }, { 10, 21, 32, 43, 54 })
    check(vg.correlate(v, a, "same"), "float64", { 5 }, { 54, 43, 32, 21, 10 })
    check(vg.convolve(2, 3), "float64", { 1 }, { 6 })
  end)
end)

describe("convolve and correlate", function()
  it("are exact for integers, and keep NumPy's dtypes", function()
    check(vg.convolve({ 2LL ^ 60 + 1 }, { 3LL }), "int64", { 1 }, { 3 * 2LL ^ 60 + 3 })
    check(vg.convolve(vg.array({ 100, 1 }, "int8"), vg.array({ 3 }, "int8")), "int8", { 2 }, { 44, 3 })
    check(vg.convolve({ true, false, false }, { true, true }), "bool", { 4 }, { true, true, false, false })
    check(vg.convolve(vg.ones(2, "float16"), vg.ones(2, "uint8")), "float16", { 3 }, { 1, 2, 1 })
    complex.check(vg.convolve({ 1i, 2 }, { 1i, 1 }), "complex128", { 3 }, { -1, 3i, 2 })
    complex.check(vg.correlate({ 1, 2 }, { 1i }), "complex128", { 2 }, { -1i, -2i })
  end)

  it("spread a NaN only as far as it reaches", function()
    check(vg.convolve({ 1, 2, 3 }, { 1, vg.nan }), "float64", { 4 }, { 1, vg.nan, vg.nan, vg.nan })
  end)

  it("take long vectors, accurately and in little memory", function()
    local source = [[
      local vg = require "vgpu"
      local n, m = 9000, 3000
      local function f(a, v) return vg.convolve(a, v):sum() end
      local counts = vg.minimum(vg.minimum(vg.arange(1, n + m), vg.arange(n + m - 1, 0, -1)), m)
      local y = vg.convolve(vg.full(n, 0.1, "float32"), vg.ones(m, "float32"))
      vg.testing.assert_allclose(y, counts * 0.1, { rtol = 3e-6 })
      local slopes = vg.grad(f, { argnums = { 1, 2 } })(vg.ones(n), vg.ones(m))
      assert(slopes[1] == vg.full(n, m) and slopes[2] == vg.full(m, n))
      assert(vg.correlate(vg.ones(n), vg.ones(n - 1)) == vg.full(2, n - 1))
      print(vg.stats().peak_bytes < n * m / 4)
    ]]
    assert.equal("true\n", support.succeeds(support.run_lua(source)))
  end)

  it("have derivatives", function()
    for _, mode in ipairs { "full", "same", "valid" } do
      local function f(x) return vg.correlate(x[{ { 1, 4 } }], x[{ { 4, 8 } }], mode) end
      derivatives.check(f, sample(support.random(1), { 8 }), { name = mode })
    end
  end)

  it("refuse what is not a vector", function()
    raises(function() vg.convolve({}, { 1 }) end, "a must be", "not empty")
    raises(function() vg.correlate({ 1 }, vg.ones(2, 2)) end, "v must be", "{2, 2}")
    raises(function() vg.convolve({ 1 }, { 1 }, "wide") end, "valid")
  end)
end)

describe("convolution layers", function()
  it("and their gradients follow the definition", function()
    local random = support.random(3)
    for _ = 1, 60 do
      local x, w, how = random_layer(random)
      check_layer(random, x, w, how, "cpu")
    end
  end)

  it("do so on a GPU, with no fallback", function()
    local random, how = support.random(4), { stride = { 2, 1 }, padding = { 1, 0 }, dilation = { 1, 2 }, groups = 2 }
    local x, w = whole_numbers(random, { 2, 4, 6, 7 }), whole_numbers(random, { 4, 2, 3, 2 })
    local delta = support.stats_delta(function() check_layer(random, x, w, how, "gl") end)
    assert.is_true(delta.fallbacks == 0 and delta.gpu_calls > 0)
  end)

  it("take more patches than fit at once", function()
    local random, how = support.random(5), { stride = { 1, 1 }, padding = { 1, 1 }, dilation = { 1, 1 }, groups = 1 }
    for _, shape in ipairs { { 5, 8, 45, 45 }, { 1, 8, 1, 9001 } } do
      check_layer(random, whole_numbers(random, shape), whole_numbers(random, { 2, 8, 3, 3 }), how, "cpu")
    end
  end)

  it("take a bias, named paddings, and an input with no batch", function()
    local x, w = counting { 1, 5 }, vg.array { { { 1, 10 } }, { { 0, -1 } } }
    check(vg.conv1d(x, w, { 100, 0 }, 2), "float64", { 2, 2 }, { 121, 143, -2, -4 })
    check(vg.conv1d(x, w, { padding = "same" })[1], "float64", { 5 }, { 21, 32, 43, 54, 5 })
    check(vg.conv1d(x, w, { padding = "same", stride = 2 })[1], "float64", { 3 }, { 21, 43, 5 })
    check(vg.conv1d(x, w, { padding = "valid", dilation = 3 })[1], "float64", { 2 }, { 41, 52 })
    local ones = vg.ones({ 1, 1, 3, 3 }, "float32")
    check(vg.conv2d(ones[1], ones, { bias = { 1 }, padding = "same" })[{ 1, 1 }], "float32", { 3 }, { 5, 7, 5 })
  end)

  it("take empty batches and channels", function()
    check(vg.conv1d(vg.ones(0, 2, 4), vg.ones(3, 2, 2)), "float64", { 0, 3, 3 }, {})
    for filters = 1, 2 do
      assert.is_true(vg.conv1d(vg.ones(0, 2), vg.ones(filters, 0, 2)) == vg.zeros(filters, 1))
    end
    local slope = vg.grad(function(w) return vg.conv1d(vg.ones(0, 1, 4), w):sum() end)(vg.ones(1, 1, 1))
    check(slope, "float64", { 1, 1, 1 }, { 0 })
  end)

  it("have higher derivatives, and batch over either operand", function()
    local random = support.random(6)
    for _, how in ipairs { { padding = 1 }, { stride = 2, padding = 1 }, { stride = { 2, 1 }, dilation = 2 } } do
      local function f(x) return vg.conv2d(x, x[{ {}, {}, { 1, 2 }, { 1, 3 } }], how) end
      derivatives.check(f, sample(random, { 2, 2, 5, 6 }), { jit = true })
    end
    local xs, ws = sample(random, { 3, 2, 6 }), sample(random, { 3, 4, 2, 3 })
    derivatives.same(vg.vmap(vg.conv1d, { in_axes = { 1, false } })(xs, ws[1]), vg.conv1d(xs, ws[1]))
    derivatives.same(vg.vmap(vg.conv1d)(xs, ws)[3], vg.conv1d(xs[3], ws[3]))
  end)

  it("say what is wrong with their arguments", function()
    local x, w = vg.ones(1, 4, 5, 5), vg.ones(3, 4, 3, 3)
    raises(function() vg.conv2d(x[{ 1, 1 }], w) end, "height, width", "{5, 5}")
    raises(function() vg.conv2d(x, w[1]) end, "the weight must be", "{4, 3, 3}")
    raises(function() vg.conv2d(x, w, { groups = 2 }) end, "4 channel(s)", "needs 8")
    raises(function() vg.conv2d(x, vg.ones(3, 2, 1, 1), { groups = 2 }) end, "3 out channel(s)", "2 groups")
    raises(function() vg.conv2d(x, w, vg.ones(2)) end, "bias", "{3}")
    raises(function() vg.conv2d(x, w, { stride = 0 }) end, "stride", "not 0")
    raises(function() vg.conv2d(x, w, { stride = { 1, 1, 1 } }) end, "stride", "has 3")
    raises(function() vg.conv2d(x, w, { dilation = 3 }) end, "covers 7", "only 5")
    raises(function() vg.conv2d(x, w, { padding = "full" }) end, "same")
  end)
end)

tensors.on_each_device("pooling", function()
  it("takes the maximum or the mean of each window", function()
    local x = counting({ 1, 3, 4 }, "float32")
    check(vg.max_pool2d(x, 2), "float32", { 1, 1, 2 }, { 6, 8 })
    check(vg.avg_pool2d(x, { 3, 2 }), "float32", { 1, 1, 2 }, { 5.5, 7.5 })
    check(vg.max_pool1d(-counting { 1, 12 }, 10, 2, 1), "float64", { 1, 3 }, { -1, -2, -4 })
    check(vg.avg_pool1d(counting { 1, 12 }, 10, 2), "float64", { 1, 2 }, { 5.5, 7.5 })
  end)
end)

describe("pooling", function()
  it("pads, dilates and rounds as PyTorch does", function()
    local x = vg.array({ { -1, -5, -3, -4, -2 } }, "int8")
    check(vg.max_pool1d(x, 2, { padding = 1 }), "int8", { 1, 3 }, { -1, -3, -2 })
    check(vg.max_pool1d(x, 2, { padding = 1, ceil_mode = true }), "int8", { 1, 3 }, { -1, -3, -2 })
    check(vg.max_pool1d(x, 2, { stride = 1, dilation = 2 }), "int8", { 1, 3 }, { -1, -4, -2 })
    check(vg.avg_pool1d(x, 2, { ceil_mode = true }), "float64", { 1, 3 }, { -3, -3.5, -2 })
    check(vg.avg_pool1d(x, 2, { padding = 1 }), "float64", { 1, 3 }, { -0.5, -4, -3 })
    check(vg.avg_pool1d(x, 2, { padding = 1, count_include_pad = false }), "float64", { 1, 3 }, { -1, -4, -3 })
    check(vg.max_pool1d({ { vg.nan, 1, 1, vg.nan } }, 2), "float64", { 1, 2 }, { vg.nan, vg.nan })
    check(vg.max_pool1d({ { false, false, true } }, 2, 2, 1), "bool", { 1, 2 }, { false, true })
  end)

  it("agrees with a reduction for windows small and large, and has derivatives", function()
    for _, size in ipairs { 2, 9 } do
      local x = sample(support.random(size), { 1, 2, 2 * size, size })
      local blocks = x:reshape(1, 2, 2, size, 1, size)
      derivatives.same(vg.max_pool2d(x, size), blocks:max { axis = { 4, 6 } })
      derivatives.same(vg.vmap(function(v) return vg.avg_pool2d(v, size) end)(x), blocks:mean { axis = { 4, 6 } })
      derivatives.check(function(v) return vg.max_pool2d(v, size, 1, 1):square() + vg.avg_pool2d(v, size, 1, 1) end, x)
      derivatives.check(function(v) return vg.avg_pool2d(v, size, size, 1):square() end, x)
      local slopes = vg.grad(function(v) return vg.max_pool2d(v, size):sum() end)(vg.ones(1, size, size))
      assert.same({ 1, 1 }, { slopes[{ 1, 1, 1 }], slopes:sum():item() }) -- a tie goes to the first
    end
  end)

  it("says what is wrong with its arguments", function()
    raises(function() vg.max_pool2d(vg.ones(1, 2, 2), 3) end, "covers 3", "only 2")
    raises(function() vg.max_pool2d(vg.ones(1, 2, 2)) end, "kernel_size")
    raises(function() vg.avg_pool1d(vg.ones(1, 4), 2, 1, 2) end, "more than half")
    raises(function() vg.avg_pool1d(vg.ones(1, 0), 2, 1, 1) end, "empty")
    raises(function() vg.max_pool1d({ { 1i } }, 1) end, "complex128")
  end)
end)
