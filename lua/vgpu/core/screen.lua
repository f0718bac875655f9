-- The user's terminal: whether there is one, its size and colours, and a progress bar with the clock that paces it.

local ffi = require "ffi"

-- Under names of our own, because the first declaration of a name wins, and scripts make theirs in the same state.
ffi.cdef [[
typedef struct { unsigned short rows, columns, width, height; } vgpu_window_size;
int vgpu_window_ioctl(int file, unsigned long request, vgpu_window_size *size) asm("ioctl");
int vgpu_isatty(int file) asm("isatty");
int vgpu_clock_gettime(int clock, long *seconds_and_nanoseconds) asm("clock_gettime");
]]

local STANDARD_OUTPUT, STANDARD_ERROR, TIOCGWINSZ, CLOCK_MONOTONIC = 1, 2, 0x5413, 1
local PATIENCE, INTERVAL, WIDTH = 1, 0.1, 30

local screen = {}

---@param file integer 0 for standard input, 1 for standard output, 2 for standard error
---@return boolean
function screen.is_terminal(file)
  return ffi.C.vgpu_isatty(file) == 1
end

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

---@return number seconds from an arbitrary start
function screen.now()
  ---@type any
  local time = ffi.new("long[2]")
  ffi.C.vgpu_clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

---Runs `work`, which is to report how much is done. Once it has taken a while, a bar appears on a terminal's standard
---error. The bar is wiped at the end, even after an error.
---@param label string
---@param total number
---@param is_wanted boolean
---@param work fun(report: fun(done: number))
function screen.show_progress(label, total, is_wanted, work)
  local next_time, is_drawn = screen.now() + PATIENCE, false
  is_wanted = is_wanted and screen.is_terminal(STANDARD_ERROR)
  local ok, problem = pcall(work, function(done)
    if not is_wanted or screen.now() < next_time then return end
    local filled = math.floor(WIDTH * done / total)
    io.stderr:write(("\r%s [%s%s] %d/%d"):format(label, ("#"):rep(filled), (" "):rep(WIDTH - filled), done, total))
    next_time, is_drawn = screen.now() + INTERVAL, true
  end)
  if is_drawn then io.stderr:write("\r\27[K") end
  if not ok then error(problem, 0) end
end

return screen
