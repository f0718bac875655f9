-- Loops that GL runs inside one kernel. Each runs under jit on GL, and as Lua's own loop on the CPU.

local support = require "spec.support.init"
local vg = require "vgpu"

local gl_loops = { cases = {} }

local ALL = {}

-- Multiples of 1/8 from 0 to 2.
local function sample(...)
  local counting = vg.arange(vg.prod({ ... }):item(), { dtype = "int64", device = "cpu" })
  return ((counting * counting + 3 * counting) % 17):astype("float32"):reshape(...) / 8
end

local in_lua = {}

function in_lua.fori_loop(first, last, body, carry, options)
  for i = first, last, options and options.step or 1 do carry = vg.eval(body(i, carry)) end
  return carry
end

function in_lua.while_loop(goes_on, body, carry)
  while goes_on(carry) do carry = vg.eval(body(carry)) end
  return carry
end

function in_lua.cond(holds, if_true, if_false, ...) return (holds and if_true or if_false)(...) end

function in_lua.scan(f, carry, xs)
  local ys = {}
  for i = 1, #xs do carry, ys[i] = vg.eval(f(carry, xs[{ { i, i } }]:squeeze(1))) end
  return carry, vg.stack(ys)
end

function in_lua.vmap(f)
  return function(xs)
    local ys = {}
    for i = 1, #xs do ys[i] = f(xs[{ { i, i } }]:squeeze(1)) end
    return vg.stack(ys)
  end
end

-- `program` takes vg or `in_lua`, and then the inputs. `dispatches` counts the work around the loop too.
local function case(name, dispatches, inputs, program, options)
  local c = options or {}
  c.name, c.dispatches, c.inputs, c.program = name, dispatches, inputs, program
  gl_loops.cases[#gl_loops.cases + 1] = c
end

case("an escape loop on a complex grid", 8, function() return sample(31) - 1.5, sample(23, 1) - 1 end,
  function(flow, re, im)
    local c = vg.complex(re, im)
    local last = flow.fori_loop(1, 40, function(_, s)
      local inside = (s.z:real() ^ 2 + s.z:imag() ^ 2):lt(4)
      return { z = vg.where(inside, s.z * s.z + c, s.z), count = s.count + inside }
    end, { z = c, count = c:real():zeros_like():astype "int32" })
    return last.count, last.z
  end, { portable = true })

case("Runge-Kutta steps of a 3-vector", 3, function() return sample(3) + 1, sample(100) / 256 end,
  function(flow, start, steps)
    local function slope(s)
      local x, y, z = s[{ { 1 } }], s[{ { 2 } }], s[{ { 3 } }]
      return vg.concatenate { 10 * (y - x), x * (28 - z) - y, x * y - 2.5 * z }
    end
    return flow.scan(function(s, h)
      s = s + h * slope(s + h * 0.5 * slope(s))
      return s, s
    end, start, steps)
  end)

case("a recursive filter on each of many channels", 4, function() return sample(60, 301) end, function(flow, signal)
  local rest = signal[1]:zeros_like()
  local z, filtered = flow.scan(function(z, x)
    local y = 0.02 * x + z[1]
    return { 0.04 * x + 1.56 * y + z[2], 0.02 * x - 0.64 * y }, y
  end, { rest, rest }, signal)
  return filtered, z[2]
end, { portable = true })

case("a Markov chain, with the stream's own numbers", 4, function() return sample(4)[{ { 2 } }]:squeeze() end,
  function(flow, start)
    local last = flow.fori_loop(1, 200, function(_, s)
      local y = s.x + vg.random.uniform({}, -2, 2, "float32")
      local taken = (vg.random.uniform({}, 0, 1, "float32") * (1 + y * y)):lt(1 + s.x * s.x)
      return { x = vg.where(taken, y, s.x), moves = s.moves + taken }
    end, { x = start, moves = start * 0 })
    return last.x, last.moves
  end)

case("small products and sums", 2, function() return sample(3, 3) - 1, sample(3) end, function(flow, m, start)
  return flow.fori_loop(1, 30, function(_, x)
    x = m:matmul(x) + 1
    return x * 0.25 - x:max() + x:sum() * 0.125
  end, start)
end, { tolerance = 1e-5 })

case("a while loop whose lanes end at different turns", 6, function() return vg.arange(1, 70):astype "int32" end,
  function(flow, starts)
    return flow.vmap(function(start)
      return flow.while_loop(function(s) return s.n:ne(1) end, function(s)
        return { n = vg.where((s.n % 2):eq(0), s.n:right_shift(1), 3 * s.n + 1), steps = s.steps + 1 }
      end, { n = start, steps = start * 0 }).steps
    end)(starts)
  end, { portable = true })

case("an inner loop and a branch, with bytes written to a Ref", 4,
  function() return (sample(41) * 100):astype "uint8" end, function(flow, bytes)
    local seen = vg.ref(bytes)
    local hash = flow.fori_loop(#bytes, 1, function(i, before)
      local mixed = flow.fori_loop(1, 3, function(_, h) return h * 31 + 7 end, before + bytes[i])
      return flow.cond((mixed % 3):eq(0), function()
        seen[i] = mixed:astype "uint8"
        return mixed
      end, function() return mixed:right_shift(1) end)
    end, bytes:max():astype "uint32", { step = -2 })
    return hash, vg.freeze(seen)
  end, { portable = true })

case("running totals down the columns of a Ref", 4, function() return sample(50, 20) end, function(flow, x)
  local totals = vg.ref(x)
  flow.fori_loop(1, 20, function(j, sum)
    totals:addupdate(sum, { ALL, j })
    return sum + x[{ ALL, j }]
  end, x[{ ALL, 1 }])
  return vg.freeze(totals)
end, { portable = true })

--- Raises unless a case gives the same either way. Returns the growth of the counters during a second call on GL.
function gl_loops.compare(c)
  local inputs, device = { vg.eval(c.inputs()) }, vg.config().device
  vg.random.seed(5)
  local want = { c.program(in_lua, unpack(inputs)) }
  local compiled = vg.jit(function(...) return c.program(vg, ...) end)
  inputs = vg.eval(vg.tree_map(function(x) return x:to "gl" end, inputs))
  local function call()
    vg.random.seed(5)
    return { vg.eval(compiled(unpack(inputs))) }
  end
  vg.config { device = "gl" }
  local ok, message = pcall(call)
  local delta, got = support.stats_delta(ok and call or function() end)
  vg.config { device = device }
  assert(ok, message)
  for i, x in ipairs(want) do
    assert(got[i].device == "gl" and got[i].dtype == x.dtype, "wrong device or dtype")
    vg.testing.assert_allclose(got[i]:to "cpu", x, { rtol = c.tolerance or 0, atol = 0 })
  end
  return delta
end

--- The same, and raises if the loop was not one kernel on the GPU.
function gl_loops.check(c)
  local delta = gl_loops.compare(c)
  assert(delta.fallbacks == 0, c.name .. ": work fell back to the CPU")
  assert(delta.gpu_calls > 0 and delta.gpu_calls <= c.dispatches, c.name .. ": " .. delta.gpu_calls .. " dispatches")
end

return gl_loops
