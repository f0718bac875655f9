-- Putting tensors together and taking them apart, choosing among them, and NumPy's less common keywords for that.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"
local worked = require "spec.support.worked"

local check, example, raises = tensors.check, worked.example, support.raises
local M, V = { { 1, 2, 3 }, { 4, 5, 6 } }, { 7, 8, 9 }

local function shapes(...)
  return vg.tree_map(function(x) return tensors.show(x.shape) end, { ... })
end

describe("shapes", function()
  it("gain axes", function()
    assert.same({ "{1}", "{2, 3}" }, shapes(vg.atleast_1d(1, M)))
    assert.same({ "{1, 1}", "{1, 3}" }, shapes(vg.atleast_2d(1, V)))
    assert.same({ "{1, 1, 1}", "{1, 3, 1}", "{2, 3, 1}" }, shapes(vg.atleast_3d(1, V, M)))
    assert.same({ 1, 1, 3 }, vg.array(V, { ndmin = 3 }).shape)
  end)

  it("broadcast", function()
    assert.same({ 0, 2, 3 }, vg.broadcast_shapes({ 2, 1 }, 3, {}, { 0, 1, 1 }))
    check(select(2, vg.broadcast_arrays(M, V)), "float64", { 2, 3 }, { 7, 8, 9, 7, 8, 9 })
    raises(function() vg.broadcast_shapes({ 2, 3 }, { 2 }) end, "{2, 3} and {2}")
    assert.same(
      { true, false, false },
      { vg.array_equiv(V, { V, V }), vg.array_equiv(V, M), vg.array_equiv(V, { 7, 8 }) }
    )
  end)

  it("can be asked of lists too", function()
    assert.same({ { 2, 3 }, 2, 6, 3, 0 }, { vg.shape(M), vg.ndim(M), vg.size(M), vg.size(M, -1), vg.ndim(5) })
    assert.same({ true, true, false }, { vg.isscalar(1), vg.isscalar(1i), vg.isscalar(vg.array(1)) })
  end)

  it("have axes rolled, and elements read by columns", function()
    local x = vg.zeros(2, 3, 4)
    assert.same({ "{4, 2, 3}", "{3, 4, 2}", "{3, 2, 4}" }, shapes(x:rollaxis(3), x:rollaxis(1, 4), x:rollaxis(1, -1)))
    check(vg.ravel(M, "F"), "float64", { 6 }, { 1, 4, 2, 5, 3, 6 })
    check(vg.reshape(M, 3, -1, { order = "F" }), "float64", { 3, 2 }, { 1, 5, 4, 3, 2, 6 })
    raises(function() vg.flatten(M, 2) end, "order")
  end)
end)

describe("joining", function()
  example("goes by rows, columns or depth", {
    function(m, v) return vg.vstack { m, v }, vg.hstack { v, 0 }, vg.column_stack { v, m.T }, vg.dstack { v, -v } end,
    given = { M, V },
    dtype = "int32",
    want = {
      { M[1], M[2], V },
      { 7, 8, 9, 0 },
      { { 7, 1, 4 }, { 8, 2, 5 }, { 9, 3, 6 } },
      { { { 7, -7 }, { 8, -8 }, { 9, -9 } } },
    },
    gives = { "int32" },
    gl = true,
  })

  example("takes blocks, an appendix or repeats", {
    function(m, v)
      return vg.block { { m, m[{ {}, { 1 } }] }, { v, 0 } }, vg.append(m, 1), vg.resize(v, 2, 2), v:resize(5)
    end,
    given = { M, V },
    want = {
      { { 1, 2, 3, 1 }, { 4, 5, 6, 4 }, { 7, 8, 9, 0 } },
      { 1, 2, 3, 4, 5, 6, 1 },
      { { 7, 8 }, { 9, 7 } },
      { 7, 8, 9, 7, 8 },
    },
  })

  it("may cast", function()
    check(vg.stack({ { 1 }, { 2 } }, { dtype = "int8" }), "int8", { 2, 1 }, { 1, 2 })
    check(vg.hstack({ vg.ones(1), vg.ones(1, "int8") }, "float32"), "float32", { 2 }, { 1, 1 })
  end)

  it("is undone by splitting", function()
    check(vg.vsplit(M, 2)[2], "float64", { 1, 3 }, M[2])
    check(vg.hsplit(M, { 2 })[2], "float64", { 2, 1 }, { 3, 6 })
    check(vg.hsplit(V, 3)[2], "float64", { 1 }, { 8 })
    check(vg.dsplit({ M }, 3)[1], "float64", { 1, 2, 1 }, { 1, 4 })
    raises(function() vg.vsplit(V, 3) end, "two dimensions")
  end)

  it("refuses lists of blocks that make no sense", function()
    local cycle = {}
    cycle[1] = cycle
    raises(function() vg.block(cycle) end, "nested")
    raises(function() vg.block { { 1 }, 2 } end, "depths")
    raises(function() vg.block { {} } end, "empty")
  end)
end)

describe("items", function()
  example("are put in and taken out at a position that may be traced", {
    function(m, v, at)
      return vg.insert(v, at, { 0, 1 }), vg.delete(v, at), m:insert(at, { 0, 9 }, 2), v:insert(-1, 0)
    end,
    given = { M, V, 2 },
    want = { { 7, 0, 1, 8, 9 }, { 7, 9 }, { { 1, 0, 2, 3 }, { 4, 9, 5, 6 } }, { 7, 8, 0, 9 } },
  })

  it("go in and out at many positions as they would one by one", function()
    local random = support.random(5)
    for size = 1, 12 do
      local places = random.list(random.integer(0, 6), function() return random.integer(1, size) end)
      local more, fewer = {}, {}
      for item = 1, size do
        local before = #more
        for i, place in ipairs(places) do
          if place == item then more[#more + 1] = -i end
        end
        if #more == before then fewer[#fewer + 1] = item end
        more[#more + 1] = item
      end
      local x = tensors.counting { size }
      check(x:insert(places, -tensors.counting { #places }), "float64", { #more }, more)
      check(x:delete(places), "float64", { #fewer }, fewer)
    end
  end)

  it("cannot go in or out beyond the ends", function()
    check(vg.insert(V, 4, 0), "float64", { 4 }, { 7, 8, 9, 0 })
    for _, place in ipairs { 0, 5, -4 } do
      raises(function() vg.eval(vg.insert(V, place, 0)) end, "position")
      raises(function() vg.eval(vg.delete(V, place)) end, "position")
    end
    raises(function() vg.delete(V, { true }) end, "mask")
  end)

  example("are kept or dropped by a mask, or for being zero at the ends", {
    function(m, v)
      return vg.compress({ 0, 1 }, m, 2),
        vg.extract(m:gt(4), m),
        v:delete(v:eq(0)),
        vg.trim_zeros(v),
        v:trim_zeros("b"),
        vg.trim_zeros(m:pad(1))
    end,
    given = { M, { 0, 1, 0, 2, 0 } },
    want = { { { 2 }, { 5 } }, { 5, 6 }, { 1, 2 }, { 1, 0, 2 }, { 0, 1, 0, 2 }, M },
    eager = true,
  })
end)

describe("choosing", function()
  example("goes by position, or by the first condition that holds", {
    function(v, p)
      return vg.choose(p, { v, 0, -v }), p:choose({ v, 0 }, "clip"), vg.select({ v:gt(8), v:gt(7) }, { v, 1 }, -1)
    end,
    given = { V, { 3, 1, 2 } },
    want = { { -7, 8, 0 }, { 0, 8, 0 }, { -1, 1, 9 } },
    gl = true,
  })

  local function pieces(x) return vg.piecewise(x, { x:gt(0), x:gt(5) }, { vg.sqrt, 100, vg.negative }) end
  example("in piecewise goes by the last, and leaves no NaN in a derivative", {
    function(x)
      return pieces(x), vg.grad(function(at) return pieces(at):sum() end)(x), x:piecewise(x:lt(0), { 1 })
    end,
    given = { { -2, 4, 9 } },
    want = { { 2, 2, 100 }, { -1, 0.25, 0 }, { 1, 0, 0 } },
  })

  it("refuses lists that do not match", function()
    raises(function() vg.eval(vg.choose({ 3 }, { 1, 2 })) end, "position 3")
    raises(function() vg.select({ true }, { 1, 2 }) end, "a choice for each")
    raises(function() vg.select({ V }, { 1 }) end, "bool")
    raises(function() vg.piecewise(V, { true, true, true }, { 1, 2, 3 }) end, "functions")
  end)

  example("apply_along_axis puts the axes of a result in place of the one it took", {
    function(m)
      return vg.apply_along_axis(function(v, k) return k * (v[1] + v[-1]) end, 2, m, 10),
        vg.apply_along_axis(vg.diag, 1, m)
    end,
    given = { M },
    want = { { 40, 100 }, { { M[1], { 0, 0, 0 } }, { { 0, 0, 0 }, M[2] } } },
  })

  it("and joining have derivatives, and map over lanes", function()
    local function f(v)
      local m = vg.vstack { v:insert(2, v[3]):delete(1), vg.choose({ 2, 1, 2 }, { v, v * v }) }
      return vg.block { m, m:resize(2, 1) }:pad(2, "linear_ramp"):pad(4, "reflect", { reflect_type = "odd" })
    end
    derivatives.check(f, vg.array(V))
    worked.check_lanes(f, vg.array(V))
  end)
end)

describe("pad", function()
  example("ramps, reflects through the ends, and takes statistics of the nearest items", {
    function(v)
      return v:pad({ 2, 1 }, "linear_ramp", { end_values = { 5, 0 } }),
        v:pad({ 5, 3 }, "reflect", { reflect_type = "odd" }),
        v:pad({ 1, 4 }, "symmetric", { reflect_type = "odd" }),
        v:pad(1, "mean", { stat_length = 2 }),
        v:pad(1, "median")
    end,
    given = { { 1, 2, 4 } },
    want = {
      { 5, 3, 1, 2, 4, 0 },
      { -6, -5, -4, -2, 0, 1, 2, 4, 6, 7, 8 },
      { 1, 1, 2, 4, 4, 6, 7, 7 },
      { 1.5, 1, 2, 4, 3 },
      { 2, 1, 2, 4, 2 },
    },
  })

  it("refuses a keyword of another mode", function()
    raises(function() vg.pad(V, 1, "edge", { stat_length = 1 }) end, "stat_length", "edge")
  end)
end)

describe("ranges", function()
  it("may be geometric, with exact ends", function()
    check(vg.geomspace(-3, -81, 4), "float64", { 4 }, { -3, -9, -27, -81 }, 1e-15)
    assert.same({ 3, 81 }, vg.geomspace(3, 81, 2):tolist())
    check(vg.geomspace(1, 8, 3, false), "float64", { 3 }, { 1, 2, 4 }, 1e-15)
    raises(function() vg.geomspace(0, 1) end, "at 0")
  end)

  it("between tensors may lie along any axis", function()
    check(vg.linspace({ 0, 4 }, 8, 3, { axis = 2 }), "float64", { 2, 3 }, { 0, 4, 8, 4, 6, 8 })
    check(vg.logspace(0, 2, 3, { base = { 2, 3 }, axis = -1 }), "float64", { 2, 3 }, { 1, 2, 4, 1, 3, 9 }, 1e-15)
  end)

  it("may be complex, or of a half type that cannot count them", function()
    vg.testing.assert_allclose(vg.linspace(0, 2i, 3), { 0, 1i, 2i })
    vg.testing.assert_allclose(vg.geomspace(1i, 100i, 3), { 1i, 10i, 100i })
    assert.equal("complex64", vg.arange(3, { dtype = "complex64" }).dtype)
    assert.equal(257 * 3 + 1, vg.arange(0, 800, 3, "bfloat16")[258])
  end)
end)
