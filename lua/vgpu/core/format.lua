-- Tensors as text.

local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local index = require "vgpu.core.index"
local lists = require "vgpu.core.lists"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local format = {}

local MOST_SHOWN = 20000

---What vg.set_printoptions sets.
---@type table<string, any>
format.options = { precision = 8, threshold = 1000, edgeitems = 3, linewidth = 80, suppress = false }

---@param element any
---@return string
local function show_exactly(element)
  if type(element) ~= "number" then return (tostring(element):gsub("U?LL$", "")) end
  if element ~= element then return "nan" end
  return element * 0 == 0 and ("%.0f"):format(element) or tostring(element)
end

---@param element any
---@return boolean
local function is_finite(element)
  return type(element) == "number" and element * 0 == 0
end

---@param elements any[]
---@return boolean
local function needs_exponents(elements)
  for _, element in ipairs(elements) do
    local magnitude = is_finite(element) and math.abs(element) or 0
    if magnitude >= 1e9 or (magnitude > 0 and magnitude < 1e-4 and not format.options.suppress) then return true end
  end
  return false
end

---@param text string
---@param number number a value of the dtype
---@param dtype vgpu.Dtype
---@return boolean
local function reads_back(text, number, dtype)
  local read = assert(tonumber(text))
  local _, exponent = math.frexp(math.max(math.min(math.abs(read), math.abs(number)), dtype.smallest_normal))
  return math.ldexp(math.abs(read - number), dtype.digits - exponent) < 0.5
end

---The text with the fewest decimals that reads back as the same number, in its three parts.
---@param number number
---@param letter "e"|"f"
---@param dtype vgpu.Dtype
---@return {whole: string, decimals: string, exponent: string}
local function shortest(number, letter, dtype)
  local text = ""
  for decimals = 0, format.options.precision do
    text = ("%." .. decimals .. letter):format(number)
    if reads_back(text, number, dtype) then break end
  end
  local whole, decimals, exponent = text:match("^([-%d]+)%.?(%d-)0*%f[e%z](.*)")
  return { whole = whole, decimals = decimals, exponent = exponent }
end

---The finite elements, by position, all with as many decimals as any needs, so that their points line up.
---@param elements any[]
---@param dtype vgpu.Dtype
---@return table<integer, string>
local function show_floats(elements, dtype)
  local letter, parts, texts, most = needs_exponents(elements) and "e" or "f", {}, {}, 0
  for i, element in ipairs(elements) do
    parts[i] = is_finite(element) and shortest(element, letter, dtype) or nil
    most = math.max(most, parts[i] and #parts[i].decimals or 0)
  end
  for i, part in pairs(parts) do
    local decimals = most > 0 and "." .. part.decimals .. ("0"):rep(most - #part.decimals) or ""
    texts[i] = part.whole .. decimals .. part.exponent
  end
  return texts
end

---@param x vgpu.Tensor of a real dtype
---@return string[]
local function show_reals(x)
  local elements, dtype = values.tolist(x), values.dtype(x)
  local texts = dtype.kind == "float" and show_floats(elements, dtype) or {}
  for i, element in ipairs(elements) do
    texts[i] = texts[i] or show_exactly(element)
  end
  return texts
end

---@param real string
---@param imaginary string
---@return string
local function join_parts(real, imaginary)
  return real .. (imaginary:find("^%-") and "" or "+") .. imaginary .. "i"
end

---@param x vgpu.Tensor of one dimension
---@return string[]
local function show_elements(x)
  local is_complex = dtypes.is_complex(x.dtype)
  local texts, width = show_reals(is_complex and registry.library.real(x) or x), 0
  for i, imaginary in ipairs(is_complex and show_reals(registry.library.imag(x)) or {}) do
    texts[i] = join_parts(texts[i], imaginary)
  end
  for _, text in ipairs(texts) do
    width = math.max(width, #text)
  end
  for i, text in ipairs(texts) do
    texts[i] = (" "):rep(width - #text) .. text
  end
  return texts
end

---@param element any
---@param dtype vgpu.Dtype
---@return string
local function show_item(element, dtype)
  if dtype.kind == "complex" then
    local part = dtypes.get(dtypes.real_of(dtype.name))
    return join_parts(show_item(element.re, part), show_item(element.im, part))
  end
  if dtype.kind ~= "float" or not is_finite(element) then return show_exactly(element) end
  for digits = 1, dtype.is_half and 5 or 0 do
    local text = ("%." .. digits .. "g"):format(element)
    if reads_back(text, element, dtype) then return tostring(tonumber(text)) end
  end
  return dtype.size == 4 and ("%.7g"):format(element) or tostring(element)
end

---@param x vgpu.Tensor
---@return string
local function show_bare(x)
  return show_item(values.item(x), values.dtype(x))
end

---Keeps only the ends of each long axis. Returns what is left, and after how many items each such axis is cut.
---@param x vgpu.Tensor
---@return vgpu.Tensor
---@return table<integer, integer?>
local function elide(x)
  local shape, cuts, ends, shown = x.shape, {}, format.options.edgeitems, 1
  for _, size in ipairs(shape) do
    shown = shown * math.min(size, 2 * ends)
  end
  if shown > MOST_SHOWN then ends = 1 end
  local key = {}
  for d, size in ipairs(shape) do
    local positions, column = {}, {}
    cuts[d] = size > 2 * ends and ends or nil
    for i = 1, math.min(size, 2 * ends) do
      positions[i] = cuts[d] and i > ends and size - 2 * ends + i or i
    end
    for k = 1, #shape do
      column[k] = k == d and #positions or 1
    end
    key[d] = registry.library.reshape(lists.to_tensor(positions, size < 2 ^ 31 and "int32" or "int64", "cpu"), column)
  end
  return index.read(values.computed(x), key), cuts -- a view is read in place only once it is computed
end

---@param items string[]
---@param indent integer
---@return string
local function wrap_row(items, indent)
  local lines, per_line = {}, math.max(1, math.floor((format.options.linewidth - indent) / (#items[1] + 1)))
  for first = 1, #items, per_line do
    lines[#lines + 1] = table.concat(items, " ", first, math.min(first + per_line - 1, #items))
  end
  return table.concat(lines, "\n" .. (" "):rep(indent))
end

---@param texts string[]
---@param shape integer[]
---@param cuts table<integer, integer?>
---@param axis integer
---@param position integer
---@return string
local function nest(texts, shape, cuts, axis, position)
  local items = {}
  for i = 1, shape[axis] do
    local at = position * shape[axis] + i - 1
    items[#items + 1] = axis == #shape and texts[at + 1] or nest(texts, shape, cuts, axis + 1, at)
    if i == cuts[axis] then items[#items + 1] = "..." end
  end
  if axis == #shape then return "[" .. wrap_row(items, axis) .. "]" end
  return "[" .. table.concat(items, ("\n"):rep(#shape - axis) .. (" "):rep(axis)) .. "]"
end

---The elements alone.
---@param x vgpu.Tensor
---@return string
function format.contents(x)
  if x.ndim == 0 then return show_bare(x) end
  if x.size == 0 then return "[]" end
  local cuts = {}
  if x.size > format.options.threshold then
    x, cuts = elide(x)
  end
  return nest(show_elements(registry.library.ravel(x)), x.shape, cuts, 1, 0)
end

---@param x vgpu.Tensor
---@return string
function format.show(x)
  if x._kind == engine.C.VG_NOTHING then return "<freed tensor>" end
  local shape = (values.describe(x).limited ~= 0 and "up to " or "") .. arguments.show_shape(values.largest_shape(x))
  local about = ("%s %s on %s"):format(x.dtype, shape, x.device)
  if values.describe(x).traced then return ("<traced %s %s>"):format(values.is_ref(x) and "Ref" or "tensor", about) end
  if values.is_ref(x) then
    local is_readable, value = pcall(index.read, x)
    return is_readable and format.contents(value) .. "\nRef " .. about or ("<unusable Ref %s>"):format(about)
  end
  return x.ndim == 0 and show_bare(x) or format.contents(x) .. "\n" .. about
end

return format
