-- einsum against a loop over every letter, and the other contractions against einsum or known answers.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, counting, raises = tensors.check, tensors.counting, support.raises

local function shape_of(letters, sizes)
  local shape = {}
  for letter in letters:gmatch(".") do
    shape[#shape + 1] = sizes[letter]
  end
  return shape
end

local function naive_einsum(terms, output, operands, sizes)
  local letters, lists = "", {}
  for letter in pairs(sizes) do
    letters = letters .. letter
  end
  local function position(term, shape, place)
    local own = {}
    for d = 1, #term do
      own[d] = math.min(place[letters:find(term:sub(d, d))], shape[d])
    end
    return tensors.position(shape, own)
  end
  for i, x in ipairs(operands) do
    lists[i] = { shape = x.shape, unpack(x:ravel():tolist()) }
  end
  local shape = shape_of(output, sizes)
  local totals = tensors.tabulate(shape, function() return 0 end)
  tensors.tabulate(shape_of(letters, sizes), function(place)
    local product, at = 1, position(output, shape, place)
    for i, term in ipairs(terms) do
      product = product * lists[i][position(term, lists[i].shape, place)]
    end
    totals[at] = totals[at] + product
  end)
  return shape, totals
end

describe("einsum", function()
  it("agrees with a loop on random subscripts", function()
    local random = support.random(5)
    local function any_letter() return random.pick { "a", "b", "c", "d" } end
    local function any_element() return random.integer(-2, 3) end
    for _ = 1, 200 do
      local wanted = { a = random.pick { 2, 16 }, b = random.pick { 3, 17 }, c = 2, d = random.pick { 0, 1, 2, 2, 2 } }
      local terms, operands, sizes, output = {}, {}, {}, ""
      for i = 1, random.pick { 1, 2, 2, 2, 3, 4, 8 } do
        terms[i] = table.concat(random.list(random.integer(0, 3), any_letter))
        local own = setmetatable({ [random.pick { "a", "c", "", "", "", "" }] = 1 }, { __index = wanted })
        local shape = shape_of(terms[i], own)
        operands[i] = vg.array(random.list(tensors.size(shape), any_element)):reshape(shape)
        for letter in terms[i]:gmatch(".") do
          if not sizes[letter] then output = random.pick { output, output, output .. letter, letter .. output } end
          sizes[letter] = own[letter] == 1 and sizes[letter] or own[letter]
        end
      end
      local subscripts = table.concat(terms, ",") .. "->" .. output
      local shape, totals = naive_einsum(terms, output, operands, sizes)
      local ok, message = pcall(check, vg.einsum(subscripts, unpack(operands)), "float64", shape, totals)
      assert(ok, subscripts .. ": " .. tostring(message))
    end
  end)

  it("sums over a middle axis as a batch of matrices", function()
    local sizes, operands = { i = 2, j = 3, k = 16, l = 2, b = 2 }, { counting { 2, 2, 3, 16 }, counting { 3, 2, 2 } }
    local want = { naive_einsum({ "ibjk", "jlb" }, "klbi", operands, sizes) }
    check(vg.einsum("ibjk,jlb->klbi", unpack(operands)), "float64", unpack(want))
  end)

  it("sorts an implicit output, after the ellipsis", function()
    local x = counting { 2, 3, 4 }
    assert.is_true(vg.einsum("b...a", x) == x:permute_dims(2, 3, 1))
    assert.is_true(vg.einsum("aB...", x) == x:permute_dims(3, 2, 1))
    local y = x:reshape(3, 2, 4)
    assert.is_true(vg.einsum("...j, ...kj -> k...", x[{ {}, { 1 } }], y) == vg.einsum("bj,ckj->kbc", x[{ {}, 1 }], y))
    check(vg.einsum("ii", counting { 3, 3 }), "float64", {}, { 15 })
  end)

  it("keeps the common dtype, or the one asked for", function()
    check(vg.einsum("i->", vg.array({ 200, 100 }, "uint8")), "uint8", {}, { 44 })
    check(vg.einsum("i->", vg.array({ 200, 100 }, "uint8"), { dtype = "int32", optimize = true }), "int32", {}, { 300 })
    check(vg.einsum("ij,j", vg.eye(2, { dtype = "bool" }), { true, false }), "bool", { 2 }, { true, false })
    check(vg.einsum(",i", 0.5, vg.ones(1, "float32")), "float32", { 1 }, { 0.5 })
    local big = vg.array({ 512 }, "float16")
    check(vg.einsum("i,i,i", big, big, 1 / big), "float16", {}, { 512 })
    assert.equal(-1, vg.einsum("i,i", { 1i }, { 1i }):real():item())
  end)

  it("finds an order that can be afforded", function()
    local n = 2 ^ 19 -- the outer product of two of these would not fit in memory
    local tall = vg.ones(n, 1):broadcast_to(n, 2)
    check(vg.einsum("ia,ja,jb,ib", tall, tall, tall, tall), "float64", {}, { 4 * n * n })
    local v = vg.ones(n)
    check(vg.einsum("a,b,c,d,a,b,c,d", v, v, v, v, v, v, v, v), "float64", {}, { n ^ 4 })
  end)

  it("is traced, batched and differentiated", function()
    local function f(x) return vg.einsum("bij,bjk,kk->ib", x, x, x[1]) end
    local x = derivatives.sample(support.random(1), { 2, 2, 3, 3 })
    derivatives.check(f, x[1])
    derivatives.same(vg.jit(vg.vmap(f))(x)[2], f(x[2]))
  end)

  it("says what is wrong with the subscripts", function()
    local m = vg.ones(2, 3)
    for subscripts, words in pairs {
      ["ij,jk"] = "2 operand(s), but it got 1",
      ["i"] = "{2, 3}",
      ["ijk..."] = "{2, 3}",
      ["ii"] = "sizes 2 and 3",
      ["i1"] = "'1'",
      ["i\n"] = "byte 10",
      ["ij-i"] = "'-'",
      ["ij->i->"] = "'-'",
      ["ij->i,j"] = "','",
      ["i..j"] = "ellipsis",
      ["...i..."] = "ellipsis",
      ["ij->.."] = "ellipsis",
      ["...i->i"] = "needs a '...'",
      ["ij->k"] = "'k'",
      ["ij->ii"] = "repeats",
      [("i"):rep(5000)] = "limit",
    } do
      raises(function() vg.einsum(subscripts, m) end, "einsum", words)
    end
    raises(function() vg.einsum("ij,jk", m, m) end, "'j' has size 2 in operand 2, but 3")
    raises(function() vg.einsum("...,...", m, m.T) end, "'...'")
    raises(function() vg.einsum("") end, "got 0")
    raises(function() vg.einsum(m, "ij") end, "string")
    raises(function() vg.einsum("ij,ij", m, nil) end, "nil")
    raises(function() vg.einsum("ij", m, { out = m }) end, "unknown keyword")
    raises(function() vg.einsum("", unpack(vg.ones(129):tolist())) end, "limit is 128")
  end)
end)

tensors.on_each_device("contractions", function()
  it("give known answers", function()
    local m = counting { 2, 3 }
    check(vg.einsum("ij,kj->ki", m, m), "float64", { 2, 2 }, { 14, 32, 32, 77 })
    check(vg.inner(m, m), "float64", { 2, 2 }, { 14, 32, 32, 77 })
    check(vg.tensordot(m, m), "float64", {}, { 91 })
    local function scaled(number) return vg.tensordot(number, vg.ones({ 1 }, "float32"), 0) end
    for _, f in ipairs { scaled, vg.jit(scaled) } do check(f(2), "float64", { 1 }, { 2 }) end
    check(vg.vdot(m, m:ravel()), "float64", {}, { 91 })
    check(vg.vecdot(m, m[1]), "float64", { 2 }, { 14, 32 })
    check(vg.matvec(m, m[1]), "float64", { 2 }, { 14, 32 })
    check(vg.vecmat({ 1, 10 }, m), "float64", { 3 }, { 41, 52, 63 })
    check(vg.kron({ { 1 }, { 10 } }, m[1]), "float64", { 2, 3 }, { 1, 2, 3, 10, 20, 30 })
    check(vg.cross(m[1], m[2]), "float64", { 3 }, { -3, 6, -3 })
  end)
end)

describe("contractions", function()
  local a, b = counting { 2, 3, 4 }, counting { 4, 2, 3 }

  it("take their axes", function()
    assert.is_true(vg.tensordot(a, b, 1) == vg.einsum("ijk,klm", a, b))
    assert.is_true(vg.tensordot(a, b, 0) == vg.einsum("ijk,lmn", a, b))
    assert.is_true(vg.tensordot(a, b, { axes = { { 3, 1 }, { 1, -2 } } }) == vg.einsum("ijk,kil", a, b))
    assert.is_true(vg.vecdot(a, b[1]:reshape(2, 3, 1), { axis = 2 }) == vg.einsum("ijk,ij->ik", a, b[1]))
    assert.is_true(vg.kron(a[1], b) == vg.einsum("jk,lmn->ljmkn", a[1], b):reshape(4, 6, 12))
    assert.is_true(vg.cross(a[1], b[{ {}, 1 }], { axisa = 1, axisc = 1 }) == vg.cross(a[1].T, b[{ {}, 1 }]).T)
    check(vg.inner(vg.ones(1, "float32"), 2), "float32", { 1 }, { 2 })
  end)

  it("conjugate the first operand where NumPy does", function()
    local z = vg.array { 1i, 2 }
    for want, product in pairs {
      [5] = { vg.vdot(z, z), vg.vecdot(z, z), vg.vecmat(z, z:reshape(2, 1)) },
      [3] = { vg.inner(z, z), vg.matvec(z:reshape(1, 2), z) },
    } do
      for _, each in ipairs(product) do
        assert.equal(want, each:real():item())
      end
    end
  end)

  it("refuse sizes that differ", function()
    raises(function() vg.tensordot(a, b) end, "axis 2", "{2, 3, 4}", "{4, 2, 3}")
    raises(function() vg.tensordot(a, b, 4) end, "4 axes")
    raises(function() vg.tensordot(a, b, { { 1, 2 }, { 2 } }) end, "2 axes for a, but 1 for b")
    raises(function() vg.inner(a, b) end, "sizes differ")
    raises(function() vg.vdot(a, b[1]) end, "24 elements")
    raises(function() vg.vecdot(a, vg.ones(1)) end, "sizes differ")
    raises(function() vg.matvec(a, vg.ones(1)) end, "sizes differ")
    raises(function() vg.vecmat(vg.ones(4), a) end, "sizes differ")
    raises(function() vg.cross({ 1, 2 }, { 3, 4 }) end, "vectors of 3")
  end)
end)
