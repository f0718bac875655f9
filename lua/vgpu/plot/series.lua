-- Reads what users give as data, and the keywords that have a value for each series.

local arguments = require "vgpu.core.arguments"
local colours = require "vgpu.plot.colours"
local errors = require "vgpu.core.errors"
local library = require("vgpu.names.registry").library
local text = require "vgpu.plot.text"
local values = require "vgpu.core.values"

local series = {}

local MOST_SERIES = 100

---The data on the CPU, as float64.
---@param data any
---@param what string
---@return vgpu.Tensor
function series.numbers(data, what)
  if type(data) == "string" or rawequal(data, nil) then errors.expected("a tensor or a list for " .. what, data) end
  local x = values.is_handle(data) and data or library.array(data, "float64", "cpu")
  if x.dtype:find("complex") then errors.raise("%s is complex: draw its real, imag or abs", what) end
  return library.astype(library.to(x, "cpu"), "float64")
end

local function is_list_of_series(data)
  if type(data) ~= "table" then return false end
  return type(data[1]) == "table" or values.is_tensor(data[1]) and data[1].ndim > 0
end

---One vector, a list of vectors, or the columns of a matrix.
---@param data any
---@param what string
---@return vgpu.Tensor[]
function series.read(data, what)
  local is_list = is_list_of_series(data)
  local x = not is_list and series.numbers(data, what)
  if x and x.ndim < 2 then return { library.ravel(x) } end
  if x and x.ndim > 2 then
    errors.raise("%s must have 1 or 2 dimensions, but has shape %s", what, arguments.show_shape(x.shape))
  end
  local count = x and x.shape[2] or arguments.length(data)
  if count > MOST_SERIES then
    errors.raise(
      "%s has %d series, but the limit is %d%s",
      what,
      count,
      MOST_SERIES,
      x and ": each column is one" or ""
    )
  end
  if x then return library.unstack(x, 2) end
  local list = {}
  for i = 1, count do
    list[i] = series.numbers(data[i], what)
    if list[i].ndim ~= 1 then
      errors.raise("series %d of %s must be a vector, but has shape %s", i, what, arguments.show_shape(list[i].shape))
    end
  end
  return list
end

---A keyword's value for each series, from one for all or a list.
---@param given any
---@param count integer
---@param what string
---@return any[]
function series.each(given, count, what)
  local list = {}
  if type(given) == "table" and arguments.length(given) ~= count then
    errors.raise("%s has %d values for %d series", what, #given, count)
  end
  for i = 1, count do
    if type(given) == "table" then
      list[i] = given[i]
    else
      list[i] = given
    end
  end
  return list
end

---A keyword's value at each point of each series: from a number, a vector for all, or as many series as there are.
---@param given any
---@param ys vgpu.Tensor[]
---@param what string
---@return vgpu.Tensor[]
function series.at_points(given, ys, what)
  local list, spread = series.read(given, what), {}
  if #list ~= 1 and #list ~= #ys then errors.raise("%s has %d series, but y has %d", what, #list, #ys) end
  for i, y in ipairs(ys) do
    local x = list[i] or list[1]
    if x.size ~= 1 and x.size ~= y.size then errors.raise("%s has %d values for %d points", what, x.size, y.size) end
    spread[i] = library.broadcast_to(x, y.shape)
  end
  return spread
end

---@param options table the user's keywords
---@param count integer
---@return vgpu.plot.Pen[]
function series.pens(options, count)
  local pens, labels, given = {}, series.each(options.label, count, "label"), series.each(options.color, count, "color")
  for i = 1, count do
    pens[i] = { colour = colours.of_series(given[i], i), label = text.clean(labels[i], "a label") }
  end
  return pens
end

return series
