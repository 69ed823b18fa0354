#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# restart.sh [PART...]: the time from a fault until 16 ranks on 4 nodes all run again.
# The parts are mesh, respawn, loop, frozen, requeue (over two minutes) and torchrun.
set -euo pipefail
shopt -s inherit_errexit

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"

RANKS=16
SAMPLES=9
LOST=3
GRACE=1
RESTART=(srun --mesh-on-failure=restart -N4 "-n$RANKS")

# Reads COUNT ranks' words, and keeps the time of the latest and the facts of the last.
await_ranks() {
    local count time
    latest=0
    for ((count = 0; count < $1; count++)); do
        read -r -t "${patience:-60}" -u 8 time pid node job ||
            die "the ranks did not start: $(tail -n 5 log)"
        latest=$((time > latest ? time : latest))
    done
}

kill_rank() {
    kill -SEGV "$pid"
}

freeze_node() {
    frozen=$node
    node_freeze "$node"
}

# sample FAULT COUNT COMMAND...: prints the milliseconds until COUNT ranks have started again.
sample() {
    local fault=$1 count=$2 struck frozen=''
    "${@:3}" >>log 2>&1 &
    await_ranks $RANKS
    sleep 0.5
    struck=${EPOCHREALTIME/./}
    "$fault"
    await_ranks "$count"
    echo $(((latest - struck) / 1000))
    touch over
    [[ -z $frozen ]] || node_thaw "$frozen"
    scancel "$job"
    wait || true
    cluster_reset
    rm over
}

# measure LABEL SAMPLES FAULT COUNT COMMAND...
measure() {
    local times=() i
    for ((i = 0; i < $2; i++)); do
        times+=("$(sample "${@:3}")")
    done
    mapfile -t times < <(printf '%s\n' "${times[@]}" | sort -n)
    printf '%-58s %6d ms (median of %d; %d to %d)\n' "$1" "${times[$2 / 2]}" "$2" "${times[0]}" \
        "${times[-1]}"
}

part_mesh() {
    measure "a rank dies, restart (target: under 1 s, loop + 0.3 s)" $SAMPLES kill_rank $RANKS \
        "${RESTART[@]}" ./rank
}

part_respawn() {
    measure "a rank dies, respawn of that rank" 3 kill_rank 1 \
        srun --mesh-on-failure=respawn -N4 -n$RANKS ./rank
}

part_loop() {
    measure "a rank dies, a shell loop round srun -K" $SAMPLES kill_rank $RANKS \
        salloc -N4 -n$RANKS --ntasks-per-node=4 sh -c 'until srun -K ./rank || [ -e over ]; do :; done'
}

part_frozen() {
    measure "a node freezes, lost=${LOST}s grace=${GRACE}s (target: $((LOST + GRACE + 3)) s)" 3 \
        freeze_node $RANKS "${RESTART[@]}" --mesh-spares=1 --mesh-lost=${LOST}s \
        --mesh-grace=${GRACE}s ./rank
}

# Under Python 3.11, the defaults of --redirects and --tee crash torchrun 1.13.
measure_torchrun() {
    measure "a rank dies, torchrun $("$1" -c 'import torch; print(torch.__version__)')" 3 \
        kill_rank $RANKS srun -N4 "$1" -m torch.distributed.run --nnodes=4 --nproc_per_node=4 \
        --max_restarts=3 --rdzv_backend=c10d --rdzv_endpoint=127.0.0.1:29431 \
        --redirects=1 --tee=1 --no_python ./rank
}

part_torchrun() {
    ! (need_torch) || measure_torchrun "$PYTHON"
    (need_current_torch) || return 0
    need_current_torch
    measure_torchrun "$CURRENT_TORCH_PYTHON"
}

part_requeue() {
    local patience=400
    # shellcheck disable=SC2016
    measure "a rank dies, the job requeues itself" 1 kill_rank $RANKS \
        sbatch -N4 -n$RANKS -o /dev/null --wrap 'srun -K ./rank || scontrol requeue $SLURM_JOB_ID'
}

trap cluster_stop EXIT
cluster_start --nodes 5 --cpus 4
cd "$WORK"
mkfifo started
exec 8<>started
cat >rank <<'END'
#!/bin/bash
echo "${EPOCHREALTIME/./} $$ $SLURMD_NODENAME $SLURM_JOB_ID" >started
exec sleep 600
END
chmod +x rank
(($#)) || set -- mesh loop respawn frozen requeue torchrun
for part; do
    "part_$part"
done
