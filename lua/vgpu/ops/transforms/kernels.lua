-- Kernels from plain Lua functions.

local arguments = require "vgpu.core.arguments"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local compile = require "vgpu.trace.jit"
local errors = require "vgpu.core.errors"
local grid_call = require "vgpu.kernel.grid_call"
local interpreter = require "vgpu.kernel.compiler.interpreter"
local kernel = require "vgpu.kernel"
local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"
local ufunc = require "vgpu.kernel.ufunc"
local values = require "vgpu.core.values"

local define = registry.definer("kernels")

local function always()
  return true
end

local function run(made, goes_far, ...)
  local args = { ... }
  local dtype, device = made:dtype(args), made:gpu_of(args)
  local slots = made:slots(dtype, args, always)
  local inputs, program = kernel.convert(slots, args, device), made:compile(dtype, slots, goes_far)
  inputs = kernel.supplied(program, inputs, kernel.points_of(slots, inputs, device), device)
  return unpack(kernel.map_each(program, true, inputs))
end

local function jitted_run(made, goes_far)
  return compile(function(...)
    return run(made, goes_far, ...)
  end, {}, nil, made.fastmath)
end

local function as_items(...)
  local items = { ... }
  for i, result in ipairs(items) do
    items[i] = values.item(result)
  end
  return unpack(items)
end

local function call(self, ...)
  local made, args, is_plain = interpreter.kernels[self].kernel, { ... }, tracing.depth == 0
  if select("#", ...) ~= made.arity then
    errors.raise("got %d argument(s), but the function takes %d", select("#", ...), made.arity)
  end
  for i = 1, made.arity do
    is_plain = is_plain and type(args[i]) ~= "cdata" and type(args[i]) ~= "table"
    args[i] = kernel.operand(args[i], "argument " .. i)
  end
  local jitted = kernel.has_far_number(args, made.arity) and made.run_far or made.run
  if is_plain then return as_items(jitted(unpack(args))) end
  return jitted(unpack(args))
end

local Vectorized = {
  __call = registry.transformed("vectorize", call),
  __tostring = function(self)
    return ("vectorize(%s)"):format(table.concat(bytecode.parameter_names(self.fn) or {}, ", "))
  end,
  __index = {
    source = registry.transformed("source", function(self, device)
      local known = type(self) == "table" and interpreter.kernels[self] or errors.expected("a kernel for self", self)
      return known.kernel:source(device, {})
    end),
  },
}

define(
  "vectorize(f, fastmath?)",
  "Compiles a plain Lua function of numbers into an op that broadcasts.",
  function(f, fastmath)
    local made = kernel.define(f, 0, arguments.flag(fastmath, "fastmath"))
    made.run, made.run_far = jitted_run(made, false), jitted_run(made, true)
    local self = setmetatable({ fn = f }, Vectorized)
    interpreter.kernels[self] = { kernel = made, defaults = {} }
    return self
  end
)

define("ufunc(declaration)", "Compiles a plain Lua function into a kernel over models and points.", ufunc.define)

define(
  "kernel(f, fastmath?)",
  "Compiles a plain Lua function that runs at each point of a shape, reads tensors and writes Refs.",
  function(f, fastmath)
    return grid_call(kernel.define(f, "all", arguments.flag(fastmath, "fastmath")))
  end
)
