-- Loading and saving .npy, .npz and .safetensors files.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local nesting = require "vgpu.ops.io.nesting"
local pairs = require "vgpu.core.pairs"
local paths = require "vgpu.ops.io.paths"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local values = require "vgpu.core.values"

local C = engine.C
local define = registry.definer("files", "cpu")

---@param names any
---@return ffi.cdata*? strings
---@return integer count
local function names_for_c(names)
  if rawequal(names, nil) then return nil, 0 end
  if type(names) ~= "table" then errors.expected("a list of strings for names", names) end
  ---@type any
  local strings = ffi.new("const char *[?]", arguments.length(names) + 1)
  for i = 1, #names do
    strings[i - 1] = arguments.text(names[i], "a name")
  end
  return engine.anchor(strings, names), #names
end

---@param archive ffi.cdata*
---@param path string
---@return table<string, any> tensors
---@return table<string, string> metadata
local function unpack_archive(archive, path)
  ---@type any
  local strings = ffi.new("const char *[2]")
  local tensors, metadata = {}, {}
  for position = 1, C.vg_archive_count(archive) do
    local x = engine.make(C.vg_archive_entry, strings, strings + 1, archive, position)
    local name = ffi.string(strings[0])
    if strings[1] ~= nil then
      metadata[name] = ffi.string(strings[1])
    else
      if not rawequal(tensors[name], nil) then errors.raise("%s: it holds two arrays named %q", path, name) end
      tensors[name] = values.present(x)
    end
  end
  C.vg_archive_release(ffi.gc(archive, nil))
  return tensors, metadata
end

define(
  "load(path, names?, metadata?, max_bytes?, nested?)",
  "The tensor in a .npy file, or a table of those in a .npz or .safetensors file.",
  function(path, names, metadata, max_bytes, nested)
    ---@type any, any
    local archive, format = ffi.new("vg_archive *[1]"), ffi.new("vg_file_format[1]")
    local wanted, count = names_for_c(names)
    metadata, nested = arguments.flag(metadata, "metadata"), arguments.flag(nested, "nested")
    engine.call(C.vg_load_archive, archive, format, paths.check(path), wanted, count, paths.limit(max_bytes))
    local result, notes = unpack_archive(ffi.gc(archive[0], C.vg_archive_release), path)
    for _, name in ipairs(names or {}) do
      if rawequal(result[name], nil) then errors.raise("%s: it holds no array named '%s'", path, name) end
    end
    if format[0] == C.VG_NPY then
      result = result[""]
    elseif nested then
      result = nesting.unflatten(result, path)
    end
    if metadata then return result, notes end
    return result
  end
)

---@param named any
---@param what string
---@return string[]
local function sorted_names(named, what)
  if type(named) ~= "table" then errors.expected("a table of " .. what .. " by name, such as {a = ...}", named) end
  local names = {}
  for name in pairs(named) do
    if type(name) ~= "string" then errors.raise("%s need names, such as {a = ...}; one has the key %s", what, name) end
    names[#names + 1] = arguments.text(name, "a name")
  end
  table.sort(names)
  return names
end

---@param name string
---@param value any
---@return vgpu.Tensor
local function entry_value(name, value)
  if type(value) == "string" or type(value) == "function" then
    errors.raise("'%s' is %s, but a file holds only tensors and numbers", name, errors.show(value))
  end
  return values.tensor(value)
end

---@param tensors table
---@return table<string, any>? flat nil unless every key is a name, and every table in it makes one tensor
local function as_flat(tensors)
  local flat = {}
  for name, value in pairs(tensors) do
    local fits = type(name) == "string"
    if fits and type(value) == "table" then
      fits, value = pcall(values.tensor, value)
    end
    if not fits then return nil end
    flat[name] = value
  end
  return flat
end

---@param path any
---@param format integer
---@param tensors any
---@param metadata? any
---@param nested? boolean whether it is a tree even if it could be flat
local function save_archive(path, format, tensors, metadata, nested)
  if type(tensors) == "table" then tensors = not nested and as_flat(tensors) or nesting.flatten(tensors) end
  local names, keys, held = sorted_names(tensors, "tensors"), sorted_names(metadata or {}, "metadata strings"), {}
  ---@type any
  local entries = engine.anchor(ffi.new("vg_named[?]", #names + #keys), { names, metadata, held })
  for i, name in ipairs(names) do
    held[i] = entry_value(name, tensors[name])
    entries[i - 1].name, entries[i - 1].value = name, held[i]
  end
  for i, key in ipairs(keys) do
    local entry = entries[#names + i - 1]
    entry.name, entry.note = key, arguments.text(metadata[key], ("the metadata '%s'"):format(key))
  end
  engine.call(C.vg_save_archive, paths.check(path), format, entries, #names + #keys)
end

define(
  "save(path, x, compress?, metadata?, nested?)",
  "Writes a tensor to .npy, or a tree of them to .npz or .safetensors, all at once or not at all.",
  function(path, x, compress, metadata, nested)
    local is_named = arguments.flag(nested, "nested") or (signature.is_keywords(x) and #sorted_names(x, "tensors") > 0)
    local extension = paths.extension(path) or (is_named and "npz" or "npy")
    if arguments.flag(compress, "compress") and extension ~= "npz" then errors.raise("only .npz is compressed") end
    if metadata and extension ~= "safetensors" then errors.raise("only .safetensors files have metadata") end
    if extension == "npz" then
      save_archive(path, compress and C.VG_NPZ_COMPRESSED or C.VG_NPZ, x, nil, nested)
    elseif extension == "safetensors" then
      save_archive(path, C.VG_SAFETENSORS, x, metadata, nested)
    elseif extension ~= "npy" then
      errors.raise("cannot write '.%s' files: use .npy, .npz or .safetensors, or savetxt or imwrite", extension)
    elseif is_named then
      errors.raise("a .npy file holds one tensor: for a table of them, use .npz or .safetensors")
    else
      engine.call(C.vg_save_npy, path, values.operand(x))
    end
  end
)

---Tensors with no name are arr_0, arr_1 and so on, which is what NumPy looks for.
---@param ... any
---@return table<string, any>
local function name_all(...)
  local given, count, named = { ... }, select("#", ...), {}
  if signature.is_keywords(given[count]) then
    for name, value in pairs(given[count]) do
      named[name] = value
    end
    count = count - 1
  end
  for i = 1, count do
    local name = "arr_" .. i - 1
    if not rawequal(named[name], nil) then errors.raise("'%s' was given twice", name) end
    named[name] = entry_value(name, given[i])
  end
  return named
end

define("savez(path, ...)", "Writes tensors, and then a table of named ones, to a .npz file.", function(path, ...)
  save_archive(path, C.VG_NPZ, name_all(...))
end)

define("savez_compressed(path, ...)", "Writes tensors to a .npz file as savez does, deflated.", function(path, ...)
  save_archive(path, C.VG_NPZ_COMPRESSED, name_all(...))
end)
