-- vg.optim: PyTorch's optimisers, as pure functions of trees.
--
-- A state has `step`, the count of steps taken, and a tree like the parameters for each of the optimiser's slots.
-- Half parameters are updated in float32, and one more slot keeps what rounding them again has dropped, so that
-- steps smaller than their spacing still add up. Unlike a float32 copy, it does not undo a change made between steps.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local layer = require "vgpu.ops.neural.layer"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local add, subtract, multiply, divide = library.add, library.subtract, library.multiply, library.divide
local define = registry.definer("optim")

local LAST_STEP = 2 ^ 31 - 1

---@param tree any
---@param what string
---@return vgpu.Tensor[] leaves
---@return vgpu.Structure structure
local function float_leaves(tree, what)
  if type(tree) ~= "table" and type(tree) ~= "cdata" and type(tree) ~= "number" then
    errors.expected("a tree of tensors for " .. what, tree)
  end
  local leaves = {}
  local structure = trees.flatten(tree, leaves, false)
  for i, leaf in ipairs(leaves) do
    if values.is_ref(leaf) then errors.raise("%s hold a Ref: read them with vg.tree_map(vg.get, tree)", what) end
    leaves[i] = operands.is_weak(leaf) and library.astype(leaf, dtypes.default_float()) or leaf
    if not dtypes.is_float(leaves[i].dtype) then errors.raise("%s must be real floats, not %s", what, leaf.dtype) end
  end
  return leaves, structure
end

---The leaves of a tree that goes with the parameters, each in the dtype that its parameter is updated in.
---@param tree any
---@param what string
---@param parameters vgpu.Tensor[]
---@param structure vgpu.Structure
---@return vgpu.Tensor[]
local function leaves_like(tree, what, parameters, structure)
  local leaves, own = float_leaves(tree, what)
  local difference = trees.difference(own, structure)
  if difference then errors.raise("%s must have the parameters' structure, but there is %s", what, difference) end
  for i, leaf in ipairs(leaves) do
    local got, wanted = show_shape(leaf.shape), show_shape(parameters[i].shape)
    if got ~= wanted then errors.raise("%s have the shape %s where the parameters have %s", what, got, wanted) end
    leaves[i] = library.astype(leaf, dtypes.result("working", parameters[i]))
  end
  return leaves
end

---@class vgpu.Optimiser
---@field slots string[]
---@field lr vgpu.Operand|function
---@field maximize boolean
---@field update fun(x: vgpu.Tensor, g: vgpu.Tensor, slots: table, lr: vgpu.Operand, step: vgpu.Tensor): vgpu.Tensor
---gives a parameter's next value, and replaces the tensors in its slots

---@param optimiser vgpu.Optimiser
---@param parameters vgpu.Tensor[]
---@return string[]
local function slots_for(optimiser, parameters)
  for _, parameter in ipairs(parameters) do
    if values.dtype(parameter).is_half then return { "remainder", unpack(optimiser.slots) } end
  end
  return optimiser.slots
end

---@param optimiser vgpu.Optimiser
---@param tree any
---@return table state
local function first_state(optimiser, tree)
  local parameters, structure = float_leaves(tree, "the parameters")
  local state = { step = library.zeros({}, "int32", parameters[1] and parameters[1].device) }
  for _, name in ipairs(slots_for(optimiser, parameters)) do
    local zeros = {}
    for i, parameter in ipairs(parameters) do
      zeros[i] = library.zeros_like(parameter, dtypes.result("working", parameter))
    end
    state[name] = trees.unflatten(structure, zeros, 0)
  end
  return state
end

---@param state any
---@param names string[] of its slots
---@return vgpu.Tensor step the number of the one to take now
local function next_step(state, names)
  ---@type table<string, boolean>, any
  local wanted, step = { step = true }, type(state) == "table" and state.step
  local is_state = values.is_tensor(step) and step.dtype == "int32" and step.ndim == 0
  for _, name in ipairs(names) do
    wanted[name], is_state = true, is_state and not rawequal(state[name], nil)
  end
  for name in pairs(is_state and state or {}) do
    is_state = is_state and wanted[name]
  end
  if not is_state then
    local fields = table.concat(arguments.sorted_keys(wanted), ", ")
    errors.raise("the third argument must be the state that init makes of these parameters, with the keys {%s}", fields)
  end
  return add(library.minimum(step, LAST_STEP - 1), 1)
end

---@param optimiser vgpu.Optimiser
---@param parameter vgpu.Tensor
---@param gradient vgpu.Tensor
---@param slots table<string, vgpu.Tensor>
---@param lr vgpu.Operand
---@param step vgpu.Tensor
---@return vgpu.Tensor
local function updated(optimiser, parameter, gradient, slots, lr, step)
  local is_half, dtype = values.dtype(parameter).is_half, gradient.dtype
  local x = is_half and add(operands.widened(parameter), slots.remainder) or parameter
  if optimiser.maximize then gradient = library.negative(gradient) end
  lr = type(lr) == "number" and lr or library.astype(lr, dtype)
  x = optimiser.update(x, gradient, slots, lr, library.astype(step, dtype))
  if not is_half then return x end
  local rounded = library.astype(x, parameter.dtype)
  slots.remainder = library.where(library.isfinite(rounded), subtract(x, rounded), 0)
  return rounded
end

---@param lr any
---@return vgpu.Operand
local function rate(lr)
  local is_float = values.is_tensor(lr) and dtypes.is_float(lr.dtype)
  return layer.setting(is_float and lr.dtype or dtypes.default_float(), lr, "lr")
end

---@param optimiser vgpu.Optimiser
---@param tree any
---@param gradients any
---@param state any
---@return any parameters
---@return table state
local function take_step(optimiser, tree, gradients, state)
  local parameters, structure = float_leaves(tree, "the parameters")
  local names, columns = slots_for(optimiser, parameters), {}
  local step, lr = next_step(state, names), optimiser.lr
  gradients = leaves_like(gradients, "the gradients", parameters, structure)
  for _, name in ipairs(names) do
    columns[name] = leaves_like(state[name], "the tensors of state." .. name, parameters, structure)
  end
  if type(lr) == "function" then lr = rate(lr(library.astype(step, dtypes.default_float()))) end
  for i, parameter in ipairs(parameters) do
    local slots = {}
    for _, name in ipairs(names) do
      slots[name] = columns[name][i]
    end
    parameters[i] = updated(optimiser, parameter, gradients[i], slots, lr, step)
    for _, name in ipairs(names) do
      columns[name][i] = slots[name]
    end
  end
  state = { step = step }
  for _, name in ipairs(names) do
    state[name] = trees.unflatten(structure, columns[name], 0)
  end
  return trees.unflatten(structure, parameters, 0), state
end

---@param slots string[]
---@param lr any
---@param maximize any
---@param update function see vgpu.Optimiser
---@return {init: function, step: function}
local function make_optimiser(slots, lr, maximize, update)
  lr = type(lr) == "function" and lr or rawequal(lr, nil) and 1e-3 or rate(lr)
  local optimiser = { slots = slots, lr = lr, maximize = arguments.flag(maximize, "maximize"), update = update }
  local function method(name, body, count, usage)
    return registry.transformed("optim." .. name, function(...)
      if select("#", ...) ~= count then errors.raise("got %d arguments: call it as %s", select("#", ...), usage) end
      return body(optimiser, ...)
    end)
  end
  return {
    init = method("init", first_state, 1, "opt.init(params)"),
    step = method("step", take_step, 3, "opt.step(params, grads, state)"),
  }
end

---x + factor * y, with no work for a factor of 0.
---@param x vgpu.Tensor
---@param factor number
---@param y vgpu.Tensor
---@return vgpu.Tensor
local function plus_times(x, factor, y)
  return factor == 0 and x or add(x, multiply(y, factor))
end

define(
  "optim.sgd(lr?, momentum?, dampening?, weight_decay?, nesterov?, maximize?)",
  "Gradient descent: a table with init(params) and step(params, grads, state).",
  function(lr, momentum, dampening, decay, nesterov, maximize)
    momentum, dampening = layer.number(momentum, "momentum", 0), layer.number(dampening, "dampening", 0, 1)
    decay, nesterov = layer.number(decay, "weight_decay", 0), arguments.flag(nesterov, "nesterov")
    if nesterov and (momentum == 0 or dampening > 0) then errors.raise("nesterov needs momentum, and no dampening") end
    return make_optimiser({ momentum > 0 and "momentum_buffer" or nil }, lr, maximize, function(x, g, slots, size, step)
      g = plus_times(g, decay, x)
      if momentum > 0 then
        local push = dampening == 0 and g or library.where(library.equal(step, 1), g, multiply(g, 1 - dampening))
        slots.momentum_buffer = plus_times(push, momentum, slots.momentum_buffer)
        g = nesterov and plus_times(g, momentum, slots.momentum_buffer) or slots.momentum_buffer
      end
      return subtract(x, multiply(g, size))
    end)
  end
)

---@param betas any
---@return number
---@return number
local function two_betas(betas)
  if rawequal(betas, nil) then return 0.9, 0.999 end
  if type(betas) ~= "table" or arguments.length(betas) ~= 2 then errors.expected("two numbers for betas", betas) end
  local first, second = layer.number(betas[1], "a beta", nil, 1), layer.number(betas[2], "a beta", nil, 1)
  if first == 1 or second == 1 then errors.raise("a beta must be under 1") end
  return first, second
end

---1 - beta^step, without the cancellation that would leave float32 four digits of it.
---@param beta number
---@param step vgpu.Tensor
---@return vgpu.Operand
local function bias_correction(beta, step)
  return beta == 0 and 1 or library.negative(library.expm1(multiply(step, math.log(beta))))
end

---@param decouples boolean whether weight decay shrinks the parameter itself, in place of joining its gradient
---@return function
local function adam(decouples)
  return function(lr, betas, eps, decay, amsgrad, maximize)
    local beta1, beta2 = two_betas(betas)
    eps, decay = layer.number(eps, "eps", 1e-8), layer.number(decay, "weight_decay", decouples and 0.01 or 0)
    local names = { "exp_avg", "exp_avg_sq", arguments.flag(amsgrad, "amsgrad") and "max_exp_avg_sq" or nil }
    return make_optimiser(names, lr, maximize, function(x, g, slots, size, step)
      if decouples and decay > 0 then
        x = multiply(x, subtract(1, multiply(size, decay)))
      else
        g = plus_times(g, decay, x)
      end
      slots.exp_avg = plus_times(multiply(g, 1 - beta1), beta1, slots.exp_avg)
      slots.exp_avg_sq = plus_times(multiply(multiply(g, 1 - beta2), g), beta2, slots.exp_avg_sq)
      if amsgrad then slots.max_exp_avg_sq = library.maximum(slots.max_exp_avg_sq, slots.exp_avg_sq) end
      local root = operands.root(slots.max_exp_avg_sq or slots.exp_avg_sq)
      local spread = add(multiply(root, library.rsqrt(bias_correction(beta2, step))), eps)
      return subtract(x, multiply(divide(slots.exp_avg, spread), divide(size, bias_correction(beta1, step))))
    end)
  end
end

local ADAM_KEYWORDS = "(lr?, betas?, eps?, weight_decay?, amsgrad?, maximize?)"
define("optim.adam" .. ADAM_KEYWORDS, "Adam: a table with init(params) and step(params, grads, state).", adam(false))
define("optim.adamw" .. ADAM_KEYWORDS, "Adam, with weight decay that shrinks the parameters directly.", adam(true))

define(
  "optim.clip_by_global_norm(grads, max_norm)",
  "A tree scaled down, if need be, so that the 2-norm of all its elements together is at most max_norm.",
  function(tree, max_norm)
    local leaves, structure = float_leaves(tree, "the gradients")
    local total = library.zeros({}, "float32", leaves[1] and leaves[1].device)
    for _, leaf in ipairs(leaves) do
      total = add(total, library.sum(library.square(operands.widened(leaf))))
    end
    local norm = operands.root(total)
    max_norm = layer.setting(norm.dtype, max_norm, "max_norm")
    local is_within = library.less_equal(norm, max_norm)
    local scale = library.where(is_within, 1, divide(max_norm, library.where(is_within, 1, norm)))
    for i, leaf in ipairs(leaves) do
      local wide = operands.widened(leaf)
      leaves[i] = library.astype(multiply(wide, library.astype(scale, wide.dtype)), leaf.dtype)
    end
    return (trees.unflatten(structure, leaves, 0))
  end
)
