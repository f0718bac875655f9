-- What the specs of array functions share: a loop over the devices, and comparisons with plain Lua lists.

local busted = require "busted"
local vg = require "vgpu"

local tensors = {}

tensors.INTEGERS = { "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64" }
tensors.DTYPES = { "bool", "float32", "float64", unpack(tensors.INTEGERS) }

--- Applies these settings to each test of the enclosing `describe`.
function tensors.configure(settings)
  local before
  busted.before_each(function()
    before = vg.config()
    vg.config(settings)
  end)
  busted.after_each(function() vg.config(before) end)
end

--- A `describe` for each device, in which new tensors live there and nothing may fall back to the CPU.
function tensors.on_each_device(title, body)
  for _, device in ipairs { "cpu", "gl" } do
    busted.describe(title .. " on " .. device, function()
      local fallbacks
      tensors.configure { device = device }
      busted.before_each(function() fallbacks = vg.stats().fallbacks end)
      busted.after_each(function() assert(vg.stats().fallbacks == fallbacks, "work fell back to the CPU") end)
      body(device)
    end)
  end
end

function tensors.size(shape)
  local size = 1
  for _, length in ipairs(shape) do
    size = size * length
  end
  return size
end

function tensors.show(list)
  local texts = {}
  for i, item in ipairs(list) do
    texts[i] = type(item) == "table" and tensors.show(item) or tostring(item)
  end
  return "{" .. table.concat(texts, ", ") .. "}"
end

--- 1, 2, 3, ... in row-major order, so that each element tells where it came from.
function tensors.counting(shape, dtype)
  local list = {}
  for i = 1, tensors.size(shape) do
    list[i] = i
  end
  return vg.array(list, dtype):reshape(shape)
end

--- The row-major position of a place, which is a list with a position for each axis.
function tensors.position(shape, place)
  local position = 0
  for d, length in ipairs(shape) do
    position = position * length + place[d] - 1
  end
  return position + 1
end

--- The list of f(place) for every place in the shape, in row-major order.
function tensors.tabulate(shape, f)
  local list = {}
  for position = 1, tensors.size(shape) do
    local place, rest = {}, position - 1
    for d = #shape, 1, -1 do
      place[d], rest = rest % shape[d] + 1, math.floor(rest / shape[d])
    end
    list[position] = f(place)
  end
  return list
end

local function agrees(got, want, tolerance)
  if type(got) ~= type(want) then return false end
  if got == want or (got ~= got and want ~= want) then return true end
  return type(want) == "number" and want * 0 == 0 and math.abs(got - want) <= tolerance * math.abs(want)
end

--- Asserts the dtype, the shape and the row-major elements. The tolerance is relative, and 0 by default.
function tensors.check(x, dtype, shape, elements, tolerance)
  assert(vg.is_tensor(x), "not a tensor: " .. tostring(x))
  local got_type, want_type = x.dtype .. tensors.show(x.shape), dtype .. tensors.show(shape)
  assert(got_type == want_type, ("got %s, want %s"):format(got_type, want_type))
  local got = x:reshape({ x.size }):tolist()
  assert(#got == #elements, "the expected elements do not fill the shape")
  for i, want in ipairs(elements) do
    if not agrees(got[i], want, tolerance or 0) then
      error(("element %d of %s is %s, not %s"):format(i, got_type, tostring(got[i]), tostring(want)), 2)
    end
  end
end

return tensors
