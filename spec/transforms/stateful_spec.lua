-- Random stateful programs give one result however they are run. VGPU_SPEC_SCALE=50 tries 50 times as many.

local vg = require "vgpu"
local stateful = require "spec.support.stateful"
local support = require "spec.support"
local tensors = require "spec.support.tensors"

local SCALE = tonumber(os.getenv "VGPU_SPEC_SCALE") or 1

local function on_refs(run, options)
  return function(f, initial)
    local refs = vg.tree_map(function(x) return vg.ref(x, options) end, initial)
    run(f, refs)
    return vg.tree_map(vg.freeze, refs)
  end
end

local compiled = function(f, refs) vg.jit(f)(refs) end

local function trace(f, initial) return vg.make_program(f, vg.tree_map(vg.ref, initial)) end

local WAYS = {
  { "reference", function(f, initial) return vg.run_state_reference(f)(initial) end },
  { "run_state", function(f, initial) return vg.run_state(f)(initial) end },
  { "jit", on_refs(compiled) },
  { "jit on pinned Refs", on_refs(compiled, { pin = true }) },
  { "discharged", function(f, initial) return { vg.discharge(trace(f, initial))(unpack(initial)) } end },
  { "partly discharged", function(f, initial)
    local second, fourth = vg.ref(initial[2]), vg.ref(initial[4])
    local partial = vg.discharge(trace(f, initial), { true, false, true, false })
    local first, third = partial(initial[1], second, initial[3], fourth)
    return { first, second:get(), third, fourth:get() }
  end },
}

local function contents(list) return tensors.show(vg.tree_map(function(x) return x:tolist() end, list)) end

-- Returns how many launches the run_state took.
local function check_seed(seed, turns)
  local program, initial = stateful.generate(support.random(seed), turns)
  local before, launches = contents(initial), nil
  local expected = contents(stateful.eager.run_state(function(refs) program(refs, stateful.eager) end)(initial))
  for _, way in ipairs(WAYS) do
    local delta, final = support.stats_delta(function()
      return way[2](function(refs) program(refs, vg) end, initial)
    end)
    assert.equal(expected, contents(final), ("seed %d, %s"):format(seed, way[1]))
    if way[1] == "run_state" then launches = delta.dispatches end
  end
  assert.equal(before, contents(initial), "a tensor changed with seed " .. seed)
  return launches
end

tensors.on_each_device("a random stateful program", function(device)
  it("agrees eagerly, op by op, discharged and compiled", function()
    for seed = 1, (device == "cpu" and 100 or 3) * SCALE do
      check_seed(seed)
    end
  end)

  it("agrees as a long loop of single accesses, which the CPU mostly runs as one C loop", function()
    local seeds, turns, whole_loops = (device == "cpu" and 6 or 1) * SCALE, device == "cpu" and 300 or 40, 0
    for seed = 1, seeds do
      if check_seed(seed, turns) < turns then whole_loops = whole_loops + 1 end
    end
    if device == "cpu" then assert.is_true(whole_loops >= seeds / 2, whole_loops .. " became one loop") end
  end)
end)
