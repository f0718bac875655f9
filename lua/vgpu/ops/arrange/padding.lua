-- Borders around a tensor.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library, slice = registry.library, slices.range
local define = registry.definer("shape")

local MODES =
  { "constant", "edge", "reflect", "symmetric", "wrap", "linear_ramp", "maximum", "minimum", "mean", "median", "empty" }
local STATISTICS = { maximum = "max", minimum = "min", mean = "mean", median = "median" }
-- The modes that each keyword goes with.
local KEYWORDS = {
  constant_values = { constant = true },
  end_values = { linear_ramp = true },
  stat_length = STATISTICS,
  reflect_type = { reflect = true, symmetric = true },
}

---One {before, after} pair for each axis, from one value, one pair, or a pair for each.
---@param given any
---@param ndim integer
---@param what string
---@return any[][]
local function pairs_by_axis(given, ndim, what)
  local function as_pair(item)
    if type(item) ~= "table" then return { item, item } end
    local length = arguments.length(item)
    if length < 1 or length > 2 then errors.raise("%s needs one or two values for an axis, not %d", what, length) end
    return { item[1], item[length] }
  end
  if values.is_tensor(given) and given.ndim > 0 then given = values.tolist(given) end
  local is_nested, result = type(given) == "table" and arguments.length(given) > 0 and type(given[1]) == "table", {}
  if is_nested and #given ~= 1 and #given ~= ndim then
    errors.raise("%s has %d pairs for %d axes", what, #given, ndim)
  end
  for d = 1, ndim do
    result[d] = as_pair(is_nested and (given[d] or given[1]) or given)
  end
  return result
end

---@param x vgpu.Tensor
---@param widths integer[][]
---@param constants vgpu.Operand
---@return vgpu.Tensor
local function pad_with_constants(x, widths, constants)
  local shape, inside = x.shape, {}
  for d, size in ipairs(shape) do
    shape[d], inside[d] = widths[d][1] + size + widths[d][2], { widths[d][1] + 1, widths[d][1] + size }
  end
  return operands.updated(library.full_like(x, constants, nil, shape), inside, x)
end

-- For these modes, which item (from 0) of an axis of n stands at offset i from its start.
local SOURCES = {
  edge = function(i, n)
    return library.clip(i, 0, n - 1)
  end,
  wrap = function(i, n)
    return library.remainder(i, n)
  end,
  reflect = function(i, n)
    i = library.remainder(i, math.max(2 * n - 2, 1))
    return library.minimum(i, library.subtract(2 * n - 2, i))
  end,
  symmetric = function(i, n)
    i = library.remainder(i, 2 * n)
    return library.minimum(i, library.subtract(2 * n - 1, i))
  end,
}

---Turns an even reflection into an odd one: every other copy is upside down, and each pair climbs by the same step.
---@param even vgpu.Tensor
---@param x vgpu.Tensor
---@param axis integer
---@param copies vgpu.Tensor which copy each item is in, where x itself is 0
---@return vgpu.Tensor
local function turn_over(even, x, axis, copies)
  copies = slices.line(copies, axis, x.ndim)
  local first, last = slice(x, axis, 1, 1), slice(x, axis, -1, -1)
  local is_turned, is_before = library.bitwise_and(copies, 1), library.less(copies, 0)
  local mirror = library.multiply(library.where(is_before, first, last), 2)
  local level = library.where(is_turned, library.subtract(mirror, even), even)
  local climbs = library.subtract(copies, library.multiply(is_turned, library.sign(copies)))
  local climb = library.multiply(library.astype(climbs, x.dtype), library.subtract(last, first))
  return library.where(climbs, library.add(level, climb), level)
end

---@param x vgpu.Tensor
---@param axis integer
---@param width integer[]
---@param mode string
---@param is_odd boolean
---@return vgpu.Tensor
local function pad_with_items(x, axis, width, mode, is_odd)
  local size = x.shape[axis]
  local dtype = width[1] + size + width[2] < 2 ^ 30 and "int32" or "int64"
  local offsets = library.arange(-width[1], size + width[2], 1, dtype, x.device)
  local padded = index.read(x, index.along(axis, library.add(SOURCES[mode](offsets, size), 1)))
  if not is_odd or size == 1 then return padded end
  if mode == "symmetric" then return turn_over(padded, x, axis, library.floor_divide(offsets, size)) end
  local copies = library.floor_divide(library.subtract(offsets, library.greater(offsets, 0)), size - 1)
  return turn_over(padded, x, axis, copies)
end

---What fills the border on one side, in the modes that do not repeat items.
---@param x vgpu.Tensor
---@param axis integer
---@param is_before boolean
---@param width integer
---@param mode string
---@param setting any this side's constant, end value or stat_length
---@return vgpu.Operand
local function filling(x, axis, is_before, width, mode, setting)
  if mode == "constant" then return setting end
  local length = mode == "linear_ramp" and 1 or arguments.count(setting or x.shape[axis], "stat_length")
  if length == 0 then errors.raise("stat_length must be at least 1") end
  local near = is_before and slice(x, axis, 1, length) or slice(x, axis, -length, -1)
  if mode == "linear_ramp" then
    if x.dtype ~= "bool" then setting = operands.fitted(setting, x.dtype, "end_values", x.device) end
    local ramp = library.linspace(setting, library.squeeze(near, axis), width, false, false, x.dtype, x.device, axis)
    return is_before and ramp or library.flip(ramp, axis)
  end
  local value = library.expand_dims(library[STATISTICS[mode]](near, axis), axis)
  return value.dtype ~= x.dtype and x.dtype:find("int") and library.rint(value) or value
end

define(
  "pad(x, pad_width, mode?, constant_values?, end_values?, stat_length?, reflect_type?)",
  "x with borders: a width, a {before, after} pair, or a pair for each axis. "
    .. ("The modes are %s."):format(table.concat(MODES, ", ")),
  function(x, pad_width, mode, constants, ends, stat_length, reflect_type)
    x, mode = values.tensor(x), arguments.choice(mode, "mode", MODES)
    local given =
      { constant_values = constants, end_values = ends, stat_length = stat_length, reflect_type = reflect_type }
    local keyword, setting = "", not STATISTICS[mode] and 0 or nil
    for name, value in pairs(given) do
      if not KEYWORDS[name][mode] then errors.raise("%s does not go with mode '%s'", name, mode) end
      keyword, setting = name, value
    end
    local is_odd = arguments.choice(reflect_type, "reflect_type", { "even", "odd" }) == "odd"
    local widths = pairs_by_axis(pad_width, x.ndim, "pad_width")
    for _, width in ipairs(widths) do
      width[1], width[2] = arguments.count(width[1], "a width"), arguments.count(width[2], "a width")
    end
    if mode == "empty" or (mode == "constant" and type(setting) ~= "table" and values.describe(setting).ndim == 0) then
      return pad_with_constants(x, widths, setting)
    end
    local settings, dtype = pairs_by_axis(setting, x.ndim, keyword), x.dtype
    if is_odd or STATISTICS[mode] or mode == "linear_ramp" then x = operands.widened(x) end
    for axis, width in ipairs(widths) do
      local shape = x.shape
      local function border(side)
        shape[axis] = width[side]
        local value = filling(x, axis, side == 1, width[side], mode, settings[axis][side])
        return library.full_like(x, value, mode ~= "constant" and x.dtype or nil, shape)
      end
      if width[1] + width[2] > 0 then
        if shape[axis] == 0 and mode ~= "constant" then
          errors.raise("cannot extend the empty axis %d in mode '%s'", axis, mode)
        end
        x = SOURCES[mode] and pad_with_items(x, axis, width, mode, is_odd)
          or library.concatenate({ border(1), x, border(2) }, axis)
      end
    end
    return library.astype(x, dtype) -- a handle of its own, even when nothing was added
  end
)
