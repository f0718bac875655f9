-- A plasma oscillation by the particle-in-cell method, checked against the plasma frequency.
-- usage: vgpu [--device gl] examples/particles.lua [PARTICLES]     20000 by default
--
-- Electrons move on a ring, over a uniform background of ions. Each step spreads their charge over a grid, finds the
-- field there, and pushes them by it. In these units a cold plasma oscillates with a period of 2 pi.

local vg = require "vgpu"

local CELLS, STEPS, DT, LENGTH = 64, 400, 0.05, 2 * math.pi
local WIDTH = LENGTH / CELLS

local count = tonumber(arg[1] or 20000)
if not count or count % 1 ~= 0 or count < 1000 or count > 1e8 then
  io.stderr:write("usage: particles.lua [PARTICLES], a whole number from 1000 to 100000000\n")
  os.exit(2)
end

-- The grid points on either side of a place, and the share of each.
local function neighbours(place)
  local cell = math.floor(place / WIDTH)
  local fraction = place / WIDTH - cell
  return { { at = cell % CELLS + 1, share = 1 - fraction }, { at = (cell + 1) % CELLS + 1, share = fraction } }
end

-- Evenly spaced electrons, displaced by one wave, with a little heat.
local start = vg.kernel(function(i)
  local home = (i - 0.5) / count * LENGTH
  return (home + 0.05 * math.sin(home)) % LENGTH, 0.001 * vg.randn()
end)

-- Many electrons add to the same grid point. Their additions land in order, so every run gives the same charge.
local deposit = vg.kernel(function(i, charge, places)
  for _, point in ipairs(neighbours(places[i])) do
    charge:addupdate(-point.share * CELLS / count, point.at)
  end
end)

-- All reads come before the writes, which land when every electron is done.
local push = vg.kernel(function(i, places, speeds, field)
  local place, speed = places[i], speeds[i]
  for _, point in ipairs(neighbours(place)) do
    speed = speed - DT * point.share * field[point.at]
  end
  places[i], speeds[i] = (place + DT * speed) % LENGTH, speed
end)

local simulate = vg.jit(function(places, speeds, waves)
  local wave = vg.sin(vg.arange(CELLS) * WIDTH)
  vg.fori_loop(1, STEPS, function(step)
    local charge = vg.ref(vg.ones(CELLS))
    deposit({ count }, charge, places)
    local field = (charge:get():cumsum() - charge:get() / 2) * WIDTH -- Gauss's law
    push({ count }, places, speeds, field - field:mean())
    waves[step] = (field * wave):mean()
  end)
end)

vg.random.seed(1)
local places, speeds = start { count }
local waves = vg.ref(vg.zeros(STEPS))
simulate(vg.ref(places), vg.ref(speeds), waves)

local heights, crossings = waves:get():tolist(), {}
for step = 2, STEPS do
  local before, now = heights[step - 1], heights[step]
  if before * now < 0 then crossings[#crossings + 1] = (step - now / (now - before)) * DT end
end
local period = 2 * (crossings[#crossings] - crossings[1]) / (#crossings - 1)
print(("%d electrons, %d steps, on %s"):format(count, STEPS, waves.device))
print(("period %.4f, analytically %.4f"):format(period, 2 * math.pi))
os.exit(math.abs(period / (2 * math.pi) - 1) < 0.01 and 0 or 1)
