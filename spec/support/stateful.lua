-- Random stateful programs, as Lua functions of a list of Refs and of the control flow to run them with.
-- Every value is a small whole number, so any dtype and any order of adding must give the same result.

local vg = require "vgpu"

local stateful = {}

local SHAPES = { { 12 }, { 3, 4 }, { 2, 3, 2 }, {} }
local MODULUS = 19

local function size_of(shape)
  local size = 1
  for _, length in ipairs(shape) do
    size = size * length
  end
  return size
end

--- Control flow in plain Lua, so that every access happens at once.
stateful.eager = {
  cond = function(pred, yes, no) return (pred and yes or no)() end,
  switch = function(i, branches) return branches[vg.item(i)]() end,
  jit = function(f) return f end,
}

function stateful.eager.fori_loop(first, last, body, carry)
  for i = first, vg.item(last) do
    carry = body(i, carry)
  end
  return carry
end

function stateful.eager.while_loop(test, body, carry)
  while test(carry) do
    carry = body(carry)
  end
  return carry
end

function stateful.eager.scan(f, carry, xs)
  local ys = {}
  for i = 1, #xs do
    carry, ys[i] = f(carry, xs[i])
    ys[i] = vg.item(ys[i])
  end
  return carry, vg.array(ys, xs.dtype)
end

function stateful.eager.run_state(f)
  return function(values)
    local refs = vg.tree_map(vg.ref, values)
    f(refs)
    return vg.tree_map(vg.freeze, refs)
  end
end

-- A generator's methods each return a function of a scope: {refs =, flow =, and the numbers in reach, as a list}.
local Generator = {}
Generator.__index = Generator

local function inside(scope, number)
  local inner = { refs = scope.refs, flow = scope.flow, unpack(scope) }
  inner[#inner + 1] = number
  return inner
end

local function constant(value)
  return function() return value end
end

-- One element of a Ref, or a number from earlier: a loop's counter, or a read that writes may have followed.
function Generator:number(depth)
  local random = self.random
  local which, back = random.integer(1, #SHAPES), random.integer(0, 2)
  if random.uniform() < 0.5 then return function(scope) return scope[math.max(#scope - back, 1)] end end
  local index = self:element(SHAPES[which], depth)
  return function(scope) return scope.refs[which]:get(index(scope)) end
end

function Generator:position(length, depth)
  if depth > 1 or self.random.uniform() < 0.4 then return constant(self.random.integer(1, length)) end
  local number = self:number(depth + 1)
  return function(scope) return number(scope) % length + 1 end
end

local function all_of(entries)
  return function(scope)
    local index = {}
    for i, entry in ipairs(entries) do
      index[i] = entry(scope)
    end
    return index
  end
end

function Generator:element(shape, depth)
  local entries = {}
  for d, length in ipairs(shape) do
    entries[d] = self:position(length, depth)
  end
  return all_of(entries)
end

-- An index entry, and the length that it leaves of its axis, if any.
function Generator:entry(length, may_list)
  local random = self.random
  local kind, count = random.integer(1, may_list and 6 or 5), random.integer(1, length)
  if kind == 1 then return self:position(length, 0) end
  if kind == 2 then return constant {}, length end
  if kind == 3 then
    local first, step = random.integer(1, length), random.pick { 1, 2, -1, -2 }
    local last = step > 0 and length or 1
    return constant { first, last, step }, math.floor((last - first) / step) + 1
  end
  if kind == 6 then
    local listed, shift = random.list(count, function() return random.integer(1, length) end), self:number(1)
    return function(scope) return (vg.array(listed, self.dtype) + shift(scope)) % length + 1 end, count
  end
  local start, step = self:position(length - count + 1, 0), kind == 4 and 1 or -1
  return function(scope) return vg.ds(start(scope) + (step < 0 and count - 1 or 0), count, step) end, count
end

-- Only the first axis takes a tensor of positions, so that the result's axes stay in order.
function Generator:index(shape)
  local entries, result = {}, {}
  for d, length in ipairs(shape) do
    entries[d], result[#result + 1] = self:entry(length, d == 1)
  end
  return all_of(entries), result
end

function Generator:narrow(view, shape)
  local kind, size = self.random.integer(1, 5), size_of(shape)
  if kind == 1 then
    local reversed = {}
    for d, length in ipairs(shape) do
      reversed[#shape + 1 - d] = length
    end
    return function(scope) return view(scope):transpose() end, reversed
  elseif kind == 2 then
    local to = size % 2 == 0 and { size / 2, 2 } or { size }
    return function(scope) return view(scope):reshape(to) end, to
  end
  local index, result = self:index(shape)
  return function(scope) return view(scope):at(index(scope)) end, result
end

function Generator:view()
  local which = self.random.integer(1, #SHAPES)
  local view, shape = function(scope) return scope.refs[which] end, SHAPES[which]
  if self.scalar then
    local root, index = view, self:element(shape, 0)
    return function(scope) return root(scope):at(index(scope)) end, {}
  end
  for _ = 1, self.random.integer(0, 3) do
    view, shape = self:narrow(view, shape)
  end
  return view, shape
end

-- Values of a shape: a number, or a run of some Ref's elements, which is often the one being written.
function Generator:values(shape)
  local random, size, number = self.random, size_of(shape), self:number(0)
  local extra, which, kind = random.integer(1, 9), random.integer(1, 3), random.integer(1, 4)
  if self.scalar or kind == 1 then return function(scope) return (number(scope) + extra) % MODULUS end end
  local start = self:position(12 - size + 1, 0)
  return function(scope)
    local run = scope.refs[which]:reshape({ 12 }):get(vg.ds(start(scope), size)):reshape(shape)
    if kind == 2 then return run end
    return (run + (kind == 3 and number(scope) or extra)) % MODULUS
  end
end

local simple, compound = {}, {}

local function write(method)
  return function(self)
    local view, shape = self:view()
    local values = self:values(shape)
    return function(scope)
      local target, stored = view(scope), values(scope)
      local old = target[method](target, method == "addupdate" and stored % MODULUS or stored)
      if method == "swap" then scope[#scope + 1] = old:sum():astype(self.dtype) % MODULUS end
    end
  end
end

simple[1], simple[2], simple[3] = write "set", write "addupdate", write "swap"

simple[4] = function(self)
  local number = self:number(0)
  return function(scope) scope[#scope + 1] = number(scope) % MODULUS end
end

-- A snapshot that is used only after another statement.
simple[5] = function(self)
  local view, between = self:view(), self:statement(math.huge)
  return function(scope)
    local snapshot = view(scope):get()
    between(scope)
    view(scope):set(snapshot)
  end
end

simple[6] = function(self)
  if self.scalar then return simple[1](self) end
  local which, stored = self.random.integer(1, 3), self:values {}
  return function(scope)
    local ref = scope.refs[which]
    ref[(ref:get() % 3):eq(0)] = stored(scope)
  end
end

-- Copies an element as its two halves.
simple[7] = function(self)
  if self.scalar then return simple[2](self) end
  local from, to = self:position(12, 0), self:position(12, 0)
  return function(scope)
    local first, second = from(scope), to(scope)
    local halves = scope.refs[1]:bitcast(scope.refs[1].nbytes == 96 and "int32" or "uint16"):reshape { 12, 2 }
    halves[second] = halves[first]
  end
end

function compound.cond(self, depth)
  local number, yes, no = self:number(0), self:block(depth), self:block(depth)
  return function(scope)
    scope.flow.cond(vg.equal(number(scope) % 2, 0), function() yes(inside(scope)) end, function() no(inside(scope)) end)
  end
end

function compound.switch(self, depth)
  local position, blocks = self:position(3, 0), { self:block(depth), self:block(depth), self:block(depth) }
  return function(scope)
    local branches = {}
    for i, block in ipairs(blocks) do
      branches[i] = function() block(inside(scope)) end
    end
    scope.flow.switch(position(scope), branches)
  end
end

function compound.fori_loop(self, depth, turns)
  local last, body, number = turns and constant(turns) or self:position(3, 0), self:block(depth), self:number(0)
  return function(scope)
    scope[#scope + 1] = scope.flow.fori_loop(1, last(scope), function(i, carry)
      body(inside(inside(scope, carry), i))
      return (carry + number(scope)) % MODULUS
    end, vg.zeros({}, self.dtype))
  end
end

-- The test writes to a Ref as well as reading one.
function compound.while_loop(self, depth)
  local body, in_test = self:block(depth), self:statement(math.huge)
  return function(scope)
    local left = vg.ref(vg.array(2, self.dtype))
    scope.flow.while_loop(function()
      in_test(inside(scope))
      return left:get():gt(0)
    end, function()
      left:addupdate(-1)
      body(inside(scope, left:get()))
    end)
  end
end

function compound.scan(self, depth)
  if self.scalar then return compound.cond(self, depth) end
  local body, number = self:block(depth), self:number(0)
  return function(scope)
    local _, ys = scope.flow.scan(function(carry, x)
      body(inside(scope, x % MODULUS))
      return (carry + x) % MODULUS, (carry + number(scope)) % MODULUS
    end, vg.zeros({}, self.dtype), scope.refs[2]:get { {}, 1 })
    scope.refs[1][{ { 1, 3 } }] = ys
  end
end

-- The first Ref is passed, through a view that is the same Ref all over, and the others are captured.
function compound.jit(self, depth)
  local body, through_view = self:block(depth), not self.scalar and self.random.uniform() < 0.5
  return function(scope)
    scope.flow.jit(function(first)
      local inner = inside(scope)
      inner.refs = { first, unpack(scope.refs, 2) }
      body(inner)
    end)(through_view and scope.refs[1]:at { { -1, 1, -1 } } or scope.refs[1])
  end
end

function compound.run_state(self, depth)
  local body = self:block(depth)
  return function(scope)
    local final = scope.flow.run_state(function(own)
      local inner = inside(scope)
      inner.refs = { scope.refs[1], own[1], unpack(scope.refs, 3) }
      body(inner)
    end) { scope.refs[2]:get() }
    scope.refs[2]:set(final[1])
  end
end

local COMPOUNDS = { "cond", "switch", "fori_loop", "while_loop", "scan", "jit", "run_state" }

function Generator:statement(depth)
  if depth < 3 and self.random.uniform() < 0.3 then return compound[self.random.pick(COMPOUNDS)](self, depth + 1) end
  return self.random.pick(simple)(self)
end

function Generator:block(depth, length)
  local statements = self.random.list(length or self.random.integer(1, 3), function() return self:statement(depth) end)
  return function(scope)
    for _, statement in ipairs(statements) do
      statement(scope)
    end
  end
end

--- Returns program(refs, flow), and the tensors to start from. `flow` is vg or stateful.eager.
--- With `turns`, the program is one loop that long, of accesses to single elements.
function stateful.generate(random, turns)
  local dtype = random.pick { "float64", "float32", "int32" }
  local generator = setmetatable({ random = random, dtype = dtype, scalar = turns ~= nil }, Generator)
  local run = turns and compound.fori_loop(generator, 1, turns) or generator:block(0, 5)
  local initial = {}
  for i, shape in ipairs(SHAPES) do
    local elements = random.list(size_of(shape), function() return random.integer(0, MODULUS) end)
    initial[i] = vg.array(elements, dtype):reshape(shape)
  end
  return function(refs, flow) run { refs = refs, flow = flow, 5 } end, initial
end

return stateful
