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
    crash_first_saves --every=29
}

@test "no fault in the saves and prunes of a mesh loses what was committed" {
    crash_saves_and_prunes --every=41
}

@test "no fault in a restore makes it fall back or change the folder" {
    crash_restore --every=7 --fault=once --fault=always
}

@test "no fault in a recovery loses the damaged boundary or the good one" {
    crash_recovery --every=59
}

# plant C_CODE: builds a saver that has these functions in place of libc's.
plant() {
    mkdir "$TEST_DIR/planted"
    printf '#include <errno.h>\n%s\n' "$1" >"$TEST_DIR/planted/calls.c"
    need_forked_saver "$TEST_DIR/planted" "$TEST_DIR/planted/calls.c"
    PATH=$TEST_DIR/planted:$PATH
}

@test "a library that does not sync its files is caught" {
    plant 'int fdatasync(int fd) { return 0; }'
    run -1 crash_first_saves --fault=cut --at=100000
    contains "$output" "boundary 3 was committed, and the next run said: "
}

@test "a library that does not sync its directories is caught" {
    plant 'int fsync(int fd) { return 0; }'
    run -1 crash_first_saves --fault=cut --at=100000
    contains "$output" "boundary 3 was committed, and the next run said: restored 0"
}

NO_LINKS_OR_LOCKS='int link(const char *from, const char *to) { errno = EPERM; return -1; }
    int fcntl(int fd, int command, ...) { errno = ENOLCK; return -1; }'

@test "without hard links or locks, no fault loses what was committed" {
    plant "$NO_LINKS_OR_LOCKS"
    crash_saves_and_prunes --every=97
}

@test "without hard links or locks, competing meshes lose nothing that one of them committed" {
    plant "$NO_LINKS_OR_LOCKS"
    local round rival status rivals newest
    export RANKS=3 SAVER_WORDS=8 SAVER_AGAIN=1
    for round in {1..8}; do
        rivals=()
        for rival in a b c; do
            forked-saver ckpt $((round * 4)) &>"said.$rival" &
            rivals+=($!)
        done
        for rival in "${rivals[@]}"; do
            status=0
            wait "$rival" || status=$?
            ((status <= 1))
        done
        lacks "$(cat said.*)" damaged
        # A commit that raced with a takeover is set aside.
        run -0 forked-saver ckpt 0
        newest=$(sed -n 's/^committed //p' said.* | sort -n | tail -n 1)
        ((${output#restored } >= ${newest:-0})) || compgen -G "ckpt/aside-$newest.*"
    done
    [[ $output != "restored 0" ]]
}
