-- The colours of series, and the colour maps of images.

local errors = require "vgpu.core.errors"

local colours = {}

---@alias vgpu.plot.Colour integer[] red, green and blue, from 0 to 255

---@param hex string
---@return vgpu.plot.Colour
local function from_hex(hex)
  return { tonumber(hex:sub(1, 2), 16), tonumber(hex:sub(3, 4), 16), tonumber(hex:sub(5, 6), 16) }
end

-- Series take these in turn. Each shows on white and on black.
local CYCLE = { "blue", "orange", "green", "red", "purple", "brown", "pink", "gray", "olive", "cyan" }
local NAMED = {
  blue = "2b7bd1",
  orange = "f08a1c",
  green = "2e9e55",
  red = "d9363e",
  purple = "8e62c9",
  brown = "96603f",
  pink = "e272b8",
  gray = "808080",
  grey = "808080",
  olive = "a8a825",
  cyan = "1fb3c4",
  black = "000000",
}

colours.INK, colours.RULE, colours.GRID = from_hex("222222"), from_hex("555555"), from_hex("e6e6e6")

---@param given any a name or "#rrggbb"; nil or false for the series' turn in the cycle
---@param number integer of the series
---@return vgpu.plot.Colour
function colours.of_series(given, number)
  given = given or CYCLE[(number - 1) % #CYCLE + 1]
  local hex = type(given) == "string" and (NAMED[given] or given:match("^#(%x%x%x%x%x%x)$"))
  return from_hex(hex or errors.expected(("'#rrggbb' or one of %s, black"):format(table.concat(CYCLE, ", ")), given))
end

colours.MAPS = { "viridis", "gray", "magma", "coolwarm" }

-- Evenly spaced stops.
local STOPS = {
  viridis = "440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725",
  gray = "000000 ffffff",
  magma = "000004 1d1147 51127c 832681 b73779 e75263 fc8961 fec488 fcfdbf",
  coolwarm = "3b4cc0 8db0fe dddddd f4987a b40426",
}

---@param name string one of colours.MAPS
---@return integer[][] shades 256 of them, from low to high, each with an alpha
function colours.map(name)
  local stops, shades = {}, {}
  for hex in STOPS[name]:gmatch("%x+") do
    stops[#stops + 1] = from_hex(hex)
  end
  for i = 0, 255 do
    local place = 1 + i / 255 * (#stops - 1)
    local before, after, shade = stops[math.floor(place)], stops[math.ceil(place)], { 0, 0, 0, 255 }
    for c = 1, 3 do
      shade[c] = math.floor(before[c] + (after[c] - before[c]) * (place % 1) + 0.5)
    end
    shades[i + 1] = shade
  end
  return shades
end

return colours
