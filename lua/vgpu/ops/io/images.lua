-- PNG and JPEG files.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local paths = require "vgpu.ops.io.paths"
local pixels = require "vgpu.ops.io.pixels"
local registry = require "vgpu.names.registry"

local C = engine.C
local define = registry.definer("images", "cpu")

local USUAL_QUALITY = 90

define(
  "imread(path, dtype?, max_bytes?)",
  "The pixels of a PNG or JPEG file, as uint8 {height, width} or {height, width, channels}.",
  function(path, dtype, max_bytes)
    return engine.make(C.vg_load_image, paths.check(path), dtypes.get(dtype or "uint8").id, paths.limit(max_bytes))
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
    paths.write(path, pixels.encode(x, quality))
  end
)
