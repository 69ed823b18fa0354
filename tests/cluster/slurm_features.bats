#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Ways of running Slurm that change how our programs reach it: configless clients, its own
# authentication, jobs that manage their own steps, RPC rate limits, and a failing munged.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

# A crash gets a verdict, the mesh restarts, and smesh and the Comment show it.
restarts_and_is_shown() {
    run -0 srun --mesh=m --mesh-on-failure=restart -N2 \
        sh -c '[ $MESH_ATTEMPT$MESH_RANK != 01 ] || exit 3'
    contains "$output" "rank 1 on n2 failed"
    lacks "$output" untracked
    mesh_has "$(last_job)" '[.attempt, .ranks]' '[1,{"Stopped":"0-1"}]'
    contains "$(job_comment "$(last_job)")" 'Stopped=0-1'
}

# The private /run has munged's socket where a client with no slurm.conf looks for it, and no copy
# of the configuration.
@test "a configless client finds the site's state_dir= and ports=" {
    need_network
    [[ ! -e /etc/slurm/slurm.conf ]] || skip "this machine's own slurm.conf would be read"
    cluster_start --network --nodes 2 --conf SlurmctldParameters=enable_configless
    on_host login sh -c 'mount -t tmpfs sockets /run && mkdir /run/munge &&
        ln -s "$MUNGE_SOCKET" /run/munge/munge.socket.2'
    configless() {
        on_host login env -u SLURM_CONF "SLURM_CONF_SERVER=$(host_address login):$CLUSTER_PORT" "$@"
    }
    JOB=$(configless sbatch --parsable -N2 -o out --wrap "srun --mesh=m sh -c '$STAY'")
    SMESH_STATE_DIR=/nonexistent configless smesh wait "$JOB" --for=Running --timeout=60s
    touch go
    wait_for job_is "$JOB" COMPLETED
    contains "$(configless smesh status "$JOB")" "Stopped  2"

    run -0 configless srun --mesh-on-failure=restart -N2 sh -c '[ $MESH_ATTEMPT$MESH_RANK != 01 ]'
    contains "$output" "rank 1 on n2 failed"
    lacks "$output" untracked
    test -d "$CLUSTER_DIR/state/$(id -un)/$CLUSTER_NAME/$(last_job).0"
    run -1 configless salloc -N2 srun --mesh sh -c 'exit $MESH_RANK'
    contains "$output" "rank 1 on n2 failed"
}

@test "where Slurm authenticates by itself, meshes are tracked for as long as munge runs" {
    slurm_plugin auth_slurm >/dev/null || skip "auth/slurm came with Slurm 23.11"
    need_network
    cluster_start --network --nodes 2
    slurmctld_stop
    node_kill n1 n2
    on_host login mount -t tmpfs sockets /run
    (umask 077 && head -c 128 /dev/urandom >"$CLUSTER_DIR/etc/slurm.key")
    sed -i 's|^AuthType=.*|AuthType=auth/slurm\nCredType=cred/slurm|' "$SLURM_CONF"
    slurmctld_start -c
    node_start n1
    node_start n2
    wait_for nodes_idle

    restarts_and_is_shown
    JOB=$(as_user nobody sbatch --parsable -N2 -o out --wrap 'srun --mesh=m true')
    wait_for job_is "$JOB" COMPLETED
    comment_is "$JOB" 'mesh{m:Stopped=0-1}'

    munged_stop
    run -0 srun --mesh true
    contains "$output" "the ranks run untracked: munge"
}

stepmgr_start() {
    need_slurm 24.05
    cluster_start --conf SlurmctldParameters=enable_stepmgr --conf PrologFlags=Contain "$@"
}

@test "under enable_stepmgr a mesh restarts, alone and in a batch job, and is found from elsewhere" {
    need_cgroup
    stepmgr_start --cgroup --nodes 2
    restarts_and_is_shown

    JOB=$(as_user nobody sbatch --parsable -N2 -o out --wrap "printenv SLURM_STEPMGR
        srun --mesh=m --mesh-on-failure=restart sh -c '[ \$MESH_ATTEMPT\$MESH_RANK != 01 ] || exit 3; $STAY'")
    wait_for "as_user nobody smesh status $JOB --json | jq -e '.meshes[-1] | .attempt == 1 and .ranks.Running == \"0-1\"'"
    touch go
    wait_for job_is "$JOB" COMPLETED
    equal "$(head -n 1 out)" n1
    contains "$(<out)" "rank 1 on n2 failed"
}

@test "under enable_stepmgr a spare takes over from a lost node" {
    need_cgroup
    stepmgr_start --cgroup --nodes 3 --plugin-args lost=2s
    start_mesh --mesh-on-failure=restart --mesh-spares=1 -N2 sh -c "$STAY"
    node_kill n2
    wait_for mesh_has "$JOB" '[.attempt, .ranks, [.details[].node]]' '[1,{"Running":"0-1"},["n1","n3"]]'
    touch go
    srun_returns 0
    node_start n2
}

@test "under enable_stepmgr, --mesh-ttl says that no job can reclaim the lease" {
    need_scheduler
    need_cgroup
    stepmgr_start --cgroup --nodes 1 --scheduler
    run -0 sbatch --mesh-ttl=1h --test-only --wrap true
    contains "$output" '--mesh-ttl has no effect here: under enable_stepmgr'
}

@test "under rl_enable a mesh whose RPCs are delayed is still tracked" {
    need_slurm 23.02
    need_root
    cluster_start --nodes 1 --conf SlurmctldParameters=rl_enable,rl_bucket_size=2
    run -3 as_user nobody srun --mesh=m sh -c 'exit 3'
    grep -i "rate limit" "$CLUSTER_DIR/log/slurmctld.log"
    contains "$output" "rank 0 on n1 failed"
    lacks "$output" untracked
}

@test "a munged that hangs up on libslurm does not kill smesh" {
    cluster_start --nodes 1
    compile munge_hangs_up.c -shared -fPIC
    run -0 env LD_PRELOAD="$WORK/bin/munge_hangs_up" smesh offers --cluster
    contains "$output" "munged hung up"
    contains "$output" n1
}

@test "an scontrol that hangs is killed" {
    need_long
    ! other_slurm_prefix >/dev/null || skip "this Slurm's scontrol is not looked for on the PATH"
    cluster_start --nodes 1
    JOB=$(sbatch --parsable -o /dev/null --wrap "$STAY")
    wait_for job_is "$JOB" RUNNING
    mkdir hung
    printf '#!/bin/sh\necho $$ >%s/pid\nexec sleep 1000\n' "$PWD" >hung/scontrol
    chmod +x hung/scontrol
    PATH=$PWD/hung:$PATH run -1 smesh offers "$JOB"
    test -s pid
    wait_for is_gone "$(<pid)"
}
