-- The CPU's tile interpreter: tile edges, layouts, reducers, threads and instruction sets.

local ffi = require "ffi"
local support = require "spec.support"
local vg = require "vgpu"

local NAN, INF = 0 / 0, math.huge
-- On both sides of a block, a tile and a chunk.
local LENGTHS = { 1, 2, 31, 32, 33, 63, 511, 1023, 1024, 1025, 2049, 4095, 4097, 70001 }
-- Short rows, few rows, rows around the lengths where the tiling changes, and rows beyond one tile.
local SHAPES = { { 2001, 3 }, { 3, 2001 }, { 17, 31 }, { 40, 33 }, { 70, 255 }, { 67, 257 }, { 18, 8200 } }

local function flat(x) return x:ravel():tolist() end

local function assert_list(want, got, what)
  assert.equal(#want, #got, what)
  for i = 1, #want do
    if want[i] ~= got[i] and (want[i] == want[i] or got[i] == got[i]) then
      error(("%s, element %d: got %s, want %s"):format(what, i, tostring(got[i]), tostring(want[i])), 2)
    end
  end
end

-- Small whole numbers, on which plain Lua's arithmetic is exact in every dtype used here.
local function whole_numbers(random, count)
  return random.list(count, function() return random.integer(-50, 50) end)
end

-- The same matrix, laid out in memory in different ways.
local LAYOUTS = {
  ["row-major"] = function(x) return x end,
  ["column-major"] = function(x) return vg.frombuffer(x.T:tobytes(), { dtype = x.dtype, shape = x.T.shape }).T end,
  reversed = function(x) return vg.frombuffer(x:flip():tobytes(), { dtype = x.dtype, shape = x.shape }):flip() end,
  spaced = function(x) return vg.eval(vg.stack({ x, x * 0 }, 3))[{ {}, {}, 1 }] end,
}

local function each_matrix(check)
  local random = support.random(1)
  for _, shape in ipairs(SHAPES) do
    local values = whole_numbers(random, shape[1] * shape[2])
    for _, dtype in ipairs { "float32", "float64", "int16" } do
      local x = vg.array(values, dtype):reshape(shape)
      for name, lay_out in pairs(LAYOUTS) do
        check(lay_out(x), values, shape[1], shape[2], ("%s %s %dx%d"):format(name, dtype, shape[1], shape[2]))
      end
    end
  end
end

-- The sum, the maximum and its first position, along an axis of a row-major list.
local function summarise(values, rows, columns, axis)
  local sums, maxima, positions = {}, {}, {}
  for at, value in ipairs(values) do
    local row, column = math.floor((at - 1) / columns) + 1, (at - 1) % columns + 1
    local line, position = column, row
    if axis == 2 then line, position = row, column end
    sums[line] = (sums[line] or 0) + value
    if position == 1 or value > maxima[line] then maxima[line], positions[line] = value, position end
  end
  assert(#sums == (axis == 2 and rows or columns))
  return sums, maxima, positions
end

describe("CPU maps", function()
  it("name the first bad position, whichever way the threads go through their shares", function()
    local x = vg.eval(vg.arange(10))
    local positions = vg.eval(vg.ones({ 1e6 }, "int32"):at(1000):set(77):at(400000):set(88):at(900000):set(99))
    local function taken(p) return x:take(p) * 2 end
    for _, f in ipairs { taken, vg.jit(taken) } do
      for _ = 1, 3 do support.raises(function() return f(positions):eval() end, "77") end
    end
  end)

  it("give the interpreter's bits on rows that fill only part of a vector, and write nothing beside them", function()
    for _, columns in ipairs { 9, 15 } do
      local x, y = vg.rand({ 1, columns }, { dtype = "float32" }), vg.rand({ 30000, 1 }, { dtype = "float32" })
      local function formula(a, b) return (a - b):exp() * b:sin() + (a * b):cos() end
      local padded = vg.jit(function(a, b)
        return vg.full({ 30000, 16 }, 7, "float32"):at({ {}, { 1, columns } }):set(formula(a, b))
      end)(x, y)
      local want = formula(x:broadcast_to { 30000, columns }:copy(), y:broadcast_to { 30000, columns }:copy())
      assert.is_true(vg.array_equal(vg.jit(formula)(x, y), want))
      local sevens = vg.full({ 30000, 16 - columns }, 7, "float32")
      assert.is_true(vg.array_equal(padded, vg.concatenate({ want, sevens }, 2)))
    end
  end)

  it("reach every element at the edges of blocks and tiles", function()
    local random = support.random(2)
    for _, length in ipairs(LENGTHS) do
      local a, b, want = whole_numbers(random, length), whole_numbers(random, length), {}
      for i = 1, length do want[i] = a[i] > b[i] and 3 - a[i] or b[i] * 2 end
      for _, dtype in ipairs { "int8", "int32", "float32", "float64" } do
        local x, y = vg.array(a, dtype), vg.array(b, dtype)
        assert_list(want, flat(vg.where(x:gt(y), 3 - x, y * 2)), dtype .. " " .. length)
      end
    end
  end)

  it("broadcast rows and columns over any layout", function()
    each_matrix(function(x, values, rows, columns, what)
      local want = {}
      for at = 0, #values - 1 do want[at + 1] = values[at + 1] * 2 + at % columns - math.floor(at / columns) end
      local across, down = vg.arange(columns):astype(x.dtype), vg.arange(rows):astype(x.dtype):reshape(rows, 1)
      assert_list(want, flat(x * 2 + vg.eval(across) - vg.eval(down)), what)
    end)
  end)

  it("broadcast one row alone, in tiles of several rows", function()
    each_matrix(function(x, values, _, columns, what)
      local want = {}
      for at = 0, #values - 1 do want[at + 1] = values[at + 1] * 2 + at % columns end
      assert_list(want, flat(x * 2 + vg.eval(vg.arange(columns):astype(x.dtype))), what)
    end)
  end)

  it("copy runs from one window to another", function()
    each_matrix(function(x, values, _, columns, what)
      local want = {}
      for at = 0, #values - 1 do want[at + 1] = values[at - at % columns + (at + 2) % columns + 1] end
      assert_list(want, flat(x:roll(-2, 2)), what)
    end)
  end)

  it("take positions from either end, and refuse those that would wrap into range as int32", function()
    local x, first = vg.arange(100), vg.ones({ 5000 }, "int64")
    assert.equal(99, x[first:at(-1):set(-1)]:sum():item())
    for _, bad in ipairs { 0, 101, -101, 2 ^ 32 + 1, -2 ^ 63 } do
      support.raises(function() return vg.eval(x[first:at(4000):set(bad)]) end, "position")
    end
  end)

  it("truncate floats and wrap them like integers", function()
    local values = { 2.9, -2.9, 300.5, -129, 2 ^ 31, 2 ^ 32 + 5, -2 ^ 40 - 3, 2 ^ 63, 2 ^ 64, -2 ^ 64, INF, NAN }
    local wanted = {
      uint8 = { 2, 254, 44, 127, 0, 5, 253, 0, 0, 0, 0, 0 },
      int32 = { 2, -2, 300, -129, -2 ^ 31, 5, -3, 0, 0, 0, 0, 0 },
      int64 = { 2, -2, 300, -129, 2 ^ 31, 2 ^ 32 + 5, -2 ^ 40 - 3, -0x7fffffffffffffffLL - 1, 0, 0, 0, 0 },
    }
    for dtype, want in pairs(wanted) do
      assert_list(want, flat(vg.array(values):astype(dtype)), dtype)
      assert_list(want, flat(vg.tile(vg.array(values), { 9, 1 }):astype(dtype)[5]), dtype .. " in vectors")
    end
  end)

  it("report the first bad position, whichever thread meets it", function()
    local positions = ffi.new("int64_t[?]", 300000)
    for i = 0, 299999 do positions[i] = i < 140000 and 1 or i end
    local index = vg.frombuffer(positions, { dtype = "int64", count = 300000 })
    support.raises(function() return vg.eval(vg.ones(10)[index]) end, "position 140000 ")
  end)
end)

describe("CPU reductions", function()
  it("agree with plain Lua along either axis of any layout", function()
    each_matrix(function(x, values, rows, columns, what)
      for axis = 1, 2 do
        local sums, maxima, positions = summarise(values, rows, columns, axis)
        assert_list(sums, flat(x:sum(axis)), "sum of " .. what)
        assert_list(maxima, flat(x:max(axis)), "max of " .. what)
        assert_list(positions, flat(x:argmax(axis)), "argmax of " .. what)
        assert_list(positions, flat((-x):argmin(axis)), "argmin of " .. what)
      end
    end)
  end)

  it("spread a row's result back over it", function()
    each_matrix(function(x, values, rows, columns, what)
      for axis = 1, 2 do
        local _, maxima = summarise(values, rows, columns, axis)
        local want = {}
        for at = 0, #values - 1 do
          want[at + 1] = values[at + 1] - maxima[(axis == 2 and math.floor(at / columns) or at % columns) + 1]
        end
        assert_list(want, flat(x - x:max { axis = axis, keepdims = true }), what)
      end
    end)
  end)

  it("find a NaN or an extreme wherever it lies", function()
    for _, length in ipairs(LENGTHS) do
      for _, at in ipairs { 1, math.ceil(length / 2), length } do
        local x, what = vg.full({ length }, -INF, "float32"), at .. " of " .. length
        local high, missing = x:at(at):set(5), x:at(length):set(NAN):at(at):set(NAN)
        assert_list({ 5, at, 1 }, { high:max():item(), high:argmax():item(), x:argmax():item() }, what)
        assert_list({ NAN, NAN, NAN }, { missing:max():item(), missing:min():item(), missing:sum():item() }, what)
        assert_list({ at, at }, { missing:argmax():item(), missing:argmin():item() }, what)
      end
    end
  end)

  it("lose nothing of small terms beside large ones", function()
    for dtype, large in pairs { float32 = 2 ^ 30, float64 = 2 ^ 70 } do
      local x = vg.eval(vg.ones({ 100002 }, dtype):at(1):set(large):at(-1):set(-large))
      local columns = vg.eval(vg.tile(x:reshape(-1, 1), { 1, 20 }))
      assert.equal(100000, x:sum():item())
      assert.equal(100000, x:cumsum()[-1])
      assert.equal(100000, columns:sum(1)[7])
      assert.equal(100000, columns:cumsum(1)[{ -1, 7 }])
    end
  end)

  it("multiply in order, so that an early 0 survives a later overflow", function()
    for _, dtype in ipairs { "float32", "float64" } do
      for _, length in ipairs { 3000, 200000 } do assert.equal(0, vg.arange(length):astype(dtype):prod():item()) end
      assert_list({ 0, INF }, flat(vg.arange(200000):astype(dtype):reshape(-1, 2):prod(1)), dtype)
    end
  end)

  it("keep infinite sums infinite", function()
    for _, length in ipairs { 3, 100, 70001 } do
      local x = vg.ones(length):at(2):set(INF)
      local got = { x:sum():item(), x:cumsum()[-1], x:at(-1):set(-INF):sum():item() }
      assert_list({ INF, INF, NAN }, got, "length " .. length)
      assert.equal(INF, vg.full({ length }, 1e308):sum():item())
    end
  end)
end)

describe("CPU running totals and updates", function()
  it("run along either axis", function()
    each_matrix(function(x, values, _, columns, what)
      local down, across = {}, {}
      for at, value in ipairs(values) do
        down[at] = value + (down[at - columns] or 0)
        across[at] = value + ((at - 1) % columns > 0 and across[at - 1] or 0)
      end
      assert_list(down, flat(x:cumsum(1)), what)
      assert_list(across, flat(x:cumsum(2)), what)
    end)
  end)

  it("gather rows, and combine repeated ones in order", function()
    local random = support.random(3)
    for _, width in ipairs { 1, 3, 64, 300 } do
      local picks = random.list(200, function() return random.integer(1, 9) end)
      local values = whole_numbers(random, 200 * width)
      local sums, last, gathered = {}, {}, {}
      local function target(at) return (picks[math.floor((at - 1) / width) + 1] - 1) * width + (at - 1) % width + 1 end
      for at, value in ipairs(values) do sums[target(at)], last[target(at)] = (sums[target(at)] or 0) + value, value end
      for at = 1, #values do gathered[at] = sums[target(at)] end
      local zeros, index, updates = vg.zeros(9, width), vg.array(picks), vg.array(values):reshape(200, width)
      assert_list(sums, flat(zeros:at(index):add(updates)), "add")
      assert_list(last, flat(zeros:at(index):set(updates)), "set")
      assert_list(gathered, flat(vg.array(sums):reshape(9, width)[index]), "gather")
    end
  end)
end)

describe("CPU threads and instruction sets", function()
  local function digests(level, threads)
    local env = { VGPU_SIMD = level, VGPU_THREADS = threads }
    return support.succeeds(support.run({ "luajit", "spec/support/cpu_digests.lua" }, { env = env }))
  end
  -- Matrix products, which conv2d is made of, use fused multiply-add where there is one.
  local function without_products(lines) return (lines:gsub("conv2d\t.-\n", "")) end
  local baseline

  for _, level in ipairs(support.simd_levels()) do
    it("never change a bit of a result, at the level " .. level, function()
      local script = [[print(require("vgpu").devices()[1].description)]]
      assert.matches(level, support.succeeds(support.run_lua(script, { env = { VGPU_SIMD = level } })))
      local alone = digests(level, "1")
      assert.matches("cumsum\tfloat64\t30011x3\t%x+", alone)
      assert.equal(alone, digests(level, level == "baseline" and "2" or "7"))
      baseline = baseline or level == "baseline" and alone or digests("baseline", "1")
      assert.equal(without_products(baseline), without_products(alone))
    end)

    it("keep quotients by roots to 4 ULP under fastmath, at the level " .. level, function()
      local run = support.run({ "luajit", "spec/support/inverse_roots.lua" }, { env = { VGPU_SIMD = level } })
      assert.is_true(tonumber((support.succeeds(run))) <= 4)
    end)
  end

  it("work on both sides of a fork, and as their number changes", function()
    local result = support.run_lua([[
      local ffi, vg = require "ffi", require "vgpu"
      ffi.cdef "int fork(void); int waitpid(int, int *, int); void _exit(int);"
      local x = vg.eval(vg.arange(1e6))
      local function right(threads)
        vg.config { threads = threads }
        return (x * 2):sum():item() == 999999e6
      end
      for round = 1, 10 do
        assert(right(round % 5 + 1))
        local child, status = ffi.C.fork(), ffi.new("int[1]", -1)
        if child == 0 then ffi.C._exit(right(4) and right(2) and 0 or 1) end
        ffi.C.waitpid(child, status, 0)
        io.write(status[0])
      end
    ]])
    assert.equal("0000000000", support.succeeds(result))
  end)
end)
