-- Writes a scene as an SVG document.

local colours = require "vgpu.plot.colours"
local host = require "vgpu.core.host"
local layout = require "vgpu.plot.layout"
local marker_strokes = require "vgpu.plot.markers"
local values = require "vgpu.core.values"

local FONT_SIZE = 13
local ANCHORS = { [0] = "start", [0.5] = "middle", [1] = "end" }
local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }
local BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
local MOST_COMMANDS = 20000 -- XML parsers limit the length of an attribute

local function escaped(line)
  return (line:gsub('[&<>"]', ENTITIES))
end

local function hex(colour)
  return ("#%02x%02x%02x"):format(colour[1], colour[2], colour[3])
end

local function number(value)
  return ("%g"):format(math.floor(value * 100 + 0.5) / 100)
end

local function pair(x, y)
  return number(x) .. " " .. number(y)
end

local function base64(bytes)
  local function encode(group)
    local a, b, c = group:byte(1, 3)
    local bits, letters = a * 65536 + (b or 0) * 256 + (c or 0), ""
    for i = 0, 3 do
      local digit = math.floor(bits / 64 ^ (3 - i)) % 64 + 1
      letters = letters .. (i <= #group and BASE64:sub(digit, digit) or "=")
    end
    return letters
  end
  return (bytes:gsub("..?.?", encode))
end

-- Each of the commands starts with a move, so they can be parted anywhere.
local function paths(commands, attributes)
  local parts = {}
  for first = 1, #commands, MOST_COMMANDS do
    local data = table.concat(commands, "", first, math.min(first + MOST_COMMANDS - 1, #commands))
    parts[#parts + 1] = ('<path %s d="%s"/>'):format(attributes, data)
  end
  return table.concat(parts, "\n")
end

local function pen_of(colour, width)
  return ('fill="none" stroke="%s" stroke-width="%s"'):format(hex(colour), number(width))
end

local element = {}

function element.strokes(shape)
  local s, lines, last = {}, {}, nil
  for i, coordinates in ipairs(shape.segments) do
    s[i] = values.tolist(coordinates)
  end
  for i = 1, #s[1] do
    local from, to = pair(s[1][i], s[2][i]), pair(s[3][i], s[4][i])
    if from ~= last then lines[#lines + 1] = { "M" .. from } end
    if from ~= last or to ~= last then table.insert(lines[#lines], "L" .. to) end
    last = to
  end
  for i, line in ipairs(lines) do
    lines[i] = table.concat(line)
  end
  local dashes = shape.pen.line == "--" and (' stroke-dasharray="%d"'):format(layout.DASH) or ""
  return paths(lines, pen_of(shape.pen.colour, layout.LINE_WIDTH) .. dashes)
end

function element.points(shape)
  local strokes, width = marker_strokes(shape.pen.marker, shape.size)
  local marker, x, y = "", 0, 0
  for _, s in ipairs(strokes) do
    local move = (s[1] ~= x or s[2] ~= y) and "m" .. pair(s[1] - x, s[2] - y) or ""
    marker, x, y = marker .. move .. "l" .. pair(s[3] - s[1], s[4] - s[2]), s[3], s[4]
  end
  local commands, ys = values.tolist(shape.x), values.tolist(shape.y)
  for i, across in ipairs(commands) do
    commands[i] = "M" .. pair(across, ys[i]) .. marker
  end
  return paths(commands, pen_of(shape.pen.colour, width))
end

function element.boxes(shape)
  local commands = {}
  for i, box in ipairs(shape.boxes) do
    local width, height = math.max(box[3] - box[1], 1), math.max(box[4] - box[2], 1)
    commands[i] = ("M%sh%sv%sh-%sz"):format(pair(box[1], box[2]), number(width), number(height), number(width))
  end
  local opacity = shape.opacity and (' fill-opacity="%s"'):format(number(shape.opacity)) or ""
  return paths(commands, ('fill="%s"%s'):format(hex(shape.pen.colour), opacity))
end

function element.image(shape)
  local area, data = shape.area, base64(host.modules["vgpu.ops.io.images"].encode(shape.pixels))
  local form = '<image x="%d" y="%d" width="%d" height="%d" xlink:href="data:image/png;base64,%s"/>'
  return form:format(area.left, area.top, area.right - area.left, area.bottom - area.top, data)
end

function element.text(shape)
  local turn = shape.turned and (' transform="rotate(-90 %s)"'):format(pair(shape.x, shape.y)) or ""
  local size = shape.size ~= 1 and (' font-size="%s"'):format(number(FONT_SIZE * shape.size)) or ""
  local x, baseline = number(shape.x), number(shape.y + 0.35 * FONT_SIZE * shape.size)
  local form = '<text x="%s" y="%s" text-anchor="%s"%s%s>%s</text>'
  return form:format(x, baseline, ANCHORS[shape.anchor], size, turn, escaped(shape.text))
end

local HEAD = [[
<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="%d" height="%d"
  viewBox="0 0 %d %d" font-family="Helvetica, Arial, sans-serif" font-size="%d" fill="%s"
  stroke-linecap="round" stroke-linejoin="round">
<rect width="100%%" height="100%%" fill="#ffffff"/>]]

---@param scene vgpu.plot.Scene
---@return string
return function(scene)
  local lines = { HEAD:format(scene.width, scene.height, scene.width, scene.height, FONT_SIZE, hex(colours.INK)) }
  for _, shape in ipairs(scene) do
    local line = element[shape.kind](shape)
    lines[#lines + 1] = line ~= "" and line or nil
  end
  return table.concat(lines, "\n") .. "\n</svg>\n"
end
