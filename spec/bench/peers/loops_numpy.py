"""The programs of rows/loops.lua in NumPy, whose results the others must match."""

import numpy as np


def tridiagonal(lower, diagonal, upper, rhs):
    d, x = diagonal.copy(), rhs.copy()
    for i in range(1, len(x)):
        factor = lower[i] / d[i - 1]
        d[i] -= factor * upper[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= d[-1]
    for i in range(len(x) - 2, -1, -1):
        x[i] = (x[i] - upper[i] * x[i + 1]) / d[i]
    return x


def lu_in_place(matrix):
    a = matrix.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def forward_substitution(lower, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


def gram_schmidt(matrix):
    q, n = matrix.copy(), matrix.shape[1]
    for k in range(n):
        q[:, k] /= np.sqrt(q[:, k] @ q[:, k])
        for j in range(k + 1, n):
            q[:, j] -= (q[:, k] @ q[:, j]) * q[:, k]
    return q


def syrk(start, a):
    c = start.copy()
    for i in range(len(a)):
        c[i, : i + 1] *= 1.2
        for k in range(a.shape[1]):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
    return c


def covariance(samples):
    centred, n = samples - samples.mean(0), samples.shape[1]
    out = np.zeros((n, n))
    for i in range(n):
        out[i, i:] = out[i:, i] = centred[:, i] @ centred[:, i:] / (len(samples) - 1)
    return out


def jacobi_1d(start):
    a, b = start.copy(), start.copy()
    for _ in range(1000):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) * (1 / 3)
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) * (1 / 3)
    return a


def fdtd(fields, source):
    ex, ey, hz = fields.copy()
    for drive in source:
        ey[0] = drive
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


FLOW_DT, VISCOSITY, INSIDE = 0.05, 0.5, np.s_[1:-1, 1:-1]


def d_dx(f):
    return 0.5 * (f[1:-1, 2:] - f[1:-1, :-2])


def d_dy(f):
    return 0.5 * (f[2:, 1:-1] - f[:-2, 1:-1])


def around(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def pressure_source(u, v):
    return (d_dx(u) + d_dy(v)) / FLOW_DT - d_dx(u) ** 2 - 2 * d_dy(u) * d_dx(v) - d_dy(v) ** 2


def advanced(f, u, v, push):
    rate = VISCOSITY * (around(f) - 4 * f[INSIDE]) - u[INSIDE] * d_dx(f) - v[INSIDE] * d_dy(f) - push
    return f[INSIDE] + FLOW_DT * rate


def cavity_flow(fields):
    u, v, p = fields.copy()
    for _ in range(40):
        source = pressure_source(u, v)
        for _ in range(50):
            p[INSIDE] = 0.25 * (around(p) - source)
            p[:, -1] = p[:, -2]
            p[:, 0] = p[:, 1]
            p[0] = p[1]
            p[-1] = 0
        u[INSIDE], v[INSIDE] = advanced(u, u, v, d_dx(p)), advanced(v, u, v, d_dy(p))
        u[-1] = 1
    return np.stack([u, v, p])


def recursive_blur(image):
    def smooth(x):
        n, ahead, behind = x.shape[1], x.copy("K"), x.copy("K")
        for j in range(2, n):
            ahead[:, j] = 0.1 * x[:, j] + 0.06 * x[:, j - 1] + 1.2 * ahead[:, j - 1] - 0.36 * ahead[:, j - 2]
        for j in range(n - 3, -1, -1):
            behind[:, j] = 0.1 * x[:, j + 1] + 0.06 * x[:, j + 2] + 1.2 * behind[:, j + 1] - 0.36 * behind[:, j + 2]
        return 0.5 * (ahead + behind)

    return smooth(smooth(image).T).T


def edit_distance(a, b):
    steps = np.arange(len(b) + 1, dtype=np.int32)
    row = steps.copy()
    for i in range(len(a)):
        row[1:] = np.minimum(row[1:] + 1, row[:-1] + (b != a[i]))
        row[0] = i + 1
        row = np.minimum.accumulate(row - steps) + steps
    return row


def knapsack(weights, values):
    best = np.zeros(20001, np.int32)
    for weight, value in zip(weights, values):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best


def nussinov(bases):
    n = len(bases)
    pairings = np.zeros((n, n), np.int32)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            joined = pairings[i + 1, j - 1] + (bases[i] + bases[j] == 3)
            pairings[i, j] = max(joined, (pairings[i, i:j] + pairings[i + 1 : j + 1, j]).max())
    return pairings


def viterbi(moves, evidence):
    score, came_from = np.zeros(len(moves)), np.empty(evidence.shape, np.int64)
    for t, seen in enumerate(evidence):
        candidates = score[:, None] + moves
        score, came_from[t] = candidates.max(0) + seen, candidates.argmax(0)
    state, path = score.argmax(), np.empty(len(evidence), np.int64)
    for t in range(len(path) - 1, -1, -1):
        path[t], state = state, came_from[t, state]
    return path


def kalman(motion, sensor, readings):
    identity = np.eye(len(motion))
    drift, noise = 0.01 * identity, 0.5 * np.eye(len(sensor))
    x, p, track = np.zeros(len(motion)), identity, np.empty((len(readings), len(motion)))
    for t, reading in enumerate(readings):
        x, p = motion @ x, motion @ p @ motion.T + drift
        gain = p @ sensor.T @ np.linalg.inv(sensor @ p @ sensor.T + noise)
        x, p = x + gain @ (reading - sensor @ x), (identity - gain @ sensor) @ p
        track[t] = x
    return track


def pendulum(pushes):
    angle, speed, angles = 1.0, 0.0, np.empty_like(pushes)
    for t in range(len(pushes)):
        speed += 0.01 * (pushes[t] - 9.81 * np.sin(angle) - 0.1 * speed)
        angle += 0.01 * speed
        angles[t] = angle
    return angles


def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data.tolist():
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return np.uint32(crc ^ 0xFFFFFFFF)


def cached_attention(queries, keys, values):
    key_cache, value_cache = np.zeros((2, 4096, queries.shape[1]))
    out = np.zeros_like(queries)
    for t in range(len(queries)):
        key_cache[t], value_cache[t] = keys[t], values[t]
        scores = key_cache[: t + 1] @ queries[t] / 8
        shares = np.exp(scores - scores.max())
        out[t] = shares / shares.sum() @ value_cache[: t + 1]
    return out


def recurrent_gradient(weights, inputs):
    """Backpropagation through time, by hand."""
    states, errors = np.zeros((len(inputs) + 1, len(weights))), np.empty_like(inputs)
    for t, x in enumerate(inputs):
        states[t + 1] = np.tanh(weights @ states[t] + x)
    later = np.zeros(len(weights))
    for t in range(len(inputs) - 1, -1, -1):
        errors[t] = (states[t + 1] + later) * (1 - states[t + 1] ** 2)
        later = errors[t] @ weights
    return errors.T @ states[:-1]
