-- Regions that are computed a block at a time give what they give op by op, and only those that gain are blocked.

local vg = require "vgpu"
local loops = require "spec.support.loops"
local support = require "spec.support"

local loop, ALL, F64 = vg.fori_loop, {}, "float64"

local function noise(dtype, ...) return vg.eval(vg.rand(...):astype(dtype) - 0.5) end

-- Blocks are an independent loop around what was there.
local function check_blocked(tolerance, f, ...)
  assert.matches("^I", loops.marks(f, ...))
  loops.check(tolerance, f, ...)
end

-- A recursive filter along `axis` of a matrix, forward and then backward.
local function smoothed(x, axis)
  local length = x.shape[axis]
  local function at(i) return axis == 1 and { i } or { ALL, i } end
  local ahead, behind = vg.ref(x:zeros_like()), vg.ref(x:zeros_like())
  loop(2, length, function(i) ahead[at(i)] = 0.5 * x[at(i)] + 0.25 * ahead[at(i - 1)] end)
  loop(2, length, function(i) behind[at(-i)] = 0.5 * x[at(1 - i)] + 0.25 * behind[at(1 - i)] end)
  return vg.freeze(ahead) + vg.freeze(behind)
end

local function iterated(x, turns) return loop(1, turns or 20, function(_, y) return y * y * 0.5 + x * 0.25 end, x) end

describe("blocking", function()
  before_each(function() vg.random.seed(13) end)

  describe("of loops", function()
    it("runs two sweeps on each block, so that what passes between them never exists whole", function()
      local x = noise(F64, 2048, 48)
      assert.equal("Iss", loops.marks(function(y) return smoothed(y, 2) end, x))
      local text = loops.text(function(y) return smoothed(y, 2) end, x)
      assert.equal(1, select(2, text:gsub("{2048, 48} = update", "")))
      loops.check(0, function(y) return smoothed(y, 2) end, x)
    end)

    it("takes in a sweep whose result is wanted again after the region", function()
      local function twice(x)
        local ahead, behind = vg.ref(x), vg.ref(x:zeros_like())
        loop(2, 48, function(i) ahead[{ ALL, i }] = x[{ ALL, i }] + 0.25 * ahead[{ ALL, i - 1 }] end)
        loop(2, 48, function(i) behind[{ ALL, -i }] = x[{ ALL, 1 - i }] + 0.25 * behind[{ ALL, 1 - i }] end)
        return (ahead:get() + behind:get()):cumsum(1) * behind:get()
      end
      assert.equal("Iss", loops.marks(twice, noise(F64, 2048, 48)))
      loops.check(0, twice, noise(F64, 2048, 48))
    end)

    it("cuts a second axis if one plane's columns outgrow the nearest cache", function()
      local function sweep(x)
        local y = vg.ref(x:zeros_like())
        loop(2, 24, function(k) y[{ ALL, ALL, k }] = x[{ ALL, ALL, k }] / (2 + y[{ ALL, ALL, k - 1 }] ^ 2) end)
        return vg.freeze(y) + 1
      end
      assert.equal("IIs", loops.marks(sweep, noise(F64, 48, 160, 24)))
      loops.check(0, sweep, noise(F64, 48, 160, 24))
    end)

    it("cuts across rows where the turns run down them", function()
      check_blocked(0, function(x) return smoothed(x, 1) end, noise(F64, 48, 2048))
    end)

    it("gives a length with no divisor a short last block", function()
      assert.equal("Iss", loops.marks(iterated, noise(F64, 10007)))
      check_blocked(0, iterated, noise(F64, 10007))
      check_blocked(0, function(x) return smoothed(x, 1) end, noise("float32", 48, 2053))
    end)

    it("reads inputs at shifts, transposed, broadcast and captured", function()
      local captured = noise(F64, 64, 128).T
      check_blocked(0, function(x, across, row)
        local shifted = x[{ { 2, -1 } }]
        return loop(1, 20, function(i, y)
          local upside_down = x[{ { -1, 2, -1 }, i, vg.newaxis }]
          return 0.5 * y + shifted - x[{ { 1, -2 } }] * across.T + row * i + captured + upside_down
        end, shifted)
      end, noise(F64, 129, 64), noise(F64, 64, 128), noise(F64, 64))
    end)

    it("keeps positions and random numbers as they are for the whole", function()
      local function walk(x)
        return loop(1, 10, function(_, y) return y + vg.random.uniform(y.shape) * vg.arange(#y) end, x)
      end
      local x = noise(F64, 8192)
      assert.matches("^I", loops.marks(walk, x))
      vg.random.seed(1)
      local expected, next_draw = loops.op_by_op(walk, x)[1], vg.rand(3)
      vg.random.seed(1)
      assert(vg.array_equal(expected, vg.jit(walk)(x)) and vg.array_equal(next_draw, vg.rand(3)))
    end)

    it("takes complex and half values, branches, and results that are not cut", function()
      local function orbit(c)
        local last = loop(1, 12, function(i, s)
          local z = vg.cond(vg.remainder(i, 3):eq(0), function() return s.z * s.z end, function() return s.z + c end)
          return { z = z * 0.5, scale = s.scale * 1.5 + i }
        end, { z = c, scale = 1 })
        return last.z, last.scale
      end
      check_blocked(0, orbit, noise(F64, 128, 128) + 0.5i)
      check_blocked(0, iterated, noise("float16", 16384))
      check_blocked(0, function(x) return smoothed(x, 2) end, noise(F64, 2048, 24) * 2i + 1)
    end)

    it("goes inside a loop that it cannot cut", function()
      local function sweeps(x)
        return loop(1, 2, function(_, y) return smoothed(smoothed(y, 2).T, 1).T:roll(1, 1) end, x)
      end
      assert.matches("^sI", loops.marks(sweeps, noise(F64, 2048, 48)))
      loops.check(0, sweeps, noise(F64, 2048, 48))
    end)

    it("updates in place a carry whose windows leave out a margin, unless they lie at different places", function()
      local function sweep(axis, read)
        local function at(across, i) return axis == 1 and { i, across } or { across, i } end
        return function(x)
          local a, pivots = vg.ref(x), vg.ref(x:ones_like())
          loop(2, x.shape[axis], function(i)
            pivots[at({ 2, -2 }, i)] = 1 / (4 - pivots[at({ 2, -2 }, i - 1)])
            a:addupdate(a[at(read, i - 1)] * pivots[at({ 2, -2 }, i)] + x[at({ 1, -3 }, i)], at({ 2, -2 }, i))
          end)
          return vg.freeze(a)
        end
      end
      for axis, x in ipairs { noise(F64, 48, 2055), noise(F64, 2050, 48) } do
        check_blocked(0, sweep(axis, { 2, -2 }), x)
        for _, read in ipairs { { 1, -3 }, { 3, -1 }, { -2, 2, -1 } } do
          assert.equal("s", loops.marks(sweep(axis, read), x))
        end
      end
    end)

    it("leaves alone a loop that mixes every axis, prints, or is small", function()
      local x = noise(F64, 128, 128)
      for _, step in ipairs {
        function(y) return y + y.T end,
        function(y) return y - y:mean() end,
        function(y) return y:cumsum(1):cumsum(2) end,
        function(y) return y[{ { -1, 1, -1 }, { -1, 1, -1 } }] + y end,
        function(y) return y:sum(1) + y:sum { axis = 2, keepdims = true } end,
        function(y) return y * y[{ 1, 1 }] end,
        function(y) vg.debug_print("turn"); return y * y end,
      } do
        assert.equal("s", loops.marks(function(y) return loop(1, 100, function(_, z) return step(z) end, y) end, x))
      end
      assert.equal("s", loops.marks(iterated, noise(F64, 1000)))
    end)

    it("raises the error of the first turn that fails", function()
      local x, places = noise(F64, 16384), vg.ones({ 16384 }, "int32")
      local function strays(y, table) return loop(1, 30, function(i, z) return z * z + table[i] end, y) end
      assert.error_matches(function() vg.jit(strays)(x, vg.ones(20)) end, "21")
      -- The last element strays on the second turn, and the first only on the third.
      local function walks(p, step)
        return loop(1, 30, function(_, q) return q + step + x[q]:astype("int32") end, p)
      end
      local steps = vg.at(vg.at(places, 1):set(10000), -1):set(20000)
      assert.error_matches(function() vg.jit(walks)(places, steps) end, "20001")
    end)

    it("agrees with op by op on random loops", function()
      local random, blocked = support.random(13), 0
      for _ = 1, 10 do
        local shape, long = { random.integer(2, 5), random.integer(2, 5), random.integer(2, 5) }, random.integer(1, 3)
        shape[long] = random.pick { 2048, 2310, 2311 }
        local short = (long + random.integer(0, 1)) % 3 + 1
        local function along(axis, entry)
          local index = { ALL, ALL, ALL }
          index[axis] = entry
          return index
        end
        local steps = random.list(3, function()
          local axis = random.uniform() < 0.9 and short or long
          local size = math.min(shape[axis], 5)
          return random.pick {
            function(y) return y - y:max { axis = axis, keepdims = true } end,
            function(y) return y:cummax(axis) - y end,
            function(y) return y:roll(1, axis) end,
            function(y, x) return y + x:flip(long) end,
            function(y) return y:flip(axis) - y:swapaxes(1, 3):abs():swapaxes(3, 1) end,
            function(y, _, i) return vg.at(y, along(axis, i % size + 1)):set(y[along(axis, -1)] * 2) end,
            function(y, _, i) return vg.at(y, along(axis, vg.ds(i % (size - 1) + 1, 2))):add(i) end,
            function(y, x, i) return y + y[along(axis, vg.ds(i % size + 1, 1))] * x:sign() end,
            function(y) return (y:reshape(-1) * 3):reshape(shape) end,
            function(y, x) return loop(1, 2, function(j, z) return z * j - x end, y) end,
          }
        end)
        local function f(x)
          local y = loop(1, 8, function(i, z)
            for _, step in ipairs(steps) do z = step(z, x, i) end
            return z % 1009
          end, x)
          return y, y:sum(long), y[along(short, 1)]
        end
        local x = vg.random.randint(shape, -50, 50):astype("int32")
        blocked = blocked + (loops.marks(f, x):find("^I") and 1 or 0)
        loops.check(0, f, x)
      end
      assert(blocked >= 5 and blocked < 10)
    end)
  end)

  describe("of products", function()
    it("applies a tail, and a second product, to each block of rows", function()
      local function network(x, first, bias, second) return (x:matmul(first) + bias):tanh():matmul(second):softmax() end
      for _, rows in ipairs { 2048, 2053 } do
        local args = { noise(F64, rows, 4), noise(F64, 4, 128), noise(F64, 128), noise(F64, 128, 3) }
        assert.not_matches(rows .. ", 128}", loops.text(network, unpack(args)))
        check_blocked(1e-14, network, unpack(args))
      end
    end)

    it("reads a large matrix once for two products with it", function()
      local function normal(a, x) return a:matmul(x):matmul(a) end
      check_blocked(1e-14, normal, noise(F64, 601, 1000), noise(F64, 1000))
      check_blocked(1e-6, normal, noise("float32", 1100, 1000), noise("float32", 1000))
    end)

    it("keeps a long float32 sum accurate", function()
      local function weighted(a) return (a * a:sum { axis = 2, keepdims = true }):sum(1) end
      local a = vg.eval(vg.full({ 140000, 8 }, 0.1, "float32"))
      check_blocked(1.2e-7, weighted, a)
    end)

    it("leaves alone a lone product, a large one, a training step, and plain formulas", function()
      local tall, wide, large = vg.zeros(4096, 64), vg.zeros(64, 128), vg.zeros(1024, 1024)
      assert.equal("", loops.marks(function(a, b) return a:matmul(b) end, tall, wide))
      assert.equal("", loops.marks(function(a, b) return a:matmul(b):tanh() end, large, large))
      local function loss(w, a) return a:matmul(w[1]):tanh():matmul(w[2]):tanh():matmul(w[3]):square():sum() end
      assert.equal("", loops.marks(vg.grad(loss), { wide, wide.T, wide }, tall))
      assert.equal("", loops.marks(function(a) return (a * 2):exp():softmax():sum() end, large))
    end)
  end)
end)
