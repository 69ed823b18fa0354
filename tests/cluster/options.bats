#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The options of srun, sbatch and salloc, and what ranks find in their environment.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start --plugin-args grace=7s
}

@test "ranks get the mesh's and PyTorch's variables" {
    run -0 srun --mesh=train --mesh-env=torch -N2 --ntasks-per-node=2 sh -c 'echo $MESH_RANK $MESH_NAME $MESH_SIZE \
        $MESH_ATTEMPT $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $GROUP_RANK $MASTER_ADDR'
    equal "$(sort <<<"$output")" "0 train 4 0 0 4 0 2 0 127.0.0.1
1 train 4 0 1 4 1 2 0 127.0.0.1
2 train 4 0 2 4 0 2 1 127.0.0.1
3 train 4 0 3 4 1 2 1 127.0.0.1"
}

@test "a step without --mesh has none of our variables, processes or Comment" {
    SMESH_HANG=1h run -0 srun sh -c 'env; ps -o comm= --ppid $PPID'
    run -1 grep -E '^(MESH_|SLURM_MESH_|RANK|MASTER_|NOTIFY_SOCKET|smesh-)' <<<"$output"
    comment_is "$(last_job)" "(null)"
}

@test "the user's own PyTorch variables are kept, and --mesh alone sets none" {
    MASTER_PORT=1234 RANK=9 run -0 srun --mesh-env=TORCH sh -c 'echo $MASTER_PORT $RANK $WORLD_SIZE'
    equal "$output" "1234 9 1"
    run -0 srun --mesh sh -c 'echo "$MESH_RANK/$RANK$LOCAL_RANK$WORLD_SIZE/$MASTER_ADDR$MASTER_PORT"'
    equal "$output" "0//"
}

@test "the verdict on a program that misses PyTorch's variables names the option" {
    need_torch
    run -1 srun --mesh "$PYTHON" -c 'import torch.distributed as d; d.init_process_group("gloo")'
    contains "$output" "mesh 0: add --mesh-env=torch"
    run -1 srun --mesh "$PYTHON" -c 'import os; os.environ["LOCAL_RANK"]'
    contains "$output" "mesh 0: add --mesh-env=torch"
    run -1 srun --mesh "$PYTHON" -c 'import os; os.environ["DATA"]'
    lacks "$output" --mesh-env
}

# own_gpus SRUN-ARGUMENT...: the device that each rank's LOCAL_RANK picks, in the order of the
# ranks.
own_gpus() {
    srun --quiet --mesh-env=torch "$@" bash -c 'IFS=, read -ra seen <<<"$CUDA_VISIBLE_DEVICES"
        echo $MESH_RANK ${seen[LOCAL_RANK]:-none}' | sort -n | cut -d' ' -f2 | xargs
}

@test "LOCAL_RANK picks the rank's own GPU under every binding" {
    cluster_start --nodes 1 --gpus 4
    equal "$(own_gpus -n4 --gres=gpu:4)" "0 1 2 3"
    equal "$(own_gpus -n4 --gres=gpu:2)" "0 1 0 1"
    equal "$(own_gpus -n4 --gpus-per-task=1)" "0 1 2 3"
    equal "$(own_gpus -n2 --gpus-per-task=2)" "0 2"
    equal "$(own_gpus -n4 --gres=gpu:4 --gpu-bind=map_gpu:3,2,1,0)" "3 2 1 0"
    equal "$(own_gpus -n4 --gres=gpu:4 --gpu-bind=mask_gpu:0x3,0xc,0x3,0xc)" "0 2 1 3"
    equal "$(own_gpus --mesh-bundles=4:cpu=1:gpu=1 | tr ' ' '\n' | sort | xargs)" "0 1 2 3"
    equal "$(own_gpus --mesh-bundles=4:cpu=1:gpu=0.25)" "0 0 0 0"
    run -0 srun --mesh-env=torch -n2 --export=ALL,CUDA_VISIBLE_DEVICES=-1 printenv LOCAL_RANK
    equal "$(sort <<<"$output" | xargs)" "0 1"
}

@test "a shape gives coordinates, the last one fastest" {
    run -0 srun --mesh-shape=dp=-1,Tp=3 -n6 sh -c 'echo $MESH_RANK:$MESH_COORD_DP,$MESH_COORD_TP'
    equal "$(sort <<<"$output" | xargs)" "0:0,0 1:0,1 2:0,2 3:1,0 4:1,1 5:1,2"
    mesh_has "$(last_job)" '.details[5].coordinates' '{"dp":1,"Tp":2}'
}

@test "a wrong option is refused in one line, before anything is allocated" {
    local before option
    before=$(last_job)
    for option in --mesh='a b' --mesh-shape=dp --mesh-shape=a=2,A=2 --mesh-shape=dp=3 --mesh-env=jax \
        --mesh-hang=20 --mesh-lost=1ms --mesh-on-failure=retry --mesh-grace=$'\e[2Jx'; do
        run -1 srun "$option" -n4 true
        equal "${#lines[@]}" 1
        contains "$output" "${option%%=*}="
        lacks "$output" $'\e'
    done
    run -1 sbatch --mesh-hang=20 --wrap true
    equal "$output" "sbatch: error: --mesh-hang=20 has no unit: write 20s or 20m"
    SMESH_GRACE=soon run -1 srun --mesh true
    contains "$output" "SMESH_GRACE=soon is not a time"
    equal "$(last_job)" "$before"
}

@test "a flag outranks a variable, which outranks the site's default" {
    srun --mesh true
    mesh_has "$(last_job)" .settings.grace 7s
    SMESH_GRACE=8s srun --mesh true
    mesh_has "$(last_job)" .settings.grace 8s
    SMESH_GRACE=8s srun --mesh-grace=9s true
    mesh_has "$(last_job)" .settings.grace 9s
    SMESH_MESH=named srun true
    mesh_has "$(last_job)" .name named
    SMESH_MESH=false run -1 srun printenv MESH_NAME
    SMESH_MESH=True run -0 srun printenv MESH_NAME
    equal "$output" 0
}

@test "sbatch's flag outranks a variable beside it, and yields to one in the script" {
    SMESH_GRACE=1s sbatch --wait --mesh-grace=2s --wrap 'srun true; SMESH_GRACE=3s srun true'
    equal "$(smesh status "$(last_job)" --json | jq -c '[.meshes[].settings.grace]')" '["2s","3s"]'
}

@test "sbatch's --mesh is the default of its sruns, and the script is no rank" {
    sbatch --wait --output=out --mesh=a --wrap 'echo "script$MESH_RANK"
        srun printenv MESH_NAME; srun --no-mesh sh -c "echo plain\$MESH_RANK"; srun --mesh=b printenv MESH_NAME'
    equal "$(without_waiting <out | xargs)" "script a plain b"
    equal "$(smesh list "$(last_job)" --noheader --parsable2 | cut -d'|' -f2,3 | xargs)" "a|0 b|2"
}

@test "an inherited name or shape never breaks a script, but srun's own flag with a live name is refused" {
    cat >script <<EOF
#!/bin/sh
#SBATCH --mesh=a --mesh-shape=dp=2 -n3
export SLURM_OVERLAP=1
srun -n2 sh -c '$STAY' &
smesh wait --name=a --for=Running
srun -n1 sh -c 'echo \$MESH_NAME\$MESH_COORD_DP'
srun -n1 --mesh=a touch ran; echo "refused with \$?"
touch go; wait
EOF
    sbatch --wait --output=out script
    contains "$(<out)" $'a.1\n'
    contains "$(<out)" "--mesh=a is live in job"
    contains "$(<out)" "refused with 1"
    [[ ! -e ran ]]
}

@test "--export=NONE, for srun and for sbatch" {
    run -0 srun --mesh=x --export=NONE -N2 /usr/bin/printenv MESH_NAME
    equal "$(xargs <<<"$output")" "x x"
    mesh_has "$(last_job)" .ranks '{"Stopped":"0-1"}'
    sbatch --wait --export=NONE --mesh=y --output=out --wrap "$(command -v srun) /usr/bin/printenv MESH_NAME"
    equal "$(without_waiting <out)" y
    mesh_has "$(last_job)" .ranks '{"Stopped":"0"}'
}

@test "--multi-prog and --pty" {
    printf '0 printenv MESH_RANK\n1-2 printenv MESH_SIZE\n' >programs
    run -0 srun --mesh -n3 --multi-prog programs
    equal "$(sort <<<"$output" | xargs)" "0 3 3"
    need script
    run -0 script -qec "srun --mesh=tty --pty sh -c 'test -t 2 && echo terminal \$MESH_NAME'" /dev/null
    contains "$output" "terminal tty"
    mesh_has "$(last_job)" .ranks '{"Stopped":"0"}'
}

@test "array elements on one node, and steps of one job, get ports of their own" {
    sbatch --wait --array=0-7 -w n1 --output='out.%a' --mesh-env=torch \
        --wrap 'srun printenv MASTER_PORT; srun printenv MASTER_PORT'
    equal "$(cat out.* | awk '$1 >= 20000 && $1 < 32768' | sort -u | wc -l)" 16
}

@test "the user is told when something else holds MASTER_PORT" {
    cat >hold.py <<'EOF'
import socket, subprocess, sys
with socket.create_server(("127.0.0.1", 20000 + (int(sys.argv[1]) - 19999) % 12007)):
    subprocess.run(["srun", "--mesh-env=torch", "true"])
EOF
    run -0 salloc --quiet sh -c "$PYTHON hold.py \$(srun --mesh-env=torch printenv MASTER_PORT)"
    contains "$output" "holds MASTER_PORT"
}

@test "default=on records every step but an interactive one, and does nothing else" {
    cluster_start --nodes 1 --plugin-args 'default=on on-failure=abort'
    run -1 srun -n2 sh -c 'echo "$MESH_RANK/$RANK/$NOTIFY_SOCKET"; exit $MESH_RANK'
    contains "$output" "1//"
    lacks "$output" "mesh 0:"
    mesh_has "$(last_job)" '[.ranks, .verdict, .state]' '[{"Stopped":"0","Failed":"1"},null,"finished"]'
    srun --no-mesh true
    run -1 smesh status "$(last_job)"
    need script
    script -qec "srun --pty true" /dev/null
    run -1 smesh status "$(last_job)"
}

@test "a mistake in plugstack.conf is reported only for a mesh, and stops no job" {
    cluster_start --nodes 1 --required \
        --plugin-args 'hang=5 colour=red avoid=n[3-1] avoid=n[a] bundles=@none lease=7 shape=dp=9 mesh=1 keep=30 ttl=1h'
    run -0 srun true
    equal "$output" ""
    sbatch --wait --wrap true
    salloc true
    run -0 srun --mesh true
    contains "$output" "plugstack.conf: hang=5 has no unit"
    contains "$output" "plugstack.conf: colour=red is not a setting"
    contains "$output" "plugstack.conf: avoid=n[3-1] is not a list of nodes"
    contains "$output" "mesh=1 is not a setting: default=on"
    contains "$output" "keep=30 has no unit: write 30d"
    contains "$output" "plugstack.conf: bundles=@none cannot be a site's default"
}

@test "an option that has no effect is reported once" {
    run -0 srun --mesh-restarts=5 -n2 true
    equal "$output" "mesh: --mesh-restarts has no effect without --mesh-on-failure=restart or respawn"
    SMESH_ONFAILURE=abort run -0 srun --mesh true
    contains "$output" "SMESH_ONFAILURE has no effect"
    run -0 srun --mesh-strategy=spread true
    contains "$output" "--mesh-strategy has no effect without --mesh-bundles"
    run -0 srun --mesh-hang=off --mesh-on-hang=abort true
    contains "$output" "--mesh-on-hang has no effect while --mesh-hang is off"
    sbatch --wait --output=out --mesh-on-failure=abort --wrap true
    contains "$(<out)" "--mesh-on-failure had no effect"
    sbatch --wait --output=out --mesh-on-failure=abort --wrap 'srun true'
    lacks "$(<out)" "no effect"
}

@test "of two lines for the plugin in plugstack.conf, the first counts" {
    cluster_start --nodes 2 --plugin-args on-failure=abort
    line=$(<"$CLUSTER_DIR/etc/plugstack.conf")
    echo "${line/abort/continue}" >>"$CLUSTER_DIR/etc/plugstack.conf"
    # A restarted slurmctld reports a node idle only when its new slurmd has registered.
    slurmctld_stop
    node_kill n1 n2
    slurmctld_start -c
    node_start n1
    node_start n2
    wait_for nodes_idle
    run -0 timeout 60 srun true
    lacks "$output" "provided by both"
    run -3 timeout 60 srun --mesh -N2 -n4 sh -c '[ "$MESH_RANK" != 2 ] || exit 3; exec sleep 600'
    mesh_has "$(last_job)" .ranks '{"Stopped":"0-1,3","Failed":"2"}'
    run -0 timeout 60 sbatch --wait --output=out --mesh-on-failure=respawn -n2 \
        --wrap 'srun sh -c "test -e once.\$MESH_RANK || ! touch once.\$MESH_RANK"'
}

@test "a mesh inside a rank keeps the user's MASTER_PORT, and none of the outer coordinates" {
    run -0 srun --mesh-env=torch --mesh-shape=a=1,b=1 sh -c 'MASTER_PORT=1234 srun --overlap --mesh-env=torch env'
    contains "$output" MASTER_PORT=1234
    lacks "$output" MESH_COORD_
}

@test "smesh-helper refuses to be run by hand, in every mode" {
    local arguments
    for arguments in '' unknown mesh job query 'query unknown'; do
        # shellcheck disable=SC2086
        run -2 "$SANDBOX_PREFIX/libexec/slurm-mesh/smesh-helper" $arguments
        contains "$output" "not by hand"
    done
}

@test "a query that hangs in the state directory leaves no helper behind" {
    export SMESH_STATE_DIR=$PWD/state
    mkdir -p "state/$CLUSTER_NAME"
    mkfifo "state/$CLUSTER_NAME/suspects"
    run -0 sbatch --mesh --test-only --wrap true
    contains "$output" "suspect nodes are not avoided"
    wait_for '! our_pids "smesh-helper query" | grep .'
}
