-- The CPU's elementwise maths, against the C library and plain Lua.

local ffi = require "ffi"
local support = require "spec.support"
local vg = require "vgpu"

local INF, NAN = math.huge, 0 / 0
local FORMATS = {
  float32 = { digits = 24, lowest_exponent = -149, highest_exponent = 127 },
  float64 = { digits = 53, lowest_exponent = -1074, highest_exponent = 1023 },
}

-- The most by which a result may differ from the C library's, in units in the last place: {float32, float64}.
-- The library computes in double, so the float64 limits include its own error.
local UNARY = {
  exp = { 1, 1 }, exp2 = { 1, 1 }, expm1 = { 1, 1 }, log = { 1, 1 }, log2 = { 1, 1 }, log10 = { 1, 2 },
  log1p = { 1, 1 }, sqrt = { 0, 0 }, cbrt = { 1, 4 }, sin = { 1, 1 }, cos = { 1, 1 }, tan = { 1, 1 }, asin = { 1, 1 },
  acos = { 1, 1 }, atan = { 1, 1 }, sinh = { 1, 2 }, cosh = { 1, 2 }, tanh = { 2, 4 }, asinh = { 1, 2 },
  acosh = { 1, 2 }, atanh = { 1, 2 }, erf = { 2, 2 }, erfc = { 2, 5 }, floor = { 0, 0 }, ceil = { 0, 0 },
  trunc = { 0, 0 }, rint = { 0, 0 }, exp10 = { 1, 2 }, logb = { 0, 0 }, tgamma = { 1, 6 }, lgamma = { 0, 0 },
}
local BINARY = { pow = { 1, 1 }, atan2 = { 2, 2 }, hypot = { 1, 1 }, fmod = { 0, 0 }, copysign = { 0, 0 } }
local FORMULA_EXPONENTS = { -3, -2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4 }

-- Under names of their own, so as not to clash with the declarations of the code under test.
local libm = {}
for parameters, names in pairs { ["double"] = UNARY, ["double, double"] = BINARY } do
  for name in pairs(names) do
    ffi.cdef(("double reference_%s(%s) __asm__(%q);"):format(name, parameters, name))
    libm[name] = ffi.C["reference_" .. name]
  end
end

local single = ffi.new("float[1]")
local function round_to(dtype, x)
  if dtype == "float64" then return x end
  single[0] = x
  return single[0]
end

local function ulps_apart(dtype, got, want)
  if got ~= got or want ~= want then return (got ~= got and want ~= want) and 0 or INF end
  if got == want then return 1 / got == 1 / want and 0 or INF end
  if math.abs(want) == INF then return INF end
  local format, _, exponent = FORMATS[dtype], math.frexp(math.max(math.abs(got), math.abs(want)))
  return math.abs(got - want) / math.ldexp(1, math.max(exponent - format.digits, format.lowest_exponent))
end

-- Special values, and the edges of overflow and underflow in both formats.
local function edges()
  local values = { NAN }
  for _, x in ipairs { 0, 0.5, 1, 1.5, 2, 2.5, 3, 87.4, 88.72283, 88.72284, 89.4, 103.9, 104, 128, 149, 150, 708.5,
    709.782712893384, 709.7827128933841, 710.4, 745.1, 745.2, 1024, 1074, 2 ^ -149, 2 ^ -126, 2 ^ 127 * (2 - 2 ^ -23),
    2 ^ -1074, 2 ^ -1022, 2 ^ 1023 * (2 - 2 ^ -52), INF } do
    values[#values + 1], values[#values + 2] = x, -x
  end
  return values
end

local function sample(random, dtype)
  local format = FORMATS[dtype]
  if random.uniform() < 0.3 then
    return math.ldexp(random.uniform(-2, 2), random.integer(format.lowest_exponent, format.highest_exponent))
  end
  return random.uniform(-1, 1) * random.pick { 0.01, 1, 2, 20, 110, 750 }
end

local function unary_inputs(dtype)
  local random, values = support.random(1), edges()
  for _ = 1, 20000 do values[#values + 1] = sample(random, dtype) end
  for i, x in ipairs(values) do values[i] = round_to(dtype, x) end
  return values
end

local function binary_inputs(dtype)
  local random, a, b = support.random(2), {}, {}
  local function add(x, y) a[#a + 1], b[#b + 1] = round_to(dtype, x), round_to(dtype, y) end
  for _, x in ipairs(edges()) do
    for _, y in ipairs(edges()) do add(x, y) end
  end
  for _ = 1, 10000 do add(sample(random, dtype), sample(random, dtype)) end
  return a, b
end

local function check(name, dtype, limit, reference, a, b)
  local got = (b and vg[name](vg.array(a, dtype), vg.array(b, dtype)) or vg[name](vg.array(a, dtype))):tolist()
  assert.equal(#a, #got)
  for i, x in ipairs(a) do
    local want = round_to(dtype, b and reference(x, b[i]) or reference(x))
    if ulps_apart(dtype, got[i], want) > limit then
      error(("%s(%.17g%s) gave %.17g, not %.17g"):format(name, x, b and (", %.17g"):format(b[i]) or "", got[i], want))
    end
  end
end

local function uniform_inputs(dtype, seed, reach)
  local random = support.random(seed)
  return random.list(5000, function() return round_to(dtype, random.uniform(-reach, reach)) end)
end

for column, dtype in ipairs { "float32", "float64" } do
  describe(dtype .. " maths", function()
    local inputs, left, right = unary_inputs(dtype), binary_inputs(dtype)

    for name, limits in pairs(UNARY) do
      it(name .. " follows the C library", function() check(name, dtype, limits[column], libm[name], inputs) end)
    end

    for name, limits in pairs(BINARY) do
      it(name .. " follows the C library", function()
        local b = right
        if name == "copysign" then -- a NaN's sign is not kept
          b = {}
          for i, y in ipairs(right) do b[i] = y == y and y or 1 end
        end
        check(name, dtype, limits[column], libm[name], left, b)
      end)
    end

    for _, exponent in ipairs(FORMULA_EXPONENTS) do
      it(("raises to the power %s by a formula, however the exponent arrives"):format(exponent), function()
        local bases = { unpack(inputs, 1, 5000) }
        for _, power in ipairs { -1074, -1050, -1024, -1023, -149, -135, -128, -127, 127.5, 1023.5 } do
          local base = 2 ^ (power / exponent) -- its result is at the edge of the range
          if base < INF then bases[#bases + 1] = round_to(dtype, base) end
        end
        local x, known = vg.array(bases, dtype), vg.array(exponent, dtype)
        local exponents = vg.full(x.shape, exponent, dtype):tolist()
        check("pow", dtype, 1, libm.pow, bases, exponents)
        local function bits(y) return vg.where(y:isnan(), 7, y):tobytes() end
        local want = bits(x ^ vg.array(exponents, dtype))
        assert.is_true(want == bits(x ^ known))
        assert.is_true(want == bits(vg.jit(function(y) return y ^ known end)(x)))
        assert.is_true(want == bits(vg.jit(function(y, p) return y ^ p end)(x, exponent)))
      end)
    end

    it("gives an element the same result whatever its neighbours are", function()
      local x = vg.array(uniform_inputs(dtype, 3, 80), dtype)
      local masked = vg.eval(vg.where(vg.arange(#x):remainder(7):eq(0), -INF, x))
      local kept = masked:isfinite()
      assert.same(x:exp()[kept]:tolist(), masked:exp()[kept]:tolist())
      for _, exponent in ipairs { 1.7, unpack(FORMULA_EXPONENTS) } do
        local exponents = vg.eval(vg.where(kept, vg.array(exponent, dtype), 0.1))
        assert.same((x:abs() ^ exponent)[kept]:tolist(), (x:abs() ^ exponents)[kept]:tolist())
      end
    end)

    it("gives a single value the result that it has in an array", function()
      local x = vg.array(edges(), dtype)
      local y = x:roll(7)
      for _, names in ipairs { UNARY, BINARY } do
        for name in pairs(names) do
          local function f(a, b) return names == BINARY and vg[name](a, b) or vg[name](a) end
          for i, want in ipairs(f(x, y):tolist()) do
            assert.equal(0, ulps_apart(dtype, f(x[{ { i, i } }], y[{ { i, i } }]):item(), want), name)
          end
        end
      end
    end)

    it("has sines and cosines that keep their digits beside multiples of pi / 2, in arrays and alone", function()
      local angles = { round_to(dtype, 45.553093477052) } -- in float64, within 2^-60 of one
      for n = 1, 400000, 97 do angles[#angles + 1] = round_to(dtype, n * math.pi / 2) end
      for n = -160, 160 do angles[#angles + 1] = round_to(dtype, n / 100) end
      for _, name in ipairs { "sin", "cos" } do check(name, dtype, 1, libm[name], angles) end
      local x = vg.array(angles, dtype)
      local _, alone = vg.scan(function(zero, a) return zero * a, { (a + zero):sin(), (a + zero):cos() } end, 0, x)
      assert.same({ x:sin():tolist(), x:cos():tolist() }, { alone[1]:tolist(), alone[2]:tolist() })
    end)

    it("is exact where the answer is", function()
      for n = -100, 100, 4 do
        assert.equal(n, vg.array({ 2 ^ n }, dtype):log2():item())
        assert.equal(2 ^ n, vg.array({ n }, dtype):exp2():item())
      end
      for _, size in ipairs { 2 ^ FORMATS[dtype].lowest_exponent, 1, 2 ^ (FORMATS[dtype].highest_exponent - 22) } do
        local a, b = vg.array({ 3, -2000000 }, dtype) * size, vg.array({ -4, 2100000 }, dtype) * size
        assert.same({ 5 * size, 2900000 * size }, vg.hypot(a, b):tolist())
      end
      local whole = vg.arange(11):astype(dtype)
      local tens = { 1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10 }
      assert.same(whole:tolist(), vg.array(tens, dtype):log10():tolist())
      assert.same(tens, (10 ^ whole):tolist())
      assert.same(vg.array({ 1e-3, 1e-2, 1e-1 }, dtype):tolist(), (10 ^ vg.array({ -3, -2, -1 }, dtype)):tolist())
      assert.same(tens, whole:exp10():tolist())
      assert.equal(round_to(dtype, 1e-10), vg.array({ -10 }, dtype):exp10():item())
      assert.same({ 1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800 }, (whole + 1):tgamma():tolist())
    end)

    it("divides with a floor, as Python does", function()
      -- a, b, a // b, a % b
      local cases = {
        { 7, 2, 3, 1 }, { -7, 2, -4, 1 }, { 7, -2, -4, -1 }, { -7, -2, 3, -1 }, { 6, -3, -2, -0 }, { -6, 3, -2, 0 },
        { 0, -5, -0, -0 }, { 1, 0, INF, NAN }, { 0, 0, NAN, NAN }, { 1, INF, 0, 1 }, { -1, INF, -1, INF },
        { INF, 2, NAN, NAN }, { 2, NAN, NAN, NAN }, { 2 ^ 100, 3, 2 ^ 100 / 3, 1 }, { 5.5, 0.25, 22, 0 },
      }
      for _, case in ipairs(cases) do
        check("floor_divide", dtype, 0, function() return case[3] end, { case[1] }, { case[2] })
        check("remainder", dtype, 0, function() return case[4] end, { case[1] }, { case[2] })
      end
      assert.equal(9, vg.array({ 1 }, dtype):floor_divide(0.1):item()) -- 0.1 is stored a little high
    end)

    it("keeps the relative accuracy of activations in their tails", function()
      local function softplus(x) return libm.log1p(math.exp(x)) end
      local references = {
        sigmoid = function(x) return 1 / (1 + math.exp(-x)) end,
        swish = function(x) return x * math.exp(x) / (1 + math.exp(x)) end,
        softplus = softplus,
        mish = function(x) return x * math.tanh(softplus(x)) end,
      }
      for name, reference in pairs(references) do check(name, dtype, 6, reference, uniform_inputs(dtype, 4, 80)) end
    end)

    it("does not overflow inside activations", function()
      local big = 2 ^ 100
      local x = vg.array({ -big, big }, dtype)
      assert.same({ 0, 1 }, x:sigmoid():tolist())
      for _, name in ipairs { "swish", "softplus", "mish", "gelu" } do assert.same({ 0, big }, vg[name](x):tolist()) end
      local a, b = vg.array({ big, INF, -INF, INF, -INF }, dtype), vg.array({ -big, INF, -INF, -INF, 3 }, dtype)
      assert.same({ big, INF, -INF, INF, 3 }, vg.logaddexp(a, b):tolist())
    end)
  end)
end

describe("maths on every instruction set", function()
  it("gives the same bits", function()
    local script = [[
      local vg = require "vgpu"
      local steps = vg.arange(-1500, 1501)
      for _, dtype in ipairs { "float32", "float64" } do
        local x = vg.concatenate { steps * 0.00137, steps * 0.51, steps ^ 5 }:astype(dtype)
        local function write(y) io.write(vg.where(y:isnan(), 0, y):tobytes()) end
        for name in ("%s"):gmatch("%%S+") do write(vg[name](x)) end
        for _, name in ipairs { "pow", "atan2", "hypot", "remainder" } do write(vg[name](x, x:flip() * 0.003)) end
      end]]
    local names = { "gelu", "sigmoid", "softplus" }
    for name in pairs(UNARY) do names[#names + 1] = name end
    local function bits(level)
      return support.succeeds(support.run_lua(script:format(table.concat(names, " ")), { env = { VGPU_SIMD = level } }))
    end
    local baseline = bits("baseline")
    assert.equal((#names + 4) * 3 * 3001 * (4 + 8), #baseline)
    assert.is_true(baseline == bits("avx2"))
    assert.is_true(baseline == bits("avx512"))
  end)
end)

describe("integer maths", function()
  for _, dtype in ipairs { "int8", "uint8" } do
    local lowest = dtype == "int8" and -128 or 0
    local function wrap(x) return (x - lowest) % 256 + lowest end
    local references = {
      floor_divide = function(a, b) return b == 0 and 0 or math.floor(a / b) end,
      remainder = function(a, b) return b == 0 and 0 or a % b end,
      fmod = function(a, b) return b == 0 and 0 or math.fmod(a, b) end,
      left_shift = function(a, b) return (b < 0 or b > 7) and 0 or a * 2 ^ b end,
      right_shift = function(a, b) return math.floor(a / 2 ^ ((b < 0 or b > 7) and 8 or b)) end,
      power = function(a, b)
        local result = 1
        for _ = 1, b do result = result * a % 256 end
        return result
      end,
    }
    for name, reference in pairs(references) do
      it(("%s is right for every pair of %s"):format(name, dtype), function()
        local first = name == "power" and 0 or lowest
        local a, b = vg.arange(lowest, lowest + 256):astype(dtype), vg.arange(first, lowest + 256):astype(dtype)
        for i, row in ipairs(vg[name](a:reshape(-1, 1), b):tolist()) do
          local want = {}
          for j = 1, #b do want[j] = wrap(reference(lowest + i - 1, first + j - 1)) end
          assert.same(want, row)
        end
      end)
    end
  end

  for _, bits in ipairs { 16, 32, 64 } do
    it(("neither traps nor shifts in stray bits at %d bits"):format(bits), function()
      local function signed(list) return vg.array(list, "int" .. bits) end
      local function unsigned(list) return vg.array(list, "uint" .. bits) end
      local lowest = -2 ^ (bits - 1)
      local a, b = signed { lowest, lowest, -7, 7 }, signed { -1, 0, 2, -2 }
      assert.is_true(a:floor_divide(b) == signed { lowest, 0, -4, -4 })
      assert.same({ 0, 0, 1, -1 }, (a % b):tolist())
      assert.same({ 0, 0, -1, 1 }, a:fmod(b):tolist())
      local counts = signed { -1, bits - 1, bits, 256 }
      assert.is_true(vg.left_shift(1, counts) == signed { 0, lowest, 0, 0 })
      assert.same({ -1, -1, -1, -1 }, vg.right_shift(-8, counts):tolist())
      local ones = unsigned { 0, 0 }:bitwise_invert()
      assert.same({ 1, 0 }, ones:right_shift(unsigned { bits - 1, bits }):tolist())
      assert.same({ 1, 1 }, ones:floor_divide(ones):tolist())
      assert.is_true(signed { 2, 2, -1 } ^ signed { bits - 1, bits, 32767 } == signed { lowest, 0, -1 })
    end)
  end
end)
