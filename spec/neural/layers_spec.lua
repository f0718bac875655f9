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
  end)
end)
