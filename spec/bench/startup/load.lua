-- Prints the seconds that loading vgpu takes, and then a result to show that it works.
local clock = require "spec.bench.clock"

local started = clock.now()
local vg = require "vgpu"
print(clock.now() - started, vg.arange(100):sum():item())
