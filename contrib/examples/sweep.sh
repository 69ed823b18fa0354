#!/bin/bash
# SPDX-License-Identifier: MIT
# Many short tasks in one allocation. Each starts as soon as the pool has a CPU for it.
#
#     sbatch -N2 --exclusive sweep.sh [TASKS]

# A waiting srun is only a small process, but there is no need for hundreds of them.
# shellcheck disable=SC2016
seq "${1:-500}" | xargs --max-procs=64 -I{} \
    srun --quiet --mesh=task-{} --mesh-bundles=cpu=1 \
    sh -c 'echo "task $0 ran on $SLURMD_NODENAME, CPU $MESH_CPUS"' {}
