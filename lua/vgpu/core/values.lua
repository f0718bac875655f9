-- The passage between Lua's values and the engine's: operands in; descriptions, items and lists out.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local pairs = require "vgpu.core.pairs"

local C, Value = engine.C, engine.Value
local istype, type = ffi.istype, type
local REF, NUMBER, BOOLEAN = C.VG_REF, C.VG_NUMBER, C.VG_BOOLEAN

local values = {}

---@type any
local Description = ffi.typeof("vg_details")
---@type any
local Element = ffi.typeof("vg_element")

---@type any, any
local Complex, SingleComplex = ffi.typeof("complex double"), ffi.typeof("complex float")

local EXACT = 2 ^ 53
local MOST_LIST_ITEMS = 2 ^ 27 -- as many as a LuaJIT table can hold

---Whether it is a handle: a tensor or a Ref.
---@param value any
---@return boolean
local function is_handle(value)
  return type(value) == "cdata" and istype(Value, value)
end
values.is_handle = is_handle

---@param value any
---@return boolean
function values.is_ref(value)
  return is_handle(value) and value._kind == REF
end

---@param value any
---@return boolean
function values.is_tensor(value)
  return is_handle(value) and value._kind ~= REF
end

---Walks with a list of its own, since tables may be deep or contain themselves.
---@param root table
---@return vgpu.Tensor[] handles those in it, at any depth
function values.find_handles(root)
  local handles, seen, pending = {}, {}, { root }
  while #pending > 0 do
    for _, item in pairs(table.remove(pending)) do
      if is_handle(item) then
        handles[#handles + 1] = item
      elseif type(item) == "table" and not seen[item] then
        seen[item], pending[#pending + 1] = true, item
      end
    end
  end
  return handles
end

---Whether it is complex cdata, such as 1i.
---@param value any
---@return boolean
function values.is_complex_number(value)
  return istype(Complex, value) or istype(SingleComplex, value)
end

---What the engine can take as a value. Numbers stay weak.
---@param value vgpu.Operand
---@return vgpu.Tensor
local function operand(value)
  local kind = type(value)
  if kind == "number" then return (Value(nil, value, NUMBER)) end
  if istype(Value, value) then
    return value --[[@as vgpu.Tensor]]
  end
  if kind == "boolean" then return (Value(nil, value and 1 or 0, BOOLEAN)) end
  if kind == "table" then return host.modules["vgpu.core.lists"].to_tensor(value) end
  if values.is_complex_number(value) then
    ---@cast value any
    return (engine.make(C.vg_complex_number, value.re, value.im))
  end
  if kind == "cdata" then return host.modules["vgpu.core.lists"].to_tensor(value, nil, "cpu") end
  return errors.expected("a tensor, a number or a list", value)
end
values.operand = operand

---A real handle, even for a number.
---@param value vgpu.Operand
---@return vgpu.Tensor
function values.tensor(value)
  if istype(Value, value) then
    return value --[[@as vgpu.Tensor]]
  end
  return host.modules["vgpu.core.lists"].to_tensor(value)
end

---A vg_details, which all the values that are alike share.
---@class vgpu.Description
---@field dtype vgpu.Dtype
---@field ndim integer
---@field device string
---@field limited integer
---@field traced boolean
---@field weak boolean
---@field whole boolean

---@type table<number, vgpu.Description>
local descriptions = {}

local function describe_afresh(x)
  local found = Description()
  engine.check(C.vg_detail(found, x))
  local description = { dtype = dtypes.by_key[found.dtype], ndim = found.ndim, device = ffi.string(found.device) }
  description.limited, description.traced = found.limited, found.traced
  description.weak, description.whole = found.weak, found.whole
  descriptions[C.vg_details_key(x)] = description
  return description
end

---@param x vgpu.Operand
---@return vgpu.Description
local function describe(x)
  x = operand(x)
  return descriptions[C.vg_details_key(x)] or describe_afresh(x)
end
values.describe = describe

-- The usual ranks have no loop, which would keep the callers from being compiled.
local function sizes(x, ndim)
  local size = C.vg_axis_size
  if ndim < 2 then return ndim == 0 and {} or { size(x, 1) } end
  if ndim == 2 then return { size(x, 1), size(x, 2) } end
  local shape = { size(x, 1), size(x, 2), size(x, 3) }
  for d = 4, ndim do
    shape[d] = size(x, d)
  end
  return shape
end

---Raises the error for asking the size of an axis that has none.
function values.refuse_varying()
  errors.raise(
    "a range with traced ends has a run-time length, so it has no shape, and what needs one cannot take it: "
      .. "reduce that axis, write it to a range of a Ref, or use vg.ds(start, size), whose size is fixed"
  )
end

---@param x vgpu.Operand
---@return integer[]
function values.shape(x)
  x = operand(x)
  local description = describe(x)
  if description.limited ~= 0 then values.refuse_varying() end
  return sizes(x, description.ndim)
end

---The shape, with the most that it can be for each run-time length. See vgpu.compose.lengths.
---@param x vgpu.Operand
---@return integer[]
function values.largest_shape(x)
  x = operand(x)
  return sizes(x, describe(x).ndim)
end

---@param x vgpu.Operand
---@return vgpu.Dtype
function values.dtype(x)
  return describe(x).dtype
end

---@param integer any an int64 or a uint64
---@return number|ffi.cdata*
local function narrow(integer)
  local is_exact = integer <= EXACT and (integer >= 0 or integer >= -EXACT)
  return is_exact and tonumber(integer) or integer
end

---@param x vgpu.Operand
---@return any item a number, a boolean or complex cdata; a 64-bit integer only beyond 2^53
local function item(x)
  local element = Element()
  engine.call(C.vg_item, element, operand(x))
  local dtype, real = element.dtype, element.real
  if dtype == C.VG_BOOL then return real ~= 0 end
  if dtype >= C.VG_COMPLEX64 then return Complex(real, element.imaginary) end
  if real < EXACT and real > -EXACT then return real end
  if dtype == C.VG_UINT64 then return narrow(ffi.cast("uint64_t", element.integer)) end
  return dtype == C.VG_INT64 and narrow(element.integer) or real
end
values.item = item

---The traced 0-d bools that users have been given in the innermost trace, each with the line that got it.
---@type {[1]: vgpu.Tensor, [2]: string}[]? nil outside a trace
values.predicates = nil

---A result as the user gets it: 0-d bools and results of numbers alone are plain Lua values.
---@param result any
---@return any
function values.present(result)
  if not is_handle(result) then return result end
  local kind = result._kind
  if kind == NUMBER then return result._number end
  if kind == C.VG_PREDICATE then return (item(result)) end
  if kind == C.VG_TRACED_PREDICATE and values.predicates then
    table.insert(values.predicates, { result, (errors.find_caller()) })
  end
  return result
end

---@param ... any
---@return any ...
function values.present_all(...)
  if select("#", ...) == 1 then return (values.present(...)) end
  local results = { ... }
  for i = 1, select("#", ...) do
    results[i] = values.present(results[i])
  end
  return unpack(results, 1, select("#", ...))
end

---The same for what an index read: a single real element is a plain Lua value too, outside a trace.
---@param part vgpu.Tensor
---@return any
function values.element_or_part(part)
  if values.predicates or not C.vg_is_element(part) then return (values.present(part)) end
  local element = item(part)
  C.vg_release(part)
  return element
end

---@param x vgpu.Operand
---@param plain_nans boolean whether LuaJIT is to read the elements: it mistakes some NaNs for other types
---@return any pointer to the row-major elements, which stay alive as long as it does, or until the scope ends
---@return vgpu.Tensor keeper the handle that holds them
function values.host_data(x, plain_nans)
  local address = ffi.new("const void *[1]")
  local keeper = engine.make(C.vg_host_data, address, operand(x), plain_nans)
  return engine.anchor(ffi.cast("const " .. values.dtype(keeper).c_type .. " *", address[0]), keeper), keeper
end

local function read_row(data, first, count, is_wide)
  local row = {}
  for i = 1, count do
    row[i] = data[first + i - 1]
    if is_wide then row[i] = narrow(row[i]) end
  end
  return row
end

---@param x vgpu.Operand
---@return any list nested lists; the item itself for a 0-d tensor
function values.tolist(x)
  local shape, dtype, items = values.shape(x), values.dtype(x), 1
  if #shape == 0 then return item(x) end
  for _, size in ipairs(shape) do
    items = items * size
    if items > MOST_LIST_ITEMS then
      errors.raise("the shape %s is too large for Lua lists: the limit is 2^27 items", arguments.show_shape(shape))
    end
  end
  if dtype.is_half then x = engine.make(C.vg_cast, operand(x), C.VG_FLOAT32) end
  if dtype.kind == "complex" then x = engine.make(C.vg_cast, operand(x), C.VG_COMPLEX128) end
  local data, is_wide = values.host_data(x, true), dtype.name == "int64" or dtype.name == "uint64"
  local function read(axis, position)
    if axis == #shape then return read_row(data, position * shape[axis], shape[axis], is_wide) end
    local list = {}
    for i = 1, shape[axis] do
      list[i] = read(axis + 1, position * shape[axis] + i - 1)
    end
    return list
  end
  return (read(1, 0))
end

---Computes a deferred result now.
---@param x vgpu.Tensor
---@param wait? boolean for the device, too
---@return vgpu.Tensor
function values.computed(x, wait)
  local status = C.vg_compute(x, wait or false)
  if status ~= 0 and engine.made_room(status) then status = C.vg_compute(x, wait or false) end
  engine.check(status)
  return x
end

return values
