"""Writes calls of PyTorch's layers and optimisers, with their results and gradients, for layers.lua to repeat.

usage: layer_cases.py FOLDER
calls.txt has each call's name and plain keywords as a line of Lua, and cases.npz holds its tensors under its number.
"""

import itertools
import sys

import numpy as np
import torch
import torch.nn.functional as F

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
randn = torch.randn
calls, arrays = [], {}


def choices(**options):
    """Every combination of the options' values. None leaves an option out."""
    for values in itertools.product(*options.values()):
        yield {name: value for name, value in zip(options, values) if value is not None}


def lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {lua(item)}" for name, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "{" + ", ".join(map(lua, value)) + "}"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def record(name, keywords, **groups):
    calls.append(lua([name, keywords]))
    for group, tensors in groups.items():
        for key, x in tensors.items():
            arrays[f"{len(calls)}.{group}.{key}"] = x.detach().numpy().copy()


def layer(name, f, x, **keywords):
    """The gradients are those of the result's sum, weighted by a random cotangent."""
    given = {"x": x} | {key: value for key, value in keywords.items() if torch.is_tensor(value)}
    plain = {key: value for key, value in keywords.items() if key not in given}
    inputs = {key: value.clone() for key, value in given.items()}
    refs = {key: value for key, value in inputs.items() if key.startswith("running")}
    fixed = {*refs, "weight"} if name == "cross_entropy" else refs
    free = {key: x.requires_grad_() for key, x in inputs.items() if x.is_floating_point() and key not in fixed}
    y = f(inputs.pop("x"), **inputs, **plain)
    cotangent = randn(y.shape)
    gradients = dict(zip(free, torch.autograd.grad(y, list(free.values()), cotangent)))
    if name == "cross_entropy" and not given["target"].is_floating_point():  # vgpu's classes start at 1
        given["target"] = torch.where(given["target"] == -100, -100, given["target"] + 1)
        plain |= {"ignore_index": plain["ignore_index"] + 1} if "ignore_index" in plain else {}
    record(name, plain, given=given, want={"y": y, "cotangent": cotangent}, gradients=gradients, refs=refs)


def normalisations():
    for shape in (5,), (3, 1), (2, 3, 37), (0, 4):
        x, vector = randn(shape) + 3, lambda: [None, randn(shape[-1])]
        for k in choices(weight=vector(), bias=vector(), eps=[None, 0.3]):
            layer("layer_norm", lambda x, **k: F.layer_norm(x, shape[-1:], **k), x, **k)
        for k in choices(weight=vector(), eps=[None, 0.3], scale=[1, 1e-8]):
            layer("rms_norm", lambda x, **k: F.rms_norm(x, shape[-1:], **k), x * k.pop("scale"), **k)
    for shape in (2, 3), (1, 3, 5), (4, 3, 2, 5), (2, 3, 2, 2, 2):
        x, running = randn(shape) + 3, {"running_mean": randn(3), "running_var": torch.rand(3)}
        affine = {"weight": randn(3), "bias": randn(3)}
        for k in choices(training=[None, True], momentum=[None, 1], eps=[None, 0.3]):
            layer("batch_norm", F.batch_norm, x, **running, **k, **affine if "eps" in k else {})
        layer("batch_norm", lambda x, **k: F.batch_norm(x, None, None, **k), x, training=True)


def losses():
    for shape in (4,), (6, 4), (3, 1), (3, 4, 5), (2, 4, 3, 2), (0, 4):
        x, axis = 5 * randn(shape), min(len(shape) - 1, 1)
        classes = torch.randint(shape[axis], shape[:axis] + shape[axis + 1 :])
        some = torch.where(torch.rand(classes.shape) < 0.4, -100, classes)
        targets = [{"target": t} for t in (classes, some, torch.full_like(classes, -100), torch.rand(shape))]
        weights = [None, torch.rand(shape[axis])]
        for target in *targets, {"target": classes, "ignore_index": 0}:
            for k in choices(weight=weights, reduction=[None, "sum", "none"], label_smoothing=[None, 0.2]):
                layer("cross_entropy", F.cross_entropy, x, **target, **k)
    layer("cross_entropy", F.cross_entropy, torch.tensor([[1e9, -np.inf, 1e9]]), target=torch.tensor([0]))


def transposed_convolutions():
    sizes = dict(stride=[None, 2, (3, 1)], padding=[None, (1, 2)], dilation=[None, (2, 3)], groups=[None, 2])
    for k in choices(**sizes, output_padding=[None, (1, 0)], taps=[(3, 2), (1, 4)]):
        if "output_padding" in k and "stride" not in k and "dilation" not in k:
            continue
        x, weight = randn((2, 4, 4, 5) if "groups" in k else (4, 3, 4)), randn(4, 3, *k.pop("taps"))
        bias = {"bias": randn(3 * k.get("groups", 1))} if "padding" in k else {}
        layer("conv_transpose2d", F.conv_transpose2d, x, weight=weight, **bias, **k)


def interpolations():
    """Left out, since PyTorch 2.10 is wrong there: antialiasing a width of 1, and a scale_factor that keeps a length,
    where the gradient of "nearest" and "bicubic" is not that of the result."""
    filters = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}
    for lengths in (7,), (1,), (6, 9), (1, 2), (3, 4, 5):
        x, rank = randn(2, 2, *lengths), len(lengths)
        sizes = [{"size": size} for size in (1, 4, (13, 3, 5)[:rank], lengths)]
        factors = [2, (2.7, 1.6, 1.5)[:rank]] + [0.45] * (min(lengths) > 2)
        for size in *sizes, *choices(scale_factor=factors, recompute_scale_factor=[None, True]):
            plain = choices(mode=[None, "nearest-exact", "area"])
            smooth = choices(mode=filters[rank], align_corners=[None, True], antialias=[None, True][: 1 + (rank == 2)])
            for k in *plain, *smooth:
                layer("interpolate", F.interpolate, x, **size, **k)
        layer("interpolate", F.interpolate, x, scale_factor=1.05, mode=filters[rank][0])


def attentions():
    for heads in 4, 2, 1:
        x, given = randn(2, 4, 5, 3), {"key": randn(2, heads, 7, 3), "value": randn(2, heads, 7, 6)}
        blind = torch.where(torch.arange(5)[:, None] == 2, -np.inf, randn(4, 5, 7))
        masks = choices(attn_mask=[None, randn(1, 7), blind, randn(2, 1, 5, 7) > 0, randn(5, 1) > 0])
        for mask in *masks, {"is_causal": True}:
            for k in choices(scale=[None, 2.0], enable_gqa=[True] if heads == 2 else [None, True]):
                layer("scaled_dot_product_attention", F.scaled_dot_product_attention, x, **given, **mask, **k)


def optimiser(name, make, **keywords):
    start = {"a": randn(3, 2), "b": randn(())}
    params, steps = {key: x.clone() for key, x in start.items()}, {}
    opt = make(params.values(), **keywords)
    for step in range(1, 9):
        for key, x in params.items():
            steps[f"{step}.{key}"] = randn(x.shape) / step**2
            x.grad = steps[f"{step}.{key}"].clone()
        opt.step()
    record(name, keywords, given=start, steps=steps, want=params)


def optimisers():
    shared = dict(lr=[None, 0.1], weight_decay=[None, 0.2], maximize=[None, True])
    for k in *choices(**shared, momentum=[None, 0.9], dampening=[None, 0.3]), {"momentum": 0.5, "nesterov": True}:
        optimiser("sgd", torch.optim.SGD, **k)
    for k in choices(**shared, betas=[None, (0.0, 0.5)], eps=[None, 0.1], amsgrad=[None, True]):
        optimiser("adam", torch.optim.Adam, **k)
        optimiser("adamw", torch.optim.AdamW, **k)


for write_cases in normalisations, losses, transposed_convolutions, interpolations, attentions, optimisers:
    write_cases()
np.savez(f"{sys.argv[1]}/cases.npz", **arrays)
with open(f"{sys.argv[1]}/calls.txt", "w") as file:
    file.write("\n".join(calls))
