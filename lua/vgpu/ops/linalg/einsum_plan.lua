-- Reads einsum's subscripts, and chooses the order in which to multiply its operands. It deals only in shapes.
--
-- Each axis has a label: its letter or, under an ellipsis, its place from the right, as a negative number.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"

local MOST_SEARCHED, MOST_PLANS = 6, 512

---@alias vgpu.Label string|integer

---@class vgpu.EinsumPlan
---@field inputs vgpu.Label[][] a label for each axis of each operand
---@field shapes integer[][]
---@field output vgpu.Label[]
---@field sizes table<vgpu.Label, integer>
---@field varies table<vgpu.Label, boolean> whether it has a run-time length
---@field run? function for its user to keep here
---@field kept vgpu.Label[][] what is left of each operand, once what concerns it alone is done
---@field steps {[1]: integer, [2]: integer, labels: vgpu.Label[]}[] two terms leave the list, and their product ends it

---@param text string
---@param what string
---@return string before the letters before the ellipsis, or all of them
---@return string? after
local function split_term(text, what)
  local before, after = text:match("^([^.]*)%.%.%.([^.]*)$")
  if not before and text:find(".", 1, true) then
    errors.raise("%s, '%s', has a '.' that is not part of one ellipsis ('...')", what, text)
  end
  return before or text, after
end

---@param before string
---@param hidden integer how many axes the ellipsis stands for
---@param after? string
---@return vgpu.Label[]
local function labels_of(before, hidden, after)
  local labels = {}
  for letter in before:gmatch(".") do
    labels[#labels + 1] = letter
  end
  for place = -hidden, -1 do
    labels[#labels + 1] = place
  end
  for letter in (after or ""):gmatch(".") do
    labels[#labels + 1] = letter
  end
  return labels
end

---@param subscripts string
---@return string[] terms
---@return string? output
local function split_subscripts(subscripts)
  local text = subscripts:gsub(" ", "")
  local left, right = text:match("^(.-)%->(.*)$")
  local stray = (left or text):match("[^a-zA-Z,.]") or (right or ""):match("[^a-zA-Z.]")
  if stray then
    errors.raise(
      "the subscripts are letters or '...', with commas between operands and '->' before the output, but one is %s",
      stray:find("[!-~]") and "'" .. stray .. "'" or "the byte " .. stray:byte()
    )
  end
  local terms = {}
  for term in ((left or text) .. ","):gmatch("(.-),") do
    terms[#terms + 1] = term
  end
  return terms, right
end

---@param label vgpu.Label
---@return string
local function show_label(label)
  return type(label) == "string" and "subscript '" .. label .. "'" or "an axis under '...'"
end

---@param plan vgpu.EinsumPlan
---@param position integer
---@param term string
---@param shape integer[]
---@param varying integer a bit for each axis that has a run-time length, which is checked when it is known
---@return integer hidden
local function add_input(plan, position, term, shape, varying)
  local before, after = split_term(term, "operand " .. position .. "'s subscripts")
  local hidden = #shape - #before - #(after or "")
  if hidden < 0 or (hidden > 0 and not after) then
    errors.raise("operand %d has shape %s, but its subscripts are '%s'", position, arguments.show_shape(shape), term)
  end
  local labels, own = labels_of(before, hidden, after), {}
  for d, label in ipairs(labels) do
    local size, known = shape[d], plan.sizes[label] or 1
    if (own[label] or size) ~= size then
      errors.raise("operand %d repeats %s with the sizes %d and %d", position, show_label(label), own[label], size)
    end
    plan.varies[label] = plan.varies[label] or bit.band(varying, 2 ^ (d - 1)) ~= 0
    if size ~= known and size ~= 1 and known ~= 1 and not plan.varies[label] then
      errors.raise("%s has size %d in operand %d, but %d in an earlier one", show_label(label), size, position, known)
    end
    own[label], plan.sizes[label] = size, size == 1 and known or size
  end
  plan.inputs[position] = labels
  return hidden
end

---@param terms string[]
---@return string those that appear once, in order, after an ellipsis
local function implicit_output(terms)
  local counts, letters = {}, {}
  for letter in table.concat(terms):gmatch("[^.]") do
    counts[letter] = (counts[letter] or 0) + 1
  end
  for byte = ("A"):byte(), ("z"):byte() do
    letters[#letters + 1] = counts[string.char(byte)] == 1 and string.char(byte) or nil
  end
  return "..." .. table.concat(letters)
end

---@param text string
---@param hidden integer
---@param sizes table<vgpu.Label, integer>
---@return vgpu.Label[]
local function read_output(text, hidden, sizes)
  local before, after = split_term(text, "the output")
  if hidden > 0 and not after then
    errors.raise("the output needs a '...' for the axes that the operands' stand for")
  end
  local labels, seen = labels_of(before, hidden, after), {}
  for _, label in ipairs(labels) do
    if seen[label] then errors.raise("the output repeats %s", show_label(label)) end
    if not sizes[label] then errors.raise("the output has %s, but no operand has", show_label(label)) end
    seen[label] = true
  end
  return labels
end

---@class vgpu.Search
---@field sizes table<vgpu.Label, integer>
---@field uses table<vgpu.Label, integer> how many of the terms and the output have each label

---@param uses table<vgpu.Label, integer>
---@param labels vgpu.Label[]
---@param by integer
local function count_uses(uses, labels, by)
  for _, label in ipairs(labels) do
    uses[label] = (uses[label] or 0) + by
  end
end

---@param sizes table<vgpu.Label, integer>
---@param labels vgpu.Label[]
---@return number
local function volume(sizes, labels)
  local elements = 1
  for _, label in ipairs(labels) do
    elements = elements * sizes[label]
  end
  return elements
end

---@param search vgpu.Search
---@param a vgpu.Label[]
---@param b vgpu.Label[]
---@return vgpu.Label[] labels of the product
---@return number multiplications
---@return boolean whether they share a label
local function join(search, a, b)
  local holders, labels, work = {}, {}, 1
  count_uses(holders, a, 1)
  count_uses(holders, b, 1)
  local is_linked = false
  for _, term in ipairs { a, b } do
    for _, label in ipairs(term) do
      if holders[label] then
        labels[#labels + 1] = search.uses[label] > holders[label] and label or nil
        work, is_linked, holders[label] = work * search.sizes[label], is_linked or holders[label] == 2, nil
      end
    end
  end
  return labels, work, is_linked
end

---@param search vgpu.Search
---@param terms vgpu.Label[][]
---@param step table
---@param direction integer 1 to take the step, or -1 to undo its effect on the counts
---@return vgpu.Label[][] terms after it
local function take_step(search, terms, step, direction)
  count_uses(search.uses, terms[step[1]], -direction)
  count_uses(search.uses, terms[step[2]], -direction)
  count_uses(search.uses, step.labels, direction)
  local rest = { unpack(terms) }
  table.remove(rest, step[2])
  table.remove(rest, step[1])
  rest[#rest + 1] = step.labels
  return rest
end

---Tries every order.
---@param search vgpu.Search
---@param terms vgpu.Label[][]
---@param bound number
---@return table[]? steps unless they cost as much as the bound
---@return number cost
local function cheapest_steps(search, terms, bound)
  if #terms == 1 then return {}, 0 end
  local best
  for i = 1, #terms - 1 do
    for j = i + 1, #terms do
      local labels, work = join(search, terms[i], terms[j])
      local step, cost = { i, j, labels = labels }, math.min(work + volume(search.sizes, labels), 1e300)
      if cost < bound then
        local later, later_cost = cheapest_steps(search, take_step(search, terms, step, 1), bound - cost)
        take_step(search, terms, step, -1)
        if later then
          best, bound = { step, unpack(later) }, cost + later_cost
        end
      end
    end
  end
  return best, bound
end

---The pair whose product frees the most memory, among those that share a label if any do.
---@param search vgpu.Search
---@param terms vgpu.Label[][]
---@return table
local function greedy_step(search, terms)
  local best, least, best_is_linked
  for i = 1, #terms - 1 do
    for j = i + 1, #terms do
      local labels, _, is_linked = join(search, terms[i], terms[j])
      local growth = volume(search.sizes, labels) - volume(search.sizes, terms[i]) - volume(search.sizes, terms[j])
      if not best or (is_linked and not best_is_linked) or (is_linked == best_is_linked and growth < least) then
        best, least, best_is_linked = { i, j, labels = labels }, growth, is_linked
      end
    end
  end
  return best
end

---Axes of size 1 drop out, and so does a repeated label's second appearance.
---@param labels vgpu.Label[]
---@param shape integer[]
---@return vgpu.Label[]
local function distinct(labels, shape)
  local list, seen = {}, {}
  for d, label in ipairs(labels) do
    list[#list + 1] = shape[d] ~= 1 and not seen[label] and label or nil
    seen[label] = true
  end
  return list
end

---@param plan vgpu.EinsumPlan
local function choose_order(plan)
  local search, terms = { sizes = plan.sizes, uses = {} }, {}
  count_uses(search.uses, plan.output, 1)
  for i, labels in ipairs(plan.inputs) do
    terms[i] = distinct(labels, plan.shapes[i])
    count_uses(search.uses, terms[i], 1)
  end
  for i, labels in ipairs(terms) do
    plan.kept[i] = join(search, labels, {})
  end
  terms = plan.kept
  while #terms > MOST_SEARCHED do
    local step = greedy_step(search, terms)
    plan.steps[#plan.steps + 1], terms = step, take_step(search, terms, step, 1)
  end
  for _, step in ipairs(assert((cheapest_steps(search, terms, math.huge)))) do
    plan.steps[#plan.steps + 1] = step
  end
end

local plans, plan_count = {}, 0

---@param subscripts string
---@param shapes integer[][]
---@param varying? integer[] see add_input
---@return vgpu.EinsumPlan
return function(subscripts, shapes, varying)
  local words = { subscripts }
  for i, shape in ipairs(shapes) do
    words[i + 1] = table.concat(shape, " ") .. (varying and "/" .. varying[i] or "")
  end
  local key = #shapes .. ":" .. table.concat(words, ";")
  if plans[key] then return plans[key] end
  local terms, output = split_subscripts(subscripts)
  if #terms ~= #shapes then errors.raise("the subscripts are for %d operand(s), but it got %d", #terms, #shapes) end
  local plan, hidden = { inputs = {}, shapes = shapes, output = {}, sizes = {}, varies = {}, kept = {}, steps = {} }, 0
  for i, term in ipairs(terms) do
    hidden = math.max(hidden, add_input(plan, i, term, shapes[i], varying and varying[i] or 0))
  end
  plan.output = read_output(output or implicit_output(terms), hidden, plan.sizes)
  choose_order(plan)
  if plan_count == MOST_PLANS then
    plans, plan_count = {}, 0
  end
  plans[key], plan_count = plan, plan_count + 1
  return plan
end
