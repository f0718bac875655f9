local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local check, raises, succeeds = tensors.check, support.raises, support.succeeds

describe("a group of one", function()
  it("is what a process has outside mpirun, without opening MPI", function()
    assert.same({ 1, 1 }, { vg.dist.rank(), vg.dist.size() })
    vg.dist.barrier()
    assert.is_nil(support.read_file("/proc/self/maps"):find("libmpi", 1, true))
  end)

  it("gives back what it is given", function()
    local total = vg.dist.all_sum { n = 0.1, seen = true, name = "a", { vg.array({ 1, 200 }, "uint8"), vg.zeros(0) } }
    assert.same({ 0.1, 1, "a" }, { total.n, total.seen, total.name })
    check(total[1][1], "uint8", { 2 }, { 1, 200 })
    check(total[1][2], "float64", { 0 }, {})
    check(vg.dist.all_gather(tensors.counting({ 2, 2 }).T), "float64", { 1, 2, 2 }, { 1, 3, 2, 4 })
    check(vg.dist.all_gather(vg.ones(2), { tiled = true }), "float64", { 2 }, { 1, 1 })
    assert.same({ false, 7 }, vg.dist.broadcast({ false, 7 }, 1))
  end)

  it("refuses what no group could do", function()
    raises(function() vg.dist.broadcast(vg.ones(1), 0) end, "from 1 to 1", "not 0")
    raises(function() vg.dist.all_sum("text") end, "a tensor")
    raises(function() vg.dist.all_sum { vg.ref(vg.ones(1)) } end, "Ref")
    raises(function() vg.dist.all_gather(1, true) end, "one axis")
    raises(function() vg.jit(vg.dist.all_sum)(vg.ones(1)) end, "inside jit")
    raises(function() vg.fori_loop(1, 2, function() vg.dist.barrier() end) end, "loop")
  end)

  it("is not taken for granted under a launcher that cannot be used", function()
    local source, missing = 'print(require("vgpu").dist.size())', support.scratch() .. "/missing.so"
    local result = support.run_lua(source, { env = { OMPI_COMM_WORLD_SIZE = "2", VGPU_MPI = missing } })
    assert.matches("openmpi%-bin", result.stderr)
    assert.matches("not started by Open MPI", support.run_lua(source, { env = { PMI_SIZE = "2" } }).stderr)
    assert.equal("1\n", succeeds(support.run_lua(source, { env = { OMPI_COMM_WORLD_SIZE = "2", VGPU_MPI = "none" } })))
  end)

  it("is refused under Slurm and PMIx, but for a task that is alone", function()
    local function size(env) return support.run_lua('print(require("vgpu").dist.size())', { env = env }) end
    for _, env in ipairs { { SLURM_STEP_NUM_TASKS = "4" }, { SLURM_PROCID = "1" }, { PMIX_RANK = "0" } } do
      assert.matches(next(env) .. ".*srun %-%-mpi=pmix.*VGPU_MPI=none", size(env).stderr)
    end
    for _, env in ipairs { { SLURM_STEP_NUM_TASKS = "1", SLURM_NTASKS = "4", PMIX_RANK = "0" },
      { SLURM_STEP_NUM_TASKS = "4", VGPU_MPI = "none" } } do
      assert.same({ status = 0, stdout = "1\n", stderr = "" }, size(env))
    end
    local batch_script = size { SLURM_NTASKS = "4", SLURM_PROCID = "0" }
    assert.equal("1\n", succeeds(batch_script))
    assert.matches("warning: Slurm gave this job 4 tasks", batch_script.stderr)
  end)
end)

describe("under mpirun", function()
  -- Everything stays on this machine: shared memory for the data, and the loopback interface for the rest.
  local FLAGS = "--oversubscribe --bind-to none --mca plm isolated --mca pml ob1 --mca btl self,vader "
    .. "--mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0"
  local TIMED_OUT = 124

  local function mpirun(ranks, program, script)
    assert(support.run("command -v mpirun").status == 0, "mpirun is missing: install openmpi-bin")
    local as_root = succeeds(support.run { "id", "-u" }) == "0\n" and "--allow-run-as-root" or ""
    local line = ("exec mpirun -n %d %s %s %s %s"):format(ranks, FLAGS, as_root, program, support.quote(script))
    return support.run(line, { timeout = 40, env = { VGPU_THREADS = "1", TMPDIR = support.scratch() } })
  end

  local function run(ranks, source, program)
    local script = support.write_file(support.scratch() .. "/job.lua", 'local vg = require "vgpu"\n' .. source)
    return mpirun(ranks, program or "luajit", script)
  end

  local function fails(result, words)
    assert(result.status ~= 0 and result.status ~= TIMED_OUT, "the job's status was " .. result.status)
    assert(result.stderr:find(words, 1, true), result.stderr)
  end

  it("ranks that have only PMIx to go by, as under srun, join the job, and their children do not", function()
    local source = [[print(vg.dist.all_sum(vg.dist.rank()),
      io.popen("luajit -e 'print(require\"vgpu\".dist.size())'"):read())]]
    local program = "env -u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_RANK SLURM_STEP_NUM_TASKS=2 luajit"
    assert.equal("3\t1\n3\t1\n", succeeds(run(2, source, program)))
  end)

  it("two ranks train to the same losses as one", function()
    local alone = succeeds(support.run { "lua/bin/vgpu", "examples/data_parallel.lua" })
    local together = succeeds(mpirun(2, "lua/bin/vgpu", "examples/data_parallel.lua"))
    assert.matches("trained on 2 ranks", together)
    local next_loss, losses = alone:gmatch("loss (%S+)"), {}
    for loss in together:gmatch("loss (%S+)") do
      losses[#losses + 1] = tonumber(loss)
      assert.near(tonumber(next_loss()), tonumber(loss), 1e-10)
    end
    assert.is_true(#losses == 4 and losses[4] < losses[1] / 10)
  end)

  it("three ranks exchange every dtype, trees and GPU tensors, and survive disagreeing", function()
    local output = succeeds(run(3, [[
      local rank, dist = vg.dist.rank(), vg.dist
      local function same(got, list, dtype) assert(got.dtype == dtype and got == vg.array(list, dtype), dtype) end
      local reals = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
      for dtype in reals:gmatch("%S+") do
        local x = vg.array({ rank, 10 * rank }, dtype)
        same(dist.all_sum(x), { 6, 60 }, dtype)
        same(dist.all_gather(x), { { 1, 10 }, { 2, 20 }, { 3, 30 } }, dtype)
        same(dist.broadcast(x, 3), { 3, 30 }, dtype)
      end
      for _, dtype in ipairs { "complex64", "complex128" } do
        local z = vg.complex(vg.array { rank }, -1):astype(dtype)
        same(dist.all_sum(z) - 6, { -3i }, dtype)
        same(dist.all_gather(z, true) - vg.array({ 1, 2, 3 }, dtype), { -1i, -1i, -1i }, dtype)
      end
      same(dist.all_sum(vg.array { rank > 1, false }), { 2, 0 }, "int64")
      same(dist.all_gather(rank == 2), { false, true, false }, "bool")
      assert(dist.all_sum(vg.full(999, 100, "int8")) == vg.full(999, 44, "int8"))
      assert(dist.all_sum(2LL ^ 60 + rank):item() == 3 * 2LL ^ 60 + 6)
      local tree = dist.all_sum { n = rank, { big = vg.arange(1e5) * rank, gpu = vg.array({ rank }, "float32", "gl") } }
      assert(tree.n == 6 and tree[1].big == vg.arange(1e5) * 6 and tree[1].gpu.device == "gl" and tree[1].gpu[1] == 6)

      local function refused(words, f, ...)
        local ok, message = pcall(f, ...)
        assert(not ok and message:find(words, 1, true), message)
      end
      local odd = rank == 3
      local w = vg.ones(odd and { 1, 2 } or 2)
      refused('float64 {2} at ["w"], but rank 3 has float64 {1, 2}', dist.all_sum, { w = w })
      refused("rank 3 has int64", dist.all_gather, vg.ones(2, odd and "int64" or "float64"))
      refused("rank 1 has nothing more", dist.all_sum, { 1, odd and 2 or nil })
      refused("broadcast from rank 2", dist.broadcast, 1, odd and 2 or 1)
      refused("rank 3 has a call of barrier", odd and dist.barrier or dist.all_sum, not odd and 1 or nil)
      local child = rank == 1 and io.popen("luajit -e 'print(require[=[vgpu]=].dist.size())'"):read("*a")
      assert(rank > 1 or child == "1\n")
      dist.barrier()
      print(rank .. " of " .. dist.size())
    ]]))
    for rank = 1, 3 do
      assert.matches(rank .. " of 3", output)
    end
  end)

  for _, program in ipairs { "luajit", "lua/bin/vgpu" } do
    it("a rank that raises ends the job, under " .. program, function()
      fails(run(2, 'if vg.dist.rank() == 2 then error("out of luck") end vg.dist.barrier()', program), "out of luck")
    end)
  end

  it("a rank that ends early is an error for the others", function()
    fails(run(2, "if vg.dist.rank() == 1 then vg.dist.all_sum(1) end"), "rank 2 has ended")
  end)

  it("so is one that ends before any has joined, even under the launcher that LuaRocks installs", function()
    local source = [[
      if os.getenv("OMPI_COMM_WORLD_RANK") == "1" then os.exit(0) end
      os.execute("sleep 0.3")
      print(pcall(vg.dist.barrier))
    ]]
    assert.matches("rank 2 has ended", succeeds(run(2, source, "lua5.1 lua/bin/vgpu")))
  end)

  it("ranks that never meet end well", function()
    assert.equal("3\n3\n", succeeds(run(2, "print(vg.ones(3):sum())")))
  end)
end)
