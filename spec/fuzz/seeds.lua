-- Writes each fuzzer's first inputs into its folder under arg[1]. Each ends with a byte of options.

local formats = require "spec.support.formats"
local support = require "spec.support"
local vg = require "vgpu"

local function saved(save, name, ...)
  local path = support.scratch() .. "/" .. name
  save(path, ...)
  return support.read_file(path)
end

-- The entry that the harness stores under the key "key".
local function cache_entry()
  local folder = support.scratch()
  support.run({ arg[1] .. "/parsers", "-runs=0" }, { env = { FUZZ_TARGET = "cache", VGPU_CACHE_DIR = folder } })
  return support.succeeds(support.run("cat *.vgpu-kernel", { cwd = folder }))
end

local x = vg.arange(6):reshape(2, 3)
local arrays = { a = x:astype("float16"), b = x:gt(2), c = x[1]:astype("complex64") }
local fortran = formats.npy(formats.dictionary(">i2", "(2, 2)", true), "\0\1\0\2\0\3\0\4", 2)

local SEEDS = {
  npy = { saved(vg.save, "x.npy", x), saved(vg.save, "x.npy", arrays.b), fortran },
  npz = {
    saved(vg.save, "x.npz", arrays),
    saved(vg.save, "x.npz", arrays, { compress = true }),
    formats.zip({ { "a.npy", fortran, method = 8 } }, true),
  },
  safetensors = { saved(vg.save, "x.safetensors", arrays, { metadata = { step = "7" } }) },
  csv = {
    'Run 7\r\ntime;"a ""b"""\r\ns;m\r\n0,5;1.234,5\r\n1,0;NA\r\n',
    "# x y\n1D3  0x1F\ninf   true\n",
    '\239\187\191a,b,\n"1,234.5",-1e-320,\n,?,\n',
    "\255\254a\0\t\0b\0\n\0001\0\t\0002\0",
    saved(vg.savetxt, "x.csv.gz", x),
  },
  numbers = { "1 2.5\n-3e2 nan", "1, 2,\n18446744073709551615" },
  cache = { cache_entry() },
  einsum = { "ij,jk->ik", "...ii->...i", "bij, bjk, k...", "ab,bc,cd,de,ef,fg,gh->ha" },
}

for target, seeds in pairs(SEEDS) do
  local folder = arg[1] .. "/corpus/" .. target
  support.succeeds(support.run { "mkdir", "-p", folder })
  for i, seed in ipairs(seeds) do support.write_file(folder .. "/seed-" .. i, seed .. "\0") end
end
support.remove_scratch()
