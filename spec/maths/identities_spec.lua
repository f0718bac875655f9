-- Identities that tie the elementwise ops to one another, and a few small functions that have no spec of their own.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check = tensors.check

describe("the elementwise ops", function()
  local x = vg.linspace(-1.4, 1.4, 40)
  local positive = vg.abs(x)
  local function same(got, want) vg.testing.assert_allclose(got, want, { rtol = 1e-12 }) end

  it("undo one another", function()
    same(vg.asin(x:sin()), x)
    same(vg.acos(x:cos()), positive)
    same(vg.atan(vg.tan(x)), x)
    same(vg.atan2(x:sin(), x:cos()), x)
    same(vg.asinh(vg.sinh(x)), x)
    same(vg.acosh(vg.cosh(x)), positive)
    same(vg.atanh(x:tanh()), x)
    same(vg.log1p(vg.expm1(x * 1e-20)), x * 1e-20)
    same(vg.cbrt(vg.power(x, 3)), x)
    same(vg.reciprocal(vg.rsqrt(x * x)), positive)
    same(vg.copysign(positive, x), vg.positive(x))
  end)

  it("mirror one another", function()
    local mirrored = vg.negative(x)
    same(vg.erf(x), vg.erfc(mirrored) - 1)
    same(vg.ceil(x), -mirrored:floor())
    same(vg.trunc(x * 3), x:sign() * (positive * 3):floor())
    same(vg.fmax(x, 0.5), -vg.fmin(mirrored, -0.5))
    same(vg.softplus(x) - vg.softplus(mirrored), x)
    same(vg.swish(x) - vg.swish(mirrored), x)
    same(vg.mish(x), x * vg.softplus(x):tanh())
    same(vg.softsign(x), vg.divide(x, positive + 1))
    same(vg.rint { -1.5, 0.5, 2.5 }, { -2, 0, 2 })
  end)

  it("obey the laws of logic", function()
    local a, b = vg.array { { false }, { true } }, vg.array { false, true }
    assert.is_true(vg.logical_not(vg.logical_or(a, b)) == a:logical_not():logical_and(b:logical_not()))
    assert.is_true(vg.logical_xor(a, b) == a:ne(b))
    local i = vg.arange(-8, 8, 1, "int8")
    assert.is_true(vg.bitwise_or(i, 5) + vg.bitwise_and(i, 5) == i + 5)
  end)
end)

describe("vg.matrix_transpose", function()
  it(
    "turns each matrix of a batch",
    function()
      check(vg.matrix_transpose(tensors.counting { 2, 2, 2 }), "float64", { 2, 2, 2 }, { 1, 3, 2, 4, 5, 7, 6, 8 })
    end
  )
end)

describe("vg.cache_usage", function()
  it("counts the kernels in the disk cache, until it is emptied", function()
    local folder = support.scratch()
    local source = [[
      local vg = require "vgpu"
      vg.eval(vg.ones(5, "float32", "gl"):sin())
      local usage = vg.cache_usage()
      vg.clear { disk = true }
      print(usage.dir, usage.entries > 0, usage.bytes > usage.entries, vg.cache_usage().entries)]]
    local printed = support.succeeds(support.run_lua(source, { env = { VGPU_CACHE_DIR = folder } }))
    assert.equal(folder .. "\ttrue\ttrue\t0\n", printed)
  end)
end)
