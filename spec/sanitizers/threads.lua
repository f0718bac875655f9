-- Work for ThreadSanitizer: `make test-tsan` fails on any race that these meet.

local support = require "spec.support"
local vg = require "vgpu"

describe("the thread pool", function()
  it("runs kernels and routines of every form, precompiled and generated", function()
    local function digests(mode)
      local command = { "luajit", "spec/support/cpu_digests.lua", mode, "brief" }
      return support.succeeds(support.run(command, { env = { VGPU_THREADS = "3" }, timeout = 300 }))
    end
    assert.matches("cumsum", digests "eager")
    assert.matches("cumsum", digests "jit")
  end)

  it("shares a compiled loop's turns, and their products and failures", function()
    local before, square = vg.config(), vg.eval(vg.ones(24, 24))
    local totals = vg.jit(function(x, positions)
      local found = vg.ref(vg.zeros(#positions))
      vg.fori_loop(1, #positions, function(i) found[i] = (square * x[positions[i]]):matmul(square):sum() end)
      return vg.freeze(found)
    end)
    vg.config { threads = 3 }
    local x, positions = vg.eval(vg.arange(300), vg.arange(300) + 1)
    for _ = 1, 3 do
      assert.equal(299 * 24 ^ 3, totals(x, positions)[300])
      support.raises(function() return vg.eval(totals(x, positions * 2)) end, "position 302 ")
    end
    vg.config(before)
  end)

  it("grows, shrinks, sleeps and reports a failure", function()
    local x, before = vg.eval(vg.arange(2e5)), vg.config()
    for round = 1, 12 do
      vg.config { threads = round % 4 + 2 }
      assert.equal(199999 * 2e5, (x * 2):sum():item())
      support.raises(function() return vg.eval(x[(x + 1e5):astype("int64")]) end, "position 200001 ")
      if round % 4 == 0 then os.execute("sleep 0.01") end
    end
    vg.config(before)
  end)
end)

describe("the GL thread", function()
  local SCRIPT = [[
    local vg = require "vgpu"
    local function work()
      local x = vg.ref(vg.zeros({ 300 }, { dtype = "float32", device = "gl" }))
      for _ = 1, 400 do x:addupdate(1) end -- more than the queue holds
      assert(not pcall(function() return x:get()[vg.array({ 301 }, { device = "gl" })]:tolist() end))
      return x:get():sum():item()
    end
    print(select(2, pcall(work)))
    vg.clear()
    print(work())
    vg.eval(vg.ones({ 1e5 }, { dtype = "float32", device = "gl" }) * 2) -- still running at exit
  ]]

  it("takes commands, calls, failures and a clear", function()
    assert.equal("120000\n120000\n", support.succeeds(support.run_lua(SCRIPT)))
  end)

  it("loses its context and starts another", function()
    local result = support.run_lua(SCRIPT, { env = { VGPU_GL = "lose_context=50" } })
    assert.matches("lost.*\n120000\n$", support.succeeds(result))
  end)
end)
