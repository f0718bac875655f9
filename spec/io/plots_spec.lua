-- What the plots show, read back from their SVG, their pixels and their text.

local Scale = require "vgpu.plot.scale"
local Terminal = require "spec.support.terminal"
local pictures = require "spec.support.pictures"
local support = require "spec.support"
local vg = require "vgpu"

local drawn, read_svg, where_is, raises = pictures.drawn, pictures.read_svg, pictures.where_is, support.raises
local RED, LARGEST, NAN, INF = "#ff0000", 1.7976931348623157e308, 0 / 0, math.huge

local function holds(text, part) assert(text:find(part, 1, true), ("%q is not in:\n%s"):format(part, text)) end
local function count(text, part) return select(2, text:gsub(part, "")) end

local function widest_line(text)
  local widest = 0
  for line in text:gmatch("[^\n]+") do widest = math.max(widest, count(line, "[^\128-\191]")) end
  return widest
end

-- The red lines of a plot, each as the values of its points.
local function lines_of(x, y, keywords, logs)
  keywords = keywords or {}
  keywords.color = RED
  local picture = read_svg(drawn("svg", function(o) vg.plot(x, y, o) end, keywords), logs)
  local lines = picture.paths(RED)
  for _, line in ipairs(lines) do
    for i = 1, #line, 2 do line[i], line[i + 1] = picture.x(line[i]), picture.y(line[i + 1]) end
  end
  return lines, picture
end

local function close_to(want, got, slack)
  assert.equal(#want, #got)
  vg.testing.assert_allclose(vg.array(got), vg.array(want), { rtol = 0, atol = slack })
end

describe("plot", function()
  it("puts points where the ticks say", function()
    local lines, picture = lines_of({ 0, 4, 10 }, { 3, -1, 2 })
    assert.equal(1, #lines)
    close_to({ 0, 3, 4, -1, 10, 2 }, lines[1], 0.02)
    assert.same({ "0", "10", "-1.0", "3.0" }, { picture.xs[1], picture.xs[#picture.xs], picture.ys[1], picture.ys[9] })
    close_to({ 1, 5, 2, 7 }, lines_of(vg.array({ 5, 7 }, "uint8"))[1], 0.01)
  end)

  it("draws error bars, with caps, and makes room for them", function()
    local lines = lines_of({ 1, 2 }, { 5, 6 }, { style = ".", yerr = { 1, 3 } })
    close_to({ { 1, 4, 1, 6 }, { 2, 3, 2, 9 } }, { lines[1], lines[2] }, 0.02)
    close_to({ 4, 4, 9, 9 }, { lines[3][2], lines[3][4], lines[6][2], lines[6][4] }, 0.02)
    lines = lines_of({ 1, 2, 3 }, { 5, NAN, 6 }, { style = ".", xerr = { low = 0.5, high = { 1, 1, 2 } } })
    close_to({ { 0.5, 5, 2, 5 }, { 2.5, 6, 5, 6 } }, { lines[1], lines[2] }, 0.02)
    lines = lines_of({ 1, 2 }, { 1, 100 }, { style = ".", yerr = 9, yscale = "log", ylim = { 0.1, 1000 } }, "y")
    close_to({ 1, 0.1, 1, 10 }, lines[1], 0.05)
    holds(drawn("txt", function(o) vg.scatter({ 1, 2 }, { 1, 2 }, o) end, { yerr = 1 }), "\226\161\135")
    raises(function() vg.plot({ 1, 2 }, { yerr = -1 }) end, "yerr", "negative")
    raises(function() vg.plot({ 1, 2 }, { xerr = { 1, 2, 3 } }) end, "xerr has 3 values for 2 points")
  end)

  it("colours markers by value", function()
    local function draw(o) vg.scatter({ 1, 2, 3, 4 }, { 4, 3, 2, 1 }, o) end
    local picture = read_svg(drawn("svg", draw, { c = { 10, NAN, 30, 99 }, vmax = 30, colorbar = false }))
    local low, high = picture.paths("#440154"), picture.paths("#fde725")
    assert.same({ 1, 2 }, { #low, #high })
    close_to({ 1, 3, 4 }, { picture.x(low[1][1]), picture.x(high[1][1]), picture.x(high[2][1]) }, 0.02)
    assert.is_true(where_is(drawn("png", draw, { c = { 1, 2, 3, 4 }, colorbar = false }), { 68, 1, 84 }):any())
    local text = drawn("txt", draw, { c = { 1, 2, 3, 4 } })
    assert.matches("┤ *%..*@", text)
    raises(function() draw { cmap = "gray" } end, "cmap needs c")
  end)

  it("has log scales, which leave out what is not above 0", function()
    local lines = lines_of({ 1, 10, 30, 100, 1000 }, { 1e-3, 1, -1, 10, 1e3 }, { xscale = "log", yscale = "log" }, "xy")
    close_to({ { 0, -3, 1, 0 }, { 2, 1, 3, 3 } }, vg.log10(lines):tolist(), 0.02)
  end)

  it("breaks at NaN and infinities, and shows a point between two gaps", function()
    local lines = lines_of({ 1, 2, 3, 4, 5, 6, NAN }, { 1, 2, NAN, 3, INF, 4, 9 })
    close_to({ { 1, 1, 2, 2 }, { 4, 3, 4, 3 }, { 6, 4, 6, 4 } }, lines, 0.02)
  end)

  it("cuts lines at the limits, which may be reversed or partly given", function()
    close_to({ { 2, 4, 3, 6 } }, (lines_of({ 0, 10 }, { 0, 20 }, { xlim = { 2, 8 }, ylim = { 6, 0 } })), 0.02)
    close_to({ { 5, 10, 10, 20 } }, (lines_of({ 0, 10 }, { 0, 20 }, { xlim = { 5 } })), 0.04)
    close_to({ { 0, 0, 0, 1 } }, (lines_of({ 0, 1 }, { 0, 1e300 }, { ylim = { 0, 1 } })), 0.01)
  end)

  it("takes several series as columns or as a list, each with its own x, style and label", function()
    local y = vg.array { { 1, 4 }, { 2, 6 }, { 3, 5 } }
    assert.same(lines_of(y), (lines_of({ { 1, 2, 3 }, y[{ {}, 2 }] })))
    close_to({ { 0, 1, 1, 2 }, { 5, 3, 7, 4 } }, (lines_of({ { 0, 1 }, { 5, 7 } }, { { 1, 2 }, { 3, 4 } })), 0.02)
    local svg = drawn("svg", function(o) vg.plot(y, o) end, { style = { "x", "--" }, label = { "first", "second" } })
    assert.same({ 1, 1, 2 }, { count(svg, ">first<"), count(svg, ">second<"), count(svg, "dasharray") })
  end)

  it("keeps every spike of a million points, in a small file", function()
    local y = vg.zeros(1e6):at(123457):set(5):at(700001):set(-3):at({ { 800000, 900000 } }):set(NAN)
    local lines = lines_of(y)
    assert.equal(2, #lines)
    local points = vg.array(lines[1]):reshape(-1, 2)
    assert.is_true(#points < 3000)
    close_to({ 1.23457, 5 }, (points[points[{ {}, 2 }]:argmax()] / { 1e5, 1 }):tolist(), 0.03)
    close_to({ 7, -3 }, (points[points[{ {}, 2 }]:argmin()] / { 1e5, 1 }):tolist(), 0.03)
  end)

  it("draws a long tangle where it lies", function()
    local angle = vg.arange(2e5) * 0.05
    local lines = lines_of(angle:cos(), angle:sin())
    assert.is_true(#lines > 500 and #lines < 5000)
    local points = vg.array(lines):reshape(-1, 2)
    assert.is_true((vg.hypot(points[{ {}, 1 }], points[{ {}, 2 }]) - 1):abs():max():item() < 0.015)
  end)

  it("draws tensors that are on GL, and under any default device and dtype", function()
    local function draw(y) return drawn("svg", function(o) vg.plot(y, o) end) end
    local on_cpu = draw { 1, 4, 2 }
    assert.equal(on_cpu, draw(vg.array({ 1, 4, 2 }, "float32", "gl")))
    local before = vg.config()
    vg.config { device = "gl", dtype = "float32" }
    finally(function() vg.config { device = before.device, dtype = before.dtype } end)
    local grown, svg = support.stats_delta(function()
      drawn("png", function(o) vg.hist({ 1e300, 2e300 }, o) end)
      drawn("png", function(o) vg.imshow({ { { 0, 0.5, 1 } } }, o) end)
      return draw { 1, 4, 2 }
    end)
    assert.same({ on_cpu, 0, 0 }, { svg, grown.gpu_calls, grown.fallbacks })
    assert.equal("2e300", table.remove(read_svg(draw { 1e300, 2e300 }).ys))
  end)

  it("paints a smooth line of an even width in PNG", function()
    local keywords = { color = RED, grid = false, width = 300, height = 200 }
    local pixels = drawn("png", function(o) vg.plot({ 0, 1 }, o) end, keywords)
    assert.same({ 200, 300, 3 }, pixels.shape)
    local line = read_svg(drawn("svg", function(o) vg.plot({ 0, 1 }, o) end, keywords)).paths(RED)[1]
    local slope = (line[4] - line[2]) / (line[3] - line[1])
    local ink = 1 - pixels[{ { 1, 165 }, { 80, 250 }, 2 }] / 255
    local middles = (ink * (vg.arange(165) + 0.5):reshape(-1, 1)):sum(1) / ink:sum(1)
    close_to((line[2] + slope * (vg.arange(79, 250) + 0.5 - line[1])):tolist(), middles:tolist(), 0.1)
    assert.is_true((ink:sum(1) - 1.8 * math.sqrt(1 + slope ^ 2)):abs():max():item() < 0.2)
    assert.is_true(#vg.unique(ink) > 20)
  end)
end)

describe("scatter", function()
  it("marks each point, with any marker", function()
    local picture = read_svg(drawn("svg", function(o) vg.scatter({ 1, 2, 9 }, { 5, NAN, 1 }, o) end, { color = RED }))
    local marks = picture.paths(RED)
    assert.equal(2, #marks)
    close_to({ 9, 1 }, { picture.x(marks[2][1]), picture.y(marks[2][2]) }, 0.02)
    local seen = {}
    for marker in ("o.x+s^"):gmatch(".") do
      local keywords = { color = RED, width = 200, height = 150 }
      local pixels = drawn("png", function(o) vg.scatter({ 1 }, marker, o) end, keywords)
      assert.is_true(where_is(pixels, { 255, 0, 0 }, 80):any())
      assert.is_nil(seen[pixels:tobytes()])
      seen[pixels:tobytes()] = true
    end
  end)

  it("thins a crowd, but not its outliers", function()
    local x = vg.random.uniform({ 2, 3e5 }, { key = vg.random.key(1) }):at({ {}, 1234 }):set(10)
    local picture = read_svg(drawn("svg", function(o) vg.scatter(x[1], x[2], o) end, { color = RED }))
    local marks = picture.paths(RED)
    assert.is_true(#marks > 1000 and #marks < 2000)
    close_to({ 10, 10 }, { picture.x(marks[1][1]), picture.y(marks[1][2]) }, 0.03)
  end)
end)

describe("hist", function()
  local function bars_of(x, keywords, logs)
    keywords.color = RED
    local picture = read_svg(drawn("svg", function(o) vg.hist(x, o) end, keywords), logs)
    local bars = picture.paths(RED)
    for i, bar in ipairs(bars) do bars[i] = { picture.x(bar[1]), picture.y(bar[2]) } end
    return bars
  end

  it("counts the finite values in bins", function()
    local x = { 0, 1, 1.5, 2.5, 8, NAN, -INF }
    close_to({ { 0, 3 }, { 2, 1 }, { 6, 1 } }, bars_of(x, { bins = 4 }), 0.03)
    close_to({ { 1, 2 }, { 2, 1 } }, bars_of(x, { bins = 2, range = { 1, 3 } }), 0.03)
    close_to({ { 0, 0.2 }, { 1, 0.8 / 7 } }, bars_of(x, { bins = { 0, 1, 8 }, density = true }), 0.02)
  end)

  it("gives whole numbers a bin each, and a log scale even bins", function()
    close_to({ { 0.5, 1 }, { 1.5, 3 }, { 5.5, 1 } }, bars_of({ 1, 2, 2, 2, 6 }, {}), 0.03)
    close_to({ { 0.5, 1 }, { 1.5, 3 } }, bars_of(vg.array { { 1, 2 }, { 2, 2 } }, { bins = "auto" }), 0.03)
    local bars = bars_of({ 0, 1, 2, 3, 20, 100 }, { bins = 2, xscale = "log" }, "x")
    close_to({ { 1, 3 }, { 10, 2 } }, bars, 0.1)
  end)
end)

describe("bar and barh", function()
  it("draw a bar for each name and series, from the baseline, with its value", function()
    local names, lengths = { "sort", "fft" }, { { 4, 0.5 }, { 2, NAN } }
    local svg = drawn("svg", function(o) vg.barh(names, lengths, o) end, { color = RED, xscale = "log", baseline = 1 })
    local picture, ends = read_svg(svg, "x"), {}
    for i, bar in ipairs(picture.paths(RED)) do ends[i] = { picture.x(bar[1]), picture.x(bar[1] + bar[3]) } end
    close_to({ { 1, 4 }, { 0.5, 1 }, { 1, 2 } }, ends, 0.03)
    assert.same(names, picture.ys)
    holds(svg, '"start">0.5<')

    picture, ends = read_svg(drawn("svg", function(o) vg.bar(names, { 1000, -500 }, o) end, { color = RED })), {}
    for i, bar in ipairs(picture.paths(RED)) do ends[i] = { picture.y(bar[2] + bar[4]), picture.y(bar[2]) } end
    close_to({ { 0, 1000 }, { -500, 0 } }, ends, 6)
  end)

  it("gives each bar a line of text, as long as its value", function()
    local text = drawn("txt", function(o) vg.barh({ "a", "b" }, { 1, 4 }, o) end, { xlim = { 0, 4 }, width = 45 })
    holds(text, "a ┤" .. ("█"):rep(10) .. " 1\nb ┤" .. ("█"):rep(40) .. " 4\n")
  end)
end)

describe("imshow", function()
  local function show(x, keywords) return drawn("png", function(o) vg.imshow(x, o) end, keywords) end

  -- The first and last rows, then the first and last columns, that have the colour.
  local function bounds(pixels, colour)
    local rows, columns = vg.nonzero(where_is(pixels, colour))
    return rows:min():item(), rows:max():item(), columns:min():item(), columns:max():item()
  end

  it("maps a matrix to colours, in square cells, with row 1 on top", function()
    local pixels = show({ { 0, NAN, 5 }, { 5, 5, 10 } }, { colorbar = false })
    local top, bottom, left, right = bounds(pixels, { 0x44, 0x01, 0x54 })
    local high_top, _, high_left = bounds(pixels, { 0xfd, 0xe7, 0x25 })
    assert.near(bottom - top, right - left, 1)
    close_to({ bottom + 1, left + 2 * (right - left + 1) }, { high_top, high_left }, 1)
    assert.same({ 255, 255, 255 }, pixels[{ top + 5, right + 5 }]:tolist())
    local flipped = show({ { 0, 1, 1 }, { 1, 1, 1 } }, { colorbar = false, origin = "lower" })
    assert.near(bottom + 1, bounds(flipped, { 0x44, 0x01, 0x54 }), 1)
  end)

  it("labels its colour bar by vmin, vmax and norm, and its axes by extent", function()
    local keywords = { norm = "log", vmin = 1e-3, vmax = 1e3, extent = { -8, 8, 0, 1 }, cmap = "magma" }
    local svg = drawn("svg", function(o) vg.imshow(vg.eye(3), o) end, keywords)
    for _, part in ipairs { '"start">0.001<', '"start">1000<', '"middle">-8<', '"end">1.0<' } do holds(svg, part) end
  end)

  it("averages a large image, so that no row is missed", function()
    local stripes = (vg.arange(3000) % 3):eq(0):reshape(-1, 1):broadcast_to(3000, 50)
    local pixels = show(stripes, { cmap = "gray", colorbar = false, aspect = "auto" })
    close_to({ 85 }, { pixels[{ { 50, 400 }, 400, 1 }]:mean():item() }, 2)
    assert.is_true(pixels[{ { 50, 400 }, 400, 1 }]:max():item() < 130)
  end)

  it("shows colours as they are, from bytes or fractions, and embeds them in SVG", function()
    local bytes = vg.array({ { { 255, 0, 0 }, { 0, 102, 204 } } }, "uint8")
    local pixels = show(bytes)
    assert.is_true(select(4, bounds(pixels, { 255, 0, 0 })) + 1 == select(3, bounds(pixels, { 0, 102, 204 })))
    assert.equal(pixels, show(bytes / 255))
    assert.is_true(where_is(show { { { 0, 0, 1, 0.4 } } }, { 153, 153, 255 }):any())
    local data = drawn("svg", function(o) vg.imshow(bytes, o) end):match("base64,(.-)\"")
    local path = support.write_file(support.scratch() .. "/embedded.png",
      support.succeeds(support.run({ "base64", "-d" }, { stdin = data })))
    assert.same({ 0, 102, 204, 255 }, vg.imread(path)[{ -1, -1 }]:tolist())
  end)
end)

describe("ticks", function()
  it("are round, distinct and at their own values, over any range", function()
    local random = support.random(8)
    for _ = 1, 1000 do
      local size = 10 ^ random.uniform(-280, 300)
      local is_log, low = random.uniform() < 0.3, size * random.uniform(-1, 1)
      low = is_log and size or low
      local high = math.min(low + size * 10 ^ random.uniform(-10, is_log and 40 or 3), LARGEST)
      local scale = Scale.new(is_log and "log" or nil, ""):cover({ low, high }, { margin = 0 })
      local ticks = scale:ticks(random.integer(2, 11))
      assert(#ticks >= 2 and #ticks <= 11, ("%d ticks from %.17g to %.17g"):format(#ticks, low, high))
      for i, tick in ipairs(ticks) do
        assert(math.abs(scale:fraction(tonumber(tick.label)) - tick.fraction) < 1e-3, tick.label)
        assert(i == 1 or tick.fraction > ticks[i - 1].fraction, tick.label)
      end
    end
  end)
end)

describe("every chart", function()
  local charts = {
    function(y, o) vg.plot(y, y, "o-", o) end,
    function(y, o) vg.hist(y, o) end,
    function(y, o) vg.bar(vg.arange(#y), y, o) end,
    function(y, o) vg.barh(vg.arange(#y), y, o) end,
    function(y, o) vg.imshow(y:reshape(1, #y), o) end,
  }

  it("draws empty, constant, missing, tiny and huge data, within its page", function()
    local cases = {
      {}, { 0 }, { 7, 7 }, { NAN, INF }, { -LARGEST, LARGEST }, { LARGEST }, { 0, 5e-324 }, { 1e15, 1e15 + 1 },
    }
    for _, chart in ipairs(charts) do
      for _, case in ipairs(cases) do
        local function draw(o) chart(vg.array(case), o) end
        local text = drawn("txt", draw, { width = 30, height = 9, title = ("long "):rep(20) })
        assert(widest_line(text) <= 30 and count(text, "\n") <= 9 and text:find("└"), text)
        assert.is_nil(drawn("svg", draw):gsub("base64.-\"", ""):gsub(">[^<]*", ""):match("[ \"M]%-?[ni][an][nf]"))
      end
      local pixels = drawn("png", function(o) chart(vg.zeros(0), o) end, { width = 200, height = 150 })
      assert.same({ 150, 200, 3 }, pixels.shape)
    end
  end)

  it("keeps users' text as text", function()
    local hostile = '</text><script a="b">&\27[2J\n\194\155\255%s é'
    local function draw(o) vg.barh({ hostile }, { 1 }, o) end
    local keywords = { title = hostile, xlabel = hostile, ylabel = hostile, label = hostile }
    local svg, text = drawn("svg", draw, keywords), drawn("txt", draw, keywords)
    holds(svg, ">&lt;/text&gt;&lt;script a=&quot;b&quot;&gt;&amp; [2J  \239\191\189%s é<")
    holds(text, '</text><script a="b">& [2J  \239\191\189%s é')
    assert.is_nil((svg .. text):find("[\27\255]") or svg:find("<script"))
  end)

  it("has a letter of its own in PNG for each of ASCII's", function()
    local font, seen = require "vgpu.plot.font", {}
    for character in (string.char(unpack(vg.arange(33, 127):tolist())) .. "éσ漢"):gmatch(".[\128-\191]*") do
      local strokes = ""
      font.trace(character, function(...) strokes = strokes .. table.concat({ ... }, " ") end)
      assert(strokes ~= "" and not seen[strokes], character)
      seen[strokes] = true
    end
    local function top_ink(title)
      return drawn("png", function(o) vg.plot({ 1, 2 }, o) end, { title = title })[{ { 1, 34 } }]:lt(128):sum():item()
    end
    assert.near(3 * top_ink("H"), top_ink("HHH"), top_ink("H") / 2)
    assert.same({ 0, true }, { top_ink(" "), top_ink("H") > 50 })
  end)

  it("says what is wrong with a call, and leaves the old file", function()
    local path = support.write_file(support.scratch() .. "/old.svg", "old")
    local function refuses(draw, keywords, ...)
      keywords.file = keywords.file or path
      raises(function() draw(keywords) end, ...)
    end
    local function line(o) vg.plot({ 1, 2 }, o) end
    refuses(function(o) vg.plot({ 1, 2 }, { 1, 2, 3 }, o) end, {}, "plot: x has 2 points, but y has 3")
    refuses(function(o) vg.plot(vg.zeros(2, 2, 2), o) end, {}, "{2, 2, 2}")
    refuses(function(o) vg.plot(vg.zeros(2, 500), o) end, {}, "500 series", "column")
    refuses(function(o) vg.plot({ 1i }, o) end, {}, "complex")
    refuses(function(o) vg.plot("y", o) end, {}, "the string 'y'")
    refuses(line, { titel = "a" }, "titel", "title")
    refuses(line, { title = {} }, "a string for the title")
    refuses(line, { style = "r--" }, "a style", "r--")
    refuses(line, { color = '"/><a' }, "#rrggbb")
    refuses(line, { label = { "a", "b" } }, "2 values for 1 series")
    refuses(line, { xlim = { 1, 1 } }, "xlim must differ")
    refuses(line, { xlim = { low = 1 } }, "{low, high}", "key low")
    refuses(line, { ylim = { 0, 1 }, yscale = "log" }, "above 0")
    refuses(line, { width = 1e9 }, "from 200 to 4000 pixels")
    refuses(line, { file = "a.pdf" }, ".svg, .png or .txt")
    refuses(line, { file = path .. "/missing/a.png" }, "missing/a.png")
    refuses(function(o) vg.hist({ 1 }, o) end, { bins = 1e9 }, "from 1 to 10000 bins")
    refuses(function(o) vg.hist({ 1 }, o) end, { bins = { 2, 1 } }, "must rise")
    refuses(function(o) vg.bar({ "a" }, { 1, 2 }, o) end, {}, "1 names, but 2 values")
    refuses(function(o) vg.imshow(vg.zeros(2, 2, 5), o) end, {}, "{2, 2, 5}")
    refuses(function(o) vg.imshow(vg.zeros(2, 2, 3), o) end, { cmap = "gray" }, "own colours")
    refuses(function(o) vg.jit(function(x) vg.plot(x, o) end)(vg.ones(2)) end, {}, "trace")
    assert.equal("old", support.read_file(path))
  end)
end)

describe("a plot in the terminal", function()
  local SCRIPT = "vg.plot({{1, 2, 3}, {3, 1, 2}}, {label = {'up', 'down'}}) vg.imshow(vg.eye(2)) print('done')"

  local function on_terminal(variables)
    local command = "sh -c " .. support.quote(("stty cols 50; exec env -u NO_COLOR -u COLORTERM %s lua/bin/vgpu -e %s")
      :format(variables, support.quote(SCRIPT)))
    local terminal = Terminal.open(command)
    local shown = terminal:expect("done")
    terminal:close()
    return shown
  end

  it("fits its width, in the colours that it has", function()
    local shown = on_terminal("TERM=xterm")
    holds(shown, "\27[0;38;5;")
    assert.equal(50, widest_line((shown:gsub("\27%[[%d;]*m", ""))))
    for line in shown:gmatch("[^\n]*\27[^\n]*") do assert.matches("\27%[0m[^\27]*$", line) end
    holds(on_terminal("TERM=xterm COLORTERM=truecolor"), ";48;2;253;231;37m▀")
    assert.is_nil((on_terminal("TERM=xterm NO_COLOR=1") .. on_terminal("TERM=dumb")):find("\27"))
  end)

  it("tells series apart without colour when it is piped", function()
    local shown = support.succeeds(support.run({ "lua/bin/vgpu", "-e", SCRIPT }, { env = { COLUMNS = "60" } }))
    assert.is_nil(shown:find("\27"))
    assert.equal(60, widest_line(shown))
    holds(shown, "⠒⠒⠒ up  *** down")
    assert.matches("3%.0 ┤ +%*", shown)
    assert.matches("1 ┤@@@+   +", shown)
  end)
end)
