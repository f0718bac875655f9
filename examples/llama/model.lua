-- The Llama model, on what checkpoint.lua reads. It computes in float32, and reads the weights as they are stored.

local vg = require "vgpu"

local MOST_AT_ONCE = 256 -- of a prompt's tokens

local model = {}

-- The angle by which each pair of a head's features turns from one position to the next. Llama 3 slows only the pairs
-- that made few whole turns over the length that it was first trained on.
local function frequencies(config)
  local rope, plain = config.rope, {}
  for pair = 1, config.head_width / 2 do plain[pair] = rope.theta ^ (-2 * (pair - 1) / config.head_width) end
  plain = vg.array(plain, "float64", "cpu")
  if rope.type ~= "llama3" then return plain / rope.factor end
  local turns = plain * rope.trained_length / (2 * math.pi)
  local kept = ((turns - rope.low) / (rope.high - rope.low)):clip(0, 1)
  return plain * (kept + (1 - kept) / rope.factor)
end

-- Each feature of a head's first half pairs with the same one of its second.
local function rotated(heads, cos, sin)
  local first, second = unpack(vg.split(heads, 2, -1))
  return vg.concatenate({ first * cos - second * sin, second * cos + first * sin }, -1)
end

--- Returns feed(ids, start), which takes a list of token ids, of which the first is at position `start` (from 1) in the
--- text, and gives the logits of the token after them. What came before is remembered, for up to `capacity` tokens.
function model.decoder(config, weights, capacity)
  local angles = vg.outer(vg.arange(0, capacity, 1, "float64", "cpu"), frequencies(config))
  local cosines, sines = vg.eval(angles:cos():astype "float32", angles:sin():astype "float32")
  local function new_cache() return vg.ref(vg.zeros({ config.key_heads, capacity, config.head_width }, "float32")) end
  local caches = {}
  for i = 1, config.layers do caches[i] = { keys = new_cache(), values = new_cache() } end

  local function linear(x, name)
    local y, bias = x:matmul(weights[name .. ".weight"].T), weights[name .. ".bias"]
    return bias and y + bias or y
  end
  local function normalised(x, name) return vg.rms_norm(x, weights[name .. ".weight"], config.eps) end

  local function attention(x, layer, cache, start)
    local here = vg.ds(start, #x)
    local function heads(name) return linear(x, layer .. name):reshape(#x, -1, config.head_width):swapaxes(1, 2) end
    local queries = rotated(heads "q_proj", cosines[here], sines[here])
    cache.keys[{ {}, here }] = rotated(heads "k_proj", cosines[here], sines[here])
    cache.values[{ {}, here }] = heads "v_proj"
    -- scaled_dot_product_attention takes fixed sizes, so it would read the whole cache. This reads the filled part, and
    -- just once for all the heads that share it.
    local filled, positions = { 1, start + #x - 1 }, vg.arange(1, capacity + 1, 1, "int32")
    local own = positions[here]:tile(config.heads / config.key_heads):reshape(-1, 1)
    queries = queries:reshape(config.key_heads, -1, config.head_width) / math.sqrt(config.head_width)
    local scores = queries:matmul(cache.keys[{ {}, filled }].mT)
    local shares = vg.where(vg.less_equal(positions[{ filled }], own), scores, -math.huge):softmax(-1)
    local mixed = shares:matmul(cache.values[{ {}, filled }]):reshape(config.heads, #x, -1)
    return linear(mixed:swapaxes(1, 2):reshape(#x, -1), layer .. "o_proj")
  end

  local forward = vg.jit(function(ids, start)
    local x = weights["model.embed_tokens.weight"][ids + 1]:astype "float32"
    for i, cache in ipairs(caches) do
      local layer = ("model.layers.%d."):format(i - 1)
      x = x + attention(normalised(x, layer .. "input_layernorm"), layer .. "self_attn.", cache, start)
      local h = normalised(x, layer .. "post_attention_layernorm")
      local gated = linear(h, layer .. "mlp.gate_proj"):silu() * linear(h, layer .. "mlp.up_proj")
      x = x + linear(gated, layer .. "mlp.down_proj")
    end
    return linear(normalised(x[-1], "model.norm"), config.is_tied and "model.embed_tokens" or "lm_head")
  end)

  return function(ids, start)
    local logits
    for first = 1, #ids, MOST_AT_ONCE do
      local some = { unpack(ids, first, math.min(first + MOST_AT_ONCE - 1, #ids)) }
      logits = forward(vg.array(some, "int32"), start + first - 1)
    end
    return logits
  end
end

--- Iterates over the likeliest ids to follow a list of them: `count` of those, or up to one that ends the text.
function model.generate(config, weights, prompt, count)
  if #prompt + count > config.longest_text then
    error(("%.0f tokens are too many: this runs the model on up to %d"):format(#prompt + count, config.longest_text), 0)
  end
  for _, id in ipairs(prompt) do
    if id >= config.vocabulary then error(("there is no id %.0f among %d tokens"):format(id, config.vocabulary), 0) end
  end
  local feed, ids, start = model.decoder(config, weights, #prompt + count), prompt, 1
  return function()
    if count == 0 then return nil end
    local id = vg.scope(function() return feed(ids, start):argmax():item() - 1 end) -- frees the logits at once
    ids, start, count = { id }, start + #ids, config.is_ending[id] and 0 or count - 1
    return id
  end
end

return model
