-- Wall-clock time. os.clock counts processor time, which adds up over threads.

local ffi = require "ffi"

ffi.cdef [[
int clock_gettime(int clock, long *seconds_and_nanoseconds);
int usleep(unsigned microseconds);
]]

local CLOCK_MONOTONIC = 1
local time = ffi.new("long[2]")

local clock = {}

function clock.now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time[0]) + tonumber(time[1]) * 1e-9
end

function clock.sleep(seconds) ffi.C.usleep(seconds * 1e6) end

return clock
