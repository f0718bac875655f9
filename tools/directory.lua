-- Writes the directory that says which module defines each name, by loading every module and watching what it defines.
-- usage: luajit tools/directory.lua OUTPUT lua/vgpu/ops/TOPIC/FILE.lua...

local names, loading = {}, {}

local function note(name)
  local module = loading[#loading]
  names[module] = names[module] or {}
  table.insert(names[module], name)
end

local function module_at(path)
  return (path:match("^lua/(.*)%.lua$"):gsub("/", "."))
end

package.loaded["vgpu.names.directory"] = {}
local registry = require "vgpu.names.registry"
local definer, alias = registry.definer, registry.alias

function registry.definer(...)
  local define = definer(...)
  return function(text, ...)
    note(text:match("^[%w_.]+"))
    return define(text, ...)
  end
end

function registry.alias(name, others)
  others:gsub("%S+", note)
  alias(name, others)
end

local function load_module(module, path)
  table.insert(loading, module)
  local result = assert(loadfile(path))(module)
  table.remove(loading)
  return result
end

local modules = {}
for i = 2, #arg do
  modules[i - 1] = module_at(arg[i])
  package.preload[modules[i - 1]] = function(module)
    return load_module(module, arg[i])
  end
end

-- A module may use a function while it loads. With no directory yet, the others are loaded until one defines it.
local library = getmetatable(registry.library)
local find = library.__index
function library.__index(functions, name)
  for _, module in ipairs(modules) do
    if registry.find(name) then break end
    if package.loaded[module] == nil then require(module) end
  end
  return find(functions, name)
end

require "vgpu"

local lines = { "-- Which module defines each name. `make` writes this with tools/directory.lua.", "return {" }
for _, module in ipairs(modules) do
  require(module)
  if names[module] then
    lines[#lines + 1] = ('  { "%s", " %s " },'):format(module, table.concat(names[module], " "))
  end
end

local partial = arg[1] .. ".partial"
local file = assert(io.open(partial, "wb"))
assert(file:write(table.concat(lines, "\n"), "\n}\n"))
assert(file:close())
assert(os.rename(partial, arg[1]))
