-- What a kernel's functions see outside themselves. Each upvalue, global, field and list is read once, when the kernel
-- is defined, and every later compilation gets that value.

local engine = require "vgpu.core.engine"
local pairs = require "vgpu.core.pairs"
local scalars = require "vgpu.kernel.compiler.scalars"

---@class vgpu.Snapshot
---@field upvalues table<function, {value: any, name: string?}[]>
---@field fields table<table, table<any, {value: any}>>
---@field lists table<table, vgpu.CapturedList>
local Snapshot = {}
Snapshot.__index = Snapshot

---@class vgpu.CapturedList
---@field items table<number, any> all that it has at numbers
---@field length integer
---@field count integer of the items
---@field has_fields? boolean
---@field numbers? vgpu.Numbers|false

---A list is "exact" if it mixes fractions with whole numbers that float32 would round.
---@alias vgpu.ListMark "list"|"exact"

---A nested list of numbers or of booleans, all of whose rows are alike.
---@class vgpu.Numbers
---@field flat (number|boolean)[]
---@field shape integer[]
---@field dtype "bool"|"int32"|"int64"|"float64"
---@field has_fields? boolean whether it or a row has more than its items
---@field is_wide? boolean whether it has a whole number that may be too large for float32
---@field mark vgpu.ListMark
---@field low? number if they are ints
---@field high? number

local DEEPEST_LIST = 7

---@param f function
---@param index integer
---@return any value
---@return string? name
function Snapshot:upvalue(f, index)
  if not self.upvalues[f] then
    local all = {}
    for i = 1, debug.getinfo(f, "u").nups do
      local name, value = debug.getupvalue(f, i)
      all[i] = { value = engine.own(value), name = name ~= "" and name or nil }
    end
    self.upvalues[f] = all
  end
  return self.upvalues[f][index].value, self.upvalues[f][index].name
end

---@param owner table
---@param key any
---@return any
function Snapshot:field(owner, key)
  local item = type(key) == "number" and self:list(owner).items[key]
  if item then return item end
  self.fields[owner] = self.fields[owner] or {}
  self.fields[owner][key] = self.fields[owner][key] or { value = engine.own(owner[key]) }
  return self.fields[owner][key].value
end

---@param owner table
---@return vgpu.CapturedList
function Snapshot:list(owner)
  if self.lists[owner] then return self.lists[owner] end
  local list = { items = {}, length = #owner, count = 0 }
  for key, value in pairs(owner) do
    if type(key) == "number" then
      list.items[key], list.count = engine.own(value), list.count + 1
    else
      list.has_fields = true
    end
  end
  self.lists[owner] = list
  return list
end

local function flatten(self, value, numbers, depth)
  if depth > #numbers.shape then
    numbers.flat[#numbers.flat + 1] = value
    return type(value) == (numbers.dtype == "bool" and "boolean" or "number")
  end
  if type(value) ~= "table" then return false end
  local list = self:list(value)
  if list.length ~= numbers.shape[depth] or list.count ~= list.length then return false end
  numbers.has_fields = numbers.has_fields or list.has_fields
  for i = 1, list.length do
    if not flatten(self, list.items[i], numbers, depth + 1) then return false end
  end
  return true
end

local function read_numbers(self, owner)
  local numbers, first = { flat = {}, shape = {} }, owner
  while type(first) == "table" and #numbers.shape < DEEPEST_LIST do
    table.insert(numbers.shape, self:list(first).length)
    first = self:list(first).items[1]
  end
  numbers.dtype = type(first) == "boolean" and "bool" or "int32"
  if rawequal(first, nil) or not flatten(self, owner, numbers, 1) then return false end
  local low, high = math.huge, -math.huge
  for _, x in ipairs(numbers.dtype == "int32" and numbers.flat or {}) do
    if x % 1 ~= 0 or math.abs(x) > 2 ^ 53 or 1 / x == -math.huge then numbers.dtype = "float64" end
    numbers.is_wide = numbers.is_wide or (x % 1 == 0 and math.abs(x) > 2 ^ 24 and math.abs(x) <= 2 ^ 53)
    low, high = math.min(low, x), math.max(high, x)
  end
  if numbers.dtype == "int32" and (low < scalars.LOWEST or high > scalars.HIGHEST) then numbers.dtype = "int64" end
  if numbers.dtype == "int32" then
    numbers.low, numbers.high = low, high
  end
  numbers.mark = numbers.is_wide and numbers.dtype == "float64" and "exact" or "list"
  return numbers
end

---@param owner table
---@return vgpu.Numbers|false
function Snapshot:numbers(owner)
  local list = self:list(owner)
  if list.numbers == nil then list.numbers = read_numbers(self, owner) end
  return list.numbers
end

---@return vgpu.Snapshot
return function()
  local fields, lists = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })
  return setmetatable({ upvalues = {}, fields = fields, lists = lists }, Snapshot)
end
