-- Loads the C engine and calls it: statuses become errors, and tensor memory paces the collector.

local ffi = require "ffi"
local errors = require "vgpu.core.errors"

local path, searched = package.searchpath("vgpu.libvgpu", package.cpath)
if not path then error("vgpu: cannot find its compiled library; run make, and check LUA_CPATH" .. searched, 0) end

---@type any
local C = ffi.load(path)
ffi.cdef "const char *vg_declarations(void);"
if not pcall(ffi.typeof, "vg_value") then ffi.cdef(ffi.string(C.vg_declarations())) end

---@class vgpu.Tensor: ffi.cdata*
---@field _kind integer
---@field _number number
---@field _node ffi.cdata*
---@field [any] any
---@operator add(any): vgpu.Tensor
---@operator sub(any): vgpu.Tensor
---@operator mul(any): vgpu.Tensor
---@operator div(any): vgpu.Tensor
---@operator unm: vgpu.Tensor

---Anything that an op accepts.
---@alias vgpu.Operand vgpu.Tensor|number|boolean|table|ffi.cdata*

---@type any
local Value = ffi.typeof("vg_value")

local gauges = C.vg_watch_gauges()
local engine = { C = C, Value = Value, gauges = gauges }

-- The collector sees a handle's few bytes and not the tensor behind it, so it is run whenever the garbage could have
-- grown by a budget. A cycle costs time in proportion to the Lua heap, and so the budget grows with that.
-- It is small so that results reuse memory that is still in the CPU's cache.
local SMALLEST_BUDGET, BYTES_PER_HEAP_KB, BYTES_PER_NODE = 12 * 2 ^ 20, 4096, 512
-- The budget counts from the fewest bytes that have been live since the last cycle, since others free tensors too.
local budget, baseline = SMALLEST_BUDGET, 0

-- Stepping to the end of a cycle takes a third less time than a full collection. But a cycle that was already under way
-- misses the latest garbage, so it is enough only if it gets back to the baseline.
local function collect()
  repeat
    local is_done = collectgarbage("step", 2 ^ 20)
  until is_done
  if tonumber(gauges.live_bytes) > baseline + SMALLEST_BUDGET / 16 then collectgarbage() end
  baseline = assert(tonumber(gauges.live_bytes))
  budget = SMALLEST_BUDGET + collectgarbage("count") * BYTES_PER_HEAP_KB
end

local function print_notices()
  for _ = 1, tonumber(gauges.notices) do
    local line = C.vg_next_notice()
    if line ~= nil then io.stderr:write("vgpu: ", ffi.string(line), "\n") end
  end
end

---Raises unless the status is VG_OK, and does the housekeeping that follows every call.
---@param status integer
local function check(status)
  if status ~= 0 then
    local message = ffi.string(C.vg_error_message())
    print_notices()
    errors.raise("%s", message)
  end
  budget = budget - BYTES_PER_NODE
  if gauges.notices > 0 then print_notices() end
  local live = tonumber(gauges.live_bytes) --[[@as number]]
  baseline = math.min(baseline, live)
  if live > baseline + budget then collect() end
end
engine.check = check

---Calls a function that changes nothing when it fails, and tries again if collecting might free the memory it lacked.
---@param f function
---@param ... any
local function call(f, ...)
  local status = f(...)
  if status == C.VG_NO_MEMORY then
    collectgarbage()
    status = f(...)
  end
  check(status)
end
engine.call = call

---The same, for a function whose first argument receives a value.
---@param f function
---@param ... any
---@return vgpu.Tensor
function engine.make(f, ...)
  local out = Value()
  call(f, out, ...)
  return out
end

-- What a C array points to is kept here, or the collector could free it before the call.
local anchors = setmetatable({}, { __mode = "k" })

---Keeps `objects` alive for as long as `holder` is.
---@generic T
---@param holder T
---@param objects any
---@return T holder
function engine.anchor(holder, objects)
  anchors[holder] = objects
  return holder
end

---Marks the point up to which objects must stay alive, for those that C was given only the addresses of.
---@param first any
---@param second? any
function engine.keep(first, second)
  engine.kept, engine.kept_too = first, second
  engine.kept, engine.kept_too = nil, nil
end

local Pointers = ffi.typeof("vg_value *[?]")

---@param values vgpu.Tensor[]
---@return ffi.cdata* pointers a C array of their addresses
function engine.pointers(values)
  ---@type any
  local pointers = Pointers(#values)
  for i = 1, #values do
    pointers[i - 1] = values[i]
  end
  return engine.anchor(pointers, values)
end

---@param name string
---@return string
function engine.option(name)
  local text = ffi.new("char[4096]")
  check(C.vg_get_option(text, 4096, name))
  return ffi.string(text)
end

return engine
