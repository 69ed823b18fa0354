#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# How soon a step on bundles starts: behind 50 that wait, beside plain Slurm; and from nothing,
# beside Ray.
# shellcheck disable=SC2016
set -euo pipefail
# shellcheck source=tests/cluster/helpers.bash
source "$(dirname "$0")/../cluster/helpers.bash"
trap cluster_stop EXIT

programs=$SOURCE_DIR/tests/bench/programs
WAITING=50
PATIENCE=${BENCH_PATIENCE:-15} # seconds; plain Slurm can stall for two minutes

# time_to_start TITLE RUNS OPTION...: from typing srun to the task's first command.
time_to_start() {
    local title=$1 runs=$2 start began times=()
    shift 2
    while ((${#times[@]} < runs)); do
        start=$(date +%s%6N)
        if ! began=$(timeout "$PATIENCE" srun --quiet "$@" date +%s%6N 2>/dev/null); then
            printf '  %-36s not within %s s\n' "$title" "$PATIENCE"
            return
        fi
        times+=($(((began - start) / 1000)))
    done
    mapfile -t times < <(printf '%s\n' "${times[@]}" | sort -n)
    printf '  %-36s median %d ms, worst %d ms\n' "$title" "${times[runs / 2]}" "${times[-1]}"
}

all_wait() {
    (($(grep -c -E 'waiting|step creation' "$WORK/said") >= WAITING))
}

# behind_queue TITLE LARGE SMALL: one LARGE step runs and others wait, in a job with room for SMALL.
behind_queue() (
    SLURM_JOB_ID=$(sbatch --parsable -o /dev/null -c3 --wrap 'sleep 600')
    export SLURM_JOB_ID
    rm -f "$WORK/up" "$WORK/said"
    wait_for job_is "$SLURM_JOB_ID" RUNNING
    srun -n1 "$2" sh -c 'touch "$WORK/up"; exec sleep 600' 2>/dev/null &
    wait_for test -e "$WORK/up"
    time_to_start "$1, none waiting" 11 -n1 "$3"
    for _ in $(seq $WAITING); do
        srun -n1 "$2" true 2>>"$WORK/said" &
    done
    wait_for -t 10 all_wait 2>/dev/null || true # plain srun says that it waits only much later
    time_to_start "$1, $WAITING waiting" 11 -n1 "$3"
    # shellcheck disable=SC2046
    kill $(jobs -p)
    cluster_reset
)

cluster_start --nodes 1 --cpus 16
echo "A step that fits starts (target: 100 ms)"
behind_queue bundles --mesh-bundles=cpu=2 --mesh-bundles=cpu=1
behind_queue "plain Slurm" --cpus-per-task=2 --cpus-per-task=1

echo "From nothing to 16 placed ranks (target: a tenth of Ray's time and memory)"
"$PYTHON" "$programs/cold_start.py" "bundles, ranks in sh" 5 \
    srun --quiet --mesh-bundles=16:cpu=1 sh -c 'echo $PPID; read -r _ || true'
"$PYTHON" "$programs/cold_start.py" "bundles, ranks in Python" 5 \
    srun --quiet --mesh-bundles=16:cpu=1 "$PYTHON" -c \
    'import os; os.write(1, b"%d\n" % os.getppid()); os.read(0, 1)'

# Ray gets a network of its own, with only loopback.
need_network
need_ray
RAY_USAGE_STATS_ENABLED=0 unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
    "$PYTHON" "$programs/cold_start.py" Ray 1 "$RAY_PYTHON" "$programs/ray_ranks.py" "$WORK/ray"
