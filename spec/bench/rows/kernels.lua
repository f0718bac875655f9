-- Kernels made from plain Lua functions, and fitting.

local vg = require "vgpu"

local works = {}

-- Defined on first use, so that the other topics' rows do not carry the kernel compiler in their Lua heap.
local function lazily(define)
  local kernel
  return function()
    kernel = kernel or define()
    return kernel
  end
end

local spot = lazily(function()
  return vg.ufunc {
    function(x, y, height, x0, y0, width, floor)
      return height * math.exp(-((x - x0) ^ 2 + (y - y0) ^ 2) / (2 * width ^ 2)) + floor
    end,
    variables = { "x", "y" },
    parameters = { { "height", 1 }, { "x0", 0 }, { "y0", 0 }, { "width", 1 }, { "floor", 0 } },
    fastmath = true, -- as Numba has
  }
end)

function works.gaussians(...) return spot()(...) end

local escape_time = lazily(function()
  return vg.vectorize(function(re, im)
    local x, y, steps = 0, 0, 0
    while steps < 256 and x * x + y * y <= 4 do
      x, y, steps = x * x - y * y + re, 2 * x * y + im, steps + 1
    end
    return steps
  end)
end)

function works.mandelbrot(re, im) return escape_time()(re, im) end

local START = { height = 80, x0 = 5, y0 = 5, width = 1.5, floor = 8 }

function works.fit(x, y, observed)
  local found = vg.fit(spot(), { x, y }, observed, { initial = START }).parameters
  return vg.stack({ found.height, found.x0, found.y0, found.width, found.floor }, 2)
end

local function line(low, high, count) return vg.linspace(low, high, count, { dtype = "float32" }) end

-- The pixels' coordinates, and then each parameter.
local function spots(count, side)
  local function between(low, high) return vg.random.uniform({ count }, low, high, "float32") end
  local axis, middle = line(0, side - 1, side), (side - 1) / 2
  return axis:reshape(1, side), axis:reshape(side, 1), between(50, 150), between(middle - 1, middle + 1),
    between(middle - 1, middle + 1), between(1, 2), between(5, 15)
end

local FITS = 2000

local function noisy_spots()
  local arguments = { spots(FITS, 11) }
  return arguments[1], arguments[2], spot()(unpack(arguments)) + 2 * vg.randn(FITS, 11, 11, { dtype = "float32" })
end

local function plane() return line(-2, 0.6, 1024):reshape(1, -1), line(-1.3, 1.3, 1024):reshape(-1, 1) end
local function models() return spots(20000, 15) end

return {
  works = works,
  {
    title = "Kernels from Lua functions",
    defaults = { mode = "plain", peers = { "numba" } },
    { name = "gaussians, 20,000 of 15x15, against JAX", work = "gaussians", inputs = models, peers = { "jax" },
      target = 2 },
    { name = "gaussians, 20,000 of 15x15, against Numba", work = "gaussians", inputs = models, target = 8 },
    { name = "mandelbrot, 1024x1024, 256 steps", work = "mandelbrot", inputs = plane, target = 8,
      headline = "A Mandelbrot set from a Lua function, against a parallel loop" },
    { name = "fit, 2,000 spots of 11x11", work = "fit", inputs = noisy_spots, peers = { "scipy" }, tolerance = 1e-3,
      counts = { FITS, "fits" }, target = 100,
      headline = "Fitting Gaussian spots, against a loop over curve_fit" },
    { name = "fit, 2,000 spots of 11x11, against Numba", work = "fit", inputs = noisy_spots, tolerance = 1e-3,
      counts = { FITS, "fits" }, target = 6 },
    { name = "first result of a kernel, cold cache", work = "first_kernel", mode = "cold", target = 3 },
  },
}
