-- Single expressions, plain and under jit, and what a call and a start cost.

local works = {}

function works.add(a, b) return a + b end
function works.exp(x) return x:exp() end
function works.sum(x) return x:sum() end
function works.matmul(a, b) return a:matmul(b) end
function works.softmax(x) return x:softmax() end
function works.multiply_add(a, b) return a * b + a end
function works.arithmetic(a, b, c, d, e) return a * b + c * d - e end
function works.squared_distance(a, b) return (a - b):square():sum() end
function works.gelu(x) return 0.5 * x * (1 + (0.7978845608 * (x + 0.044715 * x * x * x)):tanh()) end

function works.softmax_formula(x)
  local powers = (x - x:max { axis = 2, keepdims = true }):exp()
  return powers / powers:sum { axis = 2, keepdims = true }
end

local LONG, SQUARE, SMALL, TINY = { 2 ^ 20 }, { 1024, 1024 }, { 32, 32 }, { 16 }
local FIVE = { LONG, LONG, LONG, LONG, LONG }
local JAX = { "jax" }

return {
  works = works,
  {
    title = "Plain Lua expressions, against NumPy",
    defaults = { mode = "plain", peers = { "numpy" } },
    { name = "plain gelu formula, 1M", work = "gelu", inputs = { LONG }, target = 5,
      headline = "GELU written as a plain Lua formula, 1M elements" },
    { name = "plain a*b + c*d - e, 1M", work = "arithmetic", inputs = FIVE, target = 3 },
    { name = "plain row softmax, 1024x1024", work = "softmax", inputs = { SQUARE }, target = 5 },
    { name = "plain softmax formula, 1024x1024", work = "softmax_formula", inputs = { SQUARE } },
    { name = "plain matmul, 1024x1024", work = "matmul", inputs = { SQUARE, SQUARE }, target = 0.9 },
    { name = "plain add, 32x32", work = "add", inputs = { SMALL, SMALL }, target = 1 },
    { name = "plain require", work = "load", mode = "startup", target = 10 },
  },
  {
    title = "Expressions under jit",
    defaults = { mode = "jit", peers = { "numpy", "jax", "numba", "numexpr" } },
    { name = "jit exp, 1M", work = "exp", inputs = { LONG }, target = 2 },
    { name = "jit gelu formula, 1M", work = "gelu", inputs = { LONG }, target = 1.3 },
    { name = "jit row softmax, 1024x1024", work = "softmax", inputs = { SQUARE }, target = 2 },
    { name = "jit add, 1M", work = "add", inputs = { LONG, LONG }, target = 0.9,
      headline = "a + b under jit, 1M elements" },
    -- numexpr keeps one running float32 total, which loses digits.
    { name = "jit sum, 1M", work = "sum", inputs = { LONG }, low = 0, tolerance = 2e-3, target = 0.9 },
    { name = "jit sum of squared differences, 1M", work = "squared_distance", inputs = { LONG, LONG },
      tolerance = 2e-3, target = 0.9 },
    { name = "jit cached call, 16 elements", work = "multiply_add", inputs = { TINY, TINY }, peers = JAX, target = 5 },
    { name = "jit first result, warm cache", work = "first_result", mode = "startup", peers = JAX, target = 20,
      headline = "The first jit result in a new process" },
  },
}
