-- How composite functions take their operands: lists of them, common dtypes, positions, and Lua numbers alone.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library = registry.library

local operands = {}

---Whether it is a Lua number, traced or not.
---@param value any
---@return boolean
function operands.is_weak(value)
  return type(value) == "number" or (values.is_handle(value) and values.describe(value).weak)
end

---@param x vgpu.Operand
---@return boolean
function operands.is_traced(x)
  return values.is_handle(x) and values.describe(x).traced
end

---@param x vgpu.Operand
---@return boolean
function operands.is_complex(x)
  return values.dtype(x).kind == "complex"
end

---@param x vgpu.Operand
---@return boolean whether it is a float or complex, and so can be NaN
function operands.is_inexact(x)
  return dtypes.is_inexact(values.dtype(x).name)
end

---Raises unless every element holds; for a traced mask, when the compiled code runs.
---@param holds boolean|vgpu.Tensor
---@param message string a format
---@param ... any
function operands.demand(holds, message, ...)
  if type(holds) ~= "boolean" then
    holds = library.all(holds)
    if operands.is_traced(holds) then return engine.call(engine.C.vg_check_parameter, holds, message:format(...)) end
    holds = values.item(holds)
  end
  if not holds then errors.raise(message, ...) end
end

---A handle of its own, so that freeing a function's result spares its operand.
---@param x vgpu.Operand
---@return vgpu.Operand
function operands.unchanged(x)
  if type(x) == "number" or type(x) == "boolean" then return x end
  if values.is_ref(x) then errors.raise("got a Ref where a tensor is needed: read its value with :get()") end
  return (engine.make(engine.C.vg_share, values.operand(x)))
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

---@param x any
---@param what string
---@return vgpu.Tensor
function operands.vector(x, what)
  x = values.tensor(x)
  if x.ndim == 1 then return x end
  return errors.raise("%s must have one dimension, not the shape %s", what, arguments.show_shape(x.shape))
end

---@param x any
---@param what string
---@return vgpu.Tensor
function operands.not_complex(x, what)
  x = values.tensor(x)
  return not operands.is_complex(x) and x or errors.raise("%s must be real, not %s", what, x.dtype)
end

---@param x any
---@param what string
---@return vgpu.Tensor
function operands.mask(x, what)
  x = values.tensor(x)
  return x.dtype == "bool" and x or errors.raise("%s must be a bool mask, not %s", what, x.dtype)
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
  return (engine.make(engine.C.vg_update, x, count, entries, index.stored(stored, x), engine.C.VG_UPDATE_SET))
end

---For what NumPy does in place: a Ref is written to, and a tensor gives a changed copy.
---@param x vgpu.Tensor
---@param key any
---@param stored vgpu.Operand
---@return vgpu.Tensor
function operands.written(x, key, stored)
  if values.is_tensor(stored) then stored = operands.fitted(stored, x.dtype, "the values", x.device) end
  if not values.is_ref(x) then return operands.updated(x, key, stored) end
  index.write(x, key, stored, engine.C.VG_UPDATE_SET)
  return x
end

---The two in the dtype that they promote to. A Lua number is weak, unless it is beyond the other's integer dtype.
---@param a vgpu.Operand
---@param b vgpu.Operand
---@return vgpu.Tensor
---@return vgpu.Tensor
function operands.promoted(a, b)
  local function settled(value, other)
    if not operands.is_weak(value) then return values.tensor(value) end
    local dtype = values.dtype(other)
    if not dtype.kind:find("int") then return value end
    if type(value) == "number" then
      return value >= dtype.low and value < dtype.limit and value or library.array(value, "float64", "cpu")
    end
    return library.where(true, value, library.zeros({}, dtype.size < 8 and "int64" or dtype.name, "cpu")) -- traced
  end
  a, b = settled(a, b), settled(b, a)
  local dtype = dtypes.result("common", a, b)
  return library.astype(a, dtype), library.astype(b, dtype)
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

---@param x vgpu.Tensor
---@return vgpu.Tensor # |x|^2, which has a derivative at 0
function operands.squared_magnitude(x)
  if not operands.is_complex(x) then return library.square(x) end
  return library.add(library.square(library.real(x)), library.square(library.imag(x)))
end

---The square root of a sum of squares. Where that is 0 it has a corner, at which its derivative is taken as 0.
---@param x vgpu.Tensor
---@return vgpu.Tensor
function operands.root(x)
  if not operands.is_traced(x) then return library.sqrt(x) end
  local is_zero = library.equal(x, 0)
  return library.where(is_zero, 0, library.sqrt(library.where(is_zero, 1, x)))
end

---@param value any
---@return boolean
local function is_half(value)
  return values.is_tensor(value) and values.dtype(value).is_half
end

---Makes a formula of several steps compute halves in float32, and round only its results.
---@param formula function
---@param ... integer which of its arguments promote together to give the results' dtype
---@return function
function operands.rounded_once(formula, ...)
  local places = { ... }
  return function(...)
    local has_half = false
    for i = 1, #places do
      has_half = has_half or is_half((select(places[i], ...)))
    end
    if not has_half then return formula(...) end
    local args, given, is_mixed = { ... }, {}, false
    for _, i in ipairs(places) do
      given[#given + 1] = args[i]
      if values.is_tensor(args[i]) and (operands.is_weak(args[i]) or not operands.is_inexact(args[i])) then
        is_mixed = true
      end
      if is_half(args[i]) then args[i] = library.astype(args[i], "float32") end
    end
    -- Only the formula can say whether it makes the default float of an integer or a traced number.
    local dtype = is_mixed and formula(...).dtype or dtypes.result("common", unpack(given))
    local results = { formula(unpack(args, 1, select("#", ...))) }
    for i, result in ipairs(dtypes.get(dtype).is_half and results or {}) do
      results[i] = library.astype(result, dtype)
    end
    return unpack(results)
  end
end

---A value that is to stand among the elements of a tensor. A float may be rounded, but nothing is cut off or wrapped.
---@param value vgpu.Operand
---@param dtype string
---@param what string
---@param device? string
---@return vgpu.Tensor
function operands.fitted(value, dtype, what, device)
  if not values.is_tensor(value) then return library.array(value, dtype, device) end
  ---@cast value vgpu.Tensor
  local from, message = value.dtype, "%s must fit %s, the dtype of the tensor: cast one of them with astype"
  if dtypes.is_complex(from) and not dtypes.is_complex(dtype) then
    operands.demand(library.equal(library.imag(value), 0), message, what, dtype)
    value = library.real(value)
  end
  local cast = library.array(value, dtype, device)
  if dtype:find("int") and from ~= dtype and not library.can_cast(from, dtype) then
    operands.demand(library.equal(cast, value), message, what, dtype)
  end
  return cast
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
  local dtype = dtypes.result("float", a, b)
  if dtypes.is_complex(dtype) then
    errors.raise("is not defined for complex numbers, and the operands make %s", dtype)
  end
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

---@param result vgpu.Tensor 0-d
---@return any number as Lua's own if it is known, and otherwise weak
local function as_number(result)
  if not operands.is_traced(result) then return values.item(result) end
  return result.dtype == "bool" and result or engine.make(engine.C.vg_weaken, result)
end

---Makes an elementwise function give Lua numbers, computed in float64, when it is given nothing else. In a trace they
---are weak, like those that it was given.
---@param body function
---@param dtype? string an integer dtype to compute in instead
---@return function
function operands.elementwise(body, dtype)
  return function(first, ...)
    if not operands.is_weak(first) then return body(first, ...) end
    for i = 1, select("#", ...) do
      local other = select(i, ...)
      if (type(other) == "table" or type(other) == "cdata") and not operands.is_weak(other) then
        return body(first, ...)
      end
    end
    if dtype and operands.is_traced(first) then first = engine.make(engine.C.vg_whole_number, first) end
    local results = { body(library.array(first, dtype or "float64", "cpu"), ...) }
    for i, result in ipairs(results) do
      results[i] = as_number(result)
    end
    return unpack(results)
  end
end

return operands
