-- einsum: turns a plan, once, into a function of sums, broadcast products and batched matrix products.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local einsum_plan = require "vgpu.ops.linalg.einsum_plan"
local errors = require "vgpu.core.errors"
local lengths = require "vgpu.compose.lengths"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local values = require "vgpu.core.values"

local library = registry.library

local MOST_OPERANDS, LONGEST_SUBSCRIPTS = 128, 4096
local LONG_LINE = 16 -- contiguous elements, from which a small matrix product beats the alternatives
local KEYWORDS = signature.parse("(dtype?, optimize?)")

---@class vgpu.Term
---@field make fun(tensors: vgpu.Tensor[]): vgpu.Tensor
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

---@param make function
---@param op function
---@param ... any
---@return function make followed by the op
local function followed(make, op, ...)
  local first, second, third = ...
  return function(tensors)
    return op(make(tensors), first, second, third)
  end
end

---The size of each group of labels, counting only those that a term has.
---@param plan vgpu.EinsumPlan
---@param term {labels: vgpu.Label[]}
---@param singles vgpu.Label[] each a group of its own
---@param ... vgpu.Label[]
---@return integer[]
local function shape_of(plan, term, singles, ...)
  local has, shape = places(term.labels), {}
  for d, label in ipairs(singles) do
    shape[d] = has[label] and plan.sizes[label] or 1
  end
  for _, group in ipairs { ... } do
    shape[#shape + 1] = arguments.size(shape_of(plan, term, group))
  end
  return shape
end

---A term with an axis for each group of labels, given as to `shape_of`.
---@param plan vgpu.EinsumPlan
---@param term vgpu.Term
---@param ... vgpu.Label[]
---@return function make
local function arranged(plan, term, ...)
  local place, axes, make, is_in_order = places(term.labels), {}, term.make, true
  for _, label in ipairs(joined(...)) do
    axes[#axes + 1] = place[label]
    is_in_order = is_in_order and (place[label] or #axes) == #axes
  end
  if not is_in_order then make = followed(make, library.permute_dims, axes) end
  local shape = shape_of(plan, term, ...)
  local is_shaped = #shape == #axes and table.concat(shape, " ") == table.concat(shape_of(plan, term, joined(...)), " ")
  return is_shaped and make or followed(make, library.reshape, shape)
end

---@param x vgpu.Tensor
---@param axes integer[]
---@return vgpu.Tensor in x's own dtype
local function total(x, axes)
  return x.dtype == "bool" and library.any(x, axes) or library.sum(x, axes, x.dtype)
end

---@param term vgpu.Term
---@param kept vgpu.Label[]
---@return vgpu.Term summed over its other labels
local function summed(term, kept)
  local is_kept, axes, labels = places(kept), {}, {}
  for d, label in ipairs(term.labels) do
    table.insert(is_kept[label] and labels or axes, is_kept[label] and label or d)
  end
  return #axes == 0 and term or { make = followed(term.make, total, axes), labels = labels }
end

---An operand without its axes of size 1, and with a diagonal for each repeated label.
---@param plan vgpu.EinsumPlan
---@param position integer
---@return vgpu.Term
local function simplified(plan, position)
  local labels, single = {}, {}
  local function make(tensors)
    return tensors[position]
  end
  for d, label in ipairs(plan.inputs[position]) do
    if plan.shapes[position][d] == 1 then
      single[#single + 1] = d
    else
      labels[#labels + 1] = label
    end
  end
  local term, d = { make = make, labels = labels }, 1
  if #single > 0 then term.make = followed(make, library.squeeze, single) end
  while d < #labels do
    local last = places(labels)[labels[d]]
    if last > d then
      term.make = followed(term.make, library.diagonal, 0, d, last)
      table.remove(labels, last)
      table.insert(labels, (table.remove(labels, d)))
    else
      d = d + 1
    end
  end
  return term
end

---@param op function
---@param left function
---@param right function
---@return function make
local function combined(op, left, right)
  return function(tensors)
    return op(left(tensors), right(tensors))
  end
end

---The product of two terms. The larger one's order of axes is followed, so that it is the one spared a copy.
---@param plan vgpu.EinsumPlan
---@param large vgpu.Term
---@param small vgpu.Term
---@param kept vgpu.Label[]
---@return vgpu.Term
local function contracted(plan, large, small, kept)
  local function size(term, labels)
    return shape_of(plan, term, {}, labels or term.labels)[1]
  end
  if size(large) < size(small) then
    large, small = small, large
  end
  local in_large, in_small, is_kept = places(large.labels), places(small.labels), places(kept)
  local batch, inner, before, after = {}, {}, {}, {} -- the last two are the large one's own, either side of the inner
  for _, label in ipairs(large.labels) do
    local shared = is_kept[label] and batch or inner
    table.insert(in_small[label] and shared or #inner == 0 and before or after, label)
  end
  local own = those(small.labels, function(label)
    return not in_large[label]
  end)
  local last = inner[#inner]
  local are_long_lines = in_large[last] == #large.labels
    and in_small[last] == #small.labels
    and size(large, inner) >= LONG_LINE
  if #inner == 0 or (#before + #after + #own == 0 and not are_long_lines) then
    local labels = joined(large.labels, own)
    if kept == plan.steps[#plan.steps].labels and #inner == 0 then labels = plan.output end -- made in its final order
    local make = combined(library.multiply, arranged(plan, large, labels), arranged(plan, small, labels))
    return summed({ make = make, labels = labels }, kept)
  end
  local left, right, rows, columns = large, small, joined(before, after), own
  local final = places(plan.output)
  if #before > 0 and size(large, after) >= LONG_LINE and in_large[last] - in_large[inner[1]] < #inner then
    left, right, rows, columns = small, large, own, after -- it is a batch of matrices as it lies
    batch = those(large.labels, function(label)
      return places(joined(batch, before))[label]
    end)
  elseif (final[columns[1]] or math.huge) < (final[rows[1]] or 0) then
    left, right, rows, columns = small, large, columns, rows
  end
  local product = { labels = joined(batch, rows, columns) }
  product.make =
    combined(library.matmul, arranged(plan, left, batch, rows, inner), arranged(plan, right, batch, inner, columns))
  if #rows ~= 1 or #columns ~= 1 then
    product.make = followed(product.make, library.reshape, shape_of(plan, product, product.labels))
  end
  return product
end

---@param plan vgpu.EinsumPlan
---@return function
local function compiled(plan)
  local terms = {}
  for i, kept in ipairs(plan.kept) do
    terms[i] = summed(simplified(plan, i), kept)
  end
  for _, step in ipairs(plan.steps) do
    local b = table.remove(terms, step[2])
    local a = table.remove(terms, step[1])
    terms[#terms + 1] = contracted(plan, a, b, step.labels)
  end
  return arranged(plan, terms[1], plan.output)
end

---@param term {x: vgpu.Tensor, labels: vgpu.Label[]}
---@param labels vgpu.Label[] which include the term's
---@return vgpu.Tensor with an axis for each of them
local function aligned(term, labels)
  local place, axes, added = places(term.labels), {}, {}
  for d, label in ipairs(labels) do
    table.insert(place[label] and axes or added, place[label] or d)
  end
  return library.expand_dims(library.permute_dims(term.x, axes), added)
end

---A product for a plan that is followed as it is traced. Axes with run-time lengths cannot be merged, so a matrix
---product takes one label each for its rows, inner axis and columns, and all the others are its batch.
---@param a {x: vgpu.Tensor, labels: vgpu.Label[]}
---@param b {x: vgpu.Tensor, labels: vgpu.Label[]}
---@param kept vgpu.Label[]
---@return vgpu.Tensor
---@return vgpu.Label[]
local function product_unmerged(a, b, kept)
  local in_a, in_b, is_kept, row, inner, column = places(a.labels), places(b.labels), places(kept), nil, nil, nil
  local all = joined(a.labels, those(b.labels, function(label) return not in_a[label] end))
  for _, label in ipairs(all) do
    row, column = not in_b[label] and label or row, not in_a[label] and label or column
    inner = in_a[label] and in_b[label] and not is_kept[label] and label or inner
  end
  if not inner then return library.multiply(aligned(a, all), aligned(b, all)), all end
  local batch = those(all, function(label) return label ~= row and label ~= inner and label ~= column end)
  row, column = row or "no row", column or "no column"
  local left, right = aligned(a, joined(batch, { row, inner })), aligned(b, joined(batch, { inner, column }))
  return library.matmul(left, right), joined(batch, { row, column })
end

---einsum, where an operand has a run-time length.
---@param subscripts string
---@param tensors vgpu.Tensor[]
---@return vgpu.Tensor
local function with_lengths(subscripts, tensors)
  local shapes, varying, terms = {}, {}, {}
  for i, x in ipairs(tensors) do
    shapes[i], varying[i] = values.largest_shape(x), values.describe(x).limited
  end
  local plan = einsum_plan(subscripts, shapes, varying)
  local function term(x, labels, kept)
    local sum = summed({ make = function() return x end, labels = labels }, kept)
    return { x = sum.make({}), labels = sum.labels }
  end
  for i, kept in ipairs(plan.kept) do
    local simple = simplified(plan, i)
    terms[i] = term(simple.make(tensors), simple.labels, kept)
  end
  for _, step in ipairs(plan.steps) do
    local b = table.remove(terms, step[2])
    local x, labels = product_unmerged(table.remove(terms, step[1]), b, step.labels)
    terms[#terms + 1] = term(x, labels, step.labels)
  end
  return aligned(terms[1], plan.output)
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
    common = dtypes.result("common", common, x.dtype)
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
    local tensors, shapes = promoted(args, count, dtype), {}
    dtype = count > 0 and tensors[1].dtype
    local varies = false
    for i, x in ipairs(tensors) do
      tensors[i], shapes[i] = dtypes.get(dtype).is_half and library.astype(x, "float32") or x, values.largest_shape(x)
      varies = varies or lengths.vary(x)
    end
    if varies then return library.astype(with_lengths(subscripts, tensors), dtype) end
    local plan = einsum_plan(subscripts, shapes)
    plan.run = plan.run or compiled(plan)
    return library.astype(plan.run(tensors), dtype)
  end
)
