-- Reads the model, the data and the options of a fit. Several model axes become one here.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local estimators = require "vgpu.kernel.fit.estimators"
local ffi = require "ffi"
local kernel = require "vgpu.kernel"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local read_axes = require "vgpu.kernel.axes"
local signature = require "vgpu.names.signature"
local starts = require "vgpu.kernel.fit.starts"
local ufunc = require "vgpu.kernel.ufunc"
local values = require "vgpu.core.values"

local on_host, show = starts.on_host, arguments.show_shape

---@alias vgpu.PerModel vgpu.Tensor|number

---@class vgpu.Unknown one of the model's parameters
---@field name string
---@field argument integer its place among the model's arguments
---@field is_free boolean
---@field low vgpu.PerModel
---@field high vgpu.PerModel

---@class vgpu.Problem
---@field declaration vgpu.Declaration
---@field estimator vgpu.Estimator
---@field args vgpu.PerModel[] the model's arguments, with starts for the parameters; the observations; any weights
---@field axes vgpu.ModelAxes
---@field model_shape? integer[] if the observations have several model axes
---@field rank integer of the observations, as they were given
---@field weak vgpu.Lists
---@field unknowns vgpu.Unknown[]
---@field free vgpu.Unknown[]
---@field estimated table what joint estimates have given so far
---@field dtype string
---@field points integer
---@field weights? vgpu.Tensor|number
---@field weighted vgpu.PerModel how many of them have weight

local function read_inputs(d, inputs)
  local count = #d.variables + #d.data
  if type(inputs) ~= "table" or arguments.length(inputs) ~= count then
    errors.raise("expected a list of the variables and then the data: {%s}", table.concat(d.names, ", ", 1, count))
  end
  for _, name in ipairs(d.constants) do
    if not d.bound[name] then
      errors.raise("the constant '%s' has no value: bind it with model:with{%s = ...}", name, name)
    end
  end
  local args = { unpack(inputs, 1, count) }
  return args, ufunc.complete(d, args)
end

-- The axes before the points', if there are several.
local function find_model_shape(d, args, observed)
  local shapes = {}
  for i = 1, #d.variables do
    shapes[i] = values.shape(args[i])
  end
  local points = library.broadcast_shapes(unpack(shapes))
  local count = observed.ndim - #points
  if #points == 0 or count < 2 or show { unpack(observed.shape, count + 1) } ~= show(points) then
    return nil
  end
  return { unpack(observed.shape, 1, count) }
end

local function with_one_model_axis(problem, x)
  local outer, shape = problem.model_shape, values.shape(x)
  if not outer or #shape ~= problem.rank or show { unpack(shape, 1, #outer) } ~= show(outer) then
    return x
  end
  return library.reshape(x, { arguments.size(outer), unpack(shape, #outer + 1) })
end

local function read_per_model(problem, given, what)
  local x = kernel.operand(given, what)
  local outer, shape = problem.model_shape, values.shape(x)
  kernel.dtype { x } -- which refuses complex numbers
  if outer and #shape > 0 and show(shape) ~= show { arguments.size(outer) } then
    local fits = #shape <= #outer
    for d, size in ipairs(shape) do
      fits = fits and (size == 1 or size == outer[#outer - #shape + d])
    end
    if not fits then
      errors.raise("%s has the shape %s, but the models have %s", what, show(shape), show(outer))
    end
    x = library.ravel(library.broadcast_to(x, outer))
  end
  return x, problem.axes:add_per_model(x, what)
end

local function by_name(problem, given, option)
  if rawequal(given, nil) then
    return {}
  end
  if not signature.is_keywords(given) then
    errors.expected("a table of values by name for " .. option, given)
  end
  local names, is_name = {}, {}
  for k, parameter in ipairs(problem.declaration.parameters) do
    names[k], is_name[parameter[1]] = parameter[1], true
  end
  for name in pairs(given) do
    if not is_name[name] then
      errors.raise("%s has '%s', but the parameters are %s", option, name, table.concat(names, ", "))
    end
  end
  return given
end

-- A list of names, or true or false by name.
local function read_fixed(problem, given)
  if type(given) == "string" then
    given = { given }
  end
  if type(given) ~= "table" or signature.is_keywords(given) then
    return by_name(problem, given, "fixed")
  end
  local flags = {}
  for key, value in pairs(given) do
    if type(key) == "string" then
      flags[key] = value
    end
    if type(key) ~= "string" then
      flags[arguments.text(value, "a name in fixed")] = true
    end
  end
  return by_name(problem, flags, "fixed")
end

-- The nearest number of the fit's dtype that is not outside the bound. `inwards` is an infinity.
local function representable(problem, bound, inwards)
  if problem.dtype ~= "float32" or (type(bound) == "number" and ffi.new("float[1]", bound)[0] == bound) then
    return bound
  end
  bound = on_host(bound)
  local near = library.astype(bound, "float32")
  local is_outside = (inwards > 0 and library.less or library.greater)(library.astype(near, "float64"), bound)
  return library.where(is_outside, library.nextafter(near, library.array(inwards, "float32", "cpu")), near)
end

local function read_bounds(problem, given, name)
  local what, ends = ("the bounds of '%s'"):format(name), { -math.huge, math.huge }
  ---@cast ends any
  if type(given) ~= "table" then
    errors.expected("{low, high} for " .. what, given)
  end
  for side, value in pairs(given) do
    if not ends[side] then
      errors.raise("%s must be {low, high}", what)
    end
    ends[side] = read_per_model(problem, value, what)
  end
  local is_ordered = library.less(on_host(ends[1]), on_host(ends[2]))
  if not values.item(library.all(is_ordered)) then
    errors.raise("%s must be {low, high}, with low below high", what)
  end
  return ends
end

local function read_start(problem, parameter, start, observed)
  if rawequal(start, nil) and parameter.estimate and observed then
    local variables = { unpack(problem.args, 1, #problem.declaration.variables) }
    start = starts.estimate(parameter.estimate, problem.estimated, observed, variables, problem.weights)
    if rawequal(start, nil) then
      errors.raise("the estimate of '%s' returned nothing", parameter[1])
    end
  end
  local what = ("the start of the parameter '%s'"):format(parameter[1])
  return read_per_model(problem, rawequal(start, nil) and parameter[2] or start, what)
end

local function read_parameters(problem, options, observed)
  local d = problem.declaration
  local initial, bounds = by_name(problem, options.initial, "initial"), by_name(problem, options.bounds, "bounds")
  local fixed = read_fixed(problem, options.fixed)
  for k, parameter in ipairs(d.parameters) do
    local name, argument = parameter[1], #d.variables + #d.data + k
    local is_free = not arguments.flag(fixed[name], ("fixed.%s"):format(name), parameter.fit == false)
    local ends = parameter.bounds or { -math.huge, math.huge }
    if not rawequal(bounds[name], nil) then
      ends = read_bounds(problem, bounds[name], name)
    end
    problem.args[argument], problem.axes.by_model[argument] =
      read_start(problem, parameter, initial[name], is_free and observed)
    local low, high = representable(problem, ends[1], math.huge), representable(problem, ends[2], -math.huge)
    problem.unknowns[k] = { name = name, argument = argument, is_free = is_free, low = low, high = high }
    problem.free[#problem.free + 1] = is_free and problem.unknowns[k] or nil
  end
  if #problem.free == 0 then
    errors.raise("the model has no parameter to fit")
  end
end

local function read_weights(problem, given)
  local weights, place = with_one_model_axis(problem, kernel.operand(given, "weights")), #problem.args + 1
  kernel.dtype { weights }
  problem.args[place], problem.axes.by_model[place] = weights, problem.axes:add_per_point(weights, "weights")
  local is_valid = library.logical_and(library.greater_equal(weights, 0), library.isfinite(weights))
  if not values.item(library.all(is_valid)) then
    errors.raise("weights must be finite, and not negative")
  end
  if #values.shape(weights) == 0 then
    problem.weighted = values.item(library.not_equal(weights, 0)) and problem.points or 0
  else
    problem.weighted = library.count_nonzero(library.reshape(weights, { -1, problem.points }), 2)
  end
  return weights
end

---@param model any
---@param inputs any
---@param observed any
---@param options table<string, any> initial, bounds, fixed, estimator and weights, as the user gave them
---@return vgpu.Problem
return function(model, inputs, observed, options)
  local d = ufunc.declaration_of(model, "the model")
  d.kernel:check_fixed("the model")
  local args, weak = read_inputs(d, inputs)
  local problem = {
    declaration = d,
    args = args,
    weak = weak,
    unknowns = {},
    free = {},
    estimated = {},
    estimator = estimators.read(options.estimator),
  }
  observed = values.tensor(kernel.operand(observed, "observed"))
  if observed.ndim == 0 then
    errors.raise("observed must have a value for each point, but is a scalar")
  end
  problem.model_shape, problem.rank = find_model_shape(d, args, observed), observed.ndim
  for i = #d.variables + 1, #d.variables + #d.data do
    args[i] = with_one_model_axis(problem, args[i])
  end
  observed = with_one_model_axis(problem, observed)
  local axes, place = read_axes(d, args), #args + 1
  args[place], axes.by_model[place] = observed, axes:add_per_point(observed, "observed")
  for k = 1, #d.parameters do
    weak[#d.variables + #d.data + k] = true
  end
  problem.axes, problem.dtype, problem.points = axes, kernel.dtype(args, weak), arguments.size(axes.points)
  if problem.points == 0 then
    errors.raise("there are no points to fit")
  end
  problem.weighted = problem.points
  problem.weights = not rawequal(options.weights, nil) and read_weights(problem, options.weights) or nil
  read_parameters(problem, options, estimators.screen(problem.estimator, observed, problem.weights))
  return problem
end
