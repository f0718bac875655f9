-- Generated C: its results, its caches, and what happens when the compiler lets it down.

local support = require "spec.support"
local vg = require "vgpu"

-- Prints the result of a compiled call, and then the counters.
local SCRIPT = [[
  local vg = require "vgpu"
  local f = vg.jit(function(x) return (x * 2 + 1):sum(), ((x - 3):abs() * 2):max() end)
  local x = vg.eval(vg.arange(1e6))
  local function call() return ("%.0f %.0f"):format(f(x):item(), select(2, f(x)):item()) end
  for _ = 1, 3 do assert(call() == "1000000000000 1999992") end
  io.write(vg.stats().compiles, " compiled, ", vg.stats().disk_hits, " from disk")
]]

-- A compiler that notes each run and then does `action`; a cache of its own; and a folder for temporary files.
local function workplace(action)
  local folder = support.scratch()
  local place = { env = { VGPU_CACHE_DIR = support.scratch(), TMPDIR = support.scratch() } }
  place.env.VGPU_CC = folder .. "/my cc; $(false)"
  support.write_file(folder .. "/runs", "")
  function place.install(new_action)
    local script = ("#!/bin/sh\nprintf x >> %s\n%s\n"):format(support.quote(folder .. "/runs"), new_action)
    support.succeeds(support.run { "chmod", "+x", support.write_file(place.env.VGPU_CC, script) })
  end
  function place.runs() return #support.read_file(folder .. "/runs") end
  function place.leftovers() return support.succeeds(support.run { "ls", "-A", place.env.TMPDIR }) end
  place.install(action)
  return place
end

local function count_lines(text) return select(2, text:gsub("\n", "")) end

describe("generated C", function()
  it("gives the bits of the precompiled loops for kernels of every form", function()
    local function digests(env)
      return support.run({ "luajit", "spec/support/cpu_digests.lua", "jit" }, { env = env, timeout = 120 })
    end
    local want = support.succeeds(digests { VGPU_CC = "none" })
    for _, level in ipairs(support.simd_levels()) do
      local result = digests { VGPU_CC = false, VGPU_SIMD = level, VGPU_LOG = "1" }
      assert.equal(want, support.succeeds(result))
      assert.matches("compiled %d+ C function", result.stderr)
      assert.not_matches("C compiler", result.stderr)
    end
  end)

  it("stays right when a hot program writes in place on some calls and not on others", function()
    local step = vg.jit(function(r, x) r:set(r:get() * 2 + x - r:get()) end)
    local r, x = vg.ref(vg.zeros(3000)), vg.eval(vg.arange(3000):astype("float64"))
    for turn = 1, 200 do
      local held = turn % 3 == 0 and r:get()
      step(r, x)
      assert.equal(turn * 2999, r[-1])
      if held then assert.equal((turn - 1) * 2999, held[-1]) end
    end
  end)

  it("gives those bits for each op and cast, at the edges of each dtype", function()
    local EDGES = { 0, 1, -1, 2, 7, -7.5, 0.3, 31, 64, 127, -128, 255, 2 ^ 31, -2 ^ 31, -2 ^ 63, 1e30, 1 / 0, 0 / 0 }
    local OPS = [[add subtract multiply divide floor_divide remainder fmod maximum fmin copysign logaddexp equal less
      bitwise_xor left_shift right_shift isnan signbit negative absolute sign reciprocal floor rint rsqrt exp expm1
      log1p tanh relu sigmoid softplus mish gelu]]
    local UNARY_FROM = 17
    local function every_op(a, b, all)
      local results, position = {}, 0
      local function keep(name, x) results[name] = vg.where(all, x, vg.zeros_like(x)) end -- a neighbour to fuse with
      for name in OPS:gmatch("%S+") do
        position = position + 1
        local allowed, result = pcall(vg[name], unpack { a, position < UNARY_FROM and b or nil })
        if allowed then keep(name, result) end
      end
      for _, to in ipairs { "bool", "int8", "uint32", "int64", "float32" } do keep(to, a:astype(to)) end
      return results
    end
    local function bits(x) return (x.dtype:find("float") and vg.where(x:isnan(), 12345, x) or x):tobytes() end
    for _, dtype in ipairs { "bool", "int8", "uint16", "int64", "float32", "float64" } do
      local edges = vg.array(EDGES):astype(dtype)
      local a, b = vg.eval(vg.tile(edges, #EDGES * 400), vg.repeat_(edges, #EDGES * 400))
      local all = vg.eval(vg.ones(a.shape, "bool"))
      local delta, got = support.stats_delta(function() return vg.eval(vg.jit(every_op)(a, b, all)) end)
      assert.is_true(delta.compiles + delta.cache_hits >= 2, dtype)
      for name, want in pairs(every_op(a, b, all)) do
        assert(bits(want) == bits(got[name]), name .. " of " .. dtype)
      end
    end
  end)

  it("is built in one run, and a warm process starts no compiler", function()
    local place = workplace('echo chatter; echo more >&2; exec cc "$@"')
    local cold = support.run_lua(SCRIPT, place)
    assert.same({ "1 compiled, 0 from disk", "", 1 }, { support.succeeds(cold), cold.stderr, place.runs() })
    assert.equal("0 compiled, 1 from disk", support.succeeds(support.run_lua(SCRIPT, place)))
    assert.same({ 1, "" }, { place.runs(), place.leftovers() })

    place.install('exec cc "$@" # another version')
    assert.equal("1 compiled, 0 from disk", support.succeeds(support.run_lua(SCRIPT, place)))
  end)

  it("is shared among compilers when there is much of it, up to the number of threads", function()
    local script = [[
      local vg = require "vgpu"
      local tops = vg.jit(function(x)
        local results = {}
        for i = 1, 24 do
          local y = x[{ { i, -1 } }]
          for _ = 1, i do y = y + 1 end
          results[i] = y:max()
        end
        return results
      end)(vg.eval(vg.zeros(1e5)))
      for i, top in ipairs(tops) do assert(top:item() == i) end
    ]]
    for threads = 1, math.min(2, tonumber(support.succeeds(support.run { "nproc" }))) do
      local place = workplace('exec cc "$@" -O0')
      place.env.VGPU_THREADS = tostring(threads)
      support.succeeds(support.run_lua(script, place))
      assert.same({ threads, "" }, { place.runs(), place.leftovers() })
    end
  end)

  it("does not grow with each repeat of a kernel in a long loop body", function()
    local place = workplace [[
      for word; do case $word in *.c) grep -c "m_exp(a)" "$word" >> "$0.count"; esac; done
      exec cc "$@" -O0]]
    support.succeeds(support.run_lua([[
      local vg = require "vgpu"
      local function layers(x)
        for _ = 1, 100 do x = (x:roll(1, 2) * 3):softmax():cumsum(2) end
        return x
      end
      local x = vg.eval(vg.arange(600):sin():reshape(6, 100))
      local got = vg.jit(function(v) return vg.fori_loop(1, 20, function(_, c) return layers(c) end, v) end)(x)
      for _ = 1, 20 do x = layers(x) end
      assert(got == x and vg.stats().compiles > 0)
    ]], place))
    local copies = 0
    for count in support.read_file(place.env.VGPU_CC .. ".count"):gmatch("%d+") do copies = copies + count end
    assert(copies > 0 and copies < 50, copies .. " copies of the kernel")
  end)

  it("stays valid for its holders when the cache is cleared", function()
    local x = vg.eval(vg.arange(1e6))
    local functions = {}
    for i, op in ipairs { vg.add, vg.subtract, vg.multiply } do
      functions[i] = vg.jit(function(v) return op(v:abs(), 3):relu() end)
      vg.eval(functions[i](x))
      vg.clear()
    end
    assert.same({ 12, 6, 27 }, { functions[1](x)[10], functions[2](x)[10], functions[3](x)[10] })
  end)
end)

-- A compiler that waits until the script calls `release()`. `await(test)` polls, and `running()` awaits its start.
local function gated_workplace(mode)
  local gate = support.scratch()
  local action = 'echo $$ >> %s/pids; until [ -e %s/open ]; do sleep 0.01; done; exec cc "$@"'
  local place = workplace(action:format(gate, gate))
  place.env.VGPU_COMPILE = mode
  support.write_file(gate .. "/pids", "")
  place.prologue = ([[
    local vg, ffi = require "vgpu", require "ffi"
    ffi.cdef "int usleep(int), fork(void), waitpid(int, int *, int); void _exit(int);"
    local function release() io.open(%q, "w"):close() end
    local function await(test) while not test() do ffi.C.usleep(2000) end end
    local function running() await(function() return io.open(%q):read() end) end
    local function compiled() return vg.stats().compiles > 0 end
    local f, x = vg.jit(function(v) return (v * 2 + 1):sum() end), vg.eval(vg.arange(1e6))
    local function call() assert(f(x):item() == 1e12) end
  ]]):format(gate .. "/open", gate .. "/pids")
  function place.run(body) return support.run_lua(place.prologue .. body, place) end
  function place.survivors()
    local alive = {}
    for pid in support.read_file(gate .. "/pids"):gmatch("%d+") do
      local file = io.open("/proc/" .. pid .. "/stat")
      if file and not (file:read() or ") Z"):find(") Z", 1, true) then alive[#alive + 1] = pid end
      if file then file:close() end
    end
    return alive
  end
  function place.becomes_clean()
    for _ = 1, 1000 do
      if place.leftovers() == "" and #place.survivors() == 0 then return true end
      os.execute("sleep 0.02")
    end
    return false
  end
  return place
end

describe("a build that nobody waits for", function()
  it("lets calls go on, is stored without another call, and leaves no child", function()
    local place = gated_workplace("background")
    local result = place.run [[
      for _ = 1, 3 do call() end
      assert(not compiled())
      release()
      await(compiled)
      assert(ffi.C.waitpid(-1, nil, 1) == -1)
      call()
    ]]
    assert.same({ "", "", 1, "" }, { support.succeeds(result), result.stderr, place.runs(), place.leftovers() })
    assert.equal("1", support.succeeds(place.run "call() io.write(vg.stats().disk_hits)"))
  end)

  it("takes over a loop between two of its turns", function()
    local place = gated_workplace("background")
    local source = [[
      local count = vg.jit(function(n) return vg.fori_loop(1, n, function(i, sum) return sum + i % 3 end, 0) end)
      local function launches(n)
        local before = vg.stats().dispatches
        assert(count(n):item() == n)
        return vg.stats().dispatches - before
      end
      assert(launches(3000) >= 3000)
      release()
      assert(launches(3e7) < 3e7)
      assert(launches(3000) < 10)
    ]]
    support.succeeds(place.run(source))
  end)

  it("is waited for by a later call that wants it now, even across vg.clear", function()
    local place = gated_workplace("background")
    local source = [[
      call()
      local function queue() return vg.jit(function(v) return (v * 3 - v):abs():max() end)(x):item() end
      assert(queue() == 1999998)
      vg.clear()
      assert(queue() == 1999998)
      release()
      vg.config { compile = "wait" }
      assert(queue() == 1999998 and compiled())
    ]]
    place.env.VGPU_THREADS = "1"
    local result = place.run(source)
    assert.same({ "", "", 2 }, { support.succeeds(result), result.stderr, place.runs() })
  end)

  it("does not hold up an exit, and leaves nothing behind", function()
    local place = gated_workplace("background")
    local result = place.run "call() running()"
    assert.same({ "", "", "" }, { support.succeeds(result), result.stderr, place.leftovers() })
    assert.is_true(place.becomes_clean())
  end)

  it("leaves nothing behind when the process ends abruptly, though a forked child lives on", function()
    local place = gated_workplace("background")
    local ending = support.scratch() .. "/end"
    local result = place.run(([[
      call() running()
      if ffi.C.fork() ~= 0 then ffi.C._exit(3) end
      for _ = 1, 3000 do if not io.open(%q) then ffi.C.usleep(10000) end end
    ]]):format(ending))
    finally(function() support.write_file(ending, "") end)
    assert.equal(3, result.status)
    assert.is_true(place.becomes_clean())
  end)

  it("reaches both sides of a fork, and outlives a child's exit", function()
    local place = gated_workplace("background")
    local result = place.run [[
      local function in_child(action)
        local child, status = ffi.C.fork(), ffi.new "int[1]"
        if child == 0 then os.exit(pcall(action) and 0 or 1) end
        assert(ffi.C.waitpid(child, status, 0) == child and status[0] == 0)
      end
      call() running()
      in_child(function() end)
      in_child(function()
        release()
        await(function() call() return compiled() end)
      end)
      await(compiled)
      call()
    ]]
    assert.same({ "", "", 2, "" }, { support.succeeds(result), result.stderr, place.runs(), place.leftovers() })
  end)
end)

describe('compile = "auto"', function()
  it("goes on with short work, and a script that ends too soon fills the cache on its next run", function()
    local place = gated_workplace(false)
    local report = 'io.write(vg.config().compile, " ", vg.stats().compiles, " ", vg.stats().disk_hits)'
    assert.equal("auto 0 0", support.succeeds(place.run("call() " .. report)))
    assert.equal("auto 1 0", support.succeeds(place.run("release() call() " .. report)))
    assert.equal("auto 0 1", support.succeeds(place.run("call() " .. report)))
  end)

  it("waits before long work", function()
    support.succeeds(gated_workplace("auto").run [[
      release()
      local before = vg.stats().dispatches
      assert(vg.fori_loop(1, 3e6, function(i, sum) return sum + i % 3 end, 0):item() == 3e6)
      assert(vg.stats().dispatches - before < 10)
    ]])
  end)

  it("is one of three words", function()
    support.raises(function() vg.config { compile = "later" } end, "later", "background")
    local result = support.run_lua('require "vgpu"', { env = { VGPU_COMPILE = "later" } })
    assert.matches("VGPU_COMPILE.*later", result.stderr)
  end)
end)

describe("in a server", function()
  local IGNORE_SIGCHLD = 'local ffi = require "ffi" ffi.cdef "void *signal(int, intptr_t);" ffi.C.signal(17, 1)\n'

  it("the compiler works with no PATH, and with SIGCHLD ignored", function()
    local source = IGNORE_SIGCHLD .. 'ffi.cdef "int unsetenv(const char *);" ffi.C.unsetenv "PATH"\n' .. SCRIPT
    local result = support.run_lua(source, { env = { VGPU_CC = false, VGPU_CACHE_DIR = support.scratch() } })
    assert.same({ "1 compiled, 0 from disk", "" }, { support.succeeds(result), result.stderr })
  end)

  it("what a failed compiler leaves is not loaded, though SIGCHLD is ignored", function()
    local place = workplace('cc "$@"; while [ "$1" != -o ]; do shift; done; truncate -s 6000 "$2"; exit 1')
    local result = support.run_lua(IGNORE_SIGCHLD .. SCRIPT, place)
    assert.same({ "0 compiled, 0 from disk", "" }, { support.succeeds(result), place.leftovers() })
    assert.matches("failed", result.stderr)
  end)
end)

describe("without a working compiler", function()
  for problem, action in pairs {
    ["failed with: error: no"] = "echo 'error: no' >&2; exit 1",
    ["failed"] = "kill -9 $$",
    ["cannot be loaded"] = 'while [ "$1" != -o ]; do shift; done; echo junk > "$2"',
    ["took too long"] = 'touch "$TMPDIR/stray"; sleep 30',
  } do
    it(("one warning says %q, and the results are the same"):format(problem), function()
      local place = workplace(action)
      place.env.VGPU_CC_TIMEOUT = problem == "took too long" and "1" or nil
      local result = support.run_lua(SCRIPT, place)
      assert.equal("0 compiled, 0 from disk", support.succeeds(result))
      assert.matches(problem, result.stderr, 1, true)
      assert.same({ 1, 1, "" }, { count_lines(result.stderr), place.runs(), place.leftovers() })
    end)
  end

  it("a missing one is named once, and `none` is silent", function()
    local missing = support.run_lua(SCRIPT, { env = { VGPU_CC = "no-such-compiler" } })
    assert.equal("0 compiled, 0 from disk", support.succeeds(missing))
    assert.matches('"no-such-compiler" was not found', missing.stderr, 1, true)
    assert.equal(1, count_lines(missing.stderr))
    local none = support.run_lua(SCRIPT, { env = { VGPU_CC = "none" } })
    assert.same({ "0 compiled, 0 from disk", "" }, { support.succeeds(none), none.stderr })
  end)
end)
