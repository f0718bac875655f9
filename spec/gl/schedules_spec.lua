-- The shape of the shaders that a hardware GPU gets. limits_spec.lua compares their results with the CPU's.

local support = require "spec.support"

-- The `main` of the one shader that an expression in the matrix x builds.
local function main_of(expression, rows, columns)
  local folder = support.scratch()
  local script = ([[
    local vg = require "vgpu"
    local x = vg.eval(vg.ones({ %d, %d }, "float32")):to "gl"
    vg.eval(%s)
  ]]):format(rows, columns, expression)
  support.succeeds(support.run_lua(script, { env = { VGPU_GL = "as_hardware,fail_compile", VGPU_GL_DUMP = folder } }))
  return support.succeeds(support.run("cat *.comp", { cwd = folder })):match "\nvoid main.*"
end

local function count(text, pattern) return (select(2, text:gsub(pattern, ""))) end

describe("on hardware,", function()
  it("softmax reads each element once and takes one exp, unless its rows are too long for registers", function()
    for columns, want in pairs { [5] = { 1, 1 }, [1000] = { 1, 1 }, [8192] = { 1, 1 }, [8191] = { 3, 2 } } do
      local main = main_of("x:softmax()", 40, columns)
      assert.same(want, { count(main, "READ_"), count(main, "exp_float32") }, columns)
    end
  end)

  it("a transposed operand is read before a barrier, and the result is written in vectors after it", function()
    local before, after = main_of("x.T + 1", 50, 70):match "(.*)SYNC(.*)"
    assert.same({ 1, 0, 1 }, { count(before, "READ_"), count(after, "READ_"), count(after, "WRITE_QUAD") })
    assert.is_nil(main_of("x.T + 1", 3, 70):find "SYNC")
  end)
end)
