-- vg.jit: signatures, what a trace refuses, when the compiler runs, and debug_print.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises, stats_delta = tensors.check, support.raises, support.stats_delta

local function same(...) return ... end

-- Returns a function that calls a jitted one, and tells whether that took a trace.
local function watch_traces(options)
  local traced
  local f = vg.jit(function() traced = true end, options)
  return function(...)
    traced = false
    f(...)
    return traced
  end
end

describe("jit's signature", function()
  local x = vg.ones(3)

  it("is still told apart once one of them is hot", function()
    local f = vg.jit(function(a, k) return a * k, a:sum() end)
    local function heat()
      for k = 1, 100 do assert.same({ k, k, k }, f(x, k):tolist()) end
    end
    for _, case in ipairs {
      { x, 0.5, "float64", { 0.5, 0.5, 0.5 } },
      { vg.ones(2), 2, "float64", { 2, 2 } },
      { vg.ones({ 3 }, "int8"), 2, "int8", { 2, 2, 2 } },
      { x, vg.arange(3), "float64", { 0, 1, 2 } },
      { x, true, "float64", { 1, 1, 1 } },
    } do
      heat()
      local product, total = f(case[1], case[2])
      assert.same({ case[3], case[4], #case[1] }, { product.dtype, product:tolist(), total:item() })
    end
    heat()
    assert.same({ 3, 3, 3 }, vg.grad(function(a) return f(a, 3):sum() end)(x):tolist())
    local freed = vg.ones(3)
    freed:free()
    assert.matches("jit_spec.lua", raises(function() f(freed, 1) end, "jit: ", "freed"))
  end)

  it("tells apart each of these arguments, and knows each again", function()
    local function arguments()
      return {
        { vg.ones(3) }, { vg.ones(4) }, { vg.ones(3, 1) }, { vg.ones({ 3 }, "float32") }, { x:to("gl") },
        { vg.ref(x) }, { vg.array(1) }, { 1 }, { 1.5 }, { 1LL }, { "1" }, { "a" }, { true }, { false }, { print },
        { same }, {}, { x, x }, { {} }, { { x } }, { { x, x } }, { { { x }, x } }, { { { x, x } } }, { { a = x } },
        { { b = x } }, { { x }, x }, { nil, x }, { setmetatable({ x }, string) },
      }
    end
    local traces = watch_traces()
    for _, is_new in ipairs { true, false } do
      for i, args in ipairs(arguments()) do
        assert.equal(is_new, traces(unpack(args, 1, table.maxn(args))), "case " .. i)
      end
    end
  end)

  it("leaves out values and strides", function()
    local traces = watch_traces()
    traces(vg.ones(2, 2), 1, 0.5)
    assert.is_false(traces(vg.eye(2).T, -7, 1e-3))
    assert.is_false(traces(vg.ones(2):broadcast_to { 2, 2 }, 2 ^ 40, 0 / 0))
  end)

  it("holds static arguments by their exact value, and static tables by their contents", function()
    local traces, zero = watch_traces { static = { 1 } }, 0
    for _, is_new in ipairs { true, false } do
      for i, value in ipairs { zero, -1 / math.huge, 0.1, 0.1 + 2 ^ -56, 0 / 0, { 2, 3 }, { 3, 2 }, 1LL, x } do
        assert.equal(is_new, traces(value), "case " .. i)
      end
    end
    check(vg.jit(vg.zeros, { static = 1 }) { 1, 2 }, "float64", { 1, 2 }, { 0, 0 })
  end)

  it("includes the default float and device", function()
    local before, f = vg.config(), vg.jit(function() return vg.arange(2) end)
    finally(function() vg.config(before) end)
    for _, settings in ipairs { { "float64", "cpu" }, { "float32", "cpu" }, { "float32", "gl" } } do
      vg.config { dtype = settings[1], device = settings[2] }
      assert.same(settings, { f().dtype, f().device })
    end
  end)

  it("keeps memory flat over 10,000 of them", function()
    local f = vg.jit(function(v, k) return v * vg.array { k, k, k } end, { static = 2 })
    local function memory_after(first, last)
      for k = first, last do
        f(x, k)
      end
      local bytes = support.live_bytes()
      return collectgarbage("count"), bytes
    end
    local heap, bytes = memory_after(1, 1000)
    local later_heap, later_bytes = memory_after(1001, 10000)
    assert.is_true(later_heap < heap + 1000 and later_bytes < bytes + 20000)
    check(f(x, 7), "float64", { 3 }, { 7, 7, 7 })
  end)

  it("refuses bad options", function()
    raises(function() vg.jit("f") end, "jit: expected a function")
    raises(function() vg.jit(same, { static = { 0 } }) end, "start at 1")
    raises(function() vg.jit(same, { statics = { 1 } }) end, "unknown keyword", "static")
  end)
end)

tensors.on_each_device("jit", function(device)
  local x
  before_each(function() x = vg.array({ 1, 2, 3 }, "float32") end)

  it("traces numbers as weak scalars", function()
    local f, bytes = vg.jit(function(v, k) return v * (k + 1) end), x:astype("uint8")
    check(f(x, 0.5), "float32", { 3 }, { 1.5, 3, 4.5 })
    local delta, y = stats_delta(function() return vg.eval(f(x, 1.5)) end)
    check(y, "float32", { 3 }, { 2.5, 5, 7.5 })
    assert.equal(0, delta.compiles)
    check(f(bytes, 99), "uint8", { 3 }, { 100, 200, 44 })
    check(f(bytes, 0.5), "float64", { 3 }, { 1.5, 3, 4.5 })
    raises(function() f(bytes, 255) end, "256 does not fit")
    assert.equal(device, y.device)
  end)

  it("takes captured tensors as constants, and captured Refs live", function()
    local scale, total = x, vg.ref(x)
    local f = vg.jit(function() total:addupdate(scale) end)
    f()
    scale = x * 100
    total[1] = 0
    f()
    check(total:get(), "float32", { 3 }, { 1, 6, 9 })
    vg.freeze(total)
    raises(f, "froze")
  end)

  it("keeps the dtype of a captured tensor's element", function()
    check(vg.jit(function() return x[2] end)(), "float32", {}, { 2 })
  end)

  it("gives the same for any strides", function()
    local f, m = vg.jit(function(a) return a[1] * 10 + a[2] end), tensors.counting({ 2, 2 }, "float32")
    for _ = 1, 2 do
      for _, view in ipairs { m, m.T, m:flip(), m:flip(1), m:flip(2), m[1]:broadcast_to { 2, 2 } } do
        assert.same((view[1] * 10 + view[2]):tolist(), f(view):tolist())
      end
    end
  end)

  it("nests, recurses on a static argument, and may capture an outer trace's values", function()
    local power, outer
    power = vg.jit(function(v, n) return n == 1 and v or v * power(v, n - 1) end, { static = 2 })
    check(power(x, 4), "float32", { 3 }, { 1, 16, 81 })
    local inner = vg.jit(function(v) return v + outer end)
    local function f(v)
      outer = v * 10
      return inner(x)
    end
    check(vg.jit(f)(x), "float32", { 3 }, { 11, 22, 33 })
    check(vg.jit(f)(x + 1), "float32", { 3 }, { 21, 32, 43 })
  end)
end)

describe("a trace", function()
  local x = vg.array { 1, 2, 3 }

  after_each(function() -- whatever went wrong, no trace is left open
    assert.equal(6, x:sum():item())
    assert.equal(12, vg.jit(vg.sum)(x * 2):item())
  end)

  local function line_of(f, offset) return "jit_spec.lua:" .. debug.getinfo(f, "S").linedefined + offset .. ":" end

  it("refuses a bool that nothing uses, at the line that made it", function()
    local function f(v)
      if v:sum():gt(0) then return v end
      return -v
    end
    assert.matches(line_of(f, 1), raises(function() vg.jit(f)(x) end, "jit: ", "vg.cond", "vg.discard"), 1, true)
    raises(function() vg.fori_loop(1, 2, function(_, c) return f(c) end, x) end, "fori_loop: ", "never used")
    raises(function() vg.jit(function(v) return v[1]:gt(0) and v[2]:gt(0) end)(x) end, "never used")
    raises(function() vg.jit(function(mask) return mask[1] and 1 or 2 end)(x:gt(1)) end, "never used")
  end)

  it("refuses a bool argument that nothing uses", function()
    local function pick(flag) return flag and 1 or 2 end
    raises(function() vg.jit(function(v) return vg.jit(pick)(v[1]:gt(5)) end)(x) end, "never used")
    raises(function() vg.scan(function(_, flag) return pick(flag) end, 0, x:gt(1)) end, "never used")
  end)

  for name, use in pairs {
    ["returned"] = same,
    ["discarded"] = function(p) vg.discard(1, { p }) end,
    ["stored in a Ref"] = function(p) vg.ref(p) end,
    ["used in a body"] = function(p) vg.fori_loop(1, 2, function(_, c) return c + p end, x) end,
    ["captured by another jit"] = function(p) vg.jit(function(v) return v * p end)(x) end,
    ["passed through a call in a table"] = function(p) vg.jit(same) { p } end,
    ["carried in a table"] = function(p) vg.fori_loop(1, 2, function() return { go = false } end, { go = p }) end,
  } do
    it("accepts a bool that is " .. name, function()
      assert.has_no.errors(function() vg.jit(function(v) return use(v[1]:gt(0)) end)(x) end)
    end)
  end

  it("refuses to read or compare a value, or to take a shape from one", function()
    for _, case in ipairs {
      { function(v) return v[1] < 2 end, "vg.cond" },
      { function(v) return v[1] == 2 end, "vg.cond" },
      { function(v) return v:tolist() end, "tolist: a traced value has no contents" },
      { function(v) return vg.zeros(v[1]) end, "zeros: a traced value has no contents" },
      { function(v) return vg.nonzero(v) end, "shape would depend" },
      { function(v) return v[v:gt(1)] end, "shape would depend" },
    } do
      raises(function() vg.jit(case[1])(x) end, case[2])
    end
  end)

  it("leaves values that cannot be used afterwards", function()
    local kept
    vg.jit(function(v) kept = v * 2 end)(x)
    for _, use in ipairs { vg.exp, vg.eval, vg.ref, vg.jit(same), vg.jit(function() return x + kept end) } do
      raises(function() use(kept) end, "after its trace ended")
    end
    raises(function()
      vg.jit(function(v)
        vg.fori_loop(1, 2, function() kept = v * 2 end)
        return kept
      end)(x)
    end, "after its trace ended")
  end)

  it("reports an op's error under the op's name, at its line", function()
    local function f(v)
      local y = v:reshape(2)
      return y
    end
    assert.matches(line_of(f, 1) .. " reshape: ", raises(function() vg.jit(f)(x) end), 1, true)
    raises(function() vg.jit(function(v) return v:reshape(2) end)(x) end, "reshape: ")
  end)

  it("passes on the function's own error, writes nothing, and is tried again by the next call", function()
    local failure, r = {}, vg.ref(x)
    local f = vg.jit(function()
      r[1] = 9
      vg.fori_loop(1, 2, function() return failure and error(failure) end)
    end)
    assert.equal(failure, select(2, pcall(f)))
    assert.equal(1, r[1])
    failure = nil
    f()
    assert.equal(9, r[1])
  end)

  it("goes on after an inner trace's error is caught", function()
    local y = vg.jit(function(v)
      assert.is_false((pcall(vg.cond, true, same, error, v)))
      return v + 1
    end)(x)
    check(y, "float64", { 3 }, { 2, 3, 4 })
  end)

  it("refuses endless recursion", function()
    local f
    f = vg.jit(function(v) return f(v) end)
    raises(function() f(x) end, "nested too deeply")
  end)

  it("may run coroutines and run in one, but may not be left by a yield", function()
    local function f(v)
      return coroutine.wrap(function() coroutine.yield(vg.jit(vg.negative)(v)) end)()
    end
    check(coroutine.wrap(vg.jit(f))(x), "float64", { 3 }, { -1, -2, -3 })
    raises(coroutine.wrap(vg.jit(function() coroutine.yield() end)), "cannot yield while")
  end)
end)

describe("jit's use of the C compiler", function()
  -- Returns what the source prints, and how often it ran the compiler to build something.
  local function run(source)
    local result = support.run_lua('local vg = require "vgpu"\n' .. source, {
      env = { VGPU_LOG = "1", VGPU_CACHE_DIR = support.scratch(), VGPU_DEVICE = "cpu", VGPU_CC = false },
    })
    return support.succeeds(result), select(2, result.stderr:gsub("compiled %d+ C function", ""))
  end

  it("is none for a tiny program, until it has been called many times", function()
    assert.same({ "0\n1\n", 1 }, { run [[
      local x, f = vg.array { 1, 2, 3 }, vg.jit(function(v) return (v * v + 1) * v end)
      f(x)
      vg.fori_loop(1, 10, function(i, c) return c * i + 1 end, x)
      print(vg.stats().compiles)
      for _ = 1, 2000 do f(x) end
      print(vg.stats().compiles)
    ]] })
  end)

  it("is one run for all of a program's kernels and loops", function()
    assert.same({ "3\n", 1 }, { run [[
      vg.jit(function(v)
        local r = vg.ref((v * v + 1):cumsum())
        vg.fori_loop(2, #v, function(i) r[i] = r[i - 1] * 0.5 + r[i] end)
        return (r:get() - 3) / v
      end)(vg.eval(vg.ones(200000):cumsum()))
      print(vg.stats().compiles)
    ]] })
  end)

  it("is none for the first call of a program of 100,000 small ops", function()
    assert.same({ "50001\n", 0 }, { run [[
      print(vg.jit(function(v)
        for _ = 1, 50000 do v = -v * -1 + 1 end
        return v
      end)(vg.array { 1, 2 })[1])
    ]] })
  end)
end)

describe("debug_print", function()
  local function printed(source, device)
    local prelude = 'local vg = require "vgpu"\nlocal x = vg.array({ 1, 2, 3 }, "float32")\n'
    return support.succeeds(support.run_lua(prelude .. source, { env = { VGPU_DEVICE = device or "cpu" } }))
  end

  for _, device in ipairs { "cpu", "gl" } do
    it("prints run-time values in order, on every call, from the code that runs, on " .. device, function()
      local output = printed([[
        local f = vg.jit(function(v)
          local r = vg.ref(v)
          vg.fori_loop(1, 3, function(i)
            vg.cond(r[i]:gt(2), function() vg.debug_print("%d: %.1f of {}", i, r[i], r) end, function() end)
            r[i] = 0
          end)
          vg.debug_print("done")
        end)
        f(x)
        f(x + 1)
      ]], device)
      assert.equal("3: 3.0 of [0 0 3]\ndone\n2: 3.0 of [0 3 4]\n3: 4.0 of [0 0 4]\ndone\n", output)
    end)
  end

  it("formats alike inside a trace and outside", function()
    local line = "9007199254740993 2.5 ff|  7| 1.00E+00 true nil [1 2 3] {1, w = [1 2 3]} 100% {a}\n"
    assert.equal(line .. line, printed [[
      local function show(v, wide, half)
        local text = "%d %d %x|%3d| %.2E %g %s %f {} 100%% {a}"
        vg.debug_print(text, wide, half, 255, v:sum() + 1, v[1], v:all(), nil, v, { 1, w = v })
      end
      show(x, 9007199254740993LL, 2.5)
      vg.jit(show)(x, 9007199254740993LL, 2.5)
    ]])
  end)

  it("prints what came before an error", function()
    assert.equal("1\n2\n3\nfalse\n", printed [[
      print((pcall(vg.fori_loop, 1, 4, function(i) vg.debug_print("%g", x[i]) end)))
    ]])
  end)

  it("refuses a format that does not match its values", function()
    raises(function() vg.debug_print("%d and %d", 1) end, "debug_print: got 1 value(s), but the format has 2")
    raises(function() vg.debug_print("%1234d", 1) end, "0 place(s)")
    raises(function() vg.debug_print(vg.ones(2)) end, "a string for the format")
  end)
end)
