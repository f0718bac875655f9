-- vg.profile: which entries it makes, with their lines and counts. Nothing here depends on how long work takes.

local engine = require "vgpu.core.engine"
local support = require "spec.support"
local vg = require "vgpu"

local function here() return debug.getinfo(2, "l").currentline end

-- The one entry of a kind whose description starts so, with its line as a number.
local function only(profile, kind, what)
  local found
  for _, entry in ipairs(profile) do
    if entry.kind == kind and entry.what:sub(1, #what) == what then
      assert(not found, ("two of %s in\n%s"):format(what, tostring(profile)))
      found = entry
    end
  end
  assert(found, ("no %s in\n%s"):format(what, tostring(profile)))
  return { line = found.line and tonumber(found.line:match("spec.lua:(%d+)$")), calls = found.calls, on = found.device }
end

describe("profile", function()
  local large = vg.eval(vg.linspace(0, 1, 10000):astype("float32"))

  it("puts eager and deferred work down to the lines that asked for it", function()
    local first, small = here(), vg.array { 1, 2 }
    local profile = vg.profile(function(x)
      local deferred = (x * 2):exp()
      vg.sort(deferred)
      for _ = 1, 300 do small = small + 1 end
      local returned = x:sin()
      return { returned }
    end, large)
    assert.same({ line = first + 2, calls = 1, on = "cpu" }, only(profile, "kernel", "multiply, exp -> float32{10000}"))
    assert.same({ line = first + 3, calls = 1, on = "cpu" }, only(profile, "routine", "sort"))
    assert.same({ line = first + 4, calls = 300, on = "cpu" }, only(profile, "call", "add"))
    assert.equal(first + 5, only(profile, "kernel", "sin").line)
    assert.equal(301, small[1])
  end)

  it("is sorted, adds up by entry and by line, and prints", function()
    local profile = vg.profile(function()
      for size = 1, 30 do vg.sort(large[{ { 1, 5000 + size } }]) end
    end)
    local total, with_line, by_line = 0, 0, 0
    for i, entry in ipairs(profile) do
      assert.is_true(entry.seconds >= (profile[i + 1] or { seconds = 0 }).seconds)
      total, with_line = total + entry.seconds, with_line + (entry.line and entry.seconds or 0)
    end
    for _, line in ipairs(profile.lines) do by_line = by_line + line.seconds end
    assert.near(total, profile.seconds, 1e-9)
    assert.near(with_line, by_line, 1e-9)
    assert.matches("^ +time share +calls.*%%  in %d+ more\n.* in all; by line:\n.*spec.lua:%d+", tostring(profile))
  end)

  it("knows the lines inside a function that was traced before it began", function()
    local first = here()
    local f = vg.jit(function(x)
      local sorted = vg.sort(x)
      return (sorted:square():sum())
    end)
    local cold = vg.profile(f, large)
    assert.equal(1, only(cold, "compile", "optimising").calls)
    assert.is_true(only(cold, "trace", "recording").calls > 1)
    f(large[{ { 1, 50 } }])
    local warm = vg.profile(function(x)
      for _ = 1, 100 do f(x) end
    end, large[{ { 1, 50 } }])
    assert.same({ line = first + 2, calls = 100, on = "cpu" }, only(warm, "routine", "sort"))
    assert.same({ line = first + 3, calls = 100, on = "cpu" }, only(warm, "kernel", "square, sum"))
    assert.is_nil(tostring(warm):find("optimising"))
  end)

  it("gives the library's own programs no line of an earlier call", function()
    local double = vg.vectorize(function(v) return math.exp(v) end)
    vg.jit(function(x) return (double(x)) end)(large)
    assert.equal(here(), only(vg.profile(function() vg.eval(double(large)) end), "kernel", "exp").line)
  end)

  it("makes a compiled loop one entry, beside the steps that it leaves to the engine", function()
    local before, first = vg.config().compile, here()
    finally(function() vg.config { compile = before } end)
    vg.config { compile = "wait" }
    local profile = vg.profile(function()
      vg.fori_loop(1, 500, function(_, v)
        local sorted = vg.sort(v)
        return 1 - sorted
      end, large[{ { 1, 40 } }])
    end)
    assert.same({ line = first + 5, calls = 500, on = "cpu" }, only(profile, "routine", "sort"))
    assert.same({ line = first + 4, calls = 1, on = "cpu" }, only(profile, "loop", "compiled loop"))
    assert.equal(1, only(profile, "compile", "generating").calls)
    assert.is_nil(tostring(profile):find("subtract"))
  end)

  it("times kernels on the GPU, and shows a fallback as work on the CPU", function()
    local x, before = large:to("gl"), vg.stats()
    vg.clear()
    local profile = vg.profile(function() return (x:tanh():sum()) end)
    assert.equal("gl", only(profile, "kernel", "tanh, sum").on)
    assert.equal("gl", only(profile, "compile", "building shaders").on)
    assert.equal(before.fallbacks, vg.stats().fallbacks)
    assert.equal("cpu", only(vg.profile(vg.linalg.cholesky, vg.eye(40):to "gl"), "routine", "linalg.cholesky").on)
  end)

  it("closes when f raises, yields or opens another", function()
    local problem = {}
    assert.equal(problem, select(2, pcall(vg.profile, error, problem)))
    support.raises(function() vg.profile(function() return large:exp():reshape(7) end) end, "reshape")
    support.raises(function() vg.profile(vg.profile, print) end, "already open")
    support.raises(coroutine.wrap(function() vg.profile(coroutine.yield) end), "cannot yield")
    support.raises(function() vg.profile(3) end, "profile")
    assert.is_nil(engine.on_call)
    assert.equal(0, engine.C.vg_profile_pause())
    assert.equal(1, only(vg.profile(vg.sort, large), "routine", "sort").calls)
  end)
end)
