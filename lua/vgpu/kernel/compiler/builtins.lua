-- The functions that a kernel may call without their being Lua: math.*, bit.*, the elementwise vg.*, and basics.lua.

local arithmetic = require "vgpu.kernel.compiler.arithmetic"
local basics = require "vgpu.kernel.compiler.basics"
local bit = require "bit"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"
local scalars = require "vgpu.kernel.compiler.scalars"
local tracing = require "vgpu.trace.tracing"
local whole = require "vgpu.kernel.compiler.whole"

local library, static, node_as, range = registry.library, scalars.static, scalars.node_as, scalars.range
local float, int, word = scalars.float, scalars.int, scalars.word

local builtins = {}

---Each takes the compilation and numbers, of which one at least is not static.
---@type table<function, {arity: integer, compile: function}>
local known = {}

local function add(f, arity, compile)
  known[f] = { arity = arity, compile = compile }
end

-- ---- math ----

for name in ("sqrt exp log10 sin cos tan asin acos atan sinh cosh tanh"):gmatch("%S+") do
  add(math[name], 1, function(cx, x)
    return float(library[name](node_as(x, cx.dtype)))
  end)
end

add(math.atan2, 2, function(cx, a, b)
  return float(library.atan2(node_as(a, cx.dtype), node_as(b, cx.dtype)))
end)

add(math.fmod, 2, function(cx, a, b)
  local dtype, number = whole.precision(cx, { a, b })
  return number(library.fmod(node_as(a, dtype), node_as(b, dtype)))
end)

for _, name in ipairs { "floor", "ceil" } do
  add(math[name], 1, function(cx, x)
    return whole.round(cx, name, x)
  end)
end

for name, factor in pairs { deg = 180 / math.pi, rad = math.pi / 180 } do
  add(math[name], 1, function(cx, x)
    return arithmetic.binary(cx, "multiply", x, static(factor))
  end)
end

add(math.abs, 1, function(cx, x)
  if x.kind == "int" and x.low > scalars.LOWEST then return int(library.abs(x.node), 0, math.max(-x.low, x.high)) end
  local high = x.low and math.max(-x.low, x.high)
  if scalars.is_precise(x) and scalars.is_wide(x) then
    return whole.double(cx, library.abs(node_as(x, "float64")), high, 0, high)
  end
  local size = float(library.abs(node_as(x, cx.dtype)))
  size.low, size.high = high and 0, high
  return size
end)

add(math.pow, 2, function(cx, a, b)
  return arithmetic.binary(cx, "power", a, b)
end)

add(math.log, 1, function(cx, x, base)
  if not base then return float(library.log(node_as(x, cx.dtype))) end
  local scale = library.divide(1, library.log2(node_as(base, cx.dtype)))
  return float(library.multiply(library.log2(node_as(x, cx.dtype)), scale))
end)

add(math.modf, 1, function(cx, x)
  local dtype, number = whole.precision(cx, { x.exact and whole.double(cx, x.exact, false) or x })
  local node = node_as(x, dtype)
  local truncated = library.trunc(node)
  local rest = library.where(library.isinf(node), 0, library.subtract(node, truncated))
  return number(truncated), number(library.where(library.equal(rest, 0), library.copysign(0, node), rest))
end)

add(math.ldexp, 2, function(cx, x, exponent)
  local places = library.astype(library.clip(node_as(exponent, cx.dtype), -4096, 4096), "int32")
  return float(library.ldexp(node_as(x, cx.dtype), places))
end)

add(math.frexp, 1, function(cx, x)
  local fraction, exponent = library.frexp(node_as(x, cx.dtype))
  return float(fraction), float(library.astype(exponent, cx.dtype))
end)

-- As in LuaJIT, a tie or a NaN gives the later one.
for _, name in ipairs { "min", "max" } do
  add(math[name], 1, function(cx, best, ...)
    for _, x in ipairs { ... } do
      local keeps = arithmetic.compare(cx, "less", name == "min" and best or x, name == "min" and x or best)
      local before = best
      best = keeps.node and scalars.choose(keeps.node, best, x, cx.dtype) or keeps.value and best or x
      if best.kind == "int" and best ~= before and best ~= x then
        local a_low, a_high = range(before)
        local b_low, b_high = range(x)
        best.low, best.high = math[name](a_low, b_low), math[name](a_high, b_high)
      end
    end
    return best
  end)
end

-- ---- bit ----

local function unsigned_shift(x, count)
  local shifted = library.right_shift(library.astype(x, "uint32"), library.astype(count, "uint32"))
  return library.astype(shifted, "int32")
end

local function rotated_left(x, count)
  local back = library.bitwise_and(library.negative(count), 31)
  return library.bitwise_or(library.left_shift(x, library.bitwise_and(count, 31)), unsigned_shift(x, back))
end

add(bit.tobit, 1, function(_, x)
  return x.kind == "int" and not x.bits and x or int(word(x))
end)

add(bit.bnot, 1, function(_, x)
  return int(library.bitwise_invert(word(x)))
end)

for name, op in pairs { band = "bitwise_and", bor = "bitwise_or", bxor = "bitwise_xor" } do
  add(bit[name], 1, function(_, ...)
    local result, mask = nil, nil
    for _, x in ipairs { ... } do
      local low, high = range(x.kind == "static" and static(bit.tobit(x.value)) or x)
      result = result and library[op](result, word(x)) or word(x)
      mask = name == "band" and low and low >= 0 and math.min(mask or high, high) or mask
    end
    return int(result, mask and 0, mask)
  end)
end

for name, shift in pairs { lshift = library.left_shift, arshift = library.right_shift, rshift = unsigned_shift } do
  add(bit[name], 2, function(_, x, count)
    local places = name == "rshift" and count.kind == "static" and bit.band(count.value, 31) or 0
    local shifted = shift(word(x), library.bitwise_and(word(count), 31))
    return places > 0 and int(shifted, 0, 2 ^ (32 - places) - 1) or int(shifted)
  end)
end

add(bit.rol, 2, function(_, x, count)
  return int(rotated_left(word(x), word(count)))
end)

add(bit.ror, 2, function(_, x, count)
  return int(rotated_left(word(x), library.negative(word(count))))
end)

add(bit.bswap, 1, function(_, x)
  local even = library.bitwise_and(rotated_left(word(x), word(static(8))), 0x00ff00ff)
  return int(library.bitwise_or(even, library.bitwise_and(rotated_left(word(x), word(static(24))), -0x00ff0100)))
end)

local function call_known(cx, callee, args)
  local builtin, numbers, plain = known[callee.value], {}, {}
  for i = 1, math.max(#args, builtin.arity) do
    numbers[i] = arithmetic.number(cx, args[i] or scalars.NIL, ("a call of %s with"):format(callee.name))
    plain[#plain + 1] = numbers[i].kind == "static" and numbers[i].value or nil
  end
  if #plain < #numbers then return { builtin.compile(cx, unpack(numbers)) } end
  local results = { callee.value(unpack(plain)) }
  for i, result in ipairs(results) do
    results[i] = { kind = "static", value = result, turns = numbers[1].turns }
  end
  return results
end

-- ---- vg ----

-- The ops that make whole numbers or booleans of whole numbers, and whether those can be larger than the operands.
local MAY_GROW = {}
for may_grow, names in pairs {
  [true] = "add subtract multiply square",
  [false] = "negative absolute floor_divide remainder fmod divmod floor ceil trunc rint round minimum maximum clip "
    .. "where equal not_equal less less_equal greater greater_equal",
} do
  for name in names:gmatch("%S+") do
    MAY_GROW[registry.find_builtin(name).name] = may_grow
  end
end

local function as_operand(cx, x, name, keep_whole, dtype)
  if scalars.is_boolean(x) then return x.kind == "bool" and x.node or x.value end
  x = arithmetic.number(cx, x, ("a call of vg.%s with"):format(name))
  if x.kind == "static" then return x.value end
  return keep_whole and word(x) or node_as(x, dtype)
end

local function as_scalar(result, dtype, number)
  if type(result) ~= "cdata" then return static(result) end
  if result.dtype == "bool" then return { kind = "bool", node = result } end
  return result.dtype == "int32" and int(result) or number(library.astype(result, dtype))
end

-- A kernel is traced once, before it is known how often it will be differentiated.
local ORDER_OF_RULES = 2

-- An op is elementwise if tracing it on single values shows nothing else.
local function call_op(cx, entry, args)
  local operands, traced, keep_whole = {}, {}, entry.name:find("^bitwise") or entry.name:find("_shift$")
  local dtype, number = cx.dtype, float
  if MAY_GROW[entry.name] ~= nil then
    dtype, number = whole.precision(cx, args, MAY_GROW[entry.name])
  end
  for i, x in ipairs(args) do
    operands[i] = as_operand(cx, x, entry.name, keep_whole, dtype)
    traced[#traced + 1] = type(operands[i]) == "cdata" and operands[i] or nil
  end
  local ok, program = pcall(tracing.record, false, function()
    for i, x in ipairs(operands) do
      operands[i] = type(x) == "cdata" and tracing.input(x) or x
    end
    return { entry.body(unpack(operands, 1, #args)) }
  end, math.max(tracing.order, ORDER_OF_RULES))
  if not ok then cx:refuse("this call of vg.%s (%s)", entry.name, (tostring(program):gsub("^.-: .-: ", "", 1))) end
  ---@cast program vgpu.Program
  if program.outputs == 0 or not engine.C.vg_is_scalar_program(program.handle) then
    cx:refuse("a call of vg.%s, which cannot run inside a kernel,", entry.name)
  end
  local results = {}
  for i, result in ipairs(tracing.call(program, traced)) do
    results[i] = as_scalar(result._kind == engine.C.VG_NUMBER and result._number or result, dtype, number)
  end
  return results
end

local EFFECTFUL_GROUPS = { system = true, files = true, exchange = true, images = true, plots = true, dist = true }

---@param f function
---@return vgpu.Entry?
local function entry_of(f)
  local entry = errors.names[f] and registry.find(errors.names[f])
  if entry and entry.public ~= f then entry = registry.find_builtin(errors.names[f]) end -- the user has shadowed it
  return entry and entry.public == f and entry or nil
end

---Whether it is a function of the library's or of LuaJIT's that a kernel cannot call.
---@param f function
---@return boolean
function builtins.is_foreign(f)
  if known[f] or basics.functions[f] then return false end
  local entry = entry_of(f)
  if entry then return EFFECTFUL_GROUPS[entry.group] or false end
  local source = debug.getinfo(f, "S")
  return errors.names[f] ~= nil or source.what == "C" or source.short_src:find("^%[builtin") ~= nil
end

---The plain Lua to compile in place of f: what a user gave to vg.register, or a Bessel function.
---@param f function
---@return function?
function builtins.plain_body(f)
  local own = entry_of(f)
  if own and own.group == "libm" then return host.modules["vgpu.kernel.compiler.bessel"][own.name] end
  for _, entry in pairs(registry.registered) do
    if entry.public == f and type(entry.body) == "function" and not builtins.is_foreign(entry.body) then
      return entry.body
    end
  end
end

---@param cx vgpu.Compilation
---@param callee vgpu.Scalar a static function
---@param args vgpu.Scalar[]
---@return vgpu.Scalar[]? results nil if it is not a builtin
function builtins.call(cx, callee, args)
  if known[callee.value] then return call_known(cx, callee, args) end
  local entry = entry_of(callee.value)
  local basic = basics.functions[entry and entry.name or callee.value]
  if basic then return basic(cx, unpack(args)) end
  return entry and call_op(cx, entry, args)
end

return builtins
