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

---@class vgpu.Prototype
---@field code vgpu.Instruction[]
---@field copy function which holds the constants and the lines
---@field parameters integer
---@field slots integer
---@field is_vararg boolean
---@field live table<integer, boolean>[] the slots that matter at each instruction
---@field loop_ends table<integer, integer> by its first instruction, the last of each loop that is not a numeric `for`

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

---@param f function a Lua function
---@return vgpu.Prototype
function bytecode.read(f)
  if known[f] then return known[f] end
  local dumped = string.dump(f) -- LuaJIT patches the opcodes of a function that is hot, but not those of its dump
  if dumped:byte(4) ~= FORMAT then errors.raise("cannot read the bytecode of %s: it needs LuaJIT 2.1", jit.version) end
  local copy = assert(loadstring(dumped))
  local info, code = util.funcinfo(copy), {}
  for pc = 1, info.bytecodes - 1 do
    code[pc] = decode(pc, util.funcbc(copy, pc))
  end
  known[f] = {
    code = code,
    copy = copy,
    parameters = info.params,
    slots = info.stackslots,
    is_vararg = info.isvararg,
    live = find_live(code, info.stackslots),
    loop_ends = find_loops(code),
  }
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

---@param f function
---@param pc integer
---@return integer? line nil if lines were stripped
function bytecode.line(f, pc)
  local line = util.funcinfo(bytecode.read(f).copy, pc).currentline
  return line ~= 0 and line or nil
end

---@param f function
---@param pc integer
---@return string
function bytecode.place(f, pc)
  local line = bytecode.line(f, pc)
  if not line then return "in a function that was stripped of its lines" end
  return ("at line %d of %s"):format(line, debug.getinfo(f, "S").short_src)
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
