-- Scopes, which free the handles that were made inside them without waiting for the collector.
--
-- A scope is a set of handles. It is weak, so that a long loop inside one is still collected as it goes.

local collector = require "vgpu.core.collector"
local engine = require "vgpu.core.engine"
local host = require "vgpu.core.host"
local pairs = require "vgpu.core.pairs"
local values = require "vgpu.core.values"

local C, gauges, is_handle = engine.C, engine.gauges, values.is_handle
local WEAK_KEYS, MAIN = { __mode = "k" }, {}

local scopes = {}

---@class vgpu.Scope
---@field handles table<vgpu.Tensor, boolean>
---@field in_finaliser boolean

---Each coroutine's innermost scope.
---@type table<thread|table, vgpu.Scope>
local innermost = setmetatable({}, WEAK_KEYS)
---@type table<vgpu.Tensor, boolean>
local kept = setmetatable({}, WEAK_KEYS)

-- A finaliser borrows the stack of whichever coroutine was running, but is no part of that one's scope.
local function note(handle)
  local scope = innermost[coroutine.running() or MAIN]
  if scope and scope.in_finaliser == host.in_finaliser() then scope.handles[handle] = true end
end

local function pack(...)
  return { n = select("#", ...), ... }
end

-- Hands a finished scope's results to the one around it, and frees the rest.
local function close(scope, outer, results)
  local handles, before = scope.handles, gauges.held_kib
  for _, result in ipairs(results.n == 1 and is_handle(results[1]) and results or values.find_handles(results)) do
    if outer and handles[result] and outer.in_finaliser == scope.in_finaliser then outer.handles[result] = true end
    handles[result] = nil
  end
  for handle in pairs(handles) do
    if not kept[handle] then C.vg_release(handle) end
  end
  collector.expect_reuse(before - gauges.held_kib)
end

---@param f function
---@param ... any
---@return any ...
function scopes.run(f, ...)
  local owner, args = coroutine.running() or MAIN, pack(...)
  local outer, scope = innermost[owner], { handles = setmetatable({}, WEAK_KEYS), in_finaliser = host.in_finaliser() }
  local ok, results = host.protect(function()
    innermost[owner], engine.on_handle = scope, note
    return pack(f(unpack(args, 1, args.n)))
  end, function()
    innermost[owner] = outer
    if not outer and not pairs(innermost)(innermost) then engine.on_handle = nil end
  end)
  close(scope, outer, ok and results or pack(results))
  if not ok then error(results, 0) end
  return unpack(results, 1, results.n)
end

---@param ... any trees, whose handles no scope is to free
function scopes.keep(...)
  for _, handle in ipairs(values.find_handles { ... }) do
    kept[handle] = true
  end
end

return scopes
