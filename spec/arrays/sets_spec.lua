-- Distinct elements, and vectors as sets.

local vg = require "vgpu"
local support = require "spec.support"
local tensors = require "spec.support.tensors"

local check, nan = tensors.check, 0 / 0

tensors.on_each_device("sets", function()
  it("gives the distinct elements, their first positions, the inverse and the counts", function()
    local distinct, firsts, inverse, counts = vg.unique_all(vg.array({ { 5, 2, 5 }, { 7, 2, 5 } }, "int32"))
    check(distinct, "int32", { 3 }, { 2, 5, 7 })
    check(firsts, "int64", { 3 }, { 2, 1, 4 })
    check(inverse, "int64", { 2, 3 }, { 2, 1, 2, 3, 1, 2 })
    check(counts, "int64", { 3 }, { 2, 3, 1 })
  end)

  it("tests membership, under jit too", function()
    local x, among = vg.array { { 1, nan }, { 9, 4 } }, vg.array { 4, nan, 1, 1 }
    check(vg.jit(vg.isin)(x, among), "bool", { 2, 2 }, { true, false, false, true })
  end)
end)

describe("sets", function()
  tensors.configure { device = "cpu" }

  it("joins NaNs only in unique, and the two zeros everywhere", function()
    local x = vg.array { nan, 0, 1, -1 / math.huge, nan }
    check(select(2, vg.unique(x, { return_counts = true })), "int64", { 3 }, { 2, 1, 2 })
    check(vg.unique(x, { equal_nan = false }), "float64", { 4 }, { 0, 1, nan, nan })
    check(vg.unique_values(x), "float64", { 4 }, { 0, 1, nan, nan })
    check(select(2, vg.unique_counts(x)), "int64", { 4 }, { 2, 1, 1, 1 })
    check(select(2, vg.unique_inverse(x)), "int64", { 5 }, { 3, 1, 2, 1, 4 })
    check(vg.intersect1d(x, x), "float64", { 2 }, { 0, 1 })
  end)

  it("finds the distinct rows and columns that a table of strings does", function()
    local random = support.random(3)
    for _, width in ipairs { 1, 2, 3, 5, 8 } do
      local x = vg.array(random.list(60 * width, function() return random.integer(0, 1) end)):reshape(60, width)
      local seen, texts = {}, {}
      for _, row in ipairs(x:tolist()) do
        local text = table.concat(row)
        texts[#texts + 1], seen[text] = not seen[text] and text or nil, (seen[text] or 0) + 1
      end
      table.sort(texts)
      local rows, inverse, counts = vg.unique(x, { axis = 1, return_inverse = true, return_counts = true })
      assert.equal(#texts, #rows)
      for i, row in ipairs(rows:tolist()) do
        assert.same({ texts[i], seen[texts[i]] }, { table.concat(row), counts[i] })
      end
      assert.is_true(rows[inverse] == x)
      assert.is_true(vg.unique(x.T, { axis = 2 }) == rows.T)
    end
  end)

  it("combines two vectors", function()
    local a, b = vg.array({ 5, 1, 3, 1 }, "int8"), vg.array({ 3, 4, 5, 4, 300 }, "int32")
    local shared, in_a, in_b = vg.intersect1d(a, b, { return_indices = true })
    check(shared, "int32", { 2 }, { 3, 5 })
    check(in_a, "int64", { 2 }, { 3, 1 })
    check(in_b, "int64", { 2 }, { 1, 3 })
    check(vg.union1d(a, b), "int32", { 5 }, { 1, 3, 4, 5, 300 })
    check(vg.setxor1d(a, b), "int32", { 3 }, { 1, 4, 300 })
    check(vg.setdiff1d(a, b), "int8", { 1 }, { 1 })
    check(vg.setdiff1d({ 9, 3, 2 }, b, true), "float64", { 2 }, { 9, 2 })
    check(vg.isin(a, 300, { invert = true }), "bool", { 4 }, { true, true, true, true })
  end)

  it("tests membership of many integers, near together or far apart", function()
    for _, step in ipairs { 3, 3000000 } do
      local among, x = vg.arange(-200, 200, 1, "int32") * step, vg.arange(-700, 700, 1, "int32") * (step / 3)
      local want = tensors.tabulate({ 1400 }, function(place)
        local third = place[1] - 701
        return third % 3 == 0 and third >= -600 and third < 600
      end)
      check(vg.isin(x, among), "bool", { 1400 }, want)
    end
  end)

  it("takes empty operands", function()
    local none = vg.zeros(0)
    check(select(4, vg.unique_all(none)), "int64", { 0 }, {})
    check(vg.unique(vg.zeros { 3, 0 }, { axis = 1 }), "float64", { 1, 0 }, {})
    check(vg.isin({ 1 }, none), "bool", { 1 }, { false })
    check(vg.intersect1d({ 1 }, none), "float64", { 0 }, {})
    check(vg.setxor1d(none, none), "float64", { 0 }, {})
  end)

  it("refuses a shape that depends on traced values", function()
    support.raises(function() vg.jit(vg.unique)(vg.ones(3)) end, "shape", "traced")
  end)
end)
