#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The README's first command.

load helpers

@test "the demo names a crash and a hang, and restarts" {
    need_mpi
    run -0 "$SOURCE_DIR/contrib/mesh-sandbox" demo
    contains "$output" "rank 5 on n3 failed first"
    contains "$output" "culprit=5@n3(SIGSEGV)"
    contains "$output" "for rank 2 on n2, which is blocked in fault_strike"
    contains "$output" "8 ranks, 20 steps: heat 207.010"
}
