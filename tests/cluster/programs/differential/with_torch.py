# SPDX-License-Identifier: GPL-2.0-or-later
import torch
import torch.distributed as dist

import worker


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    total = torch.tensor(rank + 1)
    dist.all_reduce(total)
    worker.report(rank, dist.get_world_size(), int(total))
    dist.barrier()
    dist.destroy_process_group()
    worker.fail_if_asked(rank)


if __name__ == "__main__":
    main()
