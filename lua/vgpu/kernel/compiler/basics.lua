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
    if sets[type(key)] and (object.outer or given(x)) then sets[type(key)][key] = true end
  end
  for _, set in ipairs { sets.number, sets.string } do
    local sorted = arguments.sorted_keys(set)
    table.move(sorted, 1, #sorted, #keys + 1, keys)
  end
  return keys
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
  local counter = make_counter(cx, ONE, keys and static(#keys) or indexing.length(cx, x), ONE)
  if keys and not counter.values then cx:refuse("`pairs` over a table of %d entries (use ipairs)", #keys) end
  return counter, function(counted)
    local key = keys and static(keys[counted.value]) or counted
    return { key, indexing.get(cx, x, key) }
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
  local list = objects.make(cx, "select")
  for k, x in ipairs(items) do
    objects.set(cx, list, k, x)
  end
  return { indexing.get(cx, list.table, which) }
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

local function step(cx, position, by)
  return arithmetic.binary(cx, "add", position, static(by))
end

functions[table.insert] = function(cx, x, value, more)
  if more then cx:refuse("table.insert at a position (it can only append)") end
  indexing.set(cx, x, step(cx, indexing.length(cx, x), 1), value or NIL)
  return {}
end

functions[table.remove] = function(cx, x, more)
  if more then cx:refuse("table.remove at a position (it can only take the last)") end
  local last = indexing.length(cx, x)
  local value = indexing.get(cx, x, last)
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
