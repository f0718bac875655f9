-- custom_jvp and custom_vjp. Most rules here are not their function's true derivative, so that it shows if one is lost.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises, same = support.raises, derivatives.same

local function identity(...) return ... end

-- Each is x + 1, and claims the derivative 3 x.
local function increment(x) return x + 1 end
local RULES = {
  custom_jvp = vg.custom_jvp(increment, function(p, t) return p[1] + 1, 3 * p[1] * t[1] end),
  custom_vjp = vg.custom_vjp(increment, function(x) return x + 1, x end, function(x, dy) return 3 * x * dy end),
}

-- Each makes, from f, a function that does the same to a vector of 2.
local WRAPPERS = {
  nothing = identity,
  jit = vg.jit,
  vmap = vg.vmap,
  ["a jit that has already run"] = function(f)
    local compiled = vg.jit(f)
    compiled(vg.zeros(2))
    return vg.jit(compiled)
  end,
  ["a program"] = function(f) return vg.make_program(f, vg.zeros(2)) end,
  discharge = function(f)
    return vg.discharge(vg.make_program(function(r) r:set(f(r:get())) end, vg.ref(vg.zeros(2))))
  end,
  run_state = function(f)
    return vg.run_state(function(r) vg.fori_loop(1, 2, function(i) r[i] = f(r[i]) end) end)
  end,
  scan = function(f)
    return function(x) return (select(2, vg.scan(function(_, item) return nil, f(item) end, nil, x))) end
  end,
  ["a cond under vmap"] = function(f)
    return vg.vmap(function(x) return vg.cond(x:gt(0), f, vg.sqrt, x) end)
  end,
  ["a while"] = function(f)
    return function(x) return vg.while_loop(function(v) return v[1]:lt(1.5) end, f, x, { max_steps = 3 }) end
  end,
}

local function summed(f)
  return function(...) return f(...):sum() end
end

for kind, f in pairs(RULES) do
  tensors.on_each_device(kind, function()
    for name, wrap in pairs(WRAPPERS) do
      it("survives " .. name, function()
        local x, wrapped = vg.array { 1, 2 }, wrap(f)
        same(wrapped(x), { 2, 3 })
        same(vg.grad(summed(wrapped))(x), { 3, 6 })
        same(vg.jit(vg.jacrev(wrapped))(x), { { 3, 0 }, { 0, 6 } })
        same(vg.hessian(summed(wrapped))(x), { { 3, 0 }, { 0, 3 } })
        if kind == "custom_jvp" then same(vg.jacfwd(wrapped)(x), { { 3, 0 }, { 0, 6 } }) end
        if kind == "custom_vjp" then raises(function() vg.jvp(wrapped, { x }, { x }) end, "jvp", "custom_vjp") end
      end)
    end

    it("takes Lua numbers and float32", function()
      same(vg.grad(f)(2), 6)
      same(vg.grad(function(x) return f(f(x)) end)(0.5), 6.75)
      tensors.check(vg.grad(f)(vg.array(2, "float32")), "float32", {}, { 6 })
      tensors.check(vg.jit(function(x) return x * f(2) end)(vg.array(2, "float32")), "float32", {}, { 6 })
    end)

    it("needs no rule for an argument that is not differentiated", function()
      local x = vg.array { 1, 2 }
      same(select(2, vg.jvp(function(v) return v * f(x) end, { x }, { x })), { 2, 6 })
    end)
  end)
end

tensors.on_each_device("a custom rule", function()
  it("may call its own function, to any order", function()
    local grow, fade
    grow = vg.custom_jvp(vg.exp, function(p, t) return grow(p[1]), 2 * grow(p[1]) * t[1] end)
    fade = vg.custom_vjp(vg.exp, function(x) return fade(x), fade(x) end, function(y, dy) return -2 * y * dy end)
    same(vg.grad(vg.grad(vg.grad(grow)))(0), 8)
    same(vg.jacfwd(vg.jit(vg.hessian(grow)))(0), 8)
    same(vg.grad(vg.jit(vg.grad(vg.grad(fade))))(0), -8)
  end)

  it("of a linear function may call it on the tangents", function()
    local running
    running = vg.custom_jvp(function(x, k) return x:cumsum() * k end, function(p, t)
      return running(p[1], p[2]), running(t[1], p[2]) + running(p[1], t[2])
    end)
    local function f(x) return vg.fori_loop(1, 2, function(_, v) return running(v, v[2]):sin() end, x) end
    derivatives.check(f, vg.array { 0.3, -0.5, 0.8 })
  end)

  it("takes and gives trees, with nil for a zero", function()
    local function f(p, position, scale) return { p.a[position] * scale, p.b }, position + 1 end
    local g = vg.custom_vjp(f, function(p, position, scale)
      return { f(p, position, scale) }, { position = position, tag = "kept" }
    end, function(saved, dy)
      assert.equal("kept", saved.tag)
      return { a = vg.zeros(2):at(saved.position):set(dy[1][1] * 7) }, nil, dy[1][2]
    end)
    local grads = vg.grad(function(p, scale)
      local y = g(p, vg.array(2, "int32"), scale)
      return y[1] + 5 * y[2]
    end, { argnums = { 1, 2 } })({ a = vg.ones(2), b = 1 }, 1)
    same(grads[1].a, { 0, 7 })
    same(grads[1].b, 0)
    same(grads[2], 5)
  end)

  it("sums the cotangent of an argument that vmap shares", function()
    local f = vg.custom_vjp(vg.add, function(w, x) return w + x, x end, function(x, dy) return x * dy, nil end)
    same(vg.grad(summed(vg.vmap(f, { in_axes = { false, 1 } })))(vg.array(1), vg.array { 2, 5 }), 7)
  end)

  it("lets reverse mode through a loop with no bound", function()
    local function newton(a)
      local function is_off(x) return (x * x - a):abs():gt(1e-14) end
      return vg.while_loop(is_off, function(x) return (x + a / x) / 2 end, a)
    end
    local function forward(a) return newton(a), newton(a) end
    local root = vg.custom_vjp(newton, forward, function(y, dy) return dy / y / 2 end)
    same(vg.grad(root)(vg.array(9)), 1 / 6)
  end)

  it("may use Refs of its own, and capture what is not differentiated", function()
    local function f(x, k)
      return vg.custom_vjp(function(v) return v * k end, function(v) return v * k end, function(_, dy)
        local r = vg.ref(dy)
        r:addupdate(k)
        return r:get()
      end)(x)
    end
    same(vg.jit(vg.grad(f))(vg.array(1), vg.array(4)), 5)
    raises(function() vg.grad(f, { argnums = { 1, 2 } })(vg.array(1), vg.array(4)) end, "captures")
  end)
end)

describe("a faulty custom rule", function()
  local function refused(f, ...)
    raises(function() vg.grad(summed(f))(vg.ones(2)) end, ...)
  end

  it("is an error that says what is wrong", function()
    raises(function() vg.custom_jvp(vg.sin) end, "custom_jvp")
    raises(function() vg.custom_vjp(vg.sin, vg.sin, 3) end, "bwd")
    refused(vg.custom_jvp(vg.sin, function(p) return p[1] end), "tangent")
    refused(vg.custom_jvp(vg.sin, function(p, t) return p[1], t[1]:sum() end), "shape")
    refused(vg.custom_jvp(vg.sin, function(p, t) return p, t[1] end), "table")
    refused(vg.custom_jvp(vg.sin, function(p, t) return p[1], t[1] * t[1] end), "linear")
    refused(vg.custom_jvp(vg.sin, function(p, t) return p[1], t[1]:exp() end), "linear")
    refused(vg.custom_jvp(vg.sin, function(p, t) return p[1] + t[1], t[1] end), "linear")
    refused(vg.custom_vjp(vg.sin, function() end, identity), "fwd")
    refused(vg.custom_vjp(vg.sin, identity, identity), "one value for each")
    refused(vg.custom_vjp(vg.sin, identity, function(_, dy) return dy[1] end), "shape")
    local r = vg.ref(vg.ones(2))
    refused(vg.custom_vjp(vg.sin, identity, function() return r:get() end), "Ref")
  end)
end)
