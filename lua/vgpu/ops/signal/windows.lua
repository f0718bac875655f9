-- The windows of signal processing.

local arguments = require "vgpu.core.arguments"
local bessel = require "vgpu.ops.maths.bessel"
local dtypes = require "vgpu.core.dtypes"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"

local library = registry.library
local add, subtract, multiply, divide = library.add, library.subtract, library.multiply, library.divide
local define = registry.definer("creation")

---@param m any
---@param dtype? string
---@param device? string
---@param shape_of fun(t: vgpu.Tensor): vgpu.Tensor the window, at places from -1 to 1
---@return vgpu.Tensor
local function window(m, dtype, device, shape_of)
  m, dtype = math.max(arguments.integer(m, "the length"), 0), dtype or dtypes.default_float()
  if m <= 1 then return library.ones(m, dtype, device) end
  local working = operands.working_float(dtype, device)
  return library.astype(shape_of(divide(library.arange(1 - m, m, 2, working, device), m - 1)), dtype)
end

for name, about in pairs {
  hanning = { "Hann", { 0.5, 0.5 } },
  hamming = { "Hamming", { 0.54, 0.46 } },
  blackman = { "Blackman", { 0.42, 0.5, 0.08 } },
} do
  local title, weights = unpack(about)
  define(name .. "(m, dtype?, device?)", ("The %s window of m points."):format(title), function(m, dtype, device)
    return window(m, dtype, device, function(t)
      local total = weights[1]
      for k = 2, #weights do
        total = add(total, multiply(library.cos(multiply(t, (k - 1) * math.pi)), weights[k]))
      end
      return total
    end)
  end)
end

define("bartlett(m, dtype?, device?)", "The triangular window of m points.", function(m, dtype, device)
  return window(m, dtype, device, function(t)
    return subtract(1, library.absolute(t))
  end)
end)

define("kaiser(m, beta, dtype?, device?)", "The Kaiser window of m points, which beta narrows.", function(m, beta, ...)
  local dtype, device = ...
  return window(m, dtype, device, function(t)
    beta = library.astype(beta, t.dtype)
    local rest, exponent = bessel.parts(multiply(beta, library.sqrt(multiply(subtract(1, t), add(1, t)))), 0)
    local peak, peak_exponent = bessel.parts(beta, 0)
    return multiply(divide(rest, peak), library.exp(subtract(exponent, peak_exponent)))
  end)
end)
