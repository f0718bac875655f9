-- Times vgpu and its peers in turn, and prints each ratio beside its target. Run it with `make bench`.
-- A missed target is marked; only an error or a disagreement between results fails the run.

local USAGE = [[
usage: make bench ROWS="[--rounds=N] [--software] [WORD...]"
  WORD         run the rows whose names hold all of these words
  --rounds=N   turns for each contender (default 11)
  --software   let the rows for a hardware GPU run on a software renderer
]]

local support = require "spec.support"

support.setenv("VGPU_CACHE_DIR", support.scratch())
support.setenv("VGPU_DEVICE", "cpu")

local contenders = require "spec.bench.contenders"
local measure = require "spec.bench.measure"
local python = require "spec.bench.python"
local rows = require "spec.bench.rows"
local vg = require "vgpu"

local LINE = "  %-36s %10s %10s %-8s %8s %-13s %7s  %s"

local function say(format, ...)
  print((format:format(...):gsub(" +$", "")))
  io.stdout:flush()
end

local function finish(status)
  python.stop()
  support.remove_scratch()
  os.exit(status)
end

local function refuse(message)
  io.stderr:write(message, "\n", USAGE)
  finish(2)
end

local function read_options()
  local options = { rounds = 11, words = {} }
  for _, word in ipairs(arg) do
    if word:find("^%-%-rounds=[1-9]%d?%d?$") then
      options.rounds = tonumber(word:match("%d+"))
    elseif word == "--software" then
      options.software = true
    elseif word:find("^%-%-") then
      refuse("unknown option " .. word)
    else
      table.insert(options.words, word)
    end
  end
  return options
end

local function has_word(name, word) return (" " .. name:gsub(",", "") .. " "):find(" " .. word .. " ", 1, true) end

local function choose_rows(words)
  local chosen = {}
  for _, row in ipairs(rows) do
    local wanted = true
    for _, word in ipairs(words) do wanted = wanted and has_word(row.name, word) end
    if wanted then chosen[#chosen + 1] = row end
  end
  if #chosen == 0 then refuse("no row has all of those words") end
  return chosen
end

local function duration(seconds)
  if seconds >= 1e-3 then return ("%.2f ms"):format(seconds * 1e3) end
  return ("%.2f us"):format(seconds * 1e6)
end

local function print_machine(rounds)
  say("%s, %d threads, float32; medians of %d rounds", jit.version, vg.config().threads, rounds)
  for _, device in ipairs(vg.devices()) do
    local software = device.name ~= "cpu" and not device.hardware
    say("%s: %s%s", device.name, device.description, software and " [software rendering]" or "")
  end
  local core_type = os.getenv("OPENBLAS_CORETYPE")
  if core_type then say("OPENBLAS_CORETYPE=%s may slow matmul, on both sides", core_type) end
end

-- Prints the line of a row that has been raced, and returns its outcome. `peers` has the fastest first.
local function report(row, ours, peers)
  local target = row.target and row.target .. "x" or "-"
  if #peers == 0 then
    say(LINE, row.name, duration(ours.seconds), "-", "", "-", "", target, "no peer")
    return "not compared"
  end
  local ratio, least, most = measure.ratio(ours, peers[1])
  local outcome = not row.target and "without a target" or ratio >= row.target and "met" or "missed"
  say(LINE, row.name, duration(ours.seconds), duration(peers[1].seconds), peers[1].name, ("%.2fx"):format(ratio),
    ("(%.2f-%.2f)"):format(least, most), target, outcome == "missed" and "MISSED" or "")
  for i = 2, #peers do say(LINE, "", "", duration(peers[i].seconds), peers[i].name, "", "", "", "") end
  return outcome
end

local versions = {}

local function run_row(row, options)
  local obstacle = contenders.obstacle(row, options.software)
  if obstacle then
    say("  %-36s skipped: %s", row.name, obstacle)
    return "not compared"
  end
  local all, notes = contenders.make(row)
  local ours, peers = all[1], { unpack(all, 2) }
  for _, peer in ipairs(peers) do
    if peer.result then measure.check_agreement(ours, peer, row.tolerance or 1e-5) end
    if peer.version and not versions[peer.version] then
      versions[peer.version], versions[#versions + 1] = true, peer.version
    end
  end
  measure.race(all, options.rounds)
  table.sort(peers, function(a, b) return a.seconds < b.seconds end)
  local outcome = report(row, ours, peers)
  for _, note in ipairs(notes) do say("    %s", note) end
  return outcome
end

local options = read_options()
local chosen = choose_rows(options.words)
print_machine(options.rounds)

local tally, title = {}, nil
for _, row in ipairs(chosen) do
  if row.title ~= title then
    title = row.title
    say("\n%s\n" .. LINE, title, "", "vgpu", "peer", "", "ratio", "(range)", "target", "")
  end
  local ran, outcome = pcall(run_row, row, options)
  if not ran then
    say("  %-36s FAILED: %s", row.name, outcome)
    outcome = "failed"
  end
  tally[outcome] = (tally[outcome] or 0) + 1
end

local summary = {}
for i, outcome in ipairs { "met", "missed", "without a target", "not compared", "failed" } do
  summary[i] = ("%d %s"):format(tally[outcome] or 0, outcome)
end
if #versions > 0 then say("\nPeers: %s", table.concat(versions, ", ")) end
say("\nRows: %s", table.concat(summary, ", "))
finish(tally.failed and 1 or 0)
