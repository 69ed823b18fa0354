#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# slurmctld gives a job exactly its bundles. Most jobs here state their totals and their hint
# themselves, as the launcher would.

load helpers
load scheduler

setup_file() {
    scheduler_start --cpus 8 --gpus 4,2,0 \
        --conf 'PartitionName=right Nodes=n[3-4]' \
        --conf 'PartitionName=narrow Nodes=ALL MaxNodes=2 MaxCPUsPerNode=6' \
        --conf 'PartitionName=thin Nodes=ALL MaxMemPerCPU=1000'
}

bundles() {
    echo "--raw=MESH_BUNDLES=$1"
}

@test "a job gets uneven CPUs, memory and GPUs, is charged for them, and keeps them over a restart" {
    local expected='n1:5cpu:4096M:3gpu n2:2cpu:100M:1gpu n3:7cpu:4200M:0gpu'
    job=$(start "$(bundles 'strict-spread cpu=5:gpu=3:mem=4G+cpu=2:gpu=1:mem=100+cpu=7')" \
        -n14 --gpus=4 --mem-per-cpu=600)
    equal "$(holdings "$job")" "$expected"
    contains "$(field "$job" tres-alloc)" cpu=14,mem=8396M,node=3

    restart_slurm
    equal "$(holdings "$job")" "$expected"
    rest=$(start -n18 --mem-per-cpu=10)
    equal "$(holdings "$rest")" 'n1:3cpu:30M:0gpu n2:6cpu:60M:0gpu n3:1cpu:10M:0gpu n4:8cpu:80M:0gpu'
    scancel "$rest" "$job"
    start -N1 --gpus=4 --mem=16000 -c8
}

@test "it starts on a fragmented cluster, where the same bundles as a uniform request wait" {
    start -w n1 -c2
    start -w n2 -c5
    start -w n3 -c7
    start -w n4 -c8
    uniform=$(submit -n3 -c6)
    stays_pending "$uniform"
    scancel "$uniform"
    job=$(start "$(bundles 'pack cpu=1+cpu=6+cpu=3')" -n10)
    equal "$(holdings "$job")" 'n1:6cpu:600M:0gpu n2:3cpu:300M:0gpu n3:1cpu:100M:0gpu'
}

@test "fractions share CPUs and devices, and the job pays only for what it gets" {
    job=$(start "$(bundles 'pack role=head+8:cpu=0.5:gpu=0.25')" -n8 --gpus=8)
    [[ $(holdings "$job") == n?:4cpu:400M:2gpu ]]
    contains "$(field "$job" tres-alloc)" cpu=4,
}

@test "a node with GPUs can get none, also the one that runs the script, and plain steps work" {
    start -w n1 --gpus=4
    sbatch --wait --output=out "$(bundles 'strict-spread cpu=7:mem=70+cpu=8:gpu=2:mem=8G')" -n15 \
        --gpus=2 --mem-per-cpu=600 -w 'n[1-2]' \
        --wrap 'srun -N2 -n15 printenv SLURMD_NODENAME | sort | uniq -c'
    equal "$(xargs <out)" '7 n1 8 n2'
}

@test "resources that each node adds are counted" {
    job=$(start "$(bundles 'pack 3:cpu=1:seat=1')" --raw=MESH_RESOURCES=seat=1 -n3)
    equal "$(field "$job" NumNodes)" 3
}

@test "partitions and their limits, features, node counts and node lists hold" {
    local four
    four=$(bundles 'pack 4:cpu=2')
    nodes_of() {
        local job
        job=$(start "$@") && holdings "$job" | sed -E 's/:[0-9]+M:[0-9]+gpu//g' && cluster_reset
    }
    equal "$(nodes_of "$four" -n8 -p right)" n3:8cpu
    equal "$(nodes_of "$four" -n8 -x 'n[1-3]')" n4:8cpu
    equal "$(nodes_of "$four" -n8 -w n2,n4)" 'n2:4cpu n4:4cpu'
    equal "$(nodes_of "$four" -n8 -N4)" 'n1:2cpu n2:2cpu n3:2cpu n4:2cpu'
    [[ $(nodes_of "$four" -n8 -N1-2 -p narrow) == n?:[246]cpu\ n?:[246]cpu ]]
    [[ $(nodes_of "$(bundles 'spread 4:cpu=2')" -n8 -N1-2 -p narrow) == n?:4cpu\ n?:4cpu ]]
    equal "$(nodes_of "$(bundles 'pack cpu=1:mem=3000+cpu=3:mem=4')" -n4 --mem-per-cpu=751 -p thin)" n1:6cpu
    scontrol update NodeName=n2 AvailableFeatures=fast ActiveFeatures=fast
    equal "$(nodes_of "$four" -n8 -C fast)" n2:8cpu
}

@test "--exclusive takes idle nodes only, and pays for all of them" {
    start -w n1
    job=$(start "$(bundles 'pack cpu=1:gpu=1')" -n1 --gpus=1 --exclusive)
    equal "$(holdings "$job")" n2:8cpu:800M:2gpu
    contains "$(field "$job" tres-alloc)" cpu=8,
}

@test "reserved nodes and cores are kept from other jobs, and open to the reservation's" {
    scontrol create reservation=whole StartTime=now Duration=10 Users="$(id -un)" 'Nodes=n[1-2]'
    scontrol create reservation=part StartTime=now Duration=10 Users="$(id -un)" Nodes=n3 CoreCnt=5
    inside=$(start "$(bundles 'pack cpu=2+cpu=3')" -n5 --reservation=part)
    outside=$(start "$(bundles 'pack cpu=3+cpu=8')" -n11)
    run holdings "$inside"
    held="$output, $(holdings "$outside")"
    cluster_reset
    scontrol delete reservation=whole
    scontrol delete reservation=part
    equal "$held" 'n3:5cpu:500M:0gpu, n3:3cpu:300M:0gpu n4:8cpu:800M:0gpu'
}

@test "backfill and --test-only know when it will start, and only a job that ends by then overtakes it" {
    start -w 'n[1-2]' -n16 -t 300
    first=$(start -w n3 -c6 -t 60)
    start -w n4 -c6 -t 120
    request=("$(bundles 'pack cpu=7+cpu=2')" -n9 -t 10)
    run -0 sbatch --test-only "${request[@]}" --wrap true
    contains "$output" "to start at $(field "$first" EndTime) "
    contains "$output" "using 9 processors on nodes n[3-4]"

    job=$(submit "${request[@]}")
    wait_for "[[ \$(field $job SchedNodes) == 'n[3-4]' ]]"
    long=$(submit -c2 -t 200)
    short=$(submit -c2 -t 5)
    wait_for job_is "$short" RUNNING
    job_is "$long" PENDING
    scancel "$first" "$short"
    wait_for job_is "$job" RUNNING
}

# slurmd refuses to launch a job in the second in which it ended the last run.
run_again() {
    scontrol requeue "$1"
    wait_for job_is "$1" PENDING
    wait_for "((EPOCHSECONDS > $EPOCHSECONDS))"
    wait_for "scontrol update JobId=$1 StartTime=now; job_is $1 RUNNING"
}

@test "each element of an array, and a requeued job, is placed anew" {
    array=$(submit "$(bundles 'strict-spread cpu=5:mem=5+cpu=3:mem=3000')" -n8 --mem-per-cpu=376 --array=1-2)
    wait_for has_begun "${array}_1"
    wait_for has_begun "${array}_2"
    equal "$(sinfo -h -o %C)" 16/16/0/32
    run_again "${array}_2"
    contains "$(holdings "${array}_2")" 3cpu:3000M
}

@test "a requeued job with whole nodes keeps its GPUs, also over a restart" {
    job=$(start_batch "$(bundles 'pack cpu=1:gpu=3')" -n1 --gpus=3 --exclusive)
    restart_slurm
    run_again "$job"
    equal "$(holdings "$job")" n1:8cpu:800M:4gpu
}

@test "bundles that no nodes could hold are refused at once" {
    run -1 submit "$(bundles 'pack cpu=9')" -n9
    contains "$output" 'Requested node configuration is not available'
    run -1 submit "$(bundles 'strict-spread 3:cpu=1:gpu=1')" -n3 --gpus=3
}

is_held_with() {
    local reason=$1 job
    shift
    job=$(submit "$@") && contains "$(field "$job" Reason)" "$reason" &&
        equal "$(field "$job" PriorityLong)" 0
}

@test "a job never gets more than it asked for" {
    is_held_with 'its bundles need 16 CPUs but it asks for 1' "$(bundles 'pack 2:cpu=8')" -n1
    is_held_with 'its bundles need 4 GPUs but it asks for 0' "$(bundles 'pack cpu=1:gpu=4')" -n1
    is_held_with 'its bundles need 4 GPUs but it asks for 1' "$(bundles 'pack cpu=1:gpu=4')" --gpus=1
    is_held_with 'its bundles need 8192 MiB but it asks for 100' "$(bundles 'pack cpu=1:mem=8G')" -n1
    run -1 submit "$(bundles 'pack cpu=1:mem=8G')" --mem=1G
    run -1 submit "$(bundles 'strict-spread 4:cpu=0.25')" -n1
    run -1 submit "$(bundles 'strict-spread 2:cpu=1:gpu=0.1')" -n2 --gpus=1
}

@test "a malformed or oversized hint holds that one job, with the reason" {
    is_held_with 'cpu=x is not a number' "$(bundles 'pack cpu=x')"
    is_held_with '--mesh-strategy' "$(bundles '')"
    is_held_with '--mesh-bundles' "$(bundles 'pack 99999999999:cpu=1')"
    is_held_with '--mesh-bundles' "$(bundles $'pack cpu=%n%s\e[2J\n')"
    is_held_with 'the limit is 16384 bytes' "$(bundles "pack cpu=1$(printf '+cpu=1%.0s' {1..9000})")"
    is_held_with '--mesh-resources' "$(bundles 'pack cpu=1')" --raw=MESH_RESOURCES==
    is_held_with 'names too many nodes' '--raw=MESH_AVOID=n[1-99999][1-99999]'
    is_held_with '--mesh-ttl' --raw=MESH_TTL=soon
    is_held_with 'gpu does not go with --mesh-bundles' "$(bundles 'pack cpu=1:gpu=1')" --gres=gpu:1
    is_held_with '--contiguous' "$(bundles 'pack cpu=1')" --contiguous
    run -1 grep -c $'\e' "$CLUSTER_DIR/log/slurmctld.log"
    start -n32
}

# Sixty sizes that add up to just under CPUS. Each is a multiple of 0.0003 and no node's CPUs are, so
# they do not fit four nodes that have CPUS in all, and only a long search could show it.
hard_bundles() {
    local left=$((($1 * 10000 - 1) / 3)) spec='' i size
    for ((i = 60; i > 0; i--)); do
        size=$((i > 1 ? left / i + i * i * 37 % 701 - 350 : left))
        left=$((left - size))
        printf -v spec '%s+cpu=%d.%04d' "$spec" $((size * 3 / 10000)) $((size * 3 % 10000))
    done
    bundles "pack ${spec#+}"
}

@test "a request that exhausts the search backs off, and is held if empty nodes are no easier" {
    SECONDS=0
    start -N4 --ntasks-per-node=1
    scontrol setdebug debug
    job=$(submit "$(hard_bundles 28)" -n32 --array=1-50)
    stays_pending "$job"
    start_batch -t1
    scontrol setdebug info
    searches=$(grep -cE "mesh: JobId=$job mode=[02] .* usec=[0-9]{5}" "$CLUSTER_DIR/log/slurmctld.log")
    ((searches >= 1 && searches <= 1 + SECONDS))
    cluster_reset
    is_held_with 'too hard to place' "$(hard_bundles 32)" -n32
}

@test "a request that exhausts the search in one of its partitions is not held" {
    job=$(submit "$(hard_bundles 16)" -n16 -p right,thin)
    (($(field "$job" PriorityLong) > 0))
    lacks "$(field "$job" Reason)" 'too hard'
}

@test "avoided nodes are taken only if the job cannot start now without them" {
    avoid='--raw=MESH_AVOID=n[1-2],elsewhere'
    equal "$(field "$(start "$avoid" -N2 -n14)" NodeList)" 'n[3-4]'
    equal "$(field "$(start "$avoid" "$(bundles 'pack cpu=1')")" NodeList | tr 4 3)" n3
    equal "$(field "$(start "$avoid" -c2)" NodeList | tr 2 1)" n1
    cluster_reset
    equal "$(field "$(start "$avoid" -N1-4)" NodeList)" 'n[1-4]'
    equal "$(field "$(start "$avoid" -N2 -w n1)" NodeList | tr 4 3)" 'n[1,3]'
    run -0 sbatch --test-only "$avoid" -N2 --wrap true
    contains "$output" 'on nodes n[3-4]'
}
