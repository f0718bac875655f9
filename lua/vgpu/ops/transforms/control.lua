-- Branches and loops that can be traced. Their bodies always are, and whatever else they use is captured.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local C, library, describe = engine.C, registry.library, values.describe
local define = registry.definer("control")

-- `build` adds to a trace, and returns the structure and the leaves of its results.
local function traced(build)
  if tracing.depth > 0 then return trees.results(build()) end
  local structure
  local leaves = tracing.stage({}, function()
    local results
    structure, results = build()
    return results
  end)
  return trees.results(structure, leaves)
end

-- Numbers among the operands become traced ones, as they do everywhere else that a function is traced.
local function trace_operands(...)
  local leaves = {}
  local structure = trees.flatten_all(leaves, false, ...)
  for i, leaf in ipairs(leaves) do
    if type(leaf) == "number" then leaves[i] = engine.make(C.vg_trace_number, leaf) end
  end
  return unpack(trees.unflatten(structure, leaves, 0), 1, select("#", ...))
end

-- A function that returns nil and one that returns nothing are alike to their callers.
local function flatten_results(leaves, ...)
  return trees.flatten_all(leaves, true, unpack({ ... }, 1, table.maxn { ... }))
end

local function check_branch(first, other)
  local difference = trees.difference(first, other)
  if #first.keys ~= #other.keys then difference = ("%d result(s) against %d"):format(#first.keys, #other.keys) end
  if difference then errors.raise("every branch must return the same structure, but there is %s", difference) end
end

-- `choose` gives the branch's position, and is called inside the trace.
local function switch(choose, branches, ...)
  local operands, count = { ... }, select("#", ...)
  return traced(function()
    local bodies, handles, structure = {}, ffi.new("vg_program *[?]", #branches), nil
    for i, branch in ipairs(branches) do
      bodies[i] = tracing.record(true, function()
        local leaves = {}
        local own = flatten_results(leaves, branch(trace_operands(unpack(operands, 1, count))))
        structure = structure or own
        check_branch(structure, own)
        return leaves
      end)
      handles[i - 1] = bodies[i].handle
    end
    engine.anchor(handles, bodies)
    return structure, tracing.make_all(bodies[1].outputs, C.vg_switch, values.operand(choose()), handles, #branches)
  end)
end

local function cond(pred, if_true, if_false, ...)
  local function choose()
    return library.astype(pred, "bool")
  end
  return switch(choose, { arguments.callable(if_true, "if_true"), arguments.callable(if_false, "if_false") }, ...)
end
define("cond(pred, if_true, if_false, ...)", "One of two functions' results, on the other arguments.", cond)

define("switch(i, branches, ...)", "The results of branch i, on the other arguments.", function(i, list, ...)
  if type(list) ~= "table" then errors.expected("a list of functions", list) end
  if arguments.length(list) == 0 then errors.raise("needs at least one branch") end
  local branches = {} -- a copy, since a branch could change the list while it is traced
  for position = 1, #list do
    branches[position] = arguments.callable(list[position], "a branch")
  end
  local function choose()
    if values.dtype(i).name == "bool" then errors.raise("needs a position from 1, not a bool: use vg.cond") end
    return i
  end
  return switch(choose, branches, ...)
end)

---What is known of a loop's carry so far. Each list has an item for each leaf.
---@class vgpu.Carry
---@field structure vgpu.Structure
---@field first any[] the values that the loop starts from
---@field real boolean[] whether a number may be other than whole
---@field changes table<integer, function> what to do to those values before the body is traced again

---@class vgpu.Loop
---@field turns any the most that it runs; nil for no limit
---@field init any
---@field step fun(turn: vgpu.Tensor, carry: any): any, any the next carry, and something for `stack`
---@field test? fun(carry: vgpu.Carry, leaves: any[]): vgpu.Tensor whether to go on
---@field stack? fun(turn: vgpu.Tensor, y: any, stacked: any[]): any[] adds carries of its own, and gives their starts

-- Makes a carry's first value suit what the body gave for it. Returns whether the body must be traced again.
local function widen(carry, i, output)
  local before, after = describe(carry.first[i]), describe(output)
  if before.weak and after.weak then
    local was_real = carry.real[i] or not before.whole
    carry.real[i] = was_real or not after.whole
    return carry.real[i] and not was_real
  end
  local device = after.device
  if before.weak then
    local shape, dtype = values.shape(output), values.dtype(output).name
    carry.changes[i] = function(first) return library.full(shape, first, dtype, device) end
  elseif before.device == "cpu" and device ~= "cpu" then
    carry.changes[i] = function(first) return library.to(first, device) end
  end
  return carry.changes[i] ~= nil
end

-- A number that the body gives for a tensor becomes one, before the loop's test sees it.
local function settle_outputs(carry, inputs, outputs)
  local again = false
  for i, input in ipairs(inputs) do
    again = widen(carry, i, outputs[i]) or again
    if describe(outputs[i]).weak and not describe(input).weak then outputs[i] = library.full_like(input, outputs[i]) end
  end
  return not again
end

local function trace_body(loop, carry)
  local stacks
  local body = tracing.record(true, function()
    local turn, going = tracing.input(0LL), tracing.input(true)
    local inputs, outputs = tracing.inputs(carry.first, carry.real), {}
    turn = engine.make(C.vg_whole_number, turn)
    local next_carry, extra = loop.step(turn, (trees.unflatten(carry.structure, inputs, 0)))
    local difference = trees.difference(carry.structure, trees.flatten(next_carry, outputs, true))
    if difference then errors.raise("a carry must keep its structure, but there is %s", difference) end
    if not settle_outputs(carry, inputs, outputs) then return nil end
    local stacked = {}
    stacks = loop.stack and loop.stack(turn, extra, stacked) or {}
    return tracing.join({ loop.test and loop.test(carry, outputs) or going }, outputs, stacked)
  end)
  return body, stacks
end

---Traces a loop, again and again until its carries keep their types.
---@param loop vgpu.Loop
---@return vgpu.Structure carry
---@return any[] leaves the carry's, then the stacks
local function run_loop(loop)
  local carry = { first = {}, real = {}, changes = {} }
  carry.structure = trees.flatten(loop.init, carry.first, true)
  local body, stacks = trace_body(loop, carry)
  while not body do
    for i, change in pairs(carry.changes) do
      carry.first[i], carry.changes[i] = change(carry.first[i]), nil
    end
    body, stacks = trace_body(loop, carry)
  end
  local first = tracing.join({ not loop.test or loop.test(carry, carry.first) }, carry.first, stacks)
  local turns, must_finish = loop.turns and values.operand(loop.turns), loop.test ~= nil and loop.turns ~= nil
  local leaves = tracing.make_all(body.outputs, C.vg_loop, turns, tracing.pointers(first), body.handle, must_finish)
  engine.keep(body)
  table.remove(leaves, 1)
  return carry.structure, leaves
end

local function only_carry(make_loop)
  return traced(function()
    local structure, leaves = run_loop(make_loop())
    return { keys = { 1 }, children = { structure } }, leaves
  end)
end

local function one_bool(going)
  if rawequal(going, nil) then errors.raise("cond must give one bool, but gave nothing") end
  going = library.astype(going, "bool")
  if going.size == 1 then return library.reshape(going, {}) end
  errors.raise("cond must give one bool, not the shape %s", arguments.show_shape(going.shape))
end

local function while_loop(goes_on, body, init, max_steps)
  arguments.callable(goes_on, "cond")
  arguments.callable(body, "body")
  local loop = { init = init }
  if not rawequal(max_steps, nil) then loop.turns = arguments.count(max_steps, "max_steps") end
  function loop.test(carry, leaves)
    return tracing.stage(leaves, function(inputs)
      return { one_bool(goes_on((trees.unflatten(carry.structure, inputs, 0)))) }
    end, carry.real)[1]
  end
  function loop.step(_, carry) return (body(carry)) end
  return only_carry(function() return loop end)
end
define(
  "while_loop(cond, body, init, max_steps?)",
  "The carry, after body has replaced it for as long as cond held; past max_steps is an error.",
  while_loop
)

local function bound(value, what)
  if values.is_handle(value) and describe(value).traced then return engine.make(C.vg_whole_number, value) end
  return arguments.integer(value, what)
end

local function fori_loop(first, last, body, init, stride)
  arguments.callable(body, "body")
  if values.is_handle(stride) and describe(stride).traced then errors.raise("the step cannot be traced") end
  stride = rawequal(stride, nil) and 1 or arguments.integer(stride, "step")
  if stride == 0 then errors.raise("the step cannot be 0") end
  return only_carry(function()
    local from, to = bound(first, "first"), bound(last, "last")
    local function step(turn, carry)
      return (body(library.add(stride == 1 and turn or library.multiply(turn, stride), from), carry))
    end
    local span = stride > 0 and library.subtract(to, from) or library.subtract(from, to)
    if math.abs(stride) > 1 then span = library.floor_divide(span, math.abs(stride)) end
    return { turns = library.add(span, 1), init = init, step = step }
  end)
end
define(
  "fori_loop(first, last, body, init, step?)",
  "The carry, after body(i, carry) has replaced it for each i from first to last, by step (1).",
  fori_loop
)

local function scan_length(sequences, length)
  if not rawequal(length, nil) then length = arguments.count(length, "length") end
  for _, sequence in ipairs(sequences) do
    local own = values.shape(sequence)[1] or errors.raise("everything in xs needs a first axis to scan along")
    if length and own ~= length then errors.raise("the lengths to scan along differ: %d and %d", length, own) end
    length = own
  end
  return length or errors.raise("needs xs or a length")
end

-- An empty scan's body is still traced, for the shapes of its results.
local function item_of(sequence, position)
  local is_ref = values.is_ref(sequence)
  if #sequence > 0 then return is_ref and library.at(sequence, position) or index.read(sequence, position) end
  local blank = library.zeros({ unpack(sequence.shape, 2) }, sequence.dtype, sequence.device)
  return is_ref and library.ref(blank) or blank
end

-- Declares a carry for each leaf of y, and appends it to `stacked` with the leaf stored. Returns their first values.
local function stack_leaves(leaves, position, length, stacked)
  local empty = {}
  for i, leaf in ipairs(leaves) do
    leaf = values.tensor(leaf)
    empty[i] = library.zeros({ length, unpack(leaf.shape) }, leaf.dtype, leaf.device)
    stacked[i] = tracing.input(empty[i])
    if length > 0 then stacked[i] = library.at(stacked[i], position):set(leaf) end
  end
  return empty
end

local function scan(f, init, xs, length, reverse)
  arguments.callable(f, "f")
  local sequences, ys = {}, nil
  local structure = trees.flatten(xs, sequences, true)
  structure, sequences = trees.stack_rows(structure, sequences)
  length, reverse = scan_length(sequences, length), arguments.flag(reverse, "reverse")
  local function position_at(turn) return reverse and library.subtract(length, turn) or library.add(turn, 1) end
  local function step(turn, carry)
    local function item(sequence) return item_of(sequence, position_at(turn)) end
    local x = trees.unflatten(structure, sequences, 0, item)
    return f(carry, length > 0 and values.present(x) or x)
  end
  local function stack(turn, y, stacked)
    local leaves = {}
    ys = trees.flatten(y, leaves, true)
    local empty = stack_leaves(leaves, position_at(turn), length, stacked)
    if length == 0 then library.discard(y) end
    return empty
  end
  return traced(function()
    local carry, leaves = run_loop { turns = length, init = init, step = step, stack = stack }
    return { keys = { 1, 2 }, children = { carry, ys } }, leaves
  end)
end
define(
  "scan(f, init, xs, length?, reverse?)",
  "The final carry and the stacked ys, where carry, y = f(carry, x) for each x of xs.",
  scan
)
