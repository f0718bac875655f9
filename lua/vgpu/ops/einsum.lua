-- einsum: carries out a plan as sums, broadcast products and batched matrix products.

local arguments = require "vgpu.arguments"
local dtypes = require "vgpu.dtypes"
local einsum_plan = require "vgpu.einsum_plan"
local errors = require "vgpu.errors"
local operands = require "vgpu.operands"
local registry = require "vgpu.registry"
local signature = require "vgpu.signature"
local values = require "vgpu.values"

local library = registry.library

local MOST_OPERANDS, LONGEST_SUBSCRIPTS = 128, 4096
local KEYWORDS = signature.parse("(dtype?, optimize?)")

---@class vgpu.Term
---@field x vgpu.Tensor
---@field labels vgpu.Label[] one for each axis

---@param labels vgpu.Label[]
---@return table<vgpu.Label, integer>
local function places(labels)
  local place = {}
  for d, label in ipairs(labels) do
    place[label] = d
  end
  return place
end

---@param labels vgpu.Label[]
---@param test fun(label: vgpu.Label): any
---@return vgpu.Label[]
local function those(labels, test)
  local chosen = {}
  for _, label in ipairs(labels) do
    chosen[#chosen + 1] = test(label) and label or nil
  end
  return chosen
end

---@param ... vgpu.Label[]
---@return vgpu.Label[]
local function joined(...)
  local all = {}
  for _, labels in ipairs { ... } do
    for _, label in ipairs(labels) do
      all[#all + 1] = label
    end
  end
  return all
end

---A term with its axes in the order of some labels, and of size 1 for those that it lacks.
---@param term vgpu.Term
---@param labels vgpu.Label[]
---@param shape? integer[] to take instead
---@return vgpu.Tensor
local function arranged(term, labels, shape)
  local place, own, axes, padded, is_in_order = places(term.labels), term.x.shape, {}, {}, true
  for d, label in ipairs(labels) do
    axes[#axes + 1], padded[d] = place[label], own[place[label]] or 1
    is_in_order = is_in_order and (not place[label] or place[label] == #axes)
  end
  return library.reshape(is_in_order and term.x or library.permute_dims(term.x, axes), shape or padded)
end

---@param term vgpu.Term
---@param kept vgpu.Label[]
---@return vgpu.Term summed over its other labels, in its own dtype
local function summed(term, kept)
  local is_kept, axes, labels = places(kept), {}, {}
  for d, label in ipairs(term.labels) do
    table.insert(is_kept[label] and labels or axes, is_kept[label] and label or d)
  end
  if #axes == 0 then return term end
  local dtype = term.x.dtype
  return { x = dtype == "bool" and library.any(term.x, axes) or library.sum(term.x, axes, dtype), labels = labels }
end

---An operand without its axes of size 1, and with a diagonal for each repeated label.
---@param x vgpu.Tensor
---@param all vgpu.Label[]
---@return vgpu.Term
local function simplified(x, all)
  local shape, labels = x.shape, {}
  for d, label in ipairs(all) do
    labels[#labels + 1] = shape[d] ~= 1 and label or nil
  end
  if #labels < #all then x = library.squeeze(x) end
  local d = 1
  while d < #labels do
    local label = labels[d]
    local last = places(labels)[label]
    if last > d then
      x = library.diagonal(x, 0, d, last)
      table.remove(labels, last)
      table.insert(labels, (table.remove(labels, d)))
    else
      d = d + 1
    end
  end
  return { x = x, labels = labels }
end

---@param plan vgpu.EinsumPlan
---@param a vgpu.Term
---@param b vgpu.Term
---@param kept vgpu.Label[]
---@return vgpu.Term
local function contracted(plan, a, b, kept)
  local in_a, in_b, is_kept = places(a.labels), places(b.labels), places(kept)
  local larger = a.x.size >= b.x.size and a or b -- whose order is followed, so that it is the one spared a copy
  local function shared(keeps)
    return those(larger.labels, function(label)
      return in_a[label] and in_b[label] and keeps == (is_kept[label] ~= nil)
    end)
  end
  local function own(term, other)
    return those(term.labels, function(label)
      return not other[label]
    end)
  end
  local batch, inner, rows, columns = shared(true), shared(false), own(a, in_b), own(b, in_a)
  if #inner == 0 or (#batch > 0 and #rows + #columns == 0) then
    local labels = larger == a and joined(a.labels, columns) or joined(rows, b.labels)
    return summed({ x = library.multiply(arranged(a, labels), arranged(b, labels)), labels = labels }, kept)
  end
  local final = places(plan.output)
  if (final[columns[1]] or math.huge) < (final[rows[1]] or 0) then
    a, b, rows, columns = b, a, columns, rows
  end
  local function sizes(labels, ...)
    local shape = {}
    for d, label in ipairs(labels) do
      shape[d] = plan.sizes[label]
    end
    for _, group in ipairs { ... } do
      shape[#shape + 1] = arguments.size(sizes(group))
    end
    return shape
  end
  local left = arranged(a, joined(batch, rows, inner), sizes(batch, rows, inner))
  local right = arranged(b, joined(batch, inner, columns), sizes(batch, inner, columns))
  local labels = joined(batch, rows, columns)
  return { x = library.reshape(library.matmul(left, right), sizes(labels)), labels = labels }
end

---@param args any[]
---@param count integer
---@param dtype? string
---@return vgpu.Tensor[] in that dtype, or in their common one; bare numbers are weak
local function promoted(args, count, dtype)
  for i = 1, count do
    if type(args[i]) ~= "number" then args[i] = values.tensor(args[i]) end
  end
  local tensors = operands.joinable(args)
  local common = tensors[1] and tensors[1].dtype
  for _, x in ipairs(tensors) do
    common = dtypes.promote(common, x.dtype)
  end
  for i, x in ipairs(tensors) do
    if x.dtype ~= (dtype or common) then tensors[i] = library.astype(x, dtype or common) end
  end
  return tensors
end

registry.definer("contractions")(
  "einsum(subscripts, ...)",
  "Sums of products, written as 'ij,jk->ik', in a cheap order; its keywords are dtype and optimize.",
  function(subscripts, ...)
    if #arguments.text(subscripts, "the subscripts") > LONGEST_SUBSCRIPTS then
      errors.raise("the subscripts are longer than the limit of %d characters", LONGEST_SUBSCRIPTS)
    end
    local args, count, dtype, optimize = signature.split(KEYWORDS, ...)
    if type(optimize) ~= "boolean" then arguments.choice(optimize, "optimize", { "greedy", "optimal" }) end
    if count > MOST_OPERANDS then errors.raise("got %d operands, but the limit is %d", count, MOST_OPERANDS) end
    local tensors, shapes, terms = promoted(args, count, dtype), {}, {}
    for i, x in ipairs(tensors) do
      shapes[i] = x.shape
    end
    local plan = einsum_plan(subscripts, shapes)
    for i, x in ipairs(tensors) do
      terms[i] =
        summed(simplified(values.dtype(x).is_half and library.astype(x, "float32") or x, plan.inputs[i]), plan.kept[i])
    end
    for _, step in ipairs(plan.steps) do
      local b = table.remove(terms, step[2])
      local a = table.remove(terms, step[1])
      terms[#terms + 1] = contracted(plan, a, b, step.labels)
    end
    return library.astype(arranged(terms[1], plan.output), tensors[1].dtype)
  end
)
