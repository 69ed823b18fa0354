#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Hangs under Open MPI, whose ranks spend most of a wait in the kernel when they yield.
load helpers
load hang

setup_file() {
    need_openmpi
    need_pmix
    cluster_start --nodes 3
    deny_perf_by_default n2
    compile_openmpi habits.c -pthread
}

watched() {
    srun --mpi=pmix -N3 --mesh=m --mesh-hang=3s --mesh-on-hang=abort "$@"
}

@test "the rank that sleeps is named, with and without perf_event" {
    run -124 watched habits oversleep 0
    contains "$output" "2 ranks have waited"
    contains "$output" "for rank 2 on n3, which is blocked in oversleep (habits.c:"
    contains "$output" "ranks 0-1 are waiting in main (habits.c:"
}

@test "a slow rank raises no alarm" {
    need_long
    run -0 watched habits slow-rank 8
    lacks "$output" hang
}

@test "a wait that is found in a deferred stack is not reported early" {
    need_long
    srun --mpi=pmix -w n2 --mesh-hang=9s --mesh-on-hang=abort habits deadlock 5 >began 2>err || true
    contains "$(<err)" "the only running rank is waiting in receive_in_vain"
    ((${EPOCHREALTIME/./} / 1000 - $(cut -d' ' -f3 began) >= 9000))
}
