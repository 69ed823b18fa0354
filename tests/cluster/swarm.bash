# SPDX-License-Identifier: GPL-2.0-or-later
# Meshes of any size, with fake agents, in a real job: see tests/bench/programs/swarm.c. Needs meshes.bash.
# shellcheck disable=SC2034

SWARM=$BUILD_DIR/tree/tests/bench/programs/swarm
CULPRIT_STDERR=$SOURCE_DIR/tests/unit/stderr/gloo-raise.txt
VICTIM_STDERR=$SOURCE_DIR/tests/unit/stderr/gloo-closed.txt

need_swarm() {
    build || return
    if [[ -f $BUILD_DIR/tree/Makefile ]]; then
        { flock 9 && make_in "$BUILD_DIR/tree" -s tests/bench/programs/swarm 9<&-; } 9<"$BUILD_DIR"
    else
        skip_because "the fake agents need a build of the checkout"
    fi
}

# Sets JOB to a new job with nothing in it.
new_job() {
    salloc --quiet --no-shell
    JOB=$(last_job)
}

# swarm_open NODES RANKS-EACH [SETTING=VALUE...]: in JOB. What srun would print goes to `said`.
# Sets CONTROLLER to that pid.
swarm_open() {
    rm -f orders said && mkfifo orders
    "$SWARM" "$JOB" "$@" <orders >said 3>&- &
    SWARM_PID=$!
    exec {ORDERS}>orders
    wait_for grep -x open said
    CONTROLLER=$(controller_pid "$JOB")
}

swarm_order() {
    echo "$*" >&"$ORDERS"
}

swarm_close() {
    exec {ORDERS}>&-
    wait "$SWARM_PID"
}

# controller_kb FIELD: VmRSS, or VmHWM for the peak.
controller_kb() {
    awk -v field="$1:" '$1 == field { print $2 }' "/proc/$CONTROLLER/status"
}

controller_descriptors() {
    find "/proc/$CONTROLLER/fd" -mindepth 1 | wc -l
}

# All calls that slurmctld has served, but those of sdiag and the nodes' own.
slurmctld_calls() {
    sdiag | awk '/^Remote Procedure Call statistics by user/ { exit }
        /count:/ && !/STATS_INFO|NODE_REGISTRATION/ { sub(/.*count:/, ""); sum += $1 }
        END { print sum + 0 }'
}
