-- Which loops are marked as having turns that can run in any order. A wrong mark would be a data race.

local vg = require "vgpu"
local loops = require "spec.support.loops"
local support = require "spec.support"
local tensors = require "spec.support.tensors"

local loop, ds, ALL, N = vg.fori_loop, vg.ds, {}, 8

-- Each case changes the N-by-N Ref `a`. It may read the matrix `x`, the positions `p` and the traced number `k`.
-- A loop whose positions are tested ahead of it comes twice: first as it was, and then for when they are all positive.
local CASES = {
  { "I", "a row each", function(a, x) loop(1, N, function(i) a[i] = x[i] * 2 end) end },
  { "I", "a column each", function(a, x) loop(1, N, function(i) a[{ ALL, i }] = a[{ ALL, i }] + x[i] end) end },
  { "I", "the diagonal", function(a, x) loop(1, N, function(i) a[{ i, i }] = x[i]:sum() end) end },
  { "I", "rows from the end", function(a, x) loop(1, N, function(i) a[-i] = a[-i] + x[i] end) end },
  { "I", "a reversed row", function(a) loop(1, N, function(i) a[i] = a[{ i, { -1, 1, -1 } }] end) end },
  { "I", "odd rows from even ones", function(a) loop(1, N / 2, function(i) a[2 * i - 1] = a[2 * i] end) end },
  { "I", "one half from the other", function(a) loop(1, N / 2, function(i) a[i] = a[N + 1 - i] end) end },
  { "I", "all rows from the first", function(a) loop(2, N, function(i) a[i] = a[i] - a[1] end) end },
  { "I", "windows end to end", function(a) loop(1, 4, function(i) a:addupdate(i, { ds(2 * i - 1, 2) }) end) end },
  { "I", "interleaved windows", function(a) loop(1, 2, function(i) a:addupdate(i, { ds(i, 4, 2) }) end) end },
  { "I", "one row from another", function(a) loop(2, N, function(i) a[{ 1, i }] = a[{ 2, i - 1 }] end) end },
  { "I", "a row, at given positions", function(a, x, p) loop(1, N, function(i) a:addupdate(x[i], { i, p }) end) end },
  { "I", "a row, at one position", function(a, _, p) loop(1, N, function(i) a[{ i, p[i] }] = i end) end },
  { "II", "a given column", function(a, _, _, k) loop(1, N, function(i) a[{ i, k }] = i end) end },
  { "I", "a lower triangle", function(a, x)
    loop(1, N, function(i) a:addupdate(x[{ i, { 1, i } }], { i, { 1, i } }) end)
  end },
  { "I", "an upper triangle", function(a) loop(1, N, function(i) a[{ i, { i, N } }] = 2 * a[{ i, { i, N } }] end) end },
  { "Is", "a recurrence along each row", function(a)
    loop(1, N, function(i) loop(2, N, function(j) a[{ i, j }] = a[{ i, j }] + a[{ i, j - 1 }] end) end)
  end },
  { "sI", "a recurrence down each column", function(a)
    loop(2, N, function(i) loop(1, N, function(j) a[{ i, j }] = a[{ i, j }] + a[{ i - 1, j }] end) end)
  end },
  { "II", "a triangular nest", function(a)
    loop(1, N, function(i) loop(i, N, function(j) a[{ i, j }] = i * j end) end)
  end },
  { "sI", "elimination below a pivot", function(a)
    loop(1, N - 1, function(k) loop(k + 1, N, function(i) a[i] = a[i] - a[k] end) end)
  end },
  { "Iss", "as many rows as are asked for", function(a, _, _, k)
    loop(1, k, function(i) loop(2, N, function(j) a[{ i, j }] = a[{ i, j }] + a[{ i, j - 1 }] end) end)
  end },
  { "I", "a branch on the row", function(a, x)
    loop(1, N, function(i) vg.cond(x[{ i, 1 }]:gt(20), function() a[i] = x[i] end, function() a[{ i, 1 }] = 0 end) end)
  end },

  { "s", "one place", function(a, x) loop(1, N, function(i) a[1] = x[i] end) end },
  { "s", "a total", function(a, x) loop(1, N, function(i) a:addupdate(x[i], { 1 }) end) end },
  { "s", "the row before", function(a) loop(2, N, function(i) a[i] = a[i - 1] * 2 end) end },
  { "s", "the row after", function(a) loop(1, N - 1, function(i) a[i] = a[i + 1] end) end },
  { "s", "a row that one turn writes", function(a) loop(1, N, function(i) a[i] = a[i] + a[3] end) end },
  { "s", "rows from both ends", function(a) loop(1, N, function(i) a[i] = a[-i] end) end },
  { "s", "halves that share a row", function(a) loop(1, 5, function(i) a[i] = a[N + 1 - i] end) end },
  { "s", "a row from a column", function(a) loop(1, N, function(i) a[i] = a[{ ALL, i }] end) end },
  { "sI", "positions that wrap round", function(a) loop(1, 4, function(i) a[3 * i - 7] = i end) end },
  { "sI", "a wrapped position that meets another", function(a) loop(0, 1, function(i) a[9 * i - 1] = i end) end },
  { "s", "a remainder", function(a) loop(1, N, function(i) a[i % 4 + 1] = i end) end },
  { "s", "a quotient", function(a) loop(2, N, function(i) a[vg.floor_divide(i, 2)] = i end) end },
  { "s", "overlapping windows", function(a) loop(1, 3, function(i) a:addupdate(i, { ds(2 * i - 1, 3) }) end) end },
  { "s", "strides that meet", function(a) loop(1, 3, function(i) a:addupdate(i, { ds(i, 3, 2) }) end) end },
  { "s", "strides of two speeds", function(a) loop(1, 4, function(i) a[2 * i] = a[i] end) end },
  { "s", "given rows", function(a, x, p) loop(1, N, function(i) a[p[i]] = x[i] end) end },
  { "s", "a read of a given row", function(a, _, p) loop(1, N, function(i) a[i] = a[p[i]] end) end },
  { "s", "a read of given rows", function(a, _, p) loop(1, N, function(i) a[i] = a[{ p, 1 }] end) end },
  { "ss", "a read of a row that is not known", function(a, _, _, k) loop(1, N, function(i) a[i] = a[k] + 1 end) end },
  { "s", "a read of everything", function(a) loop(1, N, function(i) a[{ i, 1 }] = a:get():sum() end) end },
  { "s", "ranges that grow", function(a) loop(1, N, function(i) a:addupdate(i, { 1, { 1, i } }) end) end },
  { "s", "rows from the first column", function(a)
    loop(1, N, function(i) a[{ i, { 1, i } }] = a[{ { 1, i }, 1 }] end)
  end },
  { "s", "a branch that strays", function(a, x)
    loop(2, N, function(i) vg.cond(x[{ i, 1 }]:gt(20), function() a[i] = 1 end, function() a[i - 1] = 2 end) end)
  end },
  { "sI", "an inner loop that strays", function(a)
    loop(1, N - 1, function(i) loop(0, 1, function(j) a[i + j] = i end) end)
  end },
  { "sII", "rows from a start that may be negative", function(a, _, _, k)
    loop(k, N, function(i) loop(1, N, function(j) a[{ i, j }] = j end) end)
  end },
  { "sII", "as many rows as are asked for, each from the last", function(a, _, _, k)
    loop(2, k, function(i) loop(1, N, function(j) a[{ i, j }] = a[{ i - 1, j }] end) end)
  end },
  { "s", "a running count", function(a, x)
    loop(1, N, function(i, total)
      a[i] = total
      return total + x[{ i, 1 }]
    end, 0)
  end },
  { "s", "an early end", function(a, x)
    vg.while_loop(function(i) return x[{ i, 1 }]:lt(30) end, function(i)
      a[i] = 0
      return i + 1
    end, 1)
  end },
}

local function on_ref(change)
  return function(start, ...)
    local a = vg.ref(start)
    change(a, ...)
    return vg.freeze(a)
  end
end

describe("marking loops", function()
  local square, positions = tensors.counting({ N, N }, "float64"), vg.array({ 3, 1, 3, 8, -1, 2, 2, 5 }, "int32")

  for _, case in ipairs(CASES) do
    it(("finds %s for %s"):format(case[1], case[2]), function()
      local args = { square, -square + 50, positions, 3 }
      assert.equal(case[1], loops.marks(on_ref(case[3]), unpack(args)))
      loops.check(0, on_ref(case[3]), unpack(args))
    end)
  end

  it("leaves a loop that prints or draws in order", function()
    local function prints(a) loop(1, N, function(i) a[i] = i; vg.debug_print("{}", i) end) end
    local function draws(a) loop(1, N, function(i) a[i] = vg.rand(N) end) end
    assert.equal("s", loops.marks(on_ref(prints), square))
    assert.not_matches("^I", loops.marks(on_ref(draws), square))
  end)

  it("follows complex and half elements, which are written as their bits", function()
    local function own(a) loop(1, N, function(i) a[{ ALL, i }] = a[{ ALL, i }] * 2 end) end
    local function next_one(a) loop(2, N, function(i) a[{ ALL, i }] = a[{ ALL, i - 1 }] * 2 end) end
    for _, dtype in ipairs { "complex64", "float16" } do
      assert.equal("I", loops.marks(on_ref(own), square:astype(dtype)))
      assert.equal("s", loops.marks(on_ref(next_one), square:astype(dtype)))
    end
  end)

  it("marks no random nest in which two turns meet, and most of the others", function()
    local random, SIZE, apart, marked = support.random(14), 12, 0, 0

    -- A window's start on one axis: constant + i * per_turn + j * per_inner, within bounds for all i and j.
    local function random_axis(turns, inner)
      while true do
        local axis = { per_turn = random.integer(-3, 3), per_inner = random.pick { 0, 0, 1, -1, 2 } }
        axis.size, axis.step = random.pick { 1, 1, 2, 3 }, random.pick { 1, 1, 2, -1, 4 }
        local low, high = 0, 0
        local reaches = { axis.per_turn * (turns - 1), axis.per_inner * (inner - 1), axis.step * (axis.size - 1) }
        for _, reach in ipairs(reaches) do
          low, high = low + math.min(reach, 0), high + math.max(reach, 0)
        end
        if high - low < SIZE then
          axis.constant = random.integer(1 - low, SIZE - high) - random.pick { 0, 0, SIZE + 1 }
          return axis
        end
      end
    end
    local function start(axis, i, j) return axis.constant + i * axis.per_turn + j * axis.per_inner end

    local function turns_meet(windows, turns, inner, is_triangle)
      local writer, users = {}, {}
      for w, window in ipairs(windows) do
        for i = 0, turns - 1 do
          for j = is_triangle and i or 0, inner - 1 do
            tensors.tabulate({ window[1].size, window[2].size }, function(place)
              local address = 0
              for d, axis in ipairs(window) do
                address = address * 100 + start(axis, i, j) % (SIZE + 1) + (place[d] - 1) * axis.step
              end
              writer[address], users[address] = writer[address] or w == 1, bit.bor(users[address] or 0, 2 ^ i)
            end)
          end
        end
      end
      for address, turn_bits in pairs(users) do
        if writer[address] and bit.band(turn_bits, turn_bits - 1) ~= 0 then return true end
      end
      return false
    end

    for case = 1, 400 do
      local turns, inner, is_triangle = random.integer(2, 4), random.integer(2, 4), random.uniform() < 0.3
      local windows = random.list(2, function() return { random_axis(turns, inner), random_axis(turns, inner) } end)
      if random.uniform() < 0.5 then windows[2][1] = windows[1][1] end
      local function index(window, i, j)
        local function entry(axis) return ds(start(axis, i, j), axis.size, axis.step) end
        return { entry(window[1]), entry(window[2]) }
      end
      local marks = loops.marks(on_ref(function(a)
        loop(0, turns - 1, function(i)
          loop(is_triangle and i or 0, inner - 1, function(j)
            a[index(windows[1], i, j)] = a[index(windows[2], i, j)]:sum()
          end)
        end)
      end), vg.zeros(SIZE, SIZE))
      local meet, is_marked = turns_meet(windows, turns, inner, is_triangle), marks:sub(1, 1) == "I"
      assert(not (meet and is_marked), "case " .. case .. " is a race")
      apart, marked = apart + (meet and 0 or 1), marked + (is_marked and 1 or 0)
    end
    assert(apart > 100 and apart < 350 and marked > 0.7 * apart)
  end)
end)
