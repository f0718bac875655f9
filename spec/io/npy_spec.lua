local formats = require "spec.support.formats"
local support = require "spec.support"
local vg = require "vgpu"

local CODES = {
  bool = "|b1", int8 = "|i1", int16 = "<i2", int32 = "<i4", int64 = "<i8", uint8 = "|u1",
  uint16 = "<u2", uint32 = "<u4", uint64 = "<u8", float32 = "<f4", float64 = "<f8",
  float16 = "<f2", complex64 = "<c8", complex128 = "<c16",
}

local function new_path() return support.scratch() .. "/x.npy" end
local function shell(line, folder) return support.succeeds(support.run(line, { cwd = folder })) end
local dictionary, npy, packed = formats.dictionary, formats.npy, formats.packed

local function load(bytes) return vg.load(support.write_file(new_path(), bytes)) end
local function refused(bytes, ...) support.raises(function() load(bytes) end, "x.npy", ...) end

describe("vg.load of .npy", function()
  local SIX = packed("double", { 1, 2, 3, 4, 5, 6 })

  it("reads versions 1 to 3", function()
    for version = 1, 3 do
      assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, load(npy(dictionary("<f8", "(2, 3)"), SIX, version)):tolist())
    end
  end)

  it("reads big-endian elements of every width", function()
    assert.same({ 258, -2 }, load(npy(dictionary(">i2", "(2,)"), "\1\2\255\254")):tolist())
    assert.same({ 0x01020304 }, load(npy(dictionary(">u4", "(1,)"), "\1\2\3\4")):tolist())
    assert.same({ -2.5 }, load(npy(dictionary(">f8", "(1,)"), "\192\4\0\0\0\0\0\0")):tolist())
    assert.same({ 1.5 }, load(npy(dictionary(">f2", "(1,)"), "\62\0")):tolist())
    local z = load(npy(dictionary(">c8", "()"), "\63\128\0\0\192\0\0\0")):item()
    assert.same({ 1, -2 }, { z.re, z.im })
  end)

  it("reads Fortran order", function()
    local x = load(npy(dictionary("<i2", "(2, 3, 2)", true), packed("int16_t", vg.arange(12):tolist())))
    assert.same({ { { 0, 6 }, { 2, 8 }, { 4, 10 } }, { { 1, 7 }, { 3, 9 }, { 5, 11 } } }, x:tolist())
    assert.equal(packed("int16_t", { 0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11 }), x:tobytes())
    assert.same({ 30, 36 }, x:sum { axis = { 2, 3 } }:tolist())
  end)

  it("makes every bool 0 or 1", function()
    assert.equal("\0\1\1\1", load(npy(dictionary("|b1", "(4,)"), "\0\1\2\255")):tobytes())
  end)

  it("reads the headers of other writers", function()
    assert.same({ 3, 2 }, load(npy('{"shape":(3L,2L,),"fortran_order":False,"descr":"=f8"}', SIX)).shape)
  end)

  it("reads the first of several arrays, as NumPy does", function()
    assert.same({ 6 }, load(npy(dictionary("<f8", "(6,)"), SIX):rep(2)).shape)
  end)

  it("names the dtypes that it cannot hold", function()
    refused(npy(dictionary("|O", "(1,)"), "\128\3."), "Python objects")
    refused(npy(dictionary("<U3", "(4,)"), SIX), "strings", "<U3")
    refused(npy(dictionary("<M8[ns]", "(6,)"), SIX), "dates")
    refused(npy("{'descr': [('a', '<f8')], 'fortran_order': False, 'shape': (6,), }", SIX), "structured")
  end)

  it("refuses a header that lies, before allocating", function()
    local peak = vg.stats().peak_bytes
    refused(npy(dictionary("<f8", "(500000000,)"), SIX), "truncated", "4000000000")
    assert.equal(peak, vg.stats().peak_bytes)
    refused(npy(dictionary("<f8", "(5,)"), SIX), "damaged", "48 follow")
    refused(npy(dictionary("<f8", "(4294967296, 4294967296, 0)"), ""), "too large")
    refused(npy(dictionary("<f8", "(" .. ("9"):rep(30) .. ",)"), ""), "too large")
    refused(npy(dictionary("<f8", "(-6,)"), SIX), "damaged")
    refused(npy(dictionary("<f8", "(" .. ("1, "):rep(16) .. "6)"), SIX), "16 dimensions")
    refused(npy("{'descr': '<f8', 'descr': '<f8', 'shape': (6,)}", SIX), "damaged")
    refused("\147NUMPY\2\0\255\255\255\255{", "limit")
    refused(npy(dictionary("<f8", "(6,)"), SIX, 4), "version 4")
  end)

  it("refuses a file cut at any length, and survives any damaged byte", function()
    local whole, path, random = npy(dictionary("<f8", "(2, 3)"), SIX), new_path(), support.random(1)
    for at = 1, #whole do
      support.write_file(path, whole:sub(1, at - 1))
      support.raises(function() vg.load(path) end, at > 6 and "truncated" or "not a .npy file")
      support.write_file(path, whole:sub(1, at - 1) .. string.char(random.integer(0, 255)) .. whole:sub(at + 1))
      local ok, result = pcall(vg.load, path)
      assert.truthy(ok and result.nbytes == #SIX or not ok and result:find("x.npy", 1, true))
    end
  end)

  it("says what a file is instead", function()
    refused("1,2\n3,4\n", "not a .npy file", "loadtxt")
    refused("\31\139\8\0", "gzip")
    local folder = support.scratch()
    shell("mkfifo pipe.npy", folder)
    support.raises(function() vg.load(folder .. "/pipe.npy") end, "pipe or a device")
    support.raises(function() vg.load(folder) end, "directory")
    support.raises(function() vg.load(folder .. "/absent.npy") end, "absent.npy", "No such file")
  end)
end)

describe("vg.save of .npy", function()
  it("writes the specified bytes for every dtype, and reads them back", function()
    local path, random = new_path(), support.random(2)
    for dtype, code in pairs(CODES) do
      for written, shape in pairs { ["()"] = {}, ["(5,)"] = { 5 }, ["(2, 0)"] = { 2, 0 }, ["(3, 7)"] = { 3, 7 } } do
        local function byte() return random.integer(0, dtype == "bool" and 1 or 255) end
        local bytes = string.char(unpack(random.list(vg.zeros(shape).size * code:sub(3), byte)))
        vg.save(path, vg.frombuffer(bytes, { dtype = dtype, shape = shape }))
        assert.equal(npy(dictionary(code, written), bytes), support.read_file(path))
        if #shape > 0 or dtype ~= "bool" then -- which comes back as a Lua boolean
          local back = vg.load(path)
          assert.same({ dtype, shape, bytes }, { back.dtype, back.shape, back:tobytes() })
        end
      end
    end
  end)

  it("writes views, deferred results and GPU tensors by value", function()
    local path = new_path()
    for _, device in ipairs { "cpu", "gl" } do
      vg.save(path, (vg.arange(6):reshape(2, 3):to(device) * 2).T[{ { 2, 3 } }])
      assert.same({ { 2, 8 }, { 4, 10 } }, vg.load(path):tolist())
    end
  end)

  it("keeps permissions, and follows links, dangling ones too", function()
    local folder = support.scratch()
    shell("mkdir d; echo old >d/a.npy; chmod 640 d/a.npy", folder)
    shell("ln -s d/a.npy a.npy; ln -s b.npy d/c; ln -s d/c b.npy", folder)
    for _, name in ipairs { "a.npy", "b.npy" } do
      vg.save(folder .. "/" .. name, vg.ones(2))
      assert.same({ 1, 1 }, vg.load(folder .. "/d/" .. name):tolist())
    end
    assert.equal("640\na.npy\nb.npy\nc\n", shell("test -L a.npy -a -L b.npy && stat -c %a d/a.npy && ls -A d", folder))
  end)

  it("leaves the old file whole, and no other, when there is no room", function()
    local folder = support.scratch()
    vg.save(folder .. "/x.npy", vg.arange(3))
    support.write_file(folder .. "/save.lua", "local vg = require 'vgpu'; vg.save('x.npy', vg.zeros(1e6))")
    local result = support.run("ulimit -f 1000; luajit save.lua", { cwd = folder })
    assert.equal(1, result.status)
    assert.matches("cannot write 'x.npy': File too large", result.stderr)
    assert.same({ 0, 1, 2 }, vg.load(folder .. "/x.npy"):tolist())
    assert.equal("save.lua\nx.npy\n", shell("ls -A", folder))
  end)

  it("reports what it cannot write to", function()
    local folder = support.scratch()
    shell("ln -s /dev/full full.npy; ln -s loop.npy loop.npy; mkfifo pipe.npy; mkdir folder.npy", folder)
    local causes = { full = "No space", loop = "links", pipe = "write", folder = "directory", ["a/b"] = "No such" }
    for name, cause in pairs(causes) do
      support.raises(function() vg.save(folder .. "/" .. name .. ".npy", vg.ones(2)) end, name .. ".npy", cause)
    end
  end)
end)
