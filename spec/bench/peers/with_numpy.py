"""NumPy, as plain expressions. Python's floats are weak, so everything stays float32."""

from functools import partial

import numpy as np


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
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


softmax_formula = softmax
