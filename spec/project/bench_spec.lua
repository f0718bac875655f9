-- The benchmark's list of rows, its harness, and the page that it writes. Nothing here is timed.

local measure = require "spec.bench.measure"
local report = require "spec.bench.report"
local rows = require "spec.bench.rows"
local support = require "spec.support"
local vg = require "vgpu"

local PEERS = "spec/bench/peers/"

describe("the benchmark's rows", function()
  it("have distinct names, and a function or script for each side", function()
    local seen = {}
    for _, row in ipairs(rows) do
      assert(not seen[row.name], row.name)
      seen[row.name] = true
      assert(row.compute or support.read_file("spec/bench/startup/" .. row.work .. ".lua"), row.name)
      for _, peer in ipairs(row.inputs and row.topic ~= "devices" and row.peers or {}) do
        local source = support.read_file(PEERS .. "with_" .. peer .. ".py")
          :gsub("from %.([%w_]+) import %*", function(name) return support.read_file(PEERS .. name .. ".py") end)
        assert.matches("%f[%w_]" .. row.work .. "%f[^%w_]", source)
      end
    end
  end)
end)

describe("the benchmark's page", function()
  local function result(row, ratio, share)
    row.title, row.topic = "Some rows", row.topic or "grid"
    return { row = row, ratio = ratio, least = ratio, most = ratio, share = share, bandwidth = 3e10,
      ours = { seconds = 1e-3, bytes = 2 ^ 20 }, peers = { { name = "peer", seconds = ratio * 1e-3, bytes = 2 ^ 19 } } }
  end

  local README = "Before.\n<!-- make bench writes from here -->\nOld figures.\n<!-- to here -->\nAfter.\n"

  local function checkout(readme)
    local folder = support.scratch()
    support.succeeds(support.run { "mkdir", folder .. "/docs" })
    support.write_file(folder .. "/docs/performance.md", "The method.\n\n## Results\n\nOld figures.\n")
    support.write_file(folder .. "/README.md", readme)
    return folder
  end

  local results = {
    result({ name = "a*b", target = 1, headline = "100% of a product" }, 32),
    result({ name = "slow", target = 0.8 }, 0.5),
    result({ name = "starved", target = 0.8 }, 13.5, 0.6),
    result({ name = "n-body", topic = "programs" }, 0.25),
    result({ name = "heat", topic = "programs" }, 2.25),
    result({ name = "grown", topic = "growth", tenth = {}, target = 0.05 }, 0.1),
  }
  local SUMMARY = "| Single ops | 3 | 6.00x | 13.5x | 0.50x | slow (Some rows) |\n"
    .. "| Whole programs | 2 | 0.75x | 1.25x | 0.25x | n-body (Some rows) |\n"

  it("judges a model by its peer, its own share of the bandwidth, and its memory", function()
    local function outcome(ratio, share, peak)
      local model = result({ name = "model", target = 1, share = 0.75 }, ratio, share)
      model.footprint = { weights = 100, peak = peak }
      return report.outcome(model), (report.lines(model))
    end
    assert.matches("80%% of 30 GB/s, 1.19x the weights' memory", select(2, outcome(2, 0.8, 119)))
    assert.same({ "met", "missed", "missed", "missed" },
      { outcome(2, 0.8, 119), outcome(0.9, 0.8, 119), outcome(2, 0.7, 119), (outcome(2, 0.8, 121)) })
  end)

  it("puts each kind's figures and the headline rows in the README, and nothing else", function()
    local folder = checkout(README)
    report.publish(folder, results, { "A machine", "2 threads", "a GPU" })
    local readme = support.read_file(folder .. "/README.md")
    assert.matches("^Before.\n<![^\n]*\n\nOn A machine; 2 threads:\n", readme)
    assert.matches(SUMMARY, readme, 1, true)
    assert.matches("%-|\n| 100%% of a product | 32.0x | peer |\n\n<![^\n]*\nAfter.\n$", readme)
    assert.not_matches("Old figures", readme)
  end)

  it("writes nothing if the README has no place for the figures", function()
    local folder = checkout("No place.\n")
    assert.has_error(function() report.publish(folder, results, { "A machine", "2 threads" }) end)
    assert.matches("Old figures", support.read_file(folder .. "/docs/performance.md"))
  end)

  it("has the same summary as the README", function()
    local figures = support.read_file("README.md"):match("writes from here.-(| Kind |.-)\n\n.*to here")
    assert.matches(figures, support.read_file("docs/performance.md"), 1, true)
  end)

  it("keeps its method, replaces its results, and shows the losses", function()
    local folder = checkout(README)
    report.publish(folder, results, { "A machine", "2 threads" })
    local page = support.read_file(folder .. "/docs/performance.md")
    assert.matches("^The method.\n\n## Results\n\n%- A machine\n", page)
    assert.not_matches("Old figures", page)
    assert.matches(SUMMARY, page, 1, true)
    assert.matches("| a\\*b | 1.00 ms | 32.00 ms | peer | 32.0x | (32-32) | 1x | 1.0 / 0.5 |  |", page, 1, true)
    assert.matches("| slow |[^\n]*MISSED |", page)
    assert.matches("| 60% of 30 GB/s, MISSED |", page, 1, true)
    assert.matches("| grown |[^\n]*| 10.0x |[^\n]*| memory 2.00x |", page)
    assert.matches(">starved<", support.read_file(folder .. "/docs/performance.svg"))
  end)
end)

describe("the benchmark", function()
  local function check(got, want)
    measure.check_agreement({ name = "vgpu", result = got }, { name = "peer", result = want }, 1e-5)
  end

  it("rejects a result with a wrong value, a NaN, or another shape or dtype", function()
    local want = vg.array { 1, 2, 3 }
    check(vg.array { 1, 2, 3.00001 }, want)
    support.raises(function() check(vg.array { 1, 2, 3.001 }, want) end, "element 3")
    support.raises(function() check(vg.array { 1, 0 / 0, 3 }, want) end, "element 2")
    support.raises(function() check(want:reshape(1, 3), want) end, "float64[1,3]")
    support.raises(function() check(want:astype("float32"), want) end, "float32[3]")
  end)

  it("takes the median of each round's own ratio", function()
    assert.same({ 3, 1, 8 }, { measure.ratio({ samples = { 1, 2, 4 } }, { samples = { 8, 6, 4 } }) })
  end)

  it("has a GL baseline that moves every operand and every result", function()
    local x = vg.eval(vg.arange(4096):astype("float32"))
    local per_op = require "spec.bench.per_op"
    local grown, result = support.stats_delta(function() return per_op(function(a) return 2 * a + a end)(x) end)
    assert.same({ 3, 2, 2 }, { grown.uploads, grown.gpu_calls, grown.downloads })
    assert.equal(3 * 4095, result[-1])
  end)
end)
