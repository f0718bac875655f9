-- Facts about dtypes, against NumPy's answers, and the print options.

local raises = require("spec.support").raises
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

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
