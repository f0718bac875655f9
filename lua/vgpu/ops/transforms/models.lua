-- vg.models. The modules that make them load on first use.

local host = require "vgpu.core.host"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"

local define = registry.definer("models")

local function maker(module, name)
  return function(...)
    return (host.modules["vgpu.kernel.models." .. module][name](...))
  end
end

-- Users get the usual form of the model. A ufunc is never called without its variables, so a call with only options,
-- or with nothing, can make another form.
local function as_ufunc(make)
  local usual = make()
  local meta = getmetatable(usual)
  local function call(self, ...)
    local first = ...
    local is_options = select("#", ...) == 0 or type(first) == "string" or signature.is_keywords(first)
    local result = is_options and make(...) or meta.__call(self, ...)
    return result
  end
  return setmetatable(usual, { __index = meta.__index, __tostring = meta.__tostring, __call = call })
end

local function define_peak(text, summary)
  local name = text:match("^[%w_]+")
  define("models." .. text, summary, maker("peaks", name))
  registry.find_builtin("models." .. name).dress = as_ufunc
end

define_peak("gaussian(integrated?, pixel?)", "A ufunc of x: a Gaussian peak, with amplitude, x0, sigma and offset.")
define_peak(
  "gaussian2d(shape?, integrated?, pixel?)",
  "A ufunc of x and y: a Gaussian spot, with amplitude, x0, y0, sigma and offset."
)
define_peak(
  "gaussian3d()",
  "A ufunc of x, y and z: a Gaussian blob, with amplitude, x0, y0, z0, sigma_x, sigma_y, sigma_z and offset."
)
define_peak(
  "gaussian_beam()",
  "A ufunc of x, y and z: a focused beam's intensity, with amplitude, x0, y0, z0, waist, rayleigh and offset."
)
define_peak(
  "airy()",
  "A ufunc of x: a line through an Airy pattern, with amplitude, x0, its first dark ring's radius, and offset."
)
define_peak(
  "airy2d()",
  "A ufunc of x and y: an Airy pattern, with amplitude, x0, y0, the radius of the first dark ring, and offset."
)
define_peak(
  "disc()",
  "A ufunc of x and y: a disc, with amplitude, x0, y0, radius, offset, and the fixed width of its edge."
)
define_peak(
  "rectangle()",
  "A ufunc of x and y: a rectangle, with amplitude, x0, y0, width, height, offset, and the fixed width of its edge."
)
define_peak(
  "diamond()",
  "A ufunc of x and y: a rhombus, with amplitude, x0, y0, width, height, offset, and the fixed width of its edge."
)

define(
  "models.exponential(n?)",
  "Makes a ufunc of x: amplitude * exp(-rate * x) + offset, or n terms with amplitude1, rate1 and so on.",
  maker("series", "exponential")
)
define(
  "models.polynomial(degree)",
  "Makes a ufunc of x: c0 + c1 * x + c2 * x^2 and so on.",
  maker("series", "polynomial")
)
define(
  "models.spline(samples, ...)",
  "Makes a ufunc of the cubic spline through samples on 1 to 3 even axes, with amplitude, shifts and offset.",
  function(...)
    return (host.modules["vgpu.kernel.models.spline"](...))
  end
)
