-- What the benchmark measures. To add a row, add a line here and a function named after its `work` to each peer's
-- file in peers/.
--
--   name       what the table shows, and what a filter matches
--   work       the function in this file's `works` and in each peer's file, or the scripts in startup/
--   inputs     the shapes of the float32 arguments, which are uniform on [low, 2); low is -2 unless given
--   peers      whom it runs against; the ratio is the fastest one's time over vgpu's
--   target     the least ratio that is wanted
--   mode       how vgpu runs it: "plain" Lua, under "jit", on "gl", on GL with a "round_trip" from the host, on a
--              hardware "gpu", or at the "startup" of a new process
--   tolerance  how far results may differ, as a share of the largest; 1e-5 unless given

local vg = require "vgpu"

local works = {}

function works.add(a, b) return a + b end
function works.exp(x) return x:exp() end
function works.sum(x) return x:sum() end
function works.matmul(a, b) return a:matmul(b) end
function works.softmax(x) return x:softmax() end
function works.multiply_add(a, b) return a * b + a end
function works.arithmetic(a, b, c, d, e) return a * b + c * d - e end
function works.squared_distance(a, b) return (a - b):square():sum() end
function works.gelu(x) return 0.5 * x * (1 + (0.7978845608 * (x + 0.044715 * x * x * x)):tanh()) end

function works.softmax_formula(x)
  local powers = (x - x:max { axis = 2, keepdims = true }):exp()
  return powers / powers:sum { axis = 2, keepdims = true }
end

function works.recurrence(x)
  local r = vg.ref(x)
  vg.fori_loop(2, #x, function(i) r[i] = 0.5 * r[i - 1] + r[i] end)
  return vg.freeze(r)
end

local INNER, BEFORE, AFTER = { 2, -2 }, { 1, -3 }, { 3, -1 }

function works.stencil(u)
  return 0.25 * (u[{ BEFORE, INNER }] + u[{ AFTER, INNER }] + u[{ INNER, BEFORE }] + u[{ INNER, AFTER }])
end

function works.heat(u)
  local r = vg.ref(u)
  vg.fori_loop(1, 20, function() r[{ INNER, INNER }] = works.stencil(r) end)
  return vg.freeze(r)
end

local function network_loss(layers, x, scores)
  local hidden = (x:matmul(layers[1]) * 0.03 + layers[2]):relu()
  local logits = hidden:matmul(layers[3]) * 0.09 + layers[4]
  return -(logits:log_softmax() * scores:softmax()):sum(2):mean()
end

function works.gradient_step(x, scores, ...)
  local gradients, layers = vg.grad(network_loss)({ ... }, x, scores), { ... }
  for i, gradient in ipairs(gradients) do layers[i] = layers[i] - 0.5 * gradient end
  return unpack(layers)
end

function works.attention(x, to_queries, to_keys, to_values, to_output)
  local function heads(weights) return (x:matmul(weights) / 16):reshape(#x, 4, -1):swapaxes(1, 2) end
  local mixed = (heads(to_queries):matmul(heads(to_keys).mT) / 8):softmax():matmul(heads(to_values))
  return mixed:swapaxes(1, 2):reshape(x.shape):matmul(to_output)
end

function works.loop_gradient(x)
  return vg.grad(function(start)
    local r = vg.ref(start)
    vg.fori_loop(2, #start, function(i) r[i] = r[i - 1]:sin() * 0.5 + r[i] end)
    return vg.freeze(r):sum()
  end)(x)
end

local LONG, SQUARE, SMALL, TINY = { 2 ^ 20 }, { 1024, 1024 }, { 32, 32 }, { 16 }
local HUGE, HUGE_SQUARE = { 2 ^ 26 }, { 4096, 4096 }
local FIVE = { LONG, LONG, LONG, LONG, LONG }
local NETWORK = { { 128, 784 }, { 128, 10 }, { 784, 128 }, { 128 }, { 128, 10 }, { 10 } }
local PROJECTION = { 256, 256 }
local ATTENTION = { { 512, 256 }, PROJECTION, PROJECTION, PROJECTION, PROJECTION }
local NUMPY, JAX, ALL = { "numpy" }, { "jax" }, { "numpy", "jax", "numba", "numexpr" }

local sections = {
  {
    title = "Plain Lua expressions against NumPy",
    defaults = { mode = "plain", peers = NUMPY },
    { name = "plain gelu formula, 1M", work = "gelu", inputs = { LONG }, target = 5 },
    { name = "plain a*b + c*d - e, 1M", work = "arithmetic", inputs = FIVE, target = 3 },
    { name = "plain row softmax, 1024x1024", work = "softmax", inputs = { SQUARE }, target = 5 },
    { name = "plain softmax formula, 1024x1024", work = "softmax_formula", inputs = { SQUARE } },
    { name = "plain matmul, 1024x1024", work = "matmul", inputs = { SQUARE, SQUARE }, target = 0.9 },
    { name = "plain add, 32x32", work = "add", inputs = { SMALL, SMALL }, target = 1 },
    { name = "plain require", work = "load", mode = "startup", target = 10 },
  },
  {
    title = "Under jit, against the fastest peer",
    defaults = { mode = "jit", peers = ALL },
    { name = "jit exp, 1M", work = "exp", inputs = { LONG }, target = 2 },
    { name = "jit gelu formula, 1M", work = "gelu", inputs = { LONG }, target = 1.3 },
    { name = "jit row softmax, 1024x1024", work = "softmax", inputs = { SQUARE }, target = 2 },
    { name = "jit add, 1M", work = "add", inputs = { LONG, LONG }, target = 0.9 },
    -- numexpr keeps one running float32 total, which loses digits.
    { name = "jit sum, 1M", work = "sum", inputs = { LONG }, low = 0, tolerance = 2e-3, target = 0.9 },
    { name = "jit sum of squared differences, 1M", work = "squared_distance", inputs = { LONG, LONG },
      tolerance = 2e-3, target = 0.9 },
  },
  {
    title = "Loops, stencils and calls under jit, against JAX",
    defaults = { mode = "jit", peers = JAX },
    { name = "jit 200,000 dependent Ref updates", work = "recurrence", inputs = { { 200001 } }, target = 0.9 },
    { name = "jit stencil, 1024x1024", work = "stencil", inputs = { SQUARE }, target = 1.2 },
    { name = "jit stencil on a Ref, 20 steps", work = "heat", inputs = { SQUARE }, target = 1.2 },
    { name = "jit cached call, 16 elements", work = "multiply_add", inputs = { TINY, TINY }, target = 5 },
    { name = "jit first result, warm cache", work = "first_result", mode = "startup", target = 20 },
  },
  {
    title = "Networks and gradients under jit, against JAX",
    defaults = { mode = "jit", peers = JAX },
    { name = "jit gradient step, 784-128-10 at 128", work = "gradient_step", inputs = NETWORK, target = 1.2 },
    { name = "jit attention, 4 heads, 512x256", work = "attention", inputs = ATTENTION },
  },
  {
    title = "The gradient of a loop of n Ref updates, against JAX's at[].set form",
    defaults = { mode = "jit", peers = JAX, work = "loop_gradient" },
    { name = "loop gradient, n = 7,500", inputs = { { 7500 } } },
    { name = "loop gradient, n = 15,000", inputs = { { 15000 } } },
    { name = "loop gradient, n = 30,000", inputs = { { 30000 } } },
  },
  {
    title = "Its growth, against itself at a tenth of the size: a ratio of 0.05 is 20 times as long",
    defaults = { mode = "jit", peers = { "tenth" }, work = "loop_gradient" },
    { name = "loop gradient growth, n = 300,000", inputs = { { 300000 } }, target = 0.05 },
  },
  {
    title = "Fused on GL, against the same ops with an upload, a dispatch and a download each",
    defaults = { mode = "gl", peers = { "per-op" } },
    { name = "gl gelu formula, 1M", work = "gelu", inputs = { LONG }, target = 5 },
    { name = "gl gelu, from and to the host, 1M", work = "gelu", inputs = { LONG }, mode = "round_trip" },
    { name = "gl a*b + c*d - e, 1M", work = "arithmetic", inputs = FIVE },
    { name = "gl sum of squared differences, 1M", work = "squared_distance", inputs = { LONG, LONG } },
  },
  {
    title = "A hardware GPU, against a device copy that moves as many bytes, and against cuBLAS (both through PyTorch)",
    defaults = { mode = "gpu", peers = { "copy" } },
    { name = "gpu add, 64M", work = "add", inputs = { HUGE, HUGE }, target = 0.85 },
    { name = "gpu gelu formula, 64M", work = "gelu", inputs = { HUGE }, target = 0.85 },
    { name = "gpu sum, 64M", work = "sum", inputs = { HUGE }, low = 0, target = 0.85 },
    { name = "gpu matmul, 4096x4096", work = "matmul", inputs = { HUGE_SQUARE, HUGE_SQUARE }, peers = { "torch" },
      target = 0.5 },
  },
}

local rows = {}
for _, section in ipairs(sections) do
  for _, row in ipairs(section) do
    rows[#rows + 1] = setmetatable(row, { __index = section.defaults })
    row.title, row.compute = section.title, works[row.work]
  end
end
return rows
