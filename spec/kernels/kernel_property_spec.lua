-- Random Lua functions give what Lua gives: interpreted, compiled and on GL. VGPU_SPEC_SEEDS tries more of them.

local reference = require "spec.support.grid_reference"
local random_function = require "spec.support.random_functions"
local support = require "spec.support"
local vg = require "vgpu"

local SEEDS = tonumber(os.getenv "VGPU_SPEC_SEEDS" or 1)
local TABLE = { 3, -1.5, 0, 8, 2 }

local function check(seed, device, repeats)
  local f, source = random_function(seed)
  local random, want = support.random(seed), {}
  local function quarter() return random.integer(-24, 24) / 4 end
  local xs, ys = random.list(9, quarter), random.list(5, quarter)
  for i, x in ipairs(xs) do
    for k, y in ipairs(ys) do
      want[(i - 1) * #ys + k] = f(x, y, TABLE)
    end
  end
  local ok, problem = pcall(function()
    local kernel = vg.ufunc { f, variables = { "x", "y" }, constants = { "t" } }
    local x = vg.array(xs):reshape(-1, 1):broadcast_to { repeats, #xs, 1 }
    if repeats > 1 then kernel(x, ys, { t = TABLE }) end
    local grown, got = support.stats_delta(function() return kernel(x, ys, { t = TABLE, device = device }) end)
    assert.same({ device, 0 }, { got.device, grown.fallbacks })
    assert.same(want, got[repeats]:ravel():tolist())
  end)
  assert(ok, ("seed %d: %s\n%s"):format(seed, type(problem) == "table" and problem.message or problem, source))
end

-- Sums may be taken in another order, but numbers of so few bits add exactly.
local function check_writes(seed, device)
  local f, source = random_function(seed, true)
  local random, on = support.random(seed), { device = device }
  local function quarter() return random.integer(-24, 24) / 4 end
  local function quarters(count) return vg.array(random.list(count, quarter), on) end
  local list, grid = vg.ref(quarters(3)), vg.ref(quarters(12):reshape(4, 3))
  local args = { quarters(4), quarters(3), vg.array(TABLE, on), list, grid }
  local contents, results = reference(f, { 4, 3 }, unpack(args))
  local ok, problem = pcall(function()
    local grown, got = support.stats_delta(function() return vg.kernel(f)({ 4, 3 }, unpack(args)) end)
    assert.same(results, got:ravel():tolist())
    assert.same({ contents[4], contents[5] }, { list:get():tolist(), grid:get():tolist() })
    assert.same({ device, 0 }, { got.device, grown.fallbacks })
  end)
  assert(ok, ("seed %d: %s\n%s"):format(seed, type(problem) == "table" and problem.message or problem, source))
end

describe("random functions agree with Lua", function()
  it("on the CPU, for a few points", function()
    for seed = 1, 40 * SEEDS do
      check(seed, "cpu", 1)
    end
  end)

  it("on the CPU, for enough points to be compiled", function()
    local grown = support.stats_delta(function()
      for seed = 1001, 1000 + 6 * SEEDS do
        check(seed, "cpu", 1000)
      end
    end)
    assert.is_true(grown.compiles + grown.disk_hits >= 3) -- some results do not depend on x
  end)

  it("on GL", function()
    for seed = 2001, 2000 + 8 * SEEDS do
      check(seed, "gl", 1)
    end
  end)

  it("when they write to Refs, on both devices", function()
    for seed = 3001, 3000 + 16 * SEEDS do
      check_writes(seed, seed <= 3000 + 4 * SEEDS and "gl" or "cpu")
    end
  end)
end)
