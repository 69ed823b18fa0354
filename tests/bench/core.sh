#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# What a mesh costs at launch and while it runs, and how fast it reports.
#
#     core.sh [launch] [large] [loaded] [live] [stderr]
set -uo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"

stopwatch() {
    "$PYTHON" "$SOURCE_DIR/tests/bench/programs/stopwatch.py" "$@"
}

# in_a_job NODES RANKS RUNS: steps of one job, whose controller is there after the warm-up.
in_a_job() {
    salloc --quiet -N"$1" -n"$2" "$PYTHON" "$SOURCE_DIR/tests/bench/programs/stopwatch.py" compare \
        "srun --mesh true at $1 x $2" "$3" "srun --mesh true" "srun true"
}

launch() {
    cluster_start --nodes 4
    in_a_job 4 16 80
    stopwatch compare "the same as a job's first mesh" 40 "srun --mesh -N4 -n16 true" "srun -N4 -n16 true"
}

large() {
    cluster_start --nodes 64
    in_a_job 64 1024 9
}

loaded() {
    cluster_start --nodes 4 --no-plugin
    local bare=$SLURM_CONF
    (
        unset CLUSTER_DIR
        trap cluster_stop EXIT
        cluster_start --nodes 4
        stopwatch compare "the plugin loaded, no --mesh, against no plugin" 60 \
            "srun -N4 -n16 true" "SLURM_CONF=$bare srun -N4 -n16 true"
    )
}

# Prints the id of a job whose mesh is running.
start_sleepers() {
    local job
    job=$(sbatch --parsable --output=/dev/null -N4 -n16 --wrap "srun --mesh $* sleep 600")
    smesh wait "$job" --for=Running --timeout=60s && echo "$job"
}

cpu_nanoseconds() {
    cut -d' ' -f1 "/proc/$1/schedstat"
}

live() {
    local job rank agent before
    cluster_start --nodes 4
    job=$(start_sleepers)
    stopwatch compare "smesh status, against scontrol show job" 100 "smesh status $job" "scontrol show job $job"
    rank=$(smesh status "$job" --long --json | jq '.meshes[0].details[0].pid')
    agent=$(pgrep -x -P "$(ps -o ppid= -p "$rank" | tr -d ' ')" smesh-agent)
    before=$(cpu_nanoseconds "$agent")
    sleep 30
    awk -v used=$(($(cpu_nanoseconds "$agent") - before)) '/^Private/ { kb += $2 }
        END { printf "an idle agent: %d KiB private, %.4f%% of a core\n", kb, used / 3e8 }' "/proc/$agent/smaps_rollup"
    stopwatch deaths "$job"
    stopwatch abort "$(start_sleepers --mesh-on-failure=abort)"
}

stderr() {
    cluster_start --nodes 1
    local bulk="sh -c 'yes 0123456789012345678901234567890123456789 | head -c 100M >&2'"
    local lines="awk 'BEGIN { for (i = 0; i < 500000; i++) print i >\"/dev/stderr\" }'"
    stopwatch compare "100 MiB of stderr" 5 "srun --mesh $bulk" "srun $bulk"
    stopwatch compare "500,000 short writes to stderr" 5 "srun --mesh $lines" "srun $lines"
}

trap cluster_stop EXIT
(($#)) || set -- launch large loaded live stderr
for part; do
    case $part in
    launch) launch ;;
    large) large ;;
    loaded) loaded ;;
    live) live ;;
    stderr) stderr ;;
    *) exit 2 ;;
    esac
    cluster_stop
done
