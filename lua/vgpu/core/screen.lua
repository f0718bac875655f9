-- What standard output can show: its size, and how many colours.

local ffi = require "ffi"

-- Under names of our own, because the first declaration of a name wins, and scripts make theirs in the same state.
ffi.cdef [[
typedef struct { unsigned short rows, columns, width, height; } vgpu_window_size;
int vgpu_window_ioctl(int file, unsigned long request, vgpu_window_size *size) asm("ioctl");
]]

local STANDARD_OUTPUT, TIOCGWINSZ = 1, 0x5413

local screen = {}

---@return any size nil unless the output is a terminal
local function window()
  local size = ffi.new("vgpu_window_size")
  return ffi.C.vgpu_window_ioctl(STANDARD_OUTPUT, TIOCGWINSZ, size) == 0 and size or nil
end

local function positive(count)
  return count and count >= 1 and math.floor(count)
end

---The terminal's size; in a pipe, what COLUMNS says, or 80 by 24.
---@return integer columns
---@return integer rows
function screen.size()
  local size = window() or {}
  return positive(size.columns) or positive(tonumber(os.getenv("COLUMNS") or "")) or 80, positive(size.rows) or 24
end

---@return 0|8|24 bits of colour
function screen.colour_depth()
  local kind, colours = os.getenv("TERM") or "", os.getenv("COLORTERM")
  if not window() or kind == "" or kind == "dumb" or kind:find("^vt") or (os.getenv("NO_COLOR") or "") ~= "" then
    return 0
  end
  return (colours == "truecolor" or colours == "24bit") and 24 or 8
end

return screen
