-- Settings, devices, counters, and the functions about functions.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local collector = require "vgpu.core.collector"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local lookup = require "vgpu.names.lookup"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"

local C = engine.C
local define = registry.definer("system", "cpu")

local OPTION_NAMES = { "device", "dtype", "threads", "cache_dir", "gpu_threshold", "software_gpu", "compile" }
local OPTION_TYPES = { threads = "number", gpu_threshold = "number", software_gpu = "boolean" }
local NEVER = 2 ^ 62

---@return table<string, any>
local function current_options()
  ---@type table<string, any>
  local options = { collect = collector.is_automatic }
  for _, name in ipairs(OPTION_NAMES) do
    local text, kind = engine.option(name), OPTION_TYPES[name]
    if kind == "boolean" then
      options[name] = text == "1"
    else
      options[name] = kind == "number" and tonumber(text) or text
    end
  end
  return options
end

---@param name string
---@param value any
---@return string
local function option_text(name, value)
  local kind = OPTION_TYPES[name]
  if kind == "boolean" then return arguments.flag(value, name) and "1" or "0" end
  if kind ~= "number" then return arguments.text(value, name) end
  local number = arguments.number(value, name)
  return ("%.0f"):format(arguments.integer(number > NEVER and NEVER or number, name))
end

---@param ... any
local function set_options(...)
  for i, name in ipairs(OPTION_NAMES) do
    local value = select(i, ...)
    if not rawequal(value, nil) then engine.check(C.vg_set_option(name, option_text(name, value))) end
  end
  collector.is_automatic = arguments.flag(select(#OPTION_NAMES + 1, ...), "collect", collector.is_automatic)
end

define(
  "config(" .. table.concat(OPTION_NAMES, "?, ") .. "?, collect?)",
  "Changes the given settings, and returns them all.",
  function(...)
    local before = current_options()
    local ok, problem = pcall(set_options, unpack({ ... }, 1, #OPTION_NAMES + 1))
    if ok then return current_options() end
    for _, name in ipairs(OPTION_NAMES) do
      C.vg_set_option(name, option_text(name, before[name]))
    end
    error(problem, 0)
  end
)

define("devices()", "A list of {name, description, hardware} for the CPU and each usable GPU.", function()
  ---@type any
  local info = ffi.new("vg_device_info")
  local devices = {}
  for number = 1, C.vg_device_count() do
    if C.vg_describe_device(info, number) == 0 then
      local name, description = ffi.string(info.name), ffi.string(info.description)
      devices[#devices + 1] = { name = name, description = description, hardware = info.hardware }
    end
  end
  return devices
end)

local COUNTERS = "compiles cache_hits disk_hits kernels cpu_calls gpu_calls fallbacks uploads downloads bytes_copied "
  .. "live_bytes peak_bytes"

local stats = define(
  "stats()",
  "A snapshot of the counters: compiles, dispatches, fallbacks, memory and more.",
  function()
    ---@type any
    local value = ffi.new("int64_t[1]")
    ---@type table<string, any>
    local counters = { op_calls = {} }
    for name in COUNTERS:gmatch("%S+") do
      engine.check(C.vg_stat(value, name))
      counters[name] = tonumber(value[0])
    end
    counters.dispatches = counters.cpu_calls + counters.gpu_calls
    for name, count in pairs(registry.calls) do
      counters.op_calls[name] = registry.find(name).group ~= "system" and count or nil
    end
    return counters
  end
)

---@param calls table<string, integer>
---@return string
local function busiest(calls)
  local names = {}
  for name in pairs(calls) do
    names[#names + 1] = name
  end
  table.sort(names, function(a, b)
    return calls[a] > calls[b] or (calls[a] == calls[b] and a < b)
  end)
  for i, name in ipairs(names) do
    names[i] = ("%s %d"):format(name, calls[name])
  end
  return #names == 0 and "none" or table.concat(names, ", ", 1, math.min(#names, 8))
end

define("report()", "The counters, as readable text.", function()
  local s, megabyte = stats(), 2 ^ 20
  return table.concat({
    ("kernels     %d loaded; %d compiles, %d cache hits, %d disk hits"):format(
      s.kernels,
      s.compiles,
      s.cache_hits,
      s.disk_hits
    ),
    ("dispatches  %d: %d on the CPU, %d on a GPU; %d fallbacks"):format(
      s.dispatches,
      s.cpu_calls,
      s.gpu_calls,
      s.fallbacks
    ),
    ("transfers   %d uploads, %d downloads"):format(s.uploads, s.downloads),
    ("memory      %.1f MiB live, %.1f MiB at the peak, %.1f MiB copied"):format(
      s.live_bytes / megabyte,
      s.peak_bytes / megabyte,
      s.bytes_copied / megabyte
    ),
    "op calls    " .. busiest(s.op_calls),
  }, "\n")
end)

define("clear(disk?)", "Forgets loaded kernels; with disk = true, empties the disk cache too.", function(disk)
  C.vg_clear(arguments.flag(disk, "disk"))
end)

define("cache_usage()", "The disk cache's {dir, entries, bytes}.", function()
  ---@type any
  local figures = ffi.new("int64_t[2]")
  C.vg_cache_usage(figures, figures + 1)
  return { dir = engine.option("cache_dir"), entries = tonumber(figures[0]), bytes = tonumber(figures[1]) }
end)

local dispatch = define("dispatch(name, ...)", "Calls the op of that name.", function(name, ...)
  return lookup.resolve(name)(...)
end)
registry.find("dispatch").public = dispatch -- a wrapper would put its own name on the op's errors

define("register(name, fn, doc?)", "Adds an op, which shadows any built-in of that name.", function(name, fn, doc)
  if not arguments.text(name, "the name"):find("^[%a_][%w_.]*$") then errors.raise("'%s' is not a valid name", name) end
  if registry.constants[name] then errors.raise("'%s' is a constant or a namespace, not an op", name) end
  arguments.callable(fn, "the op")
  local summary, calls = doc and arguments.text(doc, "doc") or "A registered op.", registry.calls
  local function public(...)
    calls[name] = (calls[name] or 0) + 1
    return fn(...)
  end
  registry.registered[name] =
    { name = name, group = "registered", signature = name .. "(...)", summary = summary, body = fn, public = public }
  lookup.forget(name)
  return public
end)

define("has(name)", "Whether there is an op, constant or namespace of that name.", function(name)
  return type(name) == "string" and (registry.find(name) or registry.constants[name]) ~= nil
end)

define("list_ops()", "Every name, as {group = {names}}.", function()
  local groups = {}
  for name, entry in pairs(registry.everything()) do
    groups[entry.group] = groups[entry.group] or {}
    table.insert(groups[entry.group], name)
  end
  for _, names in pairs(groups) do
    table.sort(names)
  end
  return groups
end)

---@param name string
---@param value any
---@return string
local function describe_constant(name, value)
  local members = {}
  for known in pairs(registry.everything()) do
    if known:sub(1, #name + 1) == name .. "." then members[#members + 1] = known end
  end
  table.sort(members)
  return ("%s\n  %s"):format(
    name,
    #members > 0 and "A namespace: " .. table.concat(members, ", ") or "A constant: " .. tostring(value)
  )
end

define("help(name)", "An op's signature, summary, options and devices, as text.", function(name)
  local constant = registry.constants[arguments.text(name, "the name")]
  if constant then return describe_constant(name, constant) end
  local entry = registry.find(name) or lookup.refuse(name, registry.constants)
  local lines = { signature.show(entry.signature), "  " .. entry.summary }
  if entry.name ~= name then lines[#lines + 1] = ("  %s is another name for %s."):format(name, entry.name) end
  for _, line in ipairs(registry.registered[name] and {} or host.modules["vgpu.names.usage"].lines(entry)) do
    lines[#lines + 1] = line
  end
  lines[#lines + 1] = "  Devices: " .. (entry.devices or "cpu, gl")
  return table.concat(lines, "\n")
end)
