-- Every row of the op table on GL against the CPU, whose maths shares no code with the shaders' prelude.

local ffi = require "ffi"
local support = require "spec.support"
local vg = require "vgpu"

ffi.cdef "double pow(double, double);"

local FLOATS = {
  float32 = { digits = 24, top = 127, near_quarter_turn = 16367173 * 2 ^ 72, exp_range = 88 },
  float64 = { digits = 53, top = 1023, near_quarter_turn = 6381956970095103 * 2 ^ 797, exp_range = 709 },
}
local INTEGERS = { "int8", "uint16", "int32", "uint32", "int64", "uint64" }
local ON_GLES = os.getenv("VGPU_GL") == "es"
if ON_GLES then
  FLOATS.float64, INTEGERS = nil, { "int32", "uint32" }
end
local SWEEP = 6000
-- The prelude's 3.5 ULP, and the CPU's own error.
local ULP_LIMIT = 5
-- A formula that calls only these rounds as IEEE 754 says, so both devices must give the same bits.
local EXACT_CALLS =
  " divide floor_divide fmod remainder sqrt floor ceil trunc rint abs negate copysign isnan isinf signbit logb "
  .. "muladd fma "
-- Those of which the CPU's own error is larger.
local OWN_LIMITS = { tgamma = 8, lgamma = 8, digamma = 24, polygamma = 48 }

local function read_op_table()
  local ops, source = {}, support.read_file(support.root .. "/engine/ir/ops.def")
  for name, arity, rule, formulas in source:gmatch('\nOP%(([%w_]+), (%d), (%u+),([^"]*)') do
    local op = { name = name, arity = tonumber(arity), ulp = 0 }
    op.floats = not formulas:find("^%s*NONE")
    op.integers = rule ~= "FLOAT"
    for call in formulas:gmatch("m_([%w_]+)") do
      if not EXACT_CALLS:find(" " .. call .. " ", 1, true) then op.ulp = OWN_LIMITS[name] or ULP_LIMIT end
    end
    ops[#ops + 1] = op
  end
  assert(#ops > 70, "cannot read the op table")
  return ops
end

local function on_gl(name, ...)
  local operands = {}
  for i, operand in ipairs { ... } do operands[i] = operand:to("gl") end
  local delta, result = support.stats_delta(function() return vg.eval(vg[name](unpack(operands))) end)
  assert.equal(0, delta.fallbacks)
  assert.equal(0, delta.cpu_calls)
  assert.equal("gl", result.device)
  return result
end

-- Each pair of the special values, then pairs from `draw`.
local function operand_lists(specials, draw)
  local a, b = {}, {}
  for _, x in ipairs(specials) do
    for _, y in ipairs(specials) do a[#a + 1], b[#b + 1] = x, y end
  end
  for _ = 1, SWEEP do a[#a + 1], b[#b + 1] = draw() end
  return a, b
end

local function float_operands(dtype)
  local format, random = FLOATS[dtype], support.random(1)
  local whole = 2 ^ (format.digits - 1)
  local specials = { 0 / 0 }
  for _, x in ipairs {
    0, 0.1, 0.5 - 0.25 / whole, 0.5, 1 - 0.5 / whole, 1, 1.5, 2, 2.5, 3, 1000, whole - 0.5, whole + 1, 2 * whole - 1,
    format.near_quarter_turn, 2 ^ (1 - format.top), (2 - 1 / whole) * 2 ^ format.top, math.huge,
  } do
    table.insert(specials, x)
    table.insert(specials, x * -1)
  end
  local magnitudes = {
    function() return 2 ^ random.uniform(1 - format.top, format.top) end,
    function() return 2 ^ random.uniform(-30, 30) end,
    function() return random.uniform(0, random.pick { 1, 4, 30, 1.1 * format.exp_range }) end,
    function() return 1 + random.uniform(-0.5, 0.5) * 2 ^ -random.integer(0, format.digits) end,
    function() return math.floor(2 ^ random.uniform(0, 23)) * math.pi / 2 end,
    function() return random.integer(0, 80) / 2 end,
  }
  local function number() return random.pick(magnitudes)() * random.pick { -1, 1 } end
  local a, b = operand_lists(specials, function()
    local x = number()
    if x <= 0 or x == 1 or random.uniform() < 0.5 then return x, number() end
    return x, random.uniform(-1, 1) * format.exp_range / math.log(x) -- spreads x ^ y over the whole range
  end)
  return vg.array(a, dtype), vg.array(b, dtype)
end

local function integer_operands(dtype)
  local random, width = support.random(2), tonumber(dtype:match("%d+"))
  local lowest = bit.lshift(1LL, width - 1)
  local function number()
    local bits = random.integer(0, 2 ^ 32 - 1) * 0x100000000LL + random.integer(0, 2 ^ 32 - 1)
    return bit.arshift(bits, random.integer(64 - width, 63))
  end
  local specials = { lowest, lowest + 1, lowest - 1, width - 1, width, 31, 32, 64, 256, -7, -3, -2, -1, 0, 1, 2, 3, 7 }
  local function tensor(list)
    local elements = ffi.new(dtype .. "_t[?]", #list)
    for i, x in ipairs(list) do elements[i - 1] = 0LL + x end
    return vg.frombuffer(ffi.string(elements, ffi.sizeof(elements)), { dtype = dtype })
  end
  local a, b = operand_lists(specials, function() return number(), number() end)
  return tensor(a), tensor(b)
end

-- In units in the last place of `want`, or of `scale` where that is larger.
local function distance(got, want, format, scale)
  if got ~= got or want ~= want then return (got ~= got) == (want ~= want) and 0 or math.huge end
  if got == want then return (got ~= 0 or 1 / got == 1 / want) and 0 or math.huge end
  if type(want) == "boolean" or math.abs(want) == math.huge then return math.huge end
  if got == 0 and math.abs(want) < 2 ^ (1 - format.top) then return 0 end -- a device may flush denormals
  local _, exponent = math.frexp(math.max(math.abs(want), scale, 2 ^ (1 - format.top)))
  return math.abs(got - want) / 2 ^ (exponent - format.digits)
end

-- Some composites are only as good as a term which they then cancel or magnify.
local SCALES = {
  logaddexp = function(a, b) return math.min(math.abs(math.max(a, b)), 1) end,
  lgamma = function(a) return a < 0 and math.max(1, math.log(-a) * 4) or 0 end,
  digamma = function(a) return a < 0 and math.max(1, math.log(-a)) or 1 end,
  mish = function(a, _, format) return math.min(math.abs(a), 1000) * 2 ^ (1 - format.top) end,
}

function SCALES.polygamma(order, x)
  if order == 0 then return SCALES.digamma(x) end
  local nearest_pole = x < 0 and math.abs(x - math.floor(x + 0.5)) ^ -(order + 1) or 0
  for k = 2, order <= 30 and order or 0 do nearest_pole = nearest_pole * k end
  return nearest_pole
end

local function operands_of(op, a, b)
  if op.arity == 3 then return a:gt(b), a, b end
  return unpack({ a, b }, 1, op.arity)
end

-- SLEEF's power overflows a little early, so libm answers for that op.
local function reference(op, a, b)
  if op.name ~= "power" then return vg[op.name](operands_of(op, a, b)) end
  local powers, exponents = a:tolist(), b:tolist()
  for i, exponent in ipairs(exponents) do powers[i] = ffi.C.pow(powers[i], exponent) end
  return vg.array(powers):astype(a.dtype)
end

local function check_floats(op, a, b)
  local got, want = on_gl(op.name, operands_of(op, a, b)):tolist(), reference(op, a, b):tolist()
  local xs, ys, format, scale = a:tolist(), b:tolist(), FLOATS[a.dtype], SCALES[op.name]
  assert.equal(#xs, #got)
  for i, x in ipairs(xs) do
    local ulp = distance(got[i], want[i], format, scale and scale(x, ys[i], format) or 0)
    if ulp > op.ulp then
      error(("%s %s(%.17g, %.17g) is %s, not %s: %g ULP"):format(a.dtype, op.name, x, ys[i], got[i], want[i], ulp))
    end
  end
end

local function check_integers(op, a, b)
  if op.name == "power" then b = vg.maximum(b, 0) end -- a negative exponent is an error
  local got, want = on_gl(op.name, operands_of(op, a, b)), vg[op.name](operands_of(op, a, b))
  if got:tobytes() == want:tobytes() then return end
  local i = vg.argmax(got:ne(want)):item()
  error(("%s %s(%s, %s) is %s, not %s"):format(a.dtype, op.name, a[i], b[i], got[i], want[i]))
end

describe("maths on GL", function()
  local floats, integers = {}, {}

  setup(function()
    for dtype in pairs(FLOATS) do floats[dtype] = { float_operands(dtype) } end
    for _, dtype in ipairs(INTEGERS) do integers[dtype] = { integer_operands(dtype) } end
  end)

  for _, op in ipairs(read_op_table()) do
    it("agrees with the CPU on " .. op.name, function()
      for _, operands in pairs(op.floats and floats or {}) do check_floats(op, unpack(operands)) end
      for _, operands in pairs(op.integers and integers or {}) do check_integers(op, unpack(operands)) end
    end)
  end

  it("keeps polygamma of every order within the limit, on both sides of 0", function()
    local i = vg.arange(6000)
    local orders, xs = (i % 30 + 1):astype "float32", (i / 1999 - 2):astype "float32"
    check_floats({ name = "polygamma", arity = 2, ulp = ULP_LIMIT }, orders, xs)
  end)

  it("raises to small known powers by their formulas", function()
    for dtype, operands in pairs(floats) do
      local x = operands[1]
      for _, exponent in ipairs { -3, -2.5, -1.5, -0.5, 0, 1.5, 4 } do
        local delta, got = support.stats_delta(function() return (x:to("gl") ^ exponent):tolist() end)
        assert.same({ 0, 0 }, { delta.fallbacks, delta.cpu_calls })
        local want = reference({ name = "power" }, x, vg.full(x.shape, exponent, dtype)):tolist()
        for i, base in ipairs(x:tolist()) do
          if distance(got[i], want[i], FLOATS[dtype], 0) > 2 then
            error(("%s %.17g ^ %s is %s, not %s"):format(dtype, base, exponent, got[i], want[i]))
          end
        end
      end
    end
  end)

  it("rounds fma once, through cancellation, ties, overflow and underflow", function()
    for dtype, operands in pairs(floats) do
      local a, b = unpack(operands)
      local last_place = 2 ^ (1 - FLOATS[dtype].digits)
      local halves = vg.eval(1 + (vg.arange(#a) % 4096):astype(dtype) * 2 ^ -math.ceil(FLOATS[dtype].digits / 2))
      for _, three in ipairs {
        { a, b, a:roll(7) }, { a, b, -(a * b) }, { a, b, a * b * last_place }, { a, 1 + last_place + a * 0, -a },
        { halves, halves:flip(), b * last_place ^ 3 }, { halves * last_place / 2, halves, a },
      } do
        local x, y, z = vg.eval(unpack(three))
        local got, want = on_gl("fma", x, y, z):tolist(), vg.fma(x, y, z):tolist()
        for i = 1, #want do
          if distance(got[i], want[i], FLOATS[dtype], 0) > 0 then
            error(("%s fma(%a, %a, %a) is %a, not %a"):format(dtype, x[i], y[i], z[i], got[i], want[i]))
          end
        end
      end
    end
  end)

  it("gives representable results exactly", function()
    local cases = {
      { "power", { 8, 100, 243, -343, 0.0625, 3, 1e10 }, { 2, 10, 3, -7, 4, 9, 10 }, { 3, 2, 5, 3, -2, 0.5, 10 } },
      { "hypot", { 5, 13, 5 * 2 ^ 100 }, { 3, 5, 3 * 2 ^ 100 }, { 4, -12, 4 * 2 ^ 100 } },
      { "cbrt", { 3, -10, 0.5 }, { 27, -1000, 0.125 } },
      { "exp2", { 1, 1024, 2 ^ -100 }, { 0, 10, -100 } },
      { "exp10", { 1, 1000, 1e10 }, { 0, 3, 10 } },
      { "tgamma", { 1, 1, 2, 6, 720 }, { 1, 2, 3, 4, 7 } },
      { "log2", { 0, 10, -100 }, { 1, 1024, 2 ^ -100 } },
      { "log10", { 0, 1, 2, 3, 9 }, { 1, 10, 100, 1000, 1e9 } },
      { "tanh", { 1, -1 }, { 20, -1e30 } },
      { "erfc", { 1, 2, 0 }, { 0, -10, 30 } },
    }
    for dtype in pairs(FLOATS) do
      for _, case in ipairs(cases) do
        local got = on_gl(case[1], vg.array(case[3], dtype), case[4] and vg.array(case[4], dtype))
        assert.same(case[2], got:tolist(), case[1] .. " " .. dtype)
      end
    end
  end)

  it("follows NumPy's integer rules", function()
    local lowest = -2 ^ 31
    local a, b = vg.array({ -7, 7, 7, lowest, -1 }, "int32"), vg.array({ 3, -3, 0, -1, 32 }, "int32")
    assert.same({ -3, -3, 0, lowest, -1 }, on_gl("floor_divide", a, b):tolist())
    assert.same({ 2, -2, 0, 0, 31 }, on_gl("remainder", a, b):tolist())
    assert.same({ -1, 1, 0, 0, -1 }, on_gl("fmod", a, b):tolist())
    assert.same({ -56, 0, 7, 0, 0 }, on_gl("left_shift", a, b):tolist())
    assert.same({ -1, 0, 7, -1, -1 }, on_gl("right_shift", a, b):tolist())
  end)

  it("folds no identity that NaN, infinity or -0 would break", function()
    for dtype in pairs(FLOATS) do require "spec.support.gl_identities"(dtype) end
  end)

  if not ON_GLES then
    it("does all this for 32-bit dtypes on GLES 3.1, which has no `precise`", function()
      local command = { "busted", "spec/gl/maths_spec.lua" }
      local output = support.succeeds(support.run(command, { env = { VGPU_GL = "es" }, timeout = 300 }))
      assert.matches("%d%d successes", output)
    end)
  end
end)
