-- Returns the check of one input: subscripts, and a last byte that varies the operands.
-- einsum must raise an error of its own or, on operands full of ones, count the terms of the sum.

local vg = require "vgpu"

jit.off() -- compiled code calls no hook

local MOST_TERMS = 1e5

local function shape_of(term, options, sizes)
  local shape = {}
  for label in term:gsub("%.%.%.", ("12"):sub(options % 3 + 1)):gmatch("%w") do
    shape[#shape + 1] = (label:byte() + math.floor(options / 4)) % 3 + 1
    sizes[label] = shape[#shape]
  end
  return shape
end

return function(input)
  local subscripts, options = input:sub(1, -2), input:byte(-1) or 0
  local shapes, sizes, terms = {}, {}, 1
  for term in (subscripts:gsub(" ", ""):gsub("%->.*", "") .. ","):gmatch("(.-),") do
    shapes[#shapes + 1] = shape_of(term, options, sizes)
  end
  for _, size in pairs(sizes) do terms = terms * size end
  if terms > MOST_TERMS then return end
  local operands = {}
  for i, shape in ipairs(shapes) do
    operands[i] = vg.ones { unpack(shape, options >= 240 and i or 1, math.min(#shape, 8)) }
    if operands[i].ndim < #shape then terms = nil end
  end
  local ok, result = pcall(vg.einsum, subscripts, unpack(operands))
  if not ok then return assert(result:find("einsum: ", 1, true) and not result:find("vgpu/"), result) end
  assert(not terms or result:sum():item() == terms, "the sum is wrong")
end
