-- What is known while one function is being compiled, and how it meets the world outside.

local arguments = require "vgpu.core.arguments"
local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local arrays = require "vgpu.kernel.compiler.arrays"
local assertions = require "vgpu.kernel.compiler.assertions"
local builtins = require "vgpu.kernel.compiler.builtins"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local indexing = require "vgpu.kernel.compiler.indexing"
local interpreter = require "vgpu.kernel.compiler.interpreter"
local library = require("vgpu.names.registry").library
local new_writes = require "vgpu.kernel.compiler.writes"
local objects = require "vgpu.kernel.compiler.objects"
local paths = require "vgpu.kernel.compiler.paths"
local random = require "vgpu.kernel.compiler.random"
local scalars = require "vgpu.kernel.compiler.scalars"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local C = engine.C

---The points that a program is about to run at.
---@class vgpu.Points
---@field numbers fun(): vgpu.Tensor of each, from 0
---@field call table what all the programs of one call share
---@field seeds? vgpu.Tensor[]

---@alias vgpu.Supplier fun(points: vgpu.Points): vgpu.Tensor

---@class vgpu.Compilation
---@field kernel vgpu.Kernel
---@field dtype string
---@field fastmath boolean
---@field goes_far? boolean whether a number that is known says that its counts may need more than 32 bits
---@field is_trial? boolean whether some arguments stand in for tensors whose shapes are not known
---@field trace ffi.cdata* the program's own, which loops are inside
---@field active vgpu.Tensor
---@field suppliers vgpu.Supplier[] of the inputs that it has found a need for
---@field frame vgpu.Frame
---@field state vgpu.State
---@field path vgpu.Path
---@field steps integer instructions run so far
---@field work integer those of them that have not been thrown away
---@field loop_depth integer of the loops that stay loops
---@field loop_count integer of the loops that stay loops, apart from any that have been thrown away
---@field known_turns number of the open ones whose bounds are known, all together
---@field has_counted? boolean whether the loop that is being traced has moved a 32-bit count
---@field unrolled_depth integer
---@field costly_refusals table<vgpu.Instruction, integer> by `for`, its number of turns: see unrolling.lua
---@field picking_turns integer a bit for each unrolled loop whose variable has picked an entry of a table
---@field oldest_grown number when the oldest table was made that has gained a position since
---@field clock integer
---@field object_count integer
---@field globals vgpu.Object holds the generators, the assertions, and which Refs have been written
---@field outer table<vgpu.Snapshot, table<table, vgpu.Object>>
---@field arrays table<string, vgpu.Scalar>
---@field tensors vgpu.Tensor[] all that it has met
---@field writes vgpu.Writes
---@field draws? boolean
---@field has_generators? boolean
---@field box? vgpu.Box the positions of a vg.kernel's points
---@field interior? vgpu.Box
---@field view_count integer
local Compilation = {}
Compilation.__index = Compilation

---@param format string
---@param ... any
---@return any never
function Compilation:refuse(format, ...)
  local frame = self.frame
  local place = frame and bytecode.place(frame.prototype, frame.pc) or "among the arguments"
  errors.raise("cannot compile %s %s", format:format(...), place)
end

---@return integer line 0 if lines were stripped
function Compilation:line()
  return bytecode.line(self.frame.prototype, self.frame.pc) or 0
end

---What earlier attempts found out about this instruction.
---@param topic string
---@return table
function Compilation:notes(topic)
  local notes, key = self.frame.notes, topic .. self.frame.pc
  notes[key] = notes[key] or {}
  return notes[key]
end

---@return function go_back forgets the work from now on
function Compilation:checkpoint()
  local work, loop_count, unwrite = self.work, self.loop_count, self.writes:checkpoint()
  return function()
    self.work, self.loop_count = work, loop_count
    unwrite()
  end
end

---A value like those that a slot takes.
---@param slot vgpu.Slot
---@return vgpu.Tensor
local function example_of(slot)
  local like = scalars.constant(0, slot.dtype)
  return slot.shape and library.broadcast_to(like, { math.max(arguments.size(slot.shape), 1) }) or like
end

---Records some work before all the loops that are open. It may use only what was made there too.
---@generic T
---@param work fun(): T
---@return T
function Compilation:outside_loops(work)
  local open = C.vg_trace_current()
  local ok, result = host.protect(function()
    C.vg_trace_switch(self.trace)
    return work()
  end, function()
    C.vg_trace_switch(open)
  end)
  if not ok then error(result, 0) end
  return result
end

---Gives the program another input.
---@param slot vgpu.Slot
---@param supplier? vgpu.Supplier none for those that come first, which the caller passes
---@return vgpu.Tensor
function Compilation:input(slot, supplier)
  self.suppliers[#self.suppliers + 1] = supplier
  return self:outside_loops(function()
    return tracing.input(example_of(slot))
  end)
end

---A value from outside the function.
---@param value any
---@param name? string
---@param snapshot? vgpu.Snapshot that its fields are to be read through
---@return vgpu.Scalar
function Compilation:admit(value, name, snapshot)
  if values.is_handle(value) then return arrays.admit(self, value, name) end
  if type(value) == "table" then
    snapshot = snapshot or self.frame.closure.snapshot
    self.outer[snapshot] = self.outer[snapshot] or {}
    local object = self.outer[snapshot][value] or objects.new(self)
    self.outer[snapshot][value], object.outer, object.snapshot = object, value, snapshot
    object.name = object.name or name
    return object.table
  end
  local x = scalars.static(value, name)
  if type(value) == "cdata" or type(value) == "userdata" then self:refuse("%s", scalars.describe(x)) end
  if type(value) == "function" and builtins.is_foreign(value) then
    self:refuse("a call of %s", name and "'" .. name .. "'" or "a C function")
  end
  return x
end

Compilation.call, Compilation.metamethod = interpreter.call, indexing.metamethod

---What an operator gives, if a metatable defines it.
---@param event string
---@param a vgpu.Scalar
---@param b vgpu.Scalar
---@return vgpu.Scalar?
function Compilation:overload(event, a, b)
  local method = self:metamethod(a, event) or self:metamethod(b, event)
  return method and (self:call(method, { a, b })[1] or scalars.NIL)
end

local function as_result(cx, x)
  if x.kind == "table" then cx:refuse("a function that returns a table (return its values instead)") end
  local is_boolean = scalars.is_boolean(x) or (x.kind == "maybe" and scalars.is_boolean(x.value))
  x = is_boolean and arithmetic.truth(cx, x) or arithmetic.number(cx, x, "a function that returns")
  return scalars.node_as(x, is_boolean and "bool" or cx.dtype)
end

---Calls the kernel's function, and gives its results as nodes. Only one that may write may have none.
---@param args vgpu.Scalar[]
---@return vgpu.Tensor[]
function Compilation:run(args)
  local go_back = self:checkpoint()
  local results
  repeat
    go_back()
    local went_far = self.goes_far
    self.path, self.frame, self.has_generators = paths.root(self.active), nil, self.kernel.draws
    self.state = { path = self.path, slots = {}, top = 0, cells = { [self.globals.id] = scalars.TRUE } }
    assertions.begin(self)
    if self.has_generators then random.begin(self) end
    results = interpreter.start(self, args)
    self.kernel.draws = self.kernel.draws or self.draws
  until (self.has_generators or not self.draws) and (went_far or not self.goes_far)
  local nodes = {}
  for i = 1, math.max(#results, self.writes.are_allowed and 0 or 1) do
    nodes[i] = assertions.guard(self, as_result(self, results[i] or scalars.NIL))
  end
  self.writes:guard(self)
  return nodes
end

---Inside a new trace: begins a compilation. The program's first input is whether the point is active.
---@param kernel vgpu.Kernel
---@param dtype string the float dtype to compute in
---@return vgpu.Compilation
local function begin(kernel, dtype)
  local cx = { kernel = kernel, dtype = dtype, fastmath = kernel.fastmath, trace = C.vg_trace_current() }
  cx.steps, cx.work, cx.clock, cx.object_count, cx.view_count, cx.oldest_grown = 0, 0, 0, 0, 0, math.huge
  cx.loop_depth, cx.loop_count, cx.unrolled_depth, cx.picking_turns, cx.known_turns = 0, 0, 0, 0, 1
  cx.suppliers, cx.outer, cx.arrays, cx.tensors, cx.writes = {}, {}, {}, {}, new_writes(kernel.may_write)
  cx.costly_refusals = {}
  setmetatable(cx, Compilation)
  cx.active, cx.globals = cx:input { dtype = "bool" }, objects.new(cx)
  return cx
end

return { begin = begin, example_of = example_of }
