-- Neural networks, written on the library's layers.

local decoding = require "spec.bench.decoding"
local vg = require "vgpu"

local works = {}

works.decoding = decoding.start

function works.causal_attention(q, k, v) return vg.scaled_dot_product_attention(q, k, v, { is_causal = true }) end

local WIDTH, LAYERS, TOKENS, SEQUENCES, LENGTH = 128, 4, 256, 16, 128
local LAYER_PARTS = { "norm1", "qkv", "projection", "norm2", "up", "down" }

-- Tokens, the tokens that follow them, two embeddings, and then a weight and a bias for each part of a transformer.
local function transformer_inputs()
  local text = vg.random.randint({ SEQUENCES, LENGTH + 1 }, 1, TOKENS + 1, "int64")
  local function random(...) return 0.02 * vg.random.normal({ ... }, { dtype = "float32" }) end
  local inputs = { text[{ {}, { 1, -2 } }], text[{ {}, { 2, -1 } }], random(TOKENS, WIDTH), random(LENGTH, WIDTH) }
  local function add(weight) table.move({ weight, random(weight.shape[weight.ndim]) }, 1, 2, #inputs + 1, inputs) end
  for _ = 1, LAYERS do
    add(1 + random(WIDTH))
    add(random(WIDTH, 3 * WIDTH))
    add(random(WIDTH, WIDTH))
    add(1 + random(WIDTH))
    add(random(WIDTH, 4 * WIDTH))
    add(random(4 * WIDTH, WIDTH))
  end
  add(1 + random(WIDTH))
  add(random(WIDTH, TOKENS))
  return unpack(inputs)
end

local function linear(x, part) return x:matmul(part.weight) + part.bias end
local function normalised(x, part) return vg.layer_norm(x, part.weight, part.bias) end

local function transformer_loss(model, tokens, following)
  local x = model.tokens[tokens] + model.positions
  for _, layer in ipairs(model.layers) do
    local heads = linear(normalised(x, layer.norm1), layer.qkv):reshape(SEQUENCES, LENGTH, 3, 4, -1)
    local q, k, v = unpack(vg.unstack(heads:transpose { 3, 1, 4, 2, 5 }))
    local mixed = vg.scaled_dot_product_attention(q, k, v, { is_causal = true })
    x = x + linear(mixed:swapaxes(2, 3):reshape(x.shape), layer.projection)
    x = x + linear(linear(normalised(x, layer.norm2), layer.up):gelu(), layer.down)
  end
  return vg.cross_entropy(linear(normalised(x, model.norm), model.head):reshape(-1, TOKENS), following:ravel())
end

-- Two steps are taken at once, so that the loss that is compared depends on the gradients and on the optimiser.
function works.training(tokens, following, token_table, position_table, ...)
  local given = { ... }
  local function part() return { weight = table.remove(given, 1), bias = table.remove(given, 1) } end
  local model = { tokens = token_table, positions = position_table, layers = {} }
  for i = 1, LAYERS do
    model.layers[i] = {}
    for _, name in ipairs(LAYER_PARTS) do model.layers[i][name] = part() end
  end
  model.norm = part()
  model.head = part()
  local optimiser = vg.optim.adamw()
  local state = optimiser.init(model)
  local step = vg.jit(function(parameters, before, ...)
    local loss, gradients = vg.value_and_grad(transformer_loss)(parameters, ...)
    return loss, optimiser.step(parameters, gradients, before)
  end)
  local function train()
    local loss
    loss, model, state = step(model, state, tokens, following)
    return loss
  end
  train()
  train()
  return train
end

local HEADS = { 1, 8, 2048, 64 }

return {
  works = works,
  {
    title = "Neural networks under jit, against PyTorch and JAX",
    defaults = { mode = "jit", peers = { "torch", "jax" } },
    -- PyTorch rounds every step to bfloat16, where vgpu keeps float32.
    { name = "decoding, 124M parameters in bfloat16", work = "decoding", inputs = decoding.inputs, mode = "stateful",
      peers = { "torch" }, target = 1, streams = "read", share = 0.75, footprint = decoding.footprint,
      counts = { 1, "tokens" }, tolerance = 0.05, headline = "Decoding a 124M-parameter model in bfloat16" },
    { name = "causal attention, 8 heads, 2048x64", work = "causal_attention", inputs = { HEADS, HEADS, HEADS } },
    { name = "transformer's training step, 4 layers", work = "training", inputs = transformer_inputs, mode = "stateful",
      target = 1.5, counts = { SEQUENCES * LENGTH, "tokens" },
      headline = "A training step of a 4-layer transformer" },
  },
}
