-- Makes ordinary updates of what the points of a vg.kernel write, as if they had run in row-major order.
-- Each function works on the contents of one Ref, which are flat unless the sites are apart, and on its sites
-- (see compiler/writes.lua).

local affine = require "vgpu.kernel.compiler.affine"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local library = require("vgpu.names.registry").library

local C = engine.C

local landing = {}

local KINDS = { set = C.VG_UPDATE_SET, add = C.VG_UPDATE_ADD }
local FEWEST_TO_STACK, LONGEST_ROW = 2 ^ 13, 8

local function update(x, window, offsets, values, how)
  values = library.astype(values, x.dtype)
  return engine.make(C.vg_window_update, x, affine.for_engine(window), offsets, values, KINDS[how])
end

---Whether each element is written by one point at most, at an offset that is evenly spaced over the points.
---@param sites vgpu.Site[]
---@param box vgpu.Box all the points
---@return boolean
function landing.are_apart(sites, box)
  local first, constants = sites[1].form or {}, {}
  for _, site in ipairs(sites) do
    if not site.form or site.is_in_loop then return false end
    for d = 1, #box do
      if (site.form[d] or 0) ~= (first[d] or 0) then return false end
    end
    constants[#constants + 1] = site.form[0]
    for _, other in ipairs(constants) do
      if affine.can_meet(site.form, box, site.form[0] - other) then return false end
    end
  end
  return true
end

---Whether no two points meet, because the position along each axis of the points is also one in the Ref.
---@param sites vgpu.Site[]
---@param box vgpu.Box
---@return boolean
function landing.have_own_parts(sites, box)
  local shared = {}
  for axis, form in ipairs(sites[1].owners or {}) do
    local d = form and affine.only_axis(form)
    for _, site in ipairs(d and sites or {}) do
      local other = site.owners and site.owners[axis]
      if not other or table.concat(other, " ", 0) ~= table.concat(form or {}, " ", 0) then d = nil end
    end
    shared[d or 0] = true
  end
  for d, range in ipairs(box) do
    if range.high > range.low and not shared[d] then return false end
  end
  return true
end

local function nothing_to_add(value)
  return value.dtype ~= "bool" and (value.dtype:find("float") and -0.0 or 0)
end

local function to_add(site)
  return site.mask and library.where(site.mask, site.value, nothing_to_add(site.value)) or site.value
end

-- The sites by the element of a point's that they write, with neighbouring elements in rows. A row that is one update
-- takes one pass over memory, where the engine fuses its stack.
local function in_rows(x, sites, box)
  local elements, rows = {}, {}
  for _, site in ipairs(sites) do
    elements[site.form[0]] = elements[site.form[0]] or {}
    table.insert(elements[site.form[0]], site)
  end
  local is_large = x.device == "cpu" and arguments.size(affine.window(sites[1].form, box).dims) >= FEWEST_TO_STACK
  for _, first in ipairs(arguments.sorted_keys(elements)) do
    if not (is_large and elements[first - 1] and #rows[#rows] < LONGEST_ROW) then rows[#rows + 1] = {} end
    table.insert(rows[#rows], elements[first])
  end
  return rows
end

local function update_rows(x, sites, box, how, value_of)
  for _, row in ipairs(in_rows(x, sites, box)) do
    local window, columns = affine.window(row[1][1].form, box), {}
    for k, element in ipairs(row) do
      columns[k] = value_of(x, element)
    end
    if #row > 1 then
      window.ndim, window.dims[#box + 1], window.strides[#box + 1] = #box + 1, #row, 1
    end
    x = update(x, window, nil, #row > 1 and library.stack(columns, -1) or columns[1], how)
  end
  return x
end

---For sites that are apart.
---@param contents vgpu.Tensor
---@param sites vgpu.Site[]
---@param box vgpu.Box
---@return vgpu.Tensor
function landing.in_windows(contents, sites, box)
  return update_rows(contents, sites, box, "set", function(x, element)
    local held
    for _, site in ipairs(element) do
      local value = library.astype(site.value, x.dtype)
      if site.how == "add" or site.mask then
        held = held or engine.make(C.vg_window_read, x, affine.for_engine(affine.window(site.form, box)))
        if site.how == "add" then value = library.add(held, value) end
        if site.mask then value = library.where(site.mask, value, held) end
      end
      held = value
    end
    return held
  end)
end

---The same if they only add, which vmap lets its lanes do to a Ref that they share.
---@param x vgpu.Tensor
---@param sites vgpu.Site[]
---@param box vgpu.Box
---@return vgpu.Tensor
function landing.adding_in_windows(x, sites, box)
  local rounds, counts = {}, {} -- each has at most one addition to an element, so that they round in order
  for _, site in ipairs(sites) do
    local round = (counts[site.form[0]] or 0) + 1
    counts[site.form[0]], rounds[round] = round, rounds[round] or {}
    table.insert(rounds[round], site)
  end
  for _, round in ipairs(rounds) do
    x = update_rows(x, round, box, "add", function(_, element)
      return to_add(element[1])
    end)
  end
  return x
end

---For sites at which all points add to one element: a sum is quicker, and closer.
---@param x vgpu.Tensor
---@param sites vgpu.Site[]
---@return vgpu.Tensor
function landing.as_totals(x, sites)
  for _, site in ipairs(sites) do
    x = update(x, { ndim = 0, first = site.form[0] }, nil, library.sum(to_add(site)), "add")
  end
  return x
end

local function side_by_side(sites, part_of)
  local parts = {}
  for k, site in ipairs(sites) do
    parts[k] = library.ravel(part_of(site))
  end
  return #parts == 1 and parts[1] or library.transpose(library.stack(parts))
end

-- Points that are not writing write to the first element, which is then put right.
local function set_where(x, offsets, values, mask)
  offsets, values, mask = library.ravel(offsets), library.ravel(values), library.ravel(mask)
  local window, first = { ndim = 1, dims = offsets.shape }, { ndim = 0 }
  local is_first = library.logical_and(mask, library.equal(offsets, 0))
  local last = library.max(library.where(is_first, library.arange(1, #mask + 1, 1, "int32", mask.device), 0))
  local written = library.astype(library.take(values, library.maximum(last, 1)), x.dtype)
  local old = engine.make(C.vg_window_read, x, affine.for_engine(first))
  local kept = library.where(library.greater(last, 0), written, old)
  return update(update(x, window, library.where(mask, offsets, 0), values, "set"), first, nil, kept, "set")
end

---For sites that all set, or all add.
---@param x vgpu.Tensor
---@param sites vgpu.Site[]
---@return vgpu.Tensor
function landing.listed(x, sites)
  local how, is_masked = sites[1].how, false
  local offsets = side_by_side(sites, function(site)
    is_masked = is_masked or site.mask ~= nil
    return site.offset
  end)
  local values = side_by_side(sites, function(site)
    return how == "add" and to_add(site) or site.value
  end)
  local window = { ndim = offsets.ndim, dims = offsets.shape }
  if how == "add" or not is_masked then return update(x, window, offsets, values, how) end
  local mask = side_by_side(sites, function(site)
    return site.mask or library.ones(site.value.shape, "bool", site.value.device)
  end)
  return set_where(x, offsets, values, mask)
end

---Puts the results of the points in a box among those of all the points.
---@param x vgpu.Tensor? none for the first box
---@param part vgpu.Tensor
---@param shape integer[]
---@param box vgpu.Box
---@return vgpu.Tensor
function landing.as_part(x, part, shape, box)
  local form, stride = { [0] = 0, unpack(shape) }, 1
  for d = #shape, 1, -1 do
    form[0], form[d], stride = form[0] - stride, stride, stride * shape[d]
  end
  x = x or engine.make(C.vg_window_blank, part, affine.for_engine { ndim = #shape, dims = shape })
  return update(x, affine.window(form, box), nil, part, "set")
end

---A table for writes by turns, with its one element more.
---@param x vgpu.Tensor
---@param size integer
---@return vgpu.Tensor
function landing.with_spare(x, size)
  return size == 0 and x or library.concatenate { x, library.zeros({ 1 }, x.dtype, x.device) }
end

return landing
