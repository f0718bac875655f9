"""PyTorch on the CPU, run eagerly."""

import torch
import torch.nn.functional as F
from torch import nn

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


def loaded(module, given):
    """The module, with the next weight and bias. PyTorch keeps a matrix transposed."""
    module.load_state_dict({"weight": next(given).t(), "bias": next(given)})
    return module


class Block(nn.Module):
    def __init__(self, width, given):
        super().__init__()
        self.norm1 = loaded(nn.LayerNorm(width), given)
        self.qkv = loaded(nn.Linear(width, 3 * width), given)
        self.projection = loaded(nn.Linear(width, width), given)
        self.norm2 = loaded(nn.LayerNorm(width), given)
        self.up = loaded(nn.Linear(width, 4 * width), given)
        self.down = loaded(nn.Linear(4 * width, width), given)

    def forward(self, x):
        q, k, v = (part.unflatten(2, (4, -1)).transpose(1, 2) for part in self.qkv(self.norm1(x)).chunk(3, 2))
        x = x + self.projection(causal_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


def training(tokens, following, token_table, position_table, *parts):
    given, (classes, width) = iter(parts), token_table.shape
    embedding, positions = nn.Embedding.from_pretrained(token_table, freeze=False), nn.Parameter(position_table)
    blocks = [Block(width, given) for _ in range(4)]
    model = nn.Sequential(*blocks, loaded(nn.LayerNorm(width), given), loaded(nn.Linear(width, classes), given))
    optimiser = torch.optim.AdamW([embedding.weight, positions, *model.parameters()], fused=True)

    def train():
        optimiser.zero_grad()
        loss = F.cross_entropy(model(embedding(tokens) + positions).flatten(0, 1), following.ravel())
        loss.backward()
        optimiser.step()
        return loss

    train()
    train()
    return train
