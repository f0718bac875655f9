-- examples/heat.lua

local support = require "spec.support"

local function heat(points, device)
  return support.run({ "luajit", "examples/heat.lua", points }, { env = { VGPU_DEVICE = device } })
end

describe("the heat-equation example", function()
  for _, device in ipairs { "cpu", "gl" } do
    it("converges on the analytic decay at second order on " .. device, function()
      local coarse, fine = support.succeeds(heat(17, device)), support.succeeds(heat(33, device))
      assert.is_truthy(fine:find("on " .. device, 1, true))
      assert.near(4, coarse:match "largest error (%S+)," / fine:match "largest error (%S+),", 0.3)
    end)
  end

  it("refuses a grid that is not a size", function()
    local result = heat("many", "cpu")
    assert.same({ 2, "usage" }, { result.status, result.stderr:match "%a+" })
  end)
end)
