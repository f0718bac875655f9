-- PyTorch's pooling layers. A window's maximum or sum is taken one axis at a time.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local sliding = require "vgpu.ops.neural.sliding"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("convolution")

local MOST_SLICES = 8 -- a window of up to this many is a formula on one slice for each, which fuses

---@class vgpu.PoolAxis: vgpu.Slide
---@field axis integer
---@field length integer
---@field taps integer

---@param x vgpu.Tensor
---@param rank integer
---@param given table<string, any>
---@return vgpu.PoolAxis[] axes last first, so that a tie goes to the first item in row-major order
local function pool_axes(x, rank, given)
  sliding.check_input(x, rank)
  if rawequal(given.size, nil) then errors.expected("a number for kernel_size", nil) end
  local taps = sliding.per_axis(given.size, rank, "kernel_size", 1)
  local strides = rawequal(given.stride, nil) and taps or sliding.per_axis(given.stride, rank, "stride", 1)
  local paddings = sliding.per_axis(given.padding, rank, "padding", 0)
  local dilations = sliding.per_axis(given.dilation, rank, "dilation", 1)
  local rounds_up, axes = arguments.flag(given.ceil_mode, "ceil_mode"), {}
  for d = rank, 1, -1 do
    local a = { axis = x.ndim - rank + d, taps = taps[d], stride = strides[d], padding = paddings[d] }
    a.length, a.dilation = x.shape[a.axis], dilations[d]
    if a.length == 0 then errors.raise("cannot pool the empty axis %d of %s", a.axis, arguments.show_shape(x.shape)) end
    if 2 * a.padding > a.taps then errors.raise("padding %d is more than half of kernel_size %d", a.padding, a.taps) end
    local overhang = rounds_up and a.stride - 1 or 0
    a.outputs = math.floor(sliding.room(a.length + 2 * a.padding + overhang, a.taps, a.dilation) / a.stride) + 1
    if (a.outputs - 1) * a.stride >= a.length + a.padding then a.outputs = a.outputs - 1 end
    axes[#axes + 1] = a
  end
  return axes
end

---@param x vgpu.Tensor
---@param a vgpu.PoolAxis
---@param filler vgpu.Operand
---@return vgpu.Tensor
local function padded(x, a, filler)
  local after = math.max(0, (a.outputs - 1) * a.stride + (a.taps - 1) * a.dilation + 1 - a.padding - a.length)
  if a.padding + after == 0 then return x end
  local function margin(length)
    local shape = x.shape
    shape[a.axis] = length
    return library.full(shape, filler, x.dtype, x.device)
  end
  return library.concatenate({ margin(a.padding), x, margin(after) }, a.axis)
end

---@param x vgpu.Tensor with its padding
---@param a vgpu.PoolAxis
---@param combine function
---@return vgpu.Tensor
local function fold_slices(x, a, combine)
  local total
  for first = 1, a.taps * a.dilation, a.dilation do
    local slice = index.read(x, index.along(a.axis, { first, first + (a.outputs - 1) * a.stride, a.stride }))
    total = total and combine(total, slice) or slice
  end
  return total
end

---Unlike `maximum`, it gives the whole derivative of a tie to the first.
---@param a vgpu.Tensor
---@param b vgpu.Tensor
---@return vgpu.Tensor
local function larger(a, b)
  return library.where(library.logical_or(library.greater(b, a), library.isnan(b)), b, a)
end

---@param x vgpu.Tensor
---@param a vgpu.PoolAxis
---@return vgpu.Tensor
local function maxima(x, a)
  x = padded(x, a, dtypes.is_float(x.dtype) and -math.huge or dtypes.get(x.dtype).low)
  if a.taps <= MOST_SLICES then return fold_slices(x, a, larger) end
  x = library.moveaxis(x, a.axis, -1)
  local starts = library.arange(1, a.outputs * a.stride + 1, a.stride, "int64", x.device)
  local steps = library.arange(0, a.taps * a.dilation, a.dilation, "int64", x.device)
  local best = library.argmax(library.take(x, library.add(library.expand_dims(starts, 2), steps), -1), -1)
  local positions = library.add(starts, library.multiply(library.subtract(best, 1), a.dilation))
  return library.moveaxis(library.take_along_axis(x, positions, -1), -1, a.axis)
end

---Windows that lie end to end are a reduction over a new axis, whose gradient is a broadcast.
---@param x vgpu.Tensor with its padding
---@param a vgpu.PoolAxis
---@return vgpu.Tensor
local function sums_of_blocks(x, a)
  local shape = x.shape
  shape[a.axis] = a.outputs
  table.insert(shape, a.axis + 1, a.taps)
  return library.sum(library.reshape(slices.range(x, a.axis, 1, a.outputs * a.taps), shape), a.axis + 1)
end

---@param x vgpu.Tensor
---@param a vgpu.PoolAxis
---@return vgpu.Tensor
local function sums(x, a)
  if a.stride == a.taps then return sums_of_blocks(padded(x, a, 0), a) end
  if a.taps <= MOST_SLICES then return fold_slices(padded(x, a, 0), a, library.add) end
  local shape, is_last = x.shape, a.axis == x.ndim
  local width, images = shape[#shape], arguments.size { unpack(shape, 1, a.axis - 1) }
  local down, across = sliding.STILL, a --[[@as vgpu.Slide]]
  if not is_last then
    down, across = a, { stride = 1, dilation = 1, padding = 0, outputs = width }
  end
  local ones = library.full({ 1, 1, is_last and 1 or a.taps, is_last and a.taps or 1 }, 1, x.dtype, x.device)
  x = library.reshape(x, { images, 1, is_last and 1 or a.length, width })
  shape[a.axis] = a.outputs
  return library.reshape(sliding.correlate(x, ones, down, across), shape)
end

---How many items each window has, shaped to broadcast.
---@param x vgpu.Tensor
---@param a vgpu.PoolAxis
---@param with_padding boolean
---@return vgpu.Operand
local function counts(x, a, with_padding)
  local low = with_padding and 0 or a.padding
  local high = a.length + 2 * a.padding - low
  if low == 0 and (a.outputs - 1) * a.stride + a.taps <= high then return a.taps end
  local starts = library.arange(0, a.outputs * a.stride, a.stride, "int64", x.device)
  local count = library.subtract(library.minimum(library.add(starts, a.taps), high), library.maximum(starts, low))
  return library.reshape(library.astype(count, x.dtype), { a.outputs, a.axis < x.ndim and 1 or nil })
end

---@param x vgpu.Operand
---@return vgpu.Tensor
local function real_tensor(x)
  x = values.tensor(x)
  return dtypes.is_complex(x.dtype) and errors.raise("pools real numbers, not %s", x.dtype) or x
end

for rank, layout in ipairs { "{batch, channels, length}", "{batch, channels, h, w}" } do
  define(
    ("max_pool%dd(x, kernel_size, stride?, padding?, dilation?, ceil_mode?)"):format(rank),
    "The largest item in each window of " .. layout .. ".",
    function(x, size, stride, padding, dilation, ceil_mode)
      x = real_tensor(x)
      local given = { size = size, stride = stride, padding = padding, dilation = dilation, ceil_mode = ceil_mode }
      for _, a in ipairs(pool_axes(x, rank, given)) do
        x = maxima(x, a)
      end
      return x
    end
  )

  define(
    ("avg_pool%dd(x, kernel_size, stride?, padding?, ceil_mode?, count_include_pad?)"):format(rank),
    "The mean of each window of " .. layout .. ".",
    function(x, size, stride, padding, ceil_mode, count_include_pad)
      x = real_tensor(x)
      local dtype, count = dtypes.result("float", x), 1
      local with_padding = arguments.flag(count_include_pad, "count_include_pad", true)
      x = library.astype(x, dtypes.result("working", dtype))
      local given = { size = size, stride = stride, padding = padding, ceil_mode = ceil_mode }
      local axes = pool_axes(x, rank, given)
      for i = rank, 1, -1 do -- adding whole rows first leaves less for the short sums along them
        x, count = sums(x, axes[i]), library.multiply(count, counts(x, axes[i], with_padding))
      end
      return library.astype(library.divide(x, count), dtype)
    end
  )
end
