-- vg.kernel: runs a function at each point of a shape, and discharges its writes.
--
-- The function is first compiled for all the points. That shows how each Ref is written, and whether the edges are best
-- cut off (see compiler/affine.lua); either may call for more compilations. All programs run before any write lands.

local affine = require "vgpu.kernel.compiler.affine"
local arguments = require "vgpu.core.arguments"
local arrays = require "vgpu.kernel.compiler.arrays"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local engine = require "vgpu.core.engine"
local kernel = require "vgpu.kernel"
local landing = require "vgpu.kernel.landing"
local library = require("vgpu.names.registry").library
local new_snapshot = require "vgpu.kernel.compiler.captured"
local scalars = require "vgpu.kernel.compiler.scalars"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local C = engine.C

local FEWEST_TO_CUT, MOST_CUTS = 4096, 3

---@class vgpu.GridCall
---@field kernel vgpu.Kernel
---@field shape integer[]
---@field box vgpu.Box all the points
---@field args any[]
---@field weak vgpu.Lists
---@field goes_far boolean see kernel.has_far_number
---@field dtype string
---@field device string

---A function as compiled for a box.
---@class vgpu.GridPiece
---@field box vgpu.Box
---@field program vgpu.ScalarProgram
---@field result_count integer
---@field sites vgpu.Site[]
---@field interior vgpu.Box
---@field gains integer how many of its accesses are strided

---The sites of one Ref.
---@class vgpu.GridTarget
---@field array vgpu.KernelArray
---@field key string
---@field sets? boolean
---@field adds? boolean
---@field is_in_loop? boolean
---@field turns? vgpu.Turns
---@field owners? vgpu.Tensor
---@field [integer] vgpu.Site

local function copy_box(box)
  local copy = {}
  for d, range in ipairs(box) do
    copy[d] = { low = range.low, high = range.high }
  end
  return copy
end

local function size_of(box)
  local size = 1
  for _, range in ipairs(box) do
    size = size * (range.high - range.low + 1)
  end
  return size
end

-- ---- Compiling ----

local function positions_along(call, box, d)
  local shape = {}
  for axis = 1, #box do
    shape[axis] = axis == d and box[d].high - box[d].low + 1 or 1
  end
  return library.reshape(library.arange(box[d].low, box[d].high + 1, 1, "int32", call.device), shape)
end

local function point_numbers(call, box)
  local numbers = scalars.constant(0, "int32")
  for d, size in ipairs(call.shape) do
    numbers = library.add(library.multiply(numbers, size), library.subtract(positions_along(call, box, d), 1))
  end
  return numbers
end

local function position(cx, call, d)
  local range, box = cx.box[d], cx.box
  local node = cx:input({ dtype = "int32" }, function()
    return positions_along(call, box, d)
  end)
  local x = scalars.int(node, range.low, range.high)
  x.affine = affine.sum({ [0] = 0 }, 0, { [0] = 0, unpack(call.shape, 1, d) }, 0)
  x.affine[d] = 1
  return x
end

local function declare_turns(cx, targets, finds_owners)
  local writes = cx.writes
  local function declare(target, dtype, supply)
    return cx:input({ dtype = dtype, shape = { arguments.size(target.array.shape) + 1 } }, supply)
  end
  local function add_table(target, dtype, start)
    local size = arguments.size(target.array.shape)
    table.insert(writes.tables, declare(target, dtype, function(points)
      if not start then return landing.with_spare(arrays.contents(target.array), size) end
      return library.full({ size + 1 }, start, dtype, points.call.device)
    end))
    return #writes.tables
  end
  for _, target in ipairs(targets) do
    local dtype, turns = target.array.dtype, { finds_owners = finds_owners }
    turns.main = finds_owners and add_table(target, "int32", -1)
      or add_table(target, dtype, not target.sets and 0 or nil)
    if target.owners then
      turns.later = target.adds and add_table(target, dtype, 0) or nil
      turns.owners = declare(target, "int32", function()
        return target.owners
      end)
    end
    writes.by_turns[target.key], target.turns = turns, turns
  end
  writes.point = cx:input({ dtype = "int32" }, function(points)
    return points.numbers()
  end)
end

local function site_outputs(outputs, sites)
  for _, site in ipairs(sites) do
    site.form = affine.of(site.offset)
    if not site.is_in_loop then
      outputs[#outputs + 1] = scalars.node_as(site.offset, "int32")
      outputs[#outputs + 1] = site.value
      outputs[#outputs + 1] = site.mask
    end
  end
  return outputs
end

---The outputs are the function's results, then the tables that it writes by turns, and then its sites.
---@param call vgpu.GridCall
---@param box vgpu.Box
---@param by_turns? vgpu.GridTarget[]
---@param finds_owners? boolean
---@return vgpu.GridPiece
local function compile(call, box, by_turns, finds_owners)
  local piece = { box = box }
  piece.program = call.kernel:trace(call.dtype, function(cx)
    local args, snapshot = {}, new_snapshot()
    local names = bytecode.parameter_names(call.kernel.f) or {}
    cx.box, cx.interior, cx.goes_far = box, copy_box(box), call.goes_far
    for i = 1, call.kernel.arity do
      local x = call.args[i - #box]
      args[i] = i <= #box and position(cx, call, i)
        or call.weak[i - #box] and arrays.admit(cx, x, names[i], call.weak[i - #box])
        or cx:admit(x, names[i], snapshot)
    end
    if by_turns then declare_turns(cx, by_turns, finds_owners) end
    local results = cx:run(args)
    piece.result_count, piece.sites, piece.interior = #results, cx.writes.sites, cx.interior
    local outputs = site_outputs(tracing.join(results, cx.writes.tables), piece.sites)
    piece.gains = cx.view_count
    for _, site in ipairs(piece.sites) do
      piece.gains = piece.gains + (site.form and 1 or 0)
    end
    return outputs
  end)
  return piece
end

---@param pieces vgpu.GridPiece[]
---@return vgpu.GridTarget[]
local function targets_of(pieces)
  local targets, by_key = {}, {}
  for _, piece in ipairs(pieces) do
    for _, site in ipairs(piece.sites) do
      local key = arrays.key(site.array.value)
      local target = by_key[key] or { array = site.array, key = key }
      targets[#targets + 1], by_key[key] = not by_key[key] and target or nil, target
      target[site.how .. "s"], target.is_in_loop = true, target.is_in_loop or site.is_in_loop
      table.insert(target, site)
    end
  end
  return targets
end

-- ---- Cutting off the edges ----

local function find_interior(call, whole)
  local piece = whole
  for _ = 1, MOST_CUTS do
    if size_of(piece.interior) == size_of(piece.box) then break end
    piece = compile(call, piece.interior)
  end
  return piece.gains > whole.gains and piece or nil
end

-- The interior, and then the slabs around it, from the last axis to the first. Nil if cutting does not pay, or if the
-- pieces' writes could meet.
local function cut(call, whole)
  local interior = size_of(call.box) >= FEWEST_TO_CUT and find_interior(call, whole)
  if not interior then return nil end
  local pieces, covered = { interior }, copy_box(interior.box)
  for d = #covered, 1, -1 do
    local all, inner = call.box[d], covered[d]
    for _, range in ipairs { { low = all.low, high = inner.low - 1 }, { low = inner.high + 1, high = all.high } } do
      covered[d] = range
      pieces[#pieces + 1] = range.low <= range.high and compile(call, copy_box(covered)) or nil
      if pieces[#pieces].result_count ~= interior.result_count then return nil end
    end
    covered[d] = all
  end
  for _, target in ipairs(targets_of(pieces)) do
    if not landing.are_apart(target, call.box) then return nil end
  end
  return pieces
end

-- ---- Running ----

-- Gives the results, and then the tables. The sites get their tensors.
local function run(call, piece, table_count)
  local points = { call = call }
  function points.numbers()
    return point_numbers(call, piece.box)
  end
  local outputs = kernel.map_each(piece.program, true, kernel.supplied(piece.program, {}, points, call.device))
  local taken = piece.result_count + (table_count or 0)
  for _, site in ipairs(piece.sites) do
    if not site.is_in_loop then
      site.offset, site.value, site.mask = outputs[taken + 1], outputs[taken + 2], site.mask and outputs[taken + 3]
      taken = taken + (site.mask and 3 or 2)
    end
  end
  return { unpack(outputs, 1, piece.result_count) }, { unpack(outputs, piece.result_count + 1) }
end

local function store(target, contents)
  local ref = target.array.value
  contents = library.astype(library.reshape(contents, target.array.shape), ref.dtype)
  engine.call(C.vg_ref_store, ref, contents, target.sets and C.VG_WRITES or C.VG_ACCUMULATES)
end

local function is_one_element(target)
  for _, site in ipairs(target) do
    if not site.form or #site.form > 0 then return false end
  end
  return true
end

local function land(call, piece, target, must_be_apart)
  local x = library.get(target.array.value)
  if must_be_apart or landing.are_apart(target, call.box) then
    return store(target, (target.sets and landing.in_windows or landing.adding_in_windows)(x, target, piece.box))
  end
  x = library.ravel(x)
  store(target, (not target.sets and is_one_element(target) and landing.as_totals or landing.listed)(x, target))
end

local function run_pieces(call, pieces)
  local results = {}
  for _, piece in ipairs(pieces) do
    for i, part in ipairs((run(call, piece))) do
      results[i] = #pieces == 1 and part or landing.as_part(results[i], part, call.shape, piece.box)
    end
  end
  for _, piece in ipairs(pieces) do
    for _, target in ipairs(targets_of { piece }) do
      land(call, piece, target, #pieces > 1)
    end
  end
  return results
end

local function run_by_turns(call, by_turns)
  local contested = {}
  for _, target in ipairs(by_turns) do
    contested[#contested + 1] = target.sets and not landing.have_own_parts(target, call.box) and target or nil
  end
  if #contested > 0 then
    local _, tables = run(call, compile(call, call.box, contested, true), #contested)
    for k, target in ipairs(contested) do
      target.owners = tables[k]
    end
  end
  local piece = compile(call, call.box, by_turns)
  local last = by_turns[#by_turns].turns
  local results, tables = run(call, piece, last.later or last.main)
  for _, target in ipairs(by_turns) do
    local turns, size = target.turns, arguments.size(target.array.shape)
    local x = turns.later and library.add(tables[turns.main], tables[turns.later]) or tables[turns.main]
    x = engine.make(C.vg_window_read, x, affine.for_engine { ndim = 1, dims = { size }, strides = { 1 } })
    if size > 0 then store(target, target.sets and x or library.add(arrays.contents(target.array), x)) end
  end
  for _, target in ipairs(targets_of { piece }) do
    land(call, piece, target)
  end
  return results
end

local function without_points(call, piece)
  local results = run(call, piece)
  for i, result in ipairs(results) do
    results[i] = library.zeros(call.shape, result.dtype, call.device)
  end
  return results
end

---Inside a trace.
---@param made vgpu.Kernel
---@param shape integer[]
---@param args any[]
---@param weak vgpu.Lists
---@param goes_far boolean
---@return vgpu.Tensor[]
return function(made, shape, args, weak, goes_far)
  local call, tensors = { kernel = made, shape = shape, args = args, weak = weak, goes_far = goes_far, box = {} }, {}
  for i = 1, made.arity - #shape do
    tensors = tracing.join(tensors, weak[i] and {} or values.find_handles { args[i] })
  end
  call.dtype, call.device = made:dtype(tensors), made:gpu_of(tensors)
  if not call.device then call.device = (#tensors > 0 or #made.tensors > 0) and "cpu" or library.zeros(0).device end
  for d, size in ipairs(shape) do
    call.box[d] = { low = 1, high = math.max(size, 1) }
  end
  local whole, by_turns = compile(call, call.box), {}
  if arguments.size(shape) == 0 then return without_points(call, whole) end
  for _, target in ipairs(targets_of { whole }) do
    local is_mixed = target.sets and target.adds and not landing.are_apart(target, call.box)
    local is_empty = arguments.size(target.array.shape) == 0
    by_turns[#by_turns + 1] = (target.is_in_loop or is_mixed or is_empty) and target or nil
  end
  local pieces = cut(call, whole)
  if #by_turns > 0 and not pieces then return run_by_turns(call, by_turns) end
  return run_pieces(call, pieces or { whole })
end
