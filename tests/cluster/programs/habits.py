# SPDX-License-Identifier: GPL-2.0-or-later
"""PyTorch programs that print nothing, some healthy and some hung.

    habits.py SECONDS HABIT...

The last rank is the odd one. Each habit lasts SECONDS, and they follow one another, since PyTorch
is slow to start. From `logger` on, a thread in each rank prints ten lines a second.
"""

import sys
import threading
import time

import torch
import torch.distributed as dist

SECONDS = float(sys.argv[1])


def is_odd():
    return dist.get_rank() == dist.get_world_size() - 1


def in_lockstep(step):
    end = time.monotonic() + SECONDS
    more = torch.ones(1)
    while more.item():
        step()
        more.fill_(time.monotonic() < end)
        dist.all_reduce(more, dist.ReduceOp.MIN)


def computing():
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        torch.rand(64, 64).inverse()


def chatter():
    in_lockstep(lambda: dist.all_reduce(torch.zeros(1000)))


def slow_rank():
    in_lockstep(lambda: time.sleep(0.4 * is_odd()))


class SlowData(torch.utils.data.Dataset):
    def __len__(self):
        return int(SECONDS / 0.2)

    def __getitem__(self, index):
        time.sleep(0.4)
        return index


def data_loader():
    for batch in torch.utils.data.DataLoader(SlowData(), num_workers=2):
        dist.all_reduce(batch)


def logger():
    def log():
        while True:
            print("still here", flush=True)
            time.sleep(0.1)

    threading.Thread(target=log, daemon=True).start()


def oversleep():
    while is_odd():
        time.sleep(1)


HABITS = (computing, chatter, slow_rank, data_loader, logger, oversleep)

dist.init_process_group("gloo")
for name in sys.argv[2:]:
    {habit.__name__: habit for habit in HABITS}[name.replace("-", "_")]()
    dist.barrier()
dist.destroy_process_group()
