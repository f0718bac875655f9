-- Writes files as C strings, so that the library carries its own shader and prelude sources.
-- usage: luajit tools/embed.lua OUTPUT FILE...     shaders/reduce.glsl becomes `reduce_glsl`

local ESCAPES = { ["\\"] = "\\\\", ['"'] = '\\"', ["?"] = "\\?", ["\n"] = '\\n"\n"' }

local parts = {}
for i = 2, #arg do
  local file = assert(io.open(arg[i], "rb"))
  local name = arg[i]:match("[^/]*$"):gsub("%W", "_")
  local body = file:read("*a"):gsub('[\\"?\n]', ESCAPES)
  parts[#parts + 1] = ('__attribute__((unused)) static const char %s[] =\n"%s";\n'):format(name, body)
  file:close()
end

local output = assert(io.open(arg[1], "wb"))
assert(output:write(table.concat(parts)))
assert(output:close())
