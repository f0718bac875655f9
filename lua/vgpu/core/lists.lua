-- Makes tensors from nested Lua lists.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local values = require "vgpu.core.values"

local C = engine.C
local int64, uint64 = ffi.typeof("int64_t"), ffi.typeof("uint64_t")

local lists = {}

local MOST_ITEMS = 2 ^ 31

---The shape along the first item at each depth. The survey checks the rest against it.
---@param list any
---@param depth integer
---@return integer[]
---@return integer items
local function outline(list, depth)
  local shape, items = {}, 1
  while type(list) == "table" do
    if depth + #shape == C.VG_MAX_DIMS then
      errors.raise("the array's lists are nested more than %d deep, or contain themselves", C.VG_MAX_DIMS)
    end
    shape[#shape + 1], items, list = #list, items * math.max(#list, 1), rawget(list, 1)
  end
  if items > MOST_ITEMS then errors.raise("the lists hold more than 2^31 items") end
  return shape, items
end

---@param item any
---@return string
local function kind_of(item)
  local kind = type(item)
  if kind == "number" then return item % 1 == 0 and "whole" or "real" end
  if kind == "boolean" then return "bool" end
  if values.is_handle(item) then return "tensor" end
  if ffi.istype(int64, item) then return "int64" end
  if ffi.istype(uint64, item) then return "uint64" end
  if values.is_complex_number(item) then return "complex" end
  if kind == "table" then return "uneven" end
  return errors.expected("a tensor, a number, a boolean or a list of them", item)
end

---Notes in `seen` which kinds of item there are.
---@param list any
---@param shape integer[]
---@param axis integer
---@param seen table<string, boolean>
local function survey(list, shape, axis, seen)
  if axis > #shape or type(list) ~= "table" then
    seen[kind_of(list)] = true
    seen.uneven = seen.uneven or axis <= #shape
    return
  end
  local length = arguments.length(list)
  if length ~= shape[axis] then
    errors.raise("the array's lists differ in length along axis %d: %d and %d", axis, shape[axis], length)
  end
  for i = 1, length do
    survey(list[i], shape, axis + 1, seen)
  end
end

---@param seen table<string, boolean>
---@return string
local function infer_dtype(seen)
  if seen.complex then return dtypes.result("complex") end
  if not seen.real and (seen.int64 or seen.uint64) then return seen.uint64 and "uint64" or "int64" end
  return seen.bool and not (seen.whole or seen.real) and "bool" or dtypes.default_float()
end

---@param item any
---@param dtype vgpu.Dtype
---@return boolean
local function fits(item, dtype)
  if type(item) == "number" then return item % 1 == 0 and item >= dtype.low and item < dtype.limit end
  if item < 0 then return item >= dtype.low end
  return dtype.limit >= 2 ^ 64 or ffi.cast(uint64, item) < ffi.cast(uint64, dtype.limit)
end

---@param item any
---@param dtype vgpu.Dtype
---@return any
local function convert(item, dtype)
  if type(item) == "boolean" then item = item and 1 or 0 end
  if dtype.kind == "float" then return item end
  if dtype.kind == "complex" then return arguments.is_wide_integer(item) and tonumber(item) or item end
  if dtype.kind == "bool" then return item ~= 0 end
  return fits(item, dtype) and item or errors.raise("the number %s does not fit %s", tostring(item), dtype.name)
end

---It goes by the shape, and not by the lists' lengths, which a finaliser could have changed since they were surveyed.
---@param data any
---@param position integer
---@param list any
---@param shape integer[]
---@param axis integer
---@param dtype vgpu.Dtype
---@return integer next the position after the last one filled
local function fill(data, position, list, shape, axis, dtype)
  local is_last = axis == #shape
  for i = 1, shape[axis] do
    if is_last then
      data[position] = convert(list[i], dtype)
      position = position + 1
    else
      position = fill(data, position, list[i], shape, axis + 1, dtype)
    end
  end
  return position
end

---A CPU tensor for the caller to fill.
---@param dtype vgpu.Dtype
---@param shape integer[]
---@return vgpu.Tensor
---@return any elements a typed pointer
function lists.allocate(dtype, shape)
  local address = ffi.new("void *[1]")
  local x = engine.make(C.vg_allocate, address, dtype.id, arguments.to_c(shape))
  return x, ffi.cast(dtype.c_type .. " *", address[0])
end

local to_tensor

---Lists with tensors in them are stacked. Numbers among the tensors take their dtype if they can.
---@param list any
---@param depth integer
---@param dtype? string
---@param device? string
---@return vgpu.Tensor
local function stack_items(list, depth, dtype, device)
  local library = host.modules["vgpu.names.registry"].library
  local items, model = {}, nil
  for i, item in ipairs(list) do
    if values.is_handle(item) and not values.describe(item).weak then model = model or item end
    items[i] = item
  end
  for i, item in ipairs(list) do
    local is_number = type(item) == "number" or values.is_complex_number(item)
    is_number = is_number or (values.is_handle(item) and values.describe(item).weak)
    if is_number and model and not dtype then
      items[i] = library.where(true, item, library.zeros({}, model.dtype, model.device))
    elseif values.is_handle(item) then
      items[i] = library.array(item, dtype, device)
    else
      items[i] = to_tensor(item, depth + 1, dtype, device)
    end
  end
  return library.stack(items)
end

---`depth` is how many lists there are around this one.
---@param list any
---@param depth integer
---@param dtype_name? string
---@param device? string
---@return vgpu.Tensor
function to_tensor(list, depth, dtype_name, device)
  local shape, seen = outline(list, depth), {}
  survey(list, shape, 1, seen)
  if seen.tensor then return stack_items(list, depth, dtype_name, device) end
  if seen.uneven then errors.raise("the array's lists are nested to different depths") end
  local dtype = dtypes.get(dtype_name or infer_dtype(seen))
  if seen.complex and dtype.kind ~= "complex" then errors.raise("%s cannot hold complex numbers", dtype.name) end
  local x, data = lists.allocate(dtype.is_half and dtypes.get("float64") or dtype, shape)
  fill(data, 0, #shape == 0 and { list } or list, #shape == 0 and { 1 } or shape, 1, dtype)
  if dtype.is_half then x = values.computed(engine.make(C.vg_cast, x, dtype.id)) end
  return (engine.make(C.vg_to_device, x, device))
end

local FLOAT_ARRAYS = { float32 = ffi.typeof("float[?]"), float64 = ffi.typeof("double[?]") }
local MOST_COPIED = 4096

---@param list any
---@return integer? count nil unless it is a plain list of numbers, and not empty
local function count_numbers(list)
  if type(list) ~= "table" then return nil end
  local count = 0
  for key, item in next, list do
    count = count + 1
    if key ~= count or type(item) ~= "number" then return nil end
  end
  return count > 0 and count or nil
end
jit.off(count_numbers) -- see vgpu.core.pairs
local end_trace = host.end_trace

---@param list any
---@param shape integer[]
---@param axis integer
---@param flat number[] gets the numbers
---@return boolean is_plain whether it is lists of that shape, with numbers in them and nothing else
local function gather_numbers(list, shape, axis, flat)
  if axis == #shape then
    if count_numbers(list) ~= shape[axis] then return false end
    table.move(list, 1, shape[axis], #flat + 1, flat)
    return true
  end
  if type(list) ~= "table" or arguments.interpreted_length(list) ~= shape[axis] then return false end
  for i = 1, shape[axis] do
    if not gather_numbers(list[i], shape, axis + 1, flat) then return false end
  end
  return true
end
jit.off(gather_numbers)

local function from_floats(floats, shape, count, dtype, device)
  local ndim, dims = arguments.to_c(shape or { count })
  local x = engine.make(C.vg_from_host, floats, dtypes.get(dtype).id, ndim, dims, device)
  arguments.give_back(dims)
  return x
end

---Plain numbers that are to be floats need no survey, and the FFI fills their array.
---@param list table
---@param dtype string
---@param device? string
---@return vgpu.Tensor?
local function from_numbers(list, dtype, device)
  end_trace()
  local count, shape = count_numbers(list), nil
  if not count then
    local flat = {}
    shape, count = outline(list, 0)
    if #shape == 1 or count > MOST_COPIED or not gather_numbers(list, shape, 1, flat) then return nil end
    list = flat
  end
  return (from_floats(FLOAT_ARRAYS[dtype](count, list), shape, count, dtype, device))
end

---@param list any nested lists, or one number, boolean, complex number or 64-bit integer
---@param dtype? string
---@param device? string
---@return vgpu.Tensor
function lists.to_tensor(list, dtype, device)
  local float = dtype or dtypes.default_float()
  return type(list) == "table" and FLOAT_ARRAYS[float] and from_numbers(list, float, device)
    or to_tensor(list, 0, dtype, device)
end

return lists
