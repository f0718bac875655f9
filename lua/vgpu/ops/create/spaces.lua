-- A given number of points between two ends, evenly spaced or in even ratios.

local arguments = require "vgpu.core.arguments"
local between = require "vgpu.compose.between"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local lists = require "vgpu.core.lists"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("creation")

---The ends may be tensors, with a dtype of their own. A complex Lua number is not weak here.
---@param start any
---@param stop any
---@return string
local function dtype_between(start, stop)
  if values.is_complex_number(start) or values.is_complex_number(stop) then return "complex128" end
  return dtypes.result("float", start, stop)
end

---@param value vgpu.Operand
---@param working string a float dtype
---@return vgpu.Tensor value in that precision, and still complex if it was
local function range_end(value, working)
  if operands.is_complex(value) then working = dtypes.result("complex", working) end
  return library.array(value, working, not values.is_handle(value) and "cpu" or nil)
end

local linspace = define(
  "linspace(start, stop, num?, endpoint?, retstep?, dtype?, device?, axis?)",
  "num (50) evenly spaced numbers from start to stop, and with retstep their spacing too.",
  function(start, stop, num, endpoint, retstep, dtype, device, axis)
    num = rawequal(num, nil) and 50 or arguments.count(num, "num")
    dtype = dtypes.get(dtype or dtype_between(start, stop)).name
    if dtype:find("int") and type(start) == "number" and type(stop) == "number" then
      lists.to_tensor({ math.floor(start), endpoint ~= false and math.floor(stop) or 0 }, dtype, "cpu") -- must fit
    end
    local intervals = arguments.flag(endpoint, "endpoint", true) and num - 1 or num
    local working = operands.working_float(dtype, device)
    local is_plain = type(start) == "number" and type(stop) == "number" and math.abs(stop - start) < 1e38
    start, stop = range_end(start, working), range_end(stop, working)
    local step = library.divide(library.subtract(stop, start), math.max(intervals, 1))
    local i = slices.line(library.arange(0, num, 1, working, device), 1, step.ndim + 1)
    local is_finite = is_plain or library.isfinite(step)
    local x = library.add(library.multiply(i, is_plain and step or library.where(is_finite, step, 0)), start)
    if not is_plain then
      local fraction = library.divide(i, math.max(intervals, 1))
      x = library.where(is_finite, x, between.by_weights(start, stop, fraction, library.subtract(1, fraction)))
    end
    if intervals > 0 and intervals < num then x = library.where(library.equal(i, intervals), stop, x) end
    x = library.astype(dtype:find("int") and library.floor(x) or x, dtype)
    if not rawequal(axis, nil) then x = library.moveaxis(x, 1, arguments.any_axis(axis)) end
    if not arguments.flag(retstep, "retstep") then return x end
    return x, library.astype(library.where(intervals > 0, step, 0 / 0), dtypes.result("float", dtype))
  end
)

define(
  "logspace(start, stop, num?, endpoint?, base?, dtype?, device?, axis?)",
  "num (50) numbers from base^start to base^stop, evenly spaced in their logarithm; base is 10.",
  function(start, stop, num, endpoint, base, dtype, device, axis)
    dtype = dtype or dtype_between(start, stop)
    local working = operands.working_float(dtype, device)
    start, stop, base = range_end(start, working), range_end(stop, working), range_end(base or 10, working)
    local exponents = linspace(library.broadcast_arrays(start, base), stop, num, endpoint, false, nil, device)
    return library.moveaxis(library.astype(library.power(base, exponents), dtype), 1, axis or 1)
  end
)

define(
  "geomspace(start, stop, num?, endpoint?, dtype?, device?, axis?)",
  "num (50) numbers from start to stop, each the same multiple of the one before.",
  function(start, stop, num, endpoint, dtype, device, axis)
    if rawequal(start, 0) or rawequal(stop, 0) then errors.raise("a geometric sequence cannot start or stop at 0") end
    dtype = dtype or dtype_between(start, stop)
    local working = operands.working_float(dtype, device)
    if dtypes.get(dtype).kind == "complex" then
      start, stop = library.astype(start, dtype), library.astype(stop, dtype)
    end
    start, stop = range_end(start, working), range_end(stop, working)
    local direction = library.sign(start)
    local low, high = library.log10(library.divide(start, direction)), library.log10(library.divide(stop, direction))
    local x = library.multiply(library.power(10, linspace(low, high, num, endpoint, false, nil, device)), direction)
    local i = slices.counting(#x, 1, x.ndim, x.device)
    if arguments.flag(endpoint, "endpoint", true) then x = library.where(library.equal(i, #x), stop, x) end
    return library.moveaxis(library.astype(library.where(library.equal(i, 1), start, x), dtype), 1, axis or 1)
  end
)
