-- .npz and .safetensors files.

local formats = require "spec.support.formats"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises, packed = support.raises, formats.packed

local CODES = {
  bool = "BOOL", int8 = "I8", int16 = "I16", int32 = "I32", int64 = "I64", uint8 = "U8", uint16 = "U16", uint32 = "U32",
  uint64 = "U64", float16 = "F16", bfloat16 = "BF16", float32 = "F32", float64 = "F64", complex64 = "C64",
}

local folder = support.scratch()
local function file(name, bytes) return support.write_file(folder .. "/" .. name, bytes) end
local function npy(code, shape, data) return formats.npy(formats.dictionary(code, shape), data) end
local PAIR = npy("<i2", "(2,)", packed("int16_t", { 7, -8 }))

local function lists(named)
  local result = {}
  for name, x in pairs(named) do result[name] = x:tolist() end
  return result
end

local function check_round_trip(name, without, options)
  local random, given = support.random(3), { complex128 = true }
  for dtype in pairs(CODES) do given[dtype] = true end
  given[without] = nil
  local all = {}
  for dtype in pairs(given) do
    all[dtype] = formats.noise(random, dtype, { 3, 5 }).T
    all[dtype .. '/"é\n.npy'] = formats.noise(random, dtype, { 2, 0 })
  end
  all[""] = vg.array(2.5)
  vg.save(folder .. "/" .. name, all, options or {})
  for key, back in pairs(vg.load(folder .. "/" .. name)) do
    assert.same({ all[key].dtype, all[key].shape, all[key]:tobytes() }, { back.dtype, back.shape, back:tobytes() })
    all[key] = nil
  end
  assert.same({}, all)
end

describe(".npz", function()
  local function refused(bytes, ...)
    formats.refuses_at_once(function() vg.load(file("x.npz", bytes)) end, "x.npz", ...)
  end

  it("is read stored, deflated and as ZIP64, whatever the file's name", function()
    for _, zip64 in ipairs { false, true } do
      local bytes = formats.zip({ { "a.npy", PAIR }, { "d/", "" }, { "d/b.npy", PAIR, method = 8 } }, zip64)
      assert.same({ a = { 7, -8 }, ["d/b"] = { 7, -8 } }, lists(vg.load(file("renamed.npy", bytes))))
    end
  end)

  it("keeps every bit of every dtype", function()
    check_round_trip("all.npz", "bfloat16")
    check_round_trip("all.npz", "bfloat16", { compress = true })
  end)

  it("is written by savez, with NumPy's names, and deflated by savez_compressed", function()
    local path, x = folder .. "/z.npz", vg.zeros(10000)
    vg.savez(path, x, { 1, 2 }, { b = 3 })
    assert.same({ arr_0 = x:tolist(), arr_1 = { 1, 2 }, b = 3 }, lists(vg.load(path)))
    assert.truthy(support.read_file(path):find(npy("<f8", "(2,)", packed("double", { 1, 2 })), 1, true))
    vg.savez_compressed(path, { x = x })
    assert.is_true(#support.read_file(path) < 500 and vg.load(path).x == x)
    vg.savez(path)
    assert.same({}, vg.load(path))
  end)

  it("refuses what it cannot hold, and leaves the old file", function()
    local path = file("old.npz", "old")
    raises(function() vg.save(path, vg.ones(2)) end, "by name")
    raises(function() vg.save(path, { 1, 2 }) end, "need names")
    raises(function() vg.save(path, { layer = { kind = "dense" } }) end, "'layer.kind'", "only tensors")
    raises(function() vg.save(path, { a = vg.ones(2, "bfloat16") }) end, "bfloat16", ".safetensors")
    raises(function() vg.save(path, { ["\255"] = 1 }) end, "UTF-8")
    raises(function() vg.save(path, { [("n"):rep(70000)] = 1 }) end, "at most")
    raises(function() vg.savez(path, 1, { arr_0 = 2 }) end, "twice")
    raises(function() vg.save(folder .. "/x.npy", { a = 1 }) end, "one tensor", ".npz")
    assert.equal("old", support.read_file(path))
  end)

  it("reads only the arrays that are named, so the others may be of any kind", function()
    local path = file("mixed.npz", formats.zip { { "a.npy", PAIR }, { "o.npy", npy("|O", "(1,)", "\128\3.") } })
    raises(function() vg.load(path) end, "entry 'o.npy'", "Python objects", "names = {")
    assert.same({ a = { 7, -8 } }, lists(vg.load(path, { names = { "a" } })))
    raises(function() vg.load(path, { names = { "b" } }) end, "no array named 'b'")
  end)

  it("refuses lies before allocating", function()
    local huge = npy("|u1", "(4000000000,)", "")
    refused(formats.zip { { "a.npy", huge } }, "truncated", "4000000000")
    refused(formats.zip { { "a.npy", huge, method = 8, size = #huge + 4e9 } }, "claims")
    refused(formats.zip { { "a.npy", huge, size = #huge + 4e9, packed_size = #huge + 4e9 } }, "more room")
    refused(formats.zip({ { "a.npy", PAIR } }, true, 2 ^ 40), "damaged")
    refused(formats.zip { { "a.npy", PAIR .. "x" } }, "damaged")
    refused(formats.zip { { "a.npy", PAIR }, { "a", PAIR } }, "two arrays")
    refused(formats.zip { { "a.npy", PAIR, flags = 1 } }, "encrypted")
    refused(formats.zip { { "a.npy", PAIR, method = 12 } }, "neither stored nor deflated")
    refused(formats.zip { { "data.pkl", "\128\2}q" } }, "data.pkl", "not a .npy file")
  end)

  it("counts its entries before libzip holds them all, whatever count it claims", function()
    for _, zip64 in ipairs { false, true } do
      local one = formats.zip({ { "a", "" } }, zip64)
      local start, stop = one:find("PK\1\2", 1, true), one:find(zip64 and "PK\6\6" or "PK\5\6", 1, true)
      local directory, ending = one:sub(start, stop - 1):rep(2 ^ 20 + 1), one:sub(stop)
      ending = ending:gsub("(PK\6\7....)........", function(before)
        return before .. packed("uint64_t", { start - 1 + #directory })
      end)
      local stream = assert(io.open(folder .. "/x.npz", "wb"))
      assert(stream:write(one:sub(1, start - 1), directory, ending) and stream:close())
      raises(function() vg.load(folder .. "/x.npz") end, "too many entries", "1048576", "several files")
    end
    os.remove(folder .. "/x.npz")
  end)

  it("refuses a bomb, though no one entry is large, unless max_bytes allows it", function()
    local entries = {}
    for i = 1, 8 do entries[i] = { i .. ".npy", ("x"):rep(60000), method = 8, size = 5e7 } end
    refused(formats.zip(entries), "too large", "max_bytes")
    raises(function() vg.load(folder .. "/x.npz", { max_bytes = 1e9 }) end, "1.npy", "not a .npy file")
    raises(function() vg.load(file("x.npz", formats.zip { { "a", PAIR } }), { max_bytes = 10 }) end, "max_bytes is 10")
  end)

  it("notices any damage to its elements, and survives any other", function()
    vg.savez_compressed(folder .. "/damaged.npz", vg.array({ 7, -8 }, "int16"))
    for _, path in ipairs { folder .. "/damaged.npz", file("stored.npz", formats.zip({ { "a.npy", PAIR } }, true)) } do
      formats.withstands_damage(path, vg.load, function(named)
        for _, list in pairs(lists(named)) do assert.same({ 7, -8 }, list) end
      end)
    end
  end)
end)

describe(".safetensors", function()
  local function part(name, code, shape, from, to)
    return ('"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s,%s]}'):format(name, code, shape, from, to)
  end
  local function path_of(parts, data) return file("x.safetensors", formats.safetensors("{" .. parts .. "}", data)) end
  local function refused(parts, data, ...)
    formats.refuses_at_once(function() vg.load(path_of(parts, data)) end, "x.safetensors", ...)
  end

  it("is read in any order, with escapes, whatever the file's name", function()
    local header = "{" .. part("\\u00e9", "BF16", "", 3, 5) .. ",\n " .. part("b", "BOOL", "3", 0, 3) .. "}  "
    local path = file("model.bin", formats.safetensors(header, "\0\1\2\192\63"))
    assert.same({ ["é"] = 1.5, b = { false, true, true } }, lists(vg.load(path)))
  end)

  it("is written as specified, for every dtype", function()
    local path = folder .. "/one.safetensors"
    for dtype, code in pairs(CODES) do
      local x = vg.ones({ 2, 3 }, dtype)
      local header = "{" .. part("x", code, "2,3", 0, x.nbytes) .. "}"
      vg.save(path, { x = x })
      assert.equal(formats.safetensors(header .. (" "):rep(-#header % 8), x:tobytes()), support.read_file(path))
    end
    check_round_trip("all.safetensors", "complex128")
  end)

  it("puts the widest elements first, so that all are aligned", function()
    vg.save(folder .. "/two.safetensors", { a = vg.ones(1, "int8"), b = vg.ones(1) })
    assert.truthy(support.read_file(folder .. "/two.safetensors"):find(part("a", "I8", 1, 8, 9), 1, true))
  end)

  it("keeps metadata as text, and returns it only when asked", function()
    local path, notes = folder .. "/notes.safetensors", { ['"},'] = '\\"\n', a = "" }
    vg.save(path, { a = 1 }, { metadata = notes })
    assert.same(notes, select(2, vg.load(path, { metadata = true })))
    assert.equal(1, select("#", vg.load(path)))
    raises(function() vg.save(path, {}, { metadata = { step = 1 } }) end, "string", "'step'")
    raises(function() vg.save(path, { __metadata__ = 1 }) end, "__metadata__")
    raises(function() vg.save(path, { ["\255"] = 1 }) end, "UTF-8")
    raises(function() vg.save(path, { z = 1i }) end, "complex128", ".npz")
    raises(function() vg.save(folder .. "/x.npz", {}, { metadata = notes }) end, "only .safetensors")
  end)

  it("reads only the arrays that are named, so the others may be of any kind", function()
    local path = path_of(part("a", "F8_E4M3", 1, 0, 1) .. "," .. part("b", "U8", 1, 1, 2), "\1\2")
    raises(function() vg.load(path) end, "'a'", "F8_E4M3")
    assert.same({ b = { 2 } }, lists(vg.load(path, { names = { "b" } })))
  end)

  it("refuses lies before allocating", function()
    refused(part("a", "U8", "4000000000", 0, "4000000000"), "12", "truncated")
    refused(part("a", "U8", "4000000000", 0, 2), "12", "do not match")
    refused(part("a", "U8", "4294967296,4294967296,0", 0, 0), "", "too large")
    refused(part("a", "U8", "-1,-2", 0, 2), "12", "not a count")
    refused(part("a", "U8", "2.0", 0, 2), "12", "not a count")
    refused(part("a", "U8", ("1,"):rep(16) .. 2, 0, 2), "12", "16 dimensions")
    refused(part("a", "U8", 2, 0, 2) .. "," .. part("b", "U8", 2, 0, 2), "12", "overlaps")
    refused(part("a", "U8", 1, 1, 2), "12", "gap")
    refused(part("a", "U8", 1, 0, 1), "12", "damaged", "2 follow")
    refused(part("a", "U8", 2, 2, 0), "12", "rising")
    refused(part("a", "U8", 2, 0, 2) .. "," .. part("a", "U8", 2, 0, 2), "12", "duplicate")
    refused('"__metadata__":{"a":1}', "", "strings")
    refused('"a":' .. ("["):rep(1e5), "", "depth")
    refused((" "):rep(2 ^ 24), "", "limit is 16 MiB")
    raises(function() vg.load(file("x.safetensors", packed("uint64_t", { 2 ^ 63 }) .. "{}")) end, "length")
    raises(function() vg.load(file("x.safetensors", "version https://git-lfs.github.com")) end, "Git LFS")
  end)

  it("survives any damage", function()
    formats.withstands_damage(path_of(part("a", "I16", "1,2", 0, 4), "1234"), vg.load, function(named)
      assert.equal(4, select(2, next(named)).nbytes)
    end)
  end)
end)

tensors.on_each_device("an archive", function(device)
  it("is saved from the device, and loaded to it", function()
    for _, path in ipairs { folder .. "/d.npz", folder .. "/d.safetensors" } do
      vg.save(path, { x = vg.arange(40000) * 2 })
      local x = vg.load(path).x
      assert.same({ device, 79998 }, { x.device, x[-1] })
    end
  end)
end)

describe("every writer", function()
  local SCRIPT = [[
    local vg = require "vgpu"
    local x = vg.random.randint({ 300, 300 }, { low = 0, high = 256, dtype = "uint8" })
    local function archive(path) vg.save(path, { x = x }) end
    local function image(path) vg.imwrite(path, x) end
    local function text(path) vg.savetxt(path, x) end
    for _, case in ipairs { { "npz", archive }, { "safetensors", archive }, { "png", image }, { "jpg", image },
                            { "tif", image }, { "txt", text }, { "gz", text },
                            { "raw", function(path) x:tofile(path) end } } do
      print(case[1], select(2, pcall(case[2], "x." .. case[1])) or "saved")
    end]]

  it("leaves the old file whole, and no other, when there is no room", function()
    local here = support.scratch()
    local line = "for e in npz safetensors png jpg tif txt gz raw; do echo old >x.$e; done; (ulimit -f 20; luajit -)"
    line = line .. "; cat x.*; ls -A | wc -l"
    local output = support.succeeds(support.run(line, { cwd = here, stdin = SCRIPT }))
    assert.equal(8, select(2, output:gsub("cannot write 'x%.%a+': File too large\n", "")), output)
    assert.equal(("old\n"):rep(8) .. "8\n", output:sub(-34))
  end)

  it("names the package to install when its library will not load", function()
    local here = support.scratch()
    local libraries = "libzip.so.4 libzip.so.5 libjansson.so.4 libpng16.so.16 libturbojpeg.so.0 libtiff.so.6"
    for name in libraries:gmatch("%S+") do
      support.write_file(here .. "/" .. name, "")
    end
    local output = support.succeeds(support.run_lua(SCRIPT, { cwd = here, env = { LD_LIBRARY_PATH = here } }))
    assert.matches("install libzip4\n.*install libjansson4\n.*install libpng16%-16\n.*install libturbojpeg0\n", output)
    assert.matches("TIFF images need .*install libtiff6\n", output)
    assert.matches("txt\tsaved\ngz\tsaved\nraw\tsaved", output)
  end)
end)
