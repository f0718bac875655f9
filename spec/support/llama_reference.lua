-- A Llama model in plain Lua loops, with no cache, straight from the contents of config.json and the named tensors.

local function dot(a, b, from_a, from_b, count)
  local sum = 0
  for i = 1, count do sum = sum + a[from_a + i] * b[from_b + i] end
  return sum
end

local function map(list, f)
  local out = {}
  for i, item in ipairs(list) do out[i] = f(item, i) end
  return out
end

local function frequency(config, pair, size)
  local scaling = config.rope_scaling or config.rope_parameters or {}
  local plain = 1 / (scaling.rope_theta or config.rope_theta or 10000) ^ (2 * pair / size)
  if scaling.rope_type ~= "llama3" then return plain / (scaling.factor or 1) end
  local wavelength, trained = 2 * math.pi / plain, scaling.original_max_position_embeddings
  if wavelength < trained / scaling.high_freq_factor then return plain end
  if wavelength > trained / scaling.low_freq_factor then return plain / scaling.factor end
  local smooth = (trained / wavelength - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor)
  return (1 - smooth) * plain / scaling.factor + smooth * plain
end

local function rotated(config, x, position, size)
  return map(x, function(value, i)
    local feature = (i - 1) % size
    local angle = position * frequency(config, feature % (size / 2), size)
    local partner = feature < size / 2 and -x[i + size / 2] or x[i - size / 2]
    return value * math.cos(angle) + partner * math.sin(angle)
  end)
end

local function attend(query, keys, values, size)
  local mixed, sharing = {}, #query / #keys[1]
  for head = 0, #query / size - 1 do
    local shared, total = math.floor(head / sharing) * size, 0
    local shares = map(keys, function(key) return math.exp(dot(query, key, head * size, shared, size) / size ^ 0.5) end)
    for _, share in ipairs(shares) do total = total + share end
    for i = 1, size do
      local sum = 0
      for t, share in ipairs(shares) do sum = sum + share * values[t][shared + i] end
      mixed[head * size + i] = sum / total
    end
  end
  return mixed
end

--- The logits after each of the ids.
return function(config, tensors, ids)
  local weights, size = {}, config.head_dim or config.hidden_size / config.num_attention_heads
  for name, tensor in pairs(tensors) do weights[name] = tensor:astype("float64"):tolist() end
  local function linear(x, name)
    local bias = weights[name .. ".bias"] or {}
    return map(weights[name .. ".weight"], function(row, i) return dot(row, x, 0, 0, #x) + (bias[i] or 0) end)
  end
  local function normalised(x, name)
    local root = math.sqrt(dot(x, x, 0, 0, #x) / #x + (config.rms_norm_eps or 1e-6))
    return map(x, function(value, i) return value / root * weights[name .. ".weight"][i] end)
  end
  local function added(a, b) return map(a, function(value, i) return value + b[i] end) end

  local text = map(ids, function(id) return weights["model.embed_tokens.weight"][id + 1] end)
  for number = 0, config.num_hidden_layers - 1 do
    local layer, keys, values = "model.layers." .. number, {}, {}
    text = map(text, function(x, t)
      local h = normalised(x, layer .. ".input_layernorm")
      keys[t] = rotated(config, linear(h, layer .. ".self_attn.k_proj"), t - 1, size)
      values[t] = linear(h, layer .. ".self_attn.v_proj")
      local query = rotated(config, linear(h, layer .. ".self_attn.q_proj"), t - 1, size)
      x = added(x, linear(attend(query, keys, values, size), layer .. ".self_attn.o_proj"))
      h = normalised(x, layer .. ".post_attention_layernorm")
      local up = linear(h, layer .. ".mlp.up_proj")
      local gated = map(linear(h, layer .. ".mlp.gate_proj"), function(g, i) return up[i] * g / (1 + math.exp(-g)) end)
      return added(x, linear(gated, layer .. ".mlp.down_proj"))
    end)
  end
  local head = config.tie_word_embeddings and "model.embed_tokens" or "lm_head"
  return map(text, function(x) return linear(normalised(x, "model.norm"), head) end)
end
