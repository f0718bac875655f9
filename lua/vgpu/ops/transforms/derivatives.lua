-- Derivatives of functions. The engine differentiates flat, pure programs; trees and Refs are dealt with here.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local functional = require "vgpu.trace.functional"
local registry = require "vgpu.names.registry"
local tangents = require "vgpu.trace.tangents"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local C, library, join, part = engine.C, registry.library, tracing.join, functional.part
local define, transformed = registry.definer("transforms"), registry.transformed

---A function traced in order to be differentiated.
---@class vgpu.Subject
---@field program vgpu.Program
---@field pure vgpu.Program
---@field structure vgpu.Structure of the arguments to differentiate
---@field args any[] their leaves, and then the captures
---@field chosen boolean[] which of those to differentiate
---@field results vgpu.Structure
---@field outputs any[] for their types

---@param f function
---@param forward boolean whether that may be in forward mode
---@param ... any
---@return vgpu.Subject
local function trace_subject(f, forward, ...)
  local s = { args = {}, chosen = {} }
  s.structure = trees.flatten_all(s.args, false, ...)
  for leaf in ipairs(s.args) do
    s.chosen[leaf] = true
  end
  local options = { order = tracing.order + 1, forward = forward, real = s.chosen }
  s.program, s.results, s.outputs = tracing.trace(f, s.structure, s.args, options)
  s.pure = functional.discharge(s.program)
  tracing.add_captures(s.program, s.args)
  return s
end

---Which arguments to differentiate.
---@class vgpu.Argnums
---@field positions integer[]
---@field is_list boolean

---@param argnums any
---@return vgpu.Argnums
local function read_argnums(argnums)
  local positions = arguments.integers(rawequal(argnums, nil) and 1 or argnums, "argnums")
  local is_list = type(argnums) == "table" or (values.is_handle(argnums) and argnums.ndim > 0)
  return { positions = positions, is_list = is_list }
end

---Traces f as a function of some arguments. The others reach it as they are, so they can be counts, axes or masks.
---@param f function
---@param forward boolean
---@param argnums vgpu.Argnums
---@param ... any
---@return vgpu.Subject
---@return vgpu.Structure derivative that of a gradient
local function trace_partial(f, forward, argnums, ...)
  local args, count, picked, index_of = { ... }, select("#", ...), {}, {}
  for i, position in ipairs(argnums.positions) do
    local place = position < 0 and count + 1 + position or position
    if index_of[place] then errors.raise("argnums names argument %d twice", place) end
    picked[i], index_of[place] = args[place], i
    if rawequal(picked[i], nil) then errors.raise("there is no argument %d to differentiate", position) end
    if not trees.is_branch(picked[i]) and type(picked[i]) ~= "number" and type(picked[i]) ~= "cdata" then
      errors.expected(("floats to differentiate as argument %d"):format(position), picked[i])
    end
  end
  local s = trace_subject(function(...)
    local given = { ... }
    for place = 1, count do
      if index_of[place] then args[place] = given[index_of[place]] end
    end
    return f(unpack(args, 1, count))
  end, forward, unpack(picked))
  return s, argnums.is_list and s.structure or s.structure.children[1]
end

---@param s vgpu.Subject
local function refuse_refs(s)
  for leaf in ipairs(s.chosen) do
    if values.is_ref(s.args[leaf]) then
      errors.raise("cannot differentiate with respect to a Ref: pass its value, r:get()")
    end
  end
end

---@param s vgpu.Subject
---@param chosen boolean[]
---@param count integer how many of the outputs get a tangent
---@return vgpu.Program
local function jvp_program(s, chosen, count)
  return tracing.make_program(C.vg_jvp, s.pure.handle, tracing.flags(chosen, #s.args), count)
end

---@param s vgpu.Subject
---@param count integer how many of the outputs get a cotangent
---@return vgpu.Program forward
---@return vgpu.Program backward
local function vjp_programs(s, count)
  local addresses = ffi.new("vg_program *[2]")
  refuse_refs(s)
  engine.check(C.vg_vjp(addresses, addresses + 1, s.pure.handle, tracing.flags(s.chosen, #s.args), count))
  return tracing.adopt(addresses[0]), tracing.adopt(addresses[1])
end

---@param s vgpu.Subject
---@param forward vgpu.Program
---@param inputs vgpu.Tensor[]
---@return vgpu.Tensor[] outputs
---@return vgpu.Tensor[] residuals
local function run_forward(s, forward, inputs)
  local all = tracing.call(forward, functional.read(inputs))
  functional.write_back(s.program, inputs, all)
  return part(all, 1, s.program.outputs), part(all, s.pure.outputs + 1)
end

---A derivative for each leaf of the arguments, given one for each that was chosen. The others get zeros.
---@param s vgpu.Subject
---@param derivatives vgpu.Tensor[]
---@return vgpu.Tensor[]
local function by_leaf(s, derivatives)
  local leaves, used = {}, 0
  for leaf, is_chosen in ipairs(s.chosen) do
    used = used + (is_chosen and 1 or 0)
    leaves[leaf] = tangents.present(is_chosen and derivatives[used] or tangents.zeros(s.args[leaf]), s.args[leaf])
  end
  return leaves
end

---@param ... vgpu.Structure
---@return vgpu.Structure
local function several(...)
  return { keys = part({ 1, 2, 3 }, 1, select("#", ...)), children = { ... } }
end

-- A Ref among the primals has a Ref for its tangent, which is read and written along with it.
---@param f function
---@param primals any[]
---@param given any[]
---@return any y
---@return any dy
local function jvp(f, primals, given)
  if type(primals) ~= "table" or type(given) ~= "table" then
    errors.raise("needs a list of primals and a list of tangents")
  end
  local arity = math.floor(table.maxn(primals))
  if arity > tracing.MOST_VALUES then errors.raise("Lua cannot pass more than %d primals", tracing.MOST_VALUES) end
  if table.maxn(given) ~= arity then errors.raise("got %d primals but %.0f tangents", arity, table.maxn(given)) end
  local s = trace_subject(arguments.callable(f, "f"), true, unpack(primals, 1, arity))
  local directions, slot_of, count = {}, {}, s.program.outputs
  for leaf, direction in ipairs(tangents.leaves(s.structure, given, "a tangent")) do
    local is_ref = values.is_ref(s.args[leaf])
    s.chosen[leaf] = direction and tangents.has_derivative(s.args[leaf])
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
  local result = tangents.as_one_tree(s.results)
  return trees.results(several(result, result), leaves)
end
define(
  "jvp(f, primals, tangents)",
  "f's result at a list of arguments, and its derivative along a list of tangents.",
  jvp
)

define("vjp(f, ...)", "f's result, and a function from its cotangent to one for each argument.", function(f, ...)
  local s = trace_subject(arguments.callable(f, "f"), true, ...) -- the pullback may be differentiated, in either mode
  for leaf in ipairs(s.chosen) do
    s.chosen[leaf] = tangents.has_derivative(s.args[leaf])
  end
  local forward, backward = vjp_programs(s, s.program.outputs)
  local all = tracing.stage(s.args, function(inputs)
    local outputs, residuals = run_forward(s, forward, inputs)
    s.args = inputs -- the pullback needs only their types, and the caller may free the arguments
    for _, residual in ipairs(residuals) do -- a number would be rounded to the default float on its way out
      outputs[#outputs + 1] = values.describe(residual).weak and library.astype(residual, "float64") or residual
    end
    return outputs
  end, s.chosen)
  local result, residuals = tangents.as_one_tree(s.results), part(all, s.program.outputs + 1)
  for _, list in ipairs { residuals, s.args, s.outputs } do
    for i, value in ipairs(list) do
      list[i] = engine.own(value)
    end
  end
  local pullback = transformed("pullback", function(...)
    if select("#", ...) == 0 then errors.raise("needs a cotangent for the result") end
    local given = select("#", ...) > 1 and { ... } or ...
    local cotangents = tangents.conform_all(result, given, s.outputs, "a cotangent")
    return trees.results(s.structure, by_leaf(s, tracing.call(backward, join(residuals, cotangents))))
  end)
  return trees.results(several(result), all), pullback
end)

---A complex number has two directions. One derivative covers both only for a holomorphic function, which the user
---must vouch for.
---@param list any[]
---@param what string
---@param holomorphic boolean
---@param is_seeded boolean whether only the real direction is taken on this side
local function check_complex(list, what, holomorphic, is_seeded)
  for _, value in ipairs(list) do
    local dtype = values.dtype(value)
    if holomorphic and dtype.kind ~= "complex" then
      errors.raise("with holomorphic = true everything must be complex, but %s is %s", what, dtype.name)
    elseif is_seeded and not holomorphic and dtype.kind == "complex" then
      errors.raise("%s is %s: give {holomorphic = true} if f is, or else use vg.jvp or vg.vjp", what, dtype.name)
    end
  end
end

---@param s vgpu.Subject
---@param has_aux boolean
---@param holomorphic boolean
local function check_loss(s, has_aux, holomorphic)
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
  check_complex({ loss }, "a result", holomorphic, true)
  check_complex(table.move(s.args, 1, #s.chosen, 1, {}), "an argument", holomorphic, false)
  if #values.shape(loss) > 0 or not tangents.has_derivative(loss) then
    errors.raise(
      "f must return a float scalar, but returned %s %s",
      values.dtype(loss).name,
      arguments.show_shape(values.shape(loss))
    )
  end
end

---@param name "grad"|"value_and_grad"
---@param f function
---@param argnums any
---@param has_aux any
---@param holomorphic any
---@return function
local function gradient(name, f, argnums, has_aux, holomorphic)
  arguments.callable(f, "f")
  argnums, has_aux = read_argnums(argnums), arguments.flag(has_aux, "has_aux")
  holomorphic = arguments.flag(holomorphic, "holomorphic")
  return transformed(name, function(...)
    local s, derivative = trace_partial(f, false, argnums, ...)
    check_loss(s, has_aux, holomorphic)
    local forward, backward = vjp_programs(s, 1)
    local shown = name == "grad" and 0 or 1 -- how many outputs come before the gradient
    local leaves = tracing.stage(s.args, function(inputs)
      local outputs, residuals = run_forward(s, forward, inputs)
      local gradients = by_leaf(s, tracing.call(backward, join(residuals, { 1 })))
      return join(part(outputs, 1, shown), gradients, part(outputs, 2))
    end, s.chosen)
    local results = assert(s.results.children)
    return trees.results(several(unpack(join(part(results, 1, shown), { derivative }, part(results, 2)))), leaves)
  end)
end

define(
  "grad(f, argnums?, has_aux?, holomorphic?)",
  "The gradient of a scalar function, with respect to argument argnums (1) or a list.",
  function(...)
    return gradient("grad", ...)
  end
)

define(
  "value_and_grad(f, argnums?, has_aux?, holomorphic?)",
  "Like grad, but the function gives f's value first.",
  function(...)
    return gradient("value_and_grad", ...)
  end
)

---Every tensor of the model's type that has a single one, along a new first axis.
---@param model any
---@return vgpu.Tensor
local function basis(model)
  local like = tangents.zeros(model)
  return library.reshape(library.identity(like.size, like.dtype, like.device), { like.size, unpack(like.shape) })
end

---@param s vgpu.Subject
---@param inputs vgpu.Tensor[]
---@return vgpu.Tensor[][] blocks by output and leaf: a derivative with the output's axes and then the leaf's
local function forward_blocks(s, inputs)
  refuse_refs(s)
  local blocks, args = {}, functional.read(inputs)
  for leaf in ipairs(s.chosen) do
    local directions, program = basis(s.args[leaf]), jvp_program(s, { [leaf] = true }, #s.outputs)
    local all = functional.map(program, join(args, { directions }), { [#args + 1] = true }, #directions)
    for output, model in ipairs(s.outputs) do
      local block = library.moveaxis(all[s.pure.outputs + output], 1, -1)
      blocks[output] = blocks[output] or {}
      blocks[output][leaf] = library.reshape(block, join(values.shape(model), values.shape(s.args[leaf])))
    end
  end
  if s.pure.outputs > s.program.outputs then functional.write_back(s.program, inputs, tracing.call(s.pure, args)) end
  return blocks
end

---@param s vgpu.Subject
---@param inputs vgpu.Tensor[]
---@return vgpu.Tensor[][] blocks as forward_blocks gives them
local function reverse_blocks(s, inputs)
  local forward, backward = vjp_programs(s, #s.outputs)
  local blocks, _, residuals = {}, run_forward(s, forward, inputs)
  for output, model in ipairs(s.outputs) do
    local cotangents = {}
    for i, other in ipairs(s.outputs) do
      cotangents[i] = i == output and basis(model) or tangents.zeros(other)
    end
    local is_mapped = { [#residuals + output] = true }
    blocks[output] = functional.map(backward, join(residuals, cotangents), is_mapped, #cotangents[output])
    for leaf, block in ipairs(blocks[output]) do
      blocks[output][leaf] = library.reshape(block, join(values.shape(model), part(block.shape, 2)))
    end
  end
  return blocks
end

---@param outer vgpu.Structure
---@param inner vgpu.Structure
---@return vgpu.Structure nested the outer one, with the inner in place of each leaf
local function nest(outer, inner)
  if not outer.keys then return outer.is_static and outer or inner end
  local children = {}
  for i, child in ipairs(outer.children) do
    children[i] = nest(child, inner)
  end
  return { keys = outer.keys, children = children, meta = outer.meta }
end

---@param name string
---@param blocks_of function
---@param f function
---@param argnums any
---@param holomorphic any
---@return function
local function jacobian(name, blocks_of, f, argnums, holomorphic)
  arguments.callable(f, "f")
  argnums, holomorphic = read_argnums(argnums), arguments.flag(holomorphic, "holomorphic")
  return transformed(name, function(...)
    local s, derivative = trace_partial(f, blocks_of == forward_blocks, argnums, ...)
    check_complex(table.move(s.args, 1, #s.chosen, 1, {}), "an argument", holomorphic, blocks_of == forward_blocks)
    check_complex(s.outputs, "a result", holomorphic, blocks_of == reverse_blocks)
    local leaves = tracing.stage(s.args, function(inputs)
      local all = {}
      for _, row in ipairs(blocks_of(s, inputs)) do
        table.move(by_leaf(s, row), 1, #row, #all + 1, all)
      end
      return all
    end, s.chosen)
    return trees.results(nest(s.results, derivative), leaves)
  end)
end

define("jacfwd(f, argnums?, holomorphic?)", "The Jacobian of f, a column at a time: best for few inputs.", function(...)
  return jacobian("jacfwd", forward_blocks, ...)
end)

define("jacrev(f, argnums?, holomorphic?)", "The Jacobian of f, a row at a time: best for few outputs.", function(...)
  return jacobian("jacrev", reverse_blocks, ...)
end)

define("hessian(f, argnums?, holomorphic?)", "The second derivatives of f.", function(f, ...)
  return jacobian("hessian", forward_blocks, jacobian("hessian", reverse_blocks, f, ...), ...)
end)

define("stop_gradient(x)", "A tensor or a tree, with no derivative.", function(tree)
  local leaves = {}
  local structure = trees.flatten_all(leaves, false, tree)
  for i, leaf in ipairs(leaves) do
    leaves[i] = engine.make(C.vg_stop_gradient, values.operand(leaf))
  end
  return trees.results(structure, leaves)
end)
