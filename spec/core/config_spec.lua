-- Settings, the list of devices, and the counters.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises = support.raises

describe("vg.config", function()
  tensors.configure {}

  it("starts on auto and float64, and returns a copy", function()
    vg.config().dtype = "float32"
    assert.same({ "auto", "float64" }, { vg.config().device, vg.config().dtype })
  end)

  it("changes only what it is given", function()
    local want = vg.config()
    want.threads, want.gpu_threshold = 3, 12345
    vg.config { threads = 3, gpu_threshold = 12345 }
    assert.same(want, vg.config())
  end)

  it("says where new tensors live, and leaves the old ones", function()
    local old = vg.ones(2)
    vg.config { device = "gl" }
    assert.same({ "gl", "cpu", "gl" }, { vg.ones(2).device, (old + 1).device, (old + vg.ones(2)).device })
  end)

  it("changes nothing when one setting is bad", function()
    local before = vg.config()
    raises(function() vg.config { dtype = "float32", threads = 0 } end, "config", "threads")
    raises(function() vg.config { device = "cpu", dtype = "int32" } end, "int32")
    raises(function() vg.config { gpu_threshold = vg.nan } end, "gpu_threshold", "nan")
    raises(function() vg.config { device = "cuda" } end, "cuda", "'gl'")
    raises(function() vg.config { thread = 2 } end, "thread", "cache_dir")
    assert.same(before, vg.config())
  end)

  it("reads the environment", function()
    local source = 'local c = require("vgpu").config() print(c.device, c.threads, c.cache_dir)'
    local folder = support.scratch()
    local env = { VGPU_DEVICE = "cpu", VGPU_THREADS = "3", VGPU_CACHE_DIR = folder }
    assert.equal("cpu\t3\t" .. folder .. "\n", support.succeeds(support.run_lua(source, { env = env })))
    env = { VGPU_CACHE_DIR = false, XDG_CACHE_HOME = folder }
    assert.matches(folder .. "/vgpu\n", support.succeeds(support.run_lua(source, { env = env })), 1, true)
    local result = support.run_lua(source, { env = { VGPU_THREADS = "many" } })
    assert.equal(1, result.status)
    assert.matches("VGPU_THREADS.*many", result.stderr)
  end)
end)

describe("vg.devices", function()
  it("lists the CPU first, then GL", function()
    local cpu, gl = unpack(vg.devices())
    assert.same({ "cpu", "gl", "boolean" }, { cpu.name, gl.name, type(gl.hardware) })
    assert.matches("thread", cpu.description)
  end)
end)

describe("vg.stats", function()
  it("counts the user's calls by name, operators included", function()
    local x = vg.ones(3)
    local calls = support.stats_delta(function() return (-x + x:sin() + x):softmax() end).op_calls
    assert.same({ 1, 2, 1, 1, 0 }, { calls.negative, calls.add, calls.sin, calls.softmax, calls.exp or 0 })
  end)

  it("counts dispatches by device, and transfers", function()
    local x = vg.eval(vg.ones(100000))
    local on_cpu = support.stats_delta(function() return vg.eval(x * 2) end)
    assert.same({ 1, 1, 0, 0 }, { on_cpu.dispatches, on_cpu.cpu_calls, on_cpu.gpu_calls, on_cpu.uploads })
    local on_gl = support.stats_delta(function() return (x:to("gl") * 2):tobytes() end)
    assert.same({ 1, 1, 1, 1 }, { on_gl.dispatches, on_gl.gpu_calls, on_gl.uploads, on_gl.downloads })
  end)

  it("shows that vg.clear forgets the loaded kernels", function()
    vg.eval(vg.ones(100, { device = "gl" }):sin())
    assert.is_true(vg.stats().kernels > 0)
    vg.clear()
    assert.equal(0, vg.stats().kernels)
  end)

  it("is also readable text, as vg.report", function()
    local stats = vg.stats()
    assert.matches(("dispatches +%d: %d on the CPU"):format(stats.dispatches, stats.cpu_calls), vg.report())
  end)
end)
