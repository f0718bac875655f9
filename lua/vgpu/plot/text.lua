-- Users' text, made safe to show: valid UTF-8 on one line, with nothing that a terminal or an XML parser would obey.

local errors = require "vgpu.core.errors"

local text = {}

local MOST_BYTES = 1000
local REPLACEMENT = "\239\191\189"
local LEAST_CODE = { 0, 0x80, 0x800, 0x10000 } -- by length: a lower one is an overlong form

-- Ranges of code points, as first and last.
local CONTROLS = { 0, 0x1f, 0x7f, 0x9f, 0x2028, 0x202e, 0x2066, 0x2069 }
local ILLEGAL = { 0xd800, 0xdfff, 0xfffe, 0xffff, 0x110000, math.huge }
local COMBINING = { 0x300, 0x36f, 0x200b, 0x200f, 0x20d0, 0x20ff, 0xfe00, 0xfe0f, 0xfeff, 0xfeff }
local WIDE = { 0x1100, 0x115f, 0x2e80, 0xa4cf, 0xac00, 0xd7a3, 0xf900, 0xfaff, 0xff01, 0xff60, 0x1f300, 0x3ffff }

local function among(ranges, code)
  for i = 1, #ranges, 2 do
    if code >= ranges[i] and code <= ranges[i + 1] then return true end
  end
  return false
end

---@param character string
---@return integer? code nil if it is not UTF-8
local function decode(character)
  local lead, length = character:byte(), #character
  if length ~= (lead < 0x80 and 1 or lead < 0xc0 and 0 or lead < 0xe0 and 2 or lead < 0xf0 and 3 or 4) then
    return nil
  end
  local code = length == 1 and lead or lead - (256 - 2 ^ (8 - length))
  for i = 2, length do
    code = code * 64 + character:byte(i) - 0x80
  end
  return code >= LEAST_CODE[length] and not among(ILLEGAL, code) and code or nil
end

---@param line string clean text
---@return fun(): string
function text.characters(line)
  return line:gmatch(".[\128-\191]*")
end

local function clean_character(character)
  if character:byte() < 0x80 and #character > 1 then return clean_character(character:sub(1, 1)) .. REPLACEMENT end
  local code = decode(character)
  return not code and REPLACEMENT or among(CONTROLS, code) and " " or character
end

---@param value any
---@param what string
---@return string? line nil for nil, false or no text
function text.clean(value, what)
  if not value or rawequal(value, "") then return nil end
  if type(value) ~= "string" and type(value) ~= "number" then errors.expected("a string for " .. what, value) end
  return (tostring(value):sub(1, MOST_BYTES):gsub(".[\128-\191]*", clean_character))
end

---How many of a terminal's columns it takes.
---@param line string clean text
---@return integer
function text.columns(line)
  local count = 0
  for character in text.characters(line) do
    local code = decode(character)
    count = count + (among(COMBINING, code) and 0 or among(WIDE, code) and 2 or 1)
  end
  return count
end

---The line, cut short with an ellipsis if it is wider than `room`.
---@param line string clean text
---@param room number
---@param measure fun(line: string): number
---@return string
function text.shorten(line, room, measure)
  if measure(line) <= room then return line end
  local kept, left = {}, room - measure("…")
  for character in text.characters(line) do
    left = left - measure(character)
    if left < 0 then break end
    kept[#kept + 1] = character
  end
  return table.concat(kept) .. "…"
end

return text
