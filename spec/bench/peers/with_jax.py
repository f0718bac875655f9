"""JAX on the CPU: each work is jitted, its inputs are on the device, and each call waits for its result."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from .loops_jax import *  # noqa: F403
from .with_numpy import column_sums, multiply_add, multiply_add_transposed, row_sums, stencil  # noqa: F401
from .with_numpy import complex_product, half_integer_power, repeat_items  # noqa: F401

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)


def version():
    return f"JAX {jax.__version__}"


def stateful(work):
    """Marks a work that is called once, and returns the call to time."""
    work.is_stateful = True
    return work


def bind(work, inputs):
    if hasattr(work, "is_stateful"):
        made = work(*jax.device_put(inputs))
        return made, np.asarray(made())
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


def squared_distance(a, b):
    return jnp.square(a - b).sum()


def gelu(x):
    return 0.5 * x * (1 + jnp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def recurrence(x):
    return jax.lax.fori_loop(1, len(x), lambda i, r: r.at[i].set(0.5 * r[i - 1] + r[i]), x)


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


def causal_attention(*heads):
    return jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in heads), is_causal=True).swapaxes(1, 2)


def transformer_loss(parameters, tokens, following):
    given = iter(parameters)

    def linear(x):
        return x @ next(given) + next(given)

    def normalised(x):
        return jax.nn.standardize(x, epsilon=1e-5) * next(given) + next(given)

    x = (next(given)[tokens] + next(given)).reshape(tokens.size, -1)  # XLA is quicker with one axis of tokens
    for _ in range(4):
        q, k, v = linear(normalised(x)).reshape(*tokens.shape, 3, 4, -1).transpose(2, 0, 3, 1, 4)
        scores = jnp.where(jnp.tri(tokens.shape[1], dtype=bool), q @ k.mT * q.shape[-1] ** -0.5, -jnp.inf)
        x += linear((softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape))
        x += linear(jax.nn.gelu(linear(normalised(x))))
    return -jnp.take_along_axis(jax.nn.log_softmax(linear(normalised(x))), following.reshape(-1, 1), 1).mean()


@partial(jax.jit, donate_argnums=0)
def adamw_step(state, tokens, following):
    parameters, means, squares, count = state
    loss, gradients = jax.value_and_grad(transformer_loss)(parameters, tokens, following)
    count += 1
    means = [0.9 * mean + 0.1 * g for mean, g in zip(means, gradients)]
    squares = [0.999 * square + 0.001 * g * g for square, g in zip(squares, gradients)]
    moves = [m / (1 - 0.9**count) / (jnp.sqrt(s / (1 - 0.999**count)) + 1e-8) for m, s in zip(means, squares)]
    return loss, ([p - 1e-3 * (move + 0.01 * p) for p, move in zip(parameters, moves)], means, squares, count)


@stateful
def training(tokens, following, *parameters):
    means, squares = ([jnp.zeros_like(p) for p in parameters] for _ in range(2))
    state = [p.copy() for p in parameters], means, squares, jnp.float32(0)

    def train():
        nonlocal state
        loss, state = jax.block_until_ready(adamw_step(state, tokens, following))
        return loss

    train()
    train()
    return train


def loop_gradient(x):
    def update(i, r):
        return r.at[i].set(jnp.sin(r[i - 1]) * 0.5 + r[i])

    return jax.grad(lambda start: jax.lax.fori_loop(1, len(start), update, start).sum())(x)


sort = jnp.sort
argsort = jnp.argsort
fft = jnp.fft.fft
rfft = jnp.fft.rfft
fft2 = jnp.fft.fft2
batched_products = partial(jnp.einsum, "bij,bjk->bik")
batched_matvecs = partial(jnp.einsum, "bij,bj->bi")
chain = partial(jnp.einsum, "ij,jk,kl->il")
conv2d = partial(jax.lax.conv, window_strides=(1, 1), padding="SAME")
transposed_copy = jnp.transpose


def gather(x, positions):
    return x[positions]


def scatter_add(totals, positions, values):
    return totals.at[positions].add(values)


def histogram(x):
    return jnp.histogram(x, 1000)[0].astype(jnp.float32)


@jax.grad
def pooling_gradient(images):
    window = (1, 1, 2, 2)
    return jnp.square(jax.lax.reduce_window(images, 0.0, jax.lax.add, window, window, "VALID") / 4).sum()


def kmeans(points, centres):
    for _ in range(5):
        nearest = (jnp.square(centres).sum(1) - 2 * (points @ centres.T)).argmin(1)
        members = jax.nn.one_hot(nearest, len(centres), dtype=points.dtype).T
        centres = members @ points / members.sum(1, keepdims=True)
    return centres


def nbody(places, masses):
    dx, dy, dz = (along - along[:, None] for along in places)
    squares = dx * dx + dy * dy + dz * dz + 0.01
    pull = masses / (squares * jnp.sqrt(squares))
    return jnp.stack([(dx * pull).sum(1), (dy * pull).sum(1), (dz * pull).sum(1)])


def life(board):
    def step(_, board):
        columns = board + jnp.roll(board, 1, 0) + jnp.roll(board, -1, 0)
        block = columns + jnp.roll(columns, 1, 1) + jnp.roll(columns, -1, 1)
        return ((block == 3) | ((block == 4) & (board == 1))).astype(jnp.uint8)

    return jax.lax.fori_loop(0, 10, step, board)


def gaussians(x, y, *parameters):
    def spot(height, x0, y0, width, floor):
        return height * jnp.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2)) + floor

    return jax.vmap(spot)(*parameters)
