-- Calls every public name with strange arguments, and lists the calls that neither return nor raise a clear error.
-- It writes files, prints and may crash, so it wants a process and a folder of its own. The file `call` there holds the
-- call under way. For a longer run: MISUSE_SEED=2 MISUSE_TRIES=1000 busted spec/core/misuse_spec.lua

local ffi = require "ffi"
local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local support = require "spec.support"
local values = require "spec.support.misuse_values"
local vg = require "vgpu"

ffi.cdef "int setitimer(int which, const long *interval_then_delay, void *old);"

local misuse = {}

local SECONDS_FOR_A_CALL, MOST_BYTES, MOST_READ = 20, 2 ^ 28, 1e5

local scope = values.scope

-- The arguments are made first, since they are not what is on trial. Then the call is made in one of these ways.
local MODES = { "eagerly", "eagerly", "eagerly", "eagerly", "under_jit", "under_grad", "under_vmap" }
function scope.eagerly(f, ...) return f(...) end
function scope.under_jit(f, ...) return vg.jit(f)(...) end
function scope.under_grad(f, ...) return vg.grad(function(...) return vg.sum(vg.real((f(...)))) end)(...) end
function scope.under_vmap(f, x, ...)
  local rest = { n = select("#", ...), ... }
  return vg.vmap(function(lane) return f(lane, unpack(rest, 1, rest.n)) end)(vg.stack { x, x })
end

--- A thing to call: `code` in terms of a1, a2, ..., the names of those, and how many of them are needed.
local function from_form(form)
  local target = { name = form, parameters = {}, is_handle = {} }
  target.code = form:gsub("([$@])([%w_]+)", function(mark, name)
    table.insert(target.parameters, name)
    target.is_handle[#target.parameters] = mark == "@"
    return "a" .. #target.parameters
  end)
  target.required = #target.parameters
  return target
end

local function from_name(name)
  local parsed = signature.parse(registry.find(name).signature)
  local target = { name = name, parameters = { unpack(parsed.names) }, required = parsed.required, is_handle = {} }
  for _ = 1, parsed.variadic and 2 or 0 do
    table.insert(target.parameters, "x")
  end
  return target
end

function misuse.targets()
  local targets, names = {}, {}
  for _, group in pairs(vg.list_ops()) do
    table.move(group, 1, #group, #names + 1, names)
  end
  table.sort(names)
  for _, name in ipairs(names) do
    if registry.find(name).name == name then table.insert(targets, from_name(name)) end
  end
  for _, form in ipairs(values.forms) do
    table.insert(targets, from_form(form))
  end
  return targets
end

local function usual(random, parameter)
  return random.pick(random.uniform() < 0.95 and values.usual[parameter] or values.tensors)
end

--- The source of each argument: a change to those of a call that worked, if there is one.
local function choose(random, target, worked)
  local args, count = {}, #target.parameters
  if count == 0 then return { random.uniform() < 0.5 and random.pick(values.strange) or nil } end
  if #worked == 0 or random.uniform() < 0.1 then
    for i, parameter in ipairs(target.parameters) do
      local is_given = i <= target.required or random.uniform() < 1 / count
      args[i] = (values.starts[target.name] or {})[i] or is_given and usual(random, parameter) or "nil"
    end
    if random.uniform() < 0.8 then return args, true end
  else
    args = { unpack(random.pick(worked)) }
  end
  repeat
    local i, is_strange = random.integer(1, count), random.uniform() < 0.85
    args[i] = is_strange and random.pick(values.strange) or usual(random, target.parameters[i])
  until random.uniform() < 0.75
  return args
end

local function compile(source) return setfenv(assert(loadstring(source, "=call")), scope) end

--- Uses a result as its owner would, since work may have been put off until then.
local function use(result, is_item)
  if vg.is_tensor(result) or vg.is_ref(result) then
    if result.size <= MOST_READ then return vg.eval(result), tostring(result) end
  elseif not is_item and type(result) == "table" and not getmetatable(result) then
    for i = 1, math.min(#result, 3) do
      use(result[i], true)
    end
  end
end

local function is_clear(message)
  return type(message) == "string"
    and not message:find("lua/vgpu/[%w_/]+%.lua:%d")
    and message:find("^%S+:%d+: [%w_.:<=#]+: %S")
    and not message:find("attempt to")
    and not message:find("bad argument")
    and not message:find("internal")
end

-- A loop that is asked for 2^40 turns rightly takes them.
local function asks_for_ever(target, args)
  local loops = target.name == "fori_loop" or target.name == "scan"
  return loops and (table.concat(args):find("2%^[2-6]%d") or table.concat(args):find("LL"))
end

local TRANSFORM_CALLS = { "($x)", "($x, $x)", "($tree)" }
local RETURNS_A_FUNCTION = "jit vmap grad value_and_grad jacfwd jacrev hessian custom_jvp custom_vjp run_state "
  .. "run_state_reference vectorize ufunc make_program discharge "

local function write_call(random, target, args)
  local names = {}
  for i = 1, #args do
    names[i] = "a" .. i
  end
  local last = #args
  while last > target.required and args[last] == "nil" do
    last = last - 1
  end
  local name = target.name == "repeat" and "repeat_" or target.name
  local code = target.code or ("vg.%s(%s)"):format(name, table.concat(names, ", ", 1, last))
  if (" " .. RETURNS_A_FUNCTION):find(" " .. target.name .. " ", 1, true) then
    code = code .. random.pick(TRANSFORM_CALLS):gsub("%$(%a+)", function(parameter)
      args[#args + 1] = random.uniform() < 0.3 and random.pick(values.strange) or usual(random, parameter)
      names[#args] = "a" .. #args
      return names[#args]
    end)
  end
  return ("function(%s) return same(%s) end"):format(table.concat(names, ", "), code)
end

-- vg.stats() would cost more than most calls do.
local function peak_bytes()
  local bytes = ffi.new("int64_t[1]")
  assert(require("vgpu.core.engine").C.vg_stat(bytes, "peak_bytes") == 0)
  return tonumber(bytes[0])
end

-- All but eval return what the user's own function did.
local GIVES_ITS_ARGUMENT =
  { eval = true, custom_jvp = true, custom_vjp = true, tree_map = true, keep = true, scope = true }

local function is_among(result, given, count)
  for i = 1, vg.is_tensor(result) and count or 0 do
    if rawequal(result, given[i]) then return true end
  end
end

local function has_handles(target, given)
  for i, wanted in ipairs(target.is_handle) do
    if wanted and not vg.is_tensor(given[i]) and not vg.is_ref(given[i]) then return false end
  end
  return true
end

--- Returns what was wrong, if anything, and whether the call returned.
local function try(random, target, args, mode, journal)
  local body, sources = write_call(random, target, args), table.concat(args, ", ")
  local given = { compile("return " .. sources)() }
  if asks_for_ever(target, args) or not has_handles(target, given) then return end
  local call = ("%s(%s)"):format(mode, table.concat({ body, unpack(args) }, ", "))
  journal(call)
  local peak = peak_bytes()
  local chunk = compile(("local use = ... use((%s(%s, select(2, ...))))"):format(mode, body))
  local first
  local ok, result = pcall(chunk, function(value)
    first = value
    use(value)
  end, unpack(given, 1, #args))
  if mode == "eagerly" and is_among(first, given, #args) and not GIVES_ITS_ARGUMENT[target.name] then
    return call .. " --> the handle that it was given, which free would take from both"
  end
  if peak_bytes() > math.max(peak, MOST_BYTES) then return call .. " --> a huge allocation" end
  return not ok and not is_clear(result) and ("%s --> %s"):format(call, tostring(result):sub(1, 200)), ok
end

-- The seconds are those of CPU time, so that a busy machine changes nothing; 0 is never.
local function die_after(seconds)
  local PROFILING = 2
  assert(ffi.C.setitimer(PROFILING, ffi.new("long[4]", 0, 0, math.floor(seconds), seconds % 1 * 1e6), nil) == 0)
end

-- A target's calls stay the same when others are added.
local function seed_for(name, seed)
  for i = 1, #name do
    seed = (seed * 31 + name:byte(i)) % 2 ^ 31
  end
  return seed
end

--- Options: `seed`, `tries` for each target, and `targets` (all by default). Returns the faults, as lines, and the
--- share of the calls that returned.
function misuse.run(options)
  local faults, returned, file = {}, 0, assert(io.open("call", "w"))
  local settings, printing, targets = vg.config(), vg.get_printoptions(), options.targets or misuse.targets()
  local function journal(call)
    assert(file:seek("set") and file:write(call, "\n") and file:flush())
    die_after(options.seconds or SECONDS_FOR_A_CALL)
  end
  for _, target in ipairs(targets) do
    local random, worked = support.random(seed_for(target.name, options.seed)), {}
    for _ = 1, options.tries do
      local args, is_usual = choose(random, target, worked)
      local kept = { unpack(args) }
      local fault, ok = try(random, target, args, is_usual and "eagerly" or random.pick(MODES), journal)
      faults[#faults + 1], returned = fault or nil, returned + (ok and 1 or 0)
      if ok and (is_usual or random.uniform() < 0.1) then table.insert(worked, kept) end
      if target.name == "config" then vg.config(settings) end
      if target.name == "set_printoptions" then vg.set_printoptions(printing) end
    end
  end
  die_after(0)
  file:close()
  return faults, returned / (#targets * options.tries)
end

return misuse
