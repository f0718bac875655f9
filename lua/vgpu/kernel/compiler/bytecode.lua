-- Reads a Lua function's bytecode: its instructions, their lines, and where its loops are.

local bit = require "bit"
local errors = require "vgpu.core.errors"
local find_live = require "vgpu.kernel.compiler.liveness"
local util = require "jit.util"

local bytecode = {}

-- The opcodes of this version of the format, in order. jit.vmdef has them too, but LuaRocks' path hides that module.
-- Only a LuaJIT with bit operators has the last line; an older one's opcodes there are in no function's body.
local FORMAT = 2
local OPCODES = [[
  ISLT ISGE ISLE ISGT ISEQV ISNEV ISEQS ISNES ISEQN ISNEN ISEQP ISNEP ISTC ISFC IST ISF ISTYPE ISNUM MOV NOT UNM LEN
  ADDVN SUBVN MULVN DIVVN MODVN ADDNV SUBNV MULNV DIVNV MODNV ADDVV SUBVV MULVV DIVVV MODVV POW CAT
  KSTR KCDATA KSHORT KNUM KPRI KNIL UGET USETV USETS USETN USETP UCLO FNEW TNEW TDUP GGET GSET
  TGETV TGETS TGETB TGETR TSETV TSETS TSETB TSETM TSETR CALLM CALL CALLMT CALLT ITERC ITERN VARG ISNEXT
  RETM RET RET0 RET1 FORI JFORI FORL IFORL JFORL ITERL IITERL JITERL LOOP ILOOP JLOOP JMP
  BNOT BAND BOR BXOR BSHL BSHR BSAR]]
local NAMES = {}
for name in OPCODES:gmatch("%S+") do
  NAMES[#NAMES + 1] = name
end

-- How far a call's first argument lies from its function.
local GAP = require("ffi").abi("gc64") and 2 or 1
-- What jit.util says an operand is.
local UNUSED, WRITTEN, READ = 0, 1, 3
-- The flags of an upvalue in a dump.
local IS_SLOT, IS_FIXED = 0x8000, 0x4000

---@class vgpu.Instruction
---@field op string
---@field a integer
---@field b integer
---@field c integer
---@field d integer
---@field target integer where it goes, if it is a jump
---@field reads integer[] the slots that are its operands
---@field writes boolean whether A is a slot for its result
---@field first_argument integer if it is a call
---@field variables? integer of a `for`, which lie from the slot A + 3 on
---@field closes? boolean whether a jump ends the scope of the slots from A on
---@field child? vgpu.Prototype what an FNEW makes a function of

---@class vgpu.Prototype
---@field code vgpu.Instruction[]
---@field copy function which holds the constants and the lines
---@field source string the name of its chunk
---@field upvalues {slot: integer?, index: integer?, is_fixed: boolean}[] of an inner function: each is a slot or an
---upvalue of the function around it. A fixed one is never assigned to.
---@field shared table<integer, boolean> the slots that inner functions see, and that change
---@field parameters integer
---@field slots integer
---@field is_vararg boolean
---@field live {[integer]: boolean, from: number}[] the slots that matter at each instruction
---@field loop_ends table<integer, integer> by its first instruction, the last of each loop that is not a `for`

---@type table<function, vgpu.Prototype>
local known = setmetatable({}, { __mode = "k" })

---@return vgpu.Instruction
local function decode(pc, word, modes)
  local op, a, d = bit.band(word, 255), bit.band(bit.rshift(word, 8), 255), bit.rshift(word, 16)
  local a_mode, b_mode, c_mode = modes % 8, bit.rshift(modes, 3) % 16, bit.rshift(modes, 7) % 16
  local b, c, reads = bit.rshift(d, 8), bit.band(d, 255), {}
  reads[#reads + 1] = a_mode == READ and a or nil
  reads[#reads + 1] = b_mode == READ and b or nil
  reads[#reads + 1] = c_mode == READ and (b_mode == UNUSED and d or c) or nil
  return {
    op = NAMES[op + 1] or tostring(op),
    a = a,
    b = b,
    c = c,
    d = d,
    target = pc + 1 + d - 0x8000,
    reads = reads,
    writes = a_mode == WRITTEN,
    first_argument = a + GAP,
  }
end

-- A generic `for` jumps to a call of its iterator at the end of its body. Here it gets the form of a numeric one.
local function regularise(code)
  for pc, i in ipairs(code) do
    if i.op == "UCLO" then
      i.op, i.closes = "JMP", true
    elseif i.op == "FORI" or i.op == "FORL" then
      i.variables = 1
    elseif i.op == "ITERL" then
      local start, call = code[i.target - 1], code[pc - 1]
      i.op, i.a, i.variables = "FORL", i.a - 3, call.b - 1
      start.op, start.a, start.variables, start.target, start.closes = "FORIN", i.a, i.variables, pc + 1, nil
      call.op = "LOOP"
    end
  end
end

-- With goto, loops may overlap. The outer one then takes in all of the inner one.
local function find_loops(code)
  local ends = {}
  for pc, instruction in ipairs(code) do
    if instruction.op == "JMP" and instruction.target <= pc then ends[instruction.target] = pc end
  end
  for first = #code, 1, -1 do
    local pc = first
    while ends[first] and pc < ends[first] do
      pc = pc + 1
      ends[first] = math.max(ends[first], ends[pc] or 0)
    end
  end
  return ends
end

---@param f function
---@return boolean
function bytecode.is_lua(f)
  return debug.getinfo(f, "S").what ~= "C"
end

-- Only the dump tells where upvalues come from. It has a record for each function, after those of its inner ones.
local function dump_reader(dumped)
  local at = 5
  local function number()
    local value, scale = 0, 1
    repeat
      local byte = dumped:byte(at)
      value, scale, at = value + byte % 128 * scale, scale * 128, at + 1
    until byte < 128
    return value
  end
  local flags = number()
  local is_big_endian, is_stripped = flags % 2 == 1, flags % 4 >= 2
  local name_length = is_stripped and 0 or number()
  at = at + name_length
  return function()
    local length = number()
    local following, count, upvalues = at + length, dumped:byte(at + 3), {}
    at = at + 4
    local _, _, instructions = number(), number(), number()
    if not is_stripped and number() > 0 then _ = number() + number() end
    for i = 1, count do
      local first, second = dumped:byte(at + 4 * instructions + 2 * i - 2, at + 4 * instructions + 2 * i - 1)
      local word = is_big_endian and 256 * first + second or 256 * second + first
      upvalues[i] = word >= IS_SLOT and { slot = word % 256, is_fixed = word >= IS_SLOT + IS_FIXED }
        or { index = word % 256 + 1 }
    end
    at = following
    return upvalues
  end
end

local function read_prototype(copy, source, next_upvalues)
  local info, code, children, shared = util.funcinfo(copy), {}, {}, {}
  for index = 0, info.gcconsts - 1 do
    local object = util.funck(copy, -index - 1)
    if type(object) == "proto" then children[index] = read_prototype(object, source, next_upvalues) end
  end
  for pc = 1, info.bytecodes - 1 do
    local i = decode(pc, util.funcbc(copy, pc))
    code[pc], i.child = i, i.op == "FNEW" and children[i.d] or nil
    for _, upvalue in ipairs(i.child and i.child.upvalues or {}) do
      i.reads[#i.reads + 1] = upvalue.slot
      if upvalue.slot and not upvalue.is_fixed then shared[upvalue.slot] = true end
    end
  end
  regularise(code)
  return {
    code = code,
    copy = copy,
    source = source,
    upvalues = next_upvalues(),
    shared = shared,
    parameters = info.params,
    slots = info.stackslots,
    is_vararg = info.isvararg,
    live = find_live(code, info.stackslots, shared),
    loop_ends = find_loops(code),
  }
end

---@param f function a Lua function
---@return vgpu.Prototype
function bytecode.read(f)
  if known[f] then return known[f] end
  local dumped = string.dump(f) -- LuaJIT patches the opcodes of a function that is hot, but not those of its dump
  if dumped:byte(4) ~= FORMAT then errors.raise("cannot read the bytecode of %s: it needs LuaJIT 2.1", jit.version) end
  known[f] = read_prototype(assert(loadstring(dumped)), debug.getinfo(f, "S").short_src, dump_reader(dumped))
  return known[f]
end

---@param prototype vgpu.Prototype
---@param index integer
---@return number
function bytecode.number(prototype, index)
  return util.funck(prototype.copy, index)
end

---@param prototype vgpu.Prototype
---@param index integer
---@return any
function bytecode.object(prototype, index)
  return util.funck(prototype.copy, -index - 1)
end

---@param prototype vgpu.Prototype
---@param pc integer
---@return integer? line nil if lines were stripped
function bytecode.line(prototype, pc)
  local line = util.funcinfo(prototype.copy, pc).currentline
  return line ~= 0 and line or nil
end

---@param prototype vgpu.Prototype
---@param pc integer
---@return string
function bytecode.place(prototype, pc)
  local line = bytecode.line(prototype, pc)
  if not line then return "in a function that was stripped of its lines" end
  return ("at line %d of %s"):format(line, prototype.source)
end

---@param f function
---@return string[]? names nil if they were stripped
function bytecode.parameter_names(f)
  local names = {}
  for i = 1, bytecode.read(f).parameters do
    names[i] = debug.getlocal(f, i)
    if not names[i] then return nil end
  end
  return names
end

return bytecode
