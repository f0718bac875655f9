"""The device's copy bandwidth: times a copy that reads and writes as many bytes in all as the work must.

The ratio is therefore vgpu's share of that bandwidth. The result to agree with comes from NumPy.
"""

import numpy as np
import torch

from .with_numpy import add, gelu, sum  # noqa: F401
from .with_cuda import version  # noqa: F401


def bind(work, inputs):
    result = work(*inputs)
    floats_moved = int(np.sum([x.size for x in (*inputs, result)]))
    source = torch.rand(floats_moved // 2, dtype=torch.float32, device="cuda")
    destination = torch.empty_like(source)

    def call():
        destination.copy_(source)
        torch.cuda.synchronize()

    return call, result
