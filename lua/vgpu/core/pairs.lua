-- The library's `pairs`, which keeps `next` out of compiled Lua. Some versions of LuaJIT (Debian 12's among them) cut
-- one of its results to 32 bits in certain register allocations, so that a hot loop ends early, or the process crashes.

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
  return step, t
end
