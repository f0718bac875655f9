-- PNG and JPEG files.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local paths = require "vgpu.ops.io.paths"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define = registry.definer("images", "cpu")

local images = {}

local USUAL_QUALITY = 90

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
function images.encode(x, quality)
  return library.tobytes(engine.make(C.vg_encode_image, to_samples(values.tensor(x)), quality or 0))
end

define(
  "imread(path, dtype?, max_bytes?)",
  "The pixels of a PNG or JPEG file, as uint8 {height, width} or {height, width, channels}.",
  function(path, dtype, max_bytes)
    if not dtype then return engine.make(C.vg_load_usual_image, paths.check(path), paths.limit(max_bytes)) end
    return engine.make(C.vg_load_image, paths.check(path), dtypes.get(dtype).id, paths.limit(max_bytes))
  end
)

---@param extension string?
---@param quality any
---@return integer quality 0 for a PNG
local function quality_for(extension, quality)
  if extension == "jpg" or extension == "jpeg" then
    quality = arguments.integer(quality or USUAL_QUALITY, "quality")
    return quality >= 1 and quality <= 100 and quality or errors.raise("quality must be from 1 to 100, not %d", quality)
  end
  if extension and extension ~= "png" then errors.raise("cannot write '.%s' images: use .png or .jpg", extension) end
  return quality and errors.raise("PNG is lossless, and takes no quality") or 0
end

define(
  "imwrite(path, x, quality?)",
  "Writes {height, width} or {height, width, channels} to a .png or .jpg file. Floats go from 0 to 1.",
  function(path, x, quality)
    quality = quality_for(paths.extension(path), quality)
    paths.write(path, images.encode(x, quality))
  end
)

return images
