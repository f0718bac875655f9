-- An axis: its limits, where values fall along it, and its ticks.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local library = require("vgpu.names.registry").library
local pairs = require "vgpu.core.pairs"
local values = require "vgpu.core.values"

local LARGEST = 1.7976931348623157e308
local SMALLEST = 1e-300 -- a narrower span has too few digits to be divided

---@class vgpu.plot.Tick
---@field fraction number how far along the axis, from 0 to 1
---@field label string

---@class vgpu.plot.Scale
---@field log boolean
---@field from number
---@field to number less than `from` on a reversed axis
---@field names? string[] of the categories at 1, 2, ...
---@field whole? boolean whether only whole numbers get ticks
local Scale = {}
Scale.__index = Scale

---@param kind any "linear", "log" or nil
---@param what string
---@return vgpu.plot.Scale scale over one unit or one decade
function Scale.new(kind, what)
  local log = arguments.choice(kind, what, { "linear", "log" }) == "log"
  return setmetatable({ log = log, from = log and 1 or 0, to = log and 10 or 1 }, Scale)
end

---@param names string[]
---@param reversed boolean
---@return vgpu.plot.Scale
function Scale.of_names(names, reversed)
  local from, to = 0.5, math.max(#names, 1) + 0.5
  return setmetatable(
    { log = false, from = reversed and to or from, to = reversed and from or to, names = names },
    Scale
  )
end

-- Distances are even in this measure. Halving keeps the difference of any two floats finite.
function Scale:warp(value)
  return self.log and math.log10(value) or value / 2
end

function Scale:unwarp(place)
  return math.min(math.max(self.log and 10 ^ place or place * 2, self.log and 5e-324 or -LARGEST), LARGEST)
end

---@param value number
---@return boolean
function Scale:can_show(value)
  return math.abs(value) < math.huge and (value > 0 or not self.log)
end

---@param x vgpu.Tensor
---@return vgpu.Tensor mask
function Scale:shown(x)
  return self.log and library.logical_and(library.isfinite(x), library.greater(x, 0)) or library.isfinite(x)
end

---The least and the greatest of the values that the axis can show: inf and -inf if there are none.
---@param tensors vgpu.Tensor[]
---@return number[] extent
function Scale:extent(tensors)
  local low, high = math.huge, -math.huge
  for _, x in ipairs(tensors) do
    if x.size > 0 then
      low = math.min(low, values.item(library.min(library.where(self:shown(x), x, math.huge))))
      high = math.max(high, values.item(library.max(library.where(self:shown(x), x, -math.huge))))
    end
  end
  return { low, high }
end

function Scale:is_empty_span(low, high)
  if self.log then return high <= low * (1 + 1e-11) end
  return high - low <= math.max(math.abs(low) * 2e-14, math.abs(high) * 2e-14, SMALLEST)
end

-- How far a lone value's axis reaches to each side, in the warped measure.
function Scale:elbow_room(value)
  return (self.log or math.abs(value) < SMALLEST * 100) and 0.5 or math.abs(value) / 20
end

---@param limits any
---@param what string
---@return number? from
---@return number? to
function Scale:read_limits(limits, what)
  if values.is_tensor(limits) then limits = values.tolist(limits) end
  if not limits then return nil, nil end
  if type(limits) ~= "table" then errors.expected("{low, high} for " .. what, limits) end
  for key in pairs(limits) do
    if key ~= 1 and key ~= 2 then errors.raise("%s must be {low, high}, but has the key %s", what, tostring(key)) end
  end
  local ends = {}
  for i = 1, 2 do
    ends[i] = limits[i] and arguments.number(limits[i], what) or nil
    if ends[i] and not self:can_show(ends[i]) then
      errors.raise("%s must be finite%s, not %s", what, self.log and " and above 0 on a log scale" or "", ends[i])
    end
  end
  local from, to = ends[1], ends[2]
  if from and to and self:is_empty_span(math.min(from, to), math.max(from, to)) then
    errors.raise("the two ends of %s must differ, but are %s and %s", what, from, to)
  end
  return from, to
end

---Sets the limits so that they hold the data.
---@param extent number[]
---@param how {margin: number, base: number?, limits: any, what: string} there is no margin beyond the base
---@return vgpu.plot.Scale self
function Scale:cover(extent, how)
  local low, high = extent[1], extent[2]
  local from, to = self:read_limits(how.limits, how.what)
  if low > high then
    low, high = self.from, self.to
  end
  low, high = from or math.min(low, to or low), to or math.max(high, from or high)
  local room = (self:warp(high) - self:warp(low)) * how.margin
  local keeps_low, keeps_high = low == how.base, high == how.base
  if self:is_empty_span(low, high) then
    room, keeps_high = self:elbow_room(low), false
    keeps_low = keeps_low and not to
  end
  self.from = from or keeps_low and low or self:unwarp(self:warp(low) - room)
  self.to = to or keeps_high and high or self:unwarp(self:warp(high) + room)
  return self
end

---@param value number
---@return number fraction 0 at `from` and 1 at `to`
function Scale:fraction(value)
  return (self:warp(value) - self:warp(self.from)) / (self:warp(self.to) - self:warp(self.from))
end

---@param x vgpu.Tensor
---@return vgpu.Tensor
function Scale:fractions(x)
  local warped, start = self.log and library.log10(x) or library.divide(x, 2), self:warp(self.from)
  return library.divide(library.subtract(warped, start), self:warp(self.to) - start)
end

---@param fraction number
---@return number value
function Scale:value_at(fraction)
  return self:unwarp(self:warp(self.from) * (1 - fraction) + self:warp(self.to) * fraction)
end

-- Reading the digits gives the nearest float, which a product would miss.
local function decimal(digits, power)
  return tonumber(("%.0fe%d"):format(digits, power)) or math.huge
end

local function scientific(value, digits)
  if value == 0 then return "0" end
  local mantissa, power = ("%." .. math.max(digits - 1, 0) .. "e"):format(value):match("(.*)e(.*)")
  return (mantissa:find(".", 1, true) and mantissa:gsub("%.?0*$", "") or mantissa) .. "e" .. tonumber(power)
end

---A value on its own, to three digits.
---@param value number
---@return string
function Scale.show(value)
  local size = math.abs(value)
  if size >= 1e6 and size < math.huge or size < 1e-4 then return scientific(value, 3) end
  return (size >= 100 and "%.0f" or "%.3g"):format(value)
end

-- Labels for the multiples of 10^power: all plain, unless exponents are much shorter.
local function labels_of(marks, power)
  local plain, short, longest_plain, longest_short = {}, {}, 0, 0
  for i, value in ipairs(marks) do
    plain[i] = ("%." .. math.min(math.max(-power, 0), 30) .. "f"):format(value == 0 and 0 or value)
    short[i] = scientific(value, math.floor(math.log10(math.abs(value)) + 1e-15) - power + 1)
    longest_plain, longest_short = math.max(longest_plain, #plain[i]), math.max(longest_short, #short[i])
  end
  return longest_plain <= longest_short + 3 and plain or short
end

-- The finest steps of 1, 2 or 5 that give no more than `most` ticks, unless that leaves fewer than two.
local function linear_ticks(low, high, most, whole)
  local first_power, marks, power = math.floor(math.log10(high / 2 - low / 2) - math.log10(most)), nil, 0
  for try = 0, 11 do
    local digit, exponent = ({ 1, 2, 5 })[try % 3 + 1], math.max(first_power, whole and 0 or -307) + math.floor(try / 3)
    local step, found = decimal(digit, exponent), {}
    local first = math.ceil(low / step - 1e-9)
    for i = 0, math.floor(high / step + 1e-9) - first do
      found[i + 1] = decimal((first + i) * digit, exponent)
    end
    if marks and #found < 2 then break end
    marks, power = found, exponent
    if #marks <= most then break end
  end
  return marks, labels_of(marks, power)
end

local function log_ticks(low, high, most)
  local first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
  local function collect(digits, stride)
    local marks, labels = {}, {}
    for power = math.ceil(first / stride) * stride, last, stride do
      for _, digit in ipairs(digits) do
        local value = decimal(digit, power)
        if value >= low * (1 - 1e-9) and value / (1 + 1e-9) <= high then
          marks[#marks + 1] = value
          labels[#marks] = (first < -4 or last > 6) and power ~= 0 and digit .. "e" .. power or Scale.show(value)
        end
      end
    end
    return marks, labels
  end
  local marks, labels = collect({ 1, 2, 5 }, 1)
  if #marks < 3 then return linear_ticks(low, high, most) end
  for _, stride in ipairs { 1, 2, 3, 5, 10, 20, 50, 100, 200 } do
    if #marks <= most or #collect({ 1 }, stride) < 2 then break end
    marks, labels = collect({ 1 }, stride)
  end
  return marks, labels
end

local function name_ticks(names, most)
  local marks, labels = {}, {}
  for i = 1, #names, math.max(math.ceil(#names / most), 1) do
    marks[#marks + 1], labels[#marks + 1] = i, names[i]
  end
  return marks, labels
end

---@param most integer how many are wanted; a few more come if that is the only way to have two
---@return vgpu.plot.Tick[]
function Scale:ticks(most)
  local low, high = math.min(self.from, self.to), math.max(self.from, self.to)
  local marks, labels
  most = math.max(most, 2)
  if self.names then
    marks, labels = name_ticks(self.names, most)
  elseif self.log then
    marks, labels = log_ticks(low, high, most)
  else
    marks, labels = linear_ticks(low, high, most, self.whole)
  end
  local ticks = {}
  for i, value in ipairs(marks) do
    ticks[i] = { fraction = math.min(math.max(self:fraction(value), 0), 1), label = labels[i] }
  end
  return ticks
end

return Scale
