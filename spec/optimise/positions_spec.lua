-- Computing positions in integers, and dropping or moving their checks, changes no result and no error.

local vg = require "vgpu"
local support = require "spec.support"
local optimised = require "spec.support.optimised"

local SIZE = 12

-- A whole number made from the names in scope, which is often in range and sometimes not.
local function expression(random, names, depth)
  if depth == 0 then return random.pick(names) end
  local function inner() return expression(random, names, depth - 1) end
  local k = random.integer(1, 4)
  return random.pick {
    inner,
    function() return inner() + k end,
    function() return inner() - k end,
    function() return SIZE + 1 - inner() end,
    function() return -inner() end,
    function() return inner() * random.integer(-1, 2) end,
    function() return inner() + inner() end,
    function() return inner() - inner() + k end,
    function() return inner() * inner() % SIZE + 1 end,
    function() return vg.floor_divide(inner(), k) + 1 end,
    function() return vg.floor(inner() / k) + 1 end,
    function() return vg.minimum(inner(), random.pick { SIZE, SIZE + 1 }) end,
    function() return vg.maximum(inner(), inner()) end,
    function() return vg.abs(inner()) + 1 end,
    function() return vg.where(inner():lt(inner()), inner(), k) end,
    function() return vg.astype(inner(), "int32") + k end,
  }()
end

-- Bodies may be traced again, so each starts from a seed of its own.
local function nest(seed, depth, outer, refs)
  local random = support.random(seed)
  local first = random.pick { 1, 2, random.pick(outer), random.pick(outer) + 1 }
  local last = random.pick { 4, SIZE, random.pick(outer), random.pick(outer) - 1 }
  local step, start = random.integer(-1, 2), random.pick { 1, SIZE, vg.array(3, "int32"), outer[1] }
  vg.discard(first, last)
  vg.discard(vg.fori_loop(first, last, function(i, counter)
    local own, names = support.random(seed + 1000), { i, i, i, counter, unpack(outer) }
    local read = own.integer(1, 2) == 1 and refs[1][expression(own, outer, own.integer(0, 1))] or 0
    refs[1]:addupdate(read / 2 + i, expression(own, names, own.integer(0, 2)))
    local number = expression(own, names, 2):astype("float64")
    refs[2]:set(refs[2]:get() * 0.75 + number + vg.copysign(0.25, number))
    if depth > 1 then nest(seed * 3 + 1, depth - 1, { i, unpack(outer) }, refs) end
    return counter + step
  end, start))
end

describe("positions in loops", function()
  it("give the results and the first error that they give op by op, in random nests", function()
    local seeds, errors = tonumber(os.getenv("SPEC_SEEDS") or 150), 0
    for seed = 1, seeds do
      local bounds = vg.array({ seed % 4 + 1, seed % 5 + 2 }, seed % 2 == 0 and "int32" or "int64")
      local message = optimised.compare(function(refs)
        vg.fori_loop(1, 3, function(i)
          nest(seed, seed % 2 + 1, seed % 3 == 0 and { i } or { i, refs[3][1], refs[3][2] }, refs)
        end)
      end, { vg.zeros(SIZE), vg.zeros {}, bounds }, "seed " .. seed)
      assert(not message or message:find("position"), message)
      errors = errors + (message and 1 or 0)
    end
    assert.is_true(errors > seeds / 20 and errors < seeds * 0.9, errors)
  end)

  it("with run-time bounds are checked on the turns that run, and on no others", function()
    local sum = vg.jit(function(x, first, last, shift)
      return vg.fori_loop(first, last, function(k, total) return total + x[2 * k + shift] end, 0)
    end)
    local x = vg.arange(10)
    assert.equal(x[2] + x[4] + x[10] + x[6] + x[8], sum(x, 1, 5, 0):item())
    assert.equal(x[-4] + x[-2], sum(x, 1, 2, -6):item())
    assert.equal(x[-1] + x[1], sum(x, 0, 1, -1):item())
    assert.equal(x[2], sum(x, 2 ^ 40, 2 ^ 40, 2 - 2 ^ 41):item())
    assert.equal(0, sum(x, 500, 499, 0):item())
    support.raises(function() return sum(x, 1, 9, 0) end, "position 12 is out of range")
    support.raises(function() return sum(x, -1, 1, 0) end, "position 0 is out of range")
    support.raises(function() return sum(x, 1, 2, 0.5) end, "position 2.5 is not a whole number")
  end)

  it("wrap as their dtype does", function()
    assert.matches("position %-128 is out", optimised.compare(function(refs)
      local start = refs[2][1]
      vg.fori_loop(0, 9, function(i) refs[1]:addupdate(1, start + i:astype("int8")) end)
    end, { vg.zeros(127), vg.array({ 125 }, "int8") }))
    optimised.agrees(function(refs)
      local start = refs[2][1]
      vg.fori_loop(0, 9, function(i) refs[1]:addupdate(i, start + i:astype("int8")) end)
    end, { vg.zeros(200), vg.array({ 125 }, "int8") })
  end)

  it("keep a bad read's error where its value cannot matter", function()
    for _, use in ipairs {
      function(x) return x - x + 1 end,
      function(x) return x * 0 + 1 end,
      function(x) return vg.minimum(vg.maximum(x, 5), 1) end,
      function(x) return vg.where(x:astype("int64"):lt(1000), 1, 2) end,
    } do
      assert.matches("position 4 is out", optimised.compare(function(refs)
        vg.fori_loop(1, 5, function(i) refs[1]:addupdate(1, use(refs[2][i])) end)
      end, { vg.zeros(3), vg.ones({ 3 }, "int8") }))
    end
  end)
end)
