-- The passes that move work out of loops' turns: each saves what it should, and changes no bit and no error.

local vg = require "vgpu"
local support = require "spec.support"
local optimised = require "spec.support.optimised"

local function noise(seed, ...)
  local shape = { ... }
  return vg.eval(vg.random.normal(shape, { key = vg.random.key(seed) }))
end

-- Runs in a process of its own, and with no C compiler, so that every kernel is counted.
local function printed_number(source)
  local prelude = [[
    local vg = require "vgpu"
    local function growth(figure, f, ...)
      vg.eval(...)
      local before = vg.stats()
      vg.eval(vg.jit(f)(...))
      return vg.stats()[figure] - before[figure == "peak_bytes" and "live_bytes" or figure]
    end
  ]]
  return tonumber(support.succeeds(support.run_lua(prelude .. source, { env = { VGPU_CC = "none" } })))
end

describe("invariant work", function()
  it("gives the same bits outside the loop, and leaves updates in place", function()
    optimised.agrees(function(refs)
      local a, x = refs[1]:get(), refs[2]:get()
      vg.fori_loop(1, 3, function(i)
        vg.fori_loop(1, i - 1, function(j)
          local scratch = vg.ref(a:exp())
          scratch[{ i, j }] = 0
          refs[3]:addupdate(a.T[j] * a:sum() + a:matmul(x):sort() + scratch[i] * x[i]:sin(), j)
        end)
      end)
    end, { noise(1, 20, 20), noise(2, 20), vg.zeros(3, 20) })
  end)

  it("is done once for a whole nest", function()
    local source = [[
      print(growth("cpu_calls", function(a, x)
        return vg.fori_loop(1, 10, function(_, s)
          return vg.fori_loop(1, 10, function(_, t) return t * 0.5 + %s end, s)
        end, x)
      end, vg.ones(300, 300), vg.ones(300)))]]
    assert.is_true(printed_number(source:format("a:matmul(a:matmul(x))")) <= printed_number(source:format("x")) + 2)
  end)

  it("is not stored if it is a large table of two vectors", function()
    assert.is_true(printed_number [[
      print(growth("peak_bytes", function(x)
        return vg.fori_loop(1, 2, function(_, s) return ((x - x:reshape(-1, 1)):exp() * s):sum(2) end, x)
      end, vg.ones(600)))]] < 600 * 600)
  end)

  it("raises nothing in a loop of no turns", function()
    local f = vg.jit(function(x, turns, at)
      return vg.fori_loop(1, turns, function(_, s) return s + x[{ at, at }] + vg.linalg.cholesky(x):sum() end, 0)
    end)
    assert.equal(0, f(-vg.eye(2), 0, 1e9):item())
    assert.equal(6, f(vg.eye(2), 2, 1):item())
  end)
end)

describe("a complex carry", function()
  it("has the same bits in two parts, in nested loops too", function()
    optimised.agrees(function(refs)
      local c = refs[1]:get()
      refs[1]:set(vg.fori_loop(1, 3, function(i, z)
        return vg.fori_loop(1, i - 1, function(_, w) return vg.where(w:abs():lt(2), w * w + c, w) end, z:conj())
      end, c))
      vg.fori_loop(1, 3, function(i) refs[2][i] = refs[2][i + 1] * c[i] end)
    end, { noise(1, 30) + noise(2, 30) * 1i, noise(3, 4) * 1i })
  end)
end)

describe("work on the index alone", function()
  it("draws the numbers that eager calls draw, and leaves the stream where they do", function()
    local function draw() return vg.random.normal {} + vg.random.uniform { 2 } end
    local counted = vg.jit(function(turns)
      local out = vg.ref(vg.zeros(40, 2))
      vg.fori_loop(1, 2, function(half)
        vg.fori_loop(1, turns, function(i) out[i] = out[i] * half + draw() end)
      end)
      return vg.freeze(out)
    end)
    for _, turns in ipairs { -1, 1, 32, 35 } do
      vg.random.seed(5)
      local want = vg.ref(vg.zeros(40, 2))
      for half = 1, 2 do
        for i = 1, turns do want[i] = want[i] * half + draw() end
      end
      local next_draw = draw()
      vg.random.seed(5)
      assert.is_true(counted(turns) == want:get())
      assert.is_true(draw() == next_draw)
    end
  end)

  it("stops with a while loop, in the middle of a block", function()
    local function step(s) return { total = s.total + vg.random.uniform {}, turns = s.turns + 1 } end
    vg.random.seed(2)
    local want = { total = vg.array(0), turns = 0 }
    while want.total:item() < 9 do want = step(want) end
    local next_draw = vg.random.uniform {}
    vg.random.seed(2)
    local got = vg.while_loop(function(s) return s.total:lt(9) end, step, { total = vg.array(0), turns = 0 })
    assert.same({ want.total:item(), want.turns }, { got.total:item(), got.turns:item() })
    assert.is_true(vg.random.uniform {} == next_draw)
  end)

  it("reads nothing past the last turn, and keeps the first error", function()
    for _, turns in ipairs { 21, 23 } do
      local message = optimised.compare(function(refs)
        local x = refs[1]:get()
        vg.fori_loop(1, turns, function(i)
          refs[2]:set(refs[2]:get() * (i / 7):sin():exp():cos() + x[i]:exp():sin():tanh())
        end)
      end, { noise(1, 21), vg.zeros {} })
      assert.equal(turns == 23, message ~= nil and message:find("position 22") ~= nil)
    end
  end)

  it("has the same bits through small tensors and their views", function()
    optimised.agrees(function(refs)
      local x = refs[1]:get()
      vg.fori_loop(1, 19, function(i)
        local square = vg.stack { (x[i] * i):sin(), x[i + 1]:exp(), x[1] }[{ { 3, 1, -2 } }]
        local bits = (square.T:cos() + x[{ vg.array { 2, 5 } + i % 3 }]):view("int64")
        refs[2]:set(refs[2]:get() / 2 + square:tanh()[i % 2 + 1] + bits % 7 + square:sin():view("int32")[{ 1, 2 }])
      end)
    end, { noise(1, 20, 2), vg.zeros(2, 2) })
  end)

  it("is done in blocks for keys folded from the index", function()
    local source = [[
      print(growth("cpu_calls", function(key)
        return vg.fori_loop(1, 500, function(i, s) return s * 0.5 + %s end, vg.zeros {})
      end, vg.random.key(1)))]]
    local drawing = printed_number(source:format("vg.random.normal({}, { key = vg.random.fold_in(key, i) })"))
    assert.is_true(drawing < printed_number(source:format("key[1]")) + 1000)
  end)
end)

describe("a loop's gradient by a captured matrix", function()
  local STEPS = {
    row = "s + w[i % 7 + 1]:sin()",
    column = "s + w.T[i % 7 + 1]:sin()",
    ["row of a slice"] = "s + w[{ { 2, -1 } }][i % 7 + 1]:sin()",
    ["product with a vector"] = "w:matmul(s):tanh()",
    ["product of its transpose"] = "s:matmul(w.T):tanh()",
    ["row of a multiple"] = "s + (-2 * w.T)[i % 7 + 1]:sin()",
  }
  local SOURCE = [[
    local vg = require "vgpu"
    return vg.grad(function(w)
      return vg.fori_loop(1, 9, function(i, s) return %s end, vg.linspace(-1, 1, #w) * vg.arange(#w):gt(3)):sum()
    end)]]
  for name, step in pairs(STEPS) do
    it("has the same bits when a turn takes a " .. name, function()
      local gradient = assert(loadstring(SOURCE:format(step)))()
      optimised.agrees(function(refs) refs[1]:set(gradient(refs[1]:get())) end, { noise(1, 20, 20) })
    end)
  end

  it("makes no second matrix", function()
    for _, name in ipairs { "row", "row of a slice", "product with a vector" } do
      local gradient = ("(function() %s end)()"):format(SOURCE:format(STEPS[name]))
      local peak = printed_number(('print(growth("peak_bytes", %s, vg.ones(300, 300)))'):format(gradient))
      assert.is_true(peak < 1.5 * 300 * 300 * 8, name)
    end
  end)
end)

describe("a read that is used after a write", function()
  it("has its old values, whether or not the write meets it", function()
    for seed = 1, 25 do
      optimised.agrees(function(refs)
        vg.fori_loop(3, 5, function(i)
          local random, a = support.random(seed), refs[1]
          local function window()
            local at = random.pick { i, i - 1, i + 1, 2 * i, 9 - i, 4 }
            local span = random.pick { { 1, 16 }, { 17, 32 }, { 1, 31, 2 }, { 32, 2, -2 } }
            return random.pick { { at, span }, { span, at } }
          end
          local first, second = a[window()], a[window()]:reshape(4, 4).T
          a[window()] = i
          a:addupdate(first, window())
          refs[2]:set(refs[2]:get() * 0.5 + first:reshape(4, 4) * second + a[window()]:sum())
        end)
      end, { noise(1, 32, 32), vg.zeros(4, 4) }, "seed " .. seed)
    end
  end)

  it("is not stored if the write misses it", function()
    assert.is_true(printed_number [[
      local cache = vg.ref(vg.ones(3, 100000))
      cache[1] = 2
      collectgarbage()
      local live, peak = vg.stats().live_bytes, vg.stats().peak_bytes
      local filler = vg.eval(vg.ones(math.ceil((peak - live) / 8)) + 1)
      print(growth("peak_bytes", function()
        local layer = cache[1]
        cache[{ 2, 1 }] = 5
        return (layer * cache[2]):sum()
      end, filler))]] < 100000)
  end)
end)
