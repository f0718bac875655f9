-- Runs before any spec: keeps the kernel cache away from the user's own, and loads vgpu once.

local busted = require "busted"
local support = require "spec.support"

support.setenv("VGPU_CACHE_DIR", support.scratch())
support.setenv("VGPU_DEVICE", nil)
support.setenv("VGPU_COMPILE", "wait") -- so that a spec knows which tier it is testing
require "vgpu"
-- Leaks are looked for in this process alone: a child may exit with its Lua state, and so its tensors, still alive.
support.setenv("LSAN_OPTIONS", "detect_leaks=0")

-- The specs' own hot loops could meet the LuaJIT fault that vgpu.pairs avoids.
local safe_pairs, lua_pairs = require "vgpu.core.pairs", pairs
rawset(_G, "pairs", function(t) return (type(t) == "table" and safe_pairs or lua_pairs)(t) end)

busted.subscribe({ "exit" }, function()
  support.remove_scratch()
  return nil, true
end)
