-- Assertions for users' own tests.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local index = require "vgpu.core.index"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local library, show_shape = registry.library, arguments.show_shape
local define = registry.definer("testing", "cpu")

---@param got any
---@param want any
---@return vgpu.Tensor
---@return vgpu.Tensor
local function on_host(got, want)
  got, want = library.array(got, nil, "cpu"), library.array(want, nil, "cpu")
  if show_shape(got.shape) ~= show_shape(want.shape) then
    errors.raise("the shape is %s, not %s", show_shape(got.shape), show_shape(want.shape))
  end
  return got, want
end

---@param x vgpu.Tensor
---@param position integer
---@return string
local function show_element(x, position)
  local element = values.item(index.read(library.ravel(x), position))
  return type(element) == "number" and ("%.17g"):format(element) or tostring(element)
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
local function widest(x)
  return library.astype(x, dtypes.result("common", x.dtype, "float64"))
end

---@param agrees vgpu.Tensor
---@param got vgpu.Tensor
---@param want vgpu.Tensor
---@param tolerance string
local function refuse_unless(agrees, got, want, tolerance)
  local wrong = got.size - values.item(library.count_nonzero(agrees))
  if wrong == 0 then return end
  local gap = library.absolute(library.subtract(widest(got), widest(want)))
  local worst = values.item(library.argmax(library.where(agrees, -1, gap)))
  local shape, place, rest = got.shape, {}, worst - 1
  for d = #shape, 1, -1 do
    place[d], rest = rest % shape[d] + 1, math.floor(rest / shape[d])
  end
  errors.raise(
    "%d of %d elements differ%s; the worst is at %s: got %s, want %s",
    wrong,
    got.size,
    tolerance,
    show_shape(place),
    show_element(got, worst),
    show_element(want, worst)
  )
end

define(
  "testing.assert_allclose(got, want, rtol?, atol?, equal_nan?)",
  "Raises unless the shapes match and |got - want| <= atol (0) + rtol (1e-7) * |want|.",
  function(got, want, rtol, atol, equal_nan)
    got, want = on_host(got, want)
    rtol, atol = arguments.number(rtol or 1e-7, "rtol"), arguments.number(atol or 0, "atol")
    local close = library.isclose(widest(got), widest(want), rtol, atol, arguments.flag(equal_nan, "equal_nan", true))
    refuse_unless(close, got, want, (" by more than rtol %g, atol %g"):format(rtol, atol))
  end
)

define(
  "testing.assert_array_equal(got, want)",
  "Raises unless the shapes and elements match, with NaN equal to NaN.",
  function(got, want)
    got, want = on_host(got, want)
    local both_nan = library.logical_and(library.isnan(got), library.isnan(want))
    refuse_unless(library.logical_or(library.equal(got, want), both_nan), got, want, "")
  end
)
