-- Random Lua functions give what Lua gives: interpreted, compiled and on GL. VGPU_SPEC_SEEDS tries more of them.

local reference = require "spec.support.grid_reference"
local random_function = require "spec.support.random_functions"
local support = require "spec.support"
local vg = require "vgpu"

local SEEDS = tonumber(os.getenv "VGPU_SPEC_SEEDS" or 1)
local TABLE = { 3, -1.5, 0, 8, 2 }

local INEXACT = {}

-- Sums of some hundreds of such numbers are exact too, in any order.
local function exact_in(dtype)
  local largest, finest = dtype == "float32" and 2 ^ 10 or 2 ^ 20, dtype == "float32" and 2 ^ -6 or 2 ^ -22
  return function(x) return math.abs(x) <= largest and x % finest == 0 and x or error(INEXACT) end
end

local function moderate(x) return math.abs(x) < 2 ^ 10 and x or error(INEXACT) end

-- Checks so many functions. One whose numbers do not stay exact in Lua gives way to the next seed's.
local function each_function(first, count, options, check)
  local seed, left, dtype = first, count * SEEDS, options.dtype or "float64"
  vg.config { dtype = dtype }
  finally(function() vg.config { dtype = "float64" } end)
  while left > 0 do
    local made = random_function(seed, options.rounds and moderate or exact_in(dtype), options)
    local ok, problem = pcall(check, made, support.random(seed), options)
    if not ok and problem ~= INEXACT then
      error(("seed %d: %s\n%s"):format(seed, type(problem) == "table" and problem.message or problem, made.source))
    end
    seed, left = seed + 1, left - (ok and 1 or 0)
    assert(seed - first < 10 * count * SEEDS, "too few functions stay exact")
  end
end

local function quarters(random, count)
  return random.list(count, function() return random.integer(-24, 24) / 4 end)
end

local function check_results(made, random, options)
  local xs, ys, want, repeats = quarters(random, 9), quarters(random, 5), { {}, {} }, options.repeats or 1
  for i, x in ipairs(xs) do
    for k, y in ipairs(ys) do
      want[1][(i - 1) * #ys + k], want[2][(i - 1) * #ys + k] = made.checked(x, y, TABLE)
    end
  end
  local kernel = vg.ufunc { made.f, variables = { "x", "y" }, constants = { "t" } }
  local x, device = vg.array(xs):reshape(-1, 1):broadcast_to { repeats, #xs, 1 }, options.device or "cpu"
  if repeats > 1 then kernel(x, ys, { t = TABLE }) end
  local grown, got = support.stats_delta(function() return { kernel(x, ys, { t = TABLE, device = device }) } end)
  assert.same({ device, 0 }, { got[1].device, grown.fallbacks })
  assert.same(want, { got[1][repeats]:ravel():tolist(), got[2][repeats]:ravel():tolist() })
end

local function check_writes(made, random, options)
  local on = { device = options.device or "cpu" }
  local function tensor(count) return vg.array(quarters(random, count), on) end
  local list, grid = vg.ref(tensor(3)), vg.ref(tensor(12):reshape(4, 3))
  local args = { tensor(4), tensor(3), vg.array(TABLE, on), list, grid }
  local contents, results = reference(made.checked, { 4, 3 }, unpack(args))
  local grown, got = support.stats_delta(function() return vg.kernel(made.f)({ 4, 3 }, unpack(args)) end)
  assert.same(results, got:ravel():tolist())
  assert.same({ contents[4], contents[5] }, { list:get():tolist(), grid:get():tolist() })
  assert.same({ on.device, 0 }, { got.device, grown.fallbacks })
end

local STEP = 2 ^ -22

-- One number, from the first results and the Refs. `inputs` has xs, ys and t, one after another.
local function loss(run, inputs)
  local list, grid = vg.ref(inputs[{ { 1, 3 } }] * 2), vg.ref(vg.zeros(4, 3):to(inputs.device))
  local xs, ys, t, total = inputs[{ { 1, 4 } }], inputs[{ { 5, 7 } }], inputs[{ { 8, #inputs } }], 0
  for k, output in ipairs { run(xs, ys, t, list, grid) } do
    total = total + (output:ravel() * vg.cos(vg.arange(output.size) + k):to(inputs.device)):sum()
  end
  return total
end

-- The functions are smooth in pieces. Where the differences on the two sides disagree, a piece ends.
local function check_derivatives(made, random, options)
  local function in_lua(...)
    local contents, results = reference(made.checked, { 4, 3 }, ...)
    return vg.array(results), vg.array(contents[4]), vg.array(contents[5])
  end
  local function draw() return random.integer(-2 ^ 20, 2 ^ 20) / 2 ^ 18 end
  local count = 7 + random.pick { 5, 70 } -- a long table takes its loops outside the kernel
  local inputs, direction = vg.array(random.list(count, draw)), vg.array(random.list(count, draw))
  local here = loss(in_lua, inputs):item()
  local ahead, behind = loss(in_lua, inputs + STEP * direction):item(), loss(in_lua, inputs - STEP * direction):item()
  local want = (ahead - behind) / (2 * STEP)
  local tolerance = 1e-4 * (1 + math.abs(want)) + 1e-12 * math.abs(here) / STEP -- the loss is rounded too
  if math.abs(ahead + behind - 2 * here) / STEP > tolerance then error(INEXACT) end
  local kernel = vg.kernel(made.f)
  local function in_kernel(xs, ys, t, list, grid)
    return kernel({ 4, 3 }, xs, ys, t, list, grid), list:get(), grid:get()
  end
  local function f(x) return loss(in_kernel, x) end
  inputs, direction = inputs:to(options.device or "cpu"), direction:to(options.device or "cpu")
  assert.near(want, select(2, vg.jvp(f, { inputs }, { direction })):item(), tolerance)
  assert.near(want, (vg.grad(f)(inputs) * direction):sum():item(), tolerance)
end

local POSITIONS = {
  "P + K",
  "math.max(P + K, 1)",
  "math.min(math.max(P - K, 1), N)",
  "(P + K - 1) % N + 1",
  "N + 1 - P",
  "(P == N and 1 or P + 1)",
  "math.floor((P + 1) / 2)",
  "(K - P) % N + 1",
  "math.abs(P + K - 2) + 1",
  "2 * P + K",
  "i + j + K",
  "K",
}
local GUARDS = { "i > K", "j <= N - K", "i ~= 96", "j + K >= 3", "i + j > 9", "u[i][j] > 3", "2 * i < 189", "true" }
-- The writes of a stencil are from one of these lists. Each position is a list, and a row of `out` has 2 * N elements.
local TARGETS = {
  { "i, j" },
  { "97 - i, j" },
  { "i, N + 1 - j", "i, N + j" },
  { "i, 2 * j", "i, 2 * j - 1" },
  { "i, j", "i, j + 1" },
  { "math.max(i - 1, 1), j" },
  { "i, j % N + 1" },
  { "i, 3", "2, j", "5, 5" },
}
local WRITES = {
  "out[{ T }] = total",
  "out[{ T }] = total + 1",
  "out:addupdate(total, { T })",
  "for turn = 1, u[i][j] % 3 do out:addupdate(turn, { T }) end",
}

-- Large enough for its edges to be cut off, and for its neighbouring writes to be stacked.
local function check_stencil(seed, device)
  local random, rows, columns = support.random(seed), 96, 92
  local function fill(template, point, size)
    template = template:gsub("T", { T = random.pick(TARGETS[seed % #TARGETS + 1]) })
    return (template:gsub("%u", { P = point, N = size or columns, K = random.integer(-2, 3) }):gsub("%- %-", "+ "))
  end
  local lines = { "return function(i, j, out, u) local total = i" }
  for _ = 1, 3 do
    local row, column = fill(random.pick(POSITIONS), "i", rows), fill(random.pick(POSITIONS), "j")
    lines[#lines + 1] = ("do local r, c = %s, %s"):format(row, column)
    lines[#lines + 1] = "if r >= 1 and r <= #u and c > 0 and c <= #u[1] then total = 2 * total + u[r][c] end end"
    local write = WRITES[random.integer(1, random.pick { 2, 3, 3, 4 })]
    lines[#lines + 1] = ("if %s then %s end"):format(fill(random.pick(GUARDS)), fill(write))
  end
  local source = table.concat(lines, "\n") .. " return total end"
  local f, u = assert(loadstring(source))(), (vg.arange(rows * columns) ^ 2 % 7):reshape(rows, columns):to(device)
  local out = vg.ref(vg.concatenate({ -u, u }, 2))
  local contents, results = reference(f, u.shape, out, u)
  local got = vg.kernel(f)(u.shape, out, u)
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
  it("on the CPU, for a few points", function() each_function(1, 24, {}, check_results) end)

  it("in float32", function() each_function(501, 12, { dtype = "float32" }, check_results) end)

  it("on the CPU, for enough points to be compiled", function()
    local grown = support.stats_delta(function() each_function(1011, 6, { repeats = 1000 }, check_results) end)
    assert.is_true(grown.compiles + grown.disk_hits >= 3) -- some results do not depend on x
  end)

  it("on GL", function() each_function(2001, 4, { device = "gl" }, check_results) end)

  it("when they are stencils", function()
    for seed = 1, #TARGETS * SEEDS do
      check_stencil(seed, seed % 7 == 1 and "gl" or "cpu")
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
    each_function(3001, 10, { writes = true }, check_writes)
    each_function(212, 3, { writes = true, dtype = "float32" }, check_writes)
    each_function(3501, 2, { writes = true, device = "gl" }, check_writes)
  end)

  it("in their derivatives, forwards and in reverse", function()
    each_function(4001, 5, { writes = true, rounds = true }, check_derivatives)
  end)
end)
