-- Figures of images: a matrix through a colour map, or pixels of their own colours.

local Scale = require "vgpu.plot.scale"
local arguments = require "vgpu.core.arguments"
local colours = require "vgpu.plot.colours"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local library = require("vgpu.names.registry").library
local series = require "vgpu.plot.series"
local values = require "vgpu.core.values"

local add, multiply, divide, where = library.add, library.multiply, library.divide, library.where

-- For each of `count` items, the position that lies under its middle in a row of `other` items.
local function matching(count, other)
  local middles = multiply(library.arange(0.5, count, 1, "float64", "cpu"), other / count)
  return library.astype(add(library.floor(middles), 1), "int64")
end

-- Enlarging repeats items. Shrinking adds them up, so that none is missed; the last channel counts them.
local function resize(x, axis, size)
  local shape = x.shape
  if size >= shape[axis] then return index.read(x, index.along(axis, matching(size, shape[axis]))) end
  local targets = matching(shape[axis], size)
  shape[axis] = size
  return library.at(library.zeros(shape, "float32", "cpu"), index.along(axis, targets)):add(x)
end

-- The mean of the levels {h, w, c} under each pixel of the area, leaving out NaN; and whether there were any.
local function resample(levels, area, medium)
  local rows, columns = (area.bottom - area.top) / medium.pixel, (area.right - area.left) / medium.pixel
  local function to_area(x)
    x = library.astype(x, "float32")
    return rows < #x and resize(resize(x, 1, rows), 2, columns) or resize(resize(x, 2, columns), 1, rows)
  end
  local is_missing = library.any(library.isnan(levels), 3, true)
  local counts = to_area(library.logical_not(is_missing))
  return divide(to_area(where(is_missing, 0, levels)), library.maximum(counts, 1)), library.greater(counts, 0)
end

local function add_image(scene, area, pixels, is_present)
  scene[#scene + 1] = { kind = "image", area = area, pixels = library.astype(where(is_present, pixels, 0), "uint8") }
end

-- Without colour, a terminal shows the levels themselves, since not every map grows brighter.
local function mapped_drawer(levels, map)
  return function(scene, area)
    local shades = library.array(colours.map(scene.medium.depth > 0 and map or "gray"), "uint8", "cpu")
    local means, is_present = resample(levels, area, scene.medium)
    local positions = add(library.clip(library.floor(multiply(library.squeeze(means, 3), 256)), 0, 255), 1)
    add_image(scene, area, index.read(shades, positions), is_present)
  end
end

local image = {}

---Reads the keywords of a colour map, and gives the figure its colour bar.
---@param figure vgpu.plot.Figure
---@param data vgpu.Tensor[] the values that the map is to cover
---@param options table the user's keywords
---@return vgpu.plot.Scale
---@return string map
function image.colour_scale(figure, data, options)
  local scale, map = Scale.new(options.norm, "norm"), arguments.choice(options.cmap, "cmap", colours.MAPS)
  scale:cover(scale:extent(data), { margin = 0, limits = { options.vmin, options.vmax }, what = "vmin and vmax" })
  if arguments.flag(options.colorbar, "colorbar", true) then
    local ramp = library.reshape(library.linspace(1, 0, 256, true, false, "float64", "cpu"), { 256, 1, 1 })
    figure.colour_bar = { scale = scale, draw = mapped_drawer(ramp, map) }
  end
  return scale, map
end

local function map_matrix(figure, x, options)
  local scale, map = image.colour_scale(figure, { x }, options)
  figure.draw = mapped_drawer(library.clip(scale:fractions(x), 0, 1), map)
end

-- Which channel gives red, green, blue and alpha, once a channel of ones stands after the image's own.
local CHANNELS = { [2] = { 1, 1, 1, 2 }, [3] = { 1, 2, 3, 4 }, [4] = { 1, 2, 3, 4 } }

local function show_colours(figure, x, dtype, options)
  for _, name in ipairs { "cmap", "vmin", "vmax", "norm", "colorbar" } do
    if options[name] then errors.raise("%s is only for a matrix, but this image has its own colours", name) end
  end
  local top = Scale.new(nil, ""):extent({ x })[2]
  local white = dtype == "uint16" and 65535 or (dtype:find("int") or top > 2) and 255 or 1
  local levels = library.clip(divide(x, white), 0, 1)
  function figure.draw(scene, area)
    local means, is_present = resample(levels, area, scene.medium)
    local opaque = library.pad(means, { { 0, 0 }, { 0, 0 }, { 0, 1 } }, "constant", 1)
    local pixels = library.take(opaque, CHANNELS[x.shape[3]], 3)
    add_image(scene, area, library.rint(multiply(pixels, 255)), is_present)
  end
end

local function positions_scale(count, reversed)
  local scale = Scale.new(nil, "")
  scale.from, scale.to, scale.whole = 0.5, math.max(count, 1) + 0.5, true
  if reversed then
    scale.from, scale.to = scale.to, scale.from
  end
  return scale
end

-- The axes that `extent` gives in place of positions.
local function extent_scales(extent)
  if type(extent) ~= "table" or arguments.length(extent) ~= 4 then
    errors.expected("{left, right, bottom, top} for the extent", extent)
  end
  local function side(i)
    return Scale.new(nil, "")
      :cover({ 0, 1 }, { margin = 0, limits = { extent[i], extent[i + 1] }, what = "the extent" })
  end
  return side(1), side(3)
end

---@param data any
---@param options table the user's keywords
---@return vgpu.plot.Figure
function image.figure(data, options)
  local x = series.numbers(data, "the image")
  local shape = x.shape
  if #shape < 2 or #shape > 3 or (#shape == 3 and (shape[3] < 1 or shape[3] > 4)) then
    errors.raise(
      "an image has the shape {h, w}, or {h, w, c} with 1 to 4 channels, not %s",
      arguments.show_shape(shape)
    )
  end
  local from_top = arguments.choice(options.origin, "origin", { "upper", "lower" }) == "upper"
  local figure = { x = positions_scale(shape[2]), y = positions_scale(shape[1], from_top), pens = {}, grid = "" }
  if options.extent then
    figure.x, figure.y = extent_scales(options.extent)
  end
  if x.size == 0 then x = library.full({ 1, 1, shape[3] or 1 }, 0 / 0, "float64", "cpu") end
  if x.ndim == 2 then x = library.expand_dims(x, 3) end
  if not from_top then x = library.flip(x, 1) end
  if arguments.choice(options.aspect, "aspect", { "equal", "auto" }) == "equal" then figure.aspect = x.shape[2] / #x end
  if x.shape[3] == 1 then
    map_matrix(figure, x, options)
  else
    show_colours(figure, x, values.is_tensor(data) and data.dtype or "float64", options)
  end
  return figure
end

return image
