-- Work shared between the processes that mpirun started. Outside mpirun, this process is a group of one.
--
-- A call first does all that can fail on one rank alone. The ranks then agree on what they hold, and only then send it.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local lists = require "vgpu.core.lists"
local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define = registry.definer("dist")

---@return integer rank from 1
---@return integer size
local function join()
  ---@type any
  local numbers = ffi.new("int[2]")
  engine.check(C.vg_ranks_join(numbers, numbers + 1))
  return numbers[0] + 1, numbers[1]
end

---@return integer size
local function begin()
  if tracing.depth > 0 then
    errors.raise("the ranks cannot meet inside jit, grad, vmap or a loop's body: call it on their results")
  end
  return (select(2, join()))
end

---@param claims string[] which are compared one by one only to find the first that differs
local function agree(claims)
  if C.vg_ranks_agree(table.concat(claims, "\n")) == 0 then return end
  for _, claim in ipairs(claims) do
    engine.check(C.vg_ranks_agree(claim))
  end
  engine.check(C.vg_ranks_agree("nothing more"))
  errors.raise("the ranks disagree")
end

---@param value any
---@return string text which is the same in every process, and has no zero byte or newline
local function show_static(value)
  if type(value) == "string" then return (("%q"):format(value):gsub("\n", "n")) end
  if type(value) == "number" then return ("%.17g"):format(value) end
  return (type(value) == "boolean" or type(value) == "nil") and tostring(value) or "a " .. type(value)
end

---Adds a claim for each end of a tree.
---@param claims string[]
---@param structure vgpu.Structure
---@param tree any
---@param path string
local function describe(claims, structure, tree, path)
  local what = structure.keys and "an empty table" or structure.is_static and show_static(tree) or "a " .. type(tree)
  if type(tree) == "cdata" then
    local x = values.tensor(tree)
    what = x.dtype .. " " .. arguments.show_shape(x.shape)
  end
  for i, key in ipairs(structure.keys or {}) do
    describe(claims, structure.children[i], tree[key], ("%s[%s]"):format(path, show_static(key)))
  end
  if not structure.keys or #structure.keys == 0 then
    claims[#claims + 1] = path == "" and what or what .. " at " .. path
  end
end

---@class vgpu.Collective
---@field claim string
---@field prepare fun(x: vgpu.Tensor): vgpu.Tensor, integer[] gives what to send, and the shape of what comes back
---@field send fun(out: ffi.cdata*, data: ffi.cdata*, x: vgpu.Tensor): integer
---@field finish? fun(y: vgpu.Tensor, x: vgpu.Tensor): vgpu.Tensor
---@field plain? boolean whether Lua's numbers and booleans come back as Lua values

---@param tree any
---@param how vgpu.Collective
---@return any
local function exchange(tree, how)
  local leaves, claims, parcels = {}, { how.claim }, {}
  local structure = trees.flatten(tree, leaves, true)
  if structure.is_static then errors.expected("a tensor, a number or a table of them", tree) end
  describe(claims, structure, tree, "")
  for i, leaf in ipairs(leaves) do
    local x = values.is_handle(leaf) and leaf or library.array(leaf, type(leaf) == "number" and "float64" or nil, "cpu")
    local sent, shape = how.prepare(library.astype(x, x.dtype))
    local result, out = lists.allocate(values.dtype(sent), shape)
    parcels[i] = { x = x, sent = sent, data = values.host_data(sent, false), result = result, out = out }
  end
  agree(claims)
  for _, parcel in ipairs(parcels) do
    if parcel.sent.size > 0 then engine.check(how.send(parcel.out, parcel.data, parcel.sent)) end
  end
  for i, parcel in ipairs(parcels) do
    local y = how.finish and how.finish(parcel.result, parcel.x) or parcel.result
    if how.plain and not values.is_handle(leaves[i]) then
      leaves[i] = values.item(y)
    else
      leaves[i] = library.to(y, parcel.x.device)
    end
  end
  return (trees.results({ keys = { 1 }, children = { structure } }, leaves))
end

define("dist.rank()", "This process's number in its MPI job, from 1.", function()
  return (join())
end)

define("dist.size()", "How many processes the MPI job has; 1 outside mpirun.", function()
  return (select(2, join()))
end)

define("dist.barrier()", "Waits until every rank has called it.", function()
  begin()
  agree { "a call of barrier" }
end)

---@type vgpu.Collective
local SUM = {
  claim = "a call of all_sum",
  plain = true,
  prepare = function(x)
    local narrow = values.dtype(x).size < 4
    if narrow then x = library.astype(x, dtypes.is_float(x.dtype) and "float32" or "int32") end
    if dtypes.is_complex(x.dtype) then x = library.view_as_real(x) end
    return x, x.shape
  end,
  send = function(out, data, x)
    return C.vg_ranks_sum(out, data, values.dtype(x).id, x.size)
  end,
  finish = function(y, x)
    if dtypes.is_complex(x.dtype) then return library.view_as_complex(y) end
    return library.astype(y, x.dtype == "bool" and "int64" or x.dtype)
  end,
}

define("dist.all_sum(tree)", "The sum of every rank's tree, leaf by leaf. Booleans are counted.", function(tree)
  begin()
  return exchange(tree, SUM)
end)

define(
  "dist.all_gather(x, tiled?)",
  "Every rank's x, stacked in rank order; with tiled, joined along the first axis.",
  function(x, tiled)
    local size = begin()
    tiled = arguments.flag(tiled, "tiled")
    return exchange(x, {
      claim = "a call of all_gather",
      prepare = function(leaf)
        local shape = leaf.shape
        if tiled and #shape == 0 then errors.raise("with tiled, x needs at least one axis") end
        table.insert(shape, 1, tiled and size * table.remove(shape, 1) or size)
        return leaf, shape
      end,
      send = function(out, data, leaf)
        return C.vg_ranks_gather(out, data, leaf.nbytes)
      end,
    })
  end
)

define(
  "dist.broadcast(tree, root?)",
  "The tree of the rank root (1). Every rank passes one like it.",
  function(tree, root)
    local size = begin()
    root = rawequal(root, nil) and 1 or arguments.integer(root, "the root")
    if root < 1 or root > size then errors.raise("the root must be a rank from 1 to %d, not %d", size, root) end
    return exchange(tree, {
      claim = "a call of broadcast from rank " .. root,
      plain = true,
      prepare = function(x)
        return x, x.shape
      end,
      send = function(out, data, x)
        return C.vg_ranks_broadcast(out, data, x.nbytes, root - 1)
      end,
    })
  end
)
