-- Sorts and searches of seeded data, checked against Lua's own. Specs run them here and in processes with other limits.

local vg = require "vgpu"
local support = require "spec.support"

local sorting = {}

local SPECIALS = { 0 / 0, 0, -1 / math.huge, math.huge, -math.huge, 1, -1 }

--- Kinds of data, by name: each gives the ith of n elements.
sorting.PATTERNS = {
  spread = function(random) return random.uniform(-1e9, 1e9) end,
  few = function(random) return random.integer(-3, 3) end,
  equal = function() return 7 end,
  falling = function(_, i, n) return n - i end,
  pipe = function(_, i, n) return math.min(i, n - i) end,
  special = function(random) return random.uniform() < 0.4 and random.pick(SPECIALS) or random.uniform(-9, 9) end,
  -- Neighbouring doubles among distant ones: their keys differ only in the bits that make room for positions.
  close = function(random) return random.pick { 1, 1, -3, 1e30 } * (1 + random.integer(0, 300) * 2 ^ -52) end,
}

function sorting.data(pattern, dtype, rows, length)
  local random, list = support.random(rows + length), {}
  for i = 1, rows * length do
    list[i] = sorting.PATTERNS[pattern](random, i, rows * length)
  end
  local x = vg.array(list, "float64", "cpu"):reshape(rows, length)
  return (dtype:find("int") and x:astype("int64") or x):astype(dtype):to(vg.config().device == "gl" and "gl" or "cpu")
end

local function precedes(a, b, descending, nan_first)
  if a ~= a or b ~= b then return nan_first and b == b or not nan_first and a == a end
  if descending then return a > b end
  return a < b
end

local function stable_order(row, descending, nan_first)
  local order = {}
  for i = 1, #row do order[i] = i end
  table.sort(order, function(i, j)
    if precedes(row[i], row[j], descending, nan_first) then return true end
    return i < j and not precedes(row[j], row[i], descending, nan_first)
  end)
  return order
end

local function same(a, b)
  return a == b and (type(a) ~= "number" or 1 / a == 1 / b) or (a ~= a and b ~= b)
end

local function compare(what, x, row, order, first, elements, positions)
  for i = 1, #positions do
    local want = order[first + i - 1]
    if positions[i] ~= want or not same(elements[i], row[want]) then
      local text = "%s of %s {%s}: item %d is %s from %s, not %s from %d"
      error(text:format(what, x.dtype, table.concat(x.shape, ", "), i, elements[i], positions[i], row[want], want))
    end
  end
end

--- Checks sort, argsort, kthvalue and topk of a matrix's rows. `both_ways` adds the descending ones.
function sorting.check_sorts(x, both_ways, whole_rows_only)
  local rows, k = x:tolist(), math.ceil(x.shape[2] / 3)
  local function check(what, first, count, descending, nan_first, elements, positions)
    assert(elements.dtype == x.dtype and positions.dtype == "int64" and positions.shape[2] == count, what)
    elements, positions = elements:tolist(), positions:tolist()
    for r, row in ipairs(rows) do
      local way = descending and (nan_first and "top" or "down") or "up"
      row[way] = row[way] or stable_order(row, descending, nan_first)
      compare(what, x, row, row[way], first, elements[r], positions[r])
    end
  end
  check("sort", 1, x.shape[2], false, false, x:sort(), x:argsort())
  if both_ways then
    check("descending sort", 1, x.shape[2], true, false, x:sort { descending = true }, x:argsort { descending = true })
  end
  if whole_rows_only then return end
  check("kthvalue", k, 1, false, false, x:kthvalue(k, { keepdims = true }))
  check("bottom k", 1, k, false, false, x:topk(k, { largest = false }))
  if both_ways then check("topk", 1, k, true, true, x:topk(k)) end
end

--- Checks that each value is placed between the right two elements of the sorted row, from both sides.
function sorting.check_searches(row, wanted)
  local sorted = row:ravel():sort()
  local list, values = sorted:tolist(), wanted:ravel():tolist()
  local left = vg.searchsorted(sorted, wanted):ravel():tolist()
  local right = vg.searchsorted(sorted, wanted, "right"):ravel():tolist()
  for i, value in ipairs(values) do
    local l, r = left[i], right[i]
    assert((l == 1 or precedes(list[l - 1], value)) and (l > #list or not precedes(list[l], value)), "left side")
    assert((r == 1 or not precedes(value, list[r - 1])) and (r > #list or precedes(value, list[r])), "right side")
  end
end

return sorting
