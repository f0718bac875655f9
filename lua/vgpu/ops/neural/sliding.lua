-- What convolution and pooling share: the arguments of a sliding window, and the engine's convolution in any dtype.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local library = require("vgpu.names.registry").library
local routine = require "vgpu.compose.routine"

local sliding = {}

local LARGEST_SETTING = 2 ^ 31

---How a window moves along one axis. Output i, from 0, starts at input i * stride - padding.
---@class vgpu.Slide
---@field stride integer
---@field dilation integer
---@field padding integer
---@field outputs integer

---@type vgpu.Slide
sliding.STILL = { stride = 1, dilation = 1, padding = 0, outputs = 1 }

---@param value any one whole number, or one for each axis
---@param rank integer
---@param what string
---@param least integer which is also the default
---@return integer[]
function sliding.per_axis(value, rank, what, least)
  local given, list = rawequal(value, nil) and { least } or arguments.integers(value, what), {}
  if #given ~= 1 and #given ~= rank then
    local other = rank > 1 and " or " .. (rank == 2 and "two" or rank) or ""
    errors.raise("%s must be one number%s, but has %d", what, other, #given)
  end
  for d = 1, rank do
    list[d] = given[d] or given[1]
    if list[d] < least or list[d] > LARGEST_SETTING then
      errors.raise("%s must be from %d to 2^31, not %d", what, least, list[d])
    end
  end
  return list
end

---@param x vgpu.Tensor
---@param rank integer
function sliding.check_input(x, rank)
  if x.ndim == rank + 1 or x.ndim == rank + 2 then return end
  local axes = rank == 1 and "channels, length" or "channels, height, width"
  errors.raise("the input must be {batch, %s} or {%s}, not %s", axes, axes, arguments.show_shape(x.shape))
end

---How far a window can move.
---@param length integer with the padding
---@param taps integer
---@param dilation integer
---@return integer
function sliding.room(length, taps, dilation)
  local reach = (taps - 1) * dilation + 1
  if reach > length then errors.raise("the window covers %d items, but the padded input has only %d", reach, length) end
  return length - reach
end

---@param z vgpu.Tensor
---@return vgpu.Tensor real
---@return vgpu.Tensor? imaginary
local function parts(z)
  return library.real(z), dtypes.is_complex(z.dtype) and library.imag(z) or nil
end

---@param x vgpu.Tensor {..., images, channels, height, width}
---@param w vgpu.Tensor {..., filters, channels, height, width}
---@param down vgpu.Slide
---@param across vgpu.Slide
---@return vgpu.Tensor y {..., images, filters, height, width}
function sliding.correlate(x, w, down, across)
  local dtype, settings = dtypes.result("common", x.dtype, w.dtype), {}
  local working = dtypes.get(dtype).size < 4 and "int32" or dtype
  if dtypes.is_inexact(dtype) then working = dtypes.real_of(dtypes.result("working", dtype)) end
  for d, slide in ipairs { down, across } do
    for k, setting in ipairs { slide.stride, slide.dilation, slide.padding, slide.outputs } do
      settings[4 * (d - 1) + k] = setting
    end
  end
  local function product(a, b)
    return a and b and routine("convolve", { library.astype(a, working), library.astype(b, working) }, settings)
  end
  if not dtypes.is_complex(dtype) then return library.astype(product(x, w), dtype) end
  local a, b = parts(x)
  local c, d = parts(w)
  local real = library.subtract(product(a, c), product(b, d) or 0)
  return library.complex(real, library.add(product(a, d) or 0, product(b, c) or 0))
end

return sliding
