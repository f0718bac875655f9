-- Putting values in place, totals by segment, scans, and the positions and quantiles that take a size or weights.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, counting, raises = tensors.check, tensors.counting, support.raises
local CDF = "inverted_cdf"

tensors.on_each_device("placing", function()
  it("put_along_axis writes where take_along_axis reads", function()
    local x = counting { 2, 3 }
    check(vg.jit(vg.put_along_axis)(x, x:argmax(2, true), 0), "float64", { 2, 3 }, { 1, 2, 0, 4, 5, 0 })
    check(x:put_along_axis({ { 2, 1, -1 } }, { 7, 8, 9 }, 1), "float64", { 2, 3 }, { 1, 8, 3, 7, 5, 9 })
    check(x:put_along_axis({ 1, 6 }, 0, false), "float64", { 2, 3 }, { 0, 2, 3, 4, 5, 0 })
  end)

  it("fill_diagonal is NumPy's", function()
    check(counting({ 2, 3 }, "int32"):fill_diagonal(0), "int32", { 2, 3 }, { 0, 2, 3, 4, 0, 6 })
    local wrapped = vg.zeros(7, 2):fill_diagonal({ 1, 2, 3 }, { wrap = true })
    check(wrapped, "float64", { 7, 2 }, { 1, 0, 0, 2, 0, 0, 3, 0, 0, 1, 0, 0, 2, 0 })
    check(vg.zeros(2, 2, 2):fill_diagonal(5), "float64", { 2, 2, 2 }, { 5, 0, 0, 0, 0, 0, 0, 5 })
  end)

  it("segment_sum adds up rows", function()
    check(counting({ 3, 2 }, "float32"):segment_sum { 3, 1, 3 }, "float32", { 3, 2 }, { 3, 4, 0, 0, 6, 8 })
    local by_lane = vg.vmap(function(ids) return vg.segment_sum({ 1, 10 }, ids, 2) end)
    check(by_lane(vg.array { { 1, 1 }, { 2, 1 } }), "float64", { 2, 2 }, { 11, 0, 10, 1 })
  end)

  it("associative_scan gives running totals", function()
    check(vg.associative_scan(vg.add, counting { 5 }), "float64", { 5 }, { 1, 3, 6, 10, 15 })
  end)

  it("nonzero with a size can be traced", function()
    local find = vg.jit(function(m) return vg.argwhere(m, { size = 3, fill_value = -1 }) end)
    check(find(vg.array { { 0, 5 }, { 7, 0 } }), "int64", { 3, 2 }, { 1, 2, 2, 1, -1, -1 })
    check(find(vg.ones(2, 2)), "int64", { 3, 2 }, { 1, 1, 1, 2, 2, 1 })
  end)

  it("quantiles take weights, as NumPy's do", function()
    local options = { weights = { 1, 0, 2, 3, 0, 1, 5 }, method = CDF }
    local got = vg.quantile({ 3, 1, 4, 1.5, 9, 2, 6 }, { 0, 0.1, 0.25, 0.5, 0.75, 1 }, options)
    check(got, "float64", { 6 }, { 1.5, 1.5, 1.5, 4, 6, 6 })
  end)
end)

describe("placing", function()
  it("writes to a Ref, and leaves a tensor as it was", function()
    local x = vg.zeros(2, 2)
    local r = vg.ref(x)
    r:fill_diagonal { 1, 2 }
    r:put_along_axis({ { 2 }, { 1 } }, 7)
    r:put_along_axis({ 3 }, 9, false)
    check(r:get(), "float64", { 2, 2 }, { 1, 7, 9, 2 })
    check(x:fill_diagonal(1) + x, "float64", { 2, 2 }, { 1, 0, 0, 1 })
  end)

  it("scans trees of every length, in order, backwards and along any axis", function()
    local function chain(a, b) return { scale = a.scale * b.scale, shift = a.shift * b.scale + b.shift } end
    for n = 0, 9 do
      local digits, number = counting({ n }, "int64"), 0
      local want = tensors.tabulate({ n }, function(place)
        number = number * 10 + place[1]
        return number
      end)
      check(vg.associative_scan(chain, { scale = vg.full(n, 10, "int64"), shift = digits }).shift, "int64", { n }, want)
    end
    local x = counting { 2, 3 }
    check(vg.associative_scan(vg.add, x, { reverse = true, axis = -1 }), "float64", { 2, 3 }, { 6, 5, 3, 15, 11, 6 })
    assert.is_true(vg.vmap(function(row) return vg.associative_scan(vg.multiply, row) end)(x) == x:cumprod(2))
  end)

  it("fills out nonzero's positions, for any lane", function()
    local find = vg.vmap(function(v) return v:flatnonzero { size = 2 } end)
    check(find(vg.array { { 0, 0, 4 }, { 0, 0, 0 } }), "int64", { 2, 2 }, { 3, 1, 1, 1 })
    local rows, columns = vg.nonzero(vg.zeros(0, 3), { size = 1, fill_value = { 5, 6 } })
    assert.same({ 5, 6 }, { rows[1], columns[1] })
  end)

  it("counts a whole weight as that many copies", function()
    local x, weights, q = vg.array { { 5, 1, 3 }, { 2, 8, 4 } }, vg.array { 3, 1, 4 }, { 0, 20, 50, 62.5, 100 }
    local want = x:repeat_(weights, 2):percentile(q, 2, CDF, true)
    assert.is_true(want == vg.jit(function(v, w) return v:percentile(q, 2, CDF, true, w) end)(x, weights))
    local options = { method = CDF, weights = { 1, 9, 1 } }
    check(vg.nanquantile({ 1, 0 / 0, 3 }, 0.75, options), "float64", {}, { 3 })
    check(vg.quantile({ 1, 0 / 0, 3 }, 0, options), "float64", {}, { 0 / 0 })
  end)

  it("has derivatives", function()
    derivatives.check(function(x)
      local m = x:put_along_axis({ { 1 }, { 3 }, { 2 } }, x[1][{ {}, vg.newaxis }] ^ 2):fill_diagonal(x[2] * 3)
      local middle = m:quantile(0.5, { axis = 1, method = CDF, weights = { 1, 2, 4 } })
      return vg.associative_scan(vg.multiply, m):segment_sum({ 2, 1, 2 }, 2) * middle
    end, derivatives.sample(support.random(1), { 3, 3 }))
  end)

  it("refuses what it cannot do", function()
    local v = counting { 3 }
    raises(function() return (v:segment_sum { 0, 1, 1 }) end, "segment_sum", "out of range")
    raises(function() return (v:segment_sum({ 1, 1, -1 }, 2)) end, "out of range")
    raises(function() return (vg.jit(vg.segment_sum)(v, v)) end, "num_segments")
    raises(function() return (vg.jit(vg.nonzero)(v)) end, "give a size")
    raises(function() return (v:nonzero { fill_value = 1 }) end, "needs a size")
    raises(function() return (vg.associative_scan(vg.dot, v)) end, "but returned")
    raises(function() return (vg.associative_scan(vg.add, { v, v[{ { 1 } }] })) end, "every leaf")
    raises(function() return (vg.zeros({ 2, 2 }, "int32"):fill_diagonal(0.5)) end, "fill_diagonal")
    raises(function() return (v:quantile(0.5, { weights = v })) end, CDF)
    raises(function() return (v:quantile(0.5, { weights = -v, method = CDF })) end, "negative")
    raises(function() return (v:quantile(0.5, { weights = v * 0, method = CDF })) end, "sum to zero")
  end)
end)
