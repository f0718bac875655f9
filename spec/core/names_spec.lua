-- How names are found: dispatch, other spellings, the C maths library, register, has, list_ops and help.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises = tensors.check, support.raises

describe("a name", function()
  local x = vg.array { { 1, 4 }, { 9, 16 } }

  it("is one call in all four forms", function()
    for _, y in ipairs { vg.sum(x, 2), x:sum(2), vg("sum", x, 2), vg.dispatch("sum", x, { axis = 2 }) } do
      check(y, "float64", { 2 }, { 5, 25 })
    end
    raises(function() vg("testing.assert_allclose", x, -x) end, "differ")
  end)

  it("is remembered once it is found", function() assert.equal(vg.hypot, rawget(vg, "hypot")) end)

  it("may be spelt as in NumPy, PyTorch or Torch7", function()
    local names = { arcsin = "asin", cat = "concatenate", clamp = "clip", mm = "matmul", cmul = "multiply" }
    for other, name in pairs(names) do
      assert.equal(vg[name], vg[other])
    end
    assert.same({ 2, 1, 1 }, x:unsqueeze(-1):sum({ dim = 2, keepdim = true }).shape)
    check(x:flip { dims = { 1 } }, "float64", { 2, 2 }, { 9, 16, 1, 4 })
  end)

  it("that is unknown raises with the nearest ones", function()
    raises(function() return vg.sofmax end, "sofmax", "softmax")
    raises(function() return x.shpae end, "shape")
    raises(function() return vg("mamtul", x, x) end, "matmul")
    raises(function() return vg.flaot32 end, "float32")
    raises(function() return vg.assert_allclose end, "testing.assert_allclose")
    raises(function() return vg[("z"):rep(1e6)] end, "list_ops")
  end)

  it("that starts with an underscore is nil", function()
    assert.is_nil(vg._private)
    assert.is_nil(x._private)
  end)

  it("can be asked about without raising", function()
    for _, name in ipairs { "sin", "arcsin", "j1", "pi", "testing.assert_allclose" } do
      assert.is_true(vg.has(name))
    end
    for _, name in ipairs { "sofmax", "testing.nothing", "", 7, "system", "exit" } do
      assert.is_false(vg.has(name))
    end
  end)
end)

describe("the C maths library", function()
  it("maps over tensors, with broadcasting and promotion", function()
    check(vg.gamma { 1, 5, 0.5 }, "float64", { 3 }, { 1, 24, math.sqrt(math.pi) }, 1e-15)
    check(vg.array({ 4 }, "float32"):lgamma(), "float32", { 1 }, { math.log(6) }, 1e-7)
    check(vg.fdim({ { 1 }, { 5 } }, { 2, 3 }), "float64", { 2, 2 }, { 0, 0, 3, 2 })
    check(vg.fma(vg.array({ 2, 3 }, "int8"), vg.array(10, "float32"), 1), "float32", { 2 }, { 21, 31 })
    assert.near(0.44005058574493355, vg.j1(1), 1e-15)
  end)

  it("has a formula for lgamma that runs on a GPU", function()
    local random = support.random(2)
    local list = { 0, 1, 2, -3, 1e-30, 1 + 2 ^ -20, 2 - 2 ^ -20, 8, 1e30, -1e30, -0.5, -40.25, vg.inf, -vg.inf, vg.nan }
    for _ = 1, 500 do
      list[#list + 1] = random.uniform(0, 12)
    end
    for dtype, tolerance in pairs { float32 = 2e-6, float64 = 4e-15 } do
      local x = vg.array(list, dtype)
      local delta, y = support.stats_delta(function() return vg.eval(x:to("gl"):lgamma()) end)
      assert.equal(0, delta.fallbacks)
      check(y, dtype, x.shape, x:lgamma():tolist(), tolerance)
    end
  end)

  it("can differentiate lgamma", function()
    local euler, harmonic = 0.5772156649015329, 7129 / 2520 -- 1 + 1/2 + ... + 1/9
    local slopes = vg.grad(function(x) return x:lgamma():sum() end)(vg.array { 1, 10, -0.5 })
    check(slopes, "float64", { 3 }, { -euler, harmonic - euler, 2 - euler - 2 * math.log(2) }, 1e-12)
  end)

  it("counts as a fallback for a tensor on a GPU, where the result stays", function()
    local delta, y = support.stats_delta(function() return vg.array({ 0 }, { device = "gl" }):j0() end)
    assert.same({ 1, "gl", 1 }, { delta.fallbacks, y.device, y[1] })
  end)
end)

describe("vg.register", function()
  -- A registration lasts as long as its process.
  local function output(source)
    return support.succeeds(support.run_lua('local vg = require "vgpu"\nlocal x = vg.array{0, 0}\n' .. source))
  end

  it("adds an op to every form of call, to help and to the counters", function()
    local printed = output [[
      vg.register("total", function(a, k) return a:sum():item() + k end, {doc = "The sum, plus k."})
      print(vg.total(x, 1), x:total(2), vg("total", x, 3), vg.has("total"), vg.stats().op_calls.total)
      print(vg.list_ops().registered[1], vg.help("total"):match("The sum, plus k."))]]
    assert.equal("1\t2\t3\ttrue\t3\ntotal\tThe sum, plus k.\n", printed)
  end)

  it("shadows a built-in that is already in use, but not for the library", function()
    local printed = output [[
      local _ = vg.exp(x), x:exp()
      for _, name in ipairs{"exp", "add", "divide"} do vg.register(name, function() return "mine" end) end
      print(vg.exp(x), x:exp(), x:softmax()[1], (x + 1)[1])]]
    assert.equal("mine\tmine\t0.5\t1\n", printed)
  end)

  it("refuses what could never be called", function()
    raises(function() vg.register("two words", print) end, "not a valid name")
    raises(function() vg.register("pi", print) end, "constant")
    raises(function() vg.register("fine", 3) end, "function")
    assert.is_false(vg.has("fine"))
  end)
end)

describe("vg.help", function()
  it("gives a signature, a summary and devices for every name of vg.list_ops", function()
    local total = 0
    for _, names in pairs(vg.list_ops()) do
      for _, name in ipairs(names) do
        assert.matches("^[%w_.]+%(.-%)\n  %S[^\n]+%.\n.*Devices: cpu", vg.help(name))
        assert.is_true(vg.has(name))
        total = total + 1
      end
    end
    assert.is_true(total > 200)
  end)

  it("marks optional arguments, other spellings and what runs only on the CPU", function()
    assert.matches("sum(x, [axis]", vg.help("sum"), 1, true)
    assert.matches("another name for clip", vg.help("clamp"))
    assert.matches("Devices: cpu$", vg.help("j1"))
  end)

  it("knows constants and namespaces, and suggests names", function()
    assert.matches("3.14159", vg.help("pi"))
    assert.matches("assert_allclose", vg.help("testing"))
    raises(function() return vg.help("sofmax") end, "softmax")
  end)
end)
