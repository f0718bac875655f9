-- The specs' own helpers must be able to fail, or no spec that uses them can.

local support = require "spec.support"

describe("spec support", function()
  it("captures a command's status and both streams", function()
    local result = support.run('cat; echo "$WORD$HOME" >&2; exit 3', {
      stdin = "input",
      env = { WORD = "it's $x", HOME = false },
    })
    assert.same({ status = 3, stdout = "input", stderr = "it's $x\n" }, result)
    support.raises(function() support.succeeds(result) end, "exit status 3", "it's $x")
  end)

  it("stops a command that hangs", function()
    assert.equal(124, support.run({ "sleep", 10 }, { timeout = 0.05 }).status)
  end)

  it("objects to a missing error and to a missing word", function()
    assert.is_false((pcall(support.raises, function() end)))
    assert.is_false((pcall(support.raises, function() error("wrong shape") end, "shape", "support")))
  end)

  it("repeats its random numbers and reaches both ends of a range", function()
    assert.same(support.random(7).list(5), support.random(7).list(5))
    assert.not_same(support.random(7).list(5), support.random(8).list(5))
    local random, seen = support.random(1), {}
    for _ = 1, 100 do seen[random.integer(1, 3)] = true end
    assert.same({ true, true, true }, seen)
  end)
end)
