-- vg.linalg: here are its products and the Array API's names for functions of the main namespace.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local lapack = require "vgpu.ops.linalg.lapack"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local define = registry.definer("linalg")

local MOST_FACTORS = 512

define("linalg.matmul(a, b)", "The matrix product, with leading axes broadcast.", function(a, b)
  return library.matmul(a, b)
end)

define("linalg.matrix_transpose(x)", "x with its last two axes exchanged.", function(x)
  return library.matrix_transpose(x)
end)

define("linalg.tensordot(a, b, axes?)", "The sum of products over pairs of axes, as vg.tensordot.", function(a, b, axes)
  return library.tensordot(a, b, axes)
end)

define("linalg.vecdot(a, b, axis?)", "The sum of conj(a) * b along an axis (-1).", function(a, b, axis)
  return library.vecdot(a, b, axis)
end)

define("linalg.cross(a, b, axis?)", "The cross product of vectors of 3 along an axis (-1).", function(a, b, axis)
  return library.cross(a, b, nil, nil, nil, axis)
end)

define("linalg.outer(a, b)", "The matrix of every element of one vector times every element of another.", function(a, b)
  a, b = values.tensor(a), values.tensor(b)
  if a.ndim ~= 1 or b.ndim ~= 1 then
    errors.raise("needs two vectors, but the shapes are %s and %s", show_shape(a.shape), show_shape(b.shape))
  end
  return library.outer(a, b)
end)

define("linalg.diagonal(x, offset?)", "Diagonal offset (0) of the matrices on the last two axes.", function(x, offset)
  return library.diagonal(x, offset, -2, -1)
end)

define(
  "linalg.trace(x, offset?, dtype?)",
  "The sum along diagonal offset (0) of the matrices on the last two axes.",
  function(x, offset, dtype)
    return library.trace(x, offset, -2, -1, dtype)
  end
)

define(
  "linalg.matrix_power(a, n)",
  "a multiplied by itself n times; its inverse is, for a negative n.",
  operands.rounded_once(function(a, n)
    a, n = values.tensor(a), arguments.integer(n, "the power")
    lapack.side(a)
    if n == 0 then return lapack.identity_like(a) end
    local square, power, left = n < 0 and library["linalg.inv"](a) or library.reshape(a, a.shape), nil, math.abs(n)
    while true do
      if left % 2 == 1 then power = power and library.matmul(power, square) or square end
      left = math.floor(left / 2)
      if left == 0 then return power end
      square = library.matmul(square, square)
    end
  end, 1)
)

---The cheapest way to bracket a chain of matrices, in which matrix i is sizes[i] by sizes[i + 1].
---@param sizes integer[]
---@return integer[][] splits the product of matrices i to j is best split after splits[i][j]
local function best_splits(sizes)
  local costs, splits = {}, {}
  for first = #sizes - 1, 1, -1 do
    costs[first], splits[first] = { [first] = 0 }, {}
    for last = first + 1, #sizes - 1 do
      local best = math.huge
      for split = first, last - 1 do
        local cost = costs[first][split] + costs[split + 1][last] + sizes[first] * sizes[split + 1] * sizes[last + 1]
        if cost < best then
          best, splits[first][last] = cost, split
        end
      end
      costs[first][last] = best
    end
  end
  return splits
end

define(
  "linalg.multi_dot(matrices)",
  "The product of a list of matrices, in the cheapest order; the first and last may be vectors.",
  function(list)
    local factors = operands.list(list)
    local count, sizes = #factors, {}
    if count < 2 or count > MOST_FACTORS then errors.raise("needs 2 to %d matrices, not %d", MOST_FACTORS, count) end
    if count == 2 then return library.dot(factors[1], factors[2]) end
    for i, factor in ipairs(factors) do
      local shape = factor.shape
      if #shape == 1 and (i == 1 or i == count) then table.insert(shape, i == 1 and 1 or 2, 1) end
      if #shape ~= 2 then errors.raise("item %d must be a matrix, but its shape is %s", i, show_shape(shape)) end
      if i > 1 and shape[1] ~= sizes[i] then
        errors.raise("item %d has %d rows, but item %d has %d columns", i, shape[1], i - 1, sizes[i])
      end
      sizes[i], sizes[i + 1] = shape[1], shape[2]
    end
    local splits = best_splits(sizes)
    local function multiply(first, last)
      if first == last then return operands.widened(factors[first]) end
      return library.matmul(multiply(first, splits[first][last]), multiply(splits[first][last] + 1, last))
    end
    local product, dtype = multiply(1, count), dtypes.result("common", unpack(factors))
    return dtypes.get(dtype).is_half and library.astype(product, dtype) or product
  end
)
