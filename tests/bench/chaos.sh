#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# chaos.sh [FAULTS [SEED [LOST]]]: strikes one MPI job with random faults. The job must finish with
# the right result and leave no process behind. A round is one fault of each kind, in a random order.
# LOST is the job's --mesh-lost, which must outlast the machine's own stalls.
set -euo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/lives.bash"

FAULTS=${1:-200}
SEED=${2:-1}
LOST=${3:-3s}
ROUND=(rank rank agent controller frozen_node dead_node slurmctld rank_and_controller)
RANDOM=$SEED

attempt=0
away=()

# named NAME PID...
named() {
    ps -o pid=,comm= "${@:2}" | awk -v name="$1" '$2 == name { print $1 }'
}

# pids_on NODE NAME
pids_on() {
    # shellcheck disable=SC2046
    named "$2" $(node_pids "$1")
}

has_agent() {
    [[ $(pids_on "$1" smesh-agent) ]]
}

controller_pid() {
    # shellcheck disable=SC2046
    named smesh-controlle $(client_pids) | grep .
}

is_running() {
    ! is_gone "$BEGUN" || return 0
    mesh_has "$JOB" "[.attempt >= $attempt, .ranks]" '[true,{"Running":"0-3"}]'
}

# Waits until all ranks run, and then brings back the nodes that were taken away.
settle() {
    wait_for -t 120 is_running
    ! is_gone "$BEGUN" || die "the job ended early: $(tail -n 20 out)"
    attempt=$(mesh_field "$JOB" .attempt)
    wait_for test -e "up.$attempt.3"
    ((${#away[@]} == 0)) || "${away[@]}"
    away=()
}

strike_rank() {
    local signals=(KILL SEGV ABRT TERM)
    kill -s "${signals[RANDOM % 4]}" "$(fact pid "$attempt.$rank")"
    attempt=$((attempt + 1))
}

strike_agent() {
    wait_for has_agent "$node"
    # shellcheck disable=SC2046
    kill -KILL $(pids_on "$node" smesh-agent)
}

strike_controller() {
    wait_for controller_pid
    # shellcheck disable=SC2046
    kill -KILL $(controller_pid)
}

strike_rank_and_controller() {
    strike_rank
    strike_controller
}

strike_frozen_node() {
    node_freeze "$node"
    away=(node_thaw "$node")
    attempt=$((attempt + 1))
}

strike_dead_node() {
    node_kill "$node"
    away=(node_start "$node")
    attempt=$((attempt + 1))
}

# shellcheck disable=SC2119
strike_slurmctld() {
    slurmctld_restart
}

# Some attempts are let live for 5 s, or the back-off would grow to half a minute.
strike() {
    local before=$attempt
    rank=$((RANDOM % 4))
    wait_for test -e "up.$attempt.$rank"
    node=$(fact node "$attempt.$rank")
    echo "attempt $attempt: $1, rank $rank on $node" >>faults
    "strike_$1"
    settle
    ((attempt == before || attempt % 4 != 0)) || sleep 5
}

only_slurmd_is_left() {
    local node
    for node in n1 n2 n3 n4; do
        equal "$(node_pids "$node" | xargs ps -o comm=)" slurmd || return
    done
}

report() {
    [[ -e finished ]] || tail -n 30 faults out
    cluster_stop
}

need_mpi
trap report EXIT
cluster_start --nodes 4
install_live
compile_mpi chain.c
cd "$WORK"

begin srun --mesh=chaos --mesh-on-failure=restart --mesh-restarts=1000 --mesh-spares=2 \
    --mesh-lost="$LOST" --mesh-grace=1s --mpi=pmi2 -N2 -n4 live 1001 chain
await_running 0 0-3
left=()
for ((fault = 0; fault < FAULTS; fault++)); do
    ((${#left[@]})) || left=("${ROUND[@]}")
    pick=$((RANDOM % ${#left[@]}))
    strike "${left[pick]}"
    left=("${left[@]:0:pick}" "${left[@]:pick+1}")
done
touch enough
finish >/dev/null
equal "$status" 0
read -r _ result _ expected _ steps _ < <(grep '^result' out)
equal "$result" "$expected"
wait_for only_slurmd_is_left
wait_for no_client_is_left
touch finished
echo "chaos, seed $SEED: $FAULTS faults and $((attempt + 1)) attempts in $SECONDS s;" \
    "the right result after $steps steps; no process left"
