-- Runs before any spec: keeps the kernel cache away from the user's own, and loads vgpu once.

local busted = require "busted"
local support = require "spec.support"

support.setenv("VGPU_CACHE_DIR", support.scratch())
support.setenv("VGPU_DEVICE", nil)
require "vgpu"

busted.subscribe({ "exit" }, function()
  support.remove_scratch()
  return nil, true
end)
