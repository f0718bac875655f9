-- The samplers that are built on others, each against its distribution function. Every draw is seeded.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local random, raises, N = vg.random, support.raises, 4000

local function with_key(options)
  options.key = random.key(5)
  return options
end

local function close(got, want, atol) vg.testing.assert_allclose(got, want, { rtol = 0, atol = atol }) end

--- Kolmogorov and Smirnov's test, at a level of one in a thousand, of values that should be uniform.
local function assert_uniform(shares)
  close(shares:to("cpu"):double():sort(), (vg.arange(N, { device = "cpu" }) + 0.5) / N, 1.95 / math.sqrt(N))
end

--- The same for counts, at the few that are given.
local function assert_binomial(counts, n, p, at)
  counts, at = counts:to("cpu"), vg.array(at, { device = "cpu" })
  close(counts:expand_dims(2):le(at):mean(1), vg.betainc(n - at, at + 1, 1 - p), 1.95 / math.sqrt(N))
end

tensors.on_each_device("the samplers", function(device)
  local dtype = device == "gl" and "float32" or "float64"

  it("give Gumbel and truncated normal values", function()
    local x = random.gumbel(N, with_key { loc = 1, scale = 2, dtype = dtype })
    assert_uniform((-((1 - x) / 2):exp()):exp())
    x = random.truncated_normal(N, with_key { low = -0.5, high = 3, dtype = dtype })
    assert.same({ dtype, device }, { x.dtype, x.device })
    assert_uniform((x:to("cpu"):ndtr() - vg.ndtr(-0.5)) / (vg.ndtr(3) - vg.ndtr(-0.5)))
  end)

  it("give beta values, and binomial counts", function()
    assert_uniform(vg.betainc(0.5, 3, random.beta(N, with_key { a = 0.5, b = 3, dtype = dtype }):to("cpu")))
    local counts = random.binomial({ N, 2 }, with_key { n = { 12, 400 }, p = { 0.75, 0.3 }, dtype = "int32" })
    assert_binomial(counts.T[1], 12, 0.75, { 5, 7, 8, 9, 10, 11 })
    assert_binomial(counts.T[2], 400, 0.3, { 100, 110, 119, 120, 130, 140 })
  end)

  it("give normal vectors", function()
    local cov = { { 4, -1 }, { -1, 1 } }
    local x = random.multivariate_normal(N, with_key { mean = { 1, -5 }, cov = cov, dtype = dtype }):to("cpu")
    close(x:mean(1), { 1, -5 }, 0.15)
    close(x.T:cov(), cov, 0.3)
  end)
end)

describe("the samplers", function()
  it("reach far tails, and open ends", function()
    local x = random.truncated_normal(N, with_key { low = 50, high = math.huge })
    assert_uniform(((-x):log_ndtr() - vg.log_ndtr(-50)):exp())
    assert_uniform(random.truncated_normal(N, with_key { low = -math.huge, high = math.huge }):ndtr())
  end)

  it("take extreme parameters", function()
    local x = random.beta(N, with_key { a = 1e-5, b = 3e-5 })
    close(x:mean(), 0.25, 0.03)
    assert_binomial(random.binomial(N, with_key { n = 1e12, p = 0.5 }), 1e12, 0.5, { 5e11 - 5e5, 5e11 + 2e5 })
    tensors.check(random.binomial(3, with_key { n = { 0, 9, 9 }, p = { 0.5, 0, 1 } }), "int64", { 3 }, { 0, 0, 9 })
    x = random.multivariate_normal(5, with_key { cov = { { 1, 2 }, { 2, 4 } }, method = "eigh" })
    close(x.T[2], x.T[1] * 2, 1e-7)
  end)

  it("give Dirichlet vectors, whose parts are beta values", function()
    local x = random.dirichlet(N, with_key { alpha = { 0.3, 2, 5 } })
    close(x:sum(2), vg.ones(N), 1e-15)
    assert_uniform(vg.betainc(2, 5.3, x.T[2]))
  end)

  it("give each lane of a vmap what its key gives alone", function()
    local function draw(key, a)
      return random.beta(2, { a = a, key = key }) + random.binomial(2, { n = a * 20, key = key })
    end
    local keys, a = random.split(random.key(1)), vg.array { 0.5, 7 }
    close(vg.vmap(draw)(vg.stack(keys), a)[2], draw(keys[2], 7), 1e-14)
  end)

  it("have derivatives that keep each value at its quantile", function()
    local function held(share_of, draw, at)
      local function shares(v) return share_of(v, draw(v)):sum() end
      close(vg.grad(shares)(at), 0, 1e-10)
    end
    for _, a in ipairs { 0.2, 1, 30 } do
      held(vg.gammainc, function(v) return random.gamma(20, with_key { a = v }) end, a)
    end
    local function truncated(low, x) return (x:ndtr() - low:ndtr()) / (1 - low:ndtr()) end
    held(truncated, function(low) return random.truncated_normal(20, with_key { low = low, high = math.huge }) end, 1)
    local function mean_of_beta(a) return random.beta(N, with_key { a = a, b = 3 }):mean() end
    close(vg.grad(mean_of_beta)(2), 3 / 25, 0.003)
    local function spread(v) return random.multivariate_normal(N, with_key { cov = vg.eye(2) * v }):var() end
    close(vg.grad(spread)(3), 1, 0.06)
  end)

  it("refuse bad parameters", function()
    raises(function() return (random.truncated_normal(2, 1, 1)) end, "less than high")
    raises(function() return (random.beta(2, 0)) end, "a must be")
    raises(function() return (random.binomial(2, 2.5)) end, "whole")
    raises(function() return (random.binomial(2, { n = 300, dtype = "uint8" })) end, "0 to 255")
    raises(function() return (random.dirichlet(2)) end, "needs alpha")
    raises(function() return (random.multivariate_normal(2, { cov = { { 1, 1 }, { 0, 1 } } })) end, "symmetric")
    raises(function() return (random.multivariate_normal(2, { cov = { { 1, 2 }, { 2, 1 } } })) end, "positive definite")
    raises(function() return (random.multivariate_normal(2, 0, { { -1 } }, "eigh")) end, "semidefinite")
    raises(function() return (random.multivariate_normal(2, { 1, 2, 3 }, vg.eye(2))) end, "broadcast")
  end)
end)
