-- Lua's t[k], t[k] = v and #t, on the kernel's own tables, on tables from outside it, and on tensors.
--
-- A position that is known only at run time compares itself with each key that it could be. A list of numbers from
-- outside is read as a tensor instead, whatever its length.

local arguments = require "vgpu.core.arguments"
local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local arrays = require "vgpu.kernel.compiler.arrays"
local assertions = require "vgpu.kernel.compiler.assertions"
local bit = require "bit"
local library = require("vgpu.names.registry").library
local objects = require "vgpu.kernel.compiler.objects"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local whole = require "vgpu.kernel.compiler.whole"

local NIL, static, describe = scalars.NIL, scalars.static, scalars.describe

local indexing = {}

local MOST_CHOICES = 256

---The methods of Refs and tensors, as functions that basics.lua knows.
---@type table<string, function>
indexing.methods = { get = function() end, set = function() end, addupdate = function() end }

local function is_array(x)
  return x.kind == "array" or x.sample
end

local function unknown(cx)
  return arrays.unknown(scalars.node_as(static(1), cx.dtype))
end

local function choose(cx, condition, a, b)
  if condition.kind == "static" then return condition.value and a or b end
  return scalars.choose(condition.node, a, b, cx.dtype)
end

local function both(a, b)
  if a.kind == "static" then return a.value and b or a end
  return b.kind == "static" and both(b, a) or { kind = "bool", node = library.logical_and(a.node, b.node) }
end

local function may_be_nil(x)
  return scalars.same(x, NIL) or x.kind == "maybe" and (not x.absent or scalars.same(x.absent, NIL))
end

local function is_object(x, object)
  return x.node and { kind = "bool", node = library.equal(x.node, object.id) } or scalars.TRUE
end

-- What `f` gives for whichever object x is.
local function for_its_object(cx, x, f)
  local result, path = nil, cx.path
  for _, object in ipairs(x.objects) do
    local is_this = is_object(x, object)
    cx.path = x.node and paths.narrow(path, is_this.node, false) or path
    local own = f(object)
    result = result and choose(cx, is_this, own, result) or own
  end
  cx.path = path
  return result
end

local function checked_key(cx, key)
  if key.kind == "static" and key.value == key.value and key.value ~= nil then return key end
  return arithmetic.number(cx, key, "indexing by")
end

-- Of the keys that it has, the numbers that `key` could be.
local function candidates(cx, object, key)
  local low, high = scalars.range(key)
  local found, keys = {}, object.outer and arguments.sorted_keys(object.snapshot:list(object.outer).items)
  for _, k in ipairs(keys or object.keys) do
    local fits = type(k) == "number" and (not low or (k >= low and k <= high and k % 1 == 0))
    if fits and (keys or objects.get(cx.state, object, k) ~= NIL) then found[#found + 1] = k end
  end
  if #found > MOST_CHOICES then
    cx:refuse("a run-time position in %s, which has more than %d entries,", describe(object.table), MOST_CHOICES)
  end
  return found, low and #found == high - low + 1
end

-- ---- Reading ----

local function raw_get(cx, object, key)
  local x = not object.outer and objects.get(cx.state, object, key)
  local name = not x and type(key) == "string" and (object.name and object.name .. "." .. key or key) or nil
  return x or cx:admit(object.snapshot:field(object.outer, key), name, object.snapshot)
end

---What a table's metatable has for an event.
---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param event string
---@return vgpu.Scalar?
function indexing.metamethod(cx, x, event)
  if x.kind ~= "table" then return nil end
  local found = for_its_object(cx, x, function(object)
    local meta = object.outer and cx:admit(getmetatable(object.outer), nil, object.snapshot)
      or objects.get(cx.state, object, objects.METATABLE)
    return meta.kind == "table" and indexing.get(cx, meta, static(event), true) or NIL
  end)
  return not scalars.same(found, NIL) and found or nil
end

local function get_known(cx, object, key)
  local x = raw_get(cx, object, key.value)
  if not object.outer or x.kind ~= "static" or type(x.value) ~= "number" then
    cx.picking_turns = bit.bor(cx.picking_turns, key.turns or 0)
  end
  return x
end

-- x, or where that is nil, what __index gives.
local function or_inherited(cx, object, key, x)
  local index = may_be_nil(x) and indexing.metamethod(cx, object.table, "__index")
  if not index then return x end
  local is_nil, path = arithmetic.equal(cx, x, NIL), cx.path
  cx.path = is_nil.node and paths.narrow(path, is_nil.node, false) or path
  local inherited = index.kind == "table" and index ~= object.table and indexing.get(cx, index, key)
    or cx:call(index, { object.table, key })[1]
  cx.path = path
  return choose(cx, is_nil, inherited or NIL, x.kind == "maybe" and x.value or x)
end

local function as_array(cx, object, numbers)
  local is_exact = numbers.mark == "exact"
  local dtype = numbers.dtype == "float64" and not is_exact and cx.dtype or numbers.dtype
  object.array = object.array or { shape = numbers.shape, low = numbers.low, high = numbers.high, is_exact = is_exact }
  object.array.node = object.array.node or library.array(numbers.flat, dtype, "cpu")
  return arrays.whole(object.array)
end

local function get_from(cx, object, key)
  if object.is_vague then return unknown(cx) end
  if key.kind == "static" then return get_known(cx, object, key) end
  local numbers = object.outer and object.snapshot:numbers(object.outer)
  if numbers then return indexing.get(cx, as_array(cx, object, numbers), key) end
  local keys, is_covered = candidates(cx, object, key)
  local result, items = not is_covered and NIL or nil, {}
  for i, k in ipairs(keys) do
    items[i] = raw_get(cx, object, k)
  end
  for i, x in ipairs(whole.kept_exact(cx, items)) do
    result = result and choose(cx, arithmetic.compare(cx, "equal", key, static(keys[i])), x, result) or x
  end
  return result
end

---The entries of a table or a row from 1 to its length, which must be known.
---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param first? vgpu.Scalar
---@param last? vgpu.Scalar
---@return vgpu.Scalar[]
function indexing.unpack(cx, x, first, last)
  local items = {}
  first, last = first or static(1), last or indexing.length(cx, x)
  local is_known = scalars.is_static(first, "number") and scalars.is_static(last, "number")
  if not (is_known or cx.is_trial) then cx:refuse("a list whose length is known only at run time") end
  if is_known and last.value - first.value >= MOST_CHOICES then
    cx:refuse("a list of more than %d values", MOST_CHOICES)
  end
  for k = is_known and first.value or 1, is_known and last.value or 16 do
    items[#items + 1] = is_known and indexing.get(cx, x, static(k), true) or unknown(cx)
  end
  return items
end

---The part of a tensor at one position, or at a list of them.
---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param key vgpu.Scalar
---@return vgpu.Scalar
function indexing.part(cx, x, key)
  for _, position in ipairs(key.kind == "table" and indexing.unpack(cx, key) or { key }) do
    x = arrays.part(cx, x, position)
  end
  return x
end

local function array_field(cx, x, name)
  if indexing.methods[name] then return static(indexing.methods[name], name) end
  if x.sample then return unknown(cx) end
  local shape = { unpack(x.array.shape, x.axes + 1) }
  if name == "shape" then return cx:admit(shape, "shape") end
  if name == "size" or name == "ndim" then return static(name == "size" and arguments.size(shape) or #shape) end
  cx:refuse("'%s' of %s (a kernel works on single elements)", name, describe(x))
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param key vgpu.Scalar
---@param is_raw? boolean whether to leave __index out
---@return vgpu.Scalar
function indexing.get(cx, x, key, is_raw)
  if x.kind == "maybe" and (x.value.kind == "table" or is_array(x.value)) then
    return scalars.choose(x.node, indexing.get(cx, x.value, key, is_raw), NIL, cx.dtype)
  end
  local name = scalars.is_static(key, "string") and key.value
  if is_array(x) then return name and array_field(cx, x, name) or arrays.read(cx, indexing.part(cx, x, key)) end
  if x.kind ~= "table" then cx:refuse(name and "the field '%s' of %s" or "%s %s", name or "indexing", describe(x)) end
  key = checked_key(cx, key)
  return for_its_object(cx, x, function(object)
    local own = get_from(cx, object, key)
    local has_inherited = object.outer and key.kind == "static" -- the snapshot reads through __index
    return (is_raw or has_inherited) and own or or_inherited(cx, object, key, own)
  end)
end

-- ---- Writing ----

---Writes to an element of a Ref, or to each element of a row.
---@param cx vgpu.Compilation
---@param part vgpu.Scalar
---@param how "set"|"add"
---@param x vgpu.Scalar
function indexing.write(cx, part, how, x)
  local size = part.array and part.array.shape[part.axes + 1]
  if not size then return arrays.write(cx, part, how, x) end
  if size > MOST_CHOICES then cx:refuse("a write to a whole row of more than %d elements", MOST_CHOICES) end
  local items = not (scalars.is_number(x) or scalars.is_boolean(x)) and indexing.unpack(cx, x)
  if items and #items ~= size and not cx.is_trial then
    cx:refuse("a write of %d values to a row of %d", #items, size)
  end
  for k = 1, size do
    indexing.write(cx, arrays.part(cx, part, static(k)), how, items and (items[k] or items[1]) or x)
  end
end

local function put(cx, object, key, x, condition)
  local old = objects.get(cx.state, object, key)
  if old == NIL and type(key) == "number" then
    cx.oldest_grown = math.min(cx.oldest_grown, object.made_at or 0)
    object.grows_by_turns = object.grows_by_turns or cx.loop_depth > object.loop_depth
  end
  if may_be_nil(old) or may_be_nil(x) then object.resizes = (object.resizes or 0) + 1 end
  objects.set(cx, object, key, choose(cx, condition, x, old))
end

-- A table gains keys only where those are few, and never from turn to turn.
local function set_at_run_time(cx, object, key, x, condition)
  local keys, is_covered = candidates(cx, object, key)
  local low, high = scalars.range(key)
  if not is_covered and low and high - low < MOST_CHOICES and object.loop_depth >= cx.loop_depth then
    keys, is_covered = {}, true
    for k = low, high do
      keys[k - low + 1] = k
    end
  end
  local hits, found = {}, false
  for i, k in ipairs(keys) do
    hits[i] = arithmetic.compare(cx, "equal", key, static(k))
    found = library.logical_or(found, scalars.node_as(hits[i], "bool"))
  end
  if not is_covered and (#keys == 0 or object.grows_by_turns) then
    object.is_vague = cx.is_trial
      or cx:refuse("a table that grows at run time (fill it first, in a `for` of at most %d known turns)", MOST_CHOICES)
    return
  end
  if not is_covered then
    local is_missing = library.logical_and(scalars.node_as(condition, "bool"), library.logical_not(found))
    assertions.keep(cx, arithmetic.fail_where(cx, is_missing))
  end
  for i, k in ipairs(keys) do
    put(cx, object, k, x, both(condition, hits[i]))
  end
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param key vgpu.Scalar
---@param value vgpu.Scalar
function indexing.set(cx, x, key, value)
  if x.kind == "maybe" and x.value.kind == "table" then
    assertions.keep(cx, arithmetic.fail_where(cx, library.logical_not(x.node)))
    x = x.value
  end
  if is_array(x) and not scalars.is_static(key, "string") then
    return indexing.write(cx, indexing.part(cx, x, key), "set", value)
  end
  if x.kind ~= "table" then cx:refuse("a write to a field of %s", describe(x)) end
  key = checked_key(cx, key)
  cx.picking_turns = bit.bor(cx.picking_turns, key.turns or 0)
  for _, object in ipairs(x.objects) do
    if object.outer then
      cx:refuse("a write to %s from outside the kernel (write to a Ref in a vg.kernel)", describe(object.table))
    end
    if indexing.metamethod(cx, object.table, "__newindex") then cx:refuse("a write to a table that has __newindex") end
    local condition = is_object(x, object)
    if key.kind == "static" then put(cx, object, key.value, value, condition) end
    if key.kind ~= "static" and not object.is_vague then set_at_run_time(cx, object, key, value, condition) end
  end
end

-- ---- Length ----

local function length_of(cx, object)
  if object.outer then return static(object.snapshot:list(object.outer).length) end
  if object.is_vague then return arrays.length(unknown(cx)) end
  local count = 0
  while not scalars.same(objects.get(cx.state, object, count + 1), NIL) do
    count = count + 1
  end
  local length = static(count)
  for k = count, 1, -1 do
    local x = objects.get(cx.state, object, k)
    if x.kind == "maybe" then length = choose(cx, arithmetic.equal(cx, x, NIL), static(k - 1), length) end
  end
  return length
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@return vgpu.Scalar
function indexing.length(cx, x)
  if x.kind == "maybe" and (x.value.kind == "table" or is_array(x.value)) then
    return scalars.choose(x.node, indexing.length(cx, x.value), NIL, cx.dtype)
  end
  if scalars.is_static(x, "string") then return static(#x.value) end
  local length = is_array(x) and arrays.length(x)
    or x.kind == "table"
      and for_its_object(cx, x, function(object)
        return length_of(cx, object)
      end)
  return length or cx:refuse("the length of %s", describe(x))
end

return indexing
