-- Reads and checks what vg.ufunc is given.

local arguments = require "vgpu.core.arguments"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local errors = require "vgpu.core.errors"
local kernel = require "vgpu.kernel"
local pairs = require "vgpu.core.pairs"
local signature = require "vgpu.names.signature"

---@class vgpu.Parameter
---@field [1] string its name
---@field [2] number|boolean|vgpu.Tensor its default
---@field bounds? number[]
---@field fit? boolean
---@field estimate? function

---@class vgpu.Declaration
---@field fn function
---@field variables string[]
---@field data string[]
---@field parameters vgpu.Parameter[]
---@field constants string[]
---@field fastmath boolean
---@field names string[] of all the arguments
---@field bound table<string, vgpu.Tensor|number> the constants that `with` has given
---@field listed table<string, vgpu.ListMark> and which of those were Lua lists
---@field kernel vgpu.Kernel

local declaration = {}

local FIELDS = { "variables", "data", "parameters", "constants", "fastmath", "like" }
local PARAMETER_FIELDS = { "bounds", "fit", "estimate" }
local RESERVED = { out = true, ignore = true, device = true, options = true }

local function check_keys(given, known, positions, what)
  for key in pairs(given) do
    local is_known = type(key) == "number" and key >= 1 and key <= positions and key % 1 == 0
    for _, name in ipairs(known) do
      is_known = is_known or key == name
    end
    if not is_known and type(key) == "number" then errors.raise("%s has an item too many, at %s", what, key) end
    if not is_known then signature.refuse_keyword(key, known) end
  end
end

local function read_list(list, what, read_item)
  if type(list) ~= "table" then errors.expected("a list for " .. what, list) end
  local items = {}
  for i = 1, arguments.length(list) do
    items[i] = read_item(list[i], what)
  end
  return items
end

local function read_name(name, what)
  if not arguments.text(name, "a name in " .. what):find("^[%a_\128-\255][%w_\128-\255]*$") then
    errors.raise("%s in %s is not a Lua name", errors.show(name), what)
  end
  if RESERVED[name] then
    errors.raise("'%s' is reserved for a keyword of the call, and cannot name an argument", name)
  end
  return name
end

local function read_bounds(bounds, name)
  local what = ("the bounds of '%s'"):format(name)
  bounds = read_list(bounds, what, arguments.number)
  if #bounds == 2 and bounds[1] < bounds[2] then return bounds end
  errors.raise("%s must be {low, high}, with low below high", what)
end

local function read_parameter(given)
  if type(given) ~= "table" then errors.expected("{name, default} for a parameter", given) end
  local name = read_name(given[1], "parameters")
  check_keys(given, PARAMETER_FIELDS, 2, ("the parameter '%s'"):format(name))
  local parameter = { name, given[2] }
  if type(given[2]) ~= "boolean" or given.bounds then
    parameter[2] = arguments.number(given[2], ("the default of the parameter '%s'"):format(name))
  end
  if given.bounds ~= nil then parameter.bounds = read_bounds(given.bounds, name) end
  if given.fit ~= nil then parameter.fit = arguments.flag(given.fit, "fit") end
  if given.estimate ~= nil then parameter.estimate = arguments.callable(given.estimate, "estimate") end
  if parameter.bounds and not (parameter[2] >= parameter.bounds[1] and parameter[2] <= parameter.bounds[2]) then
    errors.raise("the default of '%s', %s, is outside its bounds", name, parameter[2])
  end
  return parameter
end

local function list_names(d)
  local names, seen = {}, {}
  for _, group in ipairs { d.variables, d.data, d.parameters, d.constants } do
    for _, item in ipairs(group) do
      local name = type(item) == "table" and item[1] or item
      if seen[name] then errors.raise("'%s' is declared twice", name) end
      names[#names + 1], seen[name] = name, true
    end
  end
  return names
end

local function check_arguments(f, names)
  local own, count = bytecode.parameter_names(f), bytecode.read(f).parameters
  local declared = table.concat(names, ", ")
  if own and table.concat(own, ", ") == declared or not own and count == #names then return end
  errors.raise(
    "the function takes %s, but the variables, data, parameters and constants are, in that order, (%s)",
    own and "(" .. table.concat(own, ", ") .. ")" or count .. " arguments",
    declared
  )
end

---A copy that can be changed without harm to the original.
---@param d vgpu.Declaration|table
---@return vgpu.Declaration
function declaration.copy(d)
  local copy = {}
  for key, value in pairs(d) do
    local is_plain = type(value) == "table" and not getmetatable(value) and key ~= "estimate"
    copy[key] = is_plain and declaration.copy(value) or value
  end
  return copy
end

---@param given table
---@param like? vgpu.Declaration
---@return vgpu.Declaration
function declaration.read(given, like)
  check_keys(given, FIELDS, 1, "the declaration")
  local d = declaration.copy(like or { variables = {}, data = {}, parameters = {}, constants = {} })
  d.fn = kernel.check_function(rawequal(given[1], nil) and d.fn or given[1])
  for _, group in ipairs { "variables", "data", "parameters", "constants" } do
    local read_item = group == "parameters" and read_parameter or read_name
    if not rawequal(given[group], nil) then d[group] = read_list(given[group], group, read_item) end
  end
  if given.constants or not like then
    d.bound, d.listed = {}, {}
  end
  d.fastmath, d.names = arguments.flag(given.fastmath, "fastmath", d.fastmath), list_names(d)
  check_arguments(d.fn, d.names)
  d.kernel = kernel.define(d.fn, #d.constants, d.fastmath)
  return d
end

return declaration
