-- float16 and bfloat16: their rounding, bit for bit, and their use everywhere else.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check = tensors.check
local FORMATS = { float16 = { digits = 11, bias = 15 }, bfloat16 = { digits = 8, bias = 127 } }

--- Every finite value from 0 up, by the format's definition, and then the power of 2 that would come next.
local function ladder(format)
  local steps, list = 2 ^ (format.digits - 1), {}
  for bits = 0, (2 * format.bias + 1) * steps do
    local exponent = math.floor(bits / steps)
    list[bits + 1] = math.ldexp(bits % steps / steps + math.min(exponent, 1), math.max(exponent, 1) - format.bias)
  end
  return vg.array(list, "float64")
end

for dtype, format in pairs(FORMATS) do
  local ulp = 2 ^ (1 - format.digits)

  tensors.on_each_device(dtype, function(device)
    it("widens every value exactly, and rounds every midpoint to even and its neighbours to nearest", function()
      local first = device == "gl" and dtype == "bfloat16" and 2 ^ 7 or 0 -- GL may flush float32's denormals
      local all = ladder(format)
      local below, above = all[{ { first + 1, -2 } }], all[{ { first + 2, -1 } }]
      local bits = vg.arange(first, first + #below, 1, "uint16")
      assert.is_true(bits:view(dtype):astype("float64") == below)
      local middle = (below + above) / 2
      local function rounded(x) return x:astype(dtype):view("uint16") end
      assert.is_true(rounded(middle:astype("float32")) == bits + bits % 2)
      assert.is_true(rounded(middle * (1 + 2 ^ -40)) == bits + 1)
      assert.is_true(rounded(middle * (2 ^ -40 - 1)) == bits + 0x8000)
      check(vg.array({ 0 / 0, -1 / 0, 1e300 }, dtype), dtype, { 3 }, { 0 / 0, -1 / 0, 1 / 0 })
    end)

    it("rounds after each op, fused or compiled", function()
      local function f(x) return (x + ulp / 2 + ulp / 2) * 3 end
      local x = vg.eval(vg.ones({ 5000 }, dtype))
      assert.equal(1, support.stats_delta(function() vg.eval(f(x)) end).dispatches)
      assert.is_true(f(x) == x * 3 and vg.jit(f)(x) == x * 3)
    end)

    it("accumulates wide", function()
      local x = vg.ones({ 4096 }, dtype)
      check(x:sum(), dtype, {}, { 4096 })
      check(x:cumsum()[{ { -1 } }], dtype, { 1 }, { 4096 })
      check(x:dot(x), dtype, {}, { 4096 })
      check((x * 1024):mean(), dtype, {}, { 1024 })
      check(vg.zeros({ 2 }, dtype):at(vg.ones({ 4096 }, "int32")):add(x), dtype, { 2 }, { 4096, 0 })
    end)
  end)

  describe(dtype, function()
    it("is indexed, updated and kept in Refs", function()
      for _, way in ipairs { function(f) return f end, vg.jit } do
        local x = vg.array({ 1, 2, 3 }, dtype)
        local r = vg.ref(x)
        way(function(at)
          r:addupdate(0.5, { { 2, 3 } })
          r:addupdate(x[at], at)
          r[2] = r[2] * 2
        end)(vg.array { 3, 1, 3 })
        check(r:get(), dtype, { 3 }, { 2, 5, 9.5 })
        check(way(function(y) return y:at(y:gt(1)):multiply(y[-1]) end)(x), dtype, { 3 }, { 1, 6, 9 })
        check(way(vg.concatenate) { x[x:flip()], x[{ { 1 } }] }, dtype, { 4 }, { 3, 2, 1, 1 })
      end
    end)

    it("reduces", function()
      local x = vg.array({ -512, 512, 0 / 0 }, dtype)
      check(x[{ { 1, 2 } }]:std(), dtype, {}, { 512 })
      assert.same({ 3, true, 512 }, { x:argmax():item(), x:max():isnan(), x[{ { 1, 2 } }]:max():item() })
    end)

    it("has derivatives, batches and loops", function()
      local gradient = vg.vmap(vg.grad(function(x) return (x * x):astype("float32") + x:abs() end))
      check(gradient(vg.array({ 1.5, -2 }, dtype)), dtype, { 2 }, { 4, -5 })
      local stalled = vg.fori_loop(1, 1e6, function(_, total) return total + 1 end, vg.zeros({}, dtype))
      check(stalled, dtype, {}, { 2 ^ format.digits })
    end)

    it("is drawn at random", function()
      local options = { dtype = dtype, key = vg.random.key(1) }
      local u, n = vg.random.uniform({ 20000 }, options), vg.random.normal({ 20000 }, options)
      assert.same({ dtype, 0, 1 - ulp / 2 }, { u.dtype, u:min():item(), u:max():item() })
      assert.near(0.5, u:mean():item(), 0.01)
      assert.same({ dtype, dtype }, { n.dtype, vg.random.poisson({ 1 }, options).dtype })
      assert.near(1, n:std():item(), 0.02)
      assert.equal(2, vg.random.categorical(vg.array({ -100, 0 }, dtype)):item())
      support.raises(function() return (vg.random.permutation(3000, options)) end, "do not fit")
    end)

    it("prints with the fewest digits that tell values apart", function()
      assert.equal(("[0.10 2.25  inf]\n%s {3} on cpu"):format(dtype), tostring(vg.array({ 0.1, 2.25, 1 / 0 }, dtype)))
      assert.equal("0.1", tostring(vg.array(0.1, dtype)))
    end)
  end)
end

describe("the half dtypes", function()
  local function of(dtype) return vg.ones({ 1 }, dtype) end

  it("promote as in NumPy, and to float32 with each other", function()
    local with = { bool = "float16", uint8 = "float16", int16 = "float32", int32 = "float64", bfloat16 = "float32" }
    for dtype, want in pairs(with) do
      assert.same({ want, want }, { (of("float16") + of(dtype)).dtype, (of(dtype) + of("float16")).dtype })
    end
    assert.same({ "bfloat16", "float64" }, { (of("bfloat16") * 0.1).dtype, of("int8"):sqrt().dtype })
    check(of("float16"):at(1):set(of("float64") / 4), "float16", { 1 }, { 0.25 })
    support.raises(function() return (of("int8"):at(1):set(of("float16"))) end, "cannot store float16")
    support.raises(function() return (vg.left_shift(of("float16"), 1)) end, "needs integers")
  end)

  it("round to decimals and compare without overflow or underflow", function()
    check(vg.array({ 1000.5, 0.126 }, "float16"):round(2), "float16", { 2 }, { 1000.5, 0.1300048828125 })
    assert.is_true(vg.allclose(5e-9, vg.zeros({ 1 }, "float16")))
  end)

  it("cannot be the default float", function()
    support.raises(function() vg.config { dtype = "float16" } end, "float16")
  end)
end)
