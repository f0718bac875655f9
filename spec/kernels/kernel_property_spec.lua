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

local POSITIONS = {
  "P + K",
  "math.max(P + K, 1)",
  "math.min(math.max(P - K, 1), N)",
  "(P + K - 1) % N + 1",
  "N + 1 - P",
  "(P == N and 1 or P + 1)",
  "math.floor((P + 1) / 2)",
}
local GUARDS = { "i > K", "j <= 70 - K", "i ~= 64", "j + K >= 3", "i + j > 9", "u[i][j] > 3", "2 * i < 125" }
local TARGETS =
  { "out[i][j]", "out[65 - i][j]", "out[i][71 - j]", "out[math.max(i - 1, 1)][j]", "out[{ i, j % 70 + 1 }]" }

-- Large enough for its edges to be cut off.
local function check_stencil(seed, device)
  local random = support.random(seed)
  local function fill(template, point, size)
    return (template:gsub("%u", { P = point, N = size, K = random.integer(-2, 3) }):gsub("%- %-", "+ "))
  end
  local lines = { "return function(i, j, out, u) local total = i" }
  for k = 1, 3 do
    local row, column = fill(random.pick(POSITIONS), "i", 64), fill(random.pick(POSITIONS), "j", 70)
    lines[#lines + 1] = ("do local r, c = %s, %s"):format(row, column)
    lines[#lines + 1] = "if r >= 1 and r <= #u and c > 0 and c <= #u[1] then total = 2 * total + u[r][c] end end"
    local target = TARGETS[seed % 6] or random.pick(TARGETS)
    lines[#lines + 1] = k > 1 and ("if %s then %s = total end"):format(fill(random.pick(GUARDS)), target) or nil
  end
  local source = table.concat(lines, "\n") .. " return total end"
  local f, u = assert(loadstring(source))(), (vg.arange(64 * 70) ^ 2 % 7):reshape(64, 70):to(device)
  local out = vg.ref(-u)
  local contents, results = reference(f, { 64, 70 }, out, u)
  local got = vg.kernel(f)({ 64, 70 }, out, u)
  local agrees = vg.array_equal(got:ravel():to "cpu", results) and vg.array_equal(out:get():to "cpu", contents[1])
  assert(agrees, ("seed %d:\n%s"):format(seed, source))
end

local WHOLE =
  { "(E + E)", "(E - E)", "(S * S)", "(E % 1000003)", "(E % 2 ^ 32)", "math.floor(E / 7)", "(- E)", "bit.bxor(E, E)" }
local MORE_WHOLE = { "math.abs(E)", "math.max(E, E)", "(E < E and E or E)", "(E % (S + 1))", "bit.rshift(E, 3)" }

-- Nothing in it passes 2^51, where bit.* ends.
local function check_whole(seed, dtype)
  local random = support.random(seed)
  local function expression(depth)
    if depth == 0 then return random.pick { "n", "a", "k", "1", "16777217", "4000000007" } end
    return (random.pick(random.pick { WHOLE, MORE_WHOLE }):gsub("[ES]", function(part)
      return (part == "S" and "(%s %% 4194301)" or "%s"):format(expression(depth - 1))
    end))
  end
  local loop = ("local a, k = 1, 2 for k = 1, n %% 5 do a = %s %% 2 ^ 40 end"):format(expression(3))
  local source = ("return function(n) %s return %s %% 65521 end"):format(loop, expression(3))
  local f, ns, want = assert(loadstring(source))(), { 0, 3, 16777219, 2147483647, 123456789 }, {}
  for i, n in ipairs(ns) do want[i] = f(n) end
  local got = vg.vectorize(f)(vg.array(ns, dtype))
  assert(got.dtype == "float32" and vg.array_equal(got, want), ("seed %d: %s\n%s"):format(seed, got, source))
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

  it("when they are stencils", function()
    for seed = 1, 6 * SEEDS do
      check_stencil(seed, seed % 6 == 1 and "gl" or "cpu")
    end
  end)

  it("when they work on whole numbers in float32", function()
    vg.config { dtype = "float32" }
    finally(function() vg.config { dtype = "float64" } end)
    for seed = 1, 30 * SEEDS do
      check_whole(seed, ({ "int32", "uint32", "int64" })[seed % 3 + 1])
    end
  end)

  it("when they write to Refs, on both devices", function()
    for seed = 3001, 3000 + 16 * SEEDS do
      check_writes(seed, seed <= 3000 + 4 * SEEDS and "gl" or "cpu")
    end
  end)
end)
