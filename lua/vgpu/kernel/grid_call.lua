-- What vg.kernel returns, and how a call of it reads its shape and its arguments.

local arguments = require "vgpu.core.arguments"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local compile = require "vgpu.trace.jit"
local errors = require "vgpu.core.errors"
local interpreter = require "vgpu.kernel.compiler.interpreter"
local kernel = require "vgpu.kernel"
local new_snapshot = require "vgpu.kernel.compiler.captured"
local registry = require "vgpu.names.registry"
local run_grid = require "vgpu.kernel.grid"
local values = require "vgpu.core.values"

local library = registry.library

local MOST_AXES, MOST_POINTS, MOST_PLANS = 6, 2 ^ 31 - 2, 256

local function read_shape(given)
  local shape = {}
  if type(given) ~= "table" and type(given) ~= "number" then errors.expected("a shape, such as {#x}, first", given) end
  for d, size in ipairs(type(given) == "table" and given or { given }) do
    shape[d] = arguments.integer(size, "a size of the shape")
    if shape[d] < 0 then errors.raise("a size of the shape cannot be %d", shape[d]) end
  end
  if #shape > MOST_AXES then errors.raise("the shape has %d axes, and the limit is %d", #shape, MOST_AXES) end
  if math.max(arguments.size(shape), unpack(shape)) > MOST_POINTS then
    errors.raise("the shape must have fewer than 2^31 points")
  end
  return shape
end

local function sizes_in(shape, args, count)
  local sizes = {}
  for i = 0, count do
    for _, size in ipairs(i == 0 and shape or values.is_handle(args[i]) and values.shape(args[i]) or {}) do
      sizes[size] = size > 2
    end
  end
  return sizes
end

-- A plan says in words all that the trace depends on besides the arguments' types: the shape, whether counts may go
-- far, and a word for each argument. A list of numbers becomes a tensor that has no say in the dtype. A number that is
-- also one of the sizes most likely bounds a loop or guards an edge, so it is compiled in.
local function plan_for(shape, args, count)
  local words, sizes = { table.concat(shape, " "), kernel.has_far_number(args, count) and "far:" or ":" }, nil
  for i = 1, count do
    local x = args[i]
    local numbers = type(x) == "table" and rawget(x, 1) ~= nil and new_snapshot():numbers(x)
    if numbers and numbers.has_fields then numbers = false end
    sizes = sizes or type(x) == "number" and sizes_in(shape, args, count)
    words[i + 2] = numbers and numbers.mark or type(x) == "number" and sizes[x] and ("%d"):format(x) or "any"
    if numbers then args[i] = library.reshape(library.array(numbers.flat, numbers.dtype, "cpu"), numbers.shape) end
  end
  return table.concat(words, " ")
end

local function run(made, plan, ...)
  local args, shape, weak, i = { ... }, {}, {}, 0
  local sizes, words = plan:match("(.*):(.*)")
  for size in sizes:gmatch("%d+") do
    shape[#shape + 1] = tonumber(size)
  end
  for word in words:gmatch("%S+") do
    i = i + 1
    weak[i], args[i] = (word == "list" or word == "exact") and word, tonumber(word) or args[i]
  end
  return unpack(run_grid(made, shape, args, weak, sizes:find "far" ~= nil))
end

-- Each plan has a jitted function of its own, which then takes only tensors and numbers, and so is quick to call.
local function add_plan(made, plan)
  made.run_count = made.run_count % MOST_PLANS + 1
  if made.run_count == 1 then made.runs = {} end
  made.runs[plan] = compile(function(...)
    return run(made, plan, ...)
  end, {}, nil, made.fastmath)
  return made.runs[plan]
end

local function are_handles(count, ...)
  for i = 1, count do
    if not values.is_handle((select(i, ...))) then return false end
  end
  return true
end

local function call_anew(made, given, ...)
  local args, count, shape = { ... }, select("#", ...), read_shape(given)
  if #shape + count ~= made.arity then
    errors.raise(
      "the function takes %d argument(s), but got %d position(s) from the shape %s, and %d more",
      made.arity,
      #shape,
      arguments.show_shape(shape),
      count
    )
  end
  local plan = plan_for(shape, args, count)
  local jitted = made.runs[plan] or add_plan(made, plan)
  made.latest = are_handles(count, ...) and { shape = shape, jitted = jitted } or nil
  return jitted(unpack(args, 1, count))
end

local function is_same_shape(given, shape)
  if type(given) ~= "table" then return rawequal(given, shape[1]) and #shape == 1 end
  for d = 1, #shape + 1 do
    if not rawequal(given[d], shape[d]) then return false end
  end
  return true
end

-- With only tensors and Refs for arguments, the plan follows from the shape, which is most often the last call's.
local function call(self, given, ...)
  local made, count = interpreter.kernels[self].kernel, select("#", ...)
  local latest = made.latest
  if latest and #latest.shape + count == made.arity and is_same_shape(given, latest.shape) then
    if are_handles(count, ...) then return latest.jitted(...) end
  end
  return call_anew(made, given, ...)
end

local GridKernel = {
  __call = registry.transformed("kernel", call),
  __tostring = function(self)
    return ("kernel(%s)"):format(table.concat(bytecode.parameter_names(self.fn) or {}, ", "))
  end,
}

---@param made vgpu.Kernel
---@return table
return function(made)
  made.runs, made.run_count = {}, 0
  local self = setmetatable({ fn = made.f }, GridKernel)
  interpreter.kernels[self] = { kernel = made, defaults = {} }
  return self
end
