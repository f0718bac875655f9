-- Lays a figure out as a scene: plain shapes at their places, which the terminal, SVG and PNG renderers only paint.
--
-- Places are in the medium's units, from the top left: pixels, or the dots of braille, 2 by 4 to a character.

local colours = require "vgpu.plot.colours"
local segments = require "vgpu.plot.segments"
local text = require "vgpu.plot.text"

local layout = {}

---@class vgpu.plot.Medium
---@field width number
---@field height number
---@field has_fixed_height boolean whether the height was asked for, and so cannot follow the number of bars
---@field cell number[] the width and height that boxes and text snap to
---@field pixel number the side of an image's pixel
---@field line number the height of a line of text
---@field gap number
---@field measure fun(line: string): number
---@field is_terminal? boolean
---@field depth integer bits of colour

---@class vgpu.plot.Pen how a series is drawn
---@field colour vgpu.plot.Colour
---@field label? string
---@field line? string "-" or "--"
---@field marker? string
---@field fills? boolean
---@field level? number from 0 to 1, if the colour stands for a value

---@class vgpu.plot.Figure
---@field title? string
---@field xlabel? string
---@field ylabel? string
---@field x vgpu.plot.Scale
---@field y vgpu.plot.Scale
---@field pens vgpu.plot.Pen[]
---@field draw fun(scene: vgpu.plot.Scene, area: vgpu.plot.Area) adds the data
---@field grid string the axes whose ticks have grid lines: "xy", "x", "y" or ""
---@field rows? number the height that the data needs, in lines
---@field overhang? string[] text that may stand to the right of the data
---@field aspect? number the data's width over its height
---@field colour_bar? {scale: vgpu.plot.Scale, draw: fun(scene: vgpu.plot.Scene, area: vgpu.plot.Area)}

---@class vgpu.plot.Scene
---@field medium vgpu.plot.Medium
---@field width number
---@field height number
---@field [integer] table the shapes, from back to front; `kind` is text, boxes, strokes, points, image or frame

layout.TITLE_SIZE, layout.LINE_WIDTH, layout.MARKER_SIZE, layout.DASH = 1.2, 1.8, 7, 7
local MOST_LEGEND_ROWS, TICK_LENGTH = 4, 4

local function snap(value, step)
  return math.floor(value / step + 0.5) * step
end

local function widest(medium, lines)
  local width = 0
  for _, line in ipairs(lines) do
    width = math.max(width, medium.measure(line.label or line))
  end
  return width
end

---Adds text, shortened and moved as it needs to stay on the page.
---@param scene vgpu.plot.Scene
---@param shape table text, x, y at its middle, and anchor, how far along it x lies; perhaps room, size and turned
function layout.write(scene, shape)
  if not shape.text then return end
  local medium, size = scene.medium, shape.size or 1
  local page, along = shape.turned and scene.height or scene.width, shape.turned and "y" or "x"
  shape.kind, shape.size = "text", size
  shape.text = text.shorten(shape.text, math.min(shape.room or page, page) / size, medium.measure)
  shape.width = medium.measure(shape.text) * size
  shape[along] = math.max(math.min(shape[along], page - shape.width * (1 - shape.anchor)), shape.width * shape.anchor)
  scene[#scene + 1] = shape
end

---Where a fraction of the x axis lies. The ends are the middles of the outermost units.
---@param area vgpu.plot.Area
---@return number start
---@return number length
function layout.across(area)
  return area.left + 0.5, area.right - area.left - 1
end

---The same for the y axis, whose length is negative.
---@param area vgpu.plot.Area
---@return number start
---@return number length
function layout.upwards(area)
  return area.bottom - 0.5, area.top - area.bottom + 1
end

local function placed(ticks, start, length)
  for _, tick in ipairs(ticks) do
    tick.at = math.floor(start + tick.fraction * length) + 0.5
  end
  return ticks
end

local function y_ticks(scale, medium, area)
  local lines = (area.bottom - area.top) / medium.line
  local most = scale.names and lines or math.min(lines / (medium.is_terminal and 2 or 2.5), 10)
  return placed(scale:ticks(math.floor(most)), layout.upwards(area))
end

-- As many ticks as have room for their labels. Names are shortened before any are left out.
local function x_ticks(scale, medium, area)
  local width, space = area.right - area.left, medium.measure(scale.names and " " or "000")
  local ticks, room = {}, width
  for most = scale.names and math.floor(width / medium.measure("00000")) or 11, 2, -1 do
    ticks, room = placed(scale:ticks(most), layout.across(area)), width
    for i = 2, #ticks do
      room = math.min(room, math.abs(ticks[i].at - ticks[i - 1].at))
    end
    if scale.names or widest(medium, ticks) + space <= room then break end
  end
  if scale.names then return ticks, room - space end
  return widest(medium, ticks) < room and ticks or { ticks[math.ceil(#ticks / 2)] }, nil
end

-- The legend's entries, in rows that fit the page. It stands above the data, so it never hides any.
local function legend_rows(pens, medium)
  local rows, key, room = {}, medium.measure("0000"), medium.width - 2 * medium.gap
  local most_rows = math.min(MOST_LEGEND_ROWS, math.max(math.floor(medium.height / medium.line / 6), 1))
  for _, pen in ipairs(pens) do
    if pen.label then
      local label, row = text.shorten(pen.label, room - 2 * key, medium.measure), rows[#rows]
      local width = key + medium.measure(label .. "  ") + medium.gap
      if not row or row.width + width + medium.measure("…") > room then
        if #rows == most_rows then
          row[#row + 1] = { label = "…", at = row.width - key }
          break
        end
        row = { width = 0 }
        rows[#rows + 1] = row
      end
      row[#row + 1], row.width = { pen = pen, label = label, at = row.width }, row.width + width
    end
  end
  return rows, key
end

local function draw_key(scene, pen, left, right, y)
  local tensor, half = segments.tensor, scene.medium.is_terminal and 2 or 5
  if pen.fills then
    scene[#scene + 1] = { kind = "boxes", pen = pen, boxes = { { left, y - half, right, y + half } } }
  end
  if pen.line then
    local ends = { tensor { left + 0.5 }, tensor { y - 0.5 }, tensor { right - 0.5 }, tensor { y - 0.5 } }
    scene[#scene + 1] = { kind = "strokes", pen = pen, segments = ends }
  end
  if pen.marker then
    local x = tensor { (left + right) / 2 }
    scene[#scene + 1] = { kind = "points", pen = pen, x = x, y = tensor { y - 0.5 }, size = layout.MARKER_SIZE }
  end
end

local function draw_legend(scene, rows, key, middle, top)
  local medium = scene.medium
  for i, row in ipairs(rows) do
    local left = math.max(math.min(middle - row.width / 2, scene.width - row.width - medium.measure("…")), 0)
    local y = top + (i - 0.5) * medium.line
    left = snap(left, medium.cell[1])
    for _, entry in ipairs(row) do
      if entry.pen then draw_key(scene, entry.pen, left + entry.at, left + entry.at + key * 0.75, y) end
      layout.write(scene, { text = entry.label, x = left + entry.at + key, y = y, anchor = 0 })
    end
  end
end

local function add_rules(scene, colour, boxes)
  scene[#scene + 1] = { kind = "boxes", pen = { colour = colour }, boxes = boxes }
end

local function draw_grid(scene, area, xs, ys, axes)
  local boxes = {}
  for _, tick in ipairs(axes:find("x") and xs or {}) do
    boxes[#boxes + 1] = { tick.at - 0.5, area.top, tick.at + 0.5, area.bottom }
  end
  for _, tick in ipairs(axes:find("y") and ys or {}) do
    boxes[#boxes + 1] = { area.left, tick.at - 0.5, area.right, tick.at + 0.5 }
  end
  add_rules(scene, colours.GRID, boxes)
end

-- A terminal has characters of its own for this.
local function draw_frame(scene, area, xs, ys)
  if scene.medium.is_terminal then
    scene[#scene + 1] = { kind = "frame", area = area, xs = xs, ys = ys }
    return
  end
  local left, bottom = area.left, area.bottom
  local boxes = { { left - 1, area.top, left, bottom }, { left - 1, bottom, area.right, bottom + 1 } }
  for _, tick in ipairs(xs) do
    boxes[#boxes + 1] = { tick.at - 0.5, bottom, tick.at + 0.5, bottom + 1 + TICK_LENGTH }
  end
  for _, tick in ipairs(ys) do
    boxes[#boxes + 1] = { left - 1 - TICK_LENGTH, tick.at - 0.5, left, tick.at + 0.5 }
  end
  add_rules(scene, colours.RULE, boxes)
end

local function draw_colour_bar(scene, bar, area)
  local medium = scene.medium
  local left = area.right + medium.line
  local strip = { left = left, right = left + medium.line, top = area.top, bottom = area.bottom }
  bar.draw(scene, strip)
  for _, tick in ipairs(y_ticks(bar.scale, medium, strip)) do
    layout.write(scene, { text = tick.label, x = strip.right + medium.measure(" "), y = tick.at, anchor = 0 })
  end
end

-- The heights of what stands above and below the data.
local function vertical_margins(figure, medium, legend)
  local line, gap = medium.line, medium.gap
  local above = 2 * gap + (figure.title and line + gap or 0) + (#legend > 0 and #legend * line + gap or 0)
  local below = (medium.is_terminal and line or gap) + line + (figure.xlabel and line + gap / 2 or 0) + gap
  return above + (medium.is_terminal and figure.ylabel and line or 0), below
end

-- The same to each side, and the room for the labels of the y axis.
local function horizontal_margins(figure, medium, area)
  local room = math.min(widest(medium, y_ticks(figure.y, medium, area)), snap(medium.width * 0.4, medium.cell[1]))
  local beside = medium.is_terminal and 4 or 2 * medium.gap + (figure.ylabel and medium.line + medium.gap or 0)
  local right = 3 * medium.gap + widest(medium, figure.overhang or {})
  if figure.colour_bar then
    local labels = widest(medium, y_ticks(figure.colour_bar.scale, medium, area))
    right = right + 2 * medium.line + medium.measure(" ") + labels
  end
  return room + beside, math.min(right, snap(medium.width * 0.4, medium.cell[1])), room
end

-- Shrinks the area to the figure's shape, but not to a sliver. A page keeps it in the middle; a terminal, at the start.
local function keep_aspect(area, aspect, medium)
  local width, height = area.right - area.left, area.bottom - area.top
  local spare_x = snap(width - math.max(math.min(width, height * aspect), width / 8), medium.cell[1])
  local spare_y = snap(height - math.max(math.min(height, width / aspect), height / 8, medium.line), medium.cell[2])
  local share = medium.is_terminal and 0 or 0.5
  area.left, area.top = area.left + math.floor(spare_x * share), area.top + math.floor(spare_y * share)
  area.right, area.bottom = area.left + width - spare_x, area.top + height - spare_y
end

---@param figure vgpu.plot.Figure
---@param medium vgpu.plot.Medium
---@return vgpu.plot.Scene
function layout.arrange(figure, medium)
  local line, gap, write = medium.line, medium.gap, layout.write
  local legend, key = legend_rows(figure.pens, medium)
  local above, below = vertical_margins(figure, medium, legend)
  local height = medium.height
  if figure.rows and not medium.has_fixed_height then
    height = above + below + figure.rows * (medium.is_terminal and line or line + gap / 2)
  end
  local scene = { medium = medium, width = medium.width, height = height }
  local area = { top = above, bottom = height - below }
  local left, right, label_room = horizontal_margins(figure, medium, area)
  area.left, area.right = left, scene.width - right
  if figure.aspect then keep_aspect(area, figure.aspect, medium) end

  local ys, xs, name_room = y_ticks(figure.y, medium, area), x_ticks(figure.x, medium, area)
  if not medium.is_terminal then draw_grid(scene, area, xs, ys, figure.grid) end
  figure.draw(scene, area)
  draw_frame(scene, area, xs, ys)
  if figure.colour_bar then draw_colour_bar(scene, figure.colour_bar, area) end

  local middle, top = (area.left + area.right) / 2, area.top - above + 2 * gap
  local labels_x, labels_y = area.left - (medium.is_terminal and 4 or gap), area.bottom + math.max(gap, medium.cell[2])
  for _, tick in ipairs(ys) do
    write(scene, { text = tick.label, x = labels_x, y = tick.at, anchor = 1, room = label_room })
  end
  for _, tick in ipairs(xs) do
    write(scene, { text = tick.label, x = tick.at, y = labels_y + line / 2, anchor = 0.5, room = name_room })
  end
  write(scene, { text = figure.xlabel, x = middle, y = labels_y + 1.5 * line + gap / 2, anchor = 0.5 })
  if medium.is_terminal then
    write(scene, { text = figure.ylabel, x = 0, y = area.top - line / 2, anchor = 0 })
  else
    local x, y = labels_x - label_room - gap - line / 2, (area.top + area.bottom) / 2
    write(scene, { text = figure.ylabel, x = x, y = y, anchor = 0.5, turned = true })
  end
  local size = medium.is_terminal and 1 or layout.TITLE_SIZE
  write(scene, { text = figure.title, x = middle, y = top + line / 2 - gap / 2, anchor = 0.5, size = size })
  draw_legend(scene, legend, key, middle, top + (figure.title and line + gap or 0))
  return scene
end

return layout
