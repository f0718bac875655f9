-- Random graphs of elementwise ops, views, reductions and updates, for comparing ways of evaluating them.

local support = require "spec.support"
local vg = require "vgpu"

local expressions = {}

local UNARY = { "negative", "absolute", "square", "tanh", "sin", "sigmoid", "floor", "relu", "sign" }
local BINARY = { "add", "subtract", "multiply", "add", "maximum", "minimum", "divide", "remainder" }
local DTYPES = { "float32", "float64", "int32", "int64", "int8" }
local SAME_SIZE = { float32 = "int32", float64 = "int64", int32 = "uint32", int64 = "uint64", int8 = "uint8" }

-- The first are past the size at which the CPU defers; the last has rows too long to share a kernel.
expressions.SHAPES = { { 70, 70 }, { 17, 17, 17 }, { 5, 1, 1000 }, { 4500 }, { 3, 40, 2, 20 }, { 4, 4 }, { 2, 9000 } }

local function shuffled_axes(random, ndim)
  local axes = {}
  for d = 1, ndim do
    table.insert(axes, random.integer(1, d), d)
  end
  return axes
end

local function broadcasts_with(a, b)
  for d = 0, math.min(#a, #b) - 1 do
    local m, n = a[#a - d], b[#b - d]
    if m ~= n and m ~= 1 and n ~= 1 then return false end
  end
  return true
end

local function partner(random, x, pool)
  for _ = 1, 8 do
    local y = random.pick(pool)
    if broadcasts_with(x.shape, y.shape) and x.size * y.size <= 9000 * math.max(x.size, y.size) then
      if math.min(x.size, y.size) < 8 or vg.add(x, y).size <= 40000 then return y end
    end
  end
  return x:flip()
end

local function random_ranges(random, shape)
  local key = {}
  for d, size in ipairs(shape) do
    key[d] = random.pick { {}, {}, { -1, 1, -1 }, { math.min(2, size), -1 }, { 1, -1, 2 }, { random.integer(1, size) } }
  end
  return key
end

local function random_positions(random, size)
  return vg.array(random.list(size, function() return random.integer(1, size) end), "int32")
end

-- Each makes a new value from x, and perhaps from others in the pool. `keep` is applied to every value on the way.
local STEPS = {
  function(random, x) return vg(random.pick(UNARY), x) end,
  function(random, x) return vg(random.pick(BINARY), x, random.pick { 2, 0.3, -1 }) end,
  function(random, x, pool) return vg(random.pick(BINARY), x, partner(random, x, pool)) end,
  function(random, x, pool) return vg(random.pick(BINARY), partner(random, x, pool), x) end,
  function(random, x, pool, keep) return vg.where(keep(vg.gt(x, partner(random, x, pool))), x, 1) end,
  function(random, x, _, keep) return keep(x:clip(-100, 100)):astype(random.pick(DTYPES)) end,
  function(_, x, _, keep) return keep(keep(x:view(SAME_SIZE[x.dtype])):bitwise_xor(1)):view(x.dtype) end,
  function(random, x) return x:transpose { axes = shuffled_axes(random, x.ndim) } end,
  function(random, x) return x[random_ranges(random, x.shape)] end,
  function(random, x) return x.ndim < 5 and x:expand_dims(random.integer(1, x.ndim + 1)) or x:ravel() end,
  function(random, x, _, keep) return keep(x:ravel()):reshape(random.pick { x.shape, x.T.shape }) end,
  function(_, x) return x.size < 9000 and x.ndim < 5 and x:broadcast_to { 2, unpack(x.shape) } or x:flip() end,
  function(random, x, _, keep)
    local how, axis = random.pick { "sum", "max", "min", "argmax" }, random.pick { -1, random.integer(1, x.ndim) }
    return x - keep(vg(how, x, { axis = axis, keepdims = true }))
  end,
  function(random, x)
    local axes = { unpack(shuffled_axes(random, x.ndim), 1, random.integer(1, x.ndim)) }
    return vg(random.pick { "sum", "max", "mean", "var", "logsumexp" }, x, { axis = axes, keepdims = true })
  end,
  function(random, x) return vg(random.pick { "softmax", "log_softmax", "cumsum" }, x, random.integer(1, x.ndim)) end,
  function(random, x) return x:take(random_positions(random, x.shape[x.ndim]), -1) end,
  function(random, x, _, keep)
    local key = random_ranges(random, x.shape)
    local update = x:at(key)
    return update[random.pick { "set", "add", "max" }](update, keep(keep(keep(x:flip())[key]):square()))
  end,
  function(random, x, _, keep) return x:at(random_positions(random, #x)):set(keep(-x)) end,
  function(_, x, _, keep) return x:at(keep(x:gt(1))):set(0) end,
  function(random, x) return x:roll(1, random.integer(1, x.ndim)) end,
}

local function leaf(random, shape)
  local size = 1
  for _, length in ipairs(shape) do
    size = size * length
  end
  local elements = random.list(size, function() return random.uniform(-3, 3) end)
  return vg.array(elements, random.pick { "float32", "float64" }):reshape(shape)
end

--- Builds the graph for a seed, passing every value through `keep`, and returns all of its values, the newest last.
function expressions.build(seed, length, keep)
  local random = support.random(seed)
  local shape = random.pick(expressions.SHAPES)
  local pool = { leaf(random, shape), leaf(random, { shape[#shape] }), keep(vg.arange(shape[#shape])) }
  pool[4] = keep(pool[1] * 0.5)
  for _ = 1, length do
    local x = random.uniform() < 0.6 and pool[#pool] or random.pick(pool)
    local step = STEPS[random.integer(1, random.pick { 5, 12, #STEPS })]
    pool[#pool + 1] = keep(step(random, x, pool, keep))
  end
  return pool
end

return expressions
