-- Trees: how tables are taken apart and rebuilt, as seen through tree_map and jit.

local support = require "spec.support"
local vg = require "vgpu"

local raises = support.raises

local function same(...) return ... end

describe("tree_flatten", function()
  local x, ref, meta = vg.ones(2), vg.ref(1), {}
  local tree = { b = setmetatable({ x, name = "layer" }, meta), a = { true, ref, {} }, 7 }

  it("lists the leaves by sorted key, and tree_unflatten puts others in their places", function()
    local leaves, structure = vg.tree_flatten(tree)
    for _, list in ipairs { leaves, vg.tree_leaves(tree) } do
      assert.same({ 4, 7, true }, { #list, list[1], list[2] })
      assert.is_true(rawequal(list[3], ref) and rawequal(list[4], x))
    end
    local other = vg.tree_unflatten(structure, { 1, false, 3, 4 })
    assert.same({ 1, a = { false, 3, {} }, b = { 4, name = "layer" } }, other)
    assert.equal(meta, getmetatable(other.b))
    assert.is_true(structure == select(2, vg.tree_flatten(other)) and structure ~= select(2, vg.tree_flatten { 1 }))
    assert.same({ {}, { 5 } }, { vg.tree_leaves(nil), vg.tree_leaves(5) })
  end)

  it("gives a structure that passes through jit", function()
    local leaves, structure = vg.tree_flatten { w = x, b = 2 * x }
    local rebuilt = vg.jit(function(s, list) return vg.tree_unflatten(s, { list[2], list[1] }) end)(structure, leaves)
    assert.same({ { 2, 2 }, { 1, 1 } }, { rebuilt.w:tolist(), rebuilt.b:tolist() })
  end)

  it("is undone only with the right number of leaves, after the structure", function()
    local leaves, structure = vg.tree_flatten(tree)
    support.raises(function() vg.tree_unflatten(structure, { 1 }) end, "4 leaves", "has 1")
    support.raises(function() vg.tree_unflatten(leaves, structure) end, "a structure from tree_flatten")
  end)
end)

describe("tree_map", function()
  it("visits leaves in sorted key order, whatever order they were added in", function()
    local seen = {}
    local tree = { z = 7, [10] = 4, a = { y = 6, x = 5 }, [2] = 3, [-1] = 2, [true] = 1 }
    vg.tree_map(function(leaf) seen[#seen + 1] = leaf end, tree)
    assert.same({ 1, 2, 3, 4, 5, 6, 7 }, seen)
  end)

  it("maps matching leaves of several trees into a new one", function()
    local a, b = { w = vg.array { 1, 2 }, rest = { 3, {} } }, { w = vg.array { 10, 20 }, rest = { 4, {} } }
    local sum = vg.tree_map(vg.add, a, b)
    assert.same({ 11, 22 }, sum.w:tolist())
    assert.same({ 7, {} }, sum.rest)
    assert.same({ 3, {} }, a.rest)
  end)

  it("takes tensors, Refs, numbers and booleans for leaves, and keeps everything else", function()
    local tree = { vg.ones(2), vg.ref(vg.ones(2)), 1.5, false, "name", print }
    assert.same({ "cdata", "cdata", "number", "boolean", "name", print }, vg.tree_map(type, tree))
    assert.equal(4, vg.tree_map(math.sqrt, 16))
    assert.is_nil(vg.tree_map(error, nil))
  end)

  it("takes a final table of names for a tree, not for keywords", function()
    assert.same({ axis = 3 }, vg.tree_map(vg.add, { axis = 1 }, { axis = 2 }))
  end)

  it("keeps metatables, without asking them anything", function()
    local Layer = setmetatable({}, { __index = function(_, key) error("no field " .. key) end })
    local layer = vg.tree_map(vg.negative, setmetatable({ bias = 2 }, Layer))
    assert.equal(-2, layer.bias)
    assert.is_true(rawequal(Layer, getmetatable(layer)))
  end)

  it("says how two structures differ", function()
    raises(function() vg.tree_map(vg.add, { a = 1 }, { b = 1 }) end, "tree_map", "{a}", "{b}")
    raises(function() vg.tree_map(vg.add, { { 1 } }, { 1 }) end, "a table with the keys {1} against a tensor")
    raises(function() vg.tree_map(vg.add, { "up" }, { "down" }) end, "'up'", "'down'")
    raises(function() vg.tree_map(vg.add, { 1 }, nil) end, "against nil")
  end)

  it("refuses what is not a tree", function()
    local ring = {}
    ring.next = ring
    raises(function() vg.tree_map(same, ring) end, "contain themselves")
    raises(function() vg.tree_map(same, { [{}] = 1 }) end, "keys must be strings or numbers")
    raises(function() vg.tree_map(3, {}) end, "expected a function")
  end)

  it("loses no leaf when it runs hot", function()
    local tree, total = { a = 1, b = { c = 2, d = 3 }, 4 }, 0
    for _ = 1, 5000 do
      vg.tree_map(function(leaf) total = total + leaf end, tree)
    end
    assert.equal(50000, total)
  end)
end)

describe("a transformed function", function()
  it("reads a list of numbers as a tree, never as a tensor", function()
    local result = vg.jit(function(list) return { list[2], #list } end) { 5, 6, 7 }
    assert.same({ 6, 3 }, vg.tree_map(vg.item, result))
  end)

  it("returns nothing, several values, and nils in their places", function()
    assert.equal(0, select("#", vg.jit(same)()))
    assert.equal(3, select("#", vg.jit(same)(nil, 1, nil)))
    local first, second = vg.jit(same)(nil, { x = 2, label = "a", on = true })
    assert.is_nil(first)
    assert.same({ 2, "a", true }, { second.x:item(), second.label, second.on })
  end)

  it("takes a tree of thousands of leaves", function()
    local parts = vg.unstack(vg.arange(9000))
    assert.equal(8999, vg.jit(same)(parts)[9000]:item())
    raises(function() vg.make_program(same, parts)(parts) end, "more than 7000 results")
  end)
end)
