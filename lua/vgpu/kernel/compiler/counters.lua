-- The counter of a numeric `for`. It is an int32 where it can be, so that float32 kernels count exactly, and otherwise
-- a float64. That is slower, and some GPUs lack it. So a counter that is many millions of turns from int32's end, and
-- is not known to go there, is `short`: it stays an int32, and fails if it does get there.

local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local library = require("vgpu.names.registry").library
local scalars = require "vgpu.kernel.compiler.scalars"
local whole = require "vgpu.kernel.compiler.whole"

local static, range, node_as = scalars.static, scalars.range, scalars.node_as
local LOWEST, HIGHEST = scalars.LOWEST, scalars.HIGHEST

local MOST_TURNS_COUNTED, MOST_VALUES = 1e7, 256
local SHORT_END, SMALL_STEP = 2 ^ 31 - 128, 8

---@class vgpu.Counter
---@field enters vgpu.Scalar whether there is a first turn
---@field initial vgpu.Tensor[] what the loop must carry
---@field turn fun(carried: vgpu.Tensor[]): vgpu.Scalar, vgpu.Tensor[], vgpu.Scalar gives the variable, the next
---carries, and whether there is another turn
---@field has_run_out? fun(): vgpu.Tensor after the last turn: whether int32's end cut the loop short
---@field check_turn? fun(counted: vgpu.Scalar, goes_on: vgpu.Scalar) for the points that come to the end of a turn
---@field values? number[] all that it takes, if those are known and few
---@field most_turns? integer
---@field known_turns? number roughly, if its bounds are known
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

-- The last whole value that the counter may take, from `low` to `high`.
local function whole_limit(limit, step, low, high)
  local round = step > 0 and "floor" or "ceil"
  if limit.kind == "static" then return static(math.max(low, math.min(high, math[round](limit.value))) + 0) end
  if limit.kind == "int" and limit.low >= low and limit.high <= high then return limit end
  local clamped = limit.clamped and library.clip(limit.clamped, low, high)
    or library.fmin(library.fmax(library[round](limit.node), low), high)
  return scalars.int(library.astype(clamped, "int32"), low, high)
end

-- Whether another step stays within `last`. It does not take that step, which might wrap.
local function has_room(counter, last, step)
  local bound, most = node_as(last, "int32"), step > 0 and step - 1 or step + 1
  if most ~= 0 then
    bound = step > 0 and library.maximum(bound, LOWEST + most) or library.minimum(bound, HIGHEST + most)
    bound = library.subtract(bound, most)
  end
  return { kind = "bool", node = (step > 0 and library.less or library.greater)(counter, bound) }
end

-- One that `is_short` stops at SHORT_END, so that a small number can be added to it in 32 bits.
local function whole_counter(cx, first, limit, step, is_short)
  local low, high = is_short and -SHORT_END or LOWEST, is_short and SHORT_END or HIGHEST
  local last = whole_limit(limit, step.value, low, high)
  local first_low, first_high = range(first)
  local last_low, last_high = range(last)
  local span = step.value > 0 and { low = first_low, high = math.max(first_high, last_high) }
    or { low = math.min(assert(first_low), assert(last_low)), high = first_high }
  local edge = step.value > 0 and high or low
  local may_run_out = is_short and last ~= limit and (step.value > 0 and last_high or last_low) == edge
  local function has_run_out()
    return library.logical_not(node_as(within(cx, limit, static(edge), step), "bool"))
  end
  local function turn(carried)
    local following, goes_on = library.add(carried[1], step.value), has_room(carried[1], last, step.value)
    -- Points that have finished count on with their neighbours. From a common start, they stay in range.
    if first.kind ~= "static" then following = library.where(goes_on.node, following, carried[1]) end
    return scalars.int(carried[1], span.low, span.high), { following }, goes_on
  end
  local most_turns = math.floor((span.high - span.low) / math.abs(step.value)) + 1
  local is_bounded = limit.kind == "static" or (last == limit and math.max(-last_low, last_high) <= SHORT_END)
  return { node_as(first, "int32") }, turn, is_bounded and most_turns or nil, may_run_out and has_run_out or nil
end

-- Whether a counter that goes towards this limit is sure to stay an int32.
local function is_in_reach(limit, step)
  local low, high = scalars.whole_range(limit)
  if limit.kind == "static" then
    low, high = limit.value, limit.value
  end
  return low and (step > 0 and high <= HIGHEST or step < 0 and low >= LOWEST)
end

local function may_be_short(cx, first, limit, step)
  if cx.goes_far or limit.kind == "static" or math.abs(step) > SMALL_STEP then return false end
  return (cx.dtype == "float32" or limit.kind == "int") and (limit.clamped or scalars.can_count(first))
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
  if is_double and not scalars.is_precise(limit) then limit = whole.double(cx, node_as(limit, dtype), false) end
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
  local is_known = first.kind == "static" and limit.kind == "static" and step.kind == "static"
  local is_short = is_whole and may_be_short(cx, first, limit, step.value)
  local make = is_whole and (is_short or is_in_reach(limit, step.value)) and whole_counter or float_counter
  local initial, turn, most_turns, has_run_out = make(cx, first, limit, step, is_short)
  local counter = { enters = within(cx, first, limit, step), initial = initial, turn = turn, most_turns = most_turns }
  counter.known_turns = is_known and (limit.value - first.value) / step.value or nil
  counter.is_fixed, counter.has_run_out = is_known and most_turns ~= nil, has_run_out
  if counter.is_fixed and most_turns <= MOST_VALUES then
    counter.values = {}
    for value = first.value, limit.value, step.value do
      table.insert(counter.values, value)
    end
  end
  return counter
end
