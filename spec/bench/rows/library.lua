-- Library functions other than the plain elementwise ones.

local vg = require "vgpu"

local works = {}

function works.sort(x) return x:sort() end
function works.argsort(x) return x:argsort() end
function works.fft(z) return vg.fft.fft(z) end
function works.rfft(x) return vg.fft.rfft(x) end
function works.fft2(z) return vg.fft.fft2(z) end
function works.batched_products(a, b) return vg.einsum("bij,bjk->bik", a, b) end
function works.batched_matvecs(a, x) return vg.einsum("bij,bj->bi", a, x) end
function works.chain(a, b, c) return vg.einsum("ij,jk,kl->il", a, b, c) end
function works.conv2d(images, filters) return vg.conv2d(images, filters, { padding = 1 }) end
function works.transposed_copy(x) return x.T:copy() end
function works.gather(x, positions) return x[positions] end
function works.complex_product(a, b) return a * b end
function works.half_integer_power(x) return x ^ -1.5 end
function works.histogram(x) return vg.histogram(x, 1000):astype("float32") end
function works.repeat_items(x) return x:repeat_(4) end
works.pooling_gradient = vg.grad(function(images) return vg.avg_pool2d(images, 2):square():sum() end)

function works.scatter_add(totals, positions, values)
  local r = vg.ref(totals)
  r:addupdate(values, positions)
  return vg.freeze(r)
end

local MILLION = 2 ^ 20

local function uniform(...) return vg.random.uniform({ ... }, { low = -2, high = 2, dtype = "float32" }) end
local function positions(count, most) return vg.random.randint({ count }, 1, most + 1) end

local function complex(...)
  local shape = { ... }
  return function() return (uniform(unpack(shape)) + 1i * uniform(unpack(shape))):astype("complex64") end
end

-- Without ties, since the peers' quickest sorts are not stable.
local function distinct(count)
  return function() return vg.random.permutation(count):astype("float32"):sqrt() end
end

local function gathered(count, ...)
  local shape = { ... }
  return function() return uniform(unpack(shape)), positions(count, shape[1]) end
end

local function scattered(count, bins)
  return function() return uniform(bins), positions(count, bins), uniform(count) end
end

local FOURIER, COMPILED = { "numpy", "scipy", "jax" }, { "numpy", "jax", "numba" }

return {
  works = works,
  {
    title = "Library functions, called plainly",
    defaults = { mode = "plain", peers = { "numpy", "jax" }, target = 1 },
    { name = "sort, 1M", work = "sort", inputs = { { MILLION } } },
    { name = "sort rows, 1024x1024", work = "sort", inputs = { { 1024, 1024 } } },
    { name = "argsort, 1M", work = "argsort", inputs = distinct(MILLION) },
    { name = "fft, 1M complex", work = "fft", inputs = complex(MILLION), peers = FOURIER },
    { name = "fft, prime length 100,003", work = "fft", inputs = complex(100003), peers = FOURIER },
    { name = "fft of real rows, 1024x1024", work = "rfft", inputs = { { 1024, 1024 } }, peers = FOURIER },
    { name = "fft in 2-D, 1024x1024 complex", work = "fft2", inputs = complex(1024, 1024), peers = FOURIER },
    { name = "einsum, 64 products of 128x128", work = "batched_products",
      inputs = { { 64, 128, 128 }, { 64, 128, 128 } } },
    { name = "einsum, 10,000 products of 8x8", work = "batched_products",
      inputs = { { 10000, 8, 8 }, { 10000, 8, 8 } } },
    { name = "einsum, 4,096 matvecs of 32x32", work = "batched_matvecs", inputs = { { 4096, 32, 32 }, { 4096, 32 } } },
    { name = "einsum, chain of three matrices", work = "chain", inputs = { { 512, 512 }, { 512, 512 }, { 512, 16 } } },
    { name = "conv2d, 16x32x32x32 by 64 of 3x3", work = "conv2d", inputs = { { 16, 32, 32, 32 }, { 64, 32, 3, 3 } },
      peers = { "jax" } },
    { name = "conv2d, 1024x1024 by one 3x3", work = "conv2d", inputs = { { 1, 1, 1024, 1024 }, { 1, 1, 3, 3 } },
      peers = { "jax", "scipy" } },
    { name = "transposed copy, 2000x2000", work = "transposed_copy", inputs = { { 2000, 2000 } }, peers = COMPILED },
    { name = "gather, 1M of 1M", work = "gather", inputs = gathered(MILLION, MILLION), peers = COMPILED },
    { name = "gather, 16K rows of 64", work = "gather", inputs = gathered(2 ^ 14, 50000, 64), peers = COMPILED },
    { name = "scatter-add, 1M into 64K", work = "scatter_add", inputs = scattered(MILLION, 2 ^ 16),
      peers = { "numpy", "jax", "numba_serial" } },
    { name = "complex multiply, 1M", work = "complex_product",
      inputs = function() return complex(MILLION)(), complex(MILLION)() end },
    { name = "x ^ -1.5, 1M", work = "half_integer_power", inputs = { { MILLION } }, low = 0.1 },
    { name = "histogram, 1M in 1,000 bins", work = "histogram", inputs = { { MILLION } }, dtype = "float64" },
    { name = "repeat, 256K by 4", work = "repeat_items", inputs = { { 2 ^ 18 } } },
    { name = "avg_pool2d gradient, 32x16x32x32", work = "pooling_gradient", inputs = { { 32, 16, 32, 32 } },
      mode = "jit", peers = { "jax" } },
  },
}
