-- Reads a Hugging Face checkpoint of the Llama family, and refuses one that model.lua would get wrong.

local json = require "dkjson"
local vg = require "vgpu"

local STORED_DTYPES = { bfloat16 = true, float16 = true, float32 = true }

local checkpoint = {}

local function refuse(message, ...) error(message:format(...), 0) end

local function shown(value) return value == nil and "nothing" or json.encode(value) end

-- The object in a JSON file, or nil if there is no such file.
local function read_json(path)
  local file = io.open(path)
  if not file then return nil end
  local value, _, problem = json.decode(file:read("*a") or "")
  file:close()
  return type(value) == "table" and value or refuse("%s holds no JSON object: %s", path, problem or tostring(value))
end

local function positive(settings, key, default)
  local value = settings[key] or default
  if type(value) == "number" and value > 0 then return value end
  return refuse("config.json must give %s as a number above 0, but gives %s", key, shown(value))
end

local function count(settings, key, default)
  local value = positive(settings, key, default)
  return value % 1 == 0 and value or refuse("config.json must give %s as a whole number, not %s", key, value)
end

local function only(key, value, ...)
  for _, allowed in ipairs { ... } do
    if value == allowed then return value end
  end
  return refuse("the %s %s is not supported, only %s", key, shown(value), table.concat({ ... }, ", "))
end

-- Newer files have all of this in rope_parameters.
local function read_rope(given)
  local settings = given.rope_scaling or given.rope_parameters or {}
  if type(settings) ~= "table" then refuse("config.json must give rope_scaling as an object") end
  only("partial_rotary_factor", settings.partial_rotary_factor or given.partial_rotary_factor or 1, 1)
  local rope = { theta = positive(settings, "rope_theta", given.rope_theta or 10000) }
  rope.type = only("rope_type", settings.rope_type or settings.type or "default", "default", "linear", "llama3")
  rope.factor = rope.type == "default" and 1 or positive(settings, "factor")
  if rope.type == "llama3" then
    rope.low, rope.high = positive(settings, "low_freq_factor"), positive(settings, "high_freq_factor")
    rope.trained_length = positive(settings, "original_max_position_embeddings")
    if rope.high <= rope.low then refuse("config.json must give a high_freq_factor above its low_freq_factor") end
  end
  return rope
end

-- With a sliding window, a model is the plain one for as long as the text fits in that.
local function longest_text(given)
  local longest = count(given, "max_position_embeddings", 2048)
  local slides = given.model_type == "mistral" or (given.model_type == "qwen2" and given.use_sliding_window)
  return slides and math.min(longest, count(given, "sliding_window", longest)) or longest
end

local function read_config(given)
  local family = only("model_type", given.model_type, "llama", "mistral", "qwen2")
  only("hidden_act", given.hidden_act or "silu", "silu")
  if given.quantization_config then refuse("quantised checkpoints are not supported") end
  local config = {
    vocabulary = count(given, "vocab_size"),
    width = count(given, "hidden_size"),
    inner_width = count(given, "intermediate_size"),
    layers = count(given, "num_hidden_layers"),
    heads = count(given, "num_attention_heads"),
    eps = positive(given, "rms_norm_eps", 1e-6),
    rope = read_rope(given),
    longest_text = longest_text(given),
    is_tied = given.tie_word_embeddings == true,
    has_qkv_bias = family == "qwen2" or given.attention_bias == true,
    has_output_bias = family == "llama" and given.attention_bias == true,
    has_mlp_bias = given.mlp_bias == true,
  }
  config.key_heads = count(given, "num_key_value_heads", config.heads)
  config.head_width = count(given, "head_dim", math.floor(config.width / config.heads))
  if config.heads % config.key_heads ~= 0 then refuse("num_key_value_heads must divide num_attention_heads") end
  if config.head_width % 2 ~= 0 then refuse("head_dim must be even") end
  return config
end

-- Calls visit(name, shape) for each tensor that the model needs.
local function each_tensor(config, visit)
  local function linear(name, outputs, inputs, has_bias)
    visit(name .. ".weight", { outputs, inputs })
    if has_bias then visit(name .. ".bias", { outputs }) end
  end
  local width, queries, keys = config.width, config.heads * config.head_width, config.key_heads * config.head_width
  linear("model.embed_tokens", config.vocabulary, width)
  for i = 0, config.layers - 1 do
    local layer = ("model.layers.%d."):format(i)
    visit(layer .. "input_layernorm.weight", { width })
    linear(layer .. "self_attn.q_proj", queries, width, config.has_qkv_bias)
    linear(layer .. "self_attn.k_proj", keys, width, config.has_qkv_bias)
    linear(layer .. "self_attn.v_proj", keys, width, config.has_qkv_bias)
    linear(layer .. "self_attn.o_proj", width, queries, config.has_output_bias)
    visit(layer .. "post_attention_layernorm.weight", { width })
    linear(layer .. "mlp.gate_proj", config.inner_width, width, config.has_mlp_bias)
    linear(layer .. "mlp.up_proj", config.inner_width, width, config.has_mlp_bias)
    linear(layer .. "mlp.down_proj", width, config.inner_width, config.has_mlp_bias)
  end
  visit("model.norm.weight", { width })
  if not config.is_tied then linear("lm_head", config.vocabulary, width) end
end

-- A large model comes in several files, which an index names.
local function load_tensors(folder)
  local index = read_json(folder .. "/model.safetensors.index.json")
  if not index then return vg.load(folder .. "/model.safetensors") end
  if type(index.weight_map) ~= "table" then refuse("model.safetensors.index.json has no weight_map") end
  local names_in, tensors = {}, {}
  for name, file in pairs(index.weight_map) do
    if type(file) ~= "string" or file:find("/") then refuse("the index must name a file beside it for %s", name) end
    names_in[file] = names_in[file] or {}
    table.insert(names_in[file], name)
  end
  for file, names in pairs(names_in) do
    for name, tensor in pairs(vg.load(folder .. "/" .. file, { names = names })) do tensors[name] = tensor end
  end
  return tensors
end

local function checked_weights(config, tensors)
  local weights = {}
  each_tensor(config, function(name, shape)
    local x = tensors[name] or refuse("the checkpoint lacks %s", name)
    local has, needs = table.concat(x.shape, ", "), table.concat(shape, ", ")
    if has ~= needs then refuse("%s has the shape {%s}, but config.json calls for {%s}", name, has, needs) end
    if not STORED_DTYPES[x.dtype] then refuse("%s is %s, but must be bfloat16, float16 or float32", name, x.dtype) end
    weights[name] = x
  end)
  for name in pairs(tensors) do -- some files also hold a tied head, or the rotations' frequencies
    local is_known = weights[name] or name == "lm_head.weight" or name:find("rotary_emb%.inv_freq$")
    if not is_known then refuse("the checkpoint has %s, which is no part of a Llama model", name) end
  end
  return weights
end

--- Returns the model's sizes and settings, and its weights by name, in the dtype that they are stored in.
function checkpoint.load(folder)
  local given = read_json(folder .. "/config.json") or refuse("cannot read config.json in the folder %s", folder)
  local config = read_config(given)
  local endings = (read_json(folder .. "/generation_config.json") or {}).eos_token_id or given.eos_token_id
  config.is_ending = {}
  for _, id in ipairs(type(endings) == "table" and endings or { endings }) do config.is_ending[id] = true end
  return config, checked_weights(config, load_tensors(folder))
end

--- Writes a model with these contents of config.json, and random bfloat16 weights. Returns the files' paths.
function checkpoint.make_up(folder, given)
  local key, weights, made = vg.random.key(1), {}, 0
  each_tensor(read_config(given), function(name, shape)
    made = made + 1
    local reach = shape[2] and math.sqrt(3 / shape[2]) or 0.5
    local x = vg.random.uniform(shape, -reach, reach, { dtype = "float32", key = vg.random.fold_in(key, made) })
    weights[name] = vg.eval((name:find("norm") and 1 + x or x):astype "bfloat16")
  end)
  local paths = { folder .. "/config.json", folder .. "/model.safetensors" }
  local text, file = json.encode(given), assert(io.open(paths[1], "w"))
  assert(file:write(text) and file:close())
  vg.save(paths[2], weights, { metadata = { format = "pt" } })
  return paths
end

return checkpoint
