-- Single-molecule localisation microscopy: finds the molecules that blink in a camera's 16-bit TIFF stack, fits each
-- one, and renders their places as a picture ten times finer than the pixels.
-- usage: vgpu examples/localise.lua [STACK.tif [OFFSET [GAIN]]]     writes localised.png
--
-- The camera reads OFFSET (100) in the dark, and GAIN (2) more for each photon. Without a stack this films two rings
-- that are a pixel apart, and checks its errors against the Cramér-Rao bound, the least that any unbiased method has.

local vg = require "vgpu"

local REACH, ZOOM, THRESHOLD = 4, 10, 6 -- a box reaches 4 pixels each way; a molecule stands 6 sigmas above the noise

local path, offset, gain = arg[1], tonumber(arg[2] or 100), tonumber(arg[3] or 2)
if not (offset and gain and gain > 0) then
  io.stderr:write("usage: localise.lua [STACK.tif [OFFSET [GAIN]]], with a gain above 0\n")
  os.exit(2)
end

vg.config { dtype = "float32" }
local spot = vg.models.gaussian2d { integrated = true }
local box_x = vg.arange(-REACH, REACH + 1)
local box_y = box_x:reshape(-1, 1)

-- One molecule shines in each frame.
local function film(file)
  local frames, side = 1500, 24
  vg.random.seed(1)
  local angle, radius = 2 * vg.pi * vg.rand(frames), 5 + vg.arange(frames) % 2
  local truth = { amplitude = 1500, x0 = 12.5 + radius * angle:cos(), y0 = 12.5 + radius * angle:sin() }
  truth.sigma, truth.offset = 1.2, 10
  local pixels = vg.arange(1, side + 1)
  local light = spot(pixels, pixels:reshape(-1, 1), truth)
  vg.imwrite(file, (offset + gain * vg.random.poisson(light.shape, { lam = light })):astype "uint16")
  return truth
end

-- The frame, row and column of each local peak that stands out from its surroundings.
local function detect(photons)
  local images = photons:expand_dims(2)
  local near = vg.avg_pool2d(images, 3, { stride = 1, padding = 1 }) + 0.01 * vg.rand(images.shape) -- breaks ties
  local around = vg.avg_pool2d(images, 2 * REACH + 1, { stride = 1 })
  local inner = { "...", { REACH + 1, -REACH - 1 }, { REACH + 1, -REACH - 1 } }
  local is_peak = near[inner]:eq(vg.max_pool2d(near, 2 * REACH + 1, { stride = 1 }))
  local is_bright = (near[inner] - around):gt(THRESHOLD * around:maximum(1):sqrt() / 3)
  local frame, _, row, column = is_peak:logical_and(is_bright):nonzero()
  return frame, row + REACH, column + REACH
end

local truth
if not path then
  path = os.tmpname()
  os.remove(path)
  path = path .. ".tif"
  truth = film(path)
end
local stack = vg.imread(path, { pages = { 1, -1 } })
if truth then
  os.remove(path)
end
if stack.ndim ~= 3 or math.min(stack.shape[2], stack.shape[3]) <= 2 * REACH then
  io.stderr:write("localise.lua: the frames must be grey, and at least 9 pixels a side\n")
  os.exit(1)
end

-- A few frames at a time, so that only the stack itself is large.
local frames, rows, columns, boxes = {}, {}, {}, {}
local step = math.ceil(2 ^ 22 / stack[1].size)
for first = 1, #stack, step do
  local photons = ((stack[{ { first, first + step - 1 } }]:astype "float32" - offset) / gain):maximum(0)
  local frame, row, column = detect(photons)
  local part = #boxes + 1
  boxes[part] = photons[{ frame:reshape(-1, 1, 1), row:reshape(-1, 1, 1) + box_y, column:reshape(-1, 1, 1) + box_x }]
  frames[part], rows[part], columns[part] = frame + first - 1, row, column
end

local inside = { -REACH, REACH }
local options = { estimator = "poisson", bounds = { x0 = inside, y0 = inside, sigma = { 0.3, REACH }, offset = { 0 } } }
local fit = vg.fit(spot, { box_x, box_y }, vg.concatenate(boxes), options)
local is_good = fit.converged:logical_and(fit.stderr.x0:lt(0.5))
local x = (vg.concatenate(columns) + fit.parameters.x0)[is_good]
local y = (vg.concatenate(rows) + fit.parameters.y0)[is_good]
print(("%d molecules in %d frames, of %d candidates"):format(#x, #stack, #is_good))

local height, width = stack.shape[2], stack.shape[3]
local edges = { { 0.5, height + 0.5 }, { 0.5, width + 0.5 } }
local counts = vg.histogram2d(y, x, { bins = { ZOOM * height, ZOOM * width }, range = edges })
vg.imwrite("localised.png", (counts / counts:max():maximum(1)):sqrt())
print(("wrote localised.png, of %d x %d pixels"):format(ZOOM * width, ZOOM * height))

if truth then
  local frame = vg.concatenate(frames)[is_good]
  local miss = vg.concatenate { x - truth.x0[frame], y - truth.y0[frame] }
  -- The bound is the inverse of the Fisher information, which for counts is the sum of slope * slope / mean.
  truth.x0, truth.y0 = 0.25, 0.25
  local slopes = spot:jacobian(box_x, box_y, truth):reshape(-1, 5):astype "float64"
  local information = slopes.T:matmul(slopes / spot(box_x, box_y, truth):reshape(-1, 1))
  local bound = math.sqrt(vg.linalg.inv(information)[{ 2, 2 }])
  local spread = miss:square():mean():sqrt():item()
  print(("the error is %.4f pixels, and the Cramér-Rao bound is %.4f"):format(spread, bound))
end
