-- A script that runs kernels of every form and layout on seeded data, and prints a digest of each result's bits.
-- Specs run it under different settings and compare the lines. With the argument "jit", the work is compiled.
-- A second argument, "brief", keeps only the cases that are split between threads in the most ways.

local ffi = require "ffi"
local support = require "spec.support.init"
local vg = require "vgpu"

local random = support.random(7)

-- Magnitudes vary, so that a sum in another order would round differently.
local function sample(rows, columns, dtype)
  local values = ffi.new("double[?]", rows * columns)
  for i = 0, rows * columns - 1 do values[i] = random.uniform(-1, 1) * 2 ^ random.integer(-40, 2) end
  return vg.frombuffer(values, { dtype = "float64", shape = { rows, columns } }):astype(dtype)
end

local function digest(x)
  local bytes, hash = x:tobytes() .. "\0\0\0", 0ULL
  local words = ffi.cast("const uint32_t *", bytes)
  for i = 0, math.floor(#bytes / 4) - 1 do hash = hash * 1099511628211ULL + words[i] end
  return bit.tohex(hash + #bytes)
end

-- Neighbouring elements leave the loop at different turns.
local decay = vg.vectorize(function(x, y)
  local total = 0
  x = math.abs(x)
  while x > 0.01 do x, total = x * 0.3, total + math.sin(x + y) end
  return total
end)

local works = {
  { "polynomial", function(a, b) return (a * b + 0.3) * a - b / 7 end },
  { "functions", function(a, b) return ((a * 3):tanh() + b:sin() * 2):sigmoid() - (b:abs() + 1):log() end },
  { "choice", function(a, b) return vg.where(a:gt(b), (a * 1e6):astype("int16"), 3) * 5 end },
  { "transposed", function(a, b) return a.T:reshape(b.shape) * 3 + b end },
  { "softmax", function(a, b) return (a * b + a):softmax() end },
  { "column softmax", function(a) return a:softmax { axis = 1 } end },
  { "distance", function(a, b) return (a - b):square():sum() end },
  { "row products", function(a, b) return (a * b):sum(2) end },
  { "column sums", function(a, b) return (a * b + 1):sum(1) end },
  { "plain sums", function(a) return vg.concatenate { a:sum(1), a:sum(2) } end },
  { "product", function(a) return (a / 100 + 1):prod() end },
  { "variance", function(a) return a:var(2) end },
  { "argmax", function(a, b) return (a * 2 + b):argmax(1) end },
  { "cumsum", function(a) return a:cumsum(1) end },
  { "complex", function(a, b) return (vg.complex(a, b) / vg.complex(b, 1 - a)):sum(2) end },
  { "halves", function(a, b) return (a:astype("float16") * 3 + b:astype("bfloat16")):astype("float16"):sum(1) end },
  { "looping kernel", function(a, b) return decay(a, b) end },
}

-- These are never compiled. The rounded values have ties, and zeros of both signs.
local routines = {
  { "complex functions", function(a, b) return vg.complex(a, b):exp():sqrt() end },
  { "sort", function(a) return vg.sort((a * 50):round():ravel()) end },
  { "argsort", function(a) return vg.argsort((a * 50):round(), 2) end },
  { "fft", function(a, b) return vg.fft.fft(vg.complex(a, b)) end },
  { "column rfft", function(a) return vg.fft.rfft(a, { axis = 1 }) end },
  { "convolve", function(a, b) return vg.convolve(a:ravel(), b:ravel()[{ { 1, 9 } }]) end },
  { "conv2d", function(a, b) return vg.conv2d(a[{ vg.newaxis }], b:ravel()[{ { 1, 18 } }]:reshape(2, 1, 3, 3)) end },
}

local function all_works(a, b)
  local results = {}
  for i, work in ipairs(works) do results[i] = work[2](a, b) end
  return results
end

local run = arg[1] == "jit" and vg.jit(all_works) or all_works
local is_brief = arg[2] == "brief"
for _, dtype in ipairs { "float32", not is_brief and "float64" or nil } do
  for _, shape in ipairs { { 150, 1031 }, unpack(is_brief and {} or { { 5, 7 }, { 30011, 3 } }) } do
    local a, b = sample(shape[1], shape[2], dtype), sample(shape[1], shape[2], dtype)
    local function show(work, result) print(work[1], dtype, table.concat(shape, "x"), digest(result)) end
    for i, result in ipairs(run(a, b)) do show(works[i], result) end
    for _, work in ipairs(arg[1] == "jit" and {} or routines) do show(work, work[2](a, b)) end
  end
end
