-- The counter of a numeric `for`. It is an int32 where it can be, so that float32 kernels count exactly.

local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local library = require("vgpu.names.registry").library
local scalars = require "vgpu.kernel.compiler.scalars"
local whole = require "vgpu.kernel.compiler.whole"

local static, range, node_as = scalars.static, scalars.range, scalars.node_as

local MOST_TURNS_COUNTED, MOST_VALUES = 1e7, 256

---@class vgpu.Counter
---@field enters vgpu.Scalar whether there is a first turn
---@field initial vgpu.Tensor[] what the loop must carry
---@field turn fun(carried: vgpu.Tensor[]): vgpu.Scalar, vgpu.Tensor[], vgpu.Scalar gives the variable, the next
---carries, and whether there is another turn
---@field has_run_out? fun(carried: vgpu.Tensor[]): vgpu.Tensor after the loop: whether int32's end cut it short
---@field values? number[] all that it takes, if those are known and few
---@field most_turns? integer
---@field is_fixed? boolean whether every point takes that many

---@return vgpu.Scalar
local function within(cx, value, limit, step)
  local rising, falling = step.kind ~= "static" or step.value > 0, step.kind ~= "static" or step.value < 0
  local up = rising and arithmetic.compare(cx, "less_equal", value, limit)
  local down = falling and arithmetic.compare(cx, "less_equal", limit, value)
  if not (up and down) then
    return (up or down) --[[@as vgpu.Scalar]]
  end
  return scalars.choose(library.signbit(step.node), down, up, cx.dtype)
end

-- The size of the furthest value that an int32 counter may take, which leaves room for one more step.
local function edge_for(step)
  return 2 ^ 31 - 128 * math.ceil(math.abs(step) / 128 + 0.5)
end

-- The last whole value that the counter may take.
local function whole_limit(limit, step)
  local round, edge = step > 0 and "floor" or "ceil", edge_for(step)
  if limit.kind == "static" then return static(math.max(-edge, math.min(edge, math[round](limit.value))) + 0) end
  if limit.kind == "int" and math.max(-limit.low, limit.high) <= edge then return limit end
  local clamped = limit.clamped and library.clip(limit.clamped, -edge, edge)
    or library.fmin(library.fmax(library[round](limit.node), -edge), edge)
  return scalars.int(library.astype(clamped, "int32"), -edge, edge)
end

local function whole_counter(cx, first, limit, step)
  local last = whole_limit(limit, step.value)
  local first_low, first_high = range(first)
  local last_low, last_high = range(last)
  local span = step.value > 0 and { low = first_low, high = math.max(first_high, last_high) }
    or { low = math.min(assert(first_low), assert(last_low)), high = first_high }
  local edge = edge_for(step.value) * (step.value > 0 and 1 or -1)
  local may_run_out = last ~= limit and (step.value > 0 and last_high or last_low) == edge
  local function has_run_out(carried)
    local has_room = within(cx, scalars.int(carried[1]), static(edge - step.value), step)
    local is_enough = within(cx, limit, static(edge), step)
    return library.logical_not(library.logical_or(has_room.node, node_as(is_enough, "bool")))
  end
  local may_wrap = may_run_out and math.abs(step.value) > 32 -- a loop may take a turn more than it needs
  local function turn(carried)
    local following = library.add(carried[1], step.value)
    local goes_on = within(cx, scalars.int(following), last, step)
    -- Points that have finished count on with their neighbours. From a common start, they stay in range.
    if first.kind ~= "static" or may_wrap then following = library.where(goes_on.node, following, carried[1]) end
    return scalars.int(carried[1], span.low, span.high), { following }, goes_on
  end
  local most_turns = math.floor((span.high - span.low) / math.abs(step.value)) + 1
  local is_bounded = limit.kind == "static" or last == limit
  return { node_as(first, "int32") }, turn, is_bounded and most_turns or nil, may_run_out and has_run_out or nil
end

-- How often Lua would go round, if that can be known: float32 might round to one turn more or less.
local function count_turns(first, limit, step)
  if first.kind ~= "static" or limit.kind ~= "static" or step.kind ~= "static" then return nil end
  if (limit.value - first.value) / step.value > MOST_TURNS_COUNTED then return nil end
  local turns = 0
  for _ = first.value, limit.value, step.value do
    turns = turns + 1
    if turns > 2 * MOST_TURNS_COUNTED then return nil end
  end
  return turns
end

-- Adding a step again and again would stall in float32, so there the value is worked out from the turn's number.
local function float_counter(cx, first, limit, step)
  local is_double = scalars.is_precise(first) and scalars.is_precise(step)
  local dtype = is_double and "float64" or cx.dtype
  local turns, start, stride = count_turns(first, limit, step), node_as(first, dtype), node_as(step, dtype)
  local function number(node)
    return is_double and whole.double(cx, node, scalars.whole_range(first) and scalars.whole_range(step))
      or scalars.float(node)
  end
  local function turn(carried)
    local count = library.add(carried[2], 1)
    local following = dtype == "float64" and library.add(carried[1], stride)
      or library.add(start, library.multiply(library.astype(count, dtype), stride))
    local goes_on = turns and arithmetic.compare(cx, "less", scalars.int(count), static(turns))
      or within(cx, number(following), limit, step)
    return number(carried[1]), { following, count }, goes_on
  end
  return { start, scalars.constant(0, "int32") }, turn, turns
end

---@param cx vgpu.Compilation
---@param first vgpu.Scalar
---@param limit vgpu.Scalar
---@param step vgpu.Scalar
---@return vgpu.Counter
return function(cx, first, limit, step)
  local use = "a `for` over"
  first, limit, step =
    arithmetic.number(cx, first, use), arithmetic.number(cx, limit, use), arithmetic.number(cx, step, use)
  if step.kind == "static" and not (step.value < 0 or step.value > 0) then cx:refuse("a `for` whose step is 0") end
  local is_whole = range(first) and step.kind == "static" and range(step) and math.abs(step.value) < 2 ^ 30
  local fits = limit.kind == "int" or (limit.kind == "static" and math.abs(limit.value) < 2 ^ 31 - 2 ^ 30)
  local is_known = first.kind == "static" and limit.kind == "static" and step.kind == "static"
  local may_clamp = cx.dtype == "float32" and not (is_known and math.abs(limit.value) >= edge_for(step.value))
  local make = is_whole and (fits or may_clamp) and whole_counter or float_counter
  local initial, turn, most_turns, has_run_out = make(cx, first, limit, step)
  local counter = { enters = within(cx, first, limit, step), initial = initial, turn = turn, most_turns = most_turns }
  counter.is_fixed, counter.has_run_out = is_known and most_turns ~= nil, has_run_out
  if counter.is_fixed and most_turns <= MOST_VALUES then
    counter.values = {}
    for value = first.value, limit.value, step.value do
      table.insert(counter.values, value)
    end
  end
  return counter
end
