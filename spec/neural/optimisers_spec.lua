-- The optimisers, against their published algorithms on one Lua number at a time.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local raises, same = support.raises, derivatives.same

local STEPS = 4

local function slope(x, t) return (x * x - t) / t ^ 3 end

local function by_hand(name, options, x)
  local beta1, beta2 = unpack(options.betas or { 0.9, 0.999 })
  local decay, momentum = options.weight_decay or name == "adamw" and 0.01 or 0, options.momentum or 0
  local m, v, top = 0, 0, 0
  for t = 1, STEPS do
    local lr = type(options.lr) == "function" and options.lr(t) or options.lr or 1e-3
    local g = (options.maximize and -1 or 1) * slope(x, t) + (name == "adamw" and 0 or decay * x)
    if name == "sgd" then
      m = (t == 1 or momentum == 0) and g or momentum * m + (1 - (options.dampening or 0)) * g
      x = x - lr * (options.nesterov and g + momentum * m or m)
    else
      m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
      top = options.amsgrad and math.max(top, v) or v
      x = x - (name == "adamw" and lr * decay * x or 0)
      x = x - lr * m / (1 - beta1 ^ t) / (math.sqrt(top / (1 - beta2 ^ t)) + (options.eps or 1e-8))
    end
  end
  return x
end

local function trained(opt, params, wrap)
  local state, step = opt.init(params), wrap and wrap(opt.step) or opt.step
  for t = 1, STEPS do
    params, state = step(params, vg.tree_map(function(x) return slope(x, t) end, params), state)
  end
  return params, state
end

local CASES = {
  { "adamw", { lr = function(step) return 0.1 / step end, betas = { 0.5, 0.6 }, amsgrad = true } },
  { "sgd", { lr = 0.1, momentum = 0.9, dampening = 0.3, weight_decay = 0.2 } },
  { "sgd", {} },
  { "sgd", { lr = 0.1, momentum = 0.5, nesterov = true, maximize = true } },
  { "adam", {} },
  { "adam", { lr = 0.1, betas = { 0, 0 }, eps = 0.5, weight_decay = 0.2, maximize = true } },
}

tensors.on_each_device("an optimiser", function(device)
  for i = 1, device == "cpu" and #CASES or 2 do
    local name, options = unpack(CASES[i])
    it(("takes the steps of %s, case %d"):format(name, i), function()
      for _, wrap in ipairs { vg.jit, device == "cpu" and function(f) return f end or nil } do
        local params, state = trained(vg.optim[name](options), { w = vg.array { 2, -0.5 }, { 3, name = "b" } }, wrap)
        same(params.w, { by_hand(name, options, 2), by_hand(name, options, -0.5) })
        same(params[1][1], by_hand(name, options, 3))
        assert.same({ "b", STEPS, device }, { params[1].name, state.step:item(), params.w.device })
      end
    end)
  end

  it("clips by the norm of a whole tree", function()
    local grads = { a = vg.array({ 3, 0 }, "float32"), b = { vg.array(4) } }
    local clipped = vg.jit(vg.optim.clip_by_global_norm)(grads, 2.5)
    tensors.check(clipped.a, "float32", { 2 }, { 1.5, 0 })
    same(clipped.b[1], 2)
    same(vg.optim.clip_by_global_norm(grads, 6).b[1], 4)
    tensors.check(vg.optim.clip_by_global_norm(vg.zeros(1, "float32"), 0), "float32", { 1 }, { 0 })
  end)
end)

describe("an optimiser", function()
  it("goes under vmap and grad, by its learning rate too", function()
    local function final(lr) return (trained(vg.optim.adam { lr = lr }, vg.array(2))) end
    local function want(lr) return by_hand("adam", { lr = lr }, 2) end
    same(vg.vmap(final)(vg.array { 0.1, 0.2 }), { want(0.1), want(0.2) })
    derivatives.check(final, vg.array(0.1), { order = 1 })
  end)

  it("adds up steps that are too small for a half, and keeps a change made between them", function()
    local opt, params = vg.optim.adamw { lr = 2 ^ -12, weight_decay = 0 }, { vg.ones(1, "bfloat16"), vg.ones(1) }
    local grads = vg.tree_map(function(x) return x * 2 ^ -10 end, params)
    local function train(start)
      return vg.fori_loop(1, 256, function(_, run) return { opt.step(run[1], grads, run[2]) } end, start)
    end
    local run = train { params, opt.init(params) }
    tensors.check(run[1][1], "bfloat16", { 1 }, { 1 - 2 ^ -4 })
    assert.same({ "float32", "float64" }, { run[2].exp_avg_sq[1].dtype, run[2].exp_avg_sq[2].dtype })
    tensors.check(train({ params, run[2] })[1][1], "bfloat16", { 1 }, { 1 - 2 ^ -4 })
  end)

  it("refuses what does not fit", function()
    local opt, x = vg.optim.adamw(), { w = vg.ones(2) }
    local state = opt.init(x)
    raises(function() opt:step(x, x, state) end, "optim.step", "opt.step(params, grads, state)")
    raises(function() opt.step(x, state, x) end, "third argument", "exp_avg, exp_avg_sq, step")
    raises(function() vg.optim.sgd().step(x, x, state) end, "third argument")
    raises(function() opt.step(x, { v = x.w }, state) end, "gradients", "{v}", "{w}")
    raises(function() opt.step(x, { w = vg.ones(1) }, state) end, "gradients", "{1}", "{2}")
    raises(function() opt.init { vg.ref(1) } end, "Ref", "vg.get")
    raises(function() opt.init(vg.ones(1, "int32")) end, "int32")
    raises(function() vg.optim.adam { lr = -1 } end, "lr", "at least 0")
    raises(function() vg.optim.adam { betas = { 0.9, 1 } } end, "under 1")
    raises(function() vg.optim.sgd { nesterov = true } end, "momentum")
    raises(function() vg.optim.adam(function() end).step(x, x, state) end, "lr", "nil")
  end)
end)
