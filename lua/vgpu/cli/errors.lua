-- Runs the user's code, and reports its errors with the user's frames only.

local errors = {}

local MOST_FRAMES, DEEPEST_SEARCH = 10, 200
local LIBRARY = require("vgpu.core.errors").LIBRARY

---@param frame debuginfo
local function in_library(frame) return frame.source:sub(1, #LIBRARY) == LIBRARY end

---@param problem any
local function as_text(problem)
  local ok, text = pcall(tostring, problem)
  local has_text = type(problem) ~= "table" or (debug.getmetatable(problem) or {}).__tostring
  return ok and has_text and tostring(text) or "error: " .. require("vgpu.cli.pretty").show(problem)
end

-- The message handler. All that lies above errors.attempt on the stack is ours, the launcher included.
---@param problem any
local function describe(problem)
  local message, frames, above = as_text(problem), {}, false
  for level = 2, DEEPEST_SEARCH do
    local frame = debug.getinfo(level, "Slnf")
    if not frame then break end
    above = above or frame.func == errors.attempt
    local place = ("%s:%d:"):format(frame.short_src, frame.currentline)
    if above or in_library(frame) then
      if message:sub(1, #place) == place then message = message:sub(#place + 2) end
    elseif frame.currentline > 0 then
      local caller = debug.getinfo(level + 1, "S")
      local named = frame.name and caller and not in_library(caller) -- a function is named by its caller
      frames[#frames + 1] = place:sub(1, -2) .. (named and (" in '%s'"):format(frame.name) or "")
    end
  end
  if message:find("interrupted!$") then return "\ninterrupted" end -- below the terminal's ^C
  if #frames == 1 and message:sub(1, #frames[1]) == frames[1] then return message end
  local lines = { message }
  for i = 1, math.min(#frames, MOST_FRAMES) do lines[i + 1] = "  at " .. frames[i] end
  if #frames > MOST_FRAMES then lines[#lines + 1] = "  ..." end
  return table.concat(lines, "\n")
end

--- Writes a line to standard error, after whatever was printed before.
---@param message string
function errors.report(message)
  io.stdout:flush()
  io.stderr:write(message, "\n")
end

--- Calls `action`, and reports any error after `prefix`.
---@param prefix string
---@param action function
---@return boolean succeeded
function errors.attempt(prefix, action, ...)
  local ok, message = xpcall(action, describe, ...)
  if not ok then errors.report(prefix .. tostring(message):gsub("^vgpu: ", "")) end
  return ok
end

return errors
