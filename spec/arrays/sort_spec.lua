-- Sorting, selecting and searching.

local vg = require "vgpu"
local sorting = require "spec.support.sorting"
local support = require "spec.support"
local tensors = require "spec.support.tensors"

local check, data, raises = tensors.check, sorting.data, support.raises
local nan, inf = 0 / 0, math.huge

tensors.on_each_device("sorting", function(device)
  it("agrees with a stable sort in Lua, for each dtype", function()
    for _, dtype in ipairs { "int32", "uint32", "int64", "uint64", "int8", "float32", "float64", "float16" } do
      local selects = device == "cpu" or dtype == "float32" -- on GL, selecting compiles a gather for each dtype
      sorting.check_sorts(data("spread", dtype, 3, 20), true, not selects)
      sorting.check_sorts(data(dtype:find("int") and "few" or "special", dtype, 3, 20), true, not selects)
      sorting.check_sorts(data(dtype:find("int") and "few" or "special", dtype, 3, 300), true, not selects)
    end
    sorting.check_sorts(data("close", "float64", 2, 300), true, device == "gl")
    check(vg.sort { true, false, true }, "bool", { 3 }, { false, true, true })
  end)

  it("orders the ends of the 64-bit integers", function()
    check(vg.argsort { 0x7fffffffffffffffLL, 0LL, -0x7fffffffffffffffLL - 1, -1LL }, "int64", { 4 }, { 3, 4, 2, 1 })
    check(vg.argsort { -1ULL, 0ULL, 0x8000000000000000ULL, -2ULL }, "int64", { 4 }, { 2, 3, 4, 1 })
  end)

  it("finds places from either side", function()
    for _, dtype in ipairs { "float32", "float64" } do
      sorting.check_searches(data("special", dtype, 1, 50), data("special", dtype, 3, 33))
    end
    for _, dtype in ipairs { "int32", "uint32", "int64", "uint64", "int8" } do
      sorting.check_searches(data("few", dtype, 1, 5), data("few", dtype, 1, 21))
    end
  end)

  it("works under jit and vmap", function()
    local x = vg.array { { 3, 1, 2 }, { 0, 9, 4 } }
    check(vg.jit(vg.vmap(vg.sort, { in_axes = 2 }))(x), "float64", { 3, 2 }, { 0, 3, 1, 9, 2, 4 })
    local place = vg.jit(function(row, value) return vg.searchsorted(row:sort(), value) end)
    check(vg.vmap(place)(x, vg.array { { 2.5, 0 }, { 2.5, 10 } }), "int64", { 2, 2 }, { 3, 1, 2, 4 })
    check(vg.vmap(place, { in_axes = { false, 1 } })(x[1], x), "int64", { 2, 3 }, { 3, 1, 2, 1, 4, 4 })
    check(place(x[2], 4), "int64", {}, { 2 })
  end)

  it("sends each derivative where its element went", function()
    local x, weights = vg.array { { 3, 1, 2 }, { 0, 9, 4 } }, vg.array { 1, 10, 100 }
    local function loss(row) return (row:sort() * weights):sum() end
    check(vg.grad(loss)(x), "float64", { 2, 3 }, { 100, 1, 10, 1, 100, 10 })
    check(vg.vmap(vg.grad(loss))(x), "float64", { 2, 3 }, { 100, 1, 10, 1, 100, 10 })
    local function top(a) return (a:topk(2) ^ 2):sum() end
    check(vg.grad(top)(x), "float64", { 2, 3 }, { 6, 0, 4, 0, 18, 8 })
  end)
end)

describe("sorting on the CPU", function()
  tensors.configure { device = "cpu", threads = 3 }

  it("is right at every length around those of its networks and batches", function()
    for length = 1, 290 do
      sorting.check_sorts(data(length % 2 == 0 and "spread" or "few", "int32", 1, length))
      if length < 150 then sorting.check_sorts(data("close", "float64", 1, length)) end
    end
  end)

  it("is right on patterns that trouble a quicksort", function()
    for _, pattern in ipairs { "equal", "falling", "pipe", "few", "close" } do
      sorting.check_sorts(data(pattern, "float64", 1, 3000))
      sorting.check_sorts(data(pattern, "float32", 1, 3000))
    end
  end)

  it("shares one long row, or many short ones, among threads", function()
    sorting.check_sorts(data("special", "float32", 1, 33000))
    sorting.check_sorts(data("close", "float64", 1, 33000))
    sorting.check_sorts(data("special", "float64", 3301, 10))
    sorting.check_searches(data("special", "float64", 1, 999), data("special", "float64", 1, 17000))
  end)

  it("partitions long rows", function()
    for dtype, pattern in pairs { float64 = "special", int32 = "few", uint64 = "few", float32 = "spread" } do
      local x = data(pattern, dtype, 3, 1024)
      local sorted, every = x:sort(), vg.arange(1, 1025, 1, "int64"):broadcast_to(3, 1024)
      for _, k in ipairs { 1, 400, -1 } do
        local parted = x:partition(k)
        assert.is_true(x:argpartition(k):sort() == every)
        assert.is_true(vg.array_equal(parted[{ {}, k }], sorted[{ {}, k }], true))
        assert.is_true(vg.array_equal(parted[{ {}, { 1, k } }]:sort(), sorted[{ {}, { 1, k } }], true))
      end
    end
  end)

  it("keeps the bits and the order of NaNs", function()
    local bits = vg.array({ 0xffc00002, 0x3f800000, 0x7fc00001, 0x80000000, 0 }, "uint32")
    local sorted = bits:view("float32"):sort()
    check(sorted:view("uint32"), "uint32", { 5 }, { 0x80000000, 0, 0x3f800000, 0xffc00002, 0x7fc00001 })
  end)

  it("has second derivatives", function()
    local hessian = vg.hessian(function(x) return x:sort()[{ { 2, 3 } }]:prod() end)(vg.array { 5, 1, 3 })
    check(hessian, "float64", { 3, 3 }, { 0, 0, 1, 0, 0, 0, 1, 0, 0 })
  end)
end)

describe("sorting under other limits", function()
  local function run(env, body)
    local script = [[
      package.path = "./?.lua;./?/init.lua;" .. package.path
      local vg, sorting = require "vgpu", require "spec.support.sorting"
      local data = sorting.data
    ]] .. body .. " print(vg.stats().fallbacks)"
    return tonumber(support.succeeds(support.run_lua(script, { env = env })))
  end

  it("is right without vector instructions", function()
    assert.equal(0, run({ VGPU_SIMD = "baseline", VGPU_DEVICE = "cpu" }, [[
      for _, length in ipairs { 1, 2, 16, 17, 100, 9000 } do
        sorting.check_sorts(data("special", "float32", 1, length), length < 200)
        sorting.check_sorts(data("close", "float64", 1, length), length < 200)
      end]]))
  end)

  it("takes rows and values in parts on a GPU with small blocks", function()
    assert.equal(0, run({ VGPU_GL = "es,block=65536,bindings=4,loops=2048,groups=3", VGPU_DEVICE = "gl" }, [[
      sorting.check_sorts(data("special", "float32", 5, 3001), false, true)
      sorting.check_sorts(data("few", "int64", 71, 127), false, true)
      sorting.check_searches(data("few", "int64", 1, 99), data("few", "int64", 1, 17001))]]))
  end)

  it("counts a fallback for a row that fits no block", function()
    assert.equal(1, run({ VGPU_GL = "block=65536", VGPU_DEVICE = "gl" }, [[
      assert(data("falling", "float32", 1, 9000):argsort():tolist()[1][1] == 9000)]]))
  end)
end)

describe("ordering", function()
  tensors.configure { device = "cpu" }
  local x = vg.array { { 3, 1, 2 }, { 0, 9, 2 } }

  it("takes an axis, or flattens", function()
    check(vg.sort(x, 1), "float64", { 2, 3 }, { 0, 1, 2, 3, 9, 2 })
    check(vg.argsort(x, { axis = 1, kind = "mergesort" }), "int64", { 2, 3 }, { 2, 1, 1, 1, 2, 2 })
    check(vg.sort(x, { axis = false, stable = true }), "float64", { 6 }, { 0, 1, 2, 2, 3, 9 })
    check(vg.sort(vg.zeros { 2, 0 }), "float64", { 2, 0 }, {})
    check(vg.argsort(vg.zeros { 0, 2 }), "int64", { 0, 2 }, {})
    check(vg.argsort(vg.array(4)), "int64", { 1 }, { 1 })
  end)

  it("sorts and searches complex numbers by their real parts first, with NaNs last", function()
    local z = vg.complex(vg.array { 2, nan, 1, 1, 0, nan }, vg.array { 0, 1, 5, -5, nan, nan })
    check(z:argsort(), "int64", { 6 }, { 4, 3, 1, 5, 2, 6 })
    check(z:argsort { descending = true }, "int64", { 6 }, { 1, 3, 4, 5, 2, 6 })
    check(vg.searchsorted(z:sort(), z), "int64", { 6 }, { 3, 5, 2, 1, 4, 6 })
    check(vg.searchsorted(z:sort(), 2, "right"), "int64", {}, { 4 })
    check(vg.sort_complex(z):imag(), "float64", { 6 }, { -5, 5, 0, nan, 1, nan })
    check(vg.sort_complex(vg.array({ 3, 1 }, "int8")):real(), "float32", { 2 }, { 1, 3 })
  end)

  it("sorts by several keys, the last first", function()
    check(vg.lexsort { { 9, 4, 0, 4, 0 }, vg.array({ 1, 5, 1, 4, 3 }, "int8") }, "int64", { 5 }, { 3, 1, 5, 4, 2 })
    check(vg.lexsort(x), "int64", { 3 }, { 1, 3, 2 })
  end)

  it("partitions and selects", function()
    assert.equal(2, vg.partition({ 5, 1, 4, 2 }, 2)[2])
    assert.equal(1, vg.argpartition({ 5, 1, 4, 2 }, { 1, -1 })[4])
    local largest, positions = vg.topk(x, 1, 1)
    check(largest, "float64", { 1, 3 }, { 3, 9, 2 })
    check(positions, "int64", { 1, 3 }, { 1, 2, 1 })
    check(vg.topk(x, 0), "float64", { 2, 0 }, {})
    check(vg.kthvalue(x, 2), "float64", { 2 }, { 2, 2 })
  end)

  it("searches with a sorter, in nothing, and for numbers that the dtype cannot hold", function()
    check(vg.searchsorted({ 30, 10, 20 }, { 15, 30 }, { sorter = { 2, 3, 1 } }), "int64", { 2 }, { 2, 3 })
    check(vg.searchsorted(vg.zeros(0), x[1]), "int64", { 3 }, { 1, 1, 1 })
    local bytes = vg.array({ 1, 2, 255 }, "uint8")
    for value, place in pairs { [-1] = 1, [1.5] = 2, [255] = 3, [256] = 4, [inf] = 4 } do
      check(vg.searchsorted(bytes, value), "int64", {}, { place })
      check(vg.jit(vg.searchsorted)(bytes, value), "int64", {}, { place })
    end
  end)

  it("numbers bins as NumPy does", function()
    local points = { -1, 0, 0.5, 2, nan }
    check(vg.digitize(points, { 0, 1, 2 }), "int64", { 5 }, { 0, 1, 1, 3, 3 })
    check(vg.digitize(points, { 0, 1, 2 }, true), "int64", { 5 }, { 0, 0, 1, 2, 3 })
    check(vg.digitize(points, { 2, 1, 0 }), "int64", { 5 }, { 3, 2, 2, 0, 0 })
  end)

  it("keeps running extremes, which NaN spoils", function()
    check(vg.cummax { 1, 3, 2, nan, 5 }, "float64", { 5 }, { 1, 3, 3, nan, nan })
    check(vg.cummin(x:astype("int8"), 2), "int8", { 2, 3 }, { 3, 1, 1, 0, 0, 0 })
  end)

  it("says what is wrong", function()
    raises(function() vg.sort(vg.array(1)) end, "sort", "one dimension")
    raises(function() vg.sort(x, 0) end, "axes start at 1")
    raises(function() vg.sort(x, { kind = "bubble" }) end, "kind", "bubble")
    raises(function() vg.partition(x, 0) end, "positions start at 1")
    raises(function() vg.partition(x, 4) end, "kth 4", "3 items")
    raises(function() vg.topk(x, 4) end, "from 0 to 3")
    raises(function() vg.kthvalue(x, 0) end, "from 1 to 3")
    raises(function() vg.lexsort { x, x[1] } end, "{2, 3}", "{3}")
    raises(function() vg.searchsorted(x, 1) end, "one dimension", "{2, 3}")
    raises(function() vg.searchsorted(x[1], 1, { sorter = { 1 } }) end, "sorter")
    raises(function() vg.digitize(1, { 1, 3, 2 }) end, "only rise or only fall")
  end)
end)
