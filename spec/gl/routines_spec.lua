-- Fourier transforms, elimination and fits in shaders: see spec/support/gl_routines.lua.

local routines = require "spec.support.gl_routines"
local support = require "spec.support"
local vg = require "vgpu"

for _, dtype in ipairs { "float32", "float64" } do
  describe("on gl, in " .. dtype .. ",", function()
    it("Fourier transforms of every kind and length are as accurate as the CPU's", function()
      routines.fft(dtype, { 1, 2, 3, 4, 5, 7, 8, 30, 49, 61, 67, 122, 134, 1000, 1009, 4096 })
    end)
    it("small matrices are solved, inverted and factored", function() routines.linalg(dtype, { 1, 2, 5, 32 }) end)
    it("bad matrices are refused", function() routines.refusals(dtype) end)
    it("fits agree with the CPU's, and seldom read", function() routines.fit(dtype) end)
  end)
end

describe("on gl, routines", function()
  it("have their derivatives there", function() routines.derivatives "float32" end)

  it("blame only what came of a bad matrix, and name the op", function()
    local a = vg.ones(2, 2, "float32", "gl")
    local bad, good = vg.linalg.cholesky(a), vg.linalg.cholesky(a + 3 * vg.eye(2, { dtype = "float32" }))
    assert.equal(2, good[{ 1, 1 }])
    support.raises(function() return bad:tolist() end, "linalg.cholesky: the matrix is not positive definite")
    support.raises(function() return vg.linalg.inv(a):tolist() end, "linalg.solve or inv: the matrix is singular")
    support.raises(function() return vg.linalg.solve_triangular(a * 0, a):tolist() end, "linalg.solve_triangular: the")
    local doubled = vg.jit(function(m) return vg.linalg.inv(m) * 2 end)
    support.raises(function() return doubled(a):tolist() end, "linalg.inv: the matrix is singular")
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

  it("fit with weights, a likelihood, many points or a fixed parameter", function() routines.fit_options "float32" end)
  it("leave a fit's doubtful models to the CPU", routines.fit_doubts)

  it("fit more models than a batch holds", function()
    local level = vg.ufunc { function(t, a) return a * t end, variables = { "t" }, parameters = { { "a", 1 } } }
    local t, slopes = vg.array({ 1, 2 }, "float32", "gl"), vg.arange(2 ^ 17 + 5, { dtype = "float32", device = "gl" })
    local counts, r = support.stats_delta(function()
      return vg.fit(level, { t }, vg.outer(slopes + 1, t), { initial = { a = slopes } })
    end)
    assert.equal(0, counts.fallbacks)
    vg.testing.assert_allclose(r.parameters.a, slopes + 1, { rtol = 1e-6 })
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
    ]]
    support.succeeds(support.run_lua(script, { env = { VGPU_GL = "fail_compile" } }))
  end)

  local SAMPLE = [[
    local routines = require "spec.support.gl_routines"
    routines.fft("float32", { 60, 77, 67 })
    routines.linalg("float32", { 4 })
    routines.refusals "float32"
    routines.fit "float32"
    routines.fit_doubts()
  ]]
  local FLOOR = "bindings=4,block=65536,groups=3,invocations=128,loops=2048"
  for title, env in pairs {
    ["GLES 3.1, with the lowest limits"] = { VGPU_GL = "es,as_hardware," .. FLOOR, MESA_GLES_VERSION_OVERRIDE = "3.1" },
    softpipe = { GALLIUM_DRIVER = "softpipe", LIBGL_ALWAYS_SOFTWARE = "1", VGPU_GL = "as_hardware" },
  } do
    it("run in valid shaders on " .. title, function()
      env.VGPU_GL_DUMP = support.scratch()
      support.succeeds(support.run_lua(SAMPLE, { env = env, timeout = 300 }))
      support.succeeds(support.run("glslangValidator fft-* linalg-* fit-*", { cwd = env.VGPU_GL_DUMP }))
    end)
  end
end)
