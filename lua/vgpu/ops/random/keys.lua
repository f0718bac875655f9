-- Random keys: making and checking them, deriving one from another, and taking the global stream's next.

local arguments = require "vgpu.core.arguments"
local compile = require "vgpu.trace.jit"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local registry = require "vgpu.names.registry"
local stream = require "vgpu.trace.random_stream"
local threefry = require "vgpu.ops.random.threefry"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local library = registry.library
local astype = library.astype

local keys = {}

---@param value any
---@return boolean whether it has the type of a key
function keys.is_key(value)
  return values.is_tensor(value) and value.dtype == "uint32" and value.ndim == 1 and value.size == 2
end

---@param key any
---@return vgpu.Tensor key
function keys.check(key)
  if type(key) == "table" and values.is_tensor(key[1]) then
    errors.raise("got a list for a key: pick one from it, or give vg.stack(keys) to vmap or scan, for one at a time")
  end
  if not values.is_tensor(key) then errors.expected("a key from vg.random.key", key) end
  if not keys.is_key(key) then
    errors.raise("a key is a uint32 tensor of shape {2}, not %s %s", key.dtype, arguments.show_shape(key.shape))
  end
  return key
end

---@param value any one whole number, which may be traced
---@param what string
---@return vgpu.Tensor integer a 0-d one, of any width
function keys.integer(value, what)
  if arguments.is_wide_integer(value) then return library.array(value, nil, "cpu") end
  if not values.is_tensor(value) then return library.array(arguments.integer(value, what), "int64", "cpu") end
  if value.ndim > 0 then
    errors.raise("%s must be one number, not of shape %s", what, arguments.show_shape(value.shape))
  end
  if value.dtype:find("int") then return value end
  if not values.describe(value).traced then return keys.integer(values.item(value), what) end
  return astype(engine.make(engine.C.vg_whole_number, value), "int64")
end

---The upper and lower words of an integer's 64 bits. A narrow one needs no 64-bit arithmetic.
---@param integer vgpu.Tensor
---@return vgpu.Tensor
---@return vgpu.Tensor
local function words_of(integer)
  return astype(library.right_shift(integer, 32), "uint32"), astype(integer, "uint32")
end

---@param seed vgpu.Tensor from keys.integer
---@return vgpu.Tensor
function keys.from_seed(seed)
  local high, low = words_of(seed)
  return library.where(threefry.counters({ 2 }, seed.device), low, high)
end

---@type fun(key: vgpu.Tensor, integer: vgpu.Tensor): vgpu.Tensor
keys.fold_in = compile(function(key, integer)
  return threefry.derive(key, words_of(integer))
end, {})

---@type fun(key: vgpu.Tensor, count: integer): vgpu.Tensor one key to a row
keys.split = compile(function(key, count)
  return threefry.derive(key, 0, threefry.counters({ count }, key.device))
end, { [2] = true })

---@param list any[]
---@return vgpu.Tensor? rows nil unless it still holds only keys
local function stacked(list)
  for _, item in ipairs(list) do
    if not keys.is_key(item) then return nil end
  end
  return library.stack(list)
end

-- As any other tree, a list of keys would be mapped along the two words of each. And as any other table, it would give
-- nil at 0, -1 or a loop's traced counter, so that a draw would take no key and use the global stream.
local List = {
  [trees.AS_ROWS] = stacked,
  __index = registry.transformed("random.split", function(list, position)
    if rawequal(position, 0) then errors.raise("there is no key 0: positions start at 1") end
    local is_from_end = type(position) == "number" and position < 0
    local rows = (is_from_end or values.is_tensor(position)) and stacked(list)
    return rows and index.read(rows, position) or nil
  end),
}

---A list of keys that vmap and scan take one key at a time.
---@param rows vgpu.Tensor from keys.split
---@return vgpu.Tensor[]
function keys.list(rows)
  local list = library.unstack(rows) ---@type any
  return setmetatable(list, #list > 0 and List or nil)
end

---@param seed vgpu.Tensor from keys.integer
function keys.seed_stream(seed)
  library.set(stream.state, astype(seed, "uint64") * library.array({ 1, 0 }, "uint64", "cpu"))
end

---Only inside a trace. The count only grows, and lanes that read the same count differ in number, so no key repeats.
---@return vgpu.Tensor
function keys.from_stream()
  local seed, count = index.read(stream.state, 1), index.read(stream.state, 2)
  library.addupdate(stream.state, 1, 2)
  local key = threefry.derive(keys.from_seed(seed), words_of(count))
  return threefry.derive(key, 0, astype(engine.make(engine.C.vg_lane), "uint32"))
end

return keys
