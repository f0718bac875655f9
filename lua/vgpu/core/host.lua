-- What a host can do to the library between any two instructions: raise an error from a hook, which is how Ctrl-C
-- arrives, and run a finaliser that calls the library again.

local pairs = require "vgpu.core.pairs"

local host = {}

local function attempt(work, restore)
  local ok, result = pcall(work)
  restore()
  return ok, result
end

---Like pcall(work), and then `restore` runs to its end even if an interrupt lands in it, so it may run twice.
---@param work fun(): any
---@param restore function
---@return boolean ok
---@return any result or the error
function host.protect(work, restore)
  local finished, ok, result = pcall(attempt, work, restore)
  if finished then return ok, result end
  restore()
  return false, ok
end

-- `require` marks a module while it loads, and refuses it for good if that is cut short.
local function forget_half_loaded()
  for name, module in pairs(package.loaded) do
    local is_mark = type(module) == "userdata" or type(module) == "number"
    if is_mark and tostring(name):find("^vgpu%.") then package.loaded[name] = nil end
  end
end

---The library's modules by name, for those that are loaded on first use.
---@type table<string, any>
host.modules = setmetatable({}, {
  __index = function(modules, name)
    local ok, module = pcall(require, name)
    if not ok then
      forget_half_loaded()
      error(module, 0)
    end
    modules[name] = module
    return module
  end,
})

---Call it before a function that is never compiled: see vgpu.core.pairs.
host.end_trace = debug.getregistry --[[@as function]]

---@return boolean whether the collector is running, and not stopped
function host.is_collecting()
  ---@diagnostic disable-next-line: param-type-mismatch, return-type-mismatch
  return (collectgarbage("isrunning"))
end

local function never_called() end

---LuaJIT stops the collector for a finaliser, and refuses to change its compiler's settings there and nowhere else.
---@return boolean
function host.in_finaliser()
  return not host.is_collecting() and not pcall(jit.off, never_called)
end

---Set while a trace is open that a finaliser must stay out of: calls a function as if none were.
---@type (fun(f: function, ...: any): ...)?
host.outside_trace = nil

---LuaJIT compiles the first two closures of a function as constants, which keeps all that they hold for as long as the
---compiled code lives. This uses those two up on nothing.
---@generic F: function
---@param make F a function that returns a closure, whatever its arguments
---@return F make
function host.unpinned(make)
  for _ = 1, 2 do
    make()
  end
  return make
end

return host
