-- Whole programs, loops and gradients, written as a user would write them and run under jit.

local vg = require "vgpu"

local works = {}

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

function works.kmeans(points, centres)
  for _ = 1, 5 do
    local nearest = (centres:square():sum(2) - 2 * points:matmul(centres.T)):argmin(2)
    local members = vg.one_hot(nearest, #centres):astype(points.dtype).T
    centres = members:matmul(points) / members:sum { axis = 2, keepdims = true }
  end
  return centres
end

-- One step's accelerations, with softened gravity. Coordinates are the rows of `places`.
function works.nbody(places, masses)
  local function gaps(along) return along - along:expand_dims(2) end
  local dx, dy, dz = gaps(places[1]), gaps(places[2]), gaps(places[3])
  local squares = dx * dx + dy * dy + dz * dz + 0.01
  local pull = masses / (squares * squares:sqrt())
  return vg.stack { (dx * pull):sum(2), (dy * pull):sum(2), (dz * pull):sum(2) }
end

function works.life(board)
  for _ = 1, 10 do
    local columns = board + board:roll(1, 1) + board:roll(-1, 1)
    local block = columns + columns:roll(1, 2) + columns:roll(-1, 2)
    board = block:eq(3):logical_or(block:eq(4):logical_and(board:eq(1))):astype("uint8")
  end
  return board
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

-- Blobs that are well apart, so that rounding moves no point to another cluster.
local function blobs()
  local centres = vg.randn(16, 32, { dtype = "float32" })
  return centres[vg.random.randint({ 50000 }, 1, 17)] + 0.3 * vg.randn(50000, 32, { dtype = "float32" }), centres
end

local function board() return vg.rand(1024, 1024):lt(0.3):astype("uint8") end

local SQUARE, PROJECTION = { 1024, 1024 }, { 256, 256 }
local NETWORK = { { 128, 784 }, { 128, 10 }, { 784, 128 }, { 128 }, { 128, 10 }, { 10 } }
local ATTENTION = { { 512, 256 }, PROJECTION, PROJECTION, PROJECTION, PROJECTION }

return {
  works = works,
  {
    title = "Whole programs under jit",
    defaults = { mode = "jit", peers = { "numpy", "jax", "numba" } },
    { name = "k-means, 50,000x32 in 16, 5 steps", work = "kmeans", inputs = blobs, tolerance = 1e-4 },
    { name = "N-body forces, 2,048 bodies", work = "nbody", inputs = { { 3, 2048 }, { 2048 } }, low = 0 },
    { name = "heat stencil, 1024x1024, 20 steps", work = "heat", inputs = { SQUARE } },
    { name = "Life on uint8, 1024x1024, 10 steps", work = "life", inputs = board },
    { name = "attention, 4 heads, 512x256", work = "attention", inputs = ATTENTION, peers = { "numpy", "jax" } },
  },
  {
    title = "Loops, stencils and gradients under jit, against JAX",
    defaults = { mode = "jit", peers = { "jax" } },
    { name = "jit 200,000 dependent Ref updates", work = "recurrence", inputs = { { 200001 } }, target = 0.9 },
    { name = "jit stencil, 1024x1024", work = "stencil", inputs = { SQUARE }, target = 1.2 },
    { name = "jit stencil on a Ref, 20 steps", work = "heat", inputs = { SQUARE }, target = 1.2 },
    { name = "jit gradient step, 784-128-10 at 128", work = "gradient_step", inputs = NETWORK, target = 1.2 },
    { name = "jit gradient of 15,000 Ref updates", work = "loop_gradient", inputs = { { 15000 } } },
  },
}
