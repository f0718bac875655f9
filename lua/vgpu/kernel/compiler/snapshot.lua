-- What a kernel's functions see outside themselves. Each upvalue, global and field is read once, when the kernel is
-- defined, and every later compilation gets that value.

---@class vgpu.Snapshot
---@field upvalues table<function, {value: any, name: string?}[]>
---@field fields table<table, table<string, {value: any}>>
local Snapshot = {}
Snapshot.__index = Snapshot

---@param f function
---@param index integer
---@return any value
---@return string? name
function Snapshot:upvalue(f, index)
  if not self.upvalues[f] then
    local all = {}
    for i = 1, debug.getinfo(f, "u").nups do
      local name, value = debug.getupvalue(f, i)
      all[i] = { value = value, name = name ~= "" and name or nil }
    end
    self.upvalues[f] = all
  end
  return self.upvalues[f][index].value, self.upvalues[f][index].name
end

---@param owner table
---@param key string
---@return any
function Snapshot:field(owner, key)
  self.fields[owner] = self.fields[owner] or {}
  self.fields[owner][key] = self.fields[owner][key] or { value = owner[key] }
  return self.fields[owner][key].value
end

---@return vgpu.Snapshot
return function()
  return setmetatable({ upvalues = {}, fields = {} }, Snapshot)
end
