-- The C maths library's Bessel functions, mapped over tensors on the CPU by the routines of engine/routines/libm.c.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local routine = require "vgpu.compose.routine"
local values = require "vgpu.core.values"

local library = registry.library
local define = registry.definer("libm", "cpu")

---@param name string the routine's
---@param order integer
---@return function
local function mapping(name, order)
  return operands.elementwise(function(a)
    local x = values.tensor(library.divide(a, 1))
    if dtypes.is_complex(x.dtype) then errors.raise("the C maths library takes real numbers, not %s", x.dtype) end
    local function run(inputs)
      return routine(name, inputs, { order })
    end
    return library.astype(lengths.padded(run, { library.astype(x, dtypes.result("working", x)) }, x), x.dtype)
  end)
end

for letter, kind in pairs { j = "first", y = "second" } do
  local summary = "The Bessel function of the " .. kind .. " kind, of "
  define(letter .. "n(n, a)", summary .. "the whole order n.", function(n, a)
    return mapping(letter .. "n", arguments.integer(n, "the order"))(a)
  end)
  for order = 0, 1 do
    define(letter .. order .. "(a)", summary .. "order " .. order .. ".", mapping(letter .. "n", order))
  end
end
