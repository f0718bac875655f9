-- Loops that are too long for one dispatch, against the same loops in Lua. Everything here runs on OpenGL ES too.

local support = require "spec.support.init"
local vg = require "vgpu"

local function on_gl(list) return vg.array(list, { dtype = "int32", device = "gl" }) end

local function agree(name, got, want)
  got = got:tolist()
  assert(#got == #want, name)
  for i = 1, #want do assert(got[i] == want[i], ("%s: element %d is %s, not %s"):format(name, i, got[i], want[i])) end
end

local function check_function(name, f, inputs)
  local want = {}
  for i, x in ipairs(inputs) do want[i] = f(x) end
  agree(name, vg.vectorize(f)(on_gl(inputs)), want)
end

local function list(count, f)
  local made = {}
  for i = 1, count do made[i] = f(i) end
  return made
end

-- The masks keep every whole number within 32 bits.
local function mix(hash, x) return bit.band(bit.band(hash, 0xfff) * 75 + bit.band(x, 0xffff), 0xfff) end

local cases = {}

function cases.points_that_end_in_different_rounds(turns)
  check_function("while", function(n)
    local hash, is_odd = 1, false
    while n > 0 do hash, is_odd, n = mix(hash, 74), not is_odd, bit.band(n, 0xfffff) - 1 end
    return is_odd and bit.bnot(hash) or hash
  end, list(300, function(i) return i % 7 == 0 and math.floor(turns * i / 300) or i end))
end

-- Each point is busy at another turn of the outer loop, so neighbours go round for the sum of their turns.
function cases.nested_and_successive_loops(turns)
  local each = math.floor(turns / 4)
  check_function("nested", function(own)
    local hash = own
    for _ = 1, own do hash = mix(hash, 1) end
    local first = hash
    for outer = 1, 300 do
      if outer == 10 then break end
      local before = mix(hash, outer)
      for i = 1, outer == own and each or 2 do
        if i / 4000 == own then break end
        hash = mix(hash, i)
      end
      for _ = 1, own do hash = mix(hash, before) end
    end
    return bit.bor(bit.lshift(hash, 12), first)
  end, list(12, function(i) return i end))
end

function cases.remainders_which_are_loops_themselves(turns)
  check_function("remainder", function(n)
    local x = 0.5
    for _ = 1, n do x = math.fmod(x * 2 ^ 100, 3) + 1.25 end
    return x
  end, { 1, math.floor(turns / 10), 0 })
end

-- While one point is in the inner loop the others wait, and the driver counts those turns against them too.
function cases.a_remainder_after_neighbours_have_diverged(turns)
  local each = math.floor(turns / 4)
  check_function("diverged", function(own)
    local x, count = 0.5, 0
    for outer = 1, 8 do
      for _ = 1, outer == own and each or 0 do count = count + 1 end
      x = math.fmod(x * 2 ^ 100, 7) + 1.25
    end
    return x + count
  end, list(8, function(i) return i end))
end

function cases.a_kernel_that_writes_after_its_loop(turns)
  local bins = vg.ref(vg.zeros(2, "int32", "gl"))
  vg.kernel(function(i, counts, totals)
    local n = 0
    for _ = 1, counts[i] do n = n + 1 end
    totals:addupdate(n, i % 2 + 1)
  end)({ 3 }, on_gl { turns, 5, 7 }, bins)
  agree("kernel", bins:get(), { 5, turns + 7 })
end

-- A resumed point passes the first addition on its way back into the inner loop.
function cases.a_traced_loop_that_adds_around_an_inner_one(turns)
  local counts = { 3, turns, 0, math.floor(turns / 2), 1, 2, 0, 9 }
  local before, after = vg.jit(function(lengths)
    local first, second = vg.ref(lengths * 0 + 100), vg.ref(lengths * 0)
    vg.fori_loop(1, #lengths, function(i)
      first:addupdate(1, i)
      second:addupdate(vg.fori_loop(1, lengths[i], function(_, n) return n + 2 end, lengths[i]), i)
    end)
    return vg.freeze(first), vg.freeze(second)
  end)(on_gl(counts))
  agree("before", before, list(#counts, function() return 101 end))
  agree("after", after, list(#counts, function(i) return 3 * counts[i] end))
end

--- Runs every case with loops of about that many turns, and raises if one is wrong or uses the CPU.
return function(turns)
  vg.config { dtype = "float32" }
  for name, case in pairs(cases) do
    local delta = support.stats_delta(function() case(turns) end)
    assert(delta.fallbacks == 0, name .. ": work fell back to the CPU")
    assert(delta.gpu_calls < 10, name .. ": its loop was not in a shader")
  end
end
