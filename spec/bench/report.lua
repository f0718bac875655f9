-- Turns the results of rows into text: lines for the terminal, docs/performance.md with its chart, and the README's
-- headline figures.
--
-- A result has its `row`, and `ours` and `peers` with their `seconds` and peak `bytes`. If there was a peer, it has the
-- `ratio` to the fastest with its `least` and `most`. If the row streams, it has its `share` of the `bandwidth`.
-- A model's `footprint` has the bytes of its `weights`, and the `peak` of a process that loads and runs it.

local support = require "spec.support"
local vg = require "vgpu"

local PAGE, CHART, HEADING = "docs/performance.md", "docs/performance.svg", "## Results\n"
local README, FIGURES = "README.md", "(<!%-%- make bench writes from here %-%->\n).-(<!%-%- to here %-%->)"
local LINE = "  %-41s %9s %9s %-12s %8s %-15s %6s %15s  %s"
local LEAST_SHARE, MOST_FOOTPRINT = 0.85, 1.2
local PEER_NAMES = {
  numpy = "NumPy", jax = "JAX", numba = "Numba", numba_serial = "serial Numba", scipy = "SciPy", torch = "PyTorch",
}

-- Each kind of row gets figures of its own. A topic that is not listed holds single ops; `false` is in no figure,
-- since it is not timed against another library on the CPU.
local SINGLE_OPS, WHOLE_PROGRAMS = "Single ops", "Whole programs"
local KIND_OF_TOPIC =
  { programs = WHOLE_PROGRAMS, loops = WHOLE_PROGRAMS, models = WHOLE_PROGRAMS, growth = false, devices = false }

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
  local streams = (result.share or 1) >= (result.row.share or LEAST_SHARE)
  local fits = not result.footprint or result.footprint.peak < MOST_FOOTPRINT * result.footprint.weights
  return result.ratio >= result.row.target and streams and fits and "met" or "missed"
end

-- A row that runs against a tenth of itself shows how many times longer it took.
local function cells(result)
  local row, ours, peer, notes = result.row, result.ours, result.peers[1], {}
  local function shown(ratio) return row.tenth and 1 / ratio or ratio end
  if result.share then
    table.insert(notes, ("%.0f%% of %.0f GB/s"):format(100 * result.share, result.bandwidth / 1e9))
  end
  if result.footprint then
    table.insert(notes, times(result.footprint.peak / result.footprint.weights) .. " the weights' memory")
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

local function kind_of(result)
  local kind = KIND_OF_TOPIC[result.row.topic]
  return result.ratio and (kind == nil and SINGLE_OPS or kind)
end

local function table_row(texts) return "| " .. table.concat(texts, " | "):gsub("[*<]", "\\%0") .. " |" end

--- A table of the mean, median and worst ratio for each kind of row. nil if no row is of any kind.
function report.summary(results)
  local lines = { "| Kind | Rows | Geometric mean | Median | Worst | The worst row |", "|---|--:|--:|--:|--:|---|" }
  for _, kind in ipairs { SINGLE_OPS, WHOLE_PROGRAMS } do
    local ratios, worst = {}, nil
    for _, result in ipairs(results) do
      if kind_of(result) == kind then
        table.insert(ratios, result.ratio)
        if not worst or result.ratio < worst.ratio then worst = result end
      end
    end
    if worst then
      local all = vg.array(ratios, "float64")
      table.insert(lines, table_row { kind, #ratios, times(all:log():mean():exp():item()), times(all:median():item()),
        times(worst.ratio), ("%s (%s)"):format(worst.row.name, worst.row.title) })
    end
  end
  return #lines > 2 and table.concat(lines, "\n") or nil
end

-- What the README shows: the machine, the summary, and the rows that have a `headline`.
local function headlines(results, machine)
  local lines = { ("On %s:\n\n%s\n"):format(table.concat(machine, "; ", 1, 2), report.summary(results)),
    "| Some of the rows | Speed | Against the fastest of |", "|---|--:|---|" }
  for _, result in ipairs(results) do
    if result.row.headline and result.ratio then
      local peers = {}
      for i, peer in ipairs(result.peers) do peers[i] = PEER_NAMES[peer.name] or peer.name end
      table.insert(lines, table_row { result.row.headline, times(result.ratio), table.concat(peers, ", ") })
    end
  end
  return table.concat(lines, "\n")
end

local function draw(results, file)
  local names, ratios = {}, {}
  for _, result in ipairs(results) do
    if kind_of(result) then
      table.insert(names, result.row.name)
      table.insert(ratios, tonumber(("%.3g"):format(result.ratio)))
    end
  end
  vg.barh(names, ratios, { file = file, xscale = "log", baseline = 1, width = 900, height = 100 + 18 * #names,
    xlabel = "speed as a multiple of the fastest peer's" })
end

--- Replaces the last section of the page, the chart and the README's figures, in a checkout. `machine` is a list of
--- lines, of which the first two describe the CPU.
function report.publish(folder, results, machine)
  assert(report.summary(results), "no row was timed against another library, so there is nothing to write")
  local readme, places = support.read_file(folder .. "/" .. README):gsub(FIGURES, function(opening, closing)
    return opening .. "\n" .. headlines(results, machine) .. "\n\n" .. closing
  end)
  assert(places == 1, "the README must mark one place for the figures")
  local page = support.read_file(folder .. "/" .. PAGE)
  local lines = { page:sub(1, select(2, assert(page:find(HEADING, 1, true)))) }
  for _, line in ipairs(machine) do table.insert(lines, "- " .. line) end
  table.insert(lines, ("\n%s\n"):format(report.summary(results)))
  table.insert(lines, ("![Each row's ratio to its fastest peer](%s)"):format(CHART:match("[^/]*$")))
  local title
  for _, result in ipairs(results) do
    if result.row.title ~= title then
      title = result.row.title
      table.insert(lines, ("\n### %s\n\n| | vgpu | Peer | | Ratio | Range | Target | Peak MiB | |"):format(title))
      table.insert(lines, "|---|--:|--:|---|--:|---|--:|--:|---|")
    end
    table.insert(lines, table_row(cells(result)))
  end
  draw(results, folder .. "/" .. CHART)
  support.write_file(folder .. "/" .. PAGE, table.concat(lines, "\n") .. "\n")
  support.write_file(folder .. "/" .. README, readme)
end

return report
