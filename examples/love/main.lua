-- Draws ripples in a LÖVE window: vgpu computes every pixel of every frame.
-- usage: love examples/love [FRAMES]     with FRAMES, it reports its frame times after so many, and quits

local ffi = require "ffi"
local vg = require "vgpu"

local WIDTH, HEIGHT = 640, 480

vg.config { compile = "background" }

local x = vg.linspace(-8, 8, WIDTH, { dtype = "float32" }):reshape(1, WIDTH, 1)
local y = vg.linspace(-6, 6, HEIGHT, { dtype = "float32" }):reshape(HEIGHT, 1, 1)
-- Red, green and blue follow the wave at different phases. Alpha ignores it.
local phases, strengths = vg.array({ 0, 2, 4, 0 }, "float32"), vg.array({ 1, 1, 1, 0 }, "float32")

local canvas = vg.ref(vg.zeros({ HEIGHT, WIDTH, 4 }, "uint8"), { pin = true })
local canvas_bytes = canvas:data()

local paint = vg.jit(function(time)
  local wave = (x + time):sin() + ((x * x + y * y):sqrt() * 2 - 3 * time):sin()
  canvas:set((255 - 127 * strengths * (1 + (wave + phases):cos())):astype("uint8"))
end)

local pixels, image, last_frame
local time, frame_times = 0, {}

function love.load(args)
  love.window.setMode(WIDTH, HEIGHT)
  pixels = love.image.newImageData(WIDTH, HEIGHT)
  image, last_frame = love.graphics.newImage(pixels), tonumber(args[1])
end

local function report()
  table.sort(frame_times)
  local median, peak = frame_times[math.ceil(#frame_times / 2)], vg.stats().peak_bytes / 2 ^ 20
  print(("%d frames, computed in a median of %.1f ms; tensors peaked at %.0f MiB"):format(last_frame, median, peak))
end

function love.update(elapsed)
  local start = love.timer.getTime()
  time = time + elapsed
  paint(time)
  ffi.copy(pixels:getFFIPointer(), canvas_bytes, canvas.nbytes)
  image:replacePixels(pixels)
  if not last_frame then return end
  table.insert(frame_times, 1000 * (love.timer.getTime() - start))
  if #frame_times == last_frame then
    report()
    love.event.quit()
  end
end

function love.draw()
  love.graphics.draw(image)
end
