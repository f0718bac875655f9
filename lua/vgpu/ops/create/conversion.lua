-- Changing a tensor's dtype or device, and reading it back into Lua.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, operand = engine.C, values.operand
local define = registry.definer("conversion")

local MOST_STRING_BYTES = 2 ^ 31 - 512

define(
  "astype(x, dtype, copy?)",
  "x in another dtype. Floats are cut to their whole part, and integers wrap.",
  function(x, dtype, copy)
    arguments.flag(copy, "copy") -- either is true of a tensor that never changes
    return engine.make(C.vg_cast, operand(x), dtypes.get(dtype).id)
  end
)

define("view(x, dtype)", "The same bytes as another dtype.", function(x, dtype)
  return engine.make(C.vg_bitcast, operand(x), dtypes.get(dtype).id)
end)
registry.alias("view", "bitcast")

define("to(x, device)", "x on a device: 'cpu', 'gl' or 'gl:2'.", function(x, device)
  return engine.make(C.vg_to_device, operand(x), arguments.text(device, "the device"))
end)

define("item(x)", "The only element, as a Lua number or boolean.", values.item)
define("tolist(x)", "The elements, as nested Lua lists.", values.tolist)

define("data(x)", "A pointer to the row-major elements, which keeps them alive; writable for a pinned Ref.", function(x)
  if not values.is_ref(x) then
    local pointer, keeper = values.host_data(x, false)
    return engine.anchor(pointer, engine.own(keeper))
  end
  local address = ffi.new("void *[1]")
  engine.call(C.vg_ref_data, address, x)
  return engine.anchor(ffi.cast(values.dtype(x).c_type .. " *", address[0]), engine.own(x))
end)

define("tobytes(x)", "The row-major elements, as a string.", function(x)
  x = values.tensor(x)
  if x.nbytes > MOST_STRING_BYTES then errors.raise("%.0f bytes are more than a Lua string can hold", x.nbytes) end
  local data = values.host_data(x, false)
  local bytes = ffi.string(data, x.nbytes)
  engine.keep(data)
  return bytes
end)

define("free(x)", "Drops this handle now, rather than when it is collected.", function(x)
  if not values.is_handle(x) then errors.expected("a tensor or a Ref", x) end
  C.vg_release(x)
end)

-- These cannot fail, and a wrapper would take longer than they do.
define("is_tensor(value)", "Whether the value is a tensor.", values.is_tensor)
define("is_ref(value)", "Whether the value is a Ref.", values.is_ref)
registry.find("is_tensor").public, registry.find("is_ref").public = values.is_tensor, values.is_ref

define("eval(...)", "Computes tensors, Refs or tables of them, waits for the device, and returns them.", function(...)
  local first = ...
  if select("#", ...) == 1 and values.is_handle(first) then return (values.computed(first, true)) end
  local handles = values.find_handles { ... }
  engine.call(C.vg_evaluate, engine.pointers(handles), #handles, true)
  return ...
end)
