-- A measured shape as a model: the cubic spline through its samples, moved, scaled and raised.

local arguments = require "vgpu.core.arguments"
local declare = require "vgpu.kernel.models.declare"
local errors = require "vgpu.core.errors"
local estimates = require "vgpu.kernel.models.estimates"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local values = require "vgpu.core.values"

local add, multiply, subtract = library.add, library.multiply, library.subtract

local CENTRES = { "x0", "y0", "z0" }

-- The B-spline coefficients along the first axis, of which there are two more than samples. The ends are
-- "not-a-knot", as SciPy's are. On an even grid that gives the second derivatives next to the ends outright, and the
-- rest solve bend[i - 1] + 4 bend[i] + bend[i + 1] = 6 (y[i - 1] - 2 y[i] + y[i + 1]).
local function coefficients_along_first(samples)
  local n, shape = #samples, samples.shape
  local lines, y = samples.size / n, values.host_data(samples, true)
  shape[1] = n + 2
  local result = library.ref(library.zeros(shape, "float64", "cpu"), true)
  local c, bend, factor = result:data(), {}, { [1] = 0 }
  for line = 0, lines - 1 do
    for i = 1, n - 2 do
      bend[i] = y[(i - 1) * lines + line] - 2 * y[i * lines + line] + y[(i + 1) * lines + line]
    end
    for i = 2, n - 3 do
      factor[i] = 1 / (4 - factor[i - 1])
      bend[i] = (6 * bend[i] - bend[i - 1]) * factor[i]
    end
    for i = n - 3, 2, -1 do
      bend[i] = bend[i] - factor[i] * bend[i + 1]
    end
    bend[0], bend[n - 1] = 2 * bend[1] - bend[2], 2 * bend[n - 2] - bend[n - 3]
    for i = 0, n - 1 do
      c[(i + 1) * lines + line] = y[i * lines + line] - bend[i] / 6
    end
    c[line] = bend[0] + 2 * c[lines + line] - c[2 * lines + line]
    c[(n + 1) * lines + line] = bend[n - 1] + 2 * c[n * lines + line] - c[(n - 1) * lines + line]
  end
  return library.freeze(result)
end

-- Gives the places of an axis's samples, and a kernel's function from a place to its cell and the part of that passed.
local function read_axis(given, count, number)
  local axis = rawequal(given, nil) and library.arange(1, count + 1, 1, "float64", "cpu")
    or library.astype(library.to(values.tensor(kernel.operand(given, "an axis")), "cpu"), "float64")
  if axis.size ~= count then
    errors.raise("axis %d has %d places for %d samples", number, axis.size, count)
  end
  axis = library.ravel(axis)
  local first = axis[1]
  local step = (axis[count] - first) / (count - 1)
  local is_even = library.less(library.absolute(subtract(library.diff(axis), step)), 1e-3 * math.abs(step))
  if not values.item(library.all(is_even)) then
    errors.raise("axis %d must be evenly spaced: resample with vg.interp", number)
  end
  return axis,
    function(place)
      -- In this order, min and max keep a NaN.
      local along, cell = math.min(count - 1, math.max(0, (place - first) * (1 / step))), 0
      if along >= 1 then
        cell = math.min(math.floor(along), count - 2)
      end -- and not if it is NaN
      return cell + 1, along - cell
    end
end

local function basis(t)
  local s = 1 - t
  return s * s * s * (1 / 6), 2 / 3 - t * t * (1 - 0.5 * t), 2 / 3 - s * s * (1 - 0.5 * s), t * t * t * (1 / 6)
end

local function line(c, i, u)
  local a, b, d, e = basis(u)
  return a * c[i] + b * c[i + 1] + d * c[i + 2] + e * c[i + 3]
end

local function plane(c, i, u, j, v)
  local a, b, d, e = basis(u)
  return a * line(c[i], j, v) + b * line(c[i + 1], j, v) + d * line(c[i + 2], j, v) + e * line(c[i + 3], j, v)
end

local function volume(c, i, u, j, v, k, w)
  local sum, a, b, d, e = 0, basis(u)
  for turn = 0, 3 do
    sum = sum + (turn == 0 and a or turn == 1 and b or turn == 2 and d or e) * plane(c[i + turn], j, v, k, w)
  end
  return sum
end

local function function_of(rank, in_x, in_y, in_z)
  local functions = {
    function(x, amplitude, x0, offset, coefficients)
      return amplitude * line(coefficients, in_x(x - x0)) + offset
    end,
    function(x, y, amplitude, x0, y0, offset, coefficients)
      local i, u = in_x(x - x0)
      return amplitude * plane(coefficients, i, u, in_y(y - y0)) + offset
    end,
    function(x, y, z, amplitude, x0, y0, z0, offset, coefficients)
      local i, u = in_x(x - x0)
      local j, v = in_y(y - y0)
      return amplitude * volume(coefficients, i, u, j, v, in_z(z - z0)) + offset
    end,
  }
  return functions[rank]
end

-- The start lays the samples' peak over the data's.
local function measuring(samples, axes)
  local grids = {}
  for i, axis in ipairs(axes) do
    local shape = { 1, 1, 1 }
    shape[i] = -1
    grids[i] = library.ravel(library.broadcast_to(library.reshape(axis, { unpack(shape, 1, #axes) }), samples.shape))
  end
  local own, centre = estimates.peak(library.reshape(samples, { 1, -1 }), grids), {}
  local height, floor = values.item(own.height), values.item(own.floor)
  for i, place in ipairs(own.centre) do
    centre[i] = values.item(place)
  end
  return function(observed, variables)
    local peak = estimates.peak(observed, variables)
    local found = { amplitude = multiply(peak.height, height ~= 0 and 1 / height or 0) }
    found.offset = add(peak.floor, multiply(found.amplitude, -floor))
    local is_counts = library.logical_and(library.greater_equal(peak.floor, 0), floor >= 0 and floor < height / 10)
    found.offset = library.where(is_counts, peak.floor, found.offset) -- which must not start below 0
    for i, place in ipairs(peak.centre) do
      found[CENTRES[i]] = subtract(place, centre[i])
    end
    return found
  end
end

---@param samples any
---@param ... any the places of the samples along each axis; 1, 2, ... by default
---@return table ufunc
return function(samples, ...)
  samples = values.tensor(kernel.operand(samples, "the samples"))
  local dtype, rank, axes, locators = kernel.dtype { samples }, samples.ndim, {}, {}
  if rank < 1 or rank > 3 or math.min(unpack(samples.shape)) < 4 then
    errors.raise(
      "the samples need 1 to 3 axes of at least 4, but have the shape %s",
      arguments.show_shape(samples.shape)
    )
  end
  if select("#", ...) ~= 0 and select("#", ...) ~= rank then
    errors.raise("got %d axes for samples that have %d", select("#", ...), rank)
  end
  samples = library.astype(library.to(samples, "cpu"), "float64")
  if not values.item(library.all(library.isfinite(samples))) then
    errors.raise("the samples must be finite")
  end
  local coefficients = samples
  for i, count in ipairs(samples.shape) do
    axes[i], locators[i] = read_axis((select(i, ...)), count, i)
    coefficients = library.moveaxis(coefficients_along_first(coefficients), 1, -1)
  end
  local model = declare(function_of(rank, unpack(locators)), { amplitude = 1 }, measuring(samples, axes))
  return model:with { coefficients = values.computed(library.copy(library.astype(coefficients, dtype))) }
end
