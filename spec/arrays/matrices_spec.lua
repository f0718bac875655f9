-- Diagonals, triangles and turns, and the functions that make positions.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"
local worked = require "spec.support.worked"

local check, example, raises = tensors.check, worked.example, support.raises
local M = { { 1, 2, 3 }, { 4, 5, 6 } }

describe("diagonals", function()
  it("are read at any offset, across any two axes", function()
    local shape = { 3, 2, 4 }
    local x = tensors.counting(shape)
    for _, axes in ipairs { { 1, 2, 3 }, { 3, 1, 2 }, { 2, 3, 1 }, { 3, 2, 1 } } do
      local first, second, other = unpack(axes)
      for offset = -5, 5 do
        local want = {}
        for i = 1, shape[other] do
          for row = math.max(1, 1 - offset), math.min(shape[first], shape[second] - offset) do
            want[#want + 1] = tensors.position(shape, { [other] = i, [first] = row, [second] = row + offset })
          end
        end
        check(x:diagonal(offset, first, second), "float64", { shape[other], #want / shape[other] }, want)
      end
    end
  end)

  example("are made from vectors, and summed", {
    function(m) return vg.diag(m[1], -1), m:diag(1), vg.trace(m), vg.diagflat(m[{ {}, { 1 } }]) end,
    given = { M },
    want = { { { 0, 0, 0, 0 }, { 1, 0, 0, 0 }, { 0, 2, 0, 0 }, { 0, 0, 3, 0 } }, { 2, 6 }, 6, { { 1, 0 }, { 0, 4 } } },
    gl = true,
  })

  it("keep the dtype, and may be batched or empty", function()
    check(vg.diag_embed(vg.array({ { 1 }, { 2 } }, "int8"), 1), "int8", { 2, 2, 2 }, { 0, 1, 0, 0, 0, 2, 0, 0 })
    check(vg.diag({}, 1), "float64", { 1, 1 }, { 0 })
    check(vg.full({ 2, 2 }, 100, "int8"):trace(), "int64", {}, { 200 })
    vg.testing.assert_allclose(vg.diag { 2i, 1 }, { { 2i, 0 }, { 0, 1 } })
  end)

  it("of a view cost no copy of it", function()
    local x = vg.eval(vg.ones(300, 300):copy())
    local before = vg.stats()
    local diagonal = vg.eval(x.T:diagonal())
    assert.equal(300, #diagonal)
    assert.is_true(vg.stats().bytes_copied - before.bytes_copied < x.nbytes / 10)
  end)

  it("need matrices", function()
    raises(function() vg.diagonal { 1 } end, "two dimensions")
    raises(function() vg.diag(vg.ones(1, 1, 1)) end, "a vector or a matrix")
    raises(function() vg.trace(M, 0, 2, 2) end, "repeated")
    raises(function() vg.diag_indices_from(M) end, "one length")
    raises(function() vg.tril_indices_from { 1 } end, "matrix")
  end)
end)

describe("turns", function()
  example("go anticlockwise, and flips mirror", {
    function(m) return vg.rot90(m), m:rot90(2), m:rot90(1, { 2, 1 }), m:rot90(-4), vg.fliplr(m), vg.flipud(m) end,
    given = { M },
    want = {
      { { 3, 6 }, { 2, 5 }, { 1, 4 } },
      { { 6, 5, 4 }, { 3, 2, 1 } },
      { { 4, 1 }, { 5, 2 }, { 6, 3 } },
      M,
      { { 3, 2, 1 }, { 6, 5, 4 } },
      { { 4, 5, 6 }, { 1, 2, 3 } },
    },
  })

  it("and diagonals have derivatives, and map over lanes", function()
    local function f(m) return vg.diag(m:rot90():diagonal(-1):sin(), 1) * m:trace() end
    derivatives.check(f, vg.array(M))
    worked.check_lanes(f, vg.array(M))
  end)
end)

describe("positions", function()
  example("of diagonals and triangles index them", {
    function(m)
      local square = m[{ {}, { 1, 2 } }]
      return m[{ vg.diag_indices(2) }],
        square[{ vg.diag_indices_from(square) }],
        m[{ vg.tril_indices(2, 1, 3) }],
        m[{ vg.triu_indices(2) }],
        m[{ vg.tril_indices_from(m, -1) }],
        m[{ vg.triu_indices_from(m, 1) }],
        m[{ vg.ix_({ 2, 1 }, { true, false, true }) }]
    end,
    given = { M },
    want = { { 1, 5 }, { 1, 5 }, { 1, 2, 4, 5, 6 }, { 1, 2, 5 }, { 4 }, { 2, 3, 6 }, { { 4, 6 }, { 1, 3 } } },
  })

  it("in a grid start at 1", function()
    check(vg.indices { 2, 2 }, "int64", { 2, 2, 2 }, { 1, 1, 2, 2, 1, 2, 1, 2 })
    check(select(2, vg.indices({ 2, 3 }, { sparse = true })), "int64", { 1, 3 }, { 1, 2, 3 })
    check(vg.fromfunction(function(i, j) return 10 * i + j end, { 2, 2 }), "float64", { 2, 2 }, { 11, 12, 21, 22 })
  end)

  it("of the elements that are not zero come as rows", function()
    check(vg.argwhere { { 0, 5 }, { 7, 0 } }, "int64", { 2, 2 }, { 1, 2, 2, 1 })
    assert.same({ { 1, 0 }, { 0, 0 } }, { vg.argwhere(3).shape, vg.argwhere(0).shape })
  end)

  example("go from flat to one for each axis, and back", {
    function(flat)
      local rows, columns = vg.unravel_index(flat, { 3, 4 })
      return rows, columns, vg.ravel_multi_index({ rows, columns }, { 3, 4 }, { order = "F" })
    end,
    given = { { 1, 7, -1 } },
    dtype = "int32",
    want = { { 1, 2, 3 }, { 1, 3, 4 }, { 1, 8, 12 } },
    gives = { "int64" },
    gl = true,
  })

  it("out of range wrap, clip or raise", function()
    check(vg.ravel_multi_index({ { 4, -4 }, { 9, -1 } }, { 3, 4 }, { "wrap", "clip" }), "int64", { 2 }, { 4, 9 })
    check(vg.take({ 10, 20, 30 }, { 4, -1, 3, -4 }, { mode = "wrap" }), "float64", { 4 }, { 10, 30, 30, 30 })
    check(vg.take({ 10, 20, 30 }, { 4, 0 }, { mode = "clip" }), "float64", { 2 }, { 30, 10 })
    raises(function() vg.eval(vg.take({ 10, 20 }, { 0 }, { mode = "wrap" })) end, "position 0")
    for _, flat in ipairs { 0, 13, -13, 1.5, 2 ^ 32 + 1, -1ULL } do
      raises(function() vg.eval(vg.unravel_index(flat, { 3, 4 })) end, "position")
    end
    raises(function() vg.ravel_multi_index({ 1 }, { 3, 4 }) end, "1 axes")
  end)
end)
