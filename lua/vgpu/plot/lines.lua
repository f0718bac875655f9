-- Figures of lines and markers, with their error bars.

local Scale = require "vgpu.plot.scale"
local colours = require "vgpu.plot.colours"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local layout = require "vgpu.plot.layout"
local library = require("vgpu.names.registry").library
local segments = require "vgpu.plot.segments"
local series = require "vgpu.plot.series"
local values = require "vgpu.core.values"

local MARGIN = 0.03
local SHADES = 48
local CAP, MOST_CAPPED = 3, 200 -- half the width of an error bar's ends, which a crowd goes without
local FARTHEST = 1e9 -- in lengths of the axis: points beyond are drawn in, so that clipping keeps its digits

local function read_style(pen, style, count)
  local line, marker, after = tostring(style):match("^(%-?%-?)([o.x+s^]?)(%-?%-?)$")
  if type(style) ~= "string" or style == "" or not line or (line ~= "" and marker ~= "" and after ~= "") then
    errors.expected("a style: a marker (o . x + s ^), a line (- or --), or both", style)
  end
  line = line ~= "" and line or after
  pen.line, pen.marker = (line == "-" or line == "--") and line or nil, marker ~= "" and marker or nil
  if count == 1 then
    pen.marker = pen.marker or "o"
  end -- a line needs two points
end

-- One x for each y. Without any, the positions stand for it.
local function read_points(x, y)
  local ys, xs = series.read(y, "y"), x and series.read(x, "x") or {}
  if x and #xs ~= 1 and #xs ~= #ys then
    errors.raise("x has %d series, but y has %d", #xs, #ys)
  end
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

-- The two ends of each series' error bars. One that a log scale cannot show runs off the picture.
local function read_errors(given, centres, scale, what)
  if rawequal(given, nil) then
    return {}
  end
  local is_pair = type(given) == "table" and not (rawequal(given.low, nil) and rawequal(given.high, nil))
  local below = series.at_points(is_pair and (given.low or 0) or given, centres, what)
  local above, bars = is_pair and series.at_points(given.high or 0, centres, what) or below, {}
  for i, centre in ipairs(centres) do
    if values.item(library.any(library.less(library.fmin(below[i], above[i]), 0))) then
      errors.raise("%s must not be negative", what)
    end
    local low = library.subtract(centre, below[i])
    bars[i] = { scale.log and library.maximum(low, 0) or low, library.add(centre, above[i]) }
  end
  return bars
end

local function cover(scale, centres, bars, limits, what)
  local all = { unpack(centres) }
  for _, ends in ipairs(bars) do
    all[#all + 1], all[#all + 2] = ends[1], ends[2]
  end
  scale:cover(scale:extent(all), { margin = MARGIN, limits = limits, what = what })
end

-- Each bar runs from low to high, and lies at `at` on the other axis.
local function draw_bars(scene, area, colour, at, low, high, is_level)
  local cap = (scene.medium.is_terminal or at.size > MOST_CAPPED) and 0 or CAP
  local before, after = library.subtract(at, cap), library.add(at, cap)
  local parts = { { at, low, at, high }, { before, low, after, low }, { before, high, after, high } }
  for _, s in ipairs { unpack(parts, 1, cap > 0 and 3 or 1) } do
    local shown = segments.inside(is_level and { s[2], s[1], s[4], s[3] } or s, area)
    scene[#scene + 1] = shown[1].size > 0 and { kind = "strokes", pen = { colour = colour }, segments = shown } or nil
  end
end

-- A shape for each shade that some point has.
local function draw_shaded(scene, shape, shades, map)
  local palette = colours.map(map)
  for _, shade in ipairs(values.tolist(library.unique(shades))) do
    local chosen = library.equal(shades, shade)
    local colour = { unpack(palette[1 + math.floor(255 * shade / (SHADES - 1) + 0.5)], 1, 3) }
    scene[#scene + 1] = {
      kind = "points",
      pen = { colour = colour, marker = shape.pen.marker, level = (shade + 0.5) / SHADES },
      x = library.extract(chosen, shape.x),
      y = library.extract(chosen, shape.y),
      size = shape.size,
      crowd = shades.size,
    }
  end
end

local function draw_series(scene, area, pen, x, y, shades, map)
  if pen.line and x.size > 0 then
    scene[#scene + 1] = { kind = "strokes", pen = pen, segments = segments.through(x, y, area) }
  end
  if not pen.marker then
    return
  end
  if shades then
    x = library.where(library.isnan(shades), 0 / 0, x)
  end
  x, y, shades = segments.visible(x, y, area, scene.medium.is_terminal and 1 or 1.5, shades)
  local shape = { kind = "points", pen = pen, x = x, y = y, size = marker_size(x.size) }
  if shades then
    return draw_shaded(scene, shape, shades, map)
  end
  scene[#scene + 1] = shape
end

-- For each series, the shade of each point, from 0; and the colour map.
local function read_shades(figure, ys, options)
  if rawequal(options.c, nil) then
    for _, name in ipairs { "cmap", "vmin", "vmax", "norm", "colorbar" } do
      if options[name] then
        errors.raise("%s needs c, the values that the colours stand for", name)
      end
    end
    return {}
  end
  local shades = series.at_points(options.c, ys, "c")
  local scale, map = host.modules["vgpu.plot.image"].colour_scale(figure, shades, options)
  for i, x in ipairs(shades) do
    shades[i] = library.rint(library.multiply(library.clip(scale:fractions(x), 0, 1), SHADES - 1))
    figure.pens[i].marker = figure.pens[i].marker or "o"
  end
  return shades, map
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
  local level, upright = read_errors(options.xerr, xs, across, "xerr"), read_errors(options.yerr, ys, upwards, "yerr")
  cover(across, xs, level, options.xlim, "xlim")
  cover(upwards, ys, upright, options.ylim, "ylim")
  local figure = { x = across, y = upwards, pens = pens, grid = "xy" }
  local shades, map = read_shades(figure, ys, options)
  function figure.draw(scene, area)
    local function x_of(data)
      return places(across, data, layout.across(area))
    end
    local function y_of(data)
      return places(upwards, data, layout.upwards(area))
    end
    for i, pen in ipairs(pens) do
      local placed_x, placed_y = x_of(xs[i]), y_of(ys[i])
      if level[i] then
        draw_bars(scene, area, pen.colour, placed_y, x_of(level[i][1]), x_of(level[i][2]), true)
      end
      if upright[i] then
        draw_bars(scene, area, pen.colour, placed_x, y_of(upright[i][1]), y_of(upright[i][2]))
      end
      draw_series(scene, area, pen, placed_x, placed_y, shades[i], map)
    end
  end
  return figure
end
