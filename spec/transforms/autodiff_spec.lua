-- The derivative of every op, against finite differences, and what the differentiating transforms take and give.

local ffi = require "ffi"
local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises, same, sample = derivatives.check, support.raises, derivatives.same, derivatives.sample

local function op_table()
  local C, rows = require("vgpu.core.engine").C, {}
  while C.vg_describe_op(#rows) ~= nil do
    local info = C.vg_describe_op(#rows)
    rows[#rows + 1] = { name = ffi.string(info.name), arity = info.arity }
  end
  return rows
end

-- A row for each operand. They lie in different parts of the line, clear of the kinks.
local OPERANDS = {
  { 0.3, 0.85, -0.4, -0.7, 1.7, -2.6, 0.62, 3.3 },
  { 0.7, -0.35, 1.3, -0.55, 0.45, 1.15, 2.2, -1.4 },
  { 0.9, -1.2, 0.25, 2.1, -0.3, 0.6, 1.8, -0.75 },
}

-- The op as a function of its stacked operands, and those where it is defined. Nothing, if it makes no floats.
local function on_floats(row)
  local function f(x)
    local operands = { unpack(vg.unstack(x), 1, row.arity) }
    if row.name == "where" then operands[1] = operands[1]:gt(0) end
    if row.name == "polygamma" then operands[1] = 1 end
    return vg[row.name](unpack(operands))
  end
  local x = vg.array(OPERANDS)
  local ok, y = pcall(f, x)
  if not ok then assert.matches("float64", y) end
  if not ok or y.dtype ~= "float64" then return end
  return f, x[{ {}, vg.flatnonzero(y:isfinite()) }]
end

local function at(x, ...) return x:at(vg.array { ... }) end

-- Functions of a 3 x 4 matrix, under the name of the library function that they are about.
local COMPOSITES = {
  round = function(x) return vg.round(x, 1) * x end,
  nearbyint = function(x) return vg.nearbyint(x) * x end,
  astype = function(x) return x:astype("float64") * (x * 3):astype("int32") end,
  at = function(x) return at(x, 3, 1, 3):set(x:sin()) * at(x, 2, 2, 1):add(x * x) end,
  broadcast_to = function(x) return vg.broadcast_to(x[{ {}, { 2 } }], { 2, 3, 5 }) end,
  clip = function(x) return vg.clip(x, -0.5, x[1]:abs() * 1.1) end,
  concatenate = function(x) return vg.concatenate({ x, vg.ones(3, 1), x * x }, 2) end,
  cumprod = function(x) return x:cumprod(2) + x:cumprod(1) end,
  cumsum = function(x) return x:cumsum(1) * x:cumsum():reshape(3, 4) end,
  dot = function(x) return vg.dot(x, x[2]) * vg.dot(x[1], x[3]) end,
  ds = function(x) return x[{ vg.ds(x[{ {}, 1 }]:argmax(), 1), vg.ds(2, 2, 2) }] end,
  expand_dims = function(x) return vg.expand_dims(x, 2) end,
  full = function(x) return vg.full({ 2, 2 }, x[1]:sum()) end,
  full_like = function(x) return vg.full_like(x, x:sum()) end,
  array = function(x) return vg.array { x[1] * x[2], x[3] } end,
  lgamma = function(x) return vg.lgamma(x * 0.3 + vg.array { -1.5, 0.8, 3.3, 9 }) end,
  linspace = function(x) return vg.linspace(x[1]:sum(), x[2]:sum(), 4) end,
  logspace = function(x) return vg.logspace(x[1]:mean(), x[2]:mean(), 4) end,
  logsumexp = function(x) return vg.logsumexp(x, 1) end,
  matmul = function(x) return vg.matmul(x:reshape(2, 1, 2, 3), vg.stack { x, x * x }) end,
  max = function(x) return x:max(1) * x:max() end,
  meshgrid = function(x) return vg.multiply(vg.meshgrid(x[1], x[2])) end,
  min = function(x) return x:min(2) end,
  moveaxis = function(x) return vg.moveaxis(x:reshape(2, 3, 2), 1, 3) end,
  outer = function(x) return vg.outer(x[1], x[2]) end,
  pad = function(x) return vg.pad(x, 2) + vg.pad(x, 2, "reflect") * vg.pad(x, 2, "edge") + vg.pad(x, 2, "wrap") end,
  permute_dims = function(x) return vg.permute_dims(x:reshape(2, 3, 2), { 3, 1, 2 }) end,
  prod = function(x) return x:reshape(2, 3, 2):prod { axis = { 1, 3 } } * x:prod() end,
  ["repeat"] = function(x) return vg.repeat_(vg.repeat_(x, 2, 2), { 1, 0, 3 }, 1) end,
  reshape = function(x) return x.T:reshape(2, 6)[{ { -1, 1, -1 }, { 1, 6, 2 } }] end,
  roll = function(x) return vg.roll(x, 3) * vg.roll(x, 1, 1) end,
  scaled_dot_product_attention = function(x) return vg.scaled_dot_product_attention(x, x:flip(), x * x) end,
  split = function(x) return vg.multiply(unpack(vg.split(x, 2, 2))) end,
  array_split = function(x) return vg.array_split(x, 3, 2)[1] end,
  stack = function(x) return vg.stack({ x, x:exp() }, 2) end,
  swapaxes = function(x) return vg.swapaxes(x, 1, 2) end,
  take = function(x) return vg.take(x, vg.array { 4, 1, 4, 4 }, 2) end,
  take_along_axis = function(x) return vg.take_along_axis(x, vg.array { { 1, 1 }, { 4, 2 }, { 3, 3 } }, 2) end,
  tile = function(x) return vg.tile(x, { 2, 2 }) end,
  to = function(x) return x:to("cpu") * x end,
  unstack = function(x) return vg.unstack(x, 2)[3] end,
}
for name in ([[asarray copy elu fabs flatten flip gelu log_softmax matrix_transpose mean ravel softmax squeeze std sum
  transpose tril triu var]]):gmatch("%S+") do
  COMPOSITES[name] = vg[name]
end

-- Higher derivatives of these long series take many seconds.
local ORDERS = { betainc = 1, gammainc = 2 }

-- These are short formulas on the ops above, so they are checked on the CPU alone.
local FORMULAS = {
  apply_along_axis = function(x) return vg.apply_along_axis(vg.cumprod, 1, x) end,
  associative_scan = function(x) return vg.associative_scan(vg.multiply, x) end,
  betainc = function(x) return vg.betainc(2, 3, x * 0.3 + 0.5) end,
  erfcx = function(x) return vg.erfcx(x) end,
  erfinv = function(x) return vg.erfinv(x * 0.6) end,
  gammainc = function(x) return vg.gammainc(2.5, x + 2) end,
  i1 = function(x) return vg.i1(x) end,
  log_ndtr = function(x) return vg.log_ndtr(x) end,
  ndtr = function(x) return vg.ndtr(x) end,
  ndtri = function(x) return vg.ndtri(x * 0.3 + 0.5) end,
  put_along_axis = function(x) return vg.put_along_axis(x, vg.array { { 2 }, { 4 }, { 1 } }, x[1]:sum() ^ 2, 2) end,
  segment_sum = function(x) return vg.segment_sum(x * x, vg.array { 2, 1, 2 }, 2) end,
  choose = function(x) return vg.choose(vg.array { 1, 3, 2, 1 }, x) end,
  compress = function(x) return vg.compress({ true, false, true }, x, 1) end,
  delete = function(x) return vg.delete(x, 2, 2) end,
  cross_entropy = function(x) return vg.cross_entropy(x, { 2, 4, 1 }, { weight = x[1] + 2, label_smoothing = 0.1 }) end,
  batch_norm = function(x) return vg.batch_norm(x, { weight = x[1], bias = x[2], training = true }) end,
  dropout = function(x) return vg.dropout(x, 0.3, { key = vg.random.key(1) }) end,
  interpolate = function(x) return vg.interpolate(x:reshape(1, 1, 3, 4), { 5, 3 }, { mode = "bicubic" }) end,
  layer_norm = function(x) return vg.layer_norm(x, x[1], x[2]) end,
  rms_norm = function(x) return vg.rms_norm(x, x[1]) end,
  divmod = function(x) return vg.add(vg.divmod(x * 5, x[1]:abs() + 1)) end,
  extract = function(x) return vg.extract(vg.eye(3, 4), x) end,
  float_power = function(x) return vg.float_power(x + 2, x[1]) end,
  frexp = function(x) return (vg.frexp(x)) end,
  heaviside = function(x) return vg.heaviside(vg.eye(3, 4), x) end,
  insert = function(x) return vg.insert(x, 2, x[1] ^ 2, 1) end,
  ldexp = function(x) return vg.ldexp(x, 1) end,
  logaddexp2 = function(x) return vg.logaddexp2(x, x[1] * 2) end,
  logit = function(x) return vg.logit(x * 0.3 + 0.5) end,
  modf = function(x) return (vg.modf(x * 3)) end,
  nextafter = function(x) return vg.nextafter(x[1], x) end,
  piecewise = function(x) return vg.piecewise(x, { x:gt(0) }, { vg.exp, vg.sin }) end,
  rollaxis = function(x) return vg.rollaxis(x, 2) end,
  select = function(x) return vg.select({ x:gt(0.5), x:gt(0) }, { x, x * x }) end,
  xlogy = function(x) return vg.xlogy(x, x[1] + 2) end,
}
for name in ([[celu deg2rad degrees glu hard_sigmoid hard_swish hard_tanh i0 log_sigmoid nan_to_num rad2deg radians
  relu6 selu sinc]]):gmatch("%S+") do
  FORMULAS[name] = vg[name]
end

local WITHOUT_DERIVATIVES = [[all allclose any argmax argmin argwhere array_equal bitwise_count count_nonzero
  flatnonzero fromfunction gcd indices isclose isneginf isposinf isscalar ix_ lcm ndim nonzero one_hot
  ravel_multi_index shape size spacing unravel_index]]

local PATTERNS = {
  ["at():multiply"] = function(x) return at(x, 3, 1, 3):multiply(x:cos()) + x:at(2):multiply(x[1]) end,
  ["at():max"] = function(x) return at(x, 3, 1, 3):max(x:flip() * 0.9) + x:at(2):max(x[1]) end,
  ["at():min"] = function(x) return at(x, 2, 2, 1):min(x:flip() * 0.9) + x:at(2):min(0.1) end,
  ["a write by mask"] = function(x) return x:at(x:gt(0)):set(x:sum()) end,
  ["positions apart"] = function(x) return x:reshape(2, 3, 2)[{ vg.array { 1, 2, 1 }, {}, vg.array { 2, 2, 2 } }] end,
  ["exact gelu"] = function(x) return vg.gelu(x, { approximate = false }) end,
  ["operands that broadcast"] = function(x) return x[1] / (x[{ {}, { 2 } }] + 3) - 2 ^ x end,
}

tensors.on_each_device("derivatives", function(device)
  it("match finite differences for every op in the table", function()
    local checked = 0
    for _, row in ipairs(op_table()) do
      local f, x = on_floats(row)
      if f then
        check(f, x, { name = row.name, order = 3 })
        checked = checked + 1
      end
    end
    assert.is_true(checked >= 50)
  end)

  for _, cases in ipairs { COMPOSITES, PATTERNS, device == "cpu" and FORMULAS or nil } do
    for name, f in pairs(cases) do
      it("match finite differences for " .. name, function()
        local function curved(x) return f(x):sin() end
        check(curved, sample(support.random(3), { 3, 4 }), { order = ORDERS[name] or 3, jit = #name % 2 == 0 })
      end)
    end
  end

  it("take JAX's values at edges", function()
    local function slope(f, ...)
      return vg.grad(function(x) return f(x):sum() end)(vg.array { ... })
    end
    same(slope(vg.max, 1, 3, 3, 3), { 0, 1 / 3, 1 / 3, 1 / 3 })
    same(slope(function(x) return vg.maximum(x, 0) end, -1, 0, 1), { 0, 0.5, 1 })
    same(slope(function(x) return vg.clip(x, 0, 1) end, 0, 1, 0.5), { 0.5, 0.5, 1 })
    same(slope(function(x) return at(x[{ { 1, 2 } }], 1, 1):max(x[{ { 3, 4 } }]) end, 1, 1, 1, 1) * 3, { 1, 3, 1, 1 })
    same(slope(function(x) return x ^ vg.array { 0, 1, 2, 3 } end, 0, 0, 0, 0), { 0, 1, 0, 0 })
    same(slope(function(x) return x ^ 2 end, -3), { -6 })
    same(slope(function(x) return 0 ^ x end, 2), { 0 })
    same(slope(vg.relu, 0), { 0 })
    same(slope(vg.abs, 0), { 1 })
    same(slope(vg.elu, 0, 1000), { 1, 1 })
    same(slope(vg.prod, 2, 0, 3), { 0, 6, 0 })
    same(slope(vg.logsumexp, -vg.inf, 1000), { 0, 1 })
    for _, name in ipairs { "softplus", "swish", "mish", "gelu" } do
      same(slope(vg[name], -800, 800), { 0, 1 })
    end
    same(slope(function(x) return vg.hypot(x[1], x[2]) end, 0, 0), { 0.5, 0.5 })
  end)

  it("are right to second order at zeros", function()
    local x = vg.array { 0, 2, 0, 3 }
    check(vg.prod, x)
    check(vg.cumprod, x)
    check(function(v) return at(v, 1, 2, 2, 2):multiply(v) end, x)
    check(function(v) return v[2] ^ v[1] end, x)
  end)

  it("keep each argument's dtype and device", function()
    local x, y = vg.array({ 1, 2 }, "float32"), vg.array({ 3, 4 }, { device = "cpu" })
    local g = vg.grad(function(a, b) return (a * a * b):sum() end, { argnums = { 1, 2 } })(x, y)
    tensors.check(g[1], "float32", { 2 }, { 6, 16 })
    tensors.check(g[2], "float64", { 2 }, { 1, 4 })
    assert.same({ device, "cpu" }, { g[1].device, g[2].device })
    tensors.check(select(2, vg.jvp(vg.square, { x }, { x })), "float32", { 2 }, { 2, 8 })
    tensors.check(vg.hessian(vg.prod)(x), "float32", { 2, 2 }, { 0, 1, 1, 0 })
  end)

  it("compile nothing on a second call outside jit", function()
    local gradient = vg.grad(function(x, k) return (vg.tanh(x * k) * x):sum() end)
    local x = vg.eval(vg.linspace(0, 1, 100000))
    vg.eval(gradient(x, 0.5))
    local delta = support.stats_delta(function() return vg.eval(gradient(x, 0.75)) end)
    assert.equal(0, delta.compiles)
    assert.is_true(delta.cache_hits > 0)
  end)
end)

describe("the table of composites", function()
  it("covers every array function that makes floats from floats", function()
    local function main_name(name) return vg.help(name):match("^[%w_]+") end
    local covered, groups, missing = {}, vg.list_ops(), {}
    for _, row in ipairs(op_table()) do
      covered[row.name] = true
    end
    for _, cases in ipairs { COMPOSITES, FORMULAS } do
      for name in pairs(cases) do
        covered[main_name(name)] = true
      end
    end
    for name in WITHOUT_DERIVATIVES:gmatch("%S+") do
      covered[name] = true
    end
    for _, group in ipairs { "elementwise", "shape", "reduce", "indexing", "products", "neural" } do
      for _, name in ipairs(groups[group]) do
        if not covered[main_name(name)] then missing[#missing + 1] = name end
      end
    end
    assert.equal("", table.concat(missing, " "))
  end)
end)

for mode, wrap in pairs { eagerly = function(f) return f end, ["under jit"] = vg.jit } do
  tensors.on_each_device("transforms " .. mode, function()
    local function loss(p, x) return (p.w * x):sum() * p.rest[1] end

    it("give gradients in the tree of their argument", function()
      local p = { w = vg.array { 1, 2 }, rest = { 3, vg.ones(2) }, name = "layer" }
      local value, g = wrap(vg.value_and_grad(loss))(p, vg.array { 5, 7 })
      same(value, 57)
      same(g.w, { 15, 21 })
      same(g.rest[1], 19)
      same(g.rest[2], { 0, 0 })
      assert.equal("layer", g.name)
    end)

    it("follow argnums and has_aux", function()
      local function f(a, b, c) return a * b * b * c, { twice = 2 * a, label = "aux" } end
      local g, aux = wrap(vg.grad(f, { argnums = { 3, 2 }, has_aux = true }))(2, 3, 5)
      assert.same({ 18, 60, 4, "aux" }, { g[1]:item(), g[2]:item(), aux.twice:item(), aux.label })
      local value, last, extra = wrap(vg.value_and_grad(f, { argnums = -1, has_aux = true }))(2, 3, 5)
      assert.same({ 90, 18, 4 }, { value:item(), last:item(), extra.twice:item() })
    end)

    it("take Lua numbers, to any order", function()
      same(wrap(vg.grad(vg.grad(vg.grad(function(x) return x ^ 4 end))))(2), 48)
      same(wrap(vg.hessian(vg.sin))(1), -math.sin(1))
      same(wrap(vg.grad(function(k) return (vg.array({ 1, 2 }, "int32") * k):sum() end))(2), 3)
      same(wrap(function(x) return (select(2, vg.jvp(vg.square, { x }, { 0.25 }))) end)(3), 1.5)
      same(wrap(vg.grad(function() return 1 end))(2), 0)
      same(wrap(vg.grad(function(x) return x end))(2), 1)
    end)

    it("pass the other arguments on as they are", function()
      local function f(x, count, axis, mask)
        for _ = 1, count do
          x = x * x
        end
        return vg.fori_loop(1, count, function(_, y) return y * 2 end, x):sum(axis)[mask]:sum()
      end
      local mask = vg.array { false, true }
      same(wrap(function(x) return vg.grad(f)(x, 2, 1, mask) end)(vg.array { { 1, 2 } }), { { 0, 128 } })
    end)

    it("do not confuse nested derivatives", function()
      same(wrap(vg.grad(function(x) return x * vg.grad(function(y) return x + y end)(1) end))(1), 1)
      same(wrap(vg.grad(function(x) return vg.grad(function(y, z) return y * y * z end)(x, x) end))(3), 12)
    end)

    it("pull back several results to every argument, with zeros for integers", function()
      local function f(x, position, k) return x[position] * k, { x * 2, x:argmax() } end
      local a, b, c = wrap(function(x, position)
        local _, pullback = vg.vjp(f, x, position, 3)
        return pullback { 1, { vg.array { 10, 20 } } }
      end)(vg.array { 5, 7 }, vg.array(2, "int32"))
      same(a, { 20, 43 })
      tensors.check(b, "int32", {}, { 0 })
      same(c, 7)
    end)

    it("lay out Jacobians as the result's tree and axes, then the argument's", function()
      local function f(p, k) return { y = p.x * p.x[1] * k, none = p.x[{ { 1, 0 } }] } end
      for _, jacobian in ipairs { vg.jacfwd, vg.jacrev } do
        local j = wrap(jacobian(f, { argnums = { 1, 2 } }))({ x = vg.array { 2, 3 } }, 10)
        same(j.y[1].x, { { 40, 0 }, { 30, 20 } })
        same(j.y[2], { 4, 6 })
        assert.same({ 0, 2 }, j.none[1].x.shape)
      end
      local h = wrap(vg.hessian(function(a, b) return (a * a * b):sum() end, { argnums = { 1, 2 } }))
      local blocks = h(vg.array { 1, 2 }, 3)
      same(blocks[1][1], { { 6, 0 }, { 0, 6 } })
      same(blocks[2][1], { 2, 4 })
      same(blocks[2][2], 0)
    end)

    it("stop at stop_gradient, in every leaf", function()
      same(wrap(vg.grad(function(x) return x * vg.stop_gradient { a = { x * x } }.a[1] end))(3), 9)
      same(wrap(function(x) return x * vg.stop_gradient(2) end)(vg.array({ 1 }, "float32")), { 2 })
    end)

    it("keep zero tangents symbolic", function()
      local function f(x) return (x + vg.sqrt(vg.floor(x)) + vg.stop_gradient(x) * vg.inf):sum() end
      same(wrap(vg.grad(f))(vg.array { 0.5 }), { 1 })
    end)

    it("take empty tensors", function()
      local g = wrap(vg.grad(function(x) return x:prod() + x:cumprod(2):sum() + vg.matmul(x, x.T):sum() end))
      assert.same({ 2, 0 }, g(vg.zeros(2, 0)).shape)
    end)
  end)
end

describe("with float32 as the default, a Lua number's derivative", function()
  tensors.configure { dtype = "float32" }
  it("is float32 too", function()
    tensors.check(vg.grad(vg.square)(3), "float32", {}, { 6 })
    tensors.check(select(2, vg.vjp(vg.square, 3))(1), "float32", {}, { 6 })
  end)
end)

describe("a mistake with derivatives", function()
  local x = vg.array { 1, 2 }

  it("in the function's result is an error", function()
    raises(function() vg.grad(vg.sin)(x) end, "grad", "scalar", "{2}")
    raises(function() vg.grad(vg.argmax)(x) end, "float", "int64")
    raises(function() vg.grad(function() end)(x) end, "scalar")
    raises(function() vg.grad(function(v) return { v:sum() } end)(x) end, "table")
    raises(function() vg.grad(vg.sum, { has_aux = true })(x) end, "aux")
  end)

  it("in what is to be differentiated is an error", function()
    raises(function() vg.grad(3) end, "function")
    raises(function() vg.grad(vg.mean)(x:astype("int32")) end, "int32")
    raises(function() vg.grad(vg.sum)("text") end, "argument 1")
    raises(function() vg.grad(vg.sum)() end, "no argument 1")
    raises(function() vg.grad(vg.sum, { argnums = 0 })(x) end, "no argument 0")
    raises(function() vg.grad(vg.dot, { argnums = { 1, 1 } })(x, x) end, "twice")
    raises(function() vg.grad(vg.dot, { argnums = { 2, -1 } })(x, x) end, "twice")
    for _, transform in ipairs { vg.grad, vg.jacfwd, vg.jacrev, vg.hessian } do
      raises(function() transform(function(r) return r:get():sum() end)(vg.ref(x)) end, "Ref", "get()")
    end
  end)

  it("in a tangent or a cotangent is an error", function()
    raises(function() vg.jvp(vg.sin, x, x) end, "list")
    raises(function() vg.jvp(vg.add, { x, x }, { x }) end, "2 primals", "1 tangents")
    raises(function() vg.jvp(vg.sin, { x }, { vg.ones(3) }) end, "{3}", "{2}")
    raises(function() vg.jvp(function(p) return p.a end, { { a = x } }, { { b = x } }) end, "'b'")
    raises(function() vg.jvp(vg.sin, { x }, { "text" }) end, "jvp")
    local _, pullback = vg.vjp(function(v) return v, v * 2 end, x)
    raises(function() pullback(x) end, "table")
    raises(function() pullback() end, "cotangent")
    raises(function() pullback(x, vg.ones(1)) end, "{1}", "{2}")
    same(pullback(x, x), { 3, 6 })
  end)
end)
