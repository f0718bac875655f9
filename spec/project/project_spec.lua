-- The demo, the benchmark's harness and the build's tools, run as a user runs them.

local ffi = require "ffi"
local measure = require "spec.bench.measure"
local support = require "spec.support"
local vg = require "vgpu"

local function holds(text, words) assert(text:find(words, 1, true), ("%q is not in:\n%s"):format(words, text)) end

describe("the k-means demo", function()
  -- Three squares, far apart. Each corner is at a squared distance of 2 from its square's centre.
  local function cluster_squares(env)
    local lines = {}
    for class = 0, 2 do
      for _, corner in ipairs { { -1, -1 }, { -1, 1 }, { 1, -1 }, { 1, 1 } } do
        lines[#lines + 1] = ("%d,%d,%d\n"):format(100 * class + corner[1], corner[2], class)
      end
    end
    local path = support.write_file(support.scratch() .. "/squares.csv", table.concat(lines))
    return support.succeeds(support.run({ "luajit", "examples/kmeans.lua", path }, { env = env }))
  end

  it("finds the clusters on both devices", function()
    local output = cluster_squares()
    assert.equal(2, select(2, output:gsub("mean squared distance 2\n", "")), output)
    holds(output, "The CPU and GL agree: 12 of 12")
    holds(output, "100.0% of the points")
  end)

  it("still runs on the CPU when there is no GL driver", function()
    local output = cluster_squares { __EGL_VENDOR_LIBRARY_FILENAMES = support.scratch() .. "/none.json" }
    holds(output, "mean squared distance 2\n")
    holds(output, "OpenGL is not available")
  end)
end)

describe("the benchmark", function()
  local function check(got, want)
    measure.check_agreement({ name = "vgpu", result = got }, { name = "peer", result = want }, 1e-5)
  end

  it("rejects a result with a wrong value, a NaN, or another shape or dtype", function()
    local want = vg.array { 1, 2, 3 }
    check(vg.array { 1, 2, 3.00001 }, want)
    support.raises(function() check(vg.array { 1, 2, 3.001 }, want) end, "element 3")
    support.raises(function() check(vg.array { 1, 0 / 0, 3 }, want) end, "element 2")
    support.raises(function() check(want:reshape(1, 3), want) end, "float64[1,3]")
    support.raises(function() check(want:astype("float32"), want) end, "float32[3]")
  end)

  it("takes the median of each round's own ratio", function()
    assert.same({ 3, 1, 8 }, { measure.ratio({ samples = { 1, 2, 4 } }, { samples = { 8, 6, 4 } }) })
  end)

  it("has a GL baseline that moves every operand and every result", function()
    local x = vg.eval(vg.arange(4096):astype("float32"))
    local per_op = require "spec.bench.per_op"
    local grown, result = support.stats_delta(function() return per_op(function(a) return 2 * a + a end)(x) end)
    assert.same({ 3, 2, 2 }, { grown.uploads, grown.gpu_calls, grown.downloads })
    assert.equal(3 * 4095, result[-1])
  end)
end)

describe("make install", function()
  it("gives a C program all that it needs, and Lua the same library", function()
    local prefix = support.scratch()
    local function run(line)
      local env = { MAKEFLAGS = false, PKG_CONFIG_PATH = prefix .. "/lib/pkgconfig", P = prefix,
        LD_LIBRARY_PATH = prefix .. "/lib", LUA_PATH = prefix .. "/share/lua/5.1/?/init.lua;" .. prefix ..
        "/share/lua/5.1/?.lua;;", LUA_CPATH = prefix .. "/lib/lua/5.1/?.so" }
      return support.succeeds(support.run(line, { env = env }))
    end
    run('make --old-file=all install PREFIX="$P"')
    run('cc -std=c11 -Wall -Wextra -Werror examples/embed.c $(pkg-config --cflags --libs vgpu) -o "$P/embed"')
    assert.equal(("%.4f %.4f\n"):format(7 ^ 0.5 + 10 ^ 0.5, 15 ^ 0.5 + 22 ^ 0.5), run('"$P/embed"'))
    assert.equal(ffi.string(require("vgpu.core.engine").C.vg_version()) .. "\n", run("pkg-config --modversion vgpu"))
    run('test "$P/lib/libvgpu.so" -ef "$P/lib/lua/5.1/vgpu/libvgpu.so"')
    assert.equal("3\n", run('cd "$P" && bin/vgpu -e "print(vg.ones(3):sum())"'))
  end)
end)

describe("the build's tools", function()
  it("name the packages that are missing, and build nothing", function()
    local build = support.scratch()
    local result = support.run({ "make", "BUILD=" .. build, "LUAJIT=no-such-luajit" }, { env = { MAKEFLAGS = false } })
    assert.not_equal(0, result.status)
    holds(result.stderr, "apt-get install luajit\n")
    assert.equal("", support.run({ "ls", build }).stdout)
  end)

  it("allow an engine folder to include only those before it", function()
    local folder = support.scratch() .. "/engine/cpu"
    support.succeeds(support.run { "mkdir", "-p", folder })
    for included, status in pairs { base = 0, cpu = 0, gl = 1, run = 1, [".."] = 1 } do
      local path = support.write_file(folder .. "/file.c", ('#include "%s/file.h"\n'):format(included))
      assert.equal(status, support.run({ "luajit", "tools/check_includes.lua", path }).status, included)
    end
  end)

  it("let only the table of devices name GL", function()
    local folder = support.scratch() .. "/engine/run"
    support.succeeds(support.run { "mkdir", "-p", folder })
    for _, case in ipairs {
      { "devices.c", '#include "gl/gl.h"\n  {&gl_backend, 1, 99},\n', 0 },
      { "devices.c", '#include "gl/emit.h"\n', 1 },
      { "devices.c", "gl_backend.clear();\n", 1 },
      { "plan.c", '#include "gl/gl.h"\n', 1 },
    } do
      local path = support.write_file(folder .. "/" .. case[1], case[2])
      assert.equal(case[3], support.run({ "luajit", "tools/check_includes.lua", path }).status, case[2])
    end
  end)
end)
