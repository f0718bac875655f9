-- Writes random Lua functions of (x, y, t), where t is a list of 5 numbers. For a vg.kernel they take
-- (row, column, xs, ys, t, list, grid), and write to the last two.
-- They use only operations that are exact or correctly rounded, so that a kernel must match Lua to the bit.

local support = require "spec.support"

local Writer = {}
Writer.__index = Writer

local NAMES = { "x", "y", "a", "b", "c" }

function Writer:fill(templates, depth)
  return (
    self.random.pick(templates):gsub("%u+", function(part)
      if part == "E" then return self:expression(depth - 1) end
      if part == "C" then return self:condition(depth - 1) end
      if part == "B" then return self:block(depth - 1) end
      if part == "V" then return self.random.pick(NAMES) end
      if part == "R" then return self.random.pick { "p", "q", "v.inner" } end
      if part == "AT" then return ("math.floor(%s) %% 3 + 1"):format(self:expression(depth - 2)) end
      if part == "N" then return tostring(self.random.integer(1, 5)) end
      return self:loop_body(depth - 1, part == "FORBODY")
    end)
  )
end

function Writer:expression(depth)
  if depth <= 0 then
    return self:fill({ "V", "V", "V", "N", "0.5", "#t", "t[N]", "v[2]", "R.s", self.counted > 0 and "i" or "V" }, 0)
  end
  return self:fill({
    "(E + E)",
    "(E - E)",
    "(E * 0.5)",
    "(E / 4)",
    "(E % 3)",
    "(- E)",
    "math.floor(E)",
    "math.abs(E)",
    "V",
    "math.min(E, E)",
    "math.max(E, E, N)",
    "(C and E or E)",
    "t[math.floor(E) % #t + 1]",
    "bit.band(E, 7)",
    "bit.bxor(E, bit.lshift(E, 2))",
    "clamp(E, -N, N)",
    "math.max(order(E, E))",
    "(order(E, E))",
    "(found or E)",
    "v[AT]",
    "captured[AT][2]",
    "(C and R or R).s",
  }, depth)
end

function Writer:condition(depth)
  if depth <= 0 then return self:fill({ "E < E", "E >= E", "E == E", "E ~= E", "V > 0", "flag", "found" }, 1) end
  return self:fill({ "E <= E", "E > E", "(C and C)", "(C or C)", "not (C)", "C", "found == nil", "R == R" }, depth)
end

function Writer:loop_body(depth, is_counted)
  self.loops, self.counted = self.loops + 1, self.counted + (is_counted and 1 or 0)
  local body = self:block(depth)
  self.loops, self.counted = self.loops - 1, self.counted - (is_counted and 1 or 0)
  return "do " .. body .. " end ::continue::"
end

function Writer:statement(depth)
  local simple =
    { "V = E", "V = E", "V, V = V, V", "flag = not (C)", "if C then found = E end", "if C then return E end" }
  if self.random.uniform() < 0.35 then
    simple = { "v[AT] = E", "v[1] = E", "R.s = E", "R = { s = E }", "R = R", "p, q = q, p", "bump(V)" }
  elseif self.writes and self.random.uniform() < 0.5 then
    simple = self.writes
  end
  simple = { unpack(simple) }
  if self.loops > 0 then
    simple[#simple + 1], simple[#simple + 2] = "if C then break end", "if C then goto continue end"
  end
  if depth <= 0 or self.random.uniform() < 0.4 then return self:fill(simple, 3) end
  return self:fill({
    "if C then B end",
    "if C then B else B end",
    "if C then B elseif C then B else B end",
    "for i = 1, N do FORBODY end",
    "for i = 1, V % 6 do FORBODY end",
    "for i = V % 4, 0, -0.5 do FORBODY end",
    "for i = bit.band(V, 3) + 1, #t do a = a + t[i] FORBODY end",
    "for i, e in ipairs(v) do b = b + e FORBODY end",
    "do local n = 0 while n < 4 and C do n = n + 1 BODY end end",
    "do local n = 0 repeat n = n + 1 BODY until n >= N or C end",
    "do local n = 0 while true do n = n + 1 if n > N then break end BODY end end",
  }, depth)
end

function Writer:block(depth)
  return table.concat(self.random.list(self.random.integer(1, 3), function() return self:statement(depth) end), "\n")
end

local TEMPLATE = [[
local function clamp(v, low, high) if v < low then return low elseif v > high then return high end return v end
local function order(p, q) if p > q then return q, p end return p, q end
local captured = { { 1, 2 }, { 3, 0.5 }, { 5, -6 } }
return function(%s
local a, b, c, flag, found = 0, x + y, 1, false, nil
local v, p, q = { x, 2, y, inner = { s = 3 } }, { s = y }, { s = 1 }
local function bump(by) c = c + by end
%s
%s
return x + 2 * y + 3 * a + 5 * b + 7 * c + (flag and 11 or 0) + (found or 13)
  + v[1] - v[2] + 2 * v[3] + p.s - 3 * q.s + v.inner.s
end]]

local GRID_HEADING = "row, column, xs, ys, t, list, grid) local x, y = xs[row], ys[column]"
local WRITES = {
  { "list[AT] = E", "grid[row][column] = E" },
  { "list:addupdate(E, AT)", "grid:addupdate(E, { row, column })" },
  { "list[AT] = E", "list:addupdate(E, AT)", "grid[row][column] = E", "grid:addupdate(E, { row, column })" },
  { "list:addupdate(E, 2)", "grid[row][AT] = E", "if row > 1 then grid[row - 1][column] = E end" },
}

--- The function of a seed, and its source.
return function(seed, writes)
  local writer = setmetatable({ random = support.random(seed), loops = 0, counted = 0 }, Writer)
  writer.writes = writes and WRITES[seed % #WRITES + 1]
  local source = TEMPLATE:format(writes and GRID_HEADING or "x, y, t)", writer:block(3), writer:block(2))
  return assert(loadstring(source))(), source
end
