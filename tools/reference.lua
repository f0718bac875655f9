-- Writes the reference page and the definitions for editors, both from the ops themselves.
-- Usage: luajit tools/reference.lua [ROOT], where ROOT is the folder to write under, by default the checkout.

local vg = require "vgpu"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"

local NOTICE = "Written by `make reference` from the definitions in lua/vgpu/ops/: edit those."
local WIDTH = 120

local entries = registry.everything()

local sorted_keys = require("vgpu.core.arguments").sorted_keys

--- The sorted keys of `map`, in lists by what `classify` makes of each; it leaves one out by giving nothing.
local function keys_by(map, classify)
  local lists = {}
  for _, key in ipairs(sorted_keys(map)) do
    local class = classify(key, map[key])
    if class then
      lists[class] = lists[class] or {}
      table.insert(lists[class], key)
    end
  end
  return lists
end

local function fill(words, width)
  local lines = {}
  for _, word in ipairs(words) do
    local fits = #lines > 0 and #lines[#lines] + 1 + #word <= width
    lines[#lines + (fits and 0 or 1)] = fits and lines[#lines] .. " " .. word or word
  end
  return lines
end

local function each(list, format)
  local texts = {}
  for i, item in ipairs(list) do
    texts[i] = format:format(item, item)
  end
  return texts
end

local PAGE_OPENING = [[
# Reference

<!-- %s -->

Each function is `vg.name(x, ...)` and `x:name(...)`. An argument in brackets is optional, and may come in a trailing
table of keywords; its default is in the summary, in parentheses. `shape...` is one list or several numbers. Positions
and axes start at 1, and -1 is the last. `vg.help("name")` and `vgpu ops name` give the same text.

For completion and this text in an editor, add the folder `vgpu/meta` of the installed module (`lua/vgpu/meta` in a
checkout) to `workspace.library` in the settings of the Lua language server.

%s

Constants and namespaces:
%s.
]]

local function page()
  local groups = keys_by(entries, function(name, entry)
    return name == entry.name and entry.group
  end)
  local others = keys_by(entries, function(name, entry)
    return name ~= entry.name and entry.name
  end)
  local function listed(items)
    return (table.concat(fill(items, WIDTH), "\n"):gsub(",$", ""))
  end
  local titles = sorted_keys(groups)
  local lines = {
    PAGE_OPENING:format(
      NOTICE,
      listed(each(titles, "[%s](#%s),")),
      listed(each(sorted_keys(registry.constants), "`%s`,"))
    ),
  }
  for _, title in ipairs(titles) do
    lines[#lines + 1] = ("## %s\n\n| Function | Summary | Other names |\n|---|---|---|"):format(title)
    for _, name in ipairs(groups[title]) do
      local entry = entries[name]
      local summary = entry.summary:gsub("[|*<`\\]", "\\%0")
      if entry.devices and title ~= "system" then summary = ("%s Devices: %s."):format(summary, entry.devices) end
      local spellings = table.concat(each(others[name] or {}, "`%s`"), ", ")
      lines[#lines + 1] = ("| `%s` | %s | %s |"):format(signature.show(entry.signature), summary, spellings)
    end
    lines[#lines + 1] = ""
  end
  return table.concat(lines, "\n")
end

local DEFINITIONS_OPENING = [[
---@meta vgpu
-- The interface of `require "vgpu"`, for the Lua language server.
-- %s

---Most often a tensor, but see each function's summary.
---@alias vgpu.Result vgpu.Array|any

---A tensor or a Ref.
---@class vgpu.Array: vgpu.Functions
---@field shape integer[]
---@field dtype string
---@field ndim integer
---@field size integer
---@field nbytes integer
---@field device string
---@field T vgpu.Array
---@field mT vgpu.Array
---@field [any] vgpu.Result
---@operator len: integer
---@operator unm: vgpu.Array
%s
]]

local function field(name, entry)
  local parsed, parameters = signature.parse(entry.signature), {}
  for i, parameter in ipairs(parsed.names) do
    parameters[i] = parameter .. (parsed.optional[parameter] and "?" or "") .. ": any"
  end
  if parsed.variadic or parsed.spread then parameters[#parameters + 1] = "...: any" end
  return ("---@field %s fun(%s): (vgpu.Result, ...) # %s"):format(name, table.concat(parameters, ", "), entry.summary)
end

local function definitions()
  local operators = each({ "add", "sub", "mul", "div", "mod", "pow" }, "---@operator %s(any): vgpu.Array")
  local lines = { DEFINITIONS_OPENING:format(NOTICE, table.concat(operators, "\n")) }
  local spaces = keys_by(entries, function(name)
    return name:match("^(.*)%.") or "Functions"
  end)
  for _, space in ipairs(sorted_keys(spaces)) do
    lines[#lines + 1] = "---@class vgpu." .. space
    for _, name in ipairs(spaces[space]) do
      lines[#lines + 1] = field(name:match("[^.]*$"), entries[name])
    end
    lines[#lines + 1] = ""
  end
  lines[#lines + 1] = "---@class vgpu: vgpu.Functions"
  for _, name in ipairs(sorted_keys(registry.constants)) do
    lines[#lines + 1] = ("---@field %s %s"):format(name, spaces[name] and "vgpu." .. name or type(vg[name]))
  end
  lines[#lines + 1] = "---@overload fun(name: string, ...: any): (vgpu.Result, ...)\nlocal vg = {}\n\nreturn vg\n"
  return table.concat(lines, "\n")
end

local WRITERS = { ["docs/reference.md"] = page, ["lua/vgpu/meta/vgpu.lua"] = definitions }

for path, write in pairs(WRITERS) do
  local text = write()
  local file = assert(io.open((arg[1] or ".") .. "/" .. path, "wb"))
  assert(file:write(text))
  assert(file:close())
end
