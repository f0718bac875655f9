-- Products, sorts and updates give a GPU enough work groups, in few dispatches, as VGPU_GL=trace shows them.

local support = require "spec.support"

local PREAMBLE = [[
  local vg = require "vgpu"
  vg.random.seed(18)
  -- Small whole numbers, whose sums are exact in any order.
  local function whole(dtype, ...) return vg.eval((vg.rand(...) * 9 - 4):astype("int8"):astype(dtype)) end
  -- Checks f on GL against the CPU, and ends its part of the trace.
  local function work(name, f, a, b)
    local got = f(a:to "gl", b and b:to "gl"):to "cpu"
    assert(got == f(a, b) and vg.stats().fallbacks == 0, name)
    io.stderr:write("end of ", name, "\n")
  end
  local function times(a, b) return a:matmul(b) end
]]

-- For each piece of work, its dispatches, as "KIND GROUPS".
local function dispatches(knobs, script, folder)
  local env = { VGPU_GL = "trace," .. knobs, VGPU_GL_DUMP = folder }
  local result = support.run_lua(PREAMBLE .. script, { env = env, timeout = 300 })
  support.succeeds(result)
  local found = {}
  for trace, name in result.stderr:gmatch "(.-)end of ([^\n]+)" do
    found[name] = {}
    for kind, groups in trace:gmatch "dispatch (%w+): (%d+) groups" do
      table.insert(found[name], kind .. " " .. groups)
    end
  end
  return found
end

describe("a product on a GPU", function()
  it("takes the largest tiles of which there are enough, and cuts a long k when there are few", function()
    local found = dispatches("as_hardware", [[
      for _, size in ipairs { { 256, 256, 256 }, { 100, 784, 128 }, { 767, 20, 700 }, { 1530, 12, 1404 } } do
        local m, k, n = unpack(size)
        work(table.concat(size, "x"), times, whole("float32", m, k), whole("float32", k, n))
      end
      local function transposes(a, b) return a.T:matmul(b.T) end
      work("transposes", transposes, whole("float32", 11, 1530), whole("float32", 1401, 11))
      work("float64", transposes, whole("float64", 10, 768), whole("float64", 700, 10))
    ]])
    assert.same({ "matmul 64" }, found["256x256x256"])
    assert.equal("matmul 112", found["100x784x128"][1])
    assert.equal(2, #found["100x784x128"])
    for _, name in ipairs { "767x20x700", "1530x12x1404", "transposes", "float64" } do
      assert.same({ "matmul 132" }, found[name], name)
    end
  end)

  it("builds no tiled shader for a vector", function()
    local folder = support.scratch()
    dispatches("as_hardware", 'work("vector", times, whole("float32", 300, 300), whole("float32", 300))', folder)
    assert.matches("^fold%-%x+%.comp\n$", support.succeeds(support.run { "ls", folder }))
  end)

  it("reads narrow weights as they lie, once for up to 16 rows", function()
    local script = [[
      local function as_rows(x, w) return x:matmul(w:astype(x.dtype).T) end
      local function on_the_left(x, w) return w:matmul(x.T) end
      for i, dtype in ipairs { "bfloat16", "float16", "int8" } do
        local x, w = whole("float32", ({ 2, 7, 16 })[i], 100), whole(dtype, 256, 100)
        work(dtype .. " in rows", i == 1 and vg.jit(as_rows) or as_rows, x, w)
        work(dtype .. " in columns", times, x, whole(dtype, 100, 256))
        work(dtype .. " by a vector", times, w, vg.eval(x[1]:copy()))
      end
      work("odd, on the left", on_the_left, whole("float64", 3, 99), whole("float16", 255, 99))
    ]]
    for _, knobs in ipairs { "as_hardware", "" } do
      local count = 0
      for name, list in pairs(dispatches(knobs, script)) do
        count = count + 1
        assert.equal(1, #list, name) -- nothing is widened first
        if knobs ~= "" and not name:find "vector" then assert.equal("matmul 8", list[1], name) end -- 32 columns each
      end
      assert.equal(10, count)
    end
  end)

  it("keeps what is not finite, and what lies beside its operands, out of other results", function()
    dispatches("as_hardware", [[
      local padded = vg.full({ 40, 40 }, vg.nan, "float32"):at({ { 1, 37 }, { 1, 37 } }):set(1)
      local function finite_results(x)
        local corner = x[{ { 1, 37 }, { 1, 37 } }]
        return vg.stack { corner:matmul(corner):nan_to_num(), corner.T:matmul(corner.T):nan_to_num() }
      end
      work("corner", finite_results, vg.eval(padded:at({ 37, 37 }):set(vg.inf)))
    ]])
  end)
end)

describe("a million elements on a GPU", function()
  -- The number of dispatches does not depend on the length, so a software renderer's own schedule takes fewer.
  for _, knobs in ipairs { "as_hardware", "" } do
    it("are sorted and scattered in a few dispatches, with VGPU_GL=" .. knobs, function()
      local found = dispatches(knobs, ("local count = %d\n"):format(knobs == "" and 5e4 or 1e6) .. [[
        local x = vg.eval(vg.randn(count):astype("float16"):astype("float32"):at({ { 1, -1, 1001 } }):set(vg.nan))
        work("argsort", vg.argsort, x)
        work("float64", vg.sort, vg.eval(vg.randn(3000)))
        local at = vg.eval((vg.rand(count) * 200 + 1):astype "int32")
        local function add(total, positions) return total:at(positions):add(1) end
        work("float32", add, whole("float32", 200), at)
        work("int32", add, whole("int32", 200), at)
      ]])
      assert.same({ 11, 20, 8, 4 }, { #found.argsort, #found.float64, #found.float32, #found.int32 })
      if knobs ~= "" then assert.equal("sort 489", found.argsort[#found.argsort - 1]) end
    end)
  end

  it("keep their order when a group moves several tiles", function()
    local found = dispatches("as_hardware,invocations=128", [[
      local count = 2 ^ 20 + 5
      local function last_wins(total, positions)
        return total:at(positions):set(vg.arange(count, { dtype = "int32", device = total.device }))
      end
      work("set", last_wins, whole("int32", 60000), vg.eval((vg.rand(count) * 60000 + 1):astype "int32"))
    ]])
    assert.equal("sort 513", found.set[#found.set - 2]) -- of 1025 tiles
  end)
end)
