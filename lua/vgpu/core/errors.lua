-- Raises errors at the user's line, under the name of the function that the user called.

local ffi = require "ffi"

local errors = {}

-- A module's name spells its path below the library's folder, wherever in it this file is.
local LIBRARY = debug.getinfo(1, "S").source:sub(1, -#((...):gsub("^vgpu%.", "") .. ".lua") - 1)
errors.LIBRARY = LIBRARY

---What each public function is called in messages.
---@type table<function, string>
errors.names = setmetatable({}, { __mode = "k" })

---Walks out of the library, to the code that called it.
---@return string where "file:line: ", or "" when no such frame survives
---@return string? name the outermost public function on the way, short of a traced function that ended in a tail call
function errors.find_caller()
  local name, is_final
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Slf")
    if not frame then break end
    if frame.what ~= "C" and frame.source:sub(1, #LIBRARY) ~= LIBRARY then
      return frame.currentline > 0 and ("%s:%d: "):format(frame.short_src, frame.currentline) or "", name
    end
    is_final = is_final or (name and frame.func == string.gsub) -- traced functions are called through it
    name = not is_final and errors.names[frame.func] or name
  end
  return "", name
end

---@param format string
---@param ... any
---@return any never
function errors.raise(format, ...)
  local where, name = errors.find_caller()
  local prefix, message = (name or "vgpu") .. ": ", format:format(...)
  error(where .. (message:sub(1, #prefix) == prefix and "" or prefix) .. message, 0) -- compiled code names its op too
end

---A value as a message shows it.
---@param value any
---@return string
function errors.show(value)
  local kind = type(value)
  if kind == "string" then return ("the string '%s'"):format(#value > 40 and value:sub(1, 40) .. "..." or value) end
  if kind == "number" or kind == "boolean" or kind == "nil" then return tostring(value) end
  if kind ~= "cdata" then return "a " .. kind end
  local c_type = tostring(ffi.typeof(value)):match("<(.*)>")
  return c_type == "struct vg_value" and "a tensor" or ("cdata of type '%s'"):format(c_type)
end

---@param what string what was wanted
---@param value any what came instead
---@return any never
function errors.expected(what, value)
  errors.raise("expected %s, got %s", what, errors.show(value))
end

return errors
