-- Turns the C header into what LuaJIT's ffi.cdef reads.
-- usage: luajit tools/cdef.lua HEADER OUTPUT

local header = assert(io.open(arg[1], "rb"))
local text = header:read("*a")
header:close()

text = text:gsub("#ifdef __cplusplus.-#endif", ""):gsub("//[^\n]*", ""):gsub("#[^\n]*", ""):gsub("VG_API", "")
-- A handle's fields become const, so that no script can make one point elsewhere.
text = text:gsub("([ *])(_%l+;)", "%1const %2"):gsub("%s+", " ")

local output = assert(io.open(arg[2], "wb"))
assert(output:write(text, "\n"))
assert(output:close())
