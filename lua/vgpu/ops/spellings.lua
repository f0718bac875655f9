-- What NumPy, PyTorch and Torch7 also call the same functions.

local pairs = require "vgpu.pairs"
local alias = require("vgpu.registry").alias

local OTHER_NAMES = {
  asin = "arcsin",
  acos = "arccos",
  atan = "arctan",
  atan2 = "arctan2",
  asinh = "arcsinh",
  acosh = "arccosh",
  atanh = "arctanh",
  max = "amax",
  min = "amin",
  round = "around",
  trunc = "fix",
  bitwise_invert = "invert bitwise_not",
  left_shift = "bitwise_left_shift",
  right_shift = "bitwise_right_shift",
  add = "cadd",
  subtract = "sub csub",
  multiply = "mul cmul",
  divide = "div cdiv",
  power = "cpow",
  maximum = "cmax",
  minimum = "cmin",
  negative = "neg",
  reciprocal = "cinv",
  sigmoid = "expit",
  clip = "clamp",
  concatenate = "cat",
  matmul = "mm bmm mv",
  outer = "ger",
  expand_dims = "unsqueeze",
  permute_dims = "permute",
  moveaxis = "movedim",
  swapaxes = "swapdims",
  unstack = "unbind",
  copy = "clone contiguous",
  array = "tensor as_tensor",
  ["repeat"] = "repeat_interleave",
}

for name, others in pairs(OTHER_NAMES) do
  alias(name, others)
end
