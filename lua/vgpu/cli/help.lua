-- What the prompt says about ops, namespaces and variables, and about syntax that belongs to other languages.

local op_names = require("vgpu.core.errors").names
local pairs = require "vgpu.core.pairs"
local pretty = require "vgpu.cli.pretty"
local vg = require "vgpu"

local help = { PROPERTIES = " shape dtype ndim size nbytes device T mT " }

local OVERVIEW = [[
Type Lua. An expression shows its value, and locals last from line to line.
  vg          the module: vg.arange(6):reshape(2, 3), vg.plot{1, 4, 9}
  _           the last value shown
  ?name       help on an op, a namespace or a variable; ?vg lists the groups
  %time code  how long the code takes, deferred work included
  TAB         completes names, methods and, in a string, file names
  Ctrl-C      stops the running line, or drops the one being typed
  Ctrl-D      leaves
LuaJIT's compiler is off here, so that Ctrl-C can stop any loop.
`jit.on()` gives loops in plain Lua their full speed.]]

-- The first that fits is shown. They are tried on the code without its strings and comments.
local HABITS = {
  { "^%s*import%s", 'Lua has `local name = require "name"`; vg is loaded already' },
  { "^%s*def%s", "Lua has `function f(x) ... end`" },
  { "%f[%w_]lambda%s", "Lua has `function(x) return ... end`" },
  { "!=", "Lua has ~= for numbers, and x:ne(y) gives a mask" },
  { "%*%*", "a power is x ^ y" },
  { "//", "floor division is x:floor_divide(y), and a comment starts with --" },
  { "@", "a matrix product is a:matmul(b)" },
  { "[&|]", "masks combine with a:logical_and(b) and a:logical_or(b)" },
  { "[-+*/]=", "Lua has only `x = x + y`; a Ref changes in place with r:addupdate(y)" },
  { "[%w_)%]]%[[^%]{}]*[,:]", "an index is a table: x[{2, 3}] is an element, x[{{2, 4}}] is rows 2 to 4" },
  { "%f[%[]%[[^%[=]", "a list is {1, 2, 3}", unless = "[%w_)%]{,]%s*%[" },
  { "%([^(){}]*[%w_]%s*=[^=][^(){}]*%)", "keywords go in a last table: vg.sum(x, {axis = 2})" },
}

---What to write instead, when a syntax error looks like a habit from Python.
---@param code string
---@return string?
function help.hint(code)
  code = code:gsub("([\"']).-%1", "''"):gsub("%-%-[^\n]*", "")
  for _, habit in ipairs(HABITS) do
    if code:find(habit[1]) and not (habit.unless and code:find(habit.unless)) then return habit[2] end
  end
end

---What to write instead, when code that failed calls a tensor's method with a dot.
---@param code string
---@param scope vgpu.cli.Scope
---@return string?
function help.hint_on_methods(code, scope)
  for owner, name in code:gmatch("%f[%w_.]([%a_][%w_]*)%.([%a_][%w_]*)%s*[({]") do
    local value = scope:get(owner)
    if (vg.is_tensor(value) or vg.is_ref(value)) and vg.has(name) and not help.PROPERTIES:find(" " .. name .. " ") then
      return ("a method is called with a colon: %s:%s()"):format(owner, name)
    end
  end
end

-- Breaks each line between words, to fit the screen.
---@param text string
local function wrapped(text)
  return (text:gsub("[^\n]+", function(line)
    local words = {}
    for word in line:gmatch("%S+") do words[#words + 1] = word end
    return pretty.fill(words, " ", line:match("^ *"), line:find("^    ") and "  " or "")
  end))
end

---@param groups table<string, string[]>
---@param topic string a group, or a namespace
---@return string?
local function list_group(groups, topic)
  local names = groups[topic] and { unpack(groups[topic]) } or {}
  for group, members in pairs(groups) do
    for _, name in ipairs(group ~= topic and members or {}) do
      if name:sub(1, #topic + 1) == topic .. "." then names[#names + 1] = name end
    end
  end
  table.sort(names)
  return #names > 0 and pretty.fill(names, "  ", "") or nil
end

local function list_groups()
  local groups = {}
  for group in pairs(vg.list_ops()) do groups[#groups + 1] = group end
  table.sort(groups)
  return wrapped(("vgpu %s. ?name describes an op, or lists one of these groups:\n"):format(vg.version))
    .. pretty.fill(groups, "  ", "  ")
end

-- The name of an op's own function. What a transform returns carries the transform's name, but is not it.
---@param value any
---@return string?
local function op_name(value)
  local name = type(value) == "function" and op_names[value]
  if not name or not vg.has(name) then return nil end
  local namespace, rest = name:match("^(.*)%.(.*)$")
  return rawequal(namespace and vg[namespace][rest] or vg[name], value) and name or nil
end

---Help on vg, one of its namespaces or one of its functions, whose Lua values would say nothing.
---@param value any
---@return string?
function help.on_part_of_vg(value)
  if rawequal(value, vg) then return list_groups() end
  for name, member in pairs(type(value) == "table" and getmetatable(value) and vg or {}) do
    if rawequal(member, value) then return list_group(vg.list_ops(), name) end
  end
  local name = op_name(value)
  return name and wrapped(vg.help(name))
end

---@param value any
---@return string
function help.on_value(value)
  if vg.is_tensor(value) or vg.is_ref(value) then
    local kind, shape = vg.is_ref(value) and "Ref" or "tensor", table.concat(value.shape, ", ")
    return ("a %s: %s {%s} on %s"):format(kind, value.dtype, shape, value.device)
  end
  if type(value) == "table" and (debug.getmetatable(value) or {}).__tostring then
    return help.on_part_of_vg(value) or tostring(value) -- such as a kernel, which shows its arguments
  end
  local info = type(value) == "function" and debug.getinfo(value, "S")
  local where = info and info.linedefined > 0 and (", defined at %s:%d"):format(info.short_src, info.linedefined) or ""
  return help.on_part_of_vg(value) or ("a %s%s"):format(type(value), where)
end

---@param topic string as typed after a ?: a variable comes before an op, unless it is written as vg.name or x:name
---@param scope vgpu.cli.Scope
---@return string
function help.on_topic(topic, scope)
  if topic == "" then return OVERVIEW end
  local name = topic:gsub("%(%)$", ""):gsub("^vg%.", ""):gsub("^[%w_]*:", "")
  -- Lua has a jit and a load of its own.
  local is_lua_own = vg.has(name) and not scope.readers[name] and type(scope:get(name)) ~= "cdata"
  if name == topic and type(scope:get(name)) ~= "nil" and not is_lua_own then return help.on_value(scope:get(name)) end
  local is_op = vg.has(name) and type(rawget(vg, name)) ~= "table"
  return not is_op and list_group(vg.list_ops(), name) or wrapped(vg.help(name))
end

return help
