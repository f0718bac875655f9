-- Loops that become one C function: their launches, their errors, Ctrl-C, and what `fastmath` may change.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local function lua_loop(first, last, body, carry)
  for i = first, last do carry = body(i, carry) end
  return carry
end

describe("a compiled loop", function()
  tensors.configure { device = "cpu", threads = 3 }

  it("with slices, reductions, tiny products, stacks and draws makes a handful of launches", function()
    local turns, turn_by = 400, vg.array { { 0.6, -0.8, 0 }, { 0.8, 0.6, 0 }, { 0, 0, 0.5 } }
    local function program(loop, rows, key)
      local ref = vg.ref(rows)
      local state = loop(2, turns, function(i, v)
        ref[i] = ref[i] - ref[i - 1]:mean() + ref[{ { 1, i - 1 }, 2 }]:max() / 64
        local noise = vg.random.uniform({ 3 }, { key = vg.random.fold_in(key, i) })
        return turn_by:matmul(vg.stack { v[2], v[1] + ref[{ i, 1 }], v:sum() / 4 }) / 2 + noise
      end, vg.ones(3))
      return state, vg.freeze(ref)
    end
    local rows, key = vg.eval((vg.arange(turns * 5) % 7):reshape(turns, 5)), vg.eval(vg.random.key(1))
    local compiled = vg.jit(function(...) return program(vg.fori_loop, ...) end)
    vg.eval(compiled(rows, key))
    local delta, got = support.stats_delta(function() return { vg.eval(compiled(rows, key)) } end)
    assert(delta.dispatches < turns / 10, delta.dispatches .. " launches")
    for i, want in ipairs { program(lua_loop, rows, key) } do
      vg.testing.assert_allclose(got[i], want, { rtol = 1e-12 })
    end
  end)

  it("takes short ranges of a long array inline, and long ones with the bits that the interpreter gives", function()
    local script = [[
      local vg = require "vgpu"
      local lengths = vg.concatenate { vg.arange(3000) % 40, vg.array { 5000, 40000, 70000, 150000 } }
      local ends = lengths:cumsum()
      local values, x = vg.arange(ends[-1]):sin(), vg.arange(50):cos()
      local columns = (vg.arange(ends[-1]) * 7 % 50 + 1):astype("int32")
      local product = vg.jit(function(first, last)
        local y = vg.ref(vg.zeros(#last))
        vg.fori_loop(1, #last, function(i)
          local row = { { first[i], last[i] } }
          y[i] = values[row]:dot(x[columns[row] ])
        end)
        return vg.freeze(y)
      end)
      local y = product(vg.maximum(ends - lengths + 1, 1), ends)
      local totals = vg.concatenate { vg.zeros(1), (values * x[columns]):cumsum() }
      vg.testing.assert_allclose(y, totals[ends + 1] - totals[ends - lengths + 1], { atol = 1e-9 })
      print(vg.stats().dispatches .. " " .. y:view("uint64"):sum())
    ]]
    local function run(env) return support.succeeds(support.run_lua(script, { env = env })):match("(%d+) (.*)") end
    local launches, bits = run { VGPU_COMPILE = "wait" }
    assert(tonumber(launches) < 1000, launches .. " launches")
    assert.equal(select(2, run { VGPU_CC = "none" }), bits)
  end)

  it("names the first bad turn, whichever thread meets it", function()
    local turns, table_of_rows = 60000, vg.eval(vg.arange(80):reshape(10, 8))
    local compiled = vg.jit(function(positions)
      local sums = vg.ref(vg.zeros(turns))
      vg.fori_loop(1, turns, function(i) sums[i] = table_of_rows[positions[i]]:sum() end)
      return vg.freeze(sums)
    end)
    local counting = vg.arange(turns, { dtype = "int64" }) + 1
    assert.equal(8 + 9 + 10 + 11 + 12 + 13 + 14 + 15, compiled(counting % 10 + 1)[59991])
    for _, threads in ipairs { 1, 3 } do
      vg.config { threads = threads }
      for _, bad in ipairs { 11, 19999, 40001, turns } do
        local positions = vg.eval(vg.where(counting:lt(bad), 1, counting))
        local delta = support.stats_delta(function()
          support.raises(function() return vg.eval(compiled(positions)) end, ("position %d "):format(bad))
        end)
        assert(delta.dispatches < 5, "it was not compiled")
      end
    end
  end)

  it("stops on every thread at a signal, and runs again", function()
    local result = support.run_lua([[
      local ffi, vg = require "ffi", require "vgpu"
      ffi.cdef "void *signal(int, void *); unsigned ualarm(unsigned, unsigned);"
      local SIGALRM, C = 14, require("vgpu.core.engine").C
      local spin = vg.jit(function(starts, steps)
        local ends = vg.ref(vg.zeros_like(starts))
        vg.fori_loop(1, #starts, function(i)
          ends[i] = vg.fori_loop(1, steps, function(_, x) return x * 0.5 + 1 end, starts[i])
        end)
        return vg.freeze(ends)
      end)
      local starts = vg.eval(vg.zeros(20000))
      for _, threads in ipairs { 1, 4, 4, 4, 4, 4, 4 } do
        vg.config { threads = threads }
        assert(spin(starts, 60):min():item() == 2)
        ffi.C.signal(SIGALRM, ffi.cast("void *", C.vg_interrupt_handler(nil)))
        ffi.C.ualarm(20000, 0)
        local _, message = pcall(function() return vg.eval(spin(starts, 1e15)) end)
        assert(tostring(message):find("interrupted"), message)
      end
    ]], { timeout = 30 })
    support.succeeds(result)
  end)

  it("stops after the routine that a signal arrives in, however small its result", function()
    support.succeeds(support.run_lua([[
      local ffi, vg = require "ffi", require "vgpu"
      ffi.cdef "void *signal(int, void *); unsigned ualarm(unsigned, unsigned);"
      local SIGALRM, C = 14, require("vgpu.core.engine").C
      local spin = vg.jit(function(matrix, steps)
        vg.fori_loop(1, steps, function() matrix[{ 1, 1 }] = vg.linalg.eigvalsh(matrix:get())[1] / 1000 end)
      end)
      local matrix = vg.ref(vg.arange(40000):sin():reshape(200, 200))
      for _ = 1, 100 do spin(matrix, vg.stats().compiles + vg.stats().disk_hits == 0 and 1 or 0) end
      local before = vg.stats().dispatches
      ffi.C.signal(SIGALRM, ffi.cast("void *", C.vg_interrupt_handler(nil)))
      ffi.C.ualarm(1000, 0)
      local _, message = pcall(spin, matrix, 1e15)
      assert(tostring(message):find("interrupted"), message)
      assert(vg.stats().dispatches - before < 100, "it went on")
    ]]))
  end)
end)

describe("fastmath", function()
  tensors.configure { device = "cpu" }
  local NAN, INF = 0 / 0, math.huge

  local function ulps(got, want)
    got, want = got:astype("float64"), want:astype("float64")
    local agrees = vg.logical_or(got:eq(want), vg.logical_and(got:isnan(), want:isnan()))
    local error = vg.where(agrees, 0, (got - want):abs() / want:abs())
    return vg.where(error:isnan(), INF, error):max():item()
  end

  it("stays within a few ULP, and keeps NaN and infinities", function()
    local function formulas(x)
      local size = x:abs()
      return { x:exp() / 3, x:tanh() * 2, size:log() * 2, size * size + 1, (size + 1) ^ -1.5, x:sigmoid() * 2,
        x:rint() + x:floor(), (x - x) + x * 0, vg.maximum(x, 1) * 2, (size * 3):reshape(-1, 40):sum(2) }
    end
    for dtype, ulp in pairs { float32 = 2 ^ -23, float64 = 2 ^ -52 } do
      local edges = vg.array { NAN, INF, -INF, 0, 2.5, -0.5, 1e30, 1e-30 }
      local x = vg.eval(vg.concatenate { edges, vg.linspace(-30, 30, 40000 - #edges) }:astype(dtype))
      local delta, got = support.stats_delta(function() return vg.eval(vg.jit(formulas, { fastmath = true })(x)) end)
      assert(delta.compiles + delta.disk_hits > 0, "it was not compiled")
      for i, want in ipairs(formulas(x)) do
        local distance = ulps(got[i], want) / ulp
        assert(distance <= 6, ("formula %d in %s is out by %g ULP"):format(i, dtype, distance))
      end
    end
  end)

  it("adds a carry's terms last and divides by a reciprocal, and gives the filter's own values", function()
    local function filter(x, scale)
      return select(2, vg.scan(function(z, value)
        local y = (value - z[1] - 2 - (z[2] - value)) / scale
        return { z[2] - y / 3 + value, -y }, y
      end, { 0, 0 }, x))
    end
    local x = vg.eval(vg.arange(4000):sin())
    local want, first, second = {}, 0, 0
    for i, value in ipairs(x:tolist()) do
      want[i] = (2 * value - first - 2 - second) / 7
      first, second = second - want[i] / 3 + value, -want[i]
    end
    vg.testing.assert_allclose(vg.jit(filter, { fastmath = true })(x, 7), vg.array(want), { atol = 1e-14 })
    local turn = vg.explain(vg.jit(filter, { fastmath = true }), x, 7):match("body%(.*")
    assert.not_matches("divide [a-z]", turn)
  end)

  it("takes every element of a range once, at each length", function()
    local x = vg.eval(vg.arange(2200) % 13 - 5)
    local totals = vg.jit(function(v)
      local found = vg.ref(vg.zeros(#v, 2))
      vg.fori_loop(1, #v, function(i)
        local part = v[{ { 1, i } }]
        found[i] = vg.stack { part:dot(part), (part * i):max() }
      end)
      return vg.freeze(found)
    end, { fastmath = true })
    local want = vg.stack({ x:square():cumsum(), x:cummax() * (vg.arange(#x) + 1) }, 2)
    local delta, got = support.stats_delta(function() return vg.eval(totals(x)) end)
    assert(delta.dispatches < 100, "it was not compiled")
    assert.same(want:tolist(), got:tolist())
  end)

  it("tests a distance against a radius with no root, and as the distance itself would", function()
    local function is_near(x, y) return vg.hypot(x, y):lt(5), (x + y * 1i):abs():le(5) end
    local x = vg.array { 3, 3, -2.9, 0, INF, NAN, 1e200, 1e-200, NAN }
    local y = vg.array { 4, 4.1, 4, 0, 1, 1, 1, 1e-200, INF }
    local quick = vg.jit(is_near, { fastmath = true })
    assert.same(vg.stack({ is_near(x, y) }):tolist(), vg.stack({ quick(x, y) }):tolist())
    assert.not_matches("hypot", vg.explain(quick, x, y))
  end)

  it("keeps a loop's rounding functions, NaN, infinities and range errors", function()
    local total = vg.jit(function(x, last)
      return vg.fori_loop(1, last, function(i, sums)
        return { sums[1] + x[i], sums[2] + x[i]:rint() + x[i]:floor() + x[i]:ceil() }
      end, { 0, 0 })
    end, { fastmath = true })
    local x = vg.eval(vg.full({ 5000 }, 1.75))
    local delta, sums = support.stats_delta(function() return total(x, 5000) end)
    assert(delta.dispatches < 1000, "it was not compiled")
    assert.same({ 8750, 25000 }, { sums[1]:item(), sums[2]:item() })
    assert.equal(INF, total(x:at(77):set(INF), 5000)[1]:item())
    assert.is_true(total(x:at(77):set(INF):at(99):set(-INF), 5000)[1]:isnan())
    assert.is_true(total(x:at(4999):set(NAN), 5000)[2]:isnan())
    support.raises(function() return vg.eval(total(x, 5003)) end, "position 5001 ")
  end)

  it("divides exactly where the quotient is rounded, or is a position", function()
    local WIDTH, ROWS = 49, 100 -- 49 times its reciprocal is under 1
    local compiled = vg.jit(function(x, width)
      local looked_up = vg.fori_loop(1, ROWS, function(i, sum)
        return sum + x[i * width / width] + x[2 * i * width / width] + x[3 * i * width / width]
      end, 0)
      return looked_up, ((x / width):floor() + ((x + width) / width):floor() + ((x - width) / width):floor()):sum()
    end, { fastmath = true })
    local x = vg.eval(vg.arange(WIDTH * ROWS))
    assert.matches("^plan, without fastmath", vg.explain(compiled, x, WIDTH))
    for _ = 1, 20 do
      local looked_up, rows = compiled(x, WIDTH)
      assert.same({ 3 * ROWS * ROWS, 3 * WIDTH * ROWS * (ROWS - 1) / 2 }, { looked_up:item(), rows:item() })
    end
  end)
end)

describe("a hot eager expression", function()
  tensors.configure { device = "cpu" }

  it("gets compiled, and keeps its bits", function()
    local x = vg.eval(vg.linspace(-4, 4, 300 * 701, { dtype = "float32" }):reshape(300, 701))
    local function expression() return (((x * x + 0.3) * x):tanh() * x:exp() - x / 7):sum(2):tobytes() end
    local before = vg.stats().compiles
    local first, calls = expression(), 1
    assert.equal(before, vg.stats().compiles)
    while vg.stats().compiles == before do
      calls = calls + 1
      assert(expression() == first and calls < 2000, "call " .. calls)
    end
    assert(expression() == first)
  end)
end)
