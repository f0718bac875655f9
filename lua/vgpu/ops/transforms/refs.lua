-- Refs. Their views are made by at, reshape, transpose and bitcast, which they share with tensors.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, operand = engine.C, registry.library, values.operand
local define = registry.definer("refs")

local function need_ref(ref)
  if values.is_tensor(ref) and ref._kind ~= C.VG_NOTHING then
    errors.raise("needs a Ref, but got a tensor: make one with vg.ref(x), or use x:at(index):set(v)")
  end
  return values.is_handle(ref) and ref or errors.expected("a Ref", ref)
end

local function as_read(part, key)
  if rawequal(key, nil) then return part end
  return values.element_or_part(part)
end

define(
  "ref(x, pin?)",
  "A private, mutable copy of x; with pin = true, in host memory that never moves.",
  function(x, pin)
    return engine.make(C.vg_ref, values.tensor(x), arguments.flag(pin, "pin"))
  end
)

define("get(ref, index?)", "A snapshot of a Ref, or of a part of it.", function(ref, key)
  if rawequal(key, nil) then return index.read(need_ref(ref)) end
  return index.read_for_user(need_ref(ref), key)
end)

define("set(ref, values, index?)", "Writes to a Ref, or to a part of it.", function(ref, stored, key)
  index.write(need_ref(ref), key, stored, C.VG_UPDATE_SET)
end)

define(
  "addupdate(ref, values, index?)",
  "Adds to a Ref, or to a part of it; repeated positions accumulate.",
  function(ref, stored, key)
    index.write(need_ref(ref), key, stored, C.VG_UPDATE_ADD)
  end
)

define("swap(ref, values, index?)", "Writes to a Ref, and returns what was there.", function(ref, stored, key)
  local count, entries = index.to_c(key)
  return as_read(engine.make(C.vg_ref_swap, need_ref(ref), count, entries, index.stored(stored, ref)), key)
end)

define("freeze(ref)", "A Ref's final value, without a copy. The Ref and its views cannot be used again.", function(ref)
  return engine.make(C.vg_freeze, operand(ref))
end)

define("unpin(ref)", "Lets a pinned Ref's memory move again; its data pointer is no longer valid.", function(ref)
  engine.call(C.vg_unpin, operand(ref))
end)

define(
  "uninitialized(shape..., dtype?, device?)",
  "A start for state that must be written first: NaN, or the lowest integer.",
  function(shape, dtype, device)
    dtype = dtypes.get(dtype or dtypes.default_float())
    return library.full(shape, dtypes.is_inexact(dtype.name) and 0 / 0 or dtype.low, dtype.name, device)
  end
)
