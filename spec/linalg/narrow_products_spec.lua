-- Products on the CPU read bfloat16, float16 and int8 operands as they lie.

local support = require "spec.support"
local vg = require "vgpu"

local function weights(shape, dtype) return vg.eval((vg.randn(shape) * 3):astype(dtype)) end

describe("a product of narrow weights", function()
  for _, level in ipairs(support.simd_levels()) do
    it("is exact in every shape and layout, with " .. level, function()
      support.succeeds(support.run_lua('require "spec.support.narrow_products"', { env = { VGPU_SIMD = level } }))
    end)
  end

  -- peak_bytes never falls, so this has a process of its own, and ballast brings what is live up to the peak.
  it("makes no wide copy, eagerly or under jit, however it is written #large", function()
    support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local function extra_bytes(f, ...)
        collectgarbage() collectgarbage()
        local stats = vg.stats()
        local ballast = vg.eval(vg.zeros({ stats.peak_bytes - stats.live_bytes }, "uint8"):copy())
        local result = vg.eval(f(...))
        return vg.stats().peak_bytes - stats.peak_bytes, result, ballast
      end
      local FORMS = {
        matmul = function(x, w) return x:matmul(w) end,
        cast = function(x, w) return x:matmul(w:astype(x.dtype).T) end,
        left = function(x, w) return w:matmul(x.T) end,
        dot = function(x, w) return vg.dot(x[1], w.T) end,
        stack = function(x, w) return vg.dot(x, w:reshape(4, 1024, 256)) end,
        einsum = function(x, w) return vg.einsum("bi,oi->bo", x, w) end,
        tensordot = function(x, w) return vg.tensordot(x, w:reshape(4, 1024, 256), { 2, 2 }) end,
        vmap = function(x, w) return vg.vmap(function(m) return x:matmul(m) end)(w:reshape(4, 1024, 256)) end,
        tied = function(x, w)
          local wide = w:astype(x.dtype)
          local function step(_, ids) return wide[ids]:matmul(wide.T):argmax(2) end
          return wide[step(0, vg.fori_loop(1, 2, step, x:argmax(2)))]
        end,
        inner = function(x, w) return vg.inner(x, w) end,
        batch = function(x, w) return x:reshape(-1, 4, 1, 256):matmul(w:astype(x.dtype):reshape(4, -1, 256).mT) end,
        loop = function(x, w)
          local wide = w:astype(x.dtype)
          return vg.fori_loop(1, 2, function(_, h) return (h:matmul(wide.T) / 128):tanh() end, x)
        end,
      }
      local drawn = vg.eval(vg.randn(1024, 1024) * 3)
      for _, case in ipairs {
        { "bfloat16", "bfloat16", 1 }, { "float32", "float16", 3 }, { "float64", "bfloat16", 2 },
        { "float32", "int8", 20 }, { "bfloat16", "int8", 2 },
      } do
        local x, w = vg.eval(drawn[{ { -case[3], -1 } }]:astype(case[1]), drawn:astype(case[2]))
        local exact_x, exact_w = vg.eval(x:astype "float64", w:astype "float64")
        for name, form in pairs(FORMS) do
          local want, what = form(exact_x, exact_w), ("%s of %s by %s"):format(name, x.dtype, w.dtype)
          local tolerance = (x.dtype == "bfloat16" and 0.03 or 1e-4) * want:abs():max():item()
          for _, f in ipairs { form, vg.jit(form), vg.jit(function(v) return form(v, w) end) } do
            local bytes, got = extra_bytes(f, x, w)
            assert(bytes < w.size, what .. " takes " .. bytes)
            assert(got.dtype == x.dtype and (got - want):abs():max():item() <= tolerance, what)
          end
        end
      end
    ]])
  end)

  it("leaves no wide copy with a jitted function that captures and scales them", function()
    local function live()
      collectgarbage()
      collectgarbage()
      return vg.stats().live_bytes
    end
    local x, scales = weights({ 2, 512 }, "float32"), weights({ 512, 16, 1 }, "float32")
    for _, dtype in ipairs { "int8", "float16" } do
      local w = weights({ 512, 512 }, dtype)
      local function by_rows() return w:astype "float32" * scales[{ {}, 1 }] / 64 end
      local function by_groups() return ((w:reshape(512, 16, 32):astype "float32" - 1) * scales):reshape(512, 512) end
      for name, f in pairs {
        rows = function(v) return v:matmul(by_rows().T) end,
        vector = function(v) return by_rows():matmul(v[1]) end,
        batch = function(v) return v:reshape(2, 1, -1):matmul(by_rows()) end,
        groups = function(v) return v:matmul(by_groups().T) end,
        loop = function(v) return vg.fori_loop(1, 2, function(_, h) return h:matmul(by_rows()) end, v) end,
        sum = function(v) return (w * v[1]):sum(2) end,
      } do
        local want, before, compiled = f(x):tobytes(), live(), vg.jit(f)
        for _ = 1, 3 do assert.is_true(compiled(x):tobytes() == want, name) end
        assert.is_true(live() - before < w.size / 4 and compiled ~= f, name .. " of " .. dtype)
      end
    end
  end)

  it("scales a captured table just once, if only some rows are read", function()
    local w = weights({ 512, 512 }, "int8")
    for _, read in ipairs {
      function(rows, i) return rows[i]:sum() end,
      function(rows, i) return vg.fori_loop(i, i + 1, function(j) return rows[j]:sum() end, vg.array(0, "float32")) end,
    } do
      local function f(i) return read(w:astype "float32" / 64, i) end
      assert.not_matches("stores t%d+: float32{512, 512}", vg.explain(f, 3))
      assert.is_true(vg.jit(f)(3) == vg.array(f(3), "float32"))
    end
  end)

  it("looks up in a cast of a table what it would in the computed cast", function()
    local ids = vg.array({ 90, 1, 90, 7 }, "int32")
    for _, casts in ipairs {
      { "int8", "bfloat16" }, { "float16", "float64" }, { "bfloat16", "float32" }, { "float16", "bfloat16" },
    } do
      local w = weights({ 90, 90 }, casts[1])
      for _, laid in ipairs { w, w.T, w:flip(1) } do
        local function f(rows, at) return rows:astype(casts[2])[{ at, { 3, -1, 2 } }] end
        local want = f(vg.eval(laid:astype(casts[2])), ids)
        for _, g in ipairs { f, vg.jit(f), vg.jit(function(_, at) return f(laid, at) end) } do
          local got = g(laid, ids)
          assert.is_true(got.dtype == casts[2] and got == want)
        end
      end
    end
  end)

  it("gives a product of one term the same zero eagerly and under jit", function()
    local a, b = vg.array({ { -1 } }, "float32"), vg.zeros({ 1, 17 }, "int8")
    for _, f in ipairs { vg.matmul, vg.jit(vg.matmul) } do assert.is_false(f(a, b):signbit():any()) end
  end)

  it("keeps the rounding of a cast that loses digits", function()
    local x = weights({ 2, 80 }, "float32")
    for _, casts in ipairs { { "float16", "bfloat16" }, { "bfloat16", "int8" }, { "int8", "uint8" } } do
      local w = weights({ 80, 80 }, casts[1])
      local function f(v, m) return v:matmul(m:astype(casts[2]):astype "float32") end
      local want = x:matmul(vg.eval(w:astype(casts[2]):astype "float32"))
      vg.testing.assert_allclose(f(x, w), want, { rtol = 1e-4, atol = 0.02 })
      vg.testing.assert_allclose(vg.jit(f)(x, w), want, { rtol = 1e-4, atol = 0.02 })
    end
  end)

  it("is right in a compiled loop, and when it is cut into blocks for the cache", function()
    support.succeeds(support.run_lua([[
      local vg = require "vgpu"
      local function check(shown, f, x, w)
        assert(vg.explain(f, x, w):find(shown), vg.explain(f, x, w))
        local want = f(x:astype "float64", vg.eval(w:astype "float64"))
        vg.testing.assert_allclose(vg.jit(f)(x, w), want, { atol = 1e-4 * want:abs():max():item() })
      end
      local function drawn(dtype, ...) return vg.eval((vg.rand(...) / 2):astype(dtype)) end
      check("one C function", function(x, w)
        return vg.fori_loop(1, 3000, function(i, h) return (h:matmul(w[i % 2 + 1]) / 100):cos() end, x)
      end, drawn("float32", 1, 80), drawn("bfloat16", 2, 80, 80))
      check("loop for", function(w, x)
        local hidden = (x:matmul(w) / 4):tanh()
        return x.T:matmul(hidden * hidden:sum { axis = 2, keepdims = true })
      end, drawn("float32", 32, 128), drawn("float16", 32768, 32))
    ]], { env = { VGPU_COMPILE = "wait" } }))
  end)

  it("leaves outside a loop the copy that was made there", function()
    local x, w = weights({ 2, 128 }, "float32"), weights({ 4, 128, 32 }, "bfloat16")
    local function f(v, stack)
      local matrix = stack:astype("float32"):swapaxes(1, 2):reshape(128, 128)
      return vg.fori_loop(1, 3, function(_, h) return h:matmul(matrix) / 32 end, v)
    end
    local want = f(x, vg.eval(w:astype "float32"))
    for _, g in ipairs { f, vg.jit(f), vg.jit(function(v) return f(v, w) end) } do
      local counts, got = support.stats_delta(function() return vg.eval(g(x, w)) end)
      assert.is_true(counts.bytes_copied < 1.5 * w.nbytes)
      vg.testing.assert_allclose(got, want, { atol = 1e-3 })
    end
  end)

  it("stops at a run-time length", function()
    local x, w = weights({ 2, 100 }, "float32"), weights({ 100, 100 }, "bfloat16")
    local function f(n, v, m)
      local rows = m:astype("float32")[{ { 1, n } }]
      return v:matmul(rows.T):matmul(rows)
    end
    local compiled = vg.jit(f)
    for _, n in ipairs { 1, 2, 17, 100 } do
      vg.testing.assert_allclose(compiled(n, x, w), f(n, x, vg.eval(w:astype "float64")), { rtol = 1e-4, atol = 0.1 })
    end
  end)

  it("gives the same bits on any number of threads, eagerly and under jit", function()
    local threads = vg.config().threads
    finally(function() vg.config { threads = threads } end)
    local w, compiled = weights({ 700, 700 }, "bfloat16"), vg.jit(function(a, b) return a:matmul(b) end)
    for _, rows in ipairs { 1, 9, 70 } do
      local x = weights({ rows, 700 }, "float32")
      for _, laid in ipairs { w, w.T } do
        vg.config { threads = 1 }
        local want = x:matmul(laid):tobytes()
        for _, count in ipairs { 2, 5 } do
          vg.config { threads = count }
          assert.is_true(x:matmul(laid):tobytes() == want and compiled(x, laid):tobytes() == want)
        end
      end
    end
  end)
end)
