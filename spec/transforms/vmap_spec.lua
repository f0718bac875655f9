-- vmap against a plain loop over the rows.

local ffi = require "ffi"
local engine = require "vgpu.core.engine"
local lanes = require "spec.support.lanes"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local agree, check, check_subsets, loop = lanes.agree, lanes.check, lanes.check_subsets, lanes.loop
local identity, positions, sample = lanes.identity, lanes.positions, lanes.sample
local counting, raises = tensors.counting, support.raises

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
    agree({
      select(
        2,
        vg.vmap(function(x)
          return x, w * 2
        end, { out_axes = { 1, false } })(w)
      ),
    }, { w * 2 })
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
      {
        vg.vmap(function(a)
          return vg.vmap(function(b)
            return distance(a, b)
          end)(y)
        end)(x),
      },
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

  it("lets the lanes add to a shared one from inside other transforms", function()
    local x, r = counting { 2, 3 }, vg.ref(vg.array { 1, 1, math.huge })
    local function add(ref, v)
      ref:addupdate(v)
    end
    local function add_and_sum(v)
      return v:sum(), add(r, v)
    end
    vg.vmap(function(row)
      vg.vmap(add)(r, row)
      vg.grad(function(v)
        return (add_and_sum(v))
      end)(row)
      vg.jvp(add_and_sum, { row }, { row })
      vg.jit(add)(r:at(row:min() % 3), 100)
    end)(x)
    assert.same({ 216, 22, math.huge }, r:get():tolist())
    raises(function()
      vg.vmap(function(row)
        vg.vmap(vg.set)(r, row)
      end)(x)
    end, "not batched")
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
