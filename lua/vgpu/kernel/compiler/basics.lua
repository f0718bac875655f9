-- Lua's own functions for tables and values, and the methods of Refs, inside a kernel.

local arguments = require "vgpu.core.arguments"
local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local arrays = require "vgpu.kernel.compiler.arrays"
local assertions = require "vgpu.kernel.compiler.assertions"
local bit = require "bit"
local indexing = require "vgpu.kernel.compiler.indexing"
local make_counter = require "vgpu.kernel.compiler.counters"
local objects = require "vgpu.kernel.compiler.objects"
local pairs = require "vgpu.core.pairs"
local random = require "vgpu.kernel.compiler.random"
local scalars = require "vgpu.kernel.compiler.scalars"

local NIL, ONE, static, describe = scalars.NIL, scalars.static(1), scalars.static, scalars.describe

local basics = {}

---By the function, or by the name of one of vgpu's. Each takes the compilation and the arguments, and gives a list.
---@type table<function|string, fun(cx: vgpu.Compilation, ...: vgpu.Scalar): vgpu.Scalar[]>
local functions = { [math.random] = random.lua, rand = random.uniform, randn = random.normal }
basics.functions = functions

local function given(x)
  return x and not scalars.same(x, NIL) and x or nil
end

local function step(cx, position, by)
  return arithmetic.binary(cx, "add", position, static(by))
end

-- ---- Generic `for` ----

local function by_position() end
local function by_key() end

functions[ipairs] = function(_, x)
  return { static(by_position), x or NIL, static(0) }
end

functions[_G.pairs] = function(_, x)
  return { static(by_key), x or NIL, NIL }
end

-- Lua gives no order, so this is one: numbers, then strings.
local function keys_of(cx, object)
  local sets, keys = { number = {}, string = {} }, {}
  for key, value in pairs(object.outer or object.cells) do
    local x = not object.outer and cx.state.cells[value]
    if x and x.kind == "maybe" then cx:refuse("`pairs` over a table whose keys are known only at run time") end
    if object.outer or given(x) and key ~= objects.METATABLE then
      if not sets[type(key)] then cx:refuse("`pairs` over a table that has a %s for a key", type(key)) end
      sets[type(key)][key] = true
    end
  end
  for _, set in ipairs { sets.number, sets.string } do
    local sorted = arguments.sorted_keys(set)
    table.move(sorted, 1, #sorted, #keys + 1, keys)
  end
  return keys
end

local function count_resizes(x)
  local count = 0
  for _, object in ipairs((x.kind == "maybe" and x.value or x).objects or {}) do
    count = count + (object.resizes or 0)
  end
  return count
end

-- The turns are counted before the loop, whereas Lua looks for the next entry after each.
local function turn_checker(cx, x, keys)
  local resizes = count_resizes(x)
  return function(counted, goes_on)
    if count_resizes(x) == resizes or keys and not goes_on.value then return end
    local key = keys and static(keys[counted.value + 1]) or step(cx, counted, 1)
    local following = indexing.get(cx, x, key, true)
    local is_last = following.kind == "maybe" and arithmetic.equal(cx, following, NIL) or static(not given(following))
    local is_as_counted = arithmetic.equal(cx, arithmetic.invert(is_last), goes_on)
    assertions.assert(cx, is_as_counted, static("a table gained or lost entries while a `for` went through it"))
  end
end

-- ipairs stops at the first gap of a captured list, which `#` may not.
local function length_to_gap(cx, x)
  local object = x.kind == "table" and not x.node and x.objects[1]
  if not (object and object.outer) then return indexing.length(cx, x) end
  local items, count = object.snapshot:list(object.outer).items, 0
  while not rawequal(items[count + 1], nil) do
    count = count + 1
  end
  return static(count)
end

---What a generic `for` goes through.
---@param cx vgpu.Compilation
---@param iterator vgpu.Scalar
---@param x vgpu.Scalar
---@return vgpu.Counter
---@return fun(counted: vgpu.Scalar): vgpu.Scalar[] variables
---@return boolean must_unroll
function basics.iterate(cx, iterator, x)
  local keys
  if iterator.value ~= by_position and iterator.value ~= by_key then
    cx:refuse("a `for` over an iterator other than ipairs and pairs")
  elseif iterator.value == by_key and not x.sample then
    if x.kind ~= "table" or x.node then
      cx:refuse("`pairs` over %s", x.node and x.objects and "a choice of tables" or describe(x))
    end
    keys = not x.objects[1].is_vague and keys_of(cx, x.objects[1])
  end
  local counter = make_counter(cx, ONE, keys and static(#keys) or length_to_gap(cx, x), ONE)
  if keys and not counter.values then cx:refuse("`pairs` over a table of %d entries (use ipairs)", #keys) end
  counter.check_turn = turn_checker(cx, x, keys)
  return counter, function(counted)
    local key = keys and static(keys[counted.value]) or counted
    return { key, indexing.get(cx, x, key, true) }
  end, keys and true or false
end

-- ---- Values ----

functions[assert], functions[error] = assertions.assert, assertions.error

functions[unpack] = function(cx, x, first, last)
  return indexing.unpack(cx, x or NIL, given(first), given(last))
end

functions[select] = function(cx, which, ...)
  local items = { ... }
  if which.value == "#" then return { static(#items) } end
  if scalars.is_static(which, "number") and which.value ~= 0 and which.value >= -#items then
    cx.picking_turns = bit.bor(cx.picking_turns, which.turns or 0)
    return { select(which.value, ...) }
  end
  local call = cx.frame.prototype.code[cx.frame.pc]
  local is_for_one = (call.op == "CALL" or call.op == "CALLM") and call.b == 2
  local list, selected = objects.make(cx, "select"), {}
  for k, x in ipairs(items) do
    objects.set(cx, list, k, x)
  end
  which = arithmetic.number(cx, which, "a call of select with")
  local is_from_end = arithmetic.compare(cx, "less", which, static(0))
  local from_end = step(cx, which, #items + 1)
  which = is_from_end.node and scalars.choose(is_from_end.node, from_end, which, cx.dtype)
    or is_from_end.value and from_end
    or which
  for k = 1, is_for_one and 1 or #items do
    selected[k] = given(indexing.get(cx, list.table, k == 1 and which or step(cx, which, k - 1))) or NIL
  end
  while selected[#selected] == NIL do
    selected[#selected] = nil
  end
  return selected
end

local TYPES = { float = "number", int = "number", bool = "boolean", table = "table", array = "table" }

functions[type] = function(cx, x)
  local name = x.kind == "static" and type(x.value) or TYPES[x.kind]
  return { static(name or cx:refuse("the type of a value that may have several")) }
end

-- ---- Tables ----

functions[setmetatable] = function(cx, x, meta)
  if x.kind ~= "table" or x.node or x.objects[1].outer then cx:refuse("setmetatable on %s", describe(x)) end
  objects.set(cx, x.objects[1], objects.METATABLE, meta or NIL)
  return { x }
end

functions[table.insert] = function(cx, x, value, more)
  if more then cx:refuse("table.insert at a position (it can only append)") end
  indexing.set(cx, x, step(cx, indexing.length(cx, x), 1), value or NIL)
  return {}
end

functions[table.remove] = function(cx, x, more)
  if more then cx:refuse("table.remove at a position (it can only take the last)") end
  local last = indexing.length(cx, x)
  if x.kind == "table" and given(indexing.get(cx, x, static(0), true)) then
    local has_entries = arithmetic.compare(cx, "less", static(0), last)
    assertions.assert(cx, has_entries, static("table.remove on an empty list that has an entry at 0"))
  end
  local value = indexing.get(cx, x, last, true)
  indexing.set(cx, x, last, NIL)
  return { value }
end

-- ---- Refs ----

local function part_of(cx, x, index)
  if not (x and (x.kind == "array" or x.sample)) then
    cx:refuse("an access to %s, which is no Ref,", describe(x or NIL))
  end
  return given(index) and indexing.part(cx, x, index) or x
end

function functions.get(cx, x, index)
  return { arrays.read(cx, part_of(cx, x, index)) }
end

for name, how in pairs { set = "set", addupdate = "add" } do
  functions[name] = function(cx, x, value, index)
    indexing.write(cx, part_of(cx, x, index), how, value or NIL)
    return {}
  end
end

for name, method in pairs(indexing.methods) do
  functions[method] = functions[name]
end

return basics
