-- What is left in a turn of an optimised loop.

local vg = require "vgpu"
local loops = require "spec.support.loops"
local tensors = require "spec.support.tensors"

local function count(text, word) return select(2, text:gsub(word, "")) end

-- The innermost body of the last loop.
local function last_body(f, ...) return (loops.text(f, ...):match(".*\n +body%(.-%)\n(.-)\n +end")) end

local function eliminate(matrix, from)
  local a, n = vg.ref(matrix), #matrix
  vg.fori_loop(1, n - 1, function(k)
    vg.fori_loop(k + 1, n, function(i)
      vg.fori_loop(k + from, n, function(j) a[{ i, j }] = a[{ i, j }] - a[{ i, k }] * a[{ k, j }] / a[{ k, k }] end)
    end)
  end)
  return vg.freeze(a)
end

describe("a turn", function()
  local matrix = vg.eye(6) * 5 + vg.arange(6)

  it("of a triangular nest has no checks and no float positions", function()
    local text = loops.text(function(a) return eliminate(a, 1) end, matrix)
    assert.same({ 0, 0, 0 }, { count(text, "offset_of"), count(text, "number"), count(text, "int32") })
  end)

  it("works out no table that was made from positions before the loop", function()
    local wave, ramp = vg.arange(5000):sin() * 2, vg.arange(5000) * 3
    local function total(first)
      return vg.fori_loop(1, #first, function(i, sum)
        return sum + (wave * first[i]):sum() + ramp[{ { first[i], first[i] + 1 } }]:sum()
      end, 0)
    end
    local turn = vg.explain(total, vg.ones(9)):match("loop for(.-)\n  return")
    assert.same({ 0, 0 }, { count(turn, "sin"), count(turn, "%* 3") })
    vg.testing.assert_allclose(vg.jit(total)(vg.ones(9)), 9 * (wave:sum() + 3))
  end)

  it("has no check on a counter, a remainder or a half", function()
    assert.equal(0, count(loops.text(function(x)
      return vg.fori_loop(1, 10, function(i, s)
        return { at = s.at + 2, sum = s.sum + x[s.at] + x[i * i % 20 + 1] + x[vg.floor(i / 2) + 1] + x[-i] }
      end, { at = 1, sum = 0 }).sum
    end, vg.ones(20)), "offset_of"))
  end)

  it("between run-time bounds has a copy that checks only what the data decides", function()
    local function product(first, last, column, x)
      return vg.fori_loop(first, last, function(k, sum) return sum + x[k] * x[column[k + 1]] end, 0)
    end
    assert.equal(1, count(last_body(product, 1, 5, vg.ones({ 9 }, "int32"), vg.ones(9)), "offset_of"))
  end)

  it("reads an element again only if some turn writes it", function()
    for from, reads in pairs { [0] = 3, [1] = 2 } do
      local function f(a) return eliminate(a, from) end
      assert.equal(reads, count(last_body(f, matrix), "gather"))
      loops.check(0, f, matrix)
    end
  end)

  it("never joins a complex carry's parts", function()
    local function iterate(c) return vg.fori_loop(1, 9, function(_, z) return z * z + c end, c) end
    assert.equal(0, count(last_body(iterate, matrix * 1i), "complex"))
  end)

  it("reads its draws from the random stream out of a table", function()
    local body = last_body(function(x)
      return vg.fori_loop(1, 99, function(_, s) return s / 2 + vg.random.normal {} end, x)
    end, vg.zeros {})
    assert.same({ 1, 0 }, { count(body, "gather"), count(body, "xor") })
  end)
end)

tensors.on_each_device("a loop over rows", function()
  it("does no 64-bit integer work on a GPU, and gives the same rows", function()
    local function sweep(start)
      local a = vg.ref(start)
      vg.fori_loop(2, #start, function(i) a[i] = a[i] + a[i - 1] * i end)
      return vg.freeze(a)
    end
    local start = vg.ones({ 5, 4 }, "float32")
    assert.equal(0, count(loops.text(sweep, start), "int64[{}%d, ]* on gl"))
    assert.same({ 206, 206, 206, 206 }, vg.jit(sweep)(start)[5]:tolist())
  end)
end)
