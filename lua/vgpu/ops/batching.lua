-- vg.vmap.

local arguments = require "vgpu.arguments"
local errors = require "vgpu.errors"
local functional = require "vgpu.functional"
local registry = require "vgpu.registry"
local tracing = require "vgpu.tracing"
local trees = require "vgpu.trees"
local values = require "vgpu.values"

local library = registry.library
local define = registry.definer("transforms")

-- An axis, or false, for each leaf.
local function axes_by_leaf(structure, axes, what)
  if type(axes) == "table" and arguments.length(axes) ~= #structure.keys then
    errors.raise("%s needs an entry for each of the %d values, but has %d", what, #structure.keys, #axes)
  end
  local spread = trees.spread(structure, rawequal(axes, nil) and 1 or axes, {})
  for i, axis in ipairs(spread) do
    spread[i] = axis and arguments.integer(axis, "an axis of " .. what)
  end
  return spread
end

local function mapped_size(leaves, axes)
  local size
  for i, axis in ipairs(axes) do
    local shape = values.shape(leaves[i])
    if axis and #shape == 0 then errors.raise("a number has no axis to map over: give it false in in_axes") end
    local own = axis and shape[arguments.axis(axis, #shape)]
    if own and size and own ~= size then errors.raise("the mapped axes differ in size: %d and %d", size, own) end
    size = own or size
  end
  return size or errors.raise("needs at least one tensor to map over")
end

local function vmap(f, in_axes, out_axes, ...)
  local leaves, is_mapped = {}, {}
  local structure = trees.flatten_all(leaves, false, ...)
  local axes = axes_by_leaf(structure, in_axes, "in_axes")
  local size = mapped_size(leaves, axes)
  local program, results = tracing.trace(f, structure, leaves, { axes = axes })
  local is_for_one_result = type(out_axes) == "table" and #results.keys == 1 and #out_axes ~= 1
  local placed = axes_by_leaf(results, is_for_one_result and { out_axes } or out_axes, "out_axes")
  for i, axis in ipairs(axes) do
    is_mapped[i] = axis ~= false
  end
  local outputs = tracing.stage(tracing.add_captures(program, leaves), function(inputs)
    local args = functional.read(inputs, is_mapped)
    for i, axis in ipairs(axes) do
      if axis then args[i] = library.moveaxis(args[i], axis, 1) end
    end
    local batched = functional.map(functional.discharge(program, is_mapped), args, is_mapped, size)
    functional.each_written(program, is_mapped, function(input, output)
      functional.store(inputs[input], library.moveaxis(batched[output], 1, axes[input]))
    end)
    for i, axis in ipairs(placed) do
      batched[i] = library.moveaxis(batched[i], 1, axis or errors.raise("every result needs an axis in out_axes"))
    end
    return functional.part(batched, 1, program.outputs)
  end)
  return trees.results(results, outputs)
end

define(
  "vmap(f, in_axes?, out_axes?)",
  "f, applied at once along an axis (1) of each argument; false in in_axes shares one.",
  function(f, in_axes, out_axes)
    arguments.callable(f, "f")
    return registry.transformed("vmap", function(...)
      return vmap(f, in_axes, out_axes, ...)
    end)
  end
)
