# SPDX-License-Identifier: GPL-2.0-or-later
"""How long a program with 1 GiB of tensors pauses for a save, in the folder that is given."""

import shutil
import statistics
import sys
import time
import timeit
import warnings
from pathlib import Path

import torch

import smesh

ROUNDS = 3


def report(name, save, finish):
    pauses = []
    for step in range(1, ROUNDS + 1):
        start = time.perf_counter()
        pending = save(step)
        pauses.append(time.perf_counter() - start)
        finish(pending)
    print(f"pause of {name}: {statistics.median(pauses) * 1000:.0f} ms")


def main():
    folder = Path(sys.argv[1])
    model = torch.nn.ParameterList(torch.nn.Parameter(torch.rand(1 << 22)) for _ in range(64))
    print(f"PyTorch {torch.__version__}, 64 tensors of 16 MiB")

    with smesh.Checkpoint(folder / "smesh", keep=1) as ckpt:
        ckpt.add_torch(model)
        ckpt.restore()
        report("Checkpoint.save", ckpt.save, lambda _: ckpt.commit())
    report("torch.save, with no sync", lambda _: torch.save(model.state_dict(), folder / "pt"),
           lambda _: (folder / "pt").unlink())
    try:
        from torch.distributed.checkpoint import async_save
    except ImportError:
        print("async_save: skipped, since this PyTorch has none")
    else:
        warnings.simplefilter("ignore")
        report("async_save", lambda _: async_save(model.state_dict(), checkpoint_id=folder / "dcp"),
               lambda future: (future.result(), shutil.rmtree(folder / "dcp")))
    print(f"a beat from Python: {timeit.timeit(smesh.beat, number=10**6) * 1000:.0f} ns")


if __name__ == "__main__":
    main()
