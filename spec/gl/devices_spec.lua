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
