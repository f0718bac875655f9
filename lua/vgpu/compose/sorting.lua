-- The sort routines for every dtype, along the last axis.

local index = require "vgpu.core.index"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local routine = require "vgpu.compose.routine"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local library = registry.library

local sorting = {}

---Which of a row's sorted elements are wanted. By default it is all of them, ascending, with NaN last.
---@class vgpu.SortRequest
---@field first? integer
---@field count? integer
---@field descending? boolean
---@field nan_first? boolean
---@field kth? integer for positions: they need only be partitioned about this one

---The routines take elements of 4 or 8 bytes.
---@param x vgpu.Tensor
---@return vgpu.Tensor
local function sortable(x)
  local dtype = values.dtype(x)
  return dtype.size >= 4 and x or library.astype(x, dtype.kind == "float" and "float32" or "int32")
end

---@param name string
---@param x vgpu.Tensor
---@param request vgpu.SortRequest
---@return vgpu.Tensor
local function run(name, x, request)
  local first, count = request.first or 1, request.count or x.shape[x.ndim]
  local descending, nan_first = request.descending and 1 or 0, request.nan_first and 1 or 0
  return routine(name, { sortable(x) }, { first - 1, count, descending, nan_first, request.kth or 0 })
end

---@param x vgpu.Tensor
---@param positions vgpu.Tensor
---@return vgpu.Tensor
local function take(x, positions)
  return library.take_along_axis(x, positions, -1)
end

---The order by several keys, of which the last counts most.
---@param keys vgpu.Tensor[]
---@param requests? vgpu.SortRequest[] one for each key
---@return vgpu.Tensor
function sorting.by_keys(keys, requests)
  local order
  for i, key in ipairs(keys) do
    local step = sorting.positions(order and take(key, order) or key, requests and requests[i])
    order = order and take(order, step) or step
  end
  return order
end

---NumPy's order: by real and then imaginary part, and after those the numbers with a NaN imaginary part, a NaN real
---part, and both.
---@param z vgpu.Tensor
---@param request vgpu.SortRequest
---@return vgpu.Tensor
local function complex_positions(z, request)
  local parts = library.view_as_real(z)
  local real, imaginary = index.read(parts, { "...", 1 }), index.read(parts, { "...", 2 })
  local nans = library.add(library.multiply(library.astype(library.isnan(real), "int32"), 2), library.isnan(imaginary))
  local by_part = { descending = request.descending }
  local by_nans = { descending = request.nan_first, first = request.first, count = request.count }
  return sorting.by_keys({ imaginary, real, nans }, { by_part, by_part, by_nans })
end

---@param x vgpu.Tensor
---@param request? vgpu.SortRequest
---@return vgpu.Tensor positions
function sorting.positions(x, request)
  if operands.is_complex(x) then return complex_positions(x, request or {}) end
  return run("argsort", x, request or {})
end

---@param x vgpu.Tensor
---@param request? vgpu.SortRequest
---@return vgpu.Tensor elements
function sorting.elements(x, request)
  if operands.is_complex(x) then return take(x, sorting.positions(x, request)) end
  return library.astype(run("sort", x, request or {}), x.dtype)
end

---Each element of x goes to its own position along the last axis: the reverse of taking.
---@param x vgpu.Tensor of one or two dimensions
---@param order vgpu.Tensor
---@return vgpu.Tensor
function sorting.unsorted(x, order)
  local key = { order }
  if x.ndim == 2 then key = { slices.counting(#x, 1, 2, x.device), order } end
  return operands.updated(library.zeros_like(x), key, x)
end

---Sorts the two together, and counts the sorted elements that come before each value.
---@param sorted vgpu.Tensor
---@param wanted vgpu.Tensor
---@param after_equals boolean
---@return vgpu.Tensor
local function search_by_merging(sorted, wanted, after_equals)
  local order = sorting.positions(library.concatenate(after_equals and { sorted, wanted } or { wanted, sorted }))
  local is_sorted = after_equals and library.less_equal(order, #sorted) or library.greater(order, #wanted)
  local before, start = sorting.unsorted(library.cumsum(is_sorted), order), after_equals and #sorted or 0
  return library.add(slices.range(before, 1, start + 1, start + #wanted), 1)
end

---@param sorted vgpu.Tensor a vector
---@param wanted vgpu.Operand
---@param after_equals boolean
---@return vgpu.Tensor positions where each value would go, with the values' shape
function sorting.search(sorted, wanted, after_equals)
  sorted, wanted = operands.promoted(sorted, wanted)
  local flat = library.ravel(wanted)
  if #sorted == 0 then return library.ones(wanted.shape, "int64", wanted.device) end
  local found = operands.is_complex(sorted) and search_by_merging(sorted, flat, after_equals)
    or routine("searchsorted", { sortable(sorted), sortable(flat) }, { after_equals and 1 or 0 })
  return library.reshape(found, wanted.shape)
end

return sorting
