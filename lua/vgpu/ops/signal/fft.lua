-- Discrete Fourier transforms, on the routine of engine/routines/fft.c.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local routine = require "vgpu.compose.routine"
local slices = require "vgpu.compose.slices"
local values = require "vgpu.core.values"

local floor, library = math.floor, registry.library
local define = registry.definer("fft")

local FORWARD, BACKWARD, OF_REALS, TO_REALS, WHOLE_OF_REALS = 0, 1, 2, 3, 4 -- as in engine/routines/fft.h
-- An axis is transformed where it lies if it is this short, and enough sequences lie side by side to fill vectors.
local LONGEST_IN_PLACE, FEWEST_SIDE_BY_SIDE = 8192, 8

---How many times the result is divided by the root of the length.
---@param norm any
---@param inverse boolean
---@return integer
local function roots_for(norm, inverse)
  norm = arguments.choice(norm, "norm", { "backward", "ortho", "forward" })
  return norm == "ortho" and 1 or (norm == "backward") == inverse and 2 or 0
end

---@param x vgpu.Operand
---@return vgpu.Tensor
local function signal(x)
  x = values.tensor(x)
  return library.astype(x, dtypes.result("working", x))
end

---@param kind integer
---@param x vgpu.Tensor of float32, float64 or a complex dtype
---@param n any
---@param axis any
---@param roots integer
---@return vgpu.Tensor
local function transform(kind, x, n, axis, roots)
  local shape, is_complex = x.shape, dtypes.is_complex(x.dtype)
  axis = arguments.axis(rawequal(axis, nil) and -1 or axis, #shape)
  if rawequal(n, nil) then n = kind == TO_REALS and 2 * (shape[axis] - 1) or shape[axis] end
  n = arguments.integer(n, "the length")
  if n < 1 then errors.raise("the length of a transform must be at least 1, not %d", n) end
  if kind == OF_REALS and is_complex then errors.raise("needs real numbers, not %s: use fft.fft", x.dtype) end
  if kind == FORWARD and not is_complex and axis == #shape then kind = WHOLE_OF_REALS end

  x = slices.resized(x, axis, kind == TO_REALS and floor(n / 2) + 1 or n)
  local side_by_side = arguments.size { unpack(shape, axis + 1) }
  local stays = axis == #shape or kind <= BACKWARD and n <= LONGEST_IN_PLACE and side_by_side >= FEWEST_SIDE_BY_SIDE
  if not stays then x = library.moveaxis(x, axis, -1) end
  if kind ~= OF_REALS and kind ~= WHOLE_OF_REALS then
    x = library.view_as_real(library.astype(x, dtypes.result("complex", x)))
  end
  local y = routine("fft", { x }, { kind, n, roots, stays and #shape - axis or 0 })
  if kind ~= TO_REALS then y = library.view_as_complex(y) end
  return stays and y or library.moveaxis(y, -1, axis)
end

---@param x vgpu.Tensor
---@param s any
---@param axes any
---@return integer[] axes
---@return table<integer, integer> lengths with gaps where none is given
local function axes_and_lengths(x, s, axes)
  local lengths = not rawequal(s, nil) and arguments.integers(s, "a length in s")
  if rawequal(axes, nil) then
    axes = {}
    for i = 1, lengths and #lengths or x.ndim do
      table.insert(axes, 1, -i)
    end
  end
  axes = arguments.any_axes(axes)
  if lengths and #lengths ~= #axes then errors.raise("s has %d length(s), but there are %d axes", #lengths, #axes) end
  for i, axis in ipairs(axes) do
    axes[i] = arguments.axis(axis, x.ndim)
    if lengths and lengths[i] == -1 then lengths[i] = x.shape[axes[i]] end
  end
  return axes, lengths or {}
end

---@param kind integer for the last axis
---@param x vgpu.Tensor
---@param s any
---@param given_axes any
---@param norm any
---@return vgpu.Tensor
local function transform_axes(kind, x, s, given_axes, norm)
  local inverse = kind == BACKWARD or kind == TO_REALS
  local roots, axes, lengths = roots_for(norm, inverse), axes_and_lengths(x, s, given_axes)
  if #axes == 0 and kind > BACKWARD then errors.raise("a real transform needs at least one axis") end
  for turn = 1, #axes do
    local i = kind == TO_REALS and turn or #axes + 1 - turn
    x = transform(i == #axes and kind or inverse and BACKWARD or FORWARD, x, lengths[i], axes[i], roots)
  end
  return x
end

for name, about in pairs {
  fft = { FORWARD, "The discrete Fourier transform" },
  ifft = { BACKWARD, "The inverse Fourier transform" },
  rfft = { OF_REALS, "The non-negative frequencies of a real signal's transform" },
  irfft = { TO_REALS, "The real signal with these non-negative frequencies" },
} do
  local kind, summary = about[1], about[2]
  define(("fft.%s(x, n?, axis?, norm?)"):format(name), summary .. ", along an axis (-1).", function(x, n, axis, norm)
    return transform(kind, signal(x), n, axis, roots_for(norm, kind == BACKWARD or kind == TO_REALS))
  end)
  define(("fft.%s2(x, s?, axes?, norm?)"):format(name), summary .. ", over two axes.", function(x, s, axes, norm)
    return transform_axes(kind, signal(x), s, rawequal(axes, nil) and { -2, -1 } or axes, norm)
  end)
  define(("fft.%sn(x, s?, axes?, norm?)"):format(name), summary .. ", over some axes.", function(x, s, axes, norm)
    return transform_axes(kind, signal(x), s, axes, norm)
  end)
end

define("fft.hfft(x, n?, axis?, norm?)", "The real transform of half of a Hermitian signal.", function(x, n, axis, norm)
  return transform(TO_REALS, library.conj(signal(x)), n, axis, roots_for(norm, false))
end)

define("fft.ihfft(x, n?, axis?, norm?)", "The inverse of hfft.", function(x, n, axis, norm)
  return library.conj(transform(OF_REALS, signal(x), n, axis, roots_for(norm, true)))
end)

---@param halved boolean
---@return function
local function frequencies(halved)
  return function(n, d, dtype, device)
    n, dtype = arguments.integer(n, "n"), dtype or dtypes.default_float()
    if n < 1 then errors.raise("n must be at least 1, not %d", n) end
    if dtypes.get(dtype).kind ~= "float" then errors.raise("frequencies need a float dtype, not %s", dtype) end
    d = rawequal(d, nil) and 1 or values.is_handle(d) and d.ndim == 0 and d or arguments.number(d, "the spacing d")
    if rawequal(d, 0) then errors.raise("the spacing d cannot be 0") end
    local k = library.arange(0, halved and floor(n / 2) + 1 or n, 1, dtypes.result("working", dtype), device)
    if not halved then k = library.where(library.less(k, n / 2), k, library.subtract(k, n)) end
    return library.astype(library.multiply(k, library.divide(1, library.multiply(n, d))), dtype)
  end
end

define("fft.fftfreq(n, d?, dtype?, device?)", "The frequencies of fft's results, for a spacing d.", frequencies(false))
define("fft.rfftfreq(n, d?, dtype?, device?)", "The frequencies of rfft's results.", frequencies(true))

---@param direction integer
---@return function
local function shift(direction)
  return function(x, axes)
    x = values.tensor(x)
    local y = library.astype(x, x.dtype)
    for _, axis in ipairs((axes_and_lengths(x, nil, axes))) do
      y = library.roll(y, direction * floor(x.shape[axis] / 2), axis)
    end
    return y
  end
end

define("fft.fftshift(x, axes?)", "Moves frequency 0 to the middle of some axes (all).", shift(1))
define("fft.ifftshift(x, axes?)", "The inverse of fftshift.", shift(-1))
