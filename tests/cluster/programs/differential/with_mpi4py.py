# SPDX-License-Identifier: GPL-2.0-or-later
from mpi4py import MPI

import worker

world = MPI.COMM_WORLD
worker.report(world.rank, world.size, world.allreduce(world.rank + 1))
world.barrier()
worker.fail_if_asked(world.rank)
