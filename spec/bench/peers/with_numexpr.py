"""numexpr, on its own thread pool. Constants are passed as float32, since its literals are float64."""

import numexpr
import numpy as np
from numexpr import evaluate

from .with_numpy import bind  # noqa: F401

GELU_CONSTANTS = {"half": np.float32(0.5), "scale": np.float32(0.7978845608), "cubic": np.float32(0.044715)}


def version():
    return f"numexpr {numexpr.__version__}"


def add(a, b):
    return evaluate("a + b")


def exp(x):
    return evaluate("exp(x)")


def sum(x):
    return evaluate("sum(x)")


def squared_distance(a, b):
    return evaluate("sum((a - b) ** 2)")


def gelu(x):
    return evaluate("half * x * (1 + tanh(scale * (x + cubic * x * x * x)))", {"x": x, **GELU_CONSTANTS})


def softmax(x):
    powers = evaluate("exp(x - top)", {"x": x, "top": x.max(axis=1, keepdims=True)})
    return evaluate("powers / total", {"powers": powers, "total": powers.sum(axis=1, keepdims=True)}, out=powers)


def multiply_add(a, b):
    return evaluate("a * b + a")


def multiply_add_transposed(a, b):
    return evaluate("a * b + a", {"a": a, "b": b.T})


def column_sums(x):
    return evaluate("sum(x, axis=0)")


def row_sums(x):
    return evaluate("sum(x, axis=1)")
