local support = require "spec.support"
local vg = require "vgpu"

local VGPU = support.root .. "/lua/bin/vgpu"
local NO_PATHS = { LUA_PATH = false, LUA_CPATH = false }
local AWKWARD = { "a b", "", "it's", '"$(touch pwned)"', "`touch pwned`; *", "line\nbreak", "-e", "--help", "é\\" }

local function vgpu(...) return support.run({ VGPU, ... }, { env = NO_PATHS, cwd = support.scratch() }) end
local function output(...) return support.succeeds(vgpu(...)) end
local function script(source) return support.write_file(support.scratch() .. "/my script's.lua", source) end

local function fails(result, status, part)
  assert.equal(status, result.status)
  assert(result.stderr:find(part, 1, true), result.stderr)
end

describe("the vgpu command", function()
  it("runs code with vg loaded, from any folder and through links", function()
    assert.equal("6\n", output("-e", "x = vg.arange(4)", "-e", "print(x:sum())"))
    local result = support.run(("ln -s %s first && ln -s first second && ./second -e 'print(vg.ones(2):sum())'"):format(
      support.quote(VGPU)), { env = NO_PATHS, cwd = support.scratch() })
    assert.equal("2\n", support.succeeds(result))
  end)

  it("gives a script its arguments untouched", function()
    local path = script "#!/usr/bin/env vgpu\nio.write(arg[0], '|', #arg, '|', table.concat({...}, '|'))"
    assert.equal(path .. "|9|" .. table.concat(AWKWARD, "|"), output("--device", "cpu", path, unpack(AWKWARD)))
  end)

  it("runs standard input as a script, or as a prompt after -i", function()
    assert.equal("x\n", support.succeeds(support.run({ VGPU, "-", "x" }, { stdin = "print(...)" })))
    assert.equal("4\n", support.succeeds(support.run({ VGPU, "-i", script "n = 2" }, { stdin = "n * n" })))
  end)

  it("exits with the script's status, 1 for an error and 2 for misuse", function()
    assert.equal(7, vgpu("-e", "os.exit(7)").status)
    fails(vgpu("-e", "x = = 1"), 1, "(command line):1:")
    fails(vgpu("missing.lua"), 1, "cannot open missing.lua")
    fails(vgpu("-e", "error()"), 1, "nil")
    fails(vgpu("-e", "local function f() return 1 + f() end f()"), 1, "stack overflow")
    fails(support.run(support.quote(VGPU) .. " ops >/dev/full"), 1, "cannot write")
    fails(vgpu("--frobnicate"), 2, "unknown option '--frobnicate'")
    fails(vgpu("-e"), 2, "-e needs a value")
    fails(vgpu("cache", "claer"), 2, "'claer'")
  end)

  it("shows the user's frames of an error, and none of its own", function()
    local result = vgpu(script "local function inner()\n  vg.zeros(3):reshape(2)\nend\ninner()\n")
    fails(result, 1, "script's.lua:2 in 'inner'")
    assert.matches("^vgpu: [^\n]*script's%.lua:2: [^\n]*reshape[^\n]*\n[^\n]*\n[^\n]*script's%.lua:4\n$", result.stderr)
  end)

  it("chooses the device", function()
    assert.equal("gl\n", output("--device=gl", "-e", "print(vg.zeros(2).device)"))
    fails(vgpu("--device", "abacus", "-e", "print(1)"), 1, "vgpu: config: unknown device 'abacus'")
    fails(support.run({ VGPU, "-e", "vg.zeros(1)" }, { env = { VGPU_DEVICE = "abacus" } }), 1, "VGPU_DEVICE")
  end)

  it("describes itself", function()
    assert.equal("vgpu " .. vg.version .. "\n", output("--version"))
    assert.matches("^usage: vgpu", output("--help"))
    local info = output("info")
    for _, device in ipairs(vg.devices()) do assert.truthy(info:find(device.description, 1, true)) end
  end)

  it("says why there is no GL", function()
    local result = support.run({ VGPU, "info" }, { env = { __EGL_VENDOR_LIBRARY_FILENAMES = "/nonexistent" } })
    assert.matches("\ngl +not available: [^\n]*EGL", support.succeeds(result))
  end)

  it("lists and describes ops", function()
    local listed = {}
    for name in output("ops"):gmatch("%S+") do listed[name] = true end
    for _, group in pairs(vg.list_ops()) do
      for _, name in ipairs(group) do assert.is_true(listed[name], name) end
    end
    assert.equal(vg.help("sum") .. "\n", output("ops", "sum"))
  end)
end)

describe("vgpu check", function()
  local function check(env, ...) return support.run({ VGPU, "check", ... }, { env = env, timeout = 120 }) end

  it("compares and times the chosen device, and names a software renderer as such", function()
    local report = support.succeeds(check({ VGPU_GL = "es" }, "--device", "gl"))
    for _, line in ipairs {
      "renderer +software", "special values, float32 +agrees", "copy +[%d.]+ GB/s", "launch +[%d.]+ us",
      "softmax +[%d.]+ GB/s, %d+%% of copy", "matmul +[%d.]+ GFLOP/s", "limits +no float64", "fallbacks +0\n",
      "float64 +not compared",
    } do
      assert.matches("\n  " .. line, report)
    end
    assert.matches("VGPU_GL=es.*\n11 agreed, 0 failed.*\npassed on gl; no hardware GPU was checked\n$", report)
    assert.is_nil(report:find "cpu against")
  end)

  it("fails when a dispatch silently does nothing, or when work falls back", function()
    local result = check({ VGPU_GL = "es,skip_dispatch=1,fail_compile=10" }, "--device", "gl")
    fails(result, 1, "the check failed")
    assert.matches("special values, float32 +FAILED: [^\n]* differ; number", result.stdout)
    assert.matches("a kernel, float32 +FAILED: it fell back.*\nFAILED\n$", result.stdout)
  end)

  it("does not pass when it has left steps out", function()
    local result = support.run_lua [[
      local screen, seconds = require "vgpu.core.screen", 0
      function screen.now()
        seconds = seconds + 10
        return seconds
      end
      require("vgpu").config { device = "cpu" }
      require "vgpu.cli.check"()
    ]]
    fails(result, 1, "ran out of time")
    assert.matches("agrees.*left out, for lack of time.* 0 failed.*\nINCOMPLETE\n$", result.stdout)
  end)

  it("checks the CPU where there is no GPU", function()
    local report = support.succeeds(check { __EGL_VENDOR_LIBRARY_FILENAMES = "/nonexistent" })
    assert.matches("\ngl +not available.*cpu against plain Lua.*GFLOP/s.*\n8 agreed, 0 failed", report)
    assert.matches("\npassed on cpu; no hardware GPU was checked\n$", report)
  end)
end)

describe("the vgpu command, wrapped in plain Lua as LuaRocks does", function()
  -- The module is in a folder that only the wrapper names.
  local function wrapped(words, environment)
    local folder = support.scratch()
    local modules = folder .. "/it's a \"tree\""
    support.succeeds(support.run { "ln", "-s", support.root, modules })
    local launcher = support.write_file(folder .. "/vgpu", support.read_file(VGPU))
    local setup = ("package.path = %q; package.cpath = %q"):format(
      modules .. "/lua/?.lua;" .. modules .. "/lua/?/init.lua;" .. package.path, modules .. "/build/?.so")
    local lua = support.succeeds(support.run "command -v lua5.1"):match("[^\n]*")
    local command = { "env", environment or "UNUSED=", lua, "-e", setup, launcher, unpack(words) }
    return support.run(command, { env = NO_PATHS, cwd = folder }), folder
  end

  it("passes on arguments as text, and the paths", function()
    local path = script "io.write(tostring(vg.ones(3):sum()), table.concat(arg, '|'))"
    local result, folder = wrapped { path, unpack(AWKWARD) }
    assert.equal("3" .. table.concat(AWKWARD, "|"), support.succeeds(result))
    assert.is_nil(io.open(folder .. "/pwned"))
  end)

  it("passes on the exit status, and death by a signal", function()
    assert.equal(200, wrapped({ "-e", "os.exit(200)" }).status)
    assert.equal(128 + 15, wrapped({ "-e", "os.execute('kill $PPID')" }).status)
  end)

  it("says when LuaJIT is missing", function() fails(wrapped({ "info" }, "PATH=/nonexistent"), 127, "needs LuaJIT") end)
end)
