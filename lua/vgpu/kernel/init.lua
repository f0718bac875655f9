-- A user's scalar function as a kernel: checked when it is defined, and compiled for each kind of argument.

local arguments = require "vgpu.core.arguments"
local arrays = require "vgpu.kernel.compiler.arrays"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local compilation = require "vgpu.kernel.compiler.compilation"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local ffi = require "ffi"
local host = require "vgpu.core.host"
local library = require("vgpu.names.registry").library
local new_snapshot = require "vgpu.kernel.compiler.captured"
local scalars = require "vgpu.kernel.compiler.scalars"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"
local whole = require "vgpu.kernel.compiler.whole"

local C = engine.C

local MOST_ARGUMENTS, MOST_PROGRAMS = 48, 64
local SAMPLE_SIZE = 4 -- along each axis of a constant that is not known

local kernel = {}

---@class vgpu.Kernel
---@field f function
---@field snapshot vgpu.Snapshot
---@field arity integer
---@field results integer
---@field first_constant integer the arguments from here on are whole tables
---@field ranks integer[] how deeply each of those is indexed
---@field tensors vgpu.Tensor[] those that it captures, and Refs
---@field draws? boolean whether it calls math.random
---@field is_pure boolean whether its programs take nothing but its arguments
---@field may_write boolean
---@field fastmath boolean
---@field run function its jitted call
---@field run_far function and for vg.vectorize, the one for arguments with a far number
---@field runs table<string, function> a vg.kernel has one for each plan
---@field run_count integer
---@field latest? {shape: integer[], jitted: function} its last call, if that had only tensors and Refs
---@field fits? table<string, any> the jitted sums of the fits that it has been the model of
---@field programs table<string, vgpu.ScalarProgram>
---@field program_count integer
local Kernel = {}
Kernel.__index = Kernel

---How a kernel takes an argument: as one value for each point, or as a table if it has a shape. A Lua number that
---`is_whole` comes as a float64, and so does a list that `is_exact` (see vgpu.KernelArray).
---@alias vgpu.Slot {dtype: string, shape?: integer[], is_whole?: boolean, is_exact?: boolean}

---By argument: set if it has no say in the dtype, to its vgpu.ListMark if it was a Lua list.
---@alias vgpu.Lists table<integer, any>

---@class vgpu.ScalarProgram: vgpu.Program
---@field suppliers? vgpu.Supplier[] of its last inputs

-- The compiler takes another way through itself at each instruction. LuaJIT would spend four times as long on traces of
-- that as on the work, and flush the host's own to make room.
local function record_interpreted(f)
  if not jit.status() or host.in_finaliser() then return tracing.record(false, f) end
  local ok, result = host.protect(function()
    jit.off()
    return tracing.record(false, f)
  end, jit.on)
  if not ok then error(result, 0) end
  return result
end

---@param f fun(): vgpu.Tensor[]
---@return vgpu.ScalarProgram
local function record(f)
  local traced = assert(record_interpreted(f))
  local lean = tracing.make_program(C.vg_scalar_program, traced.handle)
  engine.keep(traced)
  return lean --[[@as vgpu.ScalarProgram]]
end

---Traces a scalar program. `f` gets whether the point is active, and then the inputs.
---@param slots vgpu.Slot[]
---@param f fun(active: vgpu.Tensor, inputs: vgpu.Tensor[]): vgpu.Tensor[]
---@return vgpu.ScalarProgram
function kernel.trace_scalar(slots, f)
  return record(function()
    local active, inputs = tracing.input(compilation.example_of { dtype = "bool" }), {}
    for i, slot in ipairs(slots) do
      inputs[i] = tracing.input(compilation.example_of(slot))
    end
    return f(active, inputs)
  end)
end

---Traces a scalar program in which `f` runs the kernel's function.
---@param dtype string
---@param f fun(cx: vgpu.Compilation): vgpu.Tensor[]
---@return vgpu.ScalarProgram
function Kernel:trace(dtype, f)
  local cx
  local program = record(function()
    cx = compilation.begin(self, dtype)
    return f(cx)
  end)
  program.suppliers = cx.suppliers
  return program
end

-- Tries the function on arguments that could be numbers, booleans or tables, to find what cannot be compiled.
local function try(made)
  record_interpreted(function()
    local cx, args = compilation.begin(made, "float64"), {}
    cx.is_trial = made.first_constant <= made.arity
    for i = 1, made.arity do
      local node = cx:input { dtype = "float64" }
      args[i] = i >= made.first_constant and arrays.unknown(node) or { kind = "float", node = node, untyped = true }
    end
    made.results, made.tensors, made.is_pure = #cx:run(args), cx.tensors, #cx.suppliers == 0
    for i = made.first_constant, made.arity do
      made.ranks[i] = args[i].sample.rank
    end
  end)
end

---Its program, which a masked one makes give 0 at points that are not active.
---@param dtype string
---@param slots vgpu.Slot[]
---@param goes_far? boolean see kernel.has_far_number
---@param is_masked? boolean
---@return vgpu.ScalarProgram
function Kernel:compile(dtype, slots, goes_far, is_masked)
  local key = { dtype, tostring(goes_far or false) .. tostring(is_masked or false) }
  for i, slot in ipairs(slots) do
    key[i + 2] = slot.dtype .. ((slot.is_whole or slot.is_exact) and "!" or "") .. table.concat(slot.shape or {}, ",")
  end
  local name = table.concat(key, " ")
  if self.programs[name] then return self.programs[name] end
  local program = self:trace(dtype, function(cx)
    local args = {}
    cx.goes_far = goes_far
    for i, slot in ipairs(slots) do
      local node = cx:input(slot)
      args[i] = slot.shape and arrays.whole { node = node, shape = slot.shape, is_exact = slot.is_exact }
        or (slot.is_whole and whole.from_number or whole.from_node)(cx, node)
    end
    local results = cx:run(args)
    for i, x in ipairs(is_masked and results or {}) do
      results[i] = library.where(cx.active, x, scalars.constant(0, x.dtype))
    end
    return results
  end)
  self.program_count = self.program_count % MOST_PROGRAMS + 1
  if self.program_count == 1 then self.programs = {} end
  self.programs[name] = program
  return program
end

---For a fit, which puts the function's program inside its own.
---@param what string
function Kernel:check_fixed(what)
  if self.results ~= 1 then errors.raise("%s must return one value, not %d", what, self.results) end
  if not self.is_pure then errors.raise("%s must neither draw random numbers nor read a Ref", what) end
end

---How it takes these arguments.
---@param dtype string
---@param args (vgpu.Tensor|number)[]
---@param keeps_whole? fun(i: integer): boolean whether an integer stays one, and so has no derivative
---@param lists? vgpu.Lists
---@return vgpu.Slot[]
function Kernel:slots(dtype, args, keeps_whole, lists)
  local slots = {}
  for i = 1, self.arity do
    local shape, own = i >= self.first_constant and values.shape(args[i]) or {}, values.dtype(args[i])
    if arguments.size(shape) > arrays.LARGEST then errors.raise("a constant must have fewer than 2^31 elements") end
    local is_kept = keeps_whole and keeps_whole(i)
    slots[i] = { dtype = (own.kind == "bool" or is_kept and own.kind ~= "float") and own.name or dtype }
    slots[i].shape = shape[1] and shape
    if is_kept and dtype == "float32" and values.describe(args[i]).whole then
      slots[i] = { dtype = "float64", is_whole = true }
    elseif lists and lists[i] == "exact" and dtype == "float32" then
      slots[i].dtype, slots[i].is_exact = "float64", true
    end
  end
  return slots
end

---The float dtype to compute in, in which the tensors that it captures have a say.
---@param args (vgpu.Tensor|number)[]
---@param weak? vgpu.Lists
---@return string
function Kernel:dtype(args, weak)
  return kernel.dtype(tracing.join(args, self.tensors), weak)
end

---@param args (vgpu.Tensor|number)[]
---@return string?
function Kernel:gpu_of(args)
  return kernel.gpu_of(args) or kernel.gpu_of(self.tensors)
end

---@param device any "cpu" or "gl"
---@param bound (vgpu.Tensor|number)[] those of its constants that are known
---@return string
function Kernel:source(device, bound)
  local for_gl, dtype, args =
    arguments.choice(device, "the device", { "cpu", "gl" }) == "gl", dtypes.default_float(), {}
  for i = 1, self.arity do
    local shape = {}
    for axis = 1, self.ranks[i] or 0 do
      shape[axis] = SAMPLE_SIZE
    end
    args[i] = bound[i] or library.broadcast_to(scalars.constant(0, dtype), shape)
  end
  local text = ffi.new("const char *[1]")
  engine.check(C.vg_map_source(text, self:compile(dtype, self:slots(dtype, args)).handle, for_gl))
  return ffi.string(text[0])
end

---@param f any
---@return function
function kernel.check_function(f)
  if type(f) ~= "function" then errors.expected("a Lua function", f) end
  if not bytecode.is_lua(f) or errors.names[f] then
    errors.raise("expected a plain Lua function: call this one from inside one, as in function(x) return f(x) end")
  end
  local prototype = bytecode.read(f)
  if prototype.is_vararg then
    errors.raise("cannot compile '...' for a kernel's arguments %s", bytecode.place(prototype, 1))
  end
  return f
end

---@param f function
---@param constant_count integer|"all" how many of its last arguments are whole tables. With all, it may write to them
---@param fastmath boolean
---@return vgpu.Kernel
function kernel.define(f, constant_count, fastmath)
  local arity = bytecode.read(kernel.check_function(f)).parameters
  if arity > MOST_ARGUMENTS then errors.raise("a kernel takes at most %d arguments, not %d", MOST_ARGUMENTS, arity) end
  local made = { f = f, snapshot = new_snapshot(), arity = arity, may_write = constant_count == "all" }
  made.first_constant = made.may_write and 1 or arity + 1 - constant_count
  made.fastmath, made.ranks, made.programs, made.program_count = fastmath, {}, {}, 0
  try(made)
  return setmetatable(made, Kernel)
end

---An argument as a tensor, or as the number that it is.
---@param value any
---@param name string
---@return vgpu.Tensor|number
function kernel.operand(value, name)
  if type(value) == "number" then return value end
  if values.is_ref(value) then
    errors.raise("%s is a Ref, where a tensor is needed: read its value with :get()", name)
  end
  if type(value) ~= "table" and type(value) ~= "cdata" and type(value) ~= "boolean" then
    errors.expected("a tensor, a number or a list for " .. name, value)
  end
  return values.tensor(value)
end

---Whether a Lua number among the arguments could take a loop past the end of a 32-bit counter.
---@param args any[]
---@param count integer
---@return boolean
function kernel.has_far_number(args, count)
  for i = 1, count do
    local x = args[i]
    if type(x) == "number" and math.abs(x) >= scalars.FAR and math.abs(x) <= 2 ^ 53 then return true end
  end
  return false
end

---The float dtype to compute in.
---@param args (vgpu.Tensor|number)[]
---@param weak? vgpu.Lists
---@return string
function kernel.dtype(args, weak)
  local widest
  for i, x in ipairs(args) do
    local dtype = not (weak and weak[i]) and not values.describe(x).weak and values.dtype(x)
    if dtype and dtype.name:find("complex") then errors.raise("a kernel takes real numbers, not %s", dtype.name) end
    if dtype and dtype.kind ~= "bool" and widest ~= "float64" then widest = dtypes.result("working", x) end
  end
  return widest or dtypes.default_float()
end

---Inside a trace: arguments in the dtypes, and with the flat tables, that a program for these slots takes.
---@param slots vgpu.Slot[]
---@param args (vgpu.Tensor|number)[]
---@param device? string
---@return vgpu.Tensor[]
function kernel.convert(slots, args, device)
  local converted = {}
  for i, slot in ipairs(slots) do
    local x = type(args[i]) == "number" and scalars.constant(args[i] --[[@as number]], slot.dtype) or args[i]
    if slot.shape and x.size == 0 then x = library.zeros({ 1 }, slot.dtype, "cpu") end -- for idle points to read
    if device and (x.ndim > 0 or x.device ~= "cpu") then x = library.to(x, device) end
    converted[i] = library.astype(slot.shape and library.ravel(x) or x, slot.dtype)
  end
  return converted
end

---Inside a trace: runs a scalar program at every point of its broadcast arguments.
---@param program vgpu.Program
---@param active vgpu.Tensor|boolean
---@param args vgpu.Tensor[]
---@return vgpu.Tensor
function kernel.map(program, active, args)
  local pointers = tracing.pointers(tracing.join({ active }, args))
  local result = engine.make(C.vg_map, program.handle, pointers)
  engine.keep(pointers, program)
  return result
end

---The same, with each output by itself.
---@param program vgpu.ScalarProgram
---@param active vgpu.Tensor|boolean
---@param args vgpu.Tensor[]
---@return vgpu.Tensor[]
function kernel.map_each(program, active, args)
  local pointers = tracing.pointers(tracing.join({ active }, args))
  local results = tracing.make_all(program.outputs, C.vg_map_each, program.handle, pointers)
  engine.keep(pointers, program)
  return results
end

---Inside a trace: the arguments, followed by what else a program takes.
---@param program vgpu.ScalarProgram
---@param args vgpu.Tensor[]
---@param points vgpu.Points
---@param device? string
---@return vgpu.Tensor[]
function kernel.supplied(program, args, points, device)
  local all = tracing.join(args)
  for _, supply in ipairs(program.suppliers) do
    local x = supply(points)
    all[#all + 1] = device and (x.ndim > 0 or x.device ~= "cpu") and library.to(x, device) or x
  end
  return all
end

---The points over which some arguments broadcast.
---@param slots vgpu.Slot[]
---@param args vgpu.Tensor[] and after them, the mask of active points if there is one
---@param device? string
---@return vgpu.Points
function kernel.points_of(slots, args, device)
  local function numbers()
    local shapes = {}
    for i, x in ipairs(args) do
      shapes[#shapes + 1] = not (slots[i] and slots[i].shape) and values.shape(x) or nil
    end
    return host.modules["vgpu.ops.random.threefry"].counters(library.broadcast_shapes(unpack(shapes)), device or "cpu")
  end
  return { numbers = numbers, call = {} }
end

---The derivative of a program by one of the kernel's arguments.
---@param program vgpu.Program
---@param argument integer
---@return vgpu.Program
function kernel.partial(program, argument)
  return tracing.make_program(C.vg_scalar_partial, program.handle, argument + 1)
end

---The GPU that one of the values is on, if any is.
---@param args (vgpu.Tensor|number)[]
---@return string?
function kernel.gpu_of(args)
  for _, x in ipairs(args) do
    local device = type(x) ~= "number" and x.device or "cpu"
    if device ~= "cpu" then return device end
  end
end

return kernel
