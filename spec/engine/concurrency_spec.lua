-- Threads, forks and processes that share the engine or its cache.

local support = require "spec.support"

-- Raises unless every kind of work is right. Different `id`s give different answers and different kernels.
local WORK = [[
local vg, ffi = require "vgpu", require "ffi"
local close = vg.testing.assert_allclose
local function work(id)
  local steps = vg.vectorize(function(x)
    local count = 0
    while x > id do x, count = x - id, count + 1 end
    return count
  end)
  local scaled = vg.jit(function(x) return (x * id + x):sum() end)
  local line = vg.ufunc { function(x, a) return a * x end, variables = { "x" }, parameters = { { "a", 0 } } }
  for round = 1, 6 do
    local n = 40000 + 100 * round + id
    local ramp, shuffled = vg.arange(n), vg.random.permutation(n, { key = vg.random.key(id) }) - 1
    assert(vg.sort(shuffled) == ramp and scaled(ramp):item() == (id + 1) * n * (n - 1) / 2)
    close(vg.fft.rfft(vg.cos(ramp * (2 * math.pi * id / n))):real()[id + 1], n / 2)
    local a = vg.eye(64) * 64 + vg.sin(vg.arange(64 * 64) * id):reshape(64, 64)
    close(vg.linalg.solve(a, a:matmul(ramp[{ { 2, 65 } }])), ramp[{ { 2, 65 } }])
    close(vg.linalg.svdvals(a):square():sum(), a:square():sum())
    assert(steps(vg.arange(50) * id + 0.5) == vg.arange(50))
    close(vg.grad(function(x) return (x * x * id):sum() end)(ramp), ramp * 2 * id)
    close(vg.fit(line, { vg.arange(9) }, vg.arange(9) * id).parameters.a, id, 1e-6)
  end
end
]]

-- start(id) does that work in a new Lua state on a thread with a small stack, and finish(id) gives what it said.
local THREADS = ([=[
ffi.cdef [[
  void *luaL_newstate(void), luaL_openlibs(void *), lua_close(void *);
  int luaL_loadstring(void *, const char *), lua_pcall(void *, int, int, int);
  double lua_tonumber(void *, int);
  int pthread_attr_init(void *), pthread_attr_setstacksize(void *, size_t);
  int pthread_create(uintptr_t *, void *, void *, void *), pthread_join(uintptr_t, const char **);
]]
local WORKER = %q .. [[
  local function main(id)
    said = tostring(select(2, pcall(work, tonumber(ffi.cast("uintptr_t", id)))) or "right")
    return said
  end
  return tonumber(ffi.cast("uintptr_t", ffi.cast("const char *(*)(void *)", main)))
]]
local threads, states = ffi.new "uintptr_t[9]", {}
local function start(id)
  local state, attributes = ffi.C.luaL_newstate(), ffi.new "int64_t[16]"
  ffi.C.luaL_openlibs(state)
  assert(ffi.C.luaL_loadstring(state, WORKER) == 0 and ffi.C.lua_pcall(state, 0, 1, 0) == 0)
  assert(ffi.C.pthread_attr_init(attributes) == 0 and ffi.C.pthread_attr_setstacksize(attributes, 2 ^ 20) == 0)
  local main = ffi.cast("void *", ffi.C.lua_tonumber(state, -1))
  assert(ffi.C.pthread_create(threads + id, attributes, main, ffi.cast("void *", id)) == 0)
  states[id] = state
end
local function finish(id)
  local said = ffi.new "const char *[1]"
  ffi.C.pthread_join(threads[id], said)
  print(ffi.string(said[0]))
  ffi.C.lua_close(states[id])
end
]=]):format(WORK)

local FORK = [[
ffi.cdef "int fork(void), waitpid(int, int *, int); void _exit(int);"
local function in_child(id)
  local child, status = ffi.C.fork(), ffi.new("int[1]", -1)
  if child == 0 then ffi.C._exit(xpcall(work, function(message) io.stderr:write(message) end, id) and 0 or 1) end
  ffi.C.waitpid(child, status, 0)
  print(status[0])
end
]]

local function run(source)
  local result = support.run_lua(WORK .. source, { env = { VGPU_THREADS = "2" } })
  assert.equal("", result.stderr)
  return support.succeeds(result)
end

describe("sort, FFT, linalg, transforms, kernels and fits", function()
  it("are right in two Lua states on two threads at once, and in a third after those have closed", function()
    assert.equal("right\nright\n", run(THREADS .. "start(1) start(2) finish(1) finish(2) work(3)"))
  end)

  it("are right in a child that is forked after them, and in its parent", function()
    assert.equal("0\n", run(FORK .. "work(1) in_child(2) work(3)"))
  end)
end)

describe("a cache that eight processes share", function()
  it("is sound after one is killed in the middle of writing an entry", function()
    local script = support.write_file(support.scratch() .. "/script.lua", [[
      local vg = require "vgpu"
      local x = vg.array({ 1, 2, 3 }, { dtype = "float32", device = "gl" })
      assert((x * x + x)[3] == 12 and (x * x - x)[3] == 6)
      io.write(vg.stats().compiles + vg.stats().disk_hits == 2 and "" or "no kernel", vg.stats().compiles, " ")
    ]])
    local folder = support.scratch()
    local function shell(line)
      local env = { VGPU_CACHE_DIR = folder, S = script }
      return support.succeeds(support.run(line, { cwd = folder, env = env }))
    end
    local shim = support.scratch() .. "/die_writing.so"
    support.succeeds(support.run { "cc", "-shared", "-fPIC", "-o", shim, "spec/support/die_writing.c" })
    -- The victim goes first, since it would have nothing to write once the others had.
    local printed = shell(([[
      ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0" LD_PRELOAD=%s luajit "$S" &
      until ls -A | grep -q partial || ! kill -0 $!; do sleep 0.01; done
      for i in 1 2 3 4 5 6 7; do luajit "$S" & done; wait]]):format(shim))
    assert.matches("^" .. ("%d "):rep(7) .. "$", printed)
    assert.equal("1\n0 ", shell 'find . -name "*partial*" -size +0 | wc -l; luajit "$S"')
  end)
end)
