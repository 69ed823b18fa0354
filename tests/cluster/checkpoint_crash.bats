# SPDX-License-Identifier: GPL-2.0-or-later
# A slice of the crash tests of checkpoints. `make bench BENCH=checkpoint_crash` runs them all.

load helpers
load ../crash/crash
load ../crash/checkpoint

setup_file() {
    need_crashtest "$BATS_FILE_TMPDIR"
    need_forked_saver "$BATS_FILE_TMPDIR"
}

# crashtest decides what a power cut leaves, so the files may be where a sync costs nothing.
setup() {
    test_setup
    SCRATCH=$(mktemp -d /dev/shm/checkpoint-crash.XXXXXX) && cd "$SCRATCH" || return
}

teardown() {
    rm -rf "${SCRATCH:-}"
    test_teardown
}

@test "no fault in the first saves loses what was committed" {
    crash_first_saves --every=17
}

@test "no fault in the saves and prunes of a mesh loses what was committed" {
    crash_saves_and_prunes --every=29
}

@test "no fault in a restore makes it fall back or change the folder" {
    crash_restore --every=7 --fault=once --fault=always
}

@test "no fault in a recovery loses the damaged boundary or the good one" {
    crash_recovery --every=37
}

# plant FUNCTION: builds a saver in which that call does nothing.
plant() {
    mkdir planted
    echo "int $1(int fd) { return fd < 0; }" >planted/nothing.c
    need_forked_saver planted planted/nothing.c
    PATH=$PWD/planted:$PATH
}

@test "a library that does not sync its files is caught" {
    plant fdatasync
    run -1 crash_first_saves --fault=cut --at=100000
    contains "$output" "boundary 3 was committed, and the next run said: "
}

@test "a library that does not sync its directories is caught" {
    plant fsync
    run -1 crash_first_saves --fault=cut --at=100000
    contains "$output" "boundary 3 was committed, and the next run said: restored 0"
}
