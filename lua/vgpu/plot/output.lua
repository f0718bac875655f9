-- Where a figure goes: the terminal, or a file of the kind that its name says.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local layout = require "vgpu.plot.layout"
local library = require("vgpu.names.registry").library
local paths = require "vgpu.ops.io.paths"
local screen = require "vgpu.core.screen"
local text = require "vgpu.plot.text"

local output = {}

local WIDEST_DEFAULT, TALLEST_DEFAULT = 120, 22

local function size_of(given, default, what, least, most, units)
  if not given then return math.max(default, least) end
  local size = arguments.integer(given, what)
  if size < least or size > most then
    errors.raise("%s must be from %d to %d %s, not %d", what, least, most, units, size)
  end
  return size
end

local function dots_across(line)
  return 2 * text.columns(line)
end

local function characters(options)
  local columns, rows = 80, 24
  if not options.file then
    columns, rows = screen.size()
  end
  return {
    width = 2 * size_of(options.width, math.min(columns, WIDEST_DEFAULT), "the width", 20, 1000, "characters"),
    height = 4 * size_of(options.height, math.min(rows - 2, TALLEST_DEFAULT), "the height", 8, 1000, "lines"),
    cell = { 2, 4 },
    pixel = 2,
    line = 4,
    gap = 0,
    measure = dots_across,
    is_terminal = true,
    depth = options.file and 0 or screen.colour_depth(),
  }
end

local function pixels(options)
  return {
    width = size_of(options.width, 800, "the width", 200, 4000, "pixels"),
    height = size_of(options.height, 500, "the height", 150, 4000, "pixels"),
    cell = { 1, 1 },
    pixel = 1,
    line = 16,
    gap = 8,
    measure = host.modules["vgpu.plot.font"].measure,
    depth = 24,
  }
end

local KINDS = {
  txt = { medium = characters, renderer = "vgpu.plot.terminal" },
  svg = { medium = pixels, renderer = "vgpu.plot.svg" },
  png = { medium = pixels, renderer = "vgpu.plot.raster" },
}

---@param figure vgpu.plot.Figure
---@param options table the user's keywords
function output.show(figure, options)
  local path = options.file and arguments.text(options.file, "the file")
  local kind = KINDS[not path and "txt" or paths.extension(path)]
  if not kind then errors.raise("the file's name must end in .svg, .png or .txt, but is '%s'", path) end
  local medium = kind.medium(options)
  medium.has_fixed_height = options.height and true or false
  for _, label in ipairs { "title", "xlabel", "ylabel" } do
    figure[label] = text.clean(options[label], "the " .. label)
  end
  if not arguments.flag(options.grid, "grid", true) then figure.grid = "" end
  local picture = host.modules[kind.renderer](layout.arrange(figure, medium))
  if not path then
    io.stdout:write(picture)
  elseif kind == KINDS.png then
    library.imwrite(path, picture)
  else
    paths.write(path, picture)
  end
end

return output
