-- DLPack: tensors that pass to and from other libraries in this process.
-- A deleter may be a Lua callback, so it is called from here, by the interpreter, and never by the engine.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define = registry.definer("exchange", "cpu")

---@param pointer any
---@param versioned boolean
---@return any
local function as_managed(pointer, versioned)
  return ffi.cast(versioned and "vg_dlpack_versioned *" or "vg_dlpack *", pointer)
end

---@param managed any
local function delete(managed)
  if managed.deleter ~= nil then managed.deleter(managed) end
end
jit.off(delete)

---Memory that tensors have borrowed. `source` is kept in case the collector owns it.
---@type table<ffi.cdata*, {managed: any, source: any, address: number}>
local loans = {}
---The addresses of those that have a deleter to call.
---@type table<number, boolean>
local owed = {}
local is_watching = false

-- A deleter may start a collection or take another loan, so the table is not being walked when they are called.
local function end_loans()
  local all = {}
  for loan in pairs(loans) do
    all[#all + 1] = loan
  end
  for _, loan in ipairs(all) do
    local terms = loans[loan]
    if terms and C.vg_end_loan(loan) then
      loans[loan], owed[terms.address] = nil, nil
      delete(terms.managed)
    end
  end
  return #all > 0
end

-- Views, Refs and compiled programs can outlive the tensor, so every collection looks for loans that are over.
local function watch_loans()
  is_watching = true
  ffi.gc(ffi.new("char[1]"), function()
    is_watching = false
    if end_loans() and not is_watching then watch_loans() end
  end)
end

define(
  "to_dlpack(x, versioned?)",
  "A DLManagedTensor pointer that shares x's memory. Whoever takes it must call its deleter.",
  function(x, versioned)
    local address = ffi.new("void *[1]")
    versioned = arguments.flag(versioned, "versioned")
    engine.call(C.vg_to_kept_dlpack, address, values.operand(x), versioned)
    return ffi.gc(as_managed(address[0], versioned), C.vg_forget_dlpack)
  end
)

---@param source any
---@param name string
---@return boolean
local function has_field(source, name)
  return (pcall(function()
    return source[name]
  end))
end

---@param source any
---@return string c_type
local function check_source(source)
  local is_light = type(source) == "userdata" and not debug.getfenv(source) -- only full userdata have one
  local c_type = is_light and "void *" or type(source) == "cdata" and tostring(ffi.typeof(source)):match("<(.*)>") or ""
  c_type = c_type:gsub("const ", "")
  if not (c_type == "void *" or c_type:find("^struct ")) or c_type == "struct vg_value" then
    errors.expected("a tensor, or a pointer to a DLManagedTensor", source)
  end
  if ffi.cast("void *", source) == nil then errors.raise("the pointer is NULL") end
  if has_field(source, "ndim") and not has_field(source, "deleter") then
    errors.raise("got a bare DLTensor: put it in a DLManagedTensor, whose deleter may be NULL")
  end
  if not c_type:find("[*&]$") and (ffi.sizeof(source) or 0) < ffi.sizeof("vg_dlpack") then
    errors.expected("a DLManagedTensor, or a pointer to one", source)
  end
  return c_type
end

define(
  "from_dlpack(source, copy?, versioned?)",
  "Takes over a DLManagedTensor, and copies its elements unless copy is false.",
  function(source, copy, versioned)
    copy = arguments.flag(copy, "copy", true)
    if values.is_tensor(source) then return copy and library.copy(source) or engine.make(C.vg_share, source) end
    local c_type = check_source(source)
    local looks_versioned = c_type:find("[Vv]ersioned") ~= nil
    versioned = arguments.flag(versioned, "versioned", looks_versioned)
    if c_type:find("^struct vg_dlpack") and versioned ~= looks_versioned then
      errors.raise("versioned is %s, but to_dlpack made this one with %s", versioned, looks_versioned)
    end
    local managed = as_managed(source, versioned)
    local address = assert(tonumber(ffi.cast("uintptr_t", managed)))
    if owed[address] and end_loans() and owed[address] then
      errors.raise("this DLPack tensor was taken already: each can be taken only once")
    end
    ---@type any
    local loan = ffi.new("vg_loan *[1]")
    local x = engine.make(C.vg_from_dlpack, loan, managed, versioned, copy)
    if loan[0] == nil then
      delete(managed)
    else
      loans[loan[0]] = { managed = managed, source = source, address = address }
      owed[address] = managed.deleter ~= nil
      if not is_watching then watch_loans() end
    end
    engine.keep(source)
    return x
  end
)
