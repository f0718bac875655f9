-- PyTorch's interpolate. Each axis is resized in turn: an output is a weighted sum of a few inputs, its taps.
-- Their places count from 0, and are worked out on the CPU in float64. They depend only on sizes, so are never traced.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local sliding = require "vgpu.ops.neural.sliding"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local define = registry.definer("neural")

local LONGEST_RESULT = 2 ^ 26 -- the taps take tens of bytes for each output, before the result is allocated

---@class vgpu.Resize
---@field inputs integer
---@field outputs integer
---@field factor? number the ratio of the two that was asked for, before the outputs were rounded down
---@field align_corners boolean

---@param count integer
---@return vgpu.Tensor # 0, 1, 2, ...
local function counting(count)
  return library.arange(0, count, 1, "float64", "cpu")
end

---A distance along the result, as one along the input. It divides last, so that whole numbers come out exactly.
---@param distance vgpu.Operand
---@param r vgpu.Resize
---@return any
local function scaled(distance, r)
  if r.align_corners then return distance * (r.outputs > 1 and r.inputs - 1 or 0) / math.max(r.outputs - 1, 1) end
  return r.factor and distance / r.factor or distance * r.inputs / r.outputs
end

---@param first vgpu.Tensor for each output
---@param taps integer
---@return vgpu.Tensor places {taps, outputs}
local function runs_from(first, taps)
  return library.expand_dims(counting(taps), 2) + first
end

---@param distance vgpu.Tensor
---@return vgpu.Tensor
local function tent(distance)
  return library.relu(1 - distance)
end

---Keys's cubic convolution.
---@param d vgpu.Tensor
---@param antialias boolean
---@return vgpu.Tensor
local function cubic(d, antialias)
  local a = antialias and -0.5 or -0.75
  local near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2)
  return library.where(library.less(d, 1), near, library.where(library.less(d, 2), far, 0))
end

---@class vgpu.Filter
---@field rank integer how many axes it is for
---@field reach integer the distance at which its weight ends
---@field weight fun(distance: vgpu.Tensor, antialias: boolean): vgpu.Tensor

---@type table<string, vgpu.Filter>
local FILTERS = {
  linear = { rank = 1, reach = 1, weight = tent },
  bilinear = { rank = 2, reach = 1, weight = tent },
  bicubic = { rank = 2, reach = 2, weight = cubic },
  trilinear = { rank = 3, reach = 1, weight = tent },
}
local NEAREST_OFFSETS = { nearest = 0, ["nearest-exact"] = 0.5 }
local MODES = { "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area" }

---Taps beyond an edge repeat its item.
---@param r vgpu.Resize
---@param filter vgpu.Filter
---@return vgpu.Tensor places
---@return vgpu.Tensor weights
local function filter_taps(r, filter)
  local half = r.align_corners and 0 or 0.5
  local centres = scaled(counting(r.outputs) + half, r) - half
  local places = runs_from(library.floor(centres) - (filter.reach - 1), 2 * filter.reach)
  return places, filter.weight(library.absolute(places - centres), false)
end

---The filter widens to cover what is dropped, and taps beyond an edge are left out.
---@param r vgpu.Resize
---@param filter vgpu.Filter
---@return vgpu.Tensor places
---@return vgpu.Tensor weights
local function antialiased_taps(r, filter)
  local centres, width = scaled(counting(r.outputs) + 0.5, r) - 0.5, math.max(scaled(1, r), 1)
  local reach = filter.reach * width
  local places = runs_from(library.relu(library.floor(centres - reach) + 1), math.min(math.ceil(2 * reach), r.inputs))
  local weights = filter.weight(library.absolute(places - centres) / width, true) * library.less(places, r.inputs)
  return places, weights / library.sum(weights, 1)
end

---@param r vgpu.Resize
---@return vgpu.Tensor places
---@return vgpu.Tensor weights
local function area_taps(r)
  local first = library.floor(counting(r.outputs) * r.inputs / r.outputs)
  local beyond = library.ceil((counting(r.outputs) + 1) * r.inputs / r.outputs)
  local places = runs_from(first, values.item(library.max(beyond - first)))
  return places, library.less(places, beyond) / (beyond - first)
end

---@param r vgpu.Resize
---@param mode string
---@param antialias boolean
---@return vgpu.Tensor places
---@return vgpu.Tensor? weights none, if each output is a copy of one input
local function taps_for(r, mode, antialias)
  if NEAREST_OFFSETS[mode] then return library.floor(scaled(counting(r.outputs) + NEAREST_OFFSETS[mode], r)) end
  if mode == "area" then return area_taps(r) end
  return (antialias and antialiased_taps or filter_taps)(r, FILTERS[mode])
end

---@param x vgpu.Tensor
---@param axis integer
---@param places vgpu.Tensor
---@param weights? vgpu.Tensor
---@return vgpu.Tensor
local function resampled(x, axis, places, weights)
  local positions = library.astype(library.clip(places + 1, 1, x.shape[axis]), "int32")
  local taken = library.take(x, library.to(positions, x.device), axis)
  if not weights then return taken end
  local shape = weights.shape
  for _ = axis + 1, x.ndim do
    shape[#shape + 1] = 1
  end
  weights = library.to(library.reshape(library.astype(weights, x.dtype), shape), x.device)
  return library.sum(library.where(library.equal(weights, 0), 0, taken) * weights, axis) -- an unused tap may be NaN
end

---@param given any
---@param rank integer
---@return number[]
local function factors_of(given, rank)
  local count, factors = type(given) == "table" and arguments.length(given), {}
  if count and count ~= rank then errors.raise("scale_factor must be one number or %d, but has %d", rank, count) end
  for d = 1, rank do
    factors[d] = arguments.number(count and given[d] or given, "scale_factor")
  end
  return factors
end

---@param lengths integer[]
---@param size any
---@param scale_factor any
---@return integer[] outputs
---@return number[] factors none, if a size was given
local function sizes_for(lengths, size, scale_factor)
  if rawequal(size, nil) == rawequal(scale_factor, nil) then errors.raise("needs either size or scale_factor") end
  if not rawequal(size, nil) then return sliding.per_axis(size, #lengths, "size", 1), {} end
  local outputs, factors = {}, factors_of(scale_factor, #lengths)
  for d, length in ipairs(lengths) do
    outputs[d] = math.floor(length * factors[d])
  end
  return sliding.per_axis(outputs, #lengths, "a length times scale_factor", 1), factors
end

---@param x vgpu.Tensor
---@param mode string
---@param align_corners any
---@param antialias boolean
local function check_mode(x, mode, align_corners, antialias)
  local filter = FILTERS[mode]
  if x.ndim < 3 or (filter and x.ndim ~= filter.rank + 2) then
    local axes = filter and ({ "length", "h, w", "d, h, w" })[filter.rank] or "..."
    errors.raise("the mode '%s' needs {batch, channels, %s}, not %s", mode, axes, show_shape(x.shape))
  end
  if align_corners and not filter then errors.raise("align_corners does not go with the mode '%s'", mode) end
  if antialias and not (filter and filter.rank == 2) then errors.raise("antialias needs 'bilinear' or 'bicubic'") end
end

define(
  "interpolate(x, size?, scale_factor?, mode?, align_corners?, recompute_scale_factor?, antialias?)",
  "Resizes the last axes of {batch, channels, ...}, to a size or by a factor.",
  function(x, size, scale_factor, mode, align_corners, recomputes, antialias)
    x, mode = values.tensor(x), arguments.choice(mode, "mode", MODES)
    align_corners, antialias = arguments.flag(align_corners, "align_corners"), arguments.flag(antialias, "antialias")
    recomputes = arguments.flag(recomputes, "recompute_scale_factor")
    check_mode(x, mode, align_corners, antialias)
    local lengths, copies = { unpack(x.shape, 3) }, NEAREST_OFFSETS[mode] ~= nil
    sliding.per_axis(lengths, #lengths, "the length of a resized axis", 1)
    local outputs, factors = sizes_for(lengths, size, scale_factor)
    local longest = math.max(unpack(outputs))
    if longest > LONGEST_RESULT then errors.raise("an axis can be resized to at most 2^26 items, not %d", longest) end
    x = copies and x or operands.real(x)
    local y = copies and x or operands.widened(x)
    for d = #lengths, 1, -1 do
      local r = { inputs = lengths[d], outputs = outputs[d], align_corners = align_corners }
      r.factor = not recomputes and factors[d] or nil
      if r.outputs ~= r.inputs then y = resampled(y, d + 2, taps_for(r, mode, antialias)) end
    end
    return library.astype(y, x.dtype)
  end
)
