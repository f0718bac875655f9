-- vg.kernel: a function at each point of a shape, whose writes land as if the points had run in row-major order.

local reference = require "spec.support.grid_reference"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises = support.raises

local function agrees(f, shape, ...)
  local args = { ... }
  local contents, results = reference(f, shape, ...)
  local grown, got = support.stats_delta(function() return vg.kernel(f)(shape, unpack(args)) end)
  for i, x in ipairs(args) do
    if vg.is_ref(x) then assert.same(contents[i], x:get():tolist()) end
  end
  assert.same({ results, 0 }, { got and got:ravel():tolist() or {}, grown.fallbacks })
  if got then assert.same(shape, got.shape) end
end

local function numbers(...) return tensors.counting { ... } ^ 2 % 17 end
local function zeros(shape, dtype) return vg.ref(vg.zeros(shape, dtype)) end

local function smooth(i, j, out, u)
  if i > 1 and i < #u and j > 1 and j < u.shape[2] then
    out[i][j] = (u[i - 1][j] + u[i + 1][j] + u[{ i, j - 1 }] + u[{ i, j + 1 }]) / 4
  end
end

local function deposit(i, density, x)
  local cell = math.floor(x[i])
  density:addupdate(cell + 1 - x[i], cell + 1)
  density:addupdate(x[i] - cell, cell + 2)
end

tensors.on_each_device("vg.kernel", function(device)
  it("counts and deposits", function()
    agrees(function(i, bins, x) bins:addupdate(1, math.floor(x[i]) + 1) end, { 9 }, zeros({ 17 }, "int32"), numbers(9))
    agrees(deposit, { 9 }, vg.ref(numbers(6)), numbers(9) / 4)
  end)

  it("runs a stencil in place on the old values, with its edges cut off or not", function()
    for _, shape in ipairs { { 4, 5 }, { 64, 70 } } do
      local u = vg.ref(numbers(unpack(shape)))
      agrees(function(i, j, r) return smooth(i, j, r, r) end, shape, u)
      assert.equal(device, u.device)
    end
  end)

  it("lets the last point that sets an element win", function()
    agrees(function(i, out, x)
      if x[i] > 1 then out[x[i] % 4 + 1] = i end
      if i == 3 then out[2] = -1 end
    end, { 9 }, vg.ref(numbers(5)), numbers(9))
  end)

  it("keeps the order of sets and adds in loops", function()
    agrees(function(i, out, x)
      for k = 1, x[i] do
        if (i + k) % 5 == 0 then out[k % 3 + 1] = 100 * i + k else out:addupdate(k, (i + k) % 4 + 1) end
      end
      return out.shape[1] + i
    end, { 7 }, vg.ref(numbers(5)), numbers(7))
  end)

  it("has derivatives through reads and writes", function()
    local spread = vg.kernel(deposit)
    local slope = vg.grad(function(x)
      local density = zeros { 4 }
      spread({ 2 }, density, x)
      return (density:get() * vg.array { 1, 3, 7, 15 }):sum()
    end)
    tensors.check(slope(vg.array { 0.5, 2.25 }), "float64", { 2 }, { 2, 8 })
  end)
end)

describe("vg.kernel", function()
  it("cuts off clamps and wraps too, and joins the results", function()
    local function wrapped(i, j, u, n)
      local left, below = (j - 2) % n + 1, i == #u and 1 or i + 1
      return u[i][left] + 2 * u[below][j] + 4 * u[math.max(i - 2, 1)][math.min(j + 1, n)]
    end
    agrees(wrapped, { 64, 70 }, numbers(64, 70), 70)
    local plan = vg.explain(function(u) return vg.kernel(wrapped)({ 64, 70 }, u, 70) end, numbers(64, 70))
    assert.matches("for i < 60, j < 67\n[^\n]*arg1%[70i %+ j %+ 210%]", plan)
  end)

  it("writes rows, flat layouts, totals and bools", function()
    agrees(function(i, rows, flat, total, is_odd)
      for k = 1, 3 do rows[i][k], flat[3 * (i - 1) + k] = i * k, i + k end
      rows:addupdate(0.5, { i, 2 })
      total:addupdate(i, 2)
      is_odd[5 - i] = i % 2 == 1
    end, { 4 }, zeros { 4, 3 }, zeros { 12 }, vg.ref(numbers(2)), zeros({ 4 }, "bool"))
    local rows, total = zeros { 2, 2 }, zeros {}
    vg.kernel(function(i)
      rows[i] = { i, -i }
      total:addupdate(i)
    end)(2)
    assert.same({ { { 1, -1 }, { 2, -2 } }, 3 }, { rows:get():tolist(), total:get():item() })
  end)

  it("writes in long loops, and to places that neighbours share", function()
    agrees(function(i, out, x)
      local running = 0
      for k = 1, #x[i] do
        running = running + x[i][k]
        out[i][k] = running
      end
    end, { 2 }, zeros { 2, 300 }, numbers(2, 300))
    agrees(function(i, j, out) out[i + j], out[i + j - 1] = i, 10 * j end, { 3, 4 }, zeros { 8 })
    agrees(function(i, out) out[i + 1], out[i] = i, -i end, { 5000 }, zeros { 5001 })
  end)

  it("reads adjacent and scattered elements in a compiled loop", function()
    local a, b, order = numbers(40, 300), numbers(300, 70), vg.concatenate { vg.arange(1, 41), vg.arange(70, 40, -1) }
    local product = vg.kernel(function(i, j)
      local total = 0
      for k = 1, #b do total = total + a[i][k] * b[k][order[j]] end
      return total
    end)
    for _ = 1, 3 do assert.is_true(vg.array_equal(product { 40, 70 }, vg.matmul(a, b:take(order, 2)))) end
  end)

  it("takes numbers, booleans, lists, records and functions, and follows its tensors' dtype", function()
    local f = vg.kernel(function(i, x, list, options, g, negates)
      return (negates and -1 or 1) * g(x[i] * list[i] + options.shift + options.more[i])
    end)
    local x = vg.array({ 1, 2 }, "float32")
    local got = f({ 2 }, x, { 0.5, 3 }, { shift = 1, more = x }, math.sqrt, true)
    tensors.check(got, "float32", { 2 }, { -math.sqrt(2.5), -3 }, 1e-7)
    tensors.check(vg.kernel(function(i, j) return i * j end) { 0, 3 }, "float64", { 0, 3 }, {})
    assert.equal("kernel(i, density, x)", tostring(vg.kernel(deposit)))
  end)

  it("writes short rows in one pass", function()
    local N = 8200
    local function turn(i, p, v)
      if i > 1 then p[i][1], p[i][2] = p[i][2], p[i][1] + v[i - 1][1] end
    end
    local function push(i, p, v)
      for d = 1, #p[i] do p:addupdate(v[i][d] / 2, { i, d }) end
    end
    local function rotate(i, p, v) p[i] = { p[i][3], p[i][1] * v[i][1], p[i][2] } end
    for _, f in ipairs { turn, push, rotate } do
      agrees(f, { N }, vg.ref(numbers(N, 3)), numbers(N, 3) + 1)
      local step, once, looped, v = vg.kernel(f), vg.ref(numbers(N, 3)), vg.ref(numbers(N, 3)), numbers(N, 3) % 2
      for _ = 1, 19 do step({ N }, once, v:eval()) end -- by now it is compiled
      assert.equal(1, support.stats_delta(function() step({ N }, once, v) end).dispatches)
      vg.fori_loop(1, 20, function() step({ N }, looped, v) end)
      local want = vg.ref(numbers(N, 3))
      for _ = 1, 20 do -- too few points for rows
        for _, part in ipairs { { 4100, N }, { 1, 4100 } } do
          local piece = vg.ref(want:get { part })
          step({ #piece }, piece, v[{ part }])
          local skipped = part[1] > 1 and 1 or 0
          want:set(piece:get()[{ { 1 + skipped, -1 } }], { { part[1] + skipped, part[2] } })
        end
      end
      assert.is_true(vg.array_equal(once:get(), want:get()) and vg.array_equal(looped:get(), want:get()))
    end
    agrees(push, { N }, vg.ref(numbers(N, 10)), numbers(N, 10))
    agrees(function(i, j, p, v)
      p[i][j][2], p[i][j][3] = v[i][j], i
      p:addupdate(j, { i, j, 2 })
    end, { 82, 100 }, zeros({ 82, 100, 4 }, "int16"), numbers(82, 100))
    local slopes = vg.grad(function(v)
      local p = vg.ref(v)
      vg.kernel(rotate)({ N }, p, v)
      return (p:get() * vg.array { 1, 10, 100 }):sum()
    end)(vg.full({ N, 3 }, 3))
    assert.is_true(vg.array_equal(slopes, vg.array { 60, 100, 1 }:broadcast_to { N, 3 }))
  end)

  it("runs inside compiled loops, in place", function()
    local step, a, b = vg.kernel(smooth), vg.ref(numbers(70, 70)), vg.ref(numbers(70, 70))
    local want, inner = numbers(70, 70), { { 2, -2 }, { 2, -2 } }
    for _ = 1, 4 do
      want = want:at(inner):set((want:roll(1, 1) + want:roll(-1, 1) + want:roll(1, 2) + want:roll(-1, 2))[inner] / 4)
    end
    local run = vg.jit(function()
      vg.fori_loop(1, 2, function()
        step(a.shape, b, a)
        step(a.shape, a, b)
      end)
    end)
    local grown = support.stats_delta(run)
    assert.same(want:tolist(), a:get():tolist())
    assert.is_true(grown.bytes_copied <= 2 * 8 * a.size) -- the Refs' own copies of their first values
  end)

  it("is batched by vmap, whose lanes may add to one Ref", function()
    local spread, xs, shared = vg.kernel(deposit), vg.array { { 0.5, 1 }, { 1.25, 0 } }, zeros { 3 }
    local own = vg.vmap(function(x)
      local density = zeros { 3 }
      spread({ 2 }, density, x)
      spread({ 2 }, shared, x)
      return density:get()
    end)(xs)
    assert.same({ { 0.5, 1.5, 0 }, { 1, 0.75, 0.25 } }, own:tolist())
    assert.same({ 1.5, 2.25, 0.25 }, shared:get():tolist())
  end)

  it("has derivatives through stencils, and through writes in loops", function()
    local step = vg.kernel(smooth)
    local slope = vg.grad(function(u)
      local out = zeros(u.shape)
      step(u.shape, out, u)
      return out:get():sum()
    end)(vg.ones(64, 64))
    assert.same({ 0, 0.25, 0.5, 1 }, { slope[{ 1, 1 }], slope[{ 1, 2 }], slope[{ 2, 2 }], slope[{ 9, 9 }] })
    local powers = vg.kernel(function(i, out, x)
      local power = 1
      for k = 1, #out do
        power = power * x[i]
        out:addupdate(power / k, k)
      end
    end)
    slope = vg.grad(function(x)
      local out = zeros { 300 }
      powers({ 2 }, out, x)
      return out:get():sum()
    end)(vg.array { 0.5, 0.75 })
    tensors.check(slope, "float64", { 2 }, { 2, 4 }, 1e-14)
  end)

  it("draws the same numbers in each pass and piece", function()
    local function drawn(f)
      local out = zeros { 5000 }
      vg.random.seed(3)
      vg.kernel(f)({ 5000 }, out, vg.ones(5000))
      return out:get():tolist()
    end
    local want = drawn(function(i, out, _) out[i] = math.random() end)
    assert.same(want, drawn(function(i, out, x) out[i] = math.random() * (i > 1 and x[i - 1] or 1) end))
    assert.same(want, drawn(function(i, out, x)
      for _ = 1, x[i] do out[i * x[i]] = math.random() end
    end))
  end)

  it("fails on a bad position or value, but only where it is reached", function()
    local put = vg.kernel(function(i, out, at, x)
      if at[i] > 0 then out[at[i]] = x[i] end
    end)
    local out = zeros({ 2 }, "uint8")
    put({ 2 }, out, { -5, 2 }, { 0.5, 200 })
    assert.same({ 0, 200 }, out:get():tolist())
    raises(function() put({ 1 }, zeros { 2 }, { 3 }, { 1 }) end, "position 3", "1 to 2", "at line")
    raises(function() put({ 1 }, zeros({ 2 }, "uint8"), { 1 }, { 256 }) end, "256", "fit")
    raises(function() put({ 1 }, zeros({ 2 }, "int32"), { 1 }, { 0.5 }) end, "0.5", "whole")
    put({ 1 }, zeros { 0 }, { 0 }, { 1 })
  end)

  it("refuses at definition a read after a write", function()
    for _, f in ipairs {
      function(i, r)
        r[i] = 1
        return r[i]
      end,
      function(i, r, n)
        for k = 1, n do r[i][k] = r[i][k] * 2 end
      end,
    } do
      raises(function() return vg.kernel(f) end, "a read of a Ref after a write", "at line")
    end
    agrees(function(i, r)
      if i > 1 then r[i][1], r[i][2] = r[i][2], #r else return r[2][2] end
      return 0
    end, { 2 }, vg.ref(numbers(2, 2)))
  end)

  it("catches each mistake in a call", function()
    local fill, r = vg.kernel(function(i, out) out[i] = 1 end), zeros { 2 }
    raises(function() fill({ 2 }, vg.zeros(2)) end, "a write to the tensor 'out'", "vg.ref", "at line")
    raises(function() fill({ 2, 2 }, r) end, "takes 2", "2 position(s)")
    raises(function() fill(r) end, "a shape")
    raises(function() fill({ -1 }, r) end, "-1")
    raises(function() fill({ 2 ^ 31 }, r) end, "2^31")
    raises(function() fill({ 2 }, 5) end, "a number", "at line")
    raises(function() fill({ 2 }, zeros({ 2 }, "complex64")) end, "complex")
    raises(function() vg.kernel(function(i, x) return x[{ i, 1 }] end)({ 2 }, r) end, "2 positions", "1 axes")
    raises(function() vg.kernel(function(i, x) return x[i] + 1 end)({ 2 }, vg.ones(2, 2)) end, "a row of a tensor")
  end)
end)
