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

local TREE_NOTE = "vgpu.tree:" -- see engine/io/archive.h

---@param name string of a note
---@return string? entry the one that it is about, unless it is the user's metadata
local function noted_entry(name)
  return name:sub(1, #TREE_NOTE) == TREE_NOTE and name:sub(#TREE_NOTE + 1) or nil
end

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
---@return table<string, string> notes for nesting
local function unpack_archive(archive, path)
  ---@type any
  local strings = ffi.new("const char *[2]")
  local tensors, metadata, notes = {}, {}, {}
  for position = 1, C.vg_archive_count(archive) do
    local x = engine.make(C.vg_archive_entry, strings, strings + 1, archive, position)
    local name = ffi.string(strings[0])
    if strings[1] ~= nil then
      local entry = noted_entry(name)
      local into = entry and notes or metadata
      into[entry or name] = ffi.string(strings[1])
    else
      if not rawequal(tensors[name], nil) then errors.raise("%s: it holds two arrays named %q", path, name) end
      tensors[name] = values.present(x)
    end
  end
  C.vg_archive_release(ffi.gc(archive, nil))
  return tensors, metadata, notes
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
    local result, strings, notes = unpack_archive(ffi.gc(archive[0], C.vg_archive_release), path)
    for _, name in ipairs(names or {}) do
      if rawequal(result[name], nil) then errors.raise("%s: it holds no array named '%s'", path, name) end
    end
    if format[0] == C.VG_NPY then
      result = result[""]
    elseif nested then
      result = nesting.unflatten(result, notes, path)
    end
    if metadata then return result, strings end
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

---@param path any
---@param format integer
---@param tree any
---@param metadata? any
---@param nested? boolean whether it is a tree even if it could be flat
local function save_archive(path, format, tree, metadata, nested)
  if type(tree) ~= "table" then errors.expected("a table of tensors by name, such as {a = ...}", tree) end
  local tensors, notes = nesting.flatten(tree, nested == true)
  local listed = {}
  for _, name in ipairs(arguments.sorted_keys(tensors)) do
    listed[#listed + 1] = { name = name, value = tensors[name] }
    listed[#listed + 1] = notes[name] and { name = TREE_NOTE .. name, note = notes[name] }
  end
  for _, key in ipairs(sorted_names(metadata or {}, "metadata strings")) do
    if noted_entry(key) then errors.raise("metadata that starts with '%s' is kept for the library", TREE_NOTE) end
    listed[#listed + 1] = { name = key, note = arguments.text(metadata[key], ("the metadata '%s'"):format(key)) }
  end
  ---@type any
  local entries = engine.anchor(ffi.new("vg_named[?]", #listed), listed)
  for i, entry in ipairs(listed) do
    entries[i - 1].name, entries[i - 1].value, entries[i - 1].note = entry.name, entry.value, entry.note
  end
  engine.call(C.vg_save_archive, paths.check(path), format, entries, #listed)
end

define(
  "save(path, x, compress?, metadata?, nested?)",
  "Writes a tensor to .npy, or a tree of them to .npz or .safetensors, all at once or not at all.",
  function(path, x, compress, metadata, nested)
    nested = arguments.flag(nested, "nested")
    local is_named = nested or (signature.is_keywords(x) and #sorted_names(x, "tensors") > 0)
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
    named[name] = nesting.tensor(name, given[i])
  end
  return named
end

define("savez(path, ...)", "Writes tensors, and then a table of named ones, to a .npz file.", function(path, ...)
  save_archive(path, C.VG_NPZ, name_all(...))
end)

define("savez_compressed(path, ...)", "Writes tensors to a .npz file as savez does, deflated.", function(path, ...)
  save_archive(path, C.VG_NPZ_COMPRESSED, name_all(...))
end)
