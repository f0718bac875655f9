-- Tables, inner functions, whole numbers, random numbers and special functions inside kernels.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises = support.raises
local XS = { 1, 2, 3, 4, 5 }

local function agrees(f, xs, tolerance, dtype)
  xs = xs or XS
  local want = {}
  for i, x in ipairs(xs) do want[i] = f(x) end
  local got = vg.vectorize(f)(vg.array(xs, dtype))
  tensors.check(got, got.dtype, { #xs }, want, tolerance)
end

local function in_float32()
  vg.config { dtype = "float32" }
  finally(function() vg.config { dtype = "float64" } end)
end

describe("a kernel's own tables", function()
  it("are lists and records, nested, and shared by their names", function()
    agrees(function(x)
      local point = { x = x, tags = { 1, 2, x * 2 }, name = "p" }
      local same = point
      same.y, same.tags[1] = x + 1, 7
      if x > 2 then point.x = -x end
      return point.x + point.y * 10 + point.tags[1] * #same.tags + (point.name == "p" and 1 or 0) + (point.z or 100)
    end)
  end)

  it("are read and written at run-time positions", function()
    agrees(function(x)
      local counts = { 0, 0, 0, 0, 0, 0 }
      for k = 1, x * 3 do counts[k * k % 6 + 1] = counts[k * k % 6 + 1] + k end
      return counts[x] + 100 * counts[6 - x] + (counts[x + 3] or 0.5)
    end)
    agrees(function(x) -- an insertion sort
      local v = { 3, x, 1, 4.5, 6 - x }
      for i = 2, #v do
        local j = i
        while j > 1 and v[j - 1] > v[j] do v[j], v[j - 1], j = v[j - 1], v[j], j - 1 end
      end
      return v[1] + 10 * v[2] + 100 * v[3] + 1000 * v[4]
    end)
  end)

  it("keep their identity when one is chosen at run time", function()
    agrees(function(x) -- elimination with pivoting, which swaps whole rows
      local m = { { 2, x, 1, 1 }, { x, 1, 3, 2 }, { 3.5, -1, x, 3 } }
      for c = 1, 3 do
        local best = c
        for r = c + 1, 3 do
          if math.abs(m[r][c]) > math.abs(m[best][c]) then best = r end
        end
        m[c], m[best] = m[best], m[c]
        for r = c + 1, 3 do
          for k = 4, c, -1 do m[r][k] = m[r][k] - m[r][c] / m[c][c] * m[c][k] end
        end
      end
      return m[3][4] / m[3][3]
    end)
    agrees(function(x)
      local old, new = { 1, 0 }, { 0, 0 }
      local first = old
      for _ = 1, x do
        new[1], new[2] = old[1] + old[2], old[1]
        old, new = new, old
      end
      return old[1] + (old == first and 0.5 or 0)
    end)
  end)

  it("grow in loops whose turns are known, and under conditions", function()
    agrees(function(x)
      local squares, small = {}, {}
      for i = 1, 40 do squares[i] = (i * x) ^ 2 end
      for _, square in ipairs { unpack(squares, 1, 4) } do
        if square < 30 then table.insert(small, square) end
      end
      return squares[x * 8] + #small * 0.25 + table.remove(small) + select("#", unpack(squares))
    end)
  end)

  local Complex = {}
  Complex.__index = Complex
  local function complex(re, im) return setmetatable({ re = re, im = im }, Complex) end
  function Complex.__add(a, b) return complex(a.re + b.re, a.im + b.im) end
  function Complex.__mul(a, b) return complex(a.re * b.re - a.im * b.im, 2 * a.re * b.im) end
  function Complex:norm() return self.re ^ 2 + self.im ^ 2 end

  it("are made anew in each turn, and may have methods and operators", function()
    agrees(function(x)
      local c, z, previous, largest = complex(x / 8 - 0.25, 0.5), complex(0, 0), { im = 1 }, complex(0, 0)
      for turn = 1, 300 do
        if previous.im > 3 then return 0 end
        previous, z = z, z * z + c
        if z:norm() > largest:norm() then largest = z end
        if z:norm() > 4 then return turn + z.re + previous.im end
      end
      return largest.im
    end)
  end)

  it("have derivatives", function()
    local f = vg.vectorize(function(x, k) return ({ x ^ 2, math.sqrt(-x), 3 * x })[k] end)
    local slope = vg.grad(function(x) return f(x, vg.array { 1, 3 }):sum() end)(vg.array { 5, 5 })
    tensors.check(slope, "float64", { 2 }, { 10, 3 })
  end)

  it("fail at a position that they lack, with the line", function()
    local read = vg.vectorize(function(k) return ({ 1, 2 })[k] end)
    raises(function() return read(vg.array { 1, 3 }):tolist() end, "nil", "line")
    local write = vg.vectorize(function(k)
      local t = { 1, 2 }
      t[k] = 5
      return t[1]
    end)
    raises(function() return write(vg.array { 1, 3 }):tolist() end, "nil", "line")
  end)

  it("fail at a write past their end, though only what they lack is read", function()
    for _, read in ipairs { function(t) return #t end, function(t) return t[3] or 0 end } do
      local function f(k)
        local t = { 1, 2 }
        t[k] = 5
        return read(t)
      end
      agrees(f, { 1, 2 })
      raises(function() return vg.vectorize(f)(vg.array { 1, 3 }):tolist() end, "outside", "line")
    end
  end)

  it("go to __index at just the points that lack the key", function()
    local function tenfold(_, k) return 10 * k end
    local captured = setmetatable({ 1, [3] = 2 }, { __index = tenfold })
    agrees(function(x)
      local options = setmetatable({}, { __index = { size = 7 } })
      if x > 2 then options.size = x end
      return options.size or -1
    end)
    agrees(function(x) return setmetatable({ 1, 2 }, { __index = tenfold })[x] or -1 end)
    agrees(function(x) return captured[x] or -1 end)
    agrees(function(x) return select(2, unpack(setmetatable({ x }, { __index = tenfold }), 1, 2)) or x end)
    agrees(function(x)
      local misses = 0
      local function miss()
        misses = misses + 1
        return 1
      end
      local lazy, full = setmetatable({ 4 }, { __index = miss }), { size = 2 }
      return (x > 2 and lazy or full).size + 10 * lazy[x] + 100 * misses
    end)
  end)

  it("fail if ipairs or pairs would take other turns than were counted", function()
    local function visits(iterate, change)
      return function(x)
        local t, count = { x, 2, 3 }, 0
        for i in iterate(t) do
          count = count + 1
          if i == 1 then change(t, x) end
        end
        return count
      end
    end
    local function append(t, x) if x > 2 then table.insert(t, x) end end
    local function drop(t, x) if x > 2 then t[3] = nil end end
    for _, f in ipairs { visits(ipairs, append), visits(ipairs, drop), visits(pairs, drop) } do
      agrees(f, { 1, 2 })
      raises(function() return vg.vectorize(f)(vg.array(XS)):tolist() end, "gained or lost", "line")
    end
    agrees(visits(ipairs, function(t) t[1], t.seen = nil, true end))
    agrees(visits(pairs, function(t) t[1] = nil end))
  end)

  it("have no entry that ipairs, pairs or table.remove mistakes", function()
    local gapped = { 1, 2, nil, 4 }
    agrees(function(x)
      for _ in ipairs(gapped) do x = x + 1 end
      return x
    end)
    raises(function()
      vg.vectorize(function(x)
        for _, entry in pairs { [true] = 1 } do x = x + entry end
        return x
      end)
    end, "boolean for a key")
    local remove = vg.vectorize(function(x) return table.remove { [0] = 5, x > 2 and x or nil } or 0 end)
    raises(function() return remove(vg.array(XS)):tolist() end, "entry at 0")
  end)

  it("give select all the values from a run-time position on", function()
    agrees(function(x)
      local first, second = select(x < 4 and x or 3 - x, 10, 20, 30)
      return first + (second or 0.5)
    end)
  end)
end)

tensors.on_each_device("a `for` that is too long to unroll", function(device)
  it("keeps what each point had when it broke out, while its neighbours go on", function()
    local list = {}
    for i = 1, 40 do list[i] = i end
    for _, f in ipairs {
      function(x)
        local steps = 0
        for _ = 1, 100 do
          if x > 40 then break end
          x, steps = x * 2, steps + 1
        end
        return x + 1000 * steps
      end,
      function(x)
        local total = 0
        for i = 100, 1, -1 do
          if i == 10 * x then goto done end
          total = total + i
        end
        ::done::
        return total
      end,
      function(x)
        local total = 0
        for _, term in ipairs(list) do
          total = total + term
          if total > 20 * x then break end
        end
        return total
      end,
    } do
      assert.same({ f(1), f(2), f(3), f(4), f(5) }, vg.vectorize(f)(vg.array(XS):to(device)):tolist())
    end
  end)
end)

describe("a long chain of tests", function()
  it("does not take along the points that pass them all", function()
    for _, length in ipairs { 20, 27, 54, 64 } do
      agrees(function(x) -- the first shift at which one list covers another
        local text = {}
        for k = 1, length do text[k] = k + x end
        for shift = 1, 2 * x do
          for k = 1, length do
            if text[k] > k + shift then goto continue end
          end
          do return shift end
          ::continue::
        end
        return 0
      end)
    end
  end)
end)

describe("nested loops with known bounds", function()
  it("stay within the limit on steps, which they would pass if each level doubled the tracing", function()
    local depth = 13
    local loops = ("for i = 1, 20 do if i > x then break end "):rep(depth) .. "n = n + 1 " .. ("end "):rep(depth)
    agrees(assert(loadstring("return function(x) local n = 0 " .. loops .. "return n end"))(), { 0, 1, 2 })
  end)

  it("are not unrolled into hundreds of copies of a loop that writes", function()
    in_float32()
    local counts = vg.ref(vg.zeros(3))
    local record = spy.on(require "vgpu.trace.tracing", "record")
    vg.kernel(function(point, out)
      for _ = 1, 20 do
        for _ = 1, 11 do
          for k = 1, point do out:addupdate(1, k) end
        end
      end
    end)({ 3 }, counts)
    record:revert()
    assert.same({ 660, 440, 220 }, counts:get():tolist())
    assert.is_true(#record.calls < 220, #record.calls .. " tracings")
  end)
end)

describe("a count that an inner function moves", function()
  it("has not run out where no turn has set it", function()
    in_float32()
    agrees(function(x)
      local count, n = 1, 0
      local function bump() count = count + 1 end
      repeat
        n = n + 1
        for _ = x % 4 - 1, 0, -0.5 do bump() end
      until n >= 5 or x > 2
      return count
    end)
  end)
end)

describe("a known whole number above 2^51", function()
  it("keeps its low bits", function()
    local function f(n) return (n > 2 and 2 ^ 53 - 1 or 2 ^ 52 + 1) % 8 + (2 ^ 52 + 1 + n) % 4 * 10 end
    agrees(f)
    in_float32()
    agrees(f, XS, 0, "int32")
  end)
end)

describe("assert and error in a kernel", function()
  local check = getfenv(0).assert -- Lua's own

  it("fail the call with their message and line, at the points that reach them", function()
    local f = vg.vectorize(function(x)
      if x > 100 then return x > 200 end
      while x ~= 0 do
        if x < 0 then error "went past %d" end
        x = x - 1
      end
      return check(({ true })[1 + x])
    end)
    assert.same({ true, false }, f(vg.array { 3, 100.5 }):tolist())
    raises(function() return f(vg.array { 3, 2.5 }):tolist() end, "went past %d, at line")
  end)

  it("guard writes too, in loops or not", function()
    for _, last in ipairs { 1, 300 } do
      local fill, out = vg.kernel(function(i, r, x)
        for k = 1, last do r[k] = i end
        check(x[i] > 0)
      end), vg.ref(vg.zeros(300))
      fill({ 2 }, out, { 1, 2 })
      assert.equal(2 * last, out:get():sum():item())
      raises(function() fill({ 2 }, out, { -1, 2 }) end, "assertion failed, at line")
    end
  end)
end)

describe("a kernel's inner functions", function()
  it("see and change the locals around them", function()
    agrees(function(x)
      local total, calls = 0, 0
      local function add(...)
        calls = calls + 1
        for _, v in ipairs { ... } do total = total + v * x end
      end
      while total < 20 do
        add(1, calls)
        if calls == 3 then total = total * 2 end
      end
      return total + calls / 8
    end)
  end)

  it("are passed, returned and kept", function()
    local function counter(step)
      local count = 0
      return function()
        count = count + step
        return count
      end
    end
    local function sum(f, n)
      local total = 0
      for i = 1, n do total = total + f(i) end
      return total
    end
    agrees(function(x)
      local ones, xs, scalers = counter(1), counter(x), {}
      for k = 1, 3 do
        local own = k
        scalers[k] = function(v)
          own = own + 1
          return v * own
        end
      end
      return sum(function(i) return i * ones() + xs() end, x) + scalers[1](x) + scalers[3](x) * scalers[1](1)
    end)
  end)
end)

tensors.on_each_device("what a kernel captures", function()
  it("may be lists, records and tensors", function()
    local weights, grid = { 0.5, 1.5, -2, 4, 8 }, { { 1, 2 }, { 3, 4 } }
    local bodies = { { mass = 2, at = { 1, 2 } }, { mass = 3, at = { 4, 5, 6 } } }
    local tensor, settings = vg.array { 10, 20, 30, 40, 50 }, { gain = 2, offset = 0.5 }
    agrees(function(x)
      local body, total = bodies[x % 2 + 1], weights[x] + grid[x % 2 + 1][2] + tensor[x] + tensor[2] + #tensor
      for k, weight in ipairs(weights) do total = total + k * weight end
      for _, value in pairs(settings) do total = total + value end
      return total + body.mass * body.at[#body.at]
    end)
  end)

  it("may be a traced tensor, which has a derivative", function()
    local function total(w)
      return vg.vectorize(function(i) return w[i] ^ 2 end)(vg.array { 1, 3, 3 }):sum()
    end
    tensors.check(vg.jit(vg.grad(total))(vg.array { 1, 2, 3 }), "float64", { 3 }, { 2, 0, 12 })
  end)
end)

describe("what a kernel captures", function()
  it("is read when it is defined, but for a Ref", function()
    local list, ref = { 1, 2 }, vg.ref { 10, 20 }
    local f = vg.vectorize(function(i) return list[i] + list[1] + ref[i] end)
    list[1], list[2], ref[2] = 5, 6, 30
    assert.same({ 12, 33 }, f(vg.array { 1, 2 }):tolist())
    raises(function() return f(vg.array { 3 }):tolist() end, "position 3", "1 to 2", "at line")
  end)

  it("may be a ufunc with its constants bound", function()
    local pick = vg.ufunc { function(i, t) return t[i] end, variables = { "i" }, constants = { "t" } }
    local bound = pick:with { t = { 0.5, 7 } }
    tensors.check(vg.vectorize(function(i) return bound(i) end)(vg.array({ 2 }, "float32")), "float32", { 1 }, { 7 })
  end)

  it("reaches a fit", function()
    local shape = vg.linspace(0, 1, 20) ^ 2
    local model = vg.ufunc { function(i, a) return a * shape[i] end, variables = { "i" }, parameters = { { "a", 1 } } }
    assert.near(3, vg.fit(model, { vg.arange(1, 21) }, 3 * shape).parameters.a:item(), 1e-8)
    local noisy = vg.ufunc { function(i, a) return a * i + math.random() end, like = model }
    raises(function() return vg.fit(noisy, { shape }, shape) end, "random")
    local pair = vg.ufunc { function(i, a) return i, a end, like = model }
    raises(function() return vg.fit(pair, { shape }, shape) end, "one value, not 2")
  end)
end)

tensors.on_each_device("a spline written with plain loops", function(device)
  local flat = tensors.tabulate({ 160 }, function(at) return at[1] ^ 2 % 13 end)
  local grid = vg.array(flat):reshape(10, 16):tolist()

  -- More reads than a kernel has operands, inside a loop that stays one.
  local function spline(at, turns)
    local total = 0
    for turn = 1, turns do
      for i = -1, 2 do
        for j = -1, 2 do total = total + grid[at + i][turn + at + j] * (i - j) end
      end
      for k = 0, 11 do
        for m = 1, 12 do total = total + flat[at + turn + 12 * k + m] * m end
      end
    end
    return total
  end
  local f = vg.vectorize(spline)

  it("reads its neighbours, interpreted and compiled", function()
    local want = {}
    for i = 1, 7 do want[i] = spline(i + 1, i % 3 + 1) end
    for _, repeats in ipairs(device == "cpu" and { 1, 3000, 3000 } or { 1 }) do
      local at = vg.arange(2, 9):broadcast_to { repeats, 7 }:copy()
      assert.same(want, f(at, (at - 1) % 3 + 1)[repeats]:tolist())
    end
  end)

  it("fails if the first or the last of them is out of range", function()
    local want = { [1] = "position 0", [9] = "position 11", [2.5] = "whole" }
    for at, words in pairs(want) do
      raises(function() return f(vg.array { 2, 2, 2, 2, 2, 2, at }, vg.ones(7)):tolist() end, words, "at line")
    end
  end)
end)

tensors.on_each_device("several results", function()
  local function escape(x, scale)
    local steps = 0
    while x < 100 do x, steps = x * scale, steps + 1 end
    return x, steps, steps > 3
  end

  it("come of one pass", function()
    local f, x = vg.vectorize(escape), vg.eval(vg.array { 1, 30 })
    local last, steps, is_slow = f(x, 2)
    assert.same({ { 128, 120 }, { 7, 2 }, { true, false } }, { last:tolist(), steps:tolist(), is_slow:tolist() })
    assert.equal(1, select(2, vg.explain(f, x, vg.array { 2, 2 }):gsub("looping kernel", "")))
  end)

  it("come from a ufunc too, with derivatives", function()
    local f = vg.ufunc { escape, variables = { "x" }, parameters = { { "scale", 2 } } }
    local outs = { vg.ref(vg.zeros(2, 1)), vg.ref(vg.zeros(2, 1)), vg.ref(vg.zeros({ 2, 1 }, "bool")) }
    local _, steps = f(vg.array { 20 }, { scale = { 2, 10 }, out = outs })
    assert.same({ { 3 }, { 1 } }, steps:get():tolist())
    local slope = vg.grad(function(scale)
      local last, count = f(vg.array { 20 }, scale)
      return (last * count):sum()
    end)
    tensors.check(slope(vg.array { 2, 10 }), "float64", { 2 }, { 3 * 60 * 4, 20 })
    raises(function() return f:jacobian(1) end, "one value")
    raises(function() return f(1, { out = outs[1] }) end, "1 Ref", "3 value")
  end)
end)

tensors.on_each_device("whole numbers in a float32 kernel", function()
  it("are exact up to 2^53", function()
    in_float32()
    agrees(function(n)
      local state, digits, rest = n % 2147483646 + 1, 0, math.abs(n)
      for _ = 1, 20 do state = state * 16807 % 2147483647 end
      while rest > 0 do digits, rest = digits + rest % 10, math.floor(rest / 10) end
      return state % 1000 + 1000 * digits + bit.band(n + 1, 1) / 2 + ((n * 4000000 + 3) - n * 4000000) / 16
    end, { 123456789, 2147483647, -2147483648, 16777217 }, 0, "int32")
  end)

  it("stay exact through powers, math.modf and the library's ops", function()
    in_float32()
    agrees(function(n)
      local k = n % 4
      local by_powers = n % 2 ^ (k + 1) + 16 * (math.floor(n / 10 ^ k) % 10) + 160 * ((n % 1000) ^ 3 % 7)
      local small = math.fmod(k, 3) + vg.floor_divide(k, 2) + math.modf(k / 2) + vg.multiply(k + 4096, 4097)
      local by_small = (n + small) % 2 / 2
      return by_powers + by_small + 1120 * (math.modf(n / 3) % 5) + 5600 * (vg.floor_divide(vg.maximum(n, 3), 2) % 9)
    end, { 123456789, 2147483647, 16777998, 987654320 }, 0, "int32")
  end)
end)

describe("whole numbers in a float32 kernel", function()
  it("are exact in any integer dtype, in Lua numbers, in constants and in counters", function()
    in_float32()
    local function collatz(n)
      local steps, peak = 0, 0
      while n ~= 1 do
        n, steps = n % 2 == 0 and n / 2 or 3 * n + 1, steps + 1
        peak = math.max(peak, n)
      end
      return steps + peak % 1000 / 1024
    end
    agrees(collatz, { 77671, 63728127, 2 ^ 40 + 1 }, 0, "int64")
    agrees(function(n) return collatz(n * 304 + 151) end, { 255, 7 }, 0, "uint8")
    agrees(function(n) return n * n % 1009 + (n > 4294967294 and 1 or 0) end, { 2 ^ 26 + 1 }, 0, "uint32")
    agrees(function(n) return (n * 70000 + 1) * 70001 % 7 end, { 255, 3 }, 0, "uint8")
    agrees(function(n)
      local total = 0
      for k = n, n + 5 do total = total + k % 7 * k end
      return total % 4096
    end, { 2 ^ 40 + 3, 5 }, 0, "int64")
    assert.equal(1, vg.vectorize(function(n) return n % 2 end)(123456789))
    local cube = vg.vectorize(function(n) return n * n * n end)
    assert.equal(12, vg.jit(vg.grad(function(n) return cube(n) end))(2):item())
    local pick = vg.ufunc { function(i, t) return t[i] % 10 end, variables = { "i" }, constants = { "t" } }
    assert.same({ 9 }, pick({ 1 }, vg.array({ 123456789 }, "int32")):tolist())
    local large = { 123456789, 2 ^ 40 + 1 }
    assert.same({ 9, 7 }, pick({ 1, 2 }, large):tolist())
    assert.same({ 9 }, pick:with { t = { 123456789 } } { 1 }:tolist())
    assert.same({ 9, 7 }, vg.kernel(function(i) return large[i] % 10 end)({ 2 }):tolist())
    assert.same({ 9, 7 }, vg.kernel(function(i, t) return t[i] % 10 end)({ 2 }, large):tolist())
    assert.same({ 3, 6 }, vg.kernel(function(i, t) return t[i] * t.scale end)({ 2 }, { 1, 2, scale = 3 }):tolist())
  end)
end)

describe("a float32 kernel", function()
  it("needs no float64 for counts, words and whole Lua numbers", function()
    local script = [[
      local vg = require "vgpu"
      local f = vg.vectorize(function(x, n, scale)
        local steps, hash = 0, 0x811c9dc5
        while steps < n - 1 do
          for k = 1, n do x, hash = x + scale * 0.5, bit.bxor(hash, k) * 33 % 2 ^ 32 end
          steps = steps + 1
        end
        return x + steps / 4 + hash % 8
      end)
      local x = vg.array({ 1, 1 }, { dtype = "float32", device = "gl" })
      print(f(x, 3, 2)[1] - f.fn(1, 3, 2), vg.stats().fallbacks)]]
    assert.equal("0\t0\n", support.succeeds(support.run_lua(script, { env = { VGPU_GL = "es" } })))
  end)
end)

describe("math.random in a kernel", function()
  local draw = vg.vectorize(function(n)
    local total = 0
    for _ = 1, n do total = total + math.random() end
    return total, math.random(6), math.random(-2, 2 ^ 20), vg.randn()
  end)

  it("gives each point independent numbers with the right distributions", function()
    vg.random.seed(1)
    local count = 20000
    local totals, dice, wide, normal = draw(vg.full({ count }, 12))
    local function near(want, got, deviation) assert.near(want, got:item(), 5 * deviation / math.sqrt(count)) end
    near(6, totals:mean(), 1)
    near(1, totals:var(), 1.4)
    near(0, ((totals[{ { 2, -1 } }] - 6) * (totals[{ { 1, -2 } }] - 6)):mean(), 1)
    for face = 1, 6 do near(1 / 6, dice:eq(face):mean(), 0.38) end
    near(2 ^ 19, wide:mean(), 2 ^ 20 * 0.29)
    near(0, normal:mean(), 1)
    near(3, (normal ^ 4):mean(), 9.8)
    assert.is_true(vg.all(wide:eq(wide:floor())))
  end)

  it("follows the global stream, on both devices, under jit and vmap", function()
    local function seeded(f, device)
      vg.random.seed(2)
      local x = vg.full({ 2, 3 }, 2, { device = device })
      return { f(x):tolist(), f(x):tolist() }
    end
    local plain = seeded(draw, "cpu")
    assert.are_not.same(plain[1], plain[2])
    assert.same(plain, seeded(draw, "gl"))
    assert.same(plain, seeded(vg.jit(function(x) return (draw(x)) end), "cpu"))
    local lanes = seeded(vg.vmap(function(x) return (draw(x)) end), "cpu")[1]
    assert.are_not.same(lanes[1], lanes[2])
  end)
end)

describe("special functions in a kernel", function()
  local xs = vg.concatenate { vg.linspace(-30, 60, 181), vg.array { 1e-9, 8, 8.000001, 1e4, 1e9, math.huge, 0 / 0 } }
  local function close(got, want, tolerance)
    vg.testing.assert_allclose(got, want, { rtol = tolerance, atol = tolerance, equal_nan = true })
  end
  local first_orders = vg.vectorize(function(x) return vg.j0(x), vg.j1(x), vg.y0(x), vg.y1(x) end)

  it("include Bessel's, on both devices", function()
    for dtype, tolerance in pairs { float64 = 1e-14, float32 = 2e-6 } do
      local x = xs:astype(dtype)
      local grown, got = support.stats_delta(function()
        return { first_orders(dtype == "float32" and x[{ { 1, -5 } }]:to "gl" or x) }
      end)
      for k, name in ipairs { "j0", "j1", "y0", "y1" } do
        close(got[k], vg[name](x)[{ { 1, #got[k] } }], tolerance)
      end
      assert.equal(0, grown.fallbacks)
    end
  end)

  it("include those of any order, and their derivatives", function()
    local f = vg.vectorize(function(n, x) return vg.jn(n, x), vg.yn(n, x) end)
    for _, n in ipairs { -3, 0, 1, 2, 7, 45 } do
      local j, y = f(n, xs)
      close(j, vg.jn(n, xs), 1e-13)
      close(y, vg.yn(n, xs), 1e-12)
    end
    local x = vg.array { 0, 0.5, 7.9, 8.1, 30 }
    close(vg.grad(function(v) return select(2, first_orders(v)):sum() end)(x), (vg.j0(x) - vg.jn(2, x)) / 2, 1e-12)
  end)

  it("include all the rest", function()
    local x = vg.array { 0.25, 0.75 }
    for name in ("erf erfc erfinv erfcx ndtr log_ndtr ndtri i0 i1 gamma gammaln digamma sinc"):gmatch "%S+" do
      local f = vg[name]
      close(vg.vectorize(function(v) return f(v) end)(x), f(x), 1e-14)
    end
    local function incomplete(v) return vg.gammainc(2, v) + vg.betainc(2, 3, v) end
    close(vg.vectorize(incomplete)(x), incomplete(x), 1e-14)
  end)
end)

tensors.on_each_device("a gradient by a constant that a loop reads", function()
  local polynomial = vg.ufunc {
    function(x, c)
      local value = 0
      for k = #c, 1, -1 do
        if c[k] < 0 then break end
        value = value * x + math.sqrt(c[k])
      end
      return value
    end,
    variables = { "x" },
    constants = { "c" },
  }

  it("follows the turns that were taken, and no NaN from the others", function()
    local c = vg.concatenate { vg.array { 1, -1 }, vg.full({ 18 }, 4) }
    local slope = vg.grad(function(v) return polynomial(vg.array { 1, 0.5 }, v):sum() end)(c)
    tensors.check(slope, "float64", { 20 }, tensors.tabulate({ 20 }, function(at)
      return at[1] < 3 and 0 or (1 + 0.5 ^ (at[1] - 3)) / 4
    end), 1e-15)
  end)
end)

describe("a gradient by a constant that a loop reads", function()
  local window = vg.ufunc {
    function(first, count, t)
      local total = 0
      for k = 1, math.min(count, 20) do total = total + t[first + k] ^ 2 end
      return total
    end,
    variables = { "first", "count" },
    constants = { "t" },
  }

  it("takes time and memory in proportion to the reads", function()
    local size = 2e5 -- its square would be 320 GB
    local first, t = vg.arange(0, size - 3), vg.arange(size)
    local slope = vg.grad(function(v) return window(first, 3, v):sum() end)(t)
    tensors.check(slope[{ { 1, 5 } }], "float64", { 5 }, { 0, 4, 12, 18, 24 })
    local _, change = vg.jvp(function(v) return window(first, 3, v) end, { t }, { vg.ones(size) })
    assert.equal(2 * (4 + 5 + 6), change[5])
    local squares = vg.ufunc {
      function(scale, c)
        local total = 0
        for _, x in ipairs(c) do total = total * scale + x * x end
        return total
      end,
      variables = { "scale" },
      constants = { "c" },
    }
    assert.is_true(vg.array_equal(vg.grad(function(c) return squares(vg.ones(2), c):sum() end)(t), 4 * t))
  end)

  it("has derivatives of its own", function()
    local function total(t) return window(vg.array { 0, 1 }, vg.array { 2, 1 }, t):sum() end
    tensors.check(vg.hessian(total)(vg.ones(2)), "float64", { 2, 2 }, { 2, 0, 0, 4 })
    local bend = vg.grad(function(t) return vg.grad(total)(t):sum() end)(vg.ones(2))
    tensors.check(bend, "float64", { 2 }, { 2, 4 })
  end)
end)

tensors.on_each_device("reverse mode through loops with run-time bounds", function()
  it("agrees with forward mode for reads, in loops inside one another", function()
    local f = vg.ufunc {
      function(n, t)
        local s = 0
        for i = 1, n do
          for k = i, i + n % 3 do s = math.sin(s) + t[k] * t[i] end
        end
        return s
      end,
      variables = { "n" },
      constants = { "t" },
    }
    local function total(t) return f(vg.array { 0, 4, 11 }, t):sum() end
    local t, direction = vg.linspace(0.1, 1, 100), vg.cos(vg.arange(100))
    local _, change = vg.jvp(total, { t }, { direction })
    vg.testing.assert_allclose((vg.grad(total)(t) * direction):sum(), change, { rtol = 1e-10 })
  end)
end)

describe("reverse mode through loops with run-time bounds", function()
  it("follows writes over more turns than there are checkpoints, twice over", function()
    local powers = vg.kernel(function(i, r, x, n)
      local power = 1
      for k = 1, n[i] do
        power = power * x[i]
        r:addupdate(power, k)
      end
    end)
    local x, n = { 0.999, 0.5, 2 }, { 1100, 3, 0 }
    local function total(v)
      local r = vg.ref(vg.zeros(2000))
      powers({ 3 }, r, v, vg.array(n))
      return r:get():sum()
    end
    local slopes, bends = { 0, 0, 0 }, { 0, 0, 0 }
    for i = 1, 3 do
      for k = 1, n[i] do
        slopes[i], bends[i] = slopes[i] + k * x[i] ^ (k - 1), bends[i] + k * (k - 1) * x[i] ^ (k - 2)
      end
    end
    vg.testing.assert_allclose(vg.grad(total)(vg.array(x)), vg.array(slopes), { rtol = 1e-10 })
    local bend = vg.grad(function(v) return vg.grad(total)(v):sum() end)(vg.array(x))
    vg.testing.assert_allclose(bend, vg.array(bends), { rtol = 1e-10 })
  end)
end)

describe("whole numbers in a float32 kernel", function()
  tensors.configure { dtype = "float32" }
  local function zeros(device) return vg.zeros({ 3 }, "float32", device) end

  it("stay exact in a list that also holds fractions, however the kernel has it", function()
    local list, ks, want = { 0.5, 0.25, 123456789 }, vg.array({ 1, 2, 3 }, "int32"), { 0.5, 0.25, 789 }
    for _, f in ipairs {
      function(k, x) return list[k] % 1000 + x end,
      function(k, x) return ({ 0.5, 0.25, 123456789 })[k] % 1000 + x end,
      function(k, x) return (k == 3 and 123456789 or 0.5) % 1000 / (k == 2 and 2 or 1) + x end,
    } do
      assert.same(want, vg.vectorize(f)(ks, zeros()):tolist())
    end
    assert.same(want, vg.kernel(function(i, t, x) return t[i] % 1000 + x[i] end)({ 3 }, list, zeros()):tolist())
    local model = vg.ufunc { function(k, t) return t[k] % 1000 end, variables = { "k" }, constants = { "t" } }
    local bound = model:with { t = list }
    for _, got in ipairs { model(ks, list), bound(ks), vg.vectorize(function(k) return bound(k) end)(ks) } do
      tensors.check(got, "float32", { 3 }, want)
    end
  end)

  local function ends(first, last, x)
    local turns, rising, falling = 0, 0, 0
    for k = first, last do turns, rising = turns + 1, k end
    for k = first, last, 3 do turns, rising = turns + 10, rising + k end
    for k = -first - 1, -last - 1, -2 do turns, falling = turns + 100, k end
    return turns + x, rising % 1000, falling % 1000
  end

  it("take a `for` to the end of int32, and past it", function()
    local counted = vg.vectorize(ends)
    for _, case in ipairs { { 2 ^ 31 - 6, 2 ^ 31 - 1, "int32" }, { -2 ^ 31, 1 - 2 ^ 31, "int32" },
      { 2 ^ 31 - 6, 2 ^ 31 + 5 }, { 2 ^ 40, 2 ^ 40 + 4, "int64" } } do
      local first, last = case[1], case[2]
      local got = { counted(vg.array({ first }, case[3] or "int32"), case[3] and vg.array({ last }, case[3]) or last,
        zeros()) }
      assert.same({ ends(first, last, 0) }, { got[1][1], got[2][1], got[3][1] })
    end
  end)

  it("count past 2^31, towards an argument or a number of the function's own", function()
    local LAST = 2 ^ 31 + 5
    local function count(last)
      local n = 2 ^ 30
      repeat n = n + 1 until n >= last
      return n % 1000
    end
    assert.equal(LAST % 1000, vg.vectorize(count)(LAST))
    assert.equal(LAST % 1000, vg.kernel(function(_) return count(LAST) end)({ 1 })[1])
  end)

  tensors.on_each_device("a `for`", function(device)
    it("takes long strides past 2^31, and fails rather than stop short", function()
      local strides = vg.vectorize(function(last, x)
        for i = 1, last, 1e8 do x = x + i % 7 end
        return x
      end)
      assert.equal(strides.fn(1e10, 0), strides(1e10, zeros(device))[1])
      local function up_to(first, last) return vg.vectorize(ends)(first, last, zeros(device)) end
      local first = vg.array({ 2 ^ 31 - 200 }, "int32", device)
      assert.equal(ends(first[1], 2 ^ 31 + 5, 0), up_to(first, 2 ^ 31 + 5)[1])
      raises(function() return vg.jit(up_to)(first, 2 ^ 31 + 5):tolist() end, "2^31") -- the number is not known
    end)
  end)
end)
