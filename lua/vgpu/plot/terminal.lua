-- Paints a scene as lines of text: braille for lines, blocks for bars and images, and colour where there is any.

local library = require("vgpu.names.registry").library
local segments = require "vgpu.plot.segments"
local text = require "vgpu.plot.text"
local values = require "vgpu.core.values"

local floor = math.floor

local DOT_BITS = { [0] = 1, 8, 2, 16, 4, 32, 64, 128 } -- row by row
local DASH, MOST_LETTERED = 3, 300 -- more markers than this are dots, which are finer than letters
local RISING = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
local WIDENING = { "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" }
local MARKERS = { o = "o", x = "x", ["+"] = "+", s = "□", ["^"] = "△" }
-- Without colour, these tell the series apart.
local SYMBOLS, FILLS = { "*", "#", "@", "%", "&", "=", "~", "$" }, { "░", "▓", "▒", "#", "=", "+", "%" }
local SHADES = " .:-=+*#%@"

---@class vgpu.plot.Cell
---@field text? string
---@field dots? integer
---@field colour? vgpu.plot.Colour
---@field background? vgpu.plot.Colour

---@class vgpu.plot.Page
---@field scene vgpu.plot.Scene
---@field columns integer
---@field cells table<integer, vgpu.plot.Cell> row-major, from 0
---@field owners table<string, vgpu.plot.Pen> the first pen to use each style
---@field stand_ins table<vgpu.plot.Pen, string>
---@field stood_in integer how many of those there are
---@field is_crowd table<vgpu.plot.Pen, boolean>

local function put(page, column, row, cell)
  if column >= 0 and column < page.columns then page.cells[row * page.columns + column] = cell end
end

-- Which stand-in a pen needs, since an earlier pen had the same style and there is no colour; nil if none.
local function stand_in(page, style, pen, choices)
  page.owners[style] = page.owners[style] or pen
  if page.owners[style] == pen or page.scene.medium.depth > 0 then return nil end
  if not page.stand_ins[pen] then
    page.stand_ins[pen], page.stood_in = choices[page.stood_in % #choices + 1], page.stood_in + 1
  end
  return page.stand_ins[pen]
end

-- Sets the dots at the points, or a letter in each cell that has one. Dots never hide a letter.
local function plot_points(page, x, y, pen, letter)
  local scene = page.scene
  local grid = segments.occupied(x, y, { left = 0, top = 0, right = scene.width, bottom = scene.height })
  for _, position in ipairs(values.tolist(library.flatnonzero(grid))) do
    local across, down = (position - 1) % scene.width, floor((position - 1) / scene.width)
    local column, row = floor(across / 2), floor(down / 4)
    local cell = page.cells[row * page.columns + column] or {}
    if letter or not cell.text then
      local dots = bit.bor(cell.dots or 0, DOT_BITS[down % 4 * 2 + across % 2])
      put(page, column, row, { text = letter, dots = dots, colour = pen.colour })
    end
  end
end

local paint = {}

function paint.strokes(page, shape)
  local pen = shape.pen
  local s = segments.split(shape.segments, 1, pen.line == "--" and DASH or nil)
  local x, y = library.concatenate { s[1], s[3] }, library.concatenate { s[2], s[4] }
  plot_points(page, x, y, pen, pen.line and stand_in(page, pen.line, pen, SYMBOLS))
end

function paint.points(page, shape)
  local pen = shape.pen
  if pen.level and page.scene.medium.depth == 0 then -- as in the colour bar, but a point is never blank
    local shade = math.max(1 + floor(pen.level * #SHADES), 2)
    return plot_points(page, shape.x, shape.y, pen, SHADES:sub(shade, shade))
  end
  -- The legend's key follows the data.
  page.is_crowd[pen] = page.is_crowd[pen] or (shape.crowd or shape.x.size) > MOST_LETTERED
  local letter = not page.is_crowd[pen] and MARKERS[pen.marker] or nil
  plot_points(page, shape.x, shape.y, pen, stand_in(page, letter or ".", pen, SYMBOLS) or letter)
end

-- The cells whose middles lie in a range, or else the one that holds it.
local function covered(low, high, side)
  local first, last = math.ceil(low / side - 0.5), math.ceil(high / side - 0.5) - 1
  if first <= last then return first, last end
  return floor((low + high) / 2 / side), floor((low + high) / 2 / side)
end

-- A bar that grows up or to the right ends in a partial block.
function paint.boxes(page, shape)
  local fill = stand_in(page, "fill", shape.pen, FILLS)
  for _, box in ipairs(shape.boxes) do
    local left, right = covered(box[1], box[3], 2)
    local top, bottom = covered(box[2], box[4], 4)
    local grows = not fill and box.grows
    top, right = grows == "up" and floor(box[2] / 4) or top, grows == "right" and math.ceil(box[3] / 2) - 1 or right
    for row = top, bottom do
      for column = left, right do
        local part = grows == "up" and row + 1 - box[2] / 4 or grows == "right" and box[3] / 2 - column or 1
        local eighths, old = math.max(math.min(floor(part * 8 + 0.5), 8), 1), page.cells[row * page.columns + column]
        if not old or eighths >= (old.eighths or 0) then
          local block = fill or (grows == "up" and RISING or WIDENING)[eighths]
          put(page, column, row, { text = block, colour = shape.pen.colour, eighths = eighths })
        end
      end
    end
  end
end

local function brightness(pixel)
  return (0.3 * pixel[1] + 0.59 * pixel[2] + 0.11 * pixel[3]) / 255 * pixel[4] / 255
end

-- A cell shows two pixels, one above the other.
local function image_cell(upper, lower, depth)
  local has_upper, has_lower = upper[4] >= 128, lower[4] >= 128
  if not has_upper and not has_lower then return nil end
  if depth == 0 then
    local shade = 1 + math.min(floor((brightness(upper) + brightness(lower)) / 2 * #SHADES), #SHADES - 1)
    return { text = SHADES:sub(shade, shade) }
  end
  if not has_upper then return { text = "▄", colour = lower } end
  return { text = "▀", colour = upper, background = has_lower and lower or nil }
end

function paint.image(page, shape)
  local pixels = values.tolist(shape.pixels)
  for row = 0, #pixels / 2 - 1 do
    for column, upper in ipairs(pixels[2 * row + 1]) do
      local cell = image_cell(upper, pixels[2 * row + 2][column], page.scene.medium.depth)
      put(page, shape.area.left / 2 + column - 1, shape.area.top / 4 + row, cell)
    end
  end
end

function paint.frame(page, shape)
  local area = shape.area
  local left, bottom = area.left / 2 - 1, area.bottom / 4
  for row = area.top / 4, bottom do
    put(page, left, row, { text = row < bottom and "│" or "└" })
  end
  for column = left + 1, area.right / 2 - 1 do
    put(page, column, bottom, { text = "─" })
  end
  for _, tick in ipairs(shape.xs) do
    put(page, floor(tick.at / 2), bottom, { text = "┬" })
  end
  for _, tick in ipairs(shape.ys) do
    put(page, left, floor(tick.at / 4), { text = "┤" })
  end
end

-- The whole text goes in its first cell, so that wide and combining characters need no care.
function paint.text(page, shape)
  local column, row = floor((shape.x - shape.width * shape.anchor) / 2 + 0.5), floor(shape.y / 4)
  local count = text.columns(shape.text)
  for i = 0, count - 1 do
    local old = page.cells[row * page.columns + column + i]
    if old and old.is_label then return end
  end
  for i = 0, count - 1 do
    put(page, column + i, row, { text = i == 0 and shape.text or "", is_label = true })
  end
end

-- The nearest of the 256 colours: a grey, or one of the cube's.
local function colour_number(r, g, b)
  if math.max(r, g, b) - math.min(r, g, b) < 8 and g > 3 and g < 243 then return 232 + floor((g - 3) / 10) end
  local function level(value)
    return value < 48 and 0 or value < 115 and 1 or floor((value - 35) / 40)
  end
  return 16 + 36 * level(r) + 6 * level(g) + level(b)
end

local function colour_code(layer, colour, depth)
  if not colour or depth == 0 then return "" end
  if depth == 24 then return (";%d;2;%d;%d;%d"):format(layer, colour[1], colour[2], colour[3]) end
  return (";%d;5;%d"):format(layer, colour_number(colour[1], colour[2], colour[3]))
end

local function braille(dots)
  return string.char(0xe2, 0xa0 + floor(dots / 64), 0x80 + dots % 64)
end

local function show_row(page, row)
  local parts, current, depth = {}, "", page.scene.medium.depth
  for column = 0, page.columns do -- one beyond the last, to end the colour
    local cell = column < page.columns and page.cells[row * page.columns + column] or { text = " " }
    local codes = colour_code(38, cell.colour, depth) .. colour_code(48, cell.background, depth)
    parts[#parts + 1] = (codes ~= current and "\27[0" .. codes .. "m" or "") .. (cell.text or braille(cell.dots))
    current = codes
  end
  return (table.concat(parts):gsub(" +$", ""))
end

---@param scene vgpu.plot.Scene
---@return string
return function(scene)
  local page = { scene = scene, columns = scene.width / 2, cells = {}, owners = {}, stand_ins = {}, stood_in = 0 }
  page.is_crowd = {}
  for _, shape in ipairs(scene) do
    paint[shape.kind](page, shape)
  end
  local lines = {}
  for row = 0, scene.height / 4 - 1 do
    lines[row + 1] = show_row(page, row)
  end
  while lines[#lines] == "" do
    lines[#lines] = nil
  end
  return table.concat(lines, "\n") .. "\n"
end
