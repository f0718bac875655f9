-- Worked examples: a function, its operands and its known results, checked eagerly, under jit, and on GL.

local busted = require "busted"
local vg = require "vgpu"

local worked = {}

local function operands_on(device, example)
  local operands = {}
  for i, given in ipairs(example.given or {}) do
    operands[i] = vg.array(given, example.dtype, device)
  end
  return unpack(operands)
end

local function compare(example, ...)
  assert(select("#", ...) == #example.want, ("got %d results, not %d"):format(select("#", ...), #example.want))
  local tolerance = example.tolerance or 1e-14
  for i, want in ipairs(example.want) do
    local got = select(i, ...)
    local ok, problem = pcall(vg.testing.assert_allclose, got, want, { rtol = tolerance, atol = tolerance })
    assert(ok, ("result %d: %s"):format(i, tostring(problem)))
    local dtype = example.gives and (example.gives[i] or example.gives[1])
    assert(not dtype or got.dtype == dtype, ("result %d is not %s"):format(i, tostring(dtype)))
  end
end

--- Defines a test. The example's fields:
---   [1]        the function
---   given      its operands as nested lists, which become tensors of `dtype`
---   want       its results, to within `tolerance` (1e-14), and `gives` their dtypes: one for all, or one each
---   eager      true if the shape of a result depends on the data
---   gl         true to run it on GL too, where nothing may fall back. Each new shader is slow to compile.
function worked.example(title, example)
  local f = example[1]
  busted.it(title, function()
    compare(example, f(operands_on("cpu", example)))
    if not example.eager then compare(example, vg.jit(f)(operands_on("cpu", example))) end
    if not example.gl then return end
    local before = vg.stats()
    compare(example, f(operands_on("gl", example)))
    local after = vg.stats()
    assert(after.gpu_calls > before.gpu_calls and after.fallbacks == before.fallbacks, "it did not run on GL")
  end)
end

--- Asserts that vmap of f over two different lanes gives what f gives for each.
function worked.check_lanes(f, x)
  local other = vg.flip(x) * 0.5
  vg.testing.assert_allclose(vg.vmap(f)(vg.stack { x, other }), vg.stack { f(x), (f(other)) }, { rtol = 1e-13 })
end

return worked
