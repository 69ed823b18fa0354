#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Placement at scale, and the time to a lease beside Ray's time to a placement group.
set -euo pipefail
# shellcheck source=tests/cluster/helpers.bash
source "$(dirname "$0")/../cluster/helpers.bash"
trap cluster_stop EXIT

"$BUILD_DIR/tree/tests/bench/programs/placement"

cluster_start --nodes 1 --cpus 128
echo "Leases on one node of 128 CPUs (targets: 1 ms for one; a tenth of Ray's time for 128 bundles)"
salloc --quiet --exclusive "$BUILD_DIR/tree/tests/bench/programs/leases"

# Ray gets a network of its own, with only loopback.
need_network
need_ray
RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 RAY_enable_worker_prestart=0 \
    RAY_prestart_worker_first_driver=0 unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
    "$RAY_PYTHON" "$SOURCE_DIR/tests/bench/programs/ray_groups.py" "$WORK/ray"
