local complex = require "spec.support.complex"
local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

local seed = 0
local function noise(shape, dtype)
  seed = seed + 1
  local parts = vg.random.normal({ 2, unpack(shape) }, { key = vg.random.key(seed) })
  local x = dtype:find("complex") and vg.complex(parts[{ { 1 } }], parts[{ { 2 } }]) or parts[{ { 1 } }]
  return vg.eval(x:reshape(shape):astype(dtype))
end

--- Asserts that the error is small beside the largest element.
local function close(got, want, tolerance, what)
  assert.same(want.shape, got.shape, what)
  local miss = ((got - want):abs():max() / want:abs():max()):item()
  assert(miss <= (tolerance or 1e-14), ("%s is off by %g"):format(what or "the result", miss))
end

--- The definition, along the last axis, at the frequencies `k` or at all of them.
local function by_definition(x, sign, k)
  local n = x.shape[x.ndim]
  local angles = vg.outer(vg.arange(n), k or vg.arange(n)) % n * (sign * 2 * math.pi / n)
  return x:astype("complex128"):matmul(vg.complex(angles:cos(), angles:sin()))
end

local function first(x, count) return x[{ "...", { 1, count } }] end

describe("Fourier transforms", function()
  local function check_length(n, batch, real, dtype, tolerance)
    local x, z, what = noise({ batch, n }, real), noise({ batch, n }, dtype), ("%s {%d, %d}"):format(real, batch, n)
    local k = n > 200 and vg.array { 0, 1, 17, math.floor(n / 3), math.floor(n / 2), n - 1 } or vg.arange(n)
    local whole, half = vg.fft.fft(x), vg.fft.rfft(x)
    assert.same({ dtype, dtype, real }, { whole.dtype, half.dtype, vg.fft.irfft(half, n).dtype })
    close(vg.fft.fft(z):take(k + 1, 2), by_definition(z, -1, k), tolerance, "fft of " .. what)
    close(vg.fft.ifft(vg.fft.fft(z)), z, tolerance, "ifft of " .. what)
    close(whole, vg.fft.fft(x:astype(dtype)), tolerance, "fft of real " .. what)
    close(half, first(whole, math.floor(n / 2) + 1), 0, "rfft of " .. what)
    close(vg.fft.irfft(half, n), x, tolerance, "irfft of " .. what)
  end

  for real, case in pairs { float32 = { "complex64", 2e-6 }, float64 = { "complex128", 1e-14 } } do
    it("follow the definition at every short length, in " .. real, function()
      for n = 1, 70 do
        check_length(n, 1 + n * 7 % 19, real, unpack(case))
      end
    end)

    it("and at long, prime and awkward ones, alone and in batches, in " .. real, function()
      for _, n in ipairs { 128, 134, 169, 243, 1000, 1024, 2 * 61 * 61, 1009 } do
        check_length(n, 1, real, unpack(case))
        check_length(n, 5, real, unpack(case))
      end
      for _, n in ipairs { 3 ^ 9, 2 ^ 16, 2 * 16411 } do
        check_length(n, 1, real, unpack(case))
      end
    end)
  end

  it("take any axis, and cut or extend it to n", function()
    for _, shape in ipairs { { 2, 12, 37 }, { 2, 67, 16 }, { 3, 10, 2 } } do
      local z = noise(shape, "complex128")
      close(vg.fft.fft(z, { axis = 2 }), by_definition(z.mT, -1).mT)
      close(vg.fft.rfft(z:real(), { axis = -2 }), vg.fft.rfft(z:real().mT).mT)
    end
    complex.check(vg.fft.fft({ 1, 2, 3 }, 2), "complex128", { 2 }, { 3, -1 })
    complex.check(vg.fft.fft({ 1, 2 }, 4), "complex128", { 4 }, complex.list { 3, 0, 1, -2, -1, 0, 1, 2 })
    check(vg.fft.irfft { 4, 0, 4 }, "float64", { 4 }, { 2, 0, 2, 0 })
    check(vg.fft.irfft({ 6 }, 3), "float64", { 3 }, { 2, 2, 2 })
  end)

  it("ignore the imaginary parts that a real signal cannot have", function()
    check(vg.fft.irfft { 4i, 2, 8i }, "float64", { 4 }, { 1, 0, -1, 0 })
    check(vg.fft.irfft({ 4i, 3 }, 3), "float64", { 3 }, { 2, -1, -1 }, 1e-15)
  end)

  it("scale as norm says", function()
    for norm, scale in pairs { backward = 1, ortho = 1 / 3, forward = 1 / 9 } do
      local z, x = noise({ 9 }, "complex128"), noise({ 9 }, "float64")
      close(vg.fft.fft(z, { norm = norm }), by_definition(z, -1) * scale)
      close(vg.fft.ifft(z, { norm = norm }), by_definition(z, 1) / (9 * scale))
      close(vg.fft.ihfft(x, { norm = norm }), first(by_definition(x, 1), 5) / (9 * scale))
      close(vg.fft.hfft(vg.fft.ihfft(x, { norm = norm }), 9, -1, norm), x)
    end
  end)

  it("work over several axes", function()
    local x = noise({ 3, 4, 5 }, "float64")
    local two = by_definition(by_definition(x, -1).mT, -1).mT
    local three = by_definition(two.T, -1).T
    close(vg.fft.fft2(x), two)
    close(vg.fft.fftn(x), three)
    close(vg.fft.rfft2(x), first(two, 3))
    close(vg.fft.rfftn(x), first(three, 3))
    close(vg.fft.ifft2(two), x)
    close(vg.fft.ifftn(three), x)
    close(vg.fft.irfft2(first(two, 3), { 4, 5 }), x)
    close(vg.fft.irfftn(first(three, 3), { 3, 4, 5 }), x)
    close(vg.fft.rfftn(x, { s = { -1, 8 }, axes = { 3, 1 } }), vg.fft.fft(vg.fft.rfft(x, 8, 1)))
  end)

  it("promote as NumPy does, and pass over empty batches", function()
    for from, to in pairs { bool = "complex128", int8 = "complex128", float16 = "complex64" } do
      complex.check(vg.fft.fft(vg.ones(2, from)), to, { 2 }, { 2, 0 })
    end
    assert.same({ 0, 3 }, vg.fft.rfft(vg.zeros(0, 4)).shape)
    complex.check(vg.fft.fft(vg.zeros(0), 2), "complex128", { 2 }, { 0, 0 })
  end)

  it("keep a NaN to its own sequence", function()
    local y = vg.fft.rfft(vg.ones(5, 7):at({ 2, 3 }):set(vg.nan))
    assert.same({ false, true, false, false, false }, y:isnan():any(2):tolist())
  end)

  it("refuse bad arguments", function()
    raises(function() vg.fft.fft(vg.zeros(0)) end, "at least 1", "not 0")
    raises(function() vg.fft.irfft { 1 } end, "at least 1")
    raises(function() vg.fft.fft(1) end, "0 dimensions")
    raises(function() vg.fft.fft({ 1 }, 2.5) end, "whole number")
    raises(function() vg.fft.fft({ 1 }, 2 ^ 50) end, "fft.fft")
    raises(function() vg.fft.fft({ 1 }, { norm = "unit" }) end, "ortho")
    raises(function() vg.fft.rfft { 1i } end, "real numbers")
    raises(function() vg.fft.fft2 { 1, 2 } end, "axis -2")
    raises(function() vg.fft.fftn(vg.ones(2, 2), { 2 }, { 1, 2 }) end, "1 length(s)", "2 axes")
    raises(function() vg.fft.fftfreq(0) end, "at least 1")
  end)

  it("trace and batch", function()
    local z = noise({ 3, 6, 8 }, "complex128")
    close(vg.jit(function(v) return vg.fft.irfft2(v) end)(z), vg.fft.irfft2(z), 0)
    close(vg.vmap(function(v) return vg.fft.fft(v, { axis = 1 }) end)(z), vg.fft.fft(z, { axis = 2 }))
  end)

  it("have derivatives in both modes", function()
    for _, name in ipairs { "fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fft2", "irfft2" } do
      for _, n in ipairs { 7, 8 } do
        local function f(x)
          if name == "ifft" or name:find("^irfft") or name == "hfft" then x = vg.complex(x, x:square()) end
          return vg.fft[name](x, name:find("2") and { 3, n } or n, { norm = n == 7 and "ortho" or nil }):abs()
        end
        derivatives.check(f, noise({ 2, 6 }, "float64"), { name = name .. n, order = n - 6 })
      end
    end
  end)

  it("are right after their tables have left the cache", function()
    local z = noise({ 6 }, "complex128")
    local before = vg.fft.fft(z)
    for n = 7, 100 do
      vg.eval(vg.fft.fft(z, n))
    end
    close(vg.fft.fft(z), before, 0)
  end)

  it("give the same bits for any threads and instruction set, as do direct convolutions", function()
    local source = [[
      local vg = require "vgpu"
      for _, dtype in ipairs { "float32", "float64" } do
        for _, shape in ipairs { { 1, 66000 }, { 1, 16411 }, { 70, 300 }, { 19, 67 } } do
          local x = (vg.arange(shape[1] * shape[2]) ^ 2 % 1013 / 7):astype(dtype):reshape(shape)
          local y, v = vg.fft.fft(x), x:ravel()
          for _, z in ipairs { y, vg.fft.ifft(y), vg.fft.irfft(y), v:convolve(v[{ { 1, 50 } }]), v:correlate(v) } do
            print((z:ravel():view("uint32"):astype("uint64") * vg.arange(1, z.nbytes / 4 + 1, 1, "uint64")):sum())
          end
        end
      end
    ]]
    local plain = support.run_lua(source, { env = { VGPU_THREADS = "1", VGPU_SIMD = "baseline" } })
    assert.equal(support.succeeds(plain), support.succeeds(support.run_lua(source, { env = { VGPU_THREADS = "3" } })))
  end)
end)

tensors.on_each_device("frequencies", function()
  it("are listed and shifted", function()
    check(vg.fft.fftfreq(5, 0.1), "float64", { 5 }, { 0, 2, 4, -4, -2 })
    check(vg.fft.fftfreq(4), "float64", { 4 }, { 0, 0.25, -0.5, -0.25 })
    check(vg.fft.rfftfreq(4, { dtype = "float32" }), "float32", { 3 }, { 0, 0.25, 0.5 })
    local x = tensors.counting({ 2, 3 }, "int32")
    check(vg.fft.fftshift(x), "int32", { 2, 3 }, { 6, 4, 5, 3, 1, 2 })
    check(vg.fft.ifftshift(x, 2), "int32", { 2, 3 }, { 2, 3, 1, 5, 6, 4 })
  end)
end)
