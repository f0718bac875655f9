-- Reductions and running totals. An axis may be one, a list, or left out for all.

local arguments = require "vgpu.arguments"
local dtypes = require "vgpu.dtypes"
local engine = require "vgpu.engine"
local errors = require "vgpu.errors"
local pairs = require "vgpu.pairs"
local reduction = require "vgpu.reduction"
local registry = require "vgpu.registry"
local values = require "vgpu.values"

local C, library = engine.C, registry.library
local define = registry.definer("reduce")

for name, word in pairs { sum = "sum", prod = "product" } do
  local how = C["VG_" .. name:upper()]
  define(
    name .. "(x, axis?, dtype?, keepdims?)",
    ("The %s over some axes."):format(word),
    function(x, axis, dtype, keepdims)
      return reduction.now(how, x, axis, keepdims, dtype)
    end
  )
  define(
    "cum" .. name .. "(x, axis?, dtype?)",
    ("The running %s along an axis, or of the flattened x."):format(word),
    function(x, axis, dtype)
      x = axis and values.operand(x) or library.ravel(x)
      return engine.make(C.vg_cumulate, x, how, arguments.any_axis(axis or 1), dtypes.id_or_infer(dtype))
    end
  )
end

local SUMMARIES = {
  max = "The largest element over some axes; NaN if there is one.",
  min = "The smallest element over some axes; NaN if there is one.",
  any = "Whether any element over some axes is true.",
  all = "Whether every element over some axes is true.",
  argmax = "The position of the first largest element along an axis, or in the flattened x.",
  argmin = "The position of the first smallest element along an axis, or in the flattened x.",
}
for name, summary in pairs(SUMMARIES) do
  local how, takes_one_axis = C["VG_" .. name:upper()], name:find("^arg")
  define(name .. "(x, axis?, keepdims?)", summary, function(x, axis, keepdims)
    if takes_one_axis and type(axis) == "table" then errors.expected("one axis", axis) end
    return reduction.now(how, x, axis, keepdims)
  end)
end

define(
  "count_nonzero(x, axis?, keepdims?)",
  "How many elements over some axes are not zero.",
  function(x, axis, keepdims)
    return reduction.now(C.VG_SUM, library.astype(x, "bool"), axis, keepdims)
  end
)

---@param x vgpu.Tensor
---@param axis any
---@param divisor number
---@return vgpu.Tensor
local function deferred_mean(x, axis, divisor)
  return library.divide(reduction.deferred(C.VG_SUM, x, axis), divisor)
end

define("mean(x, axis?, dtype?, keepdims?)", "The average over some axes.", function(x, axis, dtype, keepdims)
  x = reduction.as_floats(x, dtype)
  return reduction.finish(deferred_mean(x, axis, reduction.length(x, axis)), axis, keepdims)
end)

---@param x vgpu.Operand
---@param axis any
---@param dtype? string
---@param ddof any
---@param correction any
---@return vgpu.Tensor
local function deferred_variance(x, axis, dtype, ddof, correction)
  if ddof and correction then errors.raise("ddof and correction are the same thing: give one") end
  x = reduction.as_floats(x, dtype)
  local length = reduction.length(x, axis)
  local deviations = library.subtract(x, deferred_mean(x, axis, length))
  return deferred_mean(
    library.square(deviations),
    axis,
    math.max(length - arguments.number(ddof or correction or 0, "ddof"), 0)
  )
end

define(
  "var(x, axis?, dtype?, ddof?, keepdims?, correction?)",
  "The variance over some axes, dividing by n - ddof (0).",
  function(x, axis, dtype, ddof, keepdims, correction)
    return reduction.finish(deferred_variance(x, axis, dtype, ddof, correction), axis, keepdims)
  end
)

define(
  "std(x, axis?, dtype?, ddof?, keepdims?, correction?)",
  "The standard deviation over some axes: the root of var.",
  function(x, axis, dtype, ddof, keepdims, correction)
    return reduction.finish(library.sqrt(deferred_variance(x, axis, dtype, ddof, correction)), axis, keepdims)
  end
)
