"""Runs the peers' side of the benchmark: one tab-separated request a line, and one reply to each.

A peer is a module in peers/. It has a function for each work, `version()`, and `bind(work, inputs)`, which returns
a call that computes the work to its end and the work's result as a NumPy array.
"""

import importlib
import sys
import time

import numpy as np

calls = {}


def module(peer):
    return importlib.import_module(f"peers.with_{peer}")


def version(peer):
    return module(peer).version()


def prepare(peer, work, result_path, *input_paths):
    inputs = [np.load(path) for path in input_paths]
    calls[peer], result = module(peer).bind(getattr(module(peer), work), inputs)
    np.save(result_path, result)
    return ""


def measure(peer, count):
    call = calls[peer]
    call()
    started = time.perf_counter()
    for _ in range(int(count)):
        call()
    return time.perf_counter() - started


def main():
    replies, sys.stdout = sys.stdout, sys.stderr
    handlers = {"version": version, "prepare": prepare, "measure": measure}
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        request, *arguments = line.rstrip("\n").split("\t")
        try:
            reply = f"ok {handlers[request](*arguments)}"
        except ImportError as error:
            reply = f"absent {error}"
        except Exception as error:
            reply = f"error {arguments[0]}: {type(error).__name__}: {error}"
        print(reply.replace("\n", " "), file=replies, flush=True)


main()
