# SPDX-License-Identifier: GPL-2.0-or-later
import jax
from jax.experimental import multihost_utils

import worker

jax.distributed.initialize()
rank = jax.process_index()
worker.report(rank, jax.process_count(), int(multihost_utils.process_allgather(rank + 1).sum()))
multihost_utils.sync_global_devices("reported")
worker.fail_if_asked(rank)
