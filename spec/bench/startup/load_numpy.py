"""Prints the seconds that importing NumPy takes, and then a result to show that it works."""

import time

started = time.perf_counter()
import numpy as np

print(time.perf_counter() - started, np.arange(100).sum())
