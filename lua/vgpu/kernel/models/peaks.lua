-- Ready models of one peak, or one patch, on a level floor. Each function here makes one.

local arguments = require "vgpu.core.arguments"
local declare = require "vgpu.kernel.models.declare"
local errors = require "vgpu.core.errors"
local estimates = require "vgpu.kernel.models.estimates"
local registry = require "vgpu.names.registry"

local library = registry.library
local add, multiply, square = library.add, library.multiply, library.square
local abs, cos, exp, sin, sqrt = math.abs, math.cos, math.exp, math.sin, math.sqrt

local peaks = {}

local DEFAULTS = { amplitude = 1, sigma = 1, sigma_x = 1, sigma_y = 1.5, sigma_z = 2, radius = 2, edge = 1 }
DEFAULTS.width, DEFAULTS.height, DEFAULTS.waist, DEFAULTS.rayleigh = 4, 3, 2, 3
local CENTRES = { "x0", "y0", "z0" }
local SIGMA_IN_SPREADS = 2.4 -- see vgpu.Peak
local ROOT_HALF, ROOT_TWO_PI = sqrt(0.5), sqrt(2 * math.pi)
local FIRST_DARK_RING = 3.8317059702075125

-- A function of the library as a kernel may call it.
local function op(name)
  return registry.public(assert(registry.find_builtin(name)))
end

-- `sizes` adds the model's other starts, given the peak.
local function measuring(sizes)
  return function(observed, variables)
    local peak = estimates.peak(observed, variables)
    local found = { amplitude = peak.height, offset = peak.floor }
    for i, centre in ipairs(peak.centre) do
      found[CENTRES[i]] = centre
    end
    sizes(found, peak)
    return found
  end
end

-- The axes of the peak's ellipse, the longer as sigma_y, which is how the defaults have it.
local function find_rotation(found, peak)
  local unit = peak.mean_spread
  local a, b = library.divide(peak.spread[1], unit), library.divide(peak.spread[2], unit)
  local mixed, lead = multiply(multiply(a, b), peak.slant), multiply(library.subtract(square(b), square(a)), 0.5)
  local middle = multiply(add(square(a), square(b)), 0.5)
  local half_gap = library.clip(library.hypot(lead, mixed), multiply(middle, 0.05), multiply(middle, 0.95))
  found.angle = multiply(library.atan2(library.negative(mixed), lead), 0.5)
  found.sigma_x = multiply(library.sqrt(library.subtract(middle, half_gap)), multiply(unit, SIGMA_IN_SPREADS))
  found.sigma_y = multiply(library.sqrt(add(middle, half_gap)), multiply(unit, SIGMA_IN_SPREADS))
end

local function measuring_gaussian(shape, pixel)
  return measuring(function(found, peak)
    for i, name in ipairs { "sigma_x", "sigma_y", "sigma_z" } do
      found[name] = shape ~= "round" and peak.spread[i] and multiply(peak.spread[i], SIGMA_IN_SPREADS) or nil
    end
    found.sigma = shape == "round" and multiply(peak.mean_spread, SIGMA_IN_SPREADS) or nil
    if shape == "rotated" then
      find_rotation(found, peak)
    end
    for i = 1, pixel and #peak.centre or 0 do
      local sigma = found.sigma or (i == 1 and found.sigma_x or found.sigma_y)
      found.amplitude = multiply(found.amplitude, multiply(sigma, ROOT_TWO_PI / pixel))
    end
  end)
end

local function read_pixel(integrated, pixel)
  if not arguments.flag(integrated, "integrated", false) then
    return not rawequal(pixel, nil) and errors.raise("pixel is only for integrated = true") or nil
  end
  pixel = arguments.number(pixel or 1, "pixel")
  return pixel > 0 and pixel < math.huge and pixel or errors.raise("pixel must be above 0, not %s", pixel)
end

-- The part of a normal distribution that falls in a pixel at this distance. It is exact far into the tails.
local function pixel_share(pixel)
  local erfc, half = op "erfc", pixel / 2
  return function(distance, sigma)
    local scale = ROOT_HALF / abs(sigma)
    local far = distance < 0 and -distance or distance
    return 0.5 * (erfc((far - half) * scale) - erfc((far + half) * scale))
  end
end

local function bell(u, v)
  return exp(-0.5 * (u * u + v * v))
end

---@param integrated any
---@param pixel any
---@return table ufunc
function peaks.gaussian(integrated, pixel)
  pixel = read_pixel(integrated, pixel)
  local share = pixel and pixel_share(pixel)
    or function(distance, sigma)
      return exp(-0.5 * (distance * (1 / sigma)) ^ 2)
    end
  return declare(function(x, amplitude, x0, sigma, offset)
    return amplitude * share(x - x0, sigma) + offset
  end, DEFAULTS, measuring_gaussian("round", pixel))
end

-- A turned Gaussian has no closed form over a pixel, so this takes Gauss-Legendre's rule of 3 by 3 points.
local function turned_profile(pixel)
  local function sampled(dx, dy, sigma_x, sigma_y, angle)
    local c, s = cos(angle), sin(angle)
    return bell((c * dx + s * dy) * (1 / sigma_x), (c * dy - s * dx) * (1 / sigma_y))
  end
  if not pixel then
    return sampled
  end
  local reach = pixel * sqrt(0.15)
  local function row(dx, dy, a, b, angle)
    return 5 * (sampled(dx - reach, dy, a, b, angle) + sampled(dx + reach, dy, a, b, angle))
      + 8 * sampled(dx, dy, a, b, angle)
  end
  return function(dx, dy, a, b, angle)
    local sum = 5 * (row(dx, dy - reach, a, b, angle) + row(dx, dy + reach, a, b, angle)) + 8 * row(dx, dy, a, b, angle)
    return sum * (abs(pixel / a * (pixel / b)) / (324 * 2 * math.pi))
  end
end

local function upright_profile(pixel)
  local share = pixel and pixel_share(pixel)
  return share and function(dx, dy, sigma_x, sigma_y)
    return share(dx, sigma_x) * share(dy, sigma_y)
  end or function(dx, dy, sigma_x, sigma_y)
    return bell(dx * (1 / sigma_x), dy * (1 / sigma_y))
  end
end

---@param shape any
---@param integrated any
---@param pixel any
---@return table ufunc
function peaks.gaussian2d(shape, integrated, pixel)
  shape, pixel =
    arguments.choice(shape, "the shape", { "round", "elliptical", "rotated" }), read_pixel(integrated, pixel)
  ---@type function
  local profile = (shape == "rotated" and turned_profile or upright_profile)(pixel)
  local functions = {
    round = function(x, y, amplitude, x0, y0, sigma, offset)
      return amplitude * profile(x - x0, y - y0, sigma, sigma) + offset
    end,
    elliptical = function(x, y, amplitude, x0, y0, sigma_x, sigma_y, offset)
      return amplitude * profile(x - x0, y - y0, sigma_x, sigma_y) + offset
    end,
    rotated = function(x, y, amplitude, x0, y0, sigma_x, sigma_y, angle, offset)
      return amplitude * profile(x - x0, y - y0, sigma_x, sigma_y, angle) + offset
    end,
  }
  return declare(functions[shape], DEFAULTS, measuring_gaussian(shape, pixel))
end

---@return table ufunc
function peaks.gaussian3d()
  return declare(function(x, y, z, amplitude, x0, y0, z0, sigma_x, sigma_y, sigma_z, offset)
    local u, v, w = (x - x0) * (1 / sigma_x), (y - y0) * (1 / sigma_y), (z - z0) * (1 / sigma_z)
    return amplitude * exp(-0.5 * (u * u + v * v + w * w)) + offset
  end, DEFAULTS, measuring_gaussian("elliptical"))
end

---@return table ufunc
function peaks.gaussian_beam()
  local function beam(x, y, z, amplitude, x0, y0, z0, waist, rayleigh, offset)
    local u, v, narrowing = (x - x0) * (1 / waist), (y - y0) * (1 / waist), 1 / (1 + ((z - z0) * (1 / rayleigh)) ^ 2)
    return amplitude * narrowing * exp(-2 * (u * u + v * v) * narrowing) + offset
  end
  return declare(
    beam,
    DEFAULTS,
    measuring(function(found, peak)
      found.waist, found.rayleigh = multiply(peak.mean_spread, 2 * SIGMA_IN_SPREADS), multiply(peak.spread[3], 3.2)
    end)
  )
end

-- (2 J1(v) / v)^2, from the square of the distance in radii. The series keeps the slope right at the centre.
local function airy_profile()
  local j1 = op "j1"
  return function(squared)
    local q = squared * FIRST_DARK_RING ^ 2
    if q < 0.1 then
      return (1 - q / 8 * (1 - q / 24 * (1 - q / 48 * (1 - q / 80 * (1 - q / 120))))) ^ 2
    end
    return 4 * j1(sqrt(q)) ^ 2 / q
  end
end

local function measuring_radius(in_spreads)
  return measuring(function(found, peak)
    found.radius = multiply(peak.mean_spread, in_spreads)
  end)
end

---@return table ufunc
function peaks.airy()
  local profile = airy_profile()
  return declare(function(x, amplitude, x0, radius, offset)
    return amplitude * profile(((x - x0) * (1 / radius)) ^ 2) + offset
  end, DEFAULTS, measuring_radius(2.8 * SIGMA_IN_SPREADS))
end

---@return table ufunc
function peaks.airy2d()
  local profile = airy_profile()
  return declare(function(x, y, amplitude, x0, y0, radius, offset)
    return amplitude * profile(((x - x0) * (1 / radius)) ^ 2 + ((y - y0) * (1 / radius)) ^ 2) + offset
  end, DEFAULTS, measuring_radius(2.8 * SIGMA_IN_SPREADS))
end

-- A hard edge has no slope to fit by. This one rises at 1 / edge where it is steepest.
local function inside(depth, edge)
  return 0.5 + 0.5 * math.tanh(depth * (2 / edge))
end

---@return table ufunc
function peaks.disc()
  local hypot = op "hypot"
  return declare(function(x, y, amplitude, x0, y0, radius, offset, edge)
    return amplitude * inside(radius - hypot(x - x0, y - y0), edge) + offset
  end, DEFAULTS, measuring_radius(2.3), "edge")
end

local function measuring_sides(in_spreads)
  return measuring(function(found, peak)
    found.width, found.height = multiply(peak.spread[1], in_spreads), multiply(peak.spread[2], in_spreads)
  end)
end

local function between(distance, size, edge)
  return inside(size / 2 - distance, edge) * inside(size / 2 + distance, edge)
end

---@return table ufunc
function peaks.rectangle()
  return declare(function(x, y, amplitude, x0, y0, width, height, offset, edge)
    return amplitude * between(x - x0, width, edge) * between(y - y0, height, edge) + offset
  end, DEFAULTS, measuring_sides(4), "edge")
end

---@return table ufunc
function peaks.diamond()
  local hypot = op "hypot"
  return declare(function(x, y, amplitude, x0, y0, width, height, offset, edge)
    local diagonal = hypot(width, height)
    local u, v, across = (x - x0) * (height / diagonal), (y - y0) * (width / diagonal), width * (height / diagonal)
    return amplitude * between(u + v, across, edge) * between(u - v, across, edge) + offset
  end, DEFAULTS, measuring_sides(5.6), "edge")
end

return peaks
