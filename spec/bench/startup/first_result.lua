-- Prints the seconds from before loading vgpu to the first result of a jitted function, and that result.
local clock = require "spec.bench.clock"

local started = clock.now()
local vg = require "vgpu"
local mean_gelu = vg.jit(function(x)
  return (0.5 * x * (1 + (0.7978845608 * (x + 0.044715 * x * x * x)):tanh())):mean()
end)
local result = mean_gelu(vg.linspace(-2, 2, 2 ^ 20, { dtype = "float32" })):item()
print(clock.now() - started, result)
