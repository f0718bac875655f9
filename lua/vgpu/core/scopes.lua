-- Scopes, which free the handles that were made inside them without waiting for the collector.
--
-- A scope is a list of handles. It is weak, so that a long loop inside one is still collected as it goes. A scope may
-- be as short as one small op, so opening one makes no garbage.

local collector = require "vgpu.core.collector"
local engine = require "vgpu.core.engine"
local host = require "vgpu.core.host"
local values = require "vgpu.core.values"

local release, gauges = engine.C.vg_release, engine.gauges
local running, in_finaliser = coroutine.running, host.in_finaliser
local WEAK_KEYS, WEAK_VALUES, MAIN = { __mode = "k" }, { __mode = "v" }, {}
local FIRST_ROOM = 1024

local scopes = {}

---@class vgpu.Scope
---@field handles vgpu.Tensor[] with gaps where the collector has been
---@field count integer
---@field room integer the count at which the gaps are closed
---@field in_finaliser boolean
---@field owner thread|table|nil
---@field outer? vgpu.Scope

---Each coroutine's innermost scope. Its own stack keeps that alive.
---@type table<thread|table, vgpu.Scope>
local innermost = setmetatable({}, { __mode = "kv" })
---@type table<vgpu.Tensor, boolean>
local kept = setmetatable({}, WEAK_KEYS)
---One that has been closed, for the next to use.
---@type vgpu.Scope?
local spare

local function close_gaps(scope)
  local handles, count = setmetatable({}, WEAK_VALUES), 0
  for i = 1, scope.count do
    local handle = scope.handles[i]
    if handle then
      count = count + 1
      handles[count] = handle
    end
  end
  scope.handles = handles
  scope.count, scope.room = count, FIRST_ROOM + 2 * count
end

local function add(scope, handle)
  if scope.count >= scope.room then close_gaps(scope) end
  scope.count = scope.count + 1
  scope.handles[scope.count] = handle
end

-- A finaliser borrows the stack of whichever coroutine was running, but is no part of that one's scope.
local function note(handle)
  local scope = innermost[running() or MAIN]
  if scope and scope.in_finaliser == in_finaliser() then add(scope, handle) end
end

local function set_of_handles(results)
  local set = {}
  for _, handle in ipairs(values.find_handles(results)) do
    set[handle] = true
  end
  return set
end

local function dispose(scope, place, result, results)
  local handle, outer = scope.handles[place], scope.outer
  if not handle then return end
  if rawequal(handle, result) or (results and results[handle]) then
    if outer and outer.in_finaliser == scope.in_finaliser then add(outer, handle) end
  elseif not kept[handle] then
    release(handle)
  end
end

-- Hands a finished scope's results to the one around it, and frees the rest. A loop of one turn would not be compiled.
local function close(scope, result, results)
  local before, count = gauges.held_kib, scope.count
  if count >= 1 then dispose(scope, 1, result, results) end
  for place = 2, count do
    dispose(scope, place, result, results)
  end
  collector.expect_reuse(before - gauges.held_kib)
  scope.count, scope.owner, scope.outer = 0, nil, nil
  if scope.room == FIRST_ROOM then spare = scope end
end

-- As in host.protect, the scope is left once more if an interrupt lands outside `f`.
local function leave(scope, ok, ...)
  innermost[scope.owner] = scope.outer
  if not scope.outer and not next(innermost) then engine.on_handle = nil end
  return ok, ...
end
jit.off(leave) -- see vgpu.core.pairs

local function attempt(scope, f, ...)
  innermost[scope.owner], engine.on_handle = scope, note
  return leave(scope, pcall(f, ...))
end

local function finish(scope, is_whole, ok, ...)
  if not is_whole then return finish(scope, true, leave(scope, false, ok)) end
  local first = ...
  close(scope, first, (select("#", ...) > 1 or type(first) == "table") and set_of_handles { ... })
  if not ok then error(first, 0) end
  return ...
end
jit.off(finish)

---@param f function
---@param ... any
---@return any ...
function scopes.run(f, ...)
  local scope = spare or { handles = setmetatable({}, WEAK_VALUES), count = 0, room = FIRST_ROOM }
  spare = nil
  scope.owner = running() or MAIN
  scope.outer, scope.in_finaliser = innermost[scope.owner], in_finaliser()
  return finish(scope, pcall(attempt, scope, f, ...))
end

---@param ... any trees, whose handles no scope is to free
function scopes.keep(...)
  for _, handle in ipairs(values.find_handles { ... }) do
    kept[handle] = true
  end
end

return scopes
