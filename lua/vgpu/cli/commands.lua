-- The subcommands: vgpu info, vgpu check, vgpu ops and vgpu cache.

local pretty = require "vgpu.cli.pretty"
local vg = require "vgpu"
local pairs = require "vgpu.core.pairs"

local commands = {}

---@param label string
local function row(label, format, ...) print(("%-9s"):format(label) .. format:format(...)) end

---@param usage {entries: integer, bytes: integer}
local function show_usage(usage)
  local is_large = usage.bytes >= 2 ^ 20
  local size = is_large and ("%.1f MiB"):format(usage.bytes / 2 ^ 20) or ("%.0f KiB"):format(usage.bytes / 2 ^ 10)
  return ("%d kernel%s, %s"):format(usage.entries, usage.entries == 1 and "" or "s", size)
end

local function describe_cache()
  local usage = vg.cache_usage()
  return usage.dir == "" and "no folder; set VGPU_CACHE_DIR" or ("%s: %s"):format(usage.dir, show_usage(usage))
end

function commands.info()
  local config, devices = vg.config(), vg.devices()
  row("vgpu", "%s on %s, %s %s", vg.version, jit.version, jit.os, jit.arch)
  row("config", "device %s, dtype %s", config.device, config.dtype)
  for _, device in ipairs(devices) do
    local is_software = device.name ~= "cpu" and not device.hardware
    row(device.name, "%s%s", device.description, is_software and " (software rendering)" or "")
  end
  if #devices == 1 then
    local _, reason = pcall(vg.config, { device = "gl" })
    row("gl", "not available: %s", (tostring(reason):gsub("^.-config: ", "")))
  end
  row("cache", "%s", describe_cache())
end

function commands.check()
  commands.info()
  require "vgpu.cli.check"()
end

---@param name string? an op to describe, in place of the list
function commands.ops(name)
  if name then return print(vg.help(name)) end
  local groups, titles = vg.list_ops(), {}
  for title in pairs(groups) do titles[#titles + 1] = title end
  table.sort(titles)
  for _, title in ipairs(titles) do
    if #groups[title] > 0 then print(("%s:\n%s"):format(title, pretty.fill(groups[title], " ", "  "))) end
  end
end

---@param action "clear"?
function commands.cache(action)
  if not action then return print(describe_cache()) end
  local before = vg.cache_usage()
  vg.clear { disk = true }
  local after = vg.cache_usage()
  print("removed " .. show_usage { entries = before.entries - after.entries, bytes = before.bytes - after.bytes })
  if after.entries > 0 then error(("%s could not be removed from %s"):format(show_usage(after), after.dir), 0) end
end

return commands
