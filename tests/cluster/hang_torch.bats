#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Hangs of PyTorch programs, whose ranks sleep while they wait.
load helpers
load hang

setup_file() {
    need_torch
    cluster_start --nodes 2
    deny_perf_by_default n2
    use_examples
    export HABITS=$SOURCE_DIR/tests/cluster/programs/habits.py OMP_NUM_THREADS=1
}

@test "a slow rank raises no alarm, and one that sleeps is named, though all log" {
    need_py_spy
    run -124 srun -N2 --mesh-env=torch --mesh-hang=4s --mesh-on-hang=abort \
        "$PYTHON" "$HABITS" 6 logger slow-rank oversleep
    contains "$output" "for rank 1 on n2, which is blocked in oversleep (habits.py:"
    contains "$output" "rank 0 is waiting in <module> (habits.py:"
}

@test "without py-spy the rank is named all the same" {
    [[ ! -e /usr/bin/py-spy ]] || skip "py-spy is in /usr/bin"
    FAULT=spin:0:2 run -124 srun -N2 --mesh-env=torch --export=ALL,PATH=/usr/bin:/bin \
        --mesh-hang=4s --mesh-on-hang=abort "$PYTHON" "$EXAMPLES/train.py"
    contains "$output" "for rank 0 on n1, which is busy"
    contains "$output" "put py-spy on the job's PATH"
}

@test "under torchrun the process that the others wait for represents its rank" {
    need_long
    need_py_spy
    FAULT=sleep:1:2 run -124 srun -n1 --mesh-hang=6s --mesh-on-hang=abort \
        "$PYTHON" -m torch.distributed.run --nproc_per_node=2 --master_port=$((20000 + $$ % 9999)) \
        --redirects=1 --tee=1 "$EXAMPLES/train.py"
    contains "$output" "rank 0 on n1 is blocked in sleep (fault.py:"
}

@test "no alarm on a data loader in child processes" {
    need_long
    run -0 srun -N2 --mesh-env=torch --mesh-hang=4s --mesh-on-hang=abort \
        "$PYTHON" "$HABITS" 6 data-loader
    lacks "$output" hang
}
