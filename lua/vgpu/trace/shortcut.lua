-- Straight-line code for calling a program on plain tensors and numbers. The general way loops over arguments and
-- results, and LuaJIT does not compile loops of one or two turns well: this halves the cost of a small jitted call.
--
-- There is one function for each count of arguments and results. All that belongs to one program comes in a table,
-- since LuaJIT's compiled code would keep an upvalue alive, and with it whatever the program captured.

local engine = require "vgpu.core.engine"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local MOST_VALUES = 16
local CHUNK_NAME = debug.getinfo(1, "S").source -- errors pass over frames of this name, as the library's own

local TEMPLATE = [[
local engine, values, tracing = ...
local C, Value, adopt, gauges = engine.C, engine.Value, engine.adopt, engine.gauges
local is_handle, operand = values.is_handle, values.operand
return function(jitted, ...)
  local entry, otherwise = jitted.latest, jitted.general
  if select("#", ...) ~= $COUNT or gauges.defaults ~= entry.defaults then return otherwise(jitted, ...) end
  local program, keys = entry.program, entry.keys
  $CHECK_ARGUMENTS
  $MAKE_RESULTS
  if not program.is_repeatable then tracing.make_room(program) end
  engine.await($AWAITED)
  local ins, outs = program.argument_pointers, program.result_pointers
  $PASS_ARGUMENTS
  $PASS_RESULTS
  local status = C.vg_call(outs, program.handle, ins, $COUNT)
  if program.is_repeatable and tracing.made_room(status) then return otherwise(jitted, ...) end
  $ADOPT_RESULTS
  tracing.finish_call(status)
  return $RESULTS
end]]

local CHECK_ARGUMENT = [[
local a@ = select(@, ...)
if type(a@) == "number" then a@ = operand(a@) elseif not is_handle(a@) then return otherwise(jitted, ...) end
if C.vg_type_key(a@) ~= keys[@] then return otherwise(jitted, ...) end]]

local function for_each(count, pattern, separator)
  local parts = {}
  for i = 1, count do
    parts[i] = pattern:gsub("@", i)
  end
  return table.concat(parts, separator or "\n")
end

---@type table<integer, function>
local callers = {}

local function caller(inputs, outputs)
  local source = TEMPLATE:gsub("%$([%u_]+)", {
    COUNT = inputs,
    CHECK_ARGUMENTS = for_each(inputs, CHECK_ARGUMENT),
    MAKE_RESULTS = for_each(outputs, "local r@ = Value()"),
    AWAITED = outputs == 1 and "r1" or outputs == 0 and "nil" or "{" .. for_each(outputs, "r@", ", ") .. "}",
    PASS_ARGUMENTS = for_each(inputs, "ins[@ - 1] = a@"),
    PASS_RESULTS = for_each(outputs, "outs[@ - 1] = r@"),
    ADOPT_RESULTS = for_each(outputs, "adopt(r@, @ < " .. outputs .. ")"),
    RESULTS = for_each(outputs, "r@", ", "),
  })
  return assert(loadstring(source, CHUNK_NAME))(engine, values, tracing)
end

---Gives a signature's entry a `shortcut`, unless there are too many values for it to pay.
---@param entry vgpu.JitEntry whose program's outputs are the results, in order
---@param args any[] tensors, Refs and numbers of the types that it takes
return function(entry, args)
  local outputs, keys = entry.program.outputs, {}
  if #args + outputs > MOST_VALUES then return end
  for i, arg in ipairs(args) do
    keys[i] = engine.C.vg_type_key(values.operand(arg))
  end
  local form = #args * (MOST_VALUES + 1) + outputs
  callers[form] = callers[form] or caller(#args, outputs)
  entry.keys, entry.defaults = keys, engine.gauges.defaults
  entry.shortcut = callers[form]
end
