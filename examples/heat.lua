-- Solves the heat equation on the unit square, with the grid in a Ref, and checks it against the analytic solution.
-- usage: vgpu [--device gl] examples/heat.lua [POINTS]     POINTS is the grid's side, 65 by default
--
-- With the edges held at 0, sin(pi x) sin(2 pi y) keeps its shape and decays as exp(-5 pi^2 t).

local vg = require "vgpu"

local END_TIME, FEWEST_POINTS, MOST_POINTS = 0.02, 9, 2049

local points = tonumber(arg[1] or 65)
if not points or points % 1 ~= 0 or points < FEWEST_POINTS or points > MOST_POINTS then
  io.stderr:write(("usage: heat.lua [POINTS], a whole number from %d to %d\n"):format(FEWEST_POINTS, MOST_POINTS))
  os.exit(2)
end

local spacing = 1 / (points - 1)
local steps = math.ceil(END_TIME / (0.2 * spacing ^ 2)) -- explicit steps are stable up to spacing^2 / 4
local rate = END_TIME / steps / spacing ^ 2

local before, inner, after = { 1, -3 }, { 2, -2 }, { 3, -1 }

-- The right-hand side is read in full before the write, so one grid is enough.
local function step(u)
  local neighbours = u[{ before, inner }] + u[{ after, inner }] + u[{ inner, before }] + u[{ inner, after }]
  u:addupdate(rate * (neighbours - 4 * u[{ inner, inner }]), { inner, inner })
end

local solve = vg.jit(function(u)
  vg.fori_loop(1, steps, function() step(u) end)
end)

local x = vg.linspace(0, 1, points)
local start = vg.sin(vg.pi * x):reshape(-1, 1) * vg.sin(2 * vg.pi * x)
local grid = vg.ref(start)
solve(grid)
local final = vg.freeze(grid)

local decay = math.exp(-5 * math.pi ^ 2 * END_TIME)
local worst = (final - decay * start):abs():max():item()
local allowed = 2 * spacing ^ 2 -- the scheme is of second order
print(("%d steps on %d x %d points, on %s"):format(steps, points, points, final.device))
print(("peak %.5f of its start, analytically %.5f"):format((final:max() / start:max()):item(), decay))
print(("largest error %.2e, allowed %.2e"):format(worst, allowed))
os.exit(worst <= allowed and 0 or 1)
