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

local forces = lazily(function()
  return vg.kernel(function(i, out, places, masses)
    local x, y, z, ax, ay, az = places[1], places[2], places[3], 0, 0, 0
    for j = 1, #masses do
      local dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
      local square = dx * dx + dy * dy + dz * dz + 0.01
      local pull = masses[j] / (square * math.sqrt(square))
      ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
    end
    out[1][i], out[2][i], out[3][i] = ax, ay, az
  end, { fastmath = true })
end)

function works.nbody(places, masses)
  local out = vg.ref(vg.zeros_like(places))
  forces()({ #masses }, out, places, masses)
  return vg.freeze(out)
end

local relax = lazily(function()
  return vg.kernel(function(i, j, new, old)
    if i > 1 and i < #old and j > 1 and j < #old[i] then
      new[i][j] = 0.25 * (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1])
    end
  end, { fastmath = true })
end)

function works.heat(u)
  local old, new = vg.ref(u), vg.ref(u)
  for _ = 1, 20 do
    relax()(u.shape, new, old)
    old, new = new, old
  end
  return vg.freeze(old)
end

local share_in_circle = lazily(function()
  return vg.kernel(function(i, radii)
    local hits = 0
    for _ = 1, 1000 do
      local x, y = math.random(), math.random()
      if x * x + y * y < radii[i] ^ 2 then hits = hits + 1 end
    end
    return hits / 1000
  end, { fastmath = true })
end)

function works.monte_carlo(radii) return share_in_circle()({ #radii }, radii):mean() end

local spline = require "spec.bench.spline"
local spline_model = lazily(spline.model)

function works.spline_fit(...) return spline.fit(spline_model(), ...) end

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
    { name = "gaussians, 20,000 of 15x15, against Numba", work = "gaussians", inputs = models, target = 6 },
    { name = "mandelbrot, 1024x1024, 256 steps", work = "mandelbrot", inputs = plane, target = 8,
      headline = "A Mandelbrot set from a Lua function, against a parallel loop" },
    { name = "fit, 2,000 spots of 11x11", work = "fit", inputs = noisy_spots, peers = { "scipy" }, tolerance = 1e-3,
      counts = { FITS, "fits" }, target = 100,
      headline = "Fitting Gaussian spots, against a loop over curve_fit" },
    { name = "fit, 2,000 spots of 11x11, against Numba", work = "fit", inputs = noisy_spots, tolerance = 1e-3,
      counts = { FITS, "fits" }, target = 6 },
    { name = "nbody as a kernel, 4,096 bodies", work = "nbody", inputs = { { 3, 4096 }, { 4096 } }, tolerance = 1e-4,
      target = 1 },
    { name = "heat as a kernel, 20 steps of 1024x1024", work = "heat", inputs = { { 1024, 1024 } }, target = 1 },
    { name = "monte carlo as a kernel, 10 million throws", work = "monte_carlo", tolerance = 2e-3, target = 2,
      inputs = function() return line(0.5, 1, 10000) end },
    { name = "fit of a tricubic spline, 2,000 spots of 11x11", work = "spline_fit", tolerance = 2e-3, target = 1.5,
      inputs = function() return spline.problem(spline_model(), FITS) end, counts = { FITS, "fits" } },
    { name = "first result of a spline fit, cold cache", work = "first_spline_fit", mode = "cold", peers = {},
      target = false },
    { name = "first result of a kernel, cold cache", work = "first_kernel", mode = "cold", target = 3 },
  },
}
