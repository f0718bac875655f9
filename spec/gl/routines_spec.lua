-- Fourier transforms, elimination and fits in shaders: see spec/support/gl_routines.lua.

local C = require("vgpu.core.engine").C
local routine = require "vgpu.compose.routine"
local routines = require "spec.support.gl_routines"
local support = require "spec.support"
local vg = require "vgpu"

describe("on gl, routines", function()
  it("transform any length as accurately as the CPU", function()
    for _, dtype in ipairs { "float32", "float64" } do
      routines.fft(dtype, { 1, 2, 3, 4, 5, 7, 8, 30, 49, 61, 67, 122, 134, 1000, 1009 })
    end
  end)

  it("solve, invert and factor small matrices", function()
    routines.linalg("float64", { 5, 32 })
    routines.linalg("complex128", { 5 })
  end)

  it("refuse bad matrices", function() routines.refusals "float64" end)
  it("have their derivatives there", function() routines.derivatives "float64" end)

  it("raise from the call itself, so that pcall can test a matrix, and name the op", function()
    local a = vg.ones(2, 2, "float64", "gl")
    support.raises(function() return vg.linalg.cholesky(a) end, "linalg.cholesky: the matrix is not positive definite")
    assert.equal(2, vg.linalg.cholesky(a + 3 * vg.eye(2))[{ 1, 1 }])
    support.raises(function() return vg.linalg.inv(a) end, "linalg.inv: the matrix is singular")
    support.raises(function() return vg.linalg.solve_triangular(a * 0, a) end, "linalg.solve_triangular: the")
    support.raises(function() return vg.linalg.inv(a:broadcast_to(1, 1, 1, 1, 2, 2, 2)) end, "{1, 1, 1, 1, 1} of the")
    local doubled = vg.jit(function(m) return vg.linalg.inv(m) * 2 end)
    support.raises(function() return doubled(a) end, "linalg.inv: the matrix is singular")
  end)

  it("run where their help says that they do", function()
    local a, tried = vg.array({ { 3, 1 }, { 1, 2 } }, "float32", "gl"), 0
    for _, group in ipairs { "fft", "linalg" } do
      for _, name in ipairs(vg.list_ops()[group]) do
        local help, f = vg.help(name), name:find "%." and vg[group][name:match "%.(.*)"] or vg[name]
        local counts, ran = support.stats_delta(function()
          return (pcall(function() return vg.eval((f(a, help:find "^[^(]*%(a, b[,)]" and a or nil))) end))
        end)
        if ran then
          assert.equal(counts.fallbacks == 0, help:find "Devices: .*gl" ~= nil, name)
          tried = tried + 1
        end
      end
    end
    assert.is_true(tried >= 35, tried) -- the others take more than matrices
  end)

  it("fall back for a larger matrix", function()
    local a = 2 * vg.eye(33, { device = "gl" })
    local counts, x = support.stats_delta(function() return vg.eval(vg.linalg.inv(a)) end)
    assert.same({ 2, "gl", 16.5 }, { counts.fallbacks, x.device, x:sum():item() })
  end)

  it("fit more models than a batch holds, and download only one in doubt that has too many points", function()
    local script = [[
      local vg = require "vgpu"
      local level = vg.ufunc { function(t, a) return a * t end, variables = { "t" }, parameters = { { "a", 1 } } }
      local t, slopes = vg.linspace(1, 2, 2 ^ 15 - 1):astype "float32", vg.arange(129):astype "float32"
      local y = vg.outer(slopes + 1, t):at({ 7, 1 }):set(0 / 0):to "gl"
      local r = vg.fit(level, { t }, y, { initial = { a = slopes + 0.5 } })
      assert(r.status[7] == 4 and r.converged:sum():item() == 128 and vg.stats().fallbacks == 1)
      vg.testing.assert_allclose(r.parameters.a:to "cpu", (slopes + 1):at(7):set(6.5), { rtol = 1e-6 })
    ]]
    local result, total = support.run_lua(script, { env = { VGPU_LOG = "1" } }), 0
    support.succeeds(result)
    for bytes in result.stderr:gmatch "download: (%d+) bytes" do total = total + tonumber(bytes) end
    assert.equal(1, math.floor(total / (4 * 2 ^ 15) + 0.5))
  end)

  it("take a fit's second pass too", function() routines.fit_doubts(true) end)

  it("leave a fit in doubt if llvmpipe cuts its step short", function()
    -- A first step of 16 parameters, which is damped afresh as it meets each of their bounds.
    local n, models = 16, 8
    local first = C.VG_FIT_VECTORS_AT + C.VG_FIT_TRIAL * n
    local trials = { {}, { first + 1, first + n } }
    local records, sums = {}, {}
    for model = 1, models do
      local record, own = vg.zeros(C.VG_FIT_VECTORS_AT + (C.VG_FIT_COVARIANCES + n + 1) * n):tolist(), {}
      record[C.VG_FIT_WEIGHTED_AT + 1] = 40
      for i = 1, n do
        record[C.VG_FIT_VECTORS_AT + C.VG_FIT_LOW * n + i] = -1e-6
        record[C.VG_FIT_VECTORS_AT + C.VG_FIT_HIGH * n + i] = 1e-6
        for k = 1, i do table.insert(own, k == i and 1 or 0.999) end
      end
      for i = 1, n + 3 do table.insert(own, i <= n and 0.5 * math.sin(i * model) or 9) end
      records[model], sums[model] = record, own
    end
    local function step(device)
      local operands = { vg.array(records, "float32", device), vg.array(sums, "float32", device) }
      return routine("fit", operands, { n, 40, 0, 200, 1, 1, 1, 0, 1 }):to "cpu"
    end
    local want, got, cut = step "cpu", step "gl", 0
    for model = 1, models do
      local own = got[model]:tolist()
      if own[C.VG_FIT_STATUS_AT + 1] == C.VG_FIT_IN_DOUBT then
        assert.same({ 1, 0 }, { own[C.VG_FIT_FINISHED_AT + 1], own[C.VG_FIT_ITERATIONS_AT + 1] })
        cut = cut + 1
      else
        vg.testing.assert_allclose(got[trials][model], want[trials][model], { atol = 1e-8 })
      end
    end
    assert.equal(0, want[{ {}, C.VG_FIT_FINISHED_AT + 1 }]:sum():item())
    assert.is_true(cut > 0 or not vg.devices()[2].description:find "llvmpipe")
  end)

  it("take a fit's steps on the CPU where there is no shader for them", function()
    local script = [[
      local vg = require "vgpu"
      local x = vg.linspace(0, 2, 9)
      local y = vg.outer({ 2, 3 }, vg.exp(-x)) + 1 + 0.01 * vg.cos(40 * x)
      for _, dtype in ipairs { "float32", "float64" } do
        local fit_alike = require("spec.support.gl_routines").fit_alike
        local r, fallbacks = fit_alike(vg.models.exponential(1), x:astype(dtype), y:astype(dtype), {})
        assert(r.converged:all() and fallbacks > 8)
      end
      local r = require("spec.support.gl_routines").fit_alike(vg.models.exponential(1), x, y * 1e-200, {})
      assert(r.converged:all()) -- in the second pass
    ]]
    support.succeeds(support.run_lua(script, { env = { VGPU_GL = "fail_compile" } }))
  end)

  local function run_with(env, calls)
    env.VGPU_GL_DUMP = support.scratch()
    local script = 'local routines = require "spec.support.gl_routines"\n' .. calls
    support.succeeds(support.run_lua(script, { env = env, timeout = 300 }))
    support.succeeds(support.run("glslangValidator fft-* linalg-* fit-*", { cwd = env.VGPU_GL_DUMP }))
  end

  it("run in valid shaders on GLES 3.1, with the lowest limits", function()
    local limits = "es,as_hardware,bindings=4,block=65536,groups=3,invocations=128,loops=2048"
    run_with({ VGPU_GL = limits, MESA_GLES_VERSION_OVERRIDE = "3.1" }, [[
      routines.fft("float32", { 60, 77, 67 })
      routines.large()
      routines.refusals "float32"
      routines.fit "float32"
      routines.fit_options "float32"
      routines.fit_doubts()
    ]])
  end)

  it("run on softpipe", function()
    run_with({ GALLIUM_DRIVER = "softpipe", LIBGL_ALWAYS_SOFTWARE = "1", VGPU_GL = "as_hardware" }, [[
      routines.fft("float32", { 84 })
      routines.linalg("complex64", { 3 })
      routines.fit_few "float32"
    ]])
  end)
end)
