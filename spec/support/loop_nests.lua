-- Random loop nests over Refs, as Lua source, and a check that jit gives what Lua's own loops give.
--
-- Every value is a whole number that its dtype holds exactly, so the order of a sum never shows, and results must be
-- equal. For that, each expression comes with the most that it can be, and is cut down by a remainder when it grows.
--
-- A program has the n by n Refs a and b, the vectors u and v of n, and p and q, which are n by m or m by n. A `span` is
-- a list of ranges that all have the same length, whatever the loops' indices are.

local support = require "spec.support.init"
local vg = require "vgpu"

local loop_nests = {}

local MODULUS = 13
-- The largest value that an expression may have, and that a Ref may reach by small additions.
local NARROW, WIDE = { most = 2 ^ 23, stored = MODULUS }, { most = 2 ^ 50, stored = 2 ^ 20 }
local ROOM = { float32 = NARROW, int32 = NARROW, float64 = WIDE, int64 = WIDE }

local Writer = {}
Writer.__index = Writer

function Writer:line(format, ...) self.lines[#self.lines + 1] = ("  "):rep(self.indent) .. format:format(...) end
function Writer:chance(p) return self.random.uniform() < p end
function Writer:pick(list) return self.random.pick(list) end

function Writer:name(letter)
  self.names = self.names + 1
  return letter .. self.names
end

-- Calls one of the functions; those that do not apply are false.
function Writer:one_of(choices)
  local choice
  repeat
    choice = self:pick(choices)
  until choice
  return choice()
end

-- A scope has the Refs to read, and what is in sight: loops' `indices`, `places` that were read from the data,
-- `scalars`, and `triples`, which are vectors of 3.
local function within(scope, kind, item)
  local inner = setmetatable({}, { __index = scope })
  inner[kind] = { item, unpack(scope[kind]) }
  return inner
end

---- Positions and ranges ----

-- From 1 to n.
function Writer:place(scope)
  local index = #scope.indices > 0 and self:pick(scope.indices)
  if not index or self:chance(0.1) then return tostring(self.random.integer(1, self.n)) end
  return self:one_of {
    function() return index.name end,
    function() return index.name end,
    function() return index.name end,
    index.low > 1 and function() return ("(%s - 1)"):format(index.name) end,
    index.high < self.n and function() return ("(%s + 1)"):format(index.name) end,
    function() return ("(n + 1 - %s)"):format(index.name) end,
    #scope.places > 0 and function() return self:pick(scope.places) end,
  }
end

function Writer:looked_up(scope) return ("(%s[%s] %% n + 1)"):format(self:pick(scope.vectors), self:place(scope)) end

function Writer:position(scope)
  if self:chance(0.05) then return self:looked_up(scope) end
  return (self:chance(0.1) and "-" or "") .. self:place(scope)
end

local SPANS = {
  { "{}", "{}", "{ -1, 1, -1 }" },
  { "{ 1, -2 }", "{ 2, -1 }", "{ n, 2, -1 }" },
  { "{ 1, 3 }", "{ -3, -1 }", "vg.ds(I % (n - 2) + 1, 3)", is_triple = true },
  { "{ 1, I }", "{ 1, I }", "{ I, 1, -1 }", "{ -I, -1 }" },
  { "{ 1, I - 1 }", "{ 1, I - 1 }", "{ 2, I }", "{ I, 2, -1 }" },
  { "{ I + 1, n }", "{ I + 1, n + 5 }", "{ I, -2 }", "{ 1, n - I }", "{ n, I + 1, -1 }" },
  { "{ I, J }", "{ J, I, -1 }" },
  { "{ I, n, 2 }", "{ 1, n + 1 - I, 2 }", "{ -1, I, -2 }" },
}

function Writer:span(scope, form)
  form = form or self:pick(SPANS)
  local span, ends = { is_triple = form.is_triple }, { I = self:place(scope), J = self:place(scope) }
  for i, range in ipairs(form) do
    span[i] = range:gsub("[IJ]", ends)
  end
  return span
end

---- Expressions: each function gives the text and the largest magnitude ----

local function reduced(text) return ("(%s %% %d)"):format(text, MODULUS), MODULUS end

-- Small enough that n products of two such can be summed.
function Writer:factor(text, most)
  if most ^ 2 * self.n ^ 2 <= self.room.most then return text, most end
  return reduced(text)
end

function Writer:combine(left, right)
  local a, a_most = self:factor(left())
  local b, b_most = self:factor(right())
  local form = self:pick { "(%s + %s)", "(%s + %s)", "(%s - %s)", "(%s * %s)", "vg.maximum(%s, %s)" }
  return form:format(a, b), form:find("*", 1, true) and a_most * b_most or a_most + b_most
end

-- A product that sums over a span.
function Writer:contract(form, left, right)
  local a, a_most = self:factor(left())
  local b, b_most = self:factor(right())
  return form:format(a, b), a_most * b_most * self.n
end

function Writer:total(form, text, most)
  text, most = self:factor(text, most)
  return form:format(text), most * self.n ^ 2
end

function Writer:element(scope, matrices, vectors)
  if self:chance(0.4) then return self:pick(vectors), self:position(scope) end
  return self:pick(matrices), ("{ %s, %s }"):format(self:position(scope), self:position(scope))
end

function Writer:strip(scope, span, matrices, vectors)
  if self:chance(0.3) then return self:pick(vectors), ("{ %s }"):format(self:pick(span)) end
  local form = self:pick { "{ P, R }", "{ P, R }", "{ R, P }" }
  return self:pick(matrices), (form:gsub("[PR]", { P = self:position(scope), R = self:pick(span) }))
end

function Writer:read(ref, key) return ("%s[%s]"):format(ref, key), self.room.stored end

-- Whether work of this many axes is cheap enough here.
function Writer:affords(scope, axes) return self.n ^ (#scope.indices + axes) <= 3e5 end

function Writer:scalar(scope, depth)
  local function scalar() return self:scalar(scope, depth - 1) end
  local function element() return self:read(self:element(scope, scope.matrices, scope.vectors)) end
  local span = self:span(scope)
  local function vector() return self:vector(scope, span, depth - 1) end
  local function combined() return self:combine(scalar, scalar) end
  return self:one_of {
    element,
    element,
    function() return self:place(scope), self.n end,
    #scope.scalars > 0 and function() return self:pick(scope.scalars), MODULUS end,
    #scope.triples > 0 and function() return self:pick(scope.triples) .. "[2]", MODULUS end,
    depth > 0 and combined,
    depth > 0 and combined,
    depth > 0 and function() return self:contract("vg.dot(%s, %s)", vector, vector) end,
    depth > 0 and function() return self:total(self:pick { "vg.sum(%s)", "vg.max(%s, { initial = 1 })" }, vector()) end,
    depth > 0 and self:affords(scope, 2) and function()
      return self:total("vg.sum(%s)", self:block(scope, span, self:span(scope), depth - 1))
    end,
  }
end

function Writer:triple(scope, depth)
  local function item() return (reduced(self:scalar(scope, depth - 1))) end
  if self:chance(0.6) then return ("vg.stack({ %s, %s, %s }, 1, dtype)"):format(item(), item(), item()), MODULUS end
  local rest = self:read(self:strip(scope, { "{ 1, 2 }", "{ -1, -2, -1 }" }, scope.matrices, scope.vectors))
  return ("vg.concatenate { %s, vg.full({ 1 }, %s, dtype) }"):format(rest, item()), self.room.stored
end

function Writer:vector(scope, span, depth)
  local function vector() return self:vector(scope, span, depth - 1) end
  local function strip() return self:read(self:strip(scope, span, scope.matrices, scope.vectors)) end
  local other = self:span(scope)
  local function block() return self:block(scope, span, other, depth - 1) end
  local takes_blocks = depth > 0 and self:affords(scope, 2)
  return self:one_of {
    strip,
    strip,
    span.is_triple and #scope.triples > 0 and function() return self:pick(scope.triples), MODULUS end or false,
    span.is_triple and depth > 0 and function() return self:triple(scope, depth) end or false,
    depth > 0 and function() return self:combine(vector, vector) end,
    depth > 0 and function() return self:combine(vector, function() return self:scalar(scope, depth - 1) end) end,
    depth > 0 and function()
      local text, most = vector()
      return ("vg.where(%s:gt(5), %s, 2)"):format(strip(), text), most
    end,
    takes_blocks and function()
      return self:contract("vg.matmul(%s, %s)", block, function() return self:vector(scope, other, depth - 1) end)
    end,
    takes_blocks and function() return self:total("vg.sum(%s, 2)", block()) end,
  }
end

function Writer:block(scope, rows, columns, depth)
  local function block() return self:block(scope, rows, columns, depth - 1) end
  local function part(first, second)
    return self:read(self:pick(scope.matrices), ("{ %s, %s }"):format(self:pick(first), self:pick(second)))
  end
  local function along(span) return function() return self:vector(scope, span, depth - 1) end end
  local inner = self:span(scope)
  return self:one_of {
    function() return part(rows, columns) end,
    function() return part(columns, rows) .. ".T", self.room.stored end,
    depth > 0 and function() return self:combine(block, block) end,
    depth > 0 and function() return self:contract("vg.outer(%s, %s)", along(rows), along(columns)) end,
    depth > 0 and self:affords(scope, 3) and function()
      local function left() return part(rows, inner) end
      return self:contract("vg.matmul(%s, %s)", left, function() return part(inner, columns) end)
    end,
  }
end

---- Statements ----

function Writer:store(ref, key, text, most)
  if self:chance(0.7) then return self:line("%s[%s] = %s", ref, key, most <= MODULUS and text or reduced(text)) end
  self:line("%s:addupdate(%s %% 3, %s)", ref, text, key)
  if self.room == NARROW then self:line("%s[%s] = %s", ref, key, (reduced(self:read(ref, key)))) end
end

-- The key is worked out once, since it may be read from what is about to be written.
function Writer:write(ref, key, text, most)
  local name = self:name "at"
  self:line("local %s = %s", name, key)
  self:store(ref, name, text, most)
end

function Writer:nested(opening, closing, fill)
  self:line("%s", opening)
  self.indent = self.indent + 1
  fill()
  self.indent = self.indent - 1
  self:line("%s", closing)
end

function Writer:bounds(scope)
  local outer, name = #scope.indices > 0 and self:pick(scope.indices).name, self:name "i"
  local first, last, step, low, high = unpack(self:pick {
    { 1, "n", 1, 1, self.n },
    { 2, "n - 1", 1, 2, self.n - 1 },
    { "n", 2, -1, 2, self.n },
    { 1, "n - 1", 2, 1, self.n - 1 },
    outer and { 1, outer .. " - 1", 1, 1, self.n - 1 } or { 2, "n", 1, 2, self.n },
    outer and { outer .. " + 1", "n", 1, 2, self.n } or { "n - 1", 1, -1, 1, self.n - 1 },
    outer and { outer, 1, -2, 1, self.n } or { 1, "n", 1, 1, self.n },
  })
  return { name = name, low = low, high = high, head = ("%s, %s"):format(first, last), step = step }
end

-- `fill` writes the body, given its scope.
function Writer:loop(scope, fill)
  local index = self:bounds(scope)
  local closing = index.step == 1 and "end)" or ("end, nil, { step = %d })"):format(index.step)
  self:nested(("loop(%s, function(%s)"):format(index.head, index.name), closing, function()
    fill(within(scope, "indices", index), index)
  end)
end

-- Returns the scope that has its results.
function Writer:carrying_loop(scope, fill)
  local index, carry, result, span = self:bounds(scope), self:name "c", self:name "r", self:span(scope, SPANS[3])
  local function carried(from)
    local triple = reduced(self:vector(from, span, 1))
    local sum = ("%s + %s"):format(from.scalars[1] or 0, (self:factor(self:scalar(from, 1))))
    return ("{ vg.array(%s, dtype), vg.array(%s, dtype) }"):format(reduced("(" .. sum .. ")"), triple)
  end
  local function seeing(outer, name)
    return within(within(outer, "scalars", name .. "[1]"), "triples", name .. "[2]")
  end
  local opening = ("local %s = loop(%s, function(%s, %s)"):format(result, index.head, index.name, carry)
  self:nested(opening, ("end, %s, { step = %d })"):format(carried(scope), index.step), function()
    local inner = seeing(within(scope, "indices", index), carry)
    if fill then fill(inner) end
    self:line("return %s", carried(inner))
  end)
  return seeing(scope, result)
end

function Writer:branch(scope, fill)
  local test = ("vg.less(%s, %d)"):format(reduced(self:scalar(scope, 1)), self.random.integer(3, 9))
  self:nested(("cond(%s, function()"):format(test), "end, function()", function() fill(scope) end)
  self.indent = self.indent + 1
  if self:chance(0.5) then fill(scope) end
  self.indent = self.indent - 1
  self:line("end)")
end

local MATRICES, VECTORS = { "a", "b" }, { "u", "v" }

-- Returns a new scope, if it declares something.
function Writer:statement(scope, room)
  local span = self:span(scope)
  local function body(inner) self:statements(inner, room - 1) end
  local function write_element()
    local ref, key = self:element(scope, MATRICES, VECTORS)
    self:write(ref, key, self:scalar(scope, 2))
  end
  local function write_strip()
    local ref, key = self:strip(scope, span, MATRICES, VECTORS)
    if self:chance(0.15) then return self:write(ref, key, self:scalar(scope, 1)) end
    self:write(ref, key, self:vector(scope, span, 2))
  end
  local can_loop = room > 0 and #scope.indices < self.deepest
  return self:one_of {
    write_element,
    write_element,
    write_strip,
    write_strip,
    self:affords(scope, 2) and function()
      local columns = self:span(scope)
      local key = ("{ %s, %s }"):format(self:pick(span), self:pick(columns))
      self:write(self:pick(MATRICES), key, self:block(scope, span, columns, 1))
    end,
    function() -- the old values go elsewhere
      local old, from, key = self:name "old", self:strip(scope, span, MATRICES, VECTORS)
      self:line("local %s = %s:swap(%s, %s)", old, from, reduced(self:vector(scope, span, 1)), key)
      local to, place = self:strip(scope, span, MATRICES, VECTORS)
      self:write(to, place, old, self.room.stored)
    end,
    function() -- a snapshot, which later writes must not show in
      local name, old = self:name "s", self:read(self:strip(scope, span, MATRICES, VECTORS))
      self:line("local %s = %s", name, old)
      if can_loop and self:chance(0.5) then self:loop(scope, body) else write_strip() end
      local ref, key = self:strip(scope, span, MATRICES, VECTORS)
      self:write(ref, key, name, self.room.stored)
    end,
    function()
      local name, is_place = self:name "x", self:chance(0.4)
      self:line("local %s = %s", name, is_place and self:looked_up(scope) or (reduced(self:scalar(scope, 2))))
      return within(scope, is_place and "places" or "scalars", name)
    end,
    room > 0 and function() self:branch(scope, body) end,
    can_loop and function() self:loop(scope, body) end,
    can_loop and function() self:loop(scope, body) end,
    can_loop and function() return self:carrying_loop(scope, self:chance(0.6) and body) end,
  }
end

function Writer:statements(scope, room)
  for _ = 1, self.random.integer(1, 3) do
    scope = self:statement(scope, room) or scope
  end
end

---- Whole nests. Some of those with independent work have one access that spoils it. ----

local NESTS = {}

function NESTS.any(w, scope)
  w:loop(scope, function(inner) w:statements(inner, 2) end)
end

function NESTS.carried(w, scope)
  scope = w:carrying_loop(scope, function(inner) w:statements(inner, 2) end)
  w:line("u[{ { 1, 3 } }] = %s + %s", scope.triples[1], scope.scalars[1])
  w:line("u:set(u:get() %% %d)", MODULUS)
end

-- Turn i writes row or column i of b, and element i of v, and reads a and u.
function NESTS.distinct_places(w, scope)
  scope = setmetatable({ matrices = { "a" }, vectors = { "u" } }, { __index = scope })
  local form, is_spoilt = w:pick { "{ I, X }", "{ X, I }" }, w:chance(0.3)
  w:loop(scope, function(inner, index)
    local function own(other) return (form:gsub("[IX]", { I = index.name, X = other })) end
    local function fill(here)
      local span = w:span(here)
      w:one_of {
        function() w:write("b", own(w:pick(span)), w:vector(here, span, 2)) end,
        function() w:write("v", index.name, w:scalar(here, 2)) end,
        #here.indices < 2 and function()
          w:loop(here, function(deeper, j) w:write("b", own(j.name), w:scalar(deeper, 1)) end)
        end,
        #here.indices < 2 and function() w:write("v", index.name, w:carrying_loop(here).scalars[1], MODULUS) end,
      }
    end
    fill(inner)
    if w:chance(0.4) then w:branch(inner, fill) end
    if not is_spoilt then return end
    local other = w:place(inner)
    local spoilers = { "v[I] = (v[O] + 1) % 13", "u[O] = I % 13", "v[1] = (v[1] * 2 + I) % 13", "b[O] = a[I] % 13" }
    w:line("%s", (w:pick(spoilers):gsub("[IO]", { I = index.name, O = other })))
  end)
end

-- A recurrence along the short axis of p and q, in which the m lanes of the long one do not meet.
function NESTS.unmixed_axis(w, scope)
  local is_spoilt, lanes = w:chance(0.3), w:pick { "{}", "{}", "{ 2, -1 }" }
  local function key(position, range) return (w.lanes_first and "{ R, P }" or "{ P, R }"):gsub("[PR]", {
    P = position, R = range or lanes,
  }) end
  local function lane(here, depth)
    if depth == 0 then return w:read(w:pick { "p", "q" }, (key(w:position(here)))) end
    local function deeper() return lane(here, depth - 1) end
    return w:combine(deeper, w:chance(0.7) and deeper or function() return w:scalar(here, 0) end)
  end
  local function fill(here) w:write(w:pick { "p", "q" }, key(w:position(here)), lane(here, w.random.integer(1, 2))) end
  local index, carry = w:bounds(scope), w:name "c"
  local opening = ("q[%s] = loop(%s, function(%s, %s)"):format(key(1), index.head, index.name, carry)
  w:nested(opening, ("end, p[%s] %% 5, { step = %d })"):format(key(2), index.step), function()
    local inner = within(scope, "indices", index)
    fill(inner)
    if w:chance(0.4) then w:branch(inner, fill) end
    if w:chance(0.3) and w.n < 10 then w:loop(inner, fill) end
    if is_spoilt then
      local shifted = w:read("p", (key(index.name, lanes == "{}" and "{ -1, 1, -1 }" or "{ 1, -2 }")))
      w:write("p", key(w:position(inner)), w:pick { shifted, reduced(shifted) .. ":sum()" }, math.huge)
    end
    w:line("return %s", (reduced(("(%s * 2 + %s)"):format(carry, (w:factor(lane(inner, 1)))))))
  end)
end

local KINDS = { "any", "any", "carried", "distinct_places", "unmixed_axis" }
-- A small nest's loops have enough turns to become kernels on GL.
local SIDES = { tiny = { 3, 6 }, small = { 10, 12 }, large = { 33, 70 } }

--- The source of a function (vg, loop, cond, a, b, u, v, p, q), and its arguments' dtype and shapes.
--- Consecutive seeds start with each kind of nest in turn. The size is "tiny", "small" or "large".
function loop_nests.generate(seed, size)
  local random, is_large = support.random(seed), size == "large"
  local dtype = random.pick { "float64", "float64", "float32", "int32", "int64" }
  local n = random.integer(unpack(SIDES[size]))
  local m = is_large and random.integer(2000, 6000) or random.integer(2, 5)
  local w = setmetatable({ random = random, n = n, room = ROOM[dtype], lines = {}, indent = 0, names = 0 }, Writer)
  w.deepest, w.lanes_first = is_large and 2 or 3, w:chance(0.5)
  w:line("local vg, loop, cond, a, b, u, v, p, q = ...")
  w:line("local n, dtype = %d, %q -- and m = %d", n, dtype, m)
  local scope = { indices = {}, places = {}, scalars = {}, triples = {}, matrices = MATRICES, vectors = VECTORS }
  NESTS[KINDS[seed % #KINDS + 1]](w, scope)
  if w:chance(0.3) then NESTS[w:pick(KINDS)](w, scope) end
  local long = w.lanes_first and { m, n } or { n, m }
  return table.concat(w.lines, "\n"), dtype, { { n, n }, { n, n }, { n }, { n }, long, long }
end

---- Running ----

local function lua_loop(first, last, body, carry, options)
  for i = first, last, options and options.step or 1 do
    carry = body(i, carry)
  end
  return carry
end

local function lua_cond(holds, if_true, if_false) return (holds and if_true or if_false)() end

local function start_values(seed, dtype, shapes)
  local values = {}
  for i, shape in ipairs(shapes) do
    local counting = vg.arange(shape[1] * (shape[2] or 1), { dtype = "int64", device = "cpu" }) + seed + 31 * i
    values[i] = vg.eval((counting * counting % 1009 % MODULUS):astype(dtype):reshape(shape))
  end
  return values
end

local function code_loaded() return vg.stats().compiles + vg.stats().disk_hits + vg.stats().cache_hits end

--- Raises unless a seed's program gives under jit what it gives eagerly on the CPU, on each of `options.threads`.
--- With `options.hot`, it is called until it has been compiled, and this returns whether it was.
--- `options.device` is where the compiled program's values live.
function loop_nests.check(seed, size, options)
  local source, dtype, shapes = loop_nests.generate(seed, size)
  local program, start = assert(loadstring(source, "=nest")), start_values(seed, dtype, shapes)
  local function run(loop, cond, values)
    local refs = vg.tree_map(function(x) return vg.ref(x) end, values)
    program(vg, loop, cond, unpack(refs))
    return vg.tree_map(vg.freeze, refs)
  end
  local want = run(lua_loop, lua_cond, start)
  local compiled = vg.jit(function(values) return run(vg.fori_loop, vg.cond, values) end)
  start = vg.tree_map(function(x) return x:to(options.device or "cpu") end, start)
  local function compare(what)
    local before = code_loaded()
    local got = compiled(start)
    local loaded = code_loaded() > before
    for i, name in ipairs { "a", "b", "u", "v", "p", "q" } do
      local ok, message = pcall(vg.testing.assert_array_equal, got[i]:to "cpu", want[i])
      if not ok then error(("%s differs %s: %s"):format(name, what, message), 0) end
    end
    return loaded
  end
  local is_hot = false
  for call = 1, options.hot and 200 or 0 do
    is_hot = compare("on call " .. call)
    if is_hot then break end
  end
  for _, threads in ipairs(options.threads) do
    vg.config { threads = threads }
    compare(("on %d thread(s)"):format(threads))
  end
  return is_hot
end

return loop_nests
