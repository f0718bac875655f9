-- Seeded random loops over single elements: nested loops and branches, Refs and views, and carries that trade places.

local support = require "spec.support"
local vg = require "vgpu"

local scalar_loops = {}

local DTYPES = { "float32", "float64", "bool", "int8", "int16", "int32", "int64", "uint8", "uint32", "uint64" }
local SIZE, TURNS = 12, 150
local FLOAT_OPS = { "add", "subtract", "multiply", "divide", "maximum", "copysign", "arctan2" }
local INTEGER_OPS = { "add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "bitwise_xor" }
local BOOL_OPS = { "logical_and", "logical_or", "logical_xor", "ne" }

-- Returns the function that writes a loop's body. Loops may be traced again, so each starts from a seed of its own.
local function body_writer(dtype, refs, constant)
  local ops = dtype == "bool" and BOOL_OPS or dtype:find("float") and FLOAT_OPS or INTEGER_OPS
  local function write_body(seed, depth, i, outer)
    local random = support.random(seed)
    local carry = { a = outer.a, b = outer.b, u = outer.u, v = outer.v }
    local function position(size)
      local wrapped = (i * random.integer(1, 5) + random.integer(0, 9)) % size + 1
      return random.pick { wrapped, -wrapped, vg.astype(wrapped, "int32"), random.integer(1, size) }
    end
    local function read()
      local source = random.pick { refs[1], refs[2], constant, carry.u, carry.v }
      local choices = { source[position(SIZE)], refs[1]:reshape(3, 4)[{ position(3), position(4) }], carry.a, carry.b }
      vg.discard(choices)
      return random.pick(choices)
    end
    local function value()
      local x = vg[random.pick(ops)](read(), read())
      return dtype:find("float") and x:sin() or x
    end
    local function nested(at) return function(c) return write_body(seed * 7 + at, depth + 1, i, c) end end
    local statements = {
      function() random.pick(refs)[position(SIZE)] = value() end,
      function() random.pick(refs):addupdate(value(), position(SIZE)) end,
      function() carry.a = random.pick(refs):swap(value(), position(SIZE)) end,
      function() refs[2]:reshape(3, 4):transpose()[{ position(4), position(3) }] = value() end,
      function() carry.a, carry.b = carry.b, carry.a end,
      function() carry.b = value() end,
      function() carry.u = carry.u:at(position(SIZE)):set(value()) end,
      function() carry.v = carry.v:at(position(SIZE)):add(value()) end,
      function(at) carry = vg.cond(read():gt(read()), nested(at), nested(at + 20), carry) end,
      function(at) carry = vg.switch(i % 3 + 1, { nested(at), function(c) return c end, nested(at + 20) }, carry) end,
      function(at)
        carry = vg.fori_loop(1, i % 3, function(j, c) return write_body(seed * 7 + at, depth + 1, i + j, c) end, carry)
      end,
    }
    for at = 1, random.integer(2, 6 - depth) do
      statements[random.integer(1, depth < 2 and #statements or #statements - 3)](at)
      vg.discard(carry)
    end
    if depth == 0 and seed % 7 == 0 then carry.u, carry.v = carry.v, carry.u end
    return carry
  end
  return write_body
end

--- Runs the loop with this seed through vg.run_state or vg.run_state_reference, and returns its final state as text.
function scalar_loops.run(seed, run_state)
  local dtype, random = DTYPES[seed % #DTYPES + 1], support.random(seed)
  local function vector()
    return vg.array(random.list(SIZE, function() return random.integer(0, dtype == "bool" and 1 or 99) end), dtype)
  end
  local constant, shared = vector(), vector()
  local final = run_state(function(refs)
    local write_body = body_writer(dtype, { refs[1], refs[2] }, constant)
    local init = { a = refs[1][1], b = refs[2][2], u = refs[3]:get(), v = refs[3]:get() }
    local carry = vg.fori_loop(1, TURNS, function(i, c) return write_body(seed, 0, i, c) end, init)
    refs[3]:set(carry.u)
    refs[4]:set(carry.v)
    refs[5]:set(vg.stack { carry.a, carry.b })
  end) { vector(), shared, shared, vector(), vg.zeros({ 2 }, dtype) }
  local bytes = vg.concatenate(final):tobytes()
  return (bytes:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end))
end

return scalar_loops
