-- Scaled dot-product attention. A large table of scores is never stored: the queries go a block at a time, and reverse
-- mode computes each block's scores again. The commonest case goes to the CPU's routines (engine/routines/attention.c).

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local layer = require "vgpu.ops.neural.layer"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local routine = require "vgpu.compose.routine"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local define = registry.definer("neural")

-- Up to this many scores are kept for the gradient. More are cut into blocks: a cache's worth, or enough to fill a GPU.
local MOST_SCORES, CPU_BLOCK = 2 ^ 22, 2 ^ 18
-- The routines take queries as the lanes of vectors, and hold the scores of a few dozen of them at once.
local FEWEST_FUSED_QUERIES, MOST_FUSED_KEYS = 8, 2 ^ 16

---The operands, which all have the same number of axes. An axis of size 1 is shared.
---@class vgpu.Attention
---@field q vgpu.Tensor
---@field k vgpu.Tensor
---@field v vgpu.Tensor
---@field mask? vgpu.Tensor
---@field last_seen? vgpu.Tensor the last key that each query may see
---@field dropout_p vgpu.Operand

---@param a vgpu.Attention whose queries are scaled already
---@return vgpu.Tensor
local function attend(a)
  local scores = library.matmul(a.q, library.matrix_transpose(a.k))
  if a.mask and a.mask.dtype == "bool" then
    scores = library.where(a.mask, scores, -math.huge)
  elseif a.mask then
    scores = library.add(scores, library.astype(a.mask, scores.dtype))
  end
  if a.last_seen then
    local keys = library.arange(1, a.k.shape[a.k.ndim - 1] + 1, 1, "int32", scores.device)
    scores = library.where(library.less_equal(keys, a.last_seen), scores, -math.huge)
  end
  local top = library.stop_gradient(library.max(scores, -1, true))
  local weights = library.exp(library.subtract(scores, library.where(library.equal(top, -math.huge), 0, top)))
  local total = library.sum(weights, -1, nil, true)
  if not rawequal(a.dropout_p, 0) then weights = library.dropout(weights, a.dropout_p) end
  -- Dividing last touches fewer elements. A query that sees no key has a total of 0, and gives zeros.
  return library.divide(library.matmul(weights, a.v), library.where(library.equal(total, 0), 1, total))
end

---@param x? vgpu.Tensor
---@param ranges any[] for the leading axes
---@param count integer how many of them apply
---@return any part a tensor, unless x is nil
local function part_of(x, ranges, count)
  local key = {}
  for axis = 1, x and math.min(count, #ranges) or 0 do
    key[axis] = assert(x).shape[axis] > 1 and ranges[axis] or {}
  end
  return x and index.read(x, key)
end

---Fills the part of `result` at `ranges`, and cuts that along the next axis while it has more than `most` scores.
---@param a vgpu.Attention
---@param result vgpu.Tensor a Ref
---@param ranges any[]
---@param scores integer how many there are in that part
---@param most integer
local function attend_in_blocks(a, result, ranges, scores, most)
  local axis, queries = #ranges + 1, result.ndim - 1
  if scores <= most or axis > queries then
    local block = library.checkpoint(function()
      return attend {
        q = part_of(a.q, ranges, queries),
        k = part_of(a.k, ranges, queries - 1),
        v = part_of(a.v, ranges, queries - 1),
        mask = part_of(a.mask, ranges, queries),
        last_seen = part_of(a.last_seen, ranges, queries),
        dropout_p = a.dropout_p,
      }
    end)
    operands.written(result, ranges, block())
    return
  end
  local length = result.shape[axis]
  local turns = math.ceil(length / math.max(math.floor(most / (scores / length)), 1))
  local size = math.ceil(length / turns)
  local function fill(start, count)
    local deeper = { unpack(ranges) }
    deeper[axis] = library.ds(start, count)
    attend_in_blocks(a, result, deeper, scores / length * count, most)
  end
  library.fori_loop(1, length - size + 1, function(start) fill(start, size) end, nil, size)
  if length % size > 0 then fill(length - length % size + 1, length % size) end
end

---@param x vgpu.Tensor
---@param ndim integer
---@return vgpu.Tensor
local function with_ndim(x, ndim)
  local shape = { unpack(x.shape) }
  while #shape < ndim do
    table.insert(shape, 1, 1)
  end
  return library.reshape(x, shape)
end

---Splits the axis of heads into one of groups, and one of the heads in a group.
---@param x vgpu.Tensor
---@param groups integer
---@return vgpu.Tensor
local function grouped(x, groups)
  local shape, axis = { unpack(x.shape) }, x.ndim - 2
  table.insert(shape, axis, shape[axis] == 1 and 1 or groups)
  shape[axis + 1] = shape[axis + 1] / shape[axis]
  return library.reshape(x, shape)
end

---@param q vgpu.Tensor
---@param k vgpu.Tensor
---@param v vgpu.Tensor all with the same number of axes
---@return integer
local function count_groups(q, k, v)
  local axis = q.ndim - 2
  if axis < 1 then errors.raise("enable_gqa needs an axis of heads, before the last two") end
  local heads, groups = q.shape[axis], k.shape[axis]
  if v.shape[axis] == groups and (heads == groups or heads % groups == 0) then return groups end
  local rule = "k and v must have the same number of heads, which divides q's, but q has %d, k %d and v %d"
  return errors.raise(rule, heads, groups, v.shape[axis])
end

---@param q vgpu.Tensor
---@param k vgpu.Tensor
---@param v vgpu.Tensor all with the same number of axes
---@param groups? integer
---@return integer[]? shape that of the scores, if the operands go together
local function shape_of_scores(q, k, v, groups)
  local shape, last = { unpack(q.shape) }, q.ndim
  if q.shape[last] ~= k.shape[last] or k.shape[last - 1] ~= v.shape[last - 1] then return nil end
  for axis = 1, last - (groups and 3 or 2) do
    for _, x in ipairs { k, v } do
      if shape[axis] == 1 then shape[axis] = x.shape[axis] end
      if x.shape[axis] ~= 1 and x.shape[axis] ~= shape[axis] then return nil end
    end
  end
  shape[last] = k.shape[last - 1]
  return shape
end

---@param mask any
---@param shape integer[] of the scores
---@return vgpu.Tensor
local function read_mask(mask, shape)
  mask = values.tensor(mask)
  if mask.dtype ~= "bool" and not dtypes.is_float(mask.dtype) then
    errors.raise("attn_mask must be of bools, or of floats to add to the scores, not %s", mask.dtype)
  end
  for axis, length in ipairs(mask.shape) do
    if mask.ndim > #shape or (length ~= 1 and length ~= shape[#shape - mask.ndim + axis]) then
      errors.raise("attn_mask has the shape %s, but the scores have %s", show_shape(mask.shape), show_shape(shape))
    end
  end
  return with_ndim(mask, #shape)
end

---@param x vgpu.Tensor
---@param shape integer[]
---@param rows integer
---@param columns integer
---@return vgpu.Tensor # x, with that shape's leading axes
local function spread(x, shape, rows, columns)
  return library.broadcast_to(x, tracing.join({ unpack(shape, 1, #shape - 2) }, { rows, columns }))
end

---@param a vgpu.Attention
---@param shape integer[] of the result
---@param scale number
---@return vgpu.Tensor
local function attend_fused(a, shape, scale)
  local last = #shape
  local queries, keys, width = shape[last - 1], a.k.shape[last - 1], a.k.shape[last]
  local bits = ffi.new("union { float real; uint32_t bits; }", { scale }) --[[@as any]].bits
  local settings = { bits, a.last_seen and 1 or 0 }
  local function forward(...) return routine("attention", { ... }, settings) end
  local function backward(given, dy)
    local packed, gradients, used = routine("attention_gradient", tracing.join(given, { dy }), settings), {}, 0
    for i = 1, 3 do
      local size = given[i].shape[last - 1] * given[i].shape[last]
      gradients[i] = library.reshape(index.read(packed, { "...", { used + 1, used + size } }), given[i].shape)
      used = used + size
    end
    return gradients[1], gradients[2], gradients[3], nil
  end
  return library.custom_vjp(forward, function(...) return forward(...), { ... } end, backward)(
    spread(a.q, shape, queries, width),
    spread(a.k, shape, keys, width),
    spread(a.v, shape, keys, shape[last]),
    spread(a.mask or library.array(true, "bool", "cpu"), shape, queries, keys)
  )
end

---@param a vgpu.Attention
---@param shape integer[] of the result
---@param device string
---@return boolean
local function can_fuse(a, shape, device)
  if device ~= "cpu" or a.q.dtype ~= "float32" or (a.mask and a.mask.dtype ~= "bool") then return false end
  if not rawequal(a.dropout_p, 0) then return false end
  if shape[#shape - 1] < FEWEST_FUSED_QUERIES or a.k.shape[#shape - 1] > MOST_FUSED_KEYS then return false end
  -- The routines have just one derivative, in reverse mode.
  return a.q.size > 0 and a.v.size > 0 and tracing.order <= 1 and not tracing.forward
end

---@param a vgpu.Attention
---@param shape integer[] of the result
---@param scale vgpu.Operand
---@param device string
---@return vgpu.Tensor
local function compute(a, shape, scale, device)
  local scores = arguments.size { unpack(shape, 1, #shape - 1) } * a.k.shape[#shape - 1]
  if scores == 0 then return library.zeros(shape, a.q.dtype, device) end
  local is_fused = can_fuse(a, shape, device)
  if is_fused and type(scale) == "number" then return attend_fused(a, shape, scale) end
  a.q = library.multiply(a.q, scale)
  if is_fused then return attend_fused(a, shape, 1) end
  if not rawequal(a.dropout_p, 0) then a.q = spread(a.q, shape, shape[#shape - 1], a.q.shape[#shape]) end -- each draws
  if scores <= MOST_SCORES then return attend(a) end
  local result = library.ref(library.zeros(shape, a.q.dtype, device))
  attend_in_blocks(a, result, {}, scores, device == "cpu" and CPU_BLOCK or MOST_SCORES)
  return library.freeze(result)
end

local SHAPES = "q, k and v must have the shapes {..., L, E}, {..., S, E} and {..., S, V}, whose leading axes broadcast "
  .. "(or give enable_gqa, for fewer heads of keys), but have %s, %s and %s"

define(
  "scaled_dot_product_attention(q, k, v, attn_mask?, dropout_p?, is_causal?, scale?, enable_gqa?)",
  "softmax(q k^T * scale) v over the last two axes, where each query sees the keys that the masks allow.",
  function(queries, keys, items, mask, dropout_p, is_causal, scale, enable_gqa)
    local given, ndim, device = { queries, keys, items }, 0, "cpu"
    for i = 1, 3 do
      given[i] = operands.real(operands.with_axes(given[i], 2))
      ndim, device = math.max(ndim, given[i].ndim), device == "cpu" and given[i].device or device
    end
    local dtype = dtypes.result("common", unpack(given))
    local function widened(x) return with_ndim(operands.widened(library.astype(x, dtype)), ndim) end
    local q, k, v = widened(given[1]), widened(given[2]), widened(given[3])
    local groups = arguments.flag(enable_gqa, "enable_gqa") and count_groups(q, k, v) or nil
    local shape = shape_of_scores(q, k, v, groups)
      or errors.raise(SHAPES, show_shape(given[1].shape), show_shape(given[2].shape), show_shape(given[3].shape))
    if rawequal(scale, nil) then scale = 1 / math.sqrt(math.max(q.shape[ndim], 1)) end
    if values.is_tensor(scale) and scale.size == 1 then
      scale = library.reshape(library.astype(operands.not_complex(scale, "scale"), q.dtype), {})
    else
      scale = arguments.number(scale, "scale")
    end
    local a = { q = q, k = k, v = v, dropout_p = layer.setting(q.dtype, dropout_p, "dropout_p", 0, 1) }
    if not rawequal(mask, nil) then a.mask = read_mask(mask, shape) end
    if device == "cpu" and a.mask then device = a.mask.device end
    if arguments.flag(is_causal, "is_causal") then
      a.last_seen = with_ndim(library.expand_dims(library.arange(1, shape[ndim - 1] + 1, 1, "int32", device), 2), ndim)
    end
    shape[ndim] = v.shape[ndim]
    local split = { unpack(shape) }
    if groups and groups > 1 then
      for _, name in ipairs { "q", "k", "v", "mask", "last_seen" } do
        a[name] = a[name] and grouped(a[name] --[[@as vgpu.Tensor]], groups)
      end
      split[ndim - 2] = groups
      table.insert(split, ndim - 1, shape[ndim - 2] / groups)
    end
    return library.astype(library.reshape(compute(a, split, scale, device), shape), dtype)
  end
)
