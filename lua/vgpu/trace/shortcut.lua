-- Straight-line code for calling one program on plain tensors and numbers. The general way loops over arguments and
-- results, and LuaJIT does not compile loops of one or two turns well: this halves the cost of a small jitted call.

local engine = require "vgpu.core.engine"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local MOST_VALUES = 16
local CHUNK_NAME = debug.getinfo(1, "S").source -- errors pass over frames of this name, as the library's own

local TEMPLATE = [[
local program, keys, defaults, otherwise, engine, values, finish = ...
local C, Value, gauges, is_handle, operand = engine.C, engine.Value, engine.gauges, values.is_handle, values.operand
local ins, outs = program.argument_pointers, program.result_pointers
return function(...)
  if select("#", ...) ~= #keys or gauges.defaults ~= defaults then return otherwise(...) end
  $CHECK_ARGUMENTS
  $MAKE_RESULTS
  $PASS_ARGUMENTS
  $PASS_RESULTS
  finish(C.vg_call(outs, program.handle, ins, #keys))
  return $RESULTS
end]]

local CHECK_ARGUMENT = [[
local a@ = select(@, ...)
if type(a@) == "number" then a@ = operand(a@) elseif not is_handle(a@) then return otherwise(...) end
if C.vg_type_key(a@) ~= keys[@] then return otherwise(...) end]]

local function for_each(count, pattern, separator)
  local parts = {}
  for i = 1, count do
    parts[i] = pattern:gsub("@", i)
  end
  return table.concat(parts, separator or "\n")
end

---@param program vgpu.Program whose outputs are the results, in order
---@param args any[] tensors, Refs and numbers of the types that it takes
---@param otherwise function what to call with arguments of any other signature
---@return function? shortcut nil if there are too many values for it to pay
return function(program, args, otherwise)
  if #args + program.outputs > MOST_VALUES then return nil end
  local keys = {}
  for i, arg in ipairs(args) do
    keys[i] = engine.C.vg_type_key(values.operand(arg))
  end
  local source = TEMPLATE:gsub("%$([%u_]+)", {
    CHECK_ARGUMENTS = for_each(#args, CHECK_ARGUMENT),
    MAKE_RESULTS = for_each(program.outputs, "local r@ = Value()"),
    PASS_ARGUMENTS = for_each(#args, "ins[@ - 1] = a@"),
    PASS_RESULTS = for_each(program.outputs, "outs[@ - 1] = r@"),
    RESULTS = for_each(program.outputs, "r@", ", "),
  })
  local make = assert(loadstring(source, CHUNK_NAME))
  return make(program, keys, tonumber(engine.gauges.defaults), otherwise, engine, values, tracing.finish_call)
end
