-- Complex tensors in reductions, products, indexing, Refs, control flow and the transforms, against naive loops.

local complex = require "spec.support.complex"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local c, check, list, sample = complex.new, complex.check, complex.list, complex.sample

--- The running results down each column of a row-major matrix.
local function running(elements, columns, combine)
  local totals = {}
  for i, element in ipairs(elements) do
    totals[i] = i > columns and combine(totals[i - columns], element) or element
  end
  return totals
end

local function naive_matmul(a, b, rows, inner, columns)
  return tensors.tabulate({ rows, columns }, function(place)
    local total = c(0, 0)
    for k = 1, inner do
      total = complex.add(total, complex.multiply(a[(place[1] - 1) * inner + k], b[(k - 1) * columns + place[2]]))
    end
    return total
  end)
end

tensors.on_each_device("complex tensors", function(device)
  local dtype = device == "cpu" and "complex128" or "complex64"
  local ways = { function(f) return f end, device == "cpu" and vg.jit or nil }

  it("reduce, and keep running totals", function()
    local OPS = { sum = complex.add, prod = complex.multiply, max = complex.maximum, min = complex.minimum }
    for _, rows in ipairs(device == "cpu" and { 1, 2, 7, 12 } or { 3 }) do
      local z, elements = sample({ rows, 3 }, dtype)
      for name, combine in pairs(OPS) do
        local totals = running(elements, 3, combine)
        for _, way in ipairs(ways) do
          check(way(function(x) return x[name](x, 1) end)(z), dtype, { 3 }, { unpack(totals, 3 * rows - 2) })
          if name == "sum" or name == "prod" then
            check(way(function(x) return x["cum" .. name](x, 1) end)(z), dtype, { rows, 3 }, totals)
          end
        end
      end
    end
  end)

  it("multiply as matrices", function()
    local SIZES = { { 3, 4, 5 }, { 1, 3, 20 }, { 2, 0, 2 }, { 40, 33, 1 } }
    for _, sizes in ipairs(device == "cpu" and SIZES or { SIZES[1] }) do
      local m, k, n = unpack(sizes)
      local a, left = sample({ m, k }, dtype)
      local b, right = sample({ k, n }, dtype, 2)
      local want = naive_matmul(left, right, m, k, n)
      for _, way in ipairs(ways) do
        check(way(vg.matmul)(a.T:copy().T, b), dtype, { m, n }, want)
        check(way(vg.matmul)(a, vg.stack { b * 0, b })[2], dtype, { m, n }, want)
      end
    end
  end)

  it("are indexed, joined and updated", function()
    local z, at = vg.array(list { 1, 2, 3, 4, 5, 6 }, dtype), vg.array({ 3, 1, 3 }, "int32")
    local values = vg.array({ 1i, 2, c(5, 7) }, dtype)
    for _, way in ipairs(ways) do
      local function updated(how) return way(function(x, i) return x:at(i)[how](x:at(i), values) end)(z, at) end
      check(way(function(x, i) return x[i] end)(z, at), dtype, { 3 }, list { 5, 6, 1, 2, 5, 6 })
      check(way(vg.concatenate) { z[{ { -1, 1, -2 } }], z[{ { 2 } }] }, dtype, { 3 }, list { 5, 6, 1, 2, 3, 4 })
      check(updated("set"), dtype, { 3 }, list { 2, 0, 3, 4, 5, 7 })
      check(updated("add"), dtype, { 3 }, list { 3, 2, 3, 4, 10, 14 })
      check(updated("multiply"), dtype, { 3 }, list { 2, 4, 3, 4, -65, -17 }, 1e-6)
      if device == "cpu" then check(updated("max"), dtype, { 3 }, list { 2, 0, 3, 4, 5, 7 }) end
      local turned = way(function(x) return x:at({ { 1, 2 } }):multiply(x[{ { 2, 3 } }]) end)(z)
      check(turned, dtype, { 3 }, list { -5, 10, -9, 38, 5, 6 })
    end
  end)

  it("are joined and added to in whole runs, whatever their layout", function()
    local re, im = vg.arange(12):reshape(3, 4):astype("float32"), -vg.arange(12):reshape(3, 4):astype("float32") ^ 2
    for _, f in ipairs {
      function(x) return vg.concatenate({ x, x[{ { 1, 3 }, { 2, 3 } }], x:flip() }, 2) end,
      function(x) return vg.concatenate { x:ravel():roll(5), x.T:ravel() } end,
      function(x) return x:at { { 2, 3 }, { 1, 3 } }:add(x:ravel()[{ { 1, 6 } }]:reshape(2, 3)) end,
      function(x) return vg.stack({ x, x + x }, 3) end,
    } do
      local z, want = vg.eval(vg.complex(re, im)), vg.complex(f(re), f(im))
      assert.is_true(f(z) == want)
      assert.is_true(vg.jit(f)(z) == want)
    end
  end)

  it("live in Refs", function()
    for _, way in ipairs(ways) do
      local r = vg.ref(vg.zeros({ 3 }, dtype))
      local before = r:get()
      way(function()
        r[1] = c(1, 2)
        r:addupdate(1i, { { 1, 2 } })
        r[{ { 2, 3 } }] = r[{ { 1, 2 } }] * 1i
        r:bitcast(r:get():real().dtype)[2] = 9
      end)()
      check(vg.freeze(r), dtype, { 3 }, list { 1, 9, -3, 1, -1, 0 })
      check(before, dtype, { 3 }, { 0, 0, 0 })
    end
  end)

  it("go through loops, branches and vmap", function()
    local function turn(z)
      return vg.fori_loop(1, 3, function(_, w)
        return vg.cond(w:real():gt(0), function() return w * 1i end, function() return w + 1 end)
      end, z)
    end
    local z = vg.array(list { 1, 2, -1, 1 }, dtype)
    if device == "cpu" then check(turn(z[1]), dtype, {}, { c(0, 1) }) end
    check(vg.vmap(turn)(z), dtype, { 2 }, list { 0, 1, -1, 1 })
  end)

  it("have gradients", function()
    local gradient = vg.grad(function(z) return (z * z:conj()):real():sum() end)
    check(gradient(vg.array({ c(3, 4) }, dtype)), dtype, { 1 }, { c(6, -8) })
  end)
end)

describe("complex reductions", function()
  it("average, with a real variance", function()
    local z = vg.array({ c(1, 1), c(3, 5), 100 }, "complex64")
    local first_two = vg.array { true, true, false }
    check(z:mean { where = first_two }, "complex64", {}, { c(2, 3) })
    tensors.check(z:var { where = first_two, ddof = 1 }, "float32", {}, { 10 })
    tensors.check(z[{ { 1, 2 } }]:std { dtype = "float64" }, "float64", {}, { 5 ^ 0.5 }, 1e-15)
    tensors.check(z:var { where = first_two, mean = c(1, 1) }, "float32", {}, { 10 })
    check(z:sum { initial = 1i, dtype = "complex128" }, "complex128", {}, { c(104, 7) })
    check(vg.zeros({ 0 }, "complex64"):prod(), "complex64", {}, { 1 })
  end)

  it("find the first best element, or the first NaN", function()
    local z = vg.array(list { 1, 9, 2, -1 / 0, 2, -1 / 0, 1, 0 })
    assert.same({ 2, 4, 4 }, { z:argmax():item(), z:argmin():item(), vg.count_nonzero(z):item() })
    z = z:at(3):set(c(0, 0 / 0))
    assert.same({ 3, true }, { z:argmax():item(), z:max():isnan() })
  end)

  it("work on long rows, in hot compiled code too", function()
    local z = vg.full({ 4, 20000 }, c(0.5, 1), "complex64")
    local f = vg.jit(function(x) return (x * x):sum(2), (x - x:mean { axis = 1, keepdims = true }) + x end)
    for _ = 1, 3 do
      local sums, same = f(z)
      check(sums[4], "complex64", {}, { c(-15000, 20000) })
      assert.is_true(same == z)
    end
  end)
end)

describe("a long loop on single elements", function()
  it("is compiled with a complex carry", function()
    local delta, turned = support.stats_delta(function()
      return vg.fori_loop(1, 1e6 + 1, function(_, w) return w * 1i end, vg.complex(1))
    end)
    check(turned, "complex128", {}, { 1i })
    assert.is_true(delta.dispatches < 1e5)
  end)

  it("writes to a complex or half Ref in place", function()
    for _, dtype in ipairs { "complex128", "float16" } do
      local r = vg.ref(vg.ones({ 500 }, dtype))
      local delta = support.stats_delta(function() vg.fori_loop(2, 500, function(i) r:addupdate(r[i - 1], i) end) end)
      assert.equal(500, r:get():real()[-1])
      assert.is_true(delta.bytes_copied <= r.nbytes)
    end
  end)
end)

describe("complex derivatives", function()
  local z, dz = vg.array(list { 0.3, 0.4, -1.5, 0.7, 0.6, -2 }), vg.array(list { 1, -2, 0.5, 0.25, -1, 3 })
  local FUNCTIONS = {
    function(x) return x * x:conj() / (x + 1i) end,
    function(x) return x ^ x + x ^ 5 end,
    function(x) return x:abs() * x:angle() end,
    function(x) return vg.complex(x:imag(), x:real() ^ 2) end,
    function(x) return (x:view_as_real() ^ 2):flip():view_as_complex() end,
    function(x) return vg.outer(x, x:conj()):matmul(x) end,
    function(x) return x:cumprod() + x:prod() + x:max() + x:var() end,
    function(x) return x:at(vg.array { 1, 1 }):add(x[vg.array { 2, 3 }] ^ 2) end,
    function(x) return vg.fori_loop(1, 2, function(_, w) return w * w + x end, x) end,
  }
  for name in ("sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan sinh tanh asinh acosh atanh"):gmatch("%S+") do
    FUNCTIONS[#FUNCTIONS + 1] = vg[name]
  end

  it("match finite differences, and transpose as in JAX, with no conjugate", function()
    for _, f in ipairs(FUNCTIONS) do
      local y, dy = vg.jvp(f, { z }, { dz })
      vg.testing.assert_allclose(dy, (f(z + dz * 1e-6) - f(z - dz * 1e-6)) / 2e-6, { rtol = 1e-6 })
      local weights = vg.iscomplexobj(y) and dz:flip() or dz:imag()
      local _, pullback = vg.vjp(f, z)
      vg.testing.assert_allclose((pullback(weights) * dz):sum():real(), (weights * dy):sum():real())
    end
  end)

  it("reach real arguments, and are finite on the axes", function()
    assert.equal(2, vg.grad(function(x) return vg.exp(x * 2i):imag() end)(0):item())
    check(vg.grad(vg.abs)(vg.complex(0, 0)), "complex128", {}, { 0 })
    check(vg.grad(vg.sqrt, { holomorphic = true })(vg.complex(4, 0)), "complex128", {}, { 0.25 })
  end)

  it("need holomorphic = true where one direction stands for both", function()
    local function cube(x) return x ^ 3 end
    check(vg.hessian(cube, { holomorphic = true })(1i), "complex128", {}, { 6i })
    check(vg.jacrev(vg.imag)(1i), "complex128", {}, { c(0, -1) })
    for _, transform in ipairs { vg.grad, vg.jacfwd, vg.jacrev } do
      check(transform(cube, { holomorphic = true })(2i), "complex128", {}, { -12 })
      support.raises(function() return (transform(cube)(2i)) end, "holomorphic = true")
      support.raises(function() return (transform(vg.abs, { holomorphic = true })(2i)) end, "must be complex")
    end
  end)
end)
