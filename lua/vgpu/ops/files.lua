-- Loading and saving.

local ffi = require "ffi"
local arguments = require "vgpu.arguments"
local dtypes = require "vgpu.dtypes"
local engine = require "vgpu.engine"
local errors = require "vgpu.errors"
local registry = require "vgpu.registry"
local values = require "vgpu.values"

local C = engine.C
local define = registry.definer("files", "cpu")

define("load(path)", "The tensor in a .npy file.", function(path)
  return engine.make(C.vg_load_npy, arguments.text(path, "the path"))
end)

define("save(path, x)", "Writes a tensor to a .npy file, all at once or not at all.", function(path, x)
  local extension = arguments.text(path, "the path"):match("[^/]%.(%a[%w]*)$")
  if extension and extension:lower() ~= "npy" then errors.raise("cannot write '.%s' files: use .npy", extension) end
  engine.call(C.vg_save_npy, path, values.operand(x))
end)

---@param packed any
---@param count integer
---@return string[]
local function split_names(packed, count)
  local names = {}
  for i = 1, count do
    names[i] = ffi.string(packed)
    packed = packed + #names[i] + 1
  end
  return names
end

define(
  "loadtxt(path, delimiter?, skiprows?, usecols?, dtype?, decimal?)",
  "The table of numbers in a text file, gzipped or not, and its column names if it has a header.",
  function(path, delimiter, skiprows, usecols, dtype, decimal)
    ---@type any, any
    local options, names = ffi.new("vg_text_options"), ffi.new("const char *[1]")
    local count, columns = 0, nil
    if usecols then
      count, columns = arguments.to_c(arguments.integers(usecols, "a column"))
    end
    if not rawequal(delimiter, nil) then options.delimiter = arguments.text(delimiter, "the delimiter") end
    if not rawequal(decimal, nil) then options.decimal = arguments.choice(decimal, "decimal", { ".", "," }):byte() end
    options.skip_rows = arguments.count(skiprows or 0, "skiprows")
    options.columns, options.column_count = columns, count
    options.dtype = dtypes.get(dtype or "float64").id
    engine.anchor(options, { delimiter, columns })
    local x = engine.make(C.vg_load_text, names, arguments.text(path, "the path"), options)
    if names[0] == nil then return x end
    return x, split_names(names[0], x.shape[2])
  end
)
