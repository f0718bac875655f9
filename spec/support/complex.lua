-- Complex numbers for the specs: naive arithmetic on cdata, and comparison with tensors.

local ffi = require "ffi"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local complex = { new = ffi.typeof("complex double") }
local new = complex.new

function complex.add(a, b) return new(a.re + b.re, a.im + b.im) end
function complex.multiply(a, b) return new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re) end
function complex.maximum(a, b) return (a.re > b.re or (a.re == b.re and a.im >= b.im)) and a or b end
function complex.minimum(a, b) return rawequal(complex.maximum(a, b), a) and b or a end

--- A list of complex numbers, from their parts in turn.
function complex.list(parts)
  local list = {}
  for i = 1, #parts / 2 do
    list[i] = new(parts[2 * i - 1], parts[2 * i])
  end
  return list
end

--- A tensor and its row-major elements. Their parts are small multiples of 1/2 that often tie, and are never both 0.
function complex.sample(shape, dtype, seed)
  local state = seed or 1
  local list = tensors.tabulate(shape, function()
    state = (state * 75 + 74) % 65537
    return new(state % 5 / 2 - 1, math.floor(state / 5) % 4 - 1.5)
  end)
  return vg.array(list, dtype):reshape(shape), list
end

local function gap(got, want) return (got == want or (got ~= got and want ~= want)) and 0 or math.abs(got - want) end

--- Asserts the dtype, the shape and the row-major elements. The tolerance is relative to each one's magnitude.
function complex.check(z, dtype, shape, elements, tolerance)
  local got_type, want_type = z.dtype .. tensors.show(z.shape), dtype .. tensors.show(shape)
  assert(got_type == want_type, ("got %s, want %s"):format(got_type, want_type))
  local got = z:reshape({ z.size }):tolist()
  assert(#got == #elements, "the expected elements do not fill the shape")
  for i, want in ipairs(elements) do
    want = new(want)
    local miss, size = gap(got[i].re, want.re) + gap(got[i].im, want.im), math.abs(want.re) + math.abs(want.im)
    local agrees = miss == 0 or (size < math.huge and miss <= (tolerance or 0) * size)
    if not agrees then error(("element %d of %s is %s, not %s"):format(i, got_type, got[i], want), 2) end
  end
end

return complex
