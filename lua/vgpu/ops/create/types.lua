-- Facts about dtypes, and the options for showing tensors as text.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local errors = require "vgpu.core.errors"
local format = require "vgpu.core.format"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local define = registry.definer("types")

---@param value any a dtype, or something that has one
---@return vgpu.Dtype
local function dtype_of(value)
  return type(value) == "string" and dtypes.get(value) or values.dtype(value)
end

define("finfo(dtype)", "The limits of a float or complex dtype: eps, max, smallest_normal and others.", function(of)
  local dtype = dtypes.get(dtypes.real_of(dtype_of(of).name))
  if dtype.kind ~= "float" then errors.raise("needs a float or complex dtype, not %s: use iinfo", dtype.name) end
  local eps, precision = 2 ^ (1 - dtype.digits), math.floor((dtype.digits - 1) * math.log10(2))
  return {
    dtype = dtype.name,
    bits = 8 * dtype.size,
    eps = eps,
    epsneg = eps / 2,
    max = dtype.largest,
    min = -dtype.largest,
    smallest_normal = dtype.smallest_normal,
    tiny = dtype.smallest_normal,
    smallest_subnormal = dtype.smallest_normal * eps,
    precision = precision,
    resolution = 10 ^ -precision,
    nmant = dtype.digits - 1,
    nexp = 8 * dtype.size - dtype.digits,
    minexp = select(2, math.frexp(dtype.smallest_normal)) - 1,
    maxexp = select(2, math.frexp(dtype.largest)),
  }
end)

local WIDE_RANGES = {
  int64 = { -0x7fffffffffffffffLL - 1, 0x7fffffffffffffffLL },
  uint64 = { 0, 0xffffffffffffffffULL },
}

define("iinfo(dtype)", "The min, max and bits of an integer dtype. Limits beyond 2^53 are 64-bit cdata.", function(of)
  local dtype = dtype_of(of)
  if not dtype.kind:find("int") then errors.raise("needs an integer dtype, not %s", dtype.name) end
  local range = WIDE_RANGES[dtype.name] or { dtype.low, dtype.limit - 1 }
  return { dtype = dtype.name, bits = 8 * dtype.size, min = range[1], max = range[2] }
end)

local RANKS = { bool = 1, uint = 2, int = 3, float = 4, complex = 5 }

---@param from vgpu.Dtype
---@param to vgpu.Dtype
---@return boolean
local function is_safe(from, to)
  if from == to or from.kind == "bool" then return true end
  local own, room = dtypes.get(dtypes.real_of(from.name)), dtypes.get(dtypes.real_of(to.name))
  return RANKS[from.kind] <= RANKS[to.kind] and (own == room or own.size < room.size or room.name == "float64")
end

define(
  "can_cast(from, to, casting?)",
  "Whether a dtype casts to another by a rule: 'safe' (the default), 'same_kind', 'no', 'equiv' or 'unsafe'.",
  function(from, to, casting)
    if type(from) == "number" then errors.expected("a dtype or a tensor", from) end
    from, to = dtype_of(from), dtypes.get(to)
    casting = arguments.choice(casting, "casting", { "safe", "same_kind", "no", "equiv", "unsafe" })
    if casting == "safe" then return is_safe(from, to) end
    return from == to or casting == "unsafe" or (casting == "same_kind" and RANKS[from.kind] <= RANKS[to.kind])
  end
)

define("promote_types(a, b)", "The dtype in which tensors of two dtypes meet.", function(a, b)
  return dtypes.result("common", dtypes.get(a).name, dtypes.get(b).name)
end)

define("result_type(...)", "The dtype in which dtypes, tensors and Lua numbers meet.", function(...)
  if select("#", ...) == 0 then errors.raise("needs at least one dtype, tensor or number") end
  return dtypes.result("common", ...)
end)

-- The kinds of dtype in each class, by the Array API standard's names and by NumPy's.
local STANDARD_CLASSES = {
  ["signed integer"] = "int",
  ["unsigned integer"] = "uint",
  integral = "int uint",
  ["real floating"] = "float",
  ["complex floating"] = "complex",
  numeric = "int uint float complex",
}
local NUMPY_CLASSES = {
  signedinteger = "int",
  unsignedinteger = "uint",
  integer = "int uint",
  floating = "float",
  complexfloating = "complex",
  inexact = "float complex",
  number = "int uint float complex",
  generic = "bool int uint float complex",
}

---@param dtype vgpu.Dtype
---@param class any a dtype, or a key of `classes`
---@param classes table<string, string>
---@return boolean
local function belongs(dtype, class, classes)
  if classes[class] then return classes[class]:find("%f[%a]" .. dtype.kind) ~= nil end
  if type(class) == "string" and dtypes.by_key[class] then return dtype.name == class end
  local known = arguments.sorted_keys(classes)
  return errors.expected(("a dtype or one of '%s'"):format(table.concat(known, "', '")), class)
end

define(
  "isdtype(dtype, kind)",
  "Whether a dtype is of a kind, such as 'integral' or 'real floating', or of any in a list.",
  function(dtype, kind)
    dtype = dtypes.get(dtype)
    local kinds, found = type(kind) == "table" and kind or { kind or false }, false
    for i = 1, arguments.length(kinds) do
      found = belongs(dtype, kinds[i], STANDARD_CLASSES) or found
    end
    return found
  end
)

define(
  "issubdtype(dtype, class)",
  "Whether a dtype is in a class, such as 'integer', 'floating' or 'inexact'.",
  function(dtype, class)
    return belongs(dtypes.get(dtype), class, NUMPY_CLASSES)
  end
)

---@param value any
---@param name string
---@param least number
---@param most number
---@return number
local function print_option(value, name, least, most)
  if rawequal(value, nil) then return format.options[name] end
  value = arguments.number(value, name)
  if value >= least and value <= most and value == math.floor(value) then return value end
  return errors.raise("%s must be a whole number from %g to %g, not %s", name, least, most, tostring(value))
end

define(
  "set_printoptions(precision?, threshold?, edgeitems?, linewidth?, suppress?)",
  "How tensors print: most decimals (8), size to elide past (1000), items kept at each end (3), width (80), "
    .. "and whether small numbers go without exponents.",
  function(precision, threshold, edgeitems, linewidth, suppress)
    format.options = {
      precision = print_option(precision, "precision", 0, 20),
      threshold = print_option(threshold, "threshold", 0, math.huge),
      edgeitems = print_option(edgeitems, "edgeitems", 1, 1000),
      linewidth = print_option(linewidth, "linewidth", 1, math.huge),
      suppress = arguments.flag(suppress, "suppress", format.options.suppress),
    }
  end
)

define("get_printoptions()", "The options of set_printoptions, as a table that it takes.", function()
  local copy = {}
  for name, value in pairs(format.options) do
    copy[name] = value
  end
  return copy
end)
