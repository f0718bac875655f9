-- The shapes and dtypes of matmul, dot and outer. matmul_spec.lua covers the arithmetic at larger sizes.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, counting, raises = tensors.check, tensors.counting, support.raises

-- The sum over t of a[left(t)] * b[right(t)], for tensors made by `counting`.
local function inner(a, b, left, right)
  local total = 0
  for t = 1, a.shape[a.ndim] do
    total = total + tensors.position(a.shape, left(t)) * tensors.position(b.shape, right(t))
  end
  return total
end

tensors.on_each_device("a product", function()
  it("treats a vector as a row on the left and a column on the right", function()
    local m, v = counting { 2, 2 }, vg.array { 10, 1 }
    for _, name in ipairs { "matmul", "dot" } do
      check(vg(name, m, v), "float64", { 2 }, { 12, 34 })
      check(vg(name, v, m), "float64", { 2 }, { 13, 24 })
      check(vg(name, v, v), "float64", {}, { 101 })
    end
  end)

  it("by matmul broadcasts the leading axes", function()
    local a, b, shape = counting { 2, 1, 3, 4 }, counting { 5, 4, 2 }, { 2, 5, 3, 2 }
    check(
      a:matmul(b),
      "float64",
      shape,
      tensors.tabulate(shape, function(at)
        return inner(a, b, function(t) return { at[1], 1, at[3], t } end, function(t) return { at[2], t, at[4] } end)
      end)
    )
  end)

  it("by dot keeps the other axes of both", function()
    local a, b, shape = counting { 2, 3 }, counting { 4, 3, 5 }, { 2, 4, 5 }
    check(
      a:dot(b),
      "float64",
      shape,
      tensors.tabulate(shape, function(at)
        return inner(a, b, function(t) return { at[1], t } end, function(t) return { at[2], t, at[3] } end)
      end)
    )
    check(vg.dot(counting({ 2 }, "int8"), 3), "int8", { 2 }, { 3, 6 })
  end)

  it(
    "by outer flattens its operands",
    function() check(vg.outer({ { 1 }, { 2 } }, { 1, 10, 100 }), "float64", { 2, 3 }, { 1, 10, 100, 2, 20, 200 }) end
  )

  it("promotes, is logical on bools, and is 0 over no terms", function()
    check(counting({ 2 }, "int8"):matmul(counting({ 2 }, "float32")), "float32", {}, { 5 })
    check(vg.matmul({ { true, true }, { false, true } }, { true, false }), "bool", { 2 }, { true, false })
    check(vg.zeros(2, 0):matmul(vg.zeros(0, 1)), "float64", { 2, 1 }, { 0, 0 })
  end)

  it("refuses shapes that do not fit", function()
    raises(function() return vg.zeros(2, 3):matmul(vg.zeros(4, 2)) end, "matmul", "{2, 3}", "{4, 2}")
    raises(function() return vg.zeros(2, 1, 1):matmul(vg.zeros(3, 1, 1)) end, "leading axes")
    raises(function() return vg.zeros(3):dot(vg.zeros(2, 2, 3)) end, "dot", "inner sizes")
    raises(function() return vg.zeros(3):matmul(2) end, "use *")
  end)
end)
