"""PyTorch on a CUDA device. Its matmul is cuBLAS, held to true float32. Each call waits for the device."""

import torch

if not torch.cuda.is_available():
    raise ImportError("PyTorch sees no CUDA device")
torch.set_float32_matmul_precision("highest")


def version():
    return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}"


def bind(work, inputs):
    arguments = [torch.from_numpy(x).cuda() for x in inputs]

    def call():
        result = work(*arguments)
        torch.cuda.synchronize()
        return result

    return call, call().cpu().numpy()


matmul = torch.matmul
