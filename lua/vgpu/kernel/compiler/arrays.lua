-- Tensors and Refs inside a kernel: indexing, measuring, reading and writing them.

local affine = require "vgpu.kernel.compiler.affine"
local arguments = require "vgpu.core.arguments"
local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local host = require "vgpu.core.host"
local library = require("vgpu.names.registry").library
local objects = require "vgpu.kernel.compiler.objects"
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"
local values = require "vgpu.core.values"
local whole = require "vgpu.kernel.compiler.whole"

local C, static = engine.C, scalars.static

local arrays = {}

---@class vgpu.KernelArray
---@field shape integer[]
---@field node? vgpu.Tensor the elements, flat
---@field is_exact? boolean whether they stay float64, since float32 would round whole numbers among them
---@field value? vgpu.Tensor the tensor or Ref, if the kernel takes it from outside when it first needs it
---@field dtype? string in which it does so
---@field is_ref? boolean
---@field name? string
---@field low? number of its elements, if they are known ints
---@field high? number
---@field views? table<string, vgpu.Tensor>

arrays.LARGEST = 2 ^ 31 - 2
local MOST_VIEWS, MOST_WITH_LOOPS = 81, 40 -- a kernel with loops cannot be split

---@param array vgpu.KernelArray
---@return vgpu.Scalar
function arrays.whole(array)
  return { kind = "array", array = array, axes = 0, node = scalars.constant(0, "int32"), offset = static(0) }
end

---Stands for an argument of a function on trial: both a number and a tensor. `sample.rank` notes how deep it goes.
---@param node vgpu.Tensor
---@return vgpu.Scalar
function arrays.unknown(node)
  return { kind = "float", node = node, untyped = true, sample = { rank = 0 }, axes = 0 }
end

---What all handles of one tensor or Ref have in common.
---@param value vgpu.Tensor
---@return string
function arrays.key(value)
  return tostring(value._node)
end

---Inside a trace: the elements, flat. An empty array gets one, for idle points to read.
---@param array vgpu.KernelArray
---@return vgpu.Tensor
function arrays.contents(array)
  local x = assert(array.value)
  if x.size == 0 then return library.zeros({ 1 }, array.dtype, "cpu") end
  return library.astype(library.ravel(array.is_ref and library.get(x) or x), array.dtype)
end

-- A tensor that is at hand goes into the program, which can then be put inside another.
local function node_of(cx, array)
  if array.node then return array.node end
  if array.is_ref or values.describe(array.value).traced then
    array.node = cx:input({ dtype = array.dtype, shape = array.shape }, function()
      return arrays.contents(array)
    end)
  else
    array.node = host.outside_trace(function()
      return library.eval(arrays.contents(array))
    end)
  end
  return array.node
end

local function single_value(cx, value, dtype)
  local details = values.describe(value)
  local is_whole, is_weak = details.whole, details.weak
  dtype = is_whole and "float64" or is_weak and cx.dtype or dtype
  local node = cx:input({ dtype = dtype }, function()
    return library.astype(value, dtype)
  end)
  return cx:outside_loops(function()
    return (is_whole and whole.from_number or whole.from_node)(cx, node)
  end)
end

---A tensor or a Ref from outside the function.
---@param cx vgpu.Compilation
---@param value vgpu.Tensor
---@param name? string
---@param mark? vgpu.ListMark if it was a Lua list, whose floats give way to the kernel's dtype
---@return vgpu.Scalar
function arrays.admit(cx, value, name, mark)
  local key, dtype, is_ref = arrays.key(value), values.dtype(value), values.is_ref(value)
  if cx.arrays[key] then return cx.arrays[key] end
  local shape = values.shape(value)
  local array = { shape = shape, value = value, is_ref = is_ref, name = name, dtype = dtype.name, views = {} }
  local x = arrays.whole(array)
  if dtype.kind == "complex" then cx:refuse("%s, which holds complex numbers,", scalars.describe(x)) end
  if arguments.size(shape) > arrays.LARGEST then cx:refuse("%s, of 2^31 elements or more,", scalars.describe(x)) end
  array.is_exact = mark == "exact"
  if dtype.kind == "float" and (mark == "list" or dtype.is_half) then array.dtype = cx.dtype end
  if #shape == 0 and not is_ref and values.describe(value).traced then
    x = single_value(cx, value, array.dtype)
  elseif #shape == 0 and not is_ref then
    x = static(host.outside_trace(values.item, value), name)
  end
  cx.arrays[key], cx.tensors[#cx.tensors + 1] = x, not mark and value or nil
  return x
end

local function offset_of(part)
  local count = arguments.size { unpack(part.array.shape, 1, part.axes) }
  return part.offset or scalars.int(part.node, 0, math.max(count - 1, 0))
end

-- The position from 0, and whether it took a check. Points that are not on the path take the first.
local function checked(cx, position, size)
  if size == 0 then return scalars.int(arithmetic.fail_where(cx, true), 0, 0), true end
  local low, high = scalars.range(position)
  if low and low >= 1 and high <= size then return arithmetic.binary(cx, "subtract", position, static(1)), false end
  local node = scalars.node_as(position, low and "int32" or position.double and "float64" or cx.dtype)
  node = engine.make(C.vg_check_in_table, library.where(paths.condition(cx.path), node, 1), size, cx:line())
  return scalars.int(node, 0, size - 1), true
end

local function was_written(cx, source)
  return objects.get(cx.state, cx.globals, source) ~= scalars.NIL
end

---The part at a position, which may be an element that has yet to be read.
---@param cx vgpu.Compilation
---@param x vgpu.Scalar an array, or unknown
---@param position vgpu.Scalar
---@return vgpu.Scalar
function arrays.part(cx, x, position)
  position = arithmetic.number(cx, position, "indexing by")
  if x.sample then
    x.sample.rank = math.max(x.sample.rank, x.axes + 1)
    return { kind = "float", node = x.node, untyped = true, sample = x.sample, axes = x.axes + 1 }
  end
  local axes, size = x.axes + 1, x.array.shape[x.axes + 1]
  if not size then
    cx:refuse("%d positions in %s, which has %d axes,", axes, scalars.describe(arrays.whole(x.array)), x.axes)
  end
  local offset, is_checked = checked(cx, position, size)
  local owners = { unpack(x.owners or {}) }
  owners[axes] = affine.of(offset) or false
  if axes > 1 then
    local start = arithmetic.binary(cx, "multiply", offset_of(x), static(size))
    offset = offset.value == 0 and start or arithmetic.binary(cx, "add", start, offset)
  end
  local node = scalars.node_as(offset, "int32")
  local part = { kind = "array", array = x.array, axes = axes, node = node, offset = offset }
  part.position, part.owners = (is_checked or x.position) and node or nil, (axes == 1 or x.owners) and owners or nil
  return part
end

-- An element that is evenly spaced over the points, as an argument of its own.
local function view_of(cx, array, form)
  local window, moving = affine.window(form, cx.box), {}
  for d, size in ipairs(window.dims) do
    moving[d] = { low = 1, high = size }
  end
  local key = table.concat(form, " ", 0)
  local is_full = cx.view_count >= (cx.loop_count > 0 and MOST_WITH_LOOPS or MOST_VIEWS)
  if array.views[key] or is_full or affine.can_meet(form, moving, 0) then
    return array.views[key]
  end
  cx.view_count = cx.view_count + 1
  array.views[key] = cx:input({ dtype = array.dtype }, function()
    return engine.make(C.vg_window_read, arrays.contents(array), affine.for_engine(window))
  end)
  return array.views[key]
end

---A part as Lua would see it: the element, if no axis is left.
---@param cx vgpu.Compilation
---@param part vgpu.Scalar
---@return vgpu.Scalar
function arrays.read(cx, part)
  if part.sample then
    local x = arrays.unknown(part.node)
    x.sample, x.axes, x.is_stale = part.sample, part.axes, was_written(cx, part.sample)
    return x
  end
  local array = part.array
  if part.axes < #array.shape then return part end
  if was_written(cx, array) then arithmetic.refuse_stale(cx) end
  local form = cx.box and array.value and affine.of(offset_of(part))
  local node = form and view_of(cx, array, form) or engine.make(C.vg_table_read, node_of(cx, array), part.node)
  local x = array.low and scalars.int(node, array.low, array.high)
    or array.is_exact and whole.double(cx, node, false)
    or whole.from_node(cx, node)
  x.position = x.kind ~= "bool" and part.position or nil
  return x
end

local function as_element(cx, x, dtype)
  if dtype.kind == "bool" then
    if not scalars.is_boolean(x) then cx:refuse("a write of %s to a Ref of bools", scalars.describe(x)) end
    return scalars.node_as(x, "bool")
  end
  x = arithmetic.number(cx, x, "a write of")
  if dtype.kind == "float" then return scalars.node_as(x, dtype.is_half and cx.dtype or dtype.name) end
  local low, high = scalars.range(x)
  if low and low >= dtype.low and high < dtype.limit then return scalars.node_as(x, dtype.name) end
  local node = scalars.node_as(x, low and "int32" or (x.double or x.kind == "static") and "float64" or cx.dtype)
  node = library.where(paths.condition(cx.path), node, 0)
  return library.astype(engine.make(C.vg_check_fits, node, dtype.id), dtype.name)
end

---@param cx vgpu.Compilation
---@param part vgpu.Scalar an element, or unknown
---@param how "set"|"add"
---@param x vgpu.Scalar
function arrays.write(cx, part, how, x)
  local array = part.array
  if array and not array.is_ref then
    cx:refuse("a write to %s (tensors never change: make a Ref with vg.ref)", scalars.describe(arrays.whole(array)))
  end
  if not cx.writes.are_allowed then cx:refuse("a write to an argument or a Ref, which only a vg.kernel may do,") end
  if x.is_stale then arithmetic.refuse_stale(cx) end
  objects.set(cx, cx.globals, array or part.sample, scalars.TRUE)
  cx.writes.count = cx.writes.count + 1
  if not array or cx.is_trial then return end
  local value = as_element(cx, x, dtypes.get(assert(array.value).dtype))
  cx.writes:add(cx, { array = array, how = how, offset = offset_of(part), owners = part.owners, value = value })
end

---@param x vgpu.Scalar an array, or unknown
---@return vgpu.Scalar? length nil for a Ref of no axes
function arrays.length(x)
  if not x.sample then return x.array.shape[x.axes + 1] and static(x.array.shape[x.axes + 1]) end
  x.sample.rank = math.max(x.sample.rank, x.axes + 1)
  return scalars.int(library.astype(x.node, "int32"), 0, arrays.LARGEST)
end

return arrays
