-- A script that runs kernels of every form and layout on seeded data, and prints a digest of each result's bits.
-- Specs run it under different settings and compare the lines. With the argument "jit", the work is compiled.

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
  local bytes, hash = x:tobytes(), 0ULL
  for i = 1, #bytes do hash = hash * 1099511628211ULL + bytes:byte(i) end
  return bit.tohex(hash)
end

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
  { "product", function(a) return (a / 100 + 1):prod() end },
  { "variance", function(a) return a:var(2) end },
  { "argmax", function(a, b) return (a * 2 + b):argmax(1) end },
  { "cumsum", function(a) return a:cumsum(1) end },
}

local function all_works(a, b)
  local results = {}
  for i, work in ipairs(works) do results[i] = work[2](a, b) end
  return results
end

local run = arg[1] == "jit" and vg.jit(all_works) or all_works
for _, dtype in ipairs { "float32", "float64" } do
  for _, shape in ipairs { { 5, 7 }, { 150, 1031 }, { 30011, 3 } } do
    local results = run(sample(shape[1], shape[2], dtype), sample(shape[1], shape[2], dtype))
    for i, work in ipairs(works) do print(work[1], dtype, table.concat(shape, "x"), digest(results[i])) end
  end
end
