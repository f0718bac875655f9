-- Loops that pause and resume over several dispatches.

local support = require "spec.support"

-- Returns what the script printed, and the driver's trace.
local function run(knobs, script, folder)
  local env = { VGPU_GL = "trace," .. knobs, VGPU_GL_DUMP = folder }
  local result = support.run_lua('local vg = require "vgpu"\n' .. script, { env = env, timeout = 120 })
  return support.succeeds(result), result.stderr
end

local COUNTING = [[
  local count = vg.vectorize(function(n)
    local total = 0
    for _ = 1, n do total = total + 1 end
    return total
  end)
  local function on_gl(list) return vg.eval(vg.array(list, { dtype = "int32", device = "gl" })) end
  local function error_of(f, ...) return tostring(select(2, pcall(f, ...))) end
]]

describe("a loop that is too long for one dispatch", function()
  it("agrees with Lua, past the driver's own limit of turns", function()
    run("", 'require "spec.support.gl_long_loops"(140000)')
  end)

  it("agrees on GLES with the lowest limits, in valid shaders", function()
    local folder = support.scratch()
    run("es,as_hardware,bindings=4,block=65536,invocations=128,groups=1,loops=2048",
      'require "spec.support.gl_long_loops"(5000)', folder)
    support.succeeds(support.run("glslangValidator *.comp", { cwd = folder }))
  end)

  it("keeps 64-bit variables whole, on more points than can pause at once", function()
    local printed = run("block=65536,loops=2048", [[
      local f = vg.vectorize(function(x)
        local steps = 0
        while x < 2 ^ 40 + 3000 do x, steps = x + 1, steps + 2 ^ 33 + 1 end
        return steps
      end)
      local starts = vg.arange(3000)
      print(vg.array_equal(f((starts + 2 ^ 40):to "gl"):to "cpu", (3000 - starts) * (2 ^ 33 + 1)), vg.stats().fallbacks)
    ]])
    assert.equal("true\t0\n", printed)
  end)

  it("takes dispatches that each fit the budget, and fewer points as they finish", function()
    local _, trace = run("as_hardware,budget=16000000", COUNTING .. [[
      vg.config { dtype = "float32" }
      local counts = vg.where(vg.arange(4096):eq(77), 5000, 300):astype "int32"
      assert(vg.array_equal(count(counts:to "gl"):to "cpu", counts))
    ]])
    local dispatches, last_groups = 0, nil
    for groups, share in trace:gmatch "dispatch map: (%d+) groups, (%S+) of a budget" do
      assert.is_true(tonumber(share) <= 1)
      dispatches, last_groups = dispatches + 1, tonumber(groups)
    end
    assert.is_true(dispatches > 20, dispatches)
    assert.equal(1, last_groups)
  end)

  it("stops at a signal, and leaves the device usable", function()
    local printed = run("", COUNTING .. [[
      local ffi = require "ffi"
      ffi.cdef "void *signal(int, void *); unsigned ualarm(unsigned, unsigned);"
      local settle = vg.vectorize(function(x)
        while x > 1 do x = math.sqrt(x * x) end
        return x
      end)
      vg.eval(settle(on_gl { 0, 1 }))
      local SIGALRM, endless = 14, on_gl { 0, 2 }
      ffi.C.signal(SIGALRM, ffi.cast("void *", require("vgpu.core.engine").C.vg_interrupt_handler(nil)))
      ffi.C.ualarm(50000, 0)
      print(error_of(function() vg.eval(settle(endless)) end):match "interrupted", count(on_gl { 1e5 })[1])
    ]])
    assert.equal("interrupted\t100000\n", printed)
  end)

  it("reports a bad position, whether that comes late or keeps the loop from ending", function()
    local printed = run("", COUNTING .. [[
      local t = vg.ones(12)
      local late = vg.vectorize(function(n)
        local total = 0
        for i = 1, n do total = total + t[i == 150000 and 40 or 1] end
        return total
      end)
      local endless = vg.vectorize(function(i)
        while t[i] > 0 do i = i % 20 + 1 end
        return i
      end)
      local spin = vg.vectorize(function(x)
        while x > 0 do x = math.sqrt(x) end
        return x
      end)
      print(error_of(function() return late(on_gl { 5, 150001 }):tolist() end):match "position %d+")
      print(error_of(function() return endless(on_gl { 3 }):tolist() end):match "position %d+")
      print(error_of(function() return spin(t:to("gl")[on_gl { 77 }]):tolist() end):match "position %d+")
      print(late(on_gl { 149999 })[1], vg.stats().fallbacks)
    ]])
    assert.equal("position 40\nposition 13\nposition 77\n149999\t0\n", printed)
  end)

  it("starts again on the CPU if the context is lost on the way, unless it has been adding to the only copy", function()
    assert.equal("300000\t1\n", (run("lose_context=3", COUNTING .. [[
      print(count(vg.array({ 3e5 }, "int32"):to "gl")[1], vg.stats().fallbacks)
    ]])))
    assert.equal("300000\t600000\t1\n", (run("lose_context=2", [[
      local both = vg.vectorize(function(n)
        local once, twice = 0, 0
        for _ = 1, n do once, twice = once + 1, twice + 2 end
        return once, twice
      end)
      local once, twice = vg.eval(both(vg.array({ 3e5, 1 }):to "gl"))
      print(once[1], twice[1], vg.stats().fallbacks)
    ]])))
    assert.equal("3001\t1\n", (run("lose_context=3", [[
      local totals = vg.ref(vg.eval(vg.arange(100)):to "gl")
      vg.jit(function(r) vg.fori_loop(0, 3e5, function(i) r:addupdate(1, i % 100 + 1) end) end)(totals)
      print(totals[2], vg.stats().fallbacks)
    ]])))
    assert.equal("in the middle of a long loop\n", (run("lose_context=4", COUNTING .. [[
      local add = vg.jit(function(x)
        return vg.fori_loop(0, 3e5, function(i, totals) return totals:at(i % 100 + 1):add(1) end, x)
      end)
      print(error_of(function() return add(vg.zeros(100):to "gl"):tolist() end):match "in the middle of a long loop")
    ]])))
  end)
end)

describe("a loop with a small known bound", function()
  it("is one dispatch, which the host does not wait for", function()
    local _, trace = run("as_hardware", [[
      local settle = vg.vectorize(function(x)
        for _ = 1, 300 do
          if x < 1 then break end
          x = x * 0.75
        end
        return x
      end)
      local grow = vg.jit(function(x, n) return vg.fori_loop(1, n, function(_, s) return s * 0.5 + 1 end, x) end)
      local x = vg.eval(vg.ones(1000, "float32", "gl"))
      vg.config { dtype = "float32" }
      for _ = 1, 20 do assert(vg.scope(function() return grow(settle(x), 200)[1] end) == 2) end
    ]])
    local between_the_last_two = trace:match ".*dispatch(.*)dispatch"
    local _, waits = between_the_last_two:gsub("wait", "")
    assert.same({ 41, 0 }, { select(2, trace:gsub("dispatch", "")), waits })
  end)
end)
