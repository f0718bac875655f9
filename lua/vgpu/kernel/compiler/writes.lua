-- Records what a vg.kernel writes, while it is compiled. kernel/landing.lua then makes updates of that.
--
-- Most writes become `sites`: an offset, a value and a mask, which the program gives for each point. A write in a loop
-- may happen any number of times, so there the program itself updates a table, turn by turn (see map_unfolded in
-- engine/transform/map.h). Such a table has one element more than the Ref, where the points that are not writing write.
--
-- Turns do not go in the order of the points. Where that matters, a first pass finds the last point to set each
-- element: its owner. Then only the owner sets it, and only it and later points add to it.

local arguments = require "vgpu.core.arguments"
local arrays = require "vgpu.kernel.compiler.arrays"
local assertions = require "vgpu.kernel.compiler.assertions"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library
local paths = require "vgpu.kernel.compiler.paths"
local scalars = require "vgpu.kernel.compiler.scalars"

local C = engine.C

---@class vgpu.Site
---@field array vgpu.KernelArray
---@field how "set"|"add"
---@field offset vgpu.Scalar|vgpu.Tensor
---@field owners? (vgpu.Affine|false)[] its position along each axis
---@field value vgpu.Tensor
---@field mask? vgpu.Tensor none if every point writes
---@field form? vgpu.Affine of the offset
---@field is_in_loop? boolean

---How one Ref is written by turns. The first two are places among the tables.
---@class vgpu.Turns
---@field main integer
---@field later? integer for what points after the owner add
---@field finds_owners? boolean whether this is the first pass
---@field owners? vgpu.Tensor what that found, inside the program

---@class vgpu.Writes
---@field are_allowed boolean
---@field count integer
---@field sites vgpu.Site[]
---@field tables vgpu.Tensor[] as they stand at this place in the program
---@field by_turns table<string, vgpu.Turns> by arrays.key
---@field point? vgpu.Tensor its number
local Writes = {}
Writes.__index = Writes

local function update(self, place, site, mask, value, how)
  local offset = library.where(mask, scalars.node_as(site.offset, "int32"), arguments.size(site.array.shape))
  self.tables = { unpack(self.tables) }
  self.tables[place] = engine.make(C.vg_table_write, self.tables[place], offset, value, how)
end

local function write_in_turn(self, turns, site, mask)
  local how = site.how == "set" and C.VG_UPDATE_SET or C.VG_UPDATE_ADD
  if turns.finds_owners then
    return site.how == "set" and update(self, turns.main, site, mask, self.point, C.VG_UPDATE_MAX)
  end
  if not turns.owners then return update(self, turns.main, site, mask, site.value, how) end
  local owner = engine.make(C.vg_table_read, turns.owners, scalars.node_as(site.offset, "int32"))
  update(self, turns.main, site, library.logical_and(mask, library.equal(self.point, owner)), site.value, how)
  if site.how == "set" then return end
  update(self, turns.later, site, library.logical_and(mask, library.greater(self.point, owner)), site.value, how)
end

---@param cx vgpu.Compilation
---@param site vgpu.Site
function Writes:add(cx, site)
  local turns, mask = self.by_turns[arrays.key(site.array.value)], paths.condition(cx.path)
  if turns then
    write_in_turn(self, turns, site, mask)
    return
  end
  site.is_in_loop, site.mask = cx.loop_depth > 0, cx.path.parent and mask or nil
  table.insert(self.sites, site)
end

---Once the function has returned: makes all its writes depend on its assertions.
---@param cx vgpu.Compilation
function Writes:guard(cx)
  for _, site in ipairs(self.sites) do
    site.value = site.is_in_loop and site.value or assertions.guard(cx, site.value)
  end
  for place, written in ipairs(self.tables) do
    local spare = scalars.constant(#written - 1, "int32")
    local guarded = assertions.guard(cx, spare)
    if not rawequal(guarded, spare) then
      local nothing = scalars.constant(0, written.dtype)
      self.tables[place] = engine.make(C.vg_table_write, written, guarded, nothing, C.VG_UPDATE_SET)
    end
  end
end

---@return function go_back undoes all writes from now on
function Writes:checkpoint()
  local count, site_count, tables = self.count, #self.sites, self.tables
  return function()
    self.count, self.sites, self.tables = count, { unpack(self.sites, 1, site_count) }, tables
  end
end

---@param are_allowed boolean
---@return vgpu.Writes
return function(are_allowed)
  return setmetatable({ are_allowed = are_allowed, count = 0, sites = {}, tables = {}, by_turns = {} }, Writes)
end
