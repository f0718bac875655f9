-- vg.ufunc: declarations, the shape rules, constants and derivatives.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

local function plane(x, y, base, a, b) return a * x + b * y + base end
local line = vg.ufunc { plane, variables = { "x", "y" }, data = { "base" }, parameters = { { "a", 1 }, { "b", 0 } } }

local lookup = vg.ufunc {
  function(row, scale, t)
    if row < 1 then return 0 end
    local total = 0
    for k = 1, #t[row] do
      total = total + t[row][k] ^ 2
    end
    return total * scale
  end,
  variables = { "row" },
  parameters = { { "scale", 1 } },
  constants = { "t" },
}
local pick = vg.ufunc { function(i, t) return i > 0 and t[i] or -1 end, variables = { "i" }, constants = { "t" } }

tensors.on_each_device("a ufunc", function()
  it("puts the model axis before the points", function()
    local x, y = vg.array { 1, 2, 3 }, vg.array { { 10 }, { 20 } }
    check(line(x, y, 0), "float64", { 2, 3 }, { 1, 2, 3, 1, 2, 3 })
    check(line(x, 1, 0, { a = vg.array { 1, 2 }, b = 5 }), "float64", { 2, 3 }, { 6, 7, 8, 7, 9, 11 })
    check(line(x, 1, x, vg.array { 1, 2 }), "float64", { 2, 3 }, { 2, 4, 6, 3, 6, 9 })
    check(line(x, 1, tensors.counting { 2, 3 }), "float64", { 2, 3 }, { 2, 4, 6, 5, 7, 9 })
    check(line(1, 1, tensors.counting { 2, 2 }, { a = vg.array { 10, 20 } }), "float64", { 2, 2 }, { 11, 12, 23, 24 })
  end)

  it("skips ignored models, which keep what out held", function()
    local x, a = vg.array { 1, 2 }, vg.array { 1, 2, 3 }
    for mask, want in pairs {
      [{ false, true, false }] = { 1, 2, 9, 9, 3, 6 },
      [{ true, false, true }] = { 9, 9, 2, 4, 9, 9 },
    } do
      local out = vg.ref(vg.full({ 3, 2 }, 9))
      assert.is_true(rawequal(out, line(x, 0, 0, { a = a, ignore = mask, out = out })))
      check(out:get(), "float64", { 3, 2 }, want)
      check(line(x, 0, 0, { a = a, ignore = mask }), "float64", { 3, 2 }, (vg.array(want) % 9):tolist())
    end
    check(line(x, 0, 0, { ignore = { true } }), "float64", { 1, 2 }, { 0, 0 })
  end)

  it("raises no error and passes no NaN from an ignored model under jit", function()
    local f = vg.ufunc {
      function(x, k, t) return x * math.sqrt(k) * t[k] end,
      variables = { "x" },
      parameters = { { "k", 1 } },
      constants = { "t" },
    }
    local function total(k, mask) return f(vg.array { 1, 2 }, { k = k, t = { 1, 1, 1, 2 }, ignore = mask }):sum() end
    local value, slope = vg.jit(vg.value_and_grad(total))(vg.array { 4, -9 }, vg.array { false, true })
    assert.same({ 12, { 1.5, 0 } }, { value:item(), slope:tolist() })
  end)

  it("indexes constants, with a check only on the branch that is taken", function()
    local t = { { 1, 2 }, { 3, 4 } }
    check(lookup(vg.array({ 2, 0, 1 }, "float32"), { t = t }), "float32", { 3 }, { 25, 0, 5 })
    check(lookup:with { t = vg.array(t), scale = 2 }(vg.array { 1 }), "float64", { 1 }, { 10 })
    check(pick(vg.array { 0, 2, -7 }, { 5, 6 }), "float64", { 3 }, { -1, 6, -1 })
    raises(function() return pick(vg.array { 1, 3 }, { 5, 6 }):tolist() end, "position 3", "1 to 2")
    raises(function() return pick(vg.array { 1.5 }, { 5, 6 }):tolist() end, "1.5", "whole")
  end)

  it("is differentiable and batchable in its constants", function()
    local rows, t = vg.array { 2, 2, 0 }, tensors.counting { 2, 2 }
    check(vg.grad(function(v) return lookup(rows, 1, v):sum() end)(t), "float64", { 2, 2 }, { 0, 0, 12, 16 })
    local tables = tensors.counting { 2, 2, 2 }
    check(vg.vmap(function(v) return lookup(rows, 1, v) end)(tables), "float64", { 2, 3 }, { 25, 25, 0, 113, 113, 0 })
    check(vg.vmap(function(v) return pick(rows, v) end)(t), "float64", { 2, 3 }, { 2, 2, -1, 4, 4, -1 })
  end)

  it("has a gradient by a large constant that is read outside loops", function()
    local blend = vg.ufunc { function(i, t) return i > 0 and t[i] * t[i + 1] or 0 end, like = pick }
    local slope = vg.grad(function(t) return blend(vg.array { 2, 3, 0, 3 }, t):sum() end)(vg.arange(1e6))
    check(slope[{ { 1, 5 } }], "float64", { 5 }, { 0, 2, 7, 4, 0 })
    local bend = vg.hessian(function(t) return blend(vg.array { 1 }, t):sum() end)(vg.array { 5, 6 })
    check(bend, "float64", { 2, 2 }, { 0, 1, 1, 0 })
  end)

  it("has a Jacobian that matches finite differences", function()
    local function model(x, a, b)
      local total = 0
      while total < 10 do
        total = total + a * math.exp(x / b)
      end
      return x > 1 and total * math.log(x - 1) * b or total
    end
    local f = vg.ufunc { model, variables = { "x" }, parameters = { { "a", 1 }, { "b", 2, fit = false } } }
    local xs, as, h = { 0.5, 1.7, 3 }, { 1.1, 2.3 }, 1e-6
    check(
      f:jacobian(xs, { a = as }),
      "float64",
      { 2, 3, 2 },
      tensors.tabulate({ 2, 3, 2 }, function(at)
        local x, a, da, db = xs[at[2]], as[at[1]], at[3] == 1 and h or 0, at[3] == 2 and h or 0
        return (model(x, a + da, 2 + db) - model(x, a - da, 2 - db)) / (2 * h)
      end),
      1e-7
    )
  end)
end)

describe("a ufunc", function()
  it("reports a bad position from inside a compiled loop", function()
    local rows = vg.ones(1e5):at(70000):set(3)
    for _ = 1, 2 do
      raises(function() return lookup(rows, { t = { { 1 }, { 2 } } }) end, "position 3", "1 to 2")
    end
  end)

  it("checks a position even if the element is only tested, and takes an empty constant", function()
    local has = vg.ufunc { function(i, t) return t[i] ~= nil end, like = pick }
    raises(function() return has(vg.array { 1, 5 }, { 1, 2 }) end, "position 5")
    check(pick(vg.array { 0 }, vg.zeros(0)), "float64", { 1 }, { -1 })
    raises(function() return pick(vg.array { 1 }, vg.zeros(0)) end, "nil", "line")
  end)

  it("gives another kernel its plain defaults, and no others", function()
    local signed =
      vg.ufunc { function(x, up) return up and x or -x end, variables = { "x" }, parameters = { { "up", false } } }
    local raised, listed = signed:with { up = true }, signed:with { up = { true } }
    assert.equal(9, vg.vectorize(function(x) return signed(x) + 10 * raised(x) end)(1))
    raises(function()
      return vg.vectorize(function(x) return listed(x) end)
    end, "leaves out 'up'")
  end)

  it("does a model's own work once, and stores no broadcast input", function()
    local f = vg.ufunc {
      function(x, n)
        local total = 0
        for i = 1, n do
          total = total + i
        end
        return x * total
      end,
      variables = { "x" },
      parameters = { { "n", 1 } },
    }
    -- Were the loop inside the points' kernel, this would be 10^12 turns.
    local grown, got = support.stats_delta(function() return f(vg.ones(1e6), { n = { 1e6, 2 } }) end)
    assert.same({ 500000500000, 3, 0 }, { got[{ 1, -1 }], got[{ 2, 1 }], grown.bytes_copied })
  end)

  it("runs where it is told", function()
    local grown, got = support.stats_delta(function() return line(vg.ones(3), 1, 0, { device = "gl" }) end)
    assert.same({ "gl", 0, 1 }, { got.device, grown.fallbacks, grown.gpu_calls })
    assert.equal("cpu", line(got, 1, 0, { device = "cpu" }).device)
  end)

  it("inherits with like, and changes defaults with with", function()
    local twice = vg.ufunc { function(x, y, base, a, b) return 2 * plane(x, y, base, a, b) end, like = line }
    assert.same({ { "a", 1 }, { "b", 0 } }, twice.parameters)
    assert.same({ 4, 24, 4 }, { twice(2, 5, 0):item(), twice:with { b = 2 }(2, 5, 0):item(), twice(2, 5, 0):item() })
    assert.equal(plane, line.fn)
    assert.equal("ufunc(x, y, base, a, b)", tostring(line))
    assert.matches("void main", lookup:source "gl")
  end)

  it("catches each mistake in a declaration", function()
    local function f(x, a) return x * a end
    local function declare(fields)
      return function()
        local declaration = { f, variables = { "x" }, parameters = { { "a", 1 } } }
        for key, value in pairs(fields) do
          declaration[key] = value
        end
        return vg.ufunc(declaration)
      end
    end
    raises(declare { parameters = { { "b", 1 } } }, "takes (x, a)", "(x, b)")
    raises(declare { [1] = loadstring(string.dump(plane, true)) }, "5 arguments")
    raises(declare { parameters = { { "x", 1 } } }, "twice")
    raises(declare { parameters = { "a" } }, "{name, default}")
    raises(declare { parameters = { { "a" } } }, "default")
    raises(declare { parameters = { { "a", 1, 2 } } }, "too many")
    raises(declare { parameters = { { "a", 1, bound = { 0, 2 } } } }, "bound", "bounds")
    raises(declare { parameters = { { "a", 1, bounds = { 2, 0 } } } }, "low below high")
    raises(declare { parameters = { { "a", 1, bounds = { 2, 3 } } } }, "outside")
    raises(declare { parameters = { { "a", 1, estimate = 3 } } }, "estimate")
    raises(declare { variables = { "out" } }, "reserved")
    raises(declare { variables = "x" }, "a list")
    raises(declare { varaibles = {} }, "varaibles", "variables")
    raises(declare { like = f }, "a ufunc")
    raises(declare { fastmath = 1 }, "fastmath")
  end)

  it("catches each mistake in a call", function()
    local x = vg.ones(3)
    raises(function() return line(x, x) end, "'base' is missing")
    raises(function() return line(x, x, 0, 1, 1, 1) end, "got 6 arguments")
    raises(function() return line(x, x, 0, { c = 1 }) end, "'c'", "a, b, out")
    raises(function() return line(x, x, 0, 1, { a = 1 }) end, "twice")
    raises(function() return line(x, x, vg.ones(2)) end, "'base'", "{M, 3}")
    raises(function() return line(x, x, vg.ones(2, 3), { a = x }) end, "3 models", "'base' has 2")
    raises(function() return line(x, x, 0, { ignore = x }) end, "bools")
    raises(function() return line(x, x, 0, { out = x }) end, "a Ref")
    raises(function() return line(x, x, 0, { out = vg.ref(vg.ones(2, 3)) }) end, "{2, 3}", "{3}")
    raises(function() return lookup(x) end, "'t' is missing")
    raises(function() return line:with { base = 1 } end, "'base'")
  end)
end)
