-- Prints the seconds from defining a kernel to its first result, and that result. The library is loaded already.
local clock = require "spec.bench.clock"
local vg = require "vgpu"

local re, im = vg.eval(vg.linspace(-2, 0.5, 256):reshape(1, -1), vg.linspace(-1.25, 1.25, 256):reshape(-1, 1))
local started = clock.now()
local escape_time = vg.vectorize(function(a, b)
  local x, y, steps = 0, 0, 0
  while steps < 256 and x * x + y * y <= 4 do
    x, y, steps = x * x - y * y + a, 2 * x * y + b, steps + 1
  end
  return steps
end)
local result = vg.eval(escape_time(re, im))
print(clock.now() - started, result:sum():item())
