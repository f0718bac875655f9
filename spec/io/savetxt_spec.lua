-- Writing text, and files of raw elements.

local formats = require "spec.support.formats"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises
local folder = support.scratch()
local PATH = folder .. "/x.txt"

local function text(x, options)
  vg.savetxt(PATH, x, options or {})
  return support.read_file(PATH)
end

describe("vg.savetxt", function()
  it("writes what NumPy writes", function()
    assert.equal("1.000000000000000000e+00\n1.000000000000000056e-01\n", text { 1, 0.1 })
    local options = { fmt = "%.1f", delimiter = ";", newline = "\r\n", header = "a\nb", footer = "c", comments = "% " }
    assert.equal("% a\n% b\r\n1.0;nan\r\n-inf;-0.0\r\n% c\r\n", text({ { 1, -(0 / 0) }, { -1 / 0, -0.0 } }, options))
    assert.equal("-1%  2.50\n", text({ { -1.9, 2.5 } }, { fmt = { "%d", "%6.2f" }, delimiter = "%" }))
    assert.equal("x=007 (50%)\n", text({ { 7, 50 } }, { fmt = "x=%03d (%g%%)" }))
    local z = { { 1, 0 } } + vg.array { -2i, 3i }
    assert.equal(" (1.0-2.0j), (0.0+3.0j)\n", text(z, { fmt = "%.1f", delimiter = "," }))
    assert.equal("0.1 100.0 1e+16\n", text(vg.array({ { 0.1, 100, 1e16 } }, "float32"), { fmt = "%s" }))
    assert.equal("True 0\n", text({ { true, false } }, { fmt = "%s %d" }))
    assert.equal("-0xff +12  |\n", text(vg.array({ { -255, 10 } }, "int16"), { fmt = "%#x %-+5o|" }))
    assert.equal("18446744073709551615\n", text({ 0xffffffffffffffffULL }, { fmt = "%d" }))
    assert.equal("-9223372036854775808\n", text({ -0x8000000000000000LL }, { fmt = "%d" }))
    assert.equal("# a\n", text(vg.zeros(0, 3), { header = "a" }))
  end)

  it("writes floats that loadtxt reads back exactly, gzipped or not", function()
    for _, dtype in ipairs { "float16", "bfloat16", "float32", "float64" } do
      local x = formats.noise(support.random(5), dtype, { 100, 8 })
      x = vg.where(x:isnan(), 0, x)
      x = vg.concatenate { x, x, x, x }
      for path, fmt in pairs { [PATH] = "%s", [PATH .. ".gz"] = "%.18e" } do
        vg.savetxt(path, x, fmt)
        assert.equal(x:tobytes(), vg.loadtxt(path, { dtype = dtype }):tobytes())
      end
    end
    assert.equal("\31\139", support.read_file(PATH .. ".gz"):sub(1, 2))
  end)

  it("keeps names as text, for a spreadsheet and for loadtxt", function()
    local names = { "=1+1", 'a,"b"', "400", "NA", "#n", "two\nlines", "@x", "%d" }
    local want = [['=1+1,"a,""b""",'400,'NA,"#n","two]] .. '\nlines",\'@x,%d\n0,0,0,0,0,0,0,0\n'
    assert.equal(want, text(vg.zeros(1, 8), { names = names, delimiter = ",", fmt = "%d" }))
    for _, delimiter in ipairs { ",", ";", "\t", " " } do
      text(vg.ones(2, 8), { names = names, delimiter = delimiter })
      assert.same(names, select(2, vg.loadtxt(PATH)))
    end
  end)

  it("guards formulas after every delimiter", function()
    for _, delimiter in ipairs { ",", ";", "\t", "|", " ", "::" } do
      local header = table.concat({ "a", "=A1", "-2", "@x" }, delimiter)
      local want = table.concat({ "a", "'=A1", "-2", "'@x\n1\n" }, delimiter)
      assert.equal(want, text({ 1 }, { fmt = "%d", header = header, comments = "", delimiter = delimiter }))
    end
    assert.equal("# T = 5 - x\n1\n", text({ 1 }, { fmt = "%d", header = "T = 5 - x" }))
    local names = { "a;=A1;b", "c|@x" }
    local written = text({ { 1, 1 } }, { fmt = "%d", names = names, delimiter = "," })
    assert.equal([["a;'=A1;b","c|'@x"]] .. "\n1,1\n", written)
    assert.same(names, select(2, vg.loadtxt(PATH)))
  end)

  it("keeps a header as text", function()
    assert.equal("# %s%n,'=A1\n# 5\n1\n", text({ 1 }, { fmt = "%d", header = "%s%n,=A1\r5" }))
    assert.equal("'@x,-1\n1\n", text({ 1 }, { fmt = "%d", header = "@x,-1", comments = "" }))
  end)

  it("refuses a bad format or shape, and leaves the old file", function()
    support.write_file(PATH, "old")
    for _, fmt in ipairs { "%n", "%*d", "%1$d", "%", "%1000d", "%.99999999999f", "%p", "plain", "%d %d %d" } do
      raises(function() text({ { 1, 2 } }, { fmt = fmt }) end, "format", fmt)
    end
    raises(function() text({ 1, 0 / 0 }, { fmt = "%d" }) end, "nan", "%g")
    raises(function() text({ 1 }, { fmt = { "%d", "%d" } }) end, "2 formats for 1")
    raises(function() text({ 1 }, { names = { "a", "b" } }) end, "2 names for 1")
    raises(function() text(vg.zeros(1, 1, 1)) end, "{1, 1, 1}")
    assert.equal("old", support.read_file(PATH))
    raises(function() vg.loadtxt(PATH, { dtype = "complex64" }) end, "real numbers")
  end)
end)

describe("tofile and fromfile", function()
  it("write and read row-major bytes", function()
    vg.array({ { 1, 2 }, { 3, 260 } }, "int16").T:tofile(PATH)
    assert.equal("\1\0\3\0\2\0\4\1", support.read_file(PATH))
    check(vg.fromfile(PATH, "int16"), "int16", { 4 }, { 1, 3, 2, 260 })
    check(vg.fromfile(PATH, { dtype = "uint16", count = 2, offset = 1 }), "uint16", { 2 }, { 768, 512 })
    assert.equal("\1\1", vg.fromfile(PATH, { dtype = "bool", offset = 6 }):tobytes())
    check(vg.fromfile(PATH, { offset = 8 }), "float64", { 0 }, {})
    raises(function() vg.fromfile(PATH, { offset = 1 }) end, "7 bytes", "float64")
    raises(function() vg.fromfile(PATH, { offset = 9 }) end, "offset 9")
    formats.refuses_at_once(function() vg.fromfile(PATH, { count = 1e9 }) end, "holds 1 elements")
  end)

  it("write and read text, with a separator", function()
    vg.tofile({ { 1, 0.1 }, { -3, 1e-7 } }, PATH, ", ")
    assert.equal("1.0, 0.1, -3.0, 1e-07", support.read_file(PATH))
    check(vg.fromfile(PATH, { sep = ", " }), "float64", { 4 }, { 1, 0.1, -3, 1e-7 })
    support.write_file(PATH, "\239\187\191 1 ;2\r\n3;NA;5;\n")
    check(vg.fromfile(PATH, { sep = ";" }), "float64", { 5 }, { 1, 2, 3, 0 / 0, 5 })
    check(vg.fromfile(PATH, { sep = ";", dtype = "int8", count = 2 }), "int8", { 2 }, { 1, 2 })
    raises(function() vg.fromfile(PATH, { sep = ";", dtype = "int8" }) end, "line 2", "does not fit")
    raises(function() vg.fromfile(PATH, { sep = ";", count = 6 }) end, "holds 5")
    raises(function() vg.fromfile(support.write_file(PATH, "1\n1,234"), { sep = " " }) end, "line 2", "'1,234'")
    raises(function() vg.fromfile(support.write_file(PATH, "1,2\n,,\n"), { sep = "," }) end, "line 2", "loadtxt")
  end)
end)

describe("writing to /dev/stdout", function()
  it("keeps what else is printed, when that is redirected to a file", function()
    local script = support.write_file(folder .. "/print.lua",
      "print('a') io.flush() require('vgpu').savetxt('/dev/stdout', {1}, {fmt = '%d'}) print('b')")
    support.succeeds(support.run(("luajit %s > %s"):format(support.quote(script), support.quote(PATH))))
    assert.equal("a\n1\nb\n", support.read_file(PATH))
  end)
end)
