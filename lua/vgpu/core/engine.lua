-- Loads the C engine and calls it: statuses become errors, and each call is followed by housekeeping.

local ffi = require "ffi"
local collector = require "vgpu.core.collector"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"

local path, searched = package.searchpath("vgpu.libvgpu", package.cpath)
if not path then error("vgpu: cannot find its compiled library; run make, and check LUA_CPATH" .. searched, 0) end

---@type any
local library = ffi.load(path)
ffi.cdef "const char *vg_declarations(void);"
local declarations = ffi.string(library.vg_declarations())
if not pcall(ffi.typeof, "vg_value") then ffi.cdef(declarations) end

local names = {}

---The library's functions and constants, in a table: the interpreter looks those up ten times as fast.
---@type any
local C = setmetatable({}, {
  __index = function(known, name)
    local found = library[name]
    if type(found) == "cdata" then names[found] = name end
    known[name] = found
    return found
  end,
})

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

local handles = require "vgpu.core.handles"(C)
local await, enter = handles.await, handles.enter
engine.await = await

local changes = -1

---Set while a trace or a profile is open, to note the user's lines (see vgpu.trace.lines). It runs after each call
---that succeeds.
---@type function?
engine.on_call = nil

-- It stays out of compiled code, where every caller would get a copy of it.
local function keep_house()
  local seen = gauges.changes
  print_notices()
  changes = seen
  handles.watch()
  collector.pace(gauges)
end
jit.off(keep_house)
local end_trace = host.end_trace

---Raises unless the status is VG_OK, and does the housekeeping that follows every call.
---@param status integer
local function check(status)
  if status ~= 0 then
    local message = ffi.string(C.vg_error_message())
    print_notices()
    errors.raise("%s", message)
  end
  if engine.on_call then engine.on_call() end
  if gauges.changes ~= changes then
    end_trace()
    keep_house()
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

-- The FFI wants exactly a function's arguments, and LuaJIT starts no trace in a function that takes `...`. So `call`
-- and `make` take the most that any does, and pass on the right number through one of these.
local BY_COUNT = {
  function(f, a) return (f(a)) end,
  function(f, a, b) return (f(a, b)) end,
  function(f, a, b, c) return (f(a, b, c)) end,
  function(f, a, b, c, d) return (f(a, b, c, d)) end,
  function(f, a, b, c, d, e) return (f(a, b, c, d, e)) end,
  function(f, a, b, c, d, e, g) return (f(a, b, c, d, e, g)) end,
  function(f, a, b, c, d, e, g, h) return (f(a, b, c, d, e, g, h)) end,
  function(f, a, b, c, d, e, g, h, i) return (f(a, b, c, d, e, g, h, i)) end,
  function(f, a, b, c, d, e, g, h, i, j) return (f(a, b, c, d, e, g, h, i, j)) end,
}
local passers = setmetatable({}, {
  __index = function(known, f)
    local start = declarations:find("[ *]" .. names[f] .. "%(", declarations:find(names[f] .. "(", 1, true) - 1)
    known[f] = BY_COUNT[1 + select(2, declarations:match("%b()", start):gsub(",", ""))]
    return known[f]
  end,
})

---Calls one of C's functions that changes nothing when it fails, and so can be tried again.
---@type fun(f: any, ...: any)
engine.call = function(f, a, b, c, d, e, g, h, i, j)
  local pass = passers[f]
  local status = pass(f, a, b, c, d, e, g, h, i, j)
  if status ~= 0 and made_room(status) then status = pass(f, a, b, c, d, e, g, h, i, j) end
  check(status)
end

---Set while a vg.scope is open, and told of each new handle.
---@type fun(handle: vgpu.Tensor)?
engine.on_handle = nil

---Takes charge of a Value that the engine has filled. Every one must come here, or what it refers to is never freed.
---Give it to `await` before the call, or an interrupt that follows the call would have the same effect.
---@param out vgpu.Tensor
---@param has_more? boolean whether more of an awaited list follows
---@return boolean is_handle false for a plain number or boolean
local function adopt(out, has_more)
  local slot = enter(out, has_more)
  if slot < 0 then errors.raise("out of memory: cannot keep track of another tensor") end
  if slot > 0 and engine.on_handle then engine.on_handle(out) end
  return slot > 0
end
engine.adopt = adopt

---What follows a call whose first argument receives a value, which is `out`.
---@param out vgpu.Tensor
---@param status integer
---@return boolean is_handle
local function receive(out, status)
  local is_handle = adopt(out)
  check(status)
  return is_handle
end
engine.receive = receive

---Like `call`, for a function whose first argument receives a value.
---@type fun(f: any, ...: any): vgpu.Tensor
engine.make = function(f, b, c, d, e, g, h, i, j)
  local out, pass = Value(), passers[f]
  local status = pass(f, await(out), b, c, d, e, g, h, i, j)
  if status ~= 0 and made_room(status) then status = pass(f, await(out), b, c, d, e, g, h, i, j) end
  receive(out, status)
  return out
end

---For what the library keeps past a call: a handle of its own, which no scope or user frees. Anything else is itself.
---@generic T
---@param value T
---@return T
function engine.own(value)
  if not ffi.istype(Value, value) then return value end
  local copy = Value()
  C.vg_copy_handle(await(copy), value)
  enter(copy)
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

---A C array of the values' addresses, which does not keep them alive.
---@param values vgpu.Tensor[]
---@return ffi.cdata*
function engine.addresses(values)
  local count = #values
  ---@type any
  local pointers = Pointers(count)
  -- A loop of few turns would keep the callers from being compiled.
  if count >= 1 then pointers[0] = values[1] end
  if count >= 2 then pointers[1] = values[2] end
  if count >= 3 then pointers[2] = values[3] end
  for i = 4, count do
    pointers[i - 1] = values[i]
  end
  return pointers
end

---The same, but it does.
---@param values vgpu.Tensor[]
---@return ffi.cdata*
function engine.pointers(values)
  return engine.anchor(engine.addresses(values), values)
end

---@param name string
---@return string
function engine.option(name)
  local text = ffi.new("char[4096]")
  check(C.vg_get_option(text, 4096, name))
  return ffi.string(text)
end

return engine
