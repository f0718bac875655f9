-- What `vgpu check` times, in float32. Sizes grow until the work takes long enough, so a slow device gets little of it.

local screen = require "vgpu.core.screen"
local vg = require "vgpu"

local LONG_ENOUGH, TRIES = 0.02, 2 -- seconds, and how many of such runs the best is taken from
local COLUMNS, MOST_ROWS, LONGEST_SIDE, MOST_CALLS = 1024, 2 ^ 15, 4096, 1024

-- How many arrays each reads and writes.
local OPS = {
  { "add", 3, function(x, y) return x + y end },
  { "gelu", 2, function(x) return x:gelu() end },
  { "sum", 1, function(x) return x:sum() end },
  { "softmax", 2, function(x) return x:softmax() end },
  { "transpose", 2, function(x) return x.T:copy() end },
}

local function copy(x) return x:copy() end
local function square(x) return x:matmul(x) end
local function increment(x) return x + 1 end

-- The seconds of one call, when many are sent before the device is waited for.
---@param call fun(): any
local function seconds_of(call)
  local function run(calls)
    local start = screen.now()
    for _ = 2, calls do call():free() end
    vg.eval(call()):free()
    return screen.now() - start
  end
  local fallbacks, calls = vg.stats().fallbacks, 1
  run(1)
  local seconds = run(1)
  while seconds < LONG_ENOUGH and calls < MOST_CALLS do
    calls = calls * 4
    seconds = run(calls)
  end
  for _ = 2, TRIES do seconds = math.min(seconds, run(calls)) end
  if vg.stats().fallbacks > fallbacks then error("it fell back to the CPU", 0) end
  return seconds / calls
end

---@param f function
local function seconds_under_jit(f, x, y)
  local compiled = vg.jit(f)
  return seconds_of(function() return compiled(x, y) end)
end

--- The timings of a device, in the order in which they must run. Each gives a line of the report.
---@param device string
---@return {name: string, run: fun(): string}[]
return function(device)
  local function matrix(rows, columns)
    return vg.eval(vg.linspace(-1, 1, rows * columns, { dtype = "float32", device = device }):reshape(rows, columns))
  end

  -- The largest size that is quick, and the seconds that it takes.
  local function grown(size, factor, most, time)
    local seconds = vg.scope(time, size)
    while size * factor <= most and seconds < LONG_ENOUGH / 2 do
      size = size * factor
      seconds = vg.scope(time, size)
    end
    return size, seconds
  end

  local timings, rows, bandwidth = {}, 32, nil ---@type table[], integer, number?
  local function add(name, run) timings[#timings + 1] = { name = name, run = run } end
  local function bytes() return rows * COLUMNS * 4 end

  add("copy", function()
    local seconds
    rows, seconds = grown(rows, 4, MOST_ROWS, function(n) return seconds_under_jit(copy, matrix(n, COLUMNS)) end)
    bandwidth = 2 * bytes() / seconds
    return ("%.2f GB/s read and written, on arrays of %.3g MiB"):format(bandwidth / 1e9, bytes() / 2 ^ 20)
  end)
  for _, op in ipairs(OPS) do
    add(op[1], function()
      local rate = op[2] * bytes() / seconds_under_jit(op[3], matrix(rows, COLUMNS), matrix(rows, COLUMNS))
      local share = bandwidth and (", %.0f%% of copy"):format(100 * rate / bandwidth) or ""
      return ("%.2f GB/s%s"):format(rate / 1e9, share)
    end)
  end
  add("matmul", function()
    local side, seconds = grown(128, 2, LONGEST_SIDE, function(n) return seconds_under_jit(square, matrix(n, n)) end)
    return ("%.2f GFLOP/s at %dx%d"):format(2 * side ^ 3 / seconds / 1e9, side, side)
  end)
  add("launch", function()
    local x, compiled = matrix(1, 4), vg.jit(increment)
    local sent, read = seconds_under_jit(increment, x), seconds_of(function() return vg.eval(compiled(x):to "cpu") end)
    return ("%.1f us, and %.1f us with its result read"):format(sent * 1e6, read * 1e6)
  end)
  return timings
end
