-- What a kernel's variables hold while it is compiled, and how values from different paths become one.
--
--   static    `value`, a Lua value that is known, and is no table. `turns` has a bit for each unrolled loop that it
--             follows from
--   float     `node`, in the kernel's dtype; from `low` to `high` if it is known to be whole
--   int       `node`, an int32 from `low` to `high`. Only these ranges are sure enough to spare a check
--   bool      `node`
--   maybe     `value` where the bool `node` is true, and elsewhere `absent`: a static nil or false, or if unset, either
--   table     one of `objects` (see objects.lua); where there are several, `node` is its id
--   array     a part of the tensor `array`: `node` counts the parts that have its first `axes` positions chosen
--   conflict  values of kinds that cannot be merged, which is an error only if it is used
--
-- whole.lua explains a number's `double`, `single`, `exact`, `bits` and `counts`, and affine.lua its `affine`. What was
-- read from an array has the checked `position`, so that testing it for nil keeps the check. While a function is on
-- trial, its arguments are `untyped`: see arrays.unknown. A form is a value without its nodes.

local bit = require "bit"
local engine = require "vgpu.core.engine"
local dtypes = require "vgpu.core.dtypes"
local library = require("vgpu.names.registry").library
local values = require "vgpu.core.values"

local scalars = {}

---@class vgpu.Scalar
---@field kind "static"|"float"|"int"|"bool"|"maybe"|"table"|"array"|"conflict"
---@field [string] any

local LOWEST, HIGHEST = -2 ^ 31, 2 ^ 31 - 1
local VAST, EXACT_IN_FLOAT32, WORDS = 2 ^ 200, 2 ^ 24, 2 ^ 32
local MOST_COUNTED, FAR = HIGHEST - 1, 2 ^ 30
scalars.LOWEST, scalars.HIGHEST, scalars.VAST, scalars.MOST_COUNTED = LOWEST, HIGHEST, VAST, MOST_COUNTED
scalars.FAR = FAR

---@param value any
---@param name? string what the source calls it
---@return vgpu.Scalar
local function static(value, name)
  return { kind = "static", value = value, name = name }
end
scalars.static = static

local NIL, FALSE, TRUE, CONFLICT = static(nil), static(false), static(true), { kind = "conflict" }
scalars.NIL, scalars.TRUE, scalars.CONFLICT = NIL, TRUE, CONFLICT

---@param value number|boolean
---@param dtype string
---@return vgpu.Tensor
local function constant(value, dtype)
  return engine.make(engine.C.vg_full, values.operand(value), dtypes.get(dtype).id, 0, nil, "cpu")
end
scalars.constant = constant

---@param x vgpu.Scalar
---@param lua_type string
---@return boolean
local function is_static(x, lua_type)
  return x.kind == "static" and type(x.value) == lua_type
end
scalars.is_static = is_static

---@param x vgpu.Scalar
---@return boolean
function scalars.is_number(x)
  return x.kind == "float" or x.kind == "int" or is_static(x, "number")
end

---@param x vgpu.Scalar
---@return boolean
function scalars.is_boolean(x)
  return x.kind == "bool" or is_static(x, "boolean")
end

---The range of a value that an int32 can hold.
---@param x vgpu.Scalar
---@return number? low
---@return number high
function scalars.range(x)
  if x.kind == "int" then return x.low, x.high end
  local n = is_static(x, "number") and x.value
  if n and n % 1 == 0 and n >= LOWEST and n <= HIGHEST and 1 / n ~= -math.huge then return n, n end
  return nil, 0
end

---The range of a number that is known to be whole.
---@param x vgpu.Scalar
---@return number? low
---@return number high
function scalars.whole_range(x)
  if is_static(x, "number") and x.value % 1 == 0 and math.abs(x.value) < VAST then return x.value, x.value end
  return x.low, x.high
end

---Whether it may be a whole number that float32 cannot hold.
---@param x vgpu.Scalar
---@return boolean
function scalars.is_wide(x)
  local low, high = scalars.whole_range(x)
  return (x.bits or x.double or low and math.max(-low, high) > EXACT_IN_FLOAT32) and true or false
end

---Whether nothing but whole numbers has gone into it.
---@param x vgpu.Scalar
---@return boolean
local function is_precise(x)
  return (x.double or scalars.whole_range(x)) and true or false
end
scalars.is_precise = is_precise

---@param node vgpu.Tensor
---@return vgpu.Scalar
function scalars.float(node)
  return { kind = "float", node = node }
end

---@param node vgpu.Tensor
---@param low? number
---@param high? number
---@return vgpu.Scalar
function scalars.int(node, low, high)
  return { kind = "int", node = node, low = low or LOWEST, high = high or HIGHEST }
end

---What bit.tobit gives.
---@param x vgpu.Scalar a number
---@return vgpu.Tensor
function scalars.word(x)
  if x.kind == "static" then -- tobit itself ends at 2^51
    return constant(bit.tobit(x.value % 1 == 0 and x.value % WORDS or x.value), "int32")
  end
  return x.bits or x.kind == "int" and x.node or library.astype(library.rint(x.node), "int32")
end

---@param x vgpu.Scalar a number or a boolean
---@param dtype string
---@return vgpu.Tensor
local function node_as(x, dtype)
  if x.kind == "static" then return constant(x.value, dtype) end
  return dtype == "float32" and x.single or dtype == "float64" and x.exact or library.astype(x.node, dtype)
end
scalars.node_as = node_as

---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return boolean
local function same(a, b)
  if a == b or a.kind ~= "static" or b.kind ~= "static" then return a == b end
  return rawequal(a.value, b.value) and (a.value ~= 0 or 1 / a.value == 1 / b.value)
end
scalars.same = same

---A value as what it is when it counts as true, and when it counts as false.
---@param x vgpu.Scalar
---@return vgpu.Scalar? truthy
---@return vgpu.Scalar|false|nil falsy nil if it never counts as false, and false if it may be either nil or false
function scalars.sides(x)
  if x.kind == "maybe" then return x.value, x.absent or false end
  if x.kind == "bool" then return TRUE, FALSE end
  if x.kind == "static" and not x.value then return nil, x end
  return x, nil
end

---Whether it is a count, or is small enough to start one.
---@param x vgpu.Scalar
---@return boolean?
local function can_count(x)
  local low, high = scalars.range(x)
  return x.counts or low and math.max(-low, high) <= FAR
end
scalars.can_count = can_count

local function join_numbers(a, b)
  local form = { kind = scalars.range(a) and scalars.range(b) and "int" or "float" }
  local a_low, a_high = scalars.whole_range(a)
  local b_low, b_high = scalars.whole_range(b)
  if a_low and b_low then
    form.low, form.high = math.min(a_low, b_low), math.max(a_high, b_high)
  end
  local is_wide = form.kind == "float" and (scalars.is_wide(a) or scalars.is_wide(b))
  local are_precise = (is_precise(a) or a.exact or is_wide and a.kind == "static")
    and (is_precise(b) or b.exact or is_wide and b.kind == "static")
  form.double = (is_wide or a.exact or b.exact) and are_precise and true or nil
  form.bits = is_wide and (form.low or not form.double) and true or nil
  form.counts = (a.counts or b.counts) and can_count(a) and can_count(b) or nil
  form.untyped, form.sample, form.axes = a.untyped or b.untyped, a.sample or b.sample, a.axes or b.axes
  return form
end

local function join_tables(a, b)
  local objects, seen = {}, {}
  for _, list in ipairs { a.objects, b.objects } do
    for _, object in ipairs(list) do
      objects[#objects + 1], seen[object] = not seen[object] and object or nil, true
    end
  end
  return #objects == 1 and objects[1].table or { kind = "table", objects = objects }
end

local function join_as_maybe(a, b)
  local a_value, a_absent = scalars.sides(a)
  local b_value, b_absent = scalars.sides(b)
  if a_absent == nil and b_absent == nil then return CONFLICT end
  local value = a_value and b_value and scalars.join(a_value, b_value) or a_value or b_value or TRUE
  local absent = a_absent or b_absent
  if a_absent ~= nil and b_absent ~= nil then absent = a_absent and b_absent and same(a_absent, b_absent) and absent end
  return value == CONFLICT and CONFLICT or { kind = "maybe", value = value, absent = absent or nil }
end

---The form that can hold both.
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function scalars.join(a, b)
  if a.kind == "conflict" or b.kind == "conflict" then return CONFLICT end
  if a.kind == "static" and same(a, b) then return a end
  if scalars.is_number(a) and scalars.is_number(b) then return join_numbers(a, b) end
  if a.untyped or b.untyped then
    return { kind = "float", untyped = true, bits = a.bits or b.bits, sample = a.sample or b.sample, axes = 0 }
  end
  if scalars.is_boolean(a) and scalars.is_boolean(b) then return { kind = "bool" } end
  if a.kind == "table" and b.kind == "table" then return join_tables(a, b) end
  if a.kind == "array" and b.kind == "array" and a.array == b.array and a.axes == b.axes then
    return { kind = "array", array = a.array, axes = a.axes }
  end
  return join_as_maybe(a, b)
end

---A form for what a loop carries: it holds both, and so much more that a few rounds of this settle it.
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar
function scalars.widen(a, b)
  local form = scalars.join(a, b)
  if form.kind == "int" then
    form.counts = can_count(form) or nil
    form.low, form.high = form.counts and -MOST_COUNTED or LOWEST, form.counts and MOST_COUNTED or HIGHEST
  elseif form.low then
    form.high = math.max(-form.low, form.high) <= WORDS and WORDS or VAST
    form.low, form.double, form.bits = -form.high, true, true
  end
  if form.kind == "maybe" then form.value = scalars.widen(form.value, form.value) end
  return form
end

---Whether a widened form can hold a value.
---@param form vgpu.Scalar
---@param x vgpu.Scalar
---@return boolean
function scalars.holds(form, x)
  local joined = scalars.join(form, x)
  if joined.kind ~= form.kind or joined.low ~= form.low or joined.high ~= form.high then return false end
  if joined.double ~= form.double or joined.counts ~= form.counts or (joined.bits and not form.bits) then
    return false
  end
  if form.kind == "table" then return #joined.objects == #form.objects end
  return form.kind ~= "maybe" or (not joined.absent == not form.absent and scalars.holds(form.value, joined.value))
end

---Whether it has no nodes.
---@param x vgpu.Scalar
---@return boolean
local function is_fixed(x)
  return x.kind == "static" or x.kind == "conflict" or (x.kind == "table" and #x.objects == 1)
end
scalars.is_fixed = is_fixed

---Which of its objects a table is.
---@param x vgpu.Scalar
---@return vgpu.Tensor
function scalars.object_id(x)
  return x.node or constant(x.objects[1].id, "int32")
end

local NODE_DTYPES = { int = "int32", array = "int32", bool = "bool", maybe = "bool" }

-- As near to 0 as the form allows: a count at the end of its range would seem to have run out.
local function placeholder(form)
  return static(math.max(form.low or 0, math.min(form.high or 0, 0)))
end

---Appends the nodes of x in a form. Where x has nothing to give, or is nil, they are valid placeholders.
---@param nodes vgpu.Tensor[]
---@param x vgpu.Scalar?
---@param form vgpu.Scalar
---@param dtype string the kernel's
---@return vgpu.Tensor[] nodes
function scalars.flatten(nodes, x, form, dtype)
  if is_fixed(form) then return nodes end
  if form.kind == "table" then
    nodes[#nodes + 1] = scalars.object_id(x and x.kind == "table" and x or form.objects[1].table)
    return nodes
  end
  if form.kind ~= "maybe" then
    local own_dtype = NODE_DTYPES[form.kind] or form.double and "float64" or dtype
    x = x and (x.node or scalars.is_number(x) or scalars.is_boolean(x)) and x or placeholder(form)
    nodes[#nodes + 1] = node_as(x, own_dtype)
    if form.double then nodes[#nodes + 1] = node_as(x, "float32") end
    if form.bits then nodes[#nodes + 1] = scalars.word(scalars.is_number(x) and x or static(0)) end
    return nodes
  end
  local value, absent = scalars.sides(x or NIL)
  nodes[#nodes + 1] = x and value and absent ~= nil and x.node or constant(value ~= nil, "bool")
  return scalars.flatten(nodes, value, form.value, dtype)
end

---A value of a form, from nodes in the order that `flatten` gives them.
---@param form vgpu.Scalar
---@param take fun(): vgpu.Tensor
---@return vgpu.Scalar
function scalars.build(form, take)
  if is_fixed(form) then return form end
  local x = { kind = form.kind, node = take(), low = form.low, high = form.high, absent = form.absent }
  x.array, x.axes, x.objects, x.untyped, x.sample = form.array, form.axes, form.objects, form.untyped, form.sample
  x.double, x.counts, x.single = form.double, form.counts, form.double and take() or nil
  x.bits = form.bits and take() or nil
  x.value = form.kind == "maybe" and scalars.build(form.value, take) or nil
  return x
end

---@param condition vgpu.Tensor
---@param a vgpu.Scalar where it is true
---@param b vgpu.Scalar
---@param dtype string
---@return vgpu.Scalar
function scalars.choose(condition, a, b, dtype)
  if same(a, b) then return a end
  if same(a, TRUE) and same(b, FALSE) then return { kind = "bool", node = condition } end
  local form, taken = scalars.join(a, b), 0
  local yes, no = scalars.flatten({}, a, form, dtype), scalars.flatten({}, b, form, dtype)
  return scalars.build(form, function()
    taken = taken + 1
    return library.where(condition, yes[taken], no[taken])
  end)
end

---@param x vgpu.Scalar
---@return string
function scalars.describe(x)
  if x.kind == "conflict" then return "a function, a tensor, a string or a type that is chosen at run time" end
  if x.kind == "maybe" then return scalars.describe(x.value) end
  local kind, name = x.kind == "bool" and "boolean" or "number", x.name
  if x.kind == "static" then kind = type(x.value) end
  if x.kind == "table" then
    kind, name = "table", x.objects[1].name
  elseif x.kind == "array" then
    kind, name = x.axes > 0 and "row of a tensor" or x.array.is_ref and "Ref" or "tensor", x.axes == 0 and x.array.name
  end
  if not name then return kind == "nil" and "nil" or "a " .. kind end
  return kind == "nil" and ("'%s', which is nil,"):format(name) or ("the %s '%s'"):format(kind, name)
end

return scalars
