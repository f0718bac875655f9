-- Reverse mode on halves: what it keeps for the backward pass, and how it sums a gradient over a loop.

local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local TURNS = 3000 -- a half that is 2048 no longer grows by 1

local function times_turns(step, init, turns) return vg.fori_loop(1, turns or TURNS, step, init) end

-- Each has the gradient TURNS by both elements of w.
local SUMS = {
  fori_loop = function(w) return times_turns(function(_, total) return total + w:sum() end, w:sum() * 0) end,
  scan = function(w)
    local _, terms = vg.scan(function(_, x) return 0, w:dot(x) end, 0, vg.ones({ TURNS, 2 }, w.dtype))
    return terms:sum()
  end,
  ["nested loops"] = function(w)
    local function inner(_, total) return times_turns(function(_, t) return t + w:sum() end, total, 3) end
    return times_turns(inner, w:sum() * 0, TURNS / 3)
  end,
  ["a branch in a loop"] = function(w)
    return times_turns(function(i, total)
      return total + vg.cond(vg.greater(i, 5), vg.sum, function(v) return v[1] + v[2] end, w)
    end, w:sum() * 0)
  end,
  ["rows that are read again"] = function(w)
    return times_turns(function(i, total) return total + w[i % 2 + 1] end, w:sum() * 0, 2 * TURNS)
  end,
  ["a carry that is passed on"] = function(w)
    return times_turns(function(_, c) return { c[1], c[2] + c[1]:sum() } end, { w, w:sum() * 0 })[2]
  end,
  ["positions that only seem to follow the turn"] = function(w)
    local first = times_turns(function(i, total) return total + w[0 * i + 1] end, w:sum() * 0)
    return times_turns(function(i, total) return total + w[(i * 2 ^ -12 + 2):astype "int32"] end, first)
  end,
  ["a value that is used after the loop too"] = function(w)
    return times_turns(function(_, total) return total + w:sum() end, w:sum() * 0, TURNS - 8) + (8 * w:exp()):sum()
  end,
  ["a carry that is used after the loop too"] = function(w)
    local last = times_turns(function(_, c) return { c[1], c[2] + c[1]:sum() } end, { w, w:sum() * 0 }, TURNS - 8)
    return last[2] + (8 * last[1]:exp()):sum()
  end,
  ["a value made before the loop"] = function(w)
    local flipped = -w:flip()
    return times_turns(function(_, total) return total - flipped:sum() end, w:sum() * 0)
  end,
}

tensors.on_each_device("a half's gradient", function()
  for name, f in pairs(SUMS) do
    it("is summed in float32, over " .. name, function()
      for _, dtype in ipairs(vg.config().device == "cpu" and { "float16", "bfloat16" } or { "float16" }) do
        local gradient = vg.grad(f)(vg.zeros({ 2 }, dtype))
        assert.equal(dtype, gradient.dtype)
        assert.is_true(gradient == vg.full({ 2 }, TURNS, dtype))
      end
    end)
  end
end)

describe("reverse mode through layers of halves", function()
  local function layer(h, w)
    local y = h:matmul(w)
    return (y:gelu() * y:tanh() / (1 + y:abs())):maximum(-0.5) + y:max { axis = 2, keepdims = true }
  end
  local function loss(stack, h) return vg.scan(layer, h, stack):sum() end
  local function inputs(dtype)
    local stack, h = vg.arange(7 * 25):sin():reshape(7, 5, 5) / 3, vg.arange(15):cos():reshape(3, 5)
    return stack:astype("float16"):astype(dtype), h:astype("float16"):astype(dtype)
  end

  it("keeps no float32 for each turn, and none for the gradient of the stack", function()
    local text = tostring(vg.make_program(vg.grad(loss), inputs "float16"))
    assert.matches("float16{7, 15}", text, 1, true)
    assert.not_matches("float32{7, %d%d}", text)
    assert.not_matches("float32{7, 5, 5}", text, 1, true)
  end)

  it("agrees with float64", function()
    local function gradient(stack, h) return vg.grad(loss)(stack[{ { 1, 2 } }], h) end
    local want = gradient(inputs "float64")
    vg.testing.assert_allclose(gradient(inputs "float16"), want, { atol = 0.005 * want:abs():max():item() })
  end)

  it("holds only halves between vjp and its pullback", function()
    local x, w = vg.eval(vg.rand(256, 256):astype "bfloat16", vg.rand(256, 256):astype "bfloat16")
    local function live()
      collectgarbage()
      collectgarbage()
      return vg.stats().live_bytes
    end
    local before = live()
    local y, pullback = vg.vjp(function(a, b) return a:matmul(b):tanh() end, x, w)
    assert.is_true(live() - before < 2.5 * y.nbytes) -- the result, and the product
    assert.equal("bfloat16", pullback(y).dtype)
  end)
end)
