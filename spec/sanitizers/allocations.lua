-- Fails each of the engine's allocations in turn. It needs the build of `make test-asan`, which also finds the leaks.

local ffi = require "ffi"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

ffi.cdef "int64_t vg_refuse_allocations(int64_t first, int64_t last);"
local C = require("vgpu.core.engine").C

local live_bytes = support.live_bytes

-- Returns how many allocations `work` asked for, and then what pcall does.
local function attempt(first, last, work, ...)
  C.vg_refuse_allocations(first, last)
  local ok, result = pcall(work, ...)
  return tonumber(C.vg_refuse_allocations(0, 0)), ok, result
end

-- Each allocation fails alone, which the library may get over, and then along with all that follow it.
-- `prepare` makes the work's argument, and `check` is given that after a failure.
local function fail_each(work, prepare, check)
  prepare = prepare or function() end
  local want = work(prepare())
  local before, errors = live_bytes(), 0
  for first = 1, math.huge do
    for _, last in ipairs { first, 2 ^ 53 } do
      local argument, what = prepare(), "failing allocation " .. first
      local count, ok, result = attempt(first, last, work, argument)
      if ok then
        assert.same(want, result, what)
      else
        errors = errors + 1
        assert(tostring(result):find("out of memory", 1, true), what .. ": " .. tostring(result))
        if check then check(argument, what) end
      end
      if count < first then
        assert(errors > 0, "nothing failed")
        return before
      end
    end
  end
end

local function survives(name, ...)
  local work, prepare, check = ...
  it(name, function() assert.equal(fail_each(work, prepare, check), live_bytes()) end)
end

local function listed(...)
  local lists = {}
  for i, x in ipairs { ... } do lists[i] = x:tolist() end
  return lists
end

local function matrix() return vg.array { { 4, 1, 2 }, { 1, 5, 0 }, { 2, 0, 6 } } end

local function new_ref() return vg.ref(vg.array { 1, 2, 3, 4 }) end

-- It holds what one of the finished writes left or, where `may_be_marked`, says that it must be set.
local function holds_one_of(states, may_be_marked)
  return function(ref, what)
    local ok, got = pcall(function() return table.concat(ref:get():tolist(), " ") end)
    if ok then
      assert((" | " .. states .. " | "):find("| " .. got .. " |", 1, true), what .. ": the Ref holds " .. got)
    else
      assert(may_be_marked and got:find("set it whole", 1, true), what .. ": " .. got)
    end
    ref:set(7)
    assert.same({ 7, 7, 7, 7 }, ref:get():tolist())
  end
end

for _, device in ipairs { "cpu", "gl" } do
  describe("running out of memory on " .. device .. " is a clean error", function()
    tensors.configure { device = device }

    survives("in expressions, reductions and indexing", function()
      local x = vg.arange(6000):reshape(60, 100)
      return listed((x * 2 + 1):softmax():sum(2), x[vg.array { 2, 1 }]:cumsum(2), matrix():matmul(matrix()))
    end)

    survives("in writes to a Ref", function(ref)
      local snapshot = ref:get()
      ref[{ { 2, 3 } }] = 0
      ref:addupdate(1, vg.array { 1, 1 })
      return listed(snapshot, ref:get())
    end, new_ref, holds_one_of "1 2 3 4 | 1 0 0 4 | 3 0 0 4")

    local step = vg.jit(function(ref)
      ref[1] = ref[4] * 2
      ref:addupdate(ref:get():sum())
    end)
    survives("in a compiled call that writes to a Ref", function(ref)
      step(ref)
      return listed(ref:get())
    end, new_ref, holds_one_of("1 2 3 4 | 25 19 20 21", true))

    survives("in sorting", function() return listed(vg.sort(matrix()), vg.argsort(matrix())) end)
  end)
end

describe("running out of memory is a clean error", function()
  tensors.configure { device = "cpu" }

  survives("in tracing and compiling a loop", function()
    local f = vg.jit(function(x) return vg.fori_loop(1, 3, function(i, y) return y * 2 + i end, x) end)
    return listed(f(matrix()))
  end)

  survives("in grad and vmap", function()
    return listed(vg.vmap(vg.grad(function(x) return (x * x[1]):sum() end))(matrix()))
  end)

  survives("in a user's kernel", function()
    return listed(vg.vectorize(function(n)
      while n > 1 do n = n / 2 end
      return n
    end)(matrix()))
  end)

  local large = vg.eval(vg.arange(1e6))
  survives("in generating and loading C", function()
    vg.clear()
    return listed(vg.jit(function(x) return (x * 2 + 1):max() end)(large))
  end)

  local grid = vg.eval((vg.arange(130 * 130) % 7):reshape(130, 130))
  survives("in kernels with several results, seams and run-time lengths", function()
    local mean, variance, rolled = vg.jit(function(x, n)
      return x:mean(2), x:var(2), (x:roll(1, 1) + x)[{ { 1, 3 } }] + x[{ { 1, n } }]:max()
    end)(grid, 9)
    return listed(mean[{ { 1, 2 } }], variance[{ { 1, 2 } }], rolled[{ {}, 1 }])
  end)

  local function sweep(x, turns)
    local rows = vg.ref(x)
    vg.fori_loop(1, turns, function(turn)
      vg.fori_loop(1, #x, function(i)
        rows[i] = vg.cond(rows[{ i, 1 }]:gt(turn), function(row) return row:cumsum() % 7 end, vg.abs, rows[i])
      end)
    end)
    return vg.freeze(rows):sum()
  end
  local compiled_sweep = vg.jit(sweep)
  survives("in generating a loop's C", function()
    vg.clear()
    return listed(vg.jit(sweep)(grid, 3))
  end)
  survives("in running a compiled loop", function() return listed(compiled_sweep(grid, 3)) end)

  survives("in linear algebra", function()
    return listed(vg.linalg.solve(matrix(), matrix()), vg.linalg.eigvalsh(matrix()), (vg.linalg.qr(matrix())))
  end)

  survives("in transforms and convolutions", function()
    vg.clear()
    return listed(vg.fft.rfft(matrix()):abs(), vg.convolve(vg.arange(9), { 1, 2 }))
  end)

  local folder = support.scratch()
  for name, round_trip in pairs {
    ["x.npy"] = function(path) return vg.save(path, matrix()) or vg.load(path) end,
    ["x.npz"] = function(path) return vg.save(path, { x = matrix() }, { compress = true }) or vg.load(path).x end,
    ["x.safetensors"] = function(path) return vg.save(path, { x = matrix() }) or vg.load(path).x end,
    ["x.csv.gz"] = function(path) return vg.savetxt(path, matrix(), { header = "a b c" }) or vg.loadtxt(path) end,
    ["x.png"] = function(path) return vg.imwrite(path, matrix():astype("uint8")) or vg.imread(path) end,
  } do
    local path = folder .. "/" .. name
    local function whole() return support.read_file(path) end
    survives("in writing and reading " .. name, function() return listed((round_trip(path))) end, function()
      return io.open(path) and #whole()
    end, function(size, what) assert.equal(size, #whole(), what) end)
  end

  it("and leaves no temporary file", function()
    assert.not_matches("%f[^\n%z]%.", support.succeeds(support.run { "ls", "-A", folder }))
  end)
end)
