-- The part of a function's help that lists its options and shows a call, from the table in meanings.lua.

local meanings = require "vgpu.names.meanings"
local signature = require "vgpu.names.signature"

local usage = {}

---@alias vgpu.Meaning {example: string, text: string}

---@type table<string, {options: table<string, vgpu.Meaning>, extra: string[], call: string?}>
local sections = {}

do
  local open = {}
  for line in meanings:gsub("\n +", " "):gmatch("[^\n]+") do
    local owners, call = line:match("^%[(.*)%]$"), line:match("^> (.*)")
    local mark, name, example, text = line:match("^(%+?)([%w_]+) = (.-) | (.*)$")
    assert(owners or call or name, line)
    if owners then
      open = {}
    end
    for owner in (owners or ""):gmatch("%S+") do
      sections[owner] = sections[owner] or { options = {}, extra = {} }
      open[#open + 1] = sections[owner]
    end
    for _, section in ipairs(open) do
      section.call = call or section.call
      if name then
        section.options[name] = { example = example, text = text }
      end
      section.extra[#section.extra + 1] = mark == "+" and name or nil
    end
  end
end

---An entry's options in order. One that the table lacks has only its name.
---@param entry vgpu.Entry
---@return {name: string, example: string?, text: string?}[]
function usage.options(entry)
  local parsed, own, names, listed = signature.parse(entry.signature), sections[entry.name], {}, {}
  for _, name in ipairs(parsed.names) do
    names[#names + 1] = parsed.optional[name] and name or nil
  end
  for _, name in ipairs(own and own.extra or {}) do
    names[#names + 1] = name
  end
  for i, name in ipairs(names) do
    local found
    for _, owner in ipairs { entry.name, "@" .. entry.group, "*" } do
      found = found or sections[owner] and sections[owner].options[name]
    end
    listed[i] = { name = name, example = found and found.example, text = found and found.text }
  end
  return listed
end

---@param entry vgpu.Entry
---@return string[] lines none if it has no options
function usage.lines(entry)
  local options, lines = usage.options(entry), { "  Options:" }
  if #options == 0 then
    return {}
  end
  for _, option in ipairs(options) do
    lines[#lines + 1] = "    " .. option.name .. (option.text and ": " .. option.text or "")
  end
  local parsed, call = signature.parse(entry.signature), sections[entry.name] and sections[entry.name].call
  local args = { unpack(parsed.names, 1, parsed.required) }
  args[#args + 1] = ("{%s = %s}"):format(options[1].name, options[1].example or "...")
  lines[#lines + 1] = "  Example: " .. (call or ("vg.%s(%s)"):format(entry.name, table.concat(args, ", ")))
  return lines
end

return usage
