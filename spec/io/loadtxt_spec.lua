local ffi = require "ffi"
local formats = require "spec.support.formats"
local support = require "spec.support"
local vg = require "vgpu"

ffi.cdef "double strtod(const char *text, char **rest); float strtof(const char *text, char **rest);"

local folder = support.scratch()
local function write(text) return support.write_file(folder .. "/table.csv", text) end
local warning -- of the latest load
local function load(text, options)
  local x, names
  warning, x, names = formats.warnings(vg.loadtxt, write(text), options or {})
  return x, names
end

local function gzipped(text) return support.succeeds(support.run({ "gzip" }, { stdin = text })) end

-- NaN comes back as "nan", so that tables compare.
local function rows(text, options)
  local x, names = load(text, options)
  local list = x:tolist()
  for _, row in ipairs(list) do
    for i, value in ipairs(row) do row[i] = value ~= value and "nan" or value end
  end
  return list, names
end

local function reads(text, values, names, options)
  assert.same({ values, names }, { rows(text, options) })
  assert.equal("", warning)
end

local function warns(text, values, names, options, ...)
  assert.same({ values, names }, { rows(text, options) })
  for _, words in ipairs { ... } do assert.truthy(warning:find(words, 1, true), words .. " is not in: " .. warning) end
end

local function refused(text, options, ...) support.raises(function() load(text, options) end, ...) end

describe("vg.loadtxt", function()
  it("stops after max_rows, and unpacks", function()
    local text = "a,b\n1,2\n3,4\n5,6\ntotal,12\n"
    reads(text, { { 1, 3, 5 }, { 2, 4, 6 } }, { "a", "b" }, { max_rows = 3, unpack = true, comments = "#" })
    refused(text, { max_rows = 0 }, "at least 1")
    refused(text, { comments = "%" }, "comments", "'#'")
  end)

  local VALUES, NAMES = { { 0.5, 1234.25, 3 }, { -1.5, 0.001, 12000 } }, { "time", "speed", "count" }
  local CLEAN = "time,speed,count\n0.5,1234.25,3\n-1.5,1e-3,12000\n"
  local function with(delimiter) return (CLEAN:gsub(",", delimiter)) end

  local SAVED_AS = {
    ["commas"] = CLEAN,
    ["tabs"] = with("\t"),
    ["bars"] = with(" | "),
    ["commas and blanks"] = with(" ,\t"),
    ["aligned spaces"] = " time    speed  count\n ----  -------  -----\n  .5  1234.25  3 \n-1.5 \t 1e-3 12000",
    ["semicolons and decimal commas"] = with(";"):gsub("%.", ","),
    ["spaces and decimal commas"] = with(" "):gsub("%.", ","),
    ["quotes"] = CLEAN:gsub("[^,\n]+", '"%0"'),
    ["quoted decimal commas"] = 'time,speed,count\n"0,5","1234,25",3\n"-1,5","0,001",12000\n',
    ["English thousands"] = 'time,speed,count\n0.5,"1,234.25",3\n-1.5,0.001,"12,000"\n',
    ["German thousands"] = "time;speed;count\n0,5;1.234,25;3\n-1,5;0,001;12.000\n",
    ["French thousands"] = "time;speed;count\n0,5;1\u{202f}234,25;3\u{a0}\n\u{2212}1,5;0,001;12 000\n",
    ["Fortran's exponents"] = "time speed count\n5D-1 +1.23425D+03 3.\n-15d-1 1E-3 12e3\n",
    ["CRLF and a byte order mark"] = "\239\187\191" .. CLEAN:gsub("\n", "\r\n"),
    ["CR"] = CLEAN:gsub("\n", "\r"),
    ["UTF-16LE"] = "\255\254" .. with("\t"):gsub(".", "%0\0"),
    ["UTF-16BE without a mark"] = CLEAN:gsub(".", "\0%0"),
    ["UTF-32"] = "\255\254\0\0" .. CLEAN:gsub(".", "%0\0\0\0"),
    ["title rows"] = "sep=,\nResults, March\nRun 7,,\nrate,100\n2024\n\n" .. CLEAN,
    ["a closing line"] = ">>>>>Begin Data<<<<<\n" .. with(" ") .. ">>>>>End Spectral Data<<<<<\r\n\0",
    ["a padded closing line"] = CLEAN .. "[EndOfFile],,\n\n",
    ["a closing rule"] = CLEAN .. "----------\n",
    ["zero bytes in its titles"] = "Serial: A1\0\0\0\n\0\0\n" .. CLEAN:gsub("count", "%0\0") .. "\0\0",
    ["comments"] = "# 1,2,3\ntime,speed,count\n0.5,1234.25,3 # first, of two\n  # 7,8,9\n-1.5,1e-3,12000#last\n#end",
    ["a commented header"] = "# made by savetxt\n# " .. with(" "),
    ["blank rows"] = "\n" .. CLEAN:gsub("\n", "\n \n,,\n"),
    ["padding columns"] = CLEAN:gsub("\n", ",,\n"),
    ["a delimiter after each value"] = CLEAN:gsub("(%d)\n", "%1,\n"),
  }
  for way, text in pairs(SAVED_AS) do
    it("reads a table saved with " .. way, function() reads(text, VALUES, NAMES) end)
  end

  it("reads gzip, whatever the file's name, and in several members", function()
    reads(gzipped(CLEAN:sub(1, 22)) .. gzipped(CLEAN:sub(23)), VALUES, NAMES)
  end)

  it("reads a pipe", function()
    local script = support.write_file(folder .. "/sum.lua", "print(require('vgpu').loadtxt('/dev/stdin'):sum():item())")
    assert.equal("5000050000\n", support.succeeds(support.run("seq 100000 | luajit " .. support.quote(script))))
  end)

  it("always gives two dimensions, in float64, and names only for a header", function()
    assert.equal("float64", load("7").dtype)
    reads("7", { { 7 } })
    reads("1,2,3", { { 1, 2, 3 } })
    reads("1,5\n2,6\n", { { 1, 5 }, { 2, 6 } })
    reads("sep=,\nTitle\n\nco2\n1\n2\n", { { 1 }, { 2 } }, { "co2" })
    reads("My results,,\n1,2,3\n", { { 1, 2, 3 } })
    reads("Two words\nand then some more\n1 2\n", { { 1, 2 } })
  end)

  it("reads names as they were meant", function()
    reads('"a, ""b""","c\nd",Sample #,Na\n1,2,3,4\n', { { 1, 2, 3, 4 } }, { 'a, "b"', "c\nd", "Sample #", "Na" })
    reads("\181m;\128\n1;2\n", { { 1, 2 } }, { "µm", "€" })
    reads(",a\n0,1.5\n", { { 0, 1.5 } }, { "", "a" })
    reads("time (s)   speed (m/s)\n1   2\n", { { 1, 2 } }, { "time (s)", "speed (m/s)" })
  end)

  it("reads missing values as NaN, and the words for infinity and truth", function()
    reads("#N/A,1,\nNA,,null\nnan,-inf,TRUE\n", { { "nan", 1, "nan" }, { "nan", "nan", "nan" }, { "nan", -1 / 0, 1 } })
    reads("1\t\t3\n\t5\t6\n", { { 1, "nan", 3 }, { "nan", 5, 6 } })
    reads("a,b\n1,\n2,\n", { { 1, "nan" }, { 2, "nan" } }, { "a", "b" })
    reads('x\n1\n""\n2\n', { { 1 }, { "nan" }, { 2 } }, { "x" })
    assert.same({ 5001, 3 }, load(("1,2,\n"):rep(5000) .. "1,2,3\n").shape)
  end)

  it("keeps the columns asked for, whatever the others hold", function()
    local text = 'name,x,note,y\nAnn Lee 7,1,"a,\nb",2\nBob #2,,5" wide,\n#N/A,3,x;y,4\n'
    reads(text, { { 2, 1 }, { "nan", "nan" }, { 4, 3 } }, { "y", "x" }, { usecols = { -1, 2 } })
    reads("ann,,\nbob,1,2\n", { { "nan" }, { 2 } }, nil, { usecols = { 3 } })
    refused(text, {}, "line 2, column 1", "'Ann Lee 7'", "usecols = {2, 4}")
    refused(text, { usecols = { 5 } }, "column 5", "has 4")
    refused(text, { usecols = { 0 } }, "start at 1")
  end)

  it("obeys delimiter and skiprows", function()
    reads("1::2\n", { { 1, 2 } }, nil, { delimiter = "::" })
    reads("1   2\n", { { 1, 2 } }, nil, { delimiter = " " })
    reads("9,9\n\n8,8\n1,2\n", { { 1, 2 } }, nil, { skiprows = 3 })
    refused("1,2\n", { skiprows = 2 ^ 50 }, "no rows")
    refused("1,2\n", { skiprows = -1 }, "skiprows")
    refused("1,2\n", { delimiter = "" }, "delimiter")
  end)

  it("stops where a file can be read in two ways, and takes the fix that it names", function()
    refused('a,b\n1,"1,234"\n', {}, "line 2", "'1,234'", 'decimal = ","')
    reads('1,"1,234"\n', { { 1, 1234 } }, nil, { decimal = "." })
    reads('1,"1,234"\n', { { 1, 1.234 } }, nil, { decimal = "," })
    reads("1;1,234\n", { { 1, 1.234 } })
    refused("1.234;1,234\n", {}, "decimal")
    refused("value\n1,5\n2,25\n", {}, "line 2", "'1,5'", 'decimal = ","', 'delimiter = ","')
    reads("value\n1,5\n2,25\n", { { 1.5 }, { 2.25 } }, { "value" }, { decimal = "," })
    reads("value\n1,5\n2,25\n", { { 1, 5 }, { 2, 25 } }, nil, { delimiter = "," })
    refused("depth,400,500\n1,2,3\n", {}, "line 1", "'depth'", "skiprows = 1")
    refused(",0,1\n0,5,6\n", {}, "line 1", "skiprows = 1", 'delimiter = ","')
    reads(",0,1\n0,5,6\n", { { "nan", 0, 1 }, { 0, 5, 6 } }, nil, { delimiter = "," })
    refused("a,b\n1,5,2,5\n", {}, "line 1", "2 names", "4 columns")
    refused("0,5;1\n2.5;3\n", {}, "line 2, column 1", "'2.5'", "comma")
  end)

  it("does not take columns of three digits for thousands", function()
    reads("1 234\n5 678\n", { { 1, 234 }, { 5, 678 } })
    reads("0 255 128\n", { { 0, 255, 128 } })
    reads("t v\n10 100.5\n20 200.5\n", { { 10, 100.5 }, { 20, 200.5 } }, { "t", "v" })
    reads("count\n12 000\n500\n", { { 12000 }, { 500 } }, { "count" })
    refused("count\n12 000\n13 500\n", {}, "line 2", "'12 000'", 'delimiter = " "', 'delimiter = ";"')
    reads("count\n12 000\n13 500\n", { { 12000 }, { 13500 } }, { "count" }, { delimiter = ";" })
  end)

  it("never drops a bad row, wherever it is", function()
    for _, delimiter in ipairs { ",", ";", "\t", " " } do
      for _, bad in ipairs { "7,8", "7,8,9,10", "7,8x,9", "#DIV/0!,8,9", "7,x" } do
        for line = 2, 5 do
          local lines = { "a,b,c", "1,2,3", "4,5,6", "1,2,3" }
          table.insert(lines, line, bad)
          refused(table.concat(lines, "\r\n"):gsub(",", delimiter), {}, "line " .. line)
        end
      end
    end
    refused("1,2\n1,2,3\n1,2,3\n", {}, "line 1", "2 columns", "has 3")
    refused("1,2x,3\n1,2,3\n", {}, "line 1, column 2")
    refused("a,b\n1,x\nc,d\n1,2\n", {}, "line 2, column 2")
    for _, bad in ipairs { "5%", "about 3", "#VALUE!", "５" } do refused("x\n" .. bad .. "\n1\n", {}, "line 2", bad) end
    refused("1,2\n3\n4,5\n", {}, "line 2")
    refused('"a\nb",c\n1,2\n\n3,oops\n', {}, "line 5, column 2")
  end)

  it("reads the infinities and NaNs that Windows programs write", function()
    reads("1.#INF,-1.#INF00e+000,-1.#IND,1.#QNAN0,-nan(ind)\n", { { 1 / 0, -1 / 0, "nan", "nan", "nan" } })
    reads("0,5;-1,#INF\n", { { 0.5, -1 / 0 } })
    refused("1,2\n3,1.#J\n4,5\n", {}, "'1.#J'")
  end)

  it("takes other spellings of a missing value", function()
    local text = "#ERR,-999.0,-\n-,2,-9990\n"
    reads(text, { { "nan", "nan", "nan" }, { "nan", 2, -9990 } }, nil, { na_values = { "-", "#ERR", -999 } })
    reads("a;b\n-99,90;1,5\n", { { "nan", 1.5 } }, { "a", "b" }, { na_values = -99.9 })
    refused("1,-9\n", { na_values = "-9", dtype = "int32" }, "missing value")
    refused("1\n", { na_values = { true } }, "na_values")
  end)

  it("passes over the lines that it is told to", function()
    for _, ending in ipairs { "\n", "\r\n", "\r", "\r\r\n" } do
      local text = ("a,b\n1,2\n3,4\n5,6\n\n7,8\n \n\n"):gsub("\n", ending)
      reads(text, { { 1, 2 }, { 3, 4 } }, { "a", "b" }, { skip_footer = 3 })
      reads(text, { { 3, 4 } }, { "a", "b" }, { skip_footer = 1, skip_lines = { 4, 2, 99 } })
    end
    refused("1,2\n", { skip_footer = 2 ^ 50 }, "no rows")
    refused("1,2\n", { skip_footer = -1 }, "skip_footer")
    refused("1,2\n", { skip_lines = { 0 } }, "start at 1")
  end)

  -- Each case is a text and its options, the line in doubt, and for each piece of advice the table that it leads to.
  local nan, KEPT = "nan", { usecols = { 2, 3 } }
  local DOUBTS = {
    { "n,a,b\nA,<LOD,<LOD\nB,1,2\n", KEPT, 2, na_values = { { nan, nan }, { 1, 2 } }, skip_lines = { { 1, 2 } } },
    { "n a b\nA ND ND\nB 1 2\n", KEPT, 2, na_values = { { nan, nan }, { 1, 2 } }, skiprows = { { 1, 2 } } },
    { "n,a,b\nA,x,y\nB,x,y\nC,1,2\n", KEPT, 3, na_values = { { nan, nan }, { nan, nan }, { 1, 2 } } },
    { "A,<1,<2\nB,1,2\n", KEPT, 1, na_values = { { nan, nan }, { 1, 2 } }, skiprows = { { 1, 2 } } },
    { "d,q\n1/9,Ice\n1/10,5\n", { usecols = 2 }, 2, na_values = { { nan }, { 5 } }, skip_lines = { { 5 } } },
    { "a,b\n-,-\n1,2\n", {}, 2, na_values = { { nan, nan }, { 1, 2 } }, skip_lines = { { 1, 2 } } },
    { "a,b\n1,2\n3,ND\n5,6\n", {}, 3, na_values = { { 1, 2 }, { 3, nan }, { 5, 6 } },
      skip_lines = { { 1, 2 }, { 5, 6 } } },
    { "nm,1,2\n400,5,6\n", KEPT, 1, na_values = { { 1, 2 }, { 5, 6 } }, skiprows = { { 5, 6 } } },
    { "x,y,z\n7,8,9\na,b\n1,2\n3,4\n", {}, 2, skiprows = { { 1, 2 }, { 3, 4 } } },
    { "A,1\nB,1,2\nC,3,4\n", KEPT, 1, skiprows = { { 1, 2 }, { 3, 4 } } },
    { "1,2\n3,4\n\nMean,2\n\nby Ann\n\n", {}, 4, skip_footer = { { 1, 2 }, { 3, 4 } } },
    { "1,2\n3,4\nMean,2\nby Ann\n", { skip_footer = 1 }, 3, skip_footer = { { 1, 2 }, { 3, 4 } } },
    { "1,2\n3,4\nStopped early\n", {}, 3, skip_footer = { { 1, 2 }, { 3, 4 } } },
    { "A,1,2\nTotal,1,2\n", KEPT, 2, skip_footer = { { 1, 2 } }, max_rows = { { 1, 2 }, { 1, 2 } } },
    { "A,1,2\nB,3,4\nC\n", KEPT, 3, skip_footer = { { 1, 2 }, { 3, 4 } } },
    { ("A title\n"):rep(1001) .. "a,b\n1,2\n", {}, 1003, skiprows = { { 1, 2 } } },
    { ("Title line 7\n"):rep(1001) .. "1 2 3\n", {}, 1002, skiprows = { { 1, 2, 3 } } },
  }
  it("names a line that is in doubt, and options that settle it", function()
    for _, case in ipairs(DOUBTS) do
      local ok, result = pcall(load, case[1], case[2])
      local message = ok and warning or result
      assert.truthy(message:find("line " .. case[3] .. "%D"), case[1]:sub(-40) .. message)
      for _, option in ipairs { "na_values", "skip_lines", "skiprows", "skip_footer", "max_rows" } do
        if case[option] then
          local advice = message:match(option .. " = (%b{})") or message:match(option .. " = (%d+)")
          local options = { usecols = case[2].usecols, [option] = loadstring("return " .. assert(advice, message))() }
          assert.same({ case[option], "" }, { (rows(case[1], options)), warning })
        end
      end
    end
  end)

  it("keeps the names above a row of units, and warns until it is told of that row", function()
    local text = CLEAN:gsub("\n", "\ns,m/s,-\n", 1)
    warns(text, VALUES, NAMES, {}, "line 2", "skip_lines = {2}")
    reads(text, VALUES, NAMES, { skip_lines = 2 })
  end)

  it("tells decimal commas from the commas between cells, or says that it cannot", function()
    reads("400,25, 1,5\n401, 2,25\n", { { 400.25, 1.5 }, { 401, 2.25 } }, nil, { decimal = "," })
    warns("400,25, 1,5\n", { { 400, 25, 1, 5 } }, nil, {}, 'decimal = ","', 'delimiter = ","')
    warns("400,25,1,5\n", { { 400, 25, 1, 5 } }, nil, { decimal = "," }, "every comma")
  end)

  it("refuses zero bytes among the values, and a closing line that closes nothing", function()
    refused("a,b\n1,2\n3,4\0\0\0\n5,6\n", {}, "line 3", "zero bytes")
    refused("1,2\n3,4\0\0", {}, "line 2", "zero bytes")
    refused("1,2\n>>>End<<<\n3,4\n", {}, "line 2", "skip_lines = {2}")
  end)

  it("keeps little more memory than the values take, however many lines are comments", function()
    local before = support.live_bytes()
    local x = load(("1,2\n# a long comment\n"):rep(1000))
    assert.same({ { 1000, 2 }, 3000 }, { x.shape, x:sum():item() })
    assert.is_true(support.live_bytes() - before < 18100)
  end)

  it("reads integers exactly, and refuses what the dtype cannot hold", function()
    local x = load("9007199254740993,-9223372036854775808,3.0,1.2e3,-0,0x1F", { dtype = "int64" })
    assert.equal(ffi.string(ffi.new("int64_t[6]", 9007199254740993LL, -2LL ^ 63, 3, 1200, 0, 31), 48), x:tobytes())
    assert.equal(("\255"):rep(8), load("18446744073709551615.000", { dtype = "uint64" }):tobytes())
    reads("1,0,false", { { true, false, false } }, nil, { dtype = "bool" })
    local beyond = {
      uint64 = { "18446744073709551616", "184467440737095516160", "-1", "1e20", "1e999999999999999999999" },
      int64 = { "9223372036854775808", "1.00000000000000000000001", "1e-999999999", "inf", "NA" },
      int8 = { "128", "-129", "1.5" },
      bool = { "2" },
    }
    for dtype, cells in pairs(beyond) do
      for _, cell in ipairs(cells) do refused("0," .. cell, { dtype = dtype }, "line 1, column 2", cell, dtype) end
    end
  end)

  it("rounds as the C library does", function()
    local random = support.random(3)
    local function digit() return random.integer(0, 9) end
    local cells = {
      "9007199254740993", "9007199254740993." .. ("0"):rep(900) .. "1", "9007199254740992." .. ("9"):rep(900), "-0",
      "2.4703282292062327e-324", "2.4703282292062328e-324", "1.7976931348623158e308", "1.7976931348623159e308",
      "16777217", "16777217.000000000001", "3.4028235677973366e38", "7.006492321624085e-46", "7.0064923216240854e-46",
      "0." .. ("0"):rep(2000) .. "1e2001", "1e-99999999999999999999", "0e999", "1e23",
    }
    for _ = 1, 20000 do
      local digits = table.concat(random.list(random.integer(1, 24), digit))
      local point, power = random.integer(0, #digits), random.pick { 5, 45, 340 } * random.uniform(-1, 1)
      cells[#cells + 1] = ("%s.%se%d"):format(digits:sub(1, point), digits:sub(point + 1), math.floor(power))
    end
    for dtype, parse in pairs { float64 = ffi.C.strtod, float32 = ffi.C.strtof } do
      local x = load(table.concat(cells, "\n"), { dtype = dtype }):ravel():tolist()
      for i, cell in ipairs(cells) do
        local want = parse(cell, nil)
        if x[i] ~= want or 1 / x[i] ~= 1 / want then error(("%s %s: %a, not %a"):format(dtype, cell, x[i], want)) end
      end
    end
  end)

  it("reads, and savetxt writes, the same in a locale with a decimal comma", function()
    local locales = support.scratch()
    local numeric = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    local characters = '<code_set_name> TINY\nCHARMAP\n<U002C> \\x2c\nEND CHARMAP\n'
    support.write_file(locales .. "/source", numeric)
    support.write_file(locales .. "/characters", characters)
    support.run({ "localedef", "-c", "-i", "./source", "-f", "./characters", "./comma" }, { cwd = locales })
    local result = support.run_lua(([[
      assert(os.setlocale("comma", "numeric"))
      local x = require("vgpu").loadtxt(%q)
      print(x[{1, 1}] == 1.5, x[{1, 2}] == 2 ^ 53 + 2)
      require("vgpu").savetxt("out", { { 1.5, 0.1 } }, "%%.2f %%s")
    ]]):format(write("1.5 9007199254740993.00000000000000000001")), { env = { LOCPATH = locales }, cwd = locales })
    assert.equal("true\ttrue\n", support.succeeds(result))
    assert.equal("1.50 0.1\n", support.read_file(locales .. "/out"))
  end)

  it("says what is wrong with a file that holds no table", function()
    refused("", {}, "table.csv", "no rows")
    refused("a,b\n", {}, "no numbers", "'a,b'")
    refused("PK\3\4rest", {}, "zip")
    refused("1,2\n3,\0", {}, "not a text file")
    refused("\255\2541\0\n", {}, "UTF-16")
    refused(gzipped(CLEAN):sub(1, -10), {}, "truncated")
    refused(gzipped(CLEAN):sub(1, -9) .. "CRC!size", {}, "damaged")
    support.raises(function() vg.loadtxt("/dev/zero") end, "not a text file")
    support.raises(function() vg.loadtxt(folder) end, "directory")
    support.raises(function() vg.loadtxt(folder .. "/absent.csv") end, "absent.csv", "No such file")
  end)

  it("refuses a gzip bomb, and a row past the limit", function()
    refused(gzipped(("0\n"):rep(2 ^ 19)):rep(4000), {}, "256 MiB", "gunzip")
    refused(("0,"):rep(2 ^ 22) .. "0", {}, "4194304 columns")
  end)

  it("answers any jumble with a table or an error about the file", function()
    local random, loaded = support.random(4), 0
    local parts = { "1", "23", "456", ",", ",", ";", ".", "\t", " ", "\n", "\n", "\r", '"', "#", "e", "-", "NA", "é" }
    for _ = 1, 2000 do
      local text = table.concat(random.list(random.integer(1, 14), function() return random.pick(parts) end))
      local ok, result = pcall(load, text)
      assert(ok and result.size > 0 or not ok and result:find("table.csv: ", 1, true), text)
      if ok then loaded = loaded + 1 end
    end
    assert.is_true(loaded > 100)
  end)
end)
