-- vmap against a plain loop over the rows.

local ffi = require "ffi"
local engine = require "vgpu.engine"
local lanes = require "spec.support.lanes"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local agree, loop, raises, counting = lanes.agree, lanes.loop, support.raises, tensors.counting
local random = support.random(5)

local function sample(...)
  local shape = { ... }
  return vg.array(random.list(tensors.size(shape), function()
    return random.uniform(-2, 2)
  end)):reshape(shape)
end

local function positions(list)
  return vg.array(list, "int32")
end
local function identity(...)
  return ...
end

local function check(f, axes, ...)
  local want, mapped = { loop(f, axes, ...) }, vg.vmap(f, { in_axes = axes })
  agree({ mapped(...) }, want)
  agree({ vg.jit(mapped)(...) }, want)
end

-- Maps each non-empty subset of the arguments, and shares the first row of the others.
local function check_subsets(f, ...)
  for subset = 1, 2 ^ select("#", ...) - 1 do
    local axes, args = {}, { ... }
    for i, arg in ipairs(args) do
      axes[i] = bit.band(subset, 2 ^ (i - 1)) ~= 0 and 1
      args[i] = axes[i] and arg or arg[{ { 1 } }]:squeeze(1)
    end
    agree({ vg.vmap(f, axes)(unpack(args)) }, { loop(f, axes, unpack(args)) })
  end
end

describe("vmap of the op table", function()
  for op = 0, math.huge do
    local info = engine.C.vg_describe_op(op)
    if info == nil then break end
    local name = ffi.string(info.name)
    it("batches " .. name, function()
      local operands = { sample(3, 2, 4) * 2, sample(3, 4), sample(3) }
      if not pcall(vg[name], unpack({ sample(1), sample(1), sample(1) }, 1, info.arity)) then
        operands = { counting({ 3, 2, 4 }, "int32"), counting({ 3, 4 }, "int32") }
      end
      check_subsets(function(...)
        return vg[name](...)
      end, unpack(operands, 1, info.arity))
    end)
  end
end)

-- name = { function, the shape of each float operand, or a list of rows of positions }
local PRIMITIVES = {
  cast = {
    function(x)
      return x:astype("int32"), x:astype("float32"), x:gt(0)
    end,
    { 2, 3 },
  },
  bitcast = {
    function(x)
      return x:view("int64"), x:view("int32"), x:view("int32"):view("float64")
    end,
    { 2, 3 },
  },
  views = {
    function(x)
      return x.T:reshape(-1), x[{ { -1, 1, -1 }, { 2, 3 } }], x:broadcast_to { 2, 2, 3 }
    end,
    { 2, 3 },
  },
  reduce = {
    function(x)
      return x:sum(), x:prod(1), x:max(2), x:argmin(2), x:argmax(), x:gt(0):any(1)
    end,
    { 2, 3 },
  },
  cumulate = {
    function(x)
      return x:cumsum(1), x:cumprod(2)
    end,
    { 2, 3 },
  },
  iota = {
    function(x)
      return x + vg.arange(3), vg.eye(2), vg.stop_gradient(x)
    end,
    { 3 },
  },
  concatenate = {
    function(a, b)
      return vg.concatenate({ a, b }, 2), vg.pad(a, 1)
    end,
    { 2, 3 },
    { 2, 1 },
  },
  ["matrix products"] = {
    function(a, b)
      return a:matmul(b)
    end,
    { 2, 3 },
    { 3, 4 },
  },
  ["vector products"] = {
    function(a, b)
      return a:matmul(b), b:matmul(a.T), b:matmul(b)
    end,
    { 2, 3 },
    { 3 },
  },
  ["stacked products"] = {
    function(a, b)
      return a:matmul(b)
    end,
    { 2, 2, 3 },
    { 2, 3, 2 },
  },
  ["one position"] = {
    function(x, i)
      return x[i], x[{ {}, i }], x.T[i]
    end,
    { 3, 4 },
    { rows = { 3, 1, -2 } },
  },
  windows = {
    function(x, i)
      return x[vg.ds(i, 2)], x[vg.ds(i + 2, 2, -2)]
    end,
    { 5, 2 },
    { rows = { 3, 1, 2 } },
  },
  gather = {
    function(x, i, j)
      return x[{ i, j }], x[{ {}, i }]
    end,
    { 3, 3 },
    { rows = { { 1, 3 }, { 2, 2 }, { -1, 1 } } },
    { rows = { 2, 3, 1 } },
  },
  scatter = {
    function(x, i, v)
      local at = x:at(i)
      return at:set(v), at:add(v), at:multiply(v), at:min(v), at:max(v)
    end,
    { 4 },
    { rows = { { 1, 3, 1 }, { 2, 2, 2 }, { -1, 1, 3 } } },
    { 3 },
  },
  ["updates of a part"] = {
    function(x, i, v)
      return x:at(i):set(v), x:at({ vg.ds(i, 2), {} }):add(v), x:at(x:gt(0)):set(v[1])
    end,
    { 3, 2 },
    { rows = { 2, 1, 2 } },
    { 2 },
  },
  ["Refs of its own"] = {
    function(x, i)
      local r = vg.ref(x)
      r:addupdate(r:swap(7, i), 1)
      return vg.freeze(r)
    end,
    { 3 },
    { rows = { 2, 1, 3 } },
  },
  composites = {
    function(x)
      return x:softmax(), x:var(), x:logsumexp(), vg.one_hot(x:argmax(), 3)
    end,
    { 3 },
  },
}

tensors.on_each_device("vmap of the other primitives", function()
  for name, case in pairs(PRIMITIVES) do
    it("batches " .. name, function()
      local operands = {}
      for i = 2, #case do
        operands[i - 1] = case[i].rows and positions(case[i].rows) or sample(3, unpack(case[i]))
      end
      check_subsets(case[1], unpack(operands))
    end)
  end

  it("maps over one item and over none", function()
    for _, case in pairs(PRIMITIVES) do
      local one, none, axes = {}, {}, {}
      for i = 2, #case do
        one[i - 1] = case[i].rows and positions { case[i].rows[1] } or sample(1, unpack(case[i]))
        none[i - 1], axes[i - 1] = one[i - 1][{ { 1, 0 } }], 1
      end
      local want = { loop(case[1], axes, unpack(one)) }
      agree({ vg.vmap(case[1])(unpack(one)) }, want)
      for i, result in ipairs(want) do
        want[i] = result[{ { 1, 0 } }]
      end
      agree({ vg.vmap(case[1])(unpack(none)) }, want)
    end
  end)
end)

tensors.on_each_device("vmap's axes", function(device)
  it("may be any, counted from either end", function()
    local x, y = sample(2, 3, 4), sample(3, 2)
    local function f(a, b)
      return a * b[2], b:sum()
    end
    check(f, { 2, 1 }, x, y)
    check(f, { -3, -1 }, x, y)
    agree({ vg.vmap(identity, { in_axes = -1, out_axes = 2 })(x) }, { x:transpose { 1, 3, 2 } })
    agree({ vg.vmap(identity, { out_axes = { -1, 1 } })(y, y) }, { y.T, y })
  end)

  it("cover trees, or follow them", function()
    local x, w = sample(3, 2), sample(2)
    local function f(p, q)
      return { sum = p.x + p.w + q[1], parts = { q[2], p.w } }
    end
    local got = vg.vmap(f, { in_axes = { { x = 1, w = false }, 2 }, out_axes = { sum = 2, parts = { 1, false } } })(
      { x = x, w = w },
      { x.T, x.T }
    )
    agree({ got.sum, got.parts[1], got.parts[2] }, { (x + w + x).T, x, w })
  end)

  it("repeat a result that the lanes share, unless its axis is false", function()
    local w = sample(2)
    local got = { vg.vmap(function()
      return w, 5, true, "text"
    end)(sample(3)) }
    assert.equal("text", table.remove(got))
    agree(got, { w:broadcast_to { 3, 2 }, vg.full({ 3 }, 5), vg.full({ 3 }, true) })
    assert.equal(device, got[2].device)
    agree({ select(
      2,
      vg.vmap(function(x)
        return x, w * 2
      end, { out_axes = { 1, false } })(w)
    ) }, { w * 2 })
  end)

  it("give numbers the default float", function()
    vg.config { dtype = "float32" }
    local function count(n)
      return vg.fori_loop(1, n, function(i, sum)
        return sum + i
      end, 0), 2
    end
    agree({ vg.vmap(count)(positions { 3, 0 }) }, { vg.array { 6, 0 }, vg.array { 2, 2 } })
  end)

  it("leave shared arguments as they are", function()
    local x, mask = sample(3, 2, 2), vg.array { false, true }
    local function f(row, axis, chosen, name, nothing)
      return row[name](row, axis)[chosen], nothing
    end
    agree({ (vg.vmap(f, { 1, false, false, false, false })(x, 2, mask, "sum", nil)) }, { x:sum(3)[{ {}, { 2 } }] })
  end)

  it("nest", function()
    local x, y = sample(3, 2), sample(4, 2)
    local function distance(a, b)
      return (a - b):square():sum()
    end
    local got = vg.vmap(vg.vmap(distance, { false, 1 }), { 1, false })(x, y)
    agree({ got }, { (x[{ {}, vg.newaxis }] - y):square():sum(3) })
    agree(
      { vg.vmap(function(a)
        return vg.vmap(function(b)
          return distance(a, b)
        end)(y)
      end)(x) },
      { got }
    )
  end)
end)

tensors.on_each_device("vmap of Refs", function()
  it("writes each lane's part, along any axis and through views", function()
    local function f(r, i)
      r:addupdate(r:swap(0, i) * 10, 1)
    end
    for _, call in ipairs { identity, vg.jit } do
      local r = vg.ref(counting { 2, 3 })
      call(vg.vmap(f, { -1, 1 }))(r, positions { 2, 1, 2 })
      assert.same({ { 41, 20, 63 }, { 0, 5, 0 } }, r:get():tolist())
      call(vg.vmap(function(row)
        row:set(row:get():flip())
      end))(r:at { {}, { 2, 3 } })
      assert.same({ { 41, 63, 20 }, { 0, 0, 5 } }, r:get():tolist())
      call(vg.vmap(vg.vmap(function(cell, x)
        cell:set(x)
      end)))(r:transpose { 2, 1 }, counting { 3, 2 })
      assert.same({ { 1, 3, 5 }, { 2, 4, 6 } }, r:get():tolist())
    end
  end)

  it("reads a shared one", function()
    local r = vg.ref(counting { 3, 2 })
    check(function(i)
      return r[i], r:get(), r:at({ {}, 2 }):get(i), r:bitcast("int32")[i]
    end, { 1 }, positions { 3, 1 })
  end)

  it("sums the lanes' additions to a shared one", function()
    local r, seen = vg.ref(vg.zeros(3)), vg.ref(vg.zeros({ 3 }, "bool"))
    local function add(total, i, x)
      total:addupdate(x, i)
      total:addupdate(x * 10, 2)
      total:addupdate(100)
      seen:addupdate(true, i)
    end
    vg.vmap(add, { false, 1, 1 })(r, positions { 3, 1, 3 }, vg.array { 1, 2, 4 })
    assert.same({ { 302, 370, 305 }, { true, false, true } }, { r:get():tolist(), seen:get():tolist() })
    vg.vmap(vg.vmap(function(x)
      r:addupdate(x, 1)
    end))(counting { 2, 2 })
    vg.vmap(function(x)
      r:addupdate(x)
    end)(vg.zeros(0))
    assert.same({ 312, 370, 305 }, r:get():tolist())
  end)

  it("refuses to set a shared one, and leaves it as it was", function()
    local r, x = vg.ref(vg.ones(3)), sample(3)
    raises(function()
      vg.vmap(function(v)
        r:set(v)
      end)(x)
    end, "vmap", "Ref", "not batched", "addupdate")
    raises(function()
      vg.vmap(function(i)
        r:swap(0, i)
      end)(positions { 1, 2 })
    end, "not batched")
    raises(function()
      vg.vmap(function(v)
        vg.cond(v:gt(0), function()
          r[1] = 2
        end, function() end)
      end)(x)
    end, "not batched")
    assert.same({ 1, 1, 1 }, r:get():tolist())
  end)

  it("refuses one that is given twice, or returned", function()
    local r = vg.ref(vg.ones(3))
    raises(function()
      vg.vmap(function(a, b)
        a:set(b:get())
      end)(r, r)
    end, "Ref")
    raises(function()
      vg.vmap(function(a)
        a:set(r[1])
      end)(r)
    end, "Ref")
    raises(function()
      vg.vmap(identity)(r)
    end, "cannot return a Ref")
  end)
end)

local function in_range(x, i)
  return vg.cond(vg.logical_and(i:ge(1), i:le(#x)), function()
    return x[i]
  end, function()
    return -1
  end)
end

local function halvings(x, max_steps)
  local function halve(carry)
    return { x = carry.x / 2, count = carry.count + 1 }
  end
  local last = vg.while_loop(function(carry)
    return carry.x:gt(1)
  end, halve, { x = x, count = 0 }, max_steps)
  return last.x, last.count
end

tensors.on_each_device("vmap of control flow", function()
  it("lets each lane take its own branch", function()
    local branches = {
      function(x)
        return x * 2, 1
      end,
      function(x)
        return x:flip(), x[1]
      end,
      function(x)
        return -x, 3
      end,
    }
    check_subsets(function(i, x)
      return vg.switch(i, branches, x)
    end, positions { 2, 3, 1, 2 }, sample(4, 2))
    check_subsets(function(p, x)
      return vg.cond(p:gt(0), branches[1], branches[2], x)
    end, sample(4), sample(4, 2))
  end)

  it("lets each lane take its own number of turns", function()
    check(halvings, { 1 }, vg.array { 0.5, 100, 3, 1 })
    local function sum(first, last, x)
      return vg.fori_loop(first, last, function(i, s)
        return s + x[i]
      end, 0)
    end
    check_subsets(sum, positions { 1, 4, 9, 2 }, positions { 3, 4, 2, 4 }, sample(4, 4))
    assert.same({ 0 }, vg.vmap(halvings)(vg.zeros(0)).shape)
    assert.same({ 0 }, vg.vmap(sum)(positions {}, positions {}, vg.zeros(0, 4)).shape)
  end)

  it("finds the carries that come to differ only on a later turn", function()
    check_subsets(function(first, xs)
      local last, ys = vg.scan(function(c, x)
        return { c[2], c[3], c[1] + x }, c[1]
      end, { first, 0, 1 }, xs)
      return ys, unpack(last)
    end, sample(3), sample(3, 5))
  end)

  it("checks no range in a lane that is idle", function()
    local x = counting { 3 }
    check_subsets(in_range, counting { 4, 3 }, positions { 2 ^ 30, 2, -2 ^ 30, 0 })
    local function never(v)
      return vg.cond(v:gt(9), function(i)
        return x[i]
      end, function()
        return v
      end, 7)
    end
    check(never, { 1 }, x)
    local pick = vg.custom_jvp(function(i)
      return x[i]
    end, error)
    check(function(v)
      return vg.cond(v:gt(9), pick, function()
        return v
      end, 7)
    end, { 1 }, x)
    check(function(v)
      return vg.cond(v:lt(5), function()
        return (halvings(v, 2))
      end, identity, v)
    end, { 1 }, x ^ 4)
  end)

  it("does not wait for a loop in a branch that no lane takes", function()
    local function endless(v)
      return vg.while_loop(function()
        return true
      end, identity, v)
    end
    check(function(v)
      return vg.cond(v:gt(9), endless, identity, v)
    end, { 1 }, sample(3))
  end)

  it("checks the lanes that are not idle", function()
    local x = counting { 3 }
    raises(function()
      vg.vmap(function(i)
        return x[i]
      end)(positions { 1, 4 }):tolist()
    end, "position 4", "size 3")
    raises(function()
      vg.vmap(function(i)
        return in_range(x, i)
      end)(vg.array { 9, 1.5 }):tolist()
    end, "1.5")
    raises(function()
      vg.vmap(function(i)
        return vg.switch(i, { vg.exp }, i)
      end)(x):tolist()
    end, "out of range")
    raises(function()
      vg.vmap(halvings, { 1, false })(vg.array { 2, 100 }, 3):tolist()
    end, "max_steps")
  end)

  it("changes Refs only in lanes that are not idle", function()
    local total, rows = vg.ref(vg.zeros(3)), vg.ref(vg.zeros(3, 3))
    vg.vmap(function(n, row)
      vg.fori_loop(1, n, function(i)
        total:addupdate(1, i)
        vg.cond(n:eq(i), function()
          row[i] = 9
        end, function()
          row:addupdate(i, i)
        end)
      end)
    end)(positions { 3, 0, 2 }, rows)
    assert.same({ 2, 2, 1 }, total:get():tolist())
    assert.same({ { 1, 2, 9 }, { 0, 0, 0 }, { 1, 9, 0 } }, rows:get():tolist())
  end)

  it("launches as many kernels for many lanes as for few", function()
    local w, total = sample(3, 3), vg.ref(vg.zeros(3))
    local function f(x, i)
      total:addupdate(x[i], i)
      return in_range(w:matmul(x):cumsum(), i),
        vg.grad(function(v)
          return (halvings(v, 4))
        end)(x[1]:clip(5, 7))
    end
    local function launches(size)
      local x, i = vg.eval(sample(size, 3), vg.ones({ size }, "int32"))
      return support.stats_delta(function()
        vg.eval(vg.vmap(f)(x, i))
      end).dispatches
    end
    launches(4)
    assert.equal(launches(4), launches(500))
  end)
end)

tensors.on_each_device("vmap with derivatives", function()
  local function summed(f)
    return function(...)
      return f(...):sum()
    end
  end

  -- Both orders of the transforms must give what a loop over gradients does. w is shared.
  local function check_gradients(f, x, w)
    local each = vg.grad(f, { argnums = { 1, 2 } })
    local function gradients(...)
      return unpack(each(...))
    end
    local dx, dw = loop(gradients, { 1, false }, x, w)
    assert.is_true(vg.isfinite(dx):all() and vg.isfinite(dw):all())
    agree({ vg.vmap(gradients, { 1, false })(x, w) }, { dx, dw })
    agree(vg.grad(summed(vg.vmap(f, { 1, false })), { argnums = { 1, 2 } })(x, w), { dx, dw:sum(1) })
  end

  local function if_positive(f)
    return function(x, w)
      return vg.cond(x:gt(0), summed(f), function()
        return x * 2
      end, x, w)
    end
  end

  it("takes no NaN from a branch that a lane does not take", function()
    local x, w = vg.array { 4, -1, 0, 2 }, counting { 10, 10 }
    check_gradients(
      if_positive(function(v, m)
        return (v * m):sqrt()
      end),
      x,
      w
    )
    check_gradients(
      if_positive(function(v, m)
        return m:matmul(v:sqrt():broadcast_to { 10 }):sqrt()
      end),
      x,
      w
    )
    check_gradients(
      if_positive(function(v, m)
        return m[v:abs()]:at(1):set(m[1][2]) * v:sqrt()
      end),
      x,
      w
    )
    check_gradients(
      if_positive(function(v, m)
        return m:sqrt() * v
      end),
      -x:abs(),
      -w
    )
  end)

  it("takes no NaN from a lane that has finished", function()
    check_gradients(function(x, w)
      return vg.while_loop(function(v)
        return v:gt(1)
      end, function(v)
        return ((v - 1) * w):sqrt():sum()
      end, x, 6)
    end, vg.array { 30, 0.5, 3, 1 }, vg.array { 0.1, 0.2 })
  end)

  it("goes forwards through any number of turns, and backwards only with max_steps", function()
    local x = vg.array { 0.5, 100, 3 }
    agree({ select(2, vg.jvp(summed(vg.vmap(halvings)), { x }, { x })) }, { 0.5 + 100 / 128 + 3 / 4 })
    raises(function()
      vg.grad(summed(vg.vmap(halvings)))(x)
    end, "max_steps")
  end)

  it("keeps custom rules", function()
    local function product(x, w)
      return (x * w):sum()
    end
    local forward = vg.custom_jvp(product, function(p, t)
      return product(p[1], p[2]), t[1] * 3 + t[2]:sum() * p[1]
    end)
    local backward = vg.custom_vjp(product, function(x, w)
      return product(x, w), { x, w }
    end, function(saved, dy)
      return dy * 3, saved[2]:ones_like() * saved[1] * dy
    end)
    local x, w = vg.array { 1, -2, 4 }, sample(2)
    for _, f in ipairs { forward, backward } do
      agree(
        vg.grad(summed(vg.vmap(f, { 1, false })), { argnums = { 1, 2 } })(x, w),
        { vg.full({ 3 }, 3), vg.full({ 2 }, 3) }
      )
      check_gradients(f, x, w)
      check_gradients(
        if_positive(function(v, m)
          return f(v:sqrt(), m):sqrt()
        end),
        x,
        w:abs()
      )
    end
  end)

  it("differentiates through Refs, and twice", function()
    local function squares(x)
      local total, rows = vg.ref(vg.zeros {}), vg.ref(x)
      vg.vmap(function(row)
        vg.cond(row:get():gt(0), function()
          row:set(row:get() ^ 1.5)
        end, function() end)
        total:addupdate(row:get() ^ 2)
      end)(rows)
      return total:get()
    end
    agree({ vg.grad(squares)(vg.array { 2, -1 }) }, { vg.array { 12, -2 } })
    agree({ vg.hessian(squares)(vg.array { 2, -1 }) }, { vg.array { { 12, 0 }, { 0, 2 } } })
  end)
end)

describe("vmap", function()
  it("prints a line for each lane that is not idle, and one for what they share", function()
    local printed = support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local function f(x)
        vg.debug_print("start")
        vg.cond(x:gt(1), function() vg.debug_print("%d is large", x) end, function() end)
        vg.cond(x:gt(9), function() vg.debug_print("never") end, function() end)
        return x * x
      end
      vg.vmap(f)(vg.array { 3, 1, 2 })
      vg.grad(function(x) return vg.vmap(vg.vmap(f))(x):sum() end)(vg.array { { 4, 0 }, { 1, 5 } })
    ]])
    assert.equal("start\n3 is large\n2 is large\nstart\n4 is large\n5 is large\n", printed)
  end)

  it("says what is wrong with its arguments", function()
    local x = sample(2, 3)
    local function fails(options, args, ...)
      raises(function()
        vg.vmap(identity, options)(unpack(args))
      end, "vmap", ...)
    end
    raises(function()
      vg.vmap(x)
    end, "vmap", "function")
    fails({ axes = 1 }, { x }, "in_axes", "out_axes")
    fails({}, { x, x.T }, "differ in size: 2 and 3")
    fails({}, {}, "at least one")
    fails({ in_axes = false }, { x }, "at least one")
    fails({}, { x, 2 }, "no axis", "false")
    fails({}, { { 1, 2 } }, "vg.array")
    fails({ in_axes = { 1 } }, { x, x }, "in_axes", "2 argument")
    fails({ in_axes = { { a = 1 } } }, { { a = x, b = x } }, "in_axes", "'b'")
    fails({ in_axes = { { a = 1, c = 1 } } }, { { a = x } }, "'c'")
    fails({ out_axes = { 1, 1 } }, { x }, "out_axes", "1 result")
    fails({ out_axes = false }, { x }, "result 1", "out_axes")
    for _, axis in ipairs { 0, 3, -3, 1.5, true, "1" } do
      fails({ in_axes = axis }, { x }, "axis")
      fails({ out_axes = axis }, { x }, "axis")
    end
    local widest = vg.ones(support.random(1).list(16, function()
      return 1
    end))
    raises(function()
      vg.vmap(function(v)
        return v:sum() * widest
      end)(x)
    end, "16 dimensions")
  end)
end)

-- VGPU_SPEC_PROGRAMS=n tries more.
tensors.on_each_device("vmap of random programs", function(device)
  local count = tonumber(os.getenv("VGPU_SPEC_PROGRAMS")) or (device == "cpu" and 40 or 2)
  local AXES = { 1, 1, 1, false, false }

  -- Outside a trace an element is a Lua number, which has no methods.
  local function traced(f)
    return function(...) return vg.jit(f)(...) end
  end

  local function for_random_programs(for_reverse_mode, compare)
    for seed = 1, count do
      random = support.random(seed)
      local f, source = lanes.random_function(random, 3, for_reverse_mode)
      local size = random.integer(1, 5)
      local function whole_numbers()
        return positions(random.list(size, function()
          return random.integer(-2, 7)
        end))
      end
      local ok, message = pcall(compare, f, sample(size, 4), whole_numbers(), whole_numbers(), sample(4), sample(4, 4))
      assert(ok, ("seed %d: %s\n%s"):format(seed, message, source))
    end
  end

  it("gives the results and effects of a loop, alone and nested", function()
    for_random_programs(false, function(f, v, k, n, w, m)
      local function with_total(run)
        local total = vg.ref(vg.zeros(4))
        local first, second = run(function(a, b, c, d, e)
          return f(a, b, c, d, e, total)
        end)
        return { first, second, total:get() }
      end
      local function mapped(g)
        return vg.vmap(g, AXES)(v, k, n, w, m)
      end
      agree(
        with_total(mapped),
        with_total(function(g)
          return loop(traced(g), AXES, v, k, n, w, m)
        end),
        1e-9
      )
      local outer, ns, ws = { false, false, 1, 1, false }, vg.stack { n, k }, vg.stack { w, -w }
      agree(
        with_total(function(g)
          return vg.vmap(vg.vmap(g, AXES), outer)(v, k, ns, ws, m)
        end),
        with_total(function(g)
          return loop(vg.vmap(g, AXES), outer, v, k, ns, ws, m)
        end),
        1e-9
      )
    end)
  end)

  it("gives the gradients of a loop, inside grad and around it", function()
    for_random_programs(true, function(f, ...)
      local function loss(run)
        return function(v, k, n, w, m)
          local total = vg.ref(vg.zeros(4))
          local first, second = run(function(a, b, c, d, e)
            return f(a, b, c, d, e, total)
          end)(v, k, n, w, m)
          return (first * second):sum() + total:get():sum()
        end
      end
      local options = { argnums = { 1, 4, 5 } }
      local function gradients(...)
        return unpack(vg.grad(loss(identity), options)(...))
      end
      local dv, dw, dm = loop(gradients, AXES, ...)
      agree({ vg.vmap(gradients, AXES)(...) }, { dv, dw, dm }, 1e-8)
      agree(
        vg.grad(
          loss(function(g)
            return vg.vmap(g, AXES)
          end),
          options
        )(...),
        { dv, dw:sum(1), dm:sum(1) },
        1e-8
      )
    end)
  end)
end)
