-- Derivatives through Refs, branches and loops: their values, and what they cost.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises, same, sample = derivatives.check, support.raises, derivatives.same, derivatives.sample

-- A function of x that runs `body` on a Ref that starts as x.
local function on_ref(body)
  return function(x)
    local r = vg.ref(x)
    body(r, x)
    return vg.freeze(r)
  end
end

local function nothing() end

local function halve_until_small(x, options)
  return vg.while_loop(function(v) return (v * v):sum():gt(0.1) end, function(v) return v:sin() * 0.6 end, x, options)
end

-- Functions of a vector of 6.
local CASES = {
  ["every access"] = on_ref(function(r, x)
    r[1] = r[2] * x[3]
    r:addupdate(r:swap(x[{ { 1, 2 } }]:exp(), { { 3, 4 } }):sin(), { { 4, 5 } })
    r[vg.array { 6, 1, 6 }] = r[vg.array { 2, 2, 5 }] * x[{ { 1, 3 } }]
    r[r:get():gt(0.4)] = x:prod()
  end),
  ["chains of views"] = on_ref(function(r)
    local view = r:reshape({ 2, 3 }):transpose({ 2, 1 }):at({ { 3, 1, -1 } })
    view[1] = view[2] * view[1]
  end),
  ["run_state, where a Ref gains its tangent on a later turn"] = function(x)
    return vg.run_state(function(s)
      vg.fori_loop(1, 4, function()
        s.c:addupdate(s.b:get():sin())
        s.b:set(s.a:get() * s.b:get())
        s.a:set(s.x:get():cos())
        s.n:addupdate(1)
      end)
    end) { x = x, a = vg.ones(6), b = vg.ones(6), c = vg.ones(6), n = vg.zeros(1, "int32") }.c
  end,
  ["both sides of a cond"] = function(x)
    local function branch(pred) return vg.cond(pred, function(v) return v:exp() * x[1] end, vg.ones_like, x) end
    return branch(x:sum():gt(0)) * 2 + branch(x:sum():le(0)) * x
  end,
  ["a switch in a loop"] = on_ref(function(r, x)
    vg.fori_loop(1, 6, function(i)
      vg.switch(i % 3 + 1, { function() r[i] = r[7 - i] * r[i] end, nothing, function() r:set(r:get():sin() * x) end })
    end)
  end),
  ["scan in both directions, on trees"] = function(x)
    local function step(carry, item)
      return { h = (carry.h * item[1] + x[1]):tanh(), n = carry.n + 1 }, carry.h * item[2] * carry.n
    end
    local last, ys = vg.scan(step, { h = 1, n = 0 }, { x, x:cos() })
    local _, zs = vg.scan(step, last, { ys, x }, { reverse = true })
    return zs
  end,
  ["carries that swap, pass through or are ignored"] = function(x)
    local out = vg.fori_loop(1, 3, function(_, c) return { c[2], c[1] * c[3], c[3], x } end, { x, x, x:cos(), x })
    return out[1] + out[2] * out[4]
  end,
  ["loops of no turns"] = function(x)
    local function inner(_, v) return vg.fori_loop(1, 0, function(_, w) return w:exp() end, v * v) end
    return vg.fori_loop(3, 1, inner, vg.fori_loop(1, 2, inner, x)) * vg.scan(vg.multiply, x[1], x[{ { 1, 0 } }])
  end,
  ["three nested loops"] = on_ref(function(r)
    vg.fori_loop(1, 2, function(i)
      r[i] = r[i]:cos()
      vg.fori_loop(1, 3, function(j)
        vg.fori_loop(1, 2, function(k) r[j + k] = (r[i + k] * r[j] + r[j + k]):sin() end)
        r[j] = r[j] * r[6]
      end)
      vg.fori_loop(5, 6, function(j) r[j] = r[j]:sin() + r[i] end)
    end)
  end),
  ["a while with max_steps"] = function(x) return halve_until_small(x, { max_steps = 9 }) end,
  ["a while in a loop in a while"] = function(x)
    local function inner(i, v) return halve_until_small(v * i + x, { max_steps = 9 }) end
    local function outer(c) return { c[1] + 1, vg.fori_loop(1, 2, inner, c[2]) } end
    return vg.while_loop(function(c) return vg.less(c[1], 2) end, outer, { 0, x }, { max_steps = 4 })[2]
  end,
  ["a while that tests a Ref"] = on_ref(function(r)
    vg.while_loop(function() return r[1]:abs():lt(3) end, function() r:set(r:get() * (r[2]:cos() + 2)) end, nil,
      { max_steps = 20 })
  end),
  ["a loop in a cond in a loop"] = on_ref(function(r)
    vg.fori_loop(1, 4, function(i)
      local function spread() vg.fori_loop(1, 2, function(j) r[i + j] = r[i] * r[j]:cos() end) end
      vg.cond(vg.equal(i % 2, 0), spread, nothing)
    end)
  end),
  ["a gradient inside a loop"] = function(x)
    local slope = vg.grad(function(v) return vg.fori_loop(1, 2, function(_, w) return w:sin() * x end, v):sum() end)
    return vg.fori_loop(1, 2, function(_, v) return v - slope(v) end, x)
  end,
  ["a discharged program"] = function(x)
    local p = vg.make_program(function(r) r[1] = r[2] * r[1] end, vg.ref(vg.zeros(6)))
    return vg.discharge(p)(x)
  end,
}

-- Statements on a Ref of 6, a tensor x, and i, which is a position. They nest up to `depth` further.
local function random_block(random, depth)
  local statements = {}
  for s = 1, random.integer(1, 3) do
    local a, b, turns = random.integer(0, 5), random.integer(0, 5), random.integer(1, 3)
    local kind = random.integer(1, depth > 0 and 12 or 7)
    local first, second = kind > 7 and random_block(random, depth - 1), kind == 8 and random_block(random, depth - 1)
    statements[s] = function(r, x, i)
      local p, q = (i + a) % 6 + 1, (i * 2 + b) % 6 + 1
      local function run(j) first(r, x, j) end
      local function step(j)
        run(j)
        return j + 1
      end
      local function fold(carry, item)
        first(r, x * carry, i)
        return (carry + item * r[p]):sin(), carry
      end
      ({
        function() r[p] = vg.sin(r[q] * x[p] + r[p]) end,
        function() r:addupdate(vg.cos(r[p]) * 0.5, q) end,
        function() r[q] = r:swap(x[q], p) end,
        function() r[{ { 2, 6 } }] = (r[{ { 1, 5 } }] + x[p]):tanh() end,
        function() r:addupdate((r[{ { 1, 3 } }] * x[q]):sin(), vg.array { a + 1, b + 1, a + 1 }) end,
        function() r:set(r:get():at(p):multiply(vg.cos(r[q]))) end,
        function() r[p] = 0.3 end,
        function() vg.cond(vg.greater(r[p], 0.1), function() run(i) end, function() second(r, x, q) end) end,
        function() vg.fori_loop(1, turns, run) end,
        function() vg.while_loop(function(j) return vg.less(j, p % 3) end, step, 0, { max_steps = 3 }) end,
        function() r[{ { 1, 2 } }] = select(2, vg.scan(fold, r[q], x[{ { 3, 4 } }], { reverse = a > 2 })) end,
        function() r:set(vg.run_state(function(inner) first(inner, r:get(), p) end)(x)) end,
      })[kind]()
    end
  end
  return function(...)
    for _, statement in ipairs(statements) do
      statement(...)
    end
  end
end

tensors.on_each_device("derivatives through control flow", function(device)
  for name, f in pairs(CASES) do
    it("match finite differences for " .. name, function()
      check(f, sample(support.random(5), { 6 }), { order = 3, jit = #name % 2 == 0 })
    end)
  end

  it("match finite differences for random programs", function()
    for seed = 1, device == "cpu" and 40 or 3 do
      local random = support.random(seed)
      local block = random_block(random, 3)
      local f = vg.jit(on_ref(function(r, x) block(r, x, 1) end))
      check(f, sample(random, { 6 }), { name = "seed " .. seed })
    end
  end)

  it("go forward through any loop, and back only where its turns are bounded", function()
    local x = sample(support.random(5), { 6 })
    local function traced_bound(v) return vg.fori_loop(1, v:argmax(), function(_, w) return w:sin() end, v) end
    for _, f in ipairs { halve_until_small, traced_bound } do
      check(f, x, { forward_only = true })
      raises(function() vg.jacrev(f)(x) end, "max_steps")
      same(vg.grad(function(v) return (v * f(vg.stop_gradient(v))):sum() end)(x), f(x))
    end
    raises(function() vg.eval(vg.jacrev(halve_until_small)(x, { max_steps = 1 })) end, "max_steps")
  end)

  it("carry through a captured Ref within a call, and leave plain values in it", function()
    for _, wrap in ipairs { function(f) return f end, vg.jit } do
      local r = vg.ref(vg.array(2))
      local function f(x)
        r:set(r:get() * x)
        return r:get() * x
      end
      local gradient = wrap(vg.grad(f))
      same(gradient(3), 12)
      same(gradient(3), 36)
      same(wrap(vg.jacfwd(f))(1), 36)
      same(wrap(vg.hessian(f))(2), 36)
      same(r:get(), 36)
    end
  end)

  it("write once to a Ref among the other arguments, however often they are pulled back", function()
    local r = vg.ref(vg.array(0))
    local function f(x, total)
      total:addupdate(x)
      return x * x
    end
    same(vg.grad(f)(3, r), 6)
    local _, pullback = vg.vjp(function(x) return f(x, r) end, 4)
    same(pullback(1) + pullback(2), 24)
    same(r:get(), 7)
  end)

  it("go forward through a Ref, whose tangent is a Ref", function()
    local r, dr = vg.ref(vg.array { 2, 3 }), vg.ref(vg.array { 1, 0 })
    local _, dy = vg.jvp(function(s)
      s[2] = s[1] * s[2]
      return s[2]
    end, { r }, { dr })
    same(dy, 3)
    same(r:get(), { 2, 6 })
    same(dr:get(), { 1, 3 })
  end)

  it("take no NaN from a branch that is not taken", function()
    same(vg.grad(function(x) return vg.cond(x:gt(0), vg.sqrt, vg.negative, x) end)(vg.array(-4)), -1)
  end)

  it("refuse a write through a bitcast view", function()
    local f = on_ref(function(r) r:bitcast("int64")[1] = 0 end)
    raises(function() vg.jacrev(f)(vg.ones(2)) end, "bitcast")
  end)
end)

describe("the gradient of a loop of n updates", function()
  local LOOPS = {
    plain = "vg.fori_loop(2, n, update)",
    ["with a cond"] = "vg.fori_loop(2, n, function(i) vg.cond(r[i]:gt(0.5), update, function() end, i) end)",
    nested = "vg.fori_loop(1, n / 10 - 1, function(i) vg.fori_loop(1, 10, function(j) update(i * 10 + j) end) end)",
    ["in a while"] = [[vg.while_loop(function(i) return vg.le(i, n) end, function(i) update(i) return i + 1 end, 2,
      { max_steps = n })]],
    ["by at()"] = "r:set(vg.fori_loop(2, n, function(i, v) return v:at(i):multiply(v[i - 1]):at(i):max(0.5) end, x))",
  }
  -- The peak is the whole process's, so each loop gets a process of its own.
  local SCRIPT = [[
    local vg = require "vgpu"
    local n = 50000
    local gradient = vg.jit(vg.grad(function(x)
      local r = vg.ref(x)
      local function update(i) r[i] = vg.sin(r[i - 1]) * r[i] + x[i] end
      %s
      return r:get():sum()
    end))
    vg.eval(gradient(vg.linspace(0, 1, n)))
    local stats = vg.stats()
    print(stats.dispatches, stats.bytes_copied / (8 * n), stats.peak_bytes / (8 * n))
  ]]

  for name, loop in pairs(LOOPS) do
    it("is a few dispatches, and copies and holds a few times n elements, " .. name, function()
      local output = support.succeeds(support.run_lua(SCRIPT:format(loop)))
      local dispatches, copied, peak = output:match("(%S+)%s+(%S+)%s+(%S+)")
      assert.is_true(tonumber(dispatches) <= 25 and tonumber(copied) <= 4 and tonumber(peak) <= 16, output)
    end)
  end

  tensors.on_each_device("that is not compiled as one", function()
    it("copies a few times n elements", function()
      local n = 200
      local gradient = vg.grad(function(x)
        local r = vg.ref(x)
        vg.fori_loop(2, n - 1, function(i) r[vg.ds(i, 2)] = r[vg.ds(i - 1, 2)]:sin() end)
        return r:get():sum()
      end)
      local delta = support.stats_delta(function() return vg.eval(gradient(vg.linspace(0, 1, n))) end)
      assert.is_true(delta.bytes_copied <= 8 * 8 * n, tostring(delta.bytes_copied))
    end)
  end)
end)

tensors.on_each_device("the gradient of a scan over stacked layers", function(device)
  local LAYERS, ROWS, WIDTH = 6, 16, 64
  local function layer(x, p) return x + vg.layer_norm(x, p.gain):matmul(p.weight.T):tanh() end
  local function by_scan(stacked, x) return vg.scan(layer, x, stacked):square():sum() end
  local function by_list(list, x)
    for _, p in ipairs(list) do x = layer(x, p) end
    return x:square():sum()
  end
  local function model()
    local random, list = support.random(4), {}
    local function small(...) return sample(random, { ... }, -0.2, 0.2) end
    local stacked = { gain = small(LAYERS, WIDTH), weight = small(LAYERS, WIDTH, WIDTH) }
    for i = 1, LAYERS do list[i] = { gain = stacked.gain[i], weight = stacked.weight[i] } end
    return stacked, list, small(ROWS, WIDTH)
  end

  it("is that of a list of them, and copies no more than the first carry", function()
    local stacked, list, x = model()
    local slope = vg.jit(vg.grad(by_scan))
    local delta, got = support.stats_delta(function() return vg.eval(slope(stacked, x)) end)
    assert.is_true(delta.bytes_copied <= x.nbytes, tostring(delta.bytes_copied))
    for i, want in ipairs(vg.grad(by_list)(list, x)) do
      vg.testing.assert_allclose(got.gain[i], want.gain, { atol = 1e-10 })
      vg.testing.assert_allclose(got.weight[i], want.weight, { atol = 1e-10 })
    end
  end)

  if device ~= "cpu" then return end
  it("keeps no copy of the weights, and no more than a list does", function()
    local stacked, list, x = model()
    local function kept(f, layers)
      local before = support.live_bytes()
      local y, pullback = vg.vjp(f, layers, x)
      vg.eval(y)
      return support.live_bytes() - before, pullback
    end
    local scanned, listed = kept(by_scan, stacked), kept(by_list, list)
    assert(scanned <= listed and scanned <= 3 * LAYERS * x.nbytes, scanned .. " against " .. listed)
  end)
end)
