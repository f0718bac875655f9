-- Reductions and running totals that leave NaNs out.

local arguments = require "vgpu.core.arguments"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("statistics")

---@param x vgpu.Operand
---@param filler number
---@return vgpu.Tensor
local function without_nans(x, filler)
  x = values.tensor(x)
  return operands.is_inexact(x) and library.where(library.isnan(x), filler, x) or x
end

---@param x vgpu.Operand
---@param where any
---@return vgpu.Tensor mask of the elements that count
local function counted(x, where)
  x = values.tensor(x)
  local numbers = library.logical_not(library.isnan(x))
  if rawequal(where, nil) then return numbers end
  return library.logical_and(numbers, lengths.spread(operands.mask(where, "where"), x))
end

for name, word in pairs { sum = "sum", prod = "product" } do
  local identity = name == "sum" and 0 or 1
  define(
    "nan" .. name .. "(x, axis?, dtype?, keepdims?, initial?, where?)",
    ("The %s over some axes, taking NaN as %d."):format(word, identity),
    function(x, ...)
      return library[name](without_nans(x, identity), ...)
    end
  )
  define(
    "nancum" .. name .. "(x, axis?, dtype?)",
    ("The running %s along an axis, or of the flattened x, taking NaN as %d."):format(word, identity),
    function(x, ...)
      return library["cum" .. name](without_nans(x, identity), ...)
    end
  )
end

define(
  "nanmean(x, axis?, dtype?, keepdims?, where?)",
  "The average over some axes of the elements that are not NaN.",
  function(x, axis, dtype, keepdims, where)
    return library.mean(x, axis, dtype, keepdims, counted(x, where))
  end
)

for name, word in pairs { var = "variance", std = "standard deviation" } do
  define(
    "nan" .. name .. "(x, axis?, dtype?, ddof?, keepdims?, where?, correction?)",
    ("The %s over some axes of the elements that are not NaN; NaN if there are no more than ddof."):format(word),
    function(x, axis, dtype, ddof, keepdims, where, correction)
      if not operands.is_inexact(x) then return library[name](x, axis, dtype, ddof, keepdims, where, correction) end
      where = counted(x, where)
      local spread = library[name](without_nans(x, 0), axis, dtype, ddof, keepdims, where, correction)
      ddof = arguments.number(ddof or correction or 0, "ddof")
      if ddof == 0 then return spread end
      return library.where(library.greater(library.sum(where, axis, nil, keepdims), ddof), spread, 0 / 0)
    end
  )
end

for name, word in pairs { max = "largest", min = "smallest" } do
  local worst = name == "max" and -math.huge or math.huge
  local best = define(
    "nan" .. name .. "(x, axis?, keepdims?, initial?, where?)",
    ("The %s element over some axes that is not NaN; NaN if there is none."):format(word),
    function(x, axis, keepdims, initial, where)
      local found = library[name](without_nans(x, worst), axis, keepdims, initial, where)
      if not operands.is_inexact(x) or not rawequal(initial, nil) then return found end
      return library.where(library.all(library.isnan(values.tensor(x)), axis, keepdims), 0 / 0, found)
    end
  )
  define(
    "nanarg" .. name .. "(x, axis?, keepdims?)",
    ("The position of the first %s element that is not NaN, along an axis or in the flattened x."):format(word),
    function(x, axis, keepdims)
      if not operands.is_inexact(x) then return library["arg" .. name](x, axis, keepdims) end
      local found = best(x, axis, true)
      operands.demand(counted(found), "every element of a slice is NaN")
      return library.argmax(library.equal(x, found), axis, keepdims)
    end
  )
end
