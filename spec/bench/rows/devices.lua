-- The GL back end, against unfused GL and against what a hardware GPU can do.

local LONG, HUGE, HUGE_SQUARE = { 2 ^ 20 }, { 2 ^ 26 }, { 4096, 4096 }

return {
  works = require("spec.bench.rows.expressions").works,
  {
    title = "Fused on GL, against the same ops with an upload, a dispatch and a download each",
    defaults = { mode = "gl", peers = { "per-op" }, target = false },
    { name = "gl gelu formula, 1M", work = "gelu", inputs = { LONG }, target = 5 },
    { name = "gl gelu, from and to the host, 1M", work = "gelu", inputs = { LONG }, mode = "round_trip" },
    { name = "gl a*b + c*d - e, 1M", work = "arithmetic", inputs = { LONG, LONG, LONG, LONG, LONG } },
    { name = "gl sum of squared differences, 1M", work = "squared_distance", inputs = { LONG, LONG } },
  },
  {
    title = "A hardware GPU, against a device copy that moves as many bytes, and against cuBLAS (both through PyTorch)",
    defaults = { mode = "gpu", peers = { "copy" } },
    { name = "gpu add, 64M", work = "add", inputs = { HUGE, HUGE }, target = 0.85 },
    { name = "gpu gelu formula, 64M", work = "gelu", inputs = { HUGE }, target = 0.85 },
    { name = "gpu sum, 64M", work = "sum", inputs = { HUGE }, low = 0, target = 0.85 },
    { name = "gpu matmul, 4096x4096", work = "matmul", inputs = { HUGE_SQUARE, HUGE_SQUARE }, peers = { "cuda" },
      target = 0.5 },
  },
}
