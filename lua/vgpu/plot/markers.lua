-- The markers of SVG and PNG files, as strokes of a round pen. A disc is one stroke of no length.

-- From -1 to 1, with y downwards.
local STROKES = {
  ["+"] = { { -1, 0, 1, 0 }, { 0, -1, 0, 1 } },
  x = { { -0.8, -0.8, 0.8, 0.8 }, { -0.8, 0.8, 0.8, -0.8 } },
  s = { { -0.8, -0.8, 0.8, -0.8 }, { 0.8, -0.8, 0.8, 0.8 }, { 0.8, 0.8, -0.8, 0.8 }, { -0.8, 0.8, -0.8, -0.8 } },
  ["^"] = { { 0, -1.1, 1, 0.7 }, { 1, 0.7, -1, 0.7 }, { -1, 0.7, 0, -1.1 } },
}

---@param marker string
---@param size number pixels across
---@return number[][] strokes x and y of each start and end, from the point
---@return number width of the pen
return function(marker, size)
  if not STROKES[marker] then return { { 0, 0, 0, 0 } }, marker == "." and math.min(size, 3) or size end
  local strokes = {}
  for i, s in ipairs(STROKES[marker]) do
    strokes[i] = { s[1] * size / 2, s[2] * size / 2, s[3] * size / 2, s[4] * size / 2 }
  end
  return strokes, math.min(1.5, size / 3)
end
