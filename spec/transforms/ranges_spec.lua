-- Ranges with traced ends, and fori_loop's step. The answers are those of eager code, where the ends are numbers.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local ALL, NAN = {}, 0 / 0

local function sample(seed, ...) return derivatives.sample(support.random(seed), { ... }, 0.5, 1.5) end

local function assert_same(got, want, what)
  got, want = vg.asarray(got), vg.asarray(want)
  assert.same(want.shape, got.shape, what)
  local tolerance = want.dtype == "float64" and 1e-12 or 1e-3
  local ok, message = pcall(vg.testing.assert_allclose, got:to "cpu", want:to "cpu", { rtol = tolerance, atol = 1e-13 })
  assert(ok, ("%s: %s"):format(what or "", message))
end

-- The answer to compare with. It is worked out on the CPU, since each shader is slow to compile.
local function eagerly(f, x, ...)
  local device = vg.config().device
  vg.config { device = "cpu" }
  local ok, result = pcall(f, x:to "cpu", ...)
  vg.config { device = device }
  return assert(ok and result, result)
end

-- f(x, k) gives the same under jit, for each k.
local function agrees(f, x, ends, what)
  local compiled = vg.jit(f)
  for _, k in ipairs(ends) do
    assert_same(compiled(x, k), eagerly(f, x, k), ("%s at %s"):format(what or "", k))
  end
end

local function lua_loop(first, last, body, carry, options)
  for i = first, last, options and options.step or 1 do
    carry = body(i, carry)
  end
  return carry
end

-- Each takes a loop and a square matrix.
local PROGRAMS = {}

function PROGRAMS.cholesky(loop, matrix)
  local a = vg.ref(matrix)
  local function rest(i, j) return a[{ i, j }] - a[{ i, { 1, j - 1 } }]:dot(a[{ j, { 1, j - 1 } }]) end
  loop(1, #matrix, function(i)
    loop(1, i - 1, function(j) a[{ i, j }] = rest(i, j) / a[{ j, j }] end)
    a[{ i, i }] = vg.sqrt(rest(i, i))
  end)
  return vg.freeze(a)
end

function PROGRAMS.lu(loop, matrix)
  local a, n = vg.ref(matrix), #matrix
  loop(1, n, function(k)
    local rest = { k + 1, n }
    a[{ rest, k }] = a[{ rest, k }] / a[{ k, k }]
    a[{ rest, rest }] = a[{ rest, rest }] - vg.outer(a[{ { k + 1, n }, k }], a[{ k, { k + 1, -1 } }])
  end)
  return vg.freeze(a)
end

function PROGRAMS.durbin(loop, matrix)
  local r = matrix[1] / 20
  local y = vg.ref(r:zeros_like())
  y[1] = -r[1]
  loop(2, #r, function(k, c)
    local so_far, backwards = { { 1, k - 1 } }, { { k - 1, 1, -1 } }
    local beta = c.beta * (1 - c.alpha ^ 2)
    local alpha = -(r[k] + r[backwards]:dot(y[so_far])) / beta
    y:addupdate(alpha * y[backwards], so_far)
    y[k] = alpha
    return { alpha = alpha, beta = beta }
  end, { alpha = -r[1], beta = 1 })
  return vg.freeze(y)
end

function PROGRAMS.back_substitution(loop, a)
  return loop(#a, 1, function(i, x)
    return x:at(i):set((a[{ i, 1 }] - a[{ i, { i + 1, -1 } }]:dot(x[{ { i + 1, #a } }])) / a[{ i, i }])
  end, a[1]:zeros_like(), { step = -1 })
end

function PROGRAMS.gram_schmidt(loop, matrix)
  local q = vg.ref(matrix)
  loop(1, #matrix, function(k)
    local done, column = q[{ ALL, { 1, k - 1 } }], q[{ ALL, k }]
    column = column - done:matmul(done.T:matmul(column))
    q[{ ALL, k }] = column / vg.linalg.norm(column)
  end)
  return vg.freeze(q)
end

function PROGRAMS.attention(loop, cache)
  return loop(1, #cache, function(n, out)
    local seen = cache[{ { 1, n } }]
    return out:at(n):set(vg.einsum("t,td->d", (seen:matmul(cache[n]) / 9):softmax(), seen))
  end, cache:zeros_like())
end

local function in_lua(a, program) return program(lua_loop, a) end

local function well_conditioned(n)
  local half = sample(1, n, n)
  return half + half.T + 2 * n * vg.eye(n)
end

tensors.on_each_device("a range with traced ends", function(device)
  local on_cpu = device == "cpu"

  it("clamps, counts from the back and steps as a known one does", function()
    local x, weights = tensors.counting({ 5 }, "float64"), vg.array { 1, 10, 100, 1000, 10000 }
    local function digits(part, count) return (part * weights[{ { 1, count } }]):sum() end
    local function f(first, last, step)
      local part = x[{ { first, last, step } }]
      return digits(part, part:ones_like():sum())
    end
    local ends = on_cpu and { -math.huge, -7, -6, -5, -2, -1, 0, 1, 2, 4, 5, 6, 1e300 } or { -7, -2, 0, 2, 6 }
    for _, step in ipairs(on_cpu and { 1, -1, 2, -3, 7 } or { 1, -2 }) do
      local both = vg.jit(f, { static = { 3 } })
      local only_first, only_last = vg.jit(f, { static = { 2, 3 } }), vg.jit(f, { static = { 1, 3 } })
      for _, first in ipairs(ends) do
        for _, last in ipairs(first == 0 and {} or ends) do
          local want, what = f(first, last, step):item(), ("{%s, %s, %s}"):format(first, last, step)
          assert.equal(want, both(first, last, step):item(), what)
          if on_cpu then assert.equal(want, only_first(first, last, step):item(), what) end
          if on_cpu then assert.equal(want, only_last(first, last, step):item(), what) end
        end
      end
    end
  end)

  it("takes ends of any real dtype", function()
    local f = vg.jit(function(x, k) return x[{ { k, -1 } }]:sum() end)
    for _, dtype in ipairs(on_cpu and { "uint8", "int32", "uint64", "float16", "float32" } or { "int32" }) do
      assert.equal(7, f(tensors.counting({ 4 }, "float64"), vg.array(3, dtype)):item())
    end
  end)

  for name, program in pairs(on_cpu and PROGRAMS or { durbin = PROGRAMS.durbin, attention = PROGRAMS.attention }) do
    it("gives the eager result of " .. name, function()
      local a = well_conditioned(5)
      assert_same(vg.jit(function(x) return program(vg.fori_loop, x) end)(a), eagerly(in_lua, a, program))
    end)
  end

  it("works outside jit, and op by op", function()
    local a = well_conditioned(4)
    local want = eagerly(in_lua, a, PROGRAMS.lu)
    assert_same(PROGRAMS.lu(vg.fori_loop, a), want)
    local function in_place(refs) refs[1]:set(PROGRAMS.lu(vg.fori_loop, refs[1]:get())) end
    assert_same(vg.run_state_reference(in_place) { a }[1], want)
  end)

  it("has the derivatives and the batches of whole programs", function()
    local a = well_conditioned(3)
    for name in (on_cpu and "lu durbin back_substitution gram_schmidt attention" or "lu"):gmatch("%S+") do
      local function f(x) return PROGRAMS[name](vg.fori_loop, x) end
      derivatives.check(f, a, { name = name, order = name == "lu" and 2 or 1 })
      assert_same(vg.vmap(f)(vg.stack { a, a.T + 1 })[2], eagerly(in_lua, a.T + 1, PROGRAMS[name]), name)
    end
  end)

  -- Each takes a {4, 6} matrix and an end from 0 to 6, and uses only the columns up to that.
  local function head(x, k) return x[{ ALL, { 1, k } }] end
  local function written(values, k) return vg.zeros { 4, 6 }:at({ ALL, { 1, k } }):set(values) end
  local USES = {
    gram = function(x, k) return head(x, k):log():matmul(head(x, k).T:sqrt()) end,
    backwards = function(x, k) return written(x[{ ALL, { k - 7, 1, -1 } }]:log() * head(x, k), k) end,
  }
  local MORE_USES = {
    mean = function(x, k) return written(head(x, k) - head(x, k):mean(2, { keepdims = true }), k) end,
    softmax = function(x, k) return written(head(x, k):softmax() + head(x, k):log_softmax(1), k) end,
    scaled = function(x, k) return (x[{ 1, 1 }] ^ 2 / (head(x, k) - 0.25)):sum() end,
    product = function(x, k) return head(x, k):prod(2) end,
    initial = function(x, k) return head(x, k):max(2, { initial = 1 }) + vg.linalg.norm(head(x, k)[1], math.huge) end,
    moments = function(x, k) return written(head(x, k) * head(x, k):var() + head(x, k):logsumexp(), k) end,
    rows = function(x, k) return written(head(x, k).T:matmul(vg.eye(4) + 1).T, k) end,
    at_most_one = function(x, k)
      local first = x[{ ALL, { 1, vg.minimum(k, 1), 9 } }]
      local r = vg.ref(x[{ ALL, { 1, 1 } }]:zeros_like())
      r:addupdate((first - 0.25):log() * first, { ALL, { 1, k } })
      return r:swap(0, { ALL, { 1, k } }):sum(2) + (first[1] ^ 0):sum()
    end,
    row = function(x, k) return head(x, k)[k % 4 + 1]:dot(head(x, k):log()[-1]) end,
    batch = function(x, k) return vg.einsum("ik,jk,lk->ijl", head(x, k), head(x, k), head(x, k)[{ { 1, 2 } }]) end,
    batched = function(x, k) return written(head(x, k).T[{ ALL, vg.newaxis }]:matmul(vg.eye(4))[{ ALL, 1 }].T, k) end,
    changed = function(x, k) return written(head(x, k):at(2):multiply(head(x, k)[1]), k) end,
    complex = function(x, k) return (head(x, k) * 1i + 1):matmul((head(x, k) + 2i).T):abs() end,
    bessel = function(x, k) return vg.lgamma(head(x, k) + 2):sum() end,
    captured = function(x, k)
      local part = head(x, k):log()
      return vg.fori_loop(1, 4, function(i, total)
        return vg.cond(vg.less(i, 3), function() return total + part[i]:dot(head(x, k)[1]) end, function()
          return total * 2
        end)
      end, 0)
    end,
  }
  for name, f in pairs(on_cpu and MORE_USES or {}) do
    USES[name] = f
  end

  for name, f in pairs(USES) do
    it("lets nothing beyond its length into a value or a derivative: " .. name, function()
      local function total(x, k) return (f(x, k) ^ 2):sum() end
      local compiled, gradient = vg.jit(f), vg.jit(vg.grad(total))
      for _, k in ipairs { 1, 4, 6 } do
        local x = sample(k, 4, 6):at({ ALL, { k + 1, -1 } }):set(NAN)
        assert_same(compiled(x, k), eagerly(f, x, k), "the value at " .. k)
        assert_same(gradient(x, k), eagerly(vg.grad(function(y) return total(y, k) end), x), "the gradient at " .. k)
      end
      local x = sample(2, 4, 6)
      assert_same(compiled(x, 0), eagerly(f, x, 0), "the value of none")
      local lanes = vg.vmap(f, { in_axes = { false, 1 } })(x, vg.array({ 5, 0, 2 }, "int32"))
      for lane, k in ipairs { 5, 0, 2 } do
        assert_same(lanes:to("cpu")[lane], eagerly(f, x, k), "a length for each lane")
      end
      if not on_cpu then return end
      derivatives.check(function(y) return compiled(y, 3) end, x, { order = name == "initial" and 1 or 2 })
    end)
  end

  it("reduces to the eager value and position", function()
    local names = on_cpu and "sum prod max min argmax argmin any all count_nonzero mean" or "argmax"
    local x = vg.array { { 3, -9, 4, 99 }, { 1, 7, -9, -99 }, { 7, 2, 8, 99 } }
    for _, dtype in ipairs(on_cpu and { "float64", "float16", "int8", "uint32", "bool" } or { "int32" }) do
      agrees(function(y, k)
        local part, results = y[{ { 1, k }, { 1, k } }], {}
        for name in names:gmatch("%S+") do
          results[#results + 1] = vg.zeros {} + vg[name](part)
        end
        return vg.concatenate { vg.stack(results), y[{ ALL, { 1, k } }]:argmin(2):astype "float64" }
      end, (dtype == "uint32" and x:abs() or x):astype(dtype), { 1, 2, 3 }, dtype)
    end
  end)

  it("serves as positions, whatever lies beyond its length", function()
    local positions = vg.array({ 3, 1, 3, -4, 0, 99 }, "int32")
    local function f(x, k)
      local at, values = positions[{ { 1, k } }], x[{ { 1, k } }] * 10
      return vg.stack { x:at(at):set(values), x:at(at):add(values), x:at(at):max(values) + x[at]:sum() }
    end
    agrees(f, sample(1, 4), { 0, 1, 2, 3, 4 })
    if on_cpu then derivatives.check(function(x) return vg.jit(f)(x, 3) end, sample(1, 4), { order = 1 }) end
    local picked = vg.jit(function(x, k) return x[positions[{ { 1, k } }]]:sum() end)
    support.raises(function() return picked(sample(1, 4), 5):item() end, "position 0")
  end)

  it("reads and writes Refs, through views too", function()
    agrees(function(x, k)
      local r = vg.ref(x)
      local old = r:swap(r[{ { k, -1 }, 1 }] * 2, { { k, 4 }, -1 })
      r:addupdate(old, { 2, { -1, k + 1, -1 } })
      r[{ { k, -1 }, { 1, k } }] = r[{ { k, -1 }, { 1, k } }] + 1
      r[{ vg.array { 4, 1, 4 }, { k + 1, -1 } }] = vg.array { { 1 }, { 2 }, { 3 } }
      local view = r:at({ { 2, k }, { k, -1, 2 } }):transpose()
      view:addupdate(view:get() * 3)
      r:at({ ALL, { 1, k } })[2] = 5
      r:transpose():reshape(20)[{ { 2 * k, 3 * k } }] = -1
      return vg.freeze(r)
    end, sample(1, 4, 5), { 1, 2, 4, 5 })
  end)

  it("meets a fixed axis, or a range of another array, that is as long", function()
    agrees(function(x, k)
      local r = vg.ref(x)
      r[{ { k, k + 2 } }] = x[{ { 1, 3 } }]
      r[{ { 1, 3 } }] = x[{ { k, k + 2 } }] * vg.array { 1, 2, 3 }
      r[{ { 6, 6 } }] = x[{ { k } }]
      r:addupdate(vg.arange(100)[{ { 1, k } }], { { 1, k } })
      return vg.freeze(r)
    end, sample(1, 6), { 1, 4 })
  end)

  it("raises what an eager range raises, when the program runs", function()
    local x = sample(1, 4)
    local function raises(f, k, ...)
      support.raises(function() return vg.jit(f)(k):item() end, ...)
    end
    raises(function(k) return x[{ { k, 3 } }]:sum() end, 0, "cannot start at 0")
    raises(function(k) return x[{ { 1, k } }]:sum() end, 1.5, "the range's end 1.5 is not a whole number")
    raises(function(k) return x[{ { 1, k } }]:argmin() end, 0, "there is no argmin of no elements")
    raises(function(k) return x[{ { 1, k } }]:dot(x[{ { k, 4 } }]) end, 1, "run-time length", "differ by 3")
    raises(function(k) return (x[{ { 1, k } }] + x):sum() end, 3, "run-time length", "differ by 1")
    raises(function(k) return x:at({ { 1, k } }):set(x[{ { 2, k } }]):sum() end, 3, "run-time length")
    raises(function() return vg.jit(function(k) return x[{ { k, 3 } }]:sum() end)(0) end, 0, "cannot start at 0")
  end)
end)

describe("an axis with a run-time length", function()
  local x = sample(1, 4, 4)

  it("refuses every use that needs its size", function()
    local function length(v) return #v end
    for i, use in ipairs {
      function(v) return v end,
      function(v) return v.shape end,
      function(v) return v.size end,
      length,
      function(v) return v[1]:sum() end,
      function(v) return v[{ { 1, 2 } }]:sum() end,
      function(v) return v:reshape(16):sum() end,
      function(v) return v:reshape(4, 4):sum() end,
      function(v) return v:ravel():sum() end,
      function(v) return v:broadcast_to(2, 4, 4):sum() end,
      function(v) return v:cumsum(1):sum() end,
      function(v) return v:sort(1):sum() end,
      function(v) return vg.concatenate { v, x }:sum() end,
      function(v) return vg.ref(v):get():sum() end,
      function(v) return vg.jit(vg.sum)(v) end,
      function(v) return vg.fori_loop(1, 2, function(_, c) return c end, v):sum() end,
      function(v) return vg.fori_loop(1, 2, function() return v end, x) end,
      function(v) return vg.cond(true, function() return v end, function() return x end) end,
      function(v) return vg.scan(function(c) return c end, 0, v) end,
      function(v) vg.debug_print("%s", v) end,
      function(v) vg.ref(x)[v:gt(1)] = 0 end,
    } do
      local ok, message = pcall(vg.jit(function(k) return use(x[{ { 1, k } }]) end), 2)
      assert(not ok and message:find("run-time length", 1, true), ("use %d: %s"):format(i, tostring(message)))
    end
    support.raises(function() vg.jit(function(k) return x[{ { 1, 4, k } }]:sum() end)(2) end, "step cannot be traced")
  end)

  it("gives every function's eager result, or an error", function()
    local groups = [[assembly complex contractions convolution creation elementwise fft indexing libm linalg matrices
      neural numerics ordering polynomials products reduce sets shape statistics torch]]
    local worked, names = 0, vg.list_ops()
    for group in groups:gmatch("%S+") do
      for _, name in ipairs(names[group]) do
        local arity = select(2, vg.help(name):match("%(([^[)]*)"):gsub("[%w_]+", ""))
        for _, source in ipairs((arity == 1 or arity == 2) and { x[1], x } or {}) do
          local function f(y, k)
            local part = y[{ { 1, k } }]
            local result = vg(name, part, arity == 2 and part + 0.25 or nil)
            return type(result) == "number" and result or vg.nansum(result)
          end
          local ok, got = pcall(vg.jit(f), source, 3)
          if ok then assert_same(got, f(source, 3), name) end
          worked = worked + (ok and 1 or 0)
        end
      end
    end
    assert(worked > 200, worked)
    agrees(function(y, k) return vg.lcm(y[{ { 2, k } }], 6):sum() end, vg.array({ 5, 4, 9, 0 }, "int32"), { 1, 3 })
    agrees(function(y, k) return (vg.nextafter(y[{ { 2, k } }], 9):gt(y[{ { 2, k } }])):sum() end, x, { 1, 3 })
  end)

  it("needs no check between ranges that are plainly as long", function()
    local text = tostring(vg.make_program(function(y, k)
      return vg.fori_loop(1, k, function(i, total)
        return total + y[{ i, { 1, i - 1 } }]:dot(y[{ { i - 1, 1, -1 }, 1 }])
      end, 0)
    end, x, 3))
    assert.matches("limit", text)
    assert.equal(1, select(2, text:gsub("check [%w]+ in 0%.%.0", "")), text) -- that the second does not start at 0
  end)
end)

describe("fori_loop's step", function()
  local function digits(loop, first, last, step)
    return loop(first, last, function(i, total) return total * 100 + i + 50 end, 0, { step = step })
  end

  it("visits what Lua's own loop visits, whether or not the bounds are traced", function()
    for _, step in ipairs { 1, 2, 5, -1, -3 } do
      local traced = vg.jit(function(first, last) return digits(vg.fori_loop, first, last, step) end)
      for _, bounds in ipairs { { 1, 6 }, { 6, 1 }, { 3, 3 }, { 3, 2 }, { 2, 3 }, { -2, 3 }, { 2, -4 } } do
        local want = digits(lua_loop, bounds[1], bounds[2], step)
        assert.equal(want, traced(unpack(bounds)):item())
        assert.equal(want, vg.asarray(digits(vg.fori_loop, bounds[1], bounds[2], step)):item())
      end
    end
  end)

  it("must be a known whole number other than 0", function()
    support.raises(function() digits(vg.fori_loop, 1, 3, 0) end, "step cannot be 0")
    support.raises(function() digits(vg.fori_loop, 1, 3, 0.5) end, "step")
    support.raises(function() vg.jit(function(k) return digits(vg.fori_loop, 1, 3, k) end)(1) end, "cannot be traced")
  end)
end)
