-- vg.profile. The engine times its steps (see engine/device/profile.h). After each call into it, this takes those
-- times, and puts whatever has no line of its own down to the line that made the call.

local ffi = require "ffi"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local lines = require "vgpu.trace.lines"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local C = engine.C
local MOST_ENTRIES_SHOWN, MOST_LINES_SHOWN = 20, 10

---@class vgpu.ProfileEntry
---@field kind "kernel"|"routine"|"copy"|"loop"|"compile"|"trace"|"call"
---@field what string
---@field line? string
---@field device string
---@field calls integer
---@field seconds number

---@class vgpu.Profile
---@field [integer] vgpu.ProfileEntry the slowest first
---@field lines {line: string, seconds: number}[] the slowest first
---@field seconds number

local function show_time(seconds)
  if seconds >= 1 then return ("%.2f s "):format(seconds) end
  return seconds >= 1e-3 and ("%.2f ms"):format(seconds * 1e3) or ("%.1f us"):format(seconds * 1e6)
end

local function add_rows(rows, list, most, total, describe)
  local function add(seconds, rest)
    rows[#rows + 1] = ("%10s %4.0f%%  %s"):format(show_time(seconds), 100 * seconds / total, rest)
  end
  local left_out = 0
  for i, item in ipairs(list) do
    if i <= most then add(item.seconds, describe(item)) end
    left_out = left_out + (i > most and item.seconds or 0)
  end
  if #list > most then add(left_out, ("in %d more"):format(#list - most)) end
end

local Profile = {}

function Profile.__tostring(self)
  local width = #"line"
  for i = 1, math.min(#self, MOST_ENTRIES_SHOWN) do
    width = math.max(width, #(self[i].line or ""))
  end
  local function columns(calls, device, line, kind, what)
    return ("%7s  %-6s  %s%s  %-7s  %s"):format(calls, device, line, (" "):rep(width - #line), kind, what)
  end
  local rows = { "      time share  " .. columns("calls", "device", "line", "kind", "what") }
  add_rows(rows, self, MOST_ENTRIES_SHOWN, self.seconds, function(entry)
    return columns(entry.calls, entry.device, entry.line or "", entry.kind, entry.what)
  end)
  rows[#rows + 1] = ("%10s in all; by line:"):format(show_time(self.seconds))
  add_rows(rows, self.lines, MOST_LINES_SHOWN, self.seconds, function(item)
    return item.line
  end)
  return table.concat(rows, "\n")
end

-- `found` is a list of entries, and also finds them by key.
local function add(found, kind, what, line, device, calls, seconds)
  local key = ("%s %s %s %s"):format(kind, device, line or "", what)
  local entry = found[key] or { kind = kind, what = what, line = line, device = device, calls = 0, seconds = 0 }
  if not found[key] then
    found[key], found[#found + 1] = entry, entry
  end
  entry.calls, entry.seconds = entry.calls + calls, entry.seconds + seconds
end

-- What the engine did not time is the rest of the call, and the Lua that ran before it.
local function take_times(found)
  local rest, where, name = C.vg_profile_pause(), errors.find_caller()
  local line = where ~= "" and where:sub(1, -3) or nil
  lines.note()
  ---@type any
  local entry, position = ffi.new("vg_profile_entry"), 0
  while C.vg_profile_entry_at(entry, position) do
    local kind, what, device = ffi.string(entry.kind), ffi.string(entry.what), ffi.string(entry.device)
    local own_line = kind ~= "compile" and (lines.names[entry.line] or line) or nil
    add(found, kind, what, own_line, device, entry.calls, entry.seconds)
    position = position + 1
  end
  if tracing.depth > 0 then
    add(found, "trace", "recording ops", nil, "cpu", 1, rest)
  else
    add(found, "call", name and name ~= "profile" and name .. ", and the Lua before it" or "Lua", line, "cpu", 1, rest)
  end
  C.vg_profile_resume()
end

local function slower(a, b)
  return a.seconds > b.seconds
end

local function summarise(found)
  local profile, by_line = { lines = {}, seconds = 0 }, {}
  for i, entry in ipairs(found) do
    profile[i], profile.seconds = entry, profile.seconds + entry.seconds
    local line = entry.line
    if line and not by_line[line] then
      by_line[line] = { line = line, seconds = 0 }
      table.insert(profile.lines, by_line[line])
    end
    if line then by_line[line].seconds = by_line[line].seconds + entry.seconds end
  end
  table.sort(profile, slower)
  table.sort(profile.lines, slower)
  return setmetatable(profile, Profile)
end

local is_open = false

---@param f function
---@param ... any
---@return vgpu.Profile
return function(f, ...)
  if is_open then errors.raise("a profile is already open") end
  local found, args, count, on_call = {}, { ... }, select("#", ...), engine.on_call
  local ok, problem = host.protect(function()
    is_open = true
    engine.check(C.vg_profile_open())
    function engine.on_call()
      if not host.in_finaliser() then take_times(found) end
    end
    local results = tracing.call_without_yielding(function()
      return { f(unpack(args, 1, count)) }
    end)
    take_times(found)
    for _, result in ipairs(values.find_handles(results)) do -- what is deferred has yet to take its time
      if result._node ~= nil and not values.is_ref(result) then values.computed(result) end
    end
  end, function()
    is_open, engine.on_call = false, on_call
    C.vg_profile_close()
  end)
  if ok then return summarise(found) end
  if type(problem) == "string" and problem:find("attempt to yield") then errors.raise("f cannot yield") end
  error(problem, 0)
end
