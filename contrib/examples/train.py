# SPDX-License-Identifier: GPL-2.0-or-later
"""Fits a linear model with DistributedDataParallel. The mesh stands in for torchrun:

    srun --mesh-env=torch -N2 -n4 python3 train.py
"""

import argparse
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import fault

FEATURES = 8
BATCH = 32


def make_batch(seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows of numbers, and the sum of each."""
    rows = torch.randn(BATCH, FEATURES, generator=torch.Generator().manual_seed(seed))
    return rows, rows.sum(dim=1, keepdim=True)


def train(steps: int, step_seconds: float) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = DistributedDataParallel(torch.nn.Linear(FEATURES, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    for step in range(steps):
        fault.inject(rank, step)
        time.sleep(step_seconds)
        rows, sums = make_batch(1 + step * size + rank)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(rows), sums).backward()
        optimizer.step()

    if rank == 0:
        rows, sums = make_batch(0)
        loss = torch.nn.functional.mse_loss(model.module(rows), sums)
        print(f"{size} ranks, {steps} steps: loss {loss:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits a linear model on all ranks.")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--step-seconds", type=float, default=0, help="a pause in each step")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    train(options.steps, options.step_seconds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
