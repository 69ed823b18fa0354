#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# slurmctld's side of --mesh-ttl: which jobs a pending job reclaims.

load helpers
load scheduler

setup_file() {
    scheduler_start --nodes 2 --cpus 8 --gpus 2,0
}

# Has each lease expire a second after the one before, and waits until the last has.
expire_in_order() {
    local second=$EPOCHSECONDS job
    for job; do
        expire "$job" $((++second))
    done
    wait_for "((EPOCHSECONDS > $second))"
}

states() {
    local job
    for job; do
        job_state "$job"
    done | xargs
}

@test "leases are reclaimed longest expired first, and no more of them than the job needs" {
    small=$(lease -w n2 -c2)
    start -w n2 -c6
    a=$(lease -w n1 -c2) b=$(lease -w n1 -c3) c=$(lease -w n1 -c3)
    expire_in_order "$small" "$c" "$a" "$b"
    job=$(start -c5)
    equal "$(states "$small" "$a" "$b" "$c")" 'RUNNING PREEMPTED RUNNING PREEMPTED'
    contains "$(scontrol show job "$c")" "mesh: reclaimed for job $job,"
}

@test "a job with bundles reclaims in the same way" {
    a=$(lease -w n1 -c4) b=$(lease -w n1 -c4 --gpus=2) c=$(lease -w n2 -c5)
    expire_in_order "$a" "$c" "$b"
    job=$(start '--raw=MESH_BUNDLES=pack cpu=4:gpu=1+cpu=3' -n7 --gpus=1)
    equal "$(states "$a" "$b" "$c")" 'RUNNING PREEMPTED RUNNING'
    equal "$(holdings "$job")" 'n1:4cpu:400M:1gpu n2:3cpu:300M:0gpu'
}

@test "nothing is reclaimed for a job that fits anyway, would still not fit, or is only a test" {
    expired=$(lease -w n1 -c8)
    expire "$expired"
    start -c7
    stays_pending "$(submit -n16)"
    stays_pending "$(submit '--raw=MESH_BUNDLES=pack 2:cpu=8' -n16)"
    run -0 sbatch --test-only -c8 --wrap true
    contains "$output" "Preempts: $expired"
    job_is "$expired" RUNNING
}

@test "a job is reclaimed only with --mesh-ttl and an expiry mark from its current run" {
    plain=$(start -c4 -w n1) unmarked=$(lease -c4 -w n1) old=$(lease -c4 -w n2) other=$(lease -c4 -w n2)
    expire "$plain"
    expire "$old" $((EPOCHSECONDS - 600))
    expire "$other" "$EPOCHSECONDS" 1
    stays_pending "$(submit)"
    equal "$(states "$plain" "$unmarked" "$old" "$other")" 'RUNNING RUNNING RUNNING RUNNING'
    wait_for "[[ \$(job_comment $old)\$(job_comment $other) != *mesh-lease* ]]"
}

@test "a running step protects its job, and a step that has ended invalidates the mark" {
    job=$(lease -n16)
    srun --jobid="$job" -N1 -n1 sh -c 'touch began; until [ -e end ]; do sleep 0.1; done' 3>&- &
    wait_for test -e began
    scontrol update "JobId=$job" "Comment=mine mesh-lease{expired=0@$EPOCHSECONDS}"
    waiting=$(submit)
    stays_pending "$waiting"
    touch end
    wait $!
    wait_for "[[ \$(job_comment $job) == mine ]]"
    stays_pending "$waiting"
    expire "$job"
    wait_for job_is "$waiting" RUNNING
}

@test "a step of a few milliseconds invalidates the mark too, with no job waiting" {
    job=$(lease -n16)
    scontrol update "JobId=$job" "Comment=mine mesh-lease{expired=0@$EPOCHSECONDS}"
    wait_for "((EPOCHSECONDS > $EPOCHSECONDS))"
    srun --jobid="$job" -N1 -n1 true
    wait_for "[[ \$(job_comment $job) == mine ]]"
}

@test "a heterogeneous job is one lease" {
    job=$(sbatch --parsable --output=/dev/null --raw=MESH_TTL=100ms -c8 : -c8 --wrap 'exec sleep 1000')
    wait_for "[[ \$(squeue -h -t running | wc -l) == 2 ]]"
    expire "$job+0"
    start '--raw=MESH_BUNDLES=pack 2:cpu=8' -n16
    equal "$(job_state "$job" | xargs)" 'PREEMPTED PREEMPTED'
}

@test "after slurmctld restarts, leases have a grace period" {
    job=$(lease -n16)
    wait_for "((EPOCHSECONDS > $EPOCHSECONDS))"
    expire "$job"
    restart_slurm
    waiting=$(submit)
    stays_pending "$waiting"
    set_conf "SchedulerParameters=$EAGER,mesh_grace=1s"
    restart_slurm
    wait_for job_is "$waiting" RUNNING
    job_is "$job" PREEMPTED
}

@test "the site's preemption by partition works as before, and a lease is cancelled, never requeued" {
    scheduler_start --nodes 1 --cpus 8 --conf PreemptType=preempt/partition_prio \
        --conf PreemptMode=REQUEUE --conf 'PartitionName=urgent Nodes=ALL PriorityTier=2'
    working=$(start_batch -c4) expired=$(lease -c4)
    expire "$expired"
    wait_for "sbatch --test-only -c4 --wrap true 2>&1 | grep 'Preempts: $expired'"
    start -c4 -p urgent
    equal "$(states "$working" "$expired")" 'RUNNING PREEMPTED'
    start -c2 -p urgent
    job_is "$working" PENDING

    cluster_reset
    working=$(start_batch -c4) expired=$(lease -c4)
    expire "$expired"
    start '--raw=MESH_BUNDLES=pack cpu=3+cpu=4' -n7 -p urgent
    equal "$(states "$working" "$expired")" 'PENDING PREEMPTED'
}

@test "the site's suspension works as before, also for a job with bundles" {
    scheduler_start --nodes 1 --cpus 8 --conf PreemptType=preempt/partition_prio \
        --conf PreemptMode=SUSPEND,GANG --conf 'PartitionName=urgent Nodes=ALL PriorityTier=2'
    working=$(start -c8)
    urgent=$(start '--raw=MESH_BUNDLES=pack cpu=3+cpu=4' -n7 -p urgent)
    wait_for job_is "$working" SUSPENDED
    scancel "$urgent"
    wait_for job_is "$working" RUNNING
    start -c8 -p urgent
    wait_for job_is "$working" SUSPENDED

    cluster_reset
    expired=$(lease -c8)
    expire "$expired"
    start -c8 -p urgent
    wait_for job_is "$expired" SUSPENDED
}
