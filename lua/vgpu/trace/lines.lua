-- Tells the engine which of the user's lines its nodes came from (see engine/ir/lines.h), for explain and profiles.
-- That takes a walk up the stack after each call, so it is done only while jit traces or a profile is open.

local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"

local C, LIBRARY, getinfo, gsub = engine.C, errors.LIBRARY, debug.getinfo, string.gsub

-- Generated code could make new lines without end.
local MOST_LINES = 65536

local lines = {}

---"file:line", by the number that the engine knows it by.
---@type string[]
lines.names = {}
---@type table<string, integer>
local numbers = {}

local function is_users(frame)
  return frame.what ~= "C" and frame.source:sub(1, #LIBRARY) ~= LIBRARY
end

local function number_of(frame, line)
  local name, names = frame.short_src .. ":" .. line, lines.names
  if not numbers[name] and #names < MOST_LINES then
    names[#names + 1] = name
    numbers[name] = #names
  end
  return numbers[name] or 0
end

---The line that called the library, or 0 if the function that is being traced has no frame of the user's. The line
---further out would be wrong then, since the program may be kept and called from elsewhere.
---@return integer
local function find_line()
  for level = 3, math.huge do
    local frame = getinfo(level, "Slf")
    if not frame or frame.func == gsub then break end -- traced functions are called through it
    if is_users(frame) then return number_of(frame, frame.currentline) end
  end
  return 0
end

---Names the line of whatever the latest call made.
function lines.note()
  if C.vg_wants_line() then C.vg_note_line(find_line(), false) end
end

-- A tail call leaves no frame, so its work is put down to the function's first line.
local function finish(f, ...)
  local definition = type(f) == "function" and getinfo(f, "S")
  if definition and is_users(definition) then C.vg_note_line(number_of(definition, definition.linedefined), true) end
  return ...
end

---@param f function
---@return function noted for a trace to call in place of f. The trace's end puts engine.on_call back
function lines.noted(f)
  return function(...)
    engine.on_call = engine.on_call or lines.note
    return finish(f, f(...))
  end
end

return lines
