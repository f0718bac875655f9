"""NumPy, as plain expressions. Python's floats are weak, so everything stays float32."""

from functools import partial

import numpy as np

from .loops_numpy import *  # noqa: F403


def version():
    return f"NumPy {np.__version__}"


def bind(work, inputs):
    call = partial(work, *inputs)
    return call, call()


add = np.add
exp = np.exp
sum = np.sum
matmul = np.matmul


def arithmetic(a, b, c, d, e):
    return a * b + c * d - e


def squared_distance(a, b):
    difference = a - b
    return difference @ difference


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


softmax_formula = softmax


def multiply_add(a, b):
    return a * b + a


def multiply_add_transposed(a, b):
    return a * b.T + a


def column_sums(x):
    return x.sum(0)


def row_sums(x):
    return x.sum(1)


sort = np.sort
argsort = np.argsort
fft = np.fft.fft
rfft = np.fft.rfft
fft2 = np.fft.fft2
batched_products = np.matmul  # several times as quick as NumPy's einsum


def batched_matvecs(a, x):
    return np.einsum("bij,bj->bi", a, x)


def chain(a, b, c):
    return np.einsum("ij,jk,kl->il", a, b, c, optimize=True)


def transposed_copy(x):
    return x.T.copy()


def gather(x, positions):
    return x.take(positions, axis=0)


def scatter_add(totals, positions, values):
    totals = totals.copy()
    np.add.at(totals, positions, values)
    return totals


def complex_product(a, b):
    return a * b


def half_integer_power(x):
    return x**-1.5


def histogram(x):
    return np.histogram(x, 1000)[0].astype(np.float32)


def repeat_items(x):
    return x.repeat(4)


def kmeans(points, centres):
    for _ in range(5):
        nearest = (np.square(centres).sum(1) - 2 * (points @ centres.T)).argmin(1)
        members = np.eye(len(centres), dtype=points.dtype)[nearest].T
        centres = members @ points / members.sum(1, keepdims=True)
    return centres


def nbody(places, masses):
    dx, dy, dz = (along - along[:, None] for along in places)
    squares = dx * dx + dy * dy + dz * dz + 0.01
    pull = masses / (squares * np.sqrt(squares))
    return np.stack([(dx * pull).sum(1), (dy * pull).sum(1), (dz * pull).sum(1)])


def stencil(u):
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def heat(u):
    u = u.copy()
    for _ in range(20):
        u[1:-1, 1:-1] = stencil(u)
    return u


def life(board):
    for _ in range(10):
        columns = board + np.roll(board, 1, 0) + np.roll(board, -1, 0)
        block = columns + np.roll(columns, 1, 1) + np.roll(columns, -1, 1)
        board = ((block == 3) | ((block == 4) & (board == 1))).view(np.uint8)
    return board


def attention(x, to_queries, to_keys, to_values, to_output):
    def heads(weights):
        return (x @ weights / 16).reshape(len(x), 4, -1).swapaxes(0, 1)

    mixed = softmax(heads(to_queries) @ heads(to_keys).mT / 8) @ heads(to_values)
    return mixed.swapaxes(0, 1).reshape(x.shape) @ to_output
