#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Hangs of MPI programs, whose ranks spin while they wait.
load helpers
load hang

setup_file() {
    need_mpi
    cluster_start --nodes 2
    deny_perf_by_default n1
    compile_mpi habits.c -pthread
    compile_mpi contrib/examples/heat.c -O0
}

watched() {
    srun --mpi=pmi2 -N2 -n3 --mesh=m --mesh-hang=2s --mesh-on-hang=abort "$@"
}

@test "the rank that sleeps is named with its stack" {
    FAULT=sleep:2:3 run -124 watched heat
    contains "$output" "for rank 2 on n2, which is blocked in fault_strike (fault.h:"
    contains "$output" "| main (heat.c:"
}

@test "the rank that sleeps is named though each has a logger thread and pipes to tee" {
    run -124 watched bash -c 'habits oversleep 0 logger | tee /dev/null'
    contains "$output" "2 ranks have waited"
    contains "$output" "for rank 2 on n2, which is blocked in oversleep (habits.c:"
    contains "$output" "ranks 0-1 are waiting in main (habits.c:"
}

@test "a rank that spins on MPI's clock is busy, and does not wait" {
    run -124 watched habits spin 0
    contains "$output" "for rank 2 on n2, which is busy in spin_on_clock"
}

@test "a rank that a signal has stopped is named" {
    need_long
    FAULT=stop:0:1 run -124 watched --mesh-grace=1s heat
    contains "$output" "for rank 0 on n1, which is stopped by a signal in fault_strike"
}

@test "when all wait, the rank in another call is named" {
    run -124 watched habits wrong-call 0
    contains "$output" "rank 2 on n2 is waiting in receive_in_vain"
    contains "$output" "| MPI_Recv"
}

@test "a deadlock in one place has no culprit" {
    need_long
    run -124 watched habits deadlock 0
    contains "$output" "no rank stands out; all 3 are waiting in receive_in_vain"
}

@test "no alarm on healthy programs that print nothing" {
    local pids=() pid habit
    for habit in computing chatter slow-rank long-write coordinator; do
        watched --mesh-hang=3s habits "$habit" 8 logger >/dev/null 2>"$habit.err" &
        pids+=($!)
    done
    UCX_TLS=self,tcp watched --mesh-hang=3s habits slow-rank 8 2>tcp.err &
    pids+=($!)
    for pid in "${pids[@]}"; do
        wait "$pid" || ! grep . ./*.err
    done
    equal "$(cat ./*.err | without_waiting)" ""
}
