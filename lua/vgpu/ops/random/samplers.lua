-- vg.random. This file checks the arguments; each draw is then one compiled call of a formula in distributions.lua.

local arguments = require "vgpu.core.arguments"
local compile = require "vgpu.trace.jit"
local distributions = require "vgpu.ops.random.distributions"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local keys = require "vgpu.ops.random.keys"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local stream = require "vgpu.trace.random_stream"
local values = require "vgpu.core.values"

local library, show_shape, demand = registry.library, arguments.show_shape, operands.demand
local astype, both, less, less_equal = library.astype, library.logical_and, library.less, library.less_equal
local define = registry.definer("random")

local MOST_KEYS = 2 ^ 20

-- ---- Keys ----

---@param device any
---@return string
local function device_or_default(device)
  return arguments.device(device) or arguments.device(engine.option("device")) --[[@as string]]
end

define("random.key(seed, device?)", "A key: two uint32 that decide a draw.", function(seed, device)
  local key = keys.from_seed(keys.integer(seed, "the seed"))
  return (device or key.device == "cpu") and library.to(key, device_or_default(device)) or key
end)

define("random.split(key, n?)", "A list of n (2) independent keys.", function(key, n)
  n = rawequal(n, nil) and 2 or arguments.count(n, "n")
  if n > MOST_KEYS then errors.raise("a key splits into at most 2^20, not %d: vmap fold_in for more", n) end
  return keys.list(keys.split(keys.check(key), n))
end)

define("random.fold_in(key, i)", "An independent key for each whole number i.", function(key, i)
  return keys.fold_in(keys.check(key), keys.integer(i, "i"))
end)

define("random.seed(seed)", "Restarts the global stream, which draws without a key come from.", function(seed)
  keys.seed_stream(keys.integer(seed, "the seed"))
end)

define("random.get_state()", "Where the global stream has got to, as a tensor for set_state.", function()
  return library.get(stream.state)
end)

define("random.set_state(state)", "Puts the global stream back to where get_state found it.", function(state)
  if not (values.is_tensor(state) and state.dtype == "uint64" and state.ndim == 1 and state.size == 2) then
    errors.expected("a uint64 tensor of shape {2} from vg.random.get_state", state)
  end
  library.set(stream.state, state)
end)

-- ---- Checks ----

---@param value any
---@param default? number
---@return vgpu.Operand
local function any_operand(value, default)
  if rawequal(value, nil) and default then return default end
  if type(value) == "number" then return value end
  if type(value) ~= "table" and type(value) ~= "cdata" then errors.expected("a number or a tensor", value) end
  if values.is_ref(value) then errors.raise("a parameter cannot be a Ref: read it with :get()") end
  return values.tensor(value)
end

---@param value any
---@param default? number
---@return vgpu.Operand
local function parameter(value, default)
  value = any_operand(value, default)
  if type(value) == "number" or not dtypes.is_complex(value.dtype) then return value end
  return errors.raise("a parameter must be real, not %s", value.dtype)
end

---@param x vgpu.Operand
---@param low number
---@param high number
---@param name string
local function demand_within(x, low, high, name)
  if type(x) == "number" then
    demand(low <= x and x <= high, "%s must be from %g to %g, not %g", name, low, high, x)
  else
    demand(
      both(both(less_equal(low, x), less_equal(x, high)), library.isfinite(x)),
      "all of %s must be from %g to %g",
      name,
      low,
      high
    )
  end
end

---@param dtype string
---@return number
local function largest(dtype)
  return dtypes.get(dtype).largest
end

---@param dtype any
---@return string
local function float_dtype(dtype)
  dtype = dtypes.get(dtype or dtypes.default_float())
  return dtype.kind == "float" and dtype.name or errors.raise("the dtype must be a float, not %s", dtype.name)
end

---@param dtype any
---@return vgpu.Dtype
local function integer_dtype(dtype)
  dtype = dtypes.get(dtype or "int64")
  return dtype.name:find("int") and dtype or errors.raise("the dtype must be an integer, not %s", dtype.name)
end

---@param dtype any
---@param n integer
---@return string
local function position_dtype(dtype, n)
  dtype = dtypes.get(dtype or "int64")
  local limit = dtype.kind == "bool" and 0 or dtype.digits and 2 ^ dtype.digits + 1 or dtype.limit
  if dtype.kind == "complex" then errors.raise("positions cannot be %s", dtype.name) end
  return n < limit and dtype.name or errors.raise("positions up to %d do not fit %s", n, dtype.name)
end

---@param shape any
---@return integer[]
local function sizes(shape)
  shape = rawequal(shape, nil) and {} or arguments.integers(shape, "a size")
  for _, size in ipairs(shape) do
    arguments.count(size, "a size")
  end
  return shape
end

---@param own integer[]
---@param shape integer[]
local function demand_broadcast(own, shape)
  for d, size in ipairs(own) do
    if #own > #shape or (size ~= 1 and size ~= shape[#shape - #own + d]) then
      errors.raise("a parameter of shape %s does not broadcast to the shape %s", show_shape(own), show_shape(shape))
    end
  end
end

-- ---- Drawing ----

---The device that was asked for, or else the GPU that an operand is on, or else where new tensors live.
---@param device any
---@param ... any
---@return string
local function place(device, ...)
  for i = 1, rawequal(device, nil) and select("#", ...) or 0 do
    local operand = select(i, ...)
    if values.is_tensor(operand) and operand.device ~= "cpu" then return operand.device end
  end
  return device_or_default(device)
end

local run = compile(function(distribution, shape, dtype, device, key, ...)
  local parameters = { ... }
  for i, value in ipairs(parameters) do
    if value.device ~= "cpu" then parameters[i] = library.to(value, device) end
  end
  return distribution(library.to(key or keys.from_stream(), device), shape, dtype, unpack(parameters))
end, { [2] = true })

---@param distribution vgpu.Distribution
---@param shape integer[]
---@param dtype string
---@param device any
---@param key any
---@param ... vgpu.Operand the parameters
---@return vgpu.Tensor
local function draw(distribution, shape, dtype, device, key, ...)
  if not rawequal(key, nil) then keys.check(key) end
  return run(distribution, shape, dtype, place(device, key, ...), key, ...)
end

---The same, with a shape that is not yet checked, and parameters that go with its elements.
---@type fun(distribution: vgpu.Distribution, shape: any, dtype: string, device: any, key: any, ...): vgpu.Tensor
local function sample(distribution, shape, dtype, device, key, ...)
  shape = sizes(shape)
  for _, value in ipairs { ... } do
    if type(value) ~= "number" then demand_broadcast(value.shape, shape) end
  end
  return draw(distribution, shape, dtype, device, key, ...)
end

-- JAX takes the key first, and here it would pass for a shape or a parameter.
local MISPLACED_KEY = "got a random key for %s: pass it last, as {key = key}; if it is no key, use %s"

---Two uint32 numbers can be a parameter or the items to choose from, so there they get only a warning, once.
---@type table<string, boolean>
local has_warned = {}

---Every sampler ends with the same three arguments.
---@param signature string
---@param summary string
---@param body function
---@return function
local function define_sampler(signature, summary, body)
  local names = {}
  for name in signature:match("%((.*)%)"):gmatch("[%w_]+") do
    names[#names + 1] = name
  end
  return define("random." .. signature:gsub("%)$", ", dtype?, device?, key?)"), summary, function(...)
    local args = { ... }
    local has_key = not rawequal(args[#names + 3], nil)
    for i, name in ipairs(names) do
      if keys.is_key(args[i]) then
        if name == "shape" then errors.raise(MISPLACED_KEY, name, ":tolist()") end
        if not has_key and name ~= "high" and not has_warned[signature] then
          has_warned[signature] = true
          local complaint = MISPLACED_KEY:format(name, ":astype()")
          io.stderr:write("vgpu: warning: random.", signature:match("[%w_]+"), ": ", complaint, "\n")
        end
      end
    end
    return body(...)
  end)
end

define_sampler("bits(shape)", "Integers (uint32) whose every bit is random.", function(shape, dtype, device, key)
  return sample(distributions.bits, shape, integer_dtype(dtype or "uint32").name, device, key)
end)

---@param x vgpu.Operand
---@param dtype string
---@return vgpu.Operand x unchanged, if it is a Lua number
local function in_dtype(x, dtype)
  return type(x) == "number" and x or astype(x, dtype)
end

local uniform = define_sampler(
  "uniform(shape, low?, high?)",
  "Floats from low (0) up to but not including high (1).",
  function(shape, low, high, dtype, device, key)
    low, high, dtype = parameter(low, 0), parameter(high, 1), float_dtype(dtype)
    demand_within(low, -largest(dtype), largest(dtype), "low")
    demand_within(high, -largest(dtype), largest(dtype), "high")
    demand_within(library.subtract(in_dtype(high, dtype), in_dtype(low, dtype)), 0, largest(dtype), "high - low")
    return sample(distributions.uniform, shape, dtype, device, key, low, high)
  end
)

local normal = define_sampler(
  "normal(shape, loc?, scale?)",
  "Normal floats, of mean loc (0) and standard deviation scale (1).",
  function(shape, loc, scale, dtype, device, key)
    loc, scale, dtype = parameter(loc, 0), parameter(scale, 1), float_dtype(dtype)
    demand_within(scale, 0, largest(dtype), "scale")
    return sample(distributions.normal, shape, dtype, device, key, loc, scale)
  end
)

local SHORTHANDS = { rand = { uniform, "Floats from 0 up to 1." }, randn = { normal, "Standard normal floats." } }
for name, about in pairs(SHORTHANDS) do
  define(name .. "(shape..., dtype?, device?, key?)", about[2], function(shape, dtype, device, key)
    return about[1](shape, nil, nil, dtype, device, key)
  end)
end

define_sampler(
  "exponential(shape, scale?)",
  "Exponential floats, of mean scale (1).",
  function(shape, scale, dtype, device, key)
    scale, dtype = parameter(scale, 1), float_dtype(dtype)
    demand_within(scale, 0, largest(dtype), "scale")
    return sample(distributions.exponential, shape, dtype, device, key, scale)
  end
)

define_sampler(
  "gamma(shape, a?, scale?)",
  "Gamma floats, with the shape parameter a (1), times scale (1).",
  function(shape, a, scale, dtype, device, key)
    a, scale, dtype = parameter(a, 1), parameter(scale, 1), float_dtype(dtype)
    demand_within(a, 0, largest(dtype), "a")
    demand_within(scale, 0, largest(dtype), "scale")
    return sample(distributions.gamma, shape, dtype, device, key, a, scale)
  end
)

define_sampler(
  "gumbel(shape, loc?, scale?)",
  "Gumbel floats, with the mode loc (0), and a spread of scale (1).",
  function(shape, loc, scale, dtype, device, key)
    loc, scale, dtype = parameter(loc, 0), parameter(scale, 1), float_dtype(dtype)
    demand_within(scale, 0, largest(dtype), "scale")
    return sample(distributions.gumbel, shape, dtype, device, key, loc, scale)
  end
)

define_sampler(
  "truncated_normal(shape, low?, high?)",
  "Standard normal floats that lie from low (-2) to high (2), either of which may be infinite.",
  function(shape, low, high, dtype, device, key)
    low, high, dtype = parameter(low, -2), parameter(high, 2), float_dtype(dtype)
    demand(less(low, high), "low must be less than high")
    return sample(distributions.truncated_normal, shape, dtype, device, key, low, high)
  end
)

-- The logarithm of a gamma sample is about -1 / a, which must be a float32.
local LEAST_CONCENTRATION = 1e-30

define_sampler(
  "beta(shape, a?, b?)",
  "Beta floats from 0 to 1, with the shape parameters a (1) and b (1).",
  function(shape, a, b, dtype, device, key)
    a, b, dtype = parameter(a, 1), parameter(b, 1), float_dtype(dtype)
    demand_within(a, LEAST_CONCENTRATION, largest(dtypes.result("working", dtype)), "a")
    demand_within(b, LEAST_CONCENTRATION, largest(dtypes.result("working", dtype)), "b")
    return sample(distributions.beta, shape, dtype, device, key, a, b)
  end
)

---For the samplers of vectors.
---@param shape any
---@param vectors any a parameter, with its vectors along the last axis
---@param name string
---@return integer[] shape with that axis added
---@return vgpu.Tensor vectors
local function with_last_axis(shape, vectors, name)
  shape = sizes(shape)
  vectors = values.tensor(parameter(rawequal(vectors, nil) and errors.raise("needs %s", name) or vectors))
  shape[#shape + 1] = vectors.shape[vectors.ndim] or errors.raise("%s must be a vector, not one number", name)
  return shape, vectors
end

define_sampler(
  "dirichlet(shape, alpha?)",
  "Vectors that sum to 1, along a new last axis, with the concentrations alpha.",
  function(shape, alpha, dtype, device, key)
    dtype, shape, alpha = float_dtype(dtype), with_last_axis(shape, alpha, "alpha")
    demand_within(alpha, LEAST_CONCENTRATION, largest(dtypes.result("working", dtype)), "alpha")
    return sample(distributions.dirichlet, shape, dtype, device, key, alpha)
  end
)

---A matrix whose product with its own transpose is the covariance. It is small, and LAPACK is on the CPU.
---@param cov vgpu.Tensor
---@param method any
---@return vgpu.Tensor
local function covariance_factor(cov, method)
  method, cov = arguments.choice(method, "method", { "cholesky", "eigh" }), library.to(operands.real(cov), "cpu")
  local scale = library.max(library.absolute(cov), { -2, -1 }, true, 0)
  local slack = scale * 2 ^ (-dtypes.get(cov.dtype).digits / 2)
  cov = operands.widened(cov)
  demand(less_equal(library.absolute(cov - library.matrix_transpose(cov)), slack), "cov must be finite and symmetric")
  if method == "cholesky" then
    local ok, factor = pcall(library["linalg.cholesky"], cov)
    if ok then return factor end
    local is_indefinite = tostring(factor):find("positive definite")
    error(is_indefinite and factor .. ': if cov is singular, give method = "eigh"' or factor, 0)
  end
  local variances, axes = library["linalg.eigh"](cov)
  variances = library.expand_dims(variances, -2)
  demand(less_equal(-slack, variances), "cov must be positive semidefinite")
  return axes * operands.root(library.relu(variances))
end

define_sampler(
  "multivariate_normal(shape, mean?, cov?, method?)",
  "Normal vectors along a new last axis, with a mean (0) and a covariance; if that is singular, use method 'eigh'.",
  function(shape, mean, cov, method, dtype, device, key)
    dtype, mean, shape, cov = float_dtype(dtype), parameter(mean, 0), with_last_axis(shape, cov, "cov")
    local rows, columns = cov.shape, shape[#shape]
    rows[#rows] = nil
    if rows[#rows] ~= columns then errors.raise("cov must be square, not of shape %s", show_shape(cov.shape)) end
    demand_broadcast(rows, shape)
    demand_broadcast(values.shape(mean), shape)
    device = place(device, key, mean, cov)
    return draw(distributions.multivariate_normal, shape, dtype, device, key, mean, covariance_factor(cov, method))
  end
)

define_sampler(
  "bernoulli(shape, p?)",
  "Bools that are true with probability p (0.5).",
  function(shape, p, dtype, device, key)
    p = parameter(p, 0.5)
    demand_within(p, 0, 1, "p")
    return sample(distributions.bernoulli, shape, dtypes.get(dtype or "bool").name, device, key, p)
  end
)

define_sampler(
  "poisson(shape, lam?)",
  "Poisson counts (int64), of mean lam (1).",
  function(shape, lam, dtype, device, key)
    lam, dtype = parameter(lam, 1), dtypes.get(dtype or "int64")
    if dtype.kind == "bool" or dtype.kind == "complex" then errors.raise("counts do not fit %s", dtype.name) end
    demand_within(lam, 0, dtype.limit - 10 * math.sqrt(dtype.limit), "lam")
    return sample(distributions.poisson, shape, dtype.name, device, key, lam)
  end
)

---@param value any
---@param name string
---@return vgpu.Tensor bound exact, whatever the default float is
local function whole_bound(value, name)
  value = parameter(value)
  if type(value) == "number" or values.describe(value).weak then value = library.full({}, value, "float64", "cpu") end
  ---@cast value vgpu.Tensor
  if dtypes.is_float(value.dtype) then demand(library.equal(library.floor(value), value), "%s must be whole", name) end
  return value
end

---The lowest and highest values, in the dtype, where they compare exactly.
---@param low vgpu.Tensor
---@param high vgpu.Tensor
---@param dtype vgpu.Dtype
---@return vgpu.Tensor
---@return vgpu.Tensor
local function inclusive_range(low, high, dtype)
  local fits = both(less_equal(dtype.low, low), less_equal(high, dtype.limit))
  demand(fits, "low and high must be from %.0f to %.0f for %s", dtype.low, dtype.limit, dtype.name)
  local highest = library.bitwise_invert(library.full({}, dtype.low, dtype.name, "cpu"))
  local first = astype(low, dtype.name)
  local last = library.where(less(high, dtype.limit), library.subtract(astype(high, dtype.name), 1), highest)
  local has_room = both(less(low, dtype.limit), less(dtype.low, high))
  demand(both(has_room, less_equal(first, last)), "low must be less than high")
  return first, last
end

define_sampler(
  "binomial(shape, n?, p?)",
  "Counts (int64) of the successes in n (1) trials, each of probability p (0.5).",
  function(shape, n, p, dtype, device, key)
    n, p, dtype = whole_bound(n or 1, "n"), parameter(p, 0.5), dtypes.get(dtype or "int64")
    if dtype.kind == "bool" or dtype.kind == "complex" then errors.raise("counts do not fit %s", dtype.name) end
    demand_within(n, 0, math.min(dtype.digits and 2 ^ dtype.digits or dtype.limit - 1, 2 ^ 53), "n")
    demand_within(p, 0, 1, "p")
    return sample(distributions.binomial, shape, dtype.name, device, key, astype(n, dtype.name), p)
  end
)

define_sampler(
  "randint(shape, low?, high?)",
  "Integers (int64) from low (0) up to but not including high.",
  function(shape, low, high, dtype, device, key)
    if rawequal(high, nil) then
      low, high = 0, low or errors.raise("needs high")
    end
    low, high, dtype = whole_bound(low or 0, "low"), whole_bound(high, "high"), integer_dtype(dtype)
    local first, last = inclusive_range(low, high, dtype)
    return sample(distributions.integers, shape, dtype.name, device, key, first, last)
  end
)

-- ---- Positions ----

---@param value any
---@return vgpu.Tensor
local function as_floats(value)
  local x = values.tensor(parameter(value))
  return astype(x, dtypes.result("working", x))
end

define_sampler(
  "categorical(logits, axis?, shape?)",
  "Positions along an axis (-1), with the probabilities softmax(logits).",
  function(logits, axis, shape, dtype, device, key)
    logits = as_floats(logits)
    logits = library.moveaxis(logits, arguments.axis(axis or -1, logits.ndim), -1)
    local rows = logits.shape
    local classes = table.remove(rows)
    if classes == 0 then errors.raise("there are no classes to draw from") end
    shape = sizes(shape or rows)
    demand_broadcast(rows, shape)
    demand(library.isfinite(library.max(logits, -1)), "each row needs a finite logit, and none that is NaN or +inf")
    return draw(distributions.categorical, shape, position_dtype(dtype, classes), device, key, logits)
  end
)

---Draws positions from 1 to n, or takes the items of a tensor at such positions.
---@param source any n, or the tensor
---@param axis any
---@param dtype any
---@param device any
---@param positions fun(n: integer, dtype: string): vgpu.Tensor
---@return vgpu.Tensor
local function pick(source, axis, dtype, device, positions)
  source = any_operand(source)
  if #values.shape(source) == 0 then
    local n = arguments.count(source, "n")
    return library.to(positions(n, position_dtype(dtype, n)), device)
  end
  ---@cast source vgpu.Tensor
  axis = arguments.axis(axis or 1, source.ndim)
  local n = source.shape[axis]
  local items = library.take(library.to(source, device), positions(n, n < 2 ^ 31 and "int32" or "int64"), axis)
  return astype(items, dtype or source.dtype)
end

define_sampler(
  "permutation(n, axis?)",
  "The positions 1 to n in a random order, or a tensor shuffled along an axis (1).",
  function(source, axis, dtype, device, key)
    device = place(device, key, source)
    return pick(source, axis, dtype, device, function(n, position)
      return draw(distributions.permutation, { n }, position, device, key)
    end)
  end
)

---@param p any
---@param n integer
---@return vgpu.Tensor
local function probabilities(p, n)
  local rounding = values.dtype(parameter(p)).is_half and 1e-2 or 1e-4
  p = as_floats(p)
  if p.ndim ~= 1 or p.size ~= n then errors.raise("p must have the shape {%d}, not %s", n, show_shape(p.shape)) end
  demand_within(p, 0, 1, "p")
  demand(less(library.absolute(library.subtract(library.sum(p), 1)), rounding), "p must sum to 1")
  return p
end

---@param n integer
---@param count integer
---@param p? vgpu.Tensor
---@param dtype string
---@param device string
---@param key any
---@return vgpu.Tensor
local function distinct_positions(n, count, p, dtype, device, key)
  if count > n then errors.raise("cannot draw %d of %d without replacement", count, n) end
  if not p then return index.read(draw(distributions.permutation, { n }, dtype, device, key), { { 1, count } }) end
  demand(less_equal(count, library.sum(less(0, p), nil, "int32")), "fewer than %d of p are above 0", count)
  return draw(distributions.weighted_distinct, { count }, dtype, device, key, p)
end

define_sampler(
  "choice(n, shape?, replace?, p?, axis?)",
  "Positions from 1 to n, or items of a tensor, with the probabilities p (equal).",
  function(source, shape, replace, p, axis, dtype, device, key)
    shape, replace, device = sizes(shape), arguments.flag(replace, "replace", true), place(device, key, source, p)
    return pick(source, axis, dtype, device, function(n, position)
      local count = arguments.size(shape)
      p = not rawequal(p, nil) and probabilities(p, n) or nil
      if count == 0 then return library.zeros(shape, position, device) end
      if n == 0 then errors.raise("there is nothing to choose from") end
      if not replace then return library.reshape(distinct_positions(n, count, p, position, device, key), shape) end
      if p then return draw(distributions.weighted, shape, position, device, key, p) end
      local whole = n < 2 ^ 31 and "int32" or "int64"
      return astype(
        draw(distributions.integers, shape, whole, device, key, 1, library.array(n, whole, "cpu")),
        position
      )
    end)
  end
)
