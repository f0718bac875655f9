-- A ufunc: a kernel over models and points, with named arguments.

local arguments = require "vgpu.core.arguments"
local compile = require "vgpu.trace.jit"
local declaration = require "vgpu.kernel.declaration"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local interpreter = require "vgpu.kernel.compiler.interpreter"
local kernel = require "vgpu.kernel"
local new_snapshot = require "vgpu.kernel.compiler.captured"
local pairs = require "vgpu.core.pairs"
local read_axes = require "vgpu.kernel.axes"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local library = registry.library

local ufunc = {}

---@type table<table, vgpu.Declaration>
local declarations = setmetatable({}, { __mode = "k" })

---@param value any
---@param what string
---@return vgpu.Declaration
function ufunc.declaration_of(value, what)
  return type(value) == "table" and declarations[value] or errors.expected("a ufunc for " .. what, value)
end

local function first_parameter(d)
  return #d.variables + #d.data + 1
end

-- ---- Inside the trace ----

local function as_column(x, axes)
  local shape = { #x }
  for d = 1, #axes.points do
    shape[d + 1] = 1
  end
  return library.reshape(x, shape)
end

local function jacobian(d, program, slots, active, inputs, result, dtype)
  local columns, shape = {}, result.shape
  for i = first_parameter(d), first_parameter(d) + #d.parameters - 1 do
    local is_flat = slots[i].dtype == "bool" or result.dtype == "bool"
    columns[#columns + 1] = is_flat and library.zeros(shape, dtype)
      or kernel.map(kernel.partial(program, i), active, inputs)
  end
  return #columns > 0 and library.stack(columns, -1) or library.zeros(tracing.join(shape, { 0 }), dtype)
end

local function deliver(result, shape, call, out)
  local ignore, chosen = call.ignore, call.chosen
  if call.jacobian then shape[#shape + 1] = result.shape[result.ndim] end
  if not out then
    return chosen and library.zeros(shape, result.dtype, result.device):at(chosen):set(result) or result
  end
  local own, wanted = arguments.show_shape(out.shape), arguments.show_shape(shape)
  if own ~= wanted then errors.raise("out has the shape %s, but the result has %s", own, wanted) end
  if ignore and not chosen then
    result = library.where(as_column(ignore, { points = { unpack(shape, 2) } }), library.get(out), result)
  end
  library.set(out, result, chosen)
end

-- `call` has the keywords, and `chosen`: the positions of the models that are not ignored, if only those are to be run.
local function run(d, call, args)
  local axes, ignore = read_axes(d, args), call.ignore
  for i = first_parameter(d), first_parameter(d) + #d.parameters - 1 do
    axes.by_model[i] = axes:add_per_model(args[i], ("the parameter '%s'"):format(d.names[i]))
  end
  if ignore then axes:add_per_model(ignore, "ignore") end
  local dtype, shape = d.kernel:dtype(args, call.weak), axes:shape()
  for i = 1, #args do
    if axes.by_model[i] and call.chosen then args[i] = library.take(args[i], call.chosen, 1) end
    if axes.by_model[i] and i >= first_parameter(d) then args[i] = as_column(args[i], axes) end
  end
  local slots = d.kernel:slots(dtype, args, function(i)
    return not (call.jacobian and d.parameters[i - first_parameter(d) + 1])
  end, call.weak)
  local device = call.device or d.kernel:gpu_of(args)
  local inputs, active = kernel.convert(slots, args, device), true
  if call.chosen then active = as_column(library.ones({ #call.chosen }, "bool", device or "cpu"), axes) end
  if ignore and not call.chosen then
    active = library.to(as_column(library.logical_not(ignore), axes), device or "cpu")
  end
  local program = d.kernel:compile(dtype, slots, call.goes_far, ignore and not call.chosen)
  inputs = kernel.supplied(program, inputs, kernel.points_of(slots, tracing.join(inputs, { active }), device), device)
  local results = kernel.map_each(program, active, inputs)
  if call.jacobian and #results > 1 then errors.raise("needs a function of one value, not %d", #results) end
  if call.jacobian then results[1] = jacobian(d, program, slots, active, inputs, results[1], dtype) end
  if call.outs and #call.outs ~= #results then
    errors.raise("out has %d Ref(s), but the function returns %d value(s)", #call.outs, #results)
  end
  for i, result in ipairs(results) do
    results[i] = deliver(device and library.to(result, device) or result, shape, call, call.outs and call.outs[i])
  end
  return unpack(results)
end

-- ---- Calls ----

local function position_of(d, key, more)
  for i = first_parameter(d), #d.names do
    if d.names[i] == key then return i end
  end
  return signature.refuse_keyword(key, tracing.join({ unpack(d.names, first_parameter(d)) }, more))
end

local CALL_KEYWORDS = { "out", "ignore", "device" }

local function read_keywords(d, keywords, args, call)
  for key, value in pairs(keywords) do
    if key == "out" then
      call.outs = {}
      for i, ref in ipairs(type(value) == "table" and value or { value }) do
        call.outs[i] = values.is_ref(ref) and ref or errors.expected("a Ref for out, or a list of them", ref)
      end
    elseif key == "device" then
      call.device = arguments.device(value)
    elseif key == "ignore" then
      call.ignore = values.tensor(kernel.operand(value, key))
    else
      local position = assert(position_of(d, key, CALL_KEYWORDS))
      if not rawequal(args[position], nil) then errors.raise("'%s' was given twice", key) end
      args[position] = value
    end
  end
  if call.ignore and (call.ignore.dtype ~= "bool" or call.ignore.ndim ~= 1) then
    errors.raise("ignore must be a vector of bools, with one for each model")
  end
end

-- A list with whole numbers that float32 would round takes a dtype that keeps them. Also gives a list's mark.
local function read_constant(given, name)
  local numbers = type(given) == "table" and new_snapshot():numbers(given)
  if numbers and numbers.is_wide then return library.array(given, numbers.dtype), numbers.mark end
  return kernel.operand(given, name), type(given) == "table" and "list" or nil
end

---Fills in the defaults and the bound constants, and makes operands of all the arguments.
---@param d vgpu.Declaration
---@param args any[]
---@return vgpu.Lists weak
function ufunc.complete(d, args)
  local weak = {}
  for i, name in ipairs(d.names) do
    local parameter, given = d.parameters[i - first_parameter(d) + 1], args[i]
    if rawequal(given, nil) then
      given, weak[i] = d.bound[name], d.listed[name] or nil
      if parameter then given = parameter[2] end
    end
    if rawequal(given, nil) then
      errors.raise("'%s' is missing: the arguments are (%s)", name, table.concat(d.names, ", "))
    end
    local value, mark = (i >= d.kernel.first_constant and read_constant or kernel.operand)(given, "'" .. name .. "'")
    args[i], weak[i] = value, mark or weak[i]
  end
  return weak
end

local function evaluate(self, is_jacobian, ...)
  local d, args, count, call = ufunc.declaration_of(self, "self"), { ... }, select("#", ...), { jacobian = is_jacobian }
  local keywords = count >= first_parameter(d) and signature.is_keywords(args[count]) and args[count]
  if keywords then
    args[count], count = nil, count - 1
  end
  if count > #d.names then errors.raise("got %d arguments, but takes (%s)", count, table.concat(d.names, ", ")) end
  read_keywords(d, keywords or {}, args, call)
  call.weak = ufunc.complete(d, args)
  call.goes_far = kernel.has_far_number(args, #d.names) or nil
  if call.ignore and tracing.depth == 0 then -- picking the rest out costs something too, so it waits until it pays
    local chosen = library.flatnonzero(library.logical_not(call.ignore))
    call.chosen = 2 * #chosen <= #call.ignore and chosen or nil
  end
  local results = { d.kernel.run(call, args) }
  return unpack(call.outs or results)
end

local function wrap(d)
  local shown = declaration.copy(d)
  local self = { fn = d.fn, parameters = shown.parameters, variables = shown.variables, data = shown.data }
  self.constants, self.fastmath = shown.constants, d.fastmath
  local defaults = {}
  for i = first_parameter(d), #d.names do
    local parameter = d.parameters[i - first_parameter(d) + 1]
    defaults[i] = { name = d.names[i], value = (parameter or { nil, d.bound[d.names[i]] })[2] }
    defaults[i].mark = d.listed[d.names[i]]
  end
  declarations[self], interpreter.kernels[self] = d, { kernel = d.kernel, defaults = defaults }
  return setmetatable(self, ufunc.meta)
end

local methods = {}

methods.jacobian = registry.transformed("jacobian", function(self, ...)
  return evaluate(self, true, ...)
end)

methods.source = registry.transformed("source", function(self, device)
  local d, bound = ufunc.declaration_of(self, "self"), {}
  for i, name in ipairs(d.names) do
    bound[i] = d.bound[name]
  end
  return d.kernel:source(device, bound)
end)

methods.with = registry.transformed("with", function(self, changes)
  local d = declaration.copy(ufunc.declaration_of(self, "self"))
  if not signature.is_keywords(changes) then errors.expected("a table of parameters and constants by name", changes) end
  for name, given in pairs(changes) do
    local parameter = d.parameters[position_of(d, name, {}) - first_parameter(d) + 1]
    local value, mark = (parameter and kernel.operand or read_constant)(given, "'" .. name .. "'")
    value = engine.own(value)
    if parameter then
      parameter[2] = value
      if type(given) == "boolean" then parameter[2] = given end
    else
      d.bound[name], d.listed[name] = value, mark
    end
  end
  return wrap(d)
end)

ufunc.meta = {
  __index = methods,
  __call = registry.transformed("ufunc", function(self, ...)
    return evaluate(self, false, ...)
  end),
  __tostring = function(self)
    return ("ufunc(%s)"):format(table.concat(declarations[self].names, ", "))
  end,
}

---@param given any
---@return table
function ufunc.define(given)
  if type(given) ~= "table" or declarations[given] then
    errors.expected("a table with a function and its declarations", given)
  end
  local d = declaration.read(given, not rawequal(given.like, nil) and ufunc.declaration_of(given.like, "like") or nil)
  d.kernel.run = compile(function(call, args)
    return run(d, call, args)
  end, {}, nil, d.fastmath)
  return wrap(d)
end

return ufunc
