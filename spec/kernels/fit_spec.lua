-- vg.fit, against closed forms and against the parameters that made the data.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local close, raises = vg.testing.assert_allclose, support.raises

local line =
  vg.ufunc { function(x, a, b) return a * x + b end, variables = { "x" }, parameters = { { "a", 1 }, { "b", 0 } } }
local decay = vg.ufunc {
  function(x, height, rate) return height * math.exp(-rate * x) end,
  variables = { "x" },
  parameters = { { "height", 1 }, { "rate", 1 } },
}

local function noise(shape, seed) return vg.random.normal(shape, { key = vg.random.key(seed), device = "cpu" }) end

tensors.on_each_device("fit", function(device)
  it("matches weighted linear regression, with its standard errors", function()
    local x = vg.linspace(0, 5, 301)
    local y, w = 2 * x - 1 + noise({ 301 }, 1), 1 + x
    local mean_x, mean_y = (w * x):sum() / w:sum(), (w * y):sum() / w:sum()
    local spread = (w * (x - mean_x) ^ 2):sum()
    local slope = (w * (x - mean_x) * y):sum() / spread
    local cost = (w * (y - mean_y - slope * (x - mean_x)) ^ 2):sum()
    local r = vg.fit(line, { x }, y, { weights = w })
    assert.same({ true, device }, { r.converged, r.cost.device })
    close(r.parameters.a, slope, { rtol = 1e-10 })
    close(r.cost, cost, { rtol = 1e-10 })
    close(r.stderr.a, (cost / 299 / spread):sqrt(), { rtol = 1e-10 })
  end)
end)

describe("fit", function()
  it("keeps whole numbers exact in float32, as a call of the model does", function()
    vg.config { dtype = "float32" }
    finally(function() vg.config { dtype = "float64" } end)
    local model = vg.ufunc {
      function(time, a, start, t) return a * (time % 7 + (start + time) % 5 + t[time % 2 + 1] % 1000) end,
      variables = { "time" },
      parameters = { { "a", 1 }, { "start", 987654321, fit = false } },
      constants = { "t" },
    }:with { t = { 123456789, 0.5 } }
    local times = vg.arange(1700000001, 1700000010, { dtype = "int32" })
    local r = vg.fit(model, { times }, model(times, 2))
    close(r.parameters.a:item(), 2, { rtol = 1e-6 })
    assert.is_true(r.cost:item() < 1e-5)
  end)

  local x = vg.linspace(0, 2, 20)

  it("fits many models, and one that meets NaN harms no other", function()
    local t, rates = x:astype "float32", vg.linspace(0.2, 4, 70, { dtype = "float32" })
    local r = vg.fit(decay, { t }, decay(t, 5, rates):at { 33, 4 }:set(vg.nan), { initial = { height = 2 } })
    assert.same({ 33 }, r.converged:logical_not():flatnonzero():tolist())
    close(r.parameters.rate, rates:at(33):set(1), { rtol = 1e-4 })
    assert.equal("float32", r.stderr.rate.dtype)
  end)

  it("goes through more models than a batch holds, each at its own pace", function()
    local rates = vg.linspace(0.1, 6, 10000)
    local r = vg.fit(decay, { x }, decay(x, 3, rates))
    assert.is_true(r.converged:all())
    close(r.parameters.rate, rates, { rtol = 1e-7 })
    assert.is_true(r.iterations:min() < r.iterations:max())
  end)

  it("maximises a Poisson likelihood of integer counts", function()
    local level =
      vg.ufunc { function(t, rate) return rate * t end, variables = { "t" }, parameters = { { "rate", 1 } } }
    local t, counts = vg.array { 1, 2, 3, 4 }, vg.array({ 0, 7, 5, 18 }, "uint16")
    local r = vg.fit(level, { t }, counts, { estimator = "poisson" })
    close(r.parameters.rate, 3, { rtol = 1e-9 })
    close(r.stderr.rate, math.sqrt(3 / 10), { rtol = 1e-7 })
    close(r.cost, 2 * (7 * math.log(7 / 6) + 5 * math.log(5 / 9) + 18 * math.log(18 / 12)), { rtol = 1e-9 })
    assert.is_false(vg.fit(level, { t }, counts, { estimator = "poisson", initial = { rate = -1 } }).converged)
  end)

  it("converges where an offset is truly 0, for exact tails and for counts", function()
    local t, peak = vg.linspace(0, 10, 40), vg.models.gaussian
    local clean = peak(t, 100, vg.linspace(2, 8, 300), 0.4)
    assert.is_true(vg.fit(peak, { t }, clean).iterations:max():item() < 20)
    local counts = vg.random.poisson(clean.shape, { lam = clean, key = vg.random.key(1) })
    local r = vg.fit(peak, { t }, counts, { estimator = "poisson" })
    assert.is_true(r.converged:all())
    close(peak(t, r.parameters):sum(2), counts:sum(2), { rtol = 1e-3 }) -- as at any maximum of this likelihood
  end)

  it("stops at a bound, with the rest at their best", function()
    local bounded = vg.ufunc { like = line, parameters = { { "a", 0, bounds = { -1, 1 } }, { "b", 0 } } }
    local r = vg.fit(bounded, { x }, 3 * x)
    assert.same({ true, 1 }, { r.converged, r.parameters.a:item() })
    close(r.parameters.b, 2, { rtol = 1e-9 })
  end)

  it("holds fixed parameters, and starts from initial, an estimate or the default", function()
    local function steepest(observed, at) return (observed / (at + 1)):max(-1) end
    local parameters = { { "a", 7, estimate = steepest }, { "b", 4, fit = false } }
    local model, y = vg.ufunc { like = line, parameters = parameters }, line(x, { a = { 2, 3 }, b = { 4, 5 } })
    local r = vg.fit(model, { x }, y, { initial = { b = { 4, 5 } } })
    close(r.parameters.a, vg.array { 2, 3 }, { rtol = 1e-9 })
    assert.same({ { 4, 5 }, { 0, 0 } }, { r.parameters.b:tolist(), r.stderr.b:tolist() })
    local unmoved = vg.fit(model, { x }, y, { max_iterations = 0 })
    assert.same({ { 4, 5 }, { 4, 4 } }, { unmoved.parameters.a:tolist(), unmoved.parameters.b:tolist() })
    assert.same({ { false, false }, { 0, 0 } }, { unmoved.converged:tolist(), unmoved.iterations:tolist() })
  end)

  it("takes data, constants, loops and a grid of points", function()
    local model = vg.ufunc {
      function(u, v, base, a, t)
        for k = 1, #t do
          base = base + t[k] * math.sin(a * k * u + v)
        end
        return base
      end,
      variables = { "u", "v" },
      data = { "base" },
      parameters = { { "a", 1 } },
      constants = { "t" },
    }:with { t = { 1, 0.5 } }
    local v, base = vg.array { { 0 }, { 1 }, { 2 } }, noise({ 2, 3, 20 }, 2)
    local r = vg.fit(model, { x, v, base }, model(x, v, base, { a = { 0.9, 1.2 } }))
    close(r.parameters.a, vg.array { 0.9, 1.2 }, { rtol = 1e-8 })
  end)

  it("leaves out a point whose weight is 0", function()
    local r = vg.fit(line, { x }, (2 * x):at(3):set(vg.nan), { weights = vg.ones(20):at(3):set(0) })
    close(r.parameters.a, 2, { rtol = 1e-9 })
    local y, first = x + noise({ 20 }, 4), { { 1, 10 } }
    close(vg.fit(line, { x }, y, { weights = x:lt(1) }).stderr.a, vg.fit(line, { x[first] }, y[first]).stderr.a)
    assert.is_false(vg.fit(line, { x }, y, { weights = 0 }).converged)
  end)

  it("is not misled by a parameter, or by data, of another magnitude", function()
    local peak = vg.ufunc {
      function(t, height, at, width) return height * math.exp(-((t - at) / width) ^ 2) end,
      variables = { "t" },
      parameters = { { "height", 1 }, { "at", 6562.5 }, { "width", 1.5 } },
    }
    local t = vg.linspace(6558, 6568, 101, { dtype = "float32" })
    close(vg.fit(peak, { t }, peak(t, 3, 6563.25, 0.7)).parameters.width, 0.7, { rtol = 1e-3 })
    local single = x:astype "float32"
    close(vg.fit(line, { single }, 1e9 * single + 1e8).parameters.b, 1e8, { rtol = 1e-4 })
  end)

  it("copes with overflow, underflow and infinite slopes where the model is flat", function()
    local t = vg.arange(200, { dtype = "float32" })
    for _, f in ipairs {
      function(x, height, rate) return height / (1 + math.exp(rate * (x - 3))) end, -- luacheck: ignore 431
      function(x, height, rate) return height * math.exp(-(x * rate) ^ 0.7) end, -- luacheck: ignore 431
    } do
      local model = vg.ufunc { f, like = decay }
      for _, estimator in ipairs { "lse", "poisson" } do
        close(vg.fit(model, { t }, model(t, 50, 0.8), { estimator = estimator }).parameters.rate, 0.8, { rtol = 1e-3 })
      end
    end
  end)

  it("fits more parameters than one kernel has sums for", function()
    local terms, parameters, names = {}, {}, {}
    for k = 1, 12 do
      terms[k], parameters[k], names[k] = ("p%d * math.cos(%d * x)"):format(k, k), { "p" .. k, 0 }, "p" .. k
    end
    local f = loadstring(
      ("return function(x, %s) return %s end"):format(table.concat(names, ", "), table.concat(terms, " + "))
    )()
    local at = vg.linspace(0, 3, 40)
    local r =
      vg.fit(vg.ufunc { f, variables = { "x" }, parameters = parameters }, { at }, 5 * (12 * at):cos() + at:cos())
    close(vg.stack { r.parameters.p1, r.parameters.p7, r.parameters.p12 }, vg.array { 1, 0, 5 }, { atol = 1e-9 })
  end)

  it("does not call a model converged when the data cannot tell its parameters apart", function()
    local twins = vg.ufunc { function(x, a, b) return (a + b) * x end, like = line } -- luacheck: ignore 431
    local r = vg.fit(twins, { x }, x * 3 + noise({ 20 }, 3))
    assert.same({ false, math.huge }, { r.converged, r.stderr.a:item() })
  end)

  it("finds the same answer and errors at any scale", function()
    local y = decay(x, 3, 2) + 0.01 * noise({ 20 }, 5)
    local want = vg.fit(decay, { x }, y)
    for dtype, sizes in pairs { float32 = { 1e-30, 1e-23, 1e21 }, float64 = { 1e-290, 1e200 } } do
      for _, size in ipairs(sizes) do
        local r = vg.fit(decay, { x:astype(dtype) }, (y * size):astype(dtype), { initial = { height = size } })
        assert.same({ true, dtype }, { r.converged, r.stderr.rate.dtype })
        close(r.parameters.rate, want.parameters.rate, { rtol = 1e-4 })
        close(r.stderr.height:astype "float64" / size, want.stderr.height, { rtol = 1e-3 })
      end
    end
  end)

  it("fits a line far from the origin as it does one near it", function()
    local t = vg.arange(20)
    local y = t / 2 + noise({ 20 }, 6)
    local want = vg.fit(line, { t }, y)
    for dtype, origin in pairs { float32 = 1e6, float64 = 1.7e11 } do
      local r = vg.fit(line, { (t + origin):astype(dtype) }, y:astype(dtype))
      assert.is_true(r.converged)
      close(r.parameters.a, want.parameters.a, { rtol = 1e-4 })
      close(r.stderr.a, want.stderr.a, { rtol = 1e-4 })
    end
  end)

  it("never calls a slope or a plateau converged, from starts far and wide", function()
    local t, rates = vg.linspace(0, 100, 20), vg.linspace(-3, 40, 87)
    local r = vg.fit(decay, { t }, decay(t, 2, 0.03), { initial = { rate = rates } })
    assert.same(r.converged:tolist(), (r.parameters.rate - 0.03):abs():lt(1e-9):tolist())
    assert.is_true(r.converged:sum():item() > 20)
    r = vg.fit(decay, { x }, decay(x, 1, 1e4) + 0.01 * noise({ 20 }, 7):abs():negative(), { initial = { rate = 500 } })
    assert.same({ false, 3 }, { r.converged, r.status:item() })
  end)

  it("leaves a ridge, and a bound on which the model is flat or infinitely steep", function()
    local function fitted(f, y, options) return vg.fit(vg.ufunc { f, like = line }, { x }, y, options) end
    local from_zero = { initial = { a = 0, b = 0 }, bounds = { a = { 0 }, b = { 0, 10 } } }
    local r = fitted(function(x, a, b) return a ^ 0.5 * x + b * b end, 3 * x + 4, from_zero) -- luacheck: ignore 431
    close(vg.stack { r.parameters.a, r.parameters.b }, vg.array { 9, 2 }, { rtol = 1e-9 })
    local wave = vg.sin(1.9 * math.pi * (x - 1))
    local options = { initial = { a = 1.9 * math.pi }, fixed = { "a" } }
    r = fitted(function(x, a, b) return math.sin(a * (x - 1) + b) end, -wave, options) -- luacheck: ignore 431
    close(r.parameters.b:cos(), -1, { rtol = 1e-9 })
  end)

  it("parts two terms that start alike", function()
    local both = vg.ufunc {
      function(t, a, p, b, q) return a * math.exp(-p * t) + b * math.exp(-q * t) end,
      variables = { "t" },
      parameters = { { "a", 1 }, { "p", 1 }, { "b", 1 }, { "q", 1 } },
    }
    local r = vg.fit(both, { x }, both(x, 3e-23, 4, 1e-23, 0.5))
    close(vg.stack { r.parameters.p, r.parameters.q }:sort(), vg.array { 0.5, 4 }, { rtol = 1e-7 })
  end)

  it("takes bounds for each model, and fixes and frees parameters for one call", function()
    local r = vg.fit(line, { x }, 3 * x, { bounds = { a = { nil, { 1, 2, 5 } } } })
    close(r.parameters.a, vg.array { 1, 2, 3 }, { rtol = 1e-9 })
    close(r.parameters.b, vg.array { 2, 1, 0 }, { atol = 1e-9 })
    assert.is_true(r.converged:all())
    local held = vg.ufunc { like = line, parameters = { { "a", 1, bounds = { 0, 2 } }, { "b", 0, fit = false } } }
    r = vg.fit(held, { x }, 3 * x + 1, { bounds = { a = {} }, fixed = { b = false } })
    close(vg.stack { r.parameters.a, r.parameters.b }, vg.array { 3, 1 }, { rtol = 1e-9 })
    raises(function() return vg.fit(line, { x }, x, { bounds = { a = { 1, { 2, 0 } } } }) end, "low below high")
    raises(function() return vg.fit(line, { x }, x, { fixed = { "c" } }) end, "'c'", "a, b")
    raises(function() return vg.fit(line, { x }, x, { fixed = { "a", "b" } }) end, "no parameter")
  end)

  it("gives the covariance, scaled or absolute, over several model axes", function()
    local y, design = x + noise({ 2, 3, 20 }, 8), vg.stack({ x, vg.ones(20) }, 2)
    local inverse = vg.linalg.inv(4 * design.T:matmul(design))
    local options = { weights = vg.full(y.shape, 4), covariance = true, initial = { a = vg.ones(2, 1) } }
    local r = vg.fit(line, { x }, y, options)
    close(r.covariance, inverse * r.cost:reshape(2, 3, 1, 1) / 18, { rtol = 1e-9 })
    close(r.parameters.a[{ 2, 1 }], vg.polyfit(x, y[{ 2, 1 }], 1)[1], { rtol = 1e-9 })
    options.absolute_sigma, options.fixed = true, { "a" }
    close(vg.fit(line, { x }, y, options).covariance[{ 1, 3 }], vg.array { { 0, 0 }, { 0, 1 / 80 } }, { rtol = 1e-9 })
    assert.equal(r.cost, vg.tree_map(vg.copy, r).cost)
  end)

  it("fails only the model that reads out of range, in a loop too", function()
    local model = vg.ufunc {
      function(t, a, last, c)
        local sum = 0
        for k = 1, last do sum = sum + c[k] end
        return a * t * sum
      end,
      variables = { "t" },
      parameters = { { "a", 1 }, { "last", 1, fit = false } },
      constants = { "c" },
    }:with { c = { 1, 2, 3 } }
    local r = vg.fit(model, { x }, 6 * x, { initial = { last = { 2, 4, 3 } } })
    assert.same({ 0, 5, 0 }, r.status:tolist())
    assert.matches("out of range", r.reasons[5])
    close(r.parameters.a, vg.array { 2, 1, 1 }, { rtol = 1e-9 })
  end)

  it("has the gamma and binomial likelihoods, and takes any loss", function()
    local level = vg.ufunc { function(t, a) return a + 0 * t end, variables = { "t" }, parameters = { { "a", 0.5 } } }
    local t, y, trials = vg.arange(4), vg.array { 0.1, 0.2, 0.3, 1 }, vg.array { 10, 10, 20, 10 }
    local r = vg.fit(level, { t }, y, { estimator = "gamma" })
    close(vg.stack { r.parameters.a, r.stderr.a }, vg.stack { y:mean(), y:std { ddof = 1 } / 2 }, { rtol = 1e-7 })
    close(r.cost, -2 * (y / 0.4):log():sum(), { rtol = 1e-9 })
    r = vg.fit(level, { t }, y, { estimator = "binomial", weights = trials })
    close(vg.stack { r.parameters.a, r.stderr.a }, vg.array { 0.38, math.sqrt(0.38 * 0.62 / 50) }, { rtol = 1e-7 })
    local function huber(observed, model)
      local miss = math.abs(observed - model)
      return (miss < 0.3 and miss ^ 2 or 0.6 * miss - 0.09) - 100
    end
    local function capped(observed, model) return math.min((observed - model) ^ 2, 1) end
    assert.equal(3, vg.fit(level, { t }, y, { estimator = capped, initial = { a = 50 } }).status:item())
    r = vg.fit(level, { t }, y, { estimator = huber })
    assert.is_true(r.converged)
    close(r.parameters.a, 0.3, { rtol = 1e-4 })
    raises(function() return vg.fit(level, { t }, y * 2, { estimator = "binomial" }) end, "from 0 to 1")
    raises(function() return vg.fit(level, { t }, t, { estimator = "gamma" }) end, "above 0")
    raises(function() return vg.fit(level, { t }, t, { estimator = function(a) return a end }) end, "(observed, model)")
  end)

  it("warns once of negative counts, and compiles nothing as the number of models changes", function()
    local result = support.run_lua [[
      local vg = require "vgpu"
      vg.config { compile = "wait" }
      local f = vg.ufunc { function(t, a) return a * t end, variables = { "t" }, parameters = { { "a", 1 } } }
      local compiled = {}
      for _, models in ipairs { 50000, 1, 7, 33, 3000, 3000, 3000, 9000 } do
        local r = vg.fit(f, { { 1, 2, 3 } }, vg.tile({ -1, 5, 7 }, { models, 1 }), { estimator = "poisson" })
        assert(vg.allclose(r.parameters.a, 2))
        compiled[#compiled + 1] = vg.stats().compiles + vg.stats().disk_hits
      end
      print(compiled[1] > 0, compiled[#compiled] - compiled[1])]]
    assert.equal("true\t0\n", support.succeeds(result))
    assert.equal("vgpu: warning: fit: negative counts are taken as 0\n", result.stderr)
  end)

  it("runs in valid shaders on GLES, with the fewest bindings", function()
    local script = [[
      local vg = require "vgpu"
      vg.config { device = "gl", dtype = "float32" }
      local f = vg.ufunc { function(t, a, k) return a * math.exp(-k * t) end, variables = { "t" },
        parameters = { { "a", 1 }, { "k", 1 } } }
      local t, rates = vg.linspace(0, 2, 9), vg.linspace(0.5, 3, 300)
      vg.testing.assert_allclose(vg.fit(f, { t }, f(t, 2, rates)).parameters.k, rates, { rtol = 1e-4 })
      print(vg.stats().fallbacks)]]
    local folder = support.scratch()
    local env = { VGPU_GL = "es,as_hardware,bindings=4", MESA_GLES_VERSION_OVERRIDE = "3.1", VGPU_GL_DUMP = folder }
    assert.equal("0\n", support.succeeds(support.run_lua(script, { env = env })))
    -- Its kernel's loop ends in one dispatch, so the host need not wait for it.
    support.succeeds(support.run("grep -q '// points:' *.comp && ! grep -q '// resuming:' *.comp", { cwd = folder }))
    support.succeeds(support.run("glslangValidator *.comp", { cwd = folder }))
  end)

  it("shows progress at a terminal only, and wipes it", function()
    local script = [[
      require "vgpu.core.screen".show_progress("fit", 4, true, function(report) os.execute "sleep 1.1" report(3) end)]]
    assert.equal("", support.run_lua(script).stderr)
    local shown = support.succeeds(support.run { "script", "-qec", "luajit -e " .. support.quote(script), "/dev/null" })
    assert.matches("^\rfit %[#+ +%] 3/4\r\27%[K$", shown)
  end)

  it("catches mistakes", function()
    raises(function() return vg.fit(line.fn, { x }, x) end, "a ufunc")
    raises(function() return vg.fit(line, x, x) end, "a list", "{x}")
    raises(function() return vg.fit(line, { x }, vg.ones(21)) end, "observed", "{21}", "{20}")
    raises(function() return vg.fit(line, { x }, x, { initial = { c = 1 } }) end, "'c'", "a, b")
    raises(function() return vg.fit(line, { x }, vg.ones(2, 20), { initial = { a = vg.ones(3) } }) end, "3 models")
    raises(function() return vg.fit(line, { x }, x, { weights = -x }) end, "negative")
    raises(function() return vg.fit(line, { x }, x, { estimator = "mle" }) end, "poisson")
    raises(function() return vg.fit(line, { x }, x, { tolerance = -1 }) end, "tolerance")
    raises(function()
      return vg.jit(function(y) return vg.fit(line, { x }, y) end)(x)
    end, "traced")
    assert.same({ 0 }, vg.fit(line, { x }, vg.ones(0, 20)).cost.shape)
  end)
end)

describe("the examples of kernels", function()
  it("locate 100,000 spots as well as their errors say, within twice the memory of the images", function()
    local report = support.succeeds(support.run { "luajit", "examples/spots.lua" })
    assert.matches("^100000 of 100000 spots converged", report)
    assert.near(1, report:match "off by (%S+)" / report:match "error is (%S+)", 0.02)
    assert.is_true(tonumber(report:match "peak was (%S+)") < 2)
  end)

  it("localise molecules from a TIFF stack nearly as well as can be done", function()
    local folder = support.scratch()
    local command = { support.root .. "/lua/bin/vgpu", support.root .. "/examples/localise.lua" }
    local report = support.succeeds(support.run(command, { cwd = folder }))
    assert.near(1500, tonumber(report:match "^%d+"), 15)
    assert.near(1, report:match "error is (%S+)" / report:match "bound is (%S+)", 0.06)
    local middle = vg.imread(folder .. "/localised.png")[{ { 112, 129 }, {} }]:max(1)
    assert.same({ true, false, true }, { middle[{ { 169, 172 } }]:any(), middle[{ { 175, 176 } }]:any(),
      middle[{ { 179, 182 } }]:any() })
  end)

  it("find the area of the Mandelbrot set on both devices", function()
    for _, device in ipairs { "cpu", "gl" } do
      local result = support.run({ "luajit", "examples/mandelbrot.lua" }, { env = { VGPU_DEVICE = device } })
      assert.near(1.507, tonumber(support.succeeds(result):match("area (%S+), on " .. device)), 0.04)
    end
  end)
end)

describe("a fit with a loose tolerance", function()
  it("does not call a start on a slope converged", function()
    local x = vg.linspace(0, 1, 20)
    for _, tolerance in ipairs { 0.9, 1, 10, math.huge } do
      local r = vg.fit(line, { x }, 5 * x + 2 + 0.01 * vg.cos(40 * x), { tolerance = tolerance })
      assert.is_true(r.converged)
      assert.is_true(math.abs(r.parameters.a:item() - 5) < 0.05)
    end
  end)
end)
