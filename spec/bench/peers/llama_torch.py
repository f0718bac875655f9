"""A Llama model in PyTorch, in the dtype of its weights as Hugging Face runs it, with a cache of a fixed size."""

import json

import torch
import torch.nn.functional as F

PROMPT, LONGEST = 64, 128


def load(folder):
    """The settings, and the bfloat16 tensors of the .safetensors file."""
    with open(f"{folder}/config.json") as file:
        config = json.load(file)
    with open(f"{folder}/model.safetensors", "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = torch.frombuffer(bytearray(file.read()), dtype=torch.uint8)
    header.pop("__metadata__")
    return config, {
        name: data[slice(*part["data_offsets"])].view(torch.bfloat16).reshape(part["shape"]).clone()
        for name, part in header.items()
    }


def decoder(config, weights):
    heads, width, layers = config["num_attention_heads"], config["hidden_size"], config["num_hidden_layers"]
    size, table = width // heads, weights["model.embed_tokens.weight"]
    angles = torch.outer(torch.arange(LONGEST), 10000 ** -(torch.arange(0, size, 2) / size)).repeat(1, 2)
    cosines, sines = angles.cos().to(table.dtype), angles.sin().to(table.dtype)
    caches = torch.zeros(layers, 2, 1, heads, LONGEST, size, dtype=table.dtype)

    def linear(x, name):
        return F.linear(x, weights[f"{name}.weight"])

    def normalised(x, name):
        return F.rms_norm(x, (width,), weights[f"{name}.weight"], config["rms_norm_eps"])

    def rotated(x, here):
        first, second = x.chunk(2, -1)
        return x * cosines[here] + torch.cat((-second, first), -1) * sines[here]

    @torch.inference_mode()
    def feed(ids, start):
        x, end = table[ids], start + len(ids)
        here = slice(start, end)
        for i, (keys, values) in enumerate(caches):
            layer = f"model.layers.{i}"
            h = normalised(x, f"{layer}.input_layernorm")
            q, k, v = (linear(h, f"{layer}.self_attn.{n}_proj").view(1, -1, heads, size).transpose(1, 2) for n in "qkv")
            keys[:, :, here], values[:, :, here] = rotated(k, here), v
            seen = keys[:, :, :end], values[:, :, :end]
            mixed = F.scaled_dot_product_attention(rotated(q, here), *seen, is_causal=start == 0)
            x = x + linear(mixed.transpose(1, 2).reshape(-1, width), f"{layer}.self_attn.o_proj")
            h = normalised(x, f"{layer}.post_attention_layernorm")
            gated = F.silu(linear(h, f"{layer}.mlp.gate_proj")) * linear(h, f"{layer}.mlp.up_proj")
            x = x + linear(gated, f"{layer}.mlp.down_proj")
        return linear(normalised(x[-1:], "model.norm"), "model.embed_tokens")[0].float()

    return feed


def decoding(folder, prompt):
    feed, token, taken = decoder(*load(bytes(folder.tolist()).decode())), 0, 0
    feed(prompt, 0)

    def step():
        nonlocal token, taken
        logits = feed([token], PROMPT + taken % (LONGEST - PROMPT))
        token, taken = logits.numpy().argmax().item(), taken + 1
        return logits

    return step
