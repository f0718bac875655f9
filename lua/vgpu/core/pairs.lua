-- The library's `pairs`, which keeps `next` out of compiled Lua. Some versions of LuaJIT (Debian 12's among them) cut
-- one of its results to 32 bits in certain register allocations, so that a hot loop ends early, or the process crashes.
--
-- A trace that meets code which is not to be compiled is given up, and in the end every function on the way there is
-- barred from all traces. One that meets a plain C function just ends, so this calls one first.

local end_trace = debug.getregistry --[[@as function]]

local function step(t, key)
  local following, value = next(t, key) -- a tail call would run it in the caller's frame
  return following, value
end
jit.off(step)

---@generic K, V
---@param t table<K, V>
---@return fun(t: table<K, V>, key?: K): K, V
---@return table<K, V>
return function(t)
  end_trace()
  return step, t
end
