-- The demo, the heat-equation example and the build's tools, run as a user runs them.

local ffi = require "ffi"
local support = require "spec.support"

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

local function heat(points, device)
  return support.run({ "luajit", "examples/heat.lua", points }, { env = { VGPU_DEVICE = device } })
end

describe("the heat-equation example", function()
  for _, device in ipairs { "cpu", "gl" } do
    it("converges on the analytic decay at second order on " .. device, function()
      local coarse, fine = support.succeeds(heat(17, device)), support.succeeds(heat(33, device))
      assert.is_truthy(fine:find("on " .. device, 1, true))
      assert.near(4, coarse:match "largest error (%S+)," / fine:match "largest error (%S+),", 0.3)
    end)
  end

  it("refuses a grid that is not a size", function()
    local result = heat("many", "cpu")
    assert.same({ 2, "usage" }, { result.status, result.stderr:match "%a+" })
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
