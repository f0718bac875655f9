-- Finds the centres of many noisy Gaussian spots of 11 x 11 pixels, as in localisation microscopy.
-- usage: vgpu [--device gl] examples/spots.lua [COUNT]     100,000 by default

local vg = require "vgpu"

local SIDE, BATCH = 11, 2000

local count = tonumber(arg[1] or 100000)
if not count or count % 1 ~= 0 or count < 1 or count > 1e7 then
  io.stderr:write("usage: spots.lua [COUNT], a whole number from 1 to 10,000,000\n")
  os.exit(2)
end

local function darkest(images)
  return images:min { axis = { -2, -1 } }
end
local function contrast(images)
  return images:max { axis = { -2, -1 } } - darkest(images)
end

local spot = vg.ufunc {
  function(x, y, height, x0, y0, width, background)
    return height * math.exp(-((x - x0) ^ 2 + (y - y0) ^ 2) / (2 * width ^ 2)) + background
  end,
  variables = { "x", "y" },
  parameters = {
    { "height", 100, estimate = contrast },
    { "x0", 6, bounds = { 1, SIDE } },
    { "y0", 6, bounds = { 1, SIDE } },
    { "width", 1.5, bounds = { 0.5, SIDE } },
    { "background", 10, estimate = darkest },
  },
}

vg.config { dtype = "float32" }
vg.random.seed(1)
local x = vg.arange(1, SIDE + 1)
local y = x:reshape(-1, 1)
local x0, y0 = 5 + 2 * vg.rand(count), 5 + 2 * vg.rand(count)

-- The camera: made a batch at a time, so that the images are the only large tensor.
local camera = vg.ref(vg.zeros(count, SIDE, SIDE))
for first = 1, count, BATCH do
  local these = { { first, first + BATCH - 1 } }
  local size = #x0[these]
  local clean = spot(x, y, 80 + 120 * vg.rand(size), x0[these], y0[these], 1.2 + 0.6 * vg.rand(size), 10)
  camera[these] = clean + 3 * vg.random.normal(clean.shape)
end
local images = vg.freeze(camera)

local result = vg.fit(spot, { x, y }, images)

local miss = result.parameters.x0 - x0
local peak = vg.stats().peak_bytes
print(
  ("%d of %d spots converged on %s, in %.1f steps on average"):format(
    result.converged:sum():item(),
    count,
    images.device,
    result.iterations:mean():item()
  )
)
print(
  ("x is off by %.4f pixels (root mean square), and its standard error is %.4f"):format(
    miss:square():mean():sqrt():item(),
    result.stderr.x0:square():mean():sqrt():item()
  )
)
print(("%.1f MB of images; the peak was %.2f times that"):format(images.nbytes / 1e6, peak / images.nbytes))
