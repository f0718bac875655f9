-- Ints that are evenly spaced over the points of a vg.kernel. An int's `affine` has a constant at 0, and at d the
-- factor of the position along the axis d. An access at such an offset is a strided view, with no gather and no check.
--
-- A stencil's guards, clamps and wraps spoil that only near the edges. So each test that the ranges leave open trims
-- `cx.interior`: the box in which it would be settled. kernel/grid.lua compiles the function again for that box.

local ffi = require "ffi"
local scalars = require "vgpu.kernel.compiler.scalars"

local affine = {}

---@alias vgpu.Affine table<integer, number>
---@alias vgpu.Box {low: integer, high: integer}[]

local THIN = 1 / 8 -- of an axis: the most that an edge may take

---@param x vgpu.Scalar
---@return vgpu.Affine?
function affine.of(x)
  return x.affine or x.kind == "static" and scalars.range(x) and { [0] = x.value } or nil
end

---@param a vgpu.Affine
---@param a_factor number
---@param b vgpu.Affine
---@param b_factor number
---@return vgpu.Affine
function affine.sum(a, a_factor, b, b_factor)
  local sum = {}
  for d = 0, math.max(#a, #b) do
    sum[d] = (a[d] or 0) * a_factor + (b[d] or 0) * b_factor
  end
  return sum
end

---@param op string add, subtract or multiply
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Affine?
function affine.combine(op, a, b)
  local x, y = affine.of(a), affine.of(b)
  if not (x and y) then return nil end
  if op ~= "multiply" then return affine.sum(x, 1, y, op == "add" and 1 or -1) end
  return #x == 0 and affine.sum(y, x[0], x, 0) or #y == 0 and affine.sum(x, y[0], y, 0) or nil
end

---The axis that it moves along, if there is just one.
---@param form vgpu.Affine
---@return integer?
function affine.only_axis(form)
  local axis
  for d, factor in ipairs(form) do
    if factor ~= 0 and axis then return nil end
    axis = factor ~= 0 and d or axis
  end
  return axis
end

-- `bounds` gets the form's value in the middle of the box, and gives the range of values that are like it.
local function trim(cx, form, bounds)
  local d = cx.interior and form and affine.only_axis(form)
  if not d then return end
  local whole, kept = cx.box[d], cx.interior[d]
  local low, high = bounds(form[0] + form[d] * math.floor((whole.low + whole.high) / 2))
  low, high = (low - form[0]) / form[d], (high - form[0]) / form[d]
  low, high = math.ceil(math.min(low, high)), math.floor(math.max(low, high))
  local edge = (whole.high - whole.low + 1) * THIN
  if low - whole.low > edge or whole.high - high > edge then return end
  kept.low, kept.high = math.max(kept.low, low), math.min(kept.high, high)
end

---@param cx vgpu.Compilation
---@param op "less"|"less_equal"|"equal"
---@param a vgpu.Scalar
---@param b vgpu.Scalar
function affine.note_comparison(cx, op, a, b)
  trim(cx, affine.combine("subtract", a, b), function(middle)
    local last_below, first_above = op == "less_equal" and 0 or -1, op == "less" and 0 or 1
    if middle <= last_below then return -math.huge, last_below end
    return first_above, middle >= first_above and math.huge or first_above
  end)
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param period integer
function affine.note_period(cx, x, period)
  trim(cx, x.affine, function(middle)
    local start = middle - middle % period
    return start, start + period - 1
  end)
end

---Whether two different points of a box can be `gap` apart under the form's factors. In doubt, it says that they can.
---@param form vgpu.Affine
---@param box vgpu.Box
---@param gap integer
---@return boolean
function affine.can_meet(form, box, gap)
  local axes, reach = {}, 0
  for d, range in ipairs(box) do
    if range.high > range.low then
      axes[#axes + 1] = { stride = math.abs(form[d] or 0), most = range.high - range.low }
    end
  end
  table.sort(axes, function(a, b)
    return a.stride < b.stride
  end)
  for _, axis in ipairs(axes) do
    if axis.stride <= reach then return true end
    axis.reach_below, reach = reach, reach + axis.stride * axis.most
  end
  local function search(k, rest, has_moved)
    local axis = axes[k]
    if not axis then return rest == 0 and has_moved end
    local first, last = (rest - axis.reach_below) / axis.stride, (rest + axis.reach_below) / axis.stride
    for move = math.max(math.ceil(first), -axis.most), math.min(math.floor(last), axis.most) do
      if search(k - 1, rest - move * axis.stride, has_moved or move ~= 0) then return true end
    end
    return false
  end
  return search(#axes, gap, false)
end

---The elements that a form gives over a box, as the engine takes them. Axes that it does not move along have size 1.
---@param form vgpu.Affine
---@param box vgpu.Box
---@return {ndim: integer, dims: integer[], strides: integer[], first: integer}
function affine.window(form, box)
  local window = { ndim = #box, dims = {}, strides = {}, first = form[0] }
  for d, range in ipairs(box) do
    local stride = form[d] or 0
    window.dims[d], window.strides[d] = stride == 0 and 1 or range.high - range.low + 1, stride
    window.first = window.first + stride * range.low
  end
  return window
end

---@param window {ndim: integer, dims: integer[], strides: integer[]?, first: integer?}
---@return ffi.cdata*
function affine.for_engine(window)
  ---@type any
  local made = ffi.new("vg_window", { ndim = window.ndim, first = window.first })
  for d = 1, window.ndim do
    made.dims[d - 1], made.strides[d - 1] = window.dims[d], window.strides and window.strides[d] or 0
  end
  return made
end

return affine
