-- PNG, JPEG and TIFF files.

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
local COMPRESSIONS = { "none", "deflate", "lzw", "zstd", "packbits" }
local COMPRESSION_NUMBERS = { none = 1, deflate = 8, lzw = 5, zstd = 50000, packbits = 32773 }

---@param x vgpu.Tensor
---@return vgpu.Tensor samples uint8 or uint16
local function to_samples(x)
  local dtype = values.dtype(x)
  if dtype.name == "uint8" or dtype.name == "uint16" then
    return x
  end
  if dtype.kind == "complex" then
    errors.raise("an image cannot be %s", dtype.name)
  end
  if x.size == 0 then
    return library.astype(x, "uint8")
  end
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

---@param pages any
---@return integer first
---@return integer last
---@return boolean keeps_axis
local function read_pages(pages)
  if rawequal(pages, nil) then
    return 1, -1, false
  end
  local ends = arguments.integers(pages, "pages")
  if #ends < 1 or #ends > 2 or ends[1] == 0 or ends[2] == 0 then
    errors.raise("pages must be one page or {first, last}, counted from 1 or back from -1")
  end
  return ends[1], ends[#ends], type(pages) == "table"
end

-- Between 8 and 16 bits a picture is scaled, as a PNG's is. Otherwise the numbers stay what they are.
local function converted(x, dtype)
  if x.dtype == "uint8" and dtype.name == "uint16" then
    return library.multiply(library.astype(x, "uint16"), 257)
  end
  if x.dtype == "uint16" and dtype.name == "uint8" then
    return library.astype(library.floor_divide(library.add(library.astype(x, "int32"), 128), 257), "uint8")
  end
  local result = library.astype(x, dtype.name)
  local may_round = dtype.kind == "complex" or (dtype.kind == "float" and values.dtype(x).kind ~= "complex")
  if not may_round and not values.item(library.all(library.equal(result, x))) then
    errors.raise("%s cannot hold the values of this %s image", dtype.name, x.dtype)
  end
  return result
end

define(
  "imread(path, dtype?, max_bytes?, pages?)",
  "The pixels of a PNG, JPEG or TIFF file, as {height, width} or {height, width, channels}, after any pages.",
  function(path, dtype, max_bytes, pages)
    path, dtype, max_bytes = paths.check(path), dtype and dtypes.get(dtype), paths.limit(max_bytes)
    local first, last, keeps_axis = read_pages(pages)
    if C.vg_is_tiff(path) then
      local x = engine.make(C.vg_load_tiff, path, first, last, keeps_axis, max_bytes)
      return dtype and dtype.name ~= x.dtype and converted(x, dtype) or x
    end
    local x = dtype and engine.make(C.vg_load_image, path, dtype.id, max_bytes)
      or engine.make(C.vg_load_usual_image, path, max_bytes)
    if math.abs(first) > 1 then
      errors.raise("there is no page %d: only a TIFF has several", first)
    end
    return keeps_axis and library.expand_dims(x, 1) or x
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
  if extension and extension ~= "png" then
    errors.raise("cannot write '.%s' images: use .png, .jpg or .tif", extension)
  end
  return quality and errors.raise("PNG is lossless, and takes no quality") or 0
end

local function write_tiff(path, x, compression, bigtiff, stack)
  local shape = x.shape
  if #shape < 2 or #shape > 4 or x.size == 0 then
    local message = "a TIFF is {height, width}, perhaps with pages before and channels after, and not empty; got %s"
    errors.raise(message, arguments.show_shape(shape))
  end
  if #shape == 2 or (#shape == 3 and not arguments.flag(stack, "stack", shape[3] > 4)) then
    table.insert(shape, 1, 1)
  end
  shape[4] = shape[4] or 1
  if x.dtype == "bool" then
    x = to_samples(x)
  end
  if x.dtype == "bfloat16" then
    x = library.astype(x, "float32")
  end
  local number = COMPRESSION_NUMBERS[arguments.choice(compression, "compression", COMPRESSIONS)]
  engine.call(C.vg_save_tiff, path, library.reshape(x, shape), number, arguments.flag(bigtiff, "bigtiff", false))
end

define(
  "imwrite(path, x, quality?, compression?, bigtiff?, stack?)",
  "Writes an image to a .png or .jpg file, where floats go from 0 to 1; or an image or a stack, as it is, to a .tif.",
  function(path, x, quality, compression, bigtiff, stack)
    local extension = paths.extension(path)
    if extension == "tif" or extension == "tiff" then
      if quality then
        errors.raise("TIFF is lossless, and takes no quality")
      end
      return write_tiff(path, values.tensor(x), compression, bigtiff, stack)
    end
    if compression or bigtiff or stack then
      errors.raise("compression, bigtiff and stack are only for .tif files")
    end
    quality = quality_for(extension, quality)
    paths.write(path, images.encode(x, quality))
  end
)

return images
