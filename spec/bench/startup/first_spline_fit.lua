-- Prints the seconds from defining a spline model to the end of its first fit, and the mean depth that it found.
local clock = require "spec.bench.clock"
local spline = require "spec.bench.spline"
local vg = require "vgpu"

vg.random.seed(1)
local x, y, cells, observed = vg.eval(spline.problem(spline.model(), 2000))
local started = clock.now()
local found = vg.eval(spline.fit(spline.model(), x, y, cells, observed))
print(clock.now() - started, found[{ {}, 4 }]:mean():item())
