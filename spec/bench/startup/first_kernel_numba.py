"""Prints the seconds from defining a kernel to its first result, and that result. Numba is imported already."""

import time

import numba
import numpy as np

re, im = np.linspace(-2, 0.5, 256)[None, :], np.linspace(-1.25, 1.25, 256)[:, None]
numba.njit(lambda: 0)()  # Numba's first compile of any kind also sets up its compiler, which is not counted
started = time.perf_counter()


@numba.vectorize
def escape_time(a, b):
    x, y, steps = 0.0, 0.0, 0
    while steps < 256 and x * x + y * y <= 4:
        x, y, steps = x * x - y * y + a, 2 * x * y + b, steps + 1
    return steps


result = escape_time(re, im)
print(time.perf_counter() - started, result.sum())
