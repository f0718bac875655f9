-- Checks that each engine folder includes only itself and the folders before it, and that nothing goes round the
-- back-end interface to reach GL.
-- usage: luajit tools/check_includes.lua engine/FOLDER/FILE...

-- Folders of equal rank may not include each other.
local RANKS = {
  base = 1, ir = 2, transform = 3, optimise = 4, kernel = 5, device = 6, cpu = 7, gl = 7, run = 8, routines = 9,
  array = 10, io = 11, api = 12,
}

-- The table of devices is the one place outside gl/ that knows of it.
local DEVICE_TABLE, GL_HEADER, GL_ENTRY = "engine/run/devices%.c$", '^#include "gl/gl%.h"$', "^%s*{&gl_backend,"

local faults = 0

---@param place string
---@param message string
local function report(place, message)
  io.stderr:write(place, ": ", message, "\n")
  faults = faults + 1
end

---@param path string
---@param line string
---@return boolean
local function reaches_gl(path, line)
  if path:find(DEVICE_TABLE) and (line:find(GL_HEADER) or line:find(GL_ENTRY)) then return false end
  local code = line:gsub("//.*", "")
  return (code:find('^%s*#%s*include%s*["<]gl/') or code:find("%f[%w_]gl_[%w_]")) ~= nil
end

---@param path string
---@param folder string
local function check_file(path, folder)
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    local included = line:match('^%s*#%s*include%s*["<]([^/">]+)/')
    local later = RANKS[included] and included ~= folder and RANKS[included] >= RANKS[folder]
    if later or included == ".." then
      report(path .. ":" .. number, folder .. " may not include " .. included)
    elseif folder ~= "gl" and reaches_gl(path, line) then
      report(path .. ":" .. number, "GL is reached only through device/backend.h")
    end
  end
end

for _, path in ipairs(arg) do
  local folder = path:match("engine/([^/]+)/")
  if RANKS[folder] then check_file(path, folder) else report(path, "its folder has no place in the include order") end
end
os.exit(faults == 0 and 0 or 1)
