-- Matrices that loops walk down their columns, and that the optimiser therefore stores transposed.

local vg = require "vgpu"
local loops = require "spec.support.loops"
local optimised = require "spec.support.optimised"
local tensors = require "spec.support.tensors"

local ALL, SEEDS = {}, tonumber(os.getenv "SPEC_SEEDS") or 25

-- Whole numbers, so that no order of summing shows.
local function numbered(...)
  local shape = { ... }
  return vg.eval((vg.arange(vg.zeros(shape).size) * 7 % 11):reshape(shape):astype("int64"))
end

-- How many of a loop's carries and captures have the matrix's shape, and how many its transpose's.
local function copies(f, rows, columns)
  local inputs = loops.text(f, numbered(rows, columns)):match("body(%b())")
  local function count(m, n) return select(2, inputs:gsub(("{%d, %d}"):format(m, n), "")) end
  return { count(rows, columns), count(columns, rows) }
end

local function on_ref(body)
  return function(x)
    local a = vg.ref(x)
    vg.fori_loop(1, x.shape[2], function(k) body(a, k, x.shape[2]) end)
    return vg.freeze(a)
  end
end

describe("a loop's matrix", function()
  tensors.configure { device = "cpu" }

  local PROGRAMS = {
    { "is transposed if only its columns are used", { 0, 1 }, function(a, k, n)
      vg.fori_loop(k + 1, n, function(j) a[{ ALL, j }] = (a[{ ALL, j }] - a[{ ALL, k }]:dot(a[{ ALL, j }])) % 13 end)
    end },
    { "is kept both ways if rows meet columns", { 1, 1 }, function(a, k, n)
      vg.fori_loop(1, n, function(j) a[{ k, j }] = a[{ k, { 1, j } }]:dot(a[{ { 1, j }, j }]) % 13 end)
    end },
    { "stays if each column is used only once", { 1, 0 }, function(a, k) a[{ ALL, k }] = k end },
    { "stays if a window may run from one row into the next", { 1, 0 }, function(a, k, n)
      vg.fori_loop(1, n, function(j) a[{ ALL, j }] = a[{ ALL, k }] + 1 end)
      a:reshape { -1 }[vg.ds(k, 5)] = k
    end },
  }
  for _, case in ipairs(PROGRAMS) do
    it(case[1], function()
      assert.same(case[2], copies(on_ref(case[3]), 24, 20))
      loops.check(0, on_ref(case[3]), numbered(24, 20))
    end)
  end

  it("gives the same results and errors under random windows", function()
    local POSITIONS = { "j", "k", "-j", "13 - k", "3", "p[j]", "j + k - 6", "j + 5", "(j * k) % 12 + 1" }
    local RANGES = { "{}", "{}", "{}", "{ 2, -2 }", "{ -1, 1, -1 }", "{ 1, -1, 2 }", "{ 1, j }", "{ k, -1 }",
      "{ j, 1, -1 }", "vg.ds(k, 5)" }
    local function pick(list) return list[math.random(#list)] end
    local function window()
      local kind = math.random(12)
      return ("{ '...', %s, %s }"):format(pick(kind <= 10 and RANGES or POSITIONS),
        pick(kind >= 10 and kind <= 11 and RANGES or POSITIONS))
    end
    local function statement()
      local target = window()
      return pick {
        ("a[%s] = (a[%s] * 3 + a[%s]:sum()) %% 17"):format(target, target, window()),
        ("a:addupdate(b[%s]:sum() %% 5, %s)"):format(window(), target),
        ("b[%s] = (b[%s] + a[%s]:sum()) %% 7"):format(target, target, window()),
        ("vg.cond(vg.eq(j, k), function() total:addupdate(a[%s]:sum()) end, function() end)"):format(target),
        ("total:addupdate(a[%s]:sum() + b[%s]:sum())"):format(target, window()),
      }
    end
    local transposed = 0
    for seed = 1, SEEDS do
      math.randomseed(seed)
      local source = ([[local vg = ...
        return function(refs)
          local a, b, p, total = unpack(refs)
          vg.fori_loop(1, 12, function(k)
            vg.fori_loop(%s, 12, function(j) %s; %s end)
            local j = k; %s
          end)
        end]]):format(pick { "1", "k" }, statement(), statement(), statement())
      local f = assert(loadstring(source))(vg)
      local shape = seed % 4 == 0 and { 2, 16, 17 } or { 16, 17 }
      local state = { numbered(unpack(shape)), numbered(unpack(shape)) + 1, numbered(12) + 1, vg.array(0, "int64") }
      optimised.compare(f, state, source)
      transposed = transposed + (loops.text(vg.run_state(f), state):find("{17, %d+}") and 1 or 0)
    end
    assert(transposed > SEEDS / 4, "too few were transposed: " .. transposed)
  end)
end)
