-- vg.debug_print. A program only knows the number of a format; its values come back here to be shown.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local format = require "vgpu.core.format"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local C = engine.C

local printing = {}

-- A template is a list of text, with a conversion between each two pieces. Equal ones share a number.
---@type string[][], table<string, integer>
local templates, numbers = {}, {}

local function show_number(conversion, number)
  local is_whole = type(number) ~= "number" or (number % 1 == 0 and math.abs(number) < 2 ^ 63)
  if conversion:find("[diuoxX]$") then return is_whole and conversion:format(number) or tostring(number) end
  return conversion:format(tonumber(number))
end

-- What a numeric conversion does not suit is shown as %s would show it.
local function show(conversion, value)
  local is_tensor, wants_text = values.is_handle(value), conversion:find("s$")
  if is_tensor and not wants_text and value.size == 1 and values.dtype(value).kind ~= "complex" then
    value, is_tensor = values.item(value), false
  end
  if type(value) == "number" or arguments.is_wide_integer(value) then
    if not wants_text then return show_number(conversion, value) end
  end
  return (wants_text and conversion or "%s"):format(is_tensor and format.contents(value) or tostring(value))
end

-- The next piece of a format, and whether it is a place for a value.
local function next_piece(text, position)
  local place = text:match("^{}", position)
  for _, precision in ipairs { "", "%.%d?%d?" } do
    place = place or text:match("^%%[-+ #0]?[-+ #0]?%d?%d?" .. precision .. "[diuoxXaAeEfgGs]", position)
  end
  return place or text:match("^%%%%", position) or text:match("^.[^%%{]*", position), place ~= nil
end

local function add_text(template, text)
  template[#template] = template[#template] .. text
end

-- Fills in what is known now, and leaves a conversion for each tensor.
local function add_value(template, tensors, conversion, value, depth)
  if values.is_handle(value) then
    tensors[#tensors + 1] = value
    template[#template + 1], template[#template + 2] = conversion, ""
  elseif type(value) == "table" and not getmetatable(value) then
    add_text(template, "{")
    for i, key in ipairs(trees.keys(value, depth)) do
      add_text(template, (i > 1 and ", " or "") .. (key == i and "" or tostring(key) .. " = "))
      add_value(template, tensors, conversion, value[key], depth + 1)
    end
    add_text(template, "}")
  else
    add_text(template, show(conversion, value))
  end
end

local function parse(text, ...)
  local template, tensors, given, used, position = { "" }, {}, { ... }, 0, 1
  while position <= #text do
    local piece, is_place = next_piece(text, position)
    position = position + #piece
    if is_place then
      used = used + 1
      add_value(template, tensors, piece == "{}" and "%s" or piece, given[used], 1)
    else
      add_text(template, piece == "%%" and "%" or piece)
    end
  end
  if used ~= select("#", ...) then
    errors.raise("got %d value(s), but the format has %d place(s)", select("#", ...), used)
  end
  return template, tensors
end

local function write(template, tensors)
  local parts = {}
  for i, piece in ipairs(template) do
    parts[i] = i % 2 == 1 and piece or show(piece, values.present(tensors[i / 2]))
  end
  io.stdout:write(table.concat(parts), "\n")
end

---@param text string
---@param ... any
function printing.print(text, ...)
  local template, tensors = parse(text, ...)
  for i, tensor in ipairs(tensors) do
    if values.is_ref(tensor) then tensors[i] = engine.make(C.vg_index, tensor, 0, nil) end
  end
  if tracing.depth == 0 then return write(template, tensors) end
  local key = table.concat(template, "\0")
  if not numbers[key] then
    templates[#templates + 1] = template
    numbers[key] = #templates
  end
  engine.check(C.vg_print(numbers[key], engine.pointers(tensors), #tensors))
end

---Shows what a call has printed, and then raises if the call failed.
---@param status integer
function printing.flush(status)
  local message = status ~= 0 and ffi.string(C.vg_error_message())
  ---@type any
  local tag = ffi.new("int64_t[1]")
  while C.vg_peek_printout(tag) >= 0 do
    local template = templates[tonumber(tag[0])]
    write(template, tracing.make_all(C.vg_peek_printout(tag), C.vg_next_printout))
  end
  if message then errors.raise("%s", message) end
end

return printing
