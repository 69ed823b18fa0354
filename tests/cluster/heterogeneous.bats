# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016
load helpers

# Only the backfill scheduler starts heterogeneous jobs.
setup_file() {
    cluster_start --nodes 3 --gpus 2,0 \
        --conf SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
    export WHO='echo $MESH_NAME $MESH_RANK/$MESH_SIZE $SLURM_PROCID $MESH_ROLE $MESH_ROLE_RANK/$MESH_ROLE_SIZE'
}

@test "components within an ordinary job are one mesh, whichever of them has --mesh" {
    run -0 salloc -Q -N3 --exclusive bash -c 'srun -N1 -n2 sh -c "$WHO" : \
        --mesh=both -N2 -n3 sh -c "$WHO" | sort; smesh status --json >status'
    equal "$output" "both 0/5 0 group0 0/2
both 1/5 1 group0 1/2
both 2/5 2 group1 0/3
both 3/5 3 group1 1/3
both 4/5 4 group1 2/3"
    equal "$(jq -c '[.meshes[].ranks]' status)" '[{"Stopped":"0-4"}]'
}

@test "each component keeps its own --export, and all agree on the master" {
    local show='echo $RANK $GROUP_RANK ${KEPT:-none} $MESH_HOSTS_GROUP1 $MASTER_ADDR:$MASTER_PORT'
    KEPT=kept run -0 salloc -Q -N2 --exclusive bash -c 'srun --mesh-env=torch -n1 sh -c "$0" : \
        -n1 --export=NONE /bin/sh -c "$0" | sort' "$show"
    equal "${lines[0]% *}" "0 0 kept n2"
    equal "${lines[1]% *}" "1 1 none n2"
    equal "${lines[0]##* }" "${lines[1]##* }"
}

@test "a learner and eight actors in a heterogeneous job find each other" {
    local show='echo $MESH_RANK $MESH_ROLE $MESH_ROLE_RANK $MESH_HOSTS_LEARNER $MESH_HOSTS_ACTOR'
    srun -Q --mesh-bundles=role=learner:cpu=4:gpu=1 sh -c "$show"' $CUDA_VISIBLE_DEVICES' : \
        -w n2 --mesh-bundles 8:role=actor:cpu=1 sh -c "$show" >out
    equal "$(sort out | sed -n '1p;2p;9p')" "0 learner 0 n1 n2 0
1 actor 0 n1 n2
8 actor 7 n1 n2"
}

@test "--het-group spans components, and a failure in one stops the other" {
    run salloc -Q -n2 : -n1 bash -c '
        srun --mesh=twice --het-group=0,1 sh -c "$WHO" | sort >out
        srun --mesh=fails --mesh-on-failure=abort sleep 200 : sh -c "exit 3"
        echo $? >code
        smesh status --name=fails --json >status'
    equal "$(<out)" "twice 0/3 0 group0 0/2
twice 1/3 1 group0 1/2
twice 2/3 2 group1 0/1"
    equal "$(<code)" 3
    equal "$(jq -c '.meshes[0] | [.ranks, .verdict.culprit]' status)" \
        '[{"Stopped":"0-1","Failed":"2"},"2"]'
}

@test "bundles that Slurm cannot give a component are refused" {
    run -1 srun -n1 true : --mesh-bundles=2:gpu=0.5 true
    contains "$output" "component 1: --mesh-bundles must be one group with whole CPUs and GPUs"
    run -1 srun -n3 --mesh-bundles=2:cpu=1 true : -n1 true
    contains "$output" "component 0: -n disagrees"
    run -1 srun --mesh --het-group=0 true : --het-group=0 true
    contains "$output" "each --het-group once"
}

@test "without --mesh, a heterogeneous step is left alone" {
    run -0 salloc -Q -N2 --exclusive srun -n1 sh -c 'env | grep -c "^\(SLURM_\)\?MESH_"; true' : \
        -n1 echo --export=x
    equal "$(LC_ALL=C sort <<<"$output" | paste -sd" ")" "--export=x 0"
}

@test "a batch job's mesh options are refused on a later component, where they would be lost" {
    printf '#!/bin/sh\n#SBATCH -n1 %s\n#SBATCH hetjob\n#SBATCH -n1 %s\n' '' --mesh-on-failure=abort >late
    run -1 sbatch --hold late
    contains "$output" "count only on its first component"
    printf '#!/bin/sh\n#SBATCH -n1 %s\n#SBATCH hetjob\n#SBATCH -n1 %s\n' --mesh-grace=1s{,} >both
    sbatch --hold both
    sbatch --hold --mesh -n1 : -n1 --wrap true
}
