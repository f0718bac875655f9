-- The functions that make tensors, and a tensor's properties.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

tensors.on_each_device("creation", function(device)
  it("makes a tensor from nested lists", function()
    local x = vg.array { { 1, 2, 3 }, { 4, 5, 6.5 } }
    assert.same({ { 1, 2, 3 }, { 4, 5, 6.5 } }, x:tolist())
    assert.same(
      { { 2, 3 }, "float64", 2, 6, 48, device, 2 },
      { x.shape, x.dtype, x.ndim, x.size, x.nbytes, x.device, #x }
    )
  end)

  it("infers the dtype from the items", function()
    check(vg.array { true, false }, "bool", { 2 }, { true, false })
    check(vg.array { true, 2 }, "float64", { 2 }, { 1, 2 })
    check(vg.array { 1LL, 2 }, "int64", { 2 }, { 1, 2 })
    check(vg.array { 1LL, 2.5 }, "float64", { 2 }, { 1, 2.5 })
    check(vg.array { -1ULL }, "uint64", { 1 }, { -1ULL })
    check(vg.array(7), "float64", {}, { 7 })
    check(vg.array { {}, {} }, "float64", { 2, 0 }, {})
  end)

  it("stacks the tensors in a list, and lets numbers take their dtype", function()
    local v = vg.array({ 1, 2 }, "float32")
    check(vg.array { v, v * 2 }, "float32", { 2, 2 }, { 1, 2, 2, 4 })
    check(vg.array { { 5, 6 }, v }, "float64", { 2, 2 }, { 5, 6, 1, 2 })
    check(vg.array { 0.5, v:sum() }, "float32", { 2 }, { 0.5, 3 })
  end)

  it("takes a shape as a list or as numbers, and options by position or keyword", function()
    check(vg.zeros(1, 2), "float64", { 1, 2 }, { 0, 0 })
    check(vg.ones({ 2 }, "int8"), "int8", { 2 }, { 1, 1 })
    check(vg.ones(2, 1, { dtype = "bool" }), "bool", { 2, 1 }, { true, true })
    check(vg.zeros {}, "float64", {}, { 0 })
    assert.same({ 0, 3 }, vg.empty(0, 3).shape)
    assert.same({ "cpu", "cpu" }, { vg.ones(2, { device = "cpu" }).device, vg.ones(2, { device = "auto" }).device })
  end)

  it("fills with a number, a boolean or a row", function()
    check(vg.full(2, 7), "float64", { 2 }, { 7, 7 })
    check(vg.full({ 1 }, true), "bool", { 1 }, { true })
    check(vg.full({ 1 }, 9007199254740993LL), "int64", { 1 }, { 9007199254740993LL })
    check(vg.full({ 2, 2 }, { 1, 2 }, "uint8"), "uint8", { 2, 2 }, { 1, 2, 1, 2 })
  end)

  it("copies the type of another tensor", function()
    local x = vg.ones({ 1, 2 }, "int16")
    check(x:zeros_like(), "int16", { 1, 2 }, { 0, 0 })
    check(x:ones_like { dtype = "float32", shape = { 1 } }, "float32", { 1 }, { 1 })
    check(x:full_like(-3), "int16", { 1, 2 }, { -3, -3 })
    assert.equal("cpu", x:to("cpu"):empty_like().device)
  end)

  it("counts with arange, from 0 and short of the end", function()
    check(vg.arange(3), "float64", { 3 }, { 0, 1, 2 })
    check(vg.arange(1, 0, -0.25), "float64", { 4 }, { 1, 0.75, 0.5, 0.25 })
    check(vg.arange(-0x7000000000000000LL, 0x7000000000000000LL, 7 * 2 ^ 60):sign(), "int64", { 2 }, { -1, 0 })
    check(vg.arange(5, 2), "float64", { 0 }, {})
    check(vg.arange(255, 0, -100, "uint8"), "uint8", { 3 }, { 255, 155, 55 })
    check(
      vg.arange(9007199254740993LL, 9007199254740995LL),
      "int64",
      { 2 },
      { 9007199254740993LL, 9007199254740994LL }
    )
  end)

  it("spaces numbers evenly, and ends exactly on the last", function()
    check(vg.linspace(0, 1, 4, { endpoint = false }), "float64", { 4 }, { 0, 0.25, 0.5, 0.75 })
    check(vg.linspace(2, 9, 1), "float64", { 1 }, { 2 })
    check(vg.linspace(-1, 1, 4, { dtype = "int32" }), "int32", { 4 }, { -1, -1, 0, 1 })
    check(vg.linspace(vg.array({ 0, 2 }, "float32"), 4, 3), "float32", { 3, 2 }, { 0, 2, 2, 3, 4, 4 })
    check(select(2, vg.linspace(0, 1, 5, { retstep = true })), "float64", {}, { 0.25 })
    check(vg.logspace(0, 3, 4, { base = 2 }), "float64", { 4 }, { 1, 2, 4, 8 }, 1e-15)
    assert.equal(1, vg.linspace(0, 1)[50]) -- 49 * (1 / 49) is not 1
  end)

  it("makes and keeps triangles and diagonals", function()
    local shape, x = { 3, 4 }, tensors.counting { 3, 4 }
    for k = -4, 5 do
      local function where(holds, keeps)
        return tensors.tabulate(
          shape,
          function(at) return not holds(at[2] - at[1]) and 0 or keeps and tensors.position(shape, at) or 1 end
        )
      end
      check(vg.eye(3, 4, k), "float64", shape, where(function(d) return d == k end))
      check(vg.tri(3, { M = 4, k = k }), "float64", shape, where(function(d) return d <= k end))
      check(x:tril(k), "float64", shape, where(function(d) return d <= k end, true))
      check(x:triu(k), "float64", shape, where(function(d) return d >= k end, true))
    end
    check(vg.identity(2, "int8"), "int8", { 2, 2 }, { 1, 0, 0, 1 })
  end)

  it("makes coordinate grids", function()
    local x, y = vg.meshgrid({ 1, 2, 3 }, { 8, 9 })
    check(x, "float64", { 2, 3 }, { 1, 2, 3, 1, 2, 3 })
    check(y, "float64", { 2, 3 }, { 8, 8, 8, 9, 9, 9 })
    x, y = vg.meshgrid({ 1, 2, 3 }, { 8, 9 }, { indexing = "ij", sparse = true })
    assert.same({ { 3, 1 }, { 1, 2 } }, { x.shape, y.shape })
  end)
end)

describe("creation", function()
  it("holds both ends of each integer dtype, and refuses the numbers beyond", function()
    for _, dtype in ipairs(tensors.INTEGERS) do
      local width = tonumber(dtype:match("%d+"))
      local low = dtype:find("^u") and 0 or -2 ^ (width - 1)
      local high = dtype:find("^u") and bit.rshift(-1ULL, 64 - width) or bit.rshift(-1LL, 65 - width)
      local ends = vg.array({ low, high }, dtype):tolist()
      assert.is_true(ends[1] == low and ends[2] == high, dtype)
      for _, bad in ipairs { low * 1.01 - 1, low + 2 ^ width, 0.5, vg.nan, vg.inf } do
        raises(function() return vg.array({ bad }, dtype) end, "does not fit " .. dtype)
        raises(function() return vg.full(2, bad, dtype) end, "does not fit " .. dtype)
      end
    end
    raises(function() return vg.linspace(0, 300, 3, { dtype = "uint8" }) end, "300", "uint8")
    raises(function() return vg.arange(250, 260, 1, "uint8") end, "259", "uint8")
  end)

  it("refuses lists that are not a block of numbers", function()
    local cycle, mixed = {}, { vg.ones(1) }
    cycle[1], mixed[2], mixed[3] = cycle, mixed, mixed
    raises(function() return vg.array { { 1, 2 }, { 3 } } end, "differ in length", "2 and 1")
    raises(function() return vg.array { 1, { 2 } } end, "different depths")
    raises(function() return vg.array { 1, "2" } end, "string")
    raises(function() return vg.array { 1, nil, 3 } end, "gaps")
    raises(function() return vg.array { 1, dtype = "int8" } end, "key 'dtype'")
    raises(function() return vg.array(cycle) end, "contain themselves")
    raises(function() return vg.array(mixed) end, "contain themselves")
  end)

  it("refuses at once what is past its limits", function()
    local nested = {}
    for _ = 1, 12 do
      nested = support.random(1).list(10, function() return nested end)
    end
    raises(function() return vg.array(nested) end, "2^31")
    raises(function() return vg.zeros(2 ^ 21, 2 ^ 21) end, "2^40")
    raises(function() return vg.zeros(2 ^ 40) end, "memory")
    raises(function()
      return tensors.counting(support.random(1).list(17, function() return 1 end))
    end, "17", "16")
    raises(function() return vg.arange(0, 1, 0) end, "step")
  end)
end)
