-- Writes random Lua functions of (x, y, t), where t is a list of 5 numbers or more, which give two results. For
-- a vg.kernel they take (row, column, xs, ys, t, list, grid), and write to the last two.
--
-- Unless `rounds` is set, they use only operations that are exact, so that a kernel must match Lua to the bit. Long
-- loops can make a number too large or too fine for that, so Lua's own copy checks each part that is in «» below.

local support = require "spec.support"

local Writer = {}
Writer.__index = Writer

local NAMES = { "x", "y", "a", "b", "c" }

-- What each capital in a template stands for.
local PARTS = {}

function Writer:fill(templates, depth)
  return (self.random.pick(templates):gsub("%u+", function(part) return PARTS[part](self, depth - 1) end))
end

function PARTS:V() return self.random.pick(NAMES) end
function PARTS:R() return self.random.pick { "p", "q", "v.inner" } end
function PARTS:N() return tostring(self.random.integer(1, 5)) end
function PARTS:AT(depth) return self:fill({ "math.floor(E) % 3 + 1", "math.max(math.min(I, 3), 1)" }, depth) end

-- A whole number, whose range the compiler follows.
function PARTS:I(depth)
  if depth <= 0 then
    local point = self.writes and self.random.pick { "row", "column" } or "k"
    return self:fill({ "k", "N", "bit.band(V, 7)", "(bit.band(V, 3) - N)", point }, 0)
  end
  return self:fill({
    "«I + I»",
    "«I - I»",
    "«I * N»",
    "«I * I»",
    "(I % N)",
    "(I % (I % 3 + 1))",
    "math.floor(I / N)",
    "math.ceil(I / N)",
    "math.abs(I)",
    "math.min(I, I)",
    "math.max(I, I)",
    "(C and I or I)",
    "captured[I % 3 + 1][1]",
  }, depth)
end

-- For derivatives. The root has a NaN on the side that is not taken.
local ROUNDING = { "«E * E / 4»", "math.sin(E)", "root(E)" }

function PARTS:E(depth)
  if depth <= 0 then
    return self:fill({ "V", "V", "V", "N", "0.5", "#t", "t[N]", "v[2]", "R.s", "k", self.counted and "i" or "V" }, 0)
  end
  if self.rounds and self.random.uniform() < 0.2 then return self:fill(ROUNDING, depth) end
  return self:fill({
    "«E + E»",
    "«E - E»",
    "«E * 0.5»",
    "«E / 4»",
    "«E * t[N]»",
    "(E % 3)",
    "(- E)",
    "math.floor(E)",
    "math.abs(E)",
    "V",
    "I",
    "math.min(E, E)",
    "math.max(E, E, N)",
    "(C and E or E)",
    "t[math.floor(E) % #t + 1]",
    "t[math.min(math.abs(I) + 1, #t)]",
    "spline(t, I)",
    "bit.band(E, 7)",
    "«bit.bxor(E, bit.lshift(E, 2))»",
    "clamp(E, -N, N)",
    "math.max(order(E, E))",
    "(order(E, E))",
    "(select(AT, E, V, N))",
    "(found or E)",
    "v[AT]",
    "(v[I] or E)",
    "captured[AT][2]",
    "(C and R or R).s",
    "(best and best.s or E)",
  }, depth)
end

function PARTS:C(depth)
  if depth <= 0 then return self:fill({ "E < E", "E >= E", "E == E", "E ~= E", "V > 0", "flag", "found" }, 1) end
  return self:fill({
    "E <= E",
    "E > E",
    "(C and C)",
    "(C or C)",
    "not (C)",
    "C",
    self.random.pick { "I < I", "I <= I", "I == I" },
    self.random.pick { "found == nil", "R == R", "best == R", "found == E", "flag == (C)" },
  }, depth)
end

-- A block in a changed setting.
local function block_with(changes)
  return function(self, depth) return PARTS.B(setmetatable(changes(self), { __index = self }), depth) end
end

local function loop_body(is_counted)
  local block = block_with(function(self) return { loops = self.loops + 1, counted = is_counted or self.counted } end)
  return function(self, depth) return ("do %s end ::continue%d::"):format(block(self, depth), self.loops + 1) end
end

PARTS.BODY, PARTS.FORBODY = loop_body(false), loop_body(true)
PARTS.INNER = block_with(function() return { loops = 0 } end)
function PARTS:OUTER() return "continue" .. self.random.integer(1, self.loops) end
function PARTS:LONG() return tostring(self.random.pick { 16, 17, 20, 33 }) end

local ASSIGNMENTS = { "V = E", "V = E", "V, V = V, V", "flag = not (C)", "if C then found = E end" }
local OTHERS =
  { "k = I", "k = k + 1", "k = k - 1", "found = nil", "if C then return E, E end", "if C then goto done end" }
local OF_TABLES = { "v[AT] = E", "v[1] = E", "R.s = E", "R = { s = E }", "R = R", "p, q = q, p", "bump(V)" }
local OF_BEST = { "best = C and R or nil", "best = { s = E }", "R = best or R", "if best then best.s = E end" }
local JUMPS = { "if C then break end", "if C then V = E break end", "if C then goto OUTER end" }

local COMPOUNDS = {
  "if C then B end",
  "if C then B else B end",
  "if C then B elseif C then B else B end",
  "for i = 1, N do FORBODY end",
  "for i = 1, LONG do FORBODY end",
  "for i = LONG, -N, -N do a = «a + t[i % 5 + 1]» FORBODY end",
  "for i = 0, 5, 0.25 do FORBODY end",
  "for i = 1, V % 6 do FORBODY end",
  "for i = V % 4, 0, -0.5 do FORBODY end",
  "for i = I % 4, I % 7, N do FORBODY end",
  "for i = 3, I % 7, C and 2 or -1 do FORBODY end",
  "for i = bit.band(V, 3) + 1, #t do a = «a + t[i]» FORBODY end",
  "for i, e in ipairs(v) do b = «b + e» FORBODY end",
  "for i, e in ipairs(squares) do b = «b - e» FORBODY end",
  "do local n = 0 while n < 4 and C do n = n + 1 BODY end end",
  "do local n = 0 repeat n = n + 1 BODY until n >= N or C end",
  "do local n = 0 while true do n = n + 1 if n > N then break end BODY end end",
  "do local n = 0 ::again:: n = n + 1 do B end if n < N and C then goto again end end",
  "do local function inner(y) do INNER end ::done:: return y, V end V, V = inner(E) end",
}

function Writer:statement(depth)
  if depth > 0 and self.random.uniform() < 0.55 then return self:fill(COMPOUNDS, depth) end
  local kinds = { ASSIGNMENTS, ASSIGNMENTS, OTHERS, OF_TABLES, OF_TABLES, OF_BEST, self.writes, self.writes }
  if self.loops > 0 and self.random.uniform() < 0.3 then kinds = { JUMPS } end
  return self:fill(self.random.pick(kinds), 3)
end

function PARTS:B(depth)
  return table.concat(self.random.list(self.random.integer(1, 3), function() return self:statement(depth) end), "\n")
end

local TEMPLATE = [[
local exact = ...
jit.off(true, true) -- compiled, bit.* may round a sum of fractions term by term
local function clamp(v, low, high) if v < low then return low elseif v > high then return high end return v end
local function order(p, q) if p > q then return q, p end return p, q end
local function root(v) if v > 0.5 then return math.sqrt(v) end return v end
local function spline(t, at) return at >= 2 and at < #t and «t[at - 1] + 2 * t[at] - t[at + 1]» or 0 end
local captured, squares = { { 1, 2 }, { 3, 0.5 }, { 5, -6 } }, {}
for i = 1, 18 do squares[i] = i * i %% 7 end
return function(%s
local a, b, c, k, flag, found, best = 0, x + y, 1, 2, false, nil, nil
local v, p, q = { x, 2, y, inner = { s = 3 } }, { s = y }, { s = 1 }
local function bump(by) c = «c + by» end
do %s
%s end
::done::
return x + 2 * y + 3 * a + 5 * b + 7 * c + (flag and 11 or 0) + (found or 13),
  v[1] - v[2] + 2 * v[3] + p.s - 3 * q.s + v.inner.s + 5 * k + (best and best.s or 7)
end]]

local GRID_HEADING = "row, column, xs, ys, t, list, grid) local x, y = xs[row], ys[column]"
local WRITES = {
  { "list[AT] = E", "grid[row][column] = E" },
  { "list:addupdate(E, AT)", "grid:addupdate(E, { row, column })" },
  { "list[AT] = E", "list:addupdate(E, AT)", "grid[row][column] = E", "grid:addupdate(E, { row, column })" },
  { "list:addupdate(E, 2)", "grid[row][AT] = E", "if row > 1 then grid[row - 1][column] = E end" },
  { "list[column] = E", "grid[5 - row] = { E, V, N }", "do (C and grid[row] or grid[1]):addupdate(E, AT) end" },
}

---@class spec.RandomFunction
---@field f function for the kernel
---@field checked function for Lua, which passes each sum and product through `exact`
---@field source string

---@param seed integer
---@param exact fun(x: number): number
---@param options {writes: boolean?, rounds: boolean?}
---@return spec.RandomFunction
return function(seed, exact, options)
  local writer = setmetatable({ random = support.random(seed), loops = 0, rounds = options.rounds }, Writer)
  writer.writes = options.writes and WRITES[seed % #WRITES + 1] or nil
  local marked = TEMPLATE:format(options.writes and GRID_HEADING or "x, y, t)", PARTS.B(writer, 3), PARTS.B(writer, 2))
  local source, checked = marked:gsub("«", "("):gsub("»", ")"), marked:gsub("«", "exact("):gsub("»", ")")
  return { f = assert(loadstring(source))(), checked = assert(loadstring(checked))(exact), source = source }
end
