-- Trains a small network on several processes, each with a share of the data. Any number gives the same result.
-- usage: mpirun -n 2 vgpu examples/data_parallel.lua     or without mpirun, on one process

local vg = require "vgpu"

local POINTS, HIDDEN, STEPS, RATE = 512, 16, 300, 0.2
local rank, size = vg.dist.rank(), vg.dist.size()

-- Every rank makes the same points, and keeps every size-th of them.
local points = vg.random.uniform({ POINTS, 2 }, { low = -2, high = 2, key = vg.random.key(1) })
local x = points[{ { rank, -1, size } }]
local y = vg.sin(x[{ {}, 1 }]) * vg.cos(x[{ {}, 2 }])

-- Each rank draws its own weights, and all start from those of the first.
vg.random.seed(rank)
local weights = vg.dist.broadcast({
  inner = vg.randn(2, HIDDEN),
  bias = vg.randn(HIDDEN),
  outer = vg.zeros(HIDDEN),
}, 1)

-- This rank's part of the mean squared error over all the points.
local part = vg.jit(vg.value_and_grad(function(w)
  return (vg.tanh(x:matmul(w.inner) + w.bias):matmul(w.outer) - y):square():sum() / POINTS
end))

local function descend(weight, slope) return weight - RATE * slope end

for step = 0, STEPS do
  local total = vg.dist.all_sum { part(weights) }
  weights = vg.tree_map(descend, weights, total[2])
  if rank == 1 and step % 100 == 0 then print(("step %3d  loss %.12f"):format(step, total[1]:item())) end
end
if rank == 1 then print(("trained on %d rank%s"):format(size, size == 1 and "" or "s")) end
