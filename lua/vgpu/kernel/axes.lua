-- The shape rules of a ufunc: which of its arguments vary by model, and what the points are.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local library = require("vgpu.names.registry").library
local values = require "vgpu.core.values"

local show = arguments.show_shape

---@class vgpu.ModelAxes
---@field points integer[]
---@field models? integer nil if nothing has a model axis
---@field by_model table<integer, boolean> the arguments whose first axis it is
---@field counted_by? string
local Axes = {}
Axes.__index = Axes

---@param count integer
---@param what string
function Axes:count_models(count, what)
  if self.models and self.models ~= count then
    errors.raise("%s has %d models, but %s has %d", what, count, self.counted_by, self.models)
  end
  self.models, self.counted_by = count, self.counted_by or what
end

---Takes in a value that is a scalar, has the points' shape, or has that after a model axis.
---@param x vgpu.Operand
---@param what string
---@return boolean by_model
function Axes:add_per_point(x, what)
  local shape, points = values.shape(x), show(self.points)
  if #shape == 0 or show(shape) == points then return false end
  if show { unpack(shape, 2) } ~= points then
    local per_model = points:gsub("{", #self.points > 0 and "{M, " or "{M")
    errors.raise(
      "%s has the shape %s, but must be a scalar, %s or %s for M models",
      what,
      show(shape),
      points,
      per_model
    )
  end
  self:count_models(shape[1], what)
  return true
end

---@param x vgpu.Operand
---@param what string
---@return boolean by_model
function Axes:add_per_model(x, what)
  local shape = values.shape(x)
  if #shape > 1 then
    errors.raise(
      "%s must be a scalar, or a vector with a value for each model, but has the shape %s",
      what,
      show(shape)
    )
  end
  if shape[1] then self:count_models(shape[1], what) end
  return #shape == 1
end

---@return integer[]
function Axes:shape()
  return self.models and { self.models, unpack(self.points) } or { unpack(self.points) }
end

---Reads the variables and the data.
---@param d vgpu.Declaration
---@param args (vgpu.Tensor|number)[]
---@return vgpu.ModelAxes
return function(d, args)
  local shapes, first_data = {}, #d.variables + 1
  for i = 1, #d.variables do
    shapes[i] = values.shape(args[i])
  end
  local axes = setmetatable({ points = library.broadcast_shapes(unpack(shapes)), by_model = {} }, Axes)
  local has_points = #axes.points > 0
  for i = first_data, has_points and 0 or first_data + #d.data - 1 do
    local shape = values.shape(args[i])
    if #shape > #axes.points + 1 then axes.points = { unpack(shape, 2) } end
  end
  for i = first_data, first_data + #d.data - 1 do
    axes.by_model[i] = axes:add_per_point(args[i], ("the data '%s'"):format(d.names[i]))
  end
  return axes
end
