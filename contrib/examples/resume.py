# SPDX-License-Identifier: GPL-2.0-or-later
"""Training that picks up where it was killed:

    srun --mesh-env=torch --mesh-on-failure=restart -N2 -n4 python3 resume.py FOLDER STEPS
"""

import argparse
import sys

import torch
import torch.distributed as dist
from torch import nn

import fault
import smesh


def train(folder: str, steps: int) -> None:
    torch.manual_seed(smesh.rank())
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Dropout(0.1), nn.Linear(32, 1)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.99)
    losses = torch.zeros(steps)

    with smesh.Checkpoint(folder) as ckpt:
        ckpt.add_torch(model, optimizer, scheduler)
        ckpt.add("losses", losses, stride=losses.element_size())
        done = ckpt.restore()
        if done and smesh.rank() == 0:
            print(f"resuming after step {done}", file=sys.stderr)

        for step in range(done + 1, steps + 1):
            fault.inject(smesh.rank(), step)
            rows = torch.randn(32, 8)
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(rows), rows.sum(dim=1, keepdim=True))
            loss.backward()
            optimizer.step()
            scheduler.step()
            losses[step - 1] = loss.item()
            smesh.beat()
            ckpt.save(step)

    if smesh.rank() == 0:
        print(f"{smesh.size()} ranks, {steps} steps: mean loss {losses.mean():.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network, with checkpoints.")
    parser.add_argument("folder")
    parser.add_argument("steps", type=int)
    options = parser.parse_args()

    dist.init_process_group("gloo")
    train(options.folder, options.steps)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
