# SPDX-License-Identifier: GPL-2.0-or-later
"""Starts Ray and an actor on each of 16 bundles, for cold_start.py."""
import os
import sys

import ray
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy


@ray.remote(num_cpus=1)
class Rank:
    def parent(self):
        return os.getppid()


# Ray prints its warnings on stdout, where only the answers may go.
answers, sys.stdout = sys.stdout, sys.stderr
ray.init(num_cpus=16, include_dashboard=False, object_store_memory=100 << 20, log_to_driver=False,
         logging_level="ERROR", _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1])
group = placement_group([{"CPU": 1}] * 16)
ranks = [Rank.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, i)).remote()
         for i in range(16)]
print(*ray.get([rank.parent.remote() for rank in ranks]), sep="\n", file=answers, flush=True)
sys.stdin.read()
ray.shutdown()
