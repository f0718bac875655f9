"""Numba's loops on one thread, for work that is too small to share or cannot be shared."""

from . import with_numba
from .loops_numba import *  # noqa: F403
from .with_numba import column_sums, multiply_add, multiply_add_transposed, row_sums, scatter_add, version  # noqa: F401


def bind(work, inputs):
    return with_numba.bind(work, inputs, parallel=False)
