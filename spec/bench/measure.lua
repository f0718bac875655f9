-- Checks that contenders agree, times them in turn, and measures their memory.

local clock = require "spec.bench.clock"
local support = require "spec.support"
local vg = require "vgpu"

local TURN_SECONDS, GLANCE_SECONDS, MOST_GLANCES = 0.04, 0.01, 40
-- A peer that takes this many times as long as the fastest, in two rounds, sits out the rest.
local OUTCLASSED = 2.5
-- A contender whose one call takes this long has only three turns.
local LONG_SECONDS = 0.3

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
  if want.dtype:find("^complex") then got, want = vg.view_as_real(got), vg.view_as_real(want) end
  if not want.dtype:find("^float") then got, want = got:astype("float64"), want:astype("float64") end
  local got_values, want_values, largest = got:data(), want:data(), 0
  for i = 0, want.size - 1 do largest = math.max(largest, math.abs(want_values[i])) end
  for i = 0, want.size - 1 do
    local close = math.abs(got_values[i] - want_values[i]) <= tolerance * largest
    if not close then
      error(("element %d is %.9g, but %s has %.9g"):format(i + 1, got_values[i], peer.name, want_values[i]), 0)
    end
  end
end

-- Waits until the contender's threads have stopped spinning, so that they take nothing from the next turn.
local function settle(contender)
  for _ = 1, contender.busy and MOST_GLANCES or 0 do
    local before = contender.busy()
    clock.sleep(GLANCE_SECONDS)
    if contender.busy() - before < GLANCE_SECONDS / 10 then return end
  end
end

-- Returns the seconds that a call takes. Each try sizes the next, and one that was far too short does not count.
local function time_calls(contender)
  local count, seconds
  repeat
    count = contender.count or 1
    -- An untimed call wakes its threads. A virtual machine's host may give them one core between them at first.
    if (contender.seconds or 0) < LONG_SECONDS then contender.time(1) end
    seconds = contender.time(count)
    contender.count = math.ceil(count * math.min(TURN_SECONDS / seconds, 100))
  until seconds > TURN_SECONDS / 2
  return seconds / count
end

local function take_turn(contender)
  local compiles = vg.stats().compiles
  local seconds = time_calls(contender)
  -- Quick calls warm up first, since they may be compiled late. So do those that only a compiler made slow.
  local is_quick = seconds < TURN_SECONDS or vg.stats().compiles > compiles
  if #contender.samples == 0 and is_quick then seconds = time_calls(contender) end
  settle(contender)
  table.insert(contender.samples, seconds)
  contender.seconds = median(contender.samples)
end

--- Gives each contender `samples`, its seconds per call in each round, and `seconds`, their median.
--- Sorts the peers, with the fastest first.
function measure.race(field, rounds)
  local all = { field.ours, unpack(field.peers) }
  all[#all + 1] = field.memory
  for _, contender in ipairs(all) do
    contender.samples = {}
    settle(contender)
  end
  for round = 1, rounds do
    for _, contender in ipairs(all) do
      local is_peer = contender ~= field.ours and contender ~= field.memory
      local best = round > 2 and math.min(unpack(contender.samples))
      local outclassed = is_peer and best and best > OUTCLASSED * field.peers[1].seconds
      if not (outclassed or round > 3 and contender.seconds > LONG_SECONDS) then take_turn(contender) end
    end
    table.sort(field.peers, function(a, b) return a.seconds < b.seconds end)
  end
end

--- The most that the contender's process grows, in bytes, during one call. nil if that cannot be known.
function measure.peak_memory(contender)
  if not contender.trim then return nil end
  local folder = "/proc/" .. contender.trim()
  local function peak() return 1024 * support.read_file(folder .. "/status"):match("VmHWM:%s*(%d+)") end
  local RESET_PEAK = "5"
  if not pcall(support.write_file, folder .. "/clear_refs", RESET_PEAK) then return nil end
  local before = peak()
  contender.time(1)
  return math.max(peak() - before, 0)
end

--- How many times faster `ours` was than `peer`: the median over the rounds, the least and the most.
function measure.ratio(ours, peer)
  local ratios = {}
  for round = 1, math.min(#ours.samples, #peer.samples) do ratios[round] = peer.samples[round] / ours.samples[round] end
  return median(ratios), math.min(unpack(ratios)), math.max(unpack(ratios))
end

return measure
