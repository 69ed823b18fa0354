#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The time that the simulator takes for 10,000 random histories, one after the other.
#
#     sim.sh [COUNT]
set -euo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../sandbox/base.bash"

TIMEFORMAT="${1:-10000} histories: %1R s, of which %1U s user and %1S s system CPU time"
time "$BUILD_DIR/tree/tests/sim/sim" random "${1:-10000}"
