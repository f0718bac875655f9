-- A microscope's spot as a tricubic spline, written with plain loops, and a fit of its place and depth.

local vg = require "vgpu"

local spline = {}

local SIDE, DEPTH = 16, 8 -- in cells, each of which has 64 coefficients

local function tricubic(c, u, v, w)
  local sum, pw = 0, 1
  for k = 0, 3 do
    local pv = 1
    for j = 0, 3 do
      local pu = 1
      for i = 0, 3 do
        sum, pu = sum + c[k * 16 + j * 4 + i + 1] * pw * pv * pu, pu * u
      end
      pv = pv * v
    end
    pw = pw * w
  end
  return sum
end

local function cell_of(place, count) return math.min(math.max(math.floor(place), 0), count - 1) end

function spline.model()
  return vg.ufunc {
    function(x, y, height, x0, y0, z0, floor, cells)
      local u, v = x - x0 + SIDE / 2, y - y0 + SIDE / 2
      local a, b, c = cell_of(u, SIDE), cell_of(v, SIDE), cell_of(z0, DEPTH)
      return height * tricubic(cells[c + 1][b + 1][a + 1], u - a, v - b, z0 - c) + floor
    end,
    variables = { "x", "y" },
    parameters = { { "height", 80 }, { "x0", 5 }, { "y0", 5 }, { "z0", 4 }, { "floor", 8 } },
    constants = { "cells" },
    fastmath = true,
  }
end

-- Catmull and Rom's cubic through the samples of an astigmatic spot.
local function make_cells()
  local across, z = vg.arange(-1, SIDE + 2) - SIDE / 2, (vg.arange(-1, DEPTH + 2) - DEPTH / 2):reshape(-1, 1, 1)
  local samples = vg.exp(-((across / (1.5 + z / 10)) ^ 2 + (across:reshape(-1, 1) / (1.5 - z / 10)) ^ 2) / 2)
  local basis = vg.array { { 0, 2, 0, 0 }, { -1, 0, 1, 0 }, { 2, -5, 4, -1 }, { -1, 3, -3, 1 } } / 2
  local cell_at = vg.kernel(function(c, b, a, k, j, i)
    local total = 0
    for r = 1, 4 do
      for q = 1, 4 do
        for p = 1, 4 do
          total = total + basis[k][r] * basis[j][q] * basis[i][p] * samples[c + r - 1][b + q - 1][a + p - 1]
        end
      end
    end
    return total
  end)
  return cell_at { DEPTH, SIDE, SIDE, 4, 4, 4 }:reshape(DEPTH, SIDE, SIDE, 64):astype "float32"
end

--- The pixels' coordinates, the cells, and noisy spots.
function spline.problem(model, count)
  local function between(low, high) return vg.random.uniform({ count }, low, high, "float32") end
  local axis, cells = vg.arange(11):astype "float32", make_cells()
  local x, y = axis:reshape(1, -1), axis:reshape(-1, 1)
  local spots = model(x, y, between(50, 150), between(4, 6), between(4, 6), between(2, 6), between(5, 15), cells)
  return x, y, cells, spots + 2 * vg.randn(count, 11, 11, { dtype = "float32" })
end

function spline.fit(model, x, y, cells, observed)
  local found = vg.fit(model:with { cells = cells }, { x, y }, observed).parameters
  return vg.stack({ found.height, found.x0, found.y0, found.z0, found.floor }, 2)
end

return spline
