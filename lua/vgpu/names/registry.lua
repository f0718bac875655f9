-- Every public name: where it is defined, how it is found, and the wrapper that users call it through.

local directory = require "vgpu.names.directory"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local pairs = require "vgpu.core.pairs"
local signature = require "vgpu.names.signature"
local values = require "vgpu.core.values"

local present, present_all = values.present, values.present_all

local registry = {}

---@class vgpu.Entry
---@field name string
---@field group string
---@field signature string
---@field summary string
---@field devices? string where it runs, if not on every device
---@field body function what the library itself calls: positional arguments only, and tensors out
---@field dress? fun(public: function): any makes what users get of that function, if it is to be more
---@field public public? function what users call, made on first use

---@type table<string, vgpu.Entry>
local builtins = {}
---@type table<string, string>
local aliases = {}
---@type table<string, vgpu.Entry>
registry.registered = {}
---How often users have called each name.
---@type table<string, integer>
registry.calls = {}
---The fields of `vg` that are not functions.
---@type table<string, any>
registry.constants = {}

---@param group string
---@param devices? string
---@return fun(text: string, summary: string, body: function): function define takes a signature, and returns the body
function registry.definer(group, devices)
  return function(text, summary, body)
    local name = text:match("^[%w_.]+")
    builtins[name] = { name = name, group = group, signature = text, summary = summary, devices = devices, body = body }
    return body
  end
end

---@param name string
---@param others string its other names, separated by spaces
function registry.alias(name, others)
  for other in others:gmatch("%S+") do
    aliases[other] = name
  end
end

---Loads the module that the directory lists the name under, if there is one.
---@param name string
local function load_home(name)
  if name:find(" ", 1, true) then return end
  local word = " " .. name .. " "
  for _, listing in ipairs(directory) do
    if listing[2]:find(word, 1, true) then return host.modules[listing[1]] end
  end
end

---@param name string
---@return vgpu.Entry?
local function find_builtin(name)
  if not (builtins[name] or aliases[name]) then load_home(name) end
  return builtins[name] or (aliases[name] and find_builtin(aliases[name]))
end

registry.find_builtin = find_builtin

---@param name string
---@return vgpu.Entry?
function registry.find(name)
  return registry.registered[name] or find_builtin(name)
end

---@return table<string, vgpu.Entry> entries by every name that finds one
function registry.everything()
  for _, listing in ipairs(directory) do
    assert(host.modules[listing[1]])
  end
  local entries = {}
  for _, names in ipairs { builtins, aliases, registry.registered } do
    for name in pairs(names) do
      entries[name] = registry.find(name)
    end
  end
  return entries
end

---The built-in functions, for the library's own use: users' registrations never shadow these.
---@type table<string, function>
registry.library = setmetatable({}, {
  __index = function(library, name)
    library[name] = assert(find_builtin(name), name).body
    return library[name]
  end,
})

---@param ... any results
---@return integer count
---@return any result the only one, or else a list of them
local function gather(...)
  local count, first = select("#", ...), ...
  if count == 1 then return count, first end
  return count, count > 0 and { present_all(...) } or nil
end

-- It is the wrapper's frame that gives errors their name and the user's line, so it makes no tail call to the body.
-- Nor does it make one for a single result, since a trace that began inside the body could not follow it.
-- The calls that wait for the body each leave a stack slot unwritten, where the collector would find the previous
-- call's result and keep it: the empty block clears those.
local function wrap(entry)
  local name, body, parsed, calls = entry.name, entry.body, signature.parse(entry.signature), registry.calls
  local plain_count = parsed.variadic and math.huge or parsed.spread or parsed.required
  return function(...)
    if host.outside_trace and host.in_finaliser() then return host.outside_trace(entry.public, ...) end
    calls[name] = (calls[name] or 0) + 1
    local count, result
    do local _, _, _, _ end -- luacheck: no unused
    if select("#", ...) <= plain_count or signature.is_positional(parsed, ...) then
      count, result = gather(body(...))
    else
      count, result = gather(body(signature.bind(parsed, ...)))
    end
    if count == 1 then return (present(result)) end
    if count > 1 then return unpack(result, 1, count) end
  end
end

local wrap_transformed = host.unpinned(function(body)
  local function public(...)
    if host.outside_trace and host.in_finaliser() then return host.outside_trace(public, ...) end
    do local _, _, _, _ end -- luacheck: no unused
    local count, result = gather(body(...))
    if count == 1 then return (present(result)) end
    if count > 1 then return unpack(result, 1, count) end
  end
  return public
end)

---What a transform returns: a function whose errors carry the name, and whose results are as users get them.
---@param name string
---@param body function
---@return function
function registry.transformed(name, body)
  local public = wrap_transformed(body)
  errors.names[public] = name
  return public
end

---@param entry vgpu.Entry
---@return function
function registry.public(entry)
  if not entry.public then
    local wrapped = wrap(entry)
    entry.public, errors.names[wrapped] = entry.dress and entry.dress(wrapped) or wrapped, entry.name
  end
  errors.names[entry.public] = entry.name
  return entry.public
end

return registry
