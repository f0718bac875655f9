-- The derivatives of vg.linalg, against finite differences in both modes and to second order.

local derivatives = require "spec.support.derivatives"
local support = require "spec.support"
local vg = require "vgpu"

local linalg = vg.linalg

local function adjoint(x) return x.mT:conj() end
local function positive(a) return a:matmul(adjoint(a)) + vg.eye(a.shape[a.ndim]) end
local function shifted(a) return a + 2 * vg.eye(a.shape[a.ndim]) end
local function squared(z) return (z * z:conj()):real() end

-- Every result as one real vector.
local function flat(...)
  local parts = {}
  for i, part in ipairs { ... } do
    parts[i] = (part:iscomplexobj() and part:view_as_real() or part):ravel()
  end
  return vg.concatenate(parts)
end

-- A name, the shape of the argument, and the function. A vector's phase is arbitrary, so only its magnitudes count.
local CASES = {
  { "solve", { 2, 3, 3 }, function(a) return linalg.solve(shifted(a), a[1]:sin()) end },
  { "solve with one matrix", { 2, 3, 3 }, function(a) return linalg.solve(shifted(a[1]), a) end },
  { "solve_triangular", { 3, 3 }, function(a)
    return linalg.solve_triangular(shifted(a), a[1], "T"), linalg.solve_triangular(a, a, "N", true, true)
  end },
  { "inv", { 3, 3 }, function(a) return linalg.inv(shifted(a)) end },
  { "det", { 2, 3, 3 }, function(a) return linalg.det(a) end },
  { "slogdet", { 3, 3 }, function(a) return linalg.slogdet(shifted(a)) end },
  { "cholesky", { 2, 3, 3 }, function(a) return linalg.cholesky(positive(a)) end },
  { "cholesky's upper factor", { 3, 3 }, function(a) return linalg.cholesky(positive(a), { upper = true }) end },
  { "norm", { 3, 2 }, function(a)
    return linalg.norm(a), linalg.norm(a, 3, 1), linalg.norm(a, 1), linalg.norm(a, 2), linalg.norm(a, "nuc")
  end },
  { "eigh", { 3, 3 }, function(a)
    local w, v = linalg.eigh(a + adjoint(a))
    return w, squared(v), linalg.eigvalsh(positive(a), "U")
  end },
  { "eigvals", { 3, 3 }, function(a) return linalg.eigvals(a):exp():sum() end, order = 1 },
}
for _, shape in ipairs { { 4, 2 }, { 2, 3 } } do
  local size = " of " .. table.concat(shape, " by ")
  table.insert(CASES, { "qr" .. size, shape, function(a) return linalg.qr(a, "r"), linalg.qr(a) end })
  table.insert(CASES, { "svd" .. size, shape, function(a)
    local u, s, vh = linalg.svd(a, false)
    return s, squared(u), u:matmul(vh)
  end })
  table.insert(CASES, { "pinv" .. size, shape, function(a) return linalg.pinv(a) end })
  table.insert(CASES, { "lstsq" .. size, shape, function(a)
    local x, residuals, _, s = linalg.lstsq(a, a[{ {}, 1 }]:exp())
    return x, residuals, s
  end })
end

describe("the derivative of", function()
  for _, case in ipairs(CASES) do
    local name, shape, f = unpack(case)
    it(name .. " agrees with finite differences", function()
      local x = derivatives.sample(support.random(3), shape)
      derivatives.check(function(a) return flat(f(a)) end, x, { order = case.order })
    end)
    it(name .. " does so for complex matrices", function()
      local x = derivatives.sample(support.random(4), { 2, unpack(shape) })
      derivatives.check(function(a) return flat(f(vg.complex(a[1], a[2]))) end, x, { order = 1 })
    end)
  end

  it("a complex solution has a second order too", function()
    derivatives.check(function(a)
      local z = vg.complex(a[1], a[2])
      return flat(linalg.solve(shifted(z), z[1]))
    end, derivatives.sample(support.random(5), { 2, 2, 2 }))
  end)

  it("a function of a GPU's matrix stays there, and is the CPU's", function()
    derivatives.check(function(a) return linalg.solve(a, vg.ones(2)) * linalg.det(a) end, vg.eye(2):to("gl"))
  end)

  it("det is the matrix of cofactors, even for a singular matrix", function()
    local function check(a, want)
      vg.testing.assert_allclose(vg.grad(linalg.det)(vg.array(a)), want, { atol = 1e-13 })
    end
    check({ { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } }, { { -3, 6, -3 }, { 6, -12, 6 }, { -3, 6, -3 } })
    check({ { 0, 1 }, { 0, 0 } }, { { 0, 0 }, { -1, 0 } })
    check({ { 0, 0 }, { 0, 0 } }, { { 0, 0 }, { 0, 0 } })
    check({ { 0 } }, { { 1 } })
    check(vg.ones(3, 3), vg.zeros(3, 3))
    check(vg.eye(30, 30, 1), -vg.eye(30, 30, -29))
  end)

  it("a pseudo-inverse holds along matrices of one low rank", function()
    derivatives.check(function(x) return linalg.pinv(vg.outer(x[{ { 1, 3 } }], x[{ { 3, 4 } }]), 1e-8) end,
      vg.array { 0.5, -1, 2, 1.5 })
  end)

  it("repeated eigenvalues and singular values is finite", function()
    derivatives.same(vg.grad(function(a) return (linalg.eigh(a)):sum() end)(vg.eye(3)), vg.eye(3))
    derivatives.same(vg.grad(function(a) return select(2, linalg.svd(a)):sum() end)(vg.eye(3)), vg.eye(3))
  end)

  it("a function of a Hermitian matrix is Hermitian", function()
    local gradient = vg.grad(function(a) return 2 * linalg.cholesky(a):diagonal():log():sum() end)
    derivatives.same(gradient(vg.array { { 2, 1 }, { 1, 1 } }), { { 1, -1 }, { -1, 2 } })
  end)

  it("a jitted, batched or looped solution is the same", function()
    local a = shifted(derivatives.sample(support.random(6), { 2, 3, 3 }))
    local function log_det(m) return (select(2, linalg.slogdet(m))) end
    local want, jitted = linalg.inv(a).mT, vg.jit(log_det)
    jitted(a[1])
    derivatives.same(vg.grad(jitted)(a[1]), want[1])
    derivatives.same(vg.jit(vg.vmap(vg.grad(log_det)))(a), want)
    derivatives.same(vg.grad(function(m) return vg.vmap(log_det)(m):sum() end)(a), want)
    derivatives.same(vg.grad(function(m)
      return (vg.scan(function(total, each) return total + log_det(each) end, 0, m))
    end)(a), want)
    derivatives.same(vg.jacrev(function(b) return linalg.solve(a[1], b) end)(vg.ones(3)), want[1].T)
  end)

  it("what has none is an error, but only where it is needed", function()
    local a = derivatives.sample(support.random(7), { 3, 2 })
    local function gradient(f) return function() return vg.grad(function(x) return f(x):real():sum() end)(a) end end
    support.raises(gradient(linalg.svd), "full matrices", "no derivative")
    support.raises(gradient(function(x) return linalg.qr(x, "complete") end), "complete", "no derivative")
    support.raises(gradient(function(x) return linalg.eig(x[{ { 1, 2 } }]) end), "linalg.eig", "no derivative")
    support.raises(function() return vg.hessian(linalg.det)(vg.ones(2, 2)) end, "singular")
    local function unneeded(x) return x * linalg.matrix_rank(x) + linalg.svd(a):sum() end
    derivatives.same(gradient(unneeded)(), vg.full({ 3, 2 }, 2))
  end)
end)
