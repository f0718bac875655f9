"""The programs of rows/loops.lua as loops for Numba, ordered and laid out as one would for speed in C.

Inner loops count from 0 over slices. Numba then knows that no position is negative, which lets it vectorise them.
"""

import numpy as np
from numba import njit, prange, uint32

from .loops_numpy import pendulum  # noqa: F401 (it is a loop over numbers already)

helper = njit(fastmath=True, error_model="numpy", forceinline=True)


@helper
def dot(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def add_multiple(to, factor, x):
    for i in range(len(to)):
        to[i] += factor * x[i]


@helper
def multiply_into(out, a, b):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            for k in range(len(b)):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def tridiagonal(lower, diagonal, upper, rhs):
    d, x = np.empty_like(rhs), np.empty_like(rhs)
    n, systems = rhs.shape
    d[0], x[0] = diagonal[0], rhs[0]
    for i in range(1, n):
        for j in range(systems):
            factor = lower[i, j] / d[i - 1, j]
            d[i, j] = diagonal[i, j] - factor * upper[i - 1, j]
            x[i, j] = rhs[i, j] - factor * x[i - 1, j]
    x[-1] /= d[-1]
    for i in range(n - 2, -1, -1):
        for j in range(systems):
            x[i, j] = (x[i, j] - upper[i, j] * x[i + 1, j]) / d[i, j]
    return x


def lu_in_place(matrix):
    a = matrix.copy()
    for k in range(len(a) - 1):
        for i in prange(k + 1, len(a)):
            a[i, k] /= a[k, k]
            add_multiple(a[i, k + 1 :], -a[i, k], a[k, k + 1 :])
    return a


def forward_substitution(lower, b):
    x = np.empty_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - dot(lower[i, :i], x)) / lower[i, i]
    return x


def gram_schmidt(matrix):
    columns = matrix.T.copy()
    for k in range(len(columns)):
        scale = 1 / np.sqrt(dot(columns[k], columns[k]))
        for i in range(columns.shape[1]):
            columns[k, i] *= scale
        for j in prange(k + 1, len(columns)):
            add_multiple(columns[j], -dot(columns[k], columns[j]), columns[k])
    return columns.T


def syrk(start, a):
    c = start.copy()
    for i in prange(len(a)):
        for j in range(i + 1):
            c[i, j] = 1.2 * c[i, j] + 1.5 * dot(a[i], a[j])
    return c


def covariance(samples):
    count, n = samples.shape
    centred, out = samples.T.copy(), np.empty((n, n))
    for i in prange(n):
        centred[i] -= centred[i].mean()
    for i in prange(n):
        for j in range(i, n):
            out[i, j] = out[j, i] = dot(centred[i], centred[j]) / (count - 1)
    return out


def jacobi_1d(start):
    a, b = start.copy(), start.copy()
    for _ in range(2000):
        for i in range(len(a) - 2):
            b[i + 1] = (a[i] + a[i + 1] + a[i + 2]) * (1 / 3)
        a, b = b, a
    return a


def fdtd(fields, source):
    ex, ey, hz = fields[0].copy(), fields[1].copy(), fields[2].copy()
    rows, columns = hz.shape
    for t in range(len(source)):
        for i in prange(rows):
            if i == 0:
                for j in range(columns):
                    ey[0, j] = source[t]
            else:
                for j in range(columns):
                    ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
            for j in range(columns - 1):
                ex[i, j + 1] -= 0.5 * (hz[i, j + 1] - hz[i, j])
        for i in prange(rows - 1):
            for j in range(columns - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])
    return hz


# These three look at the point one down and one to the right of (i, j).
@helper
def d_dx(f, i, j):
    return 0.5 * (f[i + 1, j + 2] - f[i + 1, j])


@helper
def d_dy(f, i, j):
    return 0.5 * (f[i + 2, j + 1] - f[i, j + 1])


@helper
def around(f, i, j):
    return f[i + 1, j + 2] + f[i + 1, j] + f[i + 2, j + 1] + f[i, j + 1]


def cavity_flow(fields):
    dt, viscosity, n = 0.05, 0.5, fields.shape[1] - 2
    u, v, p = fields[0].copy(), fields[1].copy(), fields[2].copy()
    new_u, new_v, new_p, source = u.copy(), v.copy(), p.copy(), np.empty((n, n))
    for _ in range(40):
        for i in range(n):
            for j in range(n):
                ux, uy, vx, vy = d_dx(u, i, j), d_dy(u, i, j), d_dx(v, i, j), d_dy(v, i, j)
                source[i, j] = (ux + vy) / dt - ux * ux - 2 * uy * vx - vy * vy
        for _ in range(50):
            for i in range(n):
                for j in range(n):
                    new_p[i + 1, j + 1] = 0.25 * (around(p, i, j) - source[i, j])
                new_p[i + 1, 0], new_p[i + 1, n + 1] = new_p[i + 1, 1], new_p[i + 1, n]
            for j in range(n + 2):
                new_p[0, j], new_p[n + 1, j] = new_p[1, j], 0
            p, new_p = new_p, p
        for i in range(n):
            for j in range(n):
                a, b = u[i + 1, j + 1], v[i + 1, j + 1]
                du = viscosity * (around(u, i, j) - 4 * a) - a * d_dx(u, i, j) - b * d_dy(u, i, j) - d_dx(p, i, j)
                dv = viscosity * (around(v, i, j) - 4 * b) - a * d_dx(v, i, j) - b * d_dy(v, i, j) - d_dy(p, i, j)
                new_u[i + 1, j + 1], new_v[i + 1, j + 1] = a + dt * du, b + dt * dv
        new_u[-1] = 1
        u, v, new_u, new_v = new_u, new_v, u, v
    return np.stack((u, v, p))


def recursive_blur(image):
    rows, columns = image.shape
    x, ahead, behind = np.empty_like(image), np.empty_like(image), np.empty_like(image)
    for i in prange(rows):
        line, out = image[i], x[i]
        out[0], out[1] = older, last = line[0], line[1]
        for j in range(2, columns):
            older, last = last, 0.1 * line[j] + 0.06 * line[j - 1] + 1.2 * last - 0.36 * older
            out[j] = last
        older, last = line[-1], line[-2]
        out[-1], out[-2] = 0.5 * (out[-1] + older), 0.5 * (out[-2] + last)
        for j in range(columns - 3, -1, -1):
            older, last = last, 0.1 * line[j + 1] + 0.06 * line[j + 2] + 1.2 * last - 0.36 * older
            out[j] = 0.5 * (out[j] + last)
    ahead[:2], behind[-2:] = x[:2], x[-2:]
    for i in range(2, rows):
        for j in range(columns):
            ahead[i, j] = 0.1 * x[i, j] + 0.06 * x[i - 1, j] + 1.2 * ahead[i - 1, j] - 0.36 * ahead[i - 2, j]
    for i in range(rows - 3, -1, -1):
        for j in range(columns):
            behind[i, j] = 0.1 * x[i + 1, j] + 0.06 * x[i + 2, j] + 1.2 * behind[i + 1, j] - 0.36 * behind[i + 2, j]
    for i in prange(rows):
        for j in range(columns):
            ahead[i, j] = 0.5 * (ahead[i, j] + behind[i, j])
    return ahead


def edit_distance(a, b):
    row = np.arange(len(b) + 1).astype(np.int32)
    for i in range(len(a)):
        corner, left = row[0], i + 1
        row[0] = left
        for j in range(len(b)):
            above = row[j + 1]
            left = min(left + 1, min(above + 1, corner + (a[i] != b[j])))
            row[j + 1], corner = left, above
    return row


def knapsack(weights, values):
    best, new = np.zeros(20001, np.int32), np.zeros(20001, np.int32)
    for i in range(len(weights)):
        weight, value = weights[i], values[i]
        for room in range(weight):
            new[room] = best[room]
        without, out = best[weight:], new[weight:]
        for room in range(len(out)):
            out[room] = max(without[room], np.int32(best[room] + value))
        best, new = new, best
    return best


def nussinov(bases):
    n = len(bases)
    pairings, transposed = np.zeros((n, n), np.int32), np.zeros((n, n), np.int32)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            most = np.int32(pairings[i + 1, j - 1] + (bases[i] + bases[j] == 3))
            left, right = pairings[i, i:j], transposed[j, i + 1 :]
            for k in range(len(left)):
                most = max(most, np.int32(left[k] + right[k]))
            pairings[i, j] = transposed[j, i] = most
    return pairings


def viterbi(moves, evidence):
    steps, states = evidence.shape
    score, best, came_from = np.zeros(states), np.empty(states), np.zeros((steps, states), np.int64)
    for t in range(steps):
        for j in range(states):
            best[j] = score[0] + moves[0, j]
        for i in range(1, states):
            for j in range(states):
                candidate = score[i] + moves[i, j]
                if candidate > best[j]:
                    best[j], came_from[t, j] = candidate, i
        for j in range(states):
            score[j] = best[j] + evidence[t, j]
    state, path = score.argmax(), np.empty(steps, np.int64)
    for t in range(steps - 1, -1, -1):
        path[t], state = state, came_from[t, state]
    return path


def kalman(motion, sensor, readings):
    """For four states and two readings, so that the inverse has a closed form."""
    x, p, track = np.zeros(4), np.eye(4), np.empty((len(readings), 4))
    guess, moved, cross, gain = np.empty(4), np.empty((4, 4)), np.empty((4, 2)), np.empty((4, 2))
    s, seen = np.empty((2, 2)), np.empty((2, 4))
    for t in range(len(readings)):
        for i in range(4):
            guess[i] = dot(motion[i], x)
        multiply_into(moved, motion, p)
        multiply_into(p, moved, motion.T)
        for i in range(4):
            p[i, i] += 0.01
        multiply_into(cross, p, sensor.T)
        multiply_into(s, sensor, cross)
        multiply_into(seen, sensor, p)
        a, b, c, d = s[0, 0] + 0.5, s[0, 1], s[1, 0], s[1, 1] + 0.5
        scale = 1 / (a * d - b * c)
        first, second = readings[t, 0] - dot(sensor[0], guess), readings[t, 1] - dot(sensor[1], guess)
        for i in range(4):
            gain[i, 0] = (cross[i, 0] * d - cross[i, 1] * c) * scale
            gain[i, 1] = (cross[i, 1] * a - cross[i, 0] * b) * scale
            track[t, i] = x[i] = guess[i] + gain[i, 0] * first + gain[i, 1] * second
            for j in range(4):
                p[i, j] -= gain[i, 0] * seen[0, j] + gain[i, 1] * seen[1, j]
    return track


def crc32(data):
    crc = uint32(0xFFFFFFFF)
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> uint32(1)) ^ uint32(0xEDB88320) if crc & uint32(1) else crc >> uint32(1)
    return np.array(uint32(crc ^ uint32(0xFFFFFFFF)))


def cached_attention(queries, keys, values):
    width = queries.shape[1]
    key_cache, value_cache = np.empty((4096, width)), np.empty((4096, width))
    scores, out = np.empty(4096), np.zeros_like(queries)
    for t in range(len(queries)):
        key_cache[t], value_cache[t] = keys[t], values[t]
        top, total = -1e300, 0.0
        for i in range(t + 1):
            scores[i] = dot(key_cache[i], queries[t]) / 8
            top = max(top, scores[i])
        for i in range(t + 1):
            scores[i] = np.exp(scores[i] - top)
            total += scores[i]
        for i in range(t + 1):
            add_multiple(out[t], scores[i] / total, value_cache[i])
    return out


def recurrent_gradient(weights, inputs):
    steps, width = inputs.shape
    states, gradient = np.zeros((steps + 1, width)), np.zeros_like(weights)
    for t in range(steps):
        for i in range(width):
            states[t + 1, i] = np.tanh(dot(weights[i], states[t]) + inputs[t, i])
    later, errors = np.zeros(width), np.empty(width)
    for t in range(steps - 1, -1, -1):
        for i in range(width):
            errors[i], later[i] = (states[t + 1, i] + later[i]) * (1 - states[t + 1, i] ** 2), 0
        for i in range(width):
            add_multiple(later, errors[i], weights[i])
            add_multiple(gradient[i], errors[i], states[t])
    return gradient
