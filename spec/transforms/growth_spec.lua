-- Programs with many carries or branches, and large draws: right, and with memory in proportion to their size.

local support = require "spec.support"
local vg = require "vgpu"

-- The engine's own memory, in KiB, that a program holds.
local function held_by(f, ...)
  local gauges = require("vgpu.core.engine").gauges
  support.live_bytes()
  local before, program = gauges.held_kib, vg.make_program(f, ...)
  support.live_bytes()
  return gauges.held_kib - before, program
end

describe("a loop whose carries shift along", function()
  it("has the right derivatives, through a branch and under vmap too", function()
    local count = 40
    local function shifted(x, turns)
      local init = { x }
      for i = 2, count do init[i] = vg.zeros(2) end
      return vg.fori_loop(1, turns, function(turn, carries)
        local function shift(factor)
          local moved = {}
          for i = 1, count do moved[i] = carries[(i - 2) % count + 1] * factor end
          return moved
        end
        return vg.cond((turn % 2):eq(0), function() return shift(2) end, function() return shift(1) end)
      end, init)[turns % count + 1]:sum()
    end
    assert.same({ 2 ^ 22, 2 ^ 22 }, vg.grad(shifted)(vg.ones(2), 45):tolist())
    assert.same({ 8, 16 }, vg.vmap(function(x) return shifted(x, 5) end)(vg.array { { 1, 1 }, { 2, 2 } }):tolist())
  end)
end)

describe("a switch of many branches", function()
  local function weighted(count)
    return function(x, i)
      local branches = {}
      for k = 1, count do
        local own = x * k
        branches[k] = function() return k % 7 == 0 and k or (own * x):sum() end
      end
      return vg.switch(i, branches)
    end
  end

  it("takes each of them, under jit, grad and vmap", function()
    local f, x = weighted(75), vg.array { 1, 2 }
    local value, slope = vg.jit(f), vg.jit(vg.grad(f))
    local lanes = vg.vmap(f, { in_axes = { false, 1 } })(x, vg.arange(1, 76))
    for k = 1, 75 do
      local wanted, factor = k % 7 == 0 and k or 5 * k, k % 7 == 0 and 0 or 2 * k
      assert.same({ wanted, wanted, { factor, 2 * factor } }, { value(x, k):item(), lanes[k], slope(x, k):tolist() })
    end
    support.raises(function() return value(x, 76):item() end, "76")
  end)

  it("grows with their number, and not its square", function()
    local few, many = held_by(weighted(200), vg.ones(2), 1), held_by(weighted(800), vg.ones(2), 1)
    assert.is_true(many < 8 * few, ("%d KiB against %d"):format(many, few))
  end)
end)

describe("a large normal draw", function()
  it("has the numbers of a small one, and peaks at little more than its own size", function()
    local peak = support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local key = vg.random.key(1)
      local large = vg.eval(vg.random.normal({ 2100, 1001 }, { key = key, dtype = "float32" }))
      io.write(vg.stats().peak_bytes / large.nbytes)
      assert(large:ravel()[{ { 1, 6e5 } }] == vg.random.normal({ 6e5 }, { key = key, dtype = "float32" }))
      local longer = vg.random.normal({ 2 ^ 18 * 9 }, { key = key, dtype = "float32" })
      assert(large:ravel() == longer[{ { 1, large.size } }])]])
    assert.is_true(tonumber(peak) < 1.5, peak)
  end)
end)
