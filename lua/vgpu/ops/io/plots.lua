-- Pictures of data, in the terminal or in a file. The modules that draw them load on first use.

local host = require "vgpu.core.host"
local registry = require "vgpu.names.registry"

local define = registry.definer("plots", "cpu")

local PAGE = "title xlabel ylabel file width height"
local SERIES = "label color grid "
local POINTS = " yerr xerr c cmap vmin vmax norm colorbar"
local AXES = "xlim ylim xscale yscale "

---Defines a function whose figure is made from its arguments by name.
---@param start string the signature as far as the keywords, without its closing bracket
---@param keywords string separated by spaces
---@param summary string
---@param make_figure fun(given: table): vgpu.plot.Figure
---@param last_keywords? string
local function define_chart(start, keywords, summary, make_figure, last_keywords)
  local signature = start .. (keywords .. PAGE .. (last_keywords or "")):gsub("(%S+)%s*", ", %1?") .. ")"
  define(signature, summary, function(...)
    local given, position = {}, 0
    for name in signature:match("%(.*"):gmatch("%w+") do
      position = position + 1
      given[name] = select(position, ...)
    end
    host.modules["vgpu.plot.output"].show(make_figure(given), given)
  end)
end

local function points_with(default_style)
  return function(given)
    local x, y = given.x, given.y
    if type(y) == "string" and not given.style then
      y, given.style = nil, y
    end
    if rawequal(y, nil) then
      x, y = nil, x
    end
    return (host.modules["vgpu.plot.lines"](x, y, given, default_style))
  end
end

define_chart(
  "plot(x, y?, style?",
  SERIES .. AXES,
  "Draws y against x, or x alone against its positions. A list of vectors or a matrix's columns are several series.",
  points_with("-"),
  POINTS
)

define_chart("scatter(x, y?, style?", SERIES .. AXES, "Draws a marker at each point (x, y).", points_with("o"), POINTS)

define_chart(
  "hist(x, bins?, range?, density?",
  SERIES .. AXES,
  "Draws the histogram of all of x, or of each vector in a list.",
  function(given)
    return (host.modules["vgpu.plot.bars"].histogram(given.x, given))
  end
)

define_chart(
  "bar(names, values",
  SERIES .. "baseline ylim yscale ",
  "Draws upright bars for each name.",
  function(given)
    return (host.modules["vgpu.plot.bars"].chart(given.names, given.values, given, false))
  end
)

define_chart("barh(names, values", SERIES .. "baseline xlim xscale ", "Draws level bars for each name.", function(given)
  return (host.modules["vgpu.plot.bars"].chart(given.names, given.values, given, true))
end)

define_chart(
  "imshow(x",
  "cmap vmin vmax norm colorbar origin extent aspect ",
  "Draws a matrix through a colour map, or an image {h, w, c} in its own colours.",
  function(given)
    return (host.modules["vgpu.plot.image"].figure(given.x, given))
  end
)
