-- Reductions, running totals and the functions across an axis, against plain Lua loops.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises, nan, inf = tensors.check, support.raises, vg.nan, vg.inf

local function fold(start, step)
  return function(list)
    local total = start
    for _, item in ipairs(list) do
      total = step(total, item)
    end
    return total
  end
end

local sum = fold(0, function(total, item) return total + item end)
local count = fold(0, function(total, item) return total + (item ~= 0 and 1 or 0) end)
local largest, smallest = fold(-inf, math.max), fold(inf, math.min)

local function variance(list)
  local mean = sum(list) / #list
  return fold(0, function(total, item) return total + (item - mean) ^ 2 end)(list) / #list
end

local function position_of(best)
  return function(list)
    local wanted, position = best(list), 1
    while list[position] ~= wanted do
      position = position + 1
    end
    return position
  end
end

-- name = { the same on a list, the dtype of the result }
local REDUCTIONS = {
  sum = { sum },
  prod = { fold(1, function(total, item) return total * item end) },
  max = { largest },
  min = { smallest },
  mean = { function(list) return sum(list) / #list end },
  var = { variance },
  std = { function(list) return math.sqrt(variance(list)) end },
  logsumexp = {
    function(list)
      return math.log(fold(0, function(total, item) return total + math.exp(item) end)(list))
    end,
  },
  any = { function(list) return count(list) > 0 end, "bool" },
  all = { function(list) return count(list) == #list end, "bool" },
  count_nonzero = { count, "int64" },
  argmax = { position_of(largest), "int64" },
  argmin = { position_of(smallest), "int64" },
}

-- The shape with the axes kept at size 1, and the result of f on the elements of each group.
local function reduce_in_lua(f, elements, shape, axes)
  local kept, groups, results = { unpack(shape) }, {}, {}
  for _, axis in ipairs(axes) do
    kept[axis] = 1
  end
  tensors.tabulate(shape, function(at)
    local element = elements[tensors.position(shape, at)]
    for _, axis in ipairs(axes) do
      at[axis] = 1
    end
    local group = tensors.position(kept, at)
    groups[group] = groups[group] or {}
    table.insert(groups[group], element)
  end)
  for i, group in ipairs(groups) do
    results[i] = f(group)
  end
  return kept, results
end

tensors.on_each_device("a reduction", function()
  for name, about in pairs(REDUCTIONS) do
    it(name .. " agrees with a loop over any axes", function()
      local random = support.random(3)
      for _, shape in ipairs { { 3, 4, 2 }, { 1, 5, 1 }, { 9, 35, 15 } } do
        local elements = random.list(
          tensors.size(shape),
          function() return random.pick { 0, 0.5, 1, 2, -1, 2, 0.5 } end
        )
        local x = vg.array(elements):reshape(shape)
        for _, axes in ipairs { { 1 }, { 2 }, { 3 }, { 1, 2, 3 }, not name:find("^arg") and { 1, 3 } or nil } do
          local kept, want = reduce_in_lua(about[1], elements, shape, axes)
          local axis = #axes == 1 and axes[1] or #axes == 2 and axes or nil
          check(vg(name, x, { axis = axis, keepdims = true }), about[2] or "float64", kept, want, 1e-12)
        end
      end
    end)
  end

  it("drops the axes, and gives a 0-d tensor or a Lua boolean for all of them", function()
    local x = tensors.counting { 2, 3 }
    check(x:sum(-1), "float64", { 2 }, { 6, 15 })
    check(x:mean { dim = 1 }, "float64", { 3 }, { 2.5, 3.5, 4.5 })
    check(x:max(), "float64", {}, { 6 })
    check(x:sum { axis = {} }, "float64", { 2, 3 }, { 1, 2, 3, 4, 5, 6 })
    check(x:var { ddof = 1 }, "float64", {}, { 3.5 })
    assert.same({ true, false }, { x:gt(5):any(), x:gt(5):all() })
  end)

  it("counts only the elements of a mask, and starts from an initial value", function()
    local x, where = vg.array { { 1, nan, 3 }, { 4, 5, 8 } }, { true, false, true }
    check(x:sum(2, { where = where, initial = 10 }), "float64", { 2 }, { 14, 22 })
    check(x:prod { where = where }, "float64", {}, { 96 })
    check(x:max(1, { where = where, initial = 5 }), "float64", { 3 }, { 5, 5, 8 })
    check(x:mean(1, { where = where }), "float64", { 3 }, { 2.5, nan, 5.5 })
    check(x:var(2, { where = where, ddof = 1 }), "float64", { 2 }, { 2, 8 })
    check(vg.zeros({ 0, 2 }, "int8"):min(1, { initial = 7 }), "int8", { 2 }, { 7, 7 })
    assert.same({ true, false }, { x:gt(0):all { where = where }, x:isnan():any { where = where } })
    raises(function() return x:max { where = where } end, "initial")
    raises(function() return x:sum { where = { 1, 0, 1 } } end, "bool")
  end)

  it("keeps running totals", function()
    local x = tensors.counting({ 2, 3 }, "int32")
    check(x:cumsum(), "int64", { 6 }, { 1, 3, 6, 10, 15, 21 })
    check(x:cumsum(1), "int64", { 2, 3 }, { 1, 2, 3, 5, 7, 9 })
    check(x:cumprod(-1, "float32"), "float32", { 2, 3 }, { 1, 2, 6, 4, 20, 120 })
  end)

  it("lets NaN win", function()
    local x = vg.array { 1, nan, 5, nan }
    for _, name in ipairs { "max", "min", "sum", "mean" } do
      check(vg(name, x), "float64", {}, { nan })
    end
    assert.same({ 2, 2 }, { x:argmax():item(), x:argmin():item() })
  end)

  it("of nothing is its identity, or an error where there is none", function()
    local x = vg.zeros(0, 2)
    check(x:sum(1), "float64", { 2 }, { 0, 0 })
    check(x:prod(), "float64", {}, { 1 })
    check(x:mean(), "float64", {}, { nan })
    check(x:logsumexp(), "float64", {}, { -inf })
    check(x:max(2), "float64", { 0 }, {})
    assert.same({ false, true }, { x:any(), x:all() })
    raises(function() return x:max(1) end, "max", "no elements")
    raises(function() return x:argmin() end, "argmin", "no elements")
  end)

  it("sums float32 accurately along every axis", function()
    local x = vg.eval(vg.full({ 300000, 2 }, 0.1, "float32"))
    local want = x[{ 1, 1 }] * 300000
    check(x:sum(1), "float32", { 2 }, { want, want }, 2e-7)
    check(x.T:copy():sum(2), "float32", { 2 }, { want, want }, 2e-7)
    check(x:cumsum(1)[-1], "float32", { 2 }, { want, want }, 2e-7)
    check((vg.array({ 1, 2, 3, 4 }, "float32") + 1e6):var(), "float32", {}, { 1.25 })
  end)

  it("softmax neither overflows nor minds masked entries", function()
    local x, p = vg.array { { 1000, 1001, -inf }, { -1000, -1000, -3000 } }, 1 / (1 + math.exp(1))
    check(x:softmax(), "float64", { 2, 3 }, { p, 1 - p, 0, 0.5, 0.5, 0 }, 1e-14)
    check(x:softmax(1), "float64", { 2, 3 }, { 1, 1, 0, 0, 0, 1 })
    check(x:log_softmax()[2], "float64", { 3 }, { -math.log(2), -math.log(2), -2000 - math.log(2) }, 1e-14)
    check(vg.logsumexp({ { -inf, -inf }, { inf, 1 }, { 1000, -inf } }, 2), "float64", { 3 }, { -inf, inf, 1000 })
  end)
end)

describe("an axis", function()
  it("must exist, once", function()
    local x = vg.zeros(2, 3)
    for _, name in ipairs { "sum", "mean", "argmax", "cumsum", "softmax", "flip" } do
      raises(function() return vg(name, x, 0) end, name, "axes start at 1")
      raises(function() return vg(name, x, -3) end, name, "axis -3", "2 dimensions")
      raises(function() return vg(name, x, 1.5) end, name, "whole")
    end
    raises(function() return x:sum { 2, -1 } end, "repeated")
  end)

  it("is not mistaken for a second operand", function()
    local x = vg.zeros(2, 3)
    raises(function() return vg.max(x, vg.array(1)) end, "axis", "tensor")
    raises(function() return vg.max(x, vg.array({ 1 }, "int64")) end, "axis", "tensor")
    raises(function() return vg.concatenate(x, vg.ones(1)) end, "axis", "tensor")
    assert.same({ 3 }, x:sum(vg.array(1LL)).shape)
  end)
end)
