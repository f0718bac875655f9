-- The letters of PNG files, drawn as strokes of a round pen on a grid of pixels.
--
-- A glyph is strokes, with spaces between them. A stroke is points, each an x and a y in base 36. The baseline is at 3,
-- small letters reach 10 (a) and capitals 12 (c). A point after ~ pulls a curve without lying on it.

local text = require "vgpu.plot.text"

local font = {}

local SPACING, MIDDLE, CURVE_STEPS = 3, 7.5, 4
local UNKNOWN = "030c6c6303"

-- One to a line, or several with | between them: the character, a space, and its strokes.
local DRAWINGS = [[
0 0609~0c~5c5956~53~0306 | 1 1b3c33 1353 | 2 0b~1c2c~5c59~580353 | 3 0b~1c2c~5c~5828~58~5323~1304 | 4 434c0656
5 5c0c08~1929~59~5323~1304 | 6 4c3c~0c0706~03~53~59~0906 | 7 0c5c23 | 8 28~08~0c~5c~5838~58~53~03~082838
9 1323~535859~5c~0c~06~5659 | A 034c83 1676 | B 030c3c~6c~683808 38~68~633303 | C 7b~6c4c~0c~0343~6374
D 030c3c~7c~733303 | E 6c0c0363 0858 | F 5c0c03 0858 | G 7b~6c4c~0c~0343~63747747 | H 030c 737c 0878 | I 030c
J 4c46~4323~0305 | K 030c 6c06 2863 | L 0c0353 | M 030c458c83 | N 030c737c | O 07~0c~8c~83~0307 | P 030c3c~6c~673707
Q 07~0c~8c~83~0307 5582 | R 030c3c~6c~683808 3863 | S 6b~5c3c~0c0a~0838~6865~6323~1304 | T 0c6c 3c33
U 0c07~03~73777c | V 0c438c | W 0c235b83ac | X 037c 0c73 | Y 0c376c 3733 | Z 0c7c0373
a 1a3a~5a5853 5737~07~0323~4355 | b 0d03 07~1a3a~5a~5333~1306 | c 59~4a3a~0a~0333~4354 | d 5d53 57~4a2a~0a~0323~4356
e 0757~5a~0a06~0333~4354 | f 3d~1d1b13 0a3a | g 5a53~502010 57~4a2a~0a~0323~4356 | h 0d03 07~1a3a~5a5853
i 030a 0d0d | j 1a12~1000 1d1d | k 0d03 4a06 2753 | l 030d | m 030a 08~1a2a~4a4843 48~5a6a~8a8883
n 030a 07~1a3a~5a5853 | o 06~0a~6a~63~0306 | p 0a00 07~1a3a~5a~5333~1306 | q 5a50 57~4a2a~0a~0323~4356
r 030a 07~1a3a | s 59~4a2a~0a08~0727~5655~5323~1304 | t 1c15~133343 0a4a | u 5a53 0a05~0323~4356 | v 0a336a
w 0a234a638a | x 035a 0a53 | y 0a33 6a21~2000 | z 0a5a0353 | ı 030a
! 0c06 0303 | " 0c09 2c29 | # 3c13 6c43 0979 0666 | $ 5b3b~0b~0837~57~543404 2d21 | ' 0c09
% 0a~0c~3c~38~080a 237c 65~67~97~93~6365 | & 83~181a~1c~5c5a~5938~0705~0333~7378 | ( 2d~0a07~0421 | ) 0d~2a27~2401
* 2c27 0b48 084b | + 0767 3a34 | , 141301 | - 0747 | . 0304 | / 024c | : 0304 0809 | ; 141301 1819 | < 6a0764
= 0969 0565 | > 0a6704 | ? 0b~1c2c~5c5a~59~2826 2323 | @ 67~69~39~35~6567 6965~9597~9c~0c~0262 | [ 2d0d0121
\ 0c42 | ] 0d2d2101 | ^ 093c69 | _ 0161 | ` 0d2b | { 3d~1d1b19~1707~171513~1131 | } 0d~2d2b29~2737~272523~2101
~ 07~1937~5567 | … 0304 4344 8384 | – 0767 | — 07a7 | − 0767 | × 0459 0954 | ± 0868 3b35 0363 | · 0708
° 0a~0c~4c~48~080a | ² 0c~3e3b0838 | ³ 0d~3d~3b1b~3b~3808 | ¹ 0c1d18 | ⁻ 0b3b | ’ 1c1b09 | ‘ 1c0a09
≤ 6b0865 0363 | ≥ 0b6805 0363 | → 0787 5a8754 | € 7c5c~1c~135373 0959 0656 | £ 6c4c~2c2923 0363 0747
µ 0a00 05~0323~4356 5a53 | μ 0a00 05~0323~4356 5a53 | ß 030a~0d~5d~5929~69~6323 | ø 06~0a~6a~63~0306 026b
α 7a~6323~03~0a2a~6a73 | β 000a~0d~5d~5929~69~6333~1304 | γ 0a336a 3330 | δ 5d2d~0d0c~0b3a~69~63~03~093a
ε 5a2a~0a~0737~07~032353 | η 030a 07~1a3a~5a5850 | θ 08~0d~5d~53~030858 | λ 0d~2d2b63 3903 | ν 0a33~675a
π 0a7a 2a23 5a54~5373 | ρ 0006~0a~6a~63~0306 | σ 7a3a~0a~03~63~6a3a | τ 0a6a 3a35~3353 | φ 3d30 06~0a~6a~63~0306
χ 006a 0a60 | ω 1a~0806~03~4347~43~8386~887a | Δ 034c8303 | Σ 6c0c480363 | Ω 0333~0508~0c~8c88~855383
]]

-- A mark, drawn over a small letter, and the pairs of a letter with that mark and the one without.
local ACCENTS = {
  { "2c4e", "áaéeíıóoúuýyćcńnśsźzÁAÉEÍIÓOÚU" },
  { "3c1e", "àaèeìıòoùuÀAÈE" },
  { "1c3e5c", "âaêeîıôoûu" },
  { "1e3c5e", "čcěeřršsžzČCŠSŽZ" },
  { "1d1d 4d4d", "äaëeïıöoüuÄAÖOÜU" },
  { "0c~1e3d~4c5d", "ãañnõoÑN" },
  { "2c~2e~4e~4b~2b2c", "åaÅA" },
  { "33~4120", "çc" },
}

---@class vgpu.plot.Glyph
---@field advance number
---@field [integer] number[] segments, as x and y of the start and of the end

local function read_points(stroke, dx, dy)
  local points = {}
  for mark, x, y in stroke:gmatch("(~?)(%w)(%w)") do
    points[#points + 1] = { tonumber(x, 36) + dx, tonumber(y, 36) + dy, pulls = mark == "~" }
  end
  return points
end

-- A curve starts and ends at its neighbours, or half-way to those that pull too.
local function meeting(neighbour, control, axis)
  return neighbour.pulls and (neighbour[axis] + control[axis]) / 2 or neighbour[axis]
end

local function add_strokes(glyph, strokes, dx, dy)
  for stroke in strokes:gmatch("%S+") do
    local points = read_points(stroke, dx, dy)
    local last = points[1]
    local function draw_to(point)
      glyph[#glyph + 1], last = { last[1], last[2], point[1], point[2] }, point
    end
    for i = 2, #points do
      for step = 1, points[i].pulls and CURVE_STEPS or 0 do
        local t, point = step / CURVE_STEPS, {}
        for axis = 1, 2 do
          local from, to = meeting(points[i - 1], points[i], axis), meeting(points[i + 1], points[i], axis)
          point[axis] = (1 - t) ^ 2 * from + 2 * t * (1 - t) * points[i][axis] + t ^ 2 * to
        end
        draw_to(point)
      end
      if not points[i].pulls then draw_to(points[i]) end
    end
  end
  return glyph
end

---@return vgpu.plot.Glyph
local function make_glyph(strokes)
  local glyph = add_strokes({ advance = SPACING }, strokes, 0, 0)
  for _, segment in ipairs(glyph) do
    glyph.advance = math.max(glyph.advance, math.floor(math.max(segment[1], segment[3]) + 0.5) + SPACING)
  end
  return glyph
end

---@type table<string, vgpu.plot.Glyph>
local glyphs = { [" "] = { advance = 4 }, ["|"] = make_glyph("1d10") }
for character, strokes in DRAWINGS:gmatch("([^%s|]+) ([^|\n]+)") do
  glyphs[character] = make_glyph(strokes)
end
for _, accent in ipairs(ACCENTS) do
  local next_character = text.characters(accent[2])
  for marked in next_character do
    local letter = next_character()
    local plain = glyphs[letter]
    local dx, dy = math.ceil((plain.advance - SPACING) / 2) - 3, letter:find("^[A-Z]") and 2 or 0
    glyphs[marked] = add_strokes({ advance = plain.advance, unpack(plain) }, accent[1], dx, dy)
  end
end
local unknown = make_glyph(UNKNOWN)

---@param line string clean text
---@return number pixels
function font.measure(line)
  local width = 0
  for character in text.characters(line) do
    width = width + (glyphs[character] or unknown).advance
  end
  return width
end

---Calls `draw` with the ends of each segment of the line: x from its left edge, and y down from its middle.
---@param line string clean text
---@param draw fun(x1: number, y1: number, x2: number, y2: number)
function font.trace(line, draw)
  local x = SPACING / 2
  for character in text.characters(line) do
    local glyph = glyphs[character] or unknown
    for _, s in ipairs(glyph) do
      draw(x + s[1], MIDDLE - s[2], x + s[3], MIDDLE - s[4])
    end
    x = x + glyph.advance
  end
end

return font
