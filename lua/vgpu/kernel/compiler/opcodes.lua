-- What each bytecode instruction that does not jump does to a frame's slots, and what each test finds.

local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local bit = require "bit"
local builtins = require "vgpu.kernel.compiler.builtins"
local bytecode = require "vgpu.kernel.compiler.bytecode"
local constants = require "vgpu.kernel.compiler.constants"
local pairs = require "vgpu.core.pairs"
local scalars = require "vgpu.kernel.compiler.scalars"

local static, NIL = scalars.static, scalars.NIL
local PRIMITIVES = { [0] = NIL, static(false), static(true) }

local opcodes = {}

---@alias vgpu.Opcode fun(cx: vgpu.Compilation, i: vgpu.Instruction, slots: table<integer, vgpu.Scalar>): vgpu.Scalar

---Those that give a value for the slot A.
---@type table<string, vgpu.Opcode>
local values = {}
---Those that give the condition under which the jump after them is taken.
---@type table<string, vgpu.Opcode>
local tests = {}
opcodes.values, opcodes.tests = values, tests

---What the rest come from.
opcodes.constructs = {}
for construct, names in pairs {
  ["a string"] = "KSTR ISEQS ISNES",
  ["string concatenation"] = "CAT",
  ["a table constructor"] = "TNEW TDUP",
  ["a write to a table"] = "TSETV TSETS TSETB TSETM TSETR",
  ["a write to an upvalue"] = "USETV USETS USETN USETP",
  ["a write to a global"] = "GSET",
  ["a function definition (define it outside the kernel)"] = "FNEW UCLO",
  ["a 64-bit or complex literal"] = "KCDATA",
  ["a generic `for`"] = "ITERC ITERN ITERL ISNEXT",
  ["'...'"] = "VARG",
} do
  for name in names:gmatch("%S+") do
    opcodes.constructs[name] = construct
  end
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
  return constants.length(cx, slots[i.d] or NIL)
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

function values.UGET(cx, i)
  return cx:admit(cx.frame.snapshot:upvalue(cx.frame.f, i.d + 1))
end

function values.GGET(cx, i)
  local name = bytecode.object(cx.frame.prototype, i.d)
  return cx:admit(cx.frame.snapshot:field(getfenv(cx.frame.f), name), name)
end

function values.TGETS(cx, i, slots)
  local owner, key = slots[i.b] or NIL, bytecode.object(cx.frame.prototype, i.c)
  if not scalars.is_static(owner, "table") then cx:refuse("the field '%s' of %s", key, scalars.describe(owner)) end
  return cx:admit(cx.frame.snapshot:field(owner.value, key), owner.name and owner.name .. "." .. key or key)
end

function values.TGETV(cx, i, slots)
  return constants.index(cx, slots[i.b] or NIL, slots[i.c] or NIL)
end

function values.TGETB(cx, i, slots)
  return constants.index(cx, slots[i.b] or NIL, static(i.c))
end

---The tests whose jump is taken when the condition is false, and the test that each is the opposite of.
opcodes.opposites =
  { ISGE = "ISLT", ISGT = "ISLE", ISNEV = "ISEQV", ISNEN = "ISEQN", ISNEP = "ISEQP", ISF = "IST", ISFC = "ISTC" }

for name, op in pairs { ISLT = "less", ISLE = "less_equal" } do
  tests[name] = function(cx, i, slots)
    return arithmetic.compare(cx, op, slots[i.a] or NIL, slots[i.d] or NIL)
  end
end

for name, other in pairs { ISEQV = values.MOV, ISEQN = values.KNUM, ISEQP = values.KPRI } do
  tests[name] = function(cx, i, slots)
    return arithmetic.equal(cx, slots[i.a] or NIL, other(cx, i, slots))
  end
end

function tests.IST(cx, i, slots)
  return arithmetic.truth(cx, slots[i.d] or NIL)
end
tests.ISTC = tests.IST

return opcodes
