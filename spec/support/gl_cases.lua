-- One table of work for every configuration of the GL back end. Each case runs on the CPU and on GL: the results must
-- agree, and GL must neither fall back nor download. Most cases are larger than the smallest storage block, 64 KiB.

local vg = require "vgpu"
local support = require "spec.support.init"

local random = support.random(3)

-- Inputs are made on demand, on the CPU. Floats are multiples of 1/4, so sums are exact in any order.
local function whole(dtype, shape, low, high)
  return function()
    local count = 1
    for _, size in ipairs(shape) do
      count = count * size
    end
    local values = random.list(count, function() return random.integer(low or -9, high or 9) end)
    local x = vg.array(values, "int64"):reshape(shape)
    return dtype:find "float" and x:astype(dtype) / 4 or x:astype(dtype)
  end
end
local function floats(...) return whole("float32", { ... }) end
local function positions(count, high) return whole("int32", { count }, 1, high) end
local function given(values, dtype)
  return function() return vg.array(values, dtype) end
end
local function times(count, input)
  return random.list(count, function() return input end)
end

local NAN, INF = vg.nan, vg.inf
local cases = {}

-- `options` may hold a tolerance, and `desktop` for work that GLES cannot do.
local function case(name, inputs, compute, options)
  cases[#cases + 1] = { name = name, inputs = inputs, compute = compute, options = options or {} }
end

case("a contiguous expression with a tail", times(2, floats(40003)), function(x, y) return x * y + 2 end)
case("broadcasts", { floats(7, 1, 611), floats(5, 1) }, function(x, y) return x - y end)
case("reversed and transposed views", { floats(190, 203) }, function(x)
  return x.T + 1, x[{ { -1, 1, -3 }, { 2, -1, 2 } }] + 1
end)
case("transposes of every alignment, beside other operands", { floats(67, 45), floats(45, 67), floats(64, 96) },
  function(x, y, z)
    local corner = x[{ { 1, 48 }, { 1, 39 } }]
    return x.T * y + y[1], z.T - z:flip(1).T, y:at({ { 2, 40 }, { 3, 50 } }):set(corner.T)
  end)
case("transposes within other axes", { floats(3, 33, 2, 18) }, function(x)
  return x:transpose { 1, 4, 3, 2 } + 1, x:transpose { 4, 1, 3, 2 } * x:transpose { 4, 1, 3, 2 }:flip(4)
end)
case("transposes of narrow, wide and complex elements, and of more than fit shared memory",
  { whole("int8", { 35, 50 }), whole("int64", { 35, 50 }, -2 ^ 40, 2 ^ 40), floats(8, 35, 50) }, function(a, b, x)
    local total = x[1].T
    for i = 2, 8 do total = total * 2 + x[i].T end
    return a.T + 1, b.T + a.T, vg.eval(vg.complex(x[1], x[2])).T * 2, total
  end)
case("seven axes that do not merge", { floats(2, 3, 2, 3, 2, 3, 5) }, function(x)
  return x:transpose { 7, 5, 3, 1, 6, 4, 2 } + 1
end)
case("more inputs than bindings", times(20, floats(5001)), function(...)
  local total = 0
  for _, x in ipairs { ... } do
    total = x + total
  end
  return total
end)
case("packed integers, which wrap", { whole("int8", { 70001 }, -128, 127), whole("uint16", { 70001 }, 0, 65535) },
  function(a, b) return a * a, b * b, a:gt(0) end)
case("packed stores between their neighbours", { whole("uint8", { 301, 303 }, 0, 255), whole("int16", { 5, 7 }) },
  function(a, b) return a:at({ { 2, -1, 2 }, { 2, -2, 3 } }):set(7), vg.concatenate({ b, b }, 2) end)
case("64-bit integers", { given({ 2LL ^ 62 + 1, -2LL ^ 32, 2LL ^ 32 - 1, -1, 0 }, "int64") }, function(x)
  return vg.where(x:lt(0), -x, vg.right_shift(x * x + x, 7)), x:astype "float32"
end)
case("64-bit division", { whole("int64", { 99 }, -2 ^ 50, 2 ^ 50) }, function(x) return x % -77 end, { desktop = true })
case("casts out of range", { given({ -1.9, 300.7, 2 ^ 33 + 2 ^ 10, -2 ^ 63, 2 ^ 70, NAN, -INF, 0 }, "float32") },
  function(x) return x:astype "uint8", x:astype "int64", x:astype "bool" end)
case("float64", { whole("float64", { 130, 131 }) }, function(x)
  return (x / 3):exp():sum(2), x:softmax(), x:matmul(x.T), x:cumsum(1)
end, { desktop = true, tolerance = 1e-14 })

case("sums along every axis", { floats(37, 29, 41) }, function(x)
  return x:sum(), x:sum(1), x:sum(2), x:sum(3), x:sum { axis = { 1, 3 } }
end)
case("many short rows, and a few long columns", { floats(30001, 2) }, function(x) return x:sum(2), x:sum(1) end)
case("integer and bool reductions", { whole("int8", { 300, 301 }) }, function(x)
  return x:sum(), x:min(1), x:gt(8):any(2), x:count_nonzero(2)
end)
case("the first of equal maxima", { floats(211, 209) }, function(x) return x:argmax(), x.T:argmax(), x:argmin(1) end)
case("NaN in reductions", { given({ { 1, NAN, 3, NAN }, { INF, 2, -INF, 0 }, { -INF, -INF, -INF, -INF } }, "float32") },
  function(x) return x:max(2), x:argmax(2), x:sum(2) end)
case("products", { whole("float32", { 500, 4 }, 3, 5) }, function(x) return x:prod(2), x:cumprod(2) end)
case("softmax and variance", { floats(203, 190) }, function(x) return x:softmax(), x:softmax(1), x:var(2) end,
  { tolerance = 1e-5 })
case("rows that are held in registers, and rows too long for that", { floats(3, 8191) }, function(x)
  local results = {}
  for i, length in ipairs { 3, 515, 2047, 4095, 8191 } do results[i] = x[{ {}, { 1, length } }]:copy():softmax() end
  return unpack(results)
end, { tolerance = 1e-5 })
case("rows that hold several values for a while", { floats(9, 301), whole("int64", { 9, 301 }) }, function(x, n)
  local function along(how, y) return vg[how](y, { axis = 2, keepdims = true }) end
  local lowered = x - along("max", x)
  local shifted = n - along("min", lowered:astype "int64")
  return along("sum", shifted):astype "float32" * x + shifted:astype "float32"
end)
case("a reduction over an op that loops", { given({ 1e38, 3e37, -7e36 }, "float32"), positions(9000, 999) },
  function(x, y) return vg.fmod(x:reshape(3, 1), y:astype "float32"):sum(2) end)

case("running totals", { floats(70001), whole("int32", { 9, 700, 5 }) }, function(x, y)
  return x:cumsum(), y:cumsum(2)
end)
case("matmul in tiles", { floats(150, 141), floats(131, 141) }, function(a, b) return a:matmul(b.T) end)
case("batched and thin matmul", { floats(3, 1, 50, 70), floats(2, 70, 6) }, function(a, b) return a:matmul(b) end)
case("matmul with a long k", { floats(9, 9001), floats(9001) }, function(a, v)
  return a:matmul(a.T), a:matmul(v), v:dot(v)
end)
case("integer matmul", { whole("int8", { 70, 67 }, -128, 127) }, function(a) return a:matmul(a.T) end)

case("gathers from a large table", { floats(50000), whole("uint8", { 400, 300 }, 0, 255), positions(999, 400) },
  function(x, m, i) return x[i * 125] + 1, m[i] end)
case("a gather by argmax", { floats(150, 160) }, function(x)
  return x:take_along_axis(x:argmax { axis = 2, keepdims = true }, 2)
end)
case("a few updates", { floats(40000), positions(50, 9), floats(50) }, function(x, i, v)
  return x:at(i * 4000):add(v), x:at(i * 4000):set(v)
end)
case("many updates", { floats(700, 3), positions(9000, 700), floats(9000, 3) }, function(x, i, v)
  return x:at(i):add(v / 3), x:at(i):set(v)
end)
case("many updates of a few packed elements", { whole("int8", { 5 }), positions(70000, 3), whole("int8", { 70000 }) },
  function(x, i, v) return x:at(i):add(v), x:at(i):set(v), x:at(i):max(v) end)

case("the other reductions", { floats(6, 5) }, function(x)
  return x:mean(1), x:std(), x:logsumexp(2), x:log_softmax(), x:gt(-2):all(1)
end, { tolerance = 1e-5 })
case("rearrangements", { floats(6, 5) }, function(x)
  return x:flip(1):roll(2, 2):copy(), x:tile { 2, 1 }, x:repeat_(2, 2), x:pad(1), vg.stack { x, x }, x.T:ravel()
end)
case("selections", { floats(6, 5), whole("int64", { 4 }, 1, 5) }, function(x, i)
  return x:clip(-1, 1), x:take(i, 2), x[{ i, i }], vg.outer(x[1], x[2]), vg.one_hot(i, 5, { dtype = "float32" })
end)
case("creation", { floats(3) }, function(x)
  local options = { dtype = "float32", device = x.device }
  return vg.arange(3, options) + x, vg.eye(3, options) * x, vg.full({ 3 }, 2, options) + vg.ones_like(x)
end)

case("products of a few rows by narrow weights",
  { floats(12, 72), whole("bfloat16", { 70, 72 }), whole("int8", { 72, 501 }) },
  function(x, w, q) return x:matmul(w.T), q.T:matmul(x[{ { 1, 3 } }].T), w:matmul(x[1]) end)
case("a product by the smallest halves", { whole("uint16", { 70, 70 }, 0, 1100), floats(130, 70) },
  function(bits, x) return x[{ { 1, 3 } }]:matmul(bits:view "float16"), bits:view("float16").T:matmul(x.T) end)
case("sorts of long rows", { floats(2, 5003) }, function(x) return x:argsort(), x[1]:sort { descending = true } end)
case("integer updates, which wrap and carry",
  { whole("int64", { 20000 }, -2 ^ 40, 2 ^ 40), positions(9000, 40), whole("int64", { 9000 }, -2 ^ 40, 2 ^ 40) },
  function(x, i, v)
    local few, words, narrow = x[{ { 1, 50 } }], x:astype "int32", v:astype "int32"
    return x:at(i * 500):add(v), few:at(i):add(v), words:at(i * 500):add(narrow), words:at(i * 500):min(narrow),
      few:astype("int32"):at(i):min(narrow), few:astype("uint32"):at(i):max(v:astype "uint32")
  end)

local function compute_all(compute, inputs) return { vg.eval(compute(unpack(inputs))) } end

local function check(c)
  local on_cpu, on_gl = {}, {}
  for i, make in ipairs(c.inputs) do
    on_cpu[i] = vg.eval(make())
    on_gl[i] = on_cpu[i]:to "gl"
  end
  local delta, got = support.stats_delta(function() return compute_all(c.compute, on_gl) end)
  assert(delta.gpu_calls > 0 and delta.cpu_calls + delta.fallbacks == 0, "some of the work ran on the CPU")
  assert(delta.downloads == 0, "something was downloaded")
  for i, want in ipairs(compute_all(c.compute, on_cpu)) do
    assert(got[i].device == "gl" and got[i].dtype == want.dtype, "wrong device or dtype")
    if c.options.tolerance then
      vg.testing.assert_allclose(got[i]:to "cpu", want, { rtol = c.options.tolerance, atol = 0 })
    else
      vg.testing.assert_array_equal(got[i]:to "cpu", want)
    end
  end
end

--- Runs the cases, prints each failure and then the driver's description, and raises if any failed.
--- With `stride`, it takes only one case in that many.
return function(stride)
  local description, failures = vg.devices()[2].description, 0
  for i, c in ipairs(cases) do
    if i % (stride or 1) == 0 and not (c.options.desktop and description:find "OpenGL ES") then
      local ok, message = pcall(check, c)
      if not ok then
        failures = failures + 1
        print(c.name .. ": " .. tostring(message))
      end
    end
  end
  print(description)
  assert(failures == 0, failures .. " cases failed")
end
