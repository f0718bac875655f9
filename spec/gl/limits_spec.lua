-- GL against the CPU under each configuration of the driver, and the shaders of each against the reference compiler.

local support = require "spec.support"

local FLOOR = "bindings=4,block=65536,groups=3,invocations=128,loops=2048"

-- Without -l each file is compiled on its own. Returns their names.
local function validate(folder)
  support.succeeds(support.run("glslangValidator *.comp", { cwd = folder, timeout = 300 }))
  return support.succeeds(support.run { "ls", folder })
end

local function run_cases(env)
  local folder = support.scratch()
  env.VGPU_GL_DUMP = folder
  local result = support.run_lua('require "spec.support.gl_cases"()', { env = env, timeout = 300 })
  local description = support.succeeds(result)
  assert.equal("", result.stderr)
  local names = validate(folder)
  for kind in ("map fold rows matmul cumulate sort scatter"):gmatch "%S+" do
    assert.truthy(names:find(kind .. "-", 1, true), "no shader was dumped for " .. kind)
  end
  return description
end

describe("GL agrees with the CPU, in valid shaders,", function()
  it("with the driver's own limits", function() assert.matches("OpenGL 4", run_cases {}) end)

  it("with the lowest limits, scheduled as for hardware", function()
    assert.matches("OpenGL 4", run_cases { VGPU_GL = "as_hardware," .. FLOOR })
  end)

  it("on GLES 3.1", function()
    local env = { VGPU_GL = "es,as_hardware,bindings=4,invocations=128", MESA_GLES_VERSION_OVERRIDE = "3.1" }
    assert.matches("OpenGL ES 3", run_cases(env))
  end)
end)

-- Mesa's softpipe interprets shaders, a few invocations at a time, where llvmpipe compiles them to vector code.
describe("a second driver, softpipe,", function()
  it("agrees with the CPU on a sample of the cases, on special values and on loops", function()
    local script = [[
      require "spec.support.gl_cases"(3)
      require "spec.support.gl_identities" "float32"
      require("vgpu").config { dtype = "float32" }
      local gl_loops = require "spec.support.gl_loops"
      for _, c in ipairs(gl_loops.cases) do
        if c.portable then gl_loops.check(c) end
      end
      require "spec.support.gl_long_loops"(2000)
    ]]
    local env = { GALLIUM_DRIVER = "softpipe", LIBGL_ALWAYS_SOFTWARE = "1", VGPU_GL = "as_hardware,loops=2048" }
    assert.matches("softpipe", support.succeeds(support.run_lua(script, { env = env, timeout = 300 })))
  end)
end)

describe("every op's shader is valid", function()
  -- The driver need not compile them, so it is told to fail.
  local SCRIPT = [[
    local vg = require "vgpu"
    for name, arity in io.open("engine/ir/ops.def"):read("*a"):gmatch "\nOP%(([%w_]+), (%d)" do
      for _, dtype in ipairs { "float32", "float64", "int16", "uint64" } do
        local x = vg.array({ 1, 2 }, { dtype = dtype, device = "gl" })
        pcall(function() vg.eval(vg[name](unpack({ x, x, x }, 1, tonumber(arity)))) end) -- some ops refuse floats
      end
    end
  ]]

  for _, dialect in ipairs { "as_hardware", "es" } do
    it("under " .. dialect, function()
      local folder = support.scratch()
      local env = { VGPU_GL = "fail_compile," .. dialect, VGPU_GL_DUMP = folder }
      support.succeeds(support.run_lua(SCRIPT, { env = env }))
      assert.is_true(select(2, validate(folder):gsub("\n", "")) > 140)
    end)
  end
end)

describe("GLES", function()
  it("is used when there is no GL 4.3, and leaves float64 to the CPU", function()
    local script = [[
      local vg = require "vgpu"
      local x = vg.array({ 1, 2 }, { device = "gl" })
      print((x / 3)[1] == 1 / 3, vg.stats().fallbacks)
      print((vg.array({ 1, 2 }, { dtype = "float32", device = "gl" }) * 2):sum():item(), vg.stats().gpu_calls)
    ]]
    local result = support.run_lua(script, { env = { MESA_GL_VERSION_OVERRIDE = "3.3" } })
    assert.equal("true\t1\n6\t1\n", support.succeeds(result))
    assert.equal("", result.stderr)
  end)
end)

describe("VGPU_GL", function()
  it("refuses what it does not understand", function()
    local complaints = { blocks = "no setting 'blocks'", ["bindings=3"] = "at least 4", ["groups=x"] = "whole" }
    for value, complaint in pairs(complaints) do
      local result = support.run_lua('require("vgpu").zeros({ 1 }, { device = "gl" })', { env = { VGPU_GL = value } })
      assert.equal(1, result.status)
      assert.matches(complaint, result.stderr, 1, true)
    end
  end)
end)
