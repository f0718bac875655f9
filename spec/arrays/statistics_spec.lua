-- Quantiles, averages, covariance, histograms, interpolation, and reductions that leave NaN out.

local vg = require "vgpu"
local support = require "spec.support"
local tensors = require "spec.support.tensors"

local raises, nan, inf = support.raises, 0 / 0, math.huge

local function floats(x, shape, elements) tensors.check(x, "float64", shape, elements, 1e-12) end
local function counts(x, shape, elements) tensors.check(x, "int64", shape, elements) end

tensors.on_each_device("statistics", function()
  it("finds medians and their derivatives", function()
    local x = vg.array { { 7, 1, 4, 2 }, { 3, nan, 9, 5 } }
    floats(vg.median(x, 2), { 2 }, { 3, nan })
    floats(vg.jit(function(a) return vg.nanmedian(a, 2) end)(x), { 2 }, { 3, 5 })
    floats(vg.grad(vg.median)(x[1]), { 4 }, { 0, 0, 0.5, 0.5 })
  end)

  it("counts in bins, of which the last has both its edges", function()
    local found, edges = vg.jit(function(x) return vg.histogram(x, 3) end)(vg.array { 0, 1, 1, 2.5, 3 })
    counts(found, { 3 }, { 1, 2, 2 })
    floats(edges, { 4 }, { 0, 1, 2, 3 })
  end)
end)

describe("statistics", function()
  tensors.configure { device = "cpu" }

  it("takes quantiles by each of NumPy's methods", function()
    local x, q = vg.array { 16, 1, 8, 2, 32, 4 }, { 0, 0.25, 0.5, 0.7, 1 }
    for method, want in pairs {
      linear = { 1, 2.5, 6, 12, 32 },
      lower = { 1, 2, 4, 8, 32 },
      higher = { 1, 4, 8, 16, 32 },
      nearest = { 1, 2, 4, 16, 32 },
      midpoint = { 1, 3, 6, 12, 32 },
      inverted_cdf = { 1, 2, 4, 16, 32 },
      averaged_inverted_cdf = { 1, 2, 6, 16, 32 },
      closest_observation = { 1, 2, 4, 8, 32 },
      interpolated_inverted_cdf = { 1, 1.5, 4, 9.6, 32 },
      hazen = { 1, 2, 6, 13.6, 32 },
      weibull = { 1, 1.75, 6, 15.2, 32 },
      median_unbiased = { 1, 1.9166666666667, 6, 14.133333333333, 32 },
      normal_unbiased = { 1, 1.9375, 6, 14, 32 },
    } do
      floats(vg.quantile(x, q, { method = method }), { 5 }, want)
      floats(vg.nanquantile(vg.concatenate { { nan }, x }, q, { method = method }), { 5 }, want)
    end
  end)

  it("sorts enough of a long row for any one quantile", function()
    local x = vg.arange(1001) * 10 % 1001
    for _, q in ipairs { 0, 0.05, 33.33, 50, 99.95, 100 } do
      floats(vg.percentile(x, q), {}, { q * 10 })
      floats(vg.percentile(x, q, { method = "weibull" }), {}, { math.min(math.max(q * 10.02 - 1, 0), 1000) })
    end
  end)

  it("puts q's axes first, and keeps float32 beside a Lua number", function()
    local x = tensors.counting({ 2, 3, 2 }, "float32")
    local both = vg.percentile(x, { 0, 50 }, { axis = { 1, 3 }, keepdims = true })
    floats(both, { 2, 1, 3, 1 }, { 1, 3, 5, 4.5, 6.5, 8.5 })
    tensors.check(vg.jit(vg.quantile)(x, 0.5), "float32", {}, { 6.5 })
    tensors.check(vg.quantile(x:astype("int8"), 0.5, { method = "lower" }), "int8", {}, { 6 })
    floats(vg.median(vg.array({ 127, 125 }, "int8")), {}, { 126 })
    floats(vg.median { 1e308, 1.5e308, inf }, {}, { 1.5e308 })
    floats(vg.median(vg.zeros(0)), {}, { nan })
    floats(vg.nanpercentile({ { nan, nan }, { 1, 3 } }, 25, 2), { 2 }, { nan, 1.5 })
  end)

  it("rounds the gap between float32 elements as NumPy does, beside a float64 q", function()
    local x = vg.array({ 0.1, 2.3 }, "float32")
    tensors.check(vg.quantile(x, { 0.25 }), "float64", { 1 }, { x[1] + (x - x[1])[2] / 4 })
  end)

  it("leaves NaNs out", function()
    local x = vg.array { { 1, nan, 3 }, { nan, nan, nan }, { nan, -inf, nan } }
    floats(vg.nansum(x, 2), { 3 }, { 4, 0, -inf })
    floats(vg.nanprod(x, 2), { 3 }, { 3, 1, -inf })
    floats(vg.nanmean(x, 2), { 3 }, { 2, nan, -inf })
    floats(vg.nanmax(x, 2), { 3 }, { 3, nan, -inf })
    floats(vg.nanmin(x, { axis = 2, initial = 2 }), { 3 }, { 1, 2, -inf })
    floats(vg.nanvar(x[1], { ddof = 1 }), {}, { 2 })
    floats(vg.nanvar(x[1], { ddof = 2 }), {}, { nan })
    floats(vg.nanstd(x, 2), { 3 }, { 1, nan, nan })
    floats(vg.nancumsum(x[1]), { 3 }, { 1, 1, 4 })
    floats(vg.nancumprod(x[1]), { 3 }, { 1, 1, 3 })
    counts(vg.nanargmax(x[3]), {}, { 2 })
    counts(vg.nanargmin(x, 1), { 3 }, { 1, 3, 1 })
    counts(vg.nansum(vg.array({ 1, 2 }, "int8")), {}, { 3 })
    floats(vg.grad(vg.nanvar)(x[1]), { 3 }, { -1, 0, 1 })
  end)

  it("gives ranges and weighted averages", function()
    local x = vg.array { { 1, 2, 6 }, { 4, 0, 2 } }
    floats(vg.ptp(x, 2), { 2 }, { 5, 4 })
    floats(vg.average(x), {}, { 2.5 })
    local mean, total = vg.average(x, 1, { 3, 1 }, true)
    floats(mean, { 3 }, { 1.75, 1.5, 5 })
    floats(total, { 3 }, { 4, 4, 4 })
    floats(vg.average(x, { axis = { 2, 1 }, weights = x.T }), {}, { 61 / 15 })
  end)

  it("gives covariances and correlations", function()
    local x = vg.array { { 0, 1, 2 }, { 4, 0, 2 } }
    floats(vg.cov(x), { 2, 2 }, { 1, -1, -1, 4 })
    floats(vg.cov(x.T, { rowvar = false, bias = true }), { 2, 2 }, { 2 / 3, -2 / 3, -2 / 3, 8 / 3 })
    floats(vg.cov(x[1], { fweights = { 2, 0, 1 } }), {}, { vg.var({ 0, 0, 2 }, { ddof = 1 }):item() })
    floats(vg.cov(x[1], { aweights = { 1, 2, 1 } }), {}, { 0.8 })
    floats(vg.corrcoef(x[1], x[2]), { 2, 2 }, { 1, -0.5, -0.5, 1 })
    floats(vg.cov(x[1], x[1] * 1i):imag(), { 2, 2 }, { 0, -1, 1, 0 })
  end)

  it("counts values from 0", function()
    local x = vg.array({ 3, 0, 3, 255 }, "uint8")
    assert.equal(256, #vg.bincount(x))
    counts(vg.bincount({ 2, 0, 2 }, { minlength = 4 }), { 4 }, { 1, 0, 2, 0 })
    floats(vg.bincount({ 1, 1 }, { 0.5, 2 }), { 2 }, { 0, 2.5 })
    counts(vg.jit(function(a) return vg.bincount(a, { length = 4 }) end)(x), { 4 }, { 1, 0, 0, 2 })
    counts(vg.bincount(vg.zeros(0)), { 0 }, {})
  end)

  it("makes histograms with edges, a range, weights or densities", function()
    local x = vg.array { -5, 0, 1, 1, 4, nan }
    counts(vg.histogram(x, { 0, 1, 4 }), { 2 }, { 1, 3 })
    counts(vg.histogram(x, 2, { 0, 2 }), { 2 }, { 1, 2 })
    floats(vg.histogram(x, { 0, 1, 4 }, { density = true }), { 2 }, { 0.25, 0.25 })
    floats(vg.histogram(x, { bins = { 0, 1, 4 }, weights = vg.arange(6) }), { 2 }, { 1, 9 })
    floats(vg.histogram_bin_edges({ 3, 3 }, 2), { 3 }, { 2.5, 3, 3.5 })
    floats(vg.histogram_bin_edges(vg.zeros(0), 2), { 3 }, { 0, 0.5, 1 })
  end)

  it("estimates the numbers of bins that NumPy does", function()
    local x = (vg.arange(256) / 50) ^ 3
    local numbers = { auto = 9, fd = 8, doane = 13, scott = 7, stone = 99, rice = 13, sturges = 9, sqrt = 16 }
    for name, count in pairs(numbers) do
      assert.equal(count + 1, #vg.histogram_bin_edges(x, name), name)
    end
  end)

  it("puts values at and beside even edges in the bins that a search finds", function()
    for _, case in ipairs {
      { "float64", 0.1, 0.7, 1000 }, { "float64", -1e300, 1e300, 7 }, { "float64", 1, 1 + 9 * 2 ^ -52, 7 },
      { "float32", -3.3, 1e-3, 997 }, { "float32", 1e6, 1e6 + 1, 13 }, { "float32", 0.3, 77, 2 ^ 16 + 1 },
      { "float32", 1 + 2 ^ -24 - 1e-12, 1 + 2 ^ -24 + 1e-12, 1 }, { "float16", -2.1, 5, 300 },
    } do
      local dtype, range, count = case[1], { case[2], case[3] }, case[4]
      local edges = vg.histogram_bin_edges(vg.array(range, dtype), count, range)
      local x = vg.concatenate { edges, vg.nextafter(edges, inf), vg.nextafter(edges, -inf) }
      local function agrees(data, given)
        local weights = vg.arange(#data):astype("float64") -- so that misplaced values cannot make up for each other
        local found, used = vg.histogram(data, count, given, { weights = weights })
        assert.is_true(found == vg.histogram(data, used, { weights = weights }), dtype .. " " .. count)
      end
      agrees(vg.concatenate { x, vg.array({ nan, inf, -inf }, dtype) }, range)
      agrees(x:clip(edges[1], edges[-1]))
    end
  end)

  it("makes histograms in several dimensions", function()
    local x, y = vg.array { 0, 0, 2, 2, 2 }, vg.array { 0, 3, 3, 3, 1 }
    local found, along_x, along_y = vg.histogram2d(x, y, { 2, 3 })
    floats(found, { 2, 3 }, { 1, 0, 1, 0, 1, 2 })
    floats(along_x, { 3 }, { 0, 1, 2 })
    floats(along_y, { 4 }, { 0, 1, 2, 3 })
    floats(vg.histogram2d(x, y, { 0, 1, 2 }), { 2, 2 }, { 1, 0, 0, 1 })
    local density, edges = vg.histogramdd(vg.stack({ x, y }, 2), { bins = { 1, { 0, 2, 3 } }, density = true })
    floats(density, { 1, 2 }, { 0.1, 0.3 })
    floats(edges[1], { 2 }, { 0, 2 })
  end)

  it("interpolates", function()
    local xp, fp = { 0, 1, 3 }, { 10, 20, 0 }
    floats(vg.interp({ -1, 0, 0.5, 2, 3, 4, nan }, xp, fp), { 7 }, { 10, 10, 15, 10, 0, 0, nan })
    floats(vg.interp({ -1, 3, 4 }, xp, fp, -7, 7), { 3 }, { -7, 0, 7 })
    floats(vg.interp({ 3.5, -3 }, xp, fp, { period = 4 }), { 2 }, { 5, 20 })
    floats(vg.interp({ 0, 0.5, 2 }, xp, { 1, inf, inf }), { 3 }, { 1, inf, inf })
    floats(vg.grad(function(x) return vg.interp(x, xp, fp):sum() end)(vg.array { 0.5, 1, 9 }), { 3 }, { 10, -10, 0 })
  end)

  it("says what is wrong", function()
    local x = vg.array { 1, 2, 3 }
    raises(function() vg.quantile(x, 50) end, "q must be from 0 to 1")
    raises(function() vg.percentile(x, nan) end, "q must be from 0 to 100")
    raises(function() vg.jit(vg.quantile)(x, 2):item() end, "quantile: q must be from 0 to 1")
    raises(function() vg.quantile(x, 0.5, { method = "best" }) end, "linear", "best")
    raises(function() vg.quantile(vg.zeros(0), 0.5) end, "at least one element")
    raises(function() vg.nanargmax { nan, nan } end, "every element", "NaN")
    raises(function() vg.average(x, { weights = { 1, -1, 0 } }) end, "sum to zero")
    raises(function() vg.average(x, { weights = { 1 } }) end, "{1}", "{3}")
    raises(function() vg.cov(x, { 1, 2 }) end, "3 observations")
    raises(function() vg.cov(x, { fweights = x / 2 }) end, "whole")
    raises(function() vg.bincount { -1 } end, "negative")
    raises(function() vg.bincount { 0.5 } end, "whole")
    raises(function() vg.histogram { 1, nan } end, "give a range")
    raises(function() vg.histogram(x, 0) end, "at least 1")
    raises(function() vg.histogram(x, { 2, 1 }) end, "must rise")
    raises(function() vg.histogram(x, 2, { 2, 1 }) end, "range")
    raises(function() vg.histogram({ 1, 1 + 2 ^ -52 }, 10) end, "cannot split")
    raises(function() vg.histogram(x, "auto", { weights = x }) end, "weighted")
    raises(function() vg.histogram2d(x, { 1, 2 }) end, "3 and 2 points")
    raises(function() vg.interp(1, x, { 1 }) end, "xp has 3", "fp has 1")
  end)
end)
