-- The Llama example's decoder, on a random model of 124M parameters in bfloat16.

local checkpoint = require "examples.llama.checkpoint"
local model = require "examples.llama.model"
local support = require "spec.support"
local vg = require "vgpu"

local CONFIG = { model_type = "llama", vocab_size = 50257, hidden_size = 768, intermediate_size = 2048,
  num_hidden_layers = 12, num_attention_heads = 12, rms_norm_eps = 1e-5, tie_word_embeddings = true }
local PROMPT, LONGEST = 64, 128

local decoding = {}

--- The checkpoint's folder, as the bytes of its path, and the prompt. Each side loads the files for itself.
function decoding.inputs()
  local folder = support.scratch()
  checkpoint.make_up(folder, CONFIG)
  return vg.array({ folder:byte(1, -1) }, "uint8"), vg.random.randint({ PROMPT }, 0, CONFIG.vocab_size, "int32")
end

--- Returns a function that takes one step, from a token's id to the likeliest next, and gives its logits. The text
--- goes back to the end of the prompt whenever the cache is full.
function decoding.start(folder, prompt)
  local config, weights = checkpoint.load(folder:tobytes())
  local feed, id, taken = model.decoder(config, weights, LONGEST), 0, 0
  feed(prompt:tolist(), 1)
  return function()
    local logits = feed({ id }, PROMPT + 1 + taken % (LONGEST - PROMPT))
    id, taken = logits:argmax():item() - 1, taken + 1
    return logits
  end
end

local WHOLE_RUN = [[
  package.path = "./?.lua;" .. package.path
  local config, weights = require("examples.llama.checkpoint").load(%q)
  local bytes = 0
  for _, x in pairs(weights) do bytes = bytes + x.nbytes end
  for _ in require("examples.llama.model").generate(config, weights, { %s }, %d) do end
  print(bytes, 1024 * io.open("/proc/self/status"):read("*a"):match("VmHWM:%%s*(%%d+)"))
]]

--- The bytes of the weights, and the peak resident size of a new process that loads them and generates a whole text.
function decoding.footprint(folder, prompt)
  local source = WHOLE_RUN:format(folder:tobytes(), table.concat(prompt:tolist(), ", "), LONGEST - PROMPT)
  local weights, peak = support.succeeds(support.run_lua(source)):match("(%d+)%s+(%d+)")
  return { weights = tonumber(weights), peak = tonumber(peak) }
end

return decoding
