-- Totals by segment, and running totals under any associative function.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local define = registry.definer("reduce")

define(
  "segment_sum(x, segments, num_segments?)",
  "For each segment from 1 to num_segments (the last that is named), the sum of the rows of x that are in it.",
  function(x, segments, count)
    x, segments = operands.with_axes(x, 1), operands.vector(segments, "segments")
    if #segments ~= #x then errors.raise("got %d segments for %d rows", #segments, #x) end
    if segments.dtype == "bool" then errors.raise("segments are positions from 1, not a mask") end
    if rawequal(count, nil) and operands.is_traced(segments) then
      errors.raise("the result's shape would depend on traced values: give num_segments")
    end
    local shape = x.shape
    shape[1] = count and arguments.count(count, "num_segments")
      or #x > 0 and math.max(arguments.integer(library.max(segments), "a segment"), 1)
      or 0
    if x.dtype == "bool" then x = library.astype(x, "int64") end
    segments = engine.make(engine.C.vg_check_positions, segments, shape[1])
    return library.at(library.zeros(shape, x.dtype, x.device), segments):add(x)
  end
)

---@param f function
---@param ... vgpu.Tensor[]
---@return vgpu.Tensor[]
local function map(f, ...)
  local lists, results = { ... }, {}
  for i, first in ipairs(lists[1]) do
    results[i] = f(first, lists[2] and lists[2][i])
  end
  return results
end

---Combines neighbours in pairs and scans those, which gives every second result; one more step gives the others. So the
---work is linear, and the depth logarithmic.
---@param combine fun(earlier: vgpu.Tensor[], later: vgpu.Tensor[]): vgpu.Tensor[]
---@param leaves vgpu.Tensor[]
---@param axis integer
---@return vgpu.Tensor[]
local function scan_by_pairs(combine, leaves, axis)
  local length = leaves[1].shape[axis]
  if length < 2 then return leaves end
  local function part(list, range)
    return map(function(x)
      return index.read(x, index.along(axis, range))
    end, list)
  end
  local function placed(list, range, items)
    return map(function(x, item)
      return operands.updated(x, index.along(axis, range), item)
    end, list, items)
  end
  local evens, odds = { 2, -1, 2 }, { 3, -1, 2 }
  local totals = scan_by_pairs(combine, combine(part(leaves, { 1, -2, 2 }), part(leaves, evens)), axis)
  local results = placed(leaves, evens, totals)
  if length == 2 then return results end
  return placed(results, odds, combine(part(totals, { 1, math.floor((length - 1) / 2) }), part(leaves, odds)))
end

define(
  "associative_scan(f, xs, reverse?, axis?)",
  "The running totals of a tree along an axis (1), under an associative f(a, b) that works on many items at once.",
  function(f, xs, reverse, axis)
    f, reverse = arguments.callable(f, "f"), arguments.flag(reverse, "reverse")
    local leaves = {}
    local structure = trees.flatten(xs, leaves, false)
    if not values.is_tensor(leaves[1]) then errors.expected("a tensor or a table of them", leaves[1] or xs) end
    axis = arguments.axis(axis or 1, leaves[1].ndim)
    local length = leaves[1].shape[axis]
    local function turned(x)
      local shape = values.shape(x)
      if shape[axis] ~= length then
        errors.raise("every leaf needs %d items along axis %d, but one is %s", length, axis, show_shape(shape))
      end
      return reverse and library.flip(x, axis) or slices.range(x, axis, 1, length)
    end
    local function combine(earlier, later)
      local results = {}
      local tree = f((trees.unflatten(structure, earlier, 0)), (trees.unflatten(structure, later, 0)))
      local difference = trees.difference(structure, trees.flatten(tree, results, false))
      if difference then errors.raise("f's result must be like its arguments, but there is %s", difference) end
      return map(function(x, result)
        result = values.tensor(result)
        local wanted, given = x.dtype .. " " .. show_shape(x.shape), result.dtype .. " " .. show_shape(result.shape)
        return wanted == given and result or errors.raise("f was given %s, but returned %s", wanted, given)
      end, later, results)
    end
    return (trees.unflatten(structure, map(turned, scan_by_pairs(combine, map(turned, leaves), axis)), 0))
  end
)
