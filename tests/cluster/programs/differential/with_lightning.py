# SPDX-License-Identifier: GPL-2.0-or-later
"""Takes the number of nodes, and of processes on each."""

import sys

import lightning
import torch

import worker


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch, index):
        return -(self.weight * batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=2)


model = Model()
trainer = lightning.Trainer(accelerator="cpu", strategy="ddp", max_epochs=1, logger=False,
                            num_nodes=int(sys.argv[1]), devices=int(sys.argv[2]),
                            enable_checkpointing=False, enable_progress_bar=False,
                            enable_model_summary=False)
trainer.fit(model, torch.utils.data.DataLoader(torch.tensor([1.0, 2.0])))
worker.report(trainer.global_rank, trainer.world_size, int(model.weight.item()))
trainer.strategy.barrier()
torch.distributed.destroy_process_group()
worker.fail_if_asked(trainer.global_rank)
