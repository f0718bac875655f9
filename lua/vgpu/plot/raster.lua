-- Paints a scene into pixels, with tensor ops. A stroke covers a pixel by its distance from the pixel's middle, which
-- smooths its edges; boxes snap to whole pixels, which keeps theirs sharp.

local colours = require "vgpu.plot.colours"
local font = require "vgpu.plot.font"
local index = require "vgpu.core.index"
local layout = require "vgpu.plot.layout"
local library = require("vgpu.names.registry").library
local marker_strokes = require "vgpu.plot.markers"
local pairs = require "vgpu.core.pairs"
local segments = require "vgpu.plot.segments"
local values = require "vgpu.core.values"

local add, subtract, multiply, reshape = library.add, library.subtract, library.multiply, library.reshape

local PIECE, TEXT_WIDTH = 2, 1.15

---@class vgpu.plot.Canvas
---@field width integer
---@field height integer
---@field planes vgpu.Tensor red, green and blue: float32 {3, height, width}
---@field letters table<number, number[][]> the strokes of the text so far, by its size

local function blend(canvas, colour, cover)
  local change = subtract(reshape(library.array(colour, "float32", "cpu"), { 3, 1, 1 }), canvas.planes)
  canvas.planes = values.computed(add(canvas.planes, multiply(change, cover)))
end

-- Each piece is measured against the pixels of a small window about it: {rows, columns, pieces}.
local function stroke(canvas, s, width, colour, dash)
  if s[1].size == 0 then return end
  s = segments.split(s, dash and 1 or PIECE, dash)
  local reach = width / 2 + 0.5
  local side = math.ceil(PIECE + 2 * reach)
  local pixels, offsets, changes = {}, {}, {}
  for axis, size in ipairs { canvas.width, canvas.height } do
    local first = library.floor(subtract(library.minimum(s[axis], s[axis + 2]), reach - 0.5))
    local steps = reshape(library.arange(0, side, 1, "float64", "cpu"), axis == 1 and { side, 1 } or { side, 1, 1 })
    local pixel = library.clip(add(first, steps), 0, size - 1)
    pixels[axis] = values.computed(library.astype(pixel, "int32"))
    offsets[axis] = values.computed(library.astype(subtract(add(pixel, 0.5), s[axis]), "float32"))
    changes[axis] = values.computed(library.astype(subtract(s[axis + 2], s[axis]), "float32"))
  end
  local function dot(a, b)
    return add(multiply(a[1], b[1]), multiply(a[2], b[2]))
  end
  local along = library.clip(library.divide(dot(offsets, changes), add(dot(changes, changes), 1e-12)), 0, 1)
  local away = { subtract(offsets[1], multiply(along, changes[1])), subtract(offsets[2], multiply(along, changes[2])) }
  local cover = library.clip(subtract(reach, library.sqrt(dot(away, away))), 0, 1)
  local blank = library.zeros({ canvas.height * canvas.width }, "float32", "cpu")
  local most = library.at(blank, add(add(multiply(pixels[2], canvas.width), pixels[1]), 1)):max(cover)
  blend(canvas, colour, reshape(most, { canvas.height, canvas.width }))
end

local paint = {}

function paint.strokes(canvas, shape)
  stroke(canvas, shape.segments, layout.LINE_WIDTH, shape.pen.colour, shape.pen.line == "--" and layout.DASH or nil)
end

function paint.points(canvas, shape)
  local strokes, width = marker_strokes(shape.pen.marker, shape.size)
  local s = library.unstack(segments.tensor(strokes), 2)
  for i = 1, 4 do
    s[i] = library.ravel(add(library.expand_dims(s[i], 2), i % 2 == 1 and shape.x or shape.y))
  end
  stroke(canvas, s, width, shape.pen.colour)
end

-- At least one pixel, so that the thinnest box shows.
local function whole_pixels(low, high)
  local first = math.max(math.floor(low + 0.5), 0) + 1
  return { first, math.max(math.floor(high + 0.5), first) }
end

function paint.boxes(canvas, shape)
  local cover = library.ref(library.zeros({ canvas.height, canvas.width }, "float32", "cpu"))
  for _, box in ipairs(shape.boxes) do
    library.set(cover, shape.opacity or 1, { whole_pixels(box[2], box[4]), whole_pixels(box[1], box[3]) })
  end
  blend(canvas, shape.pen.colour, library.freeze(cover))
end

function paint.image(canvas, shape)
  local area, planes = shape.area, library.astype(library.moveaxis(shape.pixels, 3, 1), "float32")
  local part = { {}, { area.top + 1, area.bottom }, { area.left + 1, area.right } }
  local old, cover = index.read(canvas.planes, part), library.divide(index.read(planes, 4), 255)
  local change = subtract(index.read(planes, { { 1, 3 } }), old)
  canvas.planes = library.at(canvas.planes, part):set(add(old, multiply(change, cover)))
end

-- Text starts on a whole pixel, where the font's stems are sharp. It is all stroked at the end, at once.
function paint.text(canvas, shape)
  local size, before = shape.size, math.floor(shape.width * shape.anchor)
  local x, y, strokes = math.floor(shape.x), math.floor(shape.y), canvas.letters[size] or {}
  canvas.letters[size] = strokes
  y = shape.turned and y or y + 0.5
  x = shape.turned and x + 0.5 or x
  local middle = size == 1 and 0.5 or 0.1 -- puts the baseline in the middle of a row of pixels
  font.trace(shape.text, function(x1, y1, x2, y2)
    x1, y1, x2, y2 = x1 * size - before, y1 * size - middle, x2 * size - before, y2 * size - middle
    strokes[#strokes + 1] = shape.turned and { x + y1, y - x1, x + y2, y - x2 } or { x + x1, y + y1, x + x2, y + y2 }
  end)
end

---@param scene vgpu.plot.Scene
---@return vgpu.Tensor pixels uint8 {height, width, 3}
return function(scene)
  local planes = library.full({ 3, scene.height, scene.width }, 255, "float32", "cpu")
  local canvas = { width = scene.width, height = scene.height, planes = planes, letters = {} }
  for _, shape in ipairs(scene) do
    paint[shape.kind](canvas, shape)
  end
  for size, strokes in pairs(canvas.letters) do
    if #strokes > 0 then
      stroke(canvas, library.unstack(segments.tensor(strokes), 2), TEXT_WIDTH * size ^ 2, colours.INK)
    end
  end
  return library.astype(library.rint(library.moveaxis(canvas.planes, 1, 3)), "uint8")
end
