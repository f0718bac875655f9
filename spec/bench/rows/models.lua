-- Neural networks, written on the library's layers.

local vg = require "vgpu"

local works = {}

function works.causal_attention(q, k, v) return vg.scaled_dot_product_attention(q, k, v, { is_causal = true }) end

local HEADS = { 1, 8, 2048, 64 }

return {
  works = works,
  {
    title = "Neural networks under jit, against PyTorch and JAX",
    defaults = { mode = "jit", peers = { "torch", "jax" } },
    { name = "causal attention, 8 heads, 2048x64", work = "causal_attention", inputs = { HEADS, HEADS, HEADS } },
  },
}
