#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Memory cgroups and Yama. tests/guest/run runs this file on Debian's kernel, with cgroup v2.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

MEMORY=/sys/fs/cgroup/memory

teardown() {
    test_teardown || return
    [[ -z ${GROUP:-} ]] || wait_for find "$GROUP" -depth -type d -delete
}

# slurmd sees a cgroup below the test's own as the root, so its jobs stay within the test's limits.
start_node_in_v1() {
    printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainRAMSpace=yes ConstrainSwapSpace=yes >"$CLUSTER_DIR/etc/cgroup.conf"
    GROUP=$MEMORY$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/$CLUSTER_NAME
    mkdir "$GROUP" || { GROUP='' && skip "cannot make a memory cgroup here"; }
    daemon_start n1 sh -ec 'echo $$ >"$0/tasks"; exec "$@"' "$GROUP" unshare --cgroup --mount \
        sh -ec 'umount "$0"; mount -t cgroup -o memory none "$0"; exec "$@"' "$MEMORY" \
        "$(command -v slurmd)" -D -N n1
}

start_cluster_with_memory_limits() {
    if [[ ${SANDBOX_GUEST:-} ]]; then
        cluster_start --nodes 1 --cgroup --conf TaskPlugin=task/cgroup
        return
    fi
    [[ -w $MEMORY/tasks ]] || skip "needs root and the memory controller of cgroup v1"
    cluster_start --nodes 1
    node_kill n1
    sed -i 's|task/none|task/cgroup|' "$SLURM_CONF"
    slurmctld_stop
    start_node_in_v1
    slurmctld_start
    wait_for srun --immediate=20 true
}

@test "a rank that the kernel OOM-kills is reported as out of memory, and a plain SIGKILL is not" {
    start_cluster_with_memory_limits
    run ! srun --mesh-on-failure=abort --mem=64M -n3 sh -c '[ $MESH_RANK = 1 ] && exec tail /dev/zero; exec sleep 600'
    contains "$output" "rank 1 on n1 failed first"
    contains "$output" "out of memory (SIGKILL)"
    mesh_has "$(last_job)" .ranks '{"Stopped":"0,2","Failed":"1"}'

    run ! srun --mesh --mem=64M sh -c 'tail /dev/zero; exit $?'
    contains "$(mesh_field "$(last_job)" .verdict.headline)" "out of memory"

    run ! srun --mesh --mem=64M sh -c 'kill -KILL $$'
    contains "$output" "rank 0 on n1 failed"
    lacks "$output" "out of memory"
}

@test "an earlier OOM kill in the step is not blamed for a later SIGKILL" {
    start_cluster_with_memory_limits
    launch_mesh --mesh --mem=64M -n2 sh -c "[ \$MESH_RANK = 0 ] && exec tail /dev/zero; $STAY; kill -KILL \$\$"
    wait_for mesh_has "$JOB" .ranks.Failed 0
    touch go
    wait_for mesh_has "$JOB" .ranks.Failed 0-1
    mesh_has "$JOB" '[.messages[] | select(.message | contains("memory")).ranks]' '["0"]'
}

@test "under Yama the stacks of a user's ranks are read" {
    need_root
    grep -qsx 1 /proc/sys/kernel/yama/ptrace_scope || skip "needs kernel.yama.ptrace_scope=1"
    cluster_start --nodes 1
    as_user nobody srun --mesh -n2 sleep 600 3>&- &
    wait_for 'squeue --noheader | grep .'
    JOB=$(last_job)
    as_user nobody smesh wait "$JOB" --for=Running --timeout=60s
    wait_for "as_user nobody smesh stacks $JOB | grep nanosleep"
    lacks "$(as_user nobody smesh stacks "$JOB")" "forbidden"
}
