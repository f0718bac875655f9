-- Lines and points in a picture's own units, cut down with tensor ops to what the picture can show.

local index = require "vgpu.core.index"
local library = require("vgpu.names.registry").library
local values = require "vgpu.core.values"

local add, subtract, multiply, divide = library.add, library.subtract, library.multiply, library.divide
local both, either, where, floor = library.logical_and, library.logical_or, library.where, library.floor

local segments = {}

---@alias vgpu.plot.Segments vgpu.Tensor[] x and y of the starts, then x and y of the ends
---@alias vgpu.plot.Area {left: number, top: number, right: number, bottom: number}

local FEW_POINTS = 4000 -- these are all drawn
local MOST_SEGMENTS, MOST_LENGTH = 40000, 5e5 -- a line beyond either is drawn as the places that it covers
local MOST_SAMPLES, BLOCK = 2e6, 2 ^ 17

---@param list number[]|number[][]
---@return vgpu.Tensor
function segments.tensor(list)
  return library.array(list, "float64", "cpu")
end

local function counting(count)
  return library.arange(1, count + 1, 1, "int64", "cpu")
end

local function pick(tensors, positions)
  local picked = {}
  for i, x in ipairs(tensors) do
    picked[i] = values.computed(index.read(x, positions))
  end
  return picked
end

local function filter(tensors, mask)
  return pick(tensors, library.flatnonzero(mask))
end

-- Each item's successor; the last has none.
local function following(x)
  return library.pad(index.read(x, { { 2, -1 } }), { 0, 1 }, "constant", 0 / 0)
end

local function within(x, low, high)
  return both(library.greater_equal(x, low), library.less_equal(x, high))
end

---@param s vgpu.plot.Segments
---@return vgpu.Tensor
local function lengths_of(s)
  return library.hypot(subtract(s[3], s[1]), subtract(s[4], s[2]))
end

local function part_way(s, fraction, axis)
  return add(s[axis], multiply(subtract(s[axis + 2], s[axis]), fraction))
end

local function parts(s, start, stop)
  return { part_way(s, start, 1), part_way(s, start, 2), part_way(s, stop, 1), part_way(s, stop, 2) }
end

-- Of each run of points in one column, the first, the last, the highest and the lowest draw the same line as all.
local function keep_extremes(x, y, area)
  local column = where(library.isnan(x), -2, floor(library.clip(x, area.left - 1, area.right + 1)))
  local is_last = library.not_equal(column, following(column))
  local is_first = library.roll(is_last, 1)
  local run = values.computed(library.cumsum(is_first))
  local count, kept, positions = values.item(library.max(run)), either(is_first, is_last), counting(x.size)
  if count > x.size / 4 then return x, y end
  for _, side in ipairs { { "min", math.huge }, { "max", -math.huge } } do
    local update = library.at(library.full({ count }, side[2], "float64", "cpu"), run)
    local reaches = library.equal(y, index.read(update[side[1]](update, y), run))
    local chosen = library.at(library.zeros({ count }, "int64", "cpu"), run):max(where(reaches, positions, 0))
    kept = either(kept, library.equal(positions, index.read(chosen, run)))
  end
  return unpack(filter({ x, y }, kept))
end

-- A block at a time, which bounds the temporaries and keeps them in the cache.
local function thin_line(x, y, area)
  local xs, ys = {}, {}
  for first = 1, x.size, BLOCK do
    local block = { { first, first + BLOCK - 1 } }
    xs[#xs + 1], ys[#ys + 1] = keep_extremes(index.read(x, block), index.read(y, block), area)
  end
  return library.concatenate(xs), library.concatenate(ys)
end

-- The parts inside the area, by narrowing the range of each segment's parameter against each pair of sides.
local function clip(s, area)
  local enter, leave = 0, 1
  for axis, sides in ipairs { { area.left, area.right }, { area.top, area.bottom } } do
    local change = subtract(s[axis + 2], s[axis])
    local a, b = divide(subtract(sides[1], s[axis]), change), divide(subtract(sides[2], s[axis]), change)
    local is_level = library.equal(change, 0)
    enter = library.maximum(enter, where(is_level, 0, library.minimum(a, b)))
    local level_limit = where(within(s[axis], sides[1], sides[2]), library.ones_like(a), -1)
    leave = library.minimum(leave, where(is_level, level_limit, library.maximum(a, b)))
  end
  return filter(parts(s, enter, leave), library.less_equal(enter, leave))
end

---Cuts segments into pieces, in order.
---@param s vgpu.plot.Segments
---@param longest number
---@param dash? number leaves out every other stretch of this length
---@return vgpu.plot.Segments
function segments.split(s, longest, dash)
  local counts = library.astype(library.maximum(library.ceil(divide(lengths_of(s), longest)), 1), "int64")
  local owner = library["repeat"](counting(counts.size), counts)
  local before = index.read(subtract(library.cumsum(counts), counts), owner)
  local count = index.read(library.astype(counts, "float64"), owner)
  local stop = divide(subtract(counting(owner.size), before), count)
  local pieces = parts(pick(s, owner), subtract(stop, divide(1, count)), stop)
  if not dash then return pieces end
  return filter(pieces, library.less(library.remainder(library.cumsum(lengths_of(pieces)), 2 * dash), dash))
end

---The row-major position of the square that holds each point, in a grid over the area.
---@param x vgpu.Tensor
---@param y vgpu.Tensor
---@param area vgpu.plot.Area
---@param side number of a square
---@return vgpu.Tensor positions
---@return integer columns
---@return integer rows
function segments.squares(x, y, area, side)
  local columns, rows = math.ceil((area.right - area.left) / side), math.ceil((area.bottom - area.top) / side)
  local column = library.clip(floor(divide(subtract(x, area.left), side)), 0, columns - 1)
  local row = library.clip(floor(divide(subtract(y, area.top), side)), 0, rows - 1)
  return library.astype(add(add(multiply(row, columns), column), 1), "int64"), columns, rows
end

---Which unit squares of the area hold a point.
---@param x vgpu.Tensor
---@param y vgpu.Tensor
---@param area vgpu.plot.Area
---@return vgpu.Tensor grid int8, of 0 and 1
function segments.occupied(x, y, area)
  local squares, columns, rows = segments.squares(x, y, area, 1)
  return library.reshape(
    library.at(library.zeros({ rows * columns }, "int8", "cpu"), squares):set(1),
    { rows, columns }
  )
end

-- A tangle, as the level runs of the squares that it passes through. Past the budget, each segment is sampled in
-- proportion to its length, from a start that differs between segments so that no pattern shows.
local function flatten(s, area, length)
  local pieces = segments.split(s, math.max(1, length / MOST_SAMPLES))
  local jitter = library.remainder(multiply(library.astype(counting(pieces[1].size), "float64"), 0.6180339887), 1)
  local grid = segments.occupied(part_way(pieces, jitter, 1), part_way(pieces, jitter, 2), area)
  local change = subtract(library.pad(grid, { { 0, 0 }, { 0, 1 } }), library.pad(grid, { { 0, 0 }, { 1, 0 } }))
  local row, first = library.nonzero(library.greater(change, 0))
  local _, after = library.nonzero(library.less(change, 0))
  local function place(positions, origin)
    return add(library.astype(positions, "float64"), origin - 0.5)
  end
  return { place(first, area.left), place(row, area.top), place(after, area.left - 1), place(row, area.top) }
end

---The parts of separate segments that are inside the area. Those with a NaN are left out.
---@param s vgpu.plot.Segments
---@param area vgpu.plot.Area
---@return vgpu.plot.Segments
function segments.inside(s, area)
  s = clip(filter(s, library.isfinite(add(add(s[1], s[2]), add(s[3], s[4])))), area)
  local length = values.item(library.sum(lengths_of(s)))
  return (s[1].size > MOST_SEGMENTS or length > MOST_LENGTH) and flatten(s, area, length) or s
end

---The line through the points. Where x is NaN it has a gap, and a point between two gaps is a dot.
---@param x vgpu.Tensor
---@param y vgpu.Tensor
---@param area vgpu.plot.Area
---@return vgpu.plot.Segments
function segments.through(x, y, area)
  if x.size > FEW_POINTS then
    x, y = thin_line(x, y, area)
  end
  local goes_on = library.isfinite(following(x))
  return segments.inside({ x, y, where(goes_on, following(x), x), where(goes_on, following(y), y) }, area)
end

---The points inside the area. Of a crowd, only one in each square is kept.
---@param x vgpu.Tensor
---@param y vgpu.Tensor
---@param area vgpu.plot.Area
---@param side number of a square
---@param shades? vgpu.Tensor one for each point
---@return vgpu.Tensor x
---@return vgpu.Tensor y
---@return vgpu.Tensor? shades
function segments.visible(x, y, area, side, shades)
  local points = filter({ x, y, shades }, both(within(x, area.left, area.right), within(y, area.top, area.bottom)))
  if points[1].size <= FEW_POINTS then return points[1], points[2], points[3] end
  local squares, columns, rows = segments.squares(points[1], points[2], area, side)
  local last = library.at(library.zeros({ rows * columns }, "int64", "cpu"), squares):set(counting(squares.size))
  points = pick(points, filter({ last }, last)[1])
  return points[1], points[2], points[3]
end

return segments
