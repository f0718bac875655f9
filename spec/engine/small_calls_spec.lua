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
    ["matrix times vector"] = function(x) return x:matmul(x[1]) end,
    ["vector times matrix"] = function(x) return x[1]:matmul(x.T) end,
    ["column argmax"] = function(x) return x:argmax(1) end,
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

  it("reduces any axes of three as a planned one does", function()
    local x = vg.random.normal({ 18, 3, 17 }, { key = vg.random.key(2) })
    for _, axes in ipairs { { 1 }, { 2 }, { 3 }, { 1, 2 }, { 1, 3 }, { 2, 3 } } do
      assert(x:sum(axes):tobytes() == vg.jit(function(y) return y:sum(axes) end)(x):tobytes(), table.concat(axes))
    end
  end)

  it("finds a stray key in a list, in compiled Lua too", function()
    local x, cycle = vg.arange(6):reshape(2, 3), {}
    cycle[1] = cycle
    local function read(key) return x[key] end
    local function make(list) return vg.array(list) end
    for _ = 1, 100 do assert(read { 2, 3 } == 5 and #read { 1, { 2, 3 } } == 2 and make { 1, 2 }[2] == 2) end
    for _, stray in ipairs { 1, false, "text", print, x, cycle } do
      for _, key in ipairs { "axis", 0, 4, 1.5 } do
        for _, use in ipairs { read, make, vg.zeros } do
          support.raises(function() use { 1, 2, [key] = stray } end, "expected a list")
        end
        support.raises(function() read { 1, { 1, 2, [key] = stray } } end, "expected a list")
      end
    end
  end)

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
    assert.same({ 0, 1, "nan" }, { vg.eye(2)[{ 1, 2 }], vg.eye(2)[{ 2, 2 }], tostring(vg.array { 0 / 0 }[1]) })
    support.raises(function() r[{ 1, 1, axis = 2 }] = 5 end, "'axis'")
    assert.equal(1, r[{ 1, 1 }])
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

  it("leak nothing when an interrupt lands between a call and its return", function()
    assert.equal("0", support.succeeds(support.run_lua [[
      jit.off()
      local vg = require "vgpu"
      local x, pair = vg.ones(9), vg.jit(function(x) return x + 1, x + 2 end)
      local function action() return x + x, x[{ { 1, 3 } }]:cumsum(), pair(x) end
      local function live() collectgarbage() collectgarbage() return vg.stats().live_bytes end
      action()
      local before, is_interrupted = live(), true
      for count = 1, math.huge do
        is_interrupted = false
        pcall(function()
          debug.sethook(function() debug.sethook() is_interrupted = true error "interrupted!" end, "", count)
          action()
          debug.sethook()
        end)
        if not is_interrupted then break end
      end
      io.write(live() - before)]]))
  end)

  it("survive a collection and a finaliser's calls at every instruction", function()
    assert.equal("ok", support.succeeds(support.run_lua [[
      jit.off()
      local vg = require "vgpu"
      local x, pair = vg.ones(9), vg.jit(function(x) return x + 1, x + 2 end)
      local function action()
        local sum, a, b = x + x, pair(x)
        return sum[1] + a[{ { 1, 2 } }][2] + b[9]
      end
      for _ = 1, 40 do action() end
      debug.sethook(function()
        getmetatable(newproxy(true)).__gc = function() assert((x * 7)[1] == 7) end
        collectgarbage()
      end, "", 1)
      local total = action()
      debug.sethook()
      io.write(total == 7 and "ok" or total)]]))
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
