-- Derivatives of functions. The engine differentiates flat, pure programs; trees and Refs are dealt with here.

local ffi = require "ffi"
local arguments = require "vgpu.arguments"
local engine = require "vgpu.engine"
local errors = require "vgpu.errors"
local pairs = require "vgpu.pairs"
local functional = require "vgpu.functional"
local registry = require "vgpu.registry"
local tangents = require "vgpu.tangents"
local tracing = require "vgpu.tracing"
local trees = require "vgpu.trees"
local values = require "vgpu.values"

local C, library, join, part = engine.C, registry.library, tracing.join, functional.part
local define, transformed = registry.definer("transforms"), registry.transformed

---A function traced in order to be differentiated.
---@class vgpu.Subject
---@field program vgpu.Program
---@field pure vgpu.Program
---@field structure vgpu.Structure of the arguments
---@field args any[] their leaves, and then the captures
---@field first_leaf integer[] of each argument, and one past the last
---@field chosen boolean[] by leaf
---@field results vgpu.Structure
---@field outputs any[] for their types

---@param f function
---@param positions? integer[] the arguments to differentiate; all, if nil
---@return vgpu.Subject
local function trace_subject(f, positions, ...)
  local s = { args = {}, chosen = {}, first_leaf = { 1 } }
  s.structure = trees.flatten_all(s.args, false, ...)
  for i, child in ipairs(s.structure.children) do
    s.first_leaf[i + 1] = s.first_leaf[i] + trees.count(child)
  end
  for _, position in ipairs(positions or s.structure.keys) do
    if not s.structure.children[position] then errors.raise("there is no argument %d to differentiate", position) end
    for leaf = s.first_leaf[position], s.first_leaf[position + 1] - 1 do
      s.chosen[leaf] = true
    end
  end
  s.program, s.results, s.outputs =
    tracing.trace(f, s.structure, s.args, { order = tracing.order + 1, real = s.chosen })
  s.pure = functional.discharge(s.program)
  tracing.add_captures(s.program, s.args)
  return s
end

local function refuse_refs(s)
  for leaf in pairs(s.chosen) do
    if values.is_ref(s.args[leaf]) then
      errors.raise("cannot differentiate with respect to a Ref: pass its value, r:get()")
    end
  end
end

local function jvp_program(s, chosen, count)
  return tracing.make_program(C.vg_jvp, s.pure.handle, tracing.flags(chosen, #s.args), count)
end

local function vjp_programs(s, count)
  local addresses = ffi.new("vg_program *[2]")
  refuse_refs(s)
  engine.check(C.vg_vjp(addresses, addresses + 1, s.pure.handle, tracing.flags(s.chosen, #s.args), count))
  return tracing.adopt(addresses[0]), tracing.adopt(addresses[1])
end

-- Returns the function's outputs, and the residuals.
local function run_forward(s, forward, inputs)
  local all = tracing.call(forward, functional.read(inputs))
  functional.write_back(s.program, inputs, all)
  return part(all, 1, s.program.outputs), part(all, s.pure.outputs + 1)
end

-- From one value for each chosen leaf, in order, to one for each leaf of the arguments at `positions`.
local function by_argument(s, positions, per_chosen)
  local by_leaf, leaves, structure = {}, {}, { keys = {}, children = {} }
  for leaf = 1, #s.args do
    if s.chosen[leaf] then by_leaf[leaf] = tangents.present(table.remove(per_chosen, 1), s.args[leaf]) end
  end
  for i, position in ipairs(positions) do
    structure.keys[i], structure.children[i] = i, s.structure.children[position]
    table.move(by_leaf, s.first_leaf[position], s.first_leaf[position + 1] - 1, #leaves + 1, leaves)
  end
  return leaves, structure
end

-- A Ref among the primals has a Ref for its tangent, which is read and written along with it.
local function jvp(f, primals, given)
  if type(primals) ~= "table" or type(given) ~= "table" then
    errors.raise("needs a list of primals and a list of tangents")
  end
  if table.maxn(given) ~= table.maxn(primals) then
    errors.raise("got %d primals but %d tangents", table.maxn(primals), table.maxn(given))
  end
  local s = trace_subject(arguments.callable(f, "f"), nil, unpack(primals, 1, table.maxn(primals)))
  local directions, slot_of, count = {}, {}, s.program.outputs
  for leaf, direction in ipairs(trees.spread(s.structure, given, {})) do
    local is_ref = values.is_ref(s.args[leaf])
    s.chosen[leaf] = direction and values.dtype(s.args[leaf]).kind == "float"
    if direction and values.is_ref(direction) ~= is_ref then
      errors.raise("a Ref's tangent must be a Ref, and no other's")
    end
    if s.chosen[leaf] then
      directions[#directions + 1] = is_ref and direction or tangents.conform(direction, s.args[leaf], "a tangent")
      slot_of[leaf], count = is_ref and #s.args + #directions or nil, is_ref and s.pure.outputs or count
    end
  end
  local leaves = tracing.stage(join(s.args, directions), function(inputs)
    local all = tracing.call(jvp_program(s, s.chosen, count), functional.read(inputs))
    functional.each_written(s.program, nil, function(input, output, effects)
      functional.store(inputs[input], all[output], effects)
      if slot_of[input] then functional.store(inputs[slot_of[input]], all[s.pure.outputs + output], effects) end
    end)
    local results = part(all, 1, s.program.outputs)
    for i, output in ipairs(s.outputs) do
      results[#results + 1] = tangents.present(all[s.pure.outputs + i], output)
    end
    return results
  end, s.chosen)
  local one = #s.results.keys == 1 and s.results.children[1] or s.results
  return trees.results({ keys = { 1, 2 }, children = { one, one } }, leaves)
end
define(
  "jvp(f, primals, tangents)",
  "f's result at a list of arguments, and its derivative along a list of tangents.",
  jvp
)

define("vjp(f, ...)", "f's result, and a function from its cotangent to one for each argument.", function(f, ...)
  local s = trace_subject(arguments.callable(f, "f"), nil, ...)
  local forward, backward = vjp_programs(s, s.program.outputs)
  local all = tracing.stage(s.args, function(inputs)
    return join(run_forward(s, forward, inputs))
  end, s.chosen)
  local one, residuals = #s.results.keys == 1 and s.results.children[1] or s.results, part(all, s.program.outputs + 1)
  local pullback = transformed("pullback", function(...)
    local given = select("#", ...) > 1 and { ... } or ...
    local cotangents = tangents.conform_all(one, given, s.outputs, "a cotangent")
    local leaves, structure = by_argument(s, s.structure.keys, tracing.call(backward, join(residuals, cotangents)))
    return trees.results(structure, leaves)
  end)
  return trees.results({ keys = { 1 }, children = { one } }, all), pullback
end)

-- Returns the positions, and a function that picks the result's structure from that of a list.
local function read_argnums(argnums)
  local is_list = type(argnums) == "table"
  return arguments.integers(argnums or 1, "argnums"),
    function(structure)
      return is_list and structure or structure.children[1]
    end
end

local function check_loss(s, has_aux)
  local loss, wanted = s.outputs[1], has_aux and 2 or 1
  if #s.results.keys ~= wanted then
    errors.raise(
      "f must return %s, but returned %d value(s)",
      has_aux and "a loss and aux" or "one scalar",
      #s.results.keys
    )
  end
  local first = s.results.children[1]
  if first.keys or first.is_static then errors.raise("f must return a scalar, not a table or another value") end
  if #values.shape(loss) > 0 or values.dtype(loss).kind ~= "float" then
    errors.raise(
      "f must return a float scalar, but returned %s %s",
      values.dtype(loss).name,
      arguments.show_shape(values.shape(loss))
    )
  end
end

local function gradient(name, f, argnums, has_aux)
  local positions, pick = read_argnums(argnums)
  arguments.callable(f, "f")
  has_aux = arguments.flag(has_aux, "has_aux")
  return transformed(name, function(...)
    local s = trace_subject(f, positions, ...)
    check_loss(s, has_aux)
    local forward, backward = vjp_programs(s, 1)
    local results = { keys = {}, children = {} }
    local leaves = tracing.stage(s.args, function(inputs)
      local outputs, residuals = run_forward(s, forward, inputs)
      local gradients, structure = by_argument(s, positions, tracing.call(backward, join(residuals, { 1 })))
      local loss = name == "grad" and {} or { s.results.children[1] }
      results.children = join(loss, { pick(structure) }, part(s.results.children, 2))
      return join(part(outputs, 1, #loss), gradients, part(outputs, 2))
    end, s.chosen)
    results.keys = part({ 1, 2, 3 }, 1, #results.children)
    return trees.results(results, leaves)
  end)
end

define(
  "grad(f, argnums?, has_aux?)",
  "The gradient of a scalar function, with respect to argument argnums (1) or a list.",
  function(...)
    return gradient("grad", ...)
  end
)

define("value_and_grad(f, argnums?, has_aux?)", "Like grad, but the function gives f's value first.", function(...)
  return gradient("value_and_grad", ...)
end)

-- Every tensor of the model's type that has a single one, along a new first axis.
local function basis(model)
  local like = tangents.conform(false, model, "")
  return library.reshape(library.identity(like.size, like.dtype, like.device), { like.size, unpack(like.shape) }),
    like.size
end

-- Each gives blocks[output][chosen leaf]: a derivative with the output's axes and then the leaf's.
local function forward_blocks(s, inputs)
  local blocks, args = {}, functional.read(inputs)
  for output = 1, #s.outputs do
    blocks[output] = {}
  end
  refuse_refs(s)
  for leaf = 1, #s.args do
    if s.chosen[leaf] then
      local directions, size = basis(s.args[leaf])
      local program = jvp_program(s, { [leaf] = true }, #s.outputs)
      local all = functional.map(program, join(args, { directions }), { [#args + 1] = true }, size)
      for output, model in ipairs(s.outputs) do
        local block = library.moveaxis(all[s.pure.outputs + output], 1, -1)
        table.insert(blocks[output], library.reshape(block, join(values.shape(model), values.shape(s.args[leaf]))))
      end
    end
  end
  if s.pure.outputs > s.program.outputs then functional.write_back(s.program, inputs, tracing.call(s.pure, args)) end
  return blocks
end

local function reverse_blocks(s, inputs)
  local forward, backward = vjp_programs(s, #s.outputs)
  local blocks, _, residuals = {}, run_forward(s, forward, inputs)
  for output, model in ipairs(s.outputs) do
    local cotangents, size = {}, nil
    for i, other in ipairs(s.outputs) do
      cotangents[i] = tangents.conform(false, other, "")
    end
    cotangents[output], size = basis(model)
    blocks[output] = functional.map(backward, join(residuals, cotangents), { [#residuals + output] = true }, size)
    for i, block in ipairs(blocks[output]) do
      blocks[output][i] = library.reshape(block, join(values.shape(model), part(block.shape, 2)))
    end
  end
  return blocks
end

-- The structure `outer`, with `inner` in place of each leaf.
local function nest(outer, inner)
  if not outer.keys then return outer.is_static and outer or inner end
  local children = {}
  for i, child in ipairs(outer.children) do
    children[i] = nest(child, inner)
  end
  return { keys = outer.keys, children = children, meta = outer.meta }
end

local function jacobian(name, blocks_of, f, argnums)
  local positions, pick = read_argnums(argnums)
  arguments.callable(f, "f")
  return transformed(name, function(...)
    local s, structure = trace_subject(f, positions, ...), nil
    local leaves = tracing.stage(s.args, function(inputs)
      local all = {}
      for _, row in ipairs(blocks_of(s, inputs)) do
        row, structure = by_argument(s, positions, row)
        table.move(row, 1, #row, #all + 1, all)
      end
      return all
    end, s.chosen)
    return trees.results(structure and nest(s.results, pick(structure)) or s.results, leaves)
  end)
end

local jacfwd = define(
  "jacfwd(f, argnums?)",
  "The Jacobian of f, a column at a time: best for few inputs.",
  function(f, argnums)
    return jacobian("jacfwd", forward_blocks, f, argnums)
  end
)

local jacrev = define(
  "jacrev(f, argnums?)",
  "The Jacobian of f, a row at a time: best for few outputs.",
  function(f, argnums)
    return jacobian("jacrev", reverse_blocks, f, argnums)
  end
)

define("hessian(f, argnums?)", "The second derivatives of f.", function(f, argnums)
  return jacfwd(jacrev(f, argnums), argnums)
end)

define("stop_gradient(x)", "A tensor or a tree, with no derivative.", function(tree)
  local leaves = {}
  local structure = trees.flatten_all(leaves, false, tree)
  for i, leaf in ipairs(leaves) do
    leaves[i] = engine.make(C.vg_stop_gradient, values.operand(leaf))
  end
  return trees.results(structure, leaves)
end)
