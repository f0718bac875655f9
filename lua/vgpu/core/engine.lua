-- Loads the C engine and calls it: statuses become errors, and each call is followed by housekeeping.

local ffi = require "ffi"
local collector = require "vgpu.core.collector"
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

local function print_notices()
  for _ = 1, gauges.notices do
    local line = C.vg_next_notice()
    if line ~= nil then io.stderr:write("vgpu: ", ffi.string(line), "\n") end
  end
end

local held_kib = 0

---Set while a trace or a profile is open, to note the user's lines (see vgpu.trace.lines). It runs after each call
---that succeeds.
---@type function?
engine.on_call = nil

---Raises unless the status is VG_OK, and does the housekeeping that follows every call.
---@param status integer
local function check(status)
  if status ~= 0 then
    local message = ffi.string(C.vg_error_message())
    print_notices()
    errors.raise("%s", message)
  end
  if engine.on_call then engine.on_call() end
  if gauges.notices > 0 then print_notices() end
  if gauges.held_kib ~= held_kib then
    held_kib = gauges.held_kib
    collector.pace(gauges)
  end
end
engine.check = check

---Collects, if that might free the memory that a call lacked.
---@param status integer
---@return boolean should_repeat
local function made_room(status)
  if status == C.VG_NO_MEMORY then collector.collect() end
  return status == C.VG_NO_MEMORY
end
engine.made_room = made_room

---Calls a function that changes nothing when it fails, and so can be tried again.
---@param f function
---@param ... any
local function call(f, ...)
  local status = f(...)
  if status ~= 0 and made_room(status) then status = f(...) end
  check(status)
end
engine.call = call

---Set while a vg.scope is open, and told of each new handle.
---@type fun(handle: vgpu.Tensor)?
engine.on_handle = nil

local enter = require "vgpu.core.handles"(C)
local NOTHING, NUMBER = C.VG_NOTHING, C.VG_NUMBER

---Takes charge of a Value that the engine has filled. Every one must come here, or what it refers to is never freed.
---@param out vgpu.Tensor
---@return vgpu.Tensor out
local function adopt(out)
  local kind = out._kind
  if kind == NOTHING or kind >= NUMBER then return out end
  if not enter(out) then errors.raise("out of memory: cannot keep track of another tensor") end
  if engine.on_handle then engine.on_handle(out) end
  return out
end
engine.adopt = adopt

---What follows a call whose first argument receives a value, which is `out`.
---@param out vgpu.Tensor
---@param status integer
---@return vgpu.Tensor out
local function receive(out, status)
  if status == 0 then adopt(out) end
  check(status)
  return out
end
engine.receive = receive

---Like `call`, for a function whose first argument receives a value.
---@param f function
---@param ... any
---@return vgpu.Tensor
function engine.make(f, ...)
  local out = Value()
  local status = f(out, ...)
  if status ~= 0 and made_room(status) then status = f(out, ...) end
  return (receive(out, status))
end

---For what the library keeps past a call: a handle of its own, which no scope or user frees. Anything else is itself.
---@generic T
---@param value T
---@return T
function engine.own(value)
  if not ffi.istype(Value, value) then return value end
  local copy = Value()
  C.vg_copy_handle(copy, value)
  if copy._node ~= nil then enter(copy) end
  return copy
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
