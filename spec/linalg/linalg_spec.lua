-- vg.linalg: known answers, the identities that define each factorisation, and what it refuses.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local linalg, check, raises = vg.linalg, tensors.check, support.raises

local TOLERANCES = { float32 = 1e-4, float64 = 1e-12, complex64 = 1e-4, complex128 = 1e-12 }
local DTYPES = { "float32", "float64", "complex64", "complex128" }
local random = support.random(11)

local function sample(shape, dtype)
  local function part() return vg.array(random.list(tensors.size(shape))):reshape(shape) - 0.5 end
  return (dtype and dtype:find("complex") and vg.complex(part(), part()) or part()):astype(dtype or "float64")
end

local function adjoint(x) return x.mT:conj() end
local function identity(n, like) return vg.eye(n, { dtype = like.dtype }) end

local function near(got, want)
  want = vg.asarray(want)
  assert.same(vg.broadcast_shapes(got.shape, want.shape), got.shape)
  local gap = vg.max((got - want):abs(), { initial = 0 }):item()
  assert(gap <= TOLERANCES[got.dtype], ("%s differs by %g"):format(got.dtype, gap))
end

local function is_orthonormal(q) near(adjoint(q):matmul(q), identity(q.shape[q.ndim], q)) end

describe("linear algebra", function()
  local a = vg.array { { 4, 7 }, { 2, 6 } }

  it("gives the textbook's answers", function()
    check(linalg.inv(a), "float64", { 2, 2 }, { 0.6, -0.7, -0.2, 0.4 }, 1e-15)
    check(linalg.solve(a, { 18, 14 }), "float64", { 2 }, { 1, 2 }, 1e-15)
    check(linalg.det(a), "float64", {}, { 10 })
    check(linalg.cholesky { { 4, vg.nan }, { 2, 10 } }, "float64", { 2, 2 }, { 2, 0, 1, 3 })
    check(linalg.cholesky({ { 4, 2 }, { vg.nan, 10 } }, { upper = true }), "float64", { 2, 2 }, { 2, 1, 0, 3 })
    check(linalg.eigvalsh { { 2, 9 }, { 1, 2 } }, "float64", { 2 }, { 1, 3 }, 1e-15)
    check(linalg.eigvalsh({ { 2, 9 }, { 1, 2 } }, { UPLO = "U" }), "float64", { 2 }, { -7, 11 }, 1e-15)
    check(linalg.svdvals { { 3, 0 }, { 4, 5 } }, "float64", { 2 }, { 45 ^ 0.5, 5 ^ 0.5 }, 1e-15)
    near(linalg.svd({ { 2, 9 }, { -3, 2 } }, { compute_uv = false, hermitian = true }), { 5, 1 })
    check(linalg.qr({ { 3 }, { 4 } }, "r"), "float64", { 1, 1 }, { -5 })
    near(linalg.eigvals { { 0, -2 }, { 2, 0 } }, vg.complex({ 0, 0 }, { 2, -2 }))
    near(linalg.det(vg.complex(a, vg.eye(2))), vg.complex(9, 10))
  end)

  it("has a determinant of 0 for a singular matrix, and a logarithm where it would overflow", function()
    check(linalg.det(tensors.counting { 3, 3 }), "float64", {}, { 0 })
    check(linalg.det(vg.diag(vg.array { 1e200, 1e200, 1e-200, 1e-200 })), "float64", {}, { 1 }, 1e-15)
    local sign, size = linalg.slogdet { { { 0, 1e300 }, { 1e300, 0 } }, { { 1, 2 }, { 2, 4 } } }
    check(sign, "float64", { 2 }, { -1, 0 })
    check(size, "float64", { 2 }, { 600 * math.log(10), -math.huge }, 1e-15)
  end)

  it("computes integers in the default float, and half types in float32", function()
    assert.equal("float64", linalg.inv(a:astype("int8")).dtype)
    assert.equal("complex128", linalg.solve(a, vg.ones(2, "complex64")).dtype)
    assert.equal("complex64", linalg.eigvals(a:astype("float32")).dtype)
    check(linalg.det(a:astype("float16")), "float16", {}, { 10 })
    check(linalg.norm(vg.array({ 300, 400 }, "float16")), "float16", {}, { 500 })
  end)

  it("broadcasts the leading axes of a solution", function()
    for _, shapes in ipairs { { { 3, 3 }, { 2, 4, 3, 2 } }, { { 2, 1, 3, 3 }, { 4, 3, 2 } }, { { 2, 3, 3 }, { 3 } } } do
      local m, b = sample(shapes[1]) + 2 * vg.eye(3), sample(shapes[2])
      near((b.ndim == 1 and vg.matvec or vg.matmul)(m, linalg.solve(m, b)), b)
    end
  end)

  for _, dtype in ipairs(DTYPES) do
    for _, n in ipairs { 0, 1, 5, 33 } do
      it(("meets its definitions on %s matrices of side %d"):format(dtype, n), function()
        local b = sample({ 2, n, 3 }, dtype)
        local m = sample({ 2, n, n }, dtype) / math.max(n, 1) + identity(n, b)
        local positive = m:matmul(adjoint(m))
        near(m:matmul(linalg.inv(m)), identity(n, m))
        near(m:matmul(linalg.solve(m, b)), b)
        near(m:triu():matmul(linalg.solve_triangular(m, b)), b)
        near(m:tril().mT:matmul(linalg.solve_triangular(m, b, { trans = "T", lower = true })), b)
        near(adjoint(m:triu(1) + identity(n, m)):matmul(linalg.solve_triangular(m, b, "C", false, true)), b)
        local l = linalg.cholesky(positive)
        near(l:tril():matmul(adjoint(l)), positive)
        local w, v = linalg.eigh(positive)
        is_orthonormal(v)
        near(positive:matmul(v), v * w:expand_dims(2))
        near(linalg.eigvalsh(positive), w)
        w, v = linalg.eig(m)
        near(m:matmul(v), v * w:expand_dims(2))
        near(linalg.vector_norm(v, { axis = 2 }), 1)
        local sign, size = linalg.slogdet(m)
        near(linalg.eigvals(m):prod(2), linalg.det(m))
        near(sign * size:exp(), linalg.det(m))
      end)
    end

    it("factors " .. dtype .. " matrices of any shape", function()
      for _, sides in ipairs { { 6, 3 }, { 3, 6 }, { 0, 2 }, { 2, 0 }, { 70, 30 } } do
        local m, n = unpack(sides)
        local x, k = sample({ 2, m, n }, dtype), math.min(m, n)
        for mode, inner in pairs { reduced = k, complete = m } do
          local q, r = linalg.qr(x, { mode = mode })
          assert.same({ 2, m, inner }, q.shape)
          is_orthonormal(q)
          near(q:matmul(r:triu()), x)
          local u, s, vh = linalg.svd(x, { full_matrices = mode == "complete" })
          assert.same({ 2, mode == "complete" and n or k, n }, vh.shape)
          is_orthonormal(u)
          is_orthonormal(adjoint(vh))
          near((u[{ "...", { 1, k } }] * s:expand_dims(2)):matmul(vh[{ {}, { 1, k } }]), x)
          near(linalg.svdvals(x), s)
        end
        local p, b = linalg.pinv(x), sample({ m, 2 }, dtype)
        near(x:matmul(p):matmul(x), x)
        near((linalg.lstsq(x[1], b)), p[1]:matmul(b))
        check(linalg.matrix_rank(x), "int64", { 2 }, { k, k })
      end
    end)
  end

  it("fits by least squares, with residuals only where there is one best answer", function()
    local x, residuals, rank, s = linalg.lstsq({ { 0, 1 }, { 1, 1 }, { 2, 1 }, { 3, 1 } }, { -1, 0.2, 0.9, 2.1 })
    check(x, "float64", { 2 }, { 1, -0.95 }, 1e-14)
    check(residuals, "float64", { 1 }, { 0.05 }, 1e-13)
    check(rank, "int32", {}, { 2 })
    check(s, "float64", { 2 }, { (9 + 61 ^ 0.5) ^ 0.5, (9 - 61 ^ 0.5) ^ 0.5 }, 1e-14)
    x, residuals, rank = linalg.lstsq(vg.ones(3, 2), { 1, 2, 3 })
    check(x, "float64", { 2 }, { 1, 1 }, 1e-14)
    assert.same({ 0, 1 }, { residuals.size, rank:item() })
    assert.same({ 1 }, select(2, vg.jit(linalg.lstsq)(vg.ones(3, 2), vg.ones(3))).shape)
  end)

  it("drops small singular values as asked", function()
    local d = vg.diag(vg.array { 4, 1, 1e-20 })
    check(linalg.pinv(d):diagonal(), "float64", { 3 }, { 0.25, 1, 0 })
    check(linalg.pinv(d, { rtol = 0.5 }):diagonal(), "float64", { 3 }, { 0.25, 0, 0 })
    check((linalg.lstsq(d, vg.ones(3), { rcond = 0.5 })), "float64", { 3 }, { 0.25, 0, 0 })
    check(linalg.pinv(vg.ones({ 3, 3 }, "float32")):sum(), "float32", {}, { 1 }, 1e-6)
    check(linalg.matrix_rank(d), "int64", {}, { 2 })
    check(linalg.matrix_rank(vg.stack { d, d }, { tol = { 2, 0 } }), "int64", { 2 }, { 1, 3 })
    check(linalg.matrix_rank(d, { rtol = 0.5, hermitian = true }), "int64", {}, { 1 })
    check(linalg.matrix_rank { 0, 3 }, "int64", {}, { 1 })
    check(linalg.inv(d):diagonal(), "float64", { 3 }, { 0.25, 1, 1e20 }, 1e-15)
  end)

  it("has every norm", function()
    local v, m = vg.array { 3, 0, -4 }, vg.array { { 3, 0 }, { -4, 5 } }
    for order, want in pairs { [0] = 2, 7, 5, 91 ^ (1 / 3), [-1] = 0, [math.huge] = 4, [-math.huge] = 0 } do
      check(linalg.norm(v, order), "float64", {}, { want }, 1e-15)
    end
    local of_matrix =
      { 7, 45 ^ 0.5, [-1] = 5, [-2] = 5 ^ 0.5, [math.huge] = 9, [-math.huge] = 3, fro = 50 ^ 0.5, nuc = 80 ^ 0.5 }
    for order, want in pairs(of_matrix) do
      check(linalg.matrix_norm(m, { ord = order }), "float64", {}, { want }, 1e-15)
      check(linalg.norm(m.T:reshape(2, 1, 2), order, { 3, 1 }, true), "float64", { 1, 1, 1 }, { want }, 1e-15)
    end
    check(linalg.norm(m, { axis = 1 }), "float64", { 2 }, { 5, 5 })
    check(linalg.vector_norm(m, { ord = 1, keepdims = true }), "float64", { 1, 1 }, { 12 })
    check(linalg.norm(vg.complex({ 3 }, { 4 })), "float64", {}, { 5 })
    check(linalg.norm(vg.zeros { 0 }, math.huge), "float64", {}, { 0 })
    check(linalg.cond(m), "float64", {}, { 3 }, 1e-15)
    for _, order in ipairs { 1, 2, "fro", "nuc" } do
      check(linalg.cond(vg.zeros(2, 2), order), "float64", {}, { math.huge })
    end
    check(linalg.cond(vg.stack { m, vg.ones(2, 2) }, 1), "float64", { 2 }, { 4.2, math.huge }, 1e-15)
  end)

  it("has powers, chains and tensor equations", function()
    local fibonacci = vg.array({ { 1, 1 }, { 1, 0 } }, "int64")
    check(linalg.matrix_power(fibonacci, 50)[1], "int64", { 2 }, { 20365011074, 12586269025 })
    check(linalg.matrix_power(fibonacci, 0), "int64", { 2, 2 }, { 1, 0, 0, 1 })
    check(linalg.matrix_power(fibonacci, -3), "float64", { 2, 2 }, { -1, 2, 2, -3 })
    local u, p, q = sample { 3 }, sample { 3, 5 }, sample { 5, 3 }
    near(linalg.multi_dot { u, p, q, u }, u:matmul(p):matmul(q):matmul(u))
    local long = vg.ones(2 ^ 19, 1) -- any other order would need 2^38 elements
    check(linalg.multi_dot({ long, long.T, long }):max(), "float64", {}, { 2 ^ 19 })
    local t, b = (sample { 6, 6 } + 2 * vg.eye(6)):reshape(2, 3, 3, 2), sample { 2, 3 }
    near(linalg.tensordot(t, linalg.tensorsolve(t, b)), b)
    near(linalg.tensorsolve(t:moveaxis(3, 1), b, { axes = { 1, 4 } }), linalg.tensordot(linalg.tensorinv(t), b))
  end)

  it("has the Array API's names, which work on the last axes", function()
    local t = tensors.counting { 2, 2, 2 }
    check(linalg.trace(t), "float64", { 2 }, { 5, 13 })
    check(linalg.diagonal(t, { offset = 1 }), "float64", { 2, 1 }, { 2, 6 })
    check(linalg.matmul(linalg.matrix_transpose(a), { 1, 1 }), "float64", { 2 }, { 6, 13 })
    check(linalg.outer({ 1, 2 }, { 3 }), "float64", { 2, 1 }, { 3, 6 })
    check(linalg.vecdot(a, a, { axis = 1 }), "float64", { 2 }, { 20, 85 })
    check(linalg.cross({ 1, 0, 0 }, { 0, 1, 0 }), "float64", { 3 }, { 0, 0, 1 })
  end)

  local function everything(m)
    local positive = m:matmul(adjoint(m))
    return {
      { linalg.solve(m, m[1]), linalg.det(m), linalg.cholesky(positive), linalg.pinv(m), linalg.cond(m, 1) },
      { linalg.qr(m) }, { linalg.eigh(positive) }, { linalg.eig(m) }, { linalg.svd(m) }, { linalg.lstsq(m, m[1]) },
    }
  end

  it("gives the same under jit and vmap", function()
    for _, dtype in ipairs { "float64", "complex128" } do
      local m = sample({ 2, 3, 3 }, dtype) + 2 * vg.eye(3)
      vg.tree_map(function(all, compiled, second)
        near(all[{ { 2 } }]:astype("complex128"), second)
        near(compiled:astype("complex128"), second)
      end, vg.vmap(everything)(m), vg.jit(everything)(m[2]), everything(m[2]))
    end
  end)

  it("solves for vmap's lanes without copying a shared matrix for each", function()
    for _, dtype in ipairs { "float64", "complex128" } do
      local m, b = sample({ 2, 3, 3 }, dtype) + 2 * vg.eye(3), sample({ 4, 2, 3, 5 }, dtype)
      near(m:matmul(vg.vmap(linalg.solve, { in_axes = { false, 1 } })(m, b)), b)
    end
    local lanes = vg.ones(2 ^ 15, 100) -- a matrix for each would take 2.6 GB
    local counts, x = support.stats_delta(function()
      return vg.eval(vg.vmap(linalg.solve, { in_axes = { false, 1 } })(2 * vg.eye(100), lanes))
    end)
    assert.is_true(x == lanes / 2 and counts.peak_bytes < 2 ^ 28)
  end)

  it("raises nothing for the lanes that took another branch", function()
    local function guarded(m)
      return vg.cond(m:abs():sum():gt(0), function(x)
        local total = 0
        vg.tree_map(function(part) total = total + part:abs():sum() end, everything(x))
        return total
      end, function() return vg.array(-1) end, m)
    end
    local function inverse_sum(m)
      return vg.cond(linalg.det(m):ne(0), function(x) return linalg.inv(x):sum() end, vg.sum, m)
    end
    local batch = vg.stack { a, a * vg.nan, a * 0 }
    near(vg.vmap(guarded)(batch), vg.stack { guarded(a), vg.array(-1), vg.array(-1) })
    near(vg.vmap(guarded)(batch:astype("complex128"))[{ { 2, 3 } }], -1)
    batch = vg.stack { 2 * vg.eye(2), vg.ones(2, 2) }
    local want = vg.array { -0.25, 1 }:reshape(2, 1, 1)
    near(vg.vmap(vg.grad(inverse_sum))(batch), want)
    near(vg.grad(function(m) return vg.vmap(inverse_sum)(m):sum() end)(batch), want)
  end)

  it("gives the same bits on any number of threads", function()
    local m, threads, results = sample { 300, 9, 9 }, vg.config().threads, {}
    for i, count in ipairs { 1, 3 } do
      vg.config { threads = count }
      results[i] = linalg.inv(m):tobytes() .. linalg.svd(m):tobytes()
    end
    vg.config { threads = threads }
    assert.is_true(results[1] == results[2])
  end)

  it("leaves a GPU's results there, and counts the fallback", function()
    local counts, x = support.stats_delta(function() return vg.eval((linalg.lstsq(a:to("gl"), { 18, 14 }))) end)
    assert.is_true(counts.fallbacks > 0)
    assert.equal("gl", x.device)
    check(x, "float64", { 2 }, { 1, 2 }, 1e-14)
  end)
end)

describe("linear algebra refuses", function()
  local SQUARE = { "inv", "det", "slogdet", "cholesky", "eig", "eigvals", "eigh", "eigvalsh" }
  local ANY = { "qr", "svd", "svdvals", "pinv", "cond", "matrix_rank", unpack(SQUARE) }

  it("a singular matrix, even where rounding hides it, and says which of a batch", function()
    raises(function() linalg.inv { { 1, 2 }, { 2, 4 } } end, "linalg.inv", "singular")
    for _, dtype in ipairs(DTYPES) do
      raises(function() linalg.solve(tensors.counting { 3, 3 }:astype(dtype), vg.ones(3, dtype)) end, "singular")
    end
    raises(function() linalg.solve_triangular({ { 1, 2 }, { 3, 0 } }, { 1, 1 }) end, "singular")
    local batch = vg.eye(2):broadcast_to(50, 40, 2, 2):at({ { 20, -1 }, 7 }):set(0)
    raises(function() linalg.inv(batch) end, "matrix {20, 7} of the batch is singular")
    raises(function() vg.eval(vg.jit(linalg.inv)(batch)) end, "singular")
    raises(function() linalg.cholesky { { 1, 2 }, { 2, 1 } } end, "positive definite")
  end)

  it("under the name of the op, in compiled code too", function()
    local function root(m) return linalg.cholesky(m):sum() end
    local function inverse(m) return linalg.inv(m):sum() end
    local function shrunk(m)
      return vg.fori_loop(1, 3e5, function(i, total) return total + inverse(m * (3e5 - i)) end, m:sum())
    end
    local ones = vg.ones(2, 2)
    raises(function() vg.eval(vg.jit(root)(ones)) end, "linalg.cholesky: the matrix is not positive")
    raises(function() vg.eval(vg.jit(vg.grad(root))(ones)) end, "linalg.cholesky: the matrix is not positive")
    raises(function() vg.eval(vg.vmap(inverse)(ones:reshape(1, 2, 2))) end, "linalg.inv: matrix {1} of the batch")
    raises(function() vg.eval(vg.jit(shrunk)(vg.eye(2))) end, "linalg.inv: the matrix is singular", "traced at")
  end)

  it("what is not finite, or would not be", function()
    for _, bad in ipairs { vg.nan, -vg.inf } do
      for _, name in ipairs(ANY) do
        raises(function() linalg[name] { { 1, 0 }, { bad, 1 } } end, name, "not finite")
        raises(function() linalg[name](vg.complex(vg.eye(2), { { 0, 0 }, { bad, 0 } })) end, name, "not finite")
      end
      for _, name in ipairs { "solve", "solve_triangular", "lstsq" } do
        raises(function() linalg[name](vg.eye(2), { 1, bad }) end, "not finite")
        raises(function() linalg[name]({ { 1, bad }, { 0, 1 } }, { 1, 1 }) end, "not finite")
      end
    end
    raises(function() linalg.solve({ { 1e-300 } }, { 1e300 }) end, "overflow")
    raises(function() linalg.det { { 1e308, 1e308 }, { -1e308, 1e308 } } end, "overflow")
    raises(function() linalg.qr(vg.full({ 9, 2 }, 1e308)) end, "overflow")
  end)

  it("the wrong shapes and options", function()
    for _, name in ipairs(SQUARE) do
      raises(function() linalg[name](vg.ones(2, 3)) end, "square", "{2, 3}")
      raises(function() linalg[name](vg.ones(3)) end, "two dimensions")
    end
    local m = vg.eye(2)
    raises(function() linalg.solve(m, vg.ones(3)) end, "{2, 2}", "{3}")
    raises(function() linalg.solve(m, 1) end, "vector")
    raises(function() linalg.solve(vg.stack { m, m }, vg.ones(3, 2, 1)) end, "broadcast")
    raises(function() linalg.lstsq(m, vg.ones(3)) end, "as many rows")
    raises(function() linalg.lstsq(m, m, 1) end, "rcond")
    raises(function() linalg.qr(m, "raw") end, "mode", "raw")
    raises(function() linalg.eigh(m, "both") end, "UPLO")
    raises(function() linalg.norm(m, 3) end, "order", "3")
    raises(function() linalg.norm(m[1], "fro") end, "order", "fro")
    raises(function() linalg.norm(vg.ones(2, 2, 2), 1) end, "one axis or two")
    raises(function() linalg.cond(vg.zeros(0, 0)) end, "empty")
    raises(function() linalg.pinv(m, { rcond = 0.1, rtol = 0.1 }) end, "give one")
    raises(function() linalg.matrix_power(m, 0.5) end, "whole")
    raises(function() linalg.multi_dot { m, vg.ones(3, 2), m } end, "item 2 has 3 rows")
    raises(function() linalg.tensorinv(vg.ones(2, 3, 5)) end, "as many elements")
    raises(function() linalg.outer(m, m) end, "vectors")
  end)

  it("sizes beyond LAPACK's integers, before it allocates", function()
    local function huge(...) return vg.ones {}:broadcast_to(...) end
    raises(function() linalg.det(huge(50000, 50000)) end, "too large", "2^31")
    raises(function() linalg.inv(huge(50000, 50000)) end, "too large", "2^31")
    raises(function() linalg.eigh(huge(20000, 20000)) end, "too large", "2^28")
    raises(function() linalg.svd(huge(100000, 2)) end, "too large", "2^30")
  end)

  it("extreme numbers, or copes with them, without a word from LAPACK", function()
    local result = support.run_lua([[
      local vg = require "vgpu"
      for dtype, edges in pairs { float64 = { 1.7e308, 1e-320 }, complex64 = { 1.6e38, 1e-44 } } do
        for _, n in ipairs { 2, 30 } do
          for _, edge in ipairs(edges) do
            local a = (vg.arange(n * n):reshape(n, n):square():sin() * edge):astype(dtype)
            for name in ("inv det cholesky qr eigh eig svd pinv"):gmatch("%a+") do pcall(vg.linalg[name], a) end
            pcall(vg.linalg.lstsq, a, a)
          end
        end
      end
    ]], { timeout = 20 })
    assert.same({ status = 0, stdout = "", stderr = "" }, result)
  end)
end)
