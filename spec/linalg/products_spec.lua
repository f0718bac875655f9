-- matmul, dot and outer: their shapes and dtypes, and their arithmetic against plain Lua loops.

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
    for _, columns in ipairs { 5, 33 } do
      local a, b, shape = counting { 2, 3 }, counting { 4, 3, columns }, { 2, 4, columns }
      check(
        a:dot(b),
        "float64",
        shape,
        tensors.tabulate(shape, function(at)
          return inner(a, b, function(t) return { at[1], t } end, function(t) return { at[2], t, at[3] } end)
        end)
      )
    end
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

-- ---- Larger sizes, on the CPU. Small whole numbers make every float product exact. ----

local random = support.random(7)

local function whole_numbers(shape, dtype)
  local size = 1
  for _, length in ipairs(shape) do size = size * length end
  return vg.eval(vg.array(random.list(size, function() return random.integer(-4, 4) end), dtype):reshape(shape))
end

local function multiply(a, b)
  local out = {}
  for i, row in ipairs(a) do
    local sums = {}
    for j = 1, #b[1] do sums[j] = 0 end
    for t, x in ipairs(row) do
      for j, y in ipairs(b[t]) do sums[j] = sums[j] + x * y end
    end
    out[i] = sums
  end
  return out
end

local function check_product(a, b, got)
  local want = vg.array(multiply(a:tolist(), b:tolist()), "int64"):astype(a.dtype)
  local shapes = ("%s %d x %d x %d"):format(a.dtype, a.shape[1], a.shape[2], b.shape[2])
  assert.is_true((got or a:matmul(b)) == want, shapes)
end

-- Each makes a matrix of the given shape that lies in memory in its own way.
local LAYOUTS = {
  function(m, n, dtype) return whole_numbers({ m, n }, dtype) end,
  function(m, n, dtype) return whole_numbers({ n, m }, dtype).T end,
  function(m, n, dtype) return whole_numbers({ m + 1, n + 3 }, dtype)[{ { 2, -1 }, { 2, -3 } }] end,
  function(m, n, dtype) return whole_numbers({ m, 2 * n }, dtype)[{ { -1, 1, -1 }, { 1, -1, 2 } }] end,
  function(m, n, dtype) return whole_numbers({ n }, dtype):broadcast_to { m, n } end,
}

describe("matmul", function()
  for _, dtype in ipairs { "float32", "float64", "int8", "int16", "int32", "int64" } do
    it("is right for " .. dtype .. " of any shape and layout", function()
      local lengths = { 1, 1, 2, 3, 4, 7, 8, 16, 17, 24, 33, 53, 70, 200, 270 }
      for _ = 1, 80 do
        local m, k, n = random.pick(lengths), random.pick(lengths), random.pick(lengths)
        check_product(random.pick(LAYOUTS)(m, k, dtype), random.pick(LAYOUTS)(k, n, dtype))
      end
    end)
  end

  it("is right for products large enough for BLAS, in every layout", function()
    for i, left in ipairs(LAYOUTS) do
      local dtype = i % 2 == 0 and "float32" or "float64"
      for _, right in ipairs(LAYOUTS) do check_product(left(270, 258, dtype), right(258, 260, dtype)) end
    end
  end)

  it("is right for long and for tall operands", function()
    for _, shape in ipairs { { 1, 40001, 1 }, { 3, 20001, 5 }, { 5000, 30, 1 }, { 1, 300, 2500 } } do
      for layout = 1, 2 do
        check_product(LAYOUTS[layout](shape[1], shape[2], "float32"), LAYOUTS[layout](shape[2], shape[3], "float32"))
      end
    end
  end)

  it("wraps unsigned integers, and keeps every bit of 64", function()
    assert.same({ { (200 * 200 + 255 * 3) % 256 } },
      vg.array({ { 200, 255 } }, "uint8"):matmul(vg.array({ { 200 }, { 3 } }, "uint8")):tolist())
    local big = 0x0123456789abcdefLL
    local got = vg.full({ 20, 20 }, big, "int64"):matmul(vg.full({ 20, 20 }, 1001, "int64"))
    assert.is_true(got[{ 20, 20 }] == big * 1001 * 20)
  end)

  it("broadcasts batches of any size", function()
    for _, case in ipairs {
      { { 2, 3, 5, 4 }, { 2, 3, 4, 6 } },
      { { 2, 1, 9, 40 }, { 1, 3, 40, 20 } },
      { { 4, 3, 1, 8 }, { 1, 1, 8, 5 } },
      { { 1, 3, 1, 8 }, { 2, 3, 8, 5 } },
      { { 3, 2, 6, 8 }, { 3, 1, 8, 5 } },
      { { 2, 2, 2, 17000 }, { 2, 2, 17000, 2 } },
      { { 37, 41, 3, 3 }, { 37, 41, 3, 3 } },
    } do
      local a, b = whole_numbers(case[1], "float32"), whole_numbers(case[2], "float32")
      for _, left in ipairs { a, a:flip(2) } do
        local got = left:matmul(b)
        local function item(x, i, j) return x[{ math.min(i, x.shape[1]), math.min(j, x.shape[2]) }] end
        for i = 1, got.shape[1] do
          for j = 1, got.shape[2] do check_product(item(left, i, j), item(b, i, j), got[{ i, j }]) end
        end
      end
    end
  end)

  it("lets NaN and infinity reach their own row and column only", function()
    local a, b = vg.ones { 30, 30 }:at { 30, 2 }:set(0 / 0), vg.ones { 30, 21 }:at { 3, 21 }:set(math.huge)
    local got = a:matmul(b)
    assert.equal(21, got:isnan():sum():item())
    assert.equal(29, got:isinf():sum():item())
  end)

  it("stays accurate over millions of float32 terms", function()
    local count = 4000000
    local tenth = vg.array(0.1, "float32"):item()
    for _, width in ipairs { 1, 3 } do
      local a = vg.eval(vg.full({ width, count }, 0.1, "float32"):copy())
      vg.testing.assert_allclose(a:matmul(a.T), vg.full({ width, width }, count * tenth ^ 2), { rtol = 5e-6 })
    end
  end)

  it("gives the same bits on any number of threads", function()
    local threads = vg.config().threads
    finally(function() vg.config { threads = threads } end)
    for _, shape in ipairs { { 300, 300, 300 }, { 128, 200, 100 }, { 1, 100000, 1 }, { 1, 700, 900 } } do
      local a = vg.eval(whole_numbers({ shape[1], shape[2] }, "float32") / 7)
      local b = vg.eval(whole_numbers({ shape[2], shape[3] }, "float32") / 3)
      local results = {}
      for i, count in ipairs { 1, 2, 5 } do
        vg.config { threads = count }
        results[i] = a:matmul(b):tobytes()
      end
      assert.is_true(results[1] == results[2] and results[1] == results[3])
    end
  end)

  it("gives the same bits on one processor as on all, in the engine's own kernels", function()
    local PRODUCT = [[
      local vg = require "vgpu"
      io.write(vg.arange(40 * 500):sin():reshape(40, 500):float():matmul(vg.ones({ 500, 96 }, "float32")):tobytes())
    ]]
    local STAY_HERE = [[
      local ffi = require "ffi"
      ffi.cdef "int sched_getcpu(void); int sched_setaffinity(int, size_t, const void *);"
      local mask, here = ffi.new("uint8_t[128]"), ffi.C.sched_getcpu()
      mask[math.floor(here / 8)] = 2 ^ (here % 8)
      assert(ffi.C.sched_setaffinity(0, 128, mask) == 0)
    ]]
    local on_all = support.succeeds(support.run_lua(PRODUCT))
    assert.is_true(support.succeeds(support.run_lua(STAY_HERE .. PRODUCT)) == on_all)
  end)
end)

describe("the BLAS library", function()
  -- With a[i, t] = i + t and b[t, j] = j, the product's element (i, j) is j * (i * n + n * (n - 1) / 2).
  local SCRIPT = [[
    local vg = require "vgpu"
    local n = 300
    local i, j = vg.arange(n):reshape(n, 1), vg.arange(n)
    local function is_right() return (i + j):matmul(0 * i + j) == j * (i * n + n * (n - 1) / 2) end
    assert(is_right())
  ]]
  local function run(env, more)
    local result = support.run_lua(SCRIPT .. (more or ""), { env = env })
    support.succeeds(result)
    return result.stderr
  end

  it("is used when it has kernels for the instruction set", function()
    local log = run { VGPU_LOG = "1", VGPU_BLAS = false, VGPU_SIMD = "baseline" }
    assert.matches("matmul uses libopenblas", log)
  end)

  it("can be done without, on every instruction set", function()
    for _, level in ipairs { "baseline", "avx2", "avx512" } do
      assert.not_matches("matmul uses", run { VGPU_LOG = "1", VGPU_BLAS = "none", VGPU_SIMD = level })
    end
  end)

  it("earns one warning when the one named will not do", function()
    for _, name in ipairs { support.scratch() .. "/missing.so", "libm.so.6" } do
      local _, warnings = run({ VGPU_BLAS = name }, "assert(is_right())"):gsub("cannot use VGPU_BLAS", "")
      assert.equal(1, warnings)
    end
  end)

  it("is left alone when the address space is too small for it", function()
    local script = support.write_file(support.scratch() .. "/script.lua", SCRIPT)
    local command = "ulimit -v 150000 && exec luajit " .. support.quote(script)
    support.succeeds(support.run(command, { env = { VGPU_THREADS = "2", VGPU_BLAS = false }, timeout = 10 }))
  end)

  it("works on both sides of a fork", function()
    run({}, [[
      local ffi = require "ffi"
      ffi.cdef "int fork(void); int waitpid(int, int *, int); void _exit(int);"
      local child, status = ffi.C.fork(), ffi.new("int[1]", -1)
      if child == 0 then ffi.C._exit(is_right() and 0 or 1) end
      assert(is_right() and ffi.C.waitpid(child, status, 0) == child and status[0] == 0)
    ]])
  end)
end)
