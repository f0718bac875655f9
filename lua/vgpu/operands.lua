-- How composite functions take their operands: lists of them, common dtypes, positions, and Lua numbers alone.

local arguments = require "vgpu.arguments"
local dtypes = require "vgpu.dtypes"
local engine = require "vgpu.engine"
local errors = require "vgpu.errors"
local index = require "vgpu.index"
local registry = require "vgpu.registry"
local values = require "vgpu.values"

local library = registry.library

local operands = {}

---Whether it is a Lua number, traced or not.
---@param value any
---@return boolean
function operands.is_weak(value)
  return type(value) == "number" or (values.is_handle(value) and values.describe(value).weak)
end

---@param list any a list of operands, or a tensor of them along its first axis
---@param convert? function what to make of each; a tensor by default
---@return vgpu.Tensor[]
function operands.list(list, convert)
  if values.is_tensor(list) then list = library.unstack(list) end
  if type(list) ~= "table" then errors.expected("a list of tensors", list) end
  local tensors = {}
  for i = 1, arguments.length(list) do
    tensors[i] = (convert or values.tensor)(list[i])
  end
  return tensors
end

---@param x vgpu.Operand
---@param least integer
---@return vgpu.Tensor
function operands.with_axes(x, least)
  x = values.tensor(x)
  if x.ndim >= least then return x end
  local wanted = ({ "one dimension", "two dimensions", "three dimensions" })[least]
  return errors.raise("needs at least %s, but the shape is %s", wanted, arguments.show_shape(x.shape))
end

---Items first to last along an axis.
---@param x vgpu.Tensor
---@param axis integer from 1
---@param first integer
---@param last integer
---@return vgpu.Tensor
function operands.slice(x, axis, first, last)
  return index.read(x, index.along(axis, { first, last }))
end

---The shape of `ndim` dimensions that has `size` along one axis and 1 along the others.
---@param size integer
---@param axis integer
---@param ndim integer
---@return integer[]
function operands.line_shape(size, axis, ndim)
  local shape = {}
  for d = 1, ndim do
    shape[d] = d == axis and size or 1
  end
  return shape
end

---A Lua value that goes with `x`, on its device. Lua has no integer type, so whole numbers follow an integer `x`.
---@param value vgpu.Operand
---@param x vgpu.Tensor
---@return vgpu.Tensor
function operands.beside(value, x)
  if values.is_handle(value) and not operands.is_weak(value) then
    return value --[[@as vgpu.Tensor]]
  end
  if type(value) ~= "table" then return library.where(true, value, library.zeros({}, x.dtype, x.device)) end
  return library.array(value, nil, x.device)
end

---The tensors of a list, for joining: bare numbers in it are weak beside its first tensor.
---@param list any
---@return vgpu.Tensor[]
function operands.joinable(list)
  local model
  for _, item in ipairs(type(list) == "table" and list or {}) do
    if not model and values.is_handle(item) and not operands.is_weak(item) then model = item end
  end
  return operands.list(list, model and function(item)
    return operands.beside(item, model)
  end)
end

local POSITION_MODES = { "raise", "wrap", "clip" }

---Positions among `size` items, as int64 from 1 to size. -1 is the last, except that clipping makes it the first.
---@param given vgpu.Operand
---@param size integer
---@param mode any what to do with those out of range
---@param last? integer the position that -1 stands for, if it is not `size`
---@return vgpu.Tensor
function operands.positions(given, size, mode, last)
  given, mode = values.tensor(given), arguments.choice(mode, "mode", POSITION_MODES)
  local kind = values.dtype(given).kind
  if kind == "complex" then errors.raise("positions cannot be %s", given.dtype) end
  local wide =
    library.astype(given, kind == "float" and (size < 2 ^ 24 and operands.widened(given).dtype or "float64") or "int64")
  local fixed = wide
  if mode == "clip" then
    fixed = library.clip(wide, 1, math.max(size, 1))
  elseif kind ~= "uint" or mode == "wrap" then
    local from_end = library.add(wide, (last or size) + 1)
    fixed = library.where(library.logical_and(library.less(wide, 0), library.greater(from_end, 0)), from_end, wide)
    if mode == "wrap" and size > 0 then -- 0 stays, to be refused: it is no position from either end
      local turned = library.add(library.remainder(library.subtract(wide, library.greater(wide, 0)), size), 1)
      fixed = library.where(library.equal(wide, 0), wide, turned)
    end
  end
  return library.astype(engine.make(engine.C.vg_check_positions, fixed, size), "int64")
end

---A copy of x with the part at an index replaced.
---@param x vgpu.Tensor
---@param key any
---@param stored vgpu.Operand
---@return vgpu.Tensor
function operands.updated(x, key, stored)
  local count, entries = index.to_c(key)
  return engine.make(engine.C.vg_update, x, count, entries, index.stored(stored, x), engine.C.VG_UPDATE_SET)
end

---Something that promotes as x does, but costs nothing to compute with.
---@param x vgpu.Operand
---@return vgpu.Operand
local function stand_in(x)
  if operands.is_weak(x) then return x end
  return library.zeros({}, values.dtype(x).name, "cpu")
end

---The dtype that a and b promote to.
---@param a vgpu.Operand
---@param b vgpu.Operand
---@return vgpu.Dtype
function operands.common_dtype(a, b)
  return values.dtype(library.where(true, stand_in(a), stand_in(b)))
end

---@param x vgpu.Operand
---@return vgpu.Tensor x in the default float, unless it is a float or complex already
function operands.inexact(x)
  x = values.tensor(x)
  return dtypes.is_inexact(x.dtype) and x or library.astype(x, dtypes.default_float())
end

---@param x vgpu.Operand
---@return vgpu.Tensor x as `inexact` gives it, which must not be complex
function operands.real(x)
  x = operands.inexact(x)
  return values.dtype(x).kind == "float" and x or errors.raise("needs real numbers, not %s", x.dtype)
end

---Half types compute in float32.
---@param x vgpu.Tensor of floats
---@return vgpu.Tensor
function operands.widened(x)
  return values.dtype(x).is_half and library.astype(x, "float32") or x
end

---Makes a formula on float32 or float64 take any real operand first, and give its float dtype back.
---@param formula function
---@return function
function operands.on_reals(formula)
  return function(x, ...)
    x = operands.real(x)
    local y = formula(operands.widened(x), ...)
    return y.dtype == x.dtype and y or library.astype(y, x.dtype)
  end
end

---@param a vgpu.Operand
---@param b vgpu.Operand
---@return vgpu.Tensor a
---@return vgpu.Tensor b both in the real float dtype that they promote to
function operands.real_pair(a, b)
  local dtype = values.dtype(library.copysign(stand_in(a), stand_in(b))).name
  return library.astype(a, dtype), library.astype(b, dtype)
end

---Integers or bools. Lua has no integer type, so its numbers and lists become int64, and must be whole.
---@param x vgpu.Operand
---@param what string
---@return vgpu.Tensor
function operands.whole(x, what)
  if not values.is_handle(x) then
    return library.array(x, arguments.is_wide_integer(x) and values.dtype(x).name or "int64")
  end
  if operands.is_weak(x) then x = library.add(x, library.zeros({}, "int64", "cpu")) end
  if dtypes.is_inexact(values.dtype(x).name) then
    errors.raise("needs integers for %s, not %s: use astype", what, x.dtype)
  end
  return x --[[@as vgpu.Tensor]]
end

---The float in which to compute new values that are to end as `dtype`.
---@param dtype string
---@param device? string
---@return string
function operands.working_float(dtype, device)
  dtype = dtypes.get(dtype).name
  local on_gpu = (arguments.device(device) or engine.option("device")):find("^gl")
  local is_narrow = dtypes.is_inexact(dtype) and dtypes.real_of(dtype) ~= "float64"
  return on_gpu and is_narrow and "float32" or "float64" -- not every GPU has float64
end

---Makes an elementwise function give Lua numbers, computed in float64, when it is given nothing else.
---@param body function
---@param dtype? string what the numbers are computed in instead
---@return function
function operands.elementwise(body, dtype)
  return function(first, ...)
    if type(first) ~= "number" then return body(first, ...) end
    for i = 1, select("#", ...) do
      local other = select(i, ...)
      if type(other) == "table" or type(other) == "cdata" then return body(first, ...) end
    end
    local results = { body(library.array(first, dtype or "float64", "cpu"), ...) }
    for i, result in ipairs(results) do
      results[i] = values.item(result)
    end
    return unpack(results)
  end
end

return operands
