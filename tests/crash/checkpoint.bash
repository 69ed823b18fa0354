# SPDX-License-Identifier: GPL-2.0-or-later
# The crash tests of checkpoints, for their suite and their benchmark. Each crash_ function works in
# the current directory, and hands its arguments to crashtest.

# need_forked_saver FOLDER [FLAG...]: tests/cluster/programs/saver.c, as a mesh without Slurm.
need_forked_saver() {
    local tree=$BUILD_DIR/tree
    [[ -f $tree/contrib/libsmesh/libsmesh.a ]] || skip_because "it needs the checkout's build"
    [[ -z ${SKIP_FILE:-} ]] || return 0
    cc -O1 -D_GNU_SOURCE -I"$SOURCE_DIR" -I"$SOURCE_DIR/contrib/libsmesh" -pthread "${@:2}" \
        -o "$1/forked-saver" "$SOURCE_DIR"/tests/{cluster/programs/saver,crash/forked_ranks}.c \
        "$tree/contrib/libsmesh/libsmesh.a" "$tree/common/libcommon.a"
}

# The next run restores intact data, no older than the last reported commit, and can save.
nothing_committed_is_lost() {
    local floor=$FLOOR word number said
    while read -r word number; do
        [[ $word != committed ]] || floor=$number
    done <"$CRASH_OUTPUT"
    ((CRASH_STATUS == 0 || CRASH_STATUS == 1 || CRASH_STATUS == 137)) &&
        said=$(forked-saver d/run/ckpt $((LAST + 1)) 2>&1) &&
        [[ $said =~ ${TOLERATED:-^}restored\ ([0-9]+)$ ]] && ((BASH_REMATCH[-1] >= floor)) && return
    echo "boundary $floor was committed, and the next run said: ${said:-}"
    return 1
}

damage_is_kept() {
    nothing_committed_is_lost && cmp before/boundary-3.1/rank-0-of-2 d/run/ckpt/aside-3.1/rank-0-of-2
}

# A restore survives one failure, and no failure makes it fall back or change the folder.
restore_is_harmless() {
    [[ $CRASH_FAULT != once ]] || ((CRASH_STATUS == 0)) || return
    ((CRASH_STATUS == 0)) && [[ $(<"$CRASH_OUTPUT") != *"restored 3" ]] && return 1
    ((CRASH_STATUS != 99)) && diff -r --exclude='smesh-probe.*' before d/run/ckpt
}

# crash_case RANKS KEEP FLOOR LAST: FLOOR boundaries are there already, and the run goes on to LAST.
crash_case() {
    export RANKS=$1 SAVER_KEEP=$2 FLOOR=$3 LAST=$4 SAVER_WORDS=8 TOLERATED=
    export -f nothing_committed_is_lost damage_is_kept restore_is_harmless
    rm -rf d before
    mkdir d
    ((FLOOR == 0)) || { forked-saver d/run/ckpt "$FLOOR" >/dev/null && cp -R d/run/ckpt before; }
}

crash_saver() {
    crashtest --check="$1" "${@:2}" d env SAVER_AGAIN=1 forked-saver d/run/ckpt "$LAST"
}

crash_first_saves() {
    crash_case 1 2 0 3 && crash_saver nothing_committed_is_lost "$@"
}

# With one boundary kept, a prune that comes too early leaves nothing.
crash_saves_and_prunes() {
    crash_case 2 1 1 3 && crash_saver nothing_committed_is_lost "$@"
}

crash_restore() {
    crash_case 2 2 3 3 && crash_saver restore_is_harmless "$@"
}

# Boundary 3 and one copy of the growth are damaged, so it falls back, sets aside and repairs.
crash_recovery() {
    crash_case 2 2 3 3 || return
    truncate -s -1 d/run/ckpt/boundary-3.1/rank-1-of-2
    truncate -s 9 d/run/ckpt/growth.1/rank-0-of-2
    FLOOR=2 TOLERATED=$'^(smesh: [^\n]*(boundary 3 [^\n]*aside-3.1|other copy is whole[^\n]*)\n)*'
    crash_saver damage_is_kept "$@"
}
