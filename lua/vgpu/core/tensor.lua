-- What a handle does in Lua: properties, methods, indexing and operators.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local lookup = require "vgpu.names.lookup"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, calls = engine.C, registry.library, registry.calls
local describe, present = values.describe, values.present

-- Makes a metamethod one of the library's public functions. Taking `...` keeps LuaJIT from starting a trace here, which
-- it would shape for whichever metamethod was hot first, and then send all the others through.
local function named(name, f)
  local function public(...)
    if host.outside_trace and host.in_finaliser() then return host.outside_trace(public, ...) end
    return (f(...))
  end
  errors.names[public] = name
  return public
end

---@type table<string, fun(x: vgpu.Tensor): any>
local properties = {
  shape = values.shape,
  dtype = function(x)
    return values.dtype(x).name
  end,
  ndim = function(x)
    return describe(x).ndim
  end,
  size = function(x)
    if describe(x).limited ~= 0 then values.refuse_varying() end
    return (C.vg_axis_size(x, 0))
  end,
  nbytes = function(x)
    return x.size * values.dtype(x).size
  end,
  device = function(x)
    return describe(x).device
  end,
  T = named("T", function(x)
    return (library.transpose(x))
  end),
  mT = named("mT", function(x)
    return (library.matrix_transpose(x))
  end),
}

local methods = {}

local modules, INDEX = host.modules, "vgpu.core.index"

local meta = {}

-- These two take `...` for the same reason as `named`.
function meta.__index(...)
  local x, key = ...
  if type(key) ~= "string" or key == "..." then return (modules[INDEX].read_for_user(x, key)) end
  local property = properties[key]
  if property then return (property(x)) end
  return methods[key] or (lookup.remember(methods, "", key, properties))
end

function meta.__newindex(...)
  local x, key, stored = ...
  if host.outside_trace and host.in_finaliser() then return host.outside_trace(meta.__newindex, x, key, stored) end
  if not values.is_ref(x) then
    errors.raise("tensors never change: write to a Ref from vg.ref(x), or make a changed copy with x:at(index):set(v)")
  end
  if rawequal(key, nil) then errors.expected("an index", key) end
  modules[INDEX].write(x, key, stored, C.VG_UPDATE_SET)
end
errors.names[meta.__newindex] = "index"

meta.__len = named("#", function(x)
  local description = describe(x)
  if description.limited % 2 == 1 then values.refuse_varying() end
  return description.ndim > 0 and C.vg_axis_size(x, 1) or errors.raise("a 0-d tensor has no length")
end)

local function next_row(x, i)
  if i < #x then return i + 1, x[i + 1] end
end

function meta.__ipairs(x)
  return next_row, x, 0
end
meta.__pairs = meta.__ipairs

meta.__tostring = named("tostring", function(x)
  return (host.modules["vgpu.core.format"].show(x))
end)

meta.__concat = named("..", function(a, b)
  for _, side in ipairs { type(a), type(b) } do
    if side ~= "string" and side ~= "number" and side ~= "cdata" then errors.raise("cannot join text to a %s", side) end
  end
  return tostring(a) .. tostring(b)
end)

-- Operators are always the built-in ops, whatever users register.
local OPERATORS = { add = "add", sub = "subtract", mul = "multiply", div = "divide", mod = "remainder", pow = "power" }
for event, name in pairs(OPERATORS) do
  meta["__" .. event] = named(name, function(a, b)
    calls[name] = (calls[name] or 0) + 1
    return (present(library[name](a, b)))
  end)
end
meta.__unm = named("negative", function(x)
  calls.negative = (calls.negative or 0) + 1
  return (library.negative(x))
end)

local function refuse_traced(a, b)
  a, b = describe(a), describe(b)
  if not (a.traced or b.traced) then return end
  local are_numbers = (a.weak or not a.traced) and (b.weak or not b.traced)
  errors.raise(
    "a traced value cannot be compared yet, so Lua cannot branch on it: %suse vg.cond or vg.where",
    are_numbers and "if it is a number given to jit, list its position in {static = {...}}; otherwise " or ""
  )
end

local function compare_items(op, advice, a, b)
  local result = library[op](a, b)
  refuse_traced(a, b)
  if result.size == 1 then return values.item(result) end
  errors.raise(
    "needs one element on each side, not shape %s: compare elementwise with %s",
    arguments.show_shape(result.shape),
    advice
  )
end

-- Lua turns `a > b` into `b < a`, so which was written is not known. The advice is the tensor's own method.
local function order_event(symbol, op, below, above)
  local methods_by_side = { (":%s()"):format(below), (":%s()"):format(above) }
  local for_two = (":%s() for <%s, or :%s() for >%s"):format(below, symbol:sub(2), above, symbol:sub(2))
  return named(symbol, function(a, b)
    local advice = not values.is_handle(b) and methods_by_side[1] or not values.is_handle(a) and methods_by_side[2]
    return (compare_items(op, advice or for_two, a, b))
  end)
end

meta.__lt = order_event("<", "less", "lt", "gt")
meta.__le = order_event("<=", "less_equal", "le", "ge")

local function is_list(value)
  local first = type(value) == "table" and not getmetatable(value) and type(value[1])
  return first == "number" or first == "boolean" or first == "table" or (first and values.is_complex_number(value[1]))
end

meta.__eq = named("==", function(a, b)
  if not values.is_handle(a) then
    a, b = b, a
  end
  if values.is_ref(a) or values.is_ref(b) then
    if values.is_handle(b) then return a._node == b._node end
  end
  if values.is_handle(b) or is_list(b) then
    refuse_traced(a, b)
    return (values.item(library.array_equal(a, b)))
  end
  local is_scalar = type(b) == "number" or type(b) == "boolean" or arguments.is_wide_integer(b)
  return (is_scalar or values.is_complex_number(b)) and (compare_items("equal", ":eq()", a, b))
end)

local tensor, is_attached = {}, false

---Gives handles their behaviour. It must come before the first handle is made, and LuaJIT allows it only once.
function tensor.attach()
  if not is_attached then ffi.metatype(engine.Value, meta) end
  is_attached = true
end

return tensor
