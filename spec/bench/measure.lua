-- Checks that contenders agree, and times them in turn.

local clock = require "spec.bench.clock"

local TURN_SECONDS = 0.05
-- Long enough for the last contender's threads to stop spinning; OpenBLAS's are the slowest to.
local PAUSE_SECONDS = 0.15

local measure = {}

local function median(values)
  local sorted = { unpack(values) }
  table.sort(sorted)
  return (sorted[math.floor((#sorted + 1) / 2)] + sorted[math.ceil((#sorted + 1) / 2)]) / 2
end

local function describe(tensor) return tensor.dtype .. "[" .. table.concat(tensor.shape, ",") .. "]" end

--- Raises unless the results differ by at most `tolerance` times the peer's largest. Plain Lua does the comparing.
function measure.check_agreement(ours, peer, tolerance)
  local got, want = ours.result:to("cpu"), peer.result:to("cpu")
  if describe(got) ~= describe(want) then
    error(("%s gave %s and %s gave %s"):format(ours.name, describe(got), peer.name, describe(want)), 0)
  end
  local got_values, want_values, largest = got:data(), want:data(), 0
  for i = 0, want.size - 1 do largest = math.max(largest, math.abs(want_values[i])) end
  for i = 0, want.size - 1 do
    local close = math.abs(got_values[i] - want_values[i]) <= tolerance * largest
    if not close then
      error(("element %d is %.9g, but %s has %.9g"):format(i + 1, got_values[i], peer.name, want_values[i]), 0)
    end
  end
end

local function calls_per_turn(contender)
  local count, seconds = 1, contender.time(1)
  while seconds < TURN_SECONDS / 4 do
    count = count * 4
    seconds = contender.time(count)
  end
  return math.ceil(count * TURN_SECONDS / seconds)
end

--- Gives each contender `samples`, its seconds per call in each round, and `seconds`, their median.
function measure.race(contenders, rounds)
  for _, contender in ipairs(contenders) do
    clock.sleep(PAUSE_SECONDS)
    calls_per_turn(contender) -- a warm-up: a late compile would make the turns far too short
    contender.count, contender.samples = calls_per_turn(contender), {}
  end
  for round = 1, rounds do
    for _, contender in ipairs(contenders) do
      clock.sleep(PAUSE_SECONDS)
      contender.samples[round] = contender.time(contender.count) / contender.count
    end
  end
  for _, contender in ipairs(contenders) do contender.seconds = median(contender.samples) end
end

--- How many times faster `ours` was than `peer`: the median over the rounds, the least and the most.
function measure.ratio(ours, peer)
  local ratios = {}
  for round, seconds in ipairs(ours.samples) do ratios[round] = peer.samples[round] / seconds end
  return median(ratios), math.min(unpack(ratios)), math.max(unpack(ratios))
end

return measure
