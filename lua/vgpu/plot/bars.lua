-- Figures of bars: charts of named categories, and histograms.

local Scale = require "vgpu.plot.scale"
local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local layout = require "vgpu.plot.layout"
local library = require("vgpu.names.registry").library
local series = require "vgpu.plot.series"
local text = require "vgpu.plot.text"
local values = require "vgpu.core.values"

local bars = {}

local MOST_BARS, MOST_BINS = 1000, 10000
local MOST_DEFAULT_BINS = 50
local FILLED = 0.8 -- of a category's slot

local function read_names(names)
  if values.is_tensor(names) and names.size <= MOST_BARS then names = values.tolist(names) end
  if type(names) ~= "table" then errors.expected(("a list of at most %d names"):format(MOST_BARS), names) end
  local clean = {}
  for i = 1, arguments.length(names) do
    clean[i] = text.clean(names[i], "a name") or ""
  end
  return clean
end

local function filling_pens(options, count)
  local pens = series.pens(options, count)
  for _, pen in ipairs(pens) do
    pen.fills = true
  end
  return pens
end

-- The axis of the bars' lengths, and the value that they start from. On a log scale that is by default the axis' end.
local function length_scale(lengths, options, axis, margin)
  local scale = Scale.new(options[axis .. "scale"], axis .. "scale")
  local extent, base = scale:extent(lengths), options.baseline and arguments.number(options.baseline, "the baseline")
  if base and not scale:can_show(base) then errors.raise("the baseline %s is not on the axis", base) end
  base = base or not scale.log and 0 or nil
  extent = { math.min(extent[1], base or math.max(extent[1] / 2, 5e-324)), math.max(extent[2], base or 0) }
  scale:cover(extent, { margin = margin, base = base, limits = options[axis .. "lim"], what = axis .. "lim" })
  return scale, base or math.min(scale.from, scale.to)
end

-- Where a value lies between two edges of the area, which it cannot pass.
local function place(scale, value, start, stop)
  return start + math.max(math.min(scale:fraction(value), 1), 0) * (stop - start)
end

-- The box of a bar that spans `near` to `far` across, and `from` to `to` along; nil if it has no length.
-- Any other is one unit long at least, so that a rare value shows.
local function box_of(near, far, from, to, is_level)
  if from == to then return nil end
  local low, high = math.min(from, to), math.max(from, to)
  if high - low < 1 then
    low = to < from and from - 1 or from
    high = low + 1
  end
  if is_level then return { low, near, high, far, grows = to > from and "right" } end
  return { near, low, far, high, grows = to < from and "up" }
end

-- Writes a bar's value beyond its end, if there is room between its neighbours.
local function write_value(scene, value, near, far, from, to, is_level)
  local medium, label, middle = scene.medium, Scale.show(value), (near + far) / 2
  if is_level and far - near >= medium.line * 0.75 then
    local edge = math.ceil(math.max(from, to) / medium.cell[1]) * medium.cell[1]
    layout.write(scene, { text = label, x = edge + medium.measure(" "), y = middle, anchor = 0 })
  elseif not is_level and not medium.is_terminal and medium.measure(label) <= far - near then
    layout.write(scene, { text = label, x = middle, y = math.min(from, to) - medium.line / 2, anchor = 0.5 })
  end
end

---@param names any
---@param lengths any
---@param options table the user's keywords
---@param is_level boolean
---@return vgpu.plot.Figure
function bars.chart(names, lengths, options, is_level)
  names, lengths = read_names(names), series.read(lengths, "the values")
  if #names * #lengths > MOST_BARS then
    errors.raise("%d bars are too many: the limit is %d", #names * #lengths, MOST_BARS)
  end
  local pens, lists, labels = filling_pens(options, #lengths), {}, {}
  for i, x in ipairs(lengths) do
    if x.size ~= #names then errors.raise("there are %d names, but %d values", #names, x.size) end
    lists[i] = values.tolist(x)
    for _, value in ipairs(lists[i]) do
      labels[#labels + 1] = Scale.show(value) .. " "
    end
  end
  local scale, base = length_scale(lengths, options, is_level and "x" or "y", is_level and 0.02 or 0.08)

  local function draw(scene, area)
    local start, stop, first, last = area.bottom, area.top, area.left, area.right
    if is_level then
      start, stop, first, last = area.left, area.right, area.top, area.bottom
    end
    local unit, slot = scene.medium.cell[is_level and 2 or 1], (last - first) / #names
    local from = place(scale, base, start, stop)
    local thickness = math.max(math.floor(slot * FILLED / #pens / unit + 0.25), 1) * unit
    for i, pen in ipairs(pens) do
      local boxes = {}
      scene[#scene + 1] = { kind = "boxes", pen = pen, boxes = boxes }
      for k, value in ipairs(lists[i]) do
        local group = math.floor((first + (k - 0.5) * slot - #pens * thickness / 2) / unit + 0.49) * unit
        local near = group + (i - 1) * thickness
        local to = scale:can_show(value) and place(scale, value, start, stop) or from
        if near >= first and near + thickness <= last then
          boxes[#boxes + 1] = box_of(near, near + thickness, from, to, is_level)
          write_value(scene, value, near, near + thickness, from, to, is_level)
        end
      end
    end
  end

  local categories = Scale.of_names(names, is_level)
  if not is_level then return { x = categories, y = scale, pens = pens, draw = draw, grid = "y" } end
  local rows = math.max(#names, 1) * (#pens > 1 and #pens + 1 or 1)
  return { x = scale, y = categories, pens = pens, draw = draw, grid = "x", rows = rows, overhang = labels }
end

local function are_whole(samples)
  for _, x in ipairs(samples) do
    if not values.item(library.all(library.equal(x, library.floor(x)))) then return false end
  end
  return true
end

local function read_edges(bins, scale)
  local edges = series.numbers(bins, "the bins")
  if edges.ndim ~= 1 or edges.size < 2 or edges.size > MOST_BINS + 1 then
    errors.raise(
      "the bins need from 2 to %d edges, but have shape %s",
      MOST_BINS + 1,
      arguments.show_shape(edges.shape)
    )
  end
  edges = values.tolist(edges)
  for i, edge in ipairs(edges) do
    if not scale:can_show(edge) or (i > 1 and edge <= edges[i - 1]) then
      errors.raise("the bins' edges must rise, and lie on the axis, but edge %d is %s", i, edge)
    end
  end
  return edges
end

-- The edges of the bins, which are evenly spaced on the axis. By default, a few whole numbers get a bin each.
local function edges_of(samples, options, scale)
  if type(options.bins) == "table" or values.is_tensor(options.bins) and options.bins.ndim > 0 then
    return read_edges(options.bins, scale)
  end
  local extent, largest = scale:extent(samples), 1
  for _, x in ipairs(samples) do
    largest = math.max(largest, x.size)
  end
  local count, span = math.min(math.ceil(2 * largest ^ (1 / 3)), MOST_DEFAULT_BINS), extent[2] - extent[1]
  if options.bins and not rawequal(options.bins, "auto") then
    count = arguments.integer(options.bins, "the number of bins")
    if count < 1 or count > MOST_BINS then errors.raise("there must be from 1 to %d bins, not %d", MOST_BINS, count) end
  elseif not options.range and not scale.log and span >= 0 and span < MOST_DEFAULT_BINS and are_whole(samples) then
    count, extent, scale.whole = span + 1, { extent[1] - 0.5, extent[2] + 0.5 }, not options.xlim
  end
  scale:cover(extent, { margin = 0, limits = options.range, what = "the range" })
  if scale.from > scale.to then errors.raise("the range must rise, but is from %s to %s", scale.from, scale.to) end
  local edges = { scale.from }
  for i = 1, count do
    local edge = i == count and scale.to or scale:value_at(i / count)
    edges[#edges + 1] = edge > edges[#edges] and edge or nil -- a tiny span has too few floats for every bin
  end
  return edges
end

---@param data any
---@param options table the user's keywords
---@return vgpu.plot.Figure
function bars.histogram(data, options)
  if values.is_tensor(data) then data = library.ravel(data) end
  local samples, across = series.read(data, "x"), Scale.new(options.xscale, "xscale")
  for i, x in ipairs(samples) do
    samples[i] = index.read(x, across:shown(x))
  end
  local edges, pens, heights = edges_of(samples, options, across), filling_pens(options, #samples), {}
  local is_density = arguments.flag(options.density, "density")
  for i, x in ipairs(samples) do
    local counts = library.histogram(x, library.array(edges, "float64", "cpu"), nil, is_density)
    heights[i] = library.astype(counts, "float64")
  end
  across:cover({ edges[1], edges[#edges] }, { margin = 0.02, limits = options.xlim, what = "xlim" })
  local upwards, base = length_scale(heights, options, "y", 0.04)
  upwards.whole = not is_density and not options.ylim

  local function draw(scene, area)
    local from = place(upwards, base, area.bottom, area.top)
    for i, pen in ipairs(pens) do
      local boxes = {}
      for k, height in ipairs(values.tolist(heights[i])) do
        local a, b = place(across, edges[k], area.left, area.right), place(across, edges[k + 1], area.left, area.right)
        local near, far = math.min(a, b), math.max(a, b)
        if near < far and upwards:can_show(height) then
          local parting = not scene.medium.is_terminal and far - near > 5 and 1 or 0
          near, far = math.floor(near + 0.5), math.floor(far + 0.5) - parting
          near = math.min(near, area.right - 1)
          boxes[#boxes + 1] = box_of(near, far, from, place(upwards, height, area.bottom, area.top), false)
        end
      end
      scene[#scene + 1] = { kind = "boxes", pen = pen, boxes = boxes, opacity = #pens > 1 and 0.6 or nil }
    end
  end
  return { x = across, y = upwards, pens = pens, draw = draw, grid = "y" }
end

return bars
