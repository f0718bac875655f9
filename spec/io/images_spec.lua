-- PNG and JPEG files.

local formats = require "spec.support.formats"
local support = require "spec.support"
local vg = require "vgpu"

local raises, chunk = support.raises, formats.png_chunk
local GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6

local folder = support.scratch()
local PNG, JPEG = folder .. "/x.png", folder .. "/x.jpg"

local function read(about, rows, dtype)
  return vg.imread(support.write_file(PNG, formats.png(about, rows)), dtype):tolist()
end

local function written(x)
  vg.imwrite(PNG, x)
  return vg.imread(PNG):tolist()
end

describe("PNG", function()
  it("is read with its own channels", function()
    assert.same({ { 1, 2 }, { 3, 4 } }, read({ 2, 2, 8, GREY }, { "\1\2", "\3\4" }))
    assert.same({ { { 1, 2 } } }, read({ 1, 1, 8, GREY_ALPHA }, { "\1\2" }))
    assert.same({ { { 1, 2, 3 } }, { { 4, 5, 6 } } }, read({ 1, 2, 8, RGB }, { "\1\2\3", "\4\5\6" }))
    assert.same({ { { 9, 8, 7, 0 } } }, read({ 1, 1, 8, RGBA }, { "\9\8\7\0" }))
  end)

  it("has its palette, small depths and interlacing undone, but not its gamma", function()
    local palette = chunk("PLTE", "\1\2\3\4\5\6")
    assert.same({ { { 4, 5, 6 }, { 1, 2, 3 } } }, read({ 2, 1, 1, PALETTE, chunks = palette }, { "\128" }))
    assert.same({ { { 1, 2, 3, 9 } } }, read({ 1, 1, 8, PALETTE, chunks = palette .. chunk("tRNS", "\9") }, { "\0" }))
    assert.same({ { 0, 85, 170, 255 } }, read({ 4, 1, 2, GREY }, { "\27" }))
    assert.same({ { 1, 2 }, { 3, 4 } }, read({ 2, 2, 8, GREY, interlaced = true }, { "\1", "\2", "\3\4" }))
    assert.same({ { 100 } }, read({ 1, 1, 8, GREY, chunks = chunk("gAMA", "\0\1\134\160") }, { "\100" }))
  end)

  it("has 16 bits scaled to 8, unless uint16 is asked for", function()
    local warning, scaled = formats.warnings(read, { 2, 1, 16, GREY }, { "\1\2\255\254" })
    assert.same({ { 1, 255 } }, scaled)
    assert.matches('x.png.*16%-bit.*dtype = "uint16"', warning)
    assert.equal("", (formats.warnings(vg.imread, PNG, "uint8")))
    assert.equal("", (formats.warnings(read, { 1, 1, 8, GREY }, { "\1" })))
    assert.same({ { 258, 65534 } }, read({ 2, 1, 16, GREY }, { "\1\2\255\254" }, "uint16"))
    assert.same({ { 257 } }, read({ 1, 1, 8, GREY }, { "\1" }, "uint16"))
    raises(function() vg.imread(PNG, "float32") end, "uint8 or uint16")
  end)

  it("keeps every bit, from either device", function()
    local random = support.random(4)
    for dtype, device in pairs { uint8 = "gl", uint16 = "cpu" } do
      for _, shape in ipairs { { 5, 7 }, { 5, 7, 2 }, { 1, 9, 3 }, { 6, 1, 4 } } do
        local x = formats.noise(random, dtype, shape)
        vg.imwrite(PNG, x:to(device))
        assert.same(x:tolist(), vg.imread(PNG, dtype):tolist())
      end
    end
  end)

  it("is written from floats, bools and integers that are in range", function()
    assert.same({ { 0, 64, 255 } }, written { { 0, 0.25, 1 } })
    assert.same({ { 255, 0 } }, written { { true, false } })
    assert.same({ { 3, 255 } }, written(vg.array({ { { 3 }, { 255 } } }, "int64")))
    raises(function() written { { 0, 255 } } end, "from 0 to 1", "0 to 255")
    raises(function() written { { 0, 0 / 0 } } end, "from 0 to 1")
    raises(function() written(vg.array({ { -1 } }, "int8")) end, "from 0 to 255")
    raises(function() written { { 1i } } end, "complex")
    for _, shape in ipairs { { 4 }, { 2, 2, 5 }, { 0, 3 }, { 1, 1, 1, 1 } } do
      raises(function() written(vg.zeros(shape)) end, "{height, width}")
    end
    raises(function() vg.imwrite(folder .. "/x.gif", { { 1 } }) end, ".gif", ".png")
    assert.same({ { 3, 255 } }, vg.imread(PNG):tolist())
  end)

  it("is refused before allocating when it claims too many pixels", function()
    formats.refuses_at_once(function() read({ 100000, 100000, 8, RGBA }, { "" }) end, "x.png", "too large")
    formats.refuses_at_once(function() read({ 15000, 15000, 8, GREY }, { "" }) end, "cannot hold 15000 x 15000")
    formats.refuses_at_once(function() read({ 1000001, 1, 1, GREY }, { "" }) end, "1000001 x 1", "1000000 a", "tiles")
    vg.imwrite(PNG, vg.zeros(10, 10))
    raises(function() vg.imread(PNG, { max_bytes = 99 }) end, "max_bytes")
  end)

  it("notices any damage to its pixels", function()
    vg.imwrite(PNG, { { 0, 1 } })
    formats.withstands_damage(PNG, vg.imread, function(x) assert.same({ { 0, 255 } }, x:tolist()) end)
    raises(function() vg.imread(support.write_file(PNG, "GIF89a")) end, "it is a GIF image")
  end)
end)

describe("JPEG", function()
  local ramps = (vg.arange(24):reshape(24, 1, 1) * vg.array { 8, 0, 2 } + vg.arange(40):reshape(40, 1)):astype("uint8")

  it("comes back close, in grey and in colour, and is smaller at a lower quality", function()
    for _, x in ipairs { ramps, ramps[{ {}, {}, 1 }] } do
      vg.imwrite(JPEG, x, { quality = 100 })
      local bytes, back = support.read_file(JPEG), vg.imread(JPEG)
      assert.same({ "\255\216\255", "uint8", x.shape }, { bytes:sub(1, 3), back.dtype, back.shape })
      assert.is_true((back:astype("int32") - x):abs():max():item() <= 3)
      vg.imwrite(JPEG, x, { quality = 20 })
      assert.is_true(#support.read_file(JPEG) < #bytes)
    end
  end)

  it("is read in spite of padding and a broken profile, which hide no damage", function()
    vg.imwrite(JPEG, ramps)
    local clean, want = support.read_file(JPEG), vg.imread(JPEG):tolist()
    local function load(bytes) return vg.imread(support.write_file(JPEG, bytes)):tolist() end
    local function ending(bytes, padding) return bytes:sub(1, -3) .. padding .. "\255\217" end
    local spaced = clean:gsub("\255\219", "\0junk%0", 1):gsub("\255\218", "\0\0%0", 1)
    local profile = "\255\216\255\226\0\18ICC_PROFILE\0\1\2..\255\255" .. clean:sub(3)
    for _, bytes in ipairs { spaced, profile, clean .. "\0more", ending(spaced, ("\0"):rep(99)),
      ending(clean, ("U"):rep(40) .. "\255") } do
      assert.same({ "", want }, { formats.warnings(load, bytes) })
    end
    raises(function() load(ending(spaced:sub(1, -60), "")) end, "damaged")
    raises(function() load(spaced:sub(1, -3)) end, "truncated")
    raises(function() load(ending(clean, ("left over"):rep(9) .. "\0\0")) end, "extraneous")
  end)

  it("is read with a warning when it has padding before a restart", function()
    vg.imwrite(JPEG, ramps[{ { 1, 8 }, { 1, 8 }, 1 }])
    local block = vg.imread(JPEG)
    local head, scan, pixels = support.read_file(JPEG):match("^(.*)(\255\218%z\8......)(.*)\255\217$")
    head = head:gsub("(\255\192...)....", "%1\0\16\0\8") .. "\255\221\0\4\0\1" .. scan
    support.write_file(JPEG, head .. pixels .. ("\0"):rep(30) .. "\255\208" .. pixels .. "\255\217")
    local warning, x = formats.warnings(vg.imread, JPEG)
    assert.matches("padding", warning)
    assert.same(vg.concatenate({ block, block }):tolist(), x:tolist())
  end)

  it("refuses what it cannot hold", function()
    raises(function() vg.imwrite(JPEG, vg.zeros(2, 2, 4)) end, "alpha")
    raises(function() vg.imwrite(JPEG, vg.zeros({ 2, 2 }, "uint16")) end, "uint16")
    raises(function() vg.imwrite(JPEG, vg.zeros(1, 70000)) end, "65500")
    raises(function() vg.imwrite(JPEG, ramps, { quality = 0 }) end, "1 to 100")
  end)

  it("is refused when it is cut short or claims too many pixels, and survives any damage", function()
    vg.imwrite(JPEG, ramps[{ { 1, 8 }, { 1, 8 }, 1 }])
    local lying = support.read_file(JPEG):gsub("(\255\192...)....", "%1\48\0\48\0")
    formats.refuses_at_once(function() vg.imread(support.write_file(PNG, lying)) end, "cannot hold 12288 x 12288")
    formats.withstands_damage(JPEG, vg.imread, function(x) assert.equal("uint8", x.dtype) end)
  end)
end)
