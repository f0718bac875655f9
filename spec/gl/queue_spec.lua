-- What the driver is asked to do, and when, as VGPU_GL=trace shows it.

local support = require "spec.support"

-- Returns what the script printed, and the trace.
local function traced(knobs, script, env)
  env = env or {}
  env.VGPU_GL = "trace," .. knobs
  local result = support.run_lua('local vg = require "vgpu"\n' .. script, { env = env })
  return support.succeeds(result), (result.stderr:gsub("vgpu: ", ""))
end

local function count(text, pattern) return (select(2, text:gsub(pattern, ""))) end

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

  -- Mesa can give llvmpipe a hardware GPU's name.
  it("is cautious on a hardware GPU, until enough work has had it measured, once for the machine", function()
    local env = { force_gl_renderer = "A GPU", VGPU_CACHE_DIR = support.scratch(), VGPU_LOG = "1" }
    local function share_and_probes(times)
      local _, trace = traced("", ([[
        local x = vg.ones(2 ^ 20, "float32"):to "gl"
        for _ = 1, %d do vg.eval(x * x):free() end
      ]]):format(times), env)
      return tonumber(trace:match "dispatch map: %d+ groups, (%S+)"), count(trace, "GFLOP/s")
    end
    local cautious, probes = share_and_probes(1)
    assert.same({ cautious, 0, 1 }, { share_and_probes(1), probes, select(2, share_and_probes(17 / cautious)) })
    local measured, more_probes = share_and_probes(1)
    assert.equal(0, more_probes)
    assert.are_not.equal(cautious, measured)
  end)
end)

describe("reading a result", function()
  for _, dialect in ipairs { "as_hardware", "as_hardware,es" } do
    it("goes through the staging buffers, in pieces, under " .. dialect, function()
      local _, trace = traced(dialect .. ",block=65536", [[
        local want = vg.eval(vg.arange(300001, { dtype = "int32" }))
        local x = vg.eval(want:to "gl" + 1)
        assert(x[299999] == 299999 and vg.array_equal(x:to "cpu", want + 1) and vg.stats().fallbacks == 0)
      ]])
      local function pieces(bytes) return count(trace, "stage: " .. bytes .. " ") end
      assert.same({ 1, 18, 1 }, { pieces(4), pieces(65536), pieces(20356) })
    end)
  end

  it("does not take what a staging buffer held before, if the driver had no memory for the copy", function()
    assert.equal("8\n", (traced("as_hardware,fail_staging", 'print(vg.eval(vg.array({ 7 }):to "gl" + 1)[1])')))
  end)
end)

describe("a steady training step", function()
  it("does not wait for the driver, and uploads only its random key", function()
    local _, trace = traced("as_hardware", [[
      vg.config { dtype = "float32" }
      local function random(...) return vg.eval(vg.randn(...) * 0.05):to "gl" end
      local x, labels = random(32, 784), vg.eval(vg.arange(32) % 10 + 1):to "gl"
      local weights, optimiser = { random(784, 128), random(128, 10) }, vg.optim.adamw { lr = 0.01 }
      local state = optimiser.init(weights)
      local function loss(w) return vg.cross_entropy(x:matmul(w[1]):relu():dropout(0.1):matmul(w[2]), labels) end
      local step = vg.jit(function(w, s) return optimiser.step(w, vg.grad(loss)(w), s) end)
      local function train(steps)
        for _ = 1, steps do
          weights, state = step(weights, state)
          collectgarbage()
        end
        vg.eval(weights[1])
        vg.stats()
      end
      train(5)
      io.stderr:write "steady\n"
      train(5)
      assert(vg.stats().fallbacks == 0)
    ]])
    local steady = trace:match "steady\n(.*)"
    assert.is_true(count(steady, "dispatch matmul") >= 5 * 3)
    assert.same({ 5, 5 }, { count(steady, "gl: write"), count(steady, "gl: write: 8 bytes") })
    assert.equal(0, count(steady:match "(.*)dispatch", "gl: wait"))
  end)

  it("finds all of its small buffers in the pool, however many were freed together", function()
    local _, trace = traced("", [[
      local x = vg.eval(vg.ones(4, "float32", "gl") + 1)
      local add = vg.jit(function(v) return v + 1 end)
      for _ = 1, 2 do
        io.stderr:write "round\n"
        vg.scope(function()
          local all = {}
          for i = 1, 1000 do all[i] = add(x) end
          vg.eval(all[1000])
        end)
        vg.stats()
      end
    ]])
    assert.equal(0, count(trace:match ".*round\n(.*)dispatch", "gl: wait"))
  end)
end)
