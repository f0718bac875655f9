-- Random graphs with several results give one answer however they are run. VGPU_SPEC_SCALE=50 tries 50 times as many.
-- Each way runs in a process of its own, so that even a crash is reported with its seeds.

local support = require "spec.support"

local SCALE = tonumber(os.getenv "VGPU_SPEC_SCALE") or 1

local SCRIPT = [[
  local graphs, first, last, batch = require "spec.support.graphs", %d, %d, %d
  for seed = first, last, batch do
    io.write("from seed ", seed, "\n")
    io.flush()
    print(graphs.check(seed, seed + batch - 1, %q, %s))
  end
  local stats = require("vgpu").stats()
  assert(stats.fallbacks == 0, "work fell back to the CPU")
  assert((stats.gpu_calls > 0) == %s, "the work ran on the wrong device")
]]

-- Each program has `batch` graphs. `options` is the text of those of graphs.check. Returns the digests.
local function check(first, count, batch, size, options, env)
  local script = SCRIPT:format(first, first + count * SCALE - 1, batch, size, options, options:find "'gl'" ~= nil)
  local result = support.run_lua(script, { env = env, timeout = 120 * SCALE })
  if result.status == 0 and result.stderr == "" then return result.stdout end
  local seeds = result.stdout:match("(from seed %d+)\n$") or "at the end"
  error(("%s, %s, %s: exit status %d\n%s"):format(seeds, size, options, result.status, result.stderr), 0)
end

local INTERPRETER = { VGPU_CC = "none" }

describe("a random graph gives what its ops give one at a time", function()
  for _, case in ipairs { { "small", 40 }, { "medium", 12 }, { "large", 3 } } do
    local size, count = unpack(case)
    it("deferred, under jit and in a loop, when " .. size, function()
      for i, form in ipairs { "deferred", "jit", "loop" } do
        check(i * 100000, count, 1, size, ("{ form = %q, threads = { 1, 3 } }"):format(form), INTERPRETER)
      end
    end)
  end

  -- The compiler is slow, so the cases share out the SIMD levels.
  local CASES = { { "jit", "small", 4 }, { "jit", "large", 3 }, { "loop", "medium", 2 } }
  local levels = support.simd_levels()
  for c, case in ipairs(CASES) do
    local form, size, count = unpack(case)
    it(("and generated C has the interpreter's bits, in a %s %s"):format(size, form), function()
      local options = ("{ form = %q, threads = { 1, 3 }, hot = %%s }"):format(form)
      local want = check(c * 1000, count, count, size, options:format(false), INTERPRETER)
      for _, level in ipairs(SCALE > 1 and levels or { levels[c] or levels[#levels] }) do
        assert.equal(want, check(c * 1000, count, count, size, options:format(true), { VGPU_SIMD = level }), level)
      end
    end)
  end

  it("on GL", function()
    check(5000, 4, 1, "small", "{ form = 'jit', device = 'gl', threads = { 1 } }")
    check(6000, 2, 1, "medium", "{ form = 'jit', device = 'gl', threads = { 1 } }")
    check(7000, 4, 1, "tiny", "{ form = 'loop', device = 'gl', threads = { 1 } }")
  end)
end)
