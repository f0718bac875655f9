-- Differences, integrals and running totals along an axis.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library, slice, show_shape = registry.library, slices.range, arguments.show_shape
local add, subtract, multiply, divide = library.add, library.subtract, library.multiply, library.divide
local define = registry.definer("numerics")

local GRADIENT_KEYWORDS = signature.parse("(axis?, edge_order?)")

local diff = define(
  "diff(x, n?, axis?, prepend?, append?)",
  "The differences between neighbours along an axis (-1), taken n (1) times.",
  operands.rounded_once(function(x, n, axis, prepend, append)
    x, n = operands.with_axes(x, 1), arguments.count(n or 1, "n")
    axis = arguments.axis(axis or -1, x.ndim)
    if n == 0 then return library.reshape(x, x.shape) end
    local pieces, edge = { x }, x.shape
    edge[axis] = 1
    for side, given in pairs { prepend, append } do
      local piece = operands.beside(given, x)
      table.insert(
        pieces,
        side == 1 and 1 or #pieces + 1,
        piece.ndim == 0 and library.broadcast_to(piece, edge) or piece
      )
    end
    if #pieces > 1 then x = library.concatenate(pieces, axis) end
    if n >= x.shape[axis] then return slice(x, axis, 1, 0) end
    for _ = 1, n do
      local earlier, later = slices.neighbours(x, axis)
      x = (x.dtype == "bool" and library.not_equal or subtract)(later, earlier)
    end
    return x
  end, 1, 4, 5)
)

define(
  "ediff1d(x, to_end?, to_begin?)",
  "The differences between neighbours in the flattened x, with more values after or before them.",
  function(x, to_end, to_begin)
    x = library.ravel(x)
    local function edge(given, what)
      return library.ravel(operands.fitted(rawequal(given, nil) and {} or given, x.dtype, what, x.device))
    end
    local earlier, later = slices.neighbours(x)
    return library.concatenate { edge(to_begin, "to_begin"), subtract(later, earlier), edge(to_end, "to_end") }
  end
)

---The slope at one of three points of the parabola through them.
---@param f vgpu.Tensor[] the three values
---@param left vgpu.Operand the first gap
---@param right vgpu.Operand the second
---@param point integer
---@return vgpu.Tensor
local function parabola_slope(f, left, right, point)
  local before, after = divide(subtract(f[2], f[1]), left), divide(subtract(f[3], f[2]), right)
  local bend = divide(subtract(after, before), add(left, right))
  if point == 3 then return add(after, multiply(bend, right)) end
  return (point == 1 and subtract or add)(before, multiply(bend, left))
end

---@param f vgpu.Tensor
---@param axis integer
---@param spacing vgpu.Operand one gap, or the points' coordinates
---@param edge_order integer
---@return vgpu.Tensor
local function slope_along(f, axis, spacing, edge_order)
  local size, dtype = f.shape[axis], f.dtype
  f = operands.widened(f)
  if size <= edge_order then
    errors.raise("needs at least %d items along axis %d, not %d", edge_order + 1, axis, size)
  end
  if type(spacing) ~= "number" then spacing = operands.widened(operands.inexact(spacing)) end
  if operands.is_complex(spacing) and not operands.is_complex(f) then errors.raise("a real f needs real spacings") end
  local is_even = type(spacing) == "number" or spacing.ndim == 0
  if not is_even and (spacing.ndim ~= 1 or spacing.size ~= size) then
    errors.raise("axis %d needs one gap or %d coordinates, not shape %s", axis, size, show_shape(spacing.shape))
  end
  local gaps = not is_even and slices.line(diff(spacing), axis, f.ndim)
  local function gap(first, last)
    return gaps and slice(gaps, axis, first, last) or spacing
  end
  local function parabolas(first, last, point)
    local three =
      { slice(f, axis, first, last), slice(f, axis, first + 1, last + 1), slice(f, axis, first + 2, last + 2) }
    if is_even and point == 2 then return divide(subtract(three[3], three[1]), multiply(spacing, 2)) end
    return parabola_slope(three, gap(first, last), gap(first + 1, last + 1), point)
  end
  local function chord(first)
    return divide(diff(slice(f, axis, first, first + 1), 1, axis), gap(first, first))
  end
  local front = edge_order == 1 and chord(1) or parabolas(1, 1, 1)
  local back = edge_order == 1 and chord(size - 1) or parabolas(size - 2, size - 2, 3)
  return library.astype(library.concatenate({ front, parabolas(1, size - 2, 2), back }, axis), dtype)
end

define(
  "gradient(f, ...)",
  "Slopes by central differences, one tensor for each axis. After f come gaps (1) or coordinates, "
    .. "for all axes or for each; the keywords are axis and edge_order (1 or 2).",
  function(f, ...)
    local spacings, count, axis, edge_order = signature.split(GRADIENT_KEYWORDS, ...)
    f, edge_order = operands.inexact(f), arguments.integer(edge_order or 1, "edge_order")
    if edge_order ~= 1 and edge_order ~= 2 then errors.raise("edge_order must be 1 or 2, not %d", edge_order) end
    local axes, slopes = arguments.axes(axis, f.ndim), {}
    local is_shared = count == 0 or (count == 1 and values.describe(spacings[1]).ndim == 0)
    if not is_shared and count ~= #axes then errors.raise("got %d spacings for %d axes", count, #axes) end
    for i, d in ipairs(axes) do
      slopes[i] = slope_along(f, d, count == 0 and 1 or spacings[is_shared and 1 or i], edge_order)
    end
    return unpack(slopes)
  end
)

define(
  "trapezoid(y, x?, dx?, axis?)",
  "The integral along an axis (-1) by the trapezoid rule, over the points x or in steps of dx (1).",
  operands.rounded_once(function(y, x, dx, axis)
    y = operands.with_axes(y, 1)
    axis = arguments.axis(axis or -1, y.ndim)
    if x then
      x = operands.with_axes(x, 1)
      local dtype = dtypes.result("float", x, y)
      if not operands.is_inexact(x) then x = library.astype(x, "int64") end -- a narrow or unsigned step would wrap
      dx, y = library.astype(diff(x, 1, x.ndim > 1 and axis - y.ndim - 1 or 1), dtype), library.astype(y, dtype)
      if x.ndim == 1 then dx = slices.line(dx, axis, y.ndim) end
    end
    local heights = add(slices.neighbours(operands.inexact(y), axis))
    return library.sum(divide(multiply(dx or 1, heights), 2), axis - y.ndim - 1)
  end, 1, 2, 3)
)

define(
  "unwrap(x, discont?, axis?, period?)",
  "x with whole periods (2 pi) added along an axis (-1), so that no jump passes discont (half a period).",
  operands.rounded_once(function(x, discont, axis, period)
    x, period = operands.with_axes(x, 1), arguments.number(period or (2 * math.pi), "the period")
    axis = arguments.axis(axis or -1, x.ndim)
    local is_whole = period % 1 == 0 and values.dtype(x).kind == "int"
    x = is_whole and x or operands.real(x)
    local jumps, half = diff(x, 1, axis), is_whole and math.floor(period / 2) or period / 2
    local wrapped = subtract(library.remainder(add(jumps, half), period), half)
    if not is_whole or period % 2 == 0 then -- a jump of just half a period keeps its sign
      wrapped =
        library.where(library.logical_and(library.equal(wrapped, -half), library.greater(jumps, 0)), half, wrapped)
    end
    local is_small = library.less(library.absolute(jumps), discont or period / 2)
    local corrections = library.cumsum(library.where(is_small, 0, subtract(wrapped, jumps)), axis, x.dtype)
    return library.concatenate({ slice(x, axis, 1, 1), add(slice(x, axis, 2, -1), corrections) }, axis)
  end, 1)
)

for name, about in pairs { sum = { "sum", 0 }, prod = { "product", 1 } } do
  local word, identity = unpack(about)
  define(
    ("cumulative_%s(x, axis?, dtype?, include_initial?)"):format(name),
    ("The running %s along an axis, which only a vector may omit; include_initial puts %d first."):format(
      word,
      identity
    ),
    function(x, axis, dtype, include_initial)
      x = library.atleast_1d(x)
      if not axis and x.ndim > 1 then errors.raise("needs an axis for the shape %s", show_shape(x.shape)) end
      axis = arguments.axis(axis or 1, x.ndim)
      local totals, edge = library["cum" .. name](x, axis, dtype), x.shape
      if not arguments.flag(include_initial, "include_initial") then return totals end
      edge[axis] = 1
      return library.concatenate({ library.full(edge, identity, totals.dtype, x.device), totals }, axis)
    end
  )
end
