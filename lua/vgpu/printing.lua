-- vg.debug_print. A program only knows the number of a format; its values come back here to be shown.

local ffi = require "ffi"
local engine = require "vgpu.engine"
local errors = require "vgpu.errors"
local format = require "vgpu.format"
local tracing = require "vgpu.tracing"
local values = require "vgpu.values"

local C = engine.C

local printing = {}

-- A template is a list of text, with a conversion between each two pieces. Equal ones share a number.
---@type string[][], table<string, integer>
local templates, numbers = {}, {}

local function show(conversion, value)
  if not values.is_handle(value) then return conversion:format(conversion:find("s$") and tostring(value) or value) end
  local is_number = value.size == 1 and value.dtype ~= "bool" and not conversion:find("s$")
  if is_number then return conversion:format(tonumber(values.item(value))) end
  return conversion:find("s$") and conversion:format(format.contents(value)) or format.contents(value)
end

-- Fills in what is known now, and leaves a conversion for each tensor.
local function parse(text, ...)
  local template, tensors, used, position = { "" }, {}, 0, 1
  while position <= #text do
    local piece = text:match("^[^%%{]+", position) or text:match("^%%%%", position) or text:match("^{}", position)
    piece = piece or text:match("^%%[-+ #0]*%d?%d?%.?%d?%d?[diefgxs]", position) or text:sub(position, position)
    position = position + #piece
    local conversion = piece == "{}" and "%s" or #piece > 1 and piece:find("^%%[^%%]") and piece
    used = used + (conversion and 1 or 0)
    if used > select("#", ...) then errors.raise("the format has more places than the %d value(s) given", used - 1) end
    local value = conversion and select(used, ...)
    if conversion and values.is_handle(value) then
      tensors[#tensors + 1] = value
      template[#template + 1], template[#template + 2] = conversion, ""
    else
      local is_text = conversion and type(value) ~= "number"
      local shown = conversion and show(is_text and "%s" or conversion, value) or piece == "%%" and "%" or piece
      template[#template] = template[#template] .. shown
    end
  end
  if used < select("#", ...) then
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
