"""Numba: parallel loops with fastmath, which lets sums vectorise. Bare constants would widen to float64."""

import numba
import numpy as np
from numba import float32, prange

from . import with_numpy


def version():
    return f"Numba {numba.__version__}"


def bind(work, inputs):
    call, result = with_numpy.bind(numba.njit(work, parallel=True, fastmath=True), inputs)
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
