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
    run -0 srun --mesh=train -N2 --ntasks-per-node=2 sh -c 'echo $MESH_RANK $MESH_NAME $MESH_SIZE \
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

@test "the user's own PyTorch variables are kept, and --mesh-env=none sets none" {
    MASTER_PORT=1234 RANK=9 run -0 srun --mesh sh -c 'echo $MASTER_PORT $RANK $WORLD_SIZE'
    equal "$output" "1234 9 1"
    run -0 srun --mesh-env=NONE sh -c 'echo "$MESH_RANK/$RANK/$MASTER_PORT"'
    equal "$output" "0//"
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
}

@test "sbatch's flag outranks a variable beside it, and yields to one in the script" {
    SMESH_GRACE=1s sbatch --wait --mesh-grace=2s --wrap 'srun true; SMESH_GRACE=3s srun true'
    equal "$(smesh status "$(last_job)" --json | jq -c '[.meshes[].settings.grace]')" '["2s","3s"]'
}

@test "scenario 2: sbatch's --mesh is the default of its sruns, and the script is no rank" {
    sbatch --wait --output=out --mesh=a --wrap 'echo "script$MESH_RANK"
        srun printenv MESH_NAME; srun --no-mesh sh -c "echo plain\$MESH_RANK"; srun --mesh=b printenv MESH_NAME'
    equal "$(without_waiting <out | xargs)" "script a plain b"
    equal "$(smesh list "$(last_job)" --noheader --parsable2 | cut -d'|' -f2,3 | xargs)" "a|0 b|2"
}

@test "an inherited name or shape never breaks a script, but a typed live name is refused" {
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

@test "scenario 4: array elements on one node, and steps of one job, get ports of their own" {
    sbatch --wait --array=0-7 -w n1 --output='out.%a' --mesh \
        --wrap 'srun printenv MASTER_PORT; srun printenv MASTER_PORT'
    equal "$(cat out.* | awk '$1 >= 20000 && $1 < 32768' | sort -u | wc -l)" 16
}

@test "the user is told when something else holds MASTER_PORT" {
    cat >hold.py <<'EOF'
import socket, subprocess, sys
with socket.create_server(("127.0.0.1", 20000 + (int(sys.argv[1]) - 19999) % 12007)):
    subprocess.run(["srun", "--mesh", "true"])
EOF
    run -0 salloc --quiet sh -c "$PYTHON hold.py \$(srun --mesh printenv MASTER_PORT)"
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

@test "a mistake in plugstack.conf is named to those who use a mesh, and stops nobody" {
    cluster_start --nodes 1 --required --plugin-args 'hang=5 colour=red'
    run -0 srun true
    equal "$output" ""
    run -0 srun --mesh true
    contains "$output" "plugstack.conf: hang=5 has no unit"
    contains "$output" "plugstack.conf: colour=red is not a setting"
}

@test "of two lines for the plugin in plugstack.conf, the first counts" {
    cluster_start --nodes 2 --plugin-args on-failure=abort
    line=$(<"$CLUSTER_DIR/etc/plugstack.conf")
    echo "${line/abort/continue}" >>"$CLUSTER_DIR/etc/plugstack.conf"
    # A slurmctld that starts afresh calls a node idle only when its new slurmd has registered.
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
    run -0 srun --mesh-shape=a=1,b=1 sh -c 'MASTER_PORT=1234 srun --overlap --mesh env'
    contains "$output" MASTER_PORT=1234
    lacks "$output" MESH_COORD_
}
