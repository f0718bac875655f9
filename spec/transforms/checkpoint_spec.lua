-- vg.checkpoint changes what a gradient keeps, and no value.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises, same = support.raises, derivatives.same

local function identity(f) return f end
local function wave(x) return (x:sin() * x):tanh() end

-- Each makes a function of a vector, with `mark` around a part of it.
local USES = {
  ["a chain"] = function(mark) return function(x) return mark(wave)(mark(wave)(x)) * x end end,
  ["nested"] = function(mark) return mark(function(x) return wave(mark(wave)(x)) end) end,
  ["a capture"] = function(mark) return function(x) return mark(function(y) return wave(y * x) end)(x:cos()) end end,
  ["vmap inside"] = function(mark) return mark(vg.vmap(wave)) end,
  ["vmap outside"] = function(mark) return vg.vmap(mark(wave)) end,
  ["grad inside"] = function(mark) return mark(vg.grad(function(x) return wave(x):sum() end)) end,
  ["a loop outside"] = function(mark)
    return function(x) return (vg.scan(mark(function(carry, item) return wave(carry + item) end), x, x)) end
  end,
  ["a loop inside"] = function(mark)
    return mark(function(x) return vg.fori_loop(1, 3, function(i, carry) return wave(carry) + x[i] end, x) end)
  end,
  ["a branch outside"] = function(mark) return function(x) return vg.cond(x:sum():lt(9), mark(wave), vg.cos, x) end end,
  ["a custom rule"] = function(mark)
    return mark(vg.custom_jvp(wave, function(p, t) return vg.jvp(wave, p, t) end))
  end,
  ["a Ref that it writes"] = function(mark)
    return function(x)
      local r = vg.ref(x * 2)
      local step = mark(function(i) r[i] = wave(r:get()):sum() end)
      step(1)
      step(2)
      return vg.freeze(r)
    end
  end,
}

tensors.on_each_device("checkpoint", function(device)
  for name, use in pairs(USES) do
    it("keeps values and derivatives, with " .. name, function()
      local x, f = vg.array { 0.3, -0.8, 0.5 }, use(vg.checkpoint)
      same(vg.jit(f)(x), use(identity)(x))
      derivatives.check(f, x, { jit = #name % 2 == 0 })
    end)
  end

  it("writes to a captured Ref once, and computes again from what that held before", function()
    local r = vg.ref(vg.array { 1, 2 })
    local function loss(x)
      local y = vg.checkpoint(function()
        r:addupdate(1)
        return x * x * r:get()
      end)()
      r:set(r:get() * 10)
      return y:sum()
    end
    same(vg.jit(vg.grad(loss))(vg.array { 1, 1 }), { 4, 6 })
    same(r:get(), { 20, 30 })
  end)

  it("draws the same random numbers again, in each lane, and moves the stream once", function()
    local function run(mark)
      local function loss(x) return mark(function() return (x * vg.rand(4)):sin():sum() end)() end
      vg.random.seed(3)
      local x = vg.ones(2, 4)
      return { vg.grad(loss)(x), vg.vmap(vg.grad(loss))(x), vg.grad(function(y) return vg.vmap(loss)(y):sum() end)(x),
        vg.rand(2) }
    end
    local got = run(vg.checkpoint)
    vg.tree_map(same, got, run(identity))
    assert.equal(device, got[1].device)
  end)
end)

describe("checkpoint", function()
  it("passes arguments as they are, and returns any trees", function()
    local f = vg.checkpoint(function(x, parts, name)
      return { [name] = x:reshape(parts, -1), flag = true }, nil, name
    end)
    local tree, nothing, name = vg.jit(function(x) return f(x, 2, "rows") end)(vg.arange(4))
    same(tree.rows, { { 0, 1 }, { 2, 3 } })
    assert.same({ true, "rows" }, { tree.flag, name, nothing })
    raises(function() vg.checkpoint(3) end, "function")
  end)

  it("holds one layer's values at a time, in a list of layers and in a scan", function()
    local function peak(mark, way)
      return tonumber(support.succeeds(support.run_lua(([[
        local vg = require "vgpu"
        local layer = %s(function(x)
          for _ = 1, 8 do x = x:cumsum(1):sin() end
          return x
        end)
        local function list(x)
          for _ = 1, 8 do x = layer(x) end
          return x:sum()
        end
        local function scan(x) return vg.scan(layer, x, nil, { length = 8 }):sum() end
        local x = vg.eval(vg.ones(2, 2 ^ 14):copy())
        vg.eval(vg.jit(vg.grad(%s))(x))
        io.write(vg.stats().peak_bytes / x.nbytes)
      ]]):format(mark, way), { env = { VGPU_CC = "none" } })))
    end
    for _, way in ipairs { "list", "scan" } do
      local with, without = peak("vg.checkpoint", way), peak("", way)
      assert(with <= 24 and without >= 64, ("%s: %g tensors against %g"):format(way, with, without))
    end
  end)
end)
