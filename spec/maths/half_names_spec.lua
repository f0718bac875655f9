-- Walks every name that takes halves: its result, and its derivative, must be those of float32, rounded once.

local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local support = require "spec.support"
local vg = require "vgpu"

-- These groups compute nothing from tensors, or take functions.
local PASSED_OVER = " control dist exchange files fitting images kernels plots programs random refs system testing "
  .. "transforms types "

-- The neighbours of a half are other halves, and these give bits, or cast.
local OWN_TO_THE_DTYPE = { nextafter = true, spacing = true, tobytes = true, data = true, free = true, half = true }

-- Without a key, no two calls of it give the same.
local RANDOM = { dropout = true }

-- For the names whose operands are not simply all of their required arguments. m is a matrix, and v a vector.
local CALLS = {
  { "addcdiv", function(m) return vg.addcdiv(m(), m(), m(), 0.3) end },
  { "addmm", function(m) return vg.addmm(m(), m(), m(), 0.3, 0.7) end },
  { "average", function(m) return vg.average(m(), 1, m()) end },
  { "conv1d", function(m, v) return vg.conv1d(m(), m():reshape(4, 4, 1), v()) end },
  { "conv2d", function(m, v) return vg.conv2d(m():reshape(4, 2, 2), m():reshape(4, 4, 1, 1), v()) end },
  { "avg_pool1d", function(m) return vg.avg_pool1d(m(), 3) end },
  { "avg_pool2d", function(m) return vg.avg_pool2d(m():reshape(1, 4, 4), 3, 1, 1) end },
  { "angle", function(m) return vg.angle(-m(), true) end },
  { "cov", function(m, v) return vg.cov(m(), { aweights = v(), dtype = m().dtype }) end },
  { "corrcoef", function(m) return vg.corrcoef(m(), { dtype = m().dtype }) end },
  { "cross", function(m) return vg.cross(m()[{ {}, { 1, 3 } }], m()[{ {}, { 1, 3 } }]) end },
  { "cross_entropy", function(m, v) return vg.cross_entropy(m(), { 2, 4, 1, 1 }, v(), { label_smoothing = 0.3 }) end },
  { "batch_norm", function(m, v) return vg.batch_norm(m(), { weight = v(), bias = v(), training = true }) end },
  { "conv_transpose2d", function(m) return vg.conv_transpose2d(m():reshape(4, 2, 2), m():reshape(4, 1, 2, 2)) end },
  { "dropout", function(m) return vg.dropout(m(), 0.3, { key = vg.random.key(1) }) end },
  { "interpolate", function(m) return vg.interpolate(m():reshape(1, 1, 4, 4), 7, { mode = "bicubic" }) end },
  { "layer_norm", function(m, v) return vg.layer_norm(m(), v(), v()) end },
  { "rms_norm", function(m, v) return vg.rms_norm(m(), v()) end },
  { "optim.clip_by_global_norm", function(m) return vg.optim.clip_by_global_norm({ m(), m() }, 0.3)[2] end },
  { "diff", function(m) return vg.diff(m(), 3) end },
  { "einsum", function(m) return vg.einsum("ij,jk,kl->il", m(), m(), m()) end },
  { "einsum", function(m) return vg.einsum("ij,kl->ik", m(), m()) end },
  { "elu", function(m) return vg.elu(-m(), 0.3) end },
  { "gelu", function(m) return vg.gelu(-m(), false) end },
  { "gradient", function(m) return vg.gradient(m(), 0.3, { axis = 1, edge_order = 2 }) end },
  { "linalg.multi_dot", function(m) return vg.linalg.multi_dot { m(), m(), m() } end },
  { "linalg.matrix_power", function(m) return vg.linalg.matrix_power(m(), 3) end },
  { "linalg.matrix_power", function(m) return vg.linalg.matrix_power(m(), -2) end },
  { "linspace", function(_, v) return vg.linspace(v(), v(), 7) end },
  { "nanstd", function(m) return vg.nanstd(m(), { ddof = 1 }) end },
  { "norm", function(m) return vg.norm(m(), 3) end },
  { "pad", function(m) return vg.pad(m(), 5, "reflect", { reflect_type = "odd" }) end },
  { "pad", function(m) return vg.pad(m(), 2, "mean") end },
  { "pad", function(m) return vg.pad(m(), 3, "linear_ramp") end },
  { "percentile", function(m) return vg.percentile(m(), 30, 1) end },
  { "prod", function(m) return vg.prod(m(), { axis = 1, initial = 0.75 }) end },
  { "quantile", function(m) return vg.quantile(m(), 0.3, 1) end },
  { "round", function(m) return vg.round(m(), 1) end },
  { "segment_sum", function(m) return vg.segment_sum(m(), { 1, 1, 1, 2 }, 2) end },
  { "sum", function(m) return vg.sum(m(), { axis = 1, initial = 0.75 }) end },
  { "trapezoid", function(m, v) return vg.trapezoid(m(), v()) end },
  { "unwrap", function(m) return vg.unwrap(m():ravel(), { period = 0.3 }) end },
}

--- Calls f with makers of operands. They take their elements from the rows of `pool`, one after another.
local function call(f, pool)
  local used = 0
  local function matrix()
    used = used + 1
    return pool[used]
  end
  return f(matrix, function() return matrix()[1] end)
end

local function is_half(y) return vg.is_tensor(y) and y.dtype == "float16" end

--- The ways to call a name with a matrix or a vector for each required argument.
local function plain_calls(name)
  local count, calls = signature.parse(registry.find(name).signature).required, {}
  for form = 1, count > 0 and 2 or 0 do
    calls[form] = function(...)
      local make, args = select(form, ...), {}
      for i = 1, count do args[i] = make() end
      return vg.dispatch(name, unpack(args))
    end
  end
  return calls
end

local random = support.random(3)
local function pool_of(low, high)
  return vg.array(random.list(64, function() return random.uniform(low, high) end), "float16"):reshape(4, 4, 4)
end
-- In the second, a square or a cube is beyond float16.
local POOLS = { pool_of(0.05, 0.95), pool_of(-400, 400) }

--- Whether each half is a nearest one. At a tie either will do, since some names work in float64.
local function is_rounded(got, want)
  local nearest = want:astype(got.dtype)
  local is_tie = vg.logical_and(vg.le((got - want):abs(), (nearest - want):abs()), nearest:isfinite())
  return vg.all(vg.logical_or(vg.isclose(got, nearest, 0, 0, true), is_tie))
end

local function tangent(f, pool)
  return (select(2, vg.jvp(function(p) return (call(f, p)) end, { pool }, { POOLS[1]:flip():astype(pool.dtype) })))
end

local function gradient(f, pool)
  return vg.grad(function(p) return vg.sum((call(f, p))) end)(pool)
end

--- Adds to `faults`, and returns whether the call gives halves.
local function compare(name, f, faults)
  local ok, y = pcall(call, f, POOLS[1])
  if not (ok and is_half(y)) then return false end
  for _, pool in ipairs(POOLS) do
    for what, way in pairs { value = call, tangent = tangent, gradient = gradient } do
      local has_one, want = pcall(way, f, pool:float())
      if has_one and not is_rounded(way(f, pool), want) then faults[name .. ": " .. what] = true end
    end
  end
  return true
end

describe("float16", function()
  it("is computed in float32 and rounded once, by every name and by its derivative", function()
    local faults, walked = {}, 0
    for group, names in pairs(vg.list_ops()) do
      for _, name in ipairs(PASSED_OVER:find(" " .. group .. " ") and {} or names) do
        local is_walked = registry.find(name).name == name and not (OWN_TO_THE_DTYPE[name] or RANDOM[name])
        for _, f in ipairs(is_walked and plain_calls(name) or {}) do
          if compare(name, f, faults) then
            walked = walked + 1
            break
          end
        end
      end
    end
    for _, case in ipairs(CALLS) do
      if not compare(case[1], case[2], faults) then faults[case[1] .. ": no half"] = true end
    end
    assert.same({}, faults)
    assert.is_true(walked > 240)
  end)
end)
