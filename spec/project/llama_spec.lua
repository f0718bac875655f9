-- examples/llama.lua, with examples/llama/checkpoint.lua and examples/llama/model.lua, on checkpoints made here.

local checkpoint = require "examples.llama.checkpoint"
local json = require "dkjson"
local model = require "examples.llama.model"
local reference = require "spec.support.llama_reference"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local function settings(changes)
  local given = { model_type = "llama", vocab_size = 70, hidden_size = 64, intermediate_size = 80,
    num_hidden_layers = 2, num_attention_heads = 4 }
  for key, value in pairs(changes or {}) do given[key] = value end
  return given
end

local function write_json(folder, name, value) support.write_file(folder .. "/" .. name, json.encode(value)) end

-- Returns a new folder with such a model, and its tensors.
local function made_up(given)
  local folder = support.scratch()
  return folder, vg.load(checkpoint.make_up(folder, given)[2])
end

local function some_ids(count)
  local random = support.random(count)
  return random.list(count, function() return random.integer(0, 69) end)
end

-- The first `at_once` ids go in together, and the rest one by one.
local function check_logits(folder, given, weights, count, at_once)
  local ids = some_ids(count)
  local config, loaded = checkpoint.load(folder)
  local want, feed = reference(given, weights, ids), model.decoder(config, loaded, count + 2)
  for last = at_once, count do
    local first = last == at_once and 1 or last
    vg.testing.assert_allclose(feed({ unpack(ids, first, last) }, first), want[last], { rtol = 0, atol = 1e-4 })
  end
end

local function run(...) return support.run { "luajit", "examples/llama.lua", ... } end

local LLAMA3 = settings {
  num_key_value_heads = 2, head_dim = 24, tie_word_embeddings = true, rms_norm_eps = 0.01, rope_theta = 500,
  rope_scaling = { rope_type = "llama3", factor = 8, low_freq_factor = 1, high_freq_factor = 4,
    original_max_position_embeddings = 64 },
}

tensors.on_each_device("the Llama example", function()
  it("gives the logits of an uncached computation, with shared keys, scaled rotations and a tied head", function()
    local folder, weights = made_up(LLAMA3)
    check_logits(folder, LLAMA3, weights, 9, 5)
  end)
end)

describe("the Llama example", function()
  it("adds the biases that each family has", function()
    for biases, given in pairs {
      [14] = settings { attention_bias = true, mlp_bias = true, rope_scaling = { type = "linear", factor = 3 } },
      [6] = settings { model_type = "qwen2", rope_parameters = { rope_type = "default", rope_theta = 1e6 } },
    } do
      local folder, weights = made_up(given)
      assert.equal(21 + biases, #vg.tree_leaves(weights))
      check_logits(folder, given, weights, 4, 3)
    end
  end)

  it("takes a long prompt in parts, and float16 weights in several files", function()
    local given = settings { hidden_size = 16, intermediate_size = 8, num_key_value_heads = 1 }
    local folder, weights = made_up(given)
    local shards, index = { ["one.safetensors"] = {}, ["two.safetensors"] = {} }, {}
    for name, x in pairs(weights) do
      weights[name], index[name] = x:astype "float16", name:find("mlp") and "one.safetensors" or "two.safetensors"
      shards[index[name]][name] = weights[name]
    end
    os.remove(folder .. "/model.safetensors")
    for file, shard in pairs(shards) do vg.save(folder .. "/" .. file, shard) end
    write_json(folder, "model.safetensors.index.json", { weight_map = index })
    check_logits(folder, given, weights, 261, 260)
  end)

  it("prints the likeliest ids, up to one that ends the text", function()
    local given = settings()
    local folder, weights = made_up(given)
    local ids = { 0, 69 }
    for i = 3, 7 do ids[i] = vg.argmax(reference(given, weights, ids)[i - 1]):item() - 1 end
    assert.equal(table.concat(ids, " ", 3) .. " \n", support.succeeds(run(folder, "5", "0", "69")))
    write_json(folder, "config.json", settings { eos_token_id = ids[3] })
    assert.equal(ids[3] .. " \n", support.succeeds(run(folder, "5", "0", "69")))
    write_json(folder, "generation_config.json", { eos_token_id = { 1000, ids[4] } })
    assert.equal(table.concat(ids, " ", 3, 4) .. " \n", support.succeeds(run(folder, "5", "0", "69")))
  end)

  it("runs a model of its own by default", function() assert.matches("with: %d+ %d+", support.succeeds(run())) end)

  it("refuses a checkpoint that it would get wrong", function()
    local folder, weights = made_up(settings())
    local function load() return checkpoint.load(folder) end
    for words, changes in pairs {
      ['model_type "gemma" is not supported'] = { model_type = "gemma" },
      ['hidden_act "gelu"'] = { hidden_act = "gelu" },
      ['rope_type "yarn"'] = { rope_scaling = { rope_type = "yarn", factor = 4 } },
      ["partial_rotary_factor"] = { partial_rotary_factor = 0.5 },
      ["quantised"] = { quantization_config = { bits = 4 } },
      ['hidden_size as a number above 0, but gives "64"'] = { hidden_size = "64" },
      ["must divide"] = { num_key_value_heads = 3 },
      ["lacks model.layers.2."] = { num_hidden_layers = 3 },
      ["has model.layers.1."] = { num_hidden_layers = 1 },
      ["{70, 64}, but config.json calls for {71, 64}"] = { vocab_size = 71 },
    } do
      write_json(folder, "config.json", settings(changes))
      support.raises(load, words)
    end
    write_json(folder, "config.json", settings())
    weights["lm_head.weight"] = weights["lm_head.weight"]:astype "int8"
    vg.save(folder .. "/model.safetensors", weights)
    support.raises(load, "lm_head.weight", "int8")
    write_json(folder, "model.safetensors.index.json", { weight_map = { a = "../model.safetensors" } })
    support.raises(load, "a file beside it")
    support.write_file(folder .. "/config.json", '{"model_type": ')
    support.raises(load, "holds no JSON object")
  end)

  it("names the package that it lacks", function()
    local result = support.run { "luajit", "-e", "package.preload.dkjson = error", "examples/llama.lua" }
    assert.is_true(result.status > 0)
    assert.matches("lua-dkjson", result.stderr, 1, true)
  end)

  it("says what is wrong with its arguments", function()
    local folder = made_up(settings { model_type = "mistral", sliding_window = 8 })
    for words, arguments in pairs {
      ["usage"] = { folder, "3", "-1" },
      ["cannot read"] = { folder .. "/missing", "3", "1" },
      ["no id 70"] = { folder, "3", "70" },
      ["up to 8"] = { folder, "8", "1" },
    } do
      local result = run(unpack(arguments))
      assert.is_true(result.status > 0)
      assert.matches(words, result.stderr, 1, true)
    end
  end)
end)
