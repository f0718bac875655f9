-- Runs a published language model of the Llama family (Llama 2 and 3, SmolLM, TinyLlama, Mistral, Qwen2), from token
-- ids to token ids, always taking the likeliest next token.
-- usage: vgpu examples/llama.lua [FOLDER COUNT ID...]     prints up to COUNT ids that follow the given ones
--
-- FOLDER holds Hugging Face's config.json and .safetensors files, and the ids are its tokenizer's, which start at 0.
-- With no arguments this makes up a tiny model. It needs dkjson (Debian: lua-dkjson).

package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path

local function fail(status, message)
  io.stderr:write(message, "\n")
  os.exit(status)
end

if not pcall(require, "dkjson") then fail(1, "llama.lua: this needs dkjson (Debian: lua-dkjson)") end

local checkpoint = require "llama.checkpoint"
local model = require "llama.model"

local function run(folder, count, prompt)
  local config, weights = checkpoint.load(folder)
  for id in model.generate(config, weights, prompt, count) do
    io.write(id, " ")
    io.flush()
  end
  io.write("\n")
end

local function run_tiny_model()
  local folder = assert(io.popen("mktemp -d")):read("*l")
  local files = checkpoint.make_up(folder, {
    model_type = "llama",
    vocab_size = 256,
    hidden_size = 96,
    intermediate_size = 256,
    num_hidden_layers = 2,
    num_attention_heads = 6,
    num_key_value_heads = 2,
  })
  io.write("A random model continues 1 2 3 with: ")
  run(folder, 12, { 1, 2, 3 })
  for _, file in ipairs(files) do os.remove(file) end
  os.remove(folder)
end

local numbers = {}
for i = 2, #arg do numbers[#numbers + 1] = tonumber(arg[i]:match("^%d+$")) end
if #arg > 0 and (#arg < 3 or #numbers ~= #arg - 1) then
  fail(2, "usage: llama.lua [FOLDER COUNT ID...], with whole numbers from 0 and spaces between them")
end

local ok, problem = pcall(arg[1] and run or run_tiny_model, arg[1], table.remove(numbers, 1), numbers)
if not ok then fail(1, "llama.lua: " .. problem) end
