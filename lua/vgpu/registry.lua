-- Every public name: where it is defined, how it is found, and the wrapper that users call it through.

local directory = require "vgpu.directory"
local errors = require "vgpu.errors"
local pairs = require "vgpu.pairs"
local signature = require "vgpu.signature"
local values = require "vgpu.values"

local present_all = values.present_all

local registry = {}

---@class vgpu.Entry
---@field name string
---@field group string
---@field signature string
---@field summary string
---@field devices? string where it runs, if not on every device
---@field body function what the library itself calls: positional arguments only, and tensors out
---@field public public? function what users call, made on first use

-- The modules under vgpu.ops. The directory says which one defines a name. For a name that it lacks, they load one at a
-- time until one does.
local GROUPS = {
  "elementwise",
  "conversion",
  "creation",
  "shape",
  "reduce",
  "indexing",
  "products",
  "neural",
  "refs",
  "programs",
  "control",
  "derivatives",
  "batching",
  "custom",
  "random",
  "system",
  "files",
  "testing",
  "kernels",
  "fitting",
  "complex",
  "types",
  "ordering",
  "sets",
  "statistics",
  "assembly",
  "matrices",
  "numerics",
  "contractions",
  "convolution",
  "polynomials",
  "exchange",
  "images",
  "plots",
  "spaces",
  "padding",
  "positions",
  "selection",
  "floats",
  "integers",
  "formulas",
  "activations",
  "torch",
}
-- Each of these defines all the names under its own prefix, and no others.
local NAMESPACES = { "linalg", "fft", "dist" }
local LAST_RESORTS = { "spellings", "libm" }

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

---The module whose loading gave each built-in name. The directory is written from this.
---@type table<string, string>
registry.homes = {}

---@type string?
local loading

---@param group string
---@param devices? string
---@return fun(text: string, summary: string, body: function): function define takes a signature, and returns the body
function registry.definer(group, devices)
  return function(text, summary, body)
    local name = text:match("^[%w_.]+")
    builtins[name] = { name = name, group = group, signature = text, summary = summary, devices = devices, body = body }
    registry.homes[name] = loading
    return body
  end
end

---@param name string
---@param others string its other names, separated by spaces
function registry.alias(name, others)
  for other in others:gmatch("%S+") do
    aliases[other], registry.homes[other] = name, loading
  end
end

local function load_until(groups, name)
  for _, group in ipairs(groups) do
    if builtins[name] or aliases[name] then return end
    local outer = loading
    loading = group
    require("vgpu.ops." .. group)
    loading = outer
  end
end

---@param name string
---@return string?
local function listed_home(name)
  local word = " " .. name .. " "
  for _, listing in ipairs(directory) do
    if listing[2]:find(word, 1, true) then return listing[1] end
  end
end

---@param name string
---@return vgpu.Entry?
local function find_builtin(name)
  if builtins[name] then return builtins[name] end
  load_until({ listed_home(name) }, name)
  for _, namespace in ipairs(NAMESPACES) do
    if name:sub(1, #namespace + 1) == namespace .. "." then load_until({ namespace }, name) end
  end
  load_until(GROUPS, name)
  load_until(LAST_RESORTS, name)
  return builtins[name] or (aliases[name] and find_builtin(aliases[name]))
end

---@param name string
---@return vgpu.Entry?
function registry.find(name)
  return registry.registered[name] or find_builtin(name)
end

---@return table<string, vgpu.Entry> entries by every name that finds one
function registry.everything()
  find_builtin("")
  load_until(NAMESPACES, "")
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

local function pass(...)
  return ...
end

-- It is the wrapper's frame that gives errors their name and the user's line, so it makes no tail call to the body.
local function wrap(entry)
  local name, body, parsed, calls = entry.name, entry.body, signature.parse(entry.signature), registry.calls
  local plain_count = parsed.spread and parsed.spread - 1 or parsed.required
  return function(...)
    calls[name] = (calls[name] or 0) + 1
    if parsed.variadic or select("#", ...) <= plain_count then return pass(present_all(body(...))) end
    return pass(present_all(body(signature.bind(parsed, ...))))
  end
end

---What a transform returns: a function whose errors carry the name, and whose results are as users get them.
---@param name string
---@param body function
---@return function
function registry.transformed(name, body)
  local function public(...)
    return pass(present_all(body(...)))
  end
  errors.names[public] = name
  return public
end

---@param entry vgpu.Entry
---@return function
function registry.public(entry)
  entry.public = entry.public or wrap(entry)
  errors.names[entry.public] = entry.name
  return entry.public
end

return registry
