-- vg.explain: what it says of a plan, checked against what running the plan does.

local support = require "spec.support"
local vg = require "vgpu"

local function here() return debug.getinfo(2, "l").currentline end
local function count(text, pattern) return select(2, text:gsub(pattern, "")) end
local function plan_of(f, ...) return (vg.explain(f, ...):match("^(.-)\n\n")) end
local function without_lines(text) return (text:gsub("    %-%- [^\n]*", "")) end
local function has(text, ...)
  for _, part in ipairs { ... } do assert(text:find(part, 1, true), ("no '%s' in\n%s"):format(part, text)) end
end
local function ramp(...) return vg.arange(vg.zeros { ... }.size):astype("float32"):reshape { ... }:copy() end

describe("explain", function()
  it("shows softmax as one kernel, and the optimised program after it", function()
    local text = vg.explain(function(x)
      local e = (x - x:max { axis = 2, keepdims = true }):exp()
      return e / e:sum { axis = 2, keepdims = true }
    end, ramp(4, 10))
    has(without_lines(text), [[
plan (turns and addresses count from 0)
  arg1: float32{4, 10}
  rows kernel on cpu
    stores t1: float32{4, 10}, because it is a result
    for i < 4, j < 10
      v1 = max over j of arg1[10i + j]
      v2 = exp(arg1[10i + j] - v1)
      v3 = sum over j of v2
      t1[10i + j] = v2 / v3
  return t1

made from the optimised program(a: float32{4, 10})
]])
  end)

  it("writes formulas that compute what the function does", function()
    local function f(x, y) return (x - (y - x[{ { -1, 1, -1 } }])) / (y * (x + 2)) - -(x - y) end
    local x, y = ramp(5), ramp(5) * 3 + 1
    local source = plan_of(f, x, y):match("for i < 5\n(.-)\n  return")
    local names = { arg1 = {}, arg2 = {}, t1 = {} }
    for i = 0, 4 do names.arg1[i], names.arg2[i] = x[i + 1], y[i + 1] end
    setfenv(assert(loadstring(("for i = 0, 4 do %s end"):format(source))), names)()
    for i = 0, 4 do assert.near(f(x, y)[i + 1], names.t1[i], 1e-5) end
  end)

  it("lists as many launches as a call makes, each with its reason", function()
    local function f(a) return (a:exp():matmul(a.T) + a:sum(2):log()):cumsum(1) end
    local a, jitted = ramp(20, 30) / 600, vg.jit(f)
    local plan = plan_of(jitted, a)
    has(plan, "because a later step needs it in memory", "because this op never fuses", "running sum along axis 1")
    has(plan, "matmul of t1, arg1 (viewed as float32{30, 20} with strides 1, 30)")
    vg.eval(a)
    local before = vg.stats().dispatches
    jitted(a)
    assert.equal(vg.stats().dispatches - before, count(plan, " on cpu"))
  end)

  it("runs nothing, and touches no Ref and no random stream", function()
    local r, deferred = vg.ref(ramp(3)), ramp(100, 100):exp().T
    vg.random.seed(5)
    local expected = vg.rand(3):tolist()
    vg.random.seed(5)
    local plan = plan_of(function(x)
      r[2] = x:sum()
      r:set(r:get() + vg.rand(3):astype("float32"))
    end, deferred)
    has(plan, "arg1: float32{100, 100} with strides 1, 100", "a captured Ref", "takes over", "arg2 becomes")
    local before = vg.stats().dispatches
    plan_of(function(x) return x:sin():sum() end, deferred)
    assert.equal(before, vg.stats().dispatches)
    vg.eval(deferred)
    assert.equal(before + 1, vg.stats().dispatches)
    assert.same({ 0, 1, 2 }, r:get():tolist())
    assert.same(expected, vg.rand(3):tolist())
  end)

  it("takes a jitted function with its options, and the trace that it already has", function()
    local traces = 0
    local f = vg.jit(function(x, n)
      traces = traces + 1
      return (x:at(n):set(0))
    end, { static = { 2 }, donate = { 1 }, fastmath = true })
    local x = ramp(9)
    has(plan_of(f, x, 3), "plan, with fastmath", "donated", "takes over the memory of arg1", "t1[2] = 0")
    assert.equal(0, f(x, 3)[3])
    assert.equal(1, traces)
    has(plan_of(function(v) return (v:at(3):set(0)) end, ramp(9)), "is a copy of arg1, because that must keep")
  end)

  it("nests loops and branches, with views, run-time lengths and threads", function()
    local plan = without_lines(plan_of(function(out, a)
      vg.fori_loop(1, 8, function(i)
        out[i] = vg.cond(a[{ i, 1 }]:gt(0), function() return a[{ i, { 1, i } }]:sum() end, function()
          return vg.sort(a[i])[2]
        end)
      end)
    end, vg.ref(ramp(8)), ramp(8, 8)))
    has(plan, "\n  loop for turn1 < 8\n", "\n    branch on ", "\n      case 1\n", "(at most 8)", "is a view of arg2")
    has(plan, "carry1: float32{8} starts as arg1", "arg1 becomes carry1")
    if not plan:find("no C compiler") then has(plan, "one C function", "independent") end
    local serial = plan_of(function(x)
      return vg.while_loop(function(v) return v:sum():lt(99) end, function(v)
        vg.debug_print("{}", v)
        return v * 2
      end, x)
    end, ramp(3))
    has(serial, "loop for turn1, while carry1", "runs turn by turn", "print carry2")
    assert.is_nil(serial:find("independent"))
  end)

  it("shows users' loops, and keeps a long kernel short", function()
    local halvings = vg.vectorize(function(v)
      while v > 1 do v = v / 2 end
      return v
    end)
    has(plan_of(halvings, ramp(5)), "looping kernel", "while v1\n", "end\n")
    local plan = plan_of(function(x)
      for _ = 1, 100 do x = x * x + 1 end
      return x
    end, ramp(5))
    has(plan, "more lines\n      t1[i] = ")
    assert.is_true(count(plan, "\n") < 50)
  end)

  it("gives each step the user's line, through grad and vmap too", function()
    local first = here()
    local function f(w)
      local sorted = vg.sort(w)
      local totals = sorted:cumsum()
      return (totals:square():sum())
    end
    for _, g in ipairs { f, vg.grad(f), vg.vmap(f) } do
      local plan = plan_of(g, g == f and ramp(4) or ramp(4, 4))
      assert.equal(first + 2, tonumber(plan:match("sort of [^\n]*:(%d+)\n")))
      assert.equal(first + 3, tonumber(plan:match("running sum [^\n]*:(%d+)\n")))
    end
    assert.equal(here(), tonumber(plan_of(function(x) return x:sum() end, ramp(4)):match("spec.lua:(%d+)")))
  end)

  it("names the GPU", function()
    local plan = plan_of(function(x)
      return vg.fori_loop(1, 3, function(_, v) return v:exp() end, x)
    end, ramp(4):to("gl"))
    has(plan, "arg1: float32{4} on gl", "map kernel on gl", "sends each kernel to the GPU")
  end)

  it("refuses what jit would, and a call inside a trace", function()
    support.raises(function() vg.explain(3) end, "explain")
    support.raises(function() vg.explain(function(x) return x:reshape(7) end, ramp(3)) end, "reshape")
    support.raises(function() vg.jit(function(x) vg.explain(vg.exp, x) end)(ramp(3)) end, "inside a traced function")
  end)
end)
