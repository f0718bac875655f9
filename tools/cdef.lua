-- Turns C headers into what LuaJIT's ffi.cdef reads.
-- usage: luajit tools/cdef.lua OUTPUT HEADER...

local text = ""
for i = 2, #arg do
  local header = assert(io.open(arg[i], "rb"))
  text = text .. header:read("*a")
  header:close()
end

text = text:gsub("#ifdef __cplusplus.-#endif", ""):gsub("//[^\n]*", ""):gsub("#[^\n]*", ""):gsub("VG_API", "")
-- LuaJIT boxes enum values and cannot always compile comparisons of them, so they become plain ints.
text = text:gsub("typedef enum (%b{}) ([%w_]+);", "enum %1; typedef int %2;")
-- No script may make a handle point elsewhere.
text = text:gsub("%*_node;", "*const _node;"):gsub("%s+", " ")

local output = assert(io.open(arg[1], "wb"))
assert(output:write(text, "\n"))
assert(output:close())
