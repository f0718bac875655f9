-- Products of vectors and matrices.

local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, tensor = registry.library, values.tensor
local define = registry.definer("products")

local matmul = define("matmul(a, b)", "The matrix product, with leading axes broadcast.", function(a, b)
  return engine.make(engine.C.vg_matmul, values.operand(a), values.operand(b))
end)

define("dot(a, b)", "The sum of products over the last axis of a and the last but one of b.", function(a, b)
  if type(a) == "number" or type(b) == "number" then return library.multiply(a, b) end
  a, b = tensor(a), tensor(b)
  if a.ndim == 0 or b.ndim == 0 then return library.multiply(a, b) end
  if b.ndim <= 2 then return matmul(a, b) end
  local shape, columns = a.shape, b.shape
  local inner = table.remove(columns, #columns - 1)
  if table.remove(shape) ~= inner then
    errors.raise(
      "cannot multiply the shapes %s and %s: their inner sizes differ",
      arguments.show_shape(a.shape),
      arguments.show_shape(b.shape)
    )
  end
  local product = matmul(a, library.reshape(library.moveaxis(b, -2, 1), { inner, arguments.size(columns) }))
  for _, size in ipairs(columns) do
    shape[#shape + 1] = size
  end
  return library.reshape(product, shape)
end)

define("outer(a, b)", "The matrix of every element of a times every element of b.", function(a, b)
  return library.multiply(library.expand_dims(library.ravel(a), 2), library.ravel(b))
end)
