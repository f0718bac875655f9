-- What vmap is compared with: a plain loop over the rows. And random functions with nested control flow to map.

local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local lanes = {}

--- vmap as a loop. `axes` has an axis or false for each argument; the results are stacked along their first.
function lanes.loop(f, axes, ...)
  local args, rows, size = { ... }, {}, nil
  for i, axis in ipairs(axes) do
    rows[i] = axis and vg.moveaxis(args[i], axis, 1)
    size = size or (axis and #rows[i])
  end
  local columns = {}
  for lane = 1, size do
    local own = {}
    for i, arg in ipairs(args) do
      own[i] = axes[i] and rows[i][{ { lane } }]:squeeze(1) or arg
    end
    for i, result in ipairs { f(unpack(own)) } do
      columns[i] = columns[i] or {}
      columns[i][lane] = vg.asarray(result)
    end
  end
  for i, column in ipairs(columns) do
    columns[i] = vg.stack(column)
  end
  return unpack(columns)
end

--- Asserts that two lists of tensors agree in dtype, shape and elements. It compares on the host.
function lanes.agree(got, want, tolerance)
  assert(#got == #want and #want > 0, ("got %d results, want %d"):format(#got, #want))
  for i, wanted in ipairs(want) do
    local x, y = vg.asarray(got[i]), vg.asarray(wanted)
    local function describe(z)
      return ("%s {%s}"):format(z.dtype, table.concat(z.shape, ", "))
    end
    assert(describe(x) == describe(y), ("result %d is %s, not %s"):format(i, describe(x), describe(y)))
    x, y = x:reshape({ x.size }):tolist(), y:reshape({ y.size }):tolist()
    for k, b in ipairs(y) do
      local a = x[k]
      local is_close = type(b) == "number" and math.abs(a - b) <= (tolerance or 1e-11) * (1 + math.abs(b))
      if not (a == b or (a ~= a and b ~= b) or (is_close and b * 0 == 0)) then
        error(("element %d of result %d is %s, not %s"):format(k, i, tostring(a), tostring(b)), 2)
      end
    end
  end
end

local random = support.random(5)

--- Starts the samples afresh, and returns their generator.
function lanes.seed(seed)
  random = support.random(seed)
  return random
end

--- A tensor of this shape, with values from -2 to 2.
function lanes.sample(...)
  local shape = { ... }
  return vg.array(random.list(tensors.size(shape), function()
    return random.uniform(-2, 2)
  end)):reshape(shape)
end

function lanes.positions(list)
  return vg.array(list, "int32")
end
function lanes.identity(...)
  return ...
end

--- Compares vmap, with and without jit, with the loop.
function lanes.check(f, axes, ...)
  local want, mapped = { lanes.loop(f, axes, ...) }, vg.vmap(f, { in_axes = axes })
  lanes.agree({ mapped(...) }, want)
  lanes.agree({ vg.jit(mapped)(...) }, want)
end

--- Maps each non-empty subset of the arguments, and shares the first row of the others.
function lanes.check_subsets(f, ...)
  for subset = 1, 2 ^ select("#", ...) - 1 do
    local axes, args = {}, { ... }
    for i, arg in ipairs(args) do
      axes[i] = bit.band(subset, 2 ^ (i - 1)) ~= 0 and 1
      args[i] = axes[i] and arg or arg[{ { 1 } }]:squeeze(1)
    end
    lanes.agree({ vg.vmap(f, axes)(unpack(args)) }, { lanes.loop(f, axes, unpack(args)) })
  end
end

-- Each statement changes v (a vector) or the Refs r (one for each lane) and total (shared), in one of the ways that
-- an idle lane could get wrong. k and n are a lane's own whole numbers, from -2 to 7; w and m are shared.
local SIMPLE = {
  "v = (v * w + 0.3):sin()",
  "v = m:matmul(v):tanh()",
  "v = v:matmul(m):cos() + v:max() / 4",
  "v = v:cumsum() / 3 - v:flip()",
  "v = v:at(vg.remainder(k, 4) + 1):set(w:sum())",
  "v = v:sin() + r:get():cos()",
  "r:set(v:cos())",
  "r:addupdate(v[2], vg.remainder(n, 4) + 1)",
  "v = v:at(1):add(r:swap(v[3], vg.remainder(k + n, 4) + 1):sin())",
  "total:addupdate(v:sin())",
  "total:addupdate(v:sum():cos(), vg.remainder(k, 4) + 1)",
  "v = vg.cond(vg.logical_and(k:ge(1), k:le(4)), function() return v * w[k] + v[k] end, function() return v end)",
  "v = vg.cond(vg.logical_and(n:ge(1), n:le(3)), function() return v:at(vg.ds(n, 2)):add(1) end,"
    .. " function() return v end)",
  "v = vg.cond(v[1]:gt(0), function() return (v[1] * w:exp()):sqrt() + v end, function() return v:cos() end)",
  "v = vg.cond(v[2]:gt(0), function() return (v[2]:log() * v):matmul(m):sin() end, function() return v * w end)",
}

-- Each @ is a block of further statements.
local COMPOUND = {
  "v = vg.cond(v:sum():gt(0.5), function(v) @ return v end, function(v) @ return v end, v)",
  "v = vg.cond(k:gt(n), function(v) @ return v end, function(v) return v end, v)",
  "v = vg.cond(w:sum():gt(0), function(v) @ return v end, function(v) @ return v end, v)",
  "v = vg.switch(vg.remainder(k, 3) + 1, { function(v) @ return v end, function() return w end,"
    .. " function(v) @ return v end }, v)",
  "v = vg.fori_loop(1, 2, function(i, v) v = v + i / 8 @ return v end, v)",
  "v = vg.fori_loop(1, 2, function(_, u) local v = v + u / 2 @ return v end, w)",
  "v = select(2, vg.scan(function(v, x) v = v + x @ return v, v:sum() end, v, w, { reverse = true })) / 4",
  "v = vg.while_loop(function(c) return c.k:le(4) end,"
    .. " function(c) local v = c.v + w[c.k] @ return { k = c.k + 2, v = v } end,"
    .. " { k = vg.maximum(k, 1), v = v }, { max_steps = 2 }).v",
}
local FORWARD_ONLY =
  "v = vg.fori_loop(vg.maximum(k, 1), vg.minimum(n, 4), function(i, v) v = v * v[i]:cos() @ return v end, v)"

local function block(depth, compound)
  local lines = {}
  for i = 1, random.integer(1, 2) do
    local is_simple = depth == 0 or random.uniform() < 0.35
    lines[i] = random.pick(is_simple and SIMPLE or compound):gsub("@", function()
      return "\n" .. block(depth - 1, compound) .. "\n"
    end)
  end
  return table.concat(lines, "\n")
end

--- A random f(v, k, n, w, m, total), which returns two vectors, and its source.
function lanes.random_function(depth, for_reverse_mode)
  local compound = for_reverse_mode and COMPOUND or { FORWARD_ONLY, FORWARD_ONLY, unpack(COMPOUND) }
  local source =
    "local vg = ... return function(v, k, n, w, m, total) local r = vg.ref(v / 2)\n%s\nreturn v, r:get() end"
  source = source:format(block(depth, compound))
  return assert(loadstring(source))(vg), source
end

return lanes
