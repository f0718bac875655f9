"""The memory's bandwidth: every core copies, or reads, its share of as many bytes as a row must move.

The copy is the C library's, into memory that is mapped already. Its bytes count once as read and once as written.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .with_numpy import version  # noqa: F401

CORES = len(os.sched_getaffinity(0))
threads = ThreadPoolExecutor(CORES)


def bind(work, inputs):
    shares = [np.ones((2, int(inputs[0]) // CORES // 2), np.uint8) for _ in range(CORES)]
    return lambda: list(threads.map(work, shares)), np.zeros(())


def copy(share):
    share[1] = share[0]


read = np.max
