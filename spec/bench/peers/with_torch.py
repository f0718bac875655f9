"""PyTorch on the CPU, run eagerly."""

import torch
import torch.nn.functional as F

from .llama_torch import decoding  # noqa: F401


def version():
    return f"PyTorch {torch.__version__}"


def bind(work, inputs):
    """A work that keeps state, such as a model and its optimiser, sets that up and returns the call to time."""
    arguments = [torch.from_numpy(x) for x in inputs]
    made = work(*arguments)
    call = made if callable(made) else lambda: work(*arguments)
    result = call()
    if isinstance(result, (list, tuple)):
        result = torch.cat([part.ravel() for part in result])
    return call, result.detach().numpy().copy()


def causal_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)
