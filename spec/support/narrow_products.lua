-- Checks products that have narrow operands, at whichever SIMD level it is run. Small whole numbers make every product
-- exact, so the answer is that of a multiplication and a sum in int32.

local support = require "spec.support.init"
local vg = require "vgpu"

local random = support.random(19)
local NARROW = { "bfloat16", "float16", "int8" }
local POOL = vg.eval(vg.array(random.list(10007, function() return random.integer(-4, 4) end), "int8"))

local function whole_numbers(shape, dtype)
  local positions = (vg.arange(vg.prod(shape):item()) * random.integer(1, 999)) % #POOL + 1
  return vg.eval(POOL[positions:astype "int32"]:astype(dtype):reshape(shape))
end

-- Each makes a matrix of the given shape that lies in memory in its own way.
local LAYOUTS = {
  function(m, n, dtype) return whole_numbers({ m, n }, dtype) end,
  function(m, n, dtype) return whole_numbers({ n, m }, dtype).T end,
  function(m, n, dtype) return whole_numbers({ m + 1, n + 3 }, dtype)[{ { -1, 2, -1 }, { 2, -3 } }] end,
  function(m, n, dtype) return whole_numbers({ n + 1, m + 3 }, dtype)[{ { 2, -1 }, { 2, -3 } }].T end,
  function(m, n, dtype) return whole_numbers({ m, 2 * n }, dtype)[{ { 1, -1 }, { 1, -1, 2 } }] end,
}

local function check(a, b, totals)
  local want = (a:astype("int32"):expand_dims(-1) * b:astype("int32"):expand_dims(-3)):sum(-2)
  local got = a:astype(totals):matmul(b:astype(totals))
  local what = ("%s {%s} by %s {%s}"):format(a.dtype, table.concat(a.shape, ", "), b.dtype, table.concat(b.shape, ", "))
  assert(got.dtype == totals and got == want:astype(totals), what .. " in " .. totals)
end

local function check_both_ways(rows, terms, columns, layout, weights, totals)
  local a = random.pick(LAYOUTS)(rows, terms, random.pick { totals, weights })
  local b = layout(terms, columns, weights)
  check(a, b, totals)
  check(b.T, a.T, totals)
end

local ROWS = { 1, 2, 3, 4, 5, 7, 11, 16, 17, 40 }
for _, totals in ipairs { "float32", "float64" } do
  for _, weights in ipairs { totals, unpack(NARROW) } do
    for _, rows in ipairs(ROWS) do
      local terms, columns = unpack(random.pick { { 128, 256 }, { 131, 259 }, { 37, 901 }, { 1003, 33 }, { 3, 1500 } })
      check_both_ways(rows, terms, columns, random.pick(LAYOUTS), weights, totals)
    end
  end
  for layout = 1, 2 do
    for rows, weights in ipairs { "int8", "float16", totals, "bfloat16" } do
      check_both_ways(rows, 227, 229, LAYOUTS[layout + 2], weights, totals)
    end
    check_both_ways(11, 701, 677, LAYOUTS[layout], "bfloat16", totals)
    check_both_ways(16, 1024, 992, LAYOUTS[layout], totals == "float32" and totals or "int8", totals)
    for _, size in ipairs { { 1, 20001, 1 }, { 2, 7000, 67 }, { 3, 17001, 99 }, { 200, 70, 70 }, { 1, 1, 5000 } } do
      check_both_ways(size[1], size[2], size[3], LAYOUTS[layout], random.pick(NARROW), totals)
    end
  end
  for _, weights in ipairs(NARROW) do
    local stack = whole_numbers({ 2, 3, 40, 50 }, weights)
    check(whole_numbers({ 2, 1, 1, 40 }, totals), stack, totals)
    check(whole_numbers({ 3, 1, 50 }, totals), stack.mT, totals)
    for columns = 1, 2 do check(stack, whole_numbers({ 2, 3, 50, columns }, totals), totals) end
  end
end

-- Every bit pattern comes through each kernel unchanged.
for _, weights in ipairs(NARROW) do
  local bits = vg.arange(65536):astype "uint16"
  local all = vg.eval(weights == "int8" and bits:astype "int8" or bits:view(weights))
  local matrix = vg.eval(vg.where(all:isfinite(), all, 0):reshape(2048, 32))
  for _, totals in ipairs { "float32", "float64" } do
    local wide, unit = vg.eval(matrix:astype(totals):copy(), vg.eye(32):astype(totals))
    for _, laid in ipairs { matrix.T, vg.eval(matrix.T:copy()) } do
      assert(unit:matmul(laid:astype(totals)) == wide.T, weights .. " in " .. totals)
      for row = 1, 32 do assert(unit[row]:matmul(laid:astype(totals)) == wide.T[row], weights .. " in " .. totals) end
    end
  end
end

-- What is not finite reaches its own column only, even from the end of a line.
for _, weights in ipairs { "bfloat16", "float16" } do
  local b = vg.ones({ 101, 99 }, weights):at({ 96, 2 }):set(math.huge):at({ 101, 99 }):set(0 / 0)
  for _, laid in ipairs { vg.eval(b), vg.eval(b.T:copy()).T } do
    for _, rows in ipairs { 1, 2, 20 } do
      local got = vg.ones({ rows, 101 }, "float32"):matmul(laid)
      assert(got:isinf():sum():item() == rows and got:isnan():sum():item() == rows, weights)
    end
  end
end
