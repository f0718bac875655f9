-- Random graphs with several results, as Lua source, and a check that they give what their ops give one at a time.
--
-- Each line is computed alone as it is written, which settles its shape and dtype and gives the answer to compare with.
-- A value is exact, a small whole number whatever the order of its sums, until a division or a library function gives
-- it `slack`: the error that it may have. Only exact values go where a small error would make a large one.

local ffi = require "ffi"
local support = require "spec.support.init"
local vg = require "vgpu"

local graphs = {}

local LARGEST, MOST_ELEMENTS = 64, 200000
local DTYPES = { "float32", "float32", "float32", "float64", "float64", "float64", "float16", "bfloat16", "complex64",
  "complex128", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64" }
local ROUNDING = { float16 = 4e-3, bfloat16 = 3e-2, float32 = 2e-5, float64 = 1e-12, complex64 = 2e-5,
  complex128 = 1e-12 }

-- On both sides of the lanes, a short axis, the segments, the longest row and a chunk.
local LENGTHS = { 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 127, 129, 255, 256, 257, 511, 513,
  1024, 2047, 2049, 2080, 4097, 8192, 8193, 16384, 65537, 131073 }
-- A concatenation is read in pieces from 16K elements, and large work is cut into chunks and shared among threads.
local SIZES = { tiny = { 1, 24 }, small = { 1, 2500 }, medium = { 8000, 40000 }, large = { 60000, 140000 } }

local function list(numbers) return "{ " .. table.concat(numbers, ", ") .. " }" end
local function is_complex(v) return v.x.dtype:find("complex") end
local function is_exact(v) return v.slack == 0 and not is_complex(v) end
local function is_whole(v) return v.slack == 0 end

local function magnitude(x) return x.size == 0 and 0 or x:astype("complex128"):abs():max():item() end

local Writer = {}
Writer.__index = Writer

function Writer:chance(p) return self.random.uniform() < p end
function Writer:pick(choices) return self.random.pick(choices) end
function Writer:axis(v) return self.random.integer(1, v.x.ndim) end

function Writer:shuffled(count)
  local order = {}
  for i = 1, count do table.insert(order, self.random.integer(1, i), i) end
  return order
end

function Writer:shape(low, high)
  while true do
    local shape, size = {}, 1
    for d = 1, self:pick { 1, 2, 2, 2, 3, 3, 4 } do
      shape[d] = self:pick(LENGTHS)
      size = size * shape[d]
    end
    if size >= low and size <= high then return shape end
  end
end

function Writer:remember(name, x, slack)
  local v = { name = name, x = x, slack = slack }
  self.pool[#self.pool + 1] = v
  return v
end

-- Its axes lie in memory in any order, and sometimes backwards.
function Writer:input(shape, dtype)
  local order, stored, back, size = self:chance(0.25) and self:shuffled(#shape), {}, {}, 1
  for d = 1, #shape do
    local axis = order and order[d] or d
    stored[d], back[axis], size = shape[axis], d, size * shape[axis]
  end
  local counting = vg.arange(size, { dtype = "int64" }) + self.random.integer(0, 1000)
  local x = counting * counting % 10007 % 11 - (dtype:find("^u") and 0 or 4)
  if dtype:find("complex") then x = vg.complex(x, counting % 5 - 2) end
  x = vg.frombuffer(x:astype(dtype):tobytes(), { dtype = dtype, shape = stored })
  if order then x = x:transpose(back) end
  self.inputs[#self.inputs + 1] = self:chance(0.1) and x:flip() or x
  return self:remember(("x[%d]"):format(#self.inputs), self.inputs[#self.inputs], 0)
end

-- The name of a number that is traced under jit.
function Writer:traced(number)
  self.numbers[#self.numbers + 1] = number
  return ("k[%d]"):format(#self.numbers)
end

-- Mostly a recent one, so that chains grow. nil if none suits.
function Writer:value(suits)
  for _ = 1, 20 do
    local v = self:chance(0.5) and self.pool[#self.pool - self.random.integer(0, 1)] or self:pick(self.pool)
    if v and (not suits or suits(v)) then return v end
  end
end

-- A value that broadcasts to v's shape.
function Writer:partner(v, suits)
  local found = self:chance(0.85) and self:value(function(other)
    if other == v or other.x.ndim > v.x.ndim then return false end
    for d = 0, other.x.ndim - 1 do
      local length = other.x.shape[other.x.ndim - d]
      if length ~= 1 and length ~= v.x.shape[v.x.ndim - d] then return false end
    end
    return not suits or suits(other)
  end)
  if found then return found end
  local shape = {}
  for d, length in ipairs(v.x.shape) do shape[d] = self:chance(0.3) and 1 or length end
  return self:input(shape, is_complex(v) and "float32" or v.x.dtype)
end

local function is_refusal(message)
  for _, words in ipairs { "bool", "complex", "of no elements" } do
    if message:find(words) then return true end
  end
  return false
end

-- Computes a line in which A and B stand for the values. `gain` bounds how much it magnifies their errors, and is given
-- only if it rounds. A line that the dtypes do not allow is dropped.
function Writer:line(text, a, b, gain)
  text = text:gsub("%f[%w][AB]%f[%W]", { A = a.name, B = b and b.name })
  local run = assert(loadstring("local vg, x, k, v = ... return " .. text))
  local ok, x = pcall(run, vg, self.inputs, self.numbers, self.values)
  assert(ok or is_refusal(tostring(x)), x)
  if not ok or not vg.is_tensor(x) or x.size > MOST_ELEMENTS or x.size == 0 then return nil end
  local most = magnitude(vg.eval(x))
  if most ~= most or most == math.huge then return nil end
  local slack = a.slack + (b and b.slack or 0)
  if gain or slack > 0 then
    local scale = most + magnitude(a.x) + (b and magnitude(b.x) or 0) + 1
    slack = (gain or 1) * (slack + ROUNDING[ROUNDING[x.dtype] and x.dtype or "float64"] * scale)
  end
  self.values[#self.values + 1] = x
  local v = { name = ("v[%d]"):format(#self.values), x = x, slack = slack }
  self.lines[#self.lines + 1] = ("%s = %s -- %s %s"):format(v.name, text, x.dtype, list(x.shape))
  self.made[#self.made + 1], a.is_used, (b or a).is_used = v, true, true
  if most > LARGEST then return is_exact(v) and self:line("A % 13", v) or nil end
  self.pool[#self.pool + 1] = v
  return v
end

-- An index that takes the whole of every axis but one.
local function along(axis, entry) return "{ " .. ("{}, "):rep(axis - 1) .. entry .. " }" end

local function has_axes(v) return v.x.ndim > 0 end
local function is_plain(v) return has_axes(v) and is_exact(v) end
local function is_real(v) return not is_complex(v) end
local function is_float(v) return has_axes(v) and v.x.dtype:find("^float[36]") end

function Writer:axes(v)
  local axes = {}
  for d = 1, v.x.ndim do axes[#axes + 1] = self:chance(0.4) and d or nil end
  return #axes > 0 and axes or { self:chance(0.6) and v.x.ndim or self:axis(v) }
end

local function count_along(v, axes)
  local count = 1
  for _, axis in ipairs(axes) do count = count * v.x.shape[axis] end
  return count
end

-- For each kind of step, what its first value must be and how it is written.
local STEPS = {}
local function step(weight, suits, write)
  for _ = 1, weight do STEPS[#STEPS + 1] = { suits = suits, write = write } end
end

step(5, nil, function(w, a) w:line(w:pick { "A + B", "A - B", "B - A * 2" }, a, w:partner(a)) end)
step(2, is_whole, function(w, a) w:line("A * B", a, w:partner(a, is_whole)) end)
step(1, is_real, function(w, a) w:line("vg.maximum(A, B)", a, w:partner(a, is_real)) end)
step(1, is_complex, function(w, a) w:line(w:pick { "vg.real(A)", "vg.imag(A) + vg.real(A)", "A:conj()" }, a) end)
step(1, is_float, function(w, a) w:line("vg.complex(A, B)", a, w:partner(a, is_real)) end)

step(2, is_exact, function(w, a)
  local forms = { "A:gt(B)", "vg.where(A:lt(2), B, A)", "vg.logical_or(A:eq(1), B:gt(2))", "A % 3 + B",
    "vg.floor_divide(A, 3) + B", "vg.bitwise_xor(A, B)" }
  w:line(w:pick(forms), a, w:partner(a, is_exact))
end)

step(1, is_exact, function(w, a) w:line(("A:abs():astype(%q)"):format(w:pick(DTYPES)), a) end)

step(4, function(v) return ROUNDING[v.x.dtype] and is_real(v) end, function(w, a)
  local forms = { "A:tanh()", "A:sin()", "(-A:abs()):exp()", "(A:abs() + 1):log()", "(A:abs() + 1):sqrt()", "A:erf()",
    "(A:abs() + 1) ^ -1.5", "A / 3", "vg.arctan2(A, B:abs() + 1)", "(A:abs() + 1) ^ -B:tanh():abs()", "A:cos() + B" }
  local form = w:pick(forms)
  w:line(form, a, form:find("B") and w:partner(a, is_real) or nil, 2)
end)

step(1, is_complex, function(w, a) w:line(w:pick { "A:abs()", "A / (2 + 1i)" }, a, nil, 2) end)

-- Siblings over the same axes, which may be spread back over them.
step(5, has_axes, function(w, a)
  local axes, spreads = w:axes(a), w:chance(0.5)
  local options = ("{ axis = %s, keepdims = %s }"):format(list(axes), spreads or w:chance(0.3))
  for _ = 1, w.random.integer(1, 3) do
    local name = w:pick { "sum", "sum", "max", "min", "mean" }
    local gain = name == "mean" and 2 or name == "sum" and a.slack > 0 and count_along(a, axes) or nil
    local total = w:line(("A:%s %s"):format(name, options), a, nil, gain)
    a = total and spreads and w:line("A - B", a, total) or a
  end
end)

step(2, is_plain, function(w, a)
  local holed = "vg.where(A:eq(5), vg.nan, A:astype('float32'))"
  local forms = { "A:argmax(%d)", "A:argmin(%d)", holed .. ":argmax(%d)", holed .. ":min(%d):isnan()",
    "A:gt(5):any(%d)", "A:lt(6):all(%d)", "vg.where(A:gt(4), -1, 1):astype(A.dtype):prod(%d)",
    "(A %% 2):astype('int32'):cumsum(%d)" }
  w:line(w:pick(forms):format(w:axis(a)), a)
end)

step(2, is_float, function(w, a)
  local forms = { "A:softmax { axis = %d }", "A:log_softmax { axis = %d }", "A:logsumexp(%d)", "A:tanh():var(%d)" }
  w:line(w:pick(forms):format(w:chance(0.6) and a.x.ndim or w:axis(a)), a, nil, 4)
end)

step(3, has_axes, function(w, a)
  local forms = { "A[{1,-2}] + A[{2,-1}]", "A[{1,-3}] - A[{2,-2}] + A[{3,-1}]", "A + A[{-1,1,-1}]", "A[{1,-1,2}]",
    "A[{-1,1,-3}]", "A[{2,-1}]", "A[-1]", "A - A[{1}]" }
  local axis = w:axis(a)
  w:line(w:pick(forms):gsub("%[(.-)%]", function(entry) return "[" .. along(axis, entry) .. "]" end), a)
end)

step(2, has_axes, function(w, a) w:line(("A:transpose %s"):format(list(w:shuffled(a.x.ndim))), a) end)

step(3, has_axes, function(w, a)
  local shape, left = {}, a.x.size
  for _ = 1, w.random.integer(0, 3) do
    local length = w:chance(0.5) and w:pick(a.x.shape) or w:pick { 1, 2, 3, 4, 5, 8, 16 }
    if left % length == 0 then shape[#shape + 1], left = length, left / length end
  end
  table.insert(shape, w.random.integer(1, #shape + 1), left)
  w:line(("A:reshape %s"):format(list(shape)), a)
end)

step(4, has_axes, function(w, a)
  local axis, widths = w:axis(a), {}
  for d = 1, a.x.ndim do widths[d] = (d == axis or w:chance(0.3)) and list { w:pick { 0, 1, 2 }, 1 } or "{ 0, 0 }" end
  local forms = { "A:roll(1, D)", "A:roll(-1, D) + A:roll(2, D)", "A:roll(5)", "vg.pad(A, " .. list(widths) .. ")",
    "vg.concatenate({ A, A - B }, D)", "vg.concatenate({ A[" .. along(axis, "{ 1 }") .. "], A + B }, D)",
    "vg.stack({ A, A + B, A }, D)", "vg.stack({ A + B, A }, -1)", "vg.repeat_(A, 2, D)", "vg.tile(A, 2)" }
  local form = w:pick(forms):gsub("D", axis)
  w:line(form, a, form:find("B") and w:partner(a) or nil)
end)

-- Gathers and scatters, at positions that are computed.
step(3, has_axes, function(w, a)
  local axis = w:axis(a)
  local length = a.x.shape[axis]
  local source = w:input({ w:chance(0.6) and length or w:pick { 1, 3, 40 } }, w:pick { "int32", "int64" })
  local index = along(axis, ("(B * 37 + vg.arange(#B):astype(B.dtype)) %% %d + 1"):format(length))
  local forms = { "A[I]", "A[I] + 1", "A:at(I):add(A[I])", "A:at(I):set(A:flip()[I] + 1)", "A:at(I):max(2)" }
  w:line(w:pick(a.slack > 0 and { "A[I]" } or forms):gsub("I", function() return index end), a, source)
end)

-- Windows and writes, at known places and at traced ones.
step(3, has_axes, function(w, a)
  local axis = w:axis(a)
  local length = a.x.shape[axis]
  local size = w:pick { 1, math.ceil(length / 2), math.max(1, length - 1) }
  local function window()
    local start = w.random.integer(1, length - size + 1)
    return along(axis, ("vg.ds(%s, %d)"):format(w:chance(0.6) and w:traced(start) or start, size))
  end
  local forms = { "A[J]", "A[I] + A[J]", "A:at(I):set(A[J])", "A:at(I):add(A[J] + A[I])", "A:at(I):set(1) + A" }
  w:line(w:pick(forms):gsub("[IJ]", { I = window(), J = window() }), a)
end)

-- Run-time lengths, from 0 up to the whole axis.
step(3, is_plain, function(w, a)
  local axis, other = w:axis(a), w:axis(a)
  local length = a.x.shape[axis]
  local last = w:traced(math.min(length, w:pick { 0, 1, 15, 17, 33, 2049, length, w.random.integer(0, length) }))
  local forms = { "A[I]:sum(D)", "(A[I] * A[I] % 5):sum()", "A[I]:max { axis = D, initial = 1 }", "A[I]:argmax(D)",
    "A:at(I):set(A[I] + A[I])", "(A[I] - A[I]:max { axis = E, keepdims = true }):sum(D)", "A:at(I):add(A:flip()[I])" }
  w:line(w:pick(forms):gsub("[IDE]", { I = along(axis, "{ 1, " .. last .. " }"), D = axis, E = other }), a)
end)

step(2, function(v) return is_whole(v) and v.x.ndim >= 2 and not v.x.dtype:find("16") end, function(w, a)
  local inner = a.x.shape[a.x.ndim]
  local b = w:input(w:pick { { inner }, { inner, 1 }, { inner, 2 }, { inner, 3 } }, a.x.dtype)
  w:line("A:matmul(B)", a, b)
end)

-- Loops and branches whose values change places, stay, or are given twice.
step(2, function(v) return is_plain(v) and v.x.dtype ~= "bool" end, function(w, a)
  local forms = { "c[1]", "c[2]", "c[3]", "c[2]", "c[1]", "A", "c[1]:flip()", "(c[2] + c[3]) % 5", "c[3]:at(1):set(2)",
    "c[1]:at(-1):set(c[2][1])", "c[2]:roll(1, 1)" }
  local function shuffle() return list { w:pick(forms), w:pick(forms), w:pick(forms) } end
  local function branches()
    return ("vg.cond(vg.equal(i %% 2, 1), function(c) return %s end, function(c) return %s end, %s)"):format(shuffle(),
      shuffle(), shuffle())
  end
  local loop = "vg.stack(vg.fori_loop(1, %s, function(i, c) return %s end, { A, A %% 3, A:flip() }))"
  w:line(loop:format(w:traced(w.random.integer(0, 4)), w:chance(0.5) and branches() or shuffle()), a)
end)

--- A graph: its `source`, which takes (vg, inputs, numbers), those `inputs` and `numbers`, and the `results` to expect.
--- The size is "tiny", "small", "medium" or "large".
function graphs.generate(seed, size)
  local w = setmetatable({ random = support.random(seed), inputs = {}, numbers = {}, values = {} }, Writer)
  w.pool, w.made, w.lines = {}, {}, { "local vg, x, k = ... local v = {}" }
  local shape = w:shape(unpack(SIZES[size]))
  for _ = 1, 2 do w:input(shape, w:pick(DTYPES)) end
  local wanted = w.random.integer(5, 14)
  while #w.made < wanted do
    local chosen = w:pick(STEPS)
    local a = w:value(chosen.suits)
    if a then chosen.write(w, a) end
  end
  local results, names = {}, {}
  for _, v in ipairs(w.made) do
    if not v.is_used or w:chance(0.1) then results[#results + 1], names[#names + 1] = v, v.name end
  end
  for i, x in ipairs(w.inputs) do w.lines[#w.lines + 1] = ("-- x[%d]: %s %s"):format(i, x.dtype, list(x.shape)) end
  w.lines[#w.lines + 1] = ("return %s -- k = %s"):format(list(names), list(w.numbers))
  return { source = table.concat(w.lines, "\n"), inputs = w.inputs, numbers = w.numbers, results = results }
end

---- Running ----

local function digest(x)
  local bytes, hash = x:tobytes() .. "\0\0\0", 0ULL
  local words = ffi.cast("const uint32_t *", bytes)
  for i = 0, math.floor(#bytes / 4) - 1 do hash = hash * 1099511628211ULL + words[i] end
  return bit.tohex(hash + #bytes)
end

local function difference(got, want)
  if got.dtype ~= want.x.dtype or list(got.shape) ~= list(want.x.shape) then return math.huge end
  if got:tobytes() == want.x:tobytes() then return 0 end
  return magnitude(got:to("cpu"):astype("complex128") - want.x:astype("complex128"))
end

local function run_all(batch, inputs, numbers)
  local results = {}
  for i, graph in ipairs(batch) do results[i] = graph.run(vg, inputs[i], numbers[i]) end
  return results
end

-- The last turn has the true inputs. They are carried, so that its kernels may write over them.
local function run_in_a_loop(batch, inputs, numbers, turns)
  local flipped = vg.tree_map(function(x) return x:flip() end, inputs)
  local blanks = {}
  for i, graph in ipairs(batch) do
    blanks[i] = {}
    for r, want in ipairs(graph.results) do blanks[i][r] = vg.zeros(want.x.shape, want.x.dtype) end
  end
  local function turn(_, carry) return { inputs, run_all(batch, carry[1], numbers) } end
  return vg.fori_loop(1, turns, turn, { flipped, blanks })[2]
end

local FORMS = {
  deferred = function(batch) return function(inputs, numbers) return vg.eval(run_all(batch, inputs, numbers)) end end,
  jit = function(batch) return vg.jit(function(inputs, numbers) return run_all(batch, inputs, numbers) end) end,
  loop = function(batch) return vg.jit(function(...) return run_in_a_loop(batch, ...) end) end,
}

local function code_loaded() return vg.stats().compiles + vg.stats().disk_hits + vg.stats().cache_hits end

--- Raises unless the graphs of these seeds, as one program, give what their ops give one at a time, and the same bits
--- on each of `options.threads`. `options.form` is "deferred", "jit" or "loop", and `options.device` is where it runs.
--- With `options.hot`, it is first called until it has been compiled. Returns a digest of each graph's results.
function graphs.check(first, last, size, options)
  local batch, inputs, numbers, digests = {}, {}, {}, {}
  for i = 1, last - first + 1 do
    batch[i] = graphs.generate(first + i - 1, size)
    batch[i].run, numbers[i] = assert(loadstring(batch[i].source, "=graph")), batch[i].numbers
    inputs[i] = vg.tree_map(function(x) return x:to(options.device or "cpu") end, batch[i].inputs)
  end
  local run = FORMS[options.form](batch)
  if options.hot then
    local before, calls = code_loaded(), 0
    while code_loaded() == before do
      calls = calls + 1
      assert(calls < 500, "the program was never compiled")
      run(inputs, numbers, 2)
    end
  end
  for _, threads in ipairs(options.threads) do
    vg.config { threads = threads }
    for i, results in ipairs(run(inputs, numbers, 2)) do
      local function expect(holds, what)
        if holds then return end
        error(("seed %d, %s, on %d thread(s): %s\n%s"):format(first + i - 1, size, threads, what, batch[i].source), 0)
      end
      local parts = {}
      for r, want in ipairs(batch[i].results) do
        local distance = difference(results[r], want)
        expect(distance <= want.slack, ("%s is out by %g, not %g"):format(want.name, distance, want.slack))
        parts[r] = digest(results[r]):sub(-8)
      end
      local line = ("seed %d: %s"):format(first + i - 1, table.concat(parts, " "))
      expect(line == (digests[i] or line), "the bits changed with the number of threads")
      digests[i] = line
    end
  end
  return table.concat(digests, "\n")
end

return graphs
