# SPDX-License-Identifier: GPL-2.0-or-later
import accelerate
import torch

import worker

accelerator = accelerate.Accelerator(cpu=True)
rank = accelerator.process_index
worker.report(rank, accelerator.num_processes, int(accelerator.reduce(torch.tensor(rank + 1))))
accelerator.wait_for_everyone()
accelerator.end_training()
worker.fail_if_asked(rank)
