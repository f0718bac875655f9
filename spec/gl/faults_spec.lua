-- Missing and failing drivers, forks, exits and hosts with ideas of their own. Each runs in a process of its own.

local support = require "spec.support"

local PREAMBLE = [[
local vg, ffi = require "vgpu", require "ffi"
local function ramp(count, device) return vg.eval(vg.arange(count):astype "float32"):to(device or "gl") end
local function error_of(action, ...)
  local ok, message = pcall(action, ...)
  return assert(not ok and message, "no error was raised")
end
]]

local function run(script, env)
  local result = support.run_lua(PREAMBLE .. script, { env = env })
  return support.succeeds(result), result.stderr
end

local function assert_one_warning(stderr, words)
  assert.matches("^[^\n]*warning[^\n]*" .. words .. "[^\n]*\n$", stderr)
end

describe("without a usable driver", function()
  local function assert_refuses(env, reason)
    local stdout, stderr = run([[
      vg.config { software_gpu = true, gpu_threshold = 1 }
      print(#vg.devices(), (ramp(100, "cpu") * 2):sum():item(), error_of(ramp, 3))
    ]], env)
    assert.matches("^1\t9900\t.*" .. reason, stdout)
    assert.equal("", stderr)
  end

  local function hiding(library)
    local folder = support.scratch()
    support.write_file(folder .. "/" .. library, "")
    return { LD_LIBRARY_PATH = folder }
  end

  it("names the package for libEGL", function() assert_refuses(hiding "libEGL.so.1", "libegl1") end)
  it("names the package for libepoxy", function() assert_refuses(hiding "libepoxy.so.0", "libepoxy0") end)

  it("says that libEGL has no vendor driver", function()
    assert_refuses({ __EGL_VENDOR_LIBRARY_FILENAMES = support.scratch() .. "/none.json" }, "no driver")
  end)

  it("gives up on one that hangs while it starts", function() assert_refuses({ VGPU_GL = "hang=50" }, "hung") end)

  it("says that the driver is too old", function()
    local env = { MESA_GL_VERSION_OVERRIDE = "3.3", MESA_GLES_VERSION_OVERRIDE = "2.0" }
    assert_refuses(env, "OpenGL 4%.3")
  end)
end)

describe("a failing driver", function()
  it("costs one warning when shaders do not compile", function()
    local stdout, stderr = run([[
      local x = ramp(100)
      print((x * 2):sum():item(), x:cumsum()[-1], x:dot(x):item(), vg.stats().gpu_calls, vg.stats().fallbacks >= 3)
    ]], { VGPU_GL = "fail_compile" })
    assert.equal("9900\t4950\t328350\t0\ttrue\n", stdout)
    assert_one_warning(stderr, "could not compile")
  end)

  it("never applies an update twice, whichever of its shaders fails", function()
    for first_to_fail = 1, 6 do
      local stdout = run([[
        local positions = vg.eval(vg.arange(1000) % 2 + 1):to "gl"
        print(ramp(2):at(positions):add(1):sum():item(), vg.stats().fallbacks > 0)
      ]], { VGPU_GL = "fail_compile=" .. first_to_fail })
      assert.equal("1001\ttrue\n", stdout)
    end
  end)

  it("moves work to the CPU while memory is short, and takes it back afterwards", function()
    local stdout, stderr = run([[
      local x, results = ramp(100000), {}
      for i = 1, 5 do results[i] = vg.eval(x + i) end
      local fallbacks = vg.stats().fallbacks
      for i, y in ipairs(results) do assert(y[-1] == 99999 + i) y:free() end
      print(fallbacks, vg.eval(x * 2)[-1], vg.stats().fallbacks - fallbacks)
    ]], { VGPU_GL = "memory=1400000" })
    assert.equal("3\t199998\t0\n", stdout)
    assert_one_warning(stderr, "out of memory")
  end)

  it("makes lost data an error, and carries on in a new context", function()
    local stdout, stderr = run([[
      local kept = ramp(10)
      local first = vg.eval(kept + 1)
      local second = kept:cumsum()
      for _ = 1, 2 do
        for _, lost in ipairs { first, second } do
          assert(error_of(lost.tolist, lost):find "lost")
          assert(error_of(function() return (lost * 2):sum():item() end):find "lost")
        end
        assert(vg.eval(kept)[10] == 9 and (kept + 1):sum():item() == 55)
      end
      print(vg.stats().fallbacks)
    ]], { VGPU_GL = "lose_context=2" })
    assert.equal("0\n", stdout)
    assert_one_warning(stderr, "was lost")
  end)

  it("loses only its latest results, if it finds late that memory is short", function()
    local stdout, stderr = run([[
      local older = ramp(10):cumsum()
      assert(older[10] == 45)
      local spoiled = older:cumsum()
      assert(error_of(spoiled.tolist, spoiled):find "out of memory")
      assert(error_of(function() return (spoiled * 2):sum():item() end):find "out of memory")
      print(older:cumsum()[10], vg.stats().uploads, vg.stats().fallbacks)
    ]], { VGPU_GL = "late_memory=2" })
    assert.equal("165\t1\t0\n", stdout)
    assert_one_warning(stderr, "out of memory")
  end)

  it("never gives a wrong sum, whichever dispatch is the one that is short of memory", function()
    for dispatch = 1, 4 do
      run([[
        local x, errors = ramp(10), 0
        local function total() return x[vg.eval(ramp(5) + 1)]:cumsum():sum():item() end
        for _ = 1, 3 do
          local ok, got = pcall(total)
          assert(ok and got == 20 or not ok and got:find "out of memory", got)
          errors = errors + (ok and 0 or 1)
        end
        assert(errors == 1)
      ]], { VGPU_GL = "late_memory=" .. dispatch })
    end
  end)
end)

describe("a process that uses GL", function()
  local FORK = [[
    ffi.cdef "int fork(void); int waitpid(int, int *, int);"
    local function in_child(action)
      io.stdout:flush()
      local child, status = ffi.C.fork(), ffi.new "int[1]"
      if child == 0 then
        action()
        os.exit(0, true)
      end
      assert(ffi.C.waitpid(child, status, 0) == child and status[0] == 0)
    end
  ]]

  it("can fork: the child computes on the CPU, and cannot read what is only on the device", function()
    local stdout, stderr = run(FORK .. [[
      local kept = ramp(10)
      local resident = kept:cumsum()
      in_child(function()
        print((kept * 2):sum():item(), vg.stats().fallbacks, error_of(resident.tolist, resident):match "forked")
        print(error_of(ramp, 3):match "forked")
        vg.clear()
      end)
      print(resident[-1])
    ]])
    assert.equal("90\t1\tforked\nforked\n45\n", stdout)
    assert_one_warning(stderr, "forked")
  end)

  it("can fork first, and use GL on both sides", function()
    local stdout = run(FORK .. [[
      local function work() print(ramp(10):cumsum()[-1], vg.stats().gpu_calls) end
      in_child(work)
      work()
    ]])
    assert.equal("45\t1\n45\t1\n", stdout)
  end)

  it("exits cleanly with work in flight", function()
    for _, ending in ipairs { "", "os.exit(0)", "os.exit(0, true)" } do
      local stdout, stderr = run([[
        local x = ramp(200000)
        for _ = 1, 40 do x = x:cumsum() end
        print(vg.stats().gpu_calls)
      ]] .. ending)
      assert.same({ "40\n", "" }, { stdout, stderr })
    end
  end)

  it("keeps its own context, and that context's state", function()
    local stdout = run([[
      ffi.cdef [=[
        void *eglGetPlatformDisplay(unsigned, void *, void *), *eglGetProcAddress(const char *);
        void *eglCreateContext(void *, void *, void *, const int *), *eglGetCurrentContext(void);
        unsigned eglInitialize(void *, int *, int *), eglMakeCurrent(void *, void *, void *, void *), eglQueryAPI(void);
      ]=]
      local egl = ffi.load "libEGL.so.1"
      local SURFACELESS, VERSION, NONE, COPY_BUFFER = 0x31dd, 0x3098, 0x3038, 0x8f37
      local display = egl.eglGetPlatformDisplay(SURFACELESS, nil, nil)
      assert(egl.eglInitialize(display, nil, nil) == 1)
      local own, api = egl.eglCreateContext(display, nil, nil, ffi.new("int[3]", VERSION, 3, NONE)), egl.eglQueryAPI()
      assert(own ~= nil and egl.eglMakeCurrent(display, nil, nil, own) == 1)
      ffi.cast("void (*)(unsigned, unsigned)", egl.eglGetProcAddress "glBindBuffer")(COPY_BUFFER, 77)

      local total, bound = ramp(100000):cumsum()[100], ffi.new "int[1]"
      ffi.cast("void (*)(unsigned, int *)", egl.eglGetProcAddress "glGetIntegerv")(COPY_BUFFER, bound)
      print(total, vg.stats().gpu_calls, egl.eglGetCurrentContext() == own, egl.eglQueryAPI() == api, bound[0])
    ]])
    assert.equal("4950\t1\ttrue\ttrue\t77\n", stdout)
  end)

  it("can call in from several threads at once", function()
    local stdout = run([[
      ffi.cdef [=[
        void *luaL_newstate(void), luaL_openlibs(void *);
        int luaL_loadstring(void *, const char *), lua_pcall(void *, int, int, int);
        double lua_tonumber(void *, int);
        int pthread_create(uintptr_t *, void *, void *, void *), pthread_join(uintptr_t, uintptr_t *);
      ]=]
      local WORKER = [=[
        local vg, ffi = require "vgpu", require "ffi"
        local function work(argument)
          local id, right = tonumber(ffi.cast("uintptr_t", argument)), 0
          for n = 1, 100 do
            local x = vg.full({ n }, id, "float32"):to(n % 2 == 0 and "gl" or "gl:2")
            if vg.eval(x * 2):to("gl"):sum():item() == 2 * n * id then right = right + 1 end
          end
          return ffi.cast("void *", right)
        end
        return tonumber(ffi.cast("uintptr_t", ffi.cast("void *(*)(void *)", work)))
      ]=]
      local threads, right = ffi.new "uintptr_t[4]", ffi.new "uintptr_t[1]"
      for id = 1, 3 do
        local state = ffi.C.luaL_newstate()
        ffi.C.luaL_openlibs(state)
        assert(ffi.C.luaL_loadstring(state, WORKER) == 0 and ffi.C.lua_pcall(state, 0, 1, 0) == 0)
        local work = ffi.cast("void *", ffi.C.lua_tonumber(state, -1))
        assert(ffi.C.pthread_create(threads + id, nil, work, ffi.cast("void *", id)) == 0)
      end
      for id = 1, 3 do
        ffi.C.pthread_join(threads[id], right)
        io.write(tonumber(right[0]), " ")
      end
      print(vg.stats().fallbacks)
    ]], { VGPU_GL = "twins" })
    assert.equal("100 100 100 0\n", stdout)
  end)
end)
