-- What the functions of vg.linalg share: the dtype that they work in, and calls of the engine's LAPACK routines.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local routine = require "vgpu.compose.routine"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local library, is_complex = registry.library, operands.is_complex

local lapack = {}

---@param x vgpu.Tensor
---@return vgpu.Tensor transposed and conjugated
function lapack.adjoint(x)
  return library.conj(library.swapaxes(x, -2, -1))
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
function lapack.diagonal(x)
  return library.diagonal(x, 0, -2, -1)
end

---@param x vgpu.Tensor
---@return number
function lapack.epsilon(x)
  return 2 ^ (1 - dtypes.get(dtypes.real_of(x.dtype)).digits)
end

---@param a vgpu.Tensor
---@return integer rows
---@return integer columns
---@return integer[] batch the leading sizes
function lapack.sides(a)
  local shape = operands.with_axes(a, 2).shape
  local columns, rows = table.remove(shape), table.remove(shape)
  return rows, columns, shape
end

---@param a vgpu.Tensor
---@return integer
function lapack.side(a)
  local rows, columns = lapack.sides(a)
  if rows ~= columns then errors.raise("needs square matrices, but the shape is %s", arguments.show_shape(a.shape)) end
  return rows
end

---@param shape integer[]
---@param ... integer
---@return integer[] a longer copy
local function extended(shape, ...)
  local longer = { unpack(shape) }
  for _, size in ipairs { ... } do
    longer[#longer + 1] = size
  end
  return longer
end
lapack.extended = extended

---Gives a body its first `count` arguments in one dtype that LAPACK has. Results for half types are rounded to them.
---@param count integer
---@param body function
---@return function
function lapack.in_floats(count, body)
  return function(...)
    local args = { ... }
    for i = 1, count do
      args[i] = values.tensor(args[i])
    end
    local given = dtypes.result("float", args[1], args[count])
    local working = dtypes.result("working", given)
    for i = 1, count do
      if args[i].dtype ~= working then args[i] = library.astype(args[i], working) end
    end
    if given == working then return body(unpack(args, 1, select("#", ...))) end
    local results = { body(unpack(args, 1, select("#", ...))) }
    for i, result in ipairs(results) do
      results[i] = values.is_tensor(result) and result.dtype == working and library.astype(result, given) or result
    end
    return unpack(results)
  end
end

---@param name string
---@param option integer
---@param a vgpu.Tensor
---@param b? vgpu.Tensor of a's dtype
---@param extra? vgpu.Tensor real
---@return vgpu.Tensor # real, as the routine lays it out
function lapack.call(name, option, a, b, extra)
  if not is_complex(a) then return routine("linalg." .. name, { a, b, extra }, { 0, option }) end
  return routine("linalg." .. name, { library.view_as_real(a), b and library.view_as_real(b), extra }, { 1, option })
end

---Runs a routine whose result is several parts, end to end.
---@param name string
---@param option integer
---@param a vgpu.Tensor
---@param ... vgpu.Tensor
---@return fun(shape: integer[], as_complex?: boolean): vgpu.Tensor next_part which is complex if a is, by default
function lapack.parts(name, option, a, ...)
  local packed, taken = lapack.call(name, option, a, ...), 0
  local _, _, batch = lapack.sides(a)
  return function(shape, as_complex)
    if as_complex == nil then as_complex = is_complex(a) end
    if as_complex then shape = extended(shape, 2) end
    local first = taken + 1
    taken = taken + arguments.size(shape)
    local part = library.reshape(index.read(packed, { "...", { first, taken } }), extended(batch, unpack(shape)))
    return as_complex and library.view_as_complex(part) or part
  end
end

---Multiplies matrices from left to right.
---@param first vgpu.Tensor
---@param ... vgpu.Tensor
---@return vgpu.Tensor
function lapack.product(first, ...)
  for _, factor in ipairs { ... } do
    first = library.matmul(first, factor)
  end
  return first
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
function lapack.hermitian_part(x)
  return library.multiply(library.add(x, lapack.adjoint(x)), 0.5)
end

-- The options of the solve routine.
lapack.ADJOINT, lapack.TRIANGULAR, lapack.LOWER, lapack.UNIT_DIAGONAL = 1, 2, 4, 8
lapack.ALLOW_NON_FINITE, lapack.ALLOW_SINGULAR = 16, 32

---Solves a x = b for matrices b. A triangular a must be zero, or at least constant, where it is not read.
---@param a vgpu.Tensor square
---@param b vgpu.Tensor of its dtype and side; their leading axes broadcast
---@param option integer
---@return vgpu.Tensor
function lapack.solve(a, b, option)
  local n, _, own = lapack.sides(a)
  local _, columns, batch = lapack.sides(b)
  if #own == 0 and #batch > 0 then -- the batch is just more columns
    local x = library.reshape(library.moveaxis(b, -2, 1), { n, arguments.size(batch) * columns })
    x = library.reshape(lapack.solve(a, x, option), extended({ n }, unpack(extended(batch, columns))))
    return library.moveaxis(x, 1, -2)
  end
  local is_triangular = bit.band(option, lapack.TRIANGULAR) ~= 0
  local factors = is_triangular and library.zeros(extended(own, 0), dtypes.real_of(a.dtype), a.device)
    or lapack.call("lu", 0, tracing.depth > 0 and library.stop_gradient(a) or a)
  if table.concat(own, " ") ~= table.concat(batch, " ") then
    batch = library.broadcast_shapes(own, batch)
    a, b = library.broadcast_to(a, extended(batch, n, n)), library.broadcast_to(b, extended(batch, n, columns))
    factors = library.broadcast_to(factors, extended(batch, factors.shape[factors.ndim]))
  end
  local x = lapack.call("solve", option, a, b, factors)
  return is_complex(a) and library.view_as_complex(x) or x
end

---@param a vgpu.Tensor
---@return vgpu.Tensor identities of the same type
function lapack.identity_like(a)
  local n = lapack.side(a)
  return library.broadcast_to(library.eye(n, n, 0, a.dtype, a.device), a.shape)
end

---@param a vgpu.Tensor
---@param option? integer
---@return vgpu.Tensor
function lapack.inverse(a, option)
  return lapack.solve(a, lapack.identity_like(a), option or 0)
end

return lapack
