-- A progress bar on a terminal's stderr, which appears only once the work has taken a while.

local ffi = require "ffi"

ffi.cdef [[
int vgpu_progress_isatty(int file) asm("isatty");
int vgpu_progress_clock(int clock, long *seconds_and_nanoseconds) asm("clock_gettime");
]]

local MONOTONIC, STDERR = 1, 2
local PATIENCE, INTERVAL, WIDTH = 1, 0.1, 30

local function now()
  ---@type any
  local time = ffi.new("long[2]")
  ffi.C.vgpu_progress_clock(MONOTONIC, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

---Runs `work`, which is to report how much is done. The bar is wiped at the end, even after an error.
---@param label string
---@param total number
---@param is_wanted boolean
---@param work fun(report: fun(done: number))
return function(label, total, is_wanted, work)
  local next_time, is_drawn = now() + PATIENCE, false
  is_wanted = is_wanted and ffi.C.vgpu_progress_isatty(STDERR) == 1
  local ok, problem = pcall(work, function(done)
    if not is_wanted or now() < next_time then return end
    local filled = math.floor(WIDTH * done / total)
    io.stderr:write(("\r%s [%s%s] %d/%d"):format(label, ("#"):rep(filled), (" "):rep(WIDTH - filled), done, total))
    next_time, is_drawn = now() + INTERVAL, true
  end)
  if is_drawn then io.stderr:write("\r\27[K") end
  if not ok then error(problem, 0) end
end
