-- What the driver is asked to do, and when, as VGPU_GL=trace shows it.

local support = require "spec.support"

-- Returns what the script printed, and the trace.
local function traced(knobs, script)
  local result = support.run_lua('local vg = require "vgpu"\n' .. script, { env = { VGPU_GL = "trace," .. knobs } })
  return support.succeeds(result), (result.stderr:gsub("vgpu: ", ""))
end

-- For each kind of shader, its dispatches; and the largest share of a budget that came between two flushes.
local function jobs(trace)
  local dispatches, job, longest = {}, 0, 0
  for line in trace:gmatch "[^\n]+" do
    local kind, share = line:match "^gl: dispatch (%w+): %d+ groups, (%S+) of a budget"
    if kind then dispatches[kind], job = (dispatches[kind] or 0) + 1, job + tonumber(share) end
    if line == "gl: flush" then job = 0 end
    longest = math.max(longest, job)
  end
  return dispatches, longest
end

describe("the budget of work", function()
  it("bounds every job, whatever its shaders, and changes no result", function()
    local _, trace = traced("as_hardware,budget=4000000", [[
      local x = vg.eval((vg.arange(2 ^ 18) * 7919 % 13):astype "float32")
      for _, f in ipairs {
        function(v) return v * 2 + 1 end,
        function(v) return v:sum() end,
        function(v) return v:cumsum() end,
        function(v) return v:reshape(512, 512)[{ { 1, 256 } }]:matmul(v:reshape(512, 512)) end,
        function(v) return vg.sort(v[{ { 1, 70000 } }]) end,
      } do
        assert(vg.array_equal(f(x:to "gl"):to "cpu", f(x)))
      end
      assert(vg.stats().fallbacks == 0)
    ]])
    local dispatches, longest = jobs(trace)
    assert.is_true(longest > 0.5 and longest < 1.001, longest)
    assert.is_true(dispatches.matmul >= 256 * 512 * 512 / 4000000, dispatches.matmul)
    for _, kind in ipairs { "map", "fold", "cumulate" } do assert.is_true(dispatches[kind] > 2, kind) end
  end)

  it("is smaller in float64", function()
    local function dispatches(dtype)
      local _, trace = traced("as_hardware,budget=16000000", ('vg.eval(vg.ones(2 ^ 18, "%s", "gl") * 2)'):format(dtype))
      return jobs(trace).map
    end
    assert.is_true(dispatches "float64" > 4 * dispatches "float32")
  end)
end)
