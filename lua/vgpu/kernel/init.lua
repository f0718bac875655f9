-- A user's scalar function as a kernel: checked when it is defined, and compiled for each kind of argument.

local arguments = require "vgpu.core.arguments"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local constants = require "vgpu.kernel.compiler.constants"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local ffi = require "ffi"
local interpreter = require "vgpu.kernel.compiler.interpreter"
local library = require("vgpu.names.registry").library
local scalars = require "vgpu.kernel.compiler.scalars"
local tracing = require "vgpu.trace.tracing"
local values = require "vgpu.core.values"

local C = engine.C

local MOST_ARGUMENTS, MOST_PROGRAMS, LARGEST_CONSTANT = 48, 64, 2 ^ 31 - 2
local SAMPLE_SIZE = 4 -- along each axis of a constant that is not known

---@class vgpu.Kernel
---@field f function
---@field snapshot vgpu.Snapshot
---@field arity integer
---@field results integer
---@field first_constant integer the arguments from here on are whole tables
---@field ranks integer[] how deeply each of those is indexed
---@field fastmath boolean
---@field run function its jitted call
---@field fits? table<string, any> the jitted sums of the fits that it has been the model of
---@field programs table<string, vgpu.Program[]>
---@field program_count integer
local Kernel = {}
Kernel.__index = Kernel

---How a kernel takes an argument: as one float or bool for each point, or as a table if it has a shape.
---@alias vgpu.Slot {dtype: string, shape?: integer[]}

---@param slot vgpu.Slot
---@return vgpu.Tensor
local function declare_input(slot)
  local like = scalars.constant(0, slot.dtype)
  return tracing.input(slot.shape and library.broadcast_to(like, { math.max(arguments.size(slot.shape), 1) }) or like)
end

---Traces a scalar program. `f` gets whether the point is active, and then the inputs.
---@param slots vgpu.Slot[]
---@param f fun(active: vgpu.Tensor, inputs: vgpu.Tensor[]): vgpu.Tensor[]
---@return vgpu.Program
local function trace_scalar(slots, f)
  local traced = tracing.record(false, function()
    local active, inputs = declare_input { dtype = "bool" }, {}
    for i, slot in ipairs(slots) do
      inputs[i] = declare_input(slot)
    end
    return f(active, inputs)
  end)
  ---@cast traced -nil
  local lean = tracing.make_program(C.vg_scalar_program, traced.handle)
  engine.keep(traced)
  return lean
end

-- Tries the function on arguments that could be numbers, booleans or tables, to find what cannot be compiled.
local function try(kernel)
  tracing.record(false, function()
    local active, args = declare_input { dtype = "bool" }, {}
    for i = 1, kernel.arity do
      local node = declare_input { dtype = "float64" }
      args[i] = i >= kernel.first_constant and constants.unknown(node)
        or { kind = "float", node = node, untyped = true }
    end
    kernel.results = #interpreter.call(kernel, "float64", active, args)
    for i = kernel.first_constant, kernel.arity do
      kernel.ranks[i] = args[i].sample.rank
    end
  end)
end

---The programs for its results. Masked ones give 0 at points that are not active.
---@param dtype string
---@param slots vgpu.Slot[]
---@param is_masked? boolean
---@return vgpu.Program[]
function Kernel:compile(dtype, slots, is_masked)
  local key = { dtype, tostring(is_masked or false) }
  for i, slot in ipairs(slots) do
    key[i + 2] = slot.dtype .. table.concat(slot.shape or {}, ",")
  end
  local name = table.concat(key, " ")
  if self.programs[name] then return self.programs[name] end
  local programs = {}
  for result = 1, self.results do
    programs[result] = trace_scalar(slots, function(active, inputs)
      local args = {}
      for i, slot in ipairs(slots) do
        local kind = slot.dtype == "bool" and "bool" or "float"
        args[i] = slot.shape and constants.whole(inputs[i], slot.shape) or { kind = kind, node = inputs[i] }
      end
      local value = interpreter.call(self, dtype, active, args)[result]
        or errors.raise("with these arguments the function returns fewer than %d values", self.results)
      return { is_masked and library.where(active, value, scalars.constant(0, value.dtype)) or value }
    end)
  end
  self.program_count = self.program_count % MOST_PROGRAMS + 1
  if self.program_count == 1 then self.programs = {} end
  self.programs[name] = programs
  return programs
end

---How it takes these arguments.
---@param dtype string
---@param args (vgpu.Tensor|number)[]
---@return vgpu.Slot[]
function Kernel:slots(dtype, args)
  local slots = {}
  for i = 1, self.arity do
    local shape = i >= self.first_constant and values.shape(args[i]) or {}
    if arguments.size(shape) > LARGEST_CONSTANT then errors.raise("a constant must have fewer than 2^31 elements") end
    slots[i] = { dtype = values.dtype(args[i]).name == "bool" and "bool" or dtype, shape = shape[1] and shape }
  end
  return slots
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
  engine.check(C.vg_map_source(text, self:compile(dtype, self:slots(dtype, args))[1].handle, for_gl))
  return ffi.string(text[0])
end

local kernel = { trace_scalar = trace_scalar }

---What a kernel's functions see outside themselves. Each upvalue, global and field is read once, when the kernel is
---defined, and every later compilation gets that value.
---@class vgpu.Snapshot
---@field upvalues table<function, {value: any, name: string?}[]>
---@field fields table<table, table<string, {value: any}>>
local Snapshot = {}
Snapshot.__index = Snapshot

---@param f function
---@param index integer
---@return any value
---@return string? name
function Snapshot:upvalue(f, index)
  if not self.upvalues[f] then
    local all = {}
    for i = 1, debug.getinfo(f, "u").nups do
      local name, value = debug.getupvalue(f, i)
      all[i] = { value = engine.own(value), name = name ~= "" and name or nil }
    end
    self.upvalues[f] = all
  end
  return self.upvalues[f][index].value, self.upvalues[f][index].name
end

---@param owner table
---@param key string
---@return any
function Snapshot:field(owner, key)
  self.fields[owner] = self.fields[owner] or {}
  self.fields[owner][key] = self.fields[owner][key] or { value = engine.own(owner[key]) }
  return self.fields[owner][key].value
end

---@return vgpu.Snapshot
local function new_snapshot()
  return setmetatable({ upvalues = {}, fields = {} }, Snapshot)
end

---@param f any
---@return function
function kernel.check_function(f)
  if type(f) ~= "function" then errors.expected("a Lua function", f) end
  if not bytecode.is_lua(f) or errors.names[f] then
    errors.raise("expected a plain Lua function: call this one from inside one, as in function(x) return f(x) end")
  end
  if bytecode.read(f).is_vararg then errors.raise("cannot compile '...' %s", bytecode.place(f, 1)) end
  return f
end

---@param f function
---@param constant_count integer how many of its last arguments are whole tables
---@param fastmath boolean
---@return vgpu.Kernel
function kernel.define(f, constant_count, fastmath)
  local arity = bytecode.read(kernel.check_function(f)).parameters
  if arity > MOST_ARGUMENTS then errors.raise("a kernel takes at most %d arguments, not %d", MOST_ARGUMENTS, arity) end
  local made = { f = f, snapshot = new_snapshot(), arity = arity, first_constant = arity + 1 - constant_count }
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

---The float dtype to compute in.
---@param args (vgpu.Tensor|number)[]
---@param weak? table<integer, boolean> those that take no part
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
