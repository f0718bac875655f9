-- Refs: accesses through every index form and view, snapshots, dtypes, pins, freezing and failures.

local vg = require "vgpu"
local support = require "spec.support"
local tensors = require "spec.support.tensors"

local check, counting, raises = tensors.check, tensors.counting, support.raises

local function flat(x) return x:reshape({ x.size }):tolist() end

-- Runs a function of a Ref at once, and then compiled.
local WAYS = { { "eagerly", function(f) return f end }, { "compiled", vg.jit } }

-- Where a view's elements lie is found by indexing a tensor of positions; what they become, in plain Lua.
local function check_accesses(wrap, select, index)
  local shape = { 2, 3, 4 }
  local chosen = select(counting(shape))
  if index then chosen = chosen[index] end
  chosen = vg.array(chosen)
  local places, values = flat(chosen), counting(chosen.shape) * 100
  for _, method in ipairs { "get", "set", "swap", "addupdate" } do
    local ref, expected = vg.ref(counting(shape)), flat(counting(shape))
    local result = wrap(function(r)
      if method == "get" then return select(r):get(index) end
      return r[method](select(r), values, index)
    end)(ref)
    for i, place in ipairs(method == "get" and {} or places) do
      expected[place] = 100 * i + (method == "addupdate" and expected[place] or 0)
    end
    check(ref:get(), "float64", shape, expected)
    if method == "get" or method == "swap" then check(vg.array(result), "float64", chosen.shape, places) end
  end
end

local function whole(x) return x end

-- Tensors index where Refs take a view.
local function at(x, index) return vg.is_ref(x) and x:at(index) or x[index] end

local function index_forms()
  local positions = vg.array { 2, 1, 2 }
  return {
    2, -1, { 2, 3, 4 }, { {}, 2 }, { { 2 }, { 2, -1 } }, { {}, { -1, 1, -1 }, { 1, -1, 2 } }, { 1, { 1, 0 } },
    { "...", 3 }, { vg.newaxis, 1, vg.newaxis }, { 1, vg.ds(2, 2) }, { "...", vg.ds(vg.array(4), 2, -2) },
    positions, { 1, positions, positions:reshape(3, 1) }, { positions, {}, positions }, { 2, {}, positions },
    { {}, vg.array { true, false, true } }, (counting { 2, 3, 4 } % 5):eq(0),
  }
end

local CHAINS = {
  function(x) return at(at(x, 2), { { 2, 3 } }) end,
  function(x) return at(x:reshape { 4, 6 }, { { 4, 1, -2 }, { 2, 4 } }) end,
  function(x) return at(x:transpose { 3, 1, 2 }, { 2, {}, { 1, 2 } }) end,
  function(x) return at(x.T:reshape { -1 }, { { 3, 20, 4 } }) end,
  function(x) return at(at(x, { {}, vg.array { 3, 1 } }).T:reshape { 4, 4 }, vg.array { 4, 4, 1 }) end,
  function(x) return at(at(x, { "...", vg.ds(vg.array(2), 2) }):reshape { 12 }, vg.ds(vg.array(5), 3)) end,
}

tensors.on_each_device("a Ref", function(device)
  for _, way in ipairs(WAYS) do
    local name, wrap = unpack(way)

    it("takes every index form " .. name, function()
      check_accesses(wrap, whole)
      for _, index in ipairs(index_forms()) do
        check_accesses(wrap, whole, index)
      end
    end)

    it("is reached through chains of views " .. name, function()
      for _, chain in ipairs(CHAINS) do
        check_accesses(wrap, chain)
        check_accesses(wrap, chain, -1)
      end
    end)

    it("is seen as dtypes of the same size, narrower and wider " .. name, function()
      local ref = vg.ref(vg.zeros({ 2, 4 }, "int32"))
      local bytes = wrap(function(r)
        r:bitcast("float32")[{ 1, 1 }] = 1
        r:at({ 1, { 2, 3 } }):bitcast("uint8"):set(1, { { 2, 5, 3 } })
        r:bitcast("int64"):addupdate(2 ^ 32 + 7, { 2, 2 })
        r:at(2):bitcast("int16"):at(vg.array { 1, 1 }):addupdate(4)
        return r:bitcast("uint8"):swap(0, { 1, 3 })
      end)(ref)
      assert.equal(0x80, vg.item(bytes))
      check(ref:get(), "int32", { 2, 4 }, { 0x3f000000, 256, 1, 0, 8, 0, 7, 1 })
      assert.same({ 2, 16 }, ref:bitcast("int8").shape)
    end)

    it("gives snapshots that later writes never show in " .. name, function()
      local all, part, doubled = wrap(function(r)
        local a, b, c = r:get(), r[{ { 2, 3 } }], r:get() * 2
        r[2] = 0
        r:addupdate(10)
        return a, b, c
      end)(vg.ref(counting { 5000 }))
      assert.same({ 2, 2, 4 }, { all[2], part[1], doubled[2] })
    end)

    it("reads a value in full before a write that overlaps it " .. name, function()
      local size = 5000
      local ref = vg.ref(counting { size })
      wrap(function(r)
        r[{ { 2, -1 } }] = r[{ { 1, -2 } }]
        r:at({ { -1, 1, -1 } }):addupdate(r:get())
      end)(ref)
      local function shifted(i) return math.max(i - 1, 1) end
      check(ref:get(), "float64", { size }, tensors.tabulate({ size }, function(place)
        return shifted(place[1]) + shifted(size + 1 - place[1])
      end))
    end)

    it("broadcasts values, and casts them within their kind " .. name, function()
      local ref = vg.ref(vg.zeros({ 2, 2 }, "int8"))
      wrap(function(r)
        r:set(vg.array({ 1, 2 }, "int64"))
        r:addupdate(vg.array { { true }, { false } })
        r[{ 2, 2 }] = -128
      end)(ref)
      check(ref:get(), "int8", { 2, 2 }, { 2, 3, 1, -128 })
      raises(function() wrap(function(r) r:set(vg.ones(2)) end)(ref) end, "float64", "int8", "astype")
      raises(function() wrap(function(r) r[1] = 0.5 end)(ref) end, "0.5", "int8")
      raises(function() wrap(function(r) r[1] = 128 end)(ref) end, "128", "int8")
      raises(function() wrap(function(r) r[1] = { 1, 2, 3 } end)(ref) end, "{3}", "{2}")
      check(ref:get(), "int8", { 2, 2 }, { 2, 3, 1, -128 })
    end)

    it("keeps a pinned buffer where it is " .. name, function()
      local ref = vg.ref(counting { 4 }, { pin = true })
      local data = ref:data()
      data[0] = 10
      local before, old = wrap(function(r)
        local snapshot, swapped = r:get(), r:swap(7, { { 1, 2 } })
        r[r:get():gt(6)] = 8
        r:set(r:get() + vg.ones(4))
        r:set(r[{ { -1, 1, -1 } }])
        return snapshot, swapped
      end)(ref)
      assert.is_true(data == ref:data())
      assert.same({ 5, 4, 9, 9 }, { data[0], data[1], data[2], data[3] })
      local later = wrap(function(r) return r:get() end)(ref)
      data[0] = -1
      assert.same({ { 10, 2, 3, 4 }, { 10, 2 }, 5, -1 }, { before:tolist(), old:tolist(), later[1], ref[1] })
    end)

    it("may be passed as a view " .. name, function()
      local ref = vg.ref(counting { 2, 3 })
      local scale = wrap(function(r) r:set(r:get() * 10) end)
      scale(ref:at { {}, 2 })
      vg.jit(function() scale(ref.T:at(3)) end)()
      check(ref:get(), "float64", { 2, 3 }, { 1, 20, 30, 4, 50, 60 })
    end)
  end

  it("is a private copy, with the properties of its value", function()
    local x = counting({ 2, 3 }, "int32")
    local ref, other = vg.ref(x), vg.ref(x)
    ref[{ 1, 1 }] = 9
    assert.same({ 9, 1, 1 }, { ref[{ 1, 1 }], other[{ 1, 1 }], x[{ 1, 1 }] })
    assert.same({ { 2, 3 }, "int32", device, 2 }, { ref.shape, ref.dtype, ref.device, #ref })
    assert.same({ true, false, false }, { vg.is_ref(ref), vg.is_tensor(ref), vg.is_ref(x) })
    assert.equal(device, ref:get(1).device)
  end)

  it("may be empty, or have no axes", function()
    local empty, single = vg.ref(vg.zeros { 0, 3 }), vg.ref(2)
    vg.jit(function() empty:addupdate(single:swap(5)) end)()
    check(vg.freeze(empty), "float64", { 0, 3 }, {})
    check(vg.freeze(single), "float64", {}, { 5 })
  end)

  it("is frozen without a copy, and is then dead, with its views", function()
    local ref = vg.ref(counting { 1000 })
    local view, read = ref:at(1), vg.jit(function() return ref:get() end)
    read():free()
    ref[1] = 5
    local delta, x = support.stats_delta(function() return vg.freeze(ref) end)
    assert.same({ 0, 0, 5 }, { delta.bytes_copied, delta.dispatches, x[1] })
    for _, use in ipairs { ref.get, vg.freeze, read, function() view:set(1) end, function() ref[1] = 1 end } do
      raises(function() use(ref) end, "frozen")
    end
  end)

  it("is unchanged by an eager write that fails", function()
    local ref = vg.ref(counting { 3 })
    raises(function() ref[4] = 0 end, "position 4")
    raises(function() ref[0] = 0 end, "position 0")
    raises(function() ref:addupdate(1, vg.array { 1, 2, 4 }) end, "position 4")
    raises(function() ref:addupdate(1, vg.ones(40):at(30):set(5)) end, "position 5")
    raises(function() ref:swap(0, vg.array { 1, 1.5 }) end, "1.5")
    raises(function() ref[vg.ds(vg.array(3), 2)] = 0 end, "3")
    raises(function() ref[{ { 1, 2 } }] = counting({ 3 })[vg.array { 1, 9 }] + 1 end, "position 9")
    check(ref:get(), "float64", { 3 }, { 1, 2, 3 })
  end)

  it("is marked by a compiled call that fails midway, until it is set whole", function()
    local source = vg.ref(counting { 3 })
    local function spoiled(options)
      local ref = vg.ref(vg.zeros(3), options)
      raises(function()
        vg.jit(function(i)
          ref[1] = source[1]
          ref[i] = 2
        end)(4)
      end, "position 4")
      return ref
    end
    local ref = spoiled()
    for _, use in ipairs { ref.get, vg.freeze, function() ref[1] = 1 end, vg.jit(function(r) r:addupdate(1) end) } do
      raises(function() use(ref) end, "failed", "set it whole")
    end
    assert.equal(2, source[2])
    for _, way in ipairs(WAYS) do
      for _, pin in ipairs { false, true } do
        ref = spoiled { pin = pin }
        way[2](function(r)
          r:set(7)
          r[1] = r[2] + 1
        end)(ref)
        check(ref:get(), "float64", { 3 }, { 8, 7, 7 })
      end
    end
  end)

  it("raises when read after a compiled write to a bad position that only its device knew", function()
    local ref = vg.ref(vg.zeros(3))
    raises(function()
      vg.jit(function(i) ref[i] = 1 end)(vg.array { 1, 4 })
      return ref[1]
    end, "position 4")
    assert.has_error(function() return ref:get():tolist() end)
    ref:set(2)
    assert.equal(2, ref[1])
  end)
end)

describe("a pinned Ref", function()
  it("is an ordinary one after unpin, and a tensor after freeze", function()
    local x = counting { 3 }
    local first, second = vg.ref(x, { pin = true }), vg.ref(x, { pin = true })
    first:data()[0], second:data()[1] = 7, 8
    vg.unpin(first)
    raises(function() first:data() end, "pin = true")
    raises(function() vg.unpin(first) end, "pin = true")
    assert.same({ { 7, 2, 3 }, { 1, 8, 3 }, { 1, 2, 3 } }, { flat(first:get()), flat(vg.freeze(second)), flat(x) })
  end)

  it("shares nothing with another that a compiled call exchanges it with", function()
    local a, b, c = vg.ref(vg.zeros(2), { pin = true }), vg.ref(vg.ones(2), { pin = true }), vg.ref(vg.zeros(2))
    vg.jit(function()
      a:set(b:swap(a:get()))
      c:set(a:get())
    end)()
    a:data()[0] = 5
    assert.same({ { 5, 1 }, { 0, 0 }, { 1, 1 } }, { flat(a:get()), flat(b:get()), flat(c:get()) })
  end)
end)

describe("misuse of a Ref", function()
  local ref
  before_each(function() ref = vg.ref(vg.zeros({ 2, 3 }, "int32")) end)

  it("as a tensor points to get", function()
    for _, use in ipairs { vg.sum, vg.exp, vg.tolist, function() return ref + 1 end, function() ref:set(ref) end } do
      raises(function() use(ref) end, ":get()")
    end
    raises(function() vg.ref(ref) end, "Ref of a Ref")
    raises(function() vg.ones(2):set(1) end, "vg.ref")
  end)

  it("in a view is refused", function()
    raises(function() ref:reshape { 4 } end, "4")
    raises(function() ref:bitcast("bool") end, "bool")
    raises(function() ref:bitcast("int64") end, "int64")
    raises(function() ref:at({ {}, { 2, 3 } }):bitcast("int64") end, "aligned")
    raises(function() vg.freeze(ref:at(1)) end, "view")
    raises(function() vg.jit(function(r) r:set(1) end)(ref:at(vg.array { 1, 1 })) end, "positions")
  end)

  it("across the edge of a trace is refused, and leaves the Ref usable", function()
    local function nothing() end
    local function capture() ref[1] = 1 end
    raises(function() vg.jit(function(r) return r end)(ref) end, "return a Ref")
    raises(function() vg.jit(function() return { vg.ref(1):at {} } end)() end, "return a Ref")
    for _, call in ipairs { vg.make_program, function(f, ...) vg.jit(f)(...) end } do
      raises(function() call(nothing, ref, { ref }) end, "twice")
      raises(function() call(nothing, ref:at(1), ref:at(2)) end, "twice")
      raises(function() call(capture, ref) end, "captured")
    end
    raises(function() vg.jit(vg.freeze)(ref) end, "scope that made it")
    raises(function() vg.jit(function() vg.freeze(ref) end)() end, "scope that made it")
    raises(vg.jit(function()
      local own = vg.ref(1)
      vg.fori_loop(1, 2, function() vg.freeze(own) end)
    end), "scope that made it")
    raises(vg.jit(function() vg.ref(1, { pin = true }) end), "pinned")
    check(ref:get(), "int32", { 2, 3 }, { 0, 0, 0, 0, 0, 0 })
  end)

  it("after its trace is refused", function()
    local escaped = {}
    vg.jit(function(r, i) escaped = { r, vg.ref(1), ref:at(i), r:get() } end)(vg.ref(1), 1)
    for i = 1, 3 do
      raises(function() escaped[i]:get() end, "after its trace")
    end
    raises(function() vg.ref(1):set(escaped[4]) end, "after its trace")
  end)
end)
