-- Indexing and measuring the tables that a kernel gets as its constants.

local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"

local C = engine.C

local constants = {}

---@param node vgpu.Tensor the elements, flat
---@param shape integer[]
---@return vgpu.Scalar
function constants.whole(node, shape)
  return { kind = "table", constant = { node = node, shape = shape }, axes = 0, node = scalars.constant(0, "int32") }
end

---Stands for a constant that is not yet known: both a number and a table of such. `sample.rank` notes how deep it goes.
---@param node vgpu.Tensor
---@return vgpu.Scalar
function constants.unknown(node)
  return { kind = "float", node = node, untyped = true, sample = { rank = 0 }, axes = 0 }
end

local function need_table(cx, x, use)
  if x.sample then x.sample.rank = math.max(x.sample.rank, x.axes + 1) end
  if x.sample or x.kind == "table" then return end
  cx:refuse("%s %s%s", use, scalars.describe(x), scalars.hint(x))
end

-- The position from 0, and whether it took a check. Points that are not on the path take the first.
local function checked(cx, position, size)
  if size == 0 then return arithmetic.fail_where(cx, true), true end
  local low, high = scalars.range(position)
  local node = scalars.node_as(position, low and "int32" or cx.dtype)
  if low and low >= 1 and high <= size then return library.subtract(node, 1), false end
  node = engine.make(C.vg_check_positions, library.where(paths.condition(cx.path), node, 1), size)
  return library.subtract(node, 1), true
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@param position vgpu.Scalar
---@return vgpu.Scalar
function constants.index(cx, x, position)
  need_table(cx, x, "indexing")
  position = arithmetic.number(cx, position, "indexing by")
  if x.sample then return { kind = "float", node = x.node, untyped = true, sample = x.sample, axes = x.axes + 1 } end
  local shape, axes = x.constant.shape, x.axes + 1
  local offset, is_checked = checked(cx, position, shape[axes])
  if axes > 1 then offset = library.add(library.multiply(x.node, shape[axes]), offset) end
  local part = { kind = "table", constant = x.constant, axes = axes, node = offset }
  if axes == #shape then
    part = scalars.float(engine.make(C.vg_table_read, x.constant.node, offset))
    if part.node.dtype == "bool" then return { kind = "bool", node = part.node } end
  end
  part.position = is_checked and offset or nil
  return part
end

---@param cx vgpu.Compilation
---@param x vgpu.Scalar
---@return vgpu.Scalar
function constants.length(cx, x)
  need_table(cx, x, "the length of")
  if x.sample then return scalars.int(library.astype(x.node, "int32"), 0, 2 ^ 20) end
  return scalars.static(x.constant.shape[x.axes + 1])
end

return constants
