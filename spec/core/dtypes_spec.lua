-- The dtypes of results, Lua numbers beside tensors, casts, and facts about dtypes against NumPy's answers.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

local NAMES = { b = "bool", f4 = "float32", f8 = "float64" }
for _, bytes in ipairs { 1, 2, 4, 8 } do
  NAMES["i" .. bytes], NAMES["u" .. bytes] = "int" .. 8 * bytes, "uint" .. 8 * bytes
end

-- A row's dtype is its first entry, and the first row's are the columns'. F is the default float.
local PROMOTIONS = [[
b  i1 i2 i4 i8 u1 u2 u4 u8 f4 f8
i1 i1 i2 i4 i8 i2 i4 i8 F  f4 f8
i2 i2 i2 i4 i8 i2 i4 i8 F  f4 f8
i4 i4 i4 i4 i8 i4 i4 i8 F  F  f8
i8 i8 i8 i8 i8 i8 i8 i8 F  F  f8
u1 i2 i2 i4 i8 u1 u2 u4 u8 f4 f8
u2 i4 i4 i4 i8 u2 u2 u4 u8 f4 f8
u4 i8 i8 i8 i8 u4 u4 u4 u8 F  f8
u8 F  F  F  F  u8 u8 u8 u8 F  f8
f4 f4 f4 F  F  f4 f4 F  F  f4 f8
f8 f8 f8 f8 f8 f8 f8 f8 f8 f8 f8
]]

local function one(dtype) return vg.ones({ 1 }, dtype) end

for _, default in ipairs { "float64", "float32" } do
  describe("promotion with a default of " .. default, function()
    tensors.configure { dtype = default }

    it("follows the table", function()
      local rows = {}
      for line in PROMOTIONS:gmatch("[^\n]+") do
        local row = {}
        for word in line:gmatch("%S+") do
          row[#row + 1] = NAMES[word] or default
        end
        rows[#rows + 1] = row
      end
      for _, row in ipairs(rows) do
        for column, want in ipairs(row) do
          local a, b = one(row[1]), one(rows[1][column])
          local got = { (a * b).dtype, vg.where(true, a, b).dtype, vg.concatenate({ a, b }).dtype, a:outer(b).dtype }
          assert.same({ want, want, want, want }, got, a.dtype .. " with " .. b.dtype)
        end
      end
    end)

    it("gives Lua numbers the default float", function()
      for _, x in ipairs { vg.array { 1 }, vg.zeros(1), vg.full(1, 2), vg.arange(1), vg.eye(1), vg.linspace(0, 1) } do
        assert.equal(default, x.dtype)
      end
      check(vg.where({ true, false }, 1, 0), default, { 2 }, { 1, 0 })
    end)

    it("keeps the dtype beside a Lua number, unless it must become a float", function()
      for _, dtype in ipairs(tensors.DTYPES) do
        local x, float = one(dtype), dtype:find("float") and dtype or default
        check(x + 2, dtype == "bool" and "int64" or dtype, { 1 }, { 3 })
        check(0.5 * x, float, { 1 }, { 0.5 })
        check(x + vg.inf, float, { 1 }, { vg.inf })
        check(x * true, dtype, { 1 }, x:tolist())
      end
    end)

    it("gives float functions of integers and bools the default float", function()
      for _, dtype in ipairs(tensors.DTYPES) do
        local x, float = one(dtype), dtype:find("float") and dtype or default
        for _, y in ipairs { x:sqrt(), x / x, x:mean(), x:std(), x:softmax(), x:elu(), x:j0(), x:gelu(false) } do
          assert.equal(float, y.dtype, dtype)
        end
      end
    end)

    it("computes on Lua numbers alone in float64", function() assert.equal(0.1 + 0.2, vg.add(0.1, 0.2)) end)
  end)
end

tensors.on_each_device("promotion", function()
  it("wraps integers, but refuses a number that does not fit", function()
    local x = vg.array({ 200 }, "uint8")
    check(x * 2.0, "uint8", { 1 }, { 144 })
    raises(function() return x + 256 end, "256", "uint8")
    raises(function() return x * -1 end, "-1", "uint8")
  end)

  it("treats a 0-d tensor, a 64-bit integer and a list as having their own dtype", function()
    assert.equal("float64", (one("float32") * vg.array(2)).dtype)
    assert.equal("int64", (one("int8") * 2LL).dtype)
    assert.equal("float64", (one("float32") + { 1 }).dtype)
  end)

  it("compares integers with any Lua number exactly", function()
    local small = { 0, 2, 3, 255 }
    local x = vg.array(small, "uint8")
    for _, number in ipairs { -1, 0, 2.5, 3, 255, 256, 1e30, -vg.inf, vg.nan } do
      local function each(holds)
        return tensors.tabulate({ 4 }, function(at) return holds(small[at[1]]) end)
      end
      check(x:lt(number), "bool", { 4 }, each(function(a) return a < number end))
      check(x:le(number), "bool", { 4 }, each(function(a) return a <= number end))
      check(x:ne(number), "bool", { 4 }, each(function(a) return a ~= number end))
      check(vg.le(number, x), "bool", { 4 }, each(function(a) return number <= a end))
    end
    check(vg.array({ 9007199254740992LL, 9007199254740993LL }):eq(2 ^ 53), "bool", { 2 }, { true, false })
  end)

  it("compares signed with unsigned 64-bit integers exactly", function()
    local signed, unsigned = vg.array { -1LL, 9007199254740993LL }, vg.array { -1ULL, 9007199254740992ULL }
    check(signed:lt(unsigned), "bool", { 2 }, { true, false })
    check(unsigned:eq(signed), "bool", { 2 }, { false, false })
  end)

  it("sums narrow integers and bools in 64 bits", function()
    check(vg.full(3, 100, "int8"):sum(), "int64", {}, { 300 })
    check(vg.full(2, 200, "uint8"):cumprod(), "uint64", { 2 }, { 200, 40000 })
    check(vg.ones(3, "bool"):sum(), "int64", {}, { 3 })
    check(vg.full(3, 100, "int8"):sum { dtype = "int8" }, "int8", {}, { 44 })
  end)

  it("casts by cutting floats and wrapping integers", function()
    check(vg.array({ 1.9, -1.9 }):astype("int32"), "int32", { 2 }, { 1, -1 })
    check(vg.array({ 1.9 }):astype("int8", { copy = false }), "int8", { 1 }, { 1 })
    check(vg.array({ 257, -1 }, "int32"):astype("uint8"), "uint8", { 2 }, { 1, 255 })
    check(vg.array({ 0, 0.1, vg.nan }):astype("bool"), "bool", { 3 }, { false, true, true })
    check(vg.array({ 2 ^ 24 + 1 }, "int32"):astype("float32"), "float32", { 1 }, { 2 ^ 24 })
  end)

  it("refuses arithmetic that has no meaning for the dtype", function()
    raises(function() return one("bool") - one("bool") end, "subtract", "bool")
    raises(function() return one("float32"):bitwise_and(1) end, "bitwise_and", "float32")
  end)
end)

local ALL = { "float16", "bfloat16", "complex64", "complex128", unpack(tensors.DTYPES) }

describe("facts about dtypes", function()
  it("give the limits of floats", function()
    local half, double = vg.finfo("float16"), vg.finfo(vg.array { 1i })
    assert.same({ 65504, 2 ^ -10, 2 ^ -14, 2 ^ -24 }, { half.max, half.eps, half.tiny, half.smallest_subnormal })
    assert.same({ 16, 10, 5, -14, 16 }, { half.bits, half.nmant, half.nexp, half.minexp, half.maxexp })
    assert.same({ "float64", -1.7976931348623157e308, 15 }, { double.dtype, double.min, double.precision })
    assert.same({ 2 ^ -7, 2 ^ 128 - 2 ^ 104 }, { vg.finfo("bfloat16").eps, vg.finfo("complex64").max })
    raises(function() return (vg.finfo("int8")) end, "iinfo")
  end)

  it("give the limits of integers, exactly", function()
    assert.same({ dtype = "int8", bits = 8, min = -128, max = 127 }, vg.iinfo("int8"))
    assert.equal("-9223372036854775808LL", tostring(vg.iinfo("int64").min))
    assert.equal("18446744073709551615ULL", tostring(vg.iinfo("uint64").max))
    raises(function() return (vg.iinfo("bool")) end, "integer dtype")
  end)

  it("agree with what ops do", function()
    for _, a in ipairs(ALL) do
      local x = vg.ones({ 1 }, a)
      for _, b in ipairs(ALL) do
        local met = vg.where(true, x, vg.ones({ 1 }, b)).dtype
        assert.same({ met, met, met == b }, { vg.promote_types(a, b), vg.result_type(x, b), vg.can_cast(a, b) })
      end
      for _, number in ipairs { 1, 0.5, 1i } do
        assert.equal((x * number).dtype, vg.result_type(a, number))
      end
    end
    assert.same({ "float16", "float64" }, { vg.result_type("int8", "uint8", "float16"), vg.result_type(1) })
    raises(function() return (vg.result_type()) end, "at least one")
  end)

  it("take no op to find out, and leave a trace as it was", function()
    local dtypes, x = require "vgpu.core.dtypes", vg.ones(2, "float16")
    local program = vg.make_program(function(traced, number)
      local found = {}
      for i, rule in ipairs { "common", "float", "working", "complex", "widest" } do
        found[i] = dtypes.result(rule, traced, number) .. " " .. dtypes.result(rule, "int8", 300)
      end
      assert.same({ "float16 int8", "float16 float64", "float32 float64", "complex64 complex128", "float64 float64" },
        found)
      return traced
    end, x, 2)
    assert.equal(tostring(vg.make_program(function(traced) return traced end, x, 2)), tostring(program))
  end)

  it("know the other casting rules", function()
    assert.is_true(vg.can_cast("float64", "float16", "same_kind") and vg.can_cast("complex64", "bool", "unsafe"))
    assert.is_false(vg.can_cast("int8", "uint64", { casting = "same_kind" }) or vg.can_cast("int8", "int16", "no"))
    raises(function() return (vg.can_cast("int8", "int8", "lax")) end, "casting must be one of")
  end)

  it("sort dtypes into classes", function()
    assert.is_true(vg.isdtype("uint8", "integral") and vg.isdtype("bfloat16", { "bool", "real floating" }))
    assert.is_false(vg.isdtype("uint8", "signed integer") or vg.isdtype("bool", "numeric"))
    assert.is_true(vg.issubdtype("complex64", "inexact") and vg.issubdtype("int8", "int8"))
    assert.is_false(vg.issubdtype("int8", "unsignedinteger") or vg.issubdtype("float32", "float64"))
    raises(function() return (vg.isdtype("int8", "integer")) end, "'integral'")
  end)
end)
