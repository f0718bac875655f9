-- What `vgpu check` compares. A case's `run` takes `put`, which makes a tensor from the CPU one of the device and dtype
-- under test, and returns a table of named results. The sizes are odd ones, which leave tiles and vectors part full.

local vg = require "vgpu"

---@alias vgpu.cli.Put fun(x: any, dtype: string?): any
---@alias vgpu.cli.Results table<string, any>

---@class vgpu.cli.Case
---@field name string
---@field ulps number how far a result may be from the reference, in units of its last place
---@field floor number? a result that is smaller than this, as after cancelling, may be as far off as one of this size
---@field run fun(put: vgpu.cli.Put): vgpu.cli.Results
---@field in_lua? fun(): table<string, number[]> the same results from plain Lua, to which the CPU is held

local SPECIAL = { vg.nan, vg.inf, -vg.inf, 0, -1 / math.huge, 1, -1, 0.5, -2.5, 3, 100.25, 2 ^ 100, -2 ^ -60 }

-- Whole numbers below `limit`, in no order.
---@param count integer
---@param limit integer
local function scrambled(count, limit)
  local i = vg.arange(count, { dtype = "float64" })
  return (i * i * 31 + i * 7919) % 1000003 % limit
end

-- Numbers from -1 to 1 that float32 holds exactly.
---@param rows integer
---@param columns integer
local function noise(rows, columns) return (scrambled(rows * columns, 4099) / 2048 - 1):reshape(rows, columns) end

---@param put vgpu.cli.Put
local function special_pairs(put)
  local values = vg.array(SPECIAL, { dtype = "float64" })
  return put(values:repeat_(#SPECIAL)), put(values:tile { #SPECIAL })
end

---@param count integer
---@param make fun(i: integer): number
local function list_of(count, make)
  local list = {}
  for i = 1, count do list[i] = make(i) end
  return list
end

---@param count integer
---@param term fun(i: integer): number
local function sum_of(count, term)
  local total = 0
  for i = 1, count do total = total + term(i) end
  return total
end

---@param n number
local function steps_to_one(n)
  local steps = 0
  while n > 1 do
    n = n % 2 == 0 and n / 2 or 3 * n + 1
    steps = steps + 1
  end
  return steps
end

---@param n number
local function count_up(n)
  local total = 0
  for _ = 1, n do total = total + 1 end
  return total
end

local FUNCTIONS = { "exp", "log", "sin", "tanh", "sqrt" }

---@type vgpu.cli.Case[]
return {
  {
    name = "special values",
    ulps = 2,
    run = function(put)
      local a, b = special_pairs(put)
      return {
        add = a + b, multiply = a * b, divide = a / b, maximum = a:maximum(b), ["a - a"] = a - a, floor = a:floor(),
        ["where(a < b, a, b)"] = vg.where(a:lt(b), a, b), ["a < b and a < 1"] = a:lt(b):logical_and(a:lt(1)),
      }
    end,
  },
  {
    name = "functions",
    ulps = 12,
    run = function(put)
      local x, results = put(vg.concatenate { vg.array(SPECIAL), noise(1, 999)[1] * 20 }), {}
      for _, name in ipairs(FUNCTIONS) do results[name] = vg[name](x) end
      return results
    end,
    in_lua = function()
      local x, results = vg.concatenate { vg.array(SPECIAL), noise(1, 999)[1] * 20 }:tolist(), {}
      for _, name in ipairs(FUNCTIONS) do results[name] = list_of(#x, function(i) return math[name](x[i]) end) end
      return results
    end,
  },
  {
    name = "reductions",
    ulps = 64,
    floor = 1,
    run = function(put)
      local x = put(noise(301, 1003))
      return { sum = x:sum(), ["sums of columns"] = x:sum(1), argmax = x:argmax(2), cumsum = x[1]:cumsum() }
    end,
    in_lua = function()
      local x = noise(301, 1003):tolist()
      local columns = list_of(1003, function(j) return sum_of(301, function(i) return x[i][j] end) end)
      return { sum = { sum_of(1003, function(j) return columns[j] end) }, ["sums of columns"] = columns }
    end,
  },
  {
    name = "softmax",
    ulps = 64,
    run = function(put) return { softmax = put(noise(37, 1003) * 4):softmax() } end,
  },
  {
    name = "transpose",
    ulps = 0,
    run = function(put) return { ["x.T + y"] = put(noise(301, 203)).T + put(noise(203, 301)) } end,
  },
  {
    name = "matmul",
    ulps = 256,
    floor = 16,
    run = function(put)
      local a, b, long = put(noise(131, 259)), put(noise(259, 141)), put(noise(19, 5003))
      return { square = a:matmul(b), ["long and transposed"] = long:matmul(long.T), vector = a:matmul(a[1]) }
    end,
    in_lua = function()
      local a, b = noise(131, 259):tolist(), noise(259, 141):tolist()
      local function element(at)
        local i, j = math.floor((at - 1) / 141) + 1, (at - 1) % 141 + 1
        return sum_of(259, function(k) return a[i][k] * b[k][j] end)
      end
      return { square = list_of(131 * 141, element) }
    end,
  },
  {
    name = "updates",
    ulps = 0,
    run = function(put)
      local at, values, x = put(scrambled(5003, 97) + 1, "int32"), put(scrambled(5003, 13)), put(vg.arange(97))
      local counts = put(vg.zeros(97), "int32"):at(at):add(1)
      return { add = x:at(at):add(values), set = x:at(at):set(values), counts = counts, gather = x[at] }
    end,
  },
  {
    name = "sort",
    ulps = 0,
    run = function(put) return { argsort = put(noise(1, 20011)[1]):argsort() } end,
  },
  {
    name = "fft",
    ulps = 16,
    floor = 32,
    run = function(put) -- lengths with small factors, and with none
      return { ["420"] = vg.fft.rfft(put(noise(3, 420))):real(), ["331"] = vg.fft.fft(put(noise(3, 331))):imag() }
    end,
  },
  {
    name = "solve",
    ulps = 16,
    floor = 1,
    run = function(put) -- the rows must be exchanged
      local a = noise(301, 25):reshape(301, 5, 5) + 8 * vg.eye(5, { dtype = "float64" }):flip(1)
      return { solve = vg.linalg.solve(put(a), put(noise(5, 3))) }
    end,
  },
  {
    name = "a kernel",
    ulps = 0,
    run = function(put)
      local lengths = put(scrambled(999, 20011)) -- long enough to pause, on any GPU
      return { steps = vg.vectorize(steps_to_one)(put(vg.arange(1, 1000))), long = vg.vectorize(count_up)(lengths) }
    end,
    in_lua = function() return { steps = list_of(999, steps_to_one) } end,
  },
}
