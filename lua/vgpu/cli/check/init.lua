-- vgpu check: holds each GPU to the CPU's results, and the CPU to plain Lua's; then times each. Every line is printed
-- as soon as it is known, so that a driver that crashes or hangs still leaves a report.

local cases = require "vgpu.cli.check.cases"
local engine = require "vgpu.core.engine"
local ffi = require "ffi"
local pairs = require "vgpu.core.pairs"
local screen = require "vgpu.core.screen"
local timings_of = require "vgpu.cli.check.timings"
local vg = require "vgpu"

-- No step starts after this, which leaves the last one time to end within the minute.
local SECONDS = 45
local VARIABLES = { "VGPU_GL", "VGPU_SIMD", "VGPU_BLAS", "VGPU_CC", "GALLIUM_DRIVER", "MESA_LOADER_DRIVER_OVERRIDE" }

---@class vgpu.cli.Tally
---@field agreed integer
---@field failed integer
---@field left_out integer
---@field devices string[] the names of those that were checked
---@field has_gpu boolean whether one of them is a hardware GPU

---@param label string
---@param text string
local function row(label, text)
  io.stdout:write(("  %-24s %s\n"):format(label, text))
  io.stdout:flush()
end

---@param problem any
local function first_line(problem) return (tostring(problem):gsub("^%S+%.lua:%d+: ", ""):match "[^\n]*") end

---@param x any a tensor or a list
---@return number[]
local function numbers_of(x) return type(x) == "table" and x or x:to("cpu"):astype("float64"):reshape(-1):tolist() end

-- Many GPUs flush what is below the normal numbers to zero, so a difference that small is none.
---@param case vgpu.cli.Case
---@param dtype string
---@return string? difference the first, if there is any
local function compare(case, dtype, got, want)
  local limits, wrong, first = vg.finfo(dtype), 0, nil
  for i, wanted in ipairs(want) do
    local allowed = case.ulps * limits.eps * math.max(math.abs(wanted), case.floor or 0) + limits.tiny
    local is_same = got[i] == wanted or (got[i] ~= got[i] and wanted ~= wanted)
    if not (is_same or allowed < math.huge and math.abs(got[i] - wanted) <= allowed) then
      wrong, first = wrong + 1, first or i
    end
  end
  if not first then return nil end
  return ("%d of %d differ; number %d is %.17g, not %.17g"):format(wrong, #want, first, got[first], want[first])
end

---@param case vgpu.cli.Case
---@param device string
---@param dtype string
---@return vgpu.cli.Results
local function results_on(case, device, dtype)
  return case.run(function(x, own_dtype) return vg.eval(x:astype(own_dtype or dtype)):to(device) end)
end

-- Raises, with all that is wrong.
---@param case vgpu.cli.Case
---@param device string
---@param dtype string
local function run_case(case, device, dtype)
  local fallbacks, problems = vg.stats().fallbacks, {}
  local got = results_on(case, device, dtype)
  for name, want in pairs(device == "cpu" and case.in_lua() or results_on(case, "cpu", dtype)) do
    if type(want) == "table" then want = vg.array(want):astype(dtype) end
    local difference = compare(case, dtype, numbers_of(got[name]), numbers_of(want))
    if difference then problems[#problems + 1] = name .. ": " .. difference end
  end
  table.sort(problems)
  if vg.stats().fallbacks > fallbacks then problems[#problems + 1] = "it fell back to the CPU" end
  if #problems > 0 then error(table.concat(problems, "; "), 0) end
end

-- Runs a step unless it is too late, and prints its line. Returns whether it ran and succeeded.
---@param tally vgpu.cli.Tally
---@param deadline number
---@param label string
---@param step fun(): string?
local function attempt(tally, deadline, label, step)
  if screen.now() > deadline then
    tally.left_out = tally.left_out + 1
    row(label, "left out, for lack of time")
    return false
  end
  local succeeded, text = pcall(vg.scope, step)
  if not succeeded then tally.failed = tally.failed + 1 end
  row(label, succeeded and (text or "agrees") or "FAILED: " .. first_line(text))
  return succeeded
end

---@param tally vgpu.cli.Tally
---@param deadline number
---@param device string
---@param dtype string
local function compare_all(tally, deadline, device, dtype)
  for _, case in ipairs(cases) do
    local function step() run_case(case, device, dtype) end
    if (device ~= "cpu" or case.in_lua) and attempt(tally, deadline, case.name .. ", " .. dtype, step) then
      tally.agreed = tally.agreed + 1
    end
  end
end

---@param device string
local function limits_of(device)
  local lines = ffi.new "char[1024]"
  engine.check(engine.C.vg_device_limits(lines, ffi.sizeof(lines), device))
  return ffi.string(lines)
end

---@param device string
local function describe_denormals(device)
  local halved = vg.array({ vg.finfo("float32").tiny }, { dtype = "float32", device = device }) * 0.5
  return halved:item() > 0 and "kept in float32" or "flushed to zero in float32"
end

-- float64 comes last, since its shaders are the slowest to compile.
---@param tally vgpu.cli.Tally
---@param deadline number
---@param device {name: string, description: string, hardware: boolean}
local function check_device(tally, deadline, device)
  local name, fallbacks = device.name, vg.stats().fallbacks
  print(("\n%s against %s"):format(name, name == "cpu" and "plain Lua" or "the CPU"))
  if not device.hardware then row("renderer", "software: its speeds are the CPU's, and say nothing of a GPU") end
  compare_all(tally, deadline, name, "float32")
  attempt(tally, deadline, "denormals", function() return describe_denormals(name) end)
  for _, timing in ipairs(timings_of(name)) do attempt(tally, deadline, timing.name, timing.run) end
  local limits = limits_of(name)
  if name == "cpu" or limits:find "native float64" then
    compare_all(tally, deadline, name, "float64")
  else
    row("float64", "not compared: it runs on the CPU")
  end
  for line in limits:gmatch "[^\n]+" do row("limits", line) end
  if name ~= "cpu" then row("fallbacks", tostring(vg.stats().fallbacks - fallbacks)) end
end

local function describe_system()
  local file = io.open "/proc/sys/kernel/osrelease"
  local words = { "kernel " .. (file and file:read() or "unknown") }
  if file then file:close() end
  for _, name in ipairs(VARIABLES) do words[#words + 1] = os.getenv(name) and name .. "=" .. os.getenv(name) end
  return table.concat(words, ", ")
end

---@param chosen string a device's name, or "auto" for all
---@return vgpu.cli.Tally
local function check_devices(chosen)
  local devices, deadline = {}, screen.now() + SECONDS
  local tally = { agreed = 0, failed = 0, left_out = 0, devices = {}, has_gpu = false }
  for _, device in ipairs(vg.devices()) do
    if chosen == "auto" or chosen == device.name then devices[#devices + 1] = device end
  end
  for i, device in ipairs(devices) do
    check_device(tally, screen.now() + (deadline - screen.now()) / (#devices - i + 1), device)
    tally.devices[i], tally.has_gpu = device.name, tally.has_gpu or device.name ~= "cpu" and device.hardware
  end
  return tally
end

-- The report's last line, which must not need the rest to be understood.
---@param tally vgpu.cli.Tally
---@return string verdict
---@return string? problem
local function judge(tally)
  if tally.failed > 0 then return "FAILED", "the check failed; please send this report to vgpu's authors" end
  if tally.left_out > 0 then
    return "INCOMPLETE", "the check ran out of time; run it again, as what it has compiled is kept"
  end
  local caveat = tally.has_gpu and "" or "; no hardware GPU was checked"
  return "passed on " .. table.concat(tally.devices, ", ") .. caveat
end

--- Prints the report, and raises unless every step ran and succeeded.
return function()
  local start, before = screen.now(), vg.config()
  print("system   " .. describe_system())
  vg.config { device = "cpu", dtype = "float64", compile = "wait" }
  local tally = check_devices(before.device)
  vg.config { device = before.device, dtype = before.dtype, compile = before.compile }
  print(("\n%d agreed, %d failed, %d left out, in %.0f s"):format(
    tally.agreed, tally.failed, tally.left_out, screen.now() - start))
  local verdict, problem = judge(tally)
  print(verdict)
  io.stdout:flush()
  if problem then error(problem, 0) end
end
