-- Tensors as text.

local raises = require("spec.support").raises
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local function contents(x) return (tostring(x):gsub("\n[^\n]*$", "")) end

tensors.on_each_device("tostring", function(device)
  it("aligns the elements, and ends with the dtype, shape and device", function()
    local want = "[[  1.50  -2.00]\n [100.00   0.25]]\nfloat32 {2, 2} on " .. device
    assert.equal(want, tostring(vg.array({ { 1.5, -2 }, { 100, 0.25 } }, "float32")))
  end)

  it(
    "parts the blocks of higher dimensions",
    function() assert.equal("[[[1 2]]\n\n [[3 4]]]", contents(tensors.counting({ 2, 1, 2 }, "int8"))) end
  )

  it("shows bools, special values, wide integers and empty tensors", function()
    assert.equal("[ true false]", contents(vg.array { true, false }))
    assert.equal("[ nan -inf  0.5]", contents(vg.array { vg.nan, -vg.inf, 0.5 }))
    assert.equal("[18446744073709551615]", contents(vg.array { -1ULL }))
    assert.equal("[]\nfloat64 {0, 3} on " .. device, tostring(vg.zeros(0, 3)))
  end)

  it("shows up to eight decimals, and no digit that the dtype does not hold", function()
    assert.equal("[0.33333333 0.30000000]", contents(vg.array { 1 / 3, 0.1 + 0.2 }))
    assert.equal("[123456.70000      0.12345]", contents(vg.array({ 123456.7, 0.12345 }, "float32")))
    assert.equal("[100   0]", contents(vg.array { 100, 0 }))
  end)

  it("turns to exponents for very large and very small numbers", function()
    assert.equal("[1.0e-07 2.5e+00]", contents(vg.array { 1e-7, 2.5 }))
    assert.equal("[1e+300]", contents(vg.array { 1e300 }))
  end)

  it("elides past 1000 elements, and wraps long rows", function()
    assert.equal("[   0    1    2 ...  998  999 1000]", contents(vg.arange(1001)))
    local whole = contents(vg.arange(1000))
    assert.equal(1000, select(2, whole:gsub("%d+", "")))
    for line in whole:gmatch("[^\n]+") do
      assert.is_true(#line <= 80)
    end
    assert.equal(6 * 6, select(2, contents(vg.ones(1):broadcast_to(20000, 20000)):gsub("1", "")))
  end)

  it("shows a 0-d tensor as a bare number, also when it is joined to text", function()
    assert.equal("0.1", tostring(vg.array(0.1, "float32")))
    assert.equal("loss 2.5", "loss " .. vg.mean { 2, 3 })
    assert.equal("2 items", vg.count_nonzero { 2, 3 } .. " items")
  end)

  it("says that a tensor was freed", function()
    local x = vg.zeros(2)
    x:free()
    assert.matches("freed", tostring(x))
  end)
end)

describe("print options", function()
  local before = vg.get_printoptions()
  after_each(function() vg.set_printoptions(before) end)
  local function shown(list) return (tostring(vg.array(list)):gsub("\nfloat64.*", "")) end

  it("set the digits, the elision and the width", function()
    vg.set_printoptions { precision = 3, suppress = true }
    assert.equal("[3.142 0.000]", shown { math.pi, 1e-9 })
    vg.set_printoptions { threshold = 4, edgeitems = 1 }
    assert.equal("[1.000 ... 0.333]", shown { 1, 2, 3, 4, 1 / 3 })
    vg.set_printoptions { linewidth = 6 }
    assert.equal("[1 2\n 3]", shown { 1, 2, 3 })
  end)

  it("change nothing if one is bad", function()
    raises(function() vg.set_printoptions { precision = 2, edgeitems = 0 } end, "edgeitems must be")
    assert.same(before, vg.get_printoptions())
  end)
end)
