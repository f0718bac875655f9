-- vg.random. Every draw here is seeded, and each statistic is allowed five standard errors.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local random, raises = vg.random, support.raises
local N = 20000

local function flat(x) return x:reshape({ x.size }):tolist() end

local function near(got, want, standard_error, what)
  assert(math.abs(got - want) <= 5 * standard_error, ("%s is %.9g, not %.9g"):format(what, got, want))
end

-- `kurtosis` is the excess over a normal's, which sets how far the sample's variance strays.
local function check_moments(x, mean, variance, kurtosis)
  local first, second, list = 0, 0, flat(x)
  for _, value in ipairs(list) do
    local z = (tonumber(value) - mean) / math.sqrt(variance)
    first, second = first + z / #list, second + z * z / #list
  end
  near(first, 0, math.sqrt(1 / #list), "the standardised mean")
  near(second, 1, math.sqrt((2 + kurtosis) / #list), "the standardised variance")
end

-- `chances` has the probability of each value that may turn up.
local function check_shares(list, chances)
  local counts = {}
  for _, value in ipairs(list) do
    assert(chances[value], tostring(value) .. " is not possible")
    counts[value] = (counts[value] or 0) + 1
  end
  for value, p in pairs(chances) do
    near(counts[value] or 0, p * #list, math.sqrt(p * (1 - p) * #list) + 0.4, "the count of " .. tostring(value))
  end
end

local function check_share(mask, p) check_shares(flat(mask), { [true] = p, [false] = 1 - p }) end

local function check_distinct(list, count)
  local seen = {}
  for _, value in ipairs(list) do
    assert(not seen[value], tostring(value) .. " is repeated")
    seen[value] = true
  end
  assert.equal(count, #list)
end

local function rows_as_words(x)
  local words = x:tolist()
  for i, row in ipairs(words) do
    words[i] = table.concat(row)
  end
  return words
end

tensors.on_each_device("Threefry", function(device)
  it("gives the answers published with Random123", function()
    for _, case in ipairs {
      { key = 0, counter = 0, 0x6b200159, 0x99ba4efe },
      { key = -1, counter = -1, 0x1cb996fc, 0xbb002be7 },
      { key = 0x13198a2e03707344ULL, counter = 0x243f6a8885a308d3ULL, 0xc4923a9c, 0x483df7a0 },
    } do
      local words = random.fold_in(random.key(case.key), case.counter)
      tensors.check(words, "uint32", { 2 }, { case[1], case[2] })
      assert.equal(device, words.device)
    end
    assert.equal(0x6b20015999ba4efeULL, random.bits({}, { key = random.key(0), dtype = "uint64" }):item())
  end)

  it("derives keys that all differ, from numbers and from traced ones alike", function()
    local key = random.key(7)
    check_distinct(rows_as_words(vg.stack(random.split(key, 200))), 200)
    assert.equal(2, #random.split(key))
    local derive = vg.jit(function(seed, i) return random.fold_in(random.key(seed), i) end)
    assert.same(random.fold_in(key, -2 ^ 40):tolist(), derive(7, -2 ^ 40):tolist())
    assert.same(random.fold_in(key, -3):tolist(), derive(vg.array(7, "uint8"), vg.array(-3, "int32")):tolist())
  end)
end)

local SAMPLERS = {
  bits = function(options) return random.bits({ 3, 50 }, options) end,
  uniform = function(options) return random.uniform({ 150 }, -1, 3, options) end,
  randint = function(options) return random.randint({ 150 }, -5, 2 ^ 30, options) end,
  bernoulli = function(options) return random.bernoulli({ 150 }, 0.3, options) end,
  permutation = function(options) return random.permutation(150, options) end,
  choice = function(options) return random.choice(99, { 150 }, options) end,
  normal = function(options) return random.normal({ 150 }, options) end,
  exponential = function(options) return random.exponential({ 150 }, options) end,
  gamma = function(options) return random.gamma({ 50, 3 }, { 0.5, 1, 30 }, options) end,
  poisson = function(options) return random.poisson({ 50, 3 }, { 0.5, 9, 300 }, options) end,
  categorical = function(options) return random.categorical({ 0, 1, 2 }, -1, { 150 }, options) end,
}

describe("a key", function()
  local key = random.key(3)

  for name, sampler in pairs(SAMPLERS) do
    it("gives the same " .. name .. " on both devices, under jit and under vmap", function()
      local want = sampler { key = key }
      local grown, on_gl = support.stats_delta(function() return vg.eval(sampler { key = key, device = "gl" }) end)
      assert.same({ "gl", 0 }, { on_gl.device, grown.fallbacks })
      assert(grown.gpu_calls > 0 or name == "permutation")
      local rounds = name == "normal" or name == "exponential" or name == "gamma"
      tensors.check(on_gl, want.dtype, want.shape, flat(want), rounds and 1e-12 or 0)

      local function with(own) return sampler { key = own } end
      assert.same(want:tolist(), vg.jit(with)(key):tolist())
      local lanes = vg.vmap(with)(vg.stack { random.key(4), key })
      assert.same(want:tolist(), lanes[2]:tolist())
      assert.are_not.same(want:tolist(), lanes[1]:tolist())
    end)
  end

  it("gives 32-bit results on OpenGL ES with no fallback", function()
    local source = [[
      local vg = require "vgpu"
      vg.config { dtype = "float32" }
      vg.random.seed(5)
      local key = vg.random.split(vg.random.fold_in(vg.random.key(1), 2))[2]
      print(unpack(vg.rand(4, { key = key }):tolist()))
      print(unpack(vg.random.randint({ 4 }, { low = -9, high = 2 ^ 31, dtype = "int32" }):tolist()))
      print(unpack(vg.random.poisson({ 2 }, { lam = { 3, 50 }, dtype = "int32" }):tolist()))
      print(vg.stats().fallbacks, (vg.stats().gpu_calls > 0) == (os.getenv("VGPU_DEVICE") == "gl"))]]
    local on_es = support.succeeds(support.run_lua(source, { env = { VGPU_DEVICE = "gl", VGPU_GL = "es" } }))
    assert.equal(support.succeeds(support.run_lua(source)), on_es)
    assert.matches("0\ttrue\n$", on_es)
  end)

  it("costs one pass over the elements for the cipher, whatever follows it", function()
    local function launches(ops)
      local f = vg.jit(function(own)
        local x = random.bits({ 100 }, { key = own })
        for _ = 1, ops do
          x = x * x
        end
        return x
      end)
      return support.stats_delta(function() return vg.eval(f(key)) end).dispatches
    end
    assert.is_true(launches(0) < 10)
    assert.is_true(launches(60) <= launches(0) + 1)
  end)
end)

for _, bits in ipairs { 32, 64 } do
  local float, int = "float" .. bits, "int" .. bits

  describe("the samplers at " .. bits .. " bits", function()
    tensors.configure { dtype = float }
    before_each(function() random.seed(bits) end)

    it("uniform fills its range, and never reaches the top", function()
      check_moments(random.uniform({ N }, { low = -1, high = 5 }), 2, 3, -1.2)
      local next_after_one = 1 + 2 ^ (bits == 32 and -23 or -52)
      check_shares(flat(random.uniform({ 100 }, { low = 1, high = next_after_one })), { [1] = 1 })
      assert.same({ float, { 2, 3 } }, { vg.rand(2, 3).dtype, vg.randn(2, 3).shape })
    end)

    it("normal and exponential have their moments and tails", function()
      check_moments(random.normal({ N }, { loc = 3, scale = 2 }), 3, 4, 0)
      check_share(vg.randn(N):lt(-2), 0.02275013)
      check_moments(random.exponential({ N }, { scale = 3 }), 3, 9, 6)
      check_share(random.exponential({ N }):gt(4), math.exp(-4))
    end)

    it("gamma is right from small shapes to huge ones", function()
      for _, a in ipairs { 0.05, 0.9, 1, 2.5, 1000, 1e10 } do
        check_moments(random.gamma({ N }, { a = a, scale = 2 }), 2 * a, 4 * a, 6 / a)
      end
      check_share(random.gamma({ N }, { shape = 2 }):gt(1), 2 / math.exp(1))
      check_share(random.gamma({ N }, 0.01):lt(1e-20), 1e-20 ^ 0.01 / vg.tgamma(1.01))
      check_shares(flat(random.gamma({ 100 }, 0)), { [0] = 1 })
    end)

    it("poisson has the right chance of every count, on both sides of its change of method", function()
      for _, lam in ipairs { 0, 0.01, 3, 9.99, 10, 37.5 } do
        local chances = { [0] = math.exp(-lam) }
        for k = 1, lam > 0 and 100 or 0 do
          chances[k] = chances[k - 1] * lam / k
        end
        check_shares(flat(random.poisson({ N }, { lam = lam, dtype = int })), chances)
      end
    end)

    it("poisson keeps its moments, and its last digit, when lam is huge", function()
      for _, lam in ipairs { 1e4, 2 ^ (bits == 32 and 30 or 50) } do
        local counts = random.poisson({ N }, { lam = lam, dtype = int })
        check_moments(counts, lam, lam, 0)
        check_share((counts % 2):eq(0), 0.5)
      end
    end)

    it("randint has no bias, even over three quarters of every word", function()
      check_shares(flat(random.randint({ N }, -1, 2, int)), { [-1] = 1 / 3, [0] = 1 / 3, [1] = 1 / 3 })
      local wide = random.randint({ N }, -2 ^ (bits - 1), 2 ^ (bits - 2), int)
      check_share(wide:lt(-2 ^ (bits - 2)), 1 / 3)
      check_share((wide % 3):eq(0), 1 / 3)
      check_share(random.randint({ N }, { high = 2 ^ bits, dtype = "u" .. int }):ge(2 ^ (bits - 1)), 0.5)
    end)

    it("bernoulli, categorical and choice follow their probabilities", function()
      local x = random.bernoulli({ N, 3 }, { p = { 0, 0.2, 1 } })
      for column, p in ipairs { 0, 0.2, 1 } do
        check_share(x[{ {}, column }], p)
      end
      local p, chances = vg.array { 0, 0.1, 0.6, 0, 0.3, 0 }, { [2] = 0.1, [3] = 0.6, [5] = 0.3 }
      check_shares(flat(random.categorical(p:log() + 1000, { shape = { N } })), chances)
      check_shares(flat(random.choice(6, { N }, { p = p })), chances)
      check_shares(flat(random.choice({ 7, 9 }, { N })), { [7] = 0.5, [9] = 0.5 })
      tensors.check(random.categorical({ { 0, 99, 0 }, { 99, 0, 99 } }, 1), "int64", { 3 }, { 2, 1, 2 })
    end)
  end)
end

describe("positions", function()
  before_each(function() random.seed(1) end)
  local function many(draw) return rows_as_words(vg.vmap(draw)(vg.zeros(N))) end

  it("come in every order equally often", function()
    local chances = {}
    for _, order in ipairs { "123", "132", "213", "231", "312", "321" } do
      chances[order] = 1 / 6
    end
    check_shares(many(function() return random.permutation(3) end), chances)
    check_distinct(random.permutation(N):tolist(), N)
    tensors.check(random.permutation(0), "int64", { 0 }, {})
    tensors.check(random.permutation(1), "int64", { 1 }, { 1 })
  end)

  it("shuffle a tensor's rows or columns whole", function()
    local x, key = tensors.counting { 5, 5 }, random.key(2)
    local order = random.permutation(5, { key = key })
    assert.same(x[order]:tolist(), random.permutation(x, { key = key }):tolist())
    assert.same(x[{ {}, order }]:tolist(), random.permutation(x, { axis = 2, key = key }):tolist())
  end)

  it("are drawn one after another without replacement", function()
    check_distinct(flat(random.choice(50, { 5, 8 }, { replace = false })), 40)
    local words = many(function() return random.choice(4, { 2 }, { replace = false, p = { 0.5, 0, 0.25, 0.25 } }) end)
    local chances = { ["13"] = 1 / 4, ["14"] = 1 / 4, ["31"] = 1 / 6, ["41"] = 1 / 6, ["34"] = 1 / 12, ["43"] = 1 / 12 }
    check_shares(words, chances)
  end)

  it("reach the very ends of an integer dtype", function()
    check_shares(flat(random.randint({ N }, 254, 256, "uint8")), { [254] = 0.5, [255] = 0.5 })
    check_shares(flat(random.randint({ N }, -128, -126, "int8")), { [-128] = 0.5, [-127] = 0.5 })
    check_share(random.randint({ N }, 0x7ffffffffffffffeLL, 2 ^ 63):eq(0x7fffffffffffffffLL), 0.5)
    tensors.check(random.randint({ 2 }, { 3, -8 }, vg.array { 4, -7 }), "int64", { 2 }, { 3, -8 })
  end)
end)

tensors.on_each_device("the global stream", function(device)
  local function draw() return vg.rand(2) end

  it("restarts at a seed, eagerly and in what is already compiled", function()
    local compiled = vg.jit(draw)
    compiled()
    local function three(f)
      random.seed(11)
      return vg.stack { f(), f(), f() }
    end
    local eager = three(draw)
    assert.equal(device, eager.device)
    check_distinct(flat(eager), 6)
    assert.same(eager:tolist(), three(compiled):tolist())
    random.seed(11)
    assert.same(eager:tolist(), select(2, vg.scan(function() return nil, draw() end, nil, nil, 3)):tolist())
    random.seed(12)
    assert.are_not.same(eager[1]:tolist(), draw():tolist())
  end)

  it("never repeats across lanes, nested maps, loops, branches and gradients", function()
    local function in_loop(turns)
      local drawn = vg.ref(-turns - vg.array { 0.1, 0.2, 0.3 })
      vg.fori_loop(1, turns, function(i) drawn[i] = vg.rand() end)
      return vg.freeze(drawn)
    end
    local function in_branch(x) return vg.cond(x:gt(1), draw, draw) end
    local lanes, all = vg.array { 1, 2, 3 }, {}
    local slope = vg.grad(function(x) return x * vg.rand() end)
    random.seed(1)
    for _, f in ipairs { draw, vg.jit(draw), in_loop, in_branch, slope } do
      all[#all + 1] = vg.vmap(f)(lanes):ravel()
      all[#all + 1] = vg.vmap(vg.vmap(f))(vg.stack { lanes, lanes }):ravel()
      all[#all + 1] = draw()
    end
    local drawn = vg.concatenate(all)
    check_distinct(flat(drawn[drawn:ge(0)]), 9 * (2 + 2 + 2 + 2 + 1) + 5 * 2)
  end)
end)

describe("the global stream", function()
  it("may be first used inside a trace, and starts elsewhere in each process", function()
    local source = [[
      local vg = require "vgpu"
      local f = vg.jit(function() return vg.rand() end)
      print(f(), f(), vg.rand())]]
    local numbers = {}
    local function printed() return support.succeeds(support.run_lua(source)) end
    for number in (printed() .. printed()):gmatch("%S+") do
      numbers[#numbers + 1] = number
    end
    check_distinct(numbers, 6)
  end)

  it("outlives a compiled call that fails", function()
    local f = vg.jit(function(i) return vg.rand(3)[i] end)
    raises(function() vg.eval(f(4)) end, "out of range")
    assert.are_not.equal(f(1):item(), f(1):item())
  end)

  it("gives a value and its gradient the same draw", function()
    local value, slope = vg.value_and_grad(function(scale) return random.normal({}, { scale = scale }) end)(2)
    assert.equal(value:item(), 2 * slope:item())
    local slopes = vg.jacfwd(function(x) return x:sum() * vg.rand() end)(vg.zeros(2))
    assert.equal(slopes[1], slopes[2])
  end)
end)

describe("vg.random", function()
  it("refuses bad arguments", function()
    for code, words in pairs {
      ["key(1.5)"] = "whole",
      ["split(7)"] = "expected a key",
      ["split(vg.random.key(1), 1e9)"] = "at most",
      ["normal({2}, {key = vg.zeros(2)})"] = "uint32",
      ["normal({-1})"] = "negative",
      ["normal({2^32})"] = "at most",
      ["normal({2}, {scale = {1, -1}})"] = "scale must be",
      ["normal({2}, {loc = {1, 2, 3}})"] = "broadcast",
      ["normal({2}, {dtype = 'int32'})"] = "must be a float",
      ["uniform({2}, {low = 2})"] = "high - low",
      ["uniform({2}, {high = 1e39, dtype = 'float32'})"] = "high must be",
      ["bernoulli({2}, {p = 0/0})"] = "p must be",
      ["gamma({2}, {a = -1})"] = "a must be",
      ["poisson({2}, {lam = 1/0})"] = "lam must be",
      ["poisson({2}, {lam = 250, dtype = 'uint8'})"] = "lam must be",
      ["randint({2})"] = "needs high",
      ["randint({2}, 3, 3)"] = "less than",
      ["randint({2}, 0, 2.5)"] = "whole",
      ["randint({2}, 0, 257, 'uint8')"] = "for uint8",
      ["categorical{-1/0, -1/0}"] = "finite logit",
      ["categorical{0, 0/0}"] = "NaN",
      ["permutation(300, {dtype = 'uint8'})"] = "do not fit",
      ["choice(0)"] = "nothing",
      ["choice(2, {3}, {replace = false})"] = "without replacement",
      ["choice(2, {2}, {replace = false, p = {0, 1}})"] = "fewer than 2",
      ["choice(2, {1}, {p = {1, 1}})"] = "sum to 1",
    } do
      raises(assert(load("vg.random." .. code, code, "t", { vg = vg })), "random." .. code:match("[%w_]+"), words)
    end
  end)

  it("refuses a bad traced parameter when the program runs", function()
    local f = vg.jit(function(lam) return random.poisson({ 2 }, { lam = lam }) end)
    tensors.check(f(0), "int64", { 2 }, { 0, 0 })
    raises(function() vg.eval(f(-1)) end, "poisson", "lam must be")
    raises(function() vg.eval(f(0 / 0)) end, "poisson", "lam must be")
  end)
end)

describe("the classifier example", function()
  it("learns its spirals on each device", function()
    for _, device in ipairs { "cpu", "gl" } do
      local options = { env = { VGPU_DEVICE = device } }
      local output = support.succeeds(support.run({ "luajit", "examples/classifier.lua" }, options))
      assert.matches("network on " .. device, output)
      assert(tonumber(output:match("([%d.]+)%%\n$")) > 95, output)
    end
  end)
end)

tensors.on_each_device("the list that split returns", function()
  local function draw(key) return vg.random.bits({ 3 }, { key = key }) end

  it("goes to vmap and scan one key at a time, inside a tree and through jit too", function()
    for _, n in ipairs { 2, 3 } do
      local keys = vg.random.split(vg.random.key(1), n)
      local want = vg.stack(vg.tree_map(draw, keys))
      assert.is_true(vg.vmap(draw)(keys) == want and vg.jit(vg.vmap(draw))(keys) == want)
      local _, ys = vg.scan(function(_, x) return nil, draw(x.key) + x.zero end, nil, { key = keys, zero = want * 0 })
      assert.is_true(ys == want)
    end
  end)

  it("takes a loop's counter or -1 as a position, but not 0", function()
    local keys = vg.random.split(vg.random.key(1), 3)
    local last = vg.fori_loop(1, 2, function(i) return draw(keys[i]) end, draw(keys[3]))
    assert.is_true(last == draw(keys[2]) and keys[4] == nil and keys[-1] == keys[3])
    raises(function() return keys[0] end, "start at 1")
  end)

  it("stays a list where it is shared, or holds keys no more", function()
    local keys = vg.random.split(vg.random.key(1), 3)
    local picked = vg.vmap(function(_, shared) return shared[3] end, { in_axes = { 1, false } })(vg.ones(4), keys)
    assert.is_true(picked[4] == keys[3])
    assert.same({ 3 }, vg.vmap(function(list) return list[1] + list[2] end)(vg.tree_map(draw, keys)).shape)
    support.raises(function() vg.vmap(draw) { keys[1], keys[2] } end, "list for a key", "vg.stack(keys)")
  end)
end)

describe("the global stream's state", function()
  it("is a snapshot, which puts compiled draws back too", function()
    local draw = vg.jit(function() return vg.rand(3) end)
    draw()
    local state, first = vg.random.get_state(), draw()
    vg.random.seed(5)
    vg.random.set_state(state:to("gl"))
    assert.is_true(draw() == first and draw() ~= first)
    support.raises(function() vg.random.set_state(vg.random.key(1)) end, "get_state")
  end)
end)
