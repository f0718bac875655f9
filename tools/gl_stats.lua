-- Prints the instructions, registers and spills that radeonsi's compiler gives each of the main shaders.
-- usage: gl_stats.lua FOLDER_OF_MESA CHIP. Each piece of work has a process of its own, whose stderr is the listing.

local support = require "spec.support.init"

local libraries, chip = ...

-- x is a float32 matrix, half a bfloat16 one, v a vector, and at holds int32 positions.
-- The fake device computes nothing.
local WORKS = {
  { "add", "x + x" },
  { "bias add", "x + v" },
  { "divide", "x / (x + 1)" },
  { "exp", "x:exp()" },
  { "gelu", "x:gelu()" },
  { "transpose", "x.T + 1" },
  { "gather", "v[at]" },
  { "sum", "x:sum()" },
  { "softmax", "x:softmax()" }, -- its loops over the 4 vectors that it holds are unrolled, so each counts 4 times
  { "cumsum", "x:cumsum()" },
  { "matmul 128", "ones({ 2048, 1024 }, x.dtype):matmul(x)" }, -- by the width of its tiles
  { "matmul 64", "x:matmul(x.T)" },
  { "matmul 32", "x[{ { 1, 128 } }]:matmul(x)" },
  { "16 rows", "x[{ { 1, 16 } }]:matmul(half.T)" },
  { "4 rows", "x[{ { 1, 4 } }]:matmul(half)" },
  { "1 row", "v:matmul(half.T)" },
  { "sort", "x:reshape(-1):sort()" },
  { "scatter-add", "v:at(at):add(v)" },
  { "histogram", "at:at(at):add(1)" },
  { "loop", "vg.fori_loop(1, 100, function(_, s) return s * (1 - s) * x end, x)" },
}

local SCRIPT = [[
  local vg = require "vgpu"
  assert(vg.devices()[2].description:find "radeonsi", "radeonsi did not start")
  local function ones(shape, dtype) return vg.eval(vg.ones(shape, dtype)):to "gl" end
  local x, v, at = ones({ 1024, 1024 }, "float32"), ones({ 1024 }, "float32"), ones({ 1024 }, "int32")
  local half = ones({ 1024, 1024 }, "bfloat16")
  vg.eval(%s)
  assert(vg.stats().fallbacks == 0, "work fell back to the CPU")
]]

local function listing_of(expression)
  local result = support.run_lua(SCRIPT:format(expression), { timeout = 600, env = {
    LD_LIBRARY_PATH = libraries, LD_PRELOAD = libraries .. "/libamdgpu_noop_drm_shim.so", AMDGPU_GPU_ID = chip,
    AMD_DEBUG = "cs,asm,stats", MESA_SHADER_CACHE_DISABLE = "true", VGPU_CACHE_DIR = support.scratch(), VGPU_GL = false,
  } })
  support.succeeds(result)
  return result.stderr
end

local ROW = "%-12s %12s %7s %6s %6s %7s %13s %6s"

local function print_shaders(name, listing)
  local found = 0
  for hash, code, figures in listing:gmatch "source_blake3 = (%b{})(.-)%*%*%* SHADER STATS(.-Max Waves: %d+)" do
    local function figure(label) return tonumber(figures:match("\n" .. label .. ": (%d+)")) end
    local function count(pattern) return (select(2, code:gsub(pattern, ""))) end
    if hash:find "[1-9a-f]" then -- the driver's own shaders have no source
      found = found + 1
      print(ROW:format(found == 1 and name or "", count "\n\t%l+_", count "\n\tv_", figure "VGPRS", figure "SGPRS",
        figure "Spilled VGPRs" + figure "Spilled SGPRs", figure "LDS", figure "Max Waves"))
    end
  end
  assert(found > 0, "the driver listed no shader for " .. name)
end

print(("radeonsi on %s, in float32: a row for each shader that the work builds"):format(chip))
print(ROW:format("work", "instructions", "vector", "VGPRs", "SGPRs", "spills", "shared bytes", "waves"))
local ok, message = pcall(function()
  for _, work in ipairs(WORKS) do print_shaders(work[1], listing_of(work[2])) end
end)
support.remove_scratch()
assert(ok, message)
