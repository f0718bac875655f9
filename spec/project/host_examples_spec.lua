-- The examples for LÖVE and OpenResty, with stand-ins for the little of each host that they use.

local support = require "spec.support"

describe("examples/love/main.lua", function()
  it("draws the picture that its formula gives, and quits after the frames asked for", function()
    local output = support.succeeds(support.run_lua [[
      local bytes, has_quit = require("ffi").new("uint8_t[480][640][4]"), false
      local function nothing() end
      love = {
        window = { setMode = nothing },
        timer = { getTime = os.clock },
        event = { quit = function() has_quit = true end },
        image = { newImageData = function() return { getFFIPointer = function() return bytes end } end },
        graphics = { draw = nothing, newImage = function() return { replacePixels = nothing } end },
      }
      dofile "examples/love/main.lua"
      love.load { "2" }
      love.update(0.25)
      love.update(0.25)
      love.draw()
      local wave = math.sin(-8 + 0.5) + math.sin(10 * 2 - 3 * 0.5)
      assert(has_quit and bytes[0][0][3] == 255)
      assert(math.abs(bytes[0][0][1] - (255 - 127 * (1 + math.cos(wave + 2)))) <= 1)]])
    assert.matches("^2 frames", output)
  end)
end)

describe("examples/openresty/trend.lua", function()
  local function answer(body)
    return support.succeeds(support.run_lua(([[
      local function body() return %q end
      ngx = { req = { read_body = body, get_body_data = body }, header = {}, say = print, HTTP_BAD_REQUEST = 400 }
      dofile "examples/openresty/trend.lua"()
      print(ngx.status)]]):format(body)))
  end

  it("fits a line", function()
    assert.matches('^{"slope": 2, "intercept": 1, "slope_error": 0}\nnil', answer "3,5 7")
  end)

  it("refuses what is not numbers", function() assert.matches("400\n$", answer "1 2 nan") end)
end)
