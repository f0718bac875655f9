-- How time and memory grow at ten times the size. Each row runs against itself at a tenth.

local vg = require "vgpu"

local works = {}
for _, topic in ipairs { "expressions", "grid", "library", "programs" } do
  for name, work in pairs(require("spec.bench.rows." .. topic).works) do works[name] = work end
end

function works.running_total(x) return x:cumsum() end
function works.unique(x) return vg.unique(x) end

return {
  works = works,
  {
    title = "Growth at ten times the size",
    -- A ratio of 0.05 is 20 times as long. That leaves room for a logarithm, and for outgrowing a cache.
    defaults = { mode = "jit", peers = {}, target = 0.05 },
    { name = "gelu formula, 4M to 40M", work = "gelu", inputs = { { 4e7 } }, tenth = { { 4e6 } } },
    { name = "row softmax, 4M to 40M", work = "softmax", inputs = { { 4e4, 1e3 } }, tenth = { { 4e3, 1e3 } } },
    { name = "cumsum, 2M to 20M", work = "running_total", inputs = { { 2e7 } }, tenth = { { 2e6 } } },
    { name = "sort, 1M to 10M", work = "sort", inputs = { { 1e7 } }, tenth = { { 1e6 } } },
    { name = "unique, 1M to 10M", work = "unique", inputs = { { 1e7 } }, tenth = { { 1e6 } }, mode = "plain" },
    { name = "real fft, 1M to 10M", work = "rfft", inputs = { { 1e7 } }, tenth = { { 1e6 } } },
    { name = "gradient of 30,000 to 300,000 updates", work = "loop_gradient", inputs = { { 3e5 } },
      tenth = { { 3e4 } } },
  },
}
