-- Ways of adding each position to its own element of a Ref, one update at a time.

local vg = require "vgpu"

local updates = {}

local function nothing() end

local function each(size, update)
  for i = 1, size do
    update(i)
  end
end

local function looped(size, update) vg.fori_loop(1, size, update) end

local function rows_of_four(size, update)
  looped(size / 4, function(row) looped(4, function(i) update(4 * (row - 1) + i) end) end)
end

-- Each takes a Ref, and returns the update for a position.
local ACCESSES = {
  { "set", function(r) return function(i) r[i] = r[i] + i end end },
  { "swap", function(r) return function(i) r:addupdate(r:swap(i, vg.ds(i, 1)), vg.ds(i, 1)) end end },
  { "positions", function(r) return function(i) r:addupdate(i, vg.zeros(1) + i) end end },
  { "a view", function(r) return function(i) r:reshape({ 1, -1 }).T:at(i):addupdate(i) end end },
  { "a wider view", function(r)
    return function(i)
      local pairs_of = r:bitcast "int64"
      pairs_of[1] = pairs_of[1] + 0 * vg.astype(r[1], "int64")
      r:addupdate(i, i)
    end
  end },
  { "a branch", function(r)
    return function(i)
      local old = r[i]
      vg.cond(vg.greater(i, 0), function() r[i] = i end, nothing)
      r:addupdate(old, i)
    end
  end },
  { "a branch that only reads", function(r)
    local other = vg.ref(vg.zeros(r.shape, r.dtype))
    other[1] = 0 -- its own first write may copy
    return function(i)
      vg.cond(vg.greater(i, 0), function() other[i] = r[i] end, nothing)
      local old = r[i]
      r[i] = i * other[i]
      r:addupdate(old, i)
    end
  end },
  { "an inner loop", function(r)
    return function(i)
      local old = r[i]
      looped(2, function(turn) r[i] = (turn - 1) * i end)
      r:addupdate(old, i)
    end
  end },
  { "a compiled call", function(r)
    local add = vg.jit(function(i) r:addupdate(i, i) end)
    return function(i) add(i) end
  end },
}

local DRIVERS = {
  { "eagerly", each },
  { "unrolled", function(size, update) vg.jit(each, { static = { 1 } })(size, update) end },
  { "in a loop", looped },
  { "in nested loops", rows_of_four },
  { "in a while loop", function(size, update)
    vg.while_loop(function(i) return vg.less_equal(i, size) end, function(i)
      update(i)
      return i + 1
    end, 1)
  end },
  { "in a scan", function(size, update)
    vg.scan(function(i)
      update(i)
      return i + 1
    end, 1, nil, { length = size })
  end },
}

--- Tries every way on a Ref of `size` elements, a multiple of 4. Raises if the result is wrong, or if the Ref was
--- copied a second time. The first is allowed, since it starts out sharing a tensor.
function updates.check_all(size, options)
  local ones = vg.eval(vg.ones({ size }, "float32"))
  for _, access in ipairs(ACCESSES) do
    for _, driver in ipairs(DRIVERS) do
      local name, ref = access[1] .. " " .. driver[1], vg.ref(ones, options)
      local update, before = access[2](ref), vg.stats().bytes_copied
      driver[2](size, update)
      local copied = vg.stats().bytes_copied - before
      assert(copied < 2 * ones.nbytes, ("%s copied %d bytes of %d"):format(name, copied, ones.nbytes))
      assert(vg.array_equal(ref:get(), vg.arange(size) + 2), name .. " gave the wrong values")
    end
  end
end

return updates
