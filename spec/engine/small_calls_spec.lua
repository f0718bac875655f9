-- Small calls skip planning, and handles have no finalisers. Neither may show.

local support = require "spec.support"
local vg = require "vgpu"

describe("a small op", function()
  local OPS = {
    sum = function(x) return x:sum() end,
    ["column sums"] = function(x) return x:sum(1) end,
    ["row sums"] = function(x) return x:sum(2) end,
    product = function(x) return x:prod() end,
    max = function(x) return x:max(2) end,
    argmin = function(x) return x:argmin() end,
    any = function(x) return x:gt(1):any(1) end,
    ["running sum"] = function(x) return x:cumsum(2) end,
    ["matrix product"] = function(x) return x:matmul(x.T) end,
    dot = function(x) return x[1]:dot(x[-1]) end,
    broadcast = function(x) return (x * x[1]):tanh() end,
    cast = function(x) return x.T:astype("int16") end,
    concatenate = function(x) return vg.concatenate({ x, x * 2, x }, 2) end,
    update = function(x) return x:at { {}, 1 }:set(7) end,
    sort = function(x) return x:sort(1) end,
  }

  for name, op in pairs(OPS) do
    it("gives the bits of a planned one: " .. name, function()
      local planned = vg.jit(op)
      for _, dtype in ipairs { "float32", "float64", "int32" } do
        for _, shape in ipairs { { 1, 7 }, { 1, 100 }, { 1, 4096 }, { 3, 3 }, { 70, 3 }, { 33, 40 } } do
          local x = (vg.random.normal(shape, { key = vg.random.key(1) }) * 3):astype(dtype)
          for layout, y in ipairs { x, x.T:copy().T, x[{ {}, { -1, 1, -2 } }] } do
            assert(op(y):tobytes() == planned(y):tobytes(), ("%s %dx%d %d"):format(dtype, shape[1], shape[2], layout))
          end
        end
      end
    end)
  end

  it("reads and writes single elements with every check", function()
    local r = vg.ref(vg.array({ { 1, 2 }, { 3, 4 } }, "int8"))
    local before = r:get()
    r[{ -1, 1 }] = -128
    r[{ 1, 2 }] = 127
    assert.same({ { 1, 127 }, { -128, 4 } }, r:get():tolist())
    assert.same({ 3, 2 }, { before[{ 2, 1 }], before.T[{ 2, 1 }] })
    for _, number in ipairs { 128, 0.5, 0 / 0 } do
      support.raises(function() r[{ 1, 1 }] = number end, "does not fit int8")
    end
    for _, position in ipairs { 0, 3, -3, 1.5, 0 / 0, math.huge } do
      support.raises(function() return r[{ 1, position }] end, "position")
    end
    support.raises(function() return r[{ 1, 1, axis = 2 }] end, "'axis'")
    support.raises(function() return r[{ { first = 1 } }] end, "'first'")
    assert.is_true(vg.array { 2LL ^ 60 + 1 }[1] == 2LL ^ 60 + 1)
    assert.is_false(vg.array { true, false }[2])
  end)
end)

describe("handles", function()
  it("give back their memory when they die, among others that live", function()
    local before, alive = support.live_bytes(), {}
    for i = 1, 5000 do
      local x = vg.array { i, i, i }
      if i % 3 == 0 then x:free() end
      if i % 7 == 1 and i % 3 ~= 0 then alive[i] = x end
    end
    local count = 0
    support.live_bytes()
    for i, x in pairs(alive) do
      count = count + 1
      assert.equal(i, x[3])
    end
    assert.equal(before + 24 * count, support.live_bytes())
  end)

  it("are still good in the finaliser of what holds them", function()
    local seen
    do
      local x = vg.array { 5 }
      getmetatable(newproxy(true)).__gc = function() seen = x[1] end
    end
    collectgarbage()
    assert.equal(5, seen)
  end)

  it("are safe for finalisers that run as the Lua state closes", function()
    assert.equal("done", support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local x = vg.arange(9)
      guard = newproxy(true)
      getmetatable(guard).__gc = function()
        for _, use in ipairs { vg.sum, vg.free, function() return vg.ones(3)[1] end } do pcall(use, x) end
        io.write "done"
      end]]))
  end)
end)
