-- Memory needs no help from the user.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local live_bytes = support.live_bytes

local function peak_megabytes(loop)
  local source = [[
    local vg = require "vgpu"
    local x = vg.eval(vg.ones(4e6, "float32"))
    %s
    io.write(io.open("/proc/self/status"):read("*a"):match("VmHWM:%%s*(%%d+)"))]]
  return tonumber(support.succeeds(support.run_lua(source:format(loop)))) / 1024
end

describe("a loop that makes 16 MB temporaries", function()
  for name, loop in pairs {
    ["computes them"] = "for i = 1, 500 do assert(vg.eval(x * i + 1)[1] == i + 1) end",
    ["never reads them"] = "for _ = 1, 500 do x = x + x:copy() * 0 + 1 end assert(x[1] == 501)",
    ["reduces them"] = "local s = 0 for _ = 1, 500 do s = s + (x + 1):copy():max() end assert(s == 1000)",
  } do
    it("stays under 300 MB when it " .. name, function()
      local peak = peak_megabytes(loop)
      assert.is_true(peak < 300, peak .. " MB")
    end)
  end
end)

describe("a call that takes hundreds of megabytes and frees them", function()
  it("finds the same pages again, once that has happened twice", function()
    if os.getenv("ASAN_OPTIONS") then return end -- which recycles nothing
    local faults = support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local MINOR_FAULTS = "%) " .. ("%S+ "):rep(7) .. "(%d+)"
      local function faults() return tonumber(io.open("/proc/self/stat"):read("*a"):match(MINOR_FAULTS)) end
      local x, counts = vg.eval(vg.ones(2 ^ 17):copy()), {}
      for i = 1, 4 do
        local before = faults()
        vg.scope(function()
          local held = {}
          for k = 1, 240 do held[k] = vg.eval(x + k) end
        end)
        counts[i] = faults() - before
      end
      io.write(counts[4] / counts[1])
    ]])
    assert.is_true(tonumber(faults) < 0.1, faults)
  end)
end)

tensors.on_each_device("memory", function()
  it("is all given back once nothing refers to it", function()
    local function work()
      local x = vg.arange(20000):reshape(200, 100)
      local y = x:at(x:gt(5)):set(1).T:matmul(x):softmax()
      pcall(function() return y[vg.array { 1, 500 }]:tolist() end)
      return tostring(vg.stack { y, y:cumsum(1) }), y:data()
    end
    local before = live_bytes()
    work()
    assert.is_true(vg.stats().peak_bytes >= before + 20000 * 8)
    assert.equal(before, live_bytes())
  end)

  it("is given back at once by free, which may be repeated", function()
    local before, x = live_bytes(), vg.eval(vg.ones(100000))
    assert.is_true(vg.stats().live_bytes >= before + 800000)
    x:free()
    x:free()
    assert.equal(before, vg.stats().live_bytes)
    support.raises(function() return x.shape end, "freed")
  end)

  it("does not let garbage fill the room that a freed tensor left", function()
    local before, x, most = live_bytes(), vg.eval(vg.ones(2 ^ 17)), 0
    local heap_allowance = collectgarbage("count") * 4096
    vg.eval(vg.ones(2 ^ 23 + math.ceil(heap_allowance / 4))):free()
    for _ = 1, 64 + heap_allowance / 2 ^ 19 do
      vg.eval(x + 1)
      most = math.max(most, vg.stats().live_bytes - before)
    end
    assert.is_true(most < 32 * 2 ^ 20 + 1.5 * heap_allowance)
  end)

  it("stays for the other handles on a value when one is freed", function()
    local x = vg.array({ 1, 2 }, "int32")
    local same = { vg.array(x), x:astype("int32"), x:tile(1), x:round(), x:clip(), x:pad(0, "edge"), x[{}] }
    x:free()
    for _, y in ipairs(same) do
      assert.same({ 1, 2 }, y:tolist())
    end
  end)
end)
