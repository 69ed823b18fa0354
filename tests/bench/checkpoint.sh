#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Saves, beats, barriers and kills. It needs 3 GiB of memory, and 5 GiB on the build's disk.
# PARTS picks some of: saves torch mesh kills.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"

scratch=$(mktemp -d "$PWD/checkpoint-bench.XXXXXX")
trap 'cluster_stop; rm -rf "$scratch"' EXIT
cluster_start --nodes 4
read -ra smesh <<<"$(pkg-config --cflags --libs smesh)"
compile tests/bench/programs/checkpoint.c "$SOURCE_DIR/common/os/clock.c" -O2 "${smesh[@]}"
compile saver.c "${smesh[@]}"
compile meet.c "${smesh[@]}"

part_saves() {
    checkpoint "$scratch"
}

part_torch() {
    if have micromamba; then need_current_torch; else need_torch; fi
    "${CURRENT_TORCH_PYTHON:-$PYTHON}" "$SOURCE_DIR/tests/bench/programs/checkpoint_torch.py" "$scratch"
}

microseconds() {
    local start=${EPOCHREALTIME/./}
    "$@"
    echo $((${EPOCHREALTIME/./} - start))
}

part_mesh() {
    local few many
    srun --mesh-watchdog=10s -n1 checkpoint
    few=$(microseconds srun --mesh -N4 -n16 meet rounds=1)
    many=$(microseconds srun --mesh -N4 -n16 meet rounds=2001)
    echo "a barrier of 16 ranks on 4 nodes: $(((many - few) / 2000)) us"
}

part_kills() {
    local killed=0
    touch "$scratch/killed.floor"
    for _ in {1..1000}; do
        { SAVER_KILL=50000 saver "$scratch/killed" 1000000 >"$scratch/log" 2>&1; } 2>/dev/null ||
            (($? != 137)) || killed=$((killed + 1))
    done
    echo "1000 SIGKILLs of a saving process: $((1000 - killed)) torn, mixed or lost;" \
        "at the end it $(saver "$scratch/killed" 0)"
    ((killed == 1000))
}

for part in ${PARTS:-saves mesh kills torch}; do
    "part_$part"
    rm -rf "${scratch:?}"/*
done
