-- Neural networks, written on the library's layers.

local decoding = require "spec.bench.decoding"
local vg = require "vgpu"

local works = {}

function works.decoding(...) return (decoding.start(...)) end

function works.causal_attention(q, k, v) return vg.scaled_dot_product_attention(q, k, v, { is_causal = true }) end

local HEADS = { 1, 8, 2048, 64 }

return {
  works = works,
  {
    title = "Neural networks under jit, against PyTorch and JAX",
    defaults = { mode = "jit", peers = { "torch", "jax" } },
    -- PyTorch rounds every step to bfloat16, where vgpu keeps float32.
    { name = "decoding, 124M parameters in bfloat16", work = "decoding", inputs = decoding.inputs, mode = "stateful",
      peers = { "torch" }, target = 1, streams = "read", share = 0.75, footprint = decoding.footprint,
      counts = { 1, "tokens" }, tolerance = 0.05 },
    { name = "causal attention, 8 heads, 2048x64", work = "causal_attention", inputs = { HEADS, HEADS, HEADS } },
  },
}
