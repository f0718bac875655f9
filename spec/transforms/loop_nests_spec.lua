-- Random loop nests give one result however they are run. VGPU_SPEC_SCALE=50 tries 50 times as many.
-- Each way runs in a process of its own, so that even a crash or a hang is reported with its seed and program.

local loop_nests = require "spec.support.loop_nests"
local support = require "spec.support"

local SCALE = tonumber(os.getenv "VGPU_SPEC_SCALE") or 1

local SCRIPT = [[
  local loop_nests, vg, hot = require "spec.support.loop_nests", require "vgpu", 0
  for seed = %d, %d do
    io.write("seed ", seed, "\n")
    io.flush()
    hot = hot + (loop_nests.check(seed, %q, %s) and 1 or 0)
  end
  io.write(hot, " hot, ", vg.stats().gpu_calls, " on the GPU, ", vg.stats().fallbacks, " fallbacks")
]]

-- `options` is the text of those of loop_nests.check. Returns how many programs became hot, and the two counters.
local function check(first, count, size, options, env)
  local script = SCRIPT:format(first, first + count * SCALE - 1, size, options)
  local result = support.run_lua(script, { env = env, timeout = 120 * SCALE })
  local hot, on_gpu, fallbacks = result.stdout:match("(%d+) hot, (%d+) on the GPU, (%d+) fallbacks$")
  if result.status == 0 and hot then return tonumber(hot), tonumber(on_gpu), tonumber(fallbacks) end
  local seed = tonumber(result.stdout:match("seed (%d+)\n$")) or first
  local again = ("require('spec.support.loop_nests').check(%d, '%s', %s)"):format(seed, size, options)
  local source = loop_nests.generate(seed, size)
  error(("%s\nexit status %d: %s\n%s"):format(again, result.status, result.stderr, source), 0)
end

describe("a random loop nest agrees with Lua's own loops", function()
  for _, case in ipairs { { "tiny", 60, 5 }, { "large", 5, 5 } } do
    local size, interpreted, compiled = unpack(case)

    it("with no C compiler, when " .. size, function()
      check(1, interpreted, size, "{ threads = { 1, 3 } }", { VGPU_CC = "none" })
    end)

    it("compiled, on one thread and on several, when " .. size, function()
      local env = { VGPU_CC = false, VGPU_COMPILE = "wait" }
      local hot = check(1001, compiled, size, "{ hot = true, threads = { 1, 3 } }", env)
      assert(hot >= 0.8 * compiled * SCALE, "too few were compiled: " .. hot)
    end)
  end

  it("on GL", function()
    for _, size in ipairs { "tiny", "small" } do
      local _, on_gpu, fallbacks = check(2001, 5, size, "{ device = 'gl', threads = { 1 } }")
      assert(on_gpu > 0 and fallbacks == 0, "the work did not stay on the GPU")
    end
  end)
end)
