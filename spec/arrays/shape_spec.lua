-- The functions that rearrange elements. Each element of `counting` is its own position, so it shows where it went.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, counting, raises = tensors.check, tensors.counting, support.raises

local SHAPE = { 2, 3, 4 }

-- `source` says which place of x each place of the result holds.
local function check_moved(got, shape, source)
  check(
    got,
    "int32",
    shape,
    tensors.tabulate(shape, function(at) return tensors.position(SHAPE, { source(unpack(at)) }) end)
  )
end

local function lists(pieces)
  for i, piece in ipairs(pieces) do
    pieces[i] = piece:tolist()
  end
  return pieces
end

tensors.on_each_device("rearranging", function()
  local x
  before_each(function() x = counting(SHAPE, "int32") end)

  it("reshapes in row-major order, whatever the layout", function()
    local in_order = counting({ 24 }):tolist()
    check(x:reshape(4, -1), "int32", { 4, 6 }, in_order)
    check(x:flatten(), "int32", { 24 }, in_order)
    check(counting({ 2, 3 }).T:reshape { 2, 3 }, "float64", { 2, 3 }, { 1, 4, 2, 5, 3, 6 })
    check(vg.zeros(0, 3):reshape(-1, 1), "float64", { 0, 1 }, {})
    raises(function() return x:reshape(5, -1) end, "24", "{5, -1}")
    raises(function() return x:reshape(-1, -1) end, "only one")
  end)

  it("permutes axes", function()
    check_moved(x.T, { 4, 3, 2 }, function(i, j, k) return k, j, i end)
    check_moved(x.mT, { 2, 4, 3 }, function(i, j, k) return i, k, j end)
    check_moved(x:swapaxes(1, -2), { 3, 2, 4 }, function(i, j, k) return j, i, k end)
    for _, y in ipairs {
      x:transpose { 2, 3, 1 },
      x:permute_dims(2, -1, 1),
      x:moveaxis(1, -1),
      x:moveaxis({ 3, 2 }, { 2, 1 }),
    } do
      check_moved(y, { 3, 4, 2 }, function(i, j, k) return k, i, j end)
    end
    raises(function() return x:transpose(1, 2) end, "swapaxes")
    raises(function() return x:transpose { 1, 1, 2 } end, "repeated")
    raises(function() return x:ravel().mT end, "mT", "two dimensions")
  end)

  it("adds and drops axes of size 1", function()
    assert.same({ { 3, 1 }, { 1, 3 } }, { vg.ones(3):unsqueeze({ dim = 2 }).shape, vg.ones(3):expand_dims().shape })
    local y = x:expand_dims { 1, -1 }
    assert.same({ 1, 2, 3, 4, 1 }, y.shape)
    assert.same({ SHAPE, { 1, 2, 3, 4 } }, { y:squeeze().shape, y:squeeze(-1).shape })
    raises(function() return y:squeeze(2) end, "axis 2", "size 2")
  end)

  it("broadcasts", function()
    check_moved(x[{ {}, { 1 } }]:broadcast_to(5, 2, 3, 4), { 5, 2, 3, 4 }, function(_, i, _, k) return i, 1, k end)
    raises(function() return x:broadcast_to(3, 4) end, "{2, 3, 4}", "{3, 4}")
  end)

  it("flips and rolls", function()
    check_moved(x:flip(), SHAPE, function(i, j, k) return 3 - i, 4 - j, 5 - k end)
    check_moved(x:flip { 1, -1 }, SHAPE, function(i, j, k) return 3 - i, j, 5 - k end)
    check_moved(x:roll({ 1, -5 }, { 2, 3 }), SHAPE, function(i, j, k) return i, (j - 2) % 3 + 1, k % 4 + 1 end)
    check(counting({ 2, 2 }):roll(1), "float64", { 2, 2 }, { 4, 1, 2, 3 })
  end)

  it("tiles and repeats", function()
    check_moved(x:tile(2, 1), { 2, 6, 4 }, function(i, j, k) return i, (j - 1) % 3 + 1, k end)
    check_moved(x:tile { 2, 1, 1, 1 }, { 2, 2, 3, 4 }, function(_, i, j, k) return i, j, k end)
    check_moved(x:repeat_(2, 2), { 2, 6, 4 }, function(i, j, k) return i, math.ceil(j / 2), k end)
    check_moved(x:repeat_({ 0, 3, 1 }, 2), { 2, 4, 4 }, function(i, j, k) return i, j < 4 and 2 or 3, k end)
    check(vg["repeat"]({ { 1 }, { 2 } }, 2), "float64", { 4 }, { 1, 1, 2, 2 })
    raises(function() return x:repeat_({ 1, -1 }, 1) end, "negative")
    raises(function() return x:repeat_({ 1, 1 }, 2) end, "3 items", "{2}")
  end)

  it("joins", function()
    check_moved(
      vg.concatenate({ x, x[{ {}, { 1, 0 } }], x[{ {}, { 1 } }] }, 2),
      { 2, 4, 4 },
      function(i, j, k) return i, (j - 1) % 3 + 1, k end
    )
    check_moved(vg.stack({ x[1], x[2] }, -1), { 3, 4, 2 }, function(i, j, k) return k, i, j end)
    raises(function() return vg.concatenate { x, x.T } end, "item 2", "{4, 3, 2}")
    raises(function() return vg.stack { x, x[1] } end, "item 2", "{3, 4}")
    check(vg.concatenate({ { { 1 }, { 2 } }, { 3 } }, { axis = false }), "float64", { 3 }, { 1, 2, 3 })
    check(vg.take_along_axis({ { 4, 5 }, { 6, 7 } }, { 3, 2 }, false), "float64", { 2 }, { 6, 5 })
    raises(function() return vg.concatenate {} end, "at least one")
  end)

  it("splits into a list, cutting after the given items", function()
    local v = counting { 6 }
    assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, lists(v:split(2)))
    assert.same({ { 1, 2 }, { 3, 4, 5 }, { 6 }, {} }, lists(v:split { 2, -1, 9 }))
    assert.same({ { 1, 2 }, { 3, 4 }, { 5 }, { 6 } }, lists(v:array_split(4)))
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, lists(v:reshape(2, 3):unstack(2)))
    raises(function() return v:split(4) end, "6 items", "4 equal")
    raises(function() return v:array_split(2 ^ 30) end, "2^22")
  end)

  it("pads in every mode, even by more than the length", function()
    for mode, want in pairs {
      constant = { 0, 0, 0, 0, 1, 2, 3, 0 },
      edge = { 1, 1, 1, 1, 1, 2, 3, 3 },
      wrap = { 3, 1, 2, 3, 1, 2, 3, 1 },
      reflect = { 1, 2, 3, 2, 1, 2, 3, 2 },
      maximum = { 3, 3, 3, 3, 1, 2, 3, 3 },
      minimum = { 1, 1, 1, 1, 1, 2, 3, 1 },
      mean = { 2, 2, 2, 2, 1, 2, 3, 2 },
      symmetric = { 3, 3, 2, 1, 1, 2, 3, 3 },
    } do
      check(counting({ 3 }):pad({ 4, 1 }, mode), "float64", { 8 }, want)
    end
    local padded = vg.pad({ { 1 } }, { { 1, 0 }, { 0, 1 } }, { constant_values = { 8, 9 } })
    check(padded, "float64", { 2, 2 }, { 8, 9, 1, 9 })
    raises(function() return x:pad(-1) end, "negative")
    raises(function() return x:pad(1, "mirror") end, "mirror", "reflect")
  end)

  it("sees the same bytes as another dtype", function()
    check(vg.array({ 1, -2 }, "float32"):view("uint32"), "uint32", { 2 }, { 0x3f800000, 0xc0000000 })
    check(vg.array({ 9, 1, 2 }, "uint8")[{ { 2, 3 } }]:view("uint16"), "uint16", { 1 }, { 0x0201 })
    raises(function() return vg.zeros(3, "int8"):view("int16") end, "last axis")
  end)
end)

tensors.on_each_device("roll", function()
  it("takes traced shifts", function()
    local x = vg.arange(6):reshape(2, 3)
    local roll = vg.jit(function(y, by) return y:roll(by), y:roll({ 1, by }, { 1, 2 }) end)
    for by = -7, 7, 2 do
      local flat, both = roll(x, by)
      assert.is_true(flat == x:roll(by) and both == x:roll({ 1, by }, { 1, 2 }))
    end
    local each = vg.vmap(vg.roll, { in_axes = { false, 1 } })
    check(each(x[1], vg.array { 1, -1 }), "float64", { 2, 3 }, { 2, 0, 1, 1, 2, 0 })
    check(vg.jit(vg.roll)(vg.zeros(0), 1), "float64", { 0 }, {})
    raises(function() roll(x, 0.5):tolist() end, "0.5")
  end)
end)

describe("vg.matrix_transpose", function()
  it(
    "turns each matrix of a batch",
    function()
      check(vg.matrix_transpose(counting { 2, 2, 2 }), "float64", { 2, 2, 2 }, { 1, 3, 2, 4, 5, 7, 6, 8 })
    end
  )
end)
