-- Very long and very deep programs, on ordinary and small stacks: docs/guide/limits.md.

local support = require "spec.support"
local vg = require "vgpu"

local raises = support.raises

local function run_with_stack(kilobytes, source)
  local script = support.write_file(support.scratch() .. "/script.lua", 'local vg = require "vgpu"\n' .. source)
  local line = ("ulimit -s %d && exec luajit %s"):format(kilobytes, support.quote(script))
  return support.succeeds(support.run(line, { env = { VGPU_CC = "none" }, timeout = 200 }))
end

describe("a program of 100,000 ops, in a coroutine on a stack of 256 KiB,", function()
  local CHAIN = [[
    local function chain(x, sin, turn)
      for i = 1, 29000 do
        x = sin(x) * 1e-5 + x
        if i % 2 == 0 then x = turn(x) end
      end
      return x
    end
    local function f(x) return chain(x, vg.sin, vg.flip) end
    local function want(x) return chain(x, math.sin, tonumber) end
    local function slope(x) return (want(x + 1e-5) - want(x - 1e-5)) / 2e-5 end
    local x, close = vg.array { 1, 2 }, vg.testing.assert_allclose
  ]]
  for name, check in pairs {
    ["runs eagerly"] = "close(f(x), { want(1), want(2) })",
    ["runs under jit"] = "close(vg.jit(f)(x), { want(1), want(2) })",
    ["runs under vmap"] = "close(vg.vmap(f)(x:reshape(2, 1)), { { want(1) }, { want(2) } })",
    ["has a gradient"] = "close(vg.grad(function(v) return f(v):sum() end)(x)[1], slope(1), 1e-6)",
    ["prints"] = 'assert(select(2, tostring(vg.make_program(f, x)):gsub("= sin ", "")) == 29000)',
  } do
    it(name, function()
      local source = CHAIN .. ("coroutine.wrap(function() %s io.write 'done' end)()"):format(check)
      assert.equal("done", run_with_stack(256, source))
    end)
  end
end)

describe("a stack of 256 KiB", function()
  it("holds the longest kernels, and the routines", function()
    run_with_stack(256, [[
      local function chain(x)
        for _ = 1, 300 do x = vg.flip(-x) end
        return x
      end
      local a = vg.randn(100, 100, { key = vg.random.key(1) })
      assert(vg.jit(chain)(a) == a and chain(a) == a and vg.sort(a)[{ 1, 1 }] == a[1]:min():item())
      vg.testing.assert_allclose(vg.fft.ifft2(vg.fft.fft2(a)):real(), a, { atol = 1e-12 })
      vg.testing.assert_allclose(vg.linalg.inv(a):matmul(a), vg.eye(100), { atol = 1e-9 })
    ]])
  end)

  local NEST = [[
    local function nest(depth, x)
      if depth == 0 then return x + 1 end
      return vg.fori_loop(1, 1, function(_, carry) return nest(depth - 1, carry) end, x)
    end
    print(pcall(nest, 95, vg.array(1)))
    print(nest(2, vg.array(1)))
  ]]

  it("refuses a nesting that 2 MiB holds, and goes on working", function()
    local refusal = "^false\t[^\n]*fori_loop: this thread has %d+ KiB of C stack left[^\n]*\n2\n$"
    assert.matches(refusal, run_with_stack(256, NEST))
    assert.equal("true\t2\n2\n", run_with_stack(2048, NEST))
  end)
end)

describe("programs that are put inside one another", function()
  it("are refused past 100 levels, though no more than two traces are open", function()
    local x = vg.ones(2)
    local program = vg.make_program(vg.negative, x)
    local function wrap()
      local inner = program
      program = vg.make_program(function(v) return vg.cond(v[1]:gt(0), inner, vg.sin, v) end, x)
    end
    for _ = 1, 98 do
      wrap()
    end
    assert.same({ -1, -1 }, program(x):tolist())
    raises(function() wrap() wrap() end, "nested too deeply")
  end)
end)

describe("the gradient of many pieces", function()
  it("takes kernels in proportion to their number", function()
    local pieces, weights = vg.unstack(vg.ones(500, 1)), vg.arange(500)
    local gradient = vg.grad(function(list) return vg.concatenate(list):dot(weights) end)
    local grown, result = support.stats_delta(function() return gradient(pieces) end)
    assert.is_true(vg.concatenate(result) == weights)
    assert.is_true(grown.dispatches < 5 * 500, grown.dispatches .. " kernels")
  end)
end)

describe("a tree", function()
  local function nested(depth, inner)
    for _ = 1, depth do
      inner = { inner }
    end
    return inner
  end

  it("may be 200 tables deep", function()
    local result = vg.jit(function(tree) return vg.tree_map(vg.negative, tree) end)(nested(200, vg.array(2)))
    for _ = 1, 200 do
      result = result[1]
    end
    assert.equal(-2, result:item())
    raises(function() vg.tree_map(vg.negative, nested(201, 2)) end, "200 deep")
  end)

  it("is refused past 2^20 entries, even if none is a leaf", function()
    local row, shared = {}, {}
    for i = 1, 1100 do
      row[i] = "text"
      shared[i] = row
    end
    raises(function() vg.stop_gradient(shared) end, "2^20 entries")
  end)
end)

describe("a million small ops", function()
  it("leave the process's memory flat", function()
    local growth = support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local x, total, twice = vg.ones(4), vg.ref(vg.zeros(4)), vg.jit(function(v) return v * 2 end)
      local function kilobytes_after(turns)
        for _ = 1, turns do total:addupdate(twice((x + 1):reshape(2, 2)):sum()) end
        return tonumber(io.open("/proc/self/status"):read("*a"):match("VmHWM:%s*(%d+)"))
      end
      local early = kilobytes_after(40000)
      io.write(kilobytes_after(160000) - early)
      assert(total[1] == 16 * 200000)
    ]])
    assert.is_true(tonumber(growth) < 4096, growth .. " KB")
  end)
end)

describe("the cache of freed blocks", function()
  it("grows to hold a step that repeats, and has memory flat at its usual size soon after that ends", function()
    support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local x = vg.eval(vg.arange(2 ^ 17))
      local function megabytes_after(steps, results)
        for _ = 1, steps do
          vg.scope(function()
            local held = {}
            for i = 1, results do held[i] = vg.eval(x + i) end
          end)
        end
        return io.open("/proc/self/status"):read("*a"):match("VmRSS:%s*(%d+)") / 1024
      end
      local start = megabytes_after(1, 1)
      assert(megabytes_after(1, 200) < start + 140)
      assert(megabytes_after(18, 200) > start + 190)
      assert(megabytes_after(3300, 1) < start + 140)
    ]])
  end)
end)
