"""Prints the seconds from before importing JAX to the first result of a jitted function, and that result.

The argument is the folder for JAX's persistent compilation cache.
"""

import sys
import time

started = time.perf_counter()
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)


@jax.jit
def mean_gelu(x):
    return (0.5 * x * (1 + jnp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))).mean()


result = mean_gelu(np.linspace(-2, 2, 2**20, dtype=np.float32)).item()
print(time.perf_counter() - started, result)
