-- linalg with each kind of LAPACK, and with none.

local support = require "spec.support"

local PRELUDE = [[
  local vg = require "vgpu"
  local linalg = vg.linalg
  local function near(a, b, tolerance) assert((a - b):abs():max():item() < (tolerance or 1e-9), tostring(a - b)) end
  local function matrix(n, dtype)
    local wave = vg.arange(n * n):reshape(n, n):square():sin()
    if dtype and dtype:find("complex") then wave = wave + wave.T:cos() * 1i end
    return (wave + vg.eye(n):flip(1) * 3):astype(dtype or "float64")
  end
]]
local FACTORS = [[
  local a = vg.stack { matrix(60), matrix(60).T, matrix(60) * 2 }
  local u, s, vh = linalg.svd(a)
  near(vg.matmul(u * s:expand_dims(2), vh), a)
]]

local function run(source, env, limit)
  local script = support.write_file(support.scratch() .. "/script.lua", PRELUDE .. source)
  env.VGPU_LOG, env.VGPU_THREADS, env.VGPU_BLAS = "1", "2", env.VGPU_BLAS or false
  local command = (limit or "true") .. " && exec luajit " .. support.quote(script)
  local result = support.run(command, { env = env, timeout = 20 })
  return support.succeeds(result) .. result.stderr
end

-- A folder with a library of this name, which has the given functions of its own and the rest from liblapack.so.3.
local function disguised(soname, source)
  local folder = support.scratch()
  support.write_file(folder .. "/library.c", source)
  support.succeeds(support.run("cc -shared -fPIC library.c -Wl,--no-as-needed -l:liblapack.so.3 -o " .. soname,
    { cwd = folder }))
  return folder
end

describe("linalg without LAPACK", function()
  it("solves, inverts and differentiates, in every dtype", function()
    run([[
      for dtype, tolerance in pairs { float32 = 1e-3, float64 = 1e-10, complex64 = 1e-3, complex128 = 1e-10 } do
        for _, n in ipairs { 3, 12 } do
          local a, b = matrix(n, dtype), matrix(n, dtype).T
          near(vg.matmul(a, linalg.solve(a, b)), b, tolerance)
          near(vg.matmul(linalg.inv(a), a), vg.eye(n), tolerance)
          near(linalg.det(vg.matmul(a, b)) / linalg.det(a):square(), 1, tolerance)
          local slope = vg.grad(function(y) return vg.real(linalg.solve(a, y + 0 * b)):sum() end)(vg.real(b))
          near(slope, vg.real(vg.matmul(linalg.inv(a).T, vg.ones_like(a))), tolerance)
          for _, lower in ipairs { true, false } do
            local triangle = (lower and vg.tril or vg.triu)(a) + vg.eye(n, { dtype = dtype }) * 4
            near(vg.matmul(triangle, linalg.solve_triangular(triangle, b, { lower = lower })), b, tolerance)
          end
        end
      end
      assert(not pcall(linalg.inv, vg.ones(12, 12)))
    ]], { VGPU_BLAS = "none" })
  end)

  it("names the package for the rest, and warns that a large system is slow", function()
    local log = run([[
      print(select(2, pcall(linalg.svd, vg.eye(2))))
      print(select(2, pcall(vg.grad(linalg.det), vg.ones(2, 2))))
      near(linalg.det(vg.eye(257)), 1)
    ]], { VGPU_BLAS = "none" })
    assert.matches("libopenblas0%-pthread.*libopenblas0%-pthread.*large systems are slow", log)
  end)

  it("is how a small system is solved even where there is one", function()
    local log = run("vg.grad(function(a) return linalg.inv(a):sum() end)(matrix(8)):tolist()", {})
    assert.not_matches("linalg uses", log)
  end)
end)

describe("LAPACK", function()
  -- Debian's reference libraries, with OpenBLAS hidden behind an empty file.
  local function without_openblas()
    local folder = support.scratch()
    support.write_file(folder .. "/libopenblas.so.0", "")
    return folder .. ":/usr/$LIB/blas:/usr/$LIB/lapack"
  end

  it("comes from liblapack.so.3 when there is no OpenBLAS, or when the BLAS library has none", function()
    assert.matches("linalg uses liblapack.so.3", run(FACTORS, { LD_LIBRARY_PATH = without_openblas() }))
    assert.matches("linalg uses liblapack.so.3", run(FACTORS, { VGPU_BLAS = "libm.so.6" }))
  end)

  it("comes from libopenblas.so.3 when the usual name is missing", function()
    local path = disguised("libopenblas.so.3", "") .. ":" .. without_openblas()
    assert.matches("linalg uses libopenblas.so.3", run(FACTORS, { LD_LIBRARY_PATH = path }))
  end)

  it("has each thread's OpenMP team set to one for a call, and set back after it", function()
    local folder = disguised("libopenblasp.so.0", [[
      static _Thread_local int team = 4;
      int openblas_get_parallel(void) { return 2; }
      int omp_get_max_threads(void) { return team; }
      void omp_set_num_threads(int count) { team = count; }
      void dpotrf_(char *side, int *n, double *a, int *pitch, int *info) { *a = team; }
    ]])
    run([[
      near(linalg.cholesky(vg.full({ 5000, 1, 1 }, 9)), 1)
      require("ffi").cdef "int omp_get_max_threads(void);"
      assert(require("ffi").load("libopenblasp.so.0").omp_get_max_threads() == 4)
    ]], { LD_LIBRARY_PATH = folder })
  end)

  it("works when the address space is limited", function()
    local unchanged = 'assert(os.getenv("OMP_NUM_THREADS") == "7" and not os.getenv("OPENBLAS_NUM_THREADS"))'
    local env = { OMP_NUM_THREADS = "7", OPENBLAS_NUM_THREADS = false }
    assert.matches("linalg uses libopenblas", run(FACTORS .. unchanged, env, "ulimit -v 600000"))
    assert.matches("linalg uses .*lapack/liblapack.so.3", run(FACTORS, {}, "ulimit -v 150000"))
  end)
end)
