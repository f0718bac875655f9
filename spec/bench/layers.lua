-- Compares the layers and optimisers with PyTorch's, in values and gradients, over their options. Nothing is timed.
-- Run it with `make bench-layers`; VGPU_DEVICE=gl compares that device. layer_cases.py has the cases.

local python = require "spec.bench.python"
local support = require "spec.support"
local vg = require "vgpu"

local function agree(what, got, want)
  local ok, message = pcall(vg.testing.assert_allclose, got, want, { rtol = 1e-9, atol = 1e-11 })
  if not ok then error(what .. ": " .. message, 0) end
end

local OPERANDS = { conv_transpose2d = { "x", "weight" }, scaled_dot_product_attention = { "x", "key", "value" } }

local function compare_layer(name, keywords, case)
  local refs, free = {}, {}
  for key in pairs(case.refs or {}) do refs[key] = vg.ref(case.given[key]) end
  for key in pairs(case.gradients) do free[key] = case.given[key] end
  local y, pullback = vg.vjp(function(traced)
    local all = {}
    for _, source in ipairs { keywords, case.given, refs, traced } do
      for key, value in pairs(source) do all[key] = value end
    end
    local args = {}
    for _, key in ipairs(OPERANDS[name] or { "x", "target" }) do
      args[#args + 1], all[key] = all[key], nil
    end
    args[#args + 1] = all
    return vg[name](unpack(args))
  end, free)
  agree("the result", y, case.want.y)
  for key, gradient in pairs(pullback(case.want.cotangent)) do
    agree("the gradient by " .. key, gradient, case.gradients[key])
  end
  for key, ref in pairs(refs) do agree(key, ref:get(), case.refs[key]) end
end

local function compare_optimiser(name, keywords, case)
  local opt, params = vg.optim[name](keywords), case.given
  local state = opt.init(params)
  for _, gradients in ipairs(case.steps) do params, state = opt.step(params, gradients, state) end
  for key, parameter in pairs(params) do agree(key, parameter, case.want[key]) end
end

local folder = support.scratch()
support.succeeds(support.run({ python.interpreter, "spec/bench/layer_cases.py", folder }, { timeout = 600 }))
local cases, failures, number = vg.load(folder .. "/cases.npz", { nested = true }), 0, 0
for line in io.lines(folder .. "/calls.txt") do
  number = number + 1
  local case, name, keywords = cases[number], unpack(assert(loadstring("return " .. line))())
  local ok, message = pcall(case.steps and compare_optimiser or compare_layer, name, keywords, case)
  if not ok then
    failures = failures + 1
    print(("%s on {%s}: %s"):format(line, table.concat((case.given.x or case.given.a).shape, ", "), message))
  end
end
print(("%d of %d calls agree with PyTorch"):format(number - failures, #cases))
support.remove_scratch()
os.exit(number == #cases and failures == 0 and 0 or 1)
