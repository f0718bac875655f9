-- Reading and updating through every index form, against a plain Lua model.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, counting, raises = tensors.check, tensors.counting, support.raises

local function from_start(position, size) return position < 0 and position + size + 1 or position end

local function random_position(random, size) return random.integer(1, size) * random.pick { 1, -1 } end

-- Each gives an entry for an axis, the positions it picks, and what it does to the result's axes.
-- "listed" entries all have `count` positions, which go together.
local ENTRIES = {
  function(random, size)
    local position = random_position(random, size)
    return position, { from_start(position, size) }, "dropped"
  end,
  function(_, size) return {}, counting({ size }):tolist(), "kept" end,
  function(random, size)
    local first, last = random_position(random, size + 2), random.integer(-size - 2, size + 2)
    local step, picked = random.pick { 1, 1, 2, 3, -1, -2 }, {}
    local start = from_start(first, size)
    for i = step > 0 and math.max(start, 1) or math.min(start, size), from_start(last, size), step do
      picked[#picked + 1] = i >= 1 and i <= size and i or nil
    end
    return { first, last, step }, picked, "kept"
  end,
  function(random, size)
    local start, step, picked = random.integer(1, size), random.pick { 1, 2, -1 }, {}
    for i = start, step > 0 and random.integer(start, size) or random.integer(1, start), step do
      picked[#picked + 1] = i
    end
    return vg.ds(random.pick { start, vg.array(start, "int32") }, #picked, step), picked, "kept"
  end,
  function(random, size, count)
    local given, picked = random.list(count, function() return random_position(random, size) end), {}
    for i, position in ipairs(given) do
      picked[i] = from_start(position, size)
    end
    return vg.array(given, random.pick { "int32", "int64", "float64" }), picked, "listed"
  end,
  function(random, size, count)
    local mask, picked = {}, {}
    for i = 1, size do
      mask[i] = random.integer(1, size - i + 1) <= count - #picked
      picked[#picked + 1] = mask[i] and i or nil
    end
    return vg.array(mask), picked, "listed"
  end,
}

-- The listed entries' axis goes where they and the single positions stand, if that is one run, and otherwise first.
local function result_axes(picks, count)
  local axes, runs, place, any_listed = {}, 0, 1, false
  for d, pick in ipairs(picks) do
    any_listed = any_listed or pick.kind == "listed"
    if pick.kind == "kept" then
      axes[#axes + 1] = { size = #pick.positions, source = d }
    elseif d == 1 or picks[d - 1].kind == "kept" then
      runs, place = runs + 1, #axes + 1
    end
  end
  if any_listed then table.insert(axes, runs == 1 and place or 1, { size = count }) end
  return axes
end

--- A random index into the shape, the shape of what it picks, and the row-major positions of those elements.
local function random_index(random, shape)
  local key, picks, count = {}, {}, random.integer(1, math.min(unpack(shape)))
  for d, size in ipairs(shape) do
    local entry, positions, kind = random.pick(ENTRIES)(random, size, count)
    key[d], picks[d] = entry, { positions = positions, kind = kind }
  end
  local axes, result = result_axes(picks, count), {}
  for i, axis in ipairs(axes) do
    result[i] = axis.size
  end
  return key,
    result,
    tensors.tabulate(result, function(at)
      local along, place = {}, {}
      for i, axis in ipairs(axes) do
        along[axis.source or "listed"] = at[i]
      end
      for d, pick in ipairs(picks) do
        place[d] = pick.positions[along[d] or along[pick.kind] or 1]
      end
      return tensors.position(shape, place)
    end)
end

local UPDATES = {
  set = function(_, new) return new end,
  add = function(old, new) return old + new end,
  multiply = function(old, new) return old * new end,
  min = math.min,
  max = math.max,
}

local function check_random_index(random, shape)
  local x = counting(shape)
  if random.uniform() < 0.5 then x = x.T:flip():copy():flip().T end
  local key, result, picked = random_index(random, shape)
  check(x[key] + vg.zeros {}, "float64", result, picked)

  local how, want = random.pick { "set", "add", "multiply", "min", "max" }, counting({ x.size }):tolist()
  local single = random.uniform() < 0.3 and 3
  local new = random.list(#picked, function() return single or random.integer(-2, 9) end)
  for i, position in ipairs(picked) do
    want[position] = UPDATES[how](want[position], new[i])
  end
  local update = x:at(key)
  check(update[how](update, single or vg.array(new):reshape(result)), "float64", shape, want)
  assert.is_true(x == counting(shape))
end

tensors.on_each_device("indexing", function(device)
  it("agrees with the model on random indices", function()
    local random = support.random(5)
    for turn = 1, device == "cpu" and 1500 or 150 do
      local shape = random.list(random.integer(1, 4), function() return random.integer(1, 5) end)
      check_random_index(random, turn % 50 == 0 and { 40, 3, 50 } or shape)
    end
  end)

  it("gives a fully indexed element as a Lua value", function()
    assert.equal(6, counting { 2, 3 }[{ -1, 3 }])
    assert.equal(2, counting({ 3 }, "uint8")[2LL])
    assert.equal(false, vg.array { true, false }[2])
    local wide = vg.array { 9007199254740992LL, -9007199254740993LL }
    assert.same({ "number", "-9007199254740993LL" }, { type(wide[1]), tostring(wide[2]) })
  end)

  it("takes missing axes whole, and understands the ellipsis and new axes", function()
    local x = counting { 2, 1, 3 }
    check(x[2], "float64", { 1, 3 }, { 4, 5, 6 })
    check(x[{ "...", 1 }], "float64", { 2, 1 }, { 1, 4 })
    check(x[{ vg.newaxis, 1, "...", vg.newaxis, { 3 } }], "float64", { 1, 1, 1, 1 }, { 3 })
    assert.is_true(x["..."] == x and x[{}] == x)
  end)

  it("broadcasts tensors of positions together", function()
    local x = counting { 3, 3 }
    check(x[{ vg.array { { 1 }, { 3 } }, vg.array { 3, 1 } }], "float64", { 2, 2 }, { 3, 1, 9, 7 })
  end)

  it("reads and updates through a mask of several axes", function()
    local x = counting { 2, 3 }
    local odd = (x % 2):eq(1)
    check(x[odd], "float64", { 3 }, { 1, 3, 5 })
    check(x[{ odd:nonzero() }], "float64", { 3 }, { 1, 3, 5 })
    check(x[x:gt(9)], "float64", { 0 }, {})
    check(x:at(odd):set(0), "float64", { 2, 3 }, { 0, 2, 0, 4, 0, 6 })
    check(x:at(odd):add { 10, 20, 30 }, "float64", { 2, 3 }, { 11, 2, 23, 4, 35, 6 })
  end)

  it("reads the new values in full before an overlapping update", function()
    local x = counting { 4 } * 1
    check(x:at({ { 2, 4 } }):set(x[{ { 1, 3 } }]), "float64", { 4 }, { 1, 1, 2, 3 })
  end)

  it("walks the first axis with ipairs", function()
    local seen = {}
    for i, row in ipairs(counting { 2, 2 }) do
      for j, element in ipairs(row) do
        seen[#seen + 1] = { i, j, element }
      end
    end
    assert.same({ { 1, 1, 1 }, { 1, 2, 2 }, { 2, 1, 3 }, { 2, 2, 4 } }, seen)
  end)

  it("has take, take_along_axis, nonzero and one_hot count from 1", function()
    local x = counting { 2, 3 }
    check(x:take { 6, 1, -2 }, "float64", { 3 }, { 6, 1, 5 })
    check(x:take({ 3 }, 2), "float64", { 2, 1 }, { 3, 6 })
    check(x:take_along_axis { { 3 }, { 1 } }, "float64", { 2, 1 }, { 3, 4 })
    check(vg.flatnonzero { 0, 7, 0, 1 }, "int64", { 2 }, { 2, 4 })
    check(select(2, vg.where(x:ge(5))), "int64", { 2 }, { 2, 3 })
    check(vg.one_hot({ 3, 1 }, 3), "float64", { 2, 3 }, { 0, 0, 1, 1, 0, 0 })
  end)

  it("keeps a list of positions on the device of the tensor", function()
    local x = counting({ 2 }):to("cpu")
    assert.same({ "cpu", "cpu" }, { x:take({ 1 }).device, x:repeat_({ 1, 2 }).device })
  end)

  it("refuses positions that are out of range, by the time the result is read", function()
    local x = counting { 3 }
    for position, word in pairs { [0] = "start at 1", [4] = "size 3", [-4] = "-4", [1.5] = "whole" } do
      raises(function() return x[position] end, word)
      raises(function() return x[vg.array { 1, position }]:tolist() end, word)
      raises(function() return x:at(vg.array { 1, position }):set(0):tolist() end, word)
    end
    raises(function() return x[vg.ds(3, 2)] end, "window", "3")
    raises(function() return x[vg.ds(vg.array(3), 2)]:tolist() end, "window", "3")
    raises(function() return vg.one_hot({ -1 }, 3):tolist() end, "-1", "1 to 3")
  end)

  it("refuses malformed indices and values", function()
    local x = counting({ 3 }, "int32")
    raises(function() return x[{ { 0, 2 } }] end, "start at 1")
    raises(function() return x[{ { 1, 3, 0 } }] end, "step")
    raises(function() return x[{ { 1, 2, 3, 1 } }] end, "vg.array")
    raises(function() return x[{ 1, 1 }] end, "too many")
    raises(function() return x[{ "...", "..." }] end, "only one")
    raises(function() return x[vg.array { true, false }] end, "mask", "{2}", "{3}")
    raises(function() return x:at({ { 1, 2 } }):set { 1, 2, 3 } end, "{3}", "{2}")
    raises(function() return x:at(1):set(vg.array(0.5)) end, "float64", "int32")
    raises(function() return x:at(1):set(0x100000000LL) end, "4294967296", "int32")
    raises(function() x[1] = 0 end, "vg.ref", ":at(")
  end)
end)
