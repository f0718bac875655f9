-- Draws the Mandelbrot set from a plain Lua function with a loop and an early return.
-- usage: vgpu [--device gl] examples/mandelbrot.lua [FILE.png]     without a file, it draws in the terminal

local vg = require "vgpu"

local MOST_STEPS = 200

local escape_time = vg.vectorize(function(re, im)
  local x, y = 0, 0
  for step = 1, MOST_STEPS do
    x, y = x * x - y * y + re, 2 * x * y + im
    if x * x + y * y > 4 then return step end
  end
  return 0
end)

local width = arg[1] and 1500 or 300
local re = vg.linspace(-2, 0.5, width, { dtype = "float32" })
local im = vg.linspace(1.25, -1.25, width, { dtype = "float32" }):reshape(-1, 1)
local steps = escape_time(re, im)

vg.imshow(steps:log1p(), { title = "Steps to escape, log(1 + n)", file = arg[1] })
print(("area %.2f, on %s"):format(steps:eq(0):mean():item() * 2.5 ^ 2, steps.device))
