-- vg.scope, vg.keep and donation free memory at once, and never what is still wanted.

local support = require "spec.support"
local vg = require "vgpu"

local function live_now() return vg.stats().live_bytes end
local function assert_freed(x) support.raises(function() return x.shape end, "freed", "vg.keep") end

describe("vg.scope", function()
  it("frees all that was made inside but its results, the library's temporaries too", function()
    local x, inner = vg.eval(vg.ones(100, 100)), {}
    local function work(k)
      inner.tensor, inner.ref = vg.eval(x * k), vg.ref(x)
      return { deep = { vg.eval(inner.tensor:matmul(x):sort():var(1) + k) } }, nil, 7
    end
    vg.scope(work, 1)
    local before = support.live_bytes()
    local tree, nothing, seven = vg.scope(work, 3)
    assert.equal(before + 100 * 8, live_now())
    assert.same({ 3, nil, 7 }, { tree.deep[1][100], nothing, seven })
    assert_freed(inner.tensor)
    assert_freed(inner.ref)
    assert.equal(1, x[{ 1, 1 }])
  end)

  it("frees when the function raises, and passes the error on as it was", function()
    local inner, problem = nil, {}
    assert.same({ false, problem }, { pcall(vg.scope, function()
      inner = vg.ones(3)
      error(problem)
    end) })
    assert_freed(inner)
    support.raises(function() vg.scope(function() return (vg.ones(2) + vg.ones(3)) end) end, "add:")
  end)

  it("gives an inner scope's results to the outer, and what is kept to neither", function()
    local passed, spared
    vg.scope(function()
      passed = vg.scope(function()
        spared = vg.keep { vg.arange(3) }
        return vg.arange(2)
      end)
      assert.same({ 0, 1 }, passed:tolist())
    end)
    assert_freed(passed)
    assert.same({ 0, 1, 2 }, spared[1]:tolist())
  end)

  it("never harms what the library holds", function()
    local outer, made = vg.ref(vg.zeros(2)), {}
    local lookup = vg.ufunc { function(x, t) return t[x] end, variables = { "x" }, constants = { "t" } }
    vg.scope(function()
      local weights, state = vg.array { 2, 3 }, vg.ref(vg.ones(2))
      outer:set(weights * 2)
      made.jitted = vg.jit(function(x) return x * weights end)
      made.jitted(1)
      made.ufunc, made.pointer = lookup:with { t = weights }, (weights + 1):data()
      made.program = vg.make_program(function(x) return x + state:get() end, weights)
      made.pullback = select(2, vg.vjp(function(x) return x:exp():log() * x end, weights))
    end)
    collectgarbage()
    assert.same({ 4, 6 }, outer:get():tolist())
    assert.same({ 10, 15 }, made.jitted(5):tolist())
    assert.same({ 3, 2 }, made.ufunc(vg.array { 2, 1 }):tolist())
    assert.same({ 3, 4 }, { made.pointer[0], made.pointer[1] })
    assert.same({ 2, 2 }, made.program(vg.ones(2)):tolist())
    vg.testing.assert_allclose(made.pullback(vg.ones(2)), vg.array { 4, 6 })
  end)

  it("belongs to its coroutine", function()
    local own, other, nested
    local scoped = coroutine.wrap(function()
      vg.scope(function()
        nested = coroutine.wrap(function() return vg.ones(1) end)()
        coroutine.yield()
        own = vg.ones(1)
      end)
    end)
    scoped()
    other = vg.ones(1)
    scoped()
    assert_freed(own)
    assert.same({ 1, 1 }, { other[1], nested[1] })
  end)

  it("leaves alone what a finaliser makes meanwhile", function()
    local made
    vg.scope(function()
      getmetatable(newproxy(true)).__gc = function() made = vg.ones(1) end
      collectgarbage()
    end)
    assert.equal(1, made[1])
  end)

  it("lets the collector take the garbage of a long loop", function()
    local x, before = vg.eval(vg.ones(2 ^ 17)), support.live_bytes()
    vg.scope(function()
      local dropped = vg.eval(x + 1)
      assert.equal(2, dropped[1])
      dropped = nil -- luacheck: no unused
      assert.equal(before, support.live_bytes())
    end)
  end)

  it("works inside a traced function", function()
    local f = vg.jit(function(x) return vg.scope(function() return (x + 1) * 2 end) end)
    assert.same({ 2, 4 }, f(vg.arange(2)):tolist())
  end)
end)

describe("donation", function()
  local step = vg.jit(function(state, k) return { x = state.x:at(1):add(k) } end, { donate = { 1 } })

  it("frees the handles, and reuses their buffers", function()
    local first = { x = vg.eval(vg.arange(1e4):copy()) }
    local state = first
    local grown = support.stats_delta(function()
      for _ = 1, 50 do state = step(state, 2) end
    end)
    assert.equal(0, grown.bytes_copied)
    assert.same({ 100, 1 }, { state.x[1], state.x[2] })
    assert_freed(first.x)
    state.x:free() -- LuaJIT's code for the loop keeps its closure, and would let go in the middle of another spec
  end)

  it("never changes what another handle, a view or a Ref shares", function()
    for _, share in ipairs { vg.array, vg.ravel, vg.ref, function(x) return x * 1 end } do
      local x = vg.arange(1e4):copy()
      local other = share(x)
      assert.equal(5, step({ x = x }, 5).x[1])
      assert.equal(0, other[1])
    end
  end)

  it("lets one tensor be both donated and read", function()
    local x = vg.arange(1e4):copy()
    local f = vg.jit(function(a, b) return a:at(1):set(9):sum() + b[1] end, { donate = { 1 } })
    assert.equal(9999 * 5000 + 9, f(x, x):item())
  end)

  it("frees nothing when the call is refused, or is part of a trace", function()
    local x = vg.arange(3)
    support.raises(function() step({ x = x }, vg.ones(2)) end, "shape")
    assert.same({ 1, 1, 2 }, vg.jit(function(k) return step({ x = x }, k).x end)(1):tolist())
    assert.same({ 0, 1, 2 }, x:tolist())
    support.raises(function() vg.jit(print, { static = { 1 }, donate = { 1 } }) end, "both static and donated")
  end)
end)
