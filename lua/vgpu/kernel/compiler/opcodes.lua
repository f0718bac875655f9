-- What each bytecode instruction that does not jump does to a frame's slots, and what each test finds.

local arguments = require "vgpu.core.arguments"
local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local bit = require "bit"
local builtins = require "vgpu.kernel.compiler.builtins"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local closures = require "vgpu.kernel.compiler.closures"
local indexing = require "vgpu.kernel.compiler.indexing"
local objects = require "vgpu.kernel.compiler.objects"
local pairs = require "vgpu.core.pairs"
local scalars = require "vgpu.kernel.compiler.scalars"

local static, NIL = scalars.static, scalars.NIL
local PRIMITIVES = { [0] = NIL, static(false), static(true) }

local opcodes = {}

---@alias vgpu.Opcode fun(cx: vgpu.Compilation, i: vgpu.Instruction, slots: table<integer, vgpu.Scalar>): vgpu.Scalar

---Those that give a value for the slot A.
---@type table<string, vgpu.Opcode>
local values = {}
---Those that change a table or an upvalue.
---@type table<string, fun(cx: vgpu.Compilation, i: vgpu.Instruction, slots: table<integer, vgpu.Scalar>)>
local effects = {}
---Those that give the condition under which the jump after them is taken.
---@type table<string, vgpu.Opcode>
local tests = {}
opcodes.values, opcodes.effects, opcodes.tests = values, effects, tests

---What the rest come from.
opcodes.constructs =
  { CAT = "string concatenation", GSET = "a write to a global", KCDATA = "a 64-bit or complex literal" }

local function string_at(cx, index)
  return static(bytecode.object(cx.frame.prototype, index))
end

local function number_at(cx, index)
  return static(bytecode.number(cx.frame.prototype, index))
end

function values.MOV(_, i, slots)
  return slots[i.d] or NIL
end

function values.KSHORT(_, i)
  return static(i.d >= 0x8000 and i.d - 0x10000 or i.d)
end

function values.KNUM(cx, i)
  return number_at(cx, i.d)
end

function values.KSTR(cx, i)
  return string_at(cx, i.d)
end

function values.KPRI(_, i)
  return PRIMITIVES[i.d]
end

function values.KNIL(_, i, slots)
  for slot = i.a, i.d do
    slots[slot] = NIL
  end
  return NIL
end

function values.NOT(cx, i, slots)
  return arithmetic.invert(arithmetic.truth(cx, slots[i.d] or NIL))
end

function values.UNM(cx, i, slots)
  return arithmetic.negate(cx, slots[i.d] or NIL)
end

function values.LEN(cx, i, slots)
  return indexing.length(cx, slots[i.d] or NIL)
end

local OPERATORS = { ADD = "add", SUB = "subtract", MUL = "multiply", DIV = "divide", MOD = "modulo", POW = "power" }
for prefix, op in pairs(OPERATORS) do
  values[prefix == "POW" and prefix or prefix .. "VV"] = function(cx, i, slots)
    return arithmetic.binary(cx, op, slots[i.b] or NIL, slots[i.c] or NIL)
  end
  values[prefix .. "VN"] = function(cx, i, slots)
    return arithmetic.binary(cx, op, slots[i.b] or NIL, number_at(cx, i.c))
  end
  values[prefix .. "NV"] = function(cx, i, slots)
    return arithmetic.binary(cx, op, number_at(cx, i.c), slots[i.b] or NIL)
  end
end

-- The bit operators of newer LuaJITs are the functions of `bit`.
local BIT_OPERATORS = { BAND = "band", BOR = "bor", BXOR = "bxor", BSHL = "lshift", BSHR = "rshift", BSAR = "arshift" }

local function call_bit(cx, name, ...)
  return assert(builtins.call(cx, static(bit[name], "bit." .. name), { ... }))[1]
end

for op, name in pairs(BIT_OPERATORS) do
  values[op] = function(cx, i, slots)
    return call_bit(cx, name, slots[i.b] or NIL, slots[i.c] or NIL)
  end
end

function values.BNOT(cx, i, slots)
  return call_bit(cx, "bnot", slots[i.d] or NIL)
end

function values.FNEW(cx, i)
  return closures.make(cx, i)
end

function values.UGET(cx, i)
  return closures.get(cx, i.d + 1)
end

for name, operand in pairs { USETV = values.MOV, USETS = values.KSTR, USETN = values.KNUM, USETP = values.KPRI } do
  effects[name] = function(cx, i, slots)
    closures.set(cx, i.a + 1, operand(cx, i, slots))
  end
end

function values.GGET(cx, i)
  local closure, name = cx.frame.closure, string_at(cx, i.d).value
  return cx:admit(closure.snapshot:field(getfenv(closure.origin), name), name)
end

function values.TNEW(cx)
  return objects.make(cx, "table").table
end

-- Where a field is yet to be set, the template has nil, or in some versions itself.
function values.TDUP(cx, i)
  local template, object, keys = bytecode.object(cx.frame.prototype, i.d), objects.make(cx, "table"), {}
  for key, value in pairs(template) do
    keys[type(key) .. tostring(key)] = type(value) ~= "table" and { key } or nil
  end
  for _, name in ipairs(arguments.sorted_keys(keys)) do
    objects.set(cx, object, keys[name][1], static(template[keys[name][1]]))
  end
  return object.table
end

for suffix, key_of in pairs {
  V = function(_, i, slots)
    return slots[i.c] or NIL
  end,
  S = function(cx, i)
    return string_at(cx, i.c)
  end,
  B = function(_, i)
    return static(i.c)
  end,
} do
  values["TGET" .. suffix] = function(cx, i, slots)
    return indexing.get(cx, slots[i.b] or NIL, key_of(cx, i, slots))
  end
  effects["TSET" .. suffix] = function(cx, i, slots)
    indexing.set(cx, slots[i.b] or NIL, key_of(cx, i, slots), slots[i.a] or NIL)
  end
end

-- The first position is in the low bits of a number.
function effects.TSETM(cx, i, slots)
  local first = number_at(cx, i.d).value - 2 ^ 52
  for slot = i.a, cx.state.last_result do
    indexing.set(cx, slots[i.a - 1], static(first + slot - i.a), slots[slot] or NIL)
  end
end

---The tests whose jump is taken when the condition is false, and the test that each is the opposite of.
opcodes.opposites = { ISGE = "ISLT", ISGT = "ISLE", ISF = "IST", ISFC = "ISTC" }
for operand in ("VSNP"):gmatch(".") do
  opcodes.opposites["ISNE" .. operand] = "ISEQ" .. operand
end

for name, op in pairs { ISLT = "less", ISLE = "less_equal" } do
  tests[name] = function(cx, i, slots)
    return arithmetic.compare(cx, op, slots[i.a] or NIL, slots[i.d] or NIL)
  end
end

for name, other in pairs { ISEQV = values.MOV, ISEQS = values.KSTR, ISEQN = values.KNUM, ISEQP = values.KPRI } do
  tests[name] = function(cx, i, slots)
    return arithmetic.equal(cx, slots[i.a] or NIL, other(cx, i, slots))
  end
end

function tests.IST(cx, i, slots)
  return arithmetic.truth(cx, slots[i.d] or NIL)
end
tests.ISTC = tests.IST

return opcodes
