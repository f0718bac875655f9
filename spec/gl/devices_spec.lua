-- Choosing a GPU, leaving the choice to `auto`, and keeping programs between processes.

local support = require "spec.support"

local function run(script, env)
  return support.succeeds(support.run_lua('local vg = require "vgpu"\n' .. script, { env = env }))
end

describe("auto", function()
  local SCRIPT = [[
    local small, large = vg.eval(vg.ones({ 10 }, "float32")), vg.eval(vg.ones({ 5000 }, "float32"))
    local result = large * 2
    print((small * 2).device, result.device, (result[{ { 1, 3 } }] + 1).device, large.device, result:sum():item())
  ]]

  it("sends large work to a GPU, where the results stay, and moves no tensor", function()
    assert.equal("cpu\tgl\tgl\tcpu\t10000\n", run("vg.config { software_gpu = true, gpu_threshold = 1000 }" .. SCRIPT))
  end)

  it("never picks a software renderer by itself", function()
    local stdout = run("vg.config { gpu_threshold = 1000 }" .. SCRIPT .. "print(vg.devices()[2].hardware)")
    assert.truthy(stdout == "cpu\tcpu\tcpu\tcpu\t10000\nfalse\n" or stdout == "cpu\tgl\tgl\tcpu\t10000\ntrue\n", stdout)
  end)

  it("keeps float64 from a GPU that lacks it", function()
    local script = [[
      vg.config { software_gpu = true, gpu_threshold = 1000 }
      print((vg.ones(5000) * 2).device, (vg.ones({ 5000 }, "float32") * 2).device, vg.stats().fallbacks)
    ]]
    assert.equal("cpu\tgl\t0\n", run(script, { VGPU_GL = "es" }))
  end)
end)

-- Mesa can give llvmpipe a hardware GPU's name. Its measured speed is then scaled so far that no load can matter.
describe("auto, with a hardware GPU,", function()
  local QUICK, SLOW = "speed=1000000000", "speed=1"
  local folder = support.scratch()

  -- Returns the devices of the results, and how many times it measured.
  local function placed(knobs, script)
    local env = { force_gl_renderer = "NVIDIA A100", VGPU_GL = knobs, VGPU_CACHE_DIR = folder, VGPU_LOG = "1" }
    local result = support.run_lua([[
      local vg = require "vgpu"
      vg.config { software_gpu = true, gpu_threshold = 1000 }
      assert(vg.devices()[2].hardware)
      local function square(x) return x:matmul(x) end
      local function ones(side, dtype) return vg.eval(vg.ones({ side, side }, dtype)) end
    ]] .. script, { env = env })
    return { support.succeeds(result), (select(2, result.stderr:gsub("measured in", ""))) }
  end

  it("measures it only after enough work, once for the machine, and goes by that and not by its name", function()
    local twice = "print(square(ones(30, 'float32')).device, square(ones(90, 'float32')).device)"
    assert.same({ "cpu\n", 0 }, placed(QUICK, "print(square(ones(30, 'float32')).device)"))
    assert.same({ "cpu\tgl\n", 1 }, placed(QUICK, twice))
    assert.same({ "gl\tgl\n", 0 }, placed(QUICK, twice))
    assert.same({ "cpu\tcpu\n", 0 }, placed(SLOW, twice))
  end)

  it("measures at once for traced work, and 64-bit dtypes apart", function()
    local traced = "local y = vg.jit(square)(ones(30, 'float64')) print(y.device, y[{ 1, 1 }], vg.stats().fallbacks)"
    assert.same({ "cpu\t30\t0\n", 0 }, placed(QUICK .. ",es", traced))
    assert.same({ "gl\t30\t0\n", 1 }, placed(QUICK, traced))
  end)
end)

describe("float64 that the driver emulates", function()
  local WARNING = "warning: gl:1 only emulates float64"

  -- Returns what the script printed, the warnings, and the kinds of shader that were built.
  local function outcome(knobs, script, cache)
    local env = { force_gl_renderer = "A GPU", VGPU_GL = knobs, VGPU_GL_DUMP = support.scratch() }
    env.VGPU_CACHE_DIR = cache or support.scratch()
    local result = support.run_lua('local vg = require "vgpu"\n' .. script, { env = env })
    local kinds = support.succeeds(support.run { "ls", env.VGPU_GL_DUMP }):gsub("%-%x+%.comp\n", " ")
    return { support.succeeds(result), select(2, result.stderr:gsub(WARNING, "")), kinds }
  end

  it("runs on the CPU with one warning, which two tiny shaders decide once for the machine", function()
    local cache, script = support.scratch(), [[
      local x, single = vg.arange(4):to "gl", vg.array({ 1, 2 }, { dtype = "float32", device = "gl" })
      print(x:softmax():argmax():item(), x:dot(x):item(), (single:astype "float64" / 3):sum():astype("float32"):item())
      print(vg.stats().gpu_calls, single:cumsum()[2], vg.stats().gpu_calls)
    ]]
    assert.same({ "4\t14\t1\n0\t3\t1\n", 1, "cumulate probe probe " }, outcome("soft_float64", script, cache))
    assert.same({ "4\t14\t1\n0\t3\t1\n", 1, "cumulate " }, outcome("soft_float64", script, cache))
  end)

  it("is not suspected of a GPU that has float64", function()
    local script = 'print(vg.arange(4):to("gl"):cumsum()[4], vg.stats().fallbacks)'
    assert.same({ "6\t0\n", 0, "cumulate probe probe " }, outcome("", script))
  end)

  it("is kept from the GPU by auto, and a small script does not wait to learn that", function()
    local script = [[
      vg.config { software_gpu = true, gpu_threshold = 1000 }
      local x = vg.eval(vg.ones(%d, %d))
      print(x:matmul(x).device, x:matmul(x).device, vg.stats().fallbacks)
    ]]
    local knobs = "soft_float64,speed=1000000000"
    assert.same({ "cpu\tcpu\t0\n", 0, "" }, outcome(knobs, script:format(30, 30)))
    assert.same({ "cpu\tcpu\t0\n", 1, "probe probe " }, outcome(knobs, script:format(90, 90)))
  end)
end)

describe("a second GPU", function()
  it("has a name, runs work, and trades tensors with the first through the host", function()
    local script = [[
      local first = vg.arange(5, { device = "gl" }):cumsum()
      local second = vg.eval(first:to "gl:2" * 2)
      print(vg.devices()[3].name, first.device, second.device, second[-1], (first + second)[-1], vg.stats().fallbacks)
    ]]
    assert.equal("gl:2\tgl\tgl:2\t20\t30\t0\n", run(script, { VGPU_GL = "twins" }))
  end)

  it("is an error where there is none", function()
    assert.matches("gl:99.*no GPU of that number", run 'print(select(2, pcall(vg.ones, { 1 }, { device = "gl:99" })))')
  end)
end)

describe("program binaries", function()
  local SCRIPT = [[
    local x = vg.arange(12, { device = "gl" }):reshape(3, 4)
    local total, stats = (x:matmul(x.T):cumsum(1) * 2):sum():item(), vg.stats()
    print(total, stats.fallbacks, stats.compiles, stats.disk_hits)
  ]]

  -- Returns compiles and disk hits.
  local function counts(env)
    env.GALLIVM_PERF = env.GALLIVM_PERF or false
    local compiles, hits = run(SCRIPT, env):match "^3480\t0\t(%d+)\t(%d+)\n$"
    return { assert(tonumber(compiles)), tonumber(hits) }
  end

  local folder, programs
  before_each(function()
    folder = support.scratch()
    programs = counts({ VGPU_CACHE_DIR = folder })[1]
    assert.is_true(programs > 0)
  end)

  it("spare a second process every compile, unless its driver is another", function()
    assert.same({ 0, programs }, counts { VGPU_CACHE_DIR = folder })
    assert.same({ programs, 0 }, counts { VGPU_CACHE_DIR = folder, MESA_GL_VERSION_OVERRIDE = "4.4" })
  end)

  -- llvmpipe refuses binaries that were made under other compiler options, though its description is the same.
  it("are rebuilt when the driver rejects them", function()
    assert.same({ programs, 0 }, counts { VGPU_CACHE_DIR = folder, GALLIVM_PERF = "nopt" })
    assert.same({ 0, programs }, counts { VGPU_CACHE_DIR = folder, GALLIVM_PERF = "nopt" })
  end)
end)
