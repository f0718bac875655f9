-- Convolutions: NumPy's of two vectors, and PyTorch's layers.

local arguments = require "vgpu.core.arguments"
local compile = require "vgpu.trace.jit"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local sliding = require "vgpu.ops.neural.sliding"
local values = require "vgpu.core.values"

local floor, library, show_shape = math.floor, registry.library, arguments.show_shape
local define = registry.definer("convolution")

---@param x vgpu.Operand
---@param what string
---@return vgpu.Tensor
local function vector(x, what)
  x = values.tensor(x)
  if x.ndim > 1 or x.size == 0 then
    errors.raise("%s must be a vector that is not empty, but has the shape %s", what, show_shape(x.shape))
  end
  return library.ravel(x)
end

---@param a vgpu.Tensor
---@param v vgpu.Tensor
---@param mode string
---@param late? boolean whether "same" drops its odd item from the start, and not from the end
---@return vgpu.Tensor
local function convolve(a, v, mode, late)
  if v.size > a.size then
    a, v = v, a
  end
  local n, m = a.size, v.size
  local slide = { stride = 1, dilation = 1, padding = 0, outputs = n - m + 1 }
  if mode == "full" then
    slide.padding, slide.outputs = m - 1, n + m - 1
  elseif mode == "same" then
    slide.padding, slide.outputs = floor((late and m - 1 or m) / 2), n
  end
  local x, w = library.reshape(a, { 1, 1, 1, n }), library.reshape(library.flip(v), { 1, 1, 1, m })
  return library.ravel(sliding.correlate(x, w, sliding.STILL, slide))
end

define("convolve(a, v, mode?)", 'The convolution of two vectors: "full", "same" or "valid".', function(a, v, mode)
  return convolve(vector(a, "a"), vector(v, "v"), arguments.choice(mode, "mode", { "full", "same", "valid" }))
end)

define(
  "correlate(a, v, mode?)",
  'The sums of a[n + k] * conj(v[n]) for two vectors: "valid", "same" or "full".',
  function(a, v, mode)
    a, v = vector(a, "a"), library.flip(vector(v, "v"))
    mode = arguments.choice(mode, "mode", { "valid", "same", "full" })
    return convolve(a, dtypes.is_complex(v.dtype) and library.conj(v) or v, mode, v.size > a.size)
  end
)

---@param lengths integer[] of the input's spatial axes
---@param taps integer[]
---@param stride any
---@param padding any
---@param dilation any
---@return vgpu.Slide[]
local function slides_for(lengths, taps, stride, padding, dilation)
  local rank, slides = #lengths, {}
  local named = type(padding) == "string" and arguments.choice(padding, "padding", { "valid", "same" })
  padding = sliding.per_axis(named and 0 or padding, rank, "padding", 0)
  stride, dilation = sliding.per_axis(stride, rank, "stride", 1), sliding.per_axis(dilation, rank, "dilation", 1)
  for d, length in ipairs(lengths) do
    local added = 2 * padding[d]
    if named == "same" then -- the odd item goes at the end
      added = math.max(0, (math.ceil(length / stride[d]) - 1) * stride[d] + (taps[d] - 1) * dilation[d] + 1 - length)
    end
    local outputs = floor(sliding.room(length + added, taps[d], dilation[d]) / stride[d]) + 1
    slides[d] = { stride = stride[d], dilation = dilation[d], padding = floor(added / 2), outputs = outputs }
  end
  if rank == 1 then table.insert(slides, 1, sliding.STILL) end
  return slides
end

---@param weight vgpu.Tensor
---@param rank integer
---@param channels integer
---@param groups integer
local function check_weight(weight, rank, channels, groups)
  local shape = weight.shape
  if #shape ~= rank + 2 or shape[3] == 0 or shape[#shape] == 0 then
    local window = rank == 1 and "length" or "height, width"
    errors.raise("the weight must be {out channels, in channels / groups, %s}, not %s", window, show_shape(shape))
  elseif shape[2] * groups ~= channels then
    local message = "the input has %d channel(s), but a weight of %s in %d group(s) needs %d"
    errors.raise(message, channels, show_shape(shape), groups, shape[2] * groups)
  elseif shape[1] % groups ~= 0 then
    errors.raise("the weight's %d out channel(s) do not divide into %d groups", shape[1], groups)
  end
end

---@param y vgpu.Tensor
---@param bias vgpu.Operand
---@param rank integer
---@return vgpu.Tensor
local function add_bias(y, bias, rank)
  local filters = y.shape[y.ndim - rank]
  bias = type(bias) == "table" and dtypes.is_float(y.dtype) and library.array(bias, y.dtype) or values.tensor(bias)
  if bias.ndim ~= 1 or bias.size ~= filters then
    errors.raise("the bias must have the shape {%d}, not %s", filters, show_shape(bias.shape))
  end
  return library.add(y, library.reshape(bias, { filters, 1, rank == 2 and 1 or nil }))
end

---@param apply function a layer that takes x, a weight and a bias first
---@return function
local function rounded_once(apply)
  local with_bias, with_list = operands.rounded_once(apply, 1, 2, 3), operands.rounded_once(apply, 1, 2)
  return function(x, weight, bias, ...) -- a Lua list takes the dtype of the result
    return (type(bias) == "table" and with_list or with_bias)(x, weight, bias, ...)
  end
end

---@param rank integer
---@return function
local function layer(rank)
  return rounded_once(function(x, weight, bias, stride, padding, dilation, groups)
    x, weight, groups = values.tensor(x), values.tensor(weight), sliding.per_axis(groups, 1, "groups", 1)[1]
    sliding.check_input(x, rank)
    local shape, filter = x.shape, weight.shape
    local channel_axis = #shape - rank
    check_weight(weight, rank, shape[channel_axis], groups)
    local lengths, taps = { unpack(shape, channel_axis + 1) }, { unpack(filter, 3) }
    local slides = slides_for(lengths, taps, stride, padding, dilation)

    local images = channel_axis == 2 and shape[1] or 1
    x = library.reshape(x, { images, groups, filter[2], rank == 2 and lengths[1] or 1, lengths[rank] })
    weight = library.reshape(weight, { groups, filter[1] / groups, filter[2], rank == 2 and taps[1] or 1, taps[rank] })
    local y = sliding.correlate(library.swapaxes(x, 1, 2), weight, slides[1], slides[2])

    shape[channel_axis] = filter[1]
    for d = 1, rank do
      shape[channel_axis + d] = slides[2 - rank + d].outputs
    end
    y = library.reshape(library.swapaxes(y, 1, 2), shape)
    return rawequal(bias, nil) and y or add_bias(y, bias, rank)
  end)
end

local KEYWORDS = "(x, weight, bias?, stride?, padding?, dilation?, groups?)"
define("conv1d" .. KEYWORDS, "A convolution layer: x is {batch, in, length} and weight {out, in, size}.", layer(1))
define("conv2d" .. KEYWORDS, "A convolution layer: x is {batch, in, h, w} and weight {out, in, kh, kw}.", layer(2))

---The engine transposes a convolution for its derivative. Compiling drops the convolution itself, which nothing uses.
---@type fun(y: vgpu.Tensor, weight: vgpu.Tensor, shape: integer[], slides: vgpu.Slide[]): vgpu.Tensor
local transposed = compile(function(y, weight, shape, slides)
  local _, pullback = library.vjp(function(x)
    return sliding.correlate(x, weight, slides[1], slides[2])
  end, library.zeros(shape, y.dtype, y.device))
  return pullback(y)
end, { [3] = true, [4] = true })

---@param lengths integer[] of the input's spatial axes
---@param taps integer[]
---@param given table<string, any>
---@return vgpu.Slide[] slides of the convolution that leads from the result back to the input
---@return integer[] lengths of the result
local function transposed_slides(lengths, taps, given)
  local per_axis = sliding.per_axis
  local stride, dilation = per_axis(given.stride, 2, "stride", 1), per_axis(given.dilation, 2, "dilation", 1)
  local padding, extra = per_axis(given.padding, 2, "padding", 0), per_axis(given.extra, 2, "output_padding", 0)
  local slides, grown = {}, {}
  for d, length in ipairs(lengths) do
    if extra[d] >= math.max(stride[d], dilation[d]) then
      errors.raise("output_padding must be less than the stride or the dilation, but is %d", extra[d])
    end
    slides[d] = { stride = stride[d], dilation = dilation[d], padding = padding[d], outputs = length }
    grown[d] = (length - 1) * stride[d] + (taps[d] - 1) * dilation[d] + 1 + extra[d] - 2 * padding[d]
    if length == 0 or grown[d] < 1 then
      errors.raise("an axis of %d items, with padding %d, leaves nothing of the result", length, padding[d])
    end
  end
  return slides, grown
end

define(
  "conv_transpose2d(x, weight, bias?, stride?, padding?, output_padding?, groups?, dilation?)",
  "The transpose of conv2d, which a stride enlarges: x is {batch, in, h, w} and weight {in, out, kh, kw}.",
  rounded_once(function(x, weight, bias, stride, padding, output_padding, groups, dilation)
    x, weight, groups = values.tensor(x), values.tensor(weight), sliding.per_axis(groups, 1, "groups", 1)[1]
    sliding.check_input(x, 2)
    local shape, filter, dtype = x.shape, weight.shape, dtypes.result("float", x, weight)
    local images, channels, height, width = #shape == 4 and shape[1] or 1, unpack(shape, #shape - 2)
    if #filter ~= 4 or filter[1] ~= channels or filter[3] * filter[4] == 0 then
      local message = "for %d channel(s), the weight must be {%d, out channels / groups, height, width}, not %s"
      errors.raise(message, channels, channels, show_shape(filter))
    end
    if channels % groups ~= 0 then errors.raise("%d channel(s) do not divide into %d groups", channels, groups) end
    local given = { stride = stride, padding = padding, extra = output_padding, dilation = dilation }
    local slides, grown = transposed_slides({ height, width }, { filter[3], filter[4] }, given)

    x = library.reshape(library.astype(x, dtype), { images, groups, channels / groups, height, width })
    weight = library.reshape(library.astype(weight, dtype), { groups, channels / groups, unpack(filter, 2) })
    local y = transposed(library.swapaxes(x, 1, 2), weight, { groups, images, filter[2], unpack(grown) }, slides)

    shape[#shape - 2], shape[#shape - 1], shape[#shape] = groups * filter[2], grown[1], grown[2]
    y = library.reshape(library.swapaxes(y, 1, 2), shape)
    return rawequal(bias, nil) and y or add_bias(y, bias, 2)
  end)
)
