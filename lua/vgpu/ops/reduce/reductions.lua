-- Reductions and running totals. An axis may be one, a list, or left out for all.
-- `where` is a mask of the elements that count, and `initial` is one more element for each result.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local reduction = require "vgpu.compose.reduction"
local registry = require "vgpu.names.registry"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define = registry.definer("reduce")

---@param x vgpu.Operand
---@param where any
---@param filler vgpu.Operand what stands in for the elements that do not count
---@return vgpu.Operand
local function masked(x, where, filler)
  if rawequal(where, nil) then return x end
  x = values.tensor(x)
  return library.where(lengths.spread(operands.mask(where, "where"), x), x, filler)
end

---@param initial any
---@param x vgpu.Operand whose dtype it takes
---@return vgpu.Tensor
local function starting_value(initial, x)
  local dtype = values.dtype(x).name
  if values.is_tensor(initial) then initial = operands.fitted(initial, dtype, "initial") end
  return library.full({}, initial, dtype, "cpu")
end

for name, about in pairs { sum = { "sum", "add" }, prod = { "product", "multiply" } } do
  local how, identity, word, op = C["VG_" .. name:upper()], name == "prod", unpack(about)
  define(
    name .. "(x, axis?, dtype?, keepdims?, initial?, where?)",
    ("The %s over some axes."):format(word),
    function(x, axis, dtype, keepdims, initial, where)
      x = masked(x, where, identity)
      if rawequal(initial, nil) then return reduction.now(how, x, axis, keepdims, dtype) end
      local own = dtypes.get(dtype or values.dtype(x).name)
      if own.is_half then
        x, dtype = reduction.widened(x, dtype), nil
      end
      local total = reduction.now(how, x, axis, keepdims, dtype)
      total = library[op](total, starting_value(initial, total))
      return own.is_half and library.astype(total, own.name) or total
    end
  )
  define(
    "cum" .. name .. "(x, axis?, dtype?)",
    ("The running %s along an axis, or of the flattened x."):format(word),
    function(x, axis, dtype)
      x = values.tensor(x)
      if not axis or slices.is_axis_of_scalar(x, axis) then x = library.ravel(x) end
      return engine.make(C.vg_cumulate, x, how, arguments.any_axis(axis or 1), dtypes.id_or_infer(dtype))
    end
  )
end

for name, about in pairs { max = { "largest", "maximum" }, min = { "smallest", "minimum" } } do
  local how, how_to_find, word, op = C["VG_" .. name:upper()], C["VG_ARG" .. name:upper()], unpack(about)
  define(
    name .. "(x, axis?, keepdims?, initial?, where?)",
    ("The %s element over some axes; NaN if there is one."):format(word),
    function(x, axis, keepdims, initial, where)
      if rawequal(initial, nil) then
        if not rawequal(where, nil) then errors.raise("where needs an initial value, in case no element counts") end
        return reduction.now(how, x, axis, keepdims)
      end
      x = values.tensor(x)
      initial = starting_value(initial, x)
      if arguments.size(values.largest_shape(x)) == 0 then
        return library.full_like(reduction.now(C.VG_SUM, x, axis, keepdims), initial, x.dtype)
      end
      local flags = arguments.flag(keepdims, "keepdims") and C.VG_KEEP_AXES or 0
      return library[op](reduction.of_any_length(how, masked(x, where, initial), axis, flags), initial)
    end
  )
  define(
    "arg" .. name .. "(x, axis?, keepdims?)",
    ("The position of the first %s element along an axis, or in the flattened x."):format(word),
    function(x, axis, keepdims)
      if type(axis) == "table" then errors.expected("one axis", axis) end
      return reduction.now(how_to_find, x, axis, keepdims)
    end
  )
end

for name, word in pairs { any = "any", all = "every" } do
  local how, summary = C["VG_" .. name:upper()], ("Whether %s element over some axes is true."):format(word)
  define(name .. "(x, axis?, keepdims?, where?)", summary, function(x, axis, keepdims, where)
    return reduction.now(how, masked(x, where, name == "all"), axis, keepdims)
  end)
end

define(
  "count_nonzero(x, axis?, keepdims?)",
  "How many elements over some axes are not zero.",
  function(x, axis, keepdims)
    return reduction.now(C.VG_SUM, library.astype(x, "bool"), axis, keepdims)
  end
)

---@param x vgpu.Tensor of floats
---@param axis any
---@param where any
---@param ddof number how many fewer than the number of elements to divide by
---@return vgpu.Tensor
local function deferred_mean(x, axis, where, ddof)
  local total = reduction.deferred(C.VG_SUM, masked(x, where, 0), axis)
  local count = rawequal(where, nil) and lengths.count(x, axis)
    or reduction.deferred(C.VG_SUM, lengths.spread(where, x), axis, dtypes.real_of(x.dtype))
  if type(count) == "number" then return library.divide(total, math.max(count - ddof, 0)) end
  return library.divide(total, library.relu(library.subtract(count, ddof)))
end

define(
  "mean(x, axis?, dtype?, keepdims?, where?)",
  "The average over some axes.",
  function(x, axis, dtype, keepdims, where)
    x, dtype = reduction.widened(x, dtype)
    return reduction.finish(library.astype(deferred_mean(x, axis, where, 0), dtype), axis, keepdims)
  end
)

for name, summary in pairs {
  var = "The variance over some axes, dividing by n - ddof (0). A known mean may be given, with its axes kept.",
  std = "The standard deviation over some axes: the root of var.",
} do
  define(
    name .. "(x, axis?, dtype?, ddof?, keepdims?, where?, correction?, mean?)",
    summary,
    function(x, axis, dtype, ddof, keepdims, where, correction, mean)
      if ddof and correction then errors.raise("ddof and correction are the same thing: give one") end
      ddof, x = arguments.number(ddof or correction or 0, "ddof"), values.tensor(x)
      local has_parts = dtype and dtypes.is_complex(x.dtype) and dtypes.get(dtype).kind == "float"
      x, dtype = reduction.widened(x, has_parts and dtypes.result("complex", dtype) or dtype)
      if rawequal(mean, nil) then
        mean = deferred_mean(x, axis, where, 0)
      else
        mean = lengths.spread(operands.fitted(mean, x.dtype, "the mean", x.device), x)
      end
      -- Masked before it is squared, or a NaN that is left out would still reach the derivative.
      local squares = operands.squared_magnitude(values.tensor(masked(library.subtract(x, mean), where, 0)))
      local variance = deferred_mean(squares, axis, where, ddof)
      local result = library.astype(name == "std" and operands.root(variance) or variance, dtypes.real_of(dtype))
      return reduction.finish(result, axis, keepdims)
    end
  )
end
