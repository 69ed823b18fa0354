# SPDX-License-Identifier: GPL-2.0-or-later
"""Submits with_torch.py's work. The argument says which command gets --mesh."""

import sys

import submitit


def work():
    import with_torch

    submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
    with_torch.main()


executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(nodes=2, tasks_per_node=1, timeout_min=10)
if sys.argv[1] == "srun":
    executor.update_parameters(slurm_srun_args=["--mesh"])
elif sys.argv[1] == "sbatch":
    executor.update_parameters(slurm_additional_parameters={"mesh": True})
executor.submit(work)
