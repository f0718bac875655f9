-- Traced loops that run inside one kernel on GL, and those that must not.

local gl_loops = require "spec.support.gl_loops"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

describe("on GL, one kernel runs", function()
  for _, c in ipairs(gl_loops.cases) do
    it(c.name, function() gl_loops.check(c) end)
  end
end)

describe("a loop in one kernel", function()
  local function in_a_process(knobs, call, folder)
    local script = ([[
      local gl_loops = require "spec.support.gl_loops"
      require("vgpu").config { dtype = "float32" }
      for _, c in ipairs(gl_loops.cases) do %s end
    ]]):format(call)
    support.succeeds(support.run_lua(script, { env = { VGPU_GL = knobs, VGPU_GL_DUMP = folder } }))
  end

  it("runs on GLES with the lowest limits, in valid shaders", function()
    local folder = support.scratch()
    in_a_process("es,as_hardware,bindings=4,invocations=128,groups=3,loops=2048",
      "if c.portable then gl_loops.check(c) end", folder)
    support.succeeds(support.run("glslangValidator *.comp", { cwd = folder }))
  end)

  it("gives the same on the CPU, if its shader does not compile", function()
    in_a_process("fail_compile", "assert(gl_loops.compare(c).fallbacks > 0)")
  end)
end)

describe("on GL, a loop", function()
  local fallbacks
  tensors.configure { device = "gl" }
  before_each(function() fallbacks = vg.stats().fallbacks end)
  after_each(function() assert.equal(fallbacks, vg.stats().fallbacks) end)

  local function dispatches(f, ...)
    local arguments = { vg.eval(...) }
    local delta, got = support.stats_delta(function() return vg.eval(f(unpack(arguments))) end)
    return delta.gpu_calls, got
  end

  it("of more turns than a shader may take runs them all, in one kernel", function()
    local function step(x) return (x * 75 + 74) % 65537 end
    local counted = vg.jit(function(x, turns) return vg.fori_loop(1, turns, function(_, s) return step(s) end, x) end)
    local function want(x, turns)
      for _ = 1, turns do x = step(x) end
      return x
    end
    for _, turns in ipairs { 0, 1, 70001, 150000 } do
      local count, got = dispatches(counted, vg.arange(20, { dtype = "int32" }), turns)
      assert.same({ want(0, turns), want(19, turns) }, { got[1], got[20] })
      assert.is_true(count <= 2)
    end
    local count, got = dispatches(vg.jit(function(x)
      return vg.while_loop(function(s) return s:lt(100000.5) end, function(s) return s + 1 end, x)
    end), vg.array(0))
    assert.equal(100001, got:item())
    assert.is_true(count <= 3)
  end)

  it("reports its first bad position, and none from a turn or a branch that it does not take", function()
    local x, positions = vg.arange(10), vg.array({ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 77, 0, 99 }, "int32")
    local total = vg.jit(function(turns, skip)
      return vg.fori_loop(1, turns, function(i, sum)
        local at = positions[i]
        return vg.cond(at:eq(skip), function() return sum end, function() return sum + x[at] end)
      end, x[{ { 1 } }])
    end)
    local count, got = dispatches(total, 11, 77)
    assert.same({ 45 }, got:tolist())
    assert.is_true(count <= 3)
    support.raises(function() return total(13, -1):tolist() end, "77", "10")
    support.raises(function() return total(13, 77):tolist() end, "position 0")
    assert.same({ 45 }, total(10, -1):tolist())
  end)

  it("that would never end but for a bad position reports it", function()
    local x = vg.ones(12)
    local search = vg.jit(function(start)
      return vg.while_loop(function(i) return x[i]:gt(0) end, function(i) return i + 1 end, start)
    end)
    support.raises(function() return search(vg.array(1, "int32")):item() end, "13", "12")
    local overrun = vg.jit(function(last)
      return vg.fori_loop(1, last, function(i, sum) return sum + x[i] end, x[{ { 1 } }])
    end)
    support.raises(function() return overrun(1e14):tolist() end, "13", "12")
  end)

  it("leaves its arguments as they were", function()
    local start = vg.eval(vg.zeros(12, 5))
    local filled = vg.jit(function(x)
      return vg.fori_loop(1, 12, function(i, rows) return rows:at(i):add(i) end, x)
    end)(start)
    assert.same({ 0, 5 * 78 }, { start:sum():item(), filled:sum():item() })
  end)

  it("has its gradient in one kernel too", function()
    local function final(x)
      return vg.fori_loop(1, 100, function(_, s) return s - 0.01 * s * s end, x):sum()
    end
    local count, got = dispatches(vg.jit(vg.grad(final)), vg.arange(40) / 40)
    local s, slope = 30 / 40, 1
    for _ = 1, 100 do s, slope = s - 0.01 * s * s, slope * (1 - 0.02 * s) end
    assert.near(slope, got[31], 1e-13)
    assert.is_true(count <= 6)
  end)

  it("whose points mix takes a dispatch for each turn", function()
    local count, got = dispatches(vg.jit(function(x)
      return vg.fori_loop(1, 30, function(_, s) return s:flip() + s[{ { 1 } }] + s:max() * 0 end, x)
    end), vg.arange(200))
    local first, last = 0, 199
    for _ = 1, 30 do first, last = last + first, 2 * first end
    assert.same({ first, last }, { got[1], got[200] })
    assert.is_true(count >= 30)
  end)
end)
