local support = require "spec.support"

local VGPU = support.root .. "/lua/bin/vgpu"

-- Builds one GL kernel for each number in its arguments, and checks what each computes.
local SCRIPT = support.write_file(support.scratch() .. "/kernels.lua", [[
  local x = vg.array({ 1, 2, 3 }, "float32")
  for _, steps in ipairs(arg) do
    local y = x
    for _ = 1, tonumber(steps) do y = y + x end
    assert(y:tolist()[3] == 3 * (steps + 1))
  end
  local stats = vg.stats()
  assert(stats.fallbacks == 0 and stats.gpu_calls > 0)
  print(stats.compiles, stats.disk_hits)
]])

describe("the disk cache", function()
  local folder, environment

  before_each(function()
    folder = support.scratch() .. "/new/cache"
    environment = { VGPU_DEVICE = "gl", VGPU_CACHE_DIR = folder }
  end)

  local function shell(line) return support.succeeds(support.run(line, { cwd = folder, env = environment })) end

  -- Returns {compiles, disk hits} and the warnings of a new process.
  local function run(...)
    local result = support.run({ VGPU, SCRIPT, ... }, { env = environment })
    local compiles, hits = support.succeeds(result):match("(%d+)\t(%d+)")
    return { tonumber(compiles), tonumber(hits) }, result.stderr
  end

  local function entries()
    local paths = {}
    for name in shell("ls -tr"):gmatch("%S+%.vgpu%-kernel") do paths[#paths + 1] = folder .. "/" .. name end
    return paths
  end

  it("spares a second process every compile, from a folder of the user's own", function()
    assert.same({ { 2, 0 }, "" }, { run(1, 2) })
    assert.same({ { 0, 2 }, "" }, { run(1, 2) })
    assert.equal("700\n600\n600\n", shell("stat -c %a . *"))
  end)

  it("rebuilds an entry that is truncated, damaged, or another key's", function()
    run(1, 2)
    local path, other = unpack(entries())
    local whole = support.read_file(path)
    local flipped = whole:sub(1, -9) .. string.char(255 - whole:byte(-8)) .. whole:sub(-7)
    for _, damaged in ipairs { "", whole:sub(1, -2), flipped, support.read_file(other) } do
      support.write_file(path, damaged)
      assert.same({ 1, 1 }, (run(1, 2)))
    end
    assert.same({ 0, 2 }, (run(1, 2)))
  end)

  it("is not held up by a pipe, a huge file or a link under an entry's name", function()
    run(1)
    local path = support.quote(entries()[1])
    for _, make in ipairs { "mkfifo -m 600 ", "umask 077; truncate -s 100G ", "ln -s /dev/zero " } do
      shell("rm " .. path .. "; " .. make .. path)
      assert.same({ 1, 0 }, (run(1)))
    end
    assert.same({ 0, 1 }, (run(1)))
  end)

  it("loads nothing that others could have written, and warns once", function()
    run(1, 2)
    for _, change in ipairs { "chmod o+w *", "chmod g+w ." } do
      shell(change)
      local counts, warnings = run(1, 2)
      assert.same({ 2, 0 }, counts)
      assert.matches("^[^\n]*another user owns it or can write to it\n$", warnings)
    end
  end)

  it("only costs speed when its folder cannot be made", function()
    environment.VGPU_CACHE_DIR = SCRIPT .. "/below/a/file"
    assert.same({ { 1, 0 }, "" }, { run(1) })
  end)

  it("serves many processes that compile at once", function()
    local one = ("%s %s 1 2 3"):format(support.quote(VGPU), support.quote(SCRIPT))
    local result = support.run(("for i in 1 2 3 4; do %s & done; wait"):format(one), { env = environment })
    assert.same({ "", 4 }, { result.stderr, select(2, result.stdout:gsub("\n", "")) })
    assert.same({ 0, 3 }, (run(1, 2, 3)))
    assert.equal("", shell("find . -name '*partial*'"))
  end)

  it("keeps within VGPU_CACHE_SIZE, dropping what was used longest ago", function()
    run(1, 2, 3, 4, 5, 6)
    local bound = 0
    for _, path in ipairs(entries()) do bound = bound + math.ceil(#support.read_file(path) / 4096) * 4 end
    environment.VGPU_CACHE_SIZE = bound .. "K"
    shell("touch -d '1 minute ago' *")
    assert.same({ 1, 1 }, (run(1, 7)))
    assert.is_true(#entries() < 6 and tonumber(shell("cat * | wc -c")) <= bound * 1024)
    assert.same({ 0, 2 }, (run(1, 7)))
  end)

  it("stores nothing when the bound is 0, and warns of one that is no size", function()
    environment.VGPU_CACHE_SIZE = "0"
    run(1)
    environment.VGPU_CACHE_SIZE = "plenty"
    local counts, warnings = run(1)
    assert.same({ 1, 0 }, counts)
    assert.matches("VGPU_CACHE_SIZE is 'plenty'", warnings)
  end)

  it("sweeps what a killed writer left, but not what a live one is writing", function()
    run(1)
    shell("touch .vgpu-partial-dead; touch -d '2 hours ago' .vgpu-*; touch .vgpu-partial-live")
    run(2)
    assert.equal("./.vgpu-partial-live\n", shell("find . -name '*partial*'"))
  end)

  it("is shown and cleared by the command, which removes only the cache's own files", function()
    run(1, 2)
    shell("touch .vgpu-partial-1 0123456789abcdef notes.vgpu-kernel; mkdir work")
    assert.truthy(shell({ VGPU, "cache" }):find(folder .. ": 2 kernels", 1, true))
    assert.matches("^removed 2 kernels", shell { VGPU, "cache", "clear" })
    assert.equal("0123456789abcdef\nnotes.vgpu-kernel\nwork\n", shell("ls -A"))
    assert.same({ 1, 0 }, (run(1)))
  end)
end)

describe("vg.cache_usage", function()
  it("counts the kernels in the disk cache, until it is emptied", function()
    local folder = support.scratch()
    local source = [[
      local vg = require "vgpu"
      vg.eval(vg.ones(5, "float32", "gl"):sin())
      local usage = vg.cache_usage()
      vg.clear { disk = true }
      print(usage.dir, usage.entries > 0, usage.bytes > usage.entries, vg.cache_usage().entries)]]
    local printed = support.succeeds(support.run_lua(source, { env = { VGPU_CACHE_DIR = folder } }))
    assert.equal(folder .. "\ttrue\ttrue\t0\n", printed)
  end)
end)
