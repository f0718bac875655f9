-- scaled_dot_product_attention, against its definition in plain Lua, and its blocks against the whole table.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local attention, raises, same = vg.scaled_dot_product_attention, support.raises, derivatives.same

local function samples(...)
  local random, made = support.random(5), {}
  for i, shape in ipairs { ... } do made[i] = derivatives.sample(random, shape, -2, 2) end
  return unpack(made)
end

-- One head, as lists of rows. `bias(i, j)` is added to a score, or is false for a key that is hidden.
local function by_definition(q, k, v, scale, bias)
  q, k, v = q:tolist(), k:tolist(), v:tolist()
  local rows = {}
  for i, query in ipairs(q) do
    local weights, total = {}, 0
    for j, key in ipairs(k) do
      local score, added = 0, not bias and 0 or bias(i, j)
      for e = 1, #key do score = score + query[e] * key[e] end
      weights[j] = added and math.exp(score * scale + added) or 0
      total = total + weights[j]
    end
    rows[i] = {}
    for e = 1, #v[1] do
      rows[i][e] = 0
      for j = 1, total > 0 and #k or 0 do rows[i][e] = rows[i][e] + weights[j] / total * v[j][e] end
    end
  end
  return rows
end

tensors.on_each_device("attention", function(device)
  it("follows its definition, with each kind of mask", function()
    local q, k, v, added = samples({ 3, 4 }, { 5, 4 }, { 5, 2 }, { 3, 5 })
    local list = added:tolist()
    local function plain(bias, scale) return by_definition(q, k, v, scale or 0.5, bias) end
    same(attention(q, k, v), plain())
    same(attention(q, k, v, { scale = -3 }), plain(nil, -3))
    same(vg.jit(function(s) return attention(q, k, v, { scale = s }) end)(0.7), plain(nil, 0.7))
    same(attention(q, k, v, { is_causal = true }), plain(function(i, j) return j <= i and 0 end))
    same(attention(q, k, v, { attn_mask = added }), plain(function(i, j) return list[i][j] end))
    same(attention(q, k, v, { attn_mask = added[1]:gt(0) }), plain(function(_, j) return list[1][j] > 0 and 0 end))
    same(attention(q, k, v, { attn_mask = added, is_causal = true }),
      plain(function(i, j) return j <= i and list[i][j] end))
  end)

  it("broadcasts, maps, and shares heads of keys among adjacent heads of queries", function()
    local q, k, v, added = samples({ 2, 4, 3, 4 }, { 2, 5, 4 }, { 1, 2, 5, 2 }, { 4, 1, 5 })
    local got, list = attention(q, k, v, { enable_gqa = true, attn_mask = added }), added:tolist()
    for head = 1, 4 do
      local group = math.ceil(head / 2)
      local function bias(_, j) return list[head][1][j] end
      same(got[{ 2, head }], by_definition(q[{ 2, head }], k[group], v[{ 1, group }], 0.5, bias))
    end
    local function causal(each) return attention(each, k[1], v[{ 1, 1 }], { is_causal = true }) end
    same(vg.vmap(causal)(q), causal(q))
    same(attention(q[{ 1, 1 }], k, v)[{ 1, 2 }], by_definition(q[{ 1, 1 }], k[2], v[{ 1, 2 }], 0.5))
  end)

  it("gives zeros, and no gradient, for a query that sees no key", function()
    local q, k, v = samples({ 2, 4 }, { 3, 4 }, { 3, 2 })
    for _, mask in ipairs { vg.array { { true }, { false } }, vg.array { { 0 }, { -vg.inf } } } do
      local function loss(x) return attention(x[1], x[2], x[3], { attn_mask = mask }):sin():sum() end
      local got = vg.grad(loss) { q, k, v }
      local want = vg.grad(function(x) return attention(x[1][{ { 1 } }], x[2], x[3]):sin():sum() end) { q, k, v }
      same(attention(q, k, v, { attn_mask = mask })[2], { 0, 0 })
      vg.tree_map(same, got, want)
    end
    same(attention(q, k[{ { 1, 0 } }], v[{ { 1, 0 } }]), vg.zeros(2, 2))
  end)

  it("computes halves in float32, so that large scores do not overflow", function()
    local q, k, v = samples({ 3, 4 }, { 5, 4 }, { 5, 2 })
    for _, dtype in ipairs { "float16", "bfloat16" } do
      local a, b, c = (q * 300):astype(dtype), (k * 300):astype(dtype), v:astype(dtype)
      local got = attention(a, b, c, { attn_mask = vg.zeros(5) })
      assert.equal(dtype, got.dtype)
      same(got:float(), attention(a:float(), b:float(), c:float()):astype(dtype):float())
    end
  end)

  it("gives the whole table's result and gradients in blocks", function()
    local heads, length = 2, 1451 -- just too many scores, and a prime, so that the last block is short
    local x = vg.tree_map(vg.float, { samples({ heads, length, 2 }, { length, 2 }, { length, 1 }, { length }) })
    local function blocked(a) return attention(a[1], a[2], a[3], { attn_mask = a[4], is_causal = true }):sin():sum() end
    local function whole(a)
      local total = 0
      for head = 1, heads do total = total + blocked { a[1][head], a[2], a[3], a[4] } end
      return total
    end
    assert.matches("loop", tostring(vg.make_program(blocked, x)))
    assert.not_matches("loop", tostring(vg.make_program(whole, x)))
    local got = { vg.jit(vg.value_and_grad(blocked))(x) }
    assert.equal(device, got[2][1].device)
    vg.config { device = "cpu" }
    local function close(a, b) vg.testing.assert_allclose(a:to("cpu"), b, { rtol = 1e-3, atol = 1e-4 }) end
    vg.tree_map(close, got, { vg.jit(vg.value_and_grad(whole))(vg.tree_map(function(a) return a:to("cpu") end, x)) })
  end)
end)

describe("attention", function()
  it("has the derivatives that finite differences give, by its mask and scale too", function()
    derivatives.check(function(x)
      return attention(x, x[1]:flip(), x[2], { attn_mask = x[{ 1, {}, 1 }], scale = x:mean(), is_causal = true })
    end, (samples { 2, 3, 4 }))
  end)

  it("never holds a large table of scores, forwards or backwards #large", function()
    local peak = support.succeeds(support.run_lua([[
      local vg = require "vgpu"
      local x = vg.eval(vg.arange(4096 * 2):sin():float():reshape(4096, 2))
      for _, options in ipairs { { is_causal = true }, { attn_mask = x[{ {}, 1 }] } } do
        local function loss(q) return vg.scaled_dot_product_attention(q, q, q, options):sum() end
        vg.eval(loss(x), vg.grad(loss)(x))
      end
      io.write(vg.stats().peak_bytes)
    ]], { env = { VGPU_CC = "none" } }))
    assert.is_true(tonumber(peak) < 4096 * 4096 * 4 / 8, peak)
  end)

  it("drops weights after the softmax, and the same ones in the gradient of a large table", function()
    vg.random.seed(2)
    local units = vg.stack { vg.eye(20), vg.eye(20) }
    local weights = attention(vg.zeros(50, 1), vg.zeros(20, 1), units, { dropout_p = 0.75 })
    same(vg.unique(weights), { 0, 4 / 20 })
    assert.near(0.25, weights:gt(0):mean():item(), 0.04)
    assert.is_false(weights[1] == weights[2])
    -- The result is linear in v, so it is the gradient's product with v only if both dropped the same weights.
    local q, v = vg.zeros({ 2100, 1 }, "float32"), vg.randn(2100, 1, { dtype = "float32" })
    local total, slope = vg.value_and_grad(function(x) return attention(q, q, x, { dropout_p = 0.5 }):sum() end)(v)
    assert.near(total:item(), (slope * v):sum():item(), 1e-3)
  end)

  it("refuses operands that do not go together", function()
    local x = vg.ones(4, 3, 2)
    raises(function() attention(x[1][1], x, x) end, "two dimensions")
    raises(function() attention(x, x.mT, x) end, "{4, 3, 2}, {4, 2, 3} and {4, 3, 2}")
    raises(function() attention(x, x[{ { 1, 2 } }], x[{ { 1, 2 } }]) end, "enable_gqa")
    raises(function() attention(x, x[{ { 1, 3 } }], x[{ { 1, 3 } }], { enable_gqa = true }) end, "q has 4, k 3")
    raises(function() attention(x[1], x[1], x[1], { enable_gqa = true }) end, "axis of heads")
    raises(function() attention(x, x, x, { attn_mask = vg.ones(3, 2) }) end, "{3, 2}", "{4, 3, 3}")
    raises(function() attention(x, x, x, { attn_mask = vg.ones({ 3 }, "int32") }) end, "attn_mask", "int32")
    raises(function() attention(x, x, x, { scale = x }) end, "scale")
    raises(function() attention(x, x, x * 1i) end, "complex")
  end)
end)

-- float64 takes the formula, which the specs above hold to the definition.
describe("attention's routines", function()
  local function close(got, want) vg.testing.assert_allclose(got, want, { rtol = 2e-4, atol = 2e-5 }) end
  local function loss_with(options)
    return function(x) return attention(x[1], x[2], x[3], options):sin():sum() end
  end

  it("agree with the formula, for any sizes, layouts and masks", function()
    local random = support.random(11)
    local function operand(shape)
      if random.uniform() < 0.7 then return derivatives.sample(random, shape) end
      return derivatives.sample(random, { shape[3], shape[1], shape[2] }):transpose { 2, 3, 1 }
    end
    for case = 1, 20 do
      local queries, keys = random.pick { 8, 31, 33, 64, 70 }, random.pick { 1, 5, 32, 70, 140 }
      local width, items, groups = random.pick { 1, 3, 16, 20 }, random.pick { 1, 17, 50 }, random.pick { 1, 2, 4 }
      local x = { operand { 4, queries, width }, operand { groups, keys, width }, operand { groups, keys, items } }
      local mask = random.pick { false, { keys }, { 4, queries, 1 }, { queries, keys }, { 4, 1, 1 } }
      local options = { is_causal = random.uniform() < 0.5, scale = random.pick { 0.3, -2 }, enable_gqa = true,
        attn_mask = mask and derivatives.sample(random, mask):gt(-0.4) or nil }
      local narrow, f = vg.tree_map(vg.float, x), vg.value_and_grad(loss_with(options))
      close(attention(narrow[1], narrow[2], narrow[3], options), attention(x[1], x[2], x[3], options))
      vg.tree_map(function(got, want) close(got / 10, want / 10) end, select(2, f(narrow)), (select(2, f(x))))
      if case % 5 == 0 then assert.matches("attention_gradient", vg.explain(f, narrow)) end
    end
  end)

  it("leave forward mode and higher derivatives to the formula, in a function that is compiled already too", function()
    local x, loss = samples { 3, 9, 4 }, vg.jit(loss_with { is_causal = true })
    local ways = {
      loss,
      vg.grad(loss),
      function(at) return (select(2, vg.jvp(loss, { at }, { at }))) end,
      vg.grad(function(at) return vg.grad(loss)(at):square():sum() end),
      function(at) return vg.vmap(vg.grad(loss))(vg.stack { at, at * 2 }) end,
      vg.grad(function(at) return vg.vmap(vg.checkpoint(loss))(vg.stack { at, at * 2 }):sum() end),
      vg.grad(function(at) return loss_with { scale = at:mean() }(at) end),
      function(at)
        local y, pullback = vg.vjp(loss, at)
        return vg.grad(function(dy) return pullback(dy):square():sum() end)(y)
      end,
    }
    for _, way in ipairs(ways) do close(way(x:float()), way(x)) end
  end)

  it("pass on a NaN, unless its key is hidden, and take huge scores", function()
    local q, k, v = unpack(vg.tree_map(vg.float, { samples({ 9, 2 }, { 9, 2 }, { 9, 2 }) }))
    local spoiled = attention(q, k:at({ 6, 1 }):set(vg.nan), v, { is_causal = true })
    assert.same(vg.arange(1, 10):ge(6):tolist(), spoiled[{ {}, 1 }]:isnan():tolist())
    close(attention(q, k, v, { scale = 1e30 }), v[q:matmul(k.T):argmax(2)])
  end)

  it("give the same bits on any number of threads, and agree on every instruction set", function()
    for _, level in ipairs(support.simd_levels()) do
      support.succeeds(support.run_lua([[
        local vg = require "vgpu"
        local x = vg.arange(3 * 2 * 520 * 8):square():sin():reshape(3, 2, 520, 8)
        local slope = vg.grad(function(a)
          return vg.scaled_dot_product_attention(a[1], a[2], a[3], { is_causal = true }):square():sum()
        end)
        vg.config { threads = 1 }
        local alone = vg.eval(slope(x:float()))
        vg.config { threads = 3 }
        assert(slope(x:float()) == alone)
        vg.testing.assert_allclose(alone, slope(x), { rtol = 1e-4, atol = 1e-5 })
      ]], { env = { VGPU_SIMD = level, VGPU_CC = "none" } }))
    end
  end)
end)
