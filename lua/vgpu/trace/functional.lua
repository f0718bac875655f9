-- A traced function seen as a pure one, which is how derivatives and vmap take it: the Refs that it uses are read
-- before it, and written after it.

local engine = require "vgpu.core.engine"
local index = require "vgpu.core.index"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local C = engine.C

local functional = {}

---@param program vgpu.Program
---@param chosen? boolean[] which inputs; all, if nil
---@return vgpu.Program
function functional.discharge(program, chosen)
  local pure = tracing.make_program(C.vg_discharge, program.handle, chosen and tracing.flags(chosen, program.inputs))
  engine.keep(program)
  return pure
end

---@param inputs vgpu.Tensor[]
---@param chosen? boolean[]
---@return vgpu.Tensor[] with the value of each chosen Ref in its place
function functional.read(inputs, chosen)
  local read = {}
  for i, input in ipairs(inputs) do
    read[i] = values.is_ref(input) and (not chosen or chosen[i]) and index.read(input) or input
  end
  return read
end

---Calls `write` for each chosen Ref that the program changes.
---@param program vgpu.Program before discharge
---@param chosen? boolean[]
---@param write fun(input: integer, output: integer, effects: integer) with its position, and that of its final value
function functional.each_written(program, chosen, write)
  local output = program.outputs
  for input = 1, program.inputs do
    local effects = C.vg_program_effects(program.handle, input)
    if effects >= 0 and (not chosen or chosen[input]) then
      output = output + 1
      if effects > C.VG_READS then write(input, output, effects) end
    end
  end
end

---@param ref vgpu.Tensor
---@param value vgpu.Tensor
---@param effects integer of the program that gave the value
function functional.store(ref, value, effects)
  engine.call(C.vg_ref_store, ref, value, effects)
end

---@param program vgpu.Program before discharge
---@param inputs vgpu.Tensor[]
---@param outputs vgpu.Tensor[] of the discharged program
function functional.write_back(program, inputs, outputs)
  functional.each_written(program, nil, function(input, output, effects)
    functional.store(inputs[input], outputs[output], effects)
  end)
end

---@param list any[]
---@param first integer
---@param last? integer
---@return any[]
function functional.part(list, first, last)
  return table.move(list, first, last or #list, 1, {})
end

---Maps a program over the first axis of the flagged arguments.
---@param program vgpu.Program
---@param args vgpu.Tensor[]
---@param flags boolean[]
---@param size integer
---@param options? {shared_outputs: boolean[], numbered: boolean} outputs with no such axis; whether random draws differ
---@return vgpu.Tensor[]
function functional.map(program, args, flags, size, options)
  local mapped, count = functional.part(flags, 1, program.inputs), program.inputs + program.outputs + 1
  for i = 1, program.outputs do
    mapped[program.inputs + i] = not (options and options.shared_outputs[i])
  end
  mapped[count] = options and options.numbered
  local batched = tracing.make_program(C.vg_vmap, program.handle, tracing.flags(mapped, count), size)
  engine.keep(program)
  return tracing.call(batched, args)
end

return functional
