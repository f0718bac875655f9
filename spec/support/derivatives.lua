-- Checks derivatives against finite differences, along seeded random directions.

local support = require "spec.support"
local vg = require "vgpu"

local derivatives = {}

local STEP, TOLERANCE = 1e-5, 2e-6

--- A float64 tensor of uniform numbers.
function derivatives.sample(random, shape, low, high)
  local size = 1
  for _, length in ipairs(shape) do
    size = size * length
  end
  return vg.array(random.list(size, function() return random.uniform(low or -1, high or 1) end)):reshape(shape)
end

local function elements(x)
  return vg.asarray(x):reshape(-1):tolist()
end

local function inner(a, b)
  local total, others = 0, elements(b)
  for i, element in ipairs(elements(a)) do
    total = total + element * others[i]
  end
  return total
end

local function moved(x, direction, by)
  local list, steps = elements(x), elements(direction)
  for i, element in ipairs(list) do
    list[i] = element + by * steps[i]
  end
  return vg.array(list):reshape(x.shape)
end

local function assert_near(got, want, what)
  local is_near = math.abs(got - want) <= TOLERANCE * (1 + math.abs(want))
  assert(is_near, ("%s gives %.12g, but finite differences give %.12g"):format(what, got, want))
end

local function check(f, x, options, order, random, path)
  local wrap = options.jit and vg.jit or function(g) return g end
  local direction = derivatives.sample(random, x.shape)
  local function push(at) return vg.jvp(f, { at }, { direction }) end
  local y, tangent = wrap(push)(x)
  local weights = derivatives.sample(random, y.shape)
  local function pull(at) return (select(2, vg.vjp(f, at))(weights)) end
  local function weighted(by) return inner(f(moved(x, direction, by)), weights) end

  local slope = (weighted(STEP) - weighted(-STEP)) / (2 * STEP)
  assert_near(inner(y, weights), weighted(0), path .. "jvp's result")
  assert_near(inner(tangent, weights), slope, path .. "jvp")
  if not options.forward_only then assert_near(inner(wrap(pull)(x), direction), slope, path .. "vjp") end
  if order == 1 then return end
  check(function(at) return (select(2, push(at))) end, x, options, order - 1, random, path .. "jvp, then ")
  if not options.forward_only then check(pull, x, options, order - 1, random, path .. "vjp, then ") end
end

local function compare_with_cpu(f, x, options)
  local function derivative(at)
    if options.forward_only then return (select(2, vg.jvp(f, { at }, { at }))) end
    local y, pullback = vg.vjp(f, at)
    return pullback(y)
  end
  local got, device = vg.jit(derivative)(x), vg.config().device
  vg.config { device = "cpu" }
  local want = derivative(x:to("cpu"))
  vg.config { device = device }
  assert(got.device == x.device, "the derivative left its device")
  local ok, message = pcall(vg.testing.assert_allclose, got:to("cpu"), want, { rtol = 1e-10, atol = 1e-12 })
  assert(ok, ("%s: %s"):format(options.name or "against the CPU", message))
end

--- Checks a function of one float64 tensor, in every mix of the two modes up to an order.
--- Options: `order` (2), `jit`, `forward_only`, and a `name` for messages.
--- On a GPU, where each kernel is slow to compile, it compares one gradient with the CPU's instead.
function derivatives.check(f, x, options)
  options = options or {}
  if x.device ~= "cpu" then return compare_with_cpu(f, x, options) end
  check(f, x, options, options.order or 2, support.random(7), options.name and options.name .. ": " or "")
end

--- Asserts the shape and the elements, given as nested lists.
function derivatives.same(got, want)
  vg.testing.assert_allclose(got, want, { rtol = 1e-12, atol = 1e-14 })
end

return derivatives
