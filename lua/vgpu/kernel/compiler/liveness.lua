-- Which slots may still be read at each instruction. The others need not be merged, or carried round a loop.

local pairs = require "vgpu.core.pairs"

---@param i vgpu.Instruction
---@param top integer
---@return integer first of a run of slots that it reads, besides its operands
---@return integer last
local function run_read(i, top)
  if i.op == "CALL" or i.op == "CALLT" then return i.a, i.first_argument + (i.op == "CALL" and i.c or i.d) - 2 end
  if i.op == "CALLM" or i.op == "CALLMT" or i.op == "RETM" then return i.a, top end
  if i.op == "RET" or i.op == "RET1" then return i.a, i.a + i.d - 2 end
  if i.op == "TSETM" then return i.a - 1, top end
  return i.a, (i.op == "FORI" or i.op == "FORIN") and i.a + 2 or -1
end

---@param i vgpu.Instruction
---@param top integer
---@return integer first of the slots that it is sure to write
---@return integer last
local function run_written(i, top)
  if i.op == "CALL" or i.op == "CALLM" then return i.a, top end
  if i.op == "VARG" then return i.a, i.b == 0 and top or i.a + i.b - 2 end
  if i.variables then return i.a + 3, i.a + 2 + i.variables end
  return i.a, i.op == "KNIL" and i.d or (i.writes and not i.op:find("^IS")) and i.a or -1
end

local function successors(i, pc)
  if i.op == "JMP" then return { i.target } end
  if i.op:find("^RET") or i.op == "CALLT" or i.op == "CALLMT" then return {} end
  return { pc + 1, i.op:find("^IS") and pc + 2 or i.op:find("^FOR") and i.target or nil }
end

-- Returns whether the set grew.
local function update(live, code, pc, top)
  local i, own, grew = code[pc], live[pc], false
  local function add(slot)
    grew, own[slot] = grew or not own[slot], true
  end
  local first, last = run_written(i, top)
  for _, following in ipairs(successors(i, pc)) do
    for slot in pairs(live[following] or {}) do
      if slot < first or slot > last then add(slot) end
    end
  end
  first, last = run_read(i, top)
  for slot = first, last do
    add(slot)
  end
  for _, slot in ipairs(i.reads) do
    add(slot)
  end
  return grew
end

---@param code vgpu.Instruction[]
---@param top integer the last slot
---@param shared table<integer, boolean> the slots that any call may read
---@return {[integer]: boolean, from: number}[]
return function(code, top, shared)
  local live = {}
  for pc = 1, #code do
    live[pc] = {}
  end
  repeat
    local grew = false
    for pc = #code, 1, -1 do
      grew = update(live, code, pc, top) or grew
    end
  until not grew
  for _, own in ipairs(live) do -- results may run past the frame's end
    own.from = own[top] and top or math.huge
  end
  for slot in pairs(shared) do
    for pc = 1, #code do
      live[pc][slot] = true
    end
  end
  return live
end
