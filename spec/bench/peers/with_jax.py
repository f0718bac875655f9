"""JAX on the CPU: each work is jitted, its inputs are on the device, and each call waits for its result."""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")


def version():
    return f"JAX {jax.__version__}"


def bind(work, inputs):
    compiled, arguments = jax.jit(work), jax.device_put(inputs)

    def call():
        return compiled(*arguments).block_until_ready()

    return call, np.asarray(call())


add = jnp.add
exp = jnp.exp
sum = jnp.sum
softmax = jax.nn.softmax


def multiply_add(a, b):
    return a * b + a


def squared_distance(a, b):
    return jnp.square(a - b).sum()


def gelu(x):
    return 0.5 * x * (1 + jnp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def recurrence(x):
    return jax.lax.fori_loop(1, len(x), lambda i, r: r.at[i].set(0.5 * r[i - 1] + r[i]), x)


def stencil(u):
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def heat(u):
    return jax.lax.fori_loop(0, 20, lambda _, r: r.at[1:-1, 1:-1].set(stencil(r)), u)
