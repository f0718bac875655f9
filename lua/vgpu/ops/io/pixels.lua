-- Turns tensors into the bytes of image files.

local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library = registry.library

local pixels = {}

---@param x vgpu.Tensor
---@return vgpu.Tensor samples uint8 or uint16
local function to_samples(x)
  local dtype = values.dtype(x)
  if dtype.name == "uint8" or dtype.name == "uint16" then return x end
  if dtype.kind == "complex" then errors.raise("an image cannot be %s", dtype.name) end
  if x.size == 0 then return library.astype(x, "uint8") end
  local top = (dtype.kind == "float" or dtype.kind == "bool") and 1 or 255
  x = library.astype(library.to(x, "cpu"), "float64")
  local low, high = values.item(library.min(x)), values.item(library.max(x))
  if not (low >= 0 and high <= top) then
    local message = "the values of a %s image must be from 0 to %d, but are from %g to %g: clip or scale them"
    errors.raise(message, dtype.name, top, low, high)
  end
  return library.astype(library.add(library.multiply(x, 255 / top), 0.5), "uint8")
end

---@param x vgpu.Operand {height, width} or {height, width, channels}
---@param quality? integer of a JPEG; a PNG has none, or 0
---@return string
function pixels.encode(x, quality)
  return library.tobytes(engine.make(engine.C.vg_encode_image, to_samples(values.tensor(x)), quality or 0))
end

return pixels
