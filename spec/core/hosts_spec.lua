-- vgpu as a guest: beside the host's collector, interrupts, finalisers and forks.

local support = require "spec.support"
local vg = require "vgpu"

local function output_of(source) return support.succeeds(support.run_lua('local vg = require "vgpu"\n' .. source)) end

describe("a jitted function that was hot", function()
  it("gives back what it captured once it is dropped, from the first one on", function()
    assert.equal("0", output_of [[
      local function trial(seed)
        local data = vg.eval(vg.arange(1e5) + seed)
        local read = vg.jit(function(i) return data[i] * 2 end)
        for _ = 1, 300 do read(1) end
      end
      for seed = 1, 6 do trial(seed) end
      collectgarbage()
      collectgarbage()
      io.write(math.floor(vg.stats().live_bytes / 8e5))]])
  end)
end)

describe("an interrupt", function()
  -- Raises from a hook at every `stride`th instruction of the action in turn, until it runs to its end.
  local INTERRUPT = [[
    jit.off()
    local function interrupt_everywhere(stride, action, check)
      for count = 1, math.huge, stride do
        local is_interrupted = false
        pcall(function()
          debug.sethook(function() debug.sethook() is_interrupted = true error "interrupted!" end, "", count)
          pcall(action)
          debug.sethook()
        end)
        check()
        if not is_interrupted then return io.write(count > 100 and "ok" or "too short") end
      end
    end]]

  it("leaves no trace or scope open, even while an error is on its way out", function()
    assert.equal("ok", output_of(INTERRUPT .. [[
      local r, made = vg.ref(vg.zeros(1)), {}
      local function fails() error "from the traced function" end
      local function action() vg.scope(vg.jit(function() pcall(vg.jit(fails)) fails() end)) end
      pcall(action)
      interrupt_everywhere(1, action, function()
        r[1] = #made
        assert(r[1] == #made and type(r[1]) == "number")
        made[#made + 1] = vg.scope(function() return vg.ones(1) end)
        assert(made[1][1] == 1 and not require("vgpu.core.engine").on_handle)
      end)]]))
  end)

  it("leaves the random stream usable, though the call that drew has failed", function()
    assert.equal("ok", output_of(INTERRUPT .. [[
      local draw = vg.jit(function(i) return vg.rand(2)[i] end)
      pcall(draw, 3)
      interrupt_everywhere(1, function() draw(3) end, function() assert(draw(1):item() < 1) end)]]))
  end)

  it("leaves no module half loaded", function()
    assert.equal("ok", output_of(INTERRUPT .. [[
      interrupt_everywhere(97, function() return vg.sort end, function() end)
      assert(vg.sort({ 2, 1 })[1] == 1)]]))
  end)
end)

describe("a finaliser that runs during a trace", function()
  for name, trace in pairs {
    ["of a function"] = function(during) return vg.jit(during) end,
    ["of a loop's body"] = function(during)
      return vg.jit(function(x) return vg.fori_loop(1, 2, function(_, c) return during(c) end, x) end)
    end,
  } do
    it(name .. " does its work then and there, once", function()
      local count, seen = vg.ref(vg.zeros(1)), nil
      local twice = vg.jit(function(x) return x * 2 end)
      local f = trace(function(x)
        getmetatable(newproxy(true)).__gc = function()
          count:addupdate(1)
          count[1] = count[1] + 1
          seen = twice(count:get() + 1):tolist()
        end
        collectgarbage()
        return x + 1
      end)
      for _ = 1, 3 do assert.is_true(f(vg.zeros(1))[1] >= 1) end
      assert.same({ 2, { 6 } }, { count[1], seen })
    end)
  end

  it("is not imagined when the host has stopped the collector", function()
    local count = vg.ref(vg.zeros(1))
    local f = vg.jit(function() count:addupdate(1) end)
    collectgarbage "stop"
    f()
    collectgarbage "restart"
    f()
    assert.equal(2, count[1])
  end)
end)

describe("a forked child", function()
  local function draws(before, in_child)
    local text = output_of(([[
      local ffi = require "ffi"
      ffi.cdef "int fork(void), wait(int *);"
      io.stdout:setvbuf "no"
      %s
      for _ = 1, 2 do
        if ffi.C.fork() == 0 then %s print(vg.rand(1)[1]) os.exit() end
        ffi.C.wait(nil)
      end
      print(vg.rand(1)[1])]]):format(before, in_child))
    return text:match("^(%S+)\n(%S+)\n(%S+)\n$")
  end

  it("gets a random stream of its own if nobody seeded", function()
    local first, second, parent = draws("vg.rand(1)", "")
    assert.is_true(first ~= second and first ~= parent and second ~= parent)
  end)

  it("keeps a seed, whether it was given before the fork or after", function()
    local first, second, parent = draws("vg.random.seed(7)", "")
    assert.same({ parent, parent }, { first, second })
    assert.equal(parent, (draws("", "vg.random.seed(7)")))
  end)
end)

describe("the collector", function()
  local GARBAGE = [[
    local x = vg.eval(vg.ones(2 ^ 17))
    for i = 1, 100 do vg.eval(x + i) end
    io.write(tostring(collectgarbage "isrunning"), " ", tostring(vg.stats().peak_bytes > 2 ^ 26))]]

  it("is stepped as garbage grows", function() assert.equal("true false", output_of(GARBAGE)) end)

  it("stays stopped if the host stopped it", function()
    assert.equal("false true", output_of('collectgarbage "stop" ' .. GARBAGE))
  end)

  it("is left alone with collect = false", function()
    local start = "assert(vg.config().collect and not vg.config { collect = false }.collect) collectgarbage() "
    assert.equal("true true", output_of("vg.eval(vg.ones(9e3) + 1) " .. start .. GARBAGE))
  end)

  it("takes many results to get through a large heap, and still keeps up", function()
    local cycles, peak_share = output_of([[
      local world, cycles, x = {}, 0, vg.eval(vg.ones(2 ^ 17))
      for i = 1, 2e5 do world[i] = { i, i, i } end
      collectgarbage()
      local function count_cycles()
        getmetatable(newproxy(true)).__gc = function() cycles = cycles + 1 count_cycles() end
      end
      count_cycles()
      for i = 1, 200 do vg.eval(x + i) end
      io.write(cycles, " ", vg.stats().peak_bytes / 1024 / collectgarbage "count", " ", #world)]]):match("(%S+) (%S+)")
    assert.is_true(tonumber(cycles) < 20 and tonumber(peak_share) < 2, cycles .. " cycles, peak " .. peak_share)
  end)

  it("sees traces and programs, and not only tensors", function()
    local most = tonumber(output_of [[
      local gauges, most = require("vgpu.core.engine").gauges, 0
      local slope, x = vg.grad(function(x) for _ = 1, 100 do x = x:sin() end return x:sum() end), vg.ones(2)
      collectgarbage("setpause", 1e5)
      collectgarbage()
      for _ = 1, 150 do slope(x) most = math.max(most, gauges.held_kib) end
      io.write(most)]])
    assert.is_true(most > 1024 and most < 30 * 1024, most .. " KiB")
  end)

  it("is run before a compiled call gives up on an allocation", function()
    local script = support.write_file(support.scratch() .. "/script.lua", [[
      local ffi, vg = require "ffi", require "vgpu"
      ffi.cdef "int setrlimit(int, const uint64_t *);"
      vg.config { threads = 1, collect = false }
      local total, size = vg.ref(vg.zeros(1)), 2 ^ 23
      local pure = vg.jit(function(k) return vg.arange(size) * k end)
      local draws = vg.jit(function() return vg.arange(size) * 0 + vg.rand(1) end)
      local writes = vg.jit(function(k) total:addupdate(k) return vg.arange(size) * k end)
      vg.random.seed(1)
      local wanted = vg.rand(1)[1]
      pure(1) draws() writes(1)
      vg.random.seed(1)
      collectgarbage()
      local RLIMIT_AS = 9
      local function after_garbage(f, k)
        collectgarbage()
        pure(1)
        return f(k)[2]
      end
      vg.clear()
      local used = io.open("/proc/self/statm"):read("*n") * 4096
      assert(ffi.C.setrlimit(RLIMIT_AS, ffi.new("uint64_t[2]", used + 12 * size, used + 12 * size)) == 0)
      io.write(after_garbage(pure, 1), " ", after_garbage(writes, 2), " ", tostring(after_garbage(draws) == wanted))
      collectgarbage()
      pure(1)
      collectgarbage "stop"
      pure(1)
      io.write(" ", total[1], " ", tostring(collectgarbage "isrunning"))]])
    local command = "ulimit -v 4000000 && exec luajit " .. support.quote(script) -- a limit keeps sanitizers away
    assert.equal("1 2 true 3 false", support.succeeds(support.run(command)))
  end)
end)
