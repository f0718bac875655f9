-- The library's `pairs`. LuaJIT gives loops on the real one a bytecode of their own, and once such a loop is hot, some
-- versions (Debian 12's among them) end it early: keywords would be dropped without a word. Any other iterator
-- function takes the ordinary path.

local function step(t, key)
  return next(t, key)
end

---@generic K, V
---@param t table<K, V>
---@return fun(t: table<K, V>, key?: K): K, V
---@return table<K, V>
return function(t)
  return step, t
end
