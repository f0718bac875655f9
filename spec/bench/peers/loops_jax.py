"""Those programs of rows/loops.lua that JAX can compile: the ones whose ranges have fixed lengths."""

import jax
import jax.numpy as jnp
from jax.lax import cummin, fori_loop, scan

from .loops_numpy import INSIDE, advanced, around, d_dx, d_dy, pressure_source


def tridiagonal(lower, diagonal, upper, rhs):
    def eliminate(i, carry):
        d, x = carry
        factor = lower[i] / d[i - 1]
        return d.at[i].add(-factor * upper[i - 1]), x.at[i].add(-factor * x[i - 1])

    def substitute(later, row):
        pivot, above, value = row
        solved = (value - above * later) / pivot
        return solved, solved

    d, x = fori_loop(1, len(rhs), eliminate, (diagonal, rhs))
    return scan(substitute, jnp.zeros_like(rhs[0]), (d, upper, x), reverse=True)[1]


def gram_schmidt(matrix):
    n = matrix.shape[1]

    def step(k, q):
        unit = q[:, k] / jnp.sqrt(q[:, k] @ q[:, k])
        return fori_loop(k + 1, n, lambda j, q: q.at[:, j].add(-(unit @ q[:, j]) * unit), q.at[:, k].set(unit))

    return fori_loop(0, n, step, matrix)


def jacobi_1d(start):
    def sweep(to, f):
        return to.at[1:-1].set((f[:-2] + f[1:-1] + f[2:]) * (1 / 3))

    def step(_, lines):
        b = sweep(lines[1], lines[0])
        return sweep(lines[0], b), b

    return fori_loop(0, 1000, step, (start, start))[0]


def fdtd(fields, source):
    def step(t, carry):
        ex, ey, hz = carry
        ey = ey.at[0].set(source[t]).at[1:].add(-0.5 * (hz[1:] - hz[:-1]))
        ex = ex.at[:, 1:].add(-0.5 * (hz[:, 1:] - hz[:, :-1]))
        return ex, ey, hz.at[:-1, :-1].add(-0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]))

    return fori_loop(0, len(source), step, tuple(fields))[2]


def cavity_flow(fields):
    def step(_, carry):
        u, v, p = carry
        source = pressure_source(u, v)

        def relax(_, p):
            p = p.at[INSIDE].set(0.25 * (around(p) - source))
            p = p.at[:, -1].set(p[:, -2])
            p = p.at[:, 0].set(p[:, 1])
            return p.at[0].set(p[1]).at[-1].set(0)

        p = fori_loop(0, 50, relax, p)
        new_u, new_v = advanced(u, u, v, d_dx(p)), advanced(v, u, v, d_dy(p))
        return u.at[INSIDE].set(new_u).at[-1].set(1), v.at[INSIDE].set(new_v), p

    return jnp.stack(fori_loop(0, 40, step, tuple(fields)))


def recursive_blur(image):
    def step(last_two, drive):
        y = drive + 1.2 * last_two[0] - 0.36 * last_two[1]
        return (y, last_two[0]), y

    def smooth_columns(x):
        ahead = scan(step, (x[1], x[0]), 0.1 * x[2:] + 0.06 * x[1:-1])[1]
        behind = scan(step, (x[-2], x[-1]), 0.1 * x[1:-1] + 0.06 * x[2:], reverse=True)[1]
        return 0.5 * (jnp.concatenate([x[:2], ahead]) + jnp.concatenate([behind, x[-2:]]))

    return smooth_columns(smooth_columns(image.T).T)


def edit_distance(a, b):
    steps = jnp.arange(len(b) + 1, dtype=jnp.int32)

    def step(i, row):
        row = row.at[1:].set(jnp.minimum(row[1:] + 1, row[:-1] + (b != a[i]))).at[0].add(1)
        return cummin(row - steps) + steps

    return fori_loop(0, len(a), step, steps)


def viterbi(moves, evidence):
    def step(score, seen):
        candidates = score[:, None] + moves
        return candidates.max(0) + seen, candidates.argmax(0)

    final, came_from = scan(step, jnp.zeros(len(moves)), evidence)
    return scan(lambda state, origins: (origins[state], state), final.argmax(), came_from, reverse=True)[1]


def kalman(motion, sensor, readings):
    identity = jnp.eye(len(motion))
    drift, noise = 0.01 * identity, 0.5 * jnp.eye(len(sensor))

    def step(state, reading):
        x, p = motion @ state[0], motion @ state[1] @ motion.T + drift
        gain = p @ sensor.T @ jnp.linalg.inv(sensor @ p @ sensor.T + noise)
        x = x + gain @ (reading - sensor @ x)
        return (x, (identity - gain @ sensor) @ p), x

    return scan(step, (jnp.zeros(len(motion)), identity), readings)[1]


def pendulum(pushes):
    def step(state, push):
        angle, speed = state
        speed += 0.01 * (push - 9.81 * jnp.sin(angle) - 0.1 * speed)
        angle += 0.01 * speed
        return (angle, speed), angle

    return scan(step, (1.0, 0.0), pushes)[1]


def crc32(data):
    ones, polynomial = jnp.uint32(0xFFFFFFFF), jnp.uint32(0xEDB88320)

    def step(i, crc):
        crc ^= data[i]
        for _ in range(8):
            crc = jnp.where(crc & 1, (crc >> 1) ^ polynomial, crc >> 1)
        return crc

    return fori_loop(0, len(data), step, ones) ^ ones


@jax.grad
def recurrent_gradient(weights, inputs):
    def step(state, x):
        state = jnp.tanh(weights @ state + x)
        return state, state

    return jnp.square(scan(step, jnp.zeros(len(weights)), inputs)[1]).sum() / 2
