-- Programs that spend their time in loops, each translated line by line from the NumPy in peers/loops_numpy.py.
-- They stay as a NumPy user would write them: a slow row is a fault of the engine.

local vg = require "vgpu"

local ALL, INNER, BEFORE, AFTER, HEAD, TAIL = {}, { 2, -2 }, { 1, -3 }, { 3, -1 }, { 1, -2 }, { 2, -1 }
local BACKWARDS = { step = -1 }

local works = {}

-- Linear algebra

-- Thomas's algorithm. Each column is a system of its own.
function works.tridiagonal(lower, diagonal, upper, rhs)
  local d, x, n = vg.ref(diagonal), vg.ref(rhs), #rhs
  vg.fori_loop(2, n, function(i)
    local factor = lower[i] / d[i - 1]
    d[i] = d[i] - factor * upper[i - 1]
    x[i] = x[i] - factor * x[i - 1]
  end)
  x[n] = x[n] / d[n]
  vg.fori_loop(n - 1, 1, function(i) x[i] = (x[i] - upper[i] * x[i + 1]) / d[i] end, nil, BACKWARDS)
  return vg.freeze(x)
end

function works.lu_in_place(matrix)
  local a = vg.ref(matrix)
  vg.fori_loop(1, #matrix - 1, function(k)
    local rest = { k + 1, -1 }
    a[{ rest, k }] = a[{ rest, k }] / a[{ k, k }]
    a[{ rest, rest }] = a[{ rest, rest }] - vg.outer(a[{ rest, k }], a[{ k, rest }])
  end)
  return vg.freeze(a)
end

function works.forward_substitution(lower, b)
  local x = vg.ref(b:zeros_like())
  vg.fori_loop(1, #b, function(i)
    local known = { 1, i - 1 }
    x[i] = (b[i] - lower[{ i, known }]:dot(x[{ known }])) / lower[{ i, i }]
  end)
  return vg.freeze(x)
end

function works.gram_schmidt(matrix)
  local q, n = vg.ref(matrix), matrix.shape[2]
  vg.fori_loop(1, n, function(k)
    q[{ ALL, k }] = q[{ ALL, k }] / q[{ ALL, k }]:dot(q[{ ALL, k }]):sqrt()
    vg.fori_loop(k + 1, n, function(j)
      q[{ ALL, j }] = q[{ ALL, j }] - q[{ ALL, k }]:dot(q[{ ALL, j }]) * q[{ ALL, k }]
    end)
  end)
  return vg.freeze(q)
end

function works.syrk(start, a)
  local c = vg.ref(start)
  vg.fori_loop(1, #a, function(i)
    local left = { 1, i }
    c[{ i, left }] = 1.2 * c[{ i, left }]
    vg.fori_loop(1, a.shape[2], function(k) c[{ i, left }] = c[{ i, left }] + 1.5 * a[{ i, k }] * a[{ left, k }] end)
  end)
  return vg.freeze(c)
end

function works.covariance(samples)
  local centred, n = samples - samples:mean(1), samples.shape[2]
  local out = vg.ref(vg.zeros({ n, n }, samples.dtype))
  vg.fori_loop(1, n, function(i)
    local rest = { i, -1 }
    local row = centred[{ ALL, i }]:matmul(centred[{ ALL, rest }]) / (#samples - 1)
    out[{ i, rest }], out[{ rest, i }] = row, row
  end)
  return vg.freeze(out)
end

-- Grids

function works.jacobi_1d(start)
  local a, b = vg.ref(start), vg.ref(start)
  vg.fori_loop(1, 1000, function()
    b[{ INNER }] = (a[{ BEFORE }] + a[{ INNER }] + a[{ AFTER }]) * (1 / 3)
    a[{ INNER }] = (b[{ BEFORE }] + b[{ INNER }] + b[{ AFTER }]) * (1 / 3)
  end)
  return vg.freeze(a)
end

-- Maxwell's equations on a staggered grid, driven along the first row.
function works.fdtd(fields, source)
  local ex, ey, hz = vg.ref(fields[1]), vg.ref(fields[2]), vg.ref(fields[3])
  vg.fori_loop(1, #source, function(t)
    ey[1] = source[t]
    ey[{ TAIL }] = ey[{ TAIL }] - 0.5 * (hz[{ TAIL }] - hz[{ HEAD }])
    ex[{ ALL, TAIL }] = ex[{ ALL, TAIL }] - 0.5 * (hz[{ ALL, TAIL }] - hz[{ ALL, HEAD }])
    hz[{ HEAD, HEAD }] = hz[{ HEAD, HEAD }]
      - 0.7 * (ex[{ HEAD, TAIL }] - ex[{ HEAD, HEAD }] + ey[{ TAIL, HEAD }] - ey[{ HEAD, HEAD }])
  end)
  return vg.freeze(hz)
end

-- Flow in a box with a moving lid, in units of the grid's spacing.
function works.cavity_flow(fields)
  local DT, VISCOSITY, INSIDE = 0.05, 0.5, { INNER, INNER }
  local function d_dx(f) return 0.5 * (f[{ INNER, AFTER }] - f[{ INNER, BEFORE }]) end
  local function d_dy(f) return 0.5 * (f[{ AFTER, INNER }] - f[{ BEFORE, INNER }]) end
  local function around(f)
    return f[{ INNER, AFTER }] + f[{ INNER, BEFORE }] + f[{ AFTER, INNER }] + f[{ BEFORE, INNER }]
  end
  local u, v, p = vg.ref(fields[1]), vg.ref(fields[2]), vg.ref(fields[3])
  local function advanced(f, push)
    return f[INSIDE] + DT * (VISCOSITY * (around(f) - 4 * f[INSIDE]) - u[INSIDE] * d_dx(f) - v[INSIDE] * d_dy(f) - push)
  end
  vg.fori_loop(1, 40, function()
    local source = (d_dx(u) + d_dy(v)) / DT - d_dx(u) ^ 2 - 2 * d_dy(u) * d_dx(v) - d_dy(v) ^ 2
    vg.fori_loop(1, 50, function()
      p[INSIDE] = 0.25 * (around(p) - source)
      p[{ ALL, -1 }] = p[{ ALL, -2 }]
      p[{ ALL, 1 }] = p[{ ALL, 2 }]
      p[1] = p[2]
      p[-1] = 0
    end)
    u[INSIDE], v[INSIDE] = advanced(u, d_dx(p)), advanced(v, d_dy(p))
    u[-1] = 1
  end)
  return vg.stack { vg.freeze(u), vg.freeze(v), vg.freeze(p) }
end

-- A second-order recursive blur, as Deriche's: forwards and backwards along the rows, and then along the columns.
function works.recursive_blur(image)
  local function smooth(x)
    local n, ahead, behind = x.shape[2], vg.ref(x), vg.ref(x)
    vg.fori_loop(3, n, function(j)
      ahead[{ ALL, j }] = 0.1 * x[{ ALL, j }] + 0.06 * x[{ ALL, j - 1 }]
        + 1.2 * ahead[{ ALL, j - 1 }] - 0.36 * ahead[{ ALL, j - 2 }]
    end)
    vg.fori_loop(n - 2, 1, function(j)
      behind[{ ALL, j }] = 0.1 * x[{ ALL, j + 1 }] + 0.06 * x[{ ALL, j + 2 }]
        + 1.2 * behind[{ ALL, j + 1 }] - 0.36 * behind[{ ALL, j + 2 }]
    end, nil, BACKWARDS)
    return 0.5 * (vg.freeze(ahead) + vg.freeze(behind))
  end
  return smooth(smooth(image).T).T
end

-- Dynamic programming

-- The table's last row. A running minimum stands for the chain of insertions along a row.
function works.edit_distance(a, b)
  local steps = vg.arange(#b + 1):astype("int32")
  local row = vg.ref(steps)
  vg.fori_loop(1, #a, function(i)
    row[{ TAIL }] = vg.minimum(row[{ TAIL }] + 1, row[{ HEAD }] + b:ne(a[i]))
    row[1] = i
    row:set((row:get() - steps):cummin() + steps)
  end)
  return vg.freeze(row)
end

function works.knapsack(weights, values)
  local CAPACITY = 20000
  local best = vg.ref(vg.zeros({ CAPACITY + 1 }, "int32"))
  vg.fori_loop(1, #weights, function(i)
    local fits = { { weights[i] + 1, -1 } }
    best[fits] = vg.maximum(best[fits], best[{ { 1, -weights[i] - 1 } }] + values[i])
  end)
  return vg.freeze(best)
end

-- The most pairs that each stretch of RNA can fold into. Two bases pair if their codes add up to 3.
function works.nussinov(bases)
  local n = #bases
  local pairings = vg.ref(vg.zeros({ n, n }, "int32"))
  vg.fori_loop(n - 1, 1, function(i)
    vg.fori_loop(i + 1, n, function(j)
      local joined = pairings[{ i + 1, j - 1 }] + (bases[i] + bases[j]):eq(3)
      local split = (pairings[{ i, { i, j - 1 } }] + pairings[{ { i + 1, j }, j }]):max()
      pairings[{ i, j }] = vg.maximum(joined, split)
    end)
  end, nil, BACKWARDS)
  return vg.freeze(pairings)
end

-- The likeliest path. `moves[{i, j}]` scores a step from state i to j, and `evidence[t]` each state at time t.
function works.viterbi(moves, evidence)
  local final, came_from = vg.scan(function(score, seen)
    local candidates = score[{ ALL, vg.newaxis }] + moves
    return candidates:max(1) + seen, candidates:argmax(1)
  end, moves[1]:zeros_like(), evidence)
  local _, path = vg.scan(function(state, from) return from[state], state end, final:argmax(), came_from,
    { reverse = true })
  return path
end

-- Sequences

function works.kalman(motion, sensor, readings)
  local identity = vg.eye(#motion):astype(motion.dtype)
  local drift, noise = 0.01 * identity, 0.5 * vg.eye(#sensor):astype(motion.dtype)
  local _, track = vg.scan(function(state, reading)
    local x, p = motion:matmul(state.x), motion:matmul(state.p):matmul(motion.T) + drift
    local gain = p:matmul(sensor.T):matmul(vg.linalg.inv(sensor:matmul(p):matmul(sensor.T) + noise))
    x = x + gain:matmul(reading - sensor:matmul(x))
    return { x = x, p = (identity - gain:matmul(sensor)):matmul(p) }, x
  end, { x = motion[1]:zeros_like(), p = identity }, readings)
  return track
end

function works.pendulum(pushes)
  local DT = 0.01
  local _, angles = vg.scan(function(state, push)
    local speed = state.speed + DT * (push - 9.81 * state.angle:sin() - 0.1 * state.speed)
    local angle = state.angle + DT * speed
    return { angle = angle, speed = speed }, angle
  end, { angle = 1, speed = 0 }, pushes)
  return angles
end

function works.crc32(bytes)
  local ONES, POLYNOMIAL = 0xFFFFFFFF, 0xEDB88320
  return vg.fori_loop(1, #bytes, function(i, before)
    return vg.fori_loop(1, 8, function(_, crc)
      local shifted = crc:right_shift(1)
      return vg.where(crc:bitwise_and(1):eq(1), shifted:bitwise_xor(POLYNOMIAL), shifted)
    end, before:bitwise_xor(bytes[i]))
  end, vg.array(ONES, "uint32")):bitwise_xor(ONES)
end

-- Each token adds its key and value to a cache, and attends to the rows that are filled so far.
function works.cached_attention(queries, keys, values)
  local shape = { 4096, queries.shape[2] }
  local key_cache, value_cache = vg.ref(vg.zeros(shape, keys.dtype)), vg.ref(vg.zeros(shape, keys.dtype))
  local out = vg.ref(queries:zeros_like())
  vg.fori_loop(1, #queries, function(t)
    local filled = { { 1, t } }
    key_cache[t], value_cache[t] = keys[t], values[t]
    out[t] = (key_cache[filled]:matmul(queries[t]) / 8):softmax():matmul(value_cache[filled])
  end)
  return vg.freeze(out)
end

function works.recurrent_gradient(weights, inputs)
  return vg.grad(function(w)
    local _, states = vg.scan(function(state, x)
      state = (w:matmul(state) + x):tanh()
      return state, state
    end, inputs[1]:zeros_like(), inputs)
    return states:square():sum() / 2
  end)(weights)
end

local function uniform(...) return vg.random.uniform({ ... }, -1, 1, "float64") end
local function integers(count, low, top) return vg.random.randint({ count }, low, top):astype("int32") end

-- A heavy diagonal makes pivoting needless.
local function dominant(n) return uniform(n, n) + n * vg.eye(n) end

local inputs = {}

function inputs.tridiagonal() return uniform(500, 800), uniform(500, 800) + 4, uniform(500, 800), uniform(500, 800) end
function inputs.lu_in_place() return dominant(320) end
function inputs.forward_substitution() return dominant(2500):tril(), uniform(2500) end
function inputs.cavity_flow() return vg.zeros({ 3, 64, 64 }, "float64") end
function inputs.edit_distance() return integers(1500, 0, 4), integers(1500, 0, 4) end
function inputs.knapsack() return integers(800, 1, 200), integers(800, 1, 1000) end
function inputs.nussinov() return integers(300, 0, 4) end
function inputs.crc32() return integers(200000, 0, 256):astype("uint8") end
function inputs.recurrent_gradient() return uniform(16, 16) / 4, uniform(5000, 16) end

-- A point in the plane with a steady velocity, of which only the position is seen.
function inputs.kalman()
  return vg.eye(4) + 0.1 * vg.eye(4):roll(2, 2):triu(), vg.eye(4)[{ { 1, 2 } }], uniform(10000, 2):cumsum(1)
end

local SERIAL, PARALLEL = { "numpy", "numba_serial" }, { "numpy", "numba", "numba_serial" }
local SERIAL_AND_JAX = { "numpy", "jax", "numba_serial" }
local PARALLEL_AND_JAX = { "numpy", "jax", "numba", "numba_serial" }
local TOKENS = { 768, 64 }

-- JAX cannot compile a range whose length changes from turn to turn, so it sits out those rows.
local function row(name, work, peers, shapes)
  return { name = name, work = work, peers = peers, inputs = shapes or inputs[work] }
end

return {
  works = works,
  {
    title = "Programs with loops under jit, in float64 or integers",
    defaults = { mode = "jit", dtype = "float64", tolerance = 1e-9 },
    row("tridiagonal solves, 800 of 500", "tridiagonal", SERIAL_AND_JAX),
    row("LU in place, 320x320", "lu_in_place", PARALLEL),
    row("forward substitution, 2500x2500", "forward_substitution", SERIAL),
    row("Gram-Schmidt, 300x240", "gram_schmidt", PARALLEL_AND_JAX, { { 300, 240 } }),
    row("syrk on a triangle, 320x256", "syrk", PARALLEL, { { 320, 320 }, { 320, 256 } }),
    row("covariance by rows, 500x400", "covariance", PARALLEL, { { 500, 400 } }),
    row("Jacobi on 4,000 points, 2,000 sweeps", "jacobi_1d", SERIAL_AND_JAX, { { 4000 } }),
    row("FDTD, 200x240, 60 steps", "fdtd", PARALLEL_AND_JAX, { { 3, 200, 240 }, { 60 } }),
    row("cavity flow, 64x64, 40 steps", "cavity_flow", SERIAL_AND_JAX),
    row("recursive blur, 600x800", "recursive_blur", PARALLEL_AND_JAX, { { 600, 800 } }),
    row("edit distance, 1,500 by 1,500", "edit_distance", SERIAL_AND_JAX),
    row("knapsack, 800 items in 20,000", "knapsack", SERIAL),
    row("Nussinov folding, 300 bases", "nussinov", SERIAL),
    row("Viterbi, 32 states, 5,000 steps", "viterbi", SERIAL_AND_JAX, { { 32, 32 }, { 5000, 32 } }),
    row("Kalman filter, 4 states, 10,000 steps", "kalman", SERIAL_AND_JAX),
    row("pendulum, 100,000 steps", "pendulum", SERIAL_AND_JAX, { { 100000 } }),
    row("CRC-32 by bits, 200,000 bytes", "crc32", SERIAL_AND_JAX),
    row("cached attention, 768 tokens of 64", "cached_attention", SERIAL, { TOKENS, TOKENS, TOKENS }),
    row("recurrent gradient, 16 wide, 5,000 steps", "recurrent_gradient", SERIAL_AND_JAX),
  },
}
