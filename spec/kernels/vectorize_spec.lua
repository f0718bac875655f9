-- vg.vectorize: the Lua that a kernel may hold, and what it may not.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises = support.raises
local XS = { -2.5, -1, -0.25, 0, 0.5, 1, 2, 3.75, 7 }

local function agrees(f, xs, tolerance, dtype)
  local want = {}
  for i, x in ipairs(xs) do want[i] = f(x) end
  tensors.check(vg.vectorize(f)(vg.array(xs, dtype)), dtype or "float64", { #xs }, want, tolerance)
end

local function collatz(n)
  local steps = 0
  while n ~= 1 do
    n, steps = n % 2 == 0 and n / 2 or 3 * n + 1, steps + 1
  end
  return steps
end

tensors.on_each_device("vectorize", function(device)
  it("broadcasts, and returns several values", function()
    local f = vg.vectorize(function(a, b) return a * 10 + b, a < b end)
    local sum, less = f(vg.array { { 1 }, { 2 } }, vg.array { 1, 2, 3 })
    tensors.check(sum, "float64", { 2, 3 }, { 11, 12, 13, 21, 22, 23 })
    tensors.check(less, "bool", { 2, 3 }, { false, true, true, false, false, true })
    assert.equal(device, sum.device)
    tensors.check(f(vg.zeros(0, 3), 1), "float64", { 0, 3 }, {})
  end)

  it("runs loops whose length differs from point to point", function()
    agrees(collatz, { 1, 2, 3, 27, 97, 871, 6 })
    agrees(collatz, { 1, 2, 3, 27, 97, 871, 6 }, 0, "float32")
  end)

  it("keeps counters and bits exact in float32", function()
    agrees(function(x)
      local hash = bit.tobit(0x811c9dc5)
      for i = 2 ^ 30, 2 ^ 30 + x do hash = bit.bxor(bit.tobit(hash * 31 + i), bit.rol(hash, 7), bit.bswap(i)) end
      return bit.band(bit.ror(hash, 3), 0xffff) + bit.rshift(bit.bnot(hash), 28) + bit.arshift(bit.bor(hash, 1), 29)
    end, { 0, 128, 256 }, 0, "float32")
    agrees(function(x)
      for _ = 0, 1, 0.1 do x = x + 1 end
      return x
    end, { 0 }, 0, "float32")
  end)

  it("keeps words exact in float32 when they meet floats, and counts past 2^24", function()
    agrees(function(x)
      for _ = 1, 8 do x = bit.band(x, 1) == 1 and bit.bxor(bit.rshift(x, 1), 0xEDB88320) or bit.rshift(x, 1) end
      local hash = 0x811c9dc5
      for _ = 1, 3 do hash = (bit.lshift(hash, 3) + hash * 33 + x) % 2 ^ 32 end
      return bit.band(x, 255) + hash % 65536
    end, { 1, 9, 15 }, 0, "float32")
    agrees(function(x)
      local count, turns = 2 ^ 24 - 2, 0
      while count < 2 ^ 24 + x do count, turns = count + 1, turns + 1 end
      return turns
    end, { 0, 2 }, 0, "float32")
  end)

  it("is flat where a branch has made a steep function's argument constant", function()
    local f = vg.vectorize(function(x) return math.sqrt(math.max(x, 0)) + math.sqrt(1 + x * x) end)
    local slope = vg.grad(function(x) return f(x):sum() end)
    tensors.check(slope(vg.array { -0.75 }), "float64", { 1 }, { -0.6 }, 1e-15)
    local bend = vg.grad(function(x) return slope(x):sum() end)
    tensors.check(bend(vg.array { 0 }), "float64", { 1 }, { 1 })
  end)

  it("fails only where a point really uses nil", function()
    local f = vg.vectorize(function(x) if x > 0 then return x end end)
    tensors.check(f(vg.array { 1, 2 }), "float64", { 2 }, { 1, 2 })
    raises(function() return f(vg.array { 1, -2 }):tolist() end, "nil")
  end)

  it("has derivatives through branches and loops, of any order", function()
    local f = vg.vectorize(function(x, n)
      if x <= 0 then return -x end
      local power = math.sqrt(x)
      for _ = 1, n do power = power * x end
      return power
    end)
    local function total(x) return f(x, vg.array { 1, 2, 3 }):sum() end
    local x = vg.array { -4, 4, 9 }
    tensors.check(vg.grad(total)(x), "float64", { 3 }, { -1, 2.5 * 8, 3.5 * 243 }, 1e-14)
    local second = vg.grad(function(v) return vg.grad(total)(v):sum() end)(x)
    tensors.check(second, "float64", { 3 }, { 0, 2.5 * 1.5 * 2, 3.5 * 2.5 * 27 }, 1e-14)
  end)

  it("is batched by vmap, whose idle lanes enter no loop", function()
    local f = vg.vectorize(collatz)
    local guarded = vg.vmap(function(n) return vg.cond(n:gt(0), f, function() return n end, n) end)
    tensors.check(guarded(vg.array { 6, 0, 27, -1 }), "float64", { 4 }, { 8, 0, 111, -1 })
  end)

  it("fuses with its neighbours under jit", function()
    local f = vg.vectorize(function(x) return x > 0 and x or -2 * x end)
    local g, x = vg.jit(function(v) return f(v + 1):sum() end), vg.eval(vg.array(XS))
    g(x)
    local grown, total = support.stats_delta(function() return g(x):item() end)
    assert.same({ 24, 1 }, { total, grown.dispatches })
  end)
end)

describe("vectorize", function()
  it("has all of math", function()
    for name in ("abs ceil floor exp sin cos tan atan sinh cosh tanh deg rad"):gmatch "%S+" do
      local f = math[name]
      agrees(function(x) return f(x) end, XS, 1e-15)
    end
    agrees(function(x) return math.sqrt(x) + math.log(x) + math.log10(x) + math.log(x, 3) end, XS, 1e-15)
    agrees(function(x) return math.asin(x) + 2 * math.acos(x) + math.atan2(x, 2) + math.fmod(x, 0.75) end, XS, 1e-15)
    agrees(function(x) return math.pow(x, 3) + 2 ^ x + (x + 3) ^ 1.5 + x ^ 4 + x % -2 + math.pi end, XS, 1e-15)
    agrees(function(x) return math.min(x, 1, 0.75) + math.max(x, -math.huge) * 10 + math.ldexp(x, 3) end, XS)
    agrees(function(x)
      local whole, rest = math.modf(x)
      local fraction, exponent = math.frexp(x)
      return whole + rest * 3 + fraction * 5 + exponent * 7
    end, XS)
  end)

  it("calls elementwise ops, other kernels and registered functions", function()
    local inner = vg.ufunc { function(x, k) return x * k end, variables = { "x" }, parameters = { { "k", 3 } } }
    local halve = vg.register("spec_halve", function(x) return x / 2 end)
    finally(function() require("vgpu.names.registry").registered.spec_halve = nil end)
    local f = vg.vectorize(function(x) return vg.clip(inner(x), -1, 4) + vg.elu(x) + halve(inner(x, 2)) end)
    local x = vg.array(XS)
    vg.testing.assert_allclose(f(x), vg.clip(x * 3, -1, 4) + vg.elu(x) + x)
    agrees(function(v) return vg.lgamma(v + 3) + vg.lgamma(4) end, XS, 1e-13)
    agrees(function(v) return vg.isnan(vg.sqrt(v)) and 1 or vg.erf(0.5) end, XS)
  end)

  it("takes its dtype from its arguments, and gives plain values for plain numbers", function()
    local f = vg.vectorize(function(a, b) return a / b end)
    local single = vg.ones(1, "float32")
    assert.equal("float32", f(single, 3).dtype)
    assert.equal("float32", f(vg.ones(1, "float16"), 3).dtype)
    assert.equal("float64", f(single, vg.ones(1, "int8")).dtype)
    assert.equal(0.75, f(3, 4))
    assert.equal(0.75, f.fn(3, 4))
    raises(function() return f(vg.complex(single, single), 1) end, "real numbers", "complex64")
  end)

  it("hands bools over as booleans", function()
    local f = vg.vectorize(function(m, x) return m == true and x or not m and -x end)
    tensors.check(f(vg.array { true, false }, 2), "float64", { 2 }, { 2, -2 })
  end)

  it("reads upvalues when it is defined, and never runs stale code", function()
    local scale, helper = 2, function(x) return x + 1 end
    local function f(x)
      for _ = 1, 3 do x = helper(x) * scale end
      return x
    end
    local first = vg.vectorize(f)
    scale, helper = 3, function(x) return x + 2 end
    local x = vg.zeros(1e5)
    assert.same({ 14, 78 }, { first(x)[1], vg.vectorize(f)(x)[1] })
  end)

  it("reads hot functions and stripped ones", function()
    local function hot(n)
      local total = 0
      for i = 1, n do total = total + i end
      while total > 50 do total = total / 2 end
      return total
    end
    for _ = 1, 1000 do hot(100) end
    agrees(hot, { 0, 5, 100 })
    agrees(assert(loadstring(string.dump(hot, true))), { 0, 5, 100 })
  end)

  it("needs none of LuaJIT's own Lua files, which LuaRocks' path leaves out", function()
    local script = 'print(require("vgpu").vectorize(function(x) return x + 1 end)(2))'
    local env = { LUA_PATH = "lua/?.lua;lua/?/init.lua" }
    assert.equal("3\n", support.succeeds(support.run_lua(script, { env = env })))
  end)

  it("follows goto", function()
    agrees(function(x)
      ::again::
      x = x + 3
      for i = 1, 3 do
        if x * i > 20 then goto done end
      end
      goto again
      ::done::
      return x
    end, XS)
  end)

  it("runs without a C compiler", function()
    local script = [[
      local vg = require "vgpu"
      local f = vg.vectorize(function(n)
        local s = 0
        for i = 1, n do s = s + math.sin(i) ^ 2 + math.cos(i) ^ 2 end
        return s
      end)
      print(("%.0f"):format(f(vg.arange(1000)):sum():item()), vg.stats().compiles)]]
    assert.equal("499500\t0\n", support.succeeds(support.run_lua(script, { env = { VGPU_CC = "none" } })))
  end)

  it("runs a loop to its end on GL, however long", function()
    local f = vg.vectorize(function(n)
      local total = 0
      for _ = 1, n do total = total + 1 end
      return total
    end)
    local counts = vg.array({ 5, 1e6 }, { device = "gl" })
    local grown, got = support.stats_delta(function() return f(counts):tolist() end)
    assert.same({ 5, 1e6 }, got)
    assert.equal(0, grown.fallbacks)
  end)

  it("may round differently with fastmath, and no more", function()
    local function f(x) return x / 3 + x ^ 0.5 + x ^ -2 + x ^ 11 end
    local x = vg.linspace(0.5, 2, 50)
    vg.testing.assert_allclose(vg.vectorize(f, { fastmath = true })(x), vg.vectorize(f)(x), { rtol = 1e-14 })
  end)

  it("shows its source", function()
    local f = vg.vectorize(collatz)
    assert.equal("vectorize(n)", tostring(f))
    assert.matches("for %(;;%)", f:source "cpu")
    local folder = support.scratch()
    support.write_file(folder .. "/kernel.comp", f:source "gl")
    support.succeeds(support.run({ "glslangValidator", "kernel.comp" }, { cwd = folder }))
  end)

  describe("names what it cannot compile, and its line:", function()
    local BODIES = {
      ["arithmetic on a string"] = "x = x + 'a'",
      ["string concatenation"] = "local s = x .. x",
      ["a write to an upvalue"] = "count = count + 1",
      ["a write to a global"] = "total = x",
      ["a write to the table 'list'"] = "list[1] = x",
      ["only a vg.kernel"] = "ref[1] = x",
      ["recursion"] = "local function g(n) return n > 1 and g(n - 1) or 1 end x = g(x)",
      ["a call of 'print'"] = "print('x is', x)",
      ["an iterator other than"] = "for _ in function() end do end",
      ["'missing', which is nil"] = "x = missing(x)",
      ["vg.zeros"] = "x = vg.zeros(3)",
      ["a draw of a whole tensor"] = "x = vg.rand(3)",
      ["the tensor 'tensor'"] = "x = x + tensor",
      ["'sum' of the tensor"] = "x = tensor:sum()",
      ["nests ever deeper"] = "local t for _ = 1, x do t = { t } end x = t and 1 or 0",
      ["a table that grows"] = "local t = {} for i = 1, x do t[#t + 1] = i end x = #t",
      ["chosen at run time"] = "x = (x > 0 and math.sin or math.cos)(x)",
      ["a 64-bit"] = "x = x + 1LL",
      ["arithmetic on a boolean"] = "x = 1 + (x > 0)",
      ["can never end"] = "while true do x = x + 1 end",
    }
    for words, body in pairs(BODIES) do
      it(words, function()
        local source = "local vg, count, list, tensor, ref, f = ... function f(x)\n%s\nreturn x end return f"
        local f = assert(loadstring(source:format(body), "=model"))(vg, 0, {}, vg.ones(1), vg.ref { 1 })
        raises(function() return (vg.vectorize(f)) end, "vectorize: cannot compile", words, "line 2 of model")
      end)
    end
  end)

  it("refuses what is not a plain function, and calls with the wrong arguments", function()
    raises(function() return vg.vectorize(math.sin) end, "plain Lua function")
    raises(function() return vg.vectorize(3) end, "a Lua function")
    raises(function() return vg.vectorize(function(...) return ... end) end, "'...'")
    local f = vg.vectorize(function(a, b) return a + b end)
    raises(function() return f(1) end, "takes 2")
    raises(function() return f(1, "two") end, "argument 2")
    raises(function() return f(vg.ones(2), vg.ones(3)) end, "broadcast")
    raises(function() return f(vg.ref(vg.ones(2)), 1) end, ":get()")
  end)

  it("refuses quickly a function that inlines to too much", function()
    local f = function(x) return x + 1 end
    for _ = 1, 30 do
      local inner = f
      f = function(x) return inner(inner(x)) end
    end
    raises(function() return vg.vectorize(f) end, "limit")
  end)
end)
