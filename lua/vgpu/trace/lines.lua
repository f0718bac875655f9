-- Tells the engine which of the user's lines its nodes came from (see engine/ir/lines.h). That takes a walk up the
-- stack after each call. So it is done for every node only while jit traces or a profile is open, and else for checks.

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
---@return integer line
---@return string? op the outermost public function on the way
local function find_line()
  local op
  for level = 3, math.huge do
    local frame = getinfo(level, "Slf")
    if not frame or frame.func == gsub then break end -- traced functions are called through it
    if is_users(frame) then return number_of(frame, frame.currentline), op end
    op = errors.names[frame.func] or op
  end
  return 0, op
end

---Names the line of whatever the latest call made.
---@param checks_only? boolean
function lines.note(checks_only)
  if not C.vg_wants_line(checks_only or false) then return end
  local line, op = find_line()
  C.vg_note_line(line, lines.names[line], op, false)
end

---The engine.on_call of a trace.
function lines.note_checks()
  lines.note(true)
end

-- A tail call leaves no frame, so its work is put down to the function's first line.
local function finish(f, ...)
  local definition = type(f) == "function" and getinfo(f, "S")
  local line = definition and is_users(definition) and number_of(definition, definition.linedefined)
  if line then C.vg_note_line(line, lines.names[line], nil, true) end
  return ...
end

---@param f function
---@return function noted for a trace to call in place of f. The trace's end puts engine.on_call back
function lines.noted(f)
  return function(...)
    if engine.on_call == lines.note_checks then engine.on_call = lines.note end
    return finish(f, f(...))
  end
end

return lines
