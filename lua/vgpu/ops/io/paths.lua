-- What the functions that read and write files share.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"

local paths = {}

---@param path any
---@return string
function paths.check(path)
  return arguments.text(path, "the path")
end

---@param path any
---@return string? extension in lower case, without its dot
function paths.extension(path)
  return paths.check(path):lower():match("[^/]%.(%a%w*)$")
end

---@param max_bytes any
---@return integer limit as the engine takes it: 0 for the usual one
function paths.limit(max_bytes)
  if rawequal(max_bytes, nil) then return 0 end
  local limit = arguments.number(max_bytes, "max_bytes")
  return limit >= 1 and math.min(limit, 2 ^ 62) or errors.raise("max_bytes must be at least 1, not %s", tostring(limit))
end

---Replaces a file with a string, all at once or not at all.
---@param path any
---@param contents string
function paths.write(path, contents)
  engine.call(engine.C.vg_write_file, paths.check(path), contents, #contents)
end

return paths
