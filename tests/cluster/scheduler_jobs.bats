#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The scheduler plugins as users meet them: --mesh-bundles, --mesh-avoid and --mesh-ttl.

load helpers
load scheduler

setup_file() {
    scheduler_start --nodes 3 --cpus 8 --gpus 2,0
}

is_marked() {
    contains "$(job_comment "$1")" 'mesh-lease{expired=0@'
}

@test "srun, sbatch and salloc ask for totals, and each rank runs on its bundle" {
    start -w n1 -c2
    start -w n2 -c5
    start -w n3 -c7
    bundles=--mesh-bundles=cpu=1+cpu=6:gpu=1+cpu=3:mem=1G
    # shellcheck disable=SC2016
    echo 'echo $MESH_RANK:$SLURMD_NODENAME:${CUDA_VISIBLE_DEVICES:-}' >rank
    equal "$(srun "$bundles" sh rank | sort | xargs)" '0:n3: 1:n1:0 2:n2:'
    equal "$(salloc --quiet "$bundles" srun sh rank | sort | xargs)" '0:n3: 1:n1:0 2:n2:'
    sbatch --wait --output=out "$bundles" --wrap 'srun sh rank'
    equal "$(without_waiting <out | sort | xargs)" '0:n3: 1:n1:0 2:n2:'
}

@test "srun runs fractions, uneven memory and bundles without CPUs on their rounded totals" {
    # shellcheck disable=SC2016
    echo '[ "$MESH_RANK" != 0 ] || squeue -h -j "$SLURM_JOB_ID" -O tres-alloc:' >rank
    contains "$(srun --mesh-bundles=8:cpu=0.5:gpu=0.25:mem=10 sh rank)" cpu=4,mem=80M,node=1
    contains "$(srun --mesh-bundles=2:gpu=1 sh rank)" cpu=1,
    contains "$(srun --mesh-bundles=cpu=8:mem=8+cpu=1:mem=9000 --mesh-strategy=spread sh rank)" \
        cpu=9,mem=9008M,node=2
}

@test "bundles of more CPUs than the partition's MaxNodes start" {
    scheduler_start --nodes 3 --cpus 8 --conf 'PartitionName=two Nodes=ALL MaxNodes=2'
    timeout 60 srun -p two --mesh-bundles=4:cpu=3 true
    timeout 60 salloc -p two --mesh-bundles=4:cpu=3 srun true
}

@test "too few nodes for the bundles are refused with advice" {
    run -1 srun -N1 --mesh-bundles=2:cpu=1 --mesh-strategy=strict-spread true
    contains "$output" "the bundles need more than 1 node: leave out -N, or raise it"
    run -1 sbatch -N2 --mesh-bundles=3:cpu=5 --wrap true
    contains "$output" "the bundles need more than 2 nodes"
}

@test "srun's own --gres goes with bundles that share a GPU" {
    scheduler_start --nodes 1 --gpus 2 --conf GresTypes=gpu,nic
    slurmctld_stop
    node_kill n1
    sed -i 's/Gres=gpu:2/&,nic:1/' "$SLURM_CONF"
    slurmctld_start -c
    node_start n1
    wait_for nodes_idle
    for gres in nic:1 none; do
        run -0 --separate-stderr srun --gres="$gres" --mesh-bundles=4:cpu=1:gpu=0.25 \
            printenv CUDA_VISIBLE_DEVICES
        equal "$(xargs <<<"$output")" '0 0 0 0'
    done
}

@test "a mesh avoids the user's suspects, unless it names other nodes to avoid" {
    folder=$CLUSTER_DIR/state/$(id -un)/$CLUSTER_NAME
    (umask 077 && mkdir -p "$folder")
    printf 'slurm-mesh suspects 1\nn1 lost %d 1 gone\n' "$EPOCHSECONDS" >"$folder/suspects"
    equal "$(srun printenv SLURMD_NODENAME)" n1
    wait_for nodes_idle
    equal "$(srun --mesh -N2 printenv SLURMD_NODENAME | sort | xargs)" 'n2 n3'
    wait_for nodes_idle
    equal "$(field "$(start --mesh-avoid=n2 -N2)" NodeList)" 'n[1,3]'
    equal "$(field "$(start_batch --mesh -N2)" NodeList)" 'n[2-3]'
    rm "$folder/suspects"
    run -1 sbatch '--mesh-avoid=n[2-1]' --wrap true
    contains "$output" '--mesh-avoid=n[2-1] is not a list of nodes'
}

@test "an abandoned batch job is reclaimed, and its owner is told why" {
    job=$(sbatch --parsable --output=out --comment=mine --mesh-ttl=500ms -n24 --wrap 'sleep 1000')
    wait_for is_marked "$job"
    job_is "$job" RUNNING
    contains "$(smesh offers --cluster --parsable2)" "n2|0|15200M|0|8|800M|0|$job"
    smesh offers --cluster --json >cluster.json
    equal "$(jq -c '.expired[] | [.job, .offers[0].resources.cpu]' cluster.json)" "[$job,8]"
    run -1 smesh plan --bundles=cpu=8 --offers=cluster.json
    equal "$(smesh plan --bundles=cpu=8:gpu=2 --json | jq -c '[.placement[0].node, .reclaims]')" \
        "[\"n1\",[$job]]"
    taker=$(start)
    wait_for job_is "$job" PREEMPTED
    contains "$(job_comment "$job")" 'mine '
    contains "$(scontrol show job "$job")" "reclaimed for job $taker"
    contains "$(cat out)" "mesh: reclaimed for job $taker"
    wait_for "smesh events $job | grep 'lease expired'"
}

@test "a forgotten salloc is reclaimed" {
    salloc --mesh-ttl=500ms -n24 sh -c 'touch began; exec sleep 1000' 2>said 3>&- &
    wait_for test -e began
    start
    wait_for grep 'mesh: reclaimed for job' said
    kill $!
}

@test "a renewal removes the expiry mark before it returns, or fails" {
    job=$(start_batch --mesh-ttl=3s -n24)
    wait_for is_marked "$job"
    SECONDS=0
    smesh lease renew --job="$job"
    ! is_marked "$job" || ((SECONDS >= 3))
    wait_for is_marked "$job"

    scancel "$job"
    run -1 smesh lease renew --job="$job"
    run -1 smesh lease renew --job="$(start_batch --mesh-idle=1h)"
    contains "$output" 'submitted without --mesh-ttl'
}

@test "steps renew the lease, however short, and it expires again after them" {
    job=$(sbatch --parsable --output=/dev/null --mesh-ttl=500ms -n24 \
        --wrap 'srun -N1 -n1 sh -c "touch began; until [ -e end ]; do sleep 0.1; done"; sleep 1000')
    wait_for test -e began
    waiting=$(submit)
    stays_pending "$waiting"
    scancel "$waiting"
    wait_for "! is_marked $job" # a step that was slow to start may race with a new mark
    touch end
    wait_for is_marked "$job"
    first=$(job_comment "$job")
    wait_for "((EPOCHSECONDS > $EPOCHSECONDS))"
    srun --jobid="$job" -N1 -n1 true
    wait_for "is_marked $job && [[ \$(job_comment $job) != '$first' ]]"
}
