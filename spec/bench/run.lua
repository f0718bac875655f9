-- Times vgpu and its peers in turn, and prints each ratio beside its target. Run it with `make bench`.
-- A missed target is marked; only an error or a disagreement between results fails the run.

local USAGE = [[
usage: make bench ROWS="[--rounds=N] [--software] [--list] [--write] [WORD...]"
  WORD         run the rows whose name or topic holds all of these words; A,B stands for either word
  --rounds=N   turns for each contender (default 7)
  --software   let the rows for a hardware GPU run on a software renderer
  --list       print the topic and name of each row, and run none
  --write      run every row, and put the results in docs/performance.md, its chart and the README
]]

local support = require "spec.support"

support.setenv("VGPU_CACHE_DIR", support.scratch())
support.setenv("VGPU_DEVICE", "cpu")
support.setenv("VGPU_COMPILE", "wait") -- so that no row is timed while its code is still being compiled

local contenders = require "spec.bench.contenders"
local measure = require "spec.bench.measure"
local python = require "spec.bench.python"
local report = require "spec.bench.report"
local rows = require "spec.bench.rows"
local vg = require "vgpu"

local FLAGS = { ["--software"] = "software", ["--list"] = "list", ["--write"] = "write" }

local function say(text)
  if text then print((text:gsub(" +$", ""))) end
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
  local options = { rounds = 7, words = {} }
  for _, word in ipairs(arg) do
    if word:find("^%-%-rounds=[1-9]%d?%d?$") then
      options.rounds = tonumber(word:match("%d+"))
    elseif FLAGS[word] then
      options[FLAGS[word]] = true
    elseif word:find("^%-%-") then
      refuse("unknown option " .. word)
    else
      table.insert(options.words, word)
    end
  end
  if options.write and #options.words > 0 then refuse("--write takes no words, since it replaces the whole table") end
  return options
end

local function has_any(row, words)
  local text = (" %s %s "):format(row.topic, row.name:gsub(",", "")):lower()
  for word in words:lower():gmatch("[^,]+") do
    if text:find(" " .. word .. " ", 1, true) then return true end
  end
  return false
end

local function choose_rows(words)
  local chosen = {}
  for _, row in ipairs(rows) do
    local wanted = true
    for _, word in ipairs(words) do wanted = wanted and has_any(row, word) end
    if wanted then chosen[#chosen + 1] = row end
  end
  if #chosen == 0 then refuse("no row has all of those words") end
  return chosen
end

local function describe_machine(rounds)
  local cpu = support.read_file("/proc/cpuinfo")
  local kilobytes = support.read_file("/proc/meminfo"):match("MemTotal:%s*(%d+)")
  local model = cpu:match("model name%s*: ([^\n]*)")
  local family, number = cpu:match("cpu family%s*: (%d+)%s*model%s*: (%d+)")
  local lines = { ("%s%s, %.0f GiB of memory"):format(model or jit.arch,
    family and (" (family %s, model %s)"):format(family, number) or "", kilobytes / 2 ^ 20) }
  for _, device in ipairs(vg.devices()) do
    local note = device.name ~= "cpu" and not device.hardware and " [software rendering]" or ""
    table.insert(lines, ("%s: %s%s"):format(device.name, device.description, note))
  end
  table.insert(lines, ("%s; medians of %d rounds"):format(jit.version, rounds))
  local core_type = os.getenv("OPENBLAS_CORETYPE")
  if core_type then table.insert(lines, ("OPENBLAS_CORETYPE=%s may slow matmul, on both sides"):format(core_type)) end
  return lines
end

local versions = {}

-- What is kept of a contender, so that its tensors can go.
local function summarise(contender, with_memory)
  local bytes = with_memory and measure.peak_memory(contender) or nil
  return { name = contender.name, seconds = contender.seconds, bytes = bytes }
end

local function run_row(row, rounds)
  local field = contenders.make(row)
  for _, peer in ipairs(field.peers) do
    if peer.result then measure.check_agreement(field.ours, peer, row.tolerance or 1e-5) end
    peer.result = nil
    if peer.version and not versions[peer.version] then
      versions[peer.version], versions[#versions + 1] = true, peer.version
    end
  end
  field.ours.result = nil
  collectgarbage()
  measure.race(field, rounds)
  local result = { row = row, ours = summarise(field.ours, true), peers = {}, notes = field.notes }
  result.footprint = field.footprint
  for i, peer in ipairs(field.peers) do result.peers[i] = summarise(peer, i == 1) end
  if field.peers[1] then result.ratio, result.least, result.most = measure.ratio(field.ours, field.peers[1]) end
  if field.memory then
    result.share, result.bandwidth = measure.ratio(field.ours, field.memory), field.memory.bytes / field.memory.seconds
  end
  return result
end

local results = {}

-- Runs and prints a row, and returns its outcome.
local function attempt(row, options)
  local obstacle = contenders.obstacle(row, options.software)
  if obstacle then
    say(("  %-41s skipped: %s"):format(row.name, obstacle))
    return "not compared"
  end
  local ran, result = pcall(run_row, row, options.rounds)
  if not ran then
    say(("  %-41s FAILED: %s"):format(row.name, result))
    return "failed"
  end
  local line, other_peers = report.lines(result)
  say(line)
  say(other_peers)
  for _, note in ipairs(result.notes) do say("      " .. note) end
  table.insert(results, result)
  return report.outcome(result)
end

local options = read_options()
local chosen = choose_rows(options.words)
if options.list then
  for _, row in ipairs(chosen) do say(("%-12s %s"):format(row.topic, row.name)) end
  finish(0)
end

local machine = describe_machine(options.rounds)
say(table.concat(machine, "\n"))

local tally, title = {}, nil
for _, row in ipairs(chosen) do
  if row.title ~= title then
    title = row.title
    say(report.heading(title))
  end
  local outcome = attempt(row, options)
  tally[outcome] = (tally[outcome] or 0) + 1
end

local summary = {}
for i, outcome in ipairs { "met", "missed", "without a target", "not compared", "failed" } do
  summary[i] = ("%d %s"):format(tally[outcome] or 0, outcome)
end
local closing = { "Rows: " .. table.concat(summary, ", ") }
if #versions > 0 then table.insert(closing, 1, "Peers: " .. table.concat(versions, ", ")) end
say("\n" .. table.concat(closing, "\n"))
say(report.summary(results))
if options.write and not tally.failed then
  for _, line in ipairs(closing) do table.insert(machine, line) end
  report.publish(".", results, machine)
end
finish(tally.failed and 1 or 0)
