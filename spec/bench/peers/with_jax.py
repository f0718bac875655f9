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

    def call_for_several():
        return jax.block_until_ready(compiled(*arguments))

    result = compiled(*arguments)
    if isinstance(result, list):
        return call_for_several, np.concatenate([np.ravel(part) for part in result])
    return call, np.asarray(result)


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


def network_loss(layers, x, scores):
    hidden = jax.nn.relu(x @ layers[0] * 0.03 + layers[1])
    logits = hidden @ layers[2] * 0.09 + layers[3]
    return -(jax.nn.log_softmax(logits) * softmax(scores)).sum(1).mean()


def gradient_step(x, scores, *layers):
    gradients = jax.grad(network_loss)(layers, x, scores)
    return [layer - 0.5 * gradient for layer, gradient in zip(layers, gradients)]


def attention(x, to_queries, to_keys, to_values, to_output):
    def heads(weights):
        return (x @ weights / 16).reshape(len(x), 4, -1).swapaxes(0, 1)

    mixed = softmax(heads(to_queries) @ heads(to_keys).mT / 8) @ heads(to_values)
    return mixed.swapaxes(0, 1).reshape(x.shape) @ to_output


def loop_gradient(x):
    def update(i, r):
        return r.at[i].set(jnp.sin(r[i - 1]) * 0.5 + r[i])

    return jax.grad(lambda start: jax.lax.fori_loop(1, len(start), update, start).sum())(x)
