-- Checks that each engine folder includes only itself and the folders before it.
-- usage: luajit tools/check_includes.lua engine/FOLDER/FILE...

-- Folders of equal rank may not include each other.
local RANKS = {
  base = 1, ir = 2, transform = 3, kernel = 4, device = 5, cpu = 6, gl = 6, run = 7, routines = 8, array = 9,
  io = 10, api = 11,
}

local faults = 0

---@param place string
---@param message string
local function report(place, message)
  io.stderr:write(place, ": ", message, "\n")
  faults = faults + 1
end

---@param path string
---@param folder string
local function check_file(path, folder)
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    local included = line:match('^%s*#%s*include%s*["<]([^/">]+)/')
    local later = RANKS[included] and included ~= folder and RANKS[included] >= RANKS[folder]
    if later or included == ".." then report(path .. ":" .. number, folder .. " may not include " .. included) end
  end
end

for _, path in ipairs(arg) do
  local folder = path:match("engine/([^/]+)/")
  if RANKS[folder] then check_file(path, folder) else report(path, "its folder has no place in the include order") end
end
os.exit(faults == 0 and 0 or 1)
