"""Numba: parallel loops with fastmath, which lets sums vectorise. Bare constants would widen to float64."""

from functools import cache

import numba
import numpy as np
from numba import float32, prange

from . import with_numpy
from .loops_numba import *  # noqa: F403


def version():
    return f"Numba {numba.__version__}"


@cache
def compiled(work, parallel):
    # A point's count of steps changes with the rounding, so Mandelbrot's could not be compared under fastmath.
    return numba.njit(work, parallel=parallel, fastmath=work is not mandelbrot, error_model="numpy")


def bind(work, inputs, parallel=True):
    call, result = with_numpy.bind(compiled(work, parallel), inputs)
    return call, np.float32(result) if isinstance(result, float) else result  # Numba boxes a scalar as Python's float


def add(a, b):
    return a + b


def exp(x):
    return np.exp(x)


def sum(x):
    total = float32(0)
    for i in prange(len(x)):
        total += x[i]
    return total


def squared_distance(a, b):
    total = float32(0)
    for i in prange(len(a)):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return total


def gelu(x):
    return float32(0.5) * x * (float32(1) + np.tanh(float32(0.7978845608) * (x + float32(0.044715) * x * x * x)))


def softmax(x):
    out = np.empty_like(x)
    for row in prange(x.shape[0]):
        top, total = x[row, 0], float32(0)
        for i in range(x.shape[1]):
            top = max(top, x[row, i])
        for i in range(x.shape[1]):
            out[row, i] = np.exp(x[row, i] - top)
            total += out[row, i]
        for i in range(x.shape[1]):
            out[row, i] /= total
    return out


def multiply_add(a, b):
    out = np.empty_like(a)
    for i in prange(a.shape[0]):
        row = b[i] if b.ndim == 2 else b
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] * row[j] + a[i, j]
    return out


def multiply_add_transposed(a, b):
    out = np.empty_like(a)
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] * b[j, i] + a[i, j]
    return out


def column_sums(x):
    totals = np.zeros(x.shape[1], x.dtype)
    for i in prange(x.shape[0]):
        totals += x[i]
    return totals


def row_sums(x):
    totals = np.empty(x.shape[0], x.dtype)
    for i in prange(x.shape[0]):
        total = x.dtype.type(0)
        for j in range(x.shape[1]):
            total += x[i, j]
        totals[i] = total
    return totals


def transposed_copy(x):
    out = np.empty((x.shape[1], x.shape[0]), x.dtype)
    for i in prange(x.shape[1]):
        for j in range(x.shape[0]):
            out[i, j] = x[j, i]
    return out


def gather(x, positions):
    out = np.empty((len(positions),) + x.shape[1:], x.dtype)
    for i in prange(len(positions)):
        out[i] = x[positions[i]]
    return out


def scatter_add(totals, positions, values):
    totals = totals.copy()
    for i in range(len(positions)):
        totals[positions[i]] += values[i]
    return totals


def kmeans(points, centres):
    nearest = np.empty(len(points), np.int64)
    for _ in range(5):
        for i in prange(len(points)):
            least = float32(1e30)
            for k in range(len(centres)):
                square = float32(0)
                for j in range(points.shape[1]):
                    square += (points[i, j] - centres[k, j]) ** 2
                if square < least:
                    least, nearest[i] = square, k
        totals, counts = np.zeros_like(centres), np.zeros((len(centres), 1), float32)
        for i in range(len(points)):
            counts[nearest[i], 0] += 1
            for j in range(points.shape[1]):
                totals[nearest[i], j] += points[i, j]
        centres = totals / counts
    return centres


def nbody(places, masses):
    out = np.empty_like(places)
    x, y, z = places[0], places[1], places[2]
    for i in prange(len(masses)):
        ax = ay = az = float32(0)
        for j in range(len(masses)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            square = dx * dx + dy * dy + dz * dz + float32(0.01)
            pull = masses[j] / (square * np.sqrt(square))
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        out[0, i], out[1, i], out[2, i] = ax, ay, az
    return out


def heat(u):
    old, new = u.copy(), u.copy()
    for _ in range(20):
        for i in prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = float32(0.25) * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])
        old, new = new, old
    return old


def life(board):
    rows, columns = board.shape
    for _ in range(10):
        new = np.empty_like(board)
        for i in prange(rows):
            above, row, below = board[(i + rows - 1) % rows], board[i], board[(i + 1) % rows]
            for j in range(columns):
                left, right = j - 1, j + 1 if j + 1 < columns else 0
                block = above[left] + above[j] + above[right] + row[left] + row[j] + row[right]
                block += below[left] + below[j] + below[right]
                new[i, j] = (block == 3) | ((block == 4) & (row[j] == 1))
        board = new
    return board


def gaussians(x, y, height, x0, y0, width, floor):
    out = np.empty((len(height), y.size, x.size), float32)
    for m in prange(len(height)):
        for i in range(y.size):
            for j in range(x.size):
                square = (x[0, j] - x0[m]) ** 2 + (y[i, 0] - y0[m]) ** 2
                out[m, i, j] = height[m] * np.exp(-square / (float32(2) * width[m] ** 2)) + floor[m]
    return out


def mandelbrot(re, im):
    out = np.empty((im.size, re.size), float32)
    for i in prange(im.size):
        for j in range(re.size):
            x, y, steps = float32(0), float32(0), 0
            while steps < 256 and x * x + y * y <= 4:
                x, y, steps = x * x - y * y + re[0, j], float32(2) * x * y + im[i, 0], steps + 1
            out[i, j] = steps
    return out


@numba.njit(fastmath=True, error_model="numpy")
def spot_equations(x, y, pixels, p, matrix, gradient, slopes):
    """Fills in the normal equations of a Gaussian spot at p, and returns its cost."""
    matrix[:], gradient[:], cost = 0, 0, float32(0)
    inverse = float32(1) / (p[3] * p[3])
    for i in range(y.size):
        for j in range(x.size):
            dx, dy = x[0, j] - p[1], y[i, 0] - p[2]
            square = (dx * dx + dy * dy) * inverse
            bell = np.exp(float32(-0.5) * square)
            peak = p[0] * bell
            slopes[0], slopes[1], slopes[2] = bell, peak * dx * inverse, peak * dy * inverse
            slopes[3], slopes[4] = peak * square / p[3], 1
            residual = pixels[i, j] - peak - p[4]
            cost += residual * residual
            for a in range(5):
                gradient[a] += slopes[a] * residual
                for b in range(a + 1):
                    matrix[a, b] += slopes[a] * slopes[b]
    return cost


@numba.njit(fastmath=True, error_model="numpy")
def damped_step(matrix, gradient, damping, lower, step):
    """Solves by Cholesky's factors."""
    n = len(step)
    for a in range(n):
        for b in range(a + 1):
            rest = matrix[a, b] * (1 + damping) if a == b else matrix[a, b]
            for k in range(b):
                rest -= lower[a, k] * lower[b, k]
            lower[a, b] = np.sqrt(rest) if a == b else rest / lower[b, b]
        step[a] = gradient[a]
        for k in range(a):
            step[a] -= lower[a, k] * step[k]
        step[a] /= lower[a, a]
    for a in range(n - 1, -1, -1):
        for k in range(a + 1, n):
            step[a] -= lower[k, a] * step[k]
        step[a] /= lower[a, a]


@numba.njit(fastmath=True, error_model="numpy")
def levenberg_marquardt(equations, data, p):
    """Improves p in place, to vgpu's default tolerance. It finds no standard errors."""
    room, lower, step = np.empty((15, 5), float32), np.empty((5, 5)), np.empty(5)
    matrix, next_matrix, gradient, next_gradient = room[:5], room[5:10], room[10], room[11]
    trial, slopes = room[12], room[13]
    cost, damping = equations(*data, p, matrix, gradient, slopes), 1e-3
    for _ in range(200):
        damped_step(matrix, gradient, damping, lower, step)
        for a in range(5):
            trial[a] = p[a] + step[a]
        fall = cost - equations(*data, trial, next_matrix, next_gradient, slopes)
        damping *= 0.1 if fall > 0 else 10
        if fall > 0:
            cost -= fall
            matrix, next_matrix, gradient, next_gradient = next_matrix, matrix, next_gradient, gradient
            for a in range(5):
                p[a] = trial[a]
        if abs(fall) <= 3.45e-4 * cost:
            break


def fit(x, y, observed):
    found = np.empty((len(observed), 5), float32)
    for m in prange(len(observed)):
        p = found[m]
        p[0], p[1], p[2], p[3], p[4] = 80, 5, 5, 1.5, 8
        levenberg_marquardt(spot_equations, (x, y, observed[m]), p)
    return found


@numba.njit(fastmath=True, error_model="numpy")
def share_in_circle(radius):
    hits = 0
    for _ in range(1000):
        x, y = np.random.random(), np.random.random()
        if x * x + y * y < radius**2:
            hits += 1
    return hits / 1000


def monte_carlo(radii):
    shares = np.empty_like(radii)
    for i in prange(len(radii)):
        shares[i] = share_in_circle(radii[i])
    return shares.mean()


@numba.njit(fastmath=True, error_model="numpy")
def tricubic(c, u, v, w):
    """The value of one cell's polynomial, and its slopes."""
    one, zero = float32(1), float32(0)
    value = du = dv = dw = zero
    pw, dpw = one, zero
    for k in range(4):
        pv, dpv = one, zero
        for j in range(4):
            pu, dpu = one, zero
            for i in range(4):
                a = c[k * 16 + j * 4 + i]
                value, du = value + a * pw * pv * pu, du + a * pw * pv * dpu
                dv, dw = dv + a * pw * dpv * pu, dw + a * dpw * pv * pu
                pu, dpu = pu * u, dpu * u + pu
            pv, dpv = pv * v, dpv * v + pv
        pw, dpw = pw * w, dpw * w + pw
    return value, du, dv, dw


@numba.njit(fastmath=True, error_model="numpy")
def spline_equations(x, y, cells, pixels, p, matrix, gradient, slopes):
    matrix[:], gradient[:], cost = 0, 0, float32(0)
    for i in range(y.size):
        for j in range(x.size):
            u, v, w = x[0, j] - p[1] + float32(8), y[i, 0] - p[2] + float32(8), p[3]
            a, b = min(max(int(np.floor(u)), 0), 15), min(max(int(np.floor(v)), 0), 15)
            c = min(max(int(np.floor(w)), 0), 7)
            value, du, dv, dw = tricubic(cells[c, b, a], u - float32(a), v - float32(b), w - float32(c))
            slopes[0], slopes[1], slopes[2], slopes[3], slopes[4] = value, -p[0] * du, -p[0] * dv, p[0] * dw, 1
            residual = pixels[i, j] - p[0] * value - p[4]
            cost += residual * residual
            for a in range(5):
                gradient[a] += slopes[a] * residual
                for b in range(a + 1):
                    matrix[a, b] += slopes[a] * slopes[b]
    return cost


def spline_fit(x, y, cells, observed):
    found = np.empty((len(observed), 5), float32)
    for m in prange(len(observed)):
        p = found[m]
        p[0], p[1], p[2], p[3], p[4] = 80, 5, 5, 4, 8
        levenberg_marquardt(spline_equations, (x, y, cells, observed[m]), p)
    return found
