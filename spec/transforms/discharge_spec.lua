-- Programs with effects, their text, discharge and run_state.

local vg = require "vgpu"
local support = require "spec.support"
local tensors = require "spec.support.tensors"

local check, counting, raises = tensors.check, tensors.counting, support.raises

local function effects(program)
  local words = {}
  for i, effect in ipairs(program.effects) do
    words[i] = effect.kind .. " " .. effect.input
  end
  return table.concat(words, ", ")
end

local function assert_no_refs(program)
  assert.is_true(program.pure)
  for _, word in ipairs { "ref", "new", "get", "set", "swap", "addupdate", "freeze" } do
    assert.is_nil(tostring(program):match("%f[%w]" .. word .. "%f[%W]"), tostring(program))
  end
end

-- Each adds 1, 2 and 3 to the items of a Ref.
local CONTROL_FLOW = {
  cond = function(r) vg.cond(r[1]:ge(0), function() r:addupdate { 1, 2, 3 } end, function() r:set(0) end) end,
  switch = function(r)
    vg.switch(r[2], { function() r:set(0) end, function() r:addupdate { 1, 2, 3 } end, function() end })
  end,
  fori_loop = function(r) vg.fori_loop(1, r[3], function(i) r:addupdate(i, i) end) end,
  scan = function(r) vg.scan(function(_, i) r:addupdate(i, i) end, nil, counting { 3 }, { reverse = true }) end,
  jit = function(r) vg.jit(function(inner) inner:addupdate { 1, 2, 3 } end)(r) end,
  while_loop = function(r)
    local turn = vg.ref(0)
    vg.while_loop(function()
      turn:addupdate(1)
      return turn:get():le(3)
    end, function() r:addupdate(turn:get(), turn:get()) end)
  end,
  run_state = function(r)
    local final = vg.run_state(function(own)
      own[1]:addupdate(1)
      r:addupdate(own[1]:swap(1) - 1)
    end) { vg.arange(3) }
    r:addupdate(final[1])
  end,
  ["a Ref made and frozen inside"] = function(r)
    local own = vg.ref(r:get())
    vg.fori_loop(1, 3, function(i) own:addupdate(vg.freeze(vg.ref(i)), i) end)
    r:set(vg.freeze(own))
  end,
}

tensors.on_each_device("discharge", function()
  for name, add in pairs(CONTROL_FLOW) do
    it("goes through " .. name, function()
      local pure = vg.discharge(vg.make_program(add, vg.ref(vg.zeros(3))))
      assert_no_refs(pure)
      local x = counting { 3 }
      check(pure(x), "float64", { 3 }, { 2, 4, 6 })
      check(vg.run_state_reference(add)(x), "float64", { 3 }, { 2, 4, 6 })
      check(x, "float64", { 3 }, { 1, 2, 3 })
    end)
  end

  it("puts the final value of every Ref, written or not, after the outputs", function()
    local function f(a, x, b) return b:swap(a:get() + x) end
    local pure = vg.discharge(vg.make_program(f, vg.ref(vg.zeros(2)), 1, vg.ref(vg.zeros(2))))
    local results = { pure(counting { 2 }, 10, vg.array { 5, 6 }) }
    assert.same({ { 5, 6 }, { 1, 2 }, { 11, 12 } }, vg.tree_map(vg.tolist, results))
  end)

  it("leaves the inputs that are not chosen as Refs, inside loops and branches too", function()
    local function pour(from, to)
      vg.fori_loop(1, 3, function(i)
        vg.cond(from[i]:gt(1), function() to:addupdate(from:swap(0, i), i) end, function() end)
      end)
    end
    local from, to = vg.ref(counting { 3 }), vg.ref(vg.ones(3))
    local program = vg.make_program(pour, from, to)
    local first, second = vg.discharge(program, { true, false }), vg.discharge(program, { false, true })
    assert.same({ "accum 2", "read 1, write 1" }, { effects(first), effects(second) })
    assert.same({ { 1, 0, 0 }, { 1, 3, 4 } }, { first(from:get(), to):tolist(), to:get():tolist() })
    assert.same({ { 0, 2, 3 }, { 1, 0, 0 } }, { second(from, vg.zeros(3)):tolist(), from:get():tolist() })
    assert_no_refs(vg.discharge(first))
    assert.equal(effects(program), effects(vg.discharge(program, { false, false })))
  end)

  it("makes captured Refs trailing inputs", function()
    local total = vg.ref(10)
    local program = vg.make_program(function(x) total:addupdate(x:sum()) end, vg.ones(2))
    assert.is_true(#program.captured == 1 and program.captured[1] == total)
    assert.equal("accum 2", effects(program))
    assert.equal(103, vg.discharge(program)(counting { 2 }, vg.array(100)):item())
    assert.equal(10, total:get():item())
    program(counting { 2 })
    assert.equal(13, total:get():item())
    raises(function() vg.discharge(program)(counting { 2 }) end, "2 argument")
  end)

  it("gives programs that can be traced", function()
    local pure = vg.discharge(vg.make_program(function(r) r[1] = r[1] * r[2] end, vg.ref(vg.zeros(2))))
    local function twice(x) return pure(pure(x)) end
    check(vg.jit(twice)(vg.array { 2, 3 }), "float64", { 2 }, { 18, 3 })
    check(vg.grad(function(x) return twice(x)[1] end)(vg.array { 2, 3 }), "float64", { 2 }, { 9, 12 })
  end)
end)

tensors.on_each_device("run_state", function()
  for _, name in ipairs { "run_state", "run_state_reference" } do
    it("is pure, and keeps the tree, as " .. name, function()
      local x = counting { 2 }
      local out = vg[name](function(refs)
        refs.b[1]:addupdate(refs.a:get())
        refs.b[2]:set(4, 1)
        refs.b[3]:set(4, 1)
      end) { a = x, b = { x, vg.uninitialized({ 2 }, "float32"), vg.uninitialized({ 2 }, "int32") } }
      check(out.a, "float64", { 2 }, { 1, 2 })
      check(out.b[1], "float64", { 2 }, { 2, 4 })
      check(out.b[2], "float32", { 2 }, { 4, 0 / 0 })
      check(out.b[3], "int32", { 2 }, { 4, -2 ^ 31 })
      check(x, "float64", { 2 }, { 1, 2 })
    end)

    it("writes to captured Refs, as " .. name, function()
      local log = vg.ref(vg.zeros(3), { pin = true })
      local data = log:data()
      vg[name](function(r) vg.fori_loop(1, 3, function(i) log[i] = r:swap(i) end) end)(vg.array(7))
      assert.same({ 7, 1, 2 }, { data[0], data[1], data[2] })
    end)
  end
end)

describe("a program", function()
  it("leaves its Refs untouched while it is made, and lists effects by input and then by kind", function()
    local a, b = vg.ref(counting { 2 }), vg.ref(counting { 2 })
    local program = vg.make_program(function(x, first, second)
      second:addupdate(x)
      vg.fori_loop(1, 2, function(i) second[i] = first[i] + second[1] end)
    end, 1, a, b)
    assert.same({ false, {}, { 1, 2 } }, { program.pure, program.captured, b:get():tolist() })
    assert.equal("read 2, read 3, write 3, accum 3", effects(program))
  end)

  it("is pure if its only Refs are its own", function()
    assert.is_true(vg.make_program(function(x) return vg.ref(x):swap(0) end, vg.ones(2)).pure)
  end)

  it("prints accesses, and then what they become, in the positions that users write", function()
    local program = vg.make_program(function(r, i)
      r[{ 2, { 4, 1, -2 } }] = r[{ 1, { 2, 3 } }]
      r.T:addupdate(1, i)
      r:bitcast("int32")[{ 1, 2 }] = 0
    end, vg.ref(vg.zeros { 3, 4 }), 1)
    local function holds(text, ...)
      for _, line in ipairs { ... } do
        assert.is_truthy(text:find(line), text)
      end
    end
    holds(tostring(program), "a: ref float64{3, 4}", "get a%[1, 2..3%]", "set a%[2, 4..2 by %-2%] = ",
      "addupdate a%[1..3, 1%] shifted by %a %+= 1", "set a as int32%[2%] = 0")
    holds(tostring(vg.discharge(program)), "a: float64{3, 4}", "slice a%[1, 2..3%]", "update a%[2, 4..2 by %-2%] = ")
  end)

  it("refuses arguments and flags that do not suit it", function()
    local ref = vg.ref(vg.zeros(2))
    local program = vg.make_program(function(r, x) r:set(x) end, ref, vg.ones(2))
    raises(function() program(ref) end, "2 argument")
    raises(function() program(vg.ones(2), vg.ones(2)) end, "argument 1", "Ref")
    raises(function() program(ref, vg.ones(3)) end, "argument 2", "{3}", "{2}")
    raises(function() vg.discharge(program)(ref, vg.ones(2)) end, "argument 1", ":get()")
    raises(function() vg.discharge(program, { true }) end, "2 inputs")
    raises(function() vg.discharge(print) end, "make_program")
    check(ref:get(), "float64", { 2 }, { 0, 0 })
  end)
end)
