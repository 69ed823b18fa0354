#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The figures of `smesh reshard`. It needs 10 GiB in TMPDIR, and about ten minutes.
#
#     reshard.sh [large] [small] [crashes] [python] [zstd] [gzip] [restart]   all but gzip by default
#
# RESHARD_MIB sets the size of the data (2048). Inputs are in the page cache, for the baselines too.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"
source "$SOURCE_DIR/tests/cluster/reshard.bash"
source "$SOURCE_DIR/tests/cluster/reshard-crashes.bash"

MIB=${RESHARD_MIB:-2048}
PROGRAMS=$(cd "$(dirname "$0")/programs" && pwd)
SCRATCH=$(mktemp -d "${TMPDIR:-/tmp}/reshard-bench.XXXXXX")
SHUFFLE=(smesh reshard --order=shuffle --shard-size=64M)
PLAIN=("${SHUFFLE[@]}" '--input=in/*.tar' '--output=out/out-{0000..9999}.tar')

trap 'cluster_stop; rm -rf "$SCRATCH"' EXIT
need /usr/bin/time zstd
cluster_start --nodes 2
cd "$SCRATCH"

data() {
    "$PYTHON" "$PROGRAMS/reshard_data.py" "$@"
}

# use_data MIB BYTES
use_data() {
    [[ ${MADE:-} != "$*" ]] || return 0
    rm -rf in out
    data make in "$@"
    MADE=$*
}

# measure TIMES COMMAND...: sets TIME and CPU to the median run's seconds, and PEAK to the most MiB.
measure() {
    local times=$1
    shift
    rm -f runs
    for _ in $(seq "$times"); do
        rm -rf out
        sync --file-system .
        /usr/bin/time --append --output=runs --format='%e %M %U %S' "$@" >/dev/null
    done
    read -r TIME CPU < <(sort -n runs | awk "NR == $((times / 2 + 1))"' { print $1, $3 + $4 }')
    PEAK=$(sort -nk2 runs | awk 'END { printf "%.1f", $2 / 1024 }')
}

ratio() {
    awk "BEGIN { printf \"%.2fx\", $1 / $2 }"
}

# The baseline syncs the copies and their folder, and no other files.
figure_large() {
    use_data "$MIB" 100000
    measure 5 bash -c 'cp --reflink=never -r in out && sync out/* out .'
    local copy=$TIME
    measure 5 "${PLAIN[@]}"
    echo "100 KB records: ${TIME}s, cp and sync ${copy}s: $(ratio "$TIME" "$copy") (target: 1.2x)"
    measure 3 "${PLAIN[@]}" --threads=1
    echo "  on one thread: ${TIME}s: $(ratio "$TIME" "$copy")"
}

figure_small() {
    use_data $((MIB / 10)) 2000
    measure 5 "${PLAIN[@]}" --memory=$((MIB / 10))M --shard-size=6.4M
    local tenth=$TIME tenth_cpu=$CPU
    use_data "$MIB" 2000
    measure 3 "${PLAIN[@]}" --memory=$((MIB / 10))M
    echo "2 KB records: ${TIME}s, a tenth of them ${tenth}s: $(ratio "$TIME" "$tenth") (target: 11x)"
    echo "  CPU time: ${CPU}s and ${tenth_cpu}s: $(ratio "$CPU" "$tenth_cpu")"
    echo "  peak memory: ${PEAK}M with --memory=$((MIB / 10))M"
    measure 1 "${PLAIN[@]}" --memory=32M
    echo "  peak memory: ${PEAK}M with --memory=32M, in ${TIME}s"
}

# crashtest tracks syncs itself, so a directory in memory works, and is faster.
figure_crashes() (
    local folder scenario
    folder=$(mktemp -d /dev/shm/reshard-bench.XXXXXX)
    trap 'rm -rf "$folder"' EXIT
    need_crashtest "$SCRATCH/bin"
    cd "$folder"
    for scenario in $CRASH_SCENARIOS; do
        echo -n "crashes, $scenario: "
        crash_reshard "$scenario"
    done
)

figure_python() {
    use_data "$MIB" 2000
    measure 3 "${PLAIN[@]}"
    local ours=$TIME
    measure 1 "$PYTHON" "$PROGRAMS/reshard_data.py" shuffle in out 64
    echo "2 KB records: ${ours}s, tarfile ${CPU}s of CPU time alone and ${PEAK}M:" \
        "$(ratio "$CPU" "$ours") as fast (target: 10x)"
}

# compare_ranks SUFFIX: each rank has one thread.
compare_ranks() {
    local command=("${SHUFFLE[@]}" --threads=1 '--input=packed/in-*' "--output=out/{000..999}.$1")
    use_data "$MIB" 100000
    smesh reshard --input='in/*' --output="packed/in-{000..999}.$1" --shard-size=32M >/dev/null
    measure 1 srun --mesh -N1 "${command[@]}"
    local one=$TIME
    measure 1 srun --mesh -N2 "${command[@]}"
    echo "$1: one rank ${one}s, two ${TIME}s: $(ratio "$one" "$TIME") as fast (target: 1.6x)"
    rm -rf packed
}

figure_zstd() {
    compare_ranks tar.zst
}

figure_gzip() {
    compare_ranks tar.gz
}

names_in() {
    find "$1" -name '*.tar' -exec tar -tf {} \; | sort
}

# In the first attempt, rank 1 is killed as soon as some shards are there.
figure_restart() {
    use_data "$MIB" 100000
    rm -rf out
    # shellcheck disable=SC2016
    srun --mesh-on-failure=restart -N2 bash -c '
        if ((MESH_RANK == 1 && MESH_ATTEMPT == 0)); then
            (until [[ -e out/out-0004.tar ]]; do sleep 0.01; done; kill -KILL $$) &
        fi
        exec "$@"' - "${PLAIN[@]}" >/dev/null 2>&1
    equal "$(jq .attempt out/out.manifest.json)" 1
    cmp <(names_in in) <(names_in out)
    equal "$(data digest out)" "$(data digest in)"
    echo "after a rank was killed: each of $(names_in out | wc -l) files is there once, by GNU tar" \
        "and by tarfile; $(jq .phases.create.kept out/out.manifest.json) shards were kept"
}

(($#)) || set -- large zstd restart small python crashes
for name; do
    "figure_$name"
done
