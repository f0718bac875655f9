-- The layers, against their formulas in plain Lua. Their derivatives are checked in autodiff_spec.lua.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises, same = support.raises, derivatives.same

local function sample(seed, ...) return derivatives.sample(support.random(seed), { ... }, -2, 2) end

local function map(list, f)
  local results = {}
  for i, item in ipairs(list) do results[i] = f(item, i) end
  return results
end

local function total(list, f)
  local sum = 0
  for i, item in ipairs(list) do sum = sum + (f and f(item, i) or item) end
  return sum
end

local function standardised(list, eps, centres)
  local mean = centres and total(list) / #list or 0
  local variance = total(list, function(v) return (v - mean) ^ 2 end) / #list
  return map(list, function(v) return (v - mean) / math.sqrt(variance + eps) end)
end

--- -log_softmax of a list.
local function costs_of(list)
  local log_sum = math.log(total(list, math.exp))
  return map(list, function(v) return log_sum - v end)
end

tensors.on_each_device("a layer", function()
  it("normalises each row: layer_norm and rms_norm", function()
    local x, w, b = sample(1, 3, 5), sample(2, 5), sample(3, 5)
    local function want(eps, centres)
      return vg.array(map(x:tolist(), function(row) return standardised(row, eps, centres) end))
    end
    same(vg.layer_norm(x), want(1e-5, true))
    same(vg.layer_norm(x, w, b, { eps = 0.5 }), want(0.5, true) * w + b)
    same(vg.jit(vg.layer_norm)(x, nil, b, 0.5), want(0.5, true) + b)
    same(vg.vmap(function(row) return vg.rms_norm(row, w, { eps = 0.5 }) end)(x), want(0.5) * w)
    same(vg.rms_norm(x * 2 ^ -26), want(1))
  end)

  it("scores classes: cross_entropy", function()
    local x, classes, w = sample(1, 4, 3), { 3, 0, 1, 2 }, { 0.5, 2, 3 }
    local costs = map(x:tolist(), costs_of)
    local want = map(costs, function(row, i)
      local even = total(row, function(cost, c) return cost * w[c] end) / 3
      return classes[i] == 0 and 0 or 0.75 * row[classes[i]] * w[classes[i]] + 0.25 * even
    end)
    for reduction, value in pairs { none = want, sum = total(want), mean = total(want) / 5.5 } do
      local options = { weight = w, ignore_index = 0, label_smoothing = 0.25, reduction = reduction }
      same(vg.jit(function(c) return vg.cross_entropy(x, c, options) end)(vg.array(classes, "uint8")), value)
    end
    same(vg.cross_entropy(x, { 3, -100, -100, 2 }), (costs[1][3] + costs[4][2]) / 2)
    same(vg.vmap(vg.cross_entropy)(x, vg.full(4, 2)), map(costs, function(row) return row[2] end))
    local of_pixels = vg.cross_entropy(x.T:reshape(1, 3, 2, 2), vg.ones(1, 2, 2), { reduction = "none" })
    same(of_pixels, vg.array(costs).T[1]:reshape(1, 2, 2))
  end)

  it("scores probabilities: cross_entropy", function()
    local x, p, w = sample(1, 4, 3), sample(2, 4, 3):softmax(), vg.array { 0.5, 2, 3 }
    local costs = vg.array(map(x:tolist(), costs_of))
    same(vg.cross_entropy(x, p), (costs * p):sum() / 4)
    same(vg.cross_entropy(x, p, w, { label_smoothing = 0.3 }), (costs * w * (0.7 * p + 0.1)):sum() / 4)
  end)

  it("normalises each channel, and keeps running statistics: batch_norm", function()
    local x, w, b = sample(1, 2, 3, 2), sample(2, 3, 1), sample(3, 3, 1)
    local channels = x:swapaxes(1, 2):reshape(3, 4)
    local want = vg.array(map(channels:tolist(), function(row) return standardised(row, 1e-5, true) end))
    local mean, variance = vg.ref(vg.zeros(3)), vg.ref(vg.ones(3))
    local train = vg.jit(function(batch, momentum)
      return vg.batch_norm(batch, mean, variance, w:ravel(), b:ravel(), { training = true, momentum = momentum })
    end)
    same(train(x, 0.25), want:reshape(3, 2, 2):swapaxes(1, 2) * w + b)
    vg.grad(function(batch) return train(batch, 0.5):sum() end)(x)
    local m, v = 0.625 * channels:mean(2), 0.375 + 0.625 * channels:var(2, { ddof = 1 })
    same(mean:get(), m)
    same(variance:get(), v)
    same(vg.batch_norm(x, mean, v, { eps = 0.5 }), (x - m:reshape(3, 1)) / (v:reshape(3, 1) + 0.5):sqrt())
  end)

  it("zeroes a share of the elements, and of their gradients: dropout", function()
    local x, key = vg.full(4000, 3), vg.random.key(1)
    local y = vg.dropout(x, 0.25, { key = key })
    assert.is_true(vg.all(vg.logical_or(y:eq(0), y:eq(4))))
    assert.near(0.25, y:eq(0):mean():item(), 0.03)
    local slope = vg.jit(vg.grad(function(v, p) return vg.dropout(v, p, { key = key }):sum() end))
    same(slope(x, 0.25), y / 3)
    same(slope(x, 1), x * 0)
    same(vg.dropout(x, { training = false }), x)
  end)

  it("spreads each input over a window: conv_transpose2d", function()
    local x, w, b = sample(1, 2, 4, 2, 3), sample(2, 4, 3, 3, 2), sample(3, 6)
    local xs, ws, bs, shape = x:tolist(), w:tolist(), b:tolist(), { 2, 6, 4, 7 }
    local want = tensors.tabulate(shape, function(at)
      local group = math.floor((at[2] - 1) / 3)
      return bs[at[2]] + total(tensors.tabulate({ 2, 2, 3, 3, 2 }, function(from)
        local c, i, j, u, v = 2 * group + from[1], unpack(from, 2)
        local lands = at[3] == 2 * (i - 1) + u - 1 and at[4] == j + 3 * (v - 1)
        return lands and xs[at[1]][c][i][j] * ws[c][at[2] - 3 * group][u][v] or 0
      end))
    end)
    local options = { stride = { 2, 1 }, padding = { 1, 0 }, output_padding = 1, groups = 2, dilation = { 1, 3 } }
    local function f(images) return vg.conv_transpose2d(images, w, b, options) end
    same(f(x), vg.array(want):reshape(shape))
    same(vg.vmap(f)(x), vg.array(want):reshape(shape))
    derivatives.check(function(v) return vg.conv_transpose2d(v, v, { stride = 2 }) end, sample(4, 2, 2, 2, 2))
  end)

  it("resizes: interpolate", function()
    local x = vg.array { { { 1, 2, 4, 8 } } }
    local function row(y) return y:ravel() end
    same(row(vg.interpolate(x, 6)), { 1, 1, 2, 4, 4, 8 })
    same(row(vg.interpolate(x, 3, { mode = "nearest-exact" })), { 1, 4, 8 })
    same(row(vg.interpolate(x, 3, { mode = "area" })), { 1.5, 3, 6 })
    same(row(vg.interpolate(x, { scale_factor = 2, mode = "linear" })), { 1, 1.25, 1.75, 2.5, 3.5, 5, 7, 8 })
    same(row(vg.interpolate(x, 7, { mode = "linear", align_corners = true })), { 1, 1.5, 2, 3, 4, 6, 8 })
    local function image(options) return vg.vmap(function(v) return vg.interpolate(v, { 1, 2 }, options) end) end
    local images = x:reshape(1, 1, 1, 1, 4)
    same(row(image { mode = "bicubic" }(images)), { (19 * 3 - 3 * 5) / 32, (19 * 12 - 3 * 10) / 32 })
    same(row(image { mode = "bilinear", antialias = true }(images)), { (3 + 6 + 4) / 7, (2 + 12 + 24) / 7 })
  end)
end)

describe("a layer", function()
  it("gives the dtype of x, whatever those of its weights and settings", function()
    for _, dtype in ipairs { "bfloat16", "float32" } do
      local x, w = sample(1, 2, 3):astype(dtype), sample(2, 3)
      assert.equal(dtype, vg.jit(vg.layer_norm)(x, w, w, vg.array(0.1)).dtype)
      assert.equal(dtype, vg.rms_norm(x, { 1, 2, 3 }).dtype)
      assert.equal(dtype, vg.cross_entropy(x, x:double(), w).dtype)
    end
  end)

  it("keeps its digits beside large, and infinite, values", function()
    tensors.check(vg.layer_norm(vg.array({ 1e6, 1e6 + 2 }, "float32"), { eps = 0 }), "float32", { 2 }, { -1, 1 })
    local x = vg.array { { 1e9, 1e9, -vg.inf } }
    local loss, slope = vg.jit(vg.value_and_grad(function(logits, smoothing)
      return vg.cross_entropy(logits, { 1 }, { label_smoothing = smoothing })
    end))(x, 0)
    same(loss, math.log(2))
    same(slope, { { -0.5, 0.5, 0 } })
  end)

  it("drops by the global stream: afresh in each lane and call, and the same with and without jit", function()
    local function twice(x, p) return vg.dropout(x, p) + vg.vmap(vg.dropout)(x) end
    local x, draws = vg.ones(2, 64), {}
    for i, f in ipairs { twice, vg.jit(twice) } do
      vg.random.seed(1)
      draws[i] = vg.concatenate { f(x, 0), f(x, 0) }
    end
    assert.is_true(draws[1] == draws[2] and #vg.unique(draws[1], { axis = 1 }) == 4)
  end)

  it("promotes as conv2d does, without conjugating: conv_transpose2d", function()
    local y = vg.conv_transpose2d(vg.full({ 1, 1, 1 }, 1i), vg.full({ 1, 1, 1, 1 }, vg.complex(2, 1)))
    same(y:ravel(), vg.complex({ -1 }, { 2 }))
  end)

  it("resizes each axis in turn, by the factor as given unless it is recomputed", function()
    local ramp = tensors.counting { 1, 1, 2, 2, 2 }
    local want = 1 + vg.tensordot(vg.array { 4, 2, 1 }, vg.indices { 3, 3, 3 } - 1, 1) / 2
    same(vg.interpolate(ramp, 3, { mode = "trilinear", align_corners = true })[{ 1, 1 }], want)
    local x = vg.array({ { { 1, 2, 3, 4, 5 } } }, "uint8")
    tensors.check(vg.interpolate(x, { scale_factor = 0.75 }), "uint8", { 1, 1, 3 }, { 1, 2, 3 })
    same(vg.interpolate(x, { scale_factor = 0.75, recompute_scale_factor = true })[{ 1, 1 }], { 1, 2, 4 })
    local wide = vg.interpolate({ { { 1, vg.nan, 3 } } }, 5, { mode = "linear", align_corners = true })
    tensors.check(wide, "float64", { 1, 1, 5 }, { 1, vg.nan, vg.nan, vg.nan, 3 })
  end)

  it("keeps running statistics for each lane of a vmap, and leaves them as they were after a mistake", function()
    local x, mean, variance = sample(1, 2, 4, 3), vg.ref(vg.zeros(2, 3)), vg.ref(vg.ones({ 2, 3 }, "bfloat16"))
    local function train(batch, m, v, w) return vg.batch_norm(batch, m, v, w, nil, true) end
    vg.vmap(train)(x, mean, variance)
    raises(function() train(x[1], mean:at(1), variance:at(1), { 1 }) end, "weight")
    raises(function() train(x[1], mean:at(1), vg.ones(3)) end, "Ref for running_var")
    same(mean:get(), 0.1 * x:mean(2))
    assert.is_true(variance:get() == (0.9 + 0.1 * x:var(2, { ddof = 1 })):astype("bfloat16"))
  end)

  it("refuses what does not fit", function()
    local x = vg.ones(2, 3)
    raises(function() vg.layer_norm(x, vg.ones(2, 3)) end, "layer_norm", "weight", "{3}", "{2, 3}")
    raises(function() vg.layer_norm(x, { eps = -1 }) end, "eps", "at least 0")
    raises(function() vg.eval(vg.jit(vg.rms_norm)(x, nil, -1)) end, "eps", "at least 0")
    raises(function() vg.rms_norm(vg.array(1)) end, "one dimension")
    for _, class in ipairs { 0, 4, -1, 1.5 } do
      raises(function() vg.eval(vg.cross_entropy(x, { 1, class })) end, "cross_entropy")
      raises(function() vg.eval(vg.jit(vg.grad(vg.cross_entropy))(x, vg.array { 1, class })) end, tostring(class))
    end
    raises(function() vg.cross_entropy(vg.ones(2, 5, 3), vg.ones(2, 5)) end, "axis 2", "{2, 3}", "moveaxis")
    raises(function() vg.cross_entropy(x, x:astype("int32")) end, "float probabilities")
    raises(function() vg.cross_entropy(x, x, { ignore_index = 1 }) end, "ignore_index")
    raises(function() vg.cross_entropy(x, x, { label_smoothing = 2 }) end, "from 0 to 1")
    raises(function() vg.batch_norm(x) end, "running_mean", "training")
    raises(function() vg.batch_norm(x[{ { 1 } }], { training = true }) end, "two values")
    raises(function() vg.dropout(x, 1.5) end, "from 0 to 1")
    local images = vg.ones(1, 2, 3, 3)
    raises(function() vg.conv_transpose2d(images, vg.ones(1, 2, 3, 3)) end, "{2, out channels")
    raises(function() vg.conv_transpose2d(images, vg.ones(2, 1, 1, 1), { output_padding = 1 }) end, "output_padding")
    raises(function() vg.conv_transpose2d(images, vg.ones(2, 1, 1, 1), { padding = 2 }) end, "leaves nothing")
    raises(function() vg.interpolate(images, 2, 2) end, "either size or scale_factor")
    raises(function() vg.interpolate(images, { scale_factor = 0.1 }) end, "scale_factor", "not 0")
    raises(function() vg.interpolate(images, { 1, 2 ^ 26 + 1 }) end, "at most 2^26")
    raises(function() vg.interpolate(images, 2, { mode = "linear" }) end, "{batch, channels, length}")
    raises(function() vg.interpolate(images, 2, { align_corners = true }) end, "align_corners")
  end)
end)
