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
  end)
end

describe("on gl, routines", function()
  it("have their derivatives there", function() routines.derivatives "float32" end)

  it("blame only what came of a bad matrix, and name the op", function()
    local a = vg.ones(2, 2, "float32", "gl")
    local bad, good = vg.linalg.cholesky(a), vg.linalg.cholesky(a + 3 * vg.eye(2, { dtype = "float32" }))
    assert.equal(2, good[{ 1, 1 }])
    support.raises(function() return bad:tolist() end, "linalg.cholesky: the matrix is not positive definite")
    support.raises(function() return vg.jit(function(m) return vg.linalg.inv(m) * 2 end)(a):tolist() end, "linalg.inv: ")
  end)

  it("fall back for a larger matrix", function()
    local a = 2 * vg.eye(33, { device = "gl" })
    local counts, x = support.stats_delta(function() return vg.eval(vg.linalg.inv(a)) end)
    assert.same({ 2, "gl", 16.5 }, { counts.fallbacks, x.device, x:sum():item() })
  end)

  local SAMPLE = [[
    local routines = require "spec.support.gl_routines"
    routines.fft("float32", { 60, 77, 67 })
    routines.linalg("float32", { 4 })
    routines.refusals "float32"
  ]]
  local FLOOR = "bindings=4,block=65536,groups=3,invocations=128,loops=2048"
  for title, env in pairs {
    ["GLES 3.1, with the lowest limits"] = { VGPU_GL = "es,as_hardware," .. FLOOR, MESA_GLES_VERSION_OVERRIDE = "3.1" },
    softpipe = { GALLIUM_DRIVER = "softpipe", LIBGL_ALWAYS_SOFTWARE = "1", VGPU_GL = "as_hardware" },
  } do
    it("run in valid shaders on " .. title, function()
      env.VGPU_GL_DUMP = support.scratch()
      support.succeeds(support.run_lua(SAMPLE, { env = env, timeout = 300 }))
      support.succeeds(support.run("glslangValidator fft-* linalg-*", { cwd = env.VGPU_GL_DUMP }))
    end)
  end
end)
