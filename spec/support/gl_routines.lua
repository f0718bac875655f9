-- Fourier transforms, elimination and fits on GL, against the CPU. The checks assert that nothing fell back.
-- They run in processes of their own too, under each configuration of the driver.

local vg = require "vgpu"

local linalg = vg.linalg
local routines = {}

local EPSILON = { float32 = 2 ^ -23, float64 = 2 ^ -52, complex64 = 2 ^ -23, complex128 = 2 ^ -52 }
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
end

local TRIANGLES = { { lower = true }, { trans = "C" }, { lower = true, trans = "C", unit_diagonal = true } }

local function adjoint(a) return vg.conj(a:swapaxes(-2, -1)) end

function routines.linalg(dtype, sides)
  local tolerance = 40 * EPSILON[dtype]
  for _, n in ipairs(sides) do
    local what, eye = ("%s of side %d"):format(dtype, n), vg.eye(n, { dtype = dtype, device = "cpu" })
    -- Well conditioned, but only if the rows are exchanged.
    local a, b = noise({ 2, 3, n, n }, dtype) + 3 * n * vg.roll(eye, 1, 1), noise({ 2, 3, n, 2 }, dtype)
    agrees("solve " .. what, tolerance, linalg.solve, a, b)
    agrees("inv " .. what, tolerance, linalg.inv, a)
    agrees("cholesky " .. what, tolerance, linalg.cholesky, a:matmul(adjoint(a)))
    for _, options in ipairs(TRIANGLES) do
      agrees("solve_triangular " .. what, tolerance, function(t, x) return linalg.solve_triangular(t, x, options) end,
        eye + noise({ n, n }, dtype) / (4 * n), b[{ 1, 1 }])
    end
  end
end

--- Data that passes the smallest storage block: by its rows, and by the lines that lie side by side.
function routines.large()
  local tolerance = 8 * EPSILON.float32
  agrees("many rows", tolerance, function(a) return vg.fft.rfft(a[{ { 2, -1 } }]) end, noise({ 300, 67 }, "float32"))
  agrees("an inner axis", tolerance, function(a) return vg.fft.ifft(a, nil, 2) end, noise({ 2, 12, 700 }, "complex64"))
  local a = noise({ 2000, 3, 3 }, "float32") + 9 * vg.eye(3, { dtype = "float32", device = "cpu" })
  agrees("many matrices", tolerance, linalg.inv, a)
  agrees("many columns", tolerance, linalg.solve, a[1], noise({ 3, 6000 }, "float32"))
end

function routines.derivatives(dtype)
  local a = noise({ 2, 3, 3 }, dtype) + 9 * vg.roll(vg.eye(3, { dtype = dtype, device = "cpu" }), 1, 1)
  local function loss(m)
    local factor = linalg.cholesky(m:matmul(adjoint(m)))
    return (vg.fft.irfft(vg.fft.rfft(linalg.solve(m, factor)), 5) * factor[{ 1, 1, 1 }]):square():sum()
  end
  agrees("the gradient", 100 * EPSILON[dtype], vg.grad(loss), a)
end

--- The errors are the CPU's.
function routines.refusals(dtype)
  local function refuses(words, f, ...)
    local operands = vg.tree_map(function(x) return x:astype(dtype) end, { ... })
    local _, want = pcall(function() return vg.eval(f(unpack(operands))) end)
    assert(tostring(want):find(words, 1, true), tostring(want))
    local before = vg.stats()
    local _, got = pcall(f, unpack(vg.tree_map(function(x) return x:to("gl") end, operands)))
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

local decay = vg.ufunc {
  function(x, height, rate) return height * math.exp(-rate * x) end,
  variables = { "x" },
  parameters = { { "height", 1 }, { "rate", 1 } },
}

--- Fits on both devices, and compares all the results. Returns those of GL, and its counts of fallbacks and downloads.
function routines.fit_alike(model, x, y, options)
  options.covariance = true
  local want, there_x, there_y = vg.fit(model, { x }, y, options), x:to "gl", y:to "gl"
  local before = vg.stats()
  local got = vg.fit(model, { there_x }, there_y, options)
  local after = vg.stats()
  local function near(a, b, slack)
    assert(a.device == "gl" and a.dtype == b.dtype)
    assert(vg.all(vg.logical_or(vg.le((widened(a) - b):abs(), slack), vg.isclose(a:to "cpu", b, { equal_nan = true }))))
  end
  vg.testing.assert_allclose(got.status:to "cpu", want.status)
  for name, value in pairs(want.parameters) do
    near(got.parameters[name], value, want.stderr[name] / 20)
    near(got.stderr[name], want.stderr[name], want.stderr[name] / 50)
  end
  near(got.cost, want.cost, want.cost / 1000)
  near(got.covariance, want.covariance, want.covariance:abs():max { axis = { -2, -1 }, keepdims = true } / 20)
  got = vg.tree_map(function(result) return result:to "cpu" end, got)
  return got, after.fallbacks - before.fallbacks, after.downloads - before.downloads
end

local function decays(dtype, models, points)
  local x = vg.linspace(0, 2, points, { dtype = dtype, device = "cpu" })
  local rates = vg.linspace(0.2, 4, models, { dtype = dtype, device = "cpu" })
  return x, decay(x, 3, rates) + 0.02 * noise({ models, points }, dtype)
end

function routines.fit_few(dtype)
  local x, y = decays(dtype, 3, 8)
  local r, fallbacks = routines.fit_alike(decay, x, y, { bounds = { rate = { 1, 3 } } })
  assert(fallbacks == 0 and r.converged:all())
end

function routines.fit(dtype)
  local function stays(x, y, options)
    local r, fallbacks, downloads = routines.fit_alike(decay, x, y, options)
    assert(fallbacks == 0 and downloads <= 3 + r.iterations:max():item() / 8)
    return r
  end
  local x, y = decays(dtype, 300, 12)
  assert(stays(x, y, {}).converged:all())
  local bounded = stays(x, y, { bounds = { rate = { 1.1, 3.3 }, height = { 1, 2.99 } } }) -- it starts on both
  assert(bounded.converged:all() and bounded.parameters.rate:min():item() >= 1.1)
  assert(bounded.parameters.height:max():item() <= 2.99)
  assert(stays(x, y, { max_iterations = 1 }).status:max():item() == 1)
  for _, size in ipairs { 1e-9, 1e17 } do
    assert(stays(x, y * size, { initial = { height = size } }).converged:all())
  end
  local late = stays(x, y, { initial = { rate = vg.ones(300, dtype, "cpu"):at({ { 1, -1, 50 } }):set(-5) } })
  assert(late.converged:all() and late.iterations:max():item() > 8)
end

function routines.fit_options(dtype)
  local x, y = decays(dtype, 3, 700)
  local weights = vg.ones(y.shape, dtype, "cpu"):at(2):set(0)
  local options = { estimator = "poisson", weights = weights, fixed = { "height" }, initial = { height = 60 } }
  local r, fallbacks = routines.fit_alike(decay, x, (y * 20):abs():rint(), options)
  assert(fallbacks == 0 and table.concat(r.status:tolist()) == "060")
end

--- What float32 sums cannot settle comes out as it does on the CPU. It goes there, as one fallback, without float64.
function routines.fit_doubts(has_float64)
  local function leaves(model, x, y, options)
    local r, fallbacks = routines.fit_alike(model, x, y, options)
    assert(fallbacks == (has_float64 and 0 or 1))
    return r
  end
  local x, y = decays("float32", 6, 12)
  local function each(list) return vg.array(list, "float32", "cpu") end
  -- With their own starts and bounds: sound data, NaN, tiny and vast data, and starts where it is flat or nearly.
  local sizes = each { 1, 1, 1e-23, 1e21, 1, 1 }
  local mixed = leaves(decay, x, (y * sizes:reshape(6, 1)):at({ 2, 4 }):set(0 / 0), {
    initial = { height = sizes, rate = each { 1, 1, 1, 1, 2e4, 300 } },
    bounds = { height = { 0, sizes * 10 }, rate = { 0, each { 9, 9, 1, 9, 2e4, 300 } } },
  })
  assert(table.concat(mixed.status:tolist()) == "040030" and mixed.parameters.rate[3] == 1)
  local far = { initial = { height = 3 * math.exp(30), rate = 0.3 } } -- where the two are all but one parameter
  assert(leaves(decay, x + 100, decay(x, 3, 0.3) + 0.001 * noise({ 6, 12 }, "float32"), far).converged:all())
end

return routines
