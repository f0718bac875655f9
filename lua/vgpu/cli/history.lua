-- The lines typed at the prompt, kept in a private text file. Each is appended as it is entered, so sessions can share
-- the file, and a crash loses nothing. A file that cannot be written only costs the history.

local system = require "vgpu.cli.system"

local history = { LENGTH = 1000 }

---@return string?
local function location()
  local chosen, state, home = os.getenv("VGPU_HISTORY"), os.getenv("XDG_STATE_HOME"), os.getenv("HOME")
  if chosen then return chosen ~= "" and chosen or nil end
  if state and state:find("^/") then return state .. "/vgpu/history" end
  return home and home .. "/.local/state/vgpu/history"
end

---@param mode "a"|"w"
---@param text string
local function write(mode, text)
  local path = location()
  local file = path and system.open_private(path, mode)
  if not file then return end
  file:write(text .. "\n")
  file:close()
end

--- The latest lines, oldest first. Trims the file once it has grown to twice their number.
---@return string[]
function history.load()
  local path, lines = location(), {}
  local file = path and io.open(path)
  if not file then return lines end
  for line in (file:read("*a") or ""):gmatch("[^\n]+") do lines[#lines + 1] = line end
  file:close()
  local latest = { unpack(lines, math.max(1, #lines - history.LENGTH + 1)) }
  if #lines > 2 * history.LENGTH then write("w", table.concat(latest, "\n")) end
  return latest
end

---@param line string
function history.append(line) write("a", line) end

return history
