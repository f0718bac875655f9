"""Runs the peers' side of the benchmark: one tab-separated request a line, and one reply to each.

A peer is a module in peers/. It has a function for each work, `version()`, and `bind(work, inputs)`, which returns
a call that computes the work to its end and the work's result as a NumPy array.
"""

import ctypes
import importlib
import os
import sys
import time

import numpy as np

calls = {}


def module(peer):
    return importlib.import_module(f"peers.with_{peer}")


def version(peer):
    return module(peer).version()


def load(path):
    """An int64 tensor holds positions, which vgpu counts from 1."""
    x = np.load(path)
    return x - 1 if x.dtype == np.int64 else x


def prepare(peer, work, result_path, *input_paths):
    calls[peer], result = module(peer).bind(getattr(module(peer), work), [load(path) for path in input_paths])
    np.save(result_path, result + 1 if result.dtype == np.int64 else result)
    return ""


def measure(peer, count):
    call = calls[peer]
    started = time.perf_counter()
    for _ in range(int(count)):
        call()
    return time.perf_counter() - started


def trim():
    """Gives unused memory back to the system, and says whose memory to watch."""
    ctypes.CDLL(None).malloc_trim(0)
    return os.getpid()


def main():
    replies, sys.stdout = sys.stdout, sys.stderr
    handlers = {"version": version, "prepare": prepare, "measure": measure, "trim": trim, "clock": time.process_time}
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        request, *arguments = line.rstrip("\n").split("\t")
        try:
            reply = f"ok {handlers[request](*arguments)}"
        except ImportError as error:
            reply = f"absent {error}"
        except Exception as error:
            reply = f"error {' '.join(arguments[:2])}: {type(error).__name__}: {error}"
        print(reply.replace("\n", " "), file=replies, flush=True)


main()
