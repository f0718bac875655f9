-- cond, switch, while_loop, fori_loop and scan: their results, their errors, and what they cost.

local scalar_loops = require "spec.support.scalar_loops"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises, stats_delta = tensors.check, support.raises, support.stats_delta

local function same(...) return ... end

local function add(i, total) return total + i end

local function running_sum(total, x) return total + x, total end

local MODES = { ["at the top level"] = same, ["under jit"] = vg.jit }

for mode, wrap in pairs(MODES) do
  tensors.on_each_device("control flow " .. mode, function(device)
    local x
    before_each(function() x = vg.array({ 1, 2, 3 }, "float32") end)

    it("takes the branch that the predicate picks, on the operands", function()
      local f = wrap(function(v, limit)
        local function scale(t, k) return { y = t.y * k }, 1 end
        return vg.cond(v:sum():gt(limit), scale, function(t) return t, v[1] end, { y = v }, 2)
      end)
      local scaled, one = f(x + 1, 5)
      check(scaled.y, "float32", { 3 }, { 4, 6, 8 })
      check(one, "float32", {}, { 1 })
      local kept, first = f(x + 1, 10)
      check(kept.y, "float32", { 3 }, { 2, 3, 4 })
      check(first, "float32", {}, { 2 })
      assert.equal(device, kept.y.device)
    end)

    it("has only the effects and the errors of the branch that runs", function()
      local r = vg.ref(x)
      local f = wrap(function(i)
        vg.cond(vg.le(i, 3), function() r[i] = r[i] * 10 end, function() return nil end)
      end)
      f(2)
      check(r:get(), "float32", { 3 }, { 1, 20, 3 })
      local g = wrap(function(i, v)
        return vg.cond(vg.le(i, 3), function(k) return v[k] end, function() return -1 end, i)
      end)
      assert.same({ 3, -1 }, { g(3, x):item(), g(4, x):item() })
    end)

    it("switches on a position from 1, and refuses any other", function()
      local f = wrap(function(i, v) return vg.switch(i, { same, vg.negative, vg.square }, v) end)
      check(f(2, x), "float32", { 3 }, { -1, -2, -3 })
      check(f(vg.array(3, "int32"), x), "float32", { 3 }, { 1, 4, 9 })
      raises(function() vg.eval(f(0, x)) end, "0 is out of range 1 to 3")
      raises(function() vg.eval(f(vg.array(4, "int32"), x)) end, "4 is out of range 1 to 3")
      raises(function() vg.eval(f(1.5, x)) end, "not a whole number")
    end)

    it("counts from first to last, both included, with a weak integer", function()
      local f = wrap(function(first, last, start) return vg.fori_loop(first, last, add, start) end)
      check(f(-2, 5, vg.array(0, "int8")), "int8", {}, { 12 })
      check(f(vg.array(3, "int32"), vg.array(4, "int32"), x), "float32", { 3 }, { 8, 9, 10 })
      check(f(4, 4, 0), "float64", {}, { 4 })
      check(f(5, 1, x), "float32", { 3 }, { 1, 2, 3 })
      raises(function() f(1, 2.5, x) end, "whole number")
    end)

    it("gives a carry that starts as a number the body's type", function()
      local function loop(turns, body, init)
        return wrap(function(v) return vg.fori_loop(1, turns, function(i, c) return body(i, c, v) end, init) end)(x)
      end
      check(loop(3, function(i, c, v) return c + v[i] end, 0), "float32", {}, { 6 })
      check(loop(0, function(_, c, v) return c + v end, 7), "float32", { 3 }, { 7, 7, 7 })
      check(loop(3, function(i, c) return c + i / 4 end, 0), "float64", {}, { 1.5 })
      check(loop(3, function(i) return i end, x), "float32", { 3 }, { 3, 3, 3 })
      local passed = loop(3, function(_, c, v) return { c[2], c[3], c[3] + v:astype("int32") } end, { 0, 0, 0 })
      check(passed[1], "int32", { 3 }, { 1, 2, 3 })
    end)

    it("swaps carries", function()
      local function fibonacci(_, c) return { a = c.b, b = c.a + c.b } end
      local f = wrap(function(one) return vg.fori_loop(1, 20, fibonacci, { a = 0, b = one }).a end)
      check(f(vg.array(1, "int32")), "int32", {}, { 6765 })
    end)

    it("loops over Refs with no carry", function()
      local r = vg.ref(vg.zeros({ 2, 3 }, "int32"))
      local function fill_row(i)
        vg.fori_loop(i, 3, function(j) r[{ i, j }] = 10 * i + j end)
      end
      assert.is_nil(wrap(function() return vg.fori_loop(1, 2, fill_row) end)())
      check(r:get(), "int32", { 2, 3 }, { 11, 12, 13, 0, 22, 23 })
    end)

    it("goes on while the test holds, up to max_steps", function()
      local function collatz(c) return { n = vg.where((c.n % 2):eq(0), c.n / 2, 3 * c.n + 1), steps = c.steps + 1 } end
      local f = wrap(function(n, limit)
        local options = { max_steps = tonumber(limit) }
        return vg.while_loop(function(c) return c.n:ne(1) end, collatz, { n = n, steps = 0 }, options).steps
      end)
      assert.same({ 8, 0, 8 }, { f(x[{ { 3, 3 } }] * 2):item(), f(1):item(), f(6, "8"):item() })
      raises(function() f(6, "7") end, "still going after max_steps")
    end)

    it("runs the test's effects once more than the body's", function()
      local counts = vg.ref(vg.zeros({ 2 }, "int32"))
      local function test()
        counts:addupdate(1, 1)
        return counts[2]:lt(3)
      end
      wrap(function() vg.while_loop(test, function() counts:addupdate(1, 2) end) end)()
      check(counts:get(), "int32", { 2 }, { 4, 3 })
    end)

    it("scans forwards and backwards, stacking in the order of xs", function()
      local total, before = wrap(function(v) return vg.scan(running_sum, 0, v) end)(x)
      check(total, "float32", {}, { 6 })
      check(before, "float32", { 3 }, { 0, 1, 3 })
      local _, after = wrap(function(v) return vg.scan(running_sum, 0, v, { reverse = true }) end)(x)
      check(after, "float32", { 3 }, { 5, 3, 0 })
    end)

    it("scans trees, Refs and nothing", function()
      local r = vg.ref(x)
      local function step(_, item)
        item.cell:set(item.row:sum())
        return nil, { twice = item.row * 2, large = item.row[1]:gt(2) }
      end
      local rows = tensors.counting({ 3, 2 }, "float32")
      local carry, ys = wrap(function(m) return vg.scan(step, nil, { row = m, cell = r }) end)(rows)
      assert.is_nil(carry)
      check(ys.twice, "float32", { 3, 2 }, { 2, 4, 6, 8, 10, 12 })
      check(ys.large, "bool", { 3 }, { false, true, true })
      check(r:get(), "float32", { 3 }, { 3, 7, 11 })
      local function double(c) return c * 2 end
      local doubled, none = wrap(function(v) return vg.scan(double, v, nil, { length = 3 }) end)(x)
      check(doubled, "float32", { 3 }, { 8, 16, 24 })
      assert.is_nil(none)
    end)

    it("gives an empty scan the types that its body would", function()
      local function step(c, item)
        item[2]:set(1)
        return c + item[1], { item[1], c:sum():gt(0) }
      end
      local empty = { vg.zeros({ 0, 2 }, "int32"), vg.ref(vg.zeros(0)) }
      local carry, ys = wrap(function(xs) return vg.scan(step, 5, xs) end)(empty)
      check(carry, "int32", { 2 }, { 5, 5 })
      check(ys[1], "int32", { 0, 2 }, {})
      check(ys[2], "bool", { 0 }, {})
    end)

    it("reports a position that a later turn puts out of range", function()
      local f = wrap(function(v) return vg.fori_loop(1, 4, function(i, c) return c + v[i] end, 0) end)
      raises(function() vg.eval(f(x)) end, "position 4 is out of range")
    end)
  end)
end

describe("control flow", function()
  local x, r = vg.array { 1, 2, 3 }, vg.ref(vg.zeros(3))
  local function constant(value) return function() return value end end

  for _, case in ipairs {
    { "cond", { nil, same, same }, "got nil" },
    { "cond", { x, same, same }, "one element" },
    { "cond", { true, same, 3 }, "function for if_false" },
    { "cond", { true, constant(x), constant(x:astype("int32")) }, "float64 {3} and int32 {3}" },
    { "cond", { true, constant { a = x }, constant { b = x } }, "{a} against" },
    { "cond", { true, constant(x), same }, "1 result(s) against 0" },
    { "cond", { true, constant(0.5), constant(x:astype("int32")) }, "0.5 does not fit int32" },
    { "cond", { true, constant(r), constant(r) }, "cannot return a Ref" },
    { "switch", { 1, {} }, "at least one branch" },
    { "switch", { 1, same }, "a list of functions" },
    { "switch", { 1, { same, "f" } }, "function for a branch" },
    { "switch", { true, { same, same } }, "use vg.cond" },
    { "fori_loop", { 1, math.huge, add, 0 }, "last must be a whole number" },
    { "fori_loop", { x, 3, add, 0 }, "a number for first" },
    { "fori_loop", { 1, 3, constant(x), x:sum() }, "keep its dtype and shape" },
    { "fori_loop", { 1, 3, constant(nil), x }, "keep its structure" },
    { "fori_loop", { 1, 3, constant(r), r }, "cannot return a Ref" },
    { "while_loop", { constant(x), same, 0 }, "not the shape {3}" },
    { "while_loop", { constant(nil), same, 0 }, "gave nothing" },
    { "while_loop", { constant(false), same, 0, { max_steps = false } }, "a number for max_steps" },
    { "while_loop", { constant(false), same, 0, { max_steps = -1 } }, "cannot be negative" },
    { "scan", { same, 0 }, "needs xs or a length" },
    { "scan", { same, 0, { 1, 2 } }, "first axis" },
    { "scan", { same, 0, { x, vg.ones(2) } }, "differ: 3 and 2" },
    { "scan", { same, 0, x, { length = false } }, "a number for length" },
    { "scan", { same, 0, x, { reverse = 1 } }, "true or false" },
  } do
    local name, args, words = unpack(case)
    it(("refuses at the caller's line: %s, %s"):format(name, words), function()
      local message = raises(function() vg[name](unpack(args, 1, table.maxn(args))) end, words)
      assert.matches("control_spec.lua:%d+: " .. name .. ": ", message)
    end)
  end

  it("nests 90 deep, and refuses endless nesting", function()
    local function nest(depth, v)
      if depth == 0 then return v + 1 end
      return vg.fori_loop(1, 1, function(_, c)
        return vg.cond(c:sum():gt(0), function() return nest(depth - 2, c) end, constant(c))
      end, v)
    end
    check(nest(90, x), "float64", { 3 }, { 2, 3, 4 })
    raises(function() nest(-1, x) end, "nested too deeply")
  end)
end)

describe("a loop on gl", function()
  tensors.configure { device = "gl" }

  it("reads nothing back when its trip count is known", function()
    local rows = vg.eval(tensors.counting({ 30, 4 }, "float32"))
    local f = vg.jit(function(m, last)
      local r = vg.ref(m)
      vg.fori_loop(2, last, function(i) r[i] = r[i] + r[i - 1] end)
      vg.fori_loop(1, 30, function(i) r[{ i, 1 }] = r[{ i, 2 }] end)
      return vg.scan(function(_, row) return row, row:sum() end, 0, vg.freeze(r))
    end)
    local delta, last = stats_delta(function() return vg.eval(f(rows, 30)) end)
    assert.same({ 0, 0 }, { delta.downloads, delta.fallbacks })
    assert.is_true(delta.gpu_calls > 0)
    check(last, "float32", { 4 }, { 1800, 1800, 1830, 1860 })
  end)
end)

describe("a loop over single elements", function()
  tensors.configure { device = "cpu" }
  local TURNS = 5000

  it("is one dispatch, and updates in place", function()
    local r = vg.ref(vg.eval(vg.ones(TURNS):cumsum()))
    local accumulate = vg.jit(function()
      vg.fori_loop(2, TURNS, function(i) r[i] = r[i - 1] + r[i] end)
    end)
    accumulate()
    assert.equal(TURNS * (TURNS + 1) / 2, r[TURNS])
    local delta = stats_delta(accumulate)
    assert.same({ 1, 0 }, { delta.dispatches, delta.bytes_copied })
    assert.equal(TURNS * (TURNS + 1) * (TURNS + 2) / 6, r[TURNS])
  end)

  for name, prepare in pairs {
    ["a tensor"] = same,
    ["a formula"] = function() return vg.arange(TURNS) * 1 end,
    ["a strided view"] = vg.flip,
  } do
    it("takes " .. name .. " in once, not on every turn", function()
      local xs = vg.eval(vg.ones(TURNS):cumsum() - 1)
      local f = vg.jit(function(v)
        local source = prepare(v)
        local function step(i, c) return vg.cond(i:gt(0), function() return c + source[i] end, same, c) end
        return vg.fori_loop(1, TURNS, step, 0) + vg.scan(running_sum, 0, source)
      end)
      local delta, total = stats_delta(function() return f(xs) end)
      assert.equal(TURNS * (TURNS - 1), total:item())
      assert.is_true(delta.dispatches < 20 and delta.bytes_copied < 3 * xs.nbytes)
    end)
  end

  it("is compiled part of the way through when its length is not known", function()
    local function step(c) return { i = c.i + 1, total = c.total + c.i } end
    local delta, final = stats_delta(function()
      return vg.while_loop(function(c) return c.i:le(1e6) end, step, { i = 1, total = 0 })
    end)
    assert.equal(500000500000, final.total:item())
    assert.is_true(delta.dispatches < 2000)
  end)

  it("checks positions and numbers as other code does", function()
    local function run(position, value)
      local r = vg.ref(vg.zeros({ TURNS - 1 }, "int16"))
      vg.fori_loop(1, TURNS, function(i) r[position(i)] = value(i) end)
    end
    local function one() return 1 end
    raises(function() run(same, same) end, "position 5000 is out of range for axis 1 of size 4999")
    raises(function() run(vg.negative, same) end, "position -5000 is out of range")
    raises(function() run(function(i) return TURNS - i end, same) end, "position 0 is out of range")
    raises(function() run(function(i) return (i + 1) / 2 end, same) end, "position 1.5 is not a whole number")
    raises(function() run(function(i) return (i - 1) / (i - 1) end, same) end, "position nan")
    raises(function() run(function(i) return vg.astype(-i, "int64"):view("uint64") end, same) end, "out of range")
    raises(function() run(one, function(i) return i * 8 end) end, "32768 does not fit")
  end)

  it("leaves alone what shares a carry's memory", function()
    local start = vg.eval(vg.ones(TURNS):cumsum())
    local function step(i, c) return { c[1]:at(i):set(start[-i]), c[2]:at(-i):add(c[1][-i]) } end
    local final = vg.fori_loop(1, TURNS, step, { start, start })
    assert.same({ 1, TURNS, 1 }, { start[1], final[1][1], final[1][-1] })
    assert.same({ TURNS + 1, 2 * TURNS }, { final[2][1], final[2][-1] })
  end)

  it("agrees with op-by-op runs, with a compiler and without, on random loops of every dtype", function()
    local LAST, expected, whole = 10, {}, 0
    for seed = 1, LAST do
      expected[seed] = scalar_loops.run(seed, vg.run_state_reference)
      local delta, got = stats_delta(function() return scalar_loops.run(seed, vg.run_state) end)
      assert.equal(expected[seed], got, "seed " .. seed)
      whole = whole + (delta.dispatches < 50 and 1 or 0)
    end
    assert.is_true(whole > LAST / 2)
    local source = [[
      package.path = "./?.lua;./?/init.lua;" .. package.path
      for seed = 1, %d do io.write(require("spec.support.scalar_loops").run(seed, require("vgpu").run_state), " ") end
    ]]
    local uncompiled = support.run_lua(source:format(LAST), { env = { VGPU_CC = "none" } })
    assert.equal(table.concat(expected, " ") .. " ", support.succeeds(uncompiled))
  end)
end)
