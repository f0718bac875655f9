-- Fourier transforms, elimination and fits on GL, against the CPU. Each function takes a real dtype, and asserts that
-- nothing fell back. They run in processes of their own too, under each configuration of the driver.

local vg = require "vgpu"

local linalg = vg.linalg
local routines = {}

local EPSILON = { float32 = 2 ^ -23, float64 = 2 ^ -52 }
local COMPLEX = { float32 = "complex64", float64 = "complex128" }

local seed = 0
local function noise(shape, dtype)
  seed = seed + 1
  local parts = vg.random.normal({ 2, unpack(shape) }, { key = vg.random.key(seed), dtype = "float64", device = "cpu" })
  local x = dtype:find("complex") and vg.complex(parts[{ { 1 } }], parts[{ { 2 } }]) or parts[{ { 1 } }]
  return vg.eval(x:reshape(shape):astype(dtype))
end

local function widened(x) return x:to("cpu"):astype(x.dtype:find("complex") and "complex128" or "float64") end

--- f's result for the operands on GL, which must come without a fallback or a download.
local function on_gl(f, ...)
  local moved = vg.tree_map(function(x) return x:to("gl") end, { ... })
  local before = vg.stats()
  local result = vg.eval(f(unpack(moved)))
  local after = vg.stats()
  assert(after.fallbacks == before.fallbacks and after.downloads == before.downloads, "it left the device")
  assert(result.device == "gl" and after.gpu_calls > before.gpu_calls)
  return result
end

--- Compares f on GL with f in double precision on the CPU, by the norm of the difference.
local function agrees(what, tolerance, f, ...)
  local got, want = widened(on_gl(f, ...)), f(unpack(vg.tree_map(widened, { ... })))
  assert(table.concat(got.shape, " ") == table.concat(want.shape, " "), what)
  local miss = (linalg.vector_norm(got - want) / linalg.vector_norm(want)):item()
  assert(miss <= tolerance, ("%s is off by %g"):format(what, miss))
end

function routines.fft(dtype, lengths)
  local tolerance = 4 * EPSILON[dtype]
  for _, n in ipairs(lengths) do
    local batch, what = n < 200 and 3 or 1, ("%s of %d"):format(dtype, n)
    local x, z = noise({ batch, n }, dtype), noise({ batch, n }, COMPLEX[dtype])
    agrees("fft " .. what, tolerance, vg.fft.fft, z)
    agrees("ifft " .. what, tolerance, vg.fft.ifft, z)
    agrees("fft of real " .. what, tolerance, vg.fft.fft, x)
    agrees("rfft " .. what, tolerance, function(a) return vg.fft.rfft(a, { norm = "ortho" }) end, x)
    local half = noise({ batch, math.floor(n / 2) + 1 }, COMPLEX[dtype])
    agrees("irfft " .. what, tolerance, function(a) return vg.fft.irfft(a, n) end, half)
  end
  -- These two pass the smallest storage block: by their rows, and by the lines that lie side by side.
  agrees("many rows", tolerance, function(a) return vg.fft.rfft(a[{ { 2, -1 } }]) end, noise({ 300, 67 }, dtype))
  agrees("a middle axis", tolerance, function(a) return vg.fft.ifft(a, { axis = 2 }) end,
    noise({ 2, 12, 700 }, COMPLEX[dtype]))
end

local function adjoint(a) return vg.conj(a:swapaxes(-2, -1)) end

function routines.linalg(real, sides)
  local tolerance = 40 * EPSILON[real]
  for _, dtype in ipairs { real, COMPLEX[real] } do
    for _, n in ipairs(sides) do
      local what, eye = ("%s of side %d"):format(dtype, n), vg.eye(n, { dtype = dtype, device = "cpu" })
      -- Well conditioned, but only if the rows are exchanged.
      local a, b = noise({ 2, 3, n, n }, dtype) + 3 * n * vg.roll(eye, 1, 1), noise({ 2, 3, n, 2 }, dtype)
      agrees("solve " .. what, tolerance, linalg.solve, a, b)
      agrees("inv " .. what, tolerance, linalg.inv, a)
      agrees("cholesky " .. what, tolerance, linalg.cholesky, a:matmul(adjoint(a)))
      for _, options in ipairs { { lower = true }, { trans = "C" }, { lower = true, trans = "C", unit_diagonal = true } } do
        agrees("solve_triangular " .. what, tolerance, function(t, x) return linalg.solve_triangular(t, x, options) end,
          eye + noise({ n, n }, dtype) / (4 * n), b)
      end
    end
  end
  local a = noise({ 2000, 3, 3 }, real) + 9 * vg.eye(3, { dtype = real, device = "cpu" })
  agrees("many matrices", tolerance, linalg.inv, a)
  agrees("many columns", tolerance, linalg.solve, a[1], noise({ 3, 6000 }, real))
end

function routines.derivatives(dtype)
  local a = noise({ 2, 3, 3 }, dtype) + 9 * vg.roll(vg.eye(3, { dtype = dtype, device = "cpu" }), 1, 1)
  local function loss(m)
    local factor = linalg.cholesky(m:matmul(adjoint(m)))
    return (vg.fft.irfft(vg.fft.rfft(linalg.solve(m, factor)), 5) * factor[{ 1, 1, 1 }]):square():sum()
  end
  agrees("the gradient", 100 * EPSILON[dtype], vg.grad(loss), a)
end

--- The errors are the CPU's, but they come when the result is read.
function routines.refusals(dtype)
  local function refuses(words, f, ...)
    local operands = vg.tree_map(function(x) return x:astype(dtype) end, { ... })
    local _, want = pcall(function() return vg.eval(f(unpack(operands))) end)
    assert(tostring(want):find(words, 1, true), tostring(want))
    local before = vg.stats()
    local _, got = pcall(function()
      return (f(unpack(vg.tree_map(function(x) return x:to("gl") end, operands))) + 1):tolist()
    end)
    assert(tostring(got):find(words, 1, true), tostring(got))
    assert(vg.stats().fallbacks == before.fallbacks)
  end
  local function cpu(list) return vg.array(list, "float64", "cpu") end
  local eye, huge = cpu { { 1, 0 }, { 0, 1 } }, dtype == "float32" and 3e38 or 1.7e308
  local batch = eye:broadcast_to(50, 90, 2, 2):at({ { 48, -1 }, 7 }):set(0)
  refuses("matrix {48, 7} of the batch is singular", linalg.inv, batch)
  refuses("matrix {48, 7} of the batch is not positive definite", linalg.cholesky, batch)
  refuses("the matrix is singular", linalg.inv, cpu { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } })
  refuses("the matrix is singular", linalg.solve_triangular, cpu { { 1, 2 }, { 3, 0 } }, eye)
  refuses("the input is not finite", linalg.inv, cpu { { 1, 0 / 0 }, { 0, 1 } })
  refuses("the input is not finite", linalg.solve, eye, cpu { 1, 1 / 0 })
  refuses("the input is not finite", linalg.cholesky, cpu { { 1, 0 }, { 0 / 0, 1 } })
  refuses("overflow its dtype", linalg.inv, cpu { { huge, huge }, { -huge, huge } })
  refuses("overflow its dtype", linalg.solve, eye / 4, cpu { huge, 1 })
  agrees("an upper triangle that is not read", 0, linalg.cholesky, cpu { { 4, 0 / 0 }, { 2, 10 } }:astype(dtype))
end

return routines
