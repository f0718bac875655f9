-- Functions that make tensors.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local lists = require "vgpu.core.lists"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define, is_wide_integer = registry.definer("creation"), arguments.is_wide_integer

define(
  "array(data, dtype?, device?, ndmin?, copy?)",
  "A tensor from nested lists, a number or another tensor, with at least ndmin dimensions.",
  function(data, dtype, device, ndmin, copy)
    if not rawequal(dtype, nil) then dtypes.get(dtype) end
    device = arguments.device(device)
    local x = values.is_handle(data) and library.astype(data, dtype or data.dtype)
      or lists.to_tensor(data, dtype, device)
    if device and values.is_handle(data) then x = library.to(x, device) end
    -- Tensors never change, so sharing one is as good as a copy.
    if
      not arguments.flag(copy, "copy", true)
      and not (values.is_handle(data) and x.dtype == data.dtype and x.device == data.device)
    then
      errors.raise("copy is false, but only a tensor of that dtype and device needs none")
    end
    ndmin = rawequal(ndmin, nil) and 0 or arguments.count(ndmin, "ndmin")
    if ndmin > C.VG_MAX_DIMS then errors.raise("ndmin is %d, but the limit is %d dimensions", ndmin, C.VG_MAX_DIMS) end
    return ndmin > 0 and slices.raised(x, ndmin) or x
  end
)
registry.alias("array", "asarray")

local full = define(
  "full(shape, fill_value, dtype?, device?)",
  "A tensor with the value everywhere.",
  function(shape, value, dtype, device)
    if type(value) == "table" or (type(value) == "cdata" and not values.is_handle(value)) then
      value = lists.to_tensor(value, dtype, "cpu")
    end
    local ndim, dims = arguments.to_c(arguments.integers(shape, "a size"))
    value, dtype, device = values.operand(value), dtypes.id_or_infer(dtype), arguments.device(device)
    local x = engine.make(C.vg_full, value, dtype, ndim, dims, device)
    arguments.give_back(dims)
    return x
  end
)

local full_like = define(
  "full_like(x, fill_value, dtype?, shape?, device?)",
  "A tensor like x with the value everywhere.",
  function(x, value, dtype, shape, device)
    x = values.tensor(x)
    if not dtype and values.is_tensor(value) then value = operands.fitted(value, x.dtype, "fill_value") end
    dtype, device = dtype or x.dtype, device or x.device
    if shape or not lengths.vary(x) then return full(shape or x.shape, value, dtype, device) end
    return lengths.limit(full(values.largest_shape(x), full({}, value, dtype, device), dtype, device), x)
  end
)

for name, about in pairs { zeros = { 0, "zeros" }, ones = { 1, "ones" }, empty = { 0, "no particular values" } } do
  local value, contents = unpack(about)
  local filler = values.operand(value --[[@as number]])
  define(name .. "(shape..., dtype?, device?)", ("A tensor of %s."):format(contents), function(shape, dtype, device)
    return (full(shape, filler, dtype, device))
  end)
  define(name .. "_like(x, dtype?, shape?, device?)", ("A tensor like x, of %s."):format(contents), function(x, ...)
    return full_like(x, value, ...)
  end)
end

---@param size integer
---@param dtype string
---@param device? string
---@return vgpu.Tensor
local function count_up(size, dtype, device)
  return (engine.make(C.vg_count_up, size, dtypes.get(dtype).id, arguments.device(device)))
end

---@param size integer
---@param start any
---@param step number
---@param dtype string
---@param device? string
---@return vgpu.Tensor
local function progression(size, start, step, dtype, device)
  local x = count_up(size, dtype, device)
  if step ~= 1 then x = library.multiply(x, step) end
  return start == 0 and x or library.add(x, start)
end

---Ends that are 64-bit cdata stay so, and with them the arithmetic stays exact.
---@param start any
---@param stop any
---@param step number
---@param dtype string
---@param device? string
---@return vgpu.Tensor
local function integer_range(start, stop, step, dtype, device)
  if step % 1 ~= 0 then errors.raise("the step %s does not fit %s", tostring(step), dtype) end
  local low, high = step > 0 and start or stop, step > 0 and stop or start
  local gap = high - low
  local span = arguments.number(type(gap) == "cdata" and ffi.cast("uint64_t", gap) or gap, "the span")
  local size = arguments.count(high > low and math.ceil(span / math.abs(step)) or 0, "the number of elements")
  lists.to_tensor({ start, start + math.max(size - 1, 0) * step }, dtype, "cpu") -- raises unless both ends fit
  local reach = math.abs(arguments.number(start, "start")) + size * math.abs(step)
  local working = dtypes.get(dtype).size < 8 and reach < 2 ^ 31 and "int32" or dtype == "uint64" and dtype or "int64"
  local steps = progression(size, 0, math.abs(step), working, device)
  local first = lists.to_tensor(start, working, "cpu")
  return library.astype((step > 0 and library.add or library.subtract)(first, steps), dtype)
end

define(
  "arange(start, stop?, step?, dtype?, device?)",
  "Numbers from start (0) up to but not including stop, by step (1).",
  function(start, stop, step, dtype, device)
    if rawequal(stop, nil) then
      start, stop = 0, start
    end
    local first, last = arguments.number(start, "start"), arguments.number(stop, "stop")
    local by = rawequal(step, nil) and 1 or arguments.number(step, "step")
    if by == 0 or (first + last + by) * 0 ~= 0 then errors.raise("needs finite numbers and a step that is not 0") end
    local any_wide = is_wide_integer(start) or is_wide_integer(stop) or is_wide_integer(step)
    dtype = dtype or (any_wide and (first % 1 + last % 1 + by % 1 == 0) and "int64") or dtypes.default_float()
    if dtypes.get(dtype).kind == "complex" then
      return library.astype(library.arange(first, last, by, dtypes.real_of(dtype), device), dtype)
    end
    if dtypes.get(dtype).kind ~= "float" then
      return integer_range(
        is_wide_integer(start) and start or first,
        is_wide_integer(stop) and stop or last,
        by,
        dtype,
        device
      )
    end
    local size = arguments.count(math.max(math.ceil((last - first) / by), 0), "the number of elements")
    if not dtypes.get(dtype).is_half then return progression(size, first, by, dtype, device) end
    return library.astype(progression(size, first, by, "float32", device), dtype)
  end
)

---Compares each element's column, less k, with its row.
---@param compare function
---@param rows any
---@param columns any
---@param k any
---@param device? string
---@return vgpu.Tensor
local function against_diagonal(compare, rows, columns, k, device)
  rows = arguments.count(rows, "the number of rows")
  columns = rawequal(columns, nil) and rows or arguments.count(columns, "the number of columns")
  k = math.max(-rows, math.min(columns, rawequal(k, nil) and 0 or arguments.integer(k, "k")))
  local dtype = rows + columns < 2 ^ 31 and "int32" or "int64"
  return compare(
    progression(columns, -k, 1, dtype, device),
    library.reshape(count_up(rows, dtype, device), { rows, 1 })
  )
end

local eye = define(
  "eye(n, m?, k?, dtype?, device?)",
  "An n by m matrix with ones on diagonal k (0).",
  function(n, m, k, dtype, device)
    return library.astype(against_diagonal(library.equal, n, m, k, device), dtype or dtypes.default_float())
  end
)

define("identity(n, dtype?, device?)", "The n by n identity matrix.", function(n, dtype, device)
  return eye(n, n, 0, dtype, device)
end)

define(
  "tri(n, m?, k?, dtype?, device?)",
  "An n by m matrix with ones on and below diagonal k (0).",
  function(n, m, k, dtype, device)
    return library.astype(against_diagonal(library.less_equal, n, m, k, device), dtype or dtypes.default_float())
  end
)

for name, about in pairs { tril = { "less_equal", "above" }, triu = { "greater_equal", "below" } } do
  define(name .. "(x, k?)", ("x with zeros %s diagonal k (0)."):format(about[2]), function(x, k)
    x = values.tensor(x)
    local shape = x.shape
    if #shape == 0 then errors.raise("needs at least one dimension") end
    local keep = against_diagonal(library[about[1]], shape[#shape - 1] or shape[1], shape[#shape], k, x.device)
    return library.where(keep, x, false)
  end)
end

define(
  "meshgrid(...)",
  "Coordinate grids from vectors; the keywords are indexing ('xy' or 'ij'), sparse and copy.",
  function(...)
    if select("#", ...) == 1 then return library.ravel(...) end
    local vectors, count, indexing, sparse, copy = signature.split(signature.parse("(indexing?, sparse?, copy?)"), ...)
    arguments.flag(copy, "copy") -- tensors never change, so either is true of the result
    local swapped = arguments.choice(indexing, "indexing", { "xy", "ij" }) == "xy" and count > 1
    local shape, axes = {}, {}
    for i = 1, count do
      vectors[i], axes[i] = values.tensor(vectors[i]), swapped and i <= 2 and 3 - i or i
      shape[axes[i]] = vectors[i].size
    end
    for i = 1, count do
      vectors[i] = slices.line(library.ravel(vectors[i]), axes[i], count)
      if not arguments.flag(sparse, "sparse") then vectors[i] = library.broadcast_to(vectors[i], shape) end
    end
    return unpack(vectors, 1, count)
  end
)

---How many bytes there are, if that can be known.
---@param source any
---@return integer?
local function extent_of(source)
  if type(source) == "string" then return #source end
  if type(source) ~= "cdata" or values.is_handle(source) or tonumber(source) or source == nil then
    errors.expected("a string or a pointer that is not NULL", source)
  end
  return not tostring(ffi.typeof(source)):find("[*&]") and ffi.sizeof(source) or nil
end

---The dtype of a C array's or pointer's elements, if they have one.
---@param source any
---@return string?
local function dtype_at(source)
  -- By name, since ffi.istype takes no notice of a pointer's signedness.
  local element = type(source) == "cdata" and tostring(ffi.typeof(source)):gsub("const ", ""):match("^(.-) ?[[*]")
  for _, name in ipairs(element and dtypes.names or {}) do
    local dtype = dtypes.get(name)
    if not dtype.is_half and tostring(ffi.typeof(dtype.c_type)) == element .. ">" then return name end
  end
end

define(
  "frombuffer(source, dtype?, count?, offset?, shape?, device?)",
  "A copy of the row-major elements in a string or at a pointer, from offset bytes in.",
  function(source, dtype, count, offset, shape, device)
    local extent = extent_of(source)
    local element = dtypes.get(dtype or dtype_at(source) or dtypes.default_float())
    offset = arguments.count(offset or 0, "offset")
    if extent and offset > extent then errors.raise("the offset %d is past the %d bytes there are", offset, extent) end
    count = count and arguments.integer(count, "count")
    if count == -1 then count = nil end -- NumPy's word for all of them
    local available = extent and (extent - offset) / element.size
    if not shape and not count then
      count = available or errors.raise("a pointer needs a shape or a count")
      if count % 1 ~= 0 then errors.raise("%d bytes are not a whole number of %s", extent - offset, element.name) end
    end
    shape = arguments.integers(shape or count, "a size")
    local size = arguments.size(shape)
    if count and count ~= size then errors.raise("count is %d, but the shape has %.0f elements", count, size) end
    if available and size > available then
      errors.raise("%.0f elements of %s need more than the %d bytes there are", size, element.name, extent - offset)
    end
    local ndim, dims = arguments.to_c(shape)
    local start = engine.anchor(ffi.cast("const char *", source) + offset, source)
    return (engine.make(C.vg_from_host, start, element.id, ndim, dims, arguments.device(device)))
  end
)
