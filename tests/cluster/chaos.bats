# SPDX-License-Identifier: GPL-2.0-or-later
load helpers

@test "a job outlives one fault of each kind, with the right result and no process left" {
    need_mpi
    run -0 "$SOURCE_DIR/tests/bench/chaos.sh" 8 1 5s 3>&-
    contains "$output" "the right result"
}
