-- Complex tensors: putting them together, and taking them apart.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local operands = require "vgpu.compose.operands"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library, operand = engine.C, registry.library, values.operand
local is_complex, unchanged = operands.is_complex, operands.unchanged
local define = registry.definer("complex")

local complex = define("complex(real, imag?)", "The complex tensor with these parts; imag is 0.", function(real, imag)
  return engine.make(C.vg_complex, operand(real), operand(rawequal(imag, nil) and 0 or imag))
end)

local real = define("real(z)", "The real part.", function(z)
  return is_complex(z) and engine.make(C.vg_complex_part, operand(z), false) or unchanged(z)
end)

local imag = define("imag(z)", "The imaginary part, which is 0 for a real tensor.", function(z)
  if type(z) == "number" then return 0 end
  return is_complex(z) and engine.make(C.vg_complex_part, operand(z), true) or library.zeros_like(z)
end)

define("conj(z)", "The complex conjugate.", function(z)
  if not is_complex(z) then return unchanged(z) end
  z = values.tensor(z)
  return complex(real(z), library.negative(imag(z)))
end)
registry.alias("conj", "conjugate")

define(
  "angle(z, deg?)",
  "The angle from the positive real axis, from -pi to pi, or in degrees.",
  operands.rounded_once(function(z, deg)
    local radians = library.atan2(is_complex(z) and imag(z) or 0, real(z))
    return arguments.flag(deg, "deg") and library.multiply(radians, 180 / math.pi) or radians
  end, 1)
)

define("iscomplex(z)", "Whether each element has an imaginary part that is not 0.", function(z)
  return library.not_equal(imag(z), 0)
end)

define("isreal(z)", "Whether each element's imaginary part is 0.", function(z)
  return library.equal(imag(z), 0)
end)

define("iscomplexobj(x)", "Whether the dtype is complex.", is_complex)

define("isrealobj(x)", "Whether the dtype is not complex.", function(x)
  return not is_complex(x)
end)

define(
  "real_if_close(z, tol?)",
  "The real part if every imaginary part is under tol (100) epsilons, and otherwise z. A tol up to 1 is absolute.",
  function(z, tol)
    tol = arguments.number(rawequal(tol, nil) and 100 or tol, "tol")
    if not is_complex(z) then return unchanged(z) end
    if tol > 1 then tol = tol * library.finfo(z).eps end
    return values.item(library.all(library.less(library.absolute(imag(z)), tol))) and real(z) or unchanged(z)
  end
)

define("view_as_real(z)", "The parts of a complex tensor, along a new last axis of 2.", function(z)
  z = values.tensor(z)
  if not is_complex(z) then errors.raise("needs a complex tensor, but got %s", z.dtype) end
  return library.view(library.expand_dims(z, -1), dtypes.real_of(z.dtype))
end)

define("view_as_complex(x)", "The complex tensor whose parts lie along the last axis of x, which has 2.", function(x)
  x = values.tensor(x)
  local shape = x.shape
  if table.remove(shape) ~= 2 or (x.dtype ~= "float32" and x.dtype ~= "float64") then
    errors.raise(
      "needs float32 or float64 with a last axis of 2, but got %s %s",
      x.dtype,
      arguments.show_shape(x.shape)
    )
  end
  return library.reshape(library.view(x, dtypes.result("complex", x)), shape)
end)
