-- TIFF files, read from bytes that are built by hand, and written and read back.

local formats = require "spec.support.formats"
local support = require "spec.support"
local vg = require "vgpu"

local raises = support.raises
local KIND, WIDTH, HEIGHT, BITS, COMPRESSION, COLOURS, DESCRIPTION = 254, 256, 257, 258, 259, 262, 270
local CHANNELS, ROWS, PLANAR, PALETTE, TILE_WIDTH, TILE_HEIGHT, FORMAT = 277, 278, 284, 320, 322, 323, 339

local PATH = support.scratch() .. "/x.tif"

local function page(width, height, bits, blocks, more)
  local tags = { [WIDTH] = width, [HEIGHT] = height, [BITS] = bits, blocks = blocks }
  for tag, value in pairs(more or {}) do tags[tag] = value end
  return tags
end

local function read(pages, options, ...)
  local x = vg.imread(support.write_file(PATH, formats.tiff(pages, ...)), options)
  return { x.dtype, x:tolist() }
end

describe("reading a TIFF", function()
  it("keeps its dtype, in either byte order and as a BigTIFF", function()
    for _, is_bigtiff in ipairs { false, true } do
      local words = { page(2, 1, 16, { "\1\2\255\254" }) }
      assert.same({ "uint16", { { 513, 65279 } } }, read(words, nil, false, is_bigtiff))
      assert.same({ "uint16", { { 258, 65534 } } }, read(words, nil, true, is_bigtiff))
    end
    assert.same({ "int16", { { -2 } } }, read({ page(1, 1, 16, { "\255\254" }, { [FORMAT] = 2 }) }, nil, true))
    assert.same({ "float32", { { -1.5 } } }, read({ page(1, 1, 32, { "\191\192\0\0" }, { [FORMAT] = 3 }) }, nil, true))
    assert.same({ "uint32", { { 2 ^ 31 + 1 } } }, read { page(1, 1, 32, { "\1\0\0\128" }) })
    assert.same({ "uint16", { { 0x123, 0x456, 0xfff } } }, read { page(3, 1, 12, { "\18\52\86\255\240" }) })
    assert.same({ "bool", { { true, false }, { false, true } } }, read { page(2, 2, 1, { "\128\64" }) })
  end)

  it("puts together strips, tiles that overhang, and planes", function()
    assert.same({ { 1 }, { 2 }, { 3 } }, read({ page(1, 3, 8, { "\1\2", "\3" }, { [ROWS] = 2 }) })[2])
    local planes = { [CHANNELS] = 3, [COLOURS] = 2, [PLANAR] = 2 }
    assert.same({ { { 1, 3, 5 }, { 2, 4, 6 } } }, read({ page(2, 1, 8, { "\1\2", "\3\4", "\5\6" }, planes) })[2])
    local whole, tiles = (vg.arange(32 * 48 * 3) * 13):astype("uint16"):reshape(32, 48, 3), {}
    for _, tile in ipairs(whole:reshape(2, 16, 3, 16, 3):transpose({ 5, 1, 3, 2, 4 }):reshape(18, -1):unstack()) do
      tiles[#tiles + 1] = tile:tobytes()
    end
    planes[TILE_WIDTH], planes[TILE_HEIGHT] = 16, 16
    assert.same(whole[{ { 1, 17 }, { 1, 35 } }]:tolist(), read({ page(35, 17, 16, tiles, planes) })[2])
    assert.same({ { 7, 7, 7, 9 } }, read({ page(4, 1, 8, { "\254\7\0\9" }, { [COMPRESSION] = 32773 }) })[2])
  end)

  it("applies a palette, but not ImageJ's, and warns that 0 is white", function()
    local shown = page(2, 1, 1, { "\64" }, { [COLOURS] = 3, [PALETTE] = { 0, 65535, 257, 514, 771, 1028 } })
    assert.same({ "uint8", { { { 0, 1, 3 }, { 255, 2, 4 } } } }, read { shown })
    shown[DESCRIPTION] = "ImageJ=1.54\n"
    assert.same({ { false, true } }, read({ shown })[2])
    local warning, x = formats.warnings(read, { page(1, 1, 8, { "\5" }, { [COLOURS] = 0 }) })
    assert.same({ { 5 } }, x[2])
    assert.matches("0 is white", warning)
    raises(function() read { page(1, 1, 8, { "abcd" }, { [CHANNELS] = 4, [COLOURS] = 5 }) } end, "CMYK")
    raises(function() read { page(1, 1, 24, { "abc" }) } end, "24 bits")
    raises(function() read { page(1, 1, 8, { "a" }, { [COMPRESSION] = 34712 }) } end, "compression", "34712")
  end)

  it("stacks pages, passes over thumbnails, and reads a range", function()
    local function grey(bytes) return page(1, #bytes, 8, { bytes }) end
    local pages = { grey "\1", page(2, 1, 8, { "ab" }, { [KIND] = 1 }), grey "\2", grey "\3" }
    assert.same({ { { 1 } }, { { 2 } }, { { 3 } } }, read(pages)[2])
    for _, range in ipairs { { 2, 3 }, { 2, -1 }, { -2, 99 } } do
      assert.same({ { { 2 } }, { { 3 } } }, read(pages, { pages = range })[2])
    end
    assert.same({ { { { 2 } } }, { { 3 } } }, { read(pages, { pages = { 2, 2 } })[2], read(pages, { pages = -1 })[2] })
    raises(function() read(pages, { pages = { 4, 5 } }) end, "no page 4", "it has 3")
    raises(function() read(pages, { pages = { 0, 1 } }) end, "from 1")
    raises(function() read(pages, { pages = { 3, 2 } }) end, "order")
    pages[5] = grey "\4\5"
    raises(function() read(pages) end, "page 4", "{2, 1", "pages =")
    support.write_file(PATH, formats.tiff(pages):sub(1, -30))
    raises(function() vg.imread(PATH) end, "truncated after page 3")
    assert.same({ 3, 1, 1 }, vg.imread(PATH, { pages = { 1, 3 } }).shape)
  end)

  it("finds the pages that ImageJ leaves out of the directories", function()
    local first = page(1, 1, 16, { "\0\1\0\2\0\3" }, { [DESCRIPTION] = "ImageJ=1.54\nimages=3\n" })
    assert.same({ { { 1 } }, { { 2 } }, { { 3 } } }, read({ first }, nil, true)[2])
    assert.same({ { 3 } }, read({ first }, { pages = 3 }, true)[2])
    first[DESCRIPTION] = "ImageJ=1.54\nimages=3000\n"
    raises(function() read { first } end, "truncated")
  end)

  it("converts to a dtype that can hold the values", function()
    local words = { page(2, 1, 16, { "\2\1\254\255" }) }
    assert.same({ "float32", { { 258, 65534 } } }, read(words, "float32"))
    assert.same({ "uint8", { { 1, 255 } } }, read(words, "uint8"))
    raises(function() read(words, "int16") end, "int16 cannot hold")
  end)

  it("refuses vast claims before allocating, and a loop of pages, and survives any damage", function()
    formats.refuses_at_once(function() read { page(10000, 10000, 8, { "a" }) } end, "cannot hold 10000 x 10000")
    formats.refuses_at_once(function() read { page(1e5, 1e5, 8, { "a" }, { [COMPRESSION] = 8 }) } end, "too large")
    local tiled = { [TILE_WIDTH] = 2 ^ 16, [TILE_HEIGHT] = 2 ^ 16, [COMPRESSION] = 8 }
    formats.refuses_at_once(function() read { page(1, 1, 8, { "a" }, tiled) } end, "too large")
    raises(function() read({ page(2, 1, 8, { "ab" }) }, { max_bytes = 1 }) end, "max_bytes")
    local file = formats.tiff { page(1, 1, 8, { "a" }), page(1, 1, 8, { "b" }) }
    raises(function() vg.imread(support.write_file(PATH, file:sub(1, -5) .. file:sub(5, 8))) end, "damaged")
    support.write_file(PATH, file)
    formats.warnings(formats.withstands_damage, PATH, vg.imread, function(x) assert.is_true(x.ndim >= 2) end)
  end)
end)

describe("writing a TIFF", function()
  local random = support.random(2)

  local function round_trip(x, options)
    vg.imwrite(PATH, x, options)
    local back = vg.imread(PATH)
    assert.same({ x.dtype, x.shape, x:tobytes() }, { back.dtype, back.shape, back:tobytes() })
    return support.read_file(PATH)
  end

  it("keeps every bit of every dtype, shape and compression", function()
    for dtype in ("uint8 int8 uint16 int16 uint32 int32 int64 float16 float32 float64 complex64"):gmatch("%S+") do
      round_trip(formats.noise(random, dtype, { 2, 3, 5 }), { compression = "deflate" })
    end
    for _, shape in ipairs { { 3, 2 }, { 3, 5, 2 }, { 3, 5, 3 }, { 3, 5, 4 }, { 2, 3, 2, 7 } } do
      round_trip(formats.noise(random, "uint16", shape))
    end
    local ramps = (vg.arange(2 * 400 * 400) % 4000):astype("uint16"):reshape(2, 400, 400)
    for _, compression in ipairs { "lzw", "deflate", "zstd" } do
      assert.is_true(#round_trip(ramps, { compression = compression }) < ramps.nbytes / 10)
    end
    assert.matches("^..[%z+][%z+]", round_trip(ramps, { compression = "packbits", bigtiff = true }))
  end)

  it("takes three axes for a stack when told to, and refuses what it cannot hold", function()
    round_trip(formats.noise(random, "uint8", { 4, 2, 3 }), { stack = true })
    assert.same({ 2, 3 }, vg.imread(PATH, { pages = 4 }).shape)
    raises(function() vg.imwrite(PATH, vg.zeros(3)) end, "{height, width}")
    raises(function() vg.imwrite(PATH, vg.zeros(0, 3)) end, "not empty")
    raises(function() vg.imwrite(PATH, vg.zeros({ 1000001, 1, 1, 1 }, "uint8")) end, "1000000 pages")
    raises(function() vg.imwrite(PATH, { { 1 } }, { compression = "jpeg" }) end, "deflate")
    raises(function() vg.imwrite(PATH .. ".png", { { 1 } }, { compression = "lzw" }) end, ".tif")
    assert.same({ 4, 2, 3 }, vg.imread(PATH).shape)
  end)
end)
