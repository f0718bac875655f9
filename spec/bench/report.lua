-- Turns the results of rows into text: lines for the terminal, and the table and chart of docs/performance.md.
--
-- A result has its `row`, and `ours` and `peers` with their `seconds` and peak `bytes`. If there was a peer, it has the
-- `ratio` to the fastest with its `least` and `most`. If the row streams, it has its `share` of the `bandwidth`.

local support = require "spec.support"
local vg = require "vgpu"

local PAGE, CHART, HEADING = "performance.md", "performance.svg", "## Results\n"
local LINE = "  %-41s %9s %9s %-12s %8s %-15s %6s %15s  %s"
local LEAST_SHARE = 0.85

local report = {}

local function duration(seconds)
  if seconds >= 1e-3 then return (seconds >= 0.1 and "%.0f ms" or "%.2f ms"):format(seconds * 1e3) end
  return (seconds >= 1e-4 and "%.0f us" or "%.2f us"):format(seconds * 1e6)
end

local function times(ratio) return (ratio >= 100 and "%.0fx" or ratio >= 10 and "%.1fx" or "%.2fx"):format(ratio) end
local function megabytes(bytes) return bytes and ("%.1f"):format(bytes / 2 ^ 20) or "-" end

--- "met", "missed", "without a target" or "not compared".
function report.outcome(result)
  if not result.ratio then return "not compared" end
  if not result.row.target then return "without a target" end
  return result.ratio >= result.row.target and (result.share or 1) >= LEAST_SHARE and "met" or "missed"
end

-- A row that runs against a tenth of itself shows how many times longer it took.
local function cells(result)
  local row, ours, peer, notes = result.row, result.ours, result.peers[1], {}
  local function shown(ratio) return row.tenth and 1 / ratio or ratio end
  if result.share then
    table.insert(notes, ("%.0f%% of %.0f GB/s"):format(100 * result.share, result.bandwidth / 1e9))
  end
  if row.counts then table.insert(notes, ("%.0f %s/s"):format(row.counts[1] / ours.seconds, row.counts[2])) end
  if row.tenth and ours.bytes and peer.bytes > 0 then
    table.insert(notes, "memory " .. times(ours.bytes / peer.bytes))
  end
  if report.outcome(result) == "missed" then table.insert(notes, "MISSED") end
  local least, most = shown(result.least or 1), shown(result.most or 1)
  return {
    row.name,
    duration(ours.seconds),
    peer and duration(peer.seconds) or "-",
    peer and peer.name:gsub("_", " ") or "no peer",
    peer and times(shown(result.ratio)) or "-",
    peer and ("(%.3g-%.3g)"):format(math.min(least, most), math.max(least, most)) or "",
    row.target and (row.tenth and "<" or "") .. shown(row.target) .. "x" or "-",
    ours.bytes and megabytes(ours.bytes) .. " / " .. megabytes(peer and peer.bytes) or "",
    table.concat(notes, ", "),
  }
end

function report.heading(title)
  return ("\n%s\n" .. LINE):format(title, "", "vgpu", "peer", "", "ratio", "(range)", "target", "peak MiB", "")
end

--- The row's line, and one for its slower peers.
function report.lines(result)
  local others = {}
  for i = 2, #result.peers do others[i - 1] = result.peers[i].name .. " " .. duration(result.peers[i].seconds) end
  return LINE:format(unpack(cells(result))), #others > 0 and "      also " .. table.concat(others, ", ") or nil
end

local function against_a_library(result)
  return result.ratio and result.row.topic ~= "growth" and result.row.topic ~= "devices"
end

--- The geometric mean of the ratios to other libraries on the CPU, as a sentence. nil if there are none.
function report.mean(results)
  local ratios = {}
  for _, result in ipairs(results) do
    if against_a_library(result) then table.insert(ratios, result.ratio) end
  end
  if #ratios == 0 then return nil end
  local all = vg.array(ratios, "float64")
  return ("Over the %d CPU rows, the geometric mean is %s the fastest peer, the median %s and the worst %s.")
    :format(#ratios, times(all:log():mean():exp():item()), times(all:median():item()), times(all:min():item()))
end

local function draw(results, file)
  local names, ratios = {}, {}
  for _, result in ipairs(results) do
    if against_a_library(result) then
      table.insert(names, result.row.name)
      table.insert(ratios, tonumber(("%.3g"):format(result.ratio)))
    end
  end
  vg.barh(names, ratios, { file = file, xscale = "log", baseline = 1, width = 900, height = 100 + 18 * #names,
    xlabel = "speed as a multiple of the fastest peer's" })
end

--- Replaces the last section of the page, and the chart, in a folder. `machine` is a list of lines.
function report.publish(folder, results, machine)
  local page = support.read_file(folder .. "/" .. PAGE)
  local lines = { page:sub(1, select(2, assert(page:find(HEADING, 1, true)))) }
  for _, line in ipairs(machine) do table.insert(lines, "- " .. line) end
  table.insert(lines, ("\n%s\n\n![Each row's ratio to its fastest peer](%s)"):format(report.mean(results), CHART))
  local title
  for _, result in ipairs(results) do
    if result.row.title ~= title then
      title = result.row.title
      table.insert(lines, ("\n### %s\n\n| | vgpu | Peer | | Ratio | Range | Target | Peak MiB | |"):format(title))
      table.insert(lines, "|---|--:|--:|---|--:|---|--:|--:|---|")
    end
    table.insert(lines, "| " .. table.concat(cells(result), " | "):gsub("[*<]", "\\%0") .. " |")
  end
  draw(results, folder .. "/" .. CHART)
  support.write_file(folder .. "/" .. PAGE, table.concat(lines, "\n") .. "\n")
end

return report
