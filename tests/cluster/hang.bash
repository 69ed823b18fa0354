# SPDX-License-Identifier: GPL-2.0-or-later
# For the tests of the sampler, which uses other methods where perf_event is not allowed.

# deny_perf NODE [--stick]: starts the node again, without perf_event. See programs/deny_perf.c.
deny_perf() {
    [[ -z ${SKIP_FILE:-} ]] || return 0
    local directory=$WORK/deny-$1
    mkdir -p "$directory"
    [[ -x $WORK/bin/deny_perf ]] || compile deny_perf.c || return
    printf '#!/bin/sh\nexec %s "$@"\n' "$WORK/bin/deny_perf ${2:-} $(command -v slurmd)" >"$directory/slurmd"
    chmod +x "$directory/slurmd"
    node_kill "$1"
    PATH=$directory:$PATH node_start "$1"
}

# deny_perf_by_default NODE...: so that a suite covers both methods. HANG_DENY_PERF="n1 n2", or empty,
# chooses other nodes.
deny_perf_by_default() {
    local node
    for node in ${HANG_DENY_PERF-$*}; do
        deny_perf "$node" || return
    done
}

need_perf() {
    local level
    level=$(cat /proc/sys/kernel/perf_event_paranoid 2>/dev/null || echo 3)
    if ((level > 2)) || ! grep -q '^Seccomp:.0' /proc/self/status; then
        skip_because "perf_event may be forbidden here"
    fi
}

# named_on NODE NAME: the pids of the node's processes of that name.
named_on() {
    ps -o pid=,comm= -p "$(node_pids "$1" | paste -sd,)" | awk -v name="$2" '$2 == name { print $1 }' |
        grep .
}
