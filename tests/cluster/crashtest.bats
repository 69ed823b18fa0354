# SPDX-License-Identifier: GPL-2.0-or-later
# The crash tests are only as good as their tool, so each fault is planted here for it to find.
# shellcheck disable=SC2016

load helpers
load ../crash/crash

setup_file() {
    need_crashtest "$BATS_FILE_TMPDIR"
}

# sweep SCRIPT [OPTION...]: the script replaces d/file, which may be old only if the script failed.
sweep() {
    mkdir d
    echo old >d/file
    crashtest "${@:2}" --check='[[ $(<d/file) == new || $CRASH_STATUS$(<d/file) == [1-9]*old ]]' \
        d sh -ec "$1"
}

@test "a file that is replaced atomically and synced survives every fault" {
    run -0 sweep 'echo new >d/draft; sync d/draft; mv d/draft d/file; sync d' --every=2
    [[ $output =~ ^[1-9][0-9]+\ runs\ passed ]]
    equal "$(ls d) $(<d/file)" "file old"
}

@test "a missing fsync of the file is found" {
    run -1 sweep 'echo new >d/draft; mv d/draft d/file; sync d' --fault=cut
    contains "$output" "FAILED: --fault=cut"
}

@test "a missing fsync of the directory is found" {
    run -1 sweep 'echo new >d/draft; sync d/draft; mv d/draft d/file' --fault=cut
    contains "$output" "(after the last call)"
}

@test "a rename before the fsync is found" {
    run -1 sweep 'echo new >d/draft; mv d/draft d/file; sync d/file d' --fault=cut-bytes
    contains "$output" "FAILED: --fault=cut-bytes"
}

@test "a removal before its replacement is durable is found" {
    mkdir d
    echo 1 >d/1
    run -1 crashtest --fault=cut-additions --check='[[ -s d/1 || -s d/2 ]]' \
        d sh -ec 'echo 2 >d/2; sync d/2; rm d/1; sync d'
    contains "$output" "FAILED: --fault=cut-additions"
}

@test "a failed write that is ignored is found" {
    run -1 sweep 'echo new >d/draft || true; sync d/draft; mv d/draft d/file; sync d' --fault=once
    contains "$output" "(write of $PWD/d/draft)"
}

@test "a command that fails with no fault, or never enters the folder, does not pass" {
    mkdir d
    run -1 crashtest --check=true d sh -c 'ls d; false'
    run -1 crashtest --check=true d true
}
