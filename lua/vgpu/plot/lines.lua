-- Figures of lines and markers.

local Scale = require "vgpu.plot.scale"
local errors = require "vgpu.core.errors"
local layout = require "vgpu.plot.layout"
local library = require("vgpu.names.registry").library
local segments = require "vgpu.plot.segments"
local series = require "vgpu.plot.series"
local values = require "vgpu.core.values"

local MARGIN = 0.03
local FARTHEST = 1e9 -- in lengths of the axis: points beyond are drawn in, so that clipping keeps its digits

local function read_style(pen, style, count)
  local line, marker, after = tostring(style):match("^(%-?%-?)([o.x+s^]?)(%-?%-?)$")
  if type(style) ~= "string" or style == "" or not line or (line ~= "" and marker ~= "" and after ~= "") then
    errors.expected("a style: a marker (o . x + s ^), a line (- or --), or both", style)
  end
  line = line ~= "" and line or after
  pen.line, pen.marker = (line == "-" or line == "--") and line or nil, marker ~= "" and marker or nil
  if count == 1 then pen.marker = pen.marker or "o" end -- a line needs two points
end

-- One x for each y. Without any, the positions stand for it.
local function read_points(x, y)
  local ys, xs = series.read(y, "y"), x and series.read(x, "x") or {}
  if x and #xs ~= 1 and #xs ~= #ys then errors.raise("x has %d series, but y has %d", #xs, #ys) end
  for i = #ys, 1, -1 do
    xs[i] = xs[i] or xs[1] or library.arange(1, ys[i].size + 1, 1, "float64", "cpu")
    if xs[i].size ~= ys[i].size then
      errors.raise(
        "x has %d points, but %s has %d",
        xs[i].size,
        #ys > 1 and ("series %d of y"):format(i) or "y",
        ys[i].size
      )
    end
  end
  return xs, ys
end

local function places(scale, x, start, length)
  local fractions = library.clip(scale:fractions(x), -FARTHEST, FARTHEST)
  return values.computed(library.add(library.multiply(fractions, length), start))
end

local function marker_size(count)
  return math.max(math.min(layout.MARKER_SIZE, 25 / math.max(count, 1) ^ 0.25), 2.8)
end

local function draw_series(scene, area, pen, x, y)
  if pen.line and x.size > 0 then
    scene[#scene + 1] = { kind = "strokes", pen = pen, segments = segments.through(x, y, area) }
  end
  if pen.marker then
    local shown_x, shown_y = segments.visible(x, y, area, scene.medium.is_terminal and 1 or 1.5)
    scene[#scene + 1] = { kind = "points", pen = pen, x = shown_x, y = shown_y, size = marker_size(shown_x.size) }
  end
end

---@param x any
---@param y any
---@param options table the user's keywords
---@param default_style string
---@return vgpu.plot.Figure
return function(x, y, options, default_style)
  local xs, ys = read_points(x, y)
  local across, upwards = Scale.new(options.xscale, "xscale"), Scale.new(options.yscale, "yscale")
  local pens, styles = series.pens(options, #ys), series.each(options.style, #ys, "style")
  for i, pen in ipairs(pens) do
    read_style(pen, styles[i] or default_style, ys[i].size)
    local shown = library.logical_and(across:shown(xs[i]), upwards:shown(ys[i]))
    xs[i] = values.computed(library.where(shown, xs[i], 0 / 0))
    ys[i] = values.computed(library.where(shown, ys[i], 0 / 0))
  end
  across.whole = not x and not options.xlim
  across:cover(across:extent(xs), { margin = MARGIN, limits = options.xlim, what = "xlim" })
  upwards:cover(upwards:extent(ys), { margin = MARGIN, limits = options.ylim, what = "ylim" })
  local function draw(scene, area)
    for i, pen in ipairs(pens) do
      local placed_x = places(across, xs[i], layout.across(area))
      draw_series(scene, area, pen, placed_x, places(upwards, ys[i], layout.upwards(area)))
    end
  end
  return { x = across, y = upwards, pens = pens, draw = draw, grid = "xy" }
end
