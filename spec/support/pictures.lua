-- Draws into scratch files, and reads pictures back as a viewer would: by their ticks, their paths and their pixels.

local support = require "spec.support"
local vg = require "vgpu"

local pictures = {}

--- Calls `draw` with the keywords plus a file, and returns the file's text, or the pixels of a PNG.
function pictures.drawn(extension, draw, keywords)
  pictures.folder = pictures.folder or support.scratch()
  local options = { file = pictures.folder .. "/picture." .. extension }
  for key, value in pairs(keywords or {}) do options[key] = value end
  draw(options)
  return (extension == "png" and vg.imread or support.read_file)(options.file)
end

local function numbers_in(text)
  local list = {}
  for number in text:gmatch("%-?[%d.]+") do list[#list + 1] = tonumber(number) end
  return list
end

-- From a place on the page to a value, by the first and last ticks.
local function reader(places, labels, is_log)
  local a, b = tonumber(labels[1]), tonumber(labels[#labels])
  return function(place)
    local t = (place - places[1]) / (places[#places] - places[1])
    return is_log and a * (b / a) ^ t or a * (1 - t) + b * t
  end
end

--- An SVG's tick labels `xs` and `ys`; `x(place)` and `y(place)`; and `paths(colour)`, a list of lists of numbers, one
--- for each move. The picture must have no text but its ticks.
function pictures.read_svg(svg, logs)
  local picture, across, down = { xs = {}, ys = {} }, {}, {}
  for x, y, anchor, label in svg:gmatch('<text x="(.-)" y="(.-)" text%-anchor="(.-)".->(.-)</text>') do
    if anchor == "middle" then
      across[#across + 1], picture.xs[#picture.xs + 1] = tonumber(x), label
    elseif anchor == "end" then
      down[#down + 1], picture.ys[#picture.ys + 1] = y - 0.35 * 13, label
    end
  end
  picture.x = reader(across, picture.xs, (logs or ""):find("x"))
  picture.y = reader(down, picture.ys, (logs or ""):find("y"))
  function picture.paths(colour)
    local moves = {}
    for data in svg:gmatch('"' .. colour .. '"[^>]- d="(.-)"') do
      for move in data:gmatch("M[^M]*") do moves[#moves + 1] = numbers_in(move) end
    end
    return moves
  end
  return picture
end

--- The mask of the pixels that have a colour, to within `slack` levels.
function pictures.where_is(pixels, colour, slack)
  return (pixels:astype("float32") - vg.array(colour)):abs():max(3):le(slack or 0)
end

return pictures
