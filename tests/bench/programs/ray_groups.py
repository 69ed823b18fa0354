# SPDX-License-Identifier: GPL-2.0-or-later
"""Times Ray's placement groups on one node of 128 CPUs, from the request until they are placed."""
import sys
import time

import ray
from ray.util import placement_group, placement_group_table, remove_placement_group

RUNS = 11


def measure(title, bundles):
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        group = placement_group(bundles)
        assert group.wait(60)
        times.append(1000 * (time.perf_counter() - start))
        remove_placement_group(group)
        while (placement_group_table(group)["state"] != "REMOVED"
               or ray.available_resources().get("CPU") != 128):
            time.sleep(0.01)
    times.sort()
    print(f"  {title:44} median {times[RUNS // 2]:6.2f} ms, best {times[0]:6.2f} ms")


ray.init(num_cpus=128, include_dashboard=False, object_store_memory=100 << 20,
         logging_level="ERROR", _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1])
print(f"Placement groups of Ray {ray.__version__}")
measure("1 bundle", [{"CPU": 1}])
measure("128 bundles", [{"CPU": 1}] * 128)
ray.shutdown()
