-- Ready models with any number of terms. A ufunc needs an argument for each, so their functions are written as text.

local arguments = require "vgpu.core.arguments"
local declare = require "vgpu.kernel.models.declare"
local errors = require "vgpu.core.errors"
local estimates = require "vgpu.kernel.models.estimates"

local MOST_DECAYS, HIGHEST_DEGREE = 8, 20

local series = {}

local function read_count(given, what, least, most)
  local count = arguments.integer(given, what)
  return count >= least and count <= most and count
    or errors.raise("%s must be from %d to %d, not %d", what, least, most, count)
end

local function written(names, formula)
  local source = ("local exp = ... return function(x, %s) return %s end"):format(table.concat(names, ", "), formula)
  return assert(loadstring(source, "=model"))(math.exp)
end

---@param terms any
---@return table ufunc
function series.exponential(terms)
  terms = read_count(terms or 1, "the number of terms", 1, MOST_DECAYS)
  local names, formula, defaults = {}, "", {}
  for k = 1, terms do
    local amplitude, rate = "amplitude" .. (terms > 1 and k or ""), "rate" .. (terms > 1 and k or "")
    names[2 * k - 1], names[2 * k], defaults[amplitude], defaults[rate] = amplitude, rate, 1, 4 ^ (terms - k)
    formula = formula .. ("%s * exp(-%s * x) + "):format(amplitude, rate)
  end
  names[#names + 1] = "offset"
  return declare(written(names, formula .. "offset"), defaults, function(observed, variables)
    local amplitudes, rates, offset = estimates.decays(observed, variables[1], terms)
    local found = { offset = offset }
    for k = 1, terms do
      found[names[2 * k - 1]], found[names[2 * k]] = amplitudes[k], rates[k]
    end
    return found
  end)
end

---It is linear in its parameters, so a level line is as good a start as any.
---@param degree any
---@return table ufunc
function series.polynomial(degree)
  degree = read_count(degree, "the degree", 0, HIGHEST_DEGREE)
  local names, formula = {}, "c" .. degree
  for k = degree, 0, -1 do
    names[k + 1], formula = "c" .. k, k < degree and ("c%d + x * (%s)"):format(k, formula) or formula
  end
  return declare(written(names, formula), {}, function(observed)
    local found = {}
    for k, name in ipairs(names) do
      found[name] = k == 1 and estimates.level(observed) or 0
    end
    return found
  end)
end

return series
