#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The fault matrix: who names the rank that was made to fail?
#
#     FAULT_REPEATS=3 FAULT_SEED=1 FAULT_PROGRAMS="mpi torch" FAULT_TOOLS="srun torchrun"
#
# srun -K names the task of its first error line, if that line has only one. torchrun names the rank
# under "Root Cause". Each gets as long as the mesh took, and 5 s more; torchrun, which runs all
# ranks on one node, is not tried on a lost node.
set -uo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"

RANKS=3
FAULTS=(segfault exception abort exit kill sleep spin stop lost-node)
REPEATS=${FAULT_REPEATS:-3}
TOOLS=${FAULT_TOOLS-srun torchrun}
RANDOM=${FAULT_SEED:-1}
declare -A right runs
wrong_and_sure=0
export OMP_NUM_THREADS=1

has_stopped_rank() {
    ps -o stat= -p "$(node_pids "$1" | paste -sd,)" | grep -q ^T
}

# Runs a command for LIMIT seconds at most, with its output in the file "log". To lose a node, its
# rank stops itself at the chosen step, and then the whole node is frozen.
strike() {
    local limit=$1 node=n$((rank + 1)) pid
    shift
    FAULT=${fault/lost-node/stop}:$rank:$step timeout -k 1 "$limit" "$@" &>log &
    pid=$!
    if [[ $fault == lost-node ]]; then
        wait_for -t "$limit" has_stopped_rank "$node" && node_freeze "$node"
        wait "$pid"
        node_thaw "$node"
    else
        wait "$pid"
    fi 2>/dev/null
    cluster_reset
}

score() {
    local tool=$1 named=$2 key
    for key in "$tool" "$tool $program $fault"; do
        runs[$key]=$((${runs[$key]:-0} + 1))
        [[ $named != "$rank" ]] || right[$key]=$((${right[$key]:-0} + 1))
    done
}

try_mesh() {
    local hang=3s job culprit confidence
    [[ $fault != lost-node ]] || hang=off
    strike 180 "${srun[@]}" --mesh-on-failure=abort --mesh-on-hang=abort --mesh-hang="$hang" \
        --mesh-lost=6s --mesh-grace=2s --mesh-env=torch "${command[@]}"
    job=$(squeue --noheader --states=all --sort=-i --format=%i | head -1)
    IFS=/ read -r culprit confidence < <(smesh status "$job" --json |
        jq -r '.meshes[0].verdict | "\(.culprit)/\(.confidence)"')
    score mesh "$culprit"
    [[ $culprit != "$rank" ]] || return 0
    [[ $confidence != sure ]] || ((++wrong_and_sure))
    echo "missed: $program, $fault on rank $rank at step $step; named '$culprit', $confidence"
    tail -n 20 log | sed 's/^/    /'
}

try_srun() {
    # shellcheck disable=SC2016
    MASTER_ADDR=127.0.0.1 MASTER_PORT=$((20000 + SRANDOM % 9999)) WORLD_SIZE=$RANKS strike "$1" \
        "${srun[@]}" -K bash -c 'RANK=$SLURM_PROCID exec "$@"' rank "${command[@]}"
    score srun "$(sed '/forcing job termination/Q' log |
        sed -nE 's/^srun: error: n[0-9]+: tasks? ([0-9,-]+): .*/\1/p' | head -1)"
}

try_torchrun() {
    strike "$1" srun -n1 "$PYTHON" -m torch.distributed.run --nproc_per_node="$RANKS" \
        --master_port=$((20000 + SRANDOM % 9999)) --redirects=1 --tee=1 "$EXAMPLES/train.py"
    score torchrun "$(sed -nE '/Root Cause/,$ s/^ *rank *: ([0-9]+).*/\1/p' log | head -1)"
}

try_all() {
    local rank=$((RANDOM % RANKS)) step=$((1 + RANDOM % 10)) start=$SECONDS limit
    try_mesh
    limit=$((SECONDS - start + 5))
    [[ $TOOLS != *srun* ]] || try_srun "$limit"
    [[ $TOOLS != *torchrun* || $program != torch || $fault == lost-node ]] ||
        try_torchrun $((limit + 5))
}

tally() {
    if [[ ${runs[$1]:-} ]]; then echo "${right[$1]:-0}/${runs[$1]}"; else echo -; fi
}

print_row() {
    printf '%-18s %8s %8s %8s\n' "$1" "$(tally "mesh$2")" "$(tally "srun$2")" "$(tally "torchrun$2")"
}

need_mpi
need_torch
trap cluster_stop EXIT
cluster_start --nodes "$RANKS" || exit
compile_mpi contrib/examples/heat.c && use_examples && cd "$WORK" || exit

printf '%-18s %8s %8s %8s\n' "right culprit" mesh "srun -K" torchrun
for program in ${FAULT_PROGRAMS:-mpi torch}; do
    srun=(srun -N"$RANKS" --mpi=pmi2) command=(heat)
    [[ $program == mpi ]] || srun=(srun -N"$RANKS") command=("$PYTHON" "$EXAMPLES/train.py")
    for fault in "${FAULTS[@]}"; do
        for ((repeat = 0; repeat < REPEATS; repeat++)); do
            try_all
        done
        print_row "$program $fault" " $program $fault"
    done
done
print_row "all (target 95%)" ""
echo "wrong and marked sure: $wrong_and_sure (target 0)"
