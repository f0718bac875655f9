-- Raw memory in and out, and the NaNs that LuaJIT must never see.

local ffi = require "ffi"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

tensors.on_each_device("raw memory", function()
  it("comes from a string", function()
    check(vg.frombuffer("\1\0\2\1", "uint16"), "uint16", { 2 }, { 1, 258 })
    check(vg.frombuffer("\1\2\3\4", { dtype = "int8", count = 2, offset = 1 }), "int8", { 2 }, { 2, 3 })
    check(vg.frombuffer("", { shape = { 0, 2 } }), "float64", { 0, 2 }, {})
    check(vg.frombuffer("\0\7", "bool"):astype("int8"), "int8", { 2 }, { 0, 1 })
  end)

  it("is copied from an array or a pointer", function()
    local source = ffi.new("float[4]", 1, 2, 3, 4)
    local whole = vg.frombuffer(source, "float32")
    local part = vg.frombuffer(source + 2, { dtype = "float32", shape = { 2, 1 } })
    source[2] = 0
    check(whole, "float32", { 4 }, { 1, 2, 3, 4 })
    check(part, "float32", { 2, 1 }, { 3, 4 })
  end)

  it("has the dtype of the C elements, unless one is given", function()
    check(vg.frombuffer(ffi.new("float[2]", 1, 2)), "float32", { 2 }, { 1, 2 })
    check(vg.frombuffer(ffi.new("uint8_t[?]", 2, 1, 2)), "uint8", { 2 }, { 1, 2 })
    check(vg.frombuffer(vg.array({ 3, 4 }, "int32"):data(), { count = 2 }), "int32", { 2 }, { 3, 4 })
    local doubles = ffi.new("double[1]", 5)
    check(vg.frombuffer(ffi.cast("void *", doubles), { count = 1 }), "float64", { 1 }, { doubles[0] })
  end)

  it("goes out in row-major order, for every dtype", function()
    for _, dtype in ipairs(tensors.DTYPES) do
      local x = vg.array({ { 1, 0, 1 }, { 1, 0, 0 } }, dtype).T
      local data, list = x:data(), x:ravel():tolist()
      for i = 1, 6 do
        assert.is_true(data[i - 1] == list[i])
      end
      assert.equal(ffi.string(data, x.nbytes), x:tobytes())
    end
    assert.equal("\1\3\2\4", vg.array({ { 1, 2 }, { 3, 4 } }, "uint8").T:tobytes())
  end)

  it("is const behind x:data(), which keeps it alive", function()
    local x = vg.arange(100000)
    local data = x:data()
    x:free()
    collectgarbage()
    vg.eval(vg.zeros(100000), vg.ones(100000))
    assert.equal(99999, data[99999])
    assert.has_error(function() data[0] = 1 end)
  end)

  it("reaches Lua with every NaN as the ordinary one, and keeps its bits otherwise", function()
    for dtype, patterns in pairs {
      float64 = vg.array { 0xffffffffffffffffULL, 0xfffa000000001234ULL, 0x7ff0000000000001ULL },
      float32 = vg.array({ 0xffffffff, 0xffd00000, 0x7f800001 }, "uint32"),
    } do
      local x = vg.frombuffer(patterns:tobytes(), dtype)
      for i, listed in ipairs(x:tolist()) do
        for _, value in pairs { listed, x[i], x[{ { i } }]:item(), x:to("cpu"):j0()[i] } do
          assert.is_true(type(value) == "number" and value ~= value)
        end
      end
      assert.matches("^%[nan nan nan%]", tostring(x))
      assert.equal(patterns:tobytes(), x:tobytes())
    end
  end)
end)

describe("vg.frombuffer", function()
  it("never reads past memory whose size it can know", function()
    raises(function() return vg.frombuffer("123") end, "3 bytes", "float64")
    raises(function() return vg.frombuffer("12", { dtype = "int8", shape = { 3 } }) end, "3 elements", "2 bytes")
    raises(function() return vg.frombuffer("12", { offset = 3 }) end, "offset")
    raises(function() return vg.frombuffer(ffi.new("double[2]"), { count = 3 }) end, "16 bytes")
    raises(function() return vg.frombuffer(ffi.new("struct { double a; }"), { count = 2 }) end, "8 bytes")
  end)

  it("needs a size for a pointer, and a pointer that is not NULL", function()
    raises(function() return vg.frombuffer(ffi.new("double[2]") + 1) end, "shape or a count")
    raises(function() return vg.frombuffer(ffi.cast("double *", 0), { count = 1 }) end, "NULL")
  end)
end)
