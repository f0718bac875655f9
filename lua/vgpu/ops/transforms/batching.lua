-- vg.vmap: matches axes to arguments and results, and hands the engine a program whose mapped axes all come first.
-- A mapped Ref goes through it as a value, which is read before and written after.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local functional = require "vgpu.trace.functional"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("transforms")

---@alias vgpu.Axes (integer|false)[] one for each leaf; false where the lanes share it

---A forgotten entry must not pass for false.
---@param structure vgpu.Structure
---@param axes any
---@param what string
local function check_entries(structure, axes, what)
  if not (structure.keys and trees.is_branch(axes)) then return end
  for i, key in ipairs(structure.keys) do
    if rawequal(axes[key], nil) and trees.count(structure.children[i]) > 0 then
      errors.raise("%s has no entry for the key '%s': give an axis, or false", what, tostring(key))
    end
    check_entries(structure.children[i], axes[key], what)
  end
end

---@param axes any
---@param count integer
---@return boolean
local function has_entry_for_each(axes, count)
  for key in pairs(axes) do
    if type(key) ~= "number" then return false end
  end
  return #axes == count
end

---@param structure vgpu.Structure of all the arguments, or all the results
---@param axes any
---@param what string
---@param noun string
---@return vgpu.Axes
local function axes_by_leaf(structure, axes, what, noun)
  if trees.is_branch(axes) and not has_entry_for_each(axes, #structure.keys) then
    errors.raise(
      "%s needs a list with an entry for each of the %d %s(s), but has %d",
      what,
      #structure.keys,
      noun,
      #axes
    )
  end
  check_entries(structure, axes, what)
  local spread = trees.spread(structure, rawequal(axes, nil) and 1 or axes, {})
  for i, axis in ipairs(spread) do
    spread[i] = axis and arguments.integer(axis, "an axis of " .. what)
  end
  return spread
end

---@param leaves any[]
---@param axes vgpu.Axes
---@return integer
local function mapped_size(leaves, axes)
  local size
  for i, axis in ipairs(axes) do
    local shape = values.shape(leaves[i])
    if axis and #shape == 0 then
      errors.raise(
        "a number or 0-d tensor has no axis to map: share it with false in in_axes (for a list, use vg.array)"
      )
    end
    local own = axis and shape[arguments.axis(axis, #shape)]
    if own and size and own ~= size then errors.raise("the mapped axes differ in size: %d and %d", size, own) end
    size = own or size
  end
  return size or errors.raise("needs at least one tensor to map over")
end

---Traces f on one lane. Shared numbers and tensors reach it as they are, so they can still be axes, sizes or masks.
---@param f function
---@param structure vgpu.Structure
---@param leaves any[]
---@param axes vgpu.Axes
---@return vgpu.Program
---@return {args: any[], axes: vgpu.Axes} inputs what feeds the program, captures aside
---@return vgpu.Structure results
local function trace_lane(f, structure, leaves, axes)
  local inputs, results = { args = {}, axes = {} }, nil
  local program = tracing.record(false, function()
    local seen, outputs = tracing.join(leaves), {}
    for i, leaf in ipairs(leaves) do
      if axes[i] or values.is_ref(leaf) then
        seen[i] = tracing.input(leaf, false, axes[i] or nil)
        table.insert(inputs.args, leaf)
        table.insert(inputs.axes, axes[i])
      end
    end
    local args = trees.unflatten(structure, seen, 0)
    results = trees.flatten_all(outputs, true, f(values.present_all(unpack(args, 1, #structure.keys))))
    for i, output in ipairs(outputs) do
      if type(output) == "boolean" or values.describe(output).weak then outputs[i] = library.array(output) end
    end
    return outputs
  end)
  ---@cast program -nil
  ---@cast results -nil
  return program, inputs, results
end

---@param program vgpu.Program of one lane
---@param inputs vgpu.Tensor[]
---@param in_axes vgpu.Axes
---@param out_axes vgpu.Axes
---@param size integer
---@return vgpu.Tensor[]
local function run_lanes(program, inputs, in_axes, out_axes, size)
  local is_mapped, options = {}, { shared_outputs = {}, numbered = true }
  for i, axis in ipairs(in_axes) do
    is_mapped[i] = axis ~= false
  end
  for i, axis in ipairs(out_axes) do
    options.shared_outputs[i] = axis == false
  end
  local args = functional.read(inputs, is_mapped)
  for i, axis in ipairs(in_axes) do
    if axis then args[i] = library.moveaxis(args[i], axis, 1) end
  end
  local outputs = functional.map(functional.discharge(program, is_mapped), args, is_mapped, size, options)
  functional.each_written(program, is_mapped, function(input, output, effects)
    functional.store(inputs[input], library.moveaxis(outputs[output], 1, in_axes[input]), effects)
  end)
  for i, axis in ipairs(out_axes) do
    if axis then outputs[i] = library.moveaxis(outputs[i], 1, axis) end
  end
  return functional.part(outputs, 1, program.outputs)
end

---@param f function
---@param in_axes any
---@param out_axes any
---@param ... any
---@return any ...
local function vmap(f, in_axes, out_axes, ...)
  local leaves = {}
  local structure = trees.flatten_all(leaves, false, ...)
  local axes = axes_by_leaf(structure, in_axes, "in_axes", "argument")
  structure, leaves, axes = trees.stack_rows(structure, leaves, axes)
  local size = mapped_size(leaves, axes)
  local program, inputs, results = trace_lane(f, structure, leaves, axes)
  local is_tree_of_only_result = #results.keys == 1 and results.children[1].keys and trees.is_branch(out_axes)
  if is_tree_of_only_result and not has_entry_for_each(out_axes, 1) then out_axes = { out_axes } end
  local placed = axes_by_leaf(results, out_axes, "out_axes", "result")
  local outputs = tracing.stage(tracing.add_captures(program, inputs.args), function(traced)
    return run_lanes(program, traced, inputs.axes, placed, size)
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
