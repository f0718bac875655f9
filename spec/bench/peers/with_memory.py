"""The memory's bandwidth, in the manner of STREAM: the plainest parallel loop with a row's mix of reads and writes.

It moves as many bytes as the row must, in memory that is mapped already.
"""

from functools import partial

import numpy as np
from numba import njit, prange

from .with_numba import version  # noqa: F401


@njit(parallel=True)
def read(a, b, c, d):
    bits = 0
    for i in prange(len(a)):
        bits += a[i] ^ b[i] ^ c[i] ^ d[i]
    return bits


@njit(parallel=True)
def copy(a, out):
    for i in prange(len(a)):
        out[i] = a[i]


@njit(parallel=True)
def add(a, b, out):
    for i in prange(len(a)):
        out[i] = a[i] + b[i]


def bind(work, inputs):
    count = work.py_func.__code__.co_argcount
    call = partial(work, *(np.ones(int(inputs[0]) // 8 // count, np.int64) for _ in range(count)))
    call()
    return call, np.zeros(())
