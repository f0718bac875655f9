-- The passage between Lua's values and the engine's: operands in; descriptions, items and lists out.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local pairs = require "vgpu.core.pairs"

local C, Value = engine.C, engine.Value
local istype = ffi.istype

local values = {}

-- An array of one value, since those have no finaliser to pay for.
---@type any
local Plain = ffi.typeof("vg_value[1]")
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
  return (istype(Value, value))
end
values.is_handle = is_handle

---@param value any
---@return boolean
function values.is_ref(value)
  return istype(Value, value) and value._kind == C.VG_REF
end

---@param value any
---@return boolean
function values.is_tensor(value)
  return istype(Value, value) and value._kind ~= C.VG_REF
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

local function plain(set, value)
  local cell = Plain()
  set(cell, value)
  return cell
end

---What the engine can take as a value. Numbers stay weak.
---@param value vgpu.Operand
---@return vgpu.Tensor
local function operand(value)
  local kind = type(value)
  if kind == "number" then return plain(C.vg_number, value) end
  if istype(Value, value) then
    return value --[[@as vgpu.Tensor]]
  end
  if kind == "boolean" then return plain(C.vg_boolean, value) end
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

---@param x vgpu.Operand
---@return any description a vg_details
local function describe(x)
  local description = Description()
  engine.check(C.vg_detail(description, operand(x)))
  return description
end
values.describe = describe

local function sizes(description)
  local shape, dims = {}, description.dims
  if description.ndim <= 2 then -- with no loop, which would keep its callers from being compiled
    if description.ndim >= 1 then shape[1] = tonumber(dims[0]) end
    if description.ndim >= 2 then shape[2] = tonumber(dims[1]) end
    return shape
  end
  for d = 1, description.ndim do
    shape[d] = tonumber(dims[d - 1])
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
  local description = describe(x)
  if description.limited ~= 0 then values.refuse_varying() end
  return sizes(description)
end

---The shape, with the most that it can be for each run-time length. See vgpu.compose.lengths.
---@param x vgpu.Operand
---@return integer[]
function values.largest_shape(x)
  return sizes(describe(x))
end

---@param x vgpu.Operand
---@return vgpu.Dtype
function values.dtype(x)
  return dtypes.by_key[tonumber(describe(x).dtype)]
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
  if not istype(Value, result) then return result end
  local kind = result._kind
  if kind == C.VG_NUMBER then return result._number end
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

---@type any
local OnePointer = ffi.typeof("vg_value *[1]")

---Computes a deferred result now.
---@param x vgpu.Tensor
---@param wait? boolean for the device, too
---@return vgpu.Tensor
function values.computed(x, wait)
  local pointer = OnePointer()
  pointer[0] = x
  engine.call(C.vg_evaluate, pointer, 1, wait or false)
  return x
end

return values
