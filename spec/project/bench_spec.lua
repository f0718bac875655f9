-- The benchmark's list of rows, its harness, and the page that it writes. Nothing here is timed.

local measure = require "spec.bench.measure"
local report = require "spec.bench.report"
local rows = require "spec.bench.rows"
local support = require "spec.support"
local vg = require "vgpu"

describe("the benchmark's rows", function()
  it("have distinct names, and a function or script for each side", function()
    local seen = {}
    for _, row in ipairs(rows) do
      assert(not seen[row.name], row.name)
      seen[row.name] = true
      assert(row.compute or support.read_file("spec/bench/startup/" .. row.work .. ".lua"), row.name)
      for _, peer in ipairs(row.inputs and row.topic ~= "devices" and row.peers or {}) do
        local source = support.read_file("spec/bench/peers/with_" .. peer .. ".py")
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

  it("keeps its method, replaces its results, and shows the losses", function()
    local folder = support.scratch()
    support.write_file(folder .. "/performance.md", "The method.\n\n## Results\n\nOld figures.\n")
    report.publish(folder, {
      result({ name = "a*b", target = 1 }, 32),
      result({ name = "slow", target = 0.8 }, 0.5),
      result({ name = "starved", target = 0.8 }, 4, 0.6),
      result({ name = "grown", topic = "growth", tenth = {}, target = 0.05 }, 0.1),
    }, { "A machine" })
    local page = support.read_file(folder .. "/performance.md")
    assert.matches("^The method.\n\n## Results\n\n%- A machine\n", page)
    assert.not_matches("Old figures", page)
    assert.matches("3 CPU rows, the geometric mean is 4.00x", page)
    assert.matches("| a\\*b | 1.00 ms | 32.00 ms | peer | 32.0x | (32-32) | 1x | 1.0 / 0.5 |  |", page, 1, true)
    assert.matches("| slow |[^\n]*MISSED |", page)
    assert.matches("| 60% of 30 GB/s, MISSED |", page, 1, true)
    assert.matches("| grown |[^\n]*| 10.0x |[^\n]*| memory 2.00x |", page)
    assert.matches(">starved<", support.read_file(folder .. "/performance.svg"))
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
